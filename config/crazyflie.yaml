# A Crazyflie 2.x. Fly it with config:=crazyflie, or start a fit from it with --config crazyflie.
# Commands are rotor forces in N, in the firmware's order M1 to M4.
#
# [1] cf2x.urdf of gym-pybullet-drones, github.com/utiasDSL/gym-pybullet-drones
# [2] github.com/bitcraze/crazyflie-firmware at 2a18fc2, in src/platform/interface and src/modules/src
# [3] The NanoBench flights of S. I. Ullah and J. Baca, arXiv:2603.09908
nominal:
  mass: 0.027  # [1], without decks or markers. CF_MASS of [2] is 0.029.
  inertia: [1.4e-5, 1.4e-5, 2.17e-5]  # [1]
  # Front right, rear right, rear left, front left. The distances are from [1], whose inertia goes with them; ARM_LENGTH
  # of [2] gives 0.0325. The order and the spins are those of power_distribution_quadrotor.c in [2].
  rotor_positions: [[0.028, -0.028], [-0.028, -0.028], [-0.028, 0.028], [0.028, 0.028]]
  rotor_spins: [-1, 1, -1, 1]
  torque_constant: 0.006  # THRUST2TORQUE of platform_defaults.h in [2]. By propeller, it has 0.0052 to 0.0074.
  command_max: 0.12  # THRUST_MAX of platform_defaults_cf2.h in [2], with stock motors and propellers
sim:
  delay: 0.03  # rounded from a fit to [3]
  lag: 0.03  # the same
