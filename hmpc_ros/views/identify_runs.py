"""The discovered equations simulated beside the log, and their animations."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.validation import Replay
from hmpc_ros.identify.pipeline import Discovery
from hmpc_ros.identify.signals.smoothing import part
from hmpc_ros.systems.base import System
from hmpc_ros.systems.identified.products import Factor
from hmpc_ros.systems.pendulum.linkage import chain_outline
from hmpc_ros.views.animation import gif
from hmpc_ros.views.identify_figures import SHOWN_CYCLES, window
from hmpc_ros.views.outline_scene import OutlineScene

RESTARTS = 10  # of the simulation, in the time that is shown
ANIMATION_SECONDS = 5.0
STRAY = 3.0  # times a variable's range. A run is drawn no further from the log, or it would flatten the picture.


def restart_steps(discovery: Discovery) -> int:
    return max(round(SHOWN_CYCLES / RESTARTS / (discovery.band * discovery.period)), 2)


def runs(
    discovery: Discovery, steps: int | None = None, reference: System | None = None
) -> tuple[Array, dict[str, Array]]:
    """The times, and by label the variables of the log and of each model. Without `steps`, nothing is restarted."""
    index, shown = window(discovery)
    motion = part(discovery.segments[index], shown)
    logged, count = motion.positions, len(discovery.recording.positions)
    reach = STRAY * np.ptp(logged, axis=1, keepdims=True)
    reach[count : len(discovery.recording.coordinates)] += 100  # rad, since a link may well take other turns
    found = {"log": logged}
    for label, system in (("identified model", discovery.system), ("reference model", reference)):
        if system:
            values = Replay(system, discovery.period, discovery.band, discovery.recording.shifts).restarted(
                motion, steps or logged.shape[1]
            )
            found[label] = np.clip(values, logged - reach, logged + reach)
    return np.arange(logged.shape[1]) * discovery.period, found


def animation(discovery: Discovery, times: Array, poses: Mapping[str, Array]) -> bytes:
    """A GIF of what `runs` gives."""
    rows = np.unique(np.linspace(0, len(times) - 1, 200).astype(int))
    outlines = {
        label: np.array([_outline(discovery, poses["log"], pose) for pose in values.T[rows]])
        for label, values in poses.items()
    }
    scene = OutlineScene(Figure((5, 3), 90, facecolor="white"), times[rows], outlines, to_scale=False)
    return gif(scene, speed=scene.end / ANIMATION_SECONDS)


def _outline(discovery: Discovery, logged: Array, pose: Array) -> Array:
    """Each position and state as a cart on a rail of its own, and the angles as a chain on the first."""
    count = len(discovery.recording.positions)
    angles = range(count, len(discovery.recording.coordinates))
    carts = np.delete(2 * (pose - logged.mean(axis=1)) / np.maximum(np.ptp(logged, axis=1), 1e-300), angles)
    swings = np.array([pose[angle] - _hanging_angle(discovery, angle) for angle in angles])
    chain = [chain_outline(carts[0] if count else 0.0, swings, [0.5] * len(angles))] if angles else []
    others = [
        chain_outline(cart, np.zeros(0), []) + np.array([0, 0, 0.3 * (rail + (not count))])
        for rail, cart in enumerate(carts)
    ]
    return np.concatenate([*chain, *others[bool(count and angles) :]])


def _hanging_angle(discovery: Discovery, angle: int) -> float:
    """The angle that gravity pulls toward, so that a link hangs down whatever zero the log has."""
    own = tuple(int(index == angle) for index in range(len(discovery.equations.rows)))
    pull = {term: value for value, term in discovery.equations.rows[angle]}
    sine, cosine = (pull.get((factor,), 0.0) for factor in (Factor("sin", 0, 1, own), Factor("cos", 0, 1, own)))
    return float(np.arctan2(-cosine, sine))
