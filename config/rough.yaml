# A plant that answers late, measures badly and breaks. The controller is told none of this.
mismatch: gusty
reference: figure8
sim:
  lag: 0.03
  delay: 0.02
  jitter: 0.004
  noise: {position: 0.002, attitude: 0.002, velocity: 0.02, rates: 0.02}
  state_loss: 0.01
  command_loss: 0.01
  battery_sag: 0.1
  ground_effect: 0.15
  events:
    - {at: 12, mass: 1.3}
    - {at: 18, mass: 0.77}
    - {at: 24, actuator: 1, strength: 0.7}
    - {at: 30, wind: [-3, 0, 0]}
