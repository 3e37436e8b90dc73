"""The limits on each node of a plan, as expressions: speed, tilt and a task's own. Every planner is given these."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.planning.costs.attitude import righting
from hmpc_ros.planning.costs.instant import AHEAD, GIVEN_SIZE, IS_LAST, SPEED_MARGIN, TILT_MARGIN, Instant
from hmpc_ros.planning.limits.timing import Timing
from hmpc_ros.planning.task import Limit
from hmpc_ros.systems.goals import smooth_norm
from hmpc_ros.systems.numeric import Numeric

if TYPE_CHECKING:
    from hmpc_ros.planning.problem import Problem

# Where not all can be kept, the tilt comes first, then the speed, then the walls and a task's limits.
_SPEED = Timing(0.4, 0.3, 5.0, first_share=1e-4)
_TILT = Timing(0.0, 0.1, 30.0)
_USER = Timing(0.25, 0.3, first_share=5e-4)
_AT_ONCE = Timing(0.0, 1.0, 100.0)  # for a limit on the control, which nothing has decided yet
_OUT_OF_REACH = 1e3  # of a limit's scale
_LEAN_AHEAD = 0.1  # s. The tilt that the present rates lead to is limited, so it nears its limit slowly enough to stop.
_TUMBLING = 0.35  # of lean beyond the limit. From there the constraint has no useful slope, and the cost takes over.
_MAX_BRAKING_TILT, _BRAKING_SHARE = math.radians(50), 0.8  # of what that tilt gives
_GROUND_BRAKING = 3.0  # m/s², assumed of a system that does not fly
_SEEN_BRAKING = 0.25  # of the horizon: braking that the plan itself has time for


class Bounded(NamedTuple):
    """A limit as the planners take it."""

    limit: Limit
    bound: ca.SX  # with the margin and the leeway
    timing: Timing
    is_on_control: bool
    told: Callable[[float, float], float]  # from the value's size and the bound, to the excess in `limit.unit`

    @property
    def is_ball(self) -> bool:
        return bool(self.limit.value.numel() > 1)

    def size(self, rounding: float = 0.0) -> ca.SX:
        value = self.limit.value
        return smooth_norm(value, rounding * self.limit.scale) if self.is_ball else value


class StateLimits:
    """In terms of `inputs`. `start` is the first node's state, and then what that node is given."""

    def __init__(self, problem: "Problem", is_task_lifted: ca.SX) -> None:
        system = problem.system
        state, control = system.symbols()
        given, start = ca.SX.sym("given", GIVEN_SIZE), ca.SX.sym("start", system.state_size + GIVEN_SIZE)
        self.inputs = {"state": state, "control": control, "given": given, "start": start}
        self._acceleration = ca.SX.sym("acceleration", len(system.velocities))
        now = problem.instant(state, control, self._acceleration, given, problem.tunable)
        self.point = now.motion.position + given[IS_LAST] * _braking_path(now, problem.times[-1])  # that walls hold
        self._overturned = (
            ca.SX(0) if (beyond := righting(now)) is None else ca.logic_and(beyond > 0, now.motion.up < 0)
        )
        self._is_overturned = Numeric([state, given, problem.tunable], [self._overturned])
        self.all = list(self._built_in(problem, now))
        for limit in problem.task.limits(now, problem.named(problem.tunable)):
            own = self._bounded(limit, _USER)
            lifted = own._replace(bound=own.bound + _OUT_OF_REACH * limit.scale * is_task_lifted)
            self.all.append(own if own.is_on_control else lifted)
        self.prices = np.zeros((len(problem.times), len(self.all)))  # (nodes, limits); 0 where one does not apply
        for column, each in zip(self.prices.T, self.all, strict=True):
            ahead = ca.DM(problem.times + each.is_on_control)
            column[:] = problem.cost_scale * each.timing.price(ahead, each.limit.scale).full().ravel()
            column[-1] *= not each.is_on_control

    def is_overturned(self, state: Array, given: Array, numbers: Array) -> bool:
        return bool(self._is_overturned(state, given, numbers)[0][0])

    def _built_in(self, problem: "Problem", now: Instant) -> Iterator[Bounded]:
        cost, motion, given = now.cost, now.motion, self.inputs["given"]
        if problem.has_limit("max_speed"):
            # In the body frame the length would be simpler, but turning would then look like a way to slow down.
            limit = Limit("cost.max_speed", motion.velocity, cost.max_speed, cost.max_speed, "m/s")
            speed = self._bounded(limit, _SPEED, given[SPEED_MARGIN])
            # To turn over takes thrust, and that speeds a fall.
            yield speed._replace(bound=speed.bound + _OUT_OF_REACH * limit.scale * self._at_start(self._overturned))
        if problem.has_limit("max_tilt") and motion.lean is not None and cost.max_tilt < 180:
            half = math.radians(cost.max_tilt) / 2
            lean, most = motion.lean + _LEAN_AHEAD * motion.lean_rate, math.sin(half)
            margin = most - ca.sin(half - given[TILT_MARGIN] / 2)
            bound = most + _OUT_OF_REACH * now.restraint.may_spin
            tilt = self._bounded(Limit("cost.max_tilt", lean, bound, most, "deg"), _TILT, margin)
            is_tumbling = self._at_start(tilt.size()) > min(most + _TUMBLING, (1 + most) / 2 + 0.1)
            yield tilt._replace(bound=tilt.bound + 10 * is_tumbling, told=_degrees_between)

    def _bounded(self, limit: Limit, timing: Timing, margin: ca.SX = 0.0) -> Bounded:
        value, bound = ca.vec(ca.SX(limit.value)), ca.SX(limit.bound)
        if not (value.numel() and bound.numel() == 1 and 0 < limit.scale < math.inf):
            raise HmpcError(f'The limit "{limit.name}" needs a value, one bound, and a scale above zero.')
        both = ca.vertcat(value, bound)
        if ca.depends_on(both, self._acceleration):
            raise HmpcError(f'The limit "{limit.name}" uses an acceleration. Write it in the state and the control.')
        bounded = Bounded(limit._replace(value=value, bound=bound), bound, _AT_ONCE, True, lambda a, b: a - b)
        if ca.depends_on(both, self.inputs["control"]):
            return bounded
        ahead = self.inputs["given"][AHEAD]
        margin = ca.fmax(margin, timing.least_margin(ahead, limit.scale))
        leeway = timing.leeway(ahead, limit.scale, self._at_start(bounded.size() - bound), margin)
        return bounded._replace(bound=bound + leeway, timing=timing, is_on_control=False)

    def _at_start(self, expression: ca.SX) -> ca.SX:
        return ca.substitute(expression, ca.vertcat(self.inputs["state"], self.inputs["given"]), self.inputs["start"])

    @property
    def rows(self) -> ca.SX:
        """The point, and then each limit's value and bound."""
        return ca.vertcat(self.point, *(ca.vertcat(each.limit.value, each.bound) for each in self.all))

    @property
    def first_rows(self) -> list[int]:
        """Where each limit begins in `rows`, and where the last ends."""
        return np.cumsum([3, *(each.limit.value.numel() + 1 for each in self.all)]).tolist()

    @property
    def scales(self) -> Array:
        return np.array([each.limit.scale for each in self.all], float)


def _braking_path(now: Instant, horizon: float) -> ca.SX:
    """From the plan's end to where the vehicle could stop, less what the next plans have time for."""
    braking: ca.SX = _GROUND_BRAKING
    if airframe := now.system.airframe:
        tilt = min(math.radians(now.cost.max_tilt) if now.cost.limit else math.pi, _MAX_BRAKING_TILT)
        braking = _BRAKING_SHARE * airframe.gravity * ca.tan(ca.fmin(tilt, now.restraint.max_tilt)) + 1e-3
    speed = smooth_norm(now.motion.velocity)
    return now.motion.velocity * ca.fmax(speed / (2 * braking) - _SEEN_BRAKING * horizon, 0)


def _degrees_between(lean: float, most: float) -> float:
    return 2 * math.degrees(math.asin(min(lean, 1)) - math.asin(most))
