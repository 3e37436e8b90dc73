"""What the bridge needs to know of a firmware."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

from hmpc_ros.autopilot.tuning import Tuning

Values = Mapping[str, float]  # parameters, by name
ADVISED_TIMEOUT, LONGEST_TIMEOUT = 0.3, 0.5  # s. A rate of 2 rad/s that is held for longer turns the vehicle over
HEARTBEAT_PERIOD = 1.0  # s, as is usual
HOVER_RANGE = 0.05, 0.8  # of full thrust. The take-off's ramp ends at 0.9, and does not lift one that hovers at 0.85
_SCANT_THRUST_TO_WEIGHT = 1.35  # under which the fault campaign loses vehicles


class Rule(NamedTuple):
    name: str
    is_met: Callable[[float], bool]
    advised: Callable[[float], float] | None  # from the present value. None where only the user can know
    reason: str
    blocks: bool = False  # or else it is advice
    remedy: str = "Correct it"  # where no value is advised


def hover_rules(name: str) -> tuple[Rule, ...]:
    (low, high), lighten = HOVER_RANGE, "Correct it if it is wrong, or else lighten the vehicle"
    return (
        Rule(name, lambda hover: low <= hover <= 1, None, "it must be the thrust that hovers", blocks=True),
        Rule(
            name,
            lambda hover: not high < hover <= 1,
            None,
            f"a hover above {high} leaves too little throttle to lift off and to steer",
            blocks=True,
            remedy=lighten,
        ),
        Rule(
            name,
            lambda hover: not 1 / _SCANT_THRUST_TO_WEIGHT < hover <= high,
            None,
            f"with a thrust-to-weight under {_SCANT_THRUST_TO_WEIGHT}, a vehicle that is out of balance may be lost",
            remedy=lighten,
        ),
    )


class Modes(NamedTuple):
    """As a heartbeat's `custom_mode`."""

    ours: int  # in which it obeys a companion
    hold: int
    land: int
    piloted_hold: int | None = None  # one that needs a radio, for where `hold` is refused


class Firmware(ABC):
    name: str
    multirotors: frozenset[int]  # its MAV_TYPEs that we can fly
    modes: Modes
    mode_names: ClassVar[Mapping[int, str]]
    state_messages: tuple[int, ...]
    other_messages: ClassVar[Mapping[int, float]]  # and the s between two of each
    needs_stream = False  # whether it enters our mode only while commands come, and then also returns to it by itself
    has_bytewise_integers = False  # whether a parameter's float holds an integer's bytes, and not its value
    spool_thrust = 0.0  # if it ignores thrust until its motors have spooled up, a little of which starts that
    more_states = "Use a faster link, such as 921600 baud"  # how to get them
    rules: tuple[Rule, ...]
    required: tuple[str, ...]  # parameters without which it cannot be flown
    optional: tuple[str, ...]
    timeout_name: str  # of the parameter that says how long it follows the last command

    def mode_name(self, mode: int) -> str:
        return self.mode_names.get(mode, f"mode {mode}")

    @abstractmethod
    def mode_arguments(self, mode: int) -> tuple[int, ...]:
        """Of MAV_CMD_DO_SET_MODE, after the first."""

    @abstractmethod
    def tuning(self, values: Values) -> Tuning: ...

    def state_period(self, values: Values, rate: float) -> float:
        """s, near that of `rate`, at which its states are evenly spaced."""
        return 1 / rate

    def gyro_delay(self, values: Values) -> float:
        """s by which the rates in its states are behind the attitude."""
        return 0.0

    def spool_time(self, values: Values) -> float:
        """s after arming in which its motors may not follow."""
        return 0.0

    def thrust_factor(self, values: Values, uprightness: float) -> float:
        """Cancels what it does to the thrust at this cosine of the tilt."""
        return 1.0

    def failsafe_advice(self, values: Values, system: int) -> str:
        """What only the user can decide, and so is never written. `system` is the vehicle's id, and ours."""
        return ""

    def heartbeat_period(self, values: Values, system: int) -> float:
        """s between ours."""
        return HEARTBEAT_PERIOD

    def may_pose_as_ground_station(self, values: Values) -> bool:
        return False
