"""What a user can say about a log, where the log itself does not."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator

from hmpc_ros.errors import HmpcError, did_you_mean
from hmpc_ros.files import user_path
from hmpc_ros.logs.headers import known_unit, listing
from hmpc_ros.schema import Section, setting, validated
from hmpc_ros.yaml_text import read_yaml


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Range = Annotated[tuple[float, float], BeforeValidator(_listed)]
Frame = Literal["world", "body"]
CommandKind = Literal["force", "speed", "normalised"]


class TableOptions(Section):
    """The options that apply to any log."""

    time: str | None = setting(None, "The column that holds time")
    time_unit: Literal["s", "ms", "us", "ns"] | None = setting(None, "The unit of time: s, ms, us or ns")
    rate: float | None = setting(None, "The sample rate of a log that has no time", "Hz", gt=0, le=1e6)
    units: dict[str, str] = setting({}, "Units that the header lacks, such as theta=deg,x=mm")
    names: Names = setting((), "Names for the columns of a file without a header, or for a MATLAB matrix's signals")
    variable: Names = setting((), "The MATLAB variables to read, joined in this order")
    sheet: str | None = setting(None, "The sheet to read, in a workbook with several tables")
    decimal: Literal[".", ","] | None = setting(None, "The decimal mark of a text file")
    namespace: str | None = setting(None, "Which vehicle to read, in a recording of several")
    start: float = setting(0.0, "Ignore what comes before this time, counted from the first sample", "s", ge=0)
    end: float | None = setting(None, "Ignore what comes after this time", "s", gt=0)
    max_gap: float | None = setting(None, "Interpolate across gaps and missing values up to this long", "s", gt=0)

    @field_validator("units", mode="before")
    @classmethod
    def _from_pairs(cls, value: Any) -> Any:
        return dict(pair.rpartition("=")[::2] for pair in _listed(value)) if isinstance(value, str) else value

    @field_validator("units")
    @classmethod
    def _all_known(cls, units: dict[str, str]) -> dict[str, str]:
        for name, unit in units.items():
            if not name or known_unit(unit) is None:
                raise ValueError(f'"{unit}" is not a column with a known unit. Write such as theta=deg,x=mm')
        return units


ROTORS = tuple(range(4, 13))  # how many a multirotor may have


class LogOptions(TableOptions):
    """With the options that say where a multirotor's state and commands are."""

    position: Names = setting((), "The three columns of the position")
    quaternion: Names = setting((), "The four columns of the attitude, from body to world")
    quaternion_order: Literal["wxyz", "xyzw"] | None = setting(None, "The order of those columns: wxyz or xyzw")
    euler: Names = setting((), "The columns of roll, pitch and yaw (z-y-x), where there is no quaternion")
    velocity: Names = setting((), "The three columns of the velocity")
    velocity_frame: Frame | None = setting(None, "The frame of the velocity: world or body")
    body_rates: Names = setting((), "The three columns of the angular velocity")
    rates_frame: Frame | None = setting(None, "The frame of the angular velocity: body (the default) or world")
    axes: Literal["enu", "ned"] | None = setting(None, "enu: z up, forward-left-up. ned: z down, forward-right-down")
    commands: Names = setting((), "The columns of the rotors' commands, 4 to 12")
    command_kind: CommandKind | None = setting(None, "What the commands are: force, speed or normalised")
    command_range: Range | None = setting(None, "Normalised commands at no and at full throttle, such as 1000,2000")
    voltage: str | None = setting(None, "The column of the battery's voltage")
    accelerometer: Names = setting((), "The three columns of the specific force, in the body frame")
    min_height: float | None = setting(None, "Keep only what was flown above this height", "m")


PRESETS: dict[str, dict[str, Any]] = {
    "nanobench": {
        "time": "t",
        "position": "px,py,pz",
        "quaternion": "qw,qx,qy,qz",
        "velocity": "vx,vy,vz",
        "velocity_frame": "world",
        "body_rates": "imu_gyro_x,imu_gyro_y,imu_gyro_z",
        "commands": "motor_motor_m1,motor_motor_m2,motor_motor_m3,motor_motor_m4",
        "command_kind": "normalised",
        "command_range": (0, 65535),
        "voltage": "pwr_pm_vbat",
        "accelerometer": "imu_acc_x,imu_acc_y,imu_acc_z",
        "units": "imu_acc_x=g,imu_acc_y=g,imu_acc_z=g",
        "axes": "enu",
        "min_height": 0.3,
    },
    "px4": {"axes": "ned", "quaternion_order": "wxyz", "velocity_frame": "world"},
}


def load_options(source: str | None = None, /, **overrides: Any) -> LogOptions:
    """Options from a preset's name or a YAML file, and then from `overrides`."""
    values: dict[str, Any]
    if source is None:
        values = {}
    elif source.lower() in PRESETS:
        values = PRESETS[source.lower()]
    elif (path := user_path(source)).suffix or path.exists():
        values = {}
        for key, value in read_yaml(source).items():
            if (name := key.lower().replace("-", "_")) in values:
                raise HmpcError(f"{source}: {name} is given twice. Keep one.")
            values[name] = value
    else:
        raise HmpcError(f'There is no format "{source}". Give a YAML file, or one of: {", ".join(PRESETS)}.')
    for key in values:
        if key not in LogOptions.model_fields:
            hint = did_you_mean(key, LogOptions.model_fields) or " The options are in docs/reference/commands.md."
            raise HmpcError(f'{source}: there is no option "{key}".{hint}')
    return over(validated(LogOptions, values), validated(LogOptions, overrides))


def over(base: LogOptions, chosen: LogOptions) -> LogOptions:
    """`base`, with everything that `chosen` sets."""
    changes = {name: getattr(chosen, name) for name in chosen.model_fields_set}
    return base.model_copy(update=changes | {"units": base.units | chosen.units})


class MissingOption(HmpcError):
    """What a log does not say, and an option can. Several of these can be put into one message."""

    def __init__(self, source: str, advice: str, headers: Sequence[str] = ()) -> None:
        super().__init__(f"{source}: {advice}" + f" It has: {listing(headers)}." * bool(headers))
        self.advice, self.headers = advice, headers


def how_to_say(name: str, value: str) -> str:
    """An option in both of its spellings, for an error message."""
    return f'--{name.replace("_", "-")} {value} (in a --format file, "{name}: {value}")'
