"""How the vehicle answers its commands, found before any constant is known: timing, thrust curve and rotor layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.segments import FitSegment, settled
from hmpc_ros.learning.timing import explained, search_timing
from hmpc_ros.residuals.calibration import ThrustCurve
from hmpc_ros.systems.multirotor.quadrotor import QuadrotorConstants

AXES = ("thrust", "roll", "pitch", "yaw")
_BAND = 8.0  # Hz. Delay and lag differ only in what they do to quick changes.
EXPONENTS = (0.8, 2.6)  # of a thrust curve: from a little under a straight line to well over a square
MIN_EXPLAINED = 0.25  # of the quick changes of an angular acceleration, for its response to count as known
_UNUSED_MIX = 0.03  # of the liveliest mix of the commands. One that varies less shows only noise.
_SAME_PLACE = 0.25  # of the arm. Rotors that seem nearer are a coaxial pair: twelve in a ring are twice as far apart.
LIVELIER = "Record a livelier flight, with quick changes of direction and height, or check --commands and the clocks."


@dataclass(frozen=True)
class Response:
    delay: float  # s
    lag: float  # s
    controls: Array  # (n, controls): their quick changes, less what the state explains
    effects: Array  # (n, AXES): the same of the specific force along z, and of the angular accelerations

    @property
    def explained(self) -> Array:
        """The share of each axis' variance that the controls explain."""
        signals = np.hstack([self.controls, self.effects])
        moments, count = signals.T @ signals, self.controls.shape[1]
        picks = ([*range(count), count + axis] for axis in range(len(AXES)))
        each = np.dstack([moments[np.ix_(pick, pick)] for pick in picks])
        return explained(each) / (each[-1, -1] + 1e-12)

    def gains(self, patterns: Array) -> tuple[Array, Array]:
        """For one mix of the controls on each turning axis: its gain, and its correlation with that axis."""
        mixed, turning = self.controls @ patterns.T, self.effects[:, 1:]
        shared, power = (mixed * turning).sum(axis=0), (mixed**2).sum(axis=0) + 1e-30
        return shared / power, shared / np.sqrt(power * (turning**2).sum(axis=0) + 1e-30)


def in_band(segment: FitSegment, values: Array, limit: float = _BAND) -> Array:
    """The quick changes, as far as the log shows them."""
    return segment.quick(segment.smooth(values, min(_BAND, segment.response_band, limit)))


def find_response(segments: Sequence[FitSegment], controls_of: Callable[[FitSegment], Array]) -> Response:
    """The delay and the lag with which a free linear map of the controls explains the accelerations best."""

    def band(values_of: Callable[[FitSegment], Array]) -> list[Array]:
        return [in_band(segment, values_of(segment)) for segment in segments]

    def other_causes(segment: FitSegment) -> Array:
        velocity, rates = np.hsplit(segment.twist, 2)
        return np.hstack([velocity, rates * np.roll(rates, 1, axis=1)])

    sent, others = band(controls_of), settled(segments, band(other_causes))
    inverse = np.linalg.pinv(others, 1e-8)
    effects = settled(segments, band(lambda segment: np.hstack([segment.specific_force[:, 2:], segment.turning])))
    effects = effects - others @ (inverse @ effects)

    def response(delay: float, lag: float) -> Response:
        controls = settled(segments, (each.acting(part, delay, lag) for each, part in zip(segments, sent, strict=True)))
        return Response(delay, lag, controls - others @ (inverse @ controls), effects)

    # A force that is known only slowly would pass for a lag of its own.
    timed = slice(int(any(each.force_band < min(_BAND, each.response_band) for each in segments)), AXES.index("yaw"))
    return response(*search_timing(lambda delay, lag: response(delay, lag).explained[timed]))


def fit_curve(segments: Sequence[FitSegment], first: ThrustCurve, mass: float, delay: float, lag: float) -> ThrustCurve:
    """The curve whose forces best explain the specific force along z. `first` gives its kind and range.

    A motor sees its duty times the battery's voltage, unless the firmware makes up for that. Both are tried.
    """
    lift = np.concatenate([segment.smooth(segment.specific_force[:, 2]) for segment in segments])
    drag = np.concatenate([segment.smooth(segment.twist[:, 2]) for segment in segments])

    def fitted(exponent: float, voltage: float | None) -> tuple[float, ThrustCurve]:
        curve = first.model_copy(update={"full_force": 1.0, "exponent": float(exponent), "voltage": voltage})
        totals = (each.acting(curve.force(each.commands, each.volts), delay, lag).sum(axis=1) for each in segments)
        causes = np.column_stack([np.concatenate([*map(FitSegment.smooth, segments, totals)]), drag])
        gains = np.linalg.lstsq(causes, lift, rcond=None)[0]
        error = float(np.abs(lift - causes @ gains).mean())
        return error, curve.model_copy(update={"full_force": float(mass * gains[0])})

    def best(voltage: float | None) -> tuple[float, ThrustCurve]:
        found = minimize_scalar(lambda x: fitted(x, voltage)[0], bounds=EXPONENTS, options={"xatol": 2e-3})
        return fitted(found.x, voltage)

    if first.kind == "speed":
        return fitted(2.0, None)[1]
    candidates = [best(None)]
    if len(volts := [segment.volts for segment in segments if segment.volts is not None]) == len(segments):
        candidates.append(best(float(np.median(np.concatenate(volts)))))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def find_layout(response: Response, arm: float) -> dict[str, Any]:
    """The rotors' places and spins: of all the orders of a plus and of an X, the one that agrees best."""
    if response.controls.shape[1] > 4:
        return _free_layout(response, arm)
    hubs = [QuadrotorConstants.model_validate({"layout": layout, "arm": arm}).hubs()[:, :2] for layout in ("plus", "x")]
    layouts: list[dict[str, Any]] = [
        {"rotor_positions": places[list(order)].tolist(), "rotor_spins": [spin * (-1.0) ** place for place in order]}
        for places, order, spin in product(hubs, permutations(range(4)), (1, -1))
    ]
    return max(layouts, key=lambda one: response.gains(QuadrotorConstants.model_construct(**one).mixer()[1:])[1].sum())


def _free_layout(response: Response, arm: float) -> dict[str, Any]:
    """More rotors have too many orders to try, so each one's place is read from its effect on roll and pitch.

    A mixer never uses the mixes that have no effect, and so the least-norm solution is the true one.
    """
    roll, pitch, yaw = np.linalg.lstsq(response.controls, response.effects[:, 1:], rcond=_UNUSED_MIX)[0].T
    places = np.column_stack([-pitch, roll])
    places -= places.mean(axis=0)
    places /= places.std(axis=0) + 1e-30  # flight cannot tell a longer arm from a smaller inertia
    places /= np.linalg.norm(places, axis=1).mean() + 1e-30
    spins = np.where(yaw > yaw.mean(), 1.0, -1.0)
    pairs = (np.linalg.norm(places[:, None] - places, axis=-1) < _SAME_PLACE) * 1.0
    places = pairs @ places / pairs.sum(axis=1, keepdims=True)
    return {"rotor_positions": (arm * places).round(4).tolist(), "rotor_spins": spins.tolist()}
