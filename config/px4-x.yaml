# A PX4 quadrotor in the X layout: the X500 of PX4's Gazebo simulation. Copy this file and put in your own mass and
# distances. Fly it with config:=px4-x, or start a fit from it with --config px4-x.
# Commands are rotor forces in N, in PX4's order of motors 1 to 4. For thrust and body rates, add output:=rates.
#
# Every constant is from models/x500_base/model.sdf or models/x500/model.sdf of github.com/PX4/PX4-gazebo-models.
nominal:
  mass: 2.064  # a body of 2 kg and four rotors of 16 g
  inertia: [0.0238, 0.0238, 0.0440]  # the body's, plus the rotors as point masses
  # Front right, rear left, front left, rear right, with y to the left.
  rotor_positions: [[0.174, -0.174], [-0.174, 0.174], [0.174, 0.174], [-0.174, -0.174]]
  rotor_spins: [-1, -1, 1, 1]  # motors 1 and 2 turn anticlockwise, and push the body the other way
  torque_constant: 0.016  # momentConstant
  command_max: 8.55  # motorConstant times maxRotVelocity squared
sim:
  lag: 0.02  # between timeConstantUp and timeConstantDown
