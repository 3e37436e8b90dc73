"""The speeds and accelerations that a path may ask of a vehicle."""

import math
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.planning.problem import Problem
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.numeric import Numeric

_RATE, _YAW_RATE = 6.0, 2.0  # rad/s, where no autopilot has limits of its own
_BALANCED = 1.0  # m/s² that a cart can keep up with its links in balance
_GENTLE = 2.0  # m/s², of a system whose controls do not accelerate it from rest
_PROBE = 0.05  # of each control's range, over which its effect is measured
_TINY = 1e-9


class Envelope(NamedTuple):
    """The specific force, which is the acceleration less gravity's, lies in a cone that is cut off at both ends.

    That is a convex set, so an average of accelerations which are allowed is allowed too. What does not fly has no
    gravity here, and its set is a ball.
    """

    speed: float = math.inf  # m/s
    thrust: float = _GENTLE  # m/s², the most
    gravity: float = 0.0  # m/s²
    least_thrust: float = 0.0  # m/s²
    tilt: float = math.pi  # rad
    rate: float = _RATE  # rad/s at which the thrust's axis may turn
    turning: float = math.inf  # rad/s² by which that rate may change
    yaw_rate: float = _YAW_RATE  # rad/s
    floor: float = -math.inf  # m, which gives way to a lower reference
    low: Array = np.full(3, -np.inf)  # m, the fence's corners
    high: Array = np.full(3, np.inf)

    @classmethod
    def of(cls, problem: Problem, safety: SafetySettings, model: Model | None = None) -> "Envelope":
        """By the settings, and by what `model` can do from rest. By default, that is the nominal model."""
        system, cost, model = problem.system, problem.cost, model or Model(problem.system)
        fenced = cls(low=np.array(safety.fence_min), high=np.array(safety.fence_max))
        if problem.has_limit("max_speed"):
            fenced = fenced._replace(speed=cost.max_speed)
        if system.airframe is None:
            return fenced._replace(thrust=_BALANCED if system.linkage else _authority(model))
        if problem.has_limit("max_tilt"):
            fenced = fenced._replace(tilt=math.radians(cost.max_tilt))
        if problem.has_limit("min_height"):
            fenced = fenced._replace(floor=cost.min_height)
        (least, most), turning = _lift_and_turning(model)
        *rates, yaw_rate = system.constants.max_rates if system.actuator_model.has_rate_loop else (_RATE, _YAW_RATE)
        return fenced._replace(
            thrust=most,
            gravity=system.airframe.gravity,
            least_thrust=least,
            rate=min(rates),
            turning=turning,
            yaw_rate=yaw_rate,
        )

    def reach(self, accelerations: Array, directions: Array) -> Array:
        """m/s² that may be added to each of (n, 3) allowed accelerations, along each of (n, 3) unit directions.

        Of what flies, the tilt must be under 90°.
        """
        level, up, rise = accelerations[:, :2], accelerations[:, 2] + self.gravity, directions[:, 2]
        along, size = np.einsum("ij,ij->i", level, directions[:, :2]), np.einsum("ij,ij->i", level, level)
        # The inverse of the reach to each bound, which is zero where a direction never meets it.
        inverse = _inverse_root(1.0, along + up * rise, self.thrust**2 - size - up**2)
        if self.gravity:
            slope = math.tan(self.tilt) ** 2
            cone = _inverse_root(1 - (1 + slope) * rise**2, along - slope * up * rise, slope * up**2 - size)
            inverse = np.maximum(np.maximum(inverse, cone), -rise / np.maximum(up - self.least_thrust, _TINY))
        return 1 / np.maximum(inverse, 1 / (self.thrust + self.gravity))


def _inverse_root(square: Array | float, half_linear: Array, room: Array) -> Array:
    """1 / λ, for the first λ above zero at which  square λ² + 2 half_linear λ = room."""
    room = np.maximum(room, _TINY)
    return (half_linear + np.sqrt(np.maximum(half_linear**2 + square * room, 0))) / room


def _lift_and_turning(model: Model) -> tuple[tuple[float, float], float]:
    """The least and the most thrust that leave the vehicle level; and the angular acceleration that it has at hover."""
    system, airframe = model.system, model.system.airframe
    assert airframe is not None
    (low, high), hover, state = system.limits, system.rest_control(), system.rest_state((0.0, 0.0, 1.0))
    steps = np.diag(_PROBE * np.maximum(high - low, _TINY))
    controls = hover + np.vstack([0 * hover, steps])
    states = np.tile(state, (len(controls), 1))
    # At rest and level, accelerations turn into a rigid body's just as velocities do.
    states[:, system.velocity_part] = model.acceleration(states, controls)
    bodies = np.array(
        [airframe.to_rigid_body(row)[[9, *(10 + axis for axis in airframe.turning_axes)]] for row in states]
    )
    ways = steps @ np.linalg.pinv((bodies[1:] - bodies[0]).T)  # a column of controls for a unit of each
    trim = hover - ways @ bodies[0]
    ways = np.where(np.abs(ways) > _TINY, ways, np.nan)  # a control that takes no part sets no bound
    ends = np.sort([(limit - trim)[:, None] / ways for limit in (low, high)], axis=0)
    least, most = np.fmax.reduce(ends[0], initial=-np.inf), np.fmin.reduce(ends[1], initial=np.inf)
    tilting = [1 + index for index, axis in enumerate(airframe.turning_axes) if axis < 2]
    lift = max(airframe.gravity + float(least[0]), 0.0), airframe.gravity + float(most[0])
    return lift, float(np.minimum(-least, most)[tilting].min())


def _authority(model: Model) -> float:
    """m/s² that the controls give the tracked point from rest, in the weaker sense of its strongest way."""
    system = model.system
    state, _ = system.symbols()
    acceleration = type(state).sym("acceleration", len(system.velocities))
    path = Numeric([state, acceleration], [system.path_motion(state, acceleration)[1]])
    held, alone = system.rest_control(), np.eye(len(system.controls), dtype=bool)
    states = np.tile(system.rest_state((0.0, 0.0, 0.0)), (len(held), 1))
    pushes = [path(states, model.acceleration(states, np.where(alone, limit, held)))[0] for limit in system.limits]
    sizes = np.linalg.norm(pushes, axis=2).min(axis=0)
    return float(sizes[sizes > _TINY].min()) if (sizes > _TINY).any() else _GENTLE
