# RotorPy's AscTec Hummingbird, for examples/rotorpy/bridge.py. These are its data-sheet constants, from
# rotorpy.vehicles.hummingbird_params. Its drag, its lift in forward flight and the wind are left to the learner.
# With output:=rates, add rate_response:=[1,1,1]: RotorPy gives this vehicle a rate loop with a gain of 1/s.
nominal:
  mass: 0.5
  inertia: [3.65e-3, 3.68e-3, 7.03e-3]
  # Front left, front right, rear right, rear left.
  rotor_positions: [[0.1202, 0.1202], [0.1202, -0.1202], [-0.1202, -0.1202], [-0.1202, 0.1202]]
  rotor_spins: [1, -1, 1, -1]
  torque_constant: 0.02442  # commands are newtons, so this is k_m / k_eta
  command_max: 12.5325  # k_eta at 1500 rad/s
