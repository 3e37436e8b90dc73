"""A matplotlib window that a loop draws in."""

import matplotlib.pyplot as plt

from hmpc_ros.errors import HmpcError
from hmpc_ros.views.animation import SIZE


class Window:
    def __init__(self) -> None:
        no_display = HmpcError("No window can be opened here. Pass --save FILE.gif, --save FILE.png or --terminal.")
        try:
            self.figure = plt.figure("hmpc view", figsize=SIZE, dpi=130)
        except ImportError:
            raise no_display from None
        if self.figure.canvas.required_interactive_framework is None:
            plt.close(self.figure)
            raise no_display
        plt.show(block=False)

    @property
    def is_open(self) -> bool:
        return plt.fignum_exists("hmpc view")

    def refresh(self, seconds: float) -> None:
        """Draw, and answer the mouse for that long."""
        self.figure.canvas.draw_idle()
        self.figure.canvas.start_event_loop(seconds)

    def clear(self) -> dict[str, float]:
        """Empty the figure. Returns the angles that the user has turned a 3D view to, for `restore`."""
        axes = self.figure.axes[:1]
        angles = {name: getattr(axes[0], name) for name in ("elev", "azim") if axes and hasattr(axes[0], name)}
        self.figure.clear()
        return angles

    def restore(self, angles: dict[str, float]) -> None:
        for name, angle in angles.items():
            setattr(self.figure.axes[0], name, angle)

    def wait_until_closed(self) -> None:
        if self.is_open:
            plt.show()
