"""Predictions half a second ahead: right for a right model, and made from the past alone."""

from dataclasses import replace

import numpy as np
import pytest
from flown_logs import BEHIND_AUTOPILOT, DELAY, LAG, VEHICLE, flown
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from hmpc_ros import HmpcError, Model, load_model, predict_ahead, save_model
from hmpc_ros.learning.fitting.ahead.feedback import fit_feedback, under_feedback
from hmpc_ros.learning.fitting.ahead.forecast import forecasts, with_forecast
from hmpc_ros.learning.fitting.ahead.refinement import refined
from hmpc_ros.learning.fitting.ahead.rollout import Launches, rolled_out
from hmpc_ros.learning.fitting.ahead.trim import bias_terms, samples_of, trimmed_accelerations
from hmpc_ros.learning.fitting.ahead.windows import Windows
from hmpc_ros.learning.fitting.baselines import baselines
from hmpc_ros.learning.fitting.scoring import pose_errors
from hmpc_ros.learning.fitting.segments import segment_of
from hmpc_ros.logs.flights.attitude import quaternions_of, rotation_of
from hmpc_ros.residuals.calibration import PRECEDING_SECOND, Calibration, ThrustCurve
from hmpc_ros.residuals.wording import term_in_words
from hmpc_ros.systems.registry import system_class

CURVE = ThrustCurve(kind="normalised", low=0, high=10, full_force=10, exponent=1, voltage=16)


def model_of(system=VEHICLE, curve=None, **terms):
    coefficients = np.array([terms.get(name, 0.0) for name in system.term_names])
    calibration = Calibration(thrust_curve=curve, started_from=None, recorded=False)
    return Model(system, "mlp", coefficients, delay=DELAY, lag=LAG, calibration=calibration)


def segment_in(system=VEHICLE, volts=None, **flight):
    time, states, commands = flown(0, vehicle=system, **flight)
    return segment_of(system, time[1] - time[0], time, states.copy(), commands, volts)


def errors_of(poses, windows):
    return pose_errors(poses[:, -1], windows.truth[:, -1])


@pytest.mark.parametrize("rate", [100, 125])
def test_the_true_model_predicts_its_flight_whatever_the_quaternions_sign(rate):
    system, segment = VEHICLE, segment_in(rate=rate)
    segment.states[::3, 3:7] *= -1
    windows = Windows(system, [segment])
    predicted = windows.predicted(model_of(system))
    assert np.abs(predicted - windows.truth)[..., :7].max() < 0.01
    assert max(errors_of(predicted, windows)) < 0.006  # the gyro's noise alone leaves 0.0043 rad


def test_behind_an_autopilot_the_lag_acts_on_the_predicted_rates():
    model, command = model_of(BEHIND_AUTOPILOT), np.array([0.45, 1.0, -0.5, 0.3])
    feedback, first = BEHIND_AUTOPILOT.actuator_model.feedback, BEHIND_AUTOPILOT.rest_state((0, 0, 3))

    def rate(_, both):
        state, lagged = np.split(both, [13])
        return np.append(
            model.derivative(state, command + state @ feedback - lagged), (state @ feedback - lagged) / LAG
        )

    exact = solve_ivp(rate, (0, 0.5), np.append(first, np.zeros(4)), t_eval=0.01 * np.arange(51), rtol=1e-7).y[:13].T
    (path,) = rolled_out(model, Launches(first[None], np.tile(command, (1, 50, 1)), np.zeros((1, 4))))
    np.testing.assert_allclose(path, exact, atol=0.005)


def test_the_trim_takes_out_a_steady_force_and_torque():
    wrong, segment = model_of(force_x=1.0, torque_y=3.0), segment_in()
    windows = Windows(VEHICLE, [segment])
    assert errors_of(windows.predicted(wrong), windows)[1] == pytest.approx(3.0 * 0.5**2 / 2, rel=0.05)
    assert max(errors_of(forecasts(wrong, windows)[0], windows)) < 0.01
    assert np.abs((trimmed_accelerations(wrong, segment) - segment.measured)[110:].mean(axis=0)).max() < 0.02


@pytest.mark.parametrize(("system", "curve"), [(VEHICLE, CURVE), (BEHIND_AUTOPILOT, None)])
def test_a_scored_prediction_is_the_one_that_the_past_alone_gives(system, curve):
    volts = 16 + np.random.default_rng(0).normal(0, 0.1, len(flown(0)[0]))
    segment = segment_in(system, volts)
    windows = Windows(system, [segment])
    model = with_forecast(model_of(system, curve, torque_x=2.0, drag=-0.1), windows, np.full((2, 3), 1 / 3))
    scored = forecasts(model, windows)
    for index in (0, 40, len(windows) - 1):
        known = windows.parts[0][1][index] + 1
        for feedback in (False, True):
            poses = predict_ahead(model, segment.states[:known], segment.commands, 0.01, volts[:known], feedback)
            np.testing.assert_allclose(poses, scored[feedback][index], atol=1e-6)


def test_predictions_find_terms_that_are_wrong_though_each_flight_has_its_own_trim():
    wrong, segment = model_of(roll_damping=-2.0, pitch_authority=0.3, linear_drag_x=-0.3), segment_in()
    flights = [samples_of(wrong, segment)[50:-1:4] for _ in range(2)]
    flights[1].targets[:, 3] += 4.0
    better, trim, _ = refined(wrong, Windows(VEHICLE, [segment]), flights, ~bias_terms(VEHICLE))
    states, controls = segment.states, segment.controls(wrong)
    before, after = (each.correction(states, controls).std(axis=0) for each in (wrong, better))
    assert (after[[0, 3, 4]] < 0.1 * before[[0, 3, 4]]).all()
    assert trim.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_what_feedback_takes_back_of_a_turn_is_learned_at_any_heading(seed):
    random = np.random.default_rng(seed)

    def flight():
        starts = random.normal(size=(200, 13))
        attitudes = Rotation.from_euler("ZYX", random.normal(0, (2, 0.2, 0.2), (200, 3)))
        starts[:, 3:7] = quaternions_of(attitudes)
        predicted, truth = (np.repeat(starts[:, None], 5, axis=1) for _ in range(2))
        for knot, turn in enumerate(random.normal(0, 0.2, (5, 200, 3))):
            predicted[:, knot, 3:7] = quaternions_of(attitudes * Rotation.from_rotvec(turn))
            truth[:, knot, 3:7] = quaternions_of(attitudes * Rotation.from_rotvec(0.4 * turn))
        return np.repeat(starts[:, None], 4, axis=1), predicted, truth

    weights, (starts, predicted, truth) = fit_feedback(*flight(), independent=200), flight()
    assert max(pose_errors(under_feedback(starts, predicted, weights)[:, -1], truth[:, -1])) < 0.002


def test_each_baseline_errs_by_what_it_leaves_out():
    time, states = 0.01 * np.arange(200), np.zeros((200, 13))
    states[:, 0], states[:, 3:7], states[:, 12] = (
        2 * time,
        quaternions_of(Rotation.from_rotvec(time[:, None] * [0, 0, 1])),
        1,
    )
    states[:, 7:10] = rotation_of(states[:, 3:7]).apply([2, 0, 0], inverse=True)
    segment = segment_of(VEHICLE, 0.01, time, states, np.ones((200, 4)), None)
    windows = Windows(VEHICLE, [segment])
    rows = baselines([segment], windows)
    expected = {"none": (1.0, 0.5), "constant_velocity": (0.0, 0.0), "no_turn": (0.0, 0.5)}
    for name, ((accelerations,), poses) in rows.items():
        assert errors_of(poses, windows) == pytest.approx(expected[name], abs=1e-6)
        assert accelerations == pytest.approx(segment.measured, abs=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"commands": np.ones((58, 4))}, "Give 59 commands"),
        ({"states": np.ones((10, 12))}, "13 values"),
        ({"states": np.full((10, 13), np.nan)}, "finite"),
        ({"volts": np.ones(60)}, "each of the 10 states"),
        ({"period": 10}, "period cannot be 10"),
    ],
)
def test_a_past_that_cannot_be_predicted_from_is_refused(change, message):
    given = {"states": flown(0)[1][:10], "commands": np.ones((59, 4)), "period": 0.01}
    assert predict_ahead(model_of(), **given).shape == (5, 7)
    with pytest.raises(HmpcError, match=message):
        predict_ahead(model_of(), **given | change)


def test_a_forecast_is_saved_and_a_cut_one_is_refused(tmp_path):
    model = with_forecast(model_of(drag=-0.1), Windows(VEHICLE, [segment_in()]), PRECEDING_SECOND)
    save_model(model, tmp_path / "model.json")
    assert load_model(tmp_path).calibration == model.calibration
    cut = model.calibration.forecast.model_copy(update={"trim": [[1.0], [0.0, 1.0]]})
    save_model(
        replace(model, calibration=model.calibration.model_copy(update={"forecast": cut})), tmp_path / "model.json"
    )
    with pytest.raises(HmpcError, match="trim must hold 2 by 3"):
        load_model(tmp_path)


@pytest.mark.parametrize("name", ["quadrotor", "quadrotor-rates", "multirotor", "planar"])
def test_every_term_has_words_of_its_own(name):
    names = system_class(name)().term_names
    assert len({term_in_words(term)[0] for term in names}) == len(names)
