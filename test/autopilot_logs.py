"""Simulated flights as PX4 and ArduPilot would log them."""

import numpy as np
from log_samples import write_dataflash, write_ulog
from scipy.spatial.transform import Rotation

WORLD_TO_NED, BODY_TO_FRD = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1.0]]), np.diag([1, -1, -1.0])
ANGLE_GAIN = 6.0  # 1/s


class Sensed:
    """North-east-down and forward-right-down."""

    def __init__(self, time, states):
        rotation = Rotation.from_quat(np.roll(states[:, 3:7], -1, axis=1))
        velocity = rotation.apply(states[:, 7:10])
        force = rotation.apply(np.gradient(velocity, time, axis=0) + np.array([0, 0, 9.81]), inverse=True)
        self.position, self.velocity = states[:, :3] @ WORLD_TO_NED, velocity @ WORLD_TO_NED
        self.rotation = Rotation.from_matrix(WORLD_TO_NED @ rotation.as_matrix() @ BODY_TO_FRD)
        self.rates = states[:, 10:] @ BODY_TO_FRD
        self.accelerometer = force @ BODY_TO_FRD + [0.2, -0.1, 0.3]  # with a bias


def named(names, *values):
    return dict(zip(names.split(), np.column_stack(values).T, strict=True))


def px4_topics(time, states, motors=None, setpoints=None):
    sensed = Sensed(time, states)
    topics = {
        "vehicle_local_position": named("x y z vx vy vz", sensed.position, sensed.velocity),
        "vehicle_attitude": {"q": np.roll(sensed.rotation.as_quat(), 1, axis=1)},
        "vehicle_angular_velocity": {"xyz": sensed.rates},
        "sensor_combined": {"accelerometer_m_s2": sensed.accelerometer},
        "vehicle_land_detected": {"landed": 0 * time},
    }
    if motors is not None:
        topics["actuator_motors"] = {"control": motors}
    if setpoints is not None:
        topics["vehicle_rates_setpoint"] = named("roll pitch yaw", setpoints[:, 1:] @ BODY_TO_FRD)
        topics["vehicle_rates_setpoint"]["thrust_body"] = np.outer(setpoints[:, 0], [0, 0, -1])
    return topics


def write_px4(path, time, topics, **every):
    """With the position at a tenth of the rate, as on hardware."""
    return write_ulog(path, time, topics, {"vehicle_local_position": 10, "vehicle_attitude": 5} | every)


def events(time, at):
    """`at` maps a time to the number of an event."""
    ids = np.full(len(time), np.nan)
    ids[np.searchsorted(time, list(at))] = list(at.values())
    return {"Id": ids}


def ardupilot_messages(time, states, setpoints, guided):
    sensed, sent = Sensed(time, states), setpoints[:, 1:] @ BODY_TO_FRD
    euler, error = sensed.rotation.as_euler("xyz", degrees=True), sent - sensed.rates
    wanted = sent + ANGLE_GAIN * (np.cumsum(error, axis=0) - error / 2) * (time[1] - time[0])
    messages = {
        "XKF1": named(
            "Roll Pitch Yaw VN VE VD PN PE PD", euler[:, :2], euler[:, 2] % 360, sensed.velocity, sensed.position
        ),
        "XKF4": named("SS PI OFN OFE", np.tile([3, 0, 0, 0], (len(time), 1))),
        "IMU": named("GyrX GyrY GyrZ AccX AccY AccZ", sensed.rates, sensed.accelerometer),
        "RATE": named("RDes PDes YDes R P Y AOut", np.degrees(wanted), np.degrees(sensed.rates), setpoints[:, 0]),
        "EV": events(time, {0: 28}),
    }
    if guided:
        unboosted = setpoints[:, 0] * sensed.rotation.as_matrix()[:, 2, 2]
        messages["GUIA"] = named("Roll Pitch Yaw RollRt PitchRt YawRt Thrust", 0 * sent, np.degrees(sent), unboosted)
    return messages


def write_ardupilot(path, time, messages, parameters=None, **every):
    gains = {f"ATC_ANG_{axis}_P": ANGLE_GAIN for axis in ("RLL", "PIT", "YAW")}
    return write_dataflash(path, time, messages, {"XKF1": 4, "XKF4": 4} | every, gains | (parameters or {}))
