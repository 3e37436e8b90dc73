from hmpc_ros.control.controller import Controller
from hmpc_ros.planning.problem import Problem
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.residuals.model import Model
from hmpc_ros.settings import Settings
from hmpc_ros.settings.vehicle import network_inputs


def make_controller(settings: Settings, model: Model) -> Controller:
    problem = Problem(model.system, settings.planner, settings.cost, 1 / settings.rate, network_inputs(settings, model))
    return Controller(make_planner(settings.controller, problem, settings.seed), model, settings.safety)
