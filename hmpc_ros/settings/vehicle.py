"""The vehicle that settings describe: the model that the controller starts with, and the simulated plant's system.

`make_settings` builds both, and leaves them with the settings. They are built again only if their inputs change.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from hmpc_ros.autopilot.tuning import Tuning
from hmpc_ros.errors import HmpcError, about, in_file, note
from hmpc_ros.files import user_path
from hmpc_ros.plants.mismatch import mismatched_constants
from hmpc_ros.residuals.carry_over import flown_as, is_carried_over
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.model_file import load_model, model_path
from hmpc_ros.residuals.plausibility import implausibility
from hmpc_ros.schema import validated
from hmpc_ros.settings.declaration import Kept, Settings
from hmpc_ros.systems.base import System
from hmpc_ros.systems.registry import WITH_RATES, argument_for, flown_class, make_system, system_class

_SAME_VEHICLE = ("seed", "residual", "reference", "duration", "rviz")  # what our own copies of settings change
_AUTOPILOT_DELAY, _AUTOPILOT_LAG = 0.01, 0.03  # s: a first guess at the link and the motors, which are never instant
_BEFORE_FIT = "calibration.started_from."

_FAST = 8.0  # m/s of speed limit, above which what the air does to a rotor depends on how hard that works


class Vehicle(NamedTuple):
    model: Model
    true_system: System


def chosen_class(settings: Settings) -> type[System]:
    return flown_class(settings.system, settings.output)


def first_model(settings: Settings) -> Model:
    """What the controller starts with: the model file, or else the nominal system."""
    return (_kept(settings) or keep(settings, build_vehicle(settings))).model


def tuned(settings: Settings, tuning: Tuning) -> Settings:
    """With the constants that an autopilot's parameters give. A model file, or the user's own constants, win."""
    known = settings.nominal
    section: Any = chosen_class(settings).Constants
    if settings.model:
        if not is_carried_over(stored := load_model(settings.model, chosen_class(settings))):
            return settings
        known, section = (
            stored.system.constants.model_dump() | known,
            system_class(WITH_RATES[stored.system.name]).Constants,
        )
    read = tuning.constants(section(**known))
    # A user's rotors say what full thrust is. Those of a model file do not say how much of it the autopilot uses.
    if "force_constant" in settings.nominal and not settings.model:
        del read["command_max"]
    return settings.model_copy(update={"nominal": read | settings.nominal})


def true_system(settings: Settings, model: Model) -> System:
    """The simulated plant's system: the model's, changed by the mismatch preset and then by `actual`."""
    kept = _kept(settings)
    if kept and kept.model.system is model.system and kept.model.calibration is model.calibration:
        return kept.true_system
    return _true_system(settings, model)


def network_inputs(settings: Settings, model: Model) -> tuple[str, ...]:
    chosen = settings.learner.inputs
    if model.network and chosen not in (None, model.network.inputs):
        raise HmpcError(f"{settings.model}: its network sees {list(model.network.inputs)}. Leave out learner.inputs.")
    if model.network:
        return model.network.inputs
    system = model.system
    is_fast = settings.cost.max_speed > _FAST and "thrust" in system.features(*system.symbols())
    return chosen or tuple(dict.fromkeys([*system.network_inputs, *["thrust"] * is_fast]))


def keep(settings: Settings, vehicle: Vehicle) -> Vehicle:
    settings._vehicle = Kept(_inputs(settings), vehicle)
    return vehicle


def _kept(settings: Settings) -> Vehicle | None:
    return settings._vehicle.built if settings._vehicle.inputs == _inputs(settings) else None


def _inputs(settings: Settings) -> list[Any]:
    """All that a vehicle depends on."""
    inputs = [chosen_class(settings), *(repr(s) for s in settings if s[0] not in _SAME_VEHICLE)]
    with suppress(OSError):  # whoever opens it says what is wrong with it
        if settings.model and (file := user_path(model_path(settings.model)).stat()):
            inputs += [file.st_ino, file.st_size, file.st_mtime_ns]
    return inputs


def build_vehicle(settings: Settings, stored: Model | None = None) -> Vehicle:
    """`stored` is the content of the model file, if that has been read."""
    kind, delay, lag = chosen_class(settings), settings.learner.delay, settings.learner.lag
    if settings.model:
        model = _flyable(stored or flown_as(kind, load_model(settings.model, kind), settings.nominal), settings, kind)
    else:
        model = Model(make_system(kind, settings.nominal, "nominal."))
        if settings.plant == "mavlink":
            model = replace(model, delay=_AUTOPILOT_DELAY, lag=_AUTOPILOT_LAG)
    model = replace(model, delay=model.delay if delay == "auto" else delay, lag=model.lag if lag == "auto" else lag)
    model = model if settings.learner.map else replace(model, map=None)
    return Vehicle(model, _true_system(settings, model))


def _flyable(model: Model, settings: Settings, kind: type[System]) -> Model:
    """A stored model as one of `kind`, or the reason why it cannot be flown with these settings."""
    stand_in, name = kind.stand_in if model.system.is_identified else None, model.system.name
    takes_rates = {name, kind.name} <= set(WITH_RATES.values())  # the commands are the same for any number of rotors
    if name != kind.name and not (stand_in or takes_rates):
        with about("system", "model"), in_file(settings.model):
            raise HmpcError(f"is a model of {name}, not of {kind.name}. Fly it with {argument_for(model.system)}.")
    changed = _changed_constant(model, settings) if settings.nominal and not stand_in else None
    with about("model"), in_file(settings.model):
        if changed:
            raise HmpcError(
                f"was learned with {changed} = {model.system.constants.model_dump()[changed]}, and holds only with "
                f"that. Leave out nominal.{changed}, or the model."
            )
        if stand_in:
            if name := next(iter(settings.nominal), ""):
                raise HmpcError(
                    f"holds its own equations, so {name} has no effect. For the plant, write actual.{name}."
                )
            model = _with_system(model, stand_in.adopted(model.system))
        if reason := implausibility(model, model.system.steady_state(settings.sim.start), model.system.rest_control()):
            remedy = "Identify it again" if stand_in else "Fit it again, on livelier flight"
            raise HmpcError(f"is not safe to fly, because {reason}. {remedy}.")
    if model.calibration and isinstance(warnings := model.validation.get("warnings"), list):
        for warning in warnings:
            note(f"{settings.model}: {warning}")
    return model


def _changed_constant(model: Model, settings: Settings) -> str | None:
    """One that `nominal` gives another value. The config that a fit started from may be given again, though."""
    section, own = model.system.Constants, model.system.constants.model_dump()
    wanted = validated(section, own | settings.nominal, "nominal.").model_dump()
    first = validated(section, (model.calibration and model.calibration.started_from) or own, _BEFORE_FIT).model_dump()
    return next((name for name in own if wanted[name] not in (own[name], first[name])), None)


def _with_system(model: Model, system: System) -> Model:
    if system is model.system:
        return model
    if model.residual != "none":
        raise HmpcError("has a residual that was learned with system:=identified. Use the file from hmpc identify.")
    return Model(system, delay=model.delay, lag=model.lag, validation=model.validation)


def _true_system(settings: Settings, model: Model) -> System:
    kind, nominal, fit = chosen_class(settings), model.system, model.calibration
    if stand_in := kind.stand_in if nominal.is_identified else None:
        nominal = make_system(kind, stand_in.plant_constants(nominal))
    elif fit and fit.recorded and fit.started_from and settings.mismatch != "fitted":
        # A fit of our own recording has the preset in its constants already, and must not get it twice.
        nominal = make_system(type(nominal), fit.started_from, _BEFORE_FIT)
    system = make_system(type(nominal), mismatched_constants(nominal, settings.mismatch) | settings.actual, "actual.")
    if stand_in and settings.plant == "sim":
        with about("model"), in_file(settings.model):
            stand_in.check_plant(model.system, system)
    return system
