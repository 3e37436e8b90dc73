"""The learner's settings."""

from typing import Annotated, Literal

from pydantic import Field

from hmpc_ros.residuals.model import MAX_DELAY
from hmpc_ros.residuals.network import MAX_HIDDEN_LAYERS, MAX_WIDTH
from hmpc_ros.schema import Section, setting

_Seconds = Annotated[float, Field(ge=0, le=MAX_DELAY)]


class LearnerSettings(Section):
    hidden: tuple[Annotated[int, Field(ge=1, le=MAX_WIDTH)], ...] = setting(
        (32, 32), "Widths of the network's hidden layers.", min_length=1, max_length=MAX_HIDDEN_LAYERS
    )
    inputs: tuple[str, ...] | None = setting(
        None,
        "What the network sees, from: position, attitude, velocity, state, controls, and on multirotors rates, "
        "height and thrust. null is [attitude, velocity], and thrust too if cost.max_speed is over 8. "
        "[state, controls] is everything.",
        min_length=1,
    )
    map: bool = setting(
        True, "residual:=mlp: learn a map where the place matters. false also leaves out a model file's map."
    )
    gusts: bool = setting(
        True, "residual:=mlp or sparse, online: the controller tracks what the learner trails of a gust."
    )
    period: float = setting(0.04, "Flight time between updates of the last layer.", "s", ge=0.005, le=1)
    smoothing: float = setting(0.015, "Time constant of both low-pass stages on the samples.", "s", ge=0, le=1)
    drift: float = setting(1.0, "Factor on how fast the vehicle and the air are expected to change.", ge=0, le=100)
    buffer: int = setting(1500, "Most samples kept for training the hidden layers.", ge=100, le=20_000)
    training_steps: int = setting(
        2, "Gradient steps on the hidden layers at each update. 0 freezes them.", ge=0, le=100
    )
    bias_time: float = setting(
        0.15, "residual:=bias: the observer's time constant. Faster ones crash on large.", "s", gt=0
    )
    delay: _Seconds | Literal["auto"] = setting("auto", "The vehicle's delay. auto estimates it in flight.", "s")
    lag: _Seconds | Literal["auto"] = setting("auto", "Its actuators' time constant. auto estimates it too.", "s")
