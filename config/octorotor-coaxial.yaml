# Eight rotors in four coaxial pairs. The constants are typical, and of no measured vehicle: copy this file and put in
# your own. Fly it with config:=octorotor-coaxial, or start a fit from it with --config octorotor-coaxial.
# Commands are rotor forces in N, in the order of PX4's airframe 12001 and of ArduPilot's OCTAQUAD X, which are the same.
system: multirotor
nominal:
  mass: 3.5
  inertia: [0.075, 0.075, 0.135]
  rotor_positions:  # with y to the left
    # Above: front right, front left, rear left, rear right.
    [[0.23, -0.23], [0.23, 0.23], [-0.23, 0.23], [-0.23, -0.23],
    # Below: front left, front right, rear right, rear left.
     [0.23, 0.23], [0.23, -0.23], [-0.23, -0.23], [-0.23, 0.23]]
  rotor_spins: [-1, 1, -1, 1, -1, 1, -1, 1]  # the odd motors turn anticlockwise, and push the body the other way
  rotor_strength: [1, 1, 1, 1, 0.85, 0.85, 0.85, 0.85]  # the lower ones work in the wake of the upper
  command_max: 12.0
