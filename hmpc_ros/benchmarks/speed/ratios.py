"""How many times as long the peers' steps take as ours, within one run."""

from collections.abc import Mapping
from typing import NamedTuple

from hmpc_ros.benchmarks.speed.equal_error import SettingRow, fastest

OWN_CLOCK = "-own-clock"  # ends the name of a row that is timed inside the solver


class RatioRow(NamedTuple):
    comparison: str
    problem: str
    peer_ms: float
    ours_ms: float
    ratio: float


def ratios(problem: str, medians: Mapping[str, float], settings: list[SettingRow]) -> list[RatioRow]:
    """Each takes the peer's fastest row. Those whose solvers did not run are left out."""

    def best(peer: str, by_own_clock: bool = False) -> float | None:
        rows = (name for name in medians if name.startswith(peer) and name.endswith(OWN_CLOCK) == by_own_clock)
        return min((medians[name] for name in rows), default=None)

    ours, (their_equal, our_equal) = medians.get("hmpc"), (fastest(settings, name) for name in ("ipopt", "hmpc"))
    pairs = {
        "acados, own clock / ours": (best("acados", by_own_clock=True), ours),
        "acados, from Python / ours": (best("acados"), ours),
        "IPOPT, converged / ours": (best("ipopt"), ours),
        "IPOPT / ours, at equal error": (their_equal and their_equal.median_ms, our_equal and our_equal.median_ms),
        "IPOPT / ours with no compiler": (best("ipopt"), medians.get("hmpc-no-compiler")),
    }
    return [RatioRow(name, problem, peer, own, peer / own) for name, (peer, own) in pairs.items() if peer and own]
