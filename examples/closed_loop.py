"""Step the loop yourself: change the target in mid-flight, then ask the learned model how heavy the vehicle is."""

import hmpc_ros

loop = hmpc_ros.ClosedLoop(hmpc_ros.make_settings({"system": "planar", "actual.mass": 1.5, "residual": "sparse"}))
for position in ([2, 0, 2], [-1, 0, 3]):
    loop.controller.supervisor.follow(hmpc_ros.Target(position))
    for _ in range(300):
        loop.step()
    print(f"{loop.controller.error:.3f} m from {position}")

model = loop.learner.admitted_model()
_, climb, _ = model.acceleration([0, 2, 0, 0, 0, 0], [7.0, 7.0])
print(f"The vehicle weighs {14.0 / (climb + 9.81):.2f} kg, and the nominal model {model.system.constants.mass} kg.")
