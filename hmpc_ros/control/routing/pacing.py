"""How fast to go along a leg: slowly where it is narrow, and no faster than the vehicle follows."""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.routing.legs import Leg
from hmpc_ros.systems.goals import POSITION, VELOCITY

_NARROW_AHEAD = 0.8  # s of progress
_LAGS = 0.4, 1.2  # m that the vehicle is behind, at which the route begins to wait for it, and stands still
_PLANNED = -0.3, 1.5  # s of progress, between which the planner's horizon lies
_MARGIN_SHARE = 0.8  # of the room that a route has. The planner needs the rest to steer in.


def room(leg: Leg, time: float, radius: float) -> float:
    """The widest margin that leaves the way open, in m."""
    first, last = leg.progress.searchsorted(leg.route.progress(time) + np.array(_PLANNED))
    return _MARGIN_SHARE * max(leg.clearances[max(first - 1, 0) : last + 1].min() - radius, 0.0)


def pace(leg: Leg, time: float, position: Array) -> float:
    route = leg.route
    progress, setpoint = float(route.progress(time)), route.at(np.array([time]))[0]
    first, last = leg.progress.searchsorted([progress, progress + _NARROW_AHEAD])
    onward = leg.points[min(first + 1, len(leg.points) - 1)] - setpoint[POSITION] + 1e-6 * setpoint[VELOCITY]
    lag = (setpoint[POSITION] - position) @ onward / max(float(np.linalg.norm(onward)), 1e-9)
    return min(leg.paces[first : last + 1].min(initial=1.0), float(np.interp(lag, _LAGS, (1.0, 0.0))))
