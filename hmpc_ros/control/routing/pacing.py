"""How fast to go along a leg: slowly where it is narrow, no faster than the vehicle follows, and after what crosses."""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.routing.legs import Leg
from hmpc_ros.planning.limits.obstacles import Obstacles
from hmpc_ros.systems.goals import POSITION, VELOCITY

_NARROW_AHEAD = 0.8  # s of progress
_LAGS = 0.4, 1.2  # m that the vehicle is behind, at which the route begins to wait for it, and stands still
_SHARES = np.array([1.0, 0.75, 0.5, 0.25, 0.0])  # of the pace, that are tried in giving way
_AHEAD = np.arange(0.0, 2.5, 0.1)  # s
_DOUBT = 0.3  # m/s by which a mover's velocity may be wrong
_DOUBTED = 1.2  # s, beyond which there is time to think again
_HASTE = 0.15  # m of clearance that the full pace is worth, where no pace is clear
_MOVERS = 6  # the nearest
_PLANNED = -0.3, 1.5  # s of progress, between which the planner's horizon lies
_MARGIN_SHARE = 0.8  # of the room that a route has. The planner needs the rest to steer in.


def room(leg: Leg, time: float, radius: float) -> float:
    """The widest margin that leaves the way open, in m."""
    first, last = leg.progress.searchsorted(leg.route.progress(time) + np.array(_PLANNED))
    return _MARGIN_SHARE * max(leg.clearances[max(first - 1, 0) : last + 1].min() - radius, 0.0)


def pace(leg: Leg, time: float, position: Array, movers: Obstacles, wanted: float) -> float:
    """`wanted` is the clearance from the movers, in m."""
    route = leg.route
    progress, setpoint = float(route.progress(time)), route.at(np.array([time]))[0]
    first, last = leg.progress.searchsorted([progress, progress + _NARROW_AHEAD])
    onward = leg.points[min(first + 1, len(leg.points) - 1)] - setpoint[POSITION] + 1e-6 * setpoint[VELOCITY]
    lag = (setpoint[POSITION] - position) @ onward / max(float(np.linalg.norm(onward)), 1e-9)
    most = min(leg.paces[first : last + 1].min(initial=1.0), float(np.interp(lag, _LAGS, (1.0, 0.0))))
    if not len(movers):
        return most
    times = time + _AHEAD
    ahead = route.places(progress + _AHEAD)[::4]
    offsets = np.abs(ahead[:, None] - movers.centres_at(times[::4, None])) - movers.extents
    near = movers[np.argsort(offsets.max(axis=2).min(axis=0))[:_MOVERS]]
    places = route.places(np.concatenate([route.progress(times, most * share) for share in _SHARES]))
    distances = near.distances(places, np.tile(times, len(_SHARES)))[0].min(axis=1).reshape(len(_SHARES), -1)
    spare = (distances - wanted - _DOUBT * np.minimum(_AHEAD, _DOUBTED))[:, 2:].min(axis=1)
    return most * float(_SHARES[(np.minimum(spare, 0) + _HASTE * _SHARES * (1 if spare.max() < 0 else 1e-3)).argmax()])
