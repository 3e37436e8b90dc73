import codecs
import json
import math
from pathlib import Path

import numpy as np
import pytest

from hmpc_ros import HmpcError, Model, load_model, save_model
from hmpc_ros.learning.priors import blank_network
from hmpc_ros.residuals.calibration import ThrustCurve
from hmpc_ros.residuals.network import Network
from hmpc_ros.systems.registry import system_class

FIXTURES = Path(__file__).parents[1] / "fixtures" / "models"
STATE, CONTROL = [0, 1, 0, 2, 0, 0], [10, 10]  # level, at 2 m/s, with 10 m/s² of thrust
GONE = object()


def random_model(seed):
    random = np.random.default_rng(seed)
    system = system_class(["quadrotor", "planar", "quadrotor-rates"][seed % 3])(mass=random.uniform(0.5, 3))
    blank = blank_network(system, ("velocity", "controls"), tuple(random.integers(1, 6, 1 + seed % 2)), seed)
    network = Network(blank.inputs, blank.sizes, random.normal(size=blank.parameters.size))
    return Model(system, "mlp", random.normal(size=len(system.term_names)), network, *random.uniform(0, 0.2, 2))


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def changed(text, place, value):
    content = holder = json.loads(text)
    for key in place[:-1]:
        holder = holder[key]
    if value is GONE:
        del holder[place[-1]]
    else:
        holder[place[-1]] = value
    return content


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("none", [0, 0.19, 0]),
        ("bias", [0.5, 0.19, 0]),
        ("sparse", [-0.2, -2.31, 0]),
        ("mlp", [0.5 + math.tanh(1), 0.19 - 2 * math.tanh(0.25), 0.5]),
    ],
)
def test_files_of_version_1_keep_their_meaning(kind, expected):
    model = load_model(FIXTURES / f"{kind}.json")
    assert model.residual == kind
    assert model.acceleration(STATE, CONTROL) == pytest.approx(expected)


def test_a_stored_thrust_curve_keeps_its_meaning():
    model = load_model(FIXTURES / "mlp.json")
    assert model.controls_of([1500, 2000]) == pytest.approx([4, 16])
    assert model.controls_of([1500, 2000], volts=8) == pytest.approx([1, 4])
    assert model.commands_of([4, 100]) == pytest.approx([1500, 2000])


@pytest.mark.parametrize("seed", range(6))
def test_a_thrust_curve_is_undone_by_its_inverse(seed):
    random = np.random.default_rng(seed)
    force, exponent = random.uniform(0.8, 2.6, 2)
    curve = ThrustCurve(kind="normalised", low=900, high=2100, full_force=force, exponent=exponent, voltage=15)
    commands, volts = random.uniform(900, 2100, (20, 4)), random.uniform(13, 17, 20)
    assert curve.command(curve.force(commands, volts), volts) == pytest.approx(commands)


@pytest.mark.parametrize("seed", range(6))
def test_a_saved_model_loads_exactly(seed, tmp_path):
    model, random = random_model(seed), np.random.default_rng(seed)
    save_model(model, tmp_path / "model.json")
    loaded = load_model(tmp_path)
    inputs = random.normal(size=(5, model.system.state_size)), random.normal(size=(5, len(model.system.controls)))
    assert np.array_equal(loaded.acceleration(*inputs), model.acceleration(*inputs))
    assert (loaded.delay, loaded.lag) == (model.delay, model.lag)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    text, path = (FIXTURES / "mlp.json").read_text().rstrip(), tmp_path / "model.json"
    for length in range(len(text)):
        path.write_text(text[:length])
        with pytest.raises(HmpcError, match="cut short"):
            load_model(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_a_windows_editor_is_the_same_model(encoding, tmp_path):
    text = (FIXTURES / "sparse.json").read_text().replace("\n", "\r\n")
    (tmp_path / "model.json").write_bytes(codecs.encode(text, encoding))
    assert load_model(tmp_path).acceleration(STATE, CONTROL) == pytest.approx([-0.2, -2.31, 0])


@pytest.mark.parametrize("value", [GONE, None, True, "text", [], {}, [[1]], math.nan, math.inf, -1, 0, 2.5, 10**400])
def test_a_changed_field_is_refused_in_one_line_or_taken_at_its_word(value, tmp_path):
    text, path = (FIXTURES / "mlp.json").read_text(), tmp_path / "model.json"
    for place in places(json.loads(text)):
        content = changed(text, place, value)
        path.write_text(json.dumps(content))
        try:
            model = load_model(path)
        except HmpcError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
            continue
        save_model(model, path)
        content.setdefault("calibration", None)
        content["residual"]["terms"] = {name: size for name, size in content["residual"]["terms"].items() if size}
        assert json.loads(path.read_text()) == content, place
        assert value is not True or place[-1] == "recorded", place


def test_a_repeated_key_is_refused(tmp_path):
    text = (FIXTURES / "bias.json").read_text().replace('"force_x": 0.5', '"force_x": 0.5, "force_x": 5')
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(HmpcError, match="twice"):
        load_model(tmp_path)


def test_a_newer_format_says_to_upgrade(tmp_path):
    content = changed((FIXTURES / "none.json").read_text(), ["format_version"], 2)
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(HmpcError, match="Upgrade"):
        load_model(tmp_path)


def test_a_stored_uncertainty_keeps_its_meaning_and_a_term_that_it_lacks_has_its_prior(tmp_path):
    model = load_model(FIXTURES / "uncertain.json")
    names, uncertainty = model.system.term_names, model.uncertainty
    drag, force, gain = map(names.index, ("drag", "force_x", "control_gain"))
    assert uncertainty.covariance[[force, force, drag, gain], [force, drag, drag, gain]].tolist() == [4, 0.5, 0.25, 1]
    assert (uncertainty.noise.tolist(), uncertainty.scale) == ([0.1, 0.2, 0.3], 1.5)
    save_model(model, tmp_path / "model.json")
    assert load_model(tmp_path).band(STATE, CONTROL) == model.band(STATE, CONTROL)


def test_sorting_a_files_keys_keeps_its_covariance_or_is_noticed(tmp_path):
    model, path = load_model(FIXTURES / "uncertain.json"), tmp_path / "model.json"
    save_model(model, path)
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    assert load_model(path).uncertainty.covariance.tolist() == model.uncertainty.covariance.tolist()
    path.write_text(json.dumps(json.loads((FIXTURES / "uncertain.json").read_text()), sort_keys=True))
    with pytest.raises(HmpcError, match="another order"):
        load_model(path)


@pytest.mark.parametrize(
    ("place", "value", "complaint"),
    [
        (["scale"], -1, "negative"),
        (["columns"], ["drag", "drag"], "columns are not the terms"),
        (["scale"], True, "true or false"),
        (["noise"], [0.1], "3 accelerations"),
        (["covariance", "drag"], [1], "not square"),
        (["covariance", "drag"], [0, -1], "negative"),
        (["covariance", "drag"], [0, "1"], "where a number belongs"),
        (["covariance", "lift"], [0, 0], "lacks"),
    ],
)
def test_a_damaged_uncertainty_is_refused(place, value, complaint, tmp_path):
    content = changed((FIXTURES / "uncertain.json").read_text(), ["uncertainty", *place], value)
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(HmpcError, match=complaint):
        load_model(tmp_path)
