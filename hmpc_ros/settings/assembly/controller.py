from functools import lru_cache

from hmpc_ros.control.controller import Controller
from hmpc_ros.control.goal import Programme
from hmpc_ros.control.mission import Start
from hmpc_ros.control.obstacles.bodies import Bodies
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.problem import Problem
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.residuals.model import Model
from hmpc_ros.settings import Settings
from hmpc_ros.settings.task import make_task
from hmpc_ros.settings.vehicle import network_inputs

_CLEAR = 0.05  # m above the simulated ground
_problem = lru_cache(maxsize=16)(Problem)  # the next flight of the same one finds its expressions built


def make_controller(settings: Settings, model: Model, planner: Planner | None = None) -> Controller:
    """Its mission has no programme yet."""
    if planner is None:
        inputs = network_inputs(settings, model)
        problem = _problem(
            model.system, settings.planner, settings.cost, 1 / settings.rate, inputs, make_task(settings)
        )
        planner = make_planner(settings.controller, problem, settings.seed)
    controller = Controller(planner, model, settings.safety, _start(settings, model))
    if settings.learner.gusts and settings.residual in ("mlp", "sparse"):
        controller.track_gusts()
    controller.obstacles.give(Bodies.of(settings.obstacles))
    return controller


def programme(settings: Settings) -> Programme:
    return Programme(settings.reference, settings.goal, settings.pattern)


def _start(settings: Settings, model: Model) -> Start:
    """A simulated vehicle that is let go in the air needs no take-off. Of one on the ground, nothing is given away."""
    sim, system = settings.sim, model.system
    if settings.plant != "sim":
        return "unknown"
    if sim.floor is None:
        return "groundless"
    position = system.locate(sim.first_state(system))
    return "airborne" if position[2] > sim.ground_at(position) + _CLEAR else "unknown"
