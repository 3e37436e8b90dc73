"""Keep a cart on its rail. From the repository's root:  hmpc fly system:=pendulum1 task:=examples.rail:Rail"""

import numpy as np
from pydantic import Field

import hmpc_ros


class Rail(hmpc_ros.Task):
    class Parameters(hmpc_ros.Task.Parameters):
        half_length: float = Field(0.4, gt=0)  # m

    def limits(self, now, parameters):
        x = now.motion.position[0]
        return [
            hmpc_ros.Limit("the rail's left end", -x, parameters.half_length, unit="m"),
            hmpc_ros.Limit("the rail's right end", x, parameters.half_length, unit="m"),
        ]


if __name__ == "__main__":
    for label, task in (("Without the task", ""), ("With it", Rail.name)):
        settings = hmpc_ros.make_settings(system="pendulum1", task=task, goal=[0, 0, 0], residual="sparse", duration=5)
        flight = hmpc_ros.fly(settings)
        reach, lean = np.abs(flight.positions[:, 0]).max(), np.degrees(np.arccos(-np.cos(flight.states[-1, 1])))
        print(f"{label}, the cart goes {reach:.2f} m out as it swings up, and ends {lean:.0f}° from upright.")
