"""What every figure shares: its colours, its axes, its legend, and how it becomes a picture."""

import io
from typing import Any, Literal

import matplotlib
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # told apart by the colour-blind too
INK, FAINT, OBSTACLE = "#1c2430", "#d5dae1", "#6f7a89"


def tidy(axes: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=FAINT, linewidth=0.5)
    axes.tick_params(labelsize=8)


def plain(text: str) -> str:
    """`text` for a matplotlib label, which would otherwise read `$...$` as mathematics.

    Older versions also drop a legend's label that starts with `_`.
    """
    return " " * text.startswith("_") + text.replace("$", r"\$")


def png(figure: Figure, dpi: int = 110) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=dpi)
    return picture.getvalue()


def legend_outside(figure: Figure, side: Literal["upper", "lower", "right"], *entries: Any, **options: Any) -> None:
    """The figure must have the constrained layout. The other arguments are those of `Figure.legend`."""
    if matplotlib.__version_info__ >= (3, 7):  # Ubuntu 24.04 has 3.6, which lacks the "outside" locations
        figure.legend(*entries, **options | {"loc": f"outside {side} center"})
        return
    legend = figure.legend(*entries, **options | {"loc": "center right" if side == "right" else f"{side} center"})
    box = legend.get_window_extent().transformed(figure.transFigure.inverted())
    room = {"upper": (0, 0, 1, box.y0), "lower": (0, box.y1, 1, 1 - box.y1), "right": (0, 0, box.x0, 1)}
    figure.set_layout_engine("constrained", rect=room[side])
