# A flight through a forest, in gusts and with a wrong model, learning from nothing:  hmpc demo config:=forest
mismatch: gusty
reference: goal
goal: [24, 0, 1.5]
duration: 15
sim.start: [0, 0, 1.5]
cost.max_speed: 4
safety: {fence_min: [-3, -5, -1], fence_max: [27, 5, 3.5]}  # no way over the forest, or round it
obstacles:
  - {name: walker, shape: cylinder, position: [7, -3.5, 1.1], radius: 0.3, height: 2.2, velocity: [0, 1.2, 0]}
  - {name: balloon, shape: sphere, position: [15, 6, 1.5], radius: 0.5, velocity: [-0.3, -1.3, 0]}
  - {name: cart, shape: box, position: [20, -6, 1], size: [0.8, 1.2, 2], velocity: [0, 0.9, 0]}
  - {shape: cylinder, position: [16.0, -4.9, 2], radius: 0.22, height: 4}
  - {shape: cylinder, position: [4.4, 2.7, 2], radius: 0.36, height: 4}
  - {shape: cylinder, position: [8.4, 3.5, 2], radius: 0.39, height: 4}
  - {shape: cylinder, position: [8.0, 0.0, 2], radius: 0.12, height: 4}
  - {shape: cylinder, position: [15.2, -5.0, 2], radius: 0.22, height: 4}
  - {shape: cylinder, position: [15.5, 3.0, 2], radius: 0.36, height: 4}
  - {shape: cylinder, position: [14.4, -2.4, 2], radius: 0.24, height: 4}
  - {shape: cylinder, position: [11.5, 1.6, 2], radius: 0.26, height: 4}
  - {shape: cylinder, position: [21.0, 5.0, 2], radius: 0.30, height: 4}
  - {shape: cylinder, position: [20.9, -4.4, 2], radius: 0.21, height: 4}
  - {shape: cylinder, position: [17.7, 3.8, 2], radius: 0.36, height: 4}
  - {shape: cylinder, position: [3.8, 1.2, 2], radius: 0.20, height: 4}
  - {shape: cylinder, position: [14.7, -4.0, 2], radius: 0.30, height: 4}
  - {shape: cylinder, position: [5.1, 0.5, 2], radius: 0.32, height: 4}
  - {shape: cylinder, position: [4.8, -0.4, 2], radius: 0.29, height: 4}
  - {shape: cylinder, position: [14.2, -3.9, 2], radius: 0.36, height: 4}
  - {shape: cylinder, position: [21.5, -0.5, 2], radius: 0.34, height: 4}
  - {shape: cylinder, position: [3.9, -4.1, 2], radius: 0.19, height: 4}
  - {shape: box, position: [3.8, -3.0, 2.05], size: [0.6, 2.2, 4.1], rotation: [0, 0, -58]}
  - {shape: box, position: [17.9, -3.7, 0.85], size: [0.9, 2.0, 1.7], rotation: [0, 0, -33]}
  - {shape: box, position: [12.7, 4.9, 2.15], size: [1.0, 2.4, 4.3], rotation: [0, 0, 88]}
  - {shape: sphere, position: [18.0, 3.1, 2.6], radius: 0.9}
  - {shape: sphere, position: [18.5, -0.8, 3.0], radius: 0.9}
  - {shape: sphere, position: [18.9, -2.7, 3.0], radius: 0.8}
  - {shape: sphere, position: [15.9, 0.5, 2.3], radius: 0.6}
  - {shape: sphere, position: [14.0, -4.1, 2.5], radius: 0.7}
  - {shape: sphere, position: [18.6, 1.2, 0.7], radius: 0.5}
  - {shape: cylinder, position: [10.0, -1.7, 2], radius: 0.40, height: 4}
  - {shape: cylinder, position: [9.6, -3.3, 2], radius: 0.30, height: 4}
  - {shape: cylinder, position: [16.6, -1.4, 2], radius: 0.35, height: 4}
  - {shape: cylinder, position: [11.8, 3.2, 2], radius: 0.25, height: 4}
