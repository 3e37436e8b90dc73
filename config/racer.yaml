# A five-inch racer with a thrust-to-weight of 4.5, and no limit on tilt. It flies a race track, upside down at a crest.
# For a loop, add: reference:=loop pattern.size:=3 pattern.speed:=9
nominal:
  mass: 0.75
  inertia: [2.5e-3, 2.1e-3, 4.3e-3]
  arm: 0.125
  layout: x
  torque_constant: 0.022
  command_max: 8.28
cost: {max_speed: 30, max_tilt: 180}
reference: race
pattern: {speed: 20, size: 18}

# The controller is told none of this. The rotors' drag is part of their aerodynamics.
mismatch: none
actual: {drag: 0.01}
sim:
  start: [0, 0, 3]
  rotor_aerodynamics: 1
  delay: 0.01
  lag: 0.03
  noise: {position: 0.002, attitude: 0.002, velocity: 0.02, rates: 0.02}
