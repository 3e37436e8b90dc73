"""The likeliest values of given constants, with the path, the noise and the inputs' delay, by Gauss-Newton steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.library.constants import Constant, equations_of, is_complete
from hmpc_ros.identify.regression.joint import SLACK, Joint, scales
from hmpc_ros.identify.regression.sparse import RESOLUTION
from hmpc_ros.identify.shooting.nodes import MAX_DELAY, Nodes
from hmpc_ros.identify.shooting.smoother import Noise, Smoother
from hmpc_ros.identify.shooting.steps import Steps

MAX_ITERATIONS = 25
SETTLED = 0.5  # of the deviance
HALVINGS = 4  # of a step that makes things much worse
LEAST_NOISE = 1e-4  # of a variable's deviation
LEAP = 5.0  # times the upper quartile of the defects
UNMEASURED = 100.0  # times the noise of a differenced rate: as good as unknown, yet kind to the factorisation


@dataclass(frozen=True)
class Fit:
    values: dict[Constant, float]
    path: Array  # (node, state)
    noise: Noise
    delay: float  # s
    deviance: float = np.inf  # twice the negative log-likelihood, with the path integrated out
    freedom: tuple[float, ...] = ()  # for each variable, how many numbers its process noise takes to explain the log

    @cached_property
    def equations(self) -> Equations:
        return equations_of(self.values, len(self.noise.process))


@dataclass(frozen=True)
class Shooting:
    nodes: Nodes
    deviations: Array  # (state,) of a sample's noise. A rate that is not measured has its coordinate's.
    densities: Array  # (variable,) the spectral density of its highest derivative, in the band
    resolution: float = RESOLUTION  # of the equations. The process noise is no less.

    def start(self, values: Mapping[Constant, float], delay: float, doubt: float, near: Fit | None = None) -> Fit:
        """`doubt` is the share by which the equations may be wrong. `near` is a fit of other equations."""
        nodes = self.nodes
        variances = np.maximum(self.deviations**2 / nodes.stride, self._least().measurement)
        vague = UNMEASURED**2 * np.roll(variances, nodes.count) / nodes.step**2
        noise = Noise(np.where(nodes.is_measured, variances, vague), doubt**2 * self.densities)
        if near:
            noise = Noise(near.noise.measurement, np.maximum(near.noise.process, noise.process))
        limit = MAX_DELAY * nodes.step
        return Fit(dict(values), near.path if near else nodes.guess, noise, float(np.clip(delay, -limit, limit)))

    def fitted(self, fit: Fit, to_beat: float = np.inf) -> Fit:
        """The deviance is infinite if no step could be taken. It gives up once `to_beat` is out of reach."""
        best, last, halvings = replace(fit, deviance=np.inf), None, 0
        for iteration in range(MAX_ITERATIONS):
            judged, following, promised = self._improved(fit)
            if last and not judged.deviance < last.deviance + 0.02 * self.nodes.measured.size:
                if (halvings := halvings + 1) > HALVINGS:
                    break
                fit = _halfway(last, fit)
                continue
            best = min(best, judged, key=lambda each: each.deviance)
            gained = abs(last.deviance - judged.deviance) + promised if last else np.inf
            if (
                not np.isfinite(judged.deviance)
                or gained < SETTLED
                or (iteration > 2 and best.deviance - 5 * gained > to_beat)
            ):
                break
            last, fit = judged, following
        return best

    def joint(self, fit: Fit, constants: Sequence[Constant], implicit: bool = False) -> Joint:
        """The regression on any `constants`, linearised at `fit`; or if `implicit`, at its path alone."""
        with np.errstate(all="ignore"):
            return self._linearised(fit, constants, implicit)[0]

    def leaps(self, fit: Fit) -> Array:
        """Where the path has to leave the equations far more than it usually does, as pairs of samples around each."""
        nodes = self.nodes
        sizes = np.abs(Steps(nodes, fit.equations, fit.path, fit.delay).defects)
        sizes = np.max(sizes / (np.quantile(sizes, 0.75, axis=0) + 1e-300), axis=1)
        steps = nodes.firsts[(sizes > LEAP) & (sizes == ndimage.maximum_filter1d(sizes, 7))]
        return np.ceil(nodes.samples[steps, None] + nodes.stride * np.array([-0.5, 1.5])).astype(int)

    def _linearised(
        self, fit: Fit, constants: Sequence[Constant], implicit: bool = False
    ) -> tuple[Joint, Smoother, Array, Array]:
        """Also the whitened target and columns; and the delay's step that each calls for, which they are free of."""
        steps = Steps(self.nodes, fit.equations, fit.path, fit.delay)
        if implicit:
            steps.follow_path()
        smoother = Smoother(self.nodes, steps, fit.path, fit.noise)
        columns = np.vstack([smoother.innovations, smoother.whitened(steps.by(constants))])
        shifts = np.zeros(len(columns))
        if steps.by_delay.any():
            (by_delay,) = smoother.whitened(steps.by_delay[None])
            shifts = -(columns @ by_delay) / (by_delay @ by_delay + self.nodes.step**-2)
            columns += np.outer(shifts, by_delay)
        pins = scales(constants, steps.middle, steps.inverse_mass)
        rows = len(self.nodes.firsts) * int(self.nodes.is_measured.sum())
        gram = columns @ columns.T
        return Joint(list(constants), gram, pins, rows, max(rows - gram[0, 0], SLACK * rows)), smoother, columns, shifts

    def _improved(self, fit: Fit) -> tuple[Fit, Fit, float]:
        """`fit` with its deviance, the next one, and what that promises to gain."""
        constants = list(fit.values)
        try:
            with np.errstate(all="raise", under="ignore"):
                if not is_complete(fit.equations):
                    raise np.linalg.LinAlgError("an equation lacks its own derivative")
                joint, smoother, columns, shifts = self._linearised(fit, constants)
                values = joint.values(joint.regression({}, constants, hold=1.0), joint.support(constants))
                weights = np.array([1.0, *(values[each] for each in constants)])
                change, noise, freedom = smoother.revised(left := weights @ columns)
        except (ValueError, FloatingPointError):  # LinAlgError is one of the first
            return replace(fit, deviance=np.inf), fit, 0.0
        squares, limit = float(smoother.innovations @ smoother.innovations), MAX_DELAY * self.nodes.step
        delay = float(np.clip(fit.delay + weights @ shifts, -limit, limit))
        following = Fit(values, fit.path + change, Noise(*map(np.maximum, noise, self._least())), delay)
        judged = replace(fit, deviance=squares + smoother.log_determinant, freedom=tuple(freedom))
        return judged, following, abs(squares - float(left @ left))

    def _least(self) -> Noise:
        return Noise((LEAST_NOISE * self.nodes.guess.std(axis=0)) ** 2, self.resolution**2 * self.densities)


def _halfway(first: Fit, second: Fit) -> Fit:
    values = {each: (value + second.values[each]) / 2 for each, value in first.values.items()}
    return Fit(values, (first.path + second.path) / 2, first.noise, (first.delay + second.delay) / 2)
