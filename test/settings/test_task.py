import math

import casadi as ca
import numpy as np
import pytest

from examples.rail import Rail
from hmpc_ros import ClosedLoop, HmpcError, Limit, Target, Task, make_settings
from hmpc_ros.errors import note
from hmpc_ros.planning.task import flattened, named

RAIL = {"system": "pendulum1", "task": Rail.name, "residual": "sparse"}


class Written(Task):
    """Each test puts its own mistake in."""

    class Parameters(Task.Parameters):
        width: float = 1.0
        places: tuple[float, ...] = (0.0, 0.0)

    def errors(self, now, parameters):
        return ca.norm_2(now.motion.velocity) * parameters.width * parameters.places


class Idle(Task):
    def limit(self, now, parameters): ...


class Plain(Written):
    class Parameters:
        width = 1.0


class Worded(Written):
    class Parameters(Task.Parameters):
        side: str = "left"


class Unbounded(Written):
    class Parameters(Written.Parameters):
        width: float = math.inf


class Forgetful(Written):
    def __init__(self, **parameters): ...


class Misnamed(Task):
    def errors(self, now, parameters):
        now.state[0]

    def constraints(self, now, parameters): ...


class Posts(Task):
    class Parameters(Task.Parameters):
        places: tuple[tuple[float, float], ...] = ((1, 2), (3, 4), (5, 6))
        height: float = 7.0

    def errors(self, now, parameters):
        return ca.vertcat(
            parameters.places[1], *(x for x, _ in map(ca.vertsplit, parameters.places)), parameters.height
        )


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"task": "rail"}, "as module:Class"),
        ({"task": "no_such_module:Rail"}, "importing no_such_module failed"),
        ({"task": "examples.rail:Rial"}, 'no subclass of hmpc_ros.Task called "Rial". Did you mean "Rail"'),
        ({"task": "examples.rail.py:Rail"}, 'Leave out ".py"'),
        ({"task": Unbounded.name}, "task_parameters.width cannot be inf"),
        ({"task": Forgetful.name}, r"must call super\(\).__init__"),
        ({"task": Idle.name}, "adds nothing"),
        ({"task": Plain.name}, r"class Parameters\(hmpc_ros.Task.Parameters\)"),
        ({"task": Worded.name}, "other than numbers"),
        ({"task_parameters.width": 1}, "but no task"),
        ({**RAIL, "task_parameters.half_lenght": 1}, 'no parameter "half_lenght".*Did you mean "half_length"'),
        ({**RAIL, "task_parameters.half_length": "-1"}, "task_parameters.half_length cannot be '-1'"),
    ],
)
def test_a_task_that_is_wrongly_named_or_declared_is_refused(values, complaint):
    with pytest.raises(HmpcError, match=complaint):
        make_settings(values)


@pytest.mark.parametrize(
    ("method", "written", "complaint"),
    [
        ("errors", lambda now, p: [now.state[0]], "casadi.vertcat"),
        ("errors", lambda now, p: p.widht, r"test_task.py, line \d+: Parameters has no attribute 'widht'"),
        ("errors", lambda now, p: max(now.state[0], 0), r"line \d+: it asks whether a symbol is true"),
        ("errors", lambda now, p: now.state[1] * math.cos(now.state[0]), "errors holds a NaN.*not those of math"),
        ("errors", lambda now, p: math.cos(now.state[0]), "errors holds a NaN.*not those of math"),
        ("limits", lambda now, p: [Limit("x", 0.5, now.state[2])], "To keep x above b"),
        ("errors", lambda now, p: 1 / now.state[0], "no finite value or derivative at the start"),
        ("errors", lambda now, p: ca.SX.sym("mine"), "symbols of its own"),
        ("limits", lambda now, p: Limit("x", now.state[0], 1), "a list of hmpc_ros.Limit"),
        ("limits", lambda now, p: [Limit("x", now.state[0] < 1, 1)], "not a comparison"),
        ("limits", lambda now, p: [Limit("x", now.state[0], 1, p.width)], "plain number for its scale"),
        ("limits", lambda now, p: [Limit("x", now.state[0], p.places)], "one bound"),
        ("limits", lambda now, p: [Limit("x", now.motion.acceleration, 1)], "uses an acceleration"),
        ("limits", lambda now, p: [Limit("x", now.state[0], 1)] * 33, "the most is 32"),
    ],
)
def test_a_mistake_in_its_expressions_is_named_before_the_flight(monkeypatch, method, written, complaint):
    monkeypatch.setattr(Written, method, lambda _, now, parameters: written(now, parameters))
    with pytest.raises(HmpcError, match=f'task "{Written.name}": .*{complaint}'):
        make_settings(task=Written.name)


def test_a_limit_that_is_refused_is_not_blamed_on_a_line_of_pythons_own(monkeypatch):
    monkeypatch.setattr(Written, "limits", lambda _, now, parameters: [Limit("x", now.state[0], 1, scale=0)])
    with pytest.raises(HmpcError, match=f'^task "{Written.name}": The limit "x" needs'):
        make_settings(task=Written.name)


def test_a_method_that_would_silently_do_nothing_is_noted(capsys):
    note.cache_clear()
    make_settings(task=Misnamed.name)
    said = capsys.readouterr().err
    assert "never calls constraints. Did you mean limits?" in said
    assert "errors returns nothing" in said


def test_a_tuple_of_points_is_indexed_as_it_was_given():
    task, symbols = Posts(), ca.SX.sym("numbers", 7)
    assert make_settings(task=Posts.name).task_parameters["places"][1] == [3, 4]
    errors = ca.Function("errors", [symbols], [task.errors(None, named(symbols, task.parameters))])
    assert errors(flattened(task.parameters)).full().ravel().tolist() == [3, 4, 1, 3, 5, 7]


def test_parameters_are_read_from_text_and_one_that_changes_nothing_is_noted(monkeypatch, capsys):
    note.cache_clear()
    settings = make_settings({"task": Written.name, "task_parameters.places": "[1, 2, 3]"})
    assert settings.task_parameters == {"width": 1.0, "places": [1.0, 2.0, 3.0]}
    assert not capsys.readouterr().err
    monkeypatch.setattr(Written, "errors", lambda self, now, p: self.parameters.width * p.places * now.state[0])
    make_settings(task=Written.name)
    assert "width changes nothing in flight" in capsys.readouterr().err


def test_a_change_in_flight_moves_the_limit_and_a_bad_one_changes_nothing():
    loop = ClosedLoop(make_settings(RAIL, **{"sim.start_state": [0, math.pi, 0, 0]}), Target([1, 0, 0]))
    assert loop.run(3).positions[-1, 0] == pytest.approx(0.39, abs=0.02)
    loop.set_task_parameters(half_length=np.float32(0.7))
    for bad in (math.nan, -1, True, [1, 2]):
        with pytest.raises(HmpcError, match="half_length cannot be"):
            loop.set_task_parameters(half_length=bad)
    assert loop.run(3).positions[-1, 0] == pytest.approx(0.69, abs=0.02)
    loop.restart(1)
    assert loop.run(3).positions[:, 0].max() < 0.41
