"""Saving a scene as a GIF or a PNG, without a display."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from hmpc_ros.errors import HmpcError
from hmpc_ros.files import write_atomically
from hmpc_ros.logs.flights.track import Track
from hmpc_ros.views.figures import png
from hmpc_ros.views.scene import FlightScene, Scene

__all__ = ["Track", "animate_flights"]

SIZE = (7.2, 3.8)  # inches
FRAME_MS, LAST_FRAME_MS = 80, 1500
MAX_SECONDS = 12.0  # A longer flight is sped up to this, unless a speed is asked for.
MAX_FRAMES = 750
_PALETTE_SIZE = 48


def animate_flights(
    tracks: Sequence[Track], path: str | Path, title: str = "", speed: float | None = None, flat: bool | None = None
) -> None:
    """Save flights, told apart by their labels, as one GIF, or their end as a PNG.

    `flat` draws the x-z plane instead of three dimensions. By default, it does for flights that stay in that plane.
    """
    if not tracks:
        raise HmpcError("There is nothing to animate. Give at least one track.")
    save(FlightScene(new_figure(), tracks, title, flat), path, speed)


def new_figure() -> Figure:
    return Figure(figsize=SIZE, dpi=100, facecolor="white")


def picture_format(path: str | Path) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".gif", ".png"):
        raise HmpcError(f"{path}: a picture is saved as .gif or .png. Change the ending.")
    return suffix


def save(scene: Scene, path: str | Path, speed: float | None = None) -> None:
    if picture_format(path) == ".png":
        scene.draw(scene.end)
        write_atomically(path, png(scene.figure, dpi=130))
    else:
        write_atomically(path, gif(scene, speed))


def gif(scene: Scene, speed: float | None = None) -> bytes:
    span = scene.end - scene.start
    seconds = span / speed if speed else min(span, MAX_SECONDS)
    count = round(1000 * seconds / FRAME_MS) + 1
    if count > MAX_FRAMES:
        fastest = 1000 * span / FRAME_MS / (MAX_FRAMES - 1)
        raise HmpcError(
            f"That GIF is over the limit of {MAX_FRAMES} frames. Pass --speed {np.ceil(fastest):g} or more."
        )
    pictures = _pictures(scene, [scene.end, *np.linspace(scene.end, scene.start, count)[::-1]])
    # With one palette and no dithering, a frame stores only the pixels that changed.
    palette = next(pictures).quantize(_PALETTE_SIZE, Image.Quantize.MAXCOVERAGE)
    palette.putpalette([255, 255, 255, *(palette.getpalette() or [])[: 3 * _PALETTE_SIZE]])
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    file, durations = io.BytesIO(), [FRAME_MS] * len(rest) + [LAST_FRAME_MS]
    first.save(file, "GIF", save_all=True, append_images=rest, loop=0, duration=durations)
    return file.getvalue()


def _pictures(scene: Scene, times: Sequence[float]) -> Iterator[Image.Image]:
    """The axes are drawn once, and what moves is drawn over a copy of them."""
    canvas = FigureCanvasAgg(scene.figure)
    for artist in scene.draw(scene.start):
        artist.set_animated(True)
    canvas.draw()
    background = canvas.copy_from_bbox(scene.figure.bbox)
    for time in times:
        canvas.restore_region(background)
        for artist in scene.draw(time):
            scene.figure.draw_artist(artist)
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
