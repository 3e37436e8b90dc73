"""The settings `obstacles` and `neighbours`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from hmpc_ros.errors import HmpcError, about
from hmpc_ros.planning.limits.obstacles import MAX_OBSTACLES
from hmpc_ros.schema import Section, Vector3, setting, validated

MAX_LENGTH = 1e6  # m; rviz2 draws nothing beyond this, and distances to it would lose their precision
MAX_SPEED = 100.0  # m/s
_MAX_NEIGHBOURS = 20  # each one's states cost the controller a callback
_EXAMPLE = "[{shape: sphere, position: [2, 0, 1], radius: 0.5}]"
_MEASURES = {"sphere": ["radius"], "cylinder": ["radius", "height"], "box": ["size"]}
_Length = Annotated[float, Field(gt=0, le=MAX_LENGTH)]
_Place = Annotated[float, Field(ge=-MAX_LENGTH, le=MAX_LENGTH)]
_Speed = Annotated[float, Field(ge=-MAX_SPEED, le=MAX_SPEED)]


class Obstacle(Section):
    shape: Literal["sphere", "cylinder", "box"] = setting(..., "A cylinder stands upright until it is rotated.")
    position: tuple[_Place, _Place, _Place] = setting(..., "Its centre, when the flight begins.", "m")
    radius: _Length | None = setting(None, "Of a sphere or a cylinder.", "m")
    height: _Length | None = setting(None, "A cylinder's whole length.", "m")
    size: tuple[_Length, _Length, _Length] | None = setting(None, "A box's whole edges, along x, y and z.", "m")
    rotation: Vector3 = setting((0.0, 0.0, 0.0), "Roll, pitch and yaw: about the world's x, then y, then z.", "deg")
    velocity: tuple[_Speed, _Speed, _Speed] = setting((0.0, 0.0, 0.0), "It keeps this for ever.", "m/s")
    name: str = setting("", "For messages. By default, its shape and its number in the list.", max_length=60)

    @model_validator(mode="after")
    def _check_measures(self) -> "Obstacle":
        wanted = _MEASURES[self.shape]
        if [name for name in ("radius", "height", "size") if getattr(self, name) is not None] != wanted:
            raise ValueError(f"give a {self.shape} its {' and its '.join(wanted)}, and no other measure")
        return self

    @property
    def whole_size(self) -> Vector3:
        width = 2 * (self.radius or 0.0)
        return self.size or (width, width, self.height or width)


def read_obstacles(entries: Any) -> tuple[Obstacle, ...]:
    """An error says which entry it is about, counting from 0."""
    with about("obstacles"):
        if not isinstance(entries := () if entries is None else entries, list | tuple):
            raise HmpcError(f"obstacles cannot be {entries!r:.60}. Give a list, such as {_EXAMPLE}")
        if len(entries) > MAX_OBSTACLES:
            raise HmpcError(f"obstacles has {len(entries):,} entries. Keep the nearest {MAX_OBSTACLES:,}.")
        return tuple(_read(entry, f"obstacles[{index}]") for index, entry in enumerate(entries))


def _read(entry: Any, name: str) -> Obstacle:
    if not isinstance(entry, dict | Obstacle):
        raise HmpcError(f"{name} cannot be {entry!r:.60}. Write the list like {_EXAMPLE}")
    if isinstance(entry, dict) and (unknown := entry.keys() - Obstacle.model_fields.keys()):
        raise HmpcError(f'{name} has no field "{unknown.pop()!s:.40}". Use {", ".join(Obstacle.model_fields)}.')
    return validated(Obstacle, entry, f"{name}.")


ObstacleList = Annotated[tuple[Obstacle, ...], BeforeValidator(read_obstacles)]
Namespaces = Annotated[
    tuple[str, ...],
    Field(max_length=_MAX_NEIGHBOURS),
    BeforeValidator(lambda names: names.replace(",", " ").split() if isinstance(names, str) else names or ()),
]
