import numpy as np
import pytest
from sensed_flights import SYSTEM, figure_eight, noisy

from hmpc_ros import ClosedLoop, make_settings
from hmpc_ros.sensing.wander import Wander

TIMES = np.arange(500) / 100


def drifts(states, seam=None):
    wander = Wander(SYSTEM.airframe)
    for row, (time, state) in enumerate(zip(TIMES, states, strict=True)):
        wander.add(time, state, row != seam)
        yield wander.drift


def test_a_drift_of_the_position_is_found():
    states = noisy(figure_eight(TIMES))
    states[:, :3] += np.outer(TIMES, [0.3, 0, -0.2])
    assert list(drifts(states))[-1] == pytest.approx([0.3, 0, -0.2], abs=0.04)


def test_a_slight_drift_that_swings_with_the_pattern_is_foreseen():
    states = figure_eight(TIMES)
    states[:, 1] += 0.01 * np.sin(2 * TIMES)
    coming = 0.01 * (np.sin(2 * (TIMES + 0.4)) - np.sin(2 * TIMES)) / 0.4
    found = np.array(list(drifts(states))[-100:])[:, 1]
    assert found == pytest.approx(coming[-100:], abs=0.007)


@pytest.mark.parametrize("seed", range(3))
def test_noise_and_a_known_jump_are_no_drift(seed):
    states = noisy(figure_eight(TIMES), seed)
    states[:, :3] += np.random.default_rng(seed).normal(0, 0.005, (len(TIMES), 3))
    states[200:, 0] += 0.4
    assert all(drift is None for drift in drifts(states, seam=200))


def test_a_wandering_estimate_is_held_on_its_reference(monkeypatch):
    def error():
        flight = {"mismatch": "none", "residual": "none", "reference": "hold", "sim.start": [0, 0, 3]}
        loop, errors = ClosedLoop(make_settings(flight | {"sim.estimator.wander": 0.5})), []
        for _ in range(60):
            loop.run(0.1)
            errors.append(loop.controller.error)
        return np.sqrt(np.mean(np.square(errors[20:])))

    compensated = error()
    monkeypatch.setattr(Wander, "add", lambda *_: None)
    assert compensated < 0.4 * error()
