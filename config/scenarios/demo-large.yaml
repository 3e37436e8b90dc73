description: "A large mismatch: the vehicle has a quarter of its model's mass"
animate: true
learning: online
steps: 500
episodes: 1
runs: 1
tolerance: 0.02

system: planar
mismatch: large
goal: [4.5, 0, 4]

sweep:
  residual: [none, mlp]
