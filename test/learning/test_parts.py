from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from hmpc_ros import Model
from hmpc_ros.learning.gate import admissible
from hmpc_ros.learning.online.buffer import DiverseBuffer
from hmpc_ros.learning.online.estimators import KalmanFilter
from hmpc_ros.learning.online.pairing import Pairing
from hmpc_ros.learning.priors import blank_network, feature_scaling
from hmpc_ros.learning.samples import CausalLowPass, Sampler, Samples
from hmpc_ros.learning.timing import explained
from hmpc_ros.learning.training import Training, torch_network
from hmpc_ros.plants.plant import Plant
from hmpc_ros.residuals.network import Network
from hmpc_ros.systems.constants import scaled_masses
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor

SYSTEM = Quadrotor()
REST = SYSTEM.rest_state((0, 0, 1)), SYSTEM.rest_control()


def with_terms(**terms):
    return Model(SYSTEM, "sparse", np.array([terms.get(name, 0.0) for name in SYSTEM.term_names]))


def samples_of(true, span=0.01, steps=20):
    plant, controls = Plant(true), np.random.default_rng(0).uniform(2.2, 2.8, (steps, 4))
    states = [plant.state]
    for control in controls:
        plant.step(control, span)
        states.append(plant.state)
    return Sampler(SYSTEM, ("velocity",)).between(np.arange(steps + 1) * span, np.array(states), controls)


def test_a_long_interval_does_not_pass_for_a_model_error():
    assert np.abs(samples_of(SYSTEM, span=0.05).targets).max() < 1e-3


def test_the_true_terms_explain_the_samples():
    samples = samples_of(Quadrotor(**scaled_masses(SYSTEM, 1.25) | {"drag": 0.1}))
    assert np.abs(samples.targets).max() > 1
    assert np.abs(samples.errors(with_terms(control_gain=-0.2, drag=-0.08))).max() < 1e-3


def test_without_drift_the_filter_is_bayesian_regression_and_with_it_no_variance_passes_the_prior():
    samples, noise = samples_of(Quadrotor(mass=1.05)), np.ones(6)
    still, drifting = KalmanFilter(Model(SYSTEM), drift=0), KalmanFilter(Model(SYSTEM), drift=100)
    for row in range(len(samples)):
        still.update(samples[row : row + 1], 1.0, noise)
        drifting.update(samples[row : row + 1], 1.0, noise)
    design, prior = samples.effects.reshape(6 * len(samples), -1), still.part.prior_stds**2
    expected = np.linalg.solve(design.T @ design + np.diag(1 / prior), design.T @ samples.targets.ravel())
    assert still.weights == pytest.approx(expected, abs=1e-6)
    assert (np.diag(drifting.covariance) <= prior * (1 + 1e-9)).all()


def test_the_gate_admits_only_what_is_finite_better_and_steers_the_right_way():
    hover = Sampler(SYSTEM, ()).between(np.array([0, 0.01]), np.tile(REST[0], (2, 1)), 1.25 * REST[1][None])
    to_beat = hover.mean_square(Model(SYSTEM))
    fits_but_is_reversed = with_terms(control_gain=-2, force_z=1.8 * 1.25 * 9.81)
    assert np.abs(hover.errors(fits_but_is_reversed)).max() < 0.01
    for candidate in (with_terms(thrust=np.nan), with_terms(control_gain=0.1), fits_but_is_reversed):
        assert not admissible(candidate, [REST], hover, to_beat)
    assert admissible(with_terms(control_gain=-0.2), [REST], hover, to_beat)


def test_the_timing_score_is_least_squares_even_with_collinear_causes():
    random = np.random.default_rng(0)
    causes = random.normal(size=(200, 2)) @ [[1e4, 2e4, 0, 1], [0, 0, 0, 1]]
    effect = causes @ [1e-4, 0, 0, -3] + random.normal(size=200)
    signals = np.column_stack([causes, effect])
    fitted = causes @ np.linalg.lstsq(causes, effect, rcond=None)[0]
    assert explained(signals.T @ signals) == pytest.approx(fitted @ fitted)


def test_commands_that_act_the_wrong_way_explain_nothing_in_flight():
    moments = np.array([[1.0, -2.0], [-2.0, 5.0]])
    assert (explained(moments), explained(moments, positive=True)) == (4, 0)


@pytest.mark.parametrize("piece", [1, 4, 30, 120])
def test_the_low_pass_is_scipys_in_whatever_pieces_it_gets_the_rows(piece):
    rows, low_pass = np.random.default_rng(piece).normal(size=(120, 2, 3)), CausalLowPass(0.015, 0.2, settling=0.04)
    start = rows[: min(piece, 4)].mean(axis=0)
    expected = rows - start
    for kept in np.exp(-0.01 / np.array([0.015, 0.2])):
        expected = lfilter([1 - kept], [1, -kept], expected, axis=0)
    found = [low_pass(part, np.full(piece, 0.01)) for part in np.split(rows, 120 // piece)]
    assert np.concatenate(found) == pytest.approx(start + expected)


def test_a_long_hover_does_not_erase_fast_flight_from_the_buffer():
    random, buffer = np.random.default_rng(0), DiverseBuffer(100, np.ones(3))
    for features in [*random.normal(0, 2, (300, 3)), *random.normal(0, 0.02, (5000, 3))]:
        buffer.add(Samples(np.zeros((1, 6)), np.zeros((1, 6, 2)), features[None], np.zeros((1, 3))))
    assert len(buffer) == 100
    assert (np.linalg.norm(buffer.samples().features, axis=1) > 0.5).sum() > 90


def test_training_fits_quadratic_drag_and_changes_nothing_before_its_first_step():
    velocities = np.random.default_rng(0).uniform(-3, 3, (600, 3))
    targets = np.hstack([-0.1 * np.linalg.norm(velocities, axis=1, keepdims=True) * velocities, np.zeros((600, 3))])
    blank = blank_network(SYSTEM, ("velocity",), (16, 16), seed=0)
    start = replace(blank, parameters=blank.parameters + 0.01)
    training = Training(SYSTEM, start, velocities[:500], targets[:500], steps=500, seed=0)
    assert training.network()(velocities) == pytest.approx(start(velocities))
    training.advance(500)
    assert (training.network()(velocities[500:]) - targets[500:]).std() < 0.2 * targets.std()


@pytest.mark.parametrize("hidden", [(7,), (12, 5, 9)])
def test_training_takes_the_steps_of_torchs_adam(hidden):
    torch = pytest.importorskip("torch")
    random, inputs, steps = np.random.default_rng(1), ("velocity",), 30
    scaled, wanted = random.normal(size=(300, 3)), random.normal(0, 0.6, (300, 6))  # past the Huber loss's bend too
    centre, scale = feature_scaling(SYSTEM, inputs)
    (weights, biases), *rest = blank_network(SYSTEM, inputs, hidden, seed=0).layers
    start = Network.of_layers(inputs, [(weights, biases), *rest])
    training = Training(SYSTEM, start, centre + scale * scaled, SYSTEM.error_scale * wanted, steps, seed=5)
    training.advance(steps)

    module = torch_network(Network.of_layers(inputs, [(weights * scale, biases + weights @ centre), *rest]))
    adam, batches = (
        torch.optim.Adam(module.parameters(), betas=(0.9, 0.99), weight_decay=1e-4),
        np.random.default_rng(5),
    )
    for step in range(steps):
        rows, adam.param_groups[0]["lr"] = batches.integers(300, size=128), 5e-3 * min(2 - 2 * step / steps, 1)
        adam.zero_grad()
        output = module(torch.tensor(scaled[rows]))
        torch.nn.functional.huber_loss(output, torch.tensor(wanted[rows]), delta=0.5).backward()
        adam.step()
    expected = module(torch.tensor(scaled)).detach().numpy()
    assert np.abs(expected).max() > 0.05
    assert training.network()(centre + scale * scaled) / SYSTEM.error_scale == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_states_meet_their_own_commands_in_any_interleaving(seed):
    random, pairing, pairs = np.random.default_rng(seed), Pairing(), []
    answered = [stamp for stamp in range(30) if random.random() < 0.8] + [30]
    queues = [(pairing.add_state, list(range(31))), (pairing.add_command, list(answered))]
    while waiting := [queue for queue in queues if queue[1]]:
        add, stamps = waiting[random.integers(len(waiting))]
        stamp = stamps.pop(0)
        add(stamp, stamp)
        pairs += pairing.pairs()
    assert pairs == [(stamp, stamp, stamp if stamp in answered else None) for stamp in range(31)]


def test_pairing_starts_afresh_when_the_clock_goes_back():
    pairing = Pairing()
    pairing.add_state(9 * 10**9, "unanswered")
    pairing.add_state(10**9, "state")
    pairing.add_command(10**9, "command")
    assert list(pairing.pairs()) == [(10**9, "state", "command")]
