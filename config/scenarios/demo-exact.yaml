description: "An exact model: plain MPC is enough"
animate: true
learning: online
steps: 500
episodes: 1
runs: 1
tolerance: 0.02

system: planar
mismatch: none
goal: [4.5, 0, 4]

sweep:
  residual: [none, mlp]
