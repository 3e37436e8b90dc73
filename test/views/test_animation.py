import numpy as np
import pytest
from log_samples import Manoeuvre
from PIL import Image, ImageColor

from hmpc_ros.errors import HmpcError
from hmpc_ros.views.animation import Track, animate_flights, new_figure
from hmpc_ros.views.figures import COLOURS
from hmpc_ros.views.scene import FlightScene

TIME = np.linspace(0, 0.8, 17)


def planar(direction, label=""):
    return Track.of_planar(TIME, np.outer(TIME, [direction, 1, 0.3]), np.array([direction, 1]), label)


def columns_of(image, colour):
    """The columns of the scene's pixels that have this colour."""
    pixels = np.asarray(image.convert("RGB"), int)[70:, :440]
    return np.nonzero(np.abs(pixels - ImageColor.getrgb(colour)).max(axis=2) < 30)[1]


def test_a_gif_shows_each_flight_moving_in_its_own_colour(tmp_path):
    animate_flights([planar(1, r"$\oops$"), planar(-1, "_left")], tmp_path / "two.gif", title=r"$\frac$")
    with Image.open(tmp_path / "two.gif") as gif:
        start = [columns_of(gif, colour) for colour in COLOURS[:2]]
        gif.seek(gif.n_frames - 1)
        assert gif.n_frames == 11
        assert columns_of(gif, COLOURS[0]).max() > start[1].max() + 80
        assert columns_of(gif, COLOURS[1]).min() < start[1].min() - 80


def test_a_flight_that_leaves_the_plane_is_drawn_in_3d_within_its_axes():
    flight = Manoeuvre()
    scene = FlightScene(new_figure(), [Track(flight.time, flight.position, flight.quaternion)])
    (axes,) = scene.figure.axes
    low, high = np.transpose([axes.get_xlim(), axes.get_ylim(), axes.get_zlim()])
    assert ((low < flight.position) & (flight.position < high)).all()
    assert FlightScene(new_figure(), [planar(1)]).figure.axes[0].name == "rectilinear"


def test_body_axes_agree_with_scipy():
    flight = Manoeuvre()
    track = Track(flight.time, flight.position, flight.quaternion)
    np.testing.assert_allclose(track.body_axes(123), flight.rotation[123].as_matrix().T, atol=1e-12)


@pytest.mark.parametrize("flat", [True, False])
def test_a_flight_that_diverges_does_not_hide_the_others(tmp_path, flat):
    states = np.outer(10.0 ** np.arange(0, 170, 10) - 1, [1, 1, 1])
    states[-2:] = [[np.inf] * 3, [np.nan] * 3]
    lost = Track.of_planar(TIME, states, np.array([1, 1]))
    animate_flights([planar(1), lost], tmp_path / "lost.png", flat=flat)
    with Image.open(tmp_path / "lost.png") as image:
        assert np.ptp(columns_of(image, COLOURS[0])) > 15


def test_bad_arguments_are_refused_before_any_drawing(tmp_path):
    with pytest.raises(HmpcError, match=r"\.gif or \.png"):
        animate_flights([planar(1)], tmp_path / "film.mp4")
    with pytest.raises(HmpcError, match="limit of 750 frames"):
        animate_flights([planar(1)], tmp_path / "slow.gif", speed=0.001)
    with pytest.raises(HmpcError, match="quaternions"):
        Track(TIME, np.zeros((17, 3)), np.zeros((17, 3)))
