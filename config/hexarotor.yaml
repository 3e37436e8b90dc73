# A hexarotor in the X layout, of about the size of a DJI F550. The constants are typical, and of no measured vehicle:
# copy this file and put in your own. Fly it with config:=hexarotor, or start a fit from it with --config hexarotor.
# Commands are rotor forces in N, in the order of PX4's airframe 6001 and of ArduPilot's HEXA X, which are the same.
system: multirotor
nominal:
  mass: 2.0
  inertia: [0.035, 0.035, 0.065]
  # Right, left, front left, rear right, front right, rear left, with y to the left.
  rotor_positions: [[0, -0.275], [0, 0.275], [0.238, 0.1375], [-0.238, -0.1375], [0.238, -0.1375], [-0.238, 0.1375]]
  rotor_spins: [1, -1, 1, -1, -1, 1]  # motors 1, 3 and 6 turn clockwise, and push the body the other way
  command_max: 9.0
