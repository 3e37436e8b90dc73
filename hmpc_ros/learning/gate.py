"""The one rule by which a learned model is admitted."""

from collections.abc import Iterable

from hmpc_ros.arrays import Array
from hmpc_ros.learning.samples import Samples
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.plausibility import implausibility

Places = Iterable[tuple[Array, Array]]  # states, each with a control


def flyable(model: Model, places: Places) -> bool:
    """Whether the controller would take `model` at all of these places."""
    return not (model.defect() or any(implausibility(model, *place) for place in places))


def admissible(model: Model, places: Places, held_out: Samples, to_beat: float) -> bool:
    """Whether it is flyable, and predicts samples that it has not seen with a mean square error under `to_beat`."""
    return held_out.mean_square(model) < to_beat and flyable(model, places)
