"""PX4, in Offboard mode."""

import math
from typing import ClassVar

from hmpc_ros.autopilot.firmware.base import (
    ADVISED_TIMEOUT,
    LONGEST_TIMEOUT,
    Firmware,
    Modes,
    Rule,
    Values,
    hover_rules,
)
from hmpc_ros.autopilot.link.packets import mavlink
from hmpc_ros.autopilot.tuning import Tuning

_AUTO = 4
_RETURN, _LAND, _HOLD, _TERMINATE, _DISARM = 3, 4, 5, 6, 7  # values of COM_OBL_RC_ACT
_RATE_LIMITS = "MC_ROLLRATE_MAX", "MC_PITCHRATE_MAX", "MC_YAWRATE_MAX"  # deg/s


def _mode(main: int, sub: int = 0) -> int:
    return main << 16 | sub << 24


class Px4(Firmware):
    name = "PX4"
    # It takes the thrust for zero on any other type.
    multirotors = frozenset(
        getattr(mavlink, f"MAV_TYPE_{kind}") for kind in ("QUADROTOR", "HEXAROTOR", "OCTOROTOR", "TRICOPTER", "COAXIAL")
    )
    modes = Modes(ours=_mode(6), hold=_mode(_AUTO, 3), land=_mode(_AUTO, 6), piloted_hold=_mode(3))
    mode_names: ClassVar = {
        **{_mode(main): name for main, name in {1: "Manual", 2: "Altitude", 3: "Position", 5: "Acro"}.items()},
        **{_mode(main): name for main, name in {6: "Offboard", 7: "Stabilized"}.items()},
        **{_mode(_AUTO, sub): name for sub, name in enumerate(("Takeoff", "Hold", "Mission", "Return", "Land"), 2)},
    }
    state_messages = (mavlink.MAVLINK_MSG_ID_ODOMETRY,)
    other_messages: ClassVar = {mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS: 0.2}  # it would obey us without a position
    needs_stream = has_bytewise_integers = True
    more_states = f"{Firmware.more_states}, and raise its MAV_n_RATE"  # MAV_0_RATE allows 1200 B/s by default
    timeout_name = "COM_OF_LOSS_T"
    rules = (
        *hover_rules("MPC_THR_HOVER"),
        Rule("MAV_FWDEXTSP", bool, lambda _: 1, "it discards our commands", blocks=True),
        Rule(
            "COM_OBL_RC_ACT",
            lambda action: action not in (_TERMINATE, _DISARM),
            lambda _: _HOLD,
            "a dead bridge or a cut link would stop the motors",
            blocks=True,
        ),
        Rule(
            "COM_OBL_RC_ACT",
            lambda action: action >= _RETURN,
            lambda _: _HOLD,
            "a dead bridge or a cut link leaves it to the sticks, and it sinks without a pilot",
        ),
        Rule(
            "COM_OF_LOSS_T",
            lambda timeout: timeout <= LONGEST_TIMEOUT,
            lambda _: ADVISED_TIMEOUT,
            "it follows the last rates for that long after a dead bridge or a cut link, which can turn it over",
        ),
        Rule(
            "COM_OF_LOSS_T",
            lambda timeout: timeout >= ADVISED_TIMEOUT / 3,
            lambda _: ADVISED_TIMEOUT,
            "the least delay would end Offboard mode",
            blocks=True,
        ),
    )
    required = "MPC_THR_HOVER", "COM_OF_LOSS_T", "COM_OBL_RC_ACT"
    optional = "MAV_FWDEXTSP", "THR_MDL_FAC", "IMU_INTEG_RATE", "COM_SPOOLUP_TIME", "NAV_DLL_ACT", *_RATE_LIMITS

    def mode_arguments(self, mode: int) -> tuple[int, ...]:
        return mode >> 16 & 0xFF, mode >> 24

    def tuning(self, values: Values) -> Tuning:
        roll, pitch, yaw = (math.radians(values.get(name, 0)) for name in _RATE_LIMITS)
        return Tuning(values["MPC_THR_HOVER"], (roll, pitch, yaw), values.get("THR_MDL_FAC", 0.0))

    def state_period(self, values: Values, rate: float) -> float:
        estimator_rate = max(values.get("IMU_INTEG_RATE", 0), rate)
        return int(estimator_rate / rate) / estimator_rate

    def spool_time(self, values: Values) -> float:
        return values.get("COM_SPOOLUP_TIME", 1.0)

    def may_pose_as_ground_station(self, values: Values) -> bool:
        """It tells only a ground station why it will not arm. But we must not hide the loss of the real one."""
        return values.get("NAV_DLL_ACT") == 0
