description: The quadrotor weighs 0.5 kg, and ipopt plans for one of 0.5 or 4 kg.
steps: 200
episodes: 8
runs: 3
exploration: 0.01

system: quadrotor
controller: ipopt
planner.horizon: 20
goal: [4, 4, 2]

# One step of 0.05 s for the plant's commands and for the planner's intervals.
rate: 20
planner.growth: 1
planner.interval: 0.05
learner.delay: 0
learner.lag: 0
sim.start: [0, 0, 0]
sim.floor: null

mismatch: none
actual:
  mass: 0.5
  inertia: [0.0023, 0.0023, 0.004]
nominal:  # the plant has these too
  arm: 0.175
  force_constant: 1
  torque_constant: 0.0245
  command_max: 1.430625  # 7/24 of the true weight

sweep:
  nominal.mass, nominal.inertia:
    - [0.5, [0.0023, 0.0023, 0.004]]
    - [4, [0.0184, 0.0184, 0.032]]
