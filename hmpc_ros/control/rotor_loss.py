"""Flight without a rotor that has died."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.restraint import Restraint
from hmpc_ros.systems.history import History
from hmpc_ros.systems.multirotor.constants import can_balance
from hmpc_ros.systems.multirotor.multirotor import ATTITUDE, Multirotor

_YAW_RATE = -1  # of the state
_HEADING = 0.15  # of its usual root weight. The rotors that are left have little torque to spare for it.
_LEVEL = 0.7  # of the usual pace. With half its rotors lifting, a vehicle must put its height first.
_RUNAWAY = 4.0  # rad/s of yaw, at which the heading is lost after all
_WOBBLE = math.radians(14)  # of the thrust axis about the vertical, at the limit on the spin
_MAX_TURN = 1.4  # rad in one interval of the plan. Its RK4 step then errs by 4%.
_HALTED, _HALTING = 0.5, 0.1  # share of a spin that is lost within these s. Only the ground brakes like that.


def _taken_over(system: Multirotor, command: Array, rotor: int, with_yaw: bool) -> Array:
    """`command`, with the other rotors giving the thrust and the torques that it asks of `rotor`."""
    mixer = system.constants.mixer()[: 3 + with_yaw]
    others = mixer * (np.arange(len(command)) != rotor)
    return (command + np.linalg.pinv(others) @ mixer[:, rotor] * command[rotor]).clip(*system.limits)


class RotorLoss:
    """The rotor is stopped, so that the model holds as it is, however much strength the rotor has left."""

    def __init__(self, system: Multirotor, rotor: int, interval: float) -> None:
        """`interval` is the plan's longest, in s."""
        self._system, self.rotor = system, rotor
        constants = system.constants
        self.spins = not can_balance(np.delete(constants.mixer(), rotor, axis=1), least_share=0.0)
        # With no drag, the yaw torques cancel only if the opposite rotor lifts half the weight. The gyroscopic torque
        # of a wobble balances that: (yaw inertia − tilt inertia) · spin² · tan(wobble).
        roll, pitch, yaw = np.diag(constants.inertia)
        torque = system.airframe.reach * constants.mass * constants.gravity / 2
        coupling = abs(yaw - (roll + pitch) / 2) * math.tan(_WOBBLE)
        self._max_spin = min(math.sqrt(torque / max(coupling, 1e-12)), _MAX_TURN / interval)  # rad/s

    @property
    def name(self) -> str:
        return f"rotor {self.rotor + 1} has died"

    def __str__(self) -> str:
        return f"{self.name}, so the vehicle {'spins' if self.spins else 'flies on without it'}"

    def restrained(self, usual: Restraint) -> Restraint:
        lost = usual._replace(dead_rotor=self.rotor + 1.0)
        if not self.spins:
            return lost._replace(heading=_HEADING)
        # A slower pace weighs the level errors less, and turning more. The factors take the second back.
        turning = {"rates": _LEVEL * usual.rates, "angular_acceleration": _LEVEL**2 * usual.angular_acceleration}
        return lost._replace(heading=0.0, max_spin=self._max_spin, pace=_LEVEL * usual.pace, **turning)

    def review(self, state: Array) -> None:
        """A centre of mass near the dead rotor can leave no way to hold the heading."""
        self.spins |= abs(float(state[_YAW_RATE])) > _RUNAWAY

    def command(self, wanted: Array) -> Array:
        """The plan has done without the rotor already. A probe, a ramp or a touchdown has not."""
        stopped = self._system.limits[0].clip(min=0.0)[self.rotor]
        command = wanted.copy()
        if command[self.rotor] > stopped + 0.01 * self._system.limits[1][self.rotor]:
            command = _taken_over(self._system, command, self.rotor, with_yaw=not self.spins)
        command[self.rotor] = stopped
        return command

    def has_halted(self, time: float, history: History) -> bool:
        """Whether something has stopped the spin, for two states in a row. The attitude must agree with the gyro."""
        times, states, _ = history.since(time - _HALTING)
        spins = np.abs(states[:, _YAW_RATE])
        if not (self.spins and len(spins) > 2 and spins[0] > _RUNAWAY and spins[-2:].max() < _HALTED * spins[0]):
            return False
        turn = 2 * math.acos(min(abs(float(states[-1, ATTITUDE] @ states[-2, ATTITUDE])), 1.0))
        return bool(turn < _HALTED * spins[0] * (times[-1] - times[-2]))
