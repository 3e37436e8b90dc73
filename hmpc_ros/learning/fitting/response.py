"""How the vehicle answers its commands, found before any constant is known: timing, thrust curve and rotor layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import Any

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.legs import Leg
from hmpc_ros.residuals.calibration import ThrustCurve
from hmpc_ros.residuals.model import MAX_DELAY
from hmpc_ros.systems.multirotor.quadrotor import QuadrotorConstants

AXES = ("thrust", "roll", "pitch", "yaw")
_BAND = 8.0  # Hz. Delay and lag differ only in what they do to quick changes.
_SETTLING = 0.2  # s at a leg's start, in which unknown earlier commands still act
_GUESSES = tuple(product((0.0, 0.02, 0.05, 0.1, 0.16), (0.0, 0.03, 0.08)))  # s: delay, lag
_EXPONENTS = (0.8, 2.6)


@dataclass(frozen=True)
class Response:
    delay: float  # s
    lag: float  # s
    controls: Array  # (n, controls): their quick changes, less what the state explains
    effects: Array  # (n, AXES): the same of the specific force along z, and of the angular accelerations

    @property
    def explained(self) -> Array:
        """The share of each axis' variance that the controls explain."""
        return 1 - _unexplained(self.controls, self.effects)

    def gains(self, patterns: Array) -> tuple[Array, Array]:
        """For one mix of the controls on each turning axis: its gain, and its correlation with that axis."""
        mixed, turning = self.controls @ patterns.T, self.effects[:, 1:]
        shared, power = (mixed * turning).sum(axis=0), (mixed**2).sum(axis=0) + 1e-30
        return shared / power, shared / np.sqrt(power * (turning**2).sum(axis=0) + 1e-30)


def find_response(legs: Sequence[Leg], controls_of: Callable[[Leg], Array], rate_loop: bool) -> Response:
    """The delay and the lag with which a free linear map of the controls explains the accelerations best."""

    def band(parts: Sequence[Array]) -> list[Array]:
        return [leg.quick(leg.smooth(part, _BAND)) for leg, part in zip(legs, parts, strict=True)]

    def settled(parts: Sequence[Array]) -> Array:
        return np.vstack([part[round(_SETTLING / leg.period) :] for leg, part in zip(legs, parts, strict=True)])

    others = settled(band([_other_causes(leg, rate_loop) for leg in legs]))
    inverse = np.linalg.pinv(others, 1e-8)
    sent, effects = band([controls_of(leg) for leg in legs]), settled(band([leg.felt[:, 2:] for leg in legs]))
    effects = effects - others @ (inverse @ effects)

    def response(timing: Sequence[float]) -> Response:
        delay, lag = np.abs(timing).clip(max=MAX_DELAY).tolist()
        controls = settled([leg.acting(part, delay, lag) for leg, part in zip(legs, sent, strict=True)])
        return Response(delay, lag, controls - others @ (inverse @ controls), effects)

    def misfit(timing: Sequence[float]) -> float:
        return float(np.log(1.001 - response(timing).explained[:3]).sum())

    start = np.array(min(_GUESSES, key=misfit))
    options = {"initial_simplex": start + 0.01 * np.tri(3, 2, -1), "xatol": 5e-5, "fatol": 1e-3}
    return response(np.round(minimize(misfit, start, method="Nelder-Mead", options=options).x, 4))


def _other_causes(leg: Leg, rate_loop: bool) -> Array:
    velocity, rates = leg.body[:, :3], leg.body[:, 3:]
    return np.hstack([velocity, rates if rate_loop else rates * np.roll(rates, 1, axis=1)])


def _unexplained(causes: Array, effects: Array) -> Array:
    shared, total = causes.T @ effects, (effects**2).sum(axis=0) + 1e-12
    return 1 - (shared * (np.linalg.pinv(causes.T @ causes, 1e-12) @ shared)).sum(axis=0) / total


def fit_curve(legs: Sequence[Leg], first: ThrustCurve, mass: float, delay: float, lag: float) -> ThrustCurve:
    """The curve whose forces best explain the specific force along z. `first` gives its kind and range.

    A motor sees its duty times the battery's voltage, unless the firmware makes up for that. Both are tried.
    """
    felt = np.concatenate([leg.smooth(leg.felt[:, 2]) for leg in legs])
    drag = np.concatenate([leg.smooth(leg.body[:, 2]) for leg in legs])

    def fitted(exponent: float, voltage: float | None) -> tuple[float, ThrustCurve]:
        curve = first.model_copy(update={"full_force": 1.0, "exponent": float(exponent), "voltage": voltage})
        totals = (leg.acting(curve.force(leg.commands, leg.volts), delay, lag).sum(axis=1) for leg in legs)
        causes = np.column_stack([np.concatenate([*map(Leg.smooth, legs, totals)]), drag])
        gains = np.linalg.lstsq(causes, felt, rcond=None)[0]
        error = float(np.abs(felt - causes @ gains).mean())
        return error, curve.model_copy(update={"full_force": float(mass * gains[0])})

    def best(voltage: float | None) -> tuple[float, ThrustCurve]:
        found = minimize_scalar(lambda x: fitted(x, voltage)[0], bounds=_EXPONENTS, options={"xatol": 2e-3})
        return fitted(found.x, voltage)

    if first.kind == "speed":
        return fitted(2.0, None)[1]
    candidates = [best(None)]
    if len(volts := [leg.volts for leg in legs if leg.volts is not None]) == len(legs):
        candidates.append(best(float(np.median(np.concatenate(volts)))))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def find_layout(response: Response, arm: float) -> dict[str, Any]:
    """The rotors' places and spins: of all the orders of a plus and of an X, the one that agrees best."""
    candidates = [
        QuadrotorConstants.model_construct(
            rotor_positions=QuadrotorConstants.model_validate({"layout": layout, "arm": arm})
            .hubs()[list(order), :2]
            .tolist(),
            rotor_spins=[spin * (-1.0) ** place for place in order],
        )
        for layout, order, spin in product(("plus", "x"), permutations(range(4)), (1, -1))
    ]
    best = max(candidates, key=lambda constants: response.gains(constants.mixer()[1:])[1].sum())
    return {"rotor_positions": best.rotor_positions, "rotor_spins": best.rotor_spins}
