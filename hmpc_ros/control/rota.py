"""Which of the controller's duties get their turn after a state. Time is the states', so a flight repeats."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

ALERT = 0.01  # s between a duty's turns, unless the vehicle cruises
_ROOM = 0.002  # s of a period for each turn in it. Duties that run together share warm caches.
_OVERDUE = 3.0  # times its spacing, after which a duty no longer gives way to the earlier ones


@dataclass
class Duty:
    do: Callable[[float], None]  # takes the time
    cruising: float  # s between its turns in a cruise
    alert: float = ALERT  # otherwise. With 0, it follows every state.
    done: float = -math.inf  # s


class Rota:
    """At a high rate, duties that fall due together are spread over several states, so that none waits long."""

    def __init__(self, duties: Sequence[Duty]) -> None:
        self._duties = duties
        self._load = sum(1 / duty.cruising for duty in duties)  # turns a second, in a cruise

    def take_turns(self, time: float, period: float, is_cruising: bool) -> None:
        """`period` is the seconds between states."""
        needed = period * self._load if is_cruising else len(self._duties) / max(round(ALERT / period - 1e-3), 1)
        turns = max(needed, period / _ROOM)
        for duty in self._duties:
            spacing, waited = duty.cruising if is_cruising else duty.alert, abs(time - duty.done)
            if not spacing or (waited > spacing - period / 2 and (turns > 0 or waited > _OVERDUE * spacing)):
                duty.done, turns = time, turns - bool(spacing)
                duty.do(time)

    def do_all(self, time: float) -> None:
        for duty in self._duties:
            duty.done = time
            duty.do(time)
