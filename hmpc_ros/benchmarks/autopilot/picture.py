"""The flights from above, and their errors over time."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from hmpc_ros.benchmarks.autopilot.track import Tracking
from hmpc_ros.views.figures import COLOURS, INK, legend_outside, png, tidy

_CASES = {
    "ours": "ours",
    "rival": "the autopilot's own",
    "wind": "ours, in wind",
    "quadratic": "ours, quadratic thrust",
}


def draw(flights: Mapping[tuple[str, str], Mapping[str, Tracking]]) -> bytes:
    """A row for each firmware and estimate."""
    figure, lines = Figure(figsize=(10, 0.5 + 2.6 * len(flights)), layout="constrained"), {}
    rows = figure.subplots(len(flights), 2, squeeze=False, width_ratios=(2, 3))
    for (above, errors), ((firmware, estimate), cases) in zip(rows, flights.items(), strict=True):
        for case, tracking in cases.items():
            colour, scored = COLOURS[list(_CASES).index(case)], tracking.second_half()
            origin = tracking.wanted[0]
            above.plot(*(scored.estimate - origin).T[:2], color=colour, linewidth=1)
            distances = 100 * np.linalg.norm(tracking.estimate - tracking.wanted, axis=1)
            (lines[_CASES[case]],) = errors.plot(
                tracking.times - tracking.times[0], distances, color=colour, linewidth=1
            )
        (lines["wanted"],) = above.plot(*(scored.wanted - origin).T[:2], color=INK, linewidth=0.6, linestyle=":")
        above.set(title=f"{firmware}, {estimate} estimate", xlabel="east, m", ylabel="north, m")
        above.set_aspect("equal", adjustable="datalim")
        errors.set(xlabel="time, s", ylabel="error to the estimate, cm", ylim=(0, None))
        tidy(above)
        tidy(errors)
    legend_outside(figure, "upper", list(lines.values()), list(lines), ncols=len(lines), frameon=False)
    return png(figure)
