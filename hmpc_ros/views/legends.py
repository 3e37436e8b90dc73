"""A legend beside a figure's axes, also with Ubuntu 24.04's matplotlib 3.6, which has no "outside" locations."""

from typing import Any, Literal

import matplotlib
from matplotlib.figure import Figure


def legend_outside(figure: Figure, side: Literal["upper", "lower", "right"], *entries: Any, **options: Any) -> None:
    """The figure must have the constrained layout. The other arguments are those of `Figure.legend`."""
    if matplotlib.__version_info__ >= (3, 7):
        figure.legend(*entries, **options | {"loc": f"outside {side} center"})
        return
    legend = figure.legend(*entries, **options | {"loc": "center right" if side == "right" else f"{side} center"})
    box = legend.get_window_extent().transformed(figure.transFigure.inverted())
    room = {"upper": (0, 0, 1, box.y0), "lower": (0, box.y1, 1, 1 - box.y1), "right": (0, 0, box.x0, 1)}
    figure.set_layout_engine("constrained", rect=room[side])
