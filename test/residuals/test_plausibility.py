"""Which models may go unchecked, because they are next to one that has passed."""

from dataclasses import replace

import numpy as np
import pytest

from hmpc_ros import Model, Quadrotor
from hmpc_ros.learning.priors import blank_network
from hmpc_ros.residuals.plausibility import Vicinity, implausibility
from hmpc_ros.residuals.uncertainty import Uncertainty, prior_uncertainty

SYSTEM = Quadrotor()
PLACE = SYSTEM.rest_state((0, 0, 1)), SYSTEM.rest_control()
SPREADS = np.sqrt(prior_uncertainty(SYSTEM).covariance.diagonal())
MODEL = Model(SYSTEM, "mlp", network=blank_network(SYSTEM, ("velocity",), (6, 5), seed=0))


def around(model):
    vicinity = Vicinity()
    assert vicinity.check(model, *PLACE) is None
    return vicinity


def with_parameter(index, change):
    parameters = MODEL.network.parameters.copy()
    parameters[index] += change
    return replace(MODEL, network=replace(MODEL.network, parameters=parameters))


def test_whatever_is_vouched_for_is_plausible():
    random, vouched = np.random.default_rng(0), []
    for gain in np.linspace(-0.94, 0, 200):
        checked = Model(SYSTEM, "sparse", gain * (np.array(SYSTEM.term_names) == "control_gain"))
        step = SPREADS * random.choice([-0.099, 0.099], len(SPREADS), p=[0.8, 0.2])
        candidate = replace(checked, coefficients=checked.coefficients + step)
        vouched.append(around(checked).vouches_for(candidate))
        assert not (vouched[-1] and implausibility(candidate, *PLACE))
    assert vouched[-1] and not vouched[0]


@pytest.mark.parametrize(
    "model",
    [
        replace(MODEL, coefficients=0.2 * SPREADS),
        replace(MODEL, coefficients=np.nan * SPREADS),
        replace(MODEL, coefficients=np.zeros(3)),
        replace(MODEL, delay=0.01),
        replace(MODEL, network=None),
        replace(MODEL, uncertainty=Uncertainty(np.eye(2), np.ones(6))),
        with_parameter(0, 1e-9),
        with_parameter(-7, 2.0),
        with_parameter(-7, np.nan),
    ],
)
def test_any_other_change_needs_a_check(model):
    assert around(MODEL).vouches_for(with_parameter(-7, 0.01))
    assert not around(MODEL).vouches_for(model)


def test_one_check_serves_a_dozen_models_and_a_failed_one_none():
    vicinity = around(MODEL)
    assert sum(vicinity.vouches_for(MODEL) for _ in range(50)) == 12
    vicinity = around(MODEL)
    assert vicinity.check(replace(MODEL, coefficients=-3 * SPREADS), *PLACE)
    assert not vicinity.vouches_for(MODEL)
