"""Whether the log's variables have been given the wrong order: `--positions` for `--states`, or the reverse."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hmpc_ros.identify.library.candidates import ONE, monomials, plain
from hmpc_ros.identify.library.columns import ColumnFilter
from hmpc_ros.identify.signals.recording import MAX_COORDINATES, Recording
from hmpc_ros.systems.identified.products import Values

EXPLAINED = 0.15  # A rate is suspect if the variables and the inputs leave less than this share of it.


def alternatives(recording: Recording) -> list[Recording]:
    """All positions as states, and all states as positions."""
    found = [_with_states(recording, recording.positions)] if recording.positions else []
    if recording.states and len(recording.variables) <= MAX_COORDINATES:
        found.append(replace(recording, positions=[*recording.positions, *recording.states], states=()))
    return found


def suspects(
    recording: Recording, column_filter: ColumnFilter, segments: Sequence[Values], is_doubtful: bool
) -> list[Recording]:
    """What to try although equations were found. Those of second order may be the derivative of shorter ones."""
    names = of_first_order(recording, column_filter, segments)
    found = [_with_states(recording, names)] if 0 < len(names) < len(recording.positions) else []
    return (alternatives(recording) if names or is_doubtful else []) + found


def of_first_order(recording: Recording, column_filter: ColumnFilter, segments: Sequence[Values]) -> list[str]:
    """The positions whose rates follow from the variables and the inputs."""
    variables, count = range(len(recording.variables)), len(recording.positions)
    if not count:
        return []
    terms = [ONE, *monomials("position", variables, range(1, 4 if len(variables) <= 3 else 3))]
    terms += plain("input", range(len(recording.inputs)))
    columns = column_filter.terms(plain("rate", range(count)) + terms, segments).reshape(-1, count + len(terms))
    rates, library = np.split(columns / (np.linalg.norm(columns, axis=0) + 1e-300), [count], axis=1)
    left = np.linalg.norm(rates - library @ np.linalg.lstsq(library, rates, rcond=None)[0], axis=0)
    return [name for name, share in zip(recording.positions, left, strict=True) if share < EXPLAINED]


def advice(given: Recording, better: Recording, equations: Sequence[str]) -> str:
    roles = (("--positions", better.positions), ("--states", better.states))
    options = " ".join(f"{flag} {','.join(names)}" for flag, names in roles if names)
    kind = "first" if len(better.states) > len(given.states) else "second"
    return f"The order looks wrong: the log obeys the {kind}-order equations {'; '.join(equations)}. Use {options}."


def _with_states(recording: Recording, names: Sequence[str]) -> Recording:
    return replace(
        recording,
        positions=[name for name in recording.positions if name not in names],
        states=[*names, *recording.states],
        rates={name: column for name, column in recording.rates.items() if name not in names},
        accelerations={name: column for name, column in recording.accelerations.items() if name not in names},
    )
