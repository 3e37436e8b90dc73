# A Crazyflie 2.x. Fly it with config:=crazyflie, or start a fit from it with --config crazyflie.
# Commands are rotor forces in N, in the firmware's order M1 to M4.
#
# [1] cf2x.urdf of gym-pybullet-drones, github.com/utiasDSL/gym-pybullet-drones
# [2] The NanoBench flights of S. I. Ullah and J. Baca, arXiv:2603.09908
nominal:
  mass: 0.027  # [1], without decks or markers
  inertia: [1.4e-5, 1.4e-5, 2.17e-5]  # [1]
  # Front right, rear right, rear left, front left. The distances are from [1]; the order and the spins fit [2].
  rotor_positions: [[0.028, -0.028], [-0.028, -0.028], [-0.028, 0.028], [0.028, 0.028]]
  rotor_spins: [-1, 1, -1, 1]
  torque_constant: 0.0251  # km / kf of [1]
  command_max: 0.149  # the thrust-to-weight ratio of 2.25 in [1]
sim:
  delay: 0.03  # rounded from a fit to [2]
  lag: 0.03  # the same
