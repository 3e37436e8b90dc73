"""Which columns of a table are the rotors' commands, and what kind, by their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, takewhile

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.headers import split_unit
from hmpc_ros.logs.options import ROTORS, CommandKind, LogOptions, MissingOption, how_to_say
from hmpc_ros.logs.reader import Log

_PLAIN = ("rotor", "motor", "m", "c", "u", "f", "force", "thrust", "cmd", "pwm", "rpm")  # the likeliest first
_OF_A_ROTOR = re.compile(r"rotors?|motors?|mot|m|escs?|props?|propellers?|engines?|actuators?")
_FILLERS = re.compile(r"cmds?|commands?|in|input|out|outputs?|sp|setpoint|des|desired|target|ref|raw|meas(ured)?|data")
# ArduPilot's outputs are called "RC out".
_OF_OTHERS = re.compile(r"\b(rc(?! out)|rcin|rx|radio|receiver|sticks?|gimbal|leds?|wheels?)\b")
_MEASURED = re.compile(r"meas(ured)?")
_SENT = re.compile(r"cmds?|commands?|sp|setpoint|des|desired|target|ref")
_KIND_OF_WORD: dict[CommandKind, re.Pattern[str]] = {
    "normalised": re.compile(r"pwm|throttle|duty|dshot|norm|normali[sz]ed|pct|percent"),
    "force": re.compile(r"thrusts?|forces?"),
    "speed": re.compile(r"e?rpms?|rps|rads|radps|radsec|omega|speeds?"),
}
_KIND_OF_UNIT: dict[str, CommandKind] = {
    **dict.fromkeys(("n", "mn"), "force"),
    **dict.fromkeys(("rpm", "erpm", "rad/s", "rev/s", "rps", "hz"), "speed"),
    **dict.fromkeys(("%", "us", "-"), "normalised"),
}
_LIKENESS = np.array([3.0, 4.0])  # the most by which a rotor's mean command, and its mean change, differ from others'
# The usual ranges, and between what the middle 80% of the commands must lie to tell each from all others.
_PULSES, _SIXTEEN_BITS = ((1000.0, 2000.0), (950, 2050)), ((0.0, 65535.0), (10_000, 65535))
_MAX_FORCE = 500.0  # N. A "thrust" that is usually larger is in grams or in a throttle's steps.
_RANGE_ADVICE = f"Give their values at no and at full throttle with {how_to_say('command_range', '1000,2000')}."
_RANGE_SLACK = 0.1  # the share of their range by which commands may pass it


def rotor_columns(log: Log) -> tuple[str, ...]:
    """Four, and then up to the last that resembles them: further outputs may be unused, or drive a gimbal."""
    families: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)  # by what comes before and after the number
    for header in log.names:
        name, unit = split_unit(header)
        for number in re.finditer(r"(?<!\d)\d{1,2}(?!\d)", name):
            around = name[: number.start()], name[number.end() :], unit
            families[tuple(part.strip(" _-").casefold() for part in around)][int(number[0])] = header
    rows = (
        [each[index] for index in takewhile(each.__contains__, count(int(0 not in each)))] for each in families.values()
    )
    candidates = sorted(
        (names for names in rows if len(names) >= ROTORS[0] and _may_be_rotor(log, names[0])), key=_rank
    )
    if not candidates:
        return ()
    changing = (names for names in candidates if len(candidates) == 1 or _traits(log, names[0]).all())
    names = next(changing, candidates[0])[: ROTORS[-1] + 1]
    while len(names) > ROTORS[0] and not _is_like(log, names[-1], names[: ROTORS[0]]):
        names.pop()
    return tuple(names)


def _words(header: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", re.sub("(?i)erpm", "_erpm", header))]


def _named_kind(header: str) -> CommandKind | None:
    words = _words(header)
    return next((kind for kind, pattern in _KIND_OF_WORD.items() if any(map(pattern.fullmatch, words))), None)


def _may_be_rotor(log: Log, header: str) -> bool:
    """`motor1_current` is of a rotor but no command, and `wheel1_speed` is a speed but of no rotor."""
    if _OF_OTHERS.search(" ".join(_words(header))):
        return False
    if (unit := log.unit(header).lower()) and unit not in _KIND_OF_UNIT and _words(split_unit(header)[0]) != ["thrust"]:
        return False
    words = [word for word in _words(split_unit(header)[0]) if not _FILLERS.fullmatch(word)] or _words(header)
    known = [_OF_A_ROTOR.fullmatch(word) or _named_kind(word) or word in _PLAIN for word in words]
    is_of_a_rotor = any(map(_OF_A_ROTOR.fullmatch, words))
    # What comes first may be a topic's name, as in `esc_status.esc[0].esc_rpm`.
    return bool(known and (all(known) or (known[-1] and is_of_a_rotor) or words[-1] == "pwm"))


def _rank(names: Sequence[str]) -> tuple[int, int, int]:
    """What was sent comes before what was measured, since only that shows the delay."""
    name, kinds = "".join(_words(split_unit(names[0])[0])), [*_KIND_OF_WORD, None]
    is_plain = name in _PLAIN and _named_kind(names[0]) == _named_kind(name)
    words = _words(names[0])
    lateness = any(map(_MEASURED.fullmatch, words)) - any(map(_SENT.fullmatch, words))
    return _PLAIN.index(name) if is_plain else len(_PLAIN), kinds.index(_named_kind(names[0])), lateness


def _traits(log: Log, name: str) -> Array:
    """A column's level and how restless it is, for as long as it runs."""
    try:
        values = log.column(name)
    except HmpcError:  # it holds no numbers
        return np.zeros(2)
    values = values[np.isfinite(values)]
    values = values[: np.flatnonzero(np.diff(values)).max(initial=-1) + 2]
    return np.array([np.abs(values).mean(), np.abs(np.diff(values)).mean()]) if len(values) > 1 else np.zeros(2)


def _is_like(log: Log, name: str, rotors: Sequence[str]) -> bool:
    own, usual = _traits(log, name), np.median([_traits(log, rotor) for rotor in rotors], axis=0)
    return bool(((usual / _LIKENESS < own) & (own < usual * _LIKENESS)).all())


def command_meaning(
    log: Log, columns: LogOptions, commands: Sequence[str]
) -> tuple[CommandKind, tuple[float, float] | None]:
    """Their kind, and the range of normalised ones: by the options, else by their unit, else by their names."""
    first, unit = commands[0], log.unit(commands[0]).lower()
    kind = columns.command_kind or ("normalised" if columns.command_range else _KIND_OF_UNIT.get(unit))
    if kind is None:
        kind = _by_name(log, commands)
    if kind != "normalised":
        if unit and _KIND_OF_UNIT.get(unit) != kind:
            raise HmpcError(f'{log.source}: "{first}" is no {kind} in {unit}. Convert it to N, rad/s or rpm.')
        return kind, None
    limits = columns.command_range or _usual_range(log, commands)
    if limits[0] >= limits[1]:
        raise HmpcError(f"The command range {limits[0]:g},{limits[1]:g} is empty. Give the lowest value first.")
    return kind, limits


def check_range(log: Log, highest: float, limits: tuple[float, float] | None) -> None:
    if limits and highest > limits[1] + _RANGE_SLACK * (limits[1] - limits[0]):
        problem = f"the commands reach {highest:g}, past the range {limits[0]:g} to {limits[1]:g}."
        raise MissingOption(log.source, f"{problem} {_RANGE_ADVICE}")


def _middle(log: Log, commands: Sequence[str]) -> tuple[float, float]:
    """Between what most commands lie while the rotors run."""
    log.load(commands)
    values = np.concatenate([log.column(name) for name in commands])
    low, high = np.quantile(running, [0.1, 0.9]) if len(running := values[values > 0]) else (0.0, 0.0)
    return float(low), float(high)


def _by_name(log: Log, commands: Sequence[str]) -> CommandKind:
    kind, (low, high) = _named_kind(commands[0]), _middle(log, commands)
    if kind is None or any(_named_kind(name) != kind for name in commands) or (kind == "force" and low > _MAX_FORCE):
        raise MissingOption(
            log.source,
            f"does not say what {', '.join(commands)} are, which lie mostly from {low:.4g} to {high:.4g}. "
            f"Say force, speed or normalised with {how_to_say('command_kind', 'force')}."
            + " For PWM, give its values at no and at full throttle, as in --command-range 1000,2000."
            * (high > 1),
        )
    if kind == "speed" and "rpm" in _words(commands[0]):
        log.set_units({name: "rpm" for name in commands if not log.unit(name)})
    meaning = {"force": "forces in N", "speed": "rotor speeds", "normalised": "normalised"}[kind]
    log.note(f"By their names, the commands are {meaning}. If not, pass --command-kind.")
    return kind


def _usual_range(log: Log, commands: Sequence[str]) -> tuple[float, float]:
    unit, (low, high) = log.unit(commands[0]), _middle(log, commands)
    if unit == "%":
        return 0.0, 100.0
    if unit == "us" or "pwm" in _words(commands[0]):
        for limits, (least, most) in (_PULSES, _SIXTEEN_BITS):
            if least <= low and high <= most:
                log.note(f"PWM is taken to run from {limits[0]:g} to {limits[1]:g}. If not, pass --command-range.")
                return limits
    return 0.0, 1.0
