"""Scores models on a flight that they were not fitted to, beside the baselines, and says where they lose."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from typing import NamedTuple

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting import scoring
from hmpc_ros.learning.fitting.ahead.forecast import forecasts
from hmpc_ros.learning.fitting.ahead.trim import trimmed_accelerations
from hmpc_ros.learning.fitting.ahead.windows import Windows, as_bodies
from hmpc_ros.learning.fitting.baselines import BASELINES, baselines
from hmpc_ros.learning.fitting.coverage import Coverage, logged_trials
from hmpc_ros.learning.fitting.scoring import Score
from hmpc_ros.learning.fitting.segments import FitSegment, between, duration
from hmpc_ros.learning.online.learner import OnlineLearner
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.uncertainty import HORIZON

MAX_REPLAY = 120.0  # s of each held-out flight
_STILL = 0.02  # m and rad in HORIZON
_TIE = 1.02  # Where noise is all that there is to predict, every error is about the same.
_COLUMNS = (
    "linear acceleration",
    "angular acceleration",
    f"position after {HORIZON:g} s",
    f"attitude after {HORIZON:g} s",
)


class FitFlight(NamedTuple):
    name: str
    segments: Sequence[FitSegment]
    warnings: Sequence[str] = ()  # of what its log is too slow for


class Validation(NamedTuple):
    flight: FitFlight
    scores: dict[str, Score]  # by the name of the model
    traces: dict[str, Array]  # the accelerations that each model predicts for the first segment
    bands: dict[str, Coverage]  # of the learned model, and of the online learner
    windows: Windows
    poses: dict[str, Array]  # that each model predicts in those

    @property
    def only_hovers(self) -> bool:
        return max(astuple(self.scores["none"])[2:]) < _STILL

    def losses(self) -> Iterator[str]:
        """Where the model, with its trim, does worse than the best baseline."""
        for column, (what, error) in enumerate(zip(_COLUMNS, astuple(self.scores["trimmed"]), strict=True)):
            least, name = min((astuple(self.scores[name])[column], name) for name in reversed(BASELINES))
            name = "no_turn" if what.startswith("attitude") and name == "none" else name
            if error is None:
                yield f"the {what} not at all, since it diverges"
            elif error > _TIE * least > 0:
                yield f"the {what} with {error / least:.2f} times the error of assuming {BASELINES[name]}"


def validated(models: dict[str, Model], flight: FitFlight, learner: OnlineLearner | None) -> Validation:
    segments, learned = flight.segments, models["learned"]
    system, windows = learned.system, Windows(learned.system, segments)
    rows, bands = baselines(segments, windows), {}
    for name, model in models.items():
        states = windows.predicted(model)
        rows[name] = [scoring.predicted(model, segment) for segment in segments], _poses(model, states)
        if model is learned:
            bands[name] = Coverage.of(logged_trials(windows, [model] * len(windows), states))
    trimmed = [trimmed_accelerations(learned, segment) for segment in segments]
    rows |= {
        name: (trimmed, poses) for name, poses in zip(("trimmed", "feedback"), forecasts(learned, windows), strict=True)
    }
    scores = {name: _score(segments, windows, *row) for name, row in rows.items()}
    traces = {name: rows[name][0][0] for name in ("nominal", "learned", "trimmed")}
    if learner:
        start = between(segments, 0, min(MAX_REPLAY / duration(segments), 1))
        accelerations, admitted = zip(*(scoring.replayed(learner, segment) for segment in start), strict=True)
        replay, by_segment = Windows(system, start), dict(zip(map(id, start), admitted, strict=True))
        held = [by_segment[id(segment)][row] for segment, row in replay.places]
        states = replay.predicted_by(held)
        bands["online"], traces["online"] = Coverage.of(logged_trials(replay, held, states)), accelerations[0]
        scores["online"] = _score(start, replay, accelerations, _poses(learned, states))
    return Validation(flight, scores, traces, bands, windows, {name: poses for name, (_, poses) in rows.items()})


def _poses(model: Model, states: Array) -> Array:
    return states if scoring.has_diverged(states) else as_bodies(model.system, states)[..., :7]


def _score(segments: Sequence[FitSegment], windows: Windows, accelerations: Sequence[Array], poses: Array) -> Score:
    ahead = scoring.pose_errors(poses[:, -1], as_bodies(windows.system, windows.truth[:, -1]))
    return Score(*scoring.acceleration_errors(windows.system, segments, accelerations), *ahead)
