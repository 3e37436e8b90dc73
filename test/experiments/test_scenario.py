import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hmpc_ros import HmpcError, load_scenario
from hmpc_ros.experiments.scenario import shipped_scenarios
from hmpc_ros.settings.vehicle import first_model, true_system


def labels(scenario):
    return [case.label for case in scenario.cases]


@pytest.mark.parametrize("name", ["planar-cem", "planar-ipopt", "quadrotor-ipopt"])
def test_a_reference_scenario_scales_inertia_with_the_believed_mass_and_keeps_the_true_limits(name):
    for case in load_scenario(name).cases:
        model = first_model(case.settings)
        believed, true = model.system.constants, true_system(case.settings, model).constants
        assert case.label == f"nominal.mass={believed.mass:g}"
        assert np.array(believed.inertia) == pytest.approx(np.array(true.inertia) * believed.mass / true.mass)
        limit = 9.81 if name.startswith("planar") else 7 * 0.5 * 9.81 / 24
        assert believed.command_max == true.command_max == pytest.approx(limit)


def test_every_shipped_scenario_loads():
    assert len([load_scenario(name) for name in shipped_scenarios()]) >= 6


def test_the_lines_of_a_sweep_are_crossed_and_may_be_nested_or_name_the_procedure():
    scenario = load_scenario({"system": "planar", "sweep": {"planner": {"horizon": [10, 20]}, "episodes": [1, 2]}})
    assert labels(scenario)[1:3] == ["planner.horizon=10 episodes=2", "planner.horizon=20 episodes=1"]
    assert [(c.settings.planner.horizon, c.procedure.episodes) for c in scenario.cases][1:3] == [(10, 2), (20, 1)]


def test_a_label_names_as_many_linked_settings_as_tell_the_cases_apart():
    scenario = load_scenario({"system": "planar", "sweep": {"mass, inertia": [[1, 0.01], [1, 0.02]]}})
    assert labels(scenario) == ["nominal.mass=1 nominal.inertia=0.01", "nominal.mass=1 nominal.inertia=0.02"]


def test_overriding_a_swept_setting_picks_its_case_with_what_moves_with_it():
    (case,) = load_scenario("planar-ipopt", {"mass": "16.0"}).cases
    assert case.settings.nominal["inertia"] == 0.288
    with pytest.raises(HmpcError, match=r"together with nominal.inertia.*1, 4, 8, 16"):
        load_scenario("planar-ipopt", {"mass": "3"})


def test_an_override_replaces_a_single_sweep_or_adds_one():
    scenario = load_scenario("demo-large", {"residual": "bias", "sweep.rate": "[50, 100]"})
    assert labels(scenario) == ["residual=bias rate=50", "residual=bias rate=100"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("episods: 3", 'Did you mean "episodes"'),
        ("sweeps: {rate: [10]}", 'Did you mean "sweep"'),
        ("runs: 0", "runs cannot be 0"),
        ("runs: 1\nruns: 2", "given twice"),
        ("steps: 100000\nepisodes: 1000", "the limit is 5,000,000"),
        ("duration: 5", "use steps"),
        ("sweep: [1, 2]", "sweep must hold"),
        ("sweep: {rate: 10}", "rate needs a list"),
        ("sweep: {rate: [10, 10.0]}", "10 twice"),
        ("sweep: {'mass, arm': [[1, 0.2], [2]]}", "a list of 2 values"),
        ("sweep: {mass: [1], nominal.mass: [2]}", "nominal.mass twice"),
        ("sweep: {mass: [1, 2, -3]}", "in the case nominal.mass=-3: nominal.mass cannot be -3"),
        ("sweep: {controler: [cem]}", 'Did you mean "controller"'),
        (f"sweep: {{seed: {list(range(30))}, rate: {list(range(10, 20))}}}", "300 cases"),
    ],
)
def test_a_wrong_scenario_is_refused_in_one_line_with_the_key_and_the_fix(text, message, tmp_path):
    (tmp_path / "wrong.yaml").write_text(text)
    with pytest.raises(HmpcError, match=rf"^\S*wrong.yaml.*{message}.*\Z"):
        load_scenario(tmp_path / "wrong.yaml")


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(HmpcError, match='Did you mean "planar-cem"'):
        load_scenario("planar_cem")


KEYS = st.sampled_from(["sweep", "runs", "steps", "learning", "mass", "mass, rate", "goal", "animate", "planner", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 30) | st.floats() | st.sampled_from(["online", "[1", "x", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_content_gives_distinct_cases_or_one_line(content):
    try:
        found = labels(load_scenario({"system": "planar"} | content))
    except HmpcError as error:
        assert "\n" not in str(error)
    else:
        assert len(set(found)) == len(found) > 0
