"""Systems drawn as lines from the side, such as a pendulum on its cart, one over the other."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from hmpc_ros.arrays import Array
from hmpc_ros.views.figures import COLOURS, INK, plain, tidy


class OutlineScene:
    """`outlines` gives, by label, the lines of a system at each of `times`: (time, line, 2, 3), world frame."""

    def __init__(self, figure: Figure, times: Array, outlines: Mapping[str, Array], to_scale: bool = True) -> None:
        self.figure, self.start, self.end = figure, float(times[0]), float(times[-1])
        self._times, self._outlines = times, list(outlines.values())
        axes = figure.add_axes((0.1, 0.14, 0.87, 0.76) if to_scale else (0.0, 0.0, 1.0, 0.9))
        points = np.concatenate(self._outlines).reshape(-1, 3)[:, ::2]
        axes.update_datalim(points[np.isfinite(points).all(axis=1)])
        axes.set_aspect("equal", adjustable="datalim")
        axes.set(xlabel="x (m)", ylabel="height (m)")
        axes.set_axis_on() if to_scale else axes.set_axis_off()
        tidy(axes)
        self._lines = [
            axes.plot(
                [], [], "o-", color=COLOURS[index], linewidth=5 / (1 + 1.5 * index), markersize=7 / (1 + 0.75 * index)
            )[0]
            for index in range(len(outlines))
        ]
        figure.legend(
            self._lines, list(map(plain, outlines)), loc="upper left", ncol=len(outlines), frameon=False, fontsize=9
        )
        self._clock = figure.text(
            0.98, 0.97 if len(outlines) < 3 else 0.07, "", va="top", ha="right", color=INK, size=9
        )

    def draw(self, time: float) -> Sequence[Artist]:
        row = int(np.argmin(np.abs(self._times - time)))
        for line, outlines in zip(self._lines, self._outlines, strict=True):
            broken = np.pad(outlines[row], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 3)
            line.set_data(broken[:, 0], broken[:, 2])
        self._clock.set_text(f"{time:.1f} s")
        return [*self._lines, self._clock]
