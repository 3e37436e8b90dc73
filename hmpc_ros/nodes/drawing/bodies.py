"""How each kind of system looks: itself, its ghost and what its actuators do."""

import math
from functools import cache

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.hubs import spacing
from hmpc_ros.nodes.drawing import palette
from hmpc_ros.nodes.drawing.canvas import Canvas, Colour, MarkerType
from hmpc_ros.systems.base import System
from hmpc_ros.systems.multirotor.airframe import Airframe
from hmpc_ros.systems.pendulum.linkage import Linkage
from hmpc_ros.systems.rotations import rotated

_UP = np.array([0.0, 0.0, 1.0])
_MIN_WIDTH = 80  # px; a smaller vehicle is drawn larger than life
_SIDES = 14  # of a rotor's disc
_DISC, _GHOST = palette.FLOWN.faded(0.9), palette.GHOST.faded(0.65)


class Body:
    """Any system, as its `outline`. `pixel` is the size of one in m."""

    effort = ""  # what the legend calls the actuators' output, if that is drawn
    magnification = 1
    leaves_trail = True
    dead_rotor = 0  # counting from 1, as the controller reports it
    width = math.inf  # m, as drawn

    def __init__(self, system: System, pixel: float) -> None:
        self._system, self._pixel = system, pixel

    def draw(self, canvas: Canvas, state: Array, command: Array) -> None:
        canvas.lines("vehicle", palette.VEHICLE, 5 * self._pixel, self._system.outline(state))

    def draw_ghost(self, canvas: Canvas, state: Array) -> None:
        canvas.lines("ghost", _GHOST, 4 * self._pixel, self._system.outline(state))

    def draw_target(self, canvas: Canvas, setpoint: Array) -> None:
        canvas.draw("target", MarkerType.SPHERE, palette.REFERENCE.faded(0.8), (15 * self._pixel,) * 3, setpoint)

    def top(self, state: Array) -> Array:
        """A point above all that is drawn, for the label."""
        return np.append(self._system.locate(state)[:2], self._system.outline(state)[..., 2].max() + 20 * self._pixel)

    def error_text(self, state: Array, distance: float) -> str:
        return f"{distance:.2f} m" if distance >= 1 else f"{100 * distance:.1f} cm"


class RotorcraftBody(Body):
    effort = "rotor thrust"
    _NOSE = np.array([[0.55, 0, 0.09], [0.1, 0.14, 0.09], [0.1, -0.14, 0.09]])  # in spans, body frame
    _UNLIT = np.array([palette.NOSE] * 3)  # rviz2 does not shade a triangle whose corners have colours

    def __init__(self, system: System, airframe: Airframe, pixel: float, is_to_scale: bool) -> None:
        super().__init__(system, pixel)
        hubs = airframe.drawn_hubs
        gap, span = spacing(hubs)
        disc = 0.75 * gap  # m across
        self.magnification = 1 if is_to_scale else max(round(_MIN_WIDTH * pixel / (span + disc)), 1)
        self._hubs: Array = self.magnification * hubs
        self._disc, self._span = float(self.magnification * disc), float(self.magnification * span)
        self.width = self._span + self._disc
        self._full_thrust = 0.9 * self._span  # m of line

    def draw(self, canvas: Canvas, state: Array, command: Array) -> None:
        system, body = self._system, self._system.world_pose(state)
        discs = [palette.ALARM if rotor + 1 == self.dead_rotor else _DISC for rotor in range(len(self._hubs))]
        hubs = self._airframe(canvas, body, ("vehicle", "rotors"), palette.VEHICLE, discs, 1.0)
        if system.free_axes[1]:  # the planar one has no heading
            points = body[:3] + rotated(body[3:7], self._span * self._NOSE)
            canvas.draw(
                "vehicle", MarkerType.TRIANGLE_LIST, palette.NOSE, (1, 1, 1), points=points, colours=self._UNLIT
            )
        shares = system.actuator_model.throttles(command)
        tips = hubs + self._full_thrust * np.outer(shares, rotated(body[3:7], _UP))
        canvas.lines("thrusts", palette.EFFORT, 3 * self._pixel, np.stack([hubs, tips], axis=1))

    def draw_ghost(self, canvas: Canvas, state: Array) -> None:
        # A little smaller, so that its faces never flicker through the vehicle's.
        self._airframe(
            canvas, self._system.world_pose(state), ("ghost", "ghost"), _GHOST, [_GHOST] * len(self._hubs), 0.95
        )

    def top(self, state: Array) -> Array:
        return self._system.locate(state) + (0.7 * self._full_thrust + 20 * self._pixel) * _UP

    def _airframe(
        self, canvas: Canvas, body: Array, namespaces: tuple[str, str], frame: Colour, discs: list[Colour], size: float
    ) -> Array:
        """Returns the hubs, in the world frame."""
        centre, attitude, span, disc = body[:3], body[3:7].tolist(), size * self._span, size * self._disc
        hubs = centre + rotated(body[3:7], self._hubs)
        ends = centre + rotated(body[3:7], self._hubs * [1, 1, 0])
        arms = np.stack([np.broadcast_to(centre, hubs.shape), ends], axis=1)
        shafts = np.stack([ends, hubs], axis=1)[self._hubs[:, 2] != 0]  # of coaxial pairs
        canvas.lines(namespaces[0], frame, 0.05 * span, np.vstack([arms, shafts]))
        canvas.draw(namespaces[0], MarkerType.CUBE, frame, (0.3 * span, 0.22 * span, 0.13 * span), centre, attitude)
        for hub, colour in zip(hubs + rotated(body[3:7], 0.05 * span * _UP), discs, strict=True):
            canvas.draw(namespaces[1], MarkerType.TRIANGLE_LIST, colour, (disc,) * 3, hub, attitude, *_disc(colour))
        return hubs


class CartPoleBody(Body):
    effort = "push on the cart"
    leaves_trail = False
    _CART = (0.26, 0.12, 0.11)  # m
    _RAIL = 50.0  # m each way; the simulated one has no ends
    _GHOST_RAIL = np.array([0.0, 0.35, 0.0])  # m; behind ours, since both often stand on the very same spot

    def __init__(self, system: System, linkage: Linkage, pixel: float) -> None:
        super().__init__(system, pixel)
        self._linkage, self._length = linkage, sum(linkage.lengths)

    def draw(self, canvas: Canvas, state: Array, command: Array) -> None:
        cart = self._mechanism(canvas, "vehicle", state, np.zeros(3), palette.VEHICLE, palette.FLOWN)
        push = 1.5 * command[0] / np.abs(self._system.limits).max()  # m of arrow
        if abs(push) > 0.02:
            tail = cart + np.array([math.copysign(self._CART[0] / 2, push), -0.03, 0])
            points = tail + np.outer([0, push], [1, 0, 0])
            canvas.draw("thrusts", MarkerType.ARROW, palette.EFFORT, (0.025, 0.06, 0), points=points)

    def draw_ghost(self, canvas: Canvas, state: Array) -> None:
        self._mechanism(canvas, "ghost", state, self._GHOST_RAIL, _GHOST, _GHOST)

    def draw_target(self, canvas: Canvas, setpoint: Array) -> None:
        """The cart hides the point itself, so a post stands there too."""
        super().draw_target(canvas, setpoint)
        canvas.lines("target", palette.REFERENCE, 2.5 * self._pixel, setpoint + np.outer([-0.25, self._length], _UP))

    def top(self, state: Array) -> Array:
        return self._system.locate(state) + (self._length + 0.06 + 20 * self._pixel) * _UP

    def error_text(self, state: Array, distance: float) -> str:
        tilt = np.abs(self._linkage.from_hanging(state) % math.tau - math.pi).max()
        return f"{super().error_text(state, distance)}, {math.degrees(tilt):.0f} deg"

    def _mechanism(
        self, canvas: Canvas, namespace: str, state: Array, rail: Array, colour: Colour, joints: Colour
    ) -> Array:
        """Returns the cart's centre."""
        cart = self._system.locate(state) + rail
        links = self._system.outline(state)[1:] + rail - [0, self._CART[1] / 2 + 0.02, 0]  # they pass before the rail
        canvas.lines(namespace, colour, 0.028, links)
        canvas.draw(namespace, MarkerType.CUBE, joints, self._CART, cart)
        for joint in (links[0, 0], *links[:, 1]):
            canvas.draw(namespace, MarkerType.SPHERE, colour, (0.07,) * 3, joint)
        below = rail - (self._CART[2] / 2 + 0.01) * _UP
        canvas.draw(
            namespace, MarkerType.CUBE, palette.GUIDE.faded(colour.alpha**2), (2 * self._RAIL, 0.02, 0.02), below
        )
        return cart


@cache
def _disc(colour: Colour) -> tuple[Array, Array]:
    """Corners and their colours, 1 m across. rviz2 lights from the camera, so a tilted cylinder would turn black."""
    angles = np.linspace(0, math.tau, _SIDES + 1)
    rim = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) / 2
    apex = np.tile(0.12 * _UP, (_SIDES, 1))  # a flat one would vanish edge on, as the planar quadrotor is seen
    corners = np.stack([apex, rim[:-1], rim[1:]], axis=1).reshape(-1, 3)
    return corners, np.tile([colour.faded(0.3), colour, colour], (_SIDES, 1))


def body_for(system: System, pixel: float, is_to_scale: bool = False) -> Body:
    if system.airframe:
        return RotorcraftBody(system, system.airframe, pixel, is_to_scale)
    return CartPoleBody(system, system.linkage, pixel) if system.linkage else Body(system, pixel)
