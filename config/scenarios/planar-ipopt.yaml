description: The planar quadrotor weighs 1 kg, and ipopt plans for one of 1, 4, 8 or 16 kg.
steps: 200
episodes: 10
runs: 3
exploration: 0.01

system: planar
controller: ipopt
planner.horizon: 20
goal: [4.5, 0, 4]  # the plane is the world's x-z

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
  mass: 1
  inertia: 0.018  # 0.2 m l²
nominal:  # the plant has these too
  length: 0.3
  command_max: 9.81  # the true weight

sweep:
  nominal.mass, nominal.inertia:
    - [1, 0.018]
    - [4, 0.072]
    - [8, 0.144]
    - [16, 0.288]
