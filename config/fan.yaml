# A figure-eight past a fan that the model knows nothing of. The learner maps it:  hmpc demo config:=fan
mismatch: slight
actual.drag: 0.08  # air acts through the plant's drag
reference: figure8
pattern.speed: 2.5
sim.jets: [{at: [-1, 0, 1], velocity: [0, 7, 0], width: 0.3}]  # crossed twice a lap
