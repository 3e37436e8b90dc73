"""What the log leaves open: how much a term that it cannot rule out may change the equations off its path."""

from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.library.constants import Constant
from hmpc_ros.identify.regression.joint import Joint, effects
from hmpc_ros.identify.regression.sparse import COLLINEAR
from hmpc_ros.systems.identified.products import Values

REACH = 2.0  # times the log's motion
PROBES = 400
SIGMAS = 1.0  # of a rival's coefficient, beyond its estimate


def probes(motion: Values, count: int, angles: Sequence[int]) -> Values:
    """The log's signals in new combinations, and enlarged. The first `count` variables are coordinates."""
    random = np.random.default_rng(0)
    factors = random.uniform(1, REACH, PROBES)

    def enlarged(signals: Array, centres: Array | None = None) -> Array:
        centres = np.clip(0, signals.min(axis=1), signals.max(axis=1)) if centres is None else centres
        drawn = np.take_along_axis(signals, random.integers(signals.shape[1], size=(len(signals), PROBES)), axis=1)
        return np.asarray(centres[:, None] + factors * (drawn - centres[:, None]))

    positions, swings = enlarged(motion.positions), motion.positions[list(angles)]
    positions[list(angles)] = enlarged(swings, swings.mean(axis=1))
    rates = np.vstack([enlarged(motion.rates[:count]), positions[count:]])
    return Values(positions, rates, np.zeros_like(rates), enlarged(motion.inputs))


def left_open(joint: Joint, chosen: Sequence[Constant], equations: Equations, at: Values) -> Array:
    """For each variable, the largest share by which one more of `joint`'s constants may change it, over `at`."""
    regression, support = joint.regression({}, chosen, hold=1.0), list(joint.support(chosen))
    gram, norms = regression.gram, regression.norms
    shared = np.linalg.lstsq(gram[np.ix_(support, support)], gram[support], rcond=1e-15)[0]
    left = np.maximum(np.diag(gram) - np.sum(shared * gram[support], axis=0), COLLINEAR**1.5)
    sizes = norms[0] * np.abs(gram[0] - shared[:, 0] @ gram[support]) / left + SIGMAS / np.sqrt(left)
    sizes[support] = 0
    with np.errstate(all="ignore"):
        at = at._replace(accelerations=equations.accelerations(at))
        reach = np.moveaxis(np.linalg.pinv(equations.implicit(at)[0]), -1, 0)
        own = (
            np.concatenate([np.zeros((1, *reach.shape[1:])), effects(joint.constants, at, reach)])
            / norms[:, None, None]
        )
        changes = (own - np.tensordot(shared.T, own[support], 1))[1:] * sizes[1:, None, None]
        shares = np.sqrt(np.mean(changes**2, axis=1) / np.mean(at.accelerations**2, axis=1))
    return np.asarray(np.nan_to_num(shares.max(axis=0), nan=np.inf))
