"""Flight at the edge of the envelope, and upside down."""

import numpy as np
import pytest

import hmpc_ros

EXACT = {"residual": "none", "mismatch": "none"}


@pytest.mark.parametrize(
    ("settings", "start", "fall"),
    [
        ({}, [0, 0, 3, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0], 0.7),
        ({"cost.max_tilt": 180}, [0, 0, 30, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0], 0.7),
        ({"output": "rates"}, [0, 0, 3, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0], 1.6),
        ({"system": "planar"}, [0, 3, np.pi, 0, 0, 0], 1.3),
    ],
)
def test_a_start_exactly_upside_down_rights_itself(settings, start, fall):
    settings = settings | {"sim.start_state": start, "reference": "hold", "duration": 2.5}
    flight = hmpc_ros.fly(hmpc_ros.make_settings(EXACT | settings))
    assert np.ptp(flight.positions[:, 2]) < fall
    assert flight.errors[-1] < 0.05
