from hmpc_ros.plants.plant import Plant
from hmpc_ros.residuals.model import Model
from hmpc_ros.settings import Settings
from hmpc_ros.settings.vehicle import true_system


def make_plant(settings: Settings, model: Model) -> Plant:
    return Plant(true_system(settings, model), settings.sim, settings.seed)
