"""Actuators that take the controls as they are."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hmpc_ros.arrays import Array
from hmpc_ros.systems.actuators.timing import delivered

if TYPE_CHECKING:
    from hmpc_ros.systems.base import System

Past = tuple[Array, Array, Array]  # stamps, states and commands
Mixer = Callable[[Array, Array, float], Array]  # from a command, the state and a duration, to what the motors are told


def from_rest(past: Past, rest: Array) -> Past:
    """`past`, with the control `rest` in force before it. Otherwise its first command would have held for ever."""
    stamps, states, commands = past
    return np.append(stamps[0] - 1e-6, stamps), np.vstack([states[:1], states]), np.vstack([rest, commands])


class Actuators:
    """What the planner, the learner, the simulator and the views need to know of a system's actuators."""

    has_rate_loop = False

    def __init__(self, system: "System") -> None:
        self.body = system  # the system whose controls the motors really apply
        self.feedback = np.zeros((system.state_size, len(system.controls)))  # `state @ feedback` comes off a command
        # The accelerations that show the delay best: an airframe's roll and pitch, or else all.
        self.timing_axes = list(range(len(system.velocities)))
        if system.airframe:
            self.timing_axes = self.timing_axes[-len(system.airframe.turning_axes) :][:2]

    @property
    def full_command(self) -> Array:
        """The command of a flying system for all its thrust, and no turning."""
        return self.body.limits[1]

    def effective(self, past: Past, edges: Array, delay: ArrayLike, lag: ArrayLike) -> Array:
        """The controls that would have done the same between `edges`, with no delay and no lag."""
        return delivered(past[0], past[2], edges, delay, lag)

    def lagged_feedback(self, stamps: Array, states: Array, edges: Array, lag: ArrayLike) -> Array:
        """What a rate loop has taken off the controls, once it has come through the lag. It has no delay."""
        between = np.vstack([(states[:-1] + states[1:]) / 2, states[-1:]])
        return delivered(stamps, between @ self.feedback, edges, 0.0, lag)

    def undelivered(self, states: Array, controls: Array, coefficients: Array) -> Array | float:
        """How far each acceleration may be off during a batch, because the motors could not do as they were told."""
        return 0.0

    def deliverable(self, error: Array) -> Array:
        """A command less its loop's feedback, changed in place to what is safe to ask for."""
        return error

    def on_ground(self, command: Array) -> Array:
        """What may be asked for of `command`, while the ground holds the vehicle."""
        return command

    def loop_gains(self, coefficients: Array) -> Array:
        """Of the loops for roll and pitch under the terms' `coefficients`, as shares of the nominal ones."""
        return np.zeros(0)

    def believable(self, coefficients: Array, first: Array, flown: float) -> Array:
        """The terms' `coefficients`, as far as `flown` seconds of learning can have moved them from the `first`."""
        return coefficients

    def plannable(self, coefficients: Array, period: float) -> tuple[Array, Array | float]:
        """The terms' coefficients, with no loop too fast to plan with. Then, for each control, the factor on its
        loop's error that gives the true loop the same effect over one `period`.
        """
        return coefficients, 1.0

    def throttles(self, command: Array) -> Array:
        """Each motor's share of its highest output."""
        return command / np.maximum(self.body.limits[1], 1e-9)

    def simulated_mixer(self) -> Mixer:
        return lambda command, state, duration: command
