"""ArduCopter's simulator, with its built-in physics: a quadrotor of 3 kg."""

import json
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from hmpc_ros.autopilot.firmware.registry import FIRMWARES
from hmpc_ros.autopilot.link.packets import mavlink
from hmpc_ros.benchmarks.autopilot.simulator import (
    LOOPBACK,
    SAMPLE_PERIOD,
    Conditions,
    Ports,
    Simulator,
    Truth,
    free_port,
)
from hmpc_ros.errors import HmpcError

_DEFAULTS = "Tools/autotest/default_params/copter.parm"  # in the source tree: the frame and the calibrations
_HOME = "-35.363261,149.165230,584,90"  # its usual airfield, facing east
_HURRY = 8  # times real time, during the warm-up
_HOVER = 0.39  # of full thrust, in its physics and its defaults
_MOCAP = {
    "VISO_TYPE": 1,  # MAVLink
    "VISO_DELAY_MS": 0,
    "SERIAL0_BAUD": 2000,  # kbit/s; it backdates each sample by its time on the wire
    "VISO_POS_M_NSE": 0.01,
    "VISO_VEL_M_NSE": 0.05,
    **{f"EK3_SRC1_{source}": 6 for source in ("POSXY", "POSZ", "VELXY", "VELZ", "YAW")},  # external navigation
}
# The best of a search on this figure-eight, within the documented ranges. The rate loop is stock, as it is for us.
_TUNED: dict[str, float] = {
    "WPNAV_ACCEL": 500,  # the default of this and the next would not let its setpoint follow the path
    "PSC_JERK_XY": 20,
    "ANGLE_MAX": 4500,
    "PSC_POSXY_P": 2,
    "PSC_VELXY_P": 6,
    "PSC_VELXY_D": 0.45,
    "PSC_VELXY_FF": 0.25,  # 1/s; it cancels this vehicle's drag
    "PSC_VELXY_FLTE": 20,
    "PSC_VELXY_FLTD": 10,
    "ATC_INPUT_TC": 0.01,
    "ATC_ANG_RLL_P": 11,
    "ATC_ANG_PIT_P": 11,
    "ATC_ACCEL_R_MAX": 180_000,
    "ATC_ACCEL_P_MAX": 180_000,
}


class ArduPilot(Simulator):
    name = "ardupilot"
    firmware = FIRMWARES[mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA]
    program = "bin/arducopter"
    log_pattern = "logs/*.BIN"
    warm_up, speed_parameter = 42.0, "SIM_SPEEDUP"
    truth_message = mavlink.MAVLINK_MSG_ID_SIM_STATE
    clock_message, clock_period = mavlink.MAVLINK_MSG_ID_SYSTEM_TIME, SAMPLE_PERIOD  # equal periods go out together
    earth_radius = 6_378_100.0
    mocap_frame = mavlink.MAV_FRAME_LOCAL_FRD
    pilot_mode = 5  # Loiter
    needs_takeoff_command = True
    setpoint_age = 0.005  # two steps on the way; it carries each setpoint forward by itself
    tuned: ClassVar = {"stock": _TUNED, "mocap": _TUNED}

    def prepare(self, folder: Path, ports: Ports, conditions: Conditions) -> list[list[str]]:
        parameters: dict[str, float] = {**_MOCAP} if conditions.mocap else {}
        model = "+"
        if conditions.wind:
            # Type 1 blows at full speed down to the ground.
            parameters |= {"SIM_WIND_SPD": conditions.wind, "SIM_WIND_DIR": 0, "SIM_WIND_T": 1}
        if conditions.quadratic:
            (folder / "frame.json").write_text(json.dumps({"propExpo": 1.0, "hoverThrOut": _HOVER**2}))
            model, parameters["MOT_THST_EXPO"] = "+:frame.json", 0
        parameters |= conditions.parameters
        (folder / "bench.parm").write_text("".join(f"{name} {value}\n" for name, value in parameters.items()))
        options = {
            "model": model,
            "home": _HOME,
            "speedup": _HURRY,
            "defaults": f"{self._defaults()},bench.parm",
            "rc-in-port": free_port(),
            "serial0": f"udpclient:{LOOPBACK}:{ports.station}",
            "serial1": f"udpclient:{LOOPBACK}:{ports.companion}",
            "serial2": "none",  # it would listen on every interface
        }
        return [[str(self.build / self.program), *(f"--{name}={value}" for name, value in options.items())]]

    def read_truth(self, message: Any) -> Truth:
        velocity = np.array([message.vn, message.ve, message.vd])
        attitude = np.array([message.q1, message.q2, message.q3, message.q4])
        return Truth(message.lat_int * 1e-7, message.lon_int * 1e-7, message.alt, velocity, attitude)

    def _defaults(self) -> Path:
        for folder in (self.build, *self.build.parents):
            for file in (folder / _DEFAULTS, folder / Path(_DEFAULTS).name):
                if file.is_file():
                    return file
        raise HmpcError(f"{self.build}: is outside ArduPilot's source tree. Copy its {_DEFAULTS} into that folder.")
