"""Cascaded incremental nonlinear dynamic inversion (INDI), around plain MPC.

The law  u = u_f + G⁻¹ (wanted − a_f)  has the measured acceleration a_f and the delivered control u_f through the same
second-order filter. With the MPC's own model for what is wanted, that is the MPC's command less G⁻¹ of the filtered
acceleration which the model does not explain. The inner loop does so for the thrust and the three torques. What lies
across the thrust needs a tilt, so the outer loop hands it to the MPC, as a force in the world frame.

It has our sensors: a state at each period, and neither an accelerometer nor the rotors' speeds.
"""

import math
from dataclasses import replace

import casadi as ca
import numpy as np
from scipy.signal import butter, lfilter

from hmpc_ros.arrays import Array
from hmpc_ros.control.references import Reference
from hmpc_ros.learning.samples import sampler_of
from hmpc_ros.plants.estimator import Report
from hmpc_ros.settings import Settings
from hmpc_ros.simulation.closed_loop import ClosedLoop
from hmpc_ros.systems.actuators.direct import from_rest
from hmpc_ros.systems.actuators.timing import MEMORY
from hmpc_ros.systems.history import History
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.rotations import to_world

_MATCHED = slice(2, 6)  # the accelerations that the rotors cause directly
_HIGHEST = 0.9  # of the Nyquist frequency


class IndiLoop(ClosedLoop):
    """For a multirotor that takes rotor forces. `bandwidth` is the filter's, in rad/s."""

    def __init__(self, settings: Settings, reference: Reference, bandwidth: float) -> None:
        super().__init__(settings, reference)
        system, self._nominal = self.controller.system, self.controller.guard.model
        state, control = system.symbols()
        effectiveness = Numeric([state, control], [ca.jacobian(system.acceleration(state, control), control)])
        self._inverse = np.linalg.pinv(effectiveness(self.plant.state, system.rest_control())[0][_MATCHED])
        self._forces = [system.term_names.index(f"force_{axis}") for axis in "xyz"]
        self._sampler = sampler_of(system, self.controller.planner.problem.inputs)
        self._sent = History(system.state_size, len(system.controls), 2 * math.ceil(MEMORY / self.period))
        self._filter = butter(2, min(bandwidth * self.period / math.pi, _HIGHEST))
        self._memory = np.zeros((2, 7))

    def _answer(self, report: Report) -> Array | None:
        controller = self.controller
        (filtered,), self._memory = lfilter(*self._filter, [self._unexplained(report)], axis=0, zi=self._memory)
        coefficients = self._nominal.coefficients.copy()
        coefficients[self._forces] += filtered[:3]
        controller.guard.model = replace(self._nominal, coefficients=coefficients)  # no check of ours may slow it
        command = controller.command(report.stamp, report.state)
        controller.review()
        if command is None:
            return None
        command = np.clip(command - self._inverse @ filtered[3:], *controller.system.limits) * np.any(command)
        self._sent.append(report.stamp, report.state, command)
        return command

    def _unexplained(self, report: Report) -> Array:
        """Since the last state: what lies across the thrust, in the world frame; then the matched accelerations."""
        if not len(self._sent):
            return np.zeros(7)
        model, system = self._nominal, self.controller.system
        past = from_rest(self._sent.since(report.stamp - MEMORY), system.rest_control())
        times, states = np.array([past[0][-1], report.stamp]), np.array([past[1][-1], report.state])
        delivered = system.actuator_model.effective(past, times, model.delay, model.lag)
        (missed,) = self._sampler.between(times, states, delivered).targets
        w, x, y, z = report.state[3:7]
        return np.concatenate([to_world(w, x, y, z, missed[0], missed[1], 0.0), missed[_MATCHED]])
