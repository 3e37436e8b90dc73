"""The task that the settings name, checked once, so that a mistake in it is named before anything flies."""

import functools
import json
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np

from hmpc_ros.errors import HmpcError, about, note
from hmpc_ros.planning.costs.instant import GIVEN_SIZE
from hmpc_ros.planning.problem import Problem
from hmpc_ros.planning.task import GROUP, Limit, Task, checked_parameters, flattened
from hmpc_ros.schema import Section
from hmpc_ros.settings.declaration import Settings
from hmpc_ros.systems.base import System
from hmpc_ros.systems.goals import POSITION
from hmpc_ros.systems.user_code import is_class_name, user_class

MAX_LIMITS, MAX_ROWS, MAX_NUMBERS = 32, 256, 1024  # limits; errors and limits' values in all; numbers in parameters
_OURS = str(Path(__file__).parents[1]), functools.__file__  # a cached property leaves a frame in the second
_MISNAMED = {"errors": ("error", "cost", "costs"), "limits": ("limit", "constraint", "constraints")}
_COMPARISONS = ca.OP_LT, ca.OP_LE
_OF_SYMBOLS = "Use casadi's functions, and not those of math, nor if, and, or, min or max."


def task_class(name: str) -> type[Task]:
    if not name:
        return Task
    if not is_class_name(name):
        raise HmpcError(f'task cannot be "{name:.60}". Name your subclass of hmpc_ros.Task as module:Class.')
    kind: type[Task] = user_class(name, Task)
    if kind.errors is Task.errors and kind.limits is Task.limits:
        raise HmpcError(f'task "{name}" adds nothing. Write errors(self, now, parameters), limits(...) or both.')
    for method, names in _MISNAMED.items():
        if getattr(kind, method) is getattr(Task, method):
            for other in (each for each in names if callable(getattr(kind, each, None))):
                note(f"task {name}: it has no {method}, and the planner never calls {other}. Did you mean {method}?")
    if not (isinstance(kind.Parameters, type) and issubclass(kind.Parameters, Section)):
        raise HmpcError(f'task "{name}": declare its parameters in  class Parameters(hmpc_ros.Task.Parameters).')
    return kind


def make_task(settings: Settings) -> Task:
    with about("task"):
        kind: Any = task_class(settings.task)
    if settings.task_parameters and not settings.task:
        raise HmpcError(f"{GROUP} are given, but no task. Add task:=module:Class.", settings=[GROUP])
    parameters = checked_parameters(kind.Parameters, settings.task_parameters)
    with about("task"):
        flattened(parameters)
        for name, value in parameters:  # pydantic does not check a default
            if not np.isfinite(np.asarray(value, float)).all():
                raise HmpcError(f"{GROUP}.{name} cannot be {value!r:.60}. Give it finite numbers, as its default too.")
        return _made(kind, parameters.model_dump_json())


@functools.lru_cache(maxsize=16)
def _made(kind: type[Task], parameters: str) -> Task:
    """Equal ones are one object, so the next flight finds its problem built."""
    try:
        task = kind(**json.loads(parameters))
    except Exception as error:  # the user's methods may raise anything
        raise _explained(kind, error) from None
    if not hasattr(task, "parameters"):
        raise HmpcError(f'task "{kind.name}": its __init__ must call super().__init__(**parameters).')
    return task


def with_task_checked(settings: Settings, system: System) -> Settings:
    """With every parameter of the task, as the number or the list that it is."""
    task = make_task(settings)
    if not settings.task:
        return settings
    try:
        _check(Problem(system, settings.planner, settings.cost, 1 / settings.rate, (), task), settings)
    except Exception as error:  # the user's methods may raise anything
        raise _explained(type(task), error) from None
    return settings.model_copy(update={GROUP: task.parameters.model_dump(mode="json")})


def _explained(kind: type[Task], error: Exception) -> HmpcError:
    """With the line of the user's own file, where the error came from there."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_OURS)]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    place = (
        f"{Path(own[-1].filename).name}, line {own[-1].lineno}: " if own and "casadi" not in own[-1].filename else ""
    )
    reason = " ".join(str(error).replace("'types.SimpleNamespace' object", "Parameters").split())[:300].rstrip(".")
    if "truth value" in reason:
        reason = f"it asks whether a symbol is true. {_OF_SYMBOLS[:-1]}"
    return HmpcError(f'task "{kind.name}": {place}{reason}.', settings=["task"])


def _check(problem: Problem, settings: Settings) -> None:
    system, task, tunable = problem.system, problem.task, problem.tunable
    acceleration, given = ca.SX.sym("acceleration", len(system.velocities)), ca.SX.sym("given", GIVEN_SIZE)
    symbols = [*system.symbols(), acceleration, given, tunable]
    now, parameters = problem.instant(*symbols), problem.named(tunable)
    errors = task.errors(now, parameters)
    parts = _parts(errors, task.limits(now, parameters))
    if errors is None and type(task).errors is not Task.errors:
        note(f"task {task.name}: errors returns nothing, so it adds no cost. Does it lack a return?")
    rows = ca.vertcat(ca.SX(0, 1), *(part for _, part in parts))
    if rows.numel() > MAX_ROWS or tunable.numel() > MAX_NUMBERS:
        raise HmpcError(f"a task has at most {MAX_ROWS} errors and values, and {MAX_NUMBERS} numbers. Use fewer.")
    if ca.Function("rows", symbols, [rows], {"allow_free": True}).has_free():
        raise HmpcError("it makes symbols of its own. Declare them in Parameters.")
    _ = problem.limits  # which refuses what no planner could keep

    is_simulated, setpoint = settings.plant == "sim", np.zeros(GIVEN_SIZE)
    state = settings.sim.first_state(system) if is_simulated else system.steady_state(settings.sim.start)
    setpoint[POSITION] = system.locate(state)
    for what, part in parts:
        evaluate = ca.Function("part", symbols, [part, ca.jacobian(part, ca.vertcat(*symbols[:3]))])
        constants = (at for at in range(evaluate.n_instructions()) if evaluate.instruction_id(at) == ca.OP_CONST)
        if any(np.isnan(evaluate.instruction_constant(at)) for at in constants):  # what math makes of a symbol
            raise HmpcError(f"{what} holds a NaN. {_OF_SYMBOLS}")
        results = evaluate(state, system.rest_control(), 0, setpoint, problem.first_numbers)
        if not all(result.is_regular() for result in results):
            message = f"{what} has no finite value or derivative at the start, so no plan can be made from there."
            if is_simulated:
                raise HmpcError(f"{message} Keep each divisor, root and logarithm away from zero.")
            note(f"task {task.name}: {message}")
    for name, symbols_of_it in vars(parameters).items():
        if not _uses(rows, symbols_of_it):
            note(f"task {task.name}: {name} changes nothing in flight. Read it from the argument, not self.parameters.")


def _uses(rows: ca.SX, parameter: ca.SX | tuple[Any, ...]) -> bool:
    if isinstance(parameter, tuple):
        return any(_uses(rows, entry) for entry in parameter)
    return bool(ca.depends_on(rows, parameter))


def _parts(errors: object, limits: object) -> list[tuple[str, ca.SX]]:
    """Each column of expressions, with what a message calls it."""
    if isinstance(errors, float) and np.isnan(errors):
        raise HmpcError(f"errors holds a NaN. {_OF_SYMBOLS}")
    if not (errors is None or isinstance(errors, ca.SX)):
        raise HmpcError("errors must return one expression, or casadi.vertcat of several, or None.")
    if not isinstance(limits, Sequence) or not all(isinstance(limit, Limit) for limit in limits):
        raise HmpcError("limits must return a list of hmpc_ros.Limit, even if there is only one.")
    if len(limits) > MAX_LIMITS:
        raise HmpcError(f"it has {len(limits)} limits, and the most is {MAX_LIMITS}. Use fewer.")
    parts = [] if errors is None else [("errors", ca.vec(errors))]
    for limit in limits:
        what = f'the limit "{limit.name}"'
        if not isinstance(limit.name, str) or not isinstance(limit.scale, int | float):
            raise HmpcError("write each limit as Limit(name, value, bound, scale), with a plain number for its scale.")
        if isinstance(limit.value, float) and np.isnan(limit.value):
            raise HmpcError(f"{what} holds a NaN. {_OF_SYMBOLS}")
        if isinstance(limit.value, int | float) and isinstance(limit.bound, ca.SX):
            raise HmpcError(f"{what} has a number as its value. To keep x above b, write Limit(name, -x, -b).")
        if not isinstance(limit.value, ca.SX) or any(each.op() in _COMPARISONS for each in limit.value.nonzeros()):
            raise HmpcError(f"{what} needs an expression as its value, or casadi.vertcat of several; not a comparison.")
        parts.append((what, ca.vertcat(ca.vec(limit.value), ca.vec(ca.SX(limit.bound)))))
    return parts
