"""ArduPilot's Copter, in Guided mode."""

import math
from typing import ClassVar

from hmpc_ros.autopilot.firmware.base import (
    ADVISED_TIMEOUT,
    HEARTBEAT_PERIOD,
    LONGEST_TIMEOUT,
    Firmware,
    Modes,
    Rule,
    Values,
    hover_rules,
)
from hmpc_ros.autopilot.link.packets import mavlink
from hmpc_ros.autopilot.tuning import Tuning

_THRUST_AS_THRUST = 1 << 3  # of GUID_OPTIONS
_LEAST_UPRIGHTNESS = 0.1  # at which its angle boost ends
_RATE_LIMITS = "ATC_RATE_R_MAX", "ATC_RATE_P_MAX", "ATC_RATE_Y_MAX"  # deg/s
_SMOOTHING = "ACRO_RP_RATE_TC", "ACRO_RP_RATE_TC", "PILOT_Y_RATE_TC"  # s; they act in Guided mode too
_RESPONSE = 0.04, 0.04, 0.2  # s without those. It feeds the rates forward, and its angle loop makes up what lags
_FAILSAFE = "SYSID_MYGCS", "MAV_GCS_SYSID", "FS_GCS_ENABLE", "FS_GCS_TIMEOUT"
_BRAKE = 7  # of FS_GCS_ENABLE
_SOON = 2.0  # s, the least FS_GCS_TIMEOUT of its documented range
_BEATS = 5  # heartbeats within that time-out, so that a few may be lost
_TYPES = "QUADROTOR", "HEXAROTOR", "OCTOROTOR", "TRICOPTER", "COAXIAL", "DECAROTOR", "DODECAROTOR"


class ArduPilot(Firmware):
    name = "ArduPilot"
    multirotors = frozenset(getattr(mavlink, f"MAV_TYPE_{kind}") for kind in _TYPES)
    modes = Modes(ours=4, hold=17, land=9)  # Loiter would follow a throttle stick that was left down
    mode_names: ClassVar = {
        **dict(enumerate(("Stabilize", "Acro", "AltHold", "Auto", "Guided", "Loiter", "RTL", "Circle"))),
        9: "Land",
        16: "PosHold",
        17: "Brake",
    }
    state_messages = mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED, mavlink.MAVLINK_MSG_ID_ATTITUDE_QUATERNION
    other_messages: ClassVar = {mavlink.MAVLINK_MSG_ID_ATTITUDE_TARGET: 0.05}  # against windup
    spool_thrust = 0.01
    timeout_name = "GUID_TIMEOUT"
    rules = (
        *hover_rules("MOT_THST_HOVER"),
        Rule(
            "GUID_OPTIONS",
            lambda options: bool(int(options) & _THRUST_AS_THRUST),
            lambda options: int(options) | _THRUST_AS_THRUST,
            "it would read our thrust as a rate of climb",
            blocks=True,
        ),
        Rule(
            "GUID_TIMEOUT",
            lambda timeout: timeout <= LONGEST_TIMEOUT,
            lambda _: ADVISED_TIMEOUT,
            "it follows the last rates for that long after a dead bridge or a cut link, which can turn it over",
        ),
        Rule("ATC_RATE_FF_ENAB", bool, lambda _: 1, "the rates reach the motors only through its slower angle loop"),
        Rule("PILOT_THR_FILT", lambda cutoff: cutoff == 0, lambda _: 0, "it delays our thrust"),
    )
    required = "MOT_THST_HOVER", "GUID_OPTIONS", "ATC_ANGLE_BOOST"
    optional = (
        *("GUID_TIMEOUT", "MOT_THST_EXPO", "ATC_RATE_FF_ENAB", "PILOT_THR_FILT", "INS_GYRO_FILTER"),
        *(*_RATE_LIMITS, *_SMOOTHING[1:], *_FAILSAFE),
    )

    def mode_arguments(self, mode: int) -> tuple[int, ...]:
        return (mode,)

    def tuning(self, values: Values) -> Tuning:
        roll, pitch, yaw = (math.radians(values.get(name, 0)) for name in _RATE_LIMITS)
        roll_lag, pitch_lag, yaw_lag = (
            usual + max(values.get(name, 0), 0) for usual, name in zip(_RESPONSE, _SMOOTHING, strict=True)
        )
        curve = values.get("MOT_THST_EXPO", 0.0)
        return Tuning(values["MOT_THST_HOVER"], (roll, pitch, yaw), curve, (roll_lag, pitch_lag, yaw_lag))

    def gyro_delay(self, values: Values) -> float:
        """Of a second-order Butterworth low pass."""
        cutoff = values.get("INS_GYRO_FILTER", 0.0)  # Hz
        return math.sqrt(2) / (math.tau * cutoff) if cutoff > 0 else 0.0

    def thrust_factor(self, values: Values, uprightness: float) -> float:
        return max(uprightness, _LEAST_UPRIGHTNESS) if values["ATC_ANGLE_BOOST"] else 1.0

    def failsafe_advice(self, values: Values, system: int) -> str:
        """GUID_TIMEOUT only levels it. The ground station's failsafe alone can stop it, if that watches us."""
        if "FS_GCS_TIMEOUT" not in values or _failsafe_timeout(values, system) <= _SOON:
            return ""
        watched = "SYSID_MYGCS" if "SYSID_MYGCS" in values else "MAV_GCS_SYSID"  # as later versions call it
        return (
            "After a dead bridge or a cut link it would coast, and drift with the wind. To have it brake, set "
            f"{watched} to {system}, FS_GCS_ENABLE to {_BRAKE} and FS_GCS_TIMEOUT to {_SOON:g} or less. "
            "It then no longer watches your ground station, or takes its joystick. "
            "Nothing else may send heartbeats with that id."
        )

    def heartbeat_period(self, values: Values, system: int) -> float:
        return min(_failsafe_timeout(values, system) / _BEATS, HEARTBEAT_PERIOD)


def _failsafe_timeout(values: Values, system: int) -> float:
    """s without our heartbeat, after which it acts."""
    is_watching = values.get("FS_GCS_ENABLE") and values.get("SYSID_MYGCS", values.get("MAV_GCS_SYSID")) == system
    return values.get("FS_GCS_TIMEOUT", math.inf) if is_watching else math.inf
