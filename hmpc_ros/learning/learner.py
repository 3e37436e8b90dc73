"""What a closed loop learns with: states and commands go in, and admitted models come out."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

from hmpc_ros.arrays import Array
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.learning.stream import SampleStream, Stretch
from hmpc_ros.residuals.model import Model, ResidualKind
from hmpc_ros.sensing.frames import FrameShift


class Learner(ABC):
    """Starts from `model`, and changes the part of it that `residual` names."""

    def __init__(
        self, model: Model, residual: ResidualKind, inputs: tuple[str, ...], settings: LearnerSettings, seed: int = 0
    ) -> None:
        self._first_model = self._model = model
        self._residual, self._inputs, self._settings, self._seed = residual, inputs, settings, seed
        self._stream = SampleStream(model, inputs, settings)
        self.version = 0  # counts the admitted models
        self.paused = ""  # why nothing is learned at present
        self._begin()

    def admitted_model(self) -> Model:
        return self._model

    def tell(self, engaged: bool) -> None:
        """The vehicle says whether it obeys."""
        self._stream.freedom.tell(engaged)

    def announce_reset(self, stamp: float) -> None:
        """The estimator's frame changed, from the state with this stamp on."""
        self._stream.screen.announce_reset(stamp)

    def observe(self, time: float, state: Array, command: Array | None) -> None:
        """Take a state, and the command that answered it."""
        freedom = self._stream.freedom
        freedom.response.delay = self._stream.timing.delay
        is_complete = self._stream.add(time, state, command)
        if shift := self._stream.screen.take_shift():
            self._change_frame(shift)
        was_paused, self.paused = self.paused, self._stream.screen.miswiring or freedom.reason
        if self.paused and not was_paused:
            self._go_back(freedom.since if freedom.reason else -math.inf)
        if (died := self._stream.misled_since) is not None:
            self._stream.misled_since = None
            self._go_back(died)
        if not is_complete or self._stream.suspects_rotor:
            return
        if self._residual != "none" and self._stream.retime():
            self._relearn()
        if stretch := self._stream.take():
            self._learn(stretch)

    @abstractmethod
    def _begin(self) -> None:
        """Set up what the subclass keeps."""

    @abstractmethod
    def _learn(self, stretch: Stretch) -> None: ...

    @abstractmethod
    def _relearn(self) -> None:
        """The delay or the lag has changed, so the samples so far paired each state with the wrong commands."""

    @abstractmethod
    def _go_back(self, time: float) -> None:
        """Forget the samples since `time`, which were not of a free vehicle under our commands."""

    def _change_frame(self, shift: FrameShift) -> None:  # noqa: B027
        """The estimator has reset its frame."""

    def _timed(self, model: Model) -> Model:
        delay, lag = self._stream.timing.delay, self._stream.timing.lag
        return model if (model.delay, model.lag) == (delay, lag) else replace(model, delay=delay, lag=lag)

    def _admit(self, model: Model, method: str, nominal_rms: float, model_rms: float) -> None:
        validation = {"method": method, "nominal_rms": nominal_rms, "model_rms": model_rms}
        self._model, self.version = replace(model, validation=validation), self.version + 1
        self._stream.coefficients = model.coefficients
