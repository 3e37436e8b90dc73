"""The guard's check on predictions."""

from dataclasses import replace

import numpy as np
import pytest

from hmpc_ros import Quadrotor
from hmpc_ros.control.model_guard import ModelGuard
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.history import History


@pytest.mark.parametrize("rate", [5, 8, 12, 30, 100, 333, 800, 1000])
def test_a_model_that_predicts_badly_is_refused_at_every_rate(rate):
    system = Quadrotor()
    model, history = Model(system), History(system.state_size, 4, 1200)
    hover = system.rest_state((0, 0, 1)), system.rest_control()
    for step in range(rate):
        history.append(step / rate, *hover)
    guard, lift = ModelGuard(model, history), np.array(system.term_names) == "force_z"
    assert "worse than the nominal" in guard.offer(replace(model, coefficients=6.0 * lift))
    assert guard.offer(replace(model, coefficients=0.1 * lift)) is None
    guard.free_since = 0.9
    assert guard.offer(replace(model, coefficients=6.0 * lift)) is None
