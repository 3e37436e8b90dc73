"""The steering on the ground."""

from dataclasses import replace

import numpy as np

from hmpc_ros.control.touchdown import Touchdown
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.registry import flown_class


def test_an_autopilot_is_asked_to_level_but_not_to_yaw_whatever_torque_was_learned():
    system = flown_class("quadrotor", "rates")()
    model = replace(Model(system), residual="bias", coefficients=3.0 * (np.array(system.term_names) == "torque_z"))
    state = system.rest_state((0, 0, 0))
    state[3:5] = np.cos(0.05), np.sin(0.05)
    _, roll, _, yaw = Touchdown(system, model, state).command(system.rest_control(), state)
    assert roll < 0 and yaw == 0
