description: "A slight mismatch: the vehicle is 1.25 times as heavy as its model"
animate: true
learning: online
steps: 500
episodes: 1
runs: 1
tolerance: 0.02

system: planar
mismatch: slight
goal: [4.5, 0, 4]

sweep:
  residual: [none, mlp]
