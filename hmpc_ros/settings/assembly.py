"""Builds the core objects from settings. The nodes and the in-process loop both come here."""

from dataclasses import replace

from hmpc_ros.control.controller import Controller
from hmpc_ros.errors import HmpcError
from hmpc_ros.learning.online.learner import OnlineLearner
from hmpc_ros.planning.problem import Problem
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.plants.mismatch import mismatched_constants
from hmpc_ros.plants.plant import Plant
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.model_file import load_model
from hmpc_ros.residuals.plausibility import implausibility
from hmpc_ros.settings.declaration import Settings
from hmpc_ros.systems.base import System
from hmpc_ros.systems.identified.system import Identified
from hmpc_ros.systems.pendulum.identified import IdentifiedPendulum, as_pendulum, check_stand_in
from hmpc_ros.systems.pendulum.lagrangian import Pendulum
from hmpc_ros.systems.registry import make_system, system_class


def chosen_class(settings: Settings) -> type[System]:
    return system_class("quadrotor-rates" if settings.output == "rates" else settings.system)


def first_model(settings: Settings) -> Model:
    """What the controller starts with: the model file, or else the nominal system."""
    kind = chosen_class(settings)
    model = _stored_model(settings, kind) if settings.model else Model(make_system(kind, settings.nominal, "nominal."))
    delay, lag = settings.learner.delay, settings.learner.lag
    return replace(model, delay=model.delay if delay == "auto" else delay, lag=model.lag if lag == "auto" else lag)


def _stored_model(settings: Settings, kind: type[System]) -> Model:
    model = load_model(settings.model, kind)
    system = model.system
    if isinstance(system, Identified) and issubclass(kind, Pendulum):
        return _identified_pendulum(settings, model, system, kind.links)
    if system.name != kind.name:
        is_cart = isinstance(system, Identified) and 1 <= len(system.angles) <= 3
        other = f"pendulum{len(system.angles)}" if is_cart else system.name
        fix = "output:=rates" if other == "quadrotor-rates" else f"system:={other}"
        raise HmpcError(f"{settings.model}: is a model of {system.name}, not of {kind.name}. Fly it with {fix}.")
    if settings.nominal:
        constants = system.constants.model_dump()
        wanted = make_system(kind, constants | settings.nominal, "nominal.").constants.model_dump()
        # The config that a fit started from may be given again, for its other settings.
        first = _before_fit(model).constants.model_dump()
        if changed := [name for name in constants if wanted[name] not in (constants[name], first[name])]:
            raise HmpcError(
                f"{settings.model}: was learned with {changed[0]} = {constants[changed[0]]}, and holds only with that. "
                f"Leave out nominal.{changed[0]}, or the model."
            )
    if reason := implausibility(model, system.rest_state(settings.sim.start), system.rest_control()):
        raise HmpcError(f"{settings.model}: is not safe to fly, because {reason}. Fit it again, on livelier flight.")
    return model


def _identified_pendulum(settings: Settings, model: Model, found: Identified, links: int) -> Model:
    try:
        if name := next(iter(settings.nominal), None):
            raise HmpcError(f"holds its own equations, so {name} has no effect. For the plant, write actual.{name}.")
        system = as_pendulum(found, links)
        if found.name == system.name:
            model = replace(model, system=system)
        elif model.residual == "none":
            model = Model(system, delay=model.delay, lag=model.lag, validation=model.validation)
        else:
            raise HmpcError("has a residual that was learned with system:=identified. Use the file from hmpc identify.")
        if reason := implausibility(model, model.system.rest_state(settings.sim.start), model.system.rest_control()):
            raise HmpcError(f"is not safe to fly, because {reason}. Identify it again.")
    except HmpcError as error:
        raise HmpcError(f"{settings.model}: {error}") from None
    return model


def _before_fit(model: Model) -> System:
    constants = model.calibration and model.calibration.started_from
    return make_system(type(model.system), constants, "calibration.started_from.") if constants else model.system


def true_system(settings: Settings, model: Model) -> System:
    """The simulated plant's system: the model's, changed by the mismatch preset and then by `actual`."""
    # A fit of our own recording has the preset in its constants already, and must not get it twice.
    repeats_recording = model.calibration and model.calibration.recorded and settings.mismatch != "fitted"
    nominal = _before_fit(model) if repeats_recording else model.system
    if isinstance(model.system, IdentifiedPendulum):  # found equations are no plant: the true pendulum is
        nominal = make_system(chosen_class(settings), model.system.conventions())
    constants = mismatched_constants(nominal, settings.mismatch)
    system = make_system(type(nominal), constants | settings.actual, "actual.")
    if isinstance(model.system, IdentifiedPendulum) and isinstance(system, Pendulum) and settings.plant == "sim":
        try:
            check_stand_in(model.system, system)
        except HmpcError as error:
            raise HmpcError(f"{settings.model}: {error}") from None
    return system


def network_inputs(settings: Settings, model: Model) -> tuple[str, ...]:
    chosen = settings.learner.inputs
    if model.network and chosen not in (None, model.network.inputs):
        raise HmpcError(f"{settings.model}: its network sees {list(model.network.inputs)}. Leave out learner.inputs.")
    return model.network.inputs if model.network else chosen or model.system.network_inputs


def make_problem(settings: Settings, model: Model) -> Problem:
    return Problem(model.system, settings.planner, settings.cost, 1 / settings.rate, network_inputs(settings, model))


def make_controller(settings: Settings, model: Model) -> Controller:
    return Controller(
        make_planner(settings.controller, make_problem(settings, model), settings.seed), model, settings.safety
    )


def make_learner(settings: Settings, model: Model) -> OnlineLearner:
    return OnlineLearner(model, settings.residual, network_inputs(settings, model), settings.learner, settings.seed)


def make_plant(settings: Settings, model: Model) -> Plant:
    return Plant(true_system(settings, model), settings.sim, settings.seed)
