from hmpc_ros.learning.online.learner import OnlineLearner
from hmpc_ros.residuals.model import Model
from hmpc_ros.settings import Settings
from hmpc_ros.settings.vehicle import network_inputs


def make_learner(settings: Settings, model: Model) -> OnlineLearner:
    return OnlineLearner(model, settings.residual, network_inputs(settings, model), settings.learner, settings.seed)
