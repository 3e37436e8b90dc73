import json
from pathlib import Path

import numpy as np
import pytest

from hmpc_ros import HmpcError, Model, load_model, save_model
from hmpc_ros.systems.identified.system import Identified
from hmpc_ros.systems.registry import make_system


@pytest.fixture
def saved(tmp_path):
    """a'' + 20 sin(a) - 2 u = 0"""
    factors = [{"kind": "acceleration"}, {"kind": "sin", "multipliers": [1]}, {"kind": "input"}]
    equation = [{"coefficient": value, "factors": [each]} for value, each in zip([1, 20, -2], factors, strict=True)]
    system = Identified(angles=["a"], inputs=[{"name": "u", "low": -1, "high": 3}], equations=[equation])
    save_model(Model(system), tmp_path / "model.json")
    return tmp_path / "model.json"


def test_the_model_file_keeps_the_equations_and_the_range_of_the_input(saved):
    model = load_model(saved)
    assert model.acceleration([0.5, 0], [1]) == pytest.approx([2 - 20 * np.sin(0.5)])
    assert np.array_equal(model.system.limits, [[-1], [3]])


@pytest.mark.parametrize(
    "factor",
    [
        {"kind": "rate", "index": 1},
        {"kind": "rate", "power": 10**9},
        {"kind": "sin", "multipliers": [1, 1]},
        {"kind": "sign", "width": 0},
        {"kind": "acceleration", "power": 2},
        {"kind": "exit"},
    ],
)
def test_a_damaged_factor_is_refused(saved, factor):
    content = json.loads(saved.read_text())
    content["system"]["constants"]["equations"][0][1]["factors"] = [factor]
    saved.write_text(json.dumps(content))
    with pytest.raises(HmpcError, match="equation"):
        load_model(saved)


def test_without_a_model_file_it_says_where_to_get_one():
    with pytest.raises(HmpcError, match="hmpc identify"):
        make_system(Identified, {})


def test_a_stored_first_order_model_gives_its_rate():
    model = load_model(Path(__file__).parents[1] / "fixtures/models/first-order.json")
    assert model.derivative([1.2]) == pytest.approx([(0.596157 - 2.98352 * 1.2) / (1 + 3.31151 * 1.2)])


def test_the_derivative_of_a_second_order_model_starts_with_its_rates(saved):
    assert load_model(saved).derivative([[0.5, 3.0]], [[1]])[0] == pytest.approx([3, 2 - 20 * np.sin(0.5)])
