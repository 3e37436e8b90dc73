"""PX4's simulator, with its built-in SIH physics: a quadrotor of 1 kg."""

import fcntl
import os
import socket
import sys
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

STEP = 0.004  # s, of its simulation
_MOCAP = {
    "EKF2_GPS_CTRL": 0,
    "EKF2_BARO_CTRL": 0,
    "EKF2_RNG_CTRL": 0,
    "EKF2_MAG_TYPE": 5,  # none
    "EKF2_HGT_REF": 3,  # vision
    "EKF2_EV_CTRL": 15,  # position, height, velocity and heading
    "EKF2_EV_NOISE_MD": 1,  # the noise is that of the next three
    "EKF2_EVP_NOISE": 0.01,
    "EKF2_EVV_NOISE": 0.01,
    "EKF2_EVA_NOISE": 0.05,
    # SIH's inertial sensors are very noisy, so they are trusted little, and for as short a time as can be.
    "EKF2_ACC_NOISE": 1.0,
    "EKF2_GYR_NOISE": 0.08,
    "EKF2_TAU_POS": 0.1,
    "EKF2_TAU_VEL": 0.1,
    "EKF2_DELAY_MAX": 40,
    **{f"EKF2_{sensor}_DELAY": 0 for sensor in ("ASP", "OF", "RNG", "AVEL")},
}
# The best of a search on this figure-eight, within the documented ranges. The rate loop is stock, as it is for us.
_TUNED: dict[str, float] = {
    "MPC_XY_P": 2,
    "MPC_XY_VEL_P_ACC": 5,
    "MPC_XY_VEL_I_ACC": 20,
    "MPC_XY_VEL_D_ACC": 0.1,
    "MPC_Z_P": 1.5,
    "MPC_Z_VEL_P_ACC": 9,
    "MPC_Z_VEL_I_ACC": 3,
    "MC_ROLL_P": 12,
    "MC_PITCH_P": 12,
}
# With an integral gain of 48 it is unstable.
_TUNED_FOR_MOCAP = _TUNED | {"MPC_XY_VEL_I_ACC": 38, "MPC_XY_VEL_D_ACC": 0.3, "MPC_VELD_LP": 15}
_BYTES_A_SECOND = 4_000_000  # as in PX4's own start-up script
_INSTANCES = range(100, 200)  # clear of those that people use; the system id is one more
# The script would stretch the failsafes' timeouts by the speed.
_START = "unset PX4_SIM_SPEED_FACTOR\n. etc/init.d-posix/rcS\n"


class Px4(Simulator):
    name = "px4"
    firmware = FIRMWARES[mavlink.MAV_AUTOPILOT_PX4]
    program = "bin/px4"
    log_pattern = "log/*/*.ulg"
    warm_up = 10.0
    truth_message = mavlink.MAVLINK_MSG_ID_HIL_STATE_QUATERNION
    clock_message, clock_period = mavlink.MAVLINK_MSG_ID_TIMESYNC, STEP  # its streams each keep their own phase
    earth_radius = 6_371_000.0
    mocap_frame = mavlink.MAV_FRAME_LOCAL_NED
    pilot_mode = 3 << 16  # Position
    needs_takeoff_command = False
    setpoint_age = (SAMPLE_PERIOD + STEP) / 2
    tuned: ClassVar = {"stock": _TUNED, "mocap": _TUNED_FOR_MOCAP}

    def prepare(self, folder: Path, ports: Ports, conditions: Conditions) -> list[list[str]]:
        parameters = {**(_MOCAP if conditions.mocap else {}), **conditions.parameters}
        lines, commands = [f"param set {name} {value}" for name, value in parameters.items()], []
        if conditions.wind or conditions.quadratic:  # SIH has neither
            port = free_port(socket.SOCK_STREAM)
            physics = [port, conditions.wind, 2 if conditions.quadratic else 1, conditions.speed]
            python = ["env", f"PYTHONPATH={os.pathsep.join(map(os.path.abspath, sys.path))}", sys.executable]
            commands.append([*python, "-m", f"{__name__}_physics", *map(str, physics)])
            lines += ["param set-default IMU_INTEG_RATE 250", f"simulator_mavlink start -t {LOOPBACK} {port}"]
            lines += [f"sensor_{sensor}_sim start" for sensor in ("baro", "gps", "mag")]
        else:
            lines.append(". etc/init.d-posix/px4-rc.simulator")
        # The start-up script looks for these two on the PATH, before its own.
        (folder / "px4-rc.simulator").write_text("\n".join([*lines, ""]))
        (folder / "px4-rc.mavlink").write_text(
            f"mavlink start -x -u {free_port()} -r {_BYTES_A_SECOND} -m onboard -o {ports.companion}\n"
            f"mavlink start -x -u {(local := free_port())} -r {_BYTES_A_SECOND} -m custom -o {ports.station}\n"
            f"mavlink stream -u {local} -s HEARTBEAT -r {1 / SAMPLE_PERIOD}\n"  # it refuses this over MAVLink
        )
        (folder / "start").write_text(_START)
        environment = {
            "PATH": f"{folder}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "PX4_SIM_MODEL": "sihsim_quadx",
            "PX4_SIM_SPEED_FACTOR": conditions.speed,
        }
        assignments = [f"{name}={value}" for name, value in environment.items()]
        arguments = ["-d", "-i", str(_free_instance()), "-s", "start", "-w", ".", str(self.build / "etc")]
        return [*commands, ["env", *assignments, str(self.build / self.program), *arguments]]

    def read_truth(self, message: Any) -> Truth:
        # PX4 rounds towards zero, and SIH's home is north-east of zero.
        latitude, longitude = (np.array([message.lat, message.lon]) + 0.5) * 1e-7
        velocity = np.array([message.vx, message.vy, message.vz]) / 100
        return Truth(latitude, longitude, message.alt / 1000, velocity, np.array(message.attitude_quaternion))


def _free_instance() -> int:
    """PX4 allows one process for each instance on a machine, and holds a lock file for as long as it runs."""
    first = os.getpid() % len(_INSTANCES)  # so that benchmarks that start together differ
    for instance in (*_INSTANCES[first:], *_INSTANCES[:first]):
        try:
            with Path(f"/tmp/px4_lock-{instance}").open("r+") as lock:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except FileNotFoundError:
            pass
        except OSError:
            continue
        return instance
    raise HmpcError("Every instance of PX4 is in use. End some of its simulators.")
