"""The quadrotor: a multirotor with exactly four rotors."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from hmpc_ros.schema import setting
from hmpc_ros.systems.multirotor.constants import MultirotorConstants
from hmpc_ros.systems.multirotor.multirotor import ATTITUDE, BODY_RATES, BODY_VELOCITY, Multirotor

__all__ = ["ATTITUDE", "BODY_RATES", "BODY_VELOCITY", "Quadrotor", "QuadrotorConstants"]
_PerRotor = Annotated[tuple[float, ...], Field(min_length=4, max_length=4)]


class QuadrotorConstants(MultirotorConstants):
    layout: Literal["plus", "x"] = setting(
        "plus", "plus: rotors at +x, +y, −x, −y. x: front right, front left, rear left, rear right."
    )
    rotor_positions: tuple[tuple[float, float], ...] | None = setting(
        None, "Each rotor's (x, y), in place of arm and layout.", "m"
    )
    rotor_spins: _PerRotor = setting((1.0, -1.0, 1.0, -1.0), "The sign of each rotor's torque about the body's z.")
    rotor_strength: _PerRotor = setting((1.0, 1.0, 1.0, 1.0), "A factor on each rotor's thrust and torque.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_more(cls, given: Any) -> Any:
        for name in ("rotor_positions", "rotor_spins") if isinstance(given, dict) else ():
            if isinstance(listed := given.get(name), list | tuple) and len(listed) > 4:
                raise ValueError(f"{name} lists {len(listed)} rotors, and a quadrotor has 4; add system:=multirotor")
        return given

    def _check_balance(self) -> None:
        """Stored models and configs have never had to pass this."""


class Quadrotor(Multirotor):
    """State: world position, quaternion (w, x, y, z) from body to world, body velocity, body rates."""

    name = "quadrotor"
    controls: tuple[str, ...] = ("rotor1", "rotor2", "rotor3", "rotor4")
    Constants: Any = QuadrotorConstants
