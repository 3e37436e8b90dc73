"""All the options that a flight's table still needs, in one message, so that the second try works."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.attitude import attitude_signals
from hmpc_ros.logs.flights.columns import recognise, required
from hmpc_ros.logs.flights.motion import MIN_SAMPLES, POSITION, RATES, VELOCITY, check_axes, check_units
from hmpc_ros.logs.flights.rotors import check_range, command_meaning
from hmpc_ros.logs.options import LogOptions, MissingOption
from hmpc_ros.logs.reader import Log


def with_other_needs(first: MissingOption, log: Log, rotors: Sequence[int]) -> HmpcError:
    """`first`, and whatever else would stop the reading after it."""
    # The same need may come twice, with the figures of another stretch.
    needs = [*{re.sub(r"[-+]?\d[\d.e+]*", "", need.advice): need for need in [first, *_needs(log, rotors)]}.values()]
    if len(needs) == 1:
        return first
    advice = " ".join(f"({number}) {need.advice[0].upper()}{need.advice[1:]}" for number, need in enumerate(needs, 1))
    headers = next((need.headers for need in needs if need.headers), ())
    return MissingOption(log.source, f"{len(needs)} things are still needed. {advice}", headers)


def _needs(log: Log, rotors: Sequence[int]) -> Iterator[MissingOption]:
    columns = recognise(log)[1]
    checks: list[Callable[[], object]] = [
        partial(_position, log, columns),
        partial(attitude_signals, log, columns),
        partial(_commands, log, columns, rotors),
    ]
    for check in checks:
        try:
            check()
        except MissingOption as need:
            yield need
        except HmpcError:  # no option mends it, so it is said in its turn
            continue
    with suppress(HmpcError):
        yield from _units(log, columns)


def _position(log: Log, columns: LogOptions) -> None:
    check_axes(log, columns, log.signal(required(log, columns.position, "position", "x,y,z")[2], si=True).values)


def _commands(log: Log, columns: LogOptions, rotors: Sequence[int]) -> None:
    commands = required(log, columns.commands, "commands", "m1,m2,m3,m4", rotors)
    if limits := command_meaning(log, columns, commands)[1]:
        check_range(log, max(log.signal(name).values.max() for name in commands), limits)


def _units(log: Log, columns: LogOptions) -> Iterator[MissingOption]:
    """Only sizes are compared, so any order of the quaternion does, and degrees do for angles that are refused."""
    if columns.quaternion:
        columns = columns.model_copy(update={"quaternion_order": columns.quaternion_order or "wxyz"})
    attitude = []
    with suppress(HmpcError):
        try:
            attitude = attitude_signals(log, columns)
        except MissingOption:
            log.set_units(dict.fromkeys(columns.euler, "deg"))
            attitude = attitude_signals(log, columns)
    given = {"position": columns.position, "velocity": columns.velocity, "body_rates": columns.body_rates}
    known = {
        role: names if len(names) == 3 and (attitude or role != "body_rates") else () for role, names in given.items()
    }
    signals = attitude + [log.signal(name, si=True) for names in known.values() for name in names]
    if signals:
        period = log.period((columns.position or columns.velocity or columns.quaternion or columns.euler)[0])
        values = max(log.resampled(signals, period, MIN_SAMPLES), key=lambda part: len(part.time)).values
        states = np.zeros((len(values), 13))
        places = {"position": POSITION, "velocity": VELOCITY, "body_rates": RATES}
        filled = [np.arange(3, 3 + len(attitude)), *(np.r_[places[role]] for role, names in known.items() if names)]
        states[:, np.concatenate(filled)] = values
        yield from check_units(log, columns.model_copy(update=known), states, period)
