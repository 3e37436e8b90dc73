"""How a limit takes hold along the horizon.

Noise and gusts put a vehicle a little outside, and its first moments are already decided. Held rigidly there, a limit
would throw the controls from end to end. So the plan's later nodes keep a little in hand, a start outside comes back
at a set pace, and the price of passing a limit starts low.
"""

from typing import Any, NamedTuple

import casadi as ca

IN_HAND = 0.02  # of a limit's scale: the least margin
_PRICE = 1000.0  # of passing a limit by its scale at one node, in multiples of the cost's own scale
_ONSET_POWER = 6
_DAWDLE = 0.2  # of the onset, before a recovery has its full pace


class Timing(NamedTuple):
    """With no onset, the limit must answer the controls at once. It is then neared as gently as it is won back."""

    onset: float  # s until the price is whole, and the least margin too
    recovery: float  # s, the time constant with which a start outside wins back up to the limit's scale
    priority: float = 1.0  # a factor on the price, for when not all limits can be kept
    # For a limit that a control moves at once. Were its first nodes free, each plan would pass it and brake later.
    first_share: float = 0.0  # of the price, at the first nodes

    def least_margin(self, ahead: Any, scale: float) -> Any:
        return IN_HAND * scale * (_smoothstep(ahead / self.onset) if self.onset else 1)

    def recovered(self, ahead: Any) -> Any:
        """From 0 to 1."""
        return 1 - ca.exp(-(ahead**2) / (ahead + _DAWDLE * self.onset + 1e-9) / self.recovery)

    def leeway(self, ahead: Any, scale: float, first_excess: Any, margin: Any) -> Any:
        """What is added to a bound: less the margin, plus what is still to be won back."""
        owed = ca.fmax(first_excess + margin, 0) if self.onset else first_excess + margin
        return owed - self.recovered(ahead) * ca.fmin(owed, scale) - margin

    def price(self, ahead: Any, scale: float) -> Any:
        share = ca.fmin(ahead / self.onset, 1) ** _ONSET_POWER if self.onset else ahead > 0
        return _PRICE * self.priority / scale * ca.fmax(share, self.first_share * (ahead > 0))


def _smoothstep(share: Any) -> Any:
    share = ca.fmin(share, 1)
    return share**2 * (3 - 2 * share)
