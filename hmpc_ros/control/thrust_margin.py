"""How much thrust a vehicle has to spare, measured in flight and not taken from a model."""

import math

from hmpc_ros.systems.base import System
from hmpc_ros.systems.history import History
from hmpc_ros.systems.rotations import to_world, uprightness

_MEMORY = 1.0  # s: long beside any delay, and short enough to notice a payload
_PRIOR = 0.3  # s of flight that the nominal model counts for, and that are needed without it
_LEAST_ASKED = 0.01  # s at full throttle. With less, the vehicle is not held up by its rotors.
_MAX_GAP = 0.5  # s between updates, beyond which the throttle in between is unknown


class ThrustMargin:
    """Compares the upward impulse that the vehicle got with the one that its busiest rotor was asked for."""

    def __init__(self, system: System) -> None:
        assert system.airframe is not None
        self._airframe, self._throttles = system.airframe, system.actuator_model.throttles
        hover = self._throttles(system.rest_control())
        prior = _PRIOR if hover.max() < 1 else 0.0  # a model that cannot hover is plainly wrong
        self._lifted, self._asked = prior, prior * hover  # s at a thrust of one weight; s at each full throttle
        self.thrust_to_weight = 1 / float(hover.max()) if prior and hover.max() > 0 else math.inf  # inf is unknown
        self._last = (-math.inf, 0.0, 1.0)  # the time, the rate of climb, and the cosine of the tilt

    def interrupt(self) -> None:
        self._last = (-math.inf, 0.0, 1.0)

    def update(self, history: History) -> None:
        before, climb_before, up_before = self._last
        times, states, commands = history.since(before)
        w, x, y, z, forward, left, upward = self._airframe.to_rigid_body(states[-1])[3:10].tolist()
        time, climb, up = float(times[-1]), to_world(w, x, y, z, forward, left, upward)[2], uprightness(x, y)
        self._last = time, climb, up
        if times[0] == before and 0 < (span := time - before) < _MAX_GAP:
            kept = math.exp(-span / _MEMORY)
            self._lifted = kept * self._lifted + span + (climb - climb_before) / self._airframe.gravity
            throttles = self._throttles((times[1:] - times[:-1]) @ commands[:-1] / span)
            self._asked = kept * self._asked + span * (up + up_before) / 2 * throttles
            if min(self._lifted / _PRIOR, self._asked.max() / _LEAST_ASKED) >= 1:
                self.thrust_to_weight = self._lifted / float(self._asked.max())
