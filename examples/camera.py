"""Keep a moving point in a camera's view. From the repository's root:

hmpc fly task:=examples.camera:KeepInView "task_parameters.point:=[4, 0, 1]" "goal:=[0, 4, 1]"
"""

import math

import casadi as ca
import numpy as np
from pydantic import Field

import hmpc_ros


class KeepInView(hmpc_ros.Task):
    """The camera is fixed to a quadrotor, and looks along its x axis."""

    class Parameters(hmpc_ros.Task.Parameters):
        point: tuple[float, float, float] = (4.0, 0.0, 1.0)  # m, world frame
        velocity: tuple[float, float, float] = (0.0, 0.0, 0.0)  # m/s, of the point
        half_angle: float = Field(25.0, gt=0, lt=90)  # deg, from the middle of the picture to its edge
        centring: float = Field(30.0, ge=0)  # 1/rad², the weight on having the point to one side

    def direction(self, now, parameters):
        """A unit vector toward where the point will be, in the body's frame."""
        offset = parameters.point + now.ahead * parameters.velocity - now.motion.position
        return now.motion.frame.T @ offset / ca.norm_2(offset)

    def errors(self, now, parameters):
        return ca.sqrt(parameters.centring) * self.direction(now, parameters)[1]

    def limits(self, now, parameters):
        # A chord's length is near the angle, and goes on growing when the point is behind.
        chord = self.direction(now, parameters) - ca.DM([1, 0, 0])
        widest = 2 * ca.sin(parameters.half_angle * math.pi / 360)
        return [hmpc_ros.Limit("the point in view", chord, widest, scale=0.5, unit="rad")]


def widest_angle(**settings):
    """In degrees, while the vehicle dashes one way and the point walks the other."""
    loop = hmpc_ros.ClosedLoop(hmpc_ros.make_settings(goal=[-1, -4, 1], residual="sparse", **settings))
    angles = []
    for _ in range(400):
        phase = 0.3 * loop.plant.time
        point = np.array([4 * math.cos(phase), 4 * math.sin(phase), 1])
        if settings.get("task"):
            loop.set_task_parameters(point=point, velocity=0.3 * np.array([-point[1], point[0], 0]))
        offset, (w, x, y, z) = point - loop.plant.state[:3], loop.plant.state[3:7]
        forward = np.array([1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)])
        angles.append(math.degrees(math.acos(min(forward @ offset / np.linalg.norm(offset), 1))))
        loop.step()
    return max(angles), loop.controller.error


if __name__ == "__main__":
    for label, settings in (("Without the task", {}), ("With it", {"task": KeepInView.name})):
        angle, error = widest_angle(**settings)
        print(f"{label}, the point is up to {angle:.1f}° off centre, and the goal is missed by {100 * error:.0f} cm.")
