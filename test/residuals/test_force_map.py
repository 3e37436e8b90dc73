import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hmpc_ros import HmpcError, describe_model, load_model, make_settings, save_model
from hmpc_ros.residuals.force_map import MAX_PATCHES, presence
from hmpc_ros.settings.vehicle import first_model

MAPPED = Path(__file__).parents[1] / "fixtures" / "models" / "mapped.json"
STATE, CONTROL = [0, 1, 0, 2, 0, 0], [10, 10]  # 1 m up and level, at 2 m/s, with 10 m/s² of thrust


def test_a_stored_map_keeps_its_meaning(tmp_path):
    model = load_model(MAPPED)
    in_jet, in_layer = math.exp(-1), math.exp(-0.5)  # a deviation along and one across; one above
    assert model.acceleration(STATE, CONTROL) == pytest.approx([in_jet * (2 - 0.25 * 2), 0.19 + in_layer, 0])
    assert model.acceleration([50, 20, 0, 2, 0, 0], CONTROL) == pytest.approx([0, 0.19, 0], abs=1e-7)
    assert describe_model(model) == "a map of 2 patches"
    save_model(model, tmp_path / "model.json")
    assert load_model(tmp_path).map == model.map != model.scaled(0.5).map


def test_a_batch_is_its_rows():
    model, random = load_model(MAPPED), np.random.default_rng(0)
    states, controls = random.normal(1, 1, (70, 6)), random.normal(size=(70, 2))
    rows = [model.acceleration(*row) for row in zip(states, controls, strict=True)]
    assert model.acceleration(states, controls) == pytest.approx(np.array(rows))


@pytest.mark.parametrize("seed", range(5))
def test_a_patch_is_a_gaussian_around_its_axis(seed):
    random = np.random.default_rng(seed)
    (axis, *across), centre = np.linalg.qr(random.normal(size=(3, 3)))[0], random.normal(size=3)
    sizes, steps = random.uniform(0.1, 2, 2), random.normal(size=(20, 3))
    places = centre + steps * sizes[[0, 1, 1]] @ [axis, *across]
    found = presence(np.array([[*centre, *axis, *sizes]]), places)[:, 0]
    assert found == pytest.approx(np.exp(-0.5 * np.square(steps).sum(axis=1)))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"axis": [0, 2, 0]}, "axis whose length is not 1"),
        ({"width": 0}, "under 0.01 m"),
        ({"length": None}, "length"),
        ({"centre": [1, 2]}, "centre"),
        ({"centre": [1, 2, 1e300]}, "not finite"),
        ({"width": True}, "true or false"),
        ({"terms": {"lift": 1}}, "the term 'lift'"),
    ],
)
def test_a_damaged_patch_is_refused(change, words, tmp_path):
    content = json.loads(MAPPED.read_text())
    content["residual"]["map"][0] |= change
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(HmpcError, match=words):
        load_model(tmp_path)


def test_too_many_patches_are_a_defect():
    model = load_model(MAPPED)
    assert "the limit is 64" in replace(model, map=model.map[np.zeros(MAX_PATCHES + 1, int)]).defect()


def test_another_room_can_leave_the_map_out():
    with_map, without = (
        first_model(make_settings(system="planar", model=str(MAPPED), learner={"map": kept})) for kept in (True, False)
    )
    assert (len(with_map.map), without.map) == (2, None)
