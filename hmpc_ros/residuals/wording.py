"""Says what a model has learned, in physical terms. docs/reference/learning.md explains each phrase."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from statistics import median_high

from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.base import System
from hmpc_ros.systems.rotations import TURNS

_LEAST_GAIN, _LEAST_TIME = 0.005, 5e-4  # less would be printed as 0% and as 0 ms
# Of a term's prior standard deviation: less is not worth a phrase. A bias follows the sensors' noise, so it needs more.
_LEAST_SHARE, _LEAST_BIAS_SHARE = 0.05, 0.2
_ROTORCRAFT_PHRASES = {
    "drag": "drag {} ‖v‖ v",
    **{f"linear_drag_{axis}": f"linear drag {{}} v{axis}" for axis in "xyz"},
    **{f"wind_{axis}": f"drag in a wind along {axis} {{}} ‖v‖" for axis in "xy"},
    "thrust_tilt_x": "thrust tilted {} rad toward body x",
    "thrust_tilt_y": "thrust tilted {} rad toward body y",
    "flapping_roll": "flapping {} vy in roll",
    "flapping_pitch": "flapping {} vx in pitch",
    "torque": "steady torque {} rad/s²",
    **{f"force_{axis}": f"steady force {{}} m/s² along {axis}" for axis in "xyz"},
    **{f"torque_{axis}": f"steady {turn} torque {{}} rad/s²" for axis, turn in zip("xyz", TURNS, strict=True)},
    **{f"{turn}_from_thrust": f"off balance in {turn} by {{}} rad/s² for each m/s² of thrust" for turn in TURNS},
    **{f"{turn}_damping": f"{turn} damping {{}} ω" for turn in TURNS},
    **{f"{turn}_gyroscopic": f"gyroscopic {turn} changed by {{}} of nominal" for turn in TURNS},
}
_ROTORCRAFT_TERMS = {
    "control_gain": ("More effect of the commands than the constants give", "share"),
    "thrust": ("More thrust, with the same torques", "share"),
    "drag": ("Acceleration along the velocity, by the square of the speed. Drag is negative", "1/m"),
    "flapping_roll": ("Roll acceleration from the speed to the left", "rad/s² per m/s"),
    "flapping_pitch": ("Pitch acceleration from the forward speed", "rad/s² per m/s"),
    "torque": ("A steady pitch torque: the trim", "rad/s²"),
    **{f"rotor{n}": (f"More effect of rotor {n}", "share") for n in range(1, 13)},
    **{f"thrust_tilt_{x}": (f"Tilt of the thrust toward the body's {x}", "rad") for x in "xy"},
    **{f"wind_{x}": (f"Push of a wind along the world's {x}, which grows with the speed", "1/s") for x in "xy"},
    **{f"force_{x}": (f"A steady force along the world's {x}, such as a wind's", "m/s²") for x in "xyz"},
    **{f"linear_drag_{x}": (f"Acceleration along {x}, by the speed that way. Drag is negative", "1/s") for x in "xyz"},
    **{f"torque_{x}": (f"A steady {turn} torque: the trim", "rad/s²") for x, turn in zip("xyz", TURNS, strict=True)},
    **{f"{turn}_from_thrust": (f"Imbalance: {turn} acceleration from the thrust", "rad/s² per m/s²") for turn in TURNS},
    **{f"{turn}_damping": (f"Acceleration in {turn}, by its rate. Damping is negative", "1/s") for turn in TURNS},
    **{f"{turn}_authority": (f"More effect of the commands on {turn}", "share") for turn in TURNS},
    **{f"{turn}_gyroscopic": (f"More gyroscopic coupling into {turn}", "share") for turn in TURNS},
}


def term_in_words(name: str) -> tuple[str, str]:
    """What a rotorcraft's term adds to the constants' accelerations, and its coefficient's unit."""
    return _ROTORCRAFT_TERMS[name]


def describe(model: Model, timing: bool = True) -> str:
    """One line, such as "thrust 23% below nominal; drag −0.07 ‖v‖ v". Coefficients are those of accelerations.

    Without `timing`, the delay and the lag are left out.
    """
    system = model.system
    left = dict(zip(system.term_names, model.coefficients.tolist(), strict=True))
    gains = _rotorcraft_gains if system.airframe else _general_gains
    phrases = list(gains(system, left))  # this takes the terms that it words out of `left`
    wordings, least = _wordings(system), _least_values(system)
    phrases += [
        wordings.get(name, f"{name} {{}}").replace("{}", _signed(value))
        for name, value in sorted(left.items(), key=lambda term: [*wordings, term[0]].index(term[0]))
        if abs(value) > least[name]
    ]
    times = {"delay": model.delay, "lag": model.lag} if timing else {}
    phrases += [f"{name} {1e3 * time:.0f} ms" for name, time in times.items() if time >= _LEAST_TIME]
    if model.map:
        phrases.append(f"a map of {len(model.map)} patch{'es' * (len(model.map) > 1)}")
    if model.network is not None:
        phrases.append("a network for the rest" if phrases else "only a network")
    return "; ".join(phrases) or "no difference from the nominal model"


def _rotorcraft_gains(system: System, left: dict[str, float]) -> Iterator[str]:
    """The gain on all controls, the rotors' own and those on each axis overlap, so only their sums mean anything."""
    rotors = {name: left.pop(name) for name in system.controls if name.startswith("rotor") and name in left}
    usual = median_high(rotors.values()) if rotors else 0.0
    common = left.pop("control_gain", 0.0) + usual
    thrust = common + left.pop("thrust", 0.0)
    yield from _against_nominal({"thrust": thrust})
    # Behind an autopilot there are no rotors to command, and the common gain is on the thrust alone.
    turns = [turn for turn in TURNS if f"{turn}_authority" in left]
    authorities = {turn: left.pop(f"{turn}_authority") + common * bool(rotors) for turn in turns}
    yield from _against_nominal(authorities, " authority" if rotors else " rate response")
    # A rotor's strength shows mostly in the torque that it makes, so that is what it is measured against.
    for name, gain in rotors.items():
        if abs(share := (gain - usual) / max(1 + authorities.get("pitch", thrust), 1e-3)) >= _LEAST_GAIN:
            others = "others" if len(rotors) > 2 else "other"
            yield f"rotor {name.removeprefix('rotor')} is {abs(share):.0%} {_side(share)} the {others}"


def _general_gains(system: System, left: dict[str, float]) -> Iterator[str]:
    common = left.pop("control_gain", 0.0)
    driven = {name: common + left.pop(f"gain_{name}") for name in system.velocities if f"gain_{name}" in left}
    passive = {name: left.pop(f"passive_{name}") for name in system.velocities if f"passive_{name}" in left}
    if driven:
        yield from (f"control of {phrase}" for phrase in _against_nominal(driven))
    else:
        yield from _against_nominal({"control": common})
    yield from (f"unforced acceleration of {phrase}" for phrase in _against_nominal(passive))


def _against_nominal(gains: dict[str, float], noun: str = "") -> Iterator[str]:
    """Those that round to the same percentage share a phrase."""
    groups: dict[str, list[str]] = {}
    for name, gain in gains.items():
        if abs(gain) >= _LEAST_GAIN:
            amount = f"{1 + gain:.1f} times" if gain >= 1 else f"{abs(gain):.0%} {_side(gain)}"
            groups.setdefault(amount, []).append(name)
    return (f"{_listed(names)}{noun} {amount} nominal" for amount, names in groups.items())


def _wordings(system: System) -> dict[str, str]:
    if system.airframe:
        return _ROTORCRAFT_PHRASES
    wordings = {}
    for name in system.velocities:
        wordings[f"bias_{name}"] = f"steady acceleration {{}} of {name}"
        wordings[f"damping_{name}"] = f"damping {{}} {name}"
        wordings[f"drag_{name}"] = f"drag {{}} |{name}| {name}"
    return wordings


@lru_cache(maxsize=32)
def _least_values(system: System) -> dict[str, float]:
    terms = system.terms(*system.symbols())
    return {term.name: term.spread * (_LEAST_BIAS_SHARE if term.is_bias else _LEAST_SHARE) for term in terms}


def _side(gain: float) -> str:
    return "above" if gain > 0 else "below"


def _signed(value: float) -> str:
    return f"{float(f'{value:.2g}'):+g}".replace("-", "−", 1 if value < 0 else 0)


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
