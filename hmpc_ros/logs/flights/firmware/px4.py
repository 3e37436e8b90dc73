"""PX4's topics. The names of older releases come after those of the present one."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.logs.flights.firmware.base import Firmware, Layout, centred, in_force
from hmpc_ros.logs.options import LogOptions, load_options
from hmpc_ros.logs.reader import first_present
from hmpc_ros.logs.resample import Signal

_FIRST_MOTOR = 101  # the output function "Motor 1"
_HIGH_RATE = 1 << 4  # of SDLOG_PROFILE
_THINNED = 0.018  # s. Without that bit, the logger keeps a command every 20 ms at most.
_LOOP_PERIOD = 0.004  # s between the commands of PX4's own controllers, roughly
_ARMED = 2  # of vehicle_status.arming_state
_ON_WINGS = 4  # of vtol_vehicle_status.vehicle_vtol_state
_STOPS = "manual_lockdown", "force_failsafe", "kill", "termination"  # of the motors, by old and by new names
_MAX_MOTORS = 12
_ROTORS_OF_TYPE = {13: 6, 14: 8, 15: 3, 29: 12, 35: 10}  # by MAV_TYPE
_DSHOT_RANGE = 1, 1999


class Px4(Firmware):
    origin, name = "px4", "PX4"
    outputs = ("forces", "rates")
    faster_logging = "Set bit 4 (high rate) of SDLOG_PROFILE, as in 17, reboot, and fly again."
    curve_parameters = ("THR_MDL_FAC",)
    tuning = r"MC_(ROLL|PITCH|YAW)RATE_|THR_MDL_FAC"

    def columns(self) -> LogOptions:
        log = self.log
        gyros = (
            first_present(log, ["vehicle_angular_velocity.xyz[{}]"], "012"),
            first_present(log, ["vehicle_attitude.{}speed"], ("roll", "pitch", "yaw")),  # up to v1.9
            first_present(log, ["sensor_combined.gyro_rad[{}]"], "012"),
        )
        values: dict[str, Any] = {
            "position": first_present(log, ["vehicle_local_position.{}"], "xyz"),
            "velocity": first_present(log, ["vehicle_local_position.v{}"], "xyz"),
            "quaternion": first_present(log, ["vehicle_attitude.q[{}]"], "0123"),
            "body_rates": self.gyro(*gyros),
            "accelerometer": first_present(log, ["sensor_combined.accelerometer_m_s2[{}]"], "012"),
            "voltage": "battery_status.voltage_v" if log.has("battery_status.voltage_v") else None,
        }
        return load_options("px4", **values | ({} if log.options.commands else self._rotor_commands()))

    def _rotor_commands(self) -> dict[str, Any]:
        log, parameters, count = self.log, self.parameters, self.rotor_count()
        if motors := first_present(log, ["actuator_motors.control[{}]"], [*map(str, range(count))]):
            further = f"actuator_motors.control[{count}]"
            if log.has(further) and (log.column(further) > 0).any():
                log.note(f"The vehicle drives more than {count} motors, and only the first {count} are read.")
            return {"commands": motors, "command_kind": "normalised", "command_range": (0, 1)}
        functions = {parameters.get(f"PWM_MAIN_FUNC{pin}"): pin for pin in range(1, 17)}
        pins = [functions[motor] for motor in range(_FIRST_MOTOR, _FIRST_MOTOR + count) if motor in functions]
        if len(pins) != count:
            lift_motors = str(parameters.get("VT_MOT_ID", 0))  # a VTOL's, one digit each
            are_named = len(lift_motors) == count and re.fullmatch(r"[1-9]+", lift_motors)
            pins = [*map(int, lift_motors)] if are_named else [*range(1, count + 1)]
        banks = ([f"{topic}.output[{pin - 1}]" for pin in pins] for topic in ("actuator_outputs", "actuator_outputs_1"))
        logged = (names for names in banks if log.has(*names))
        outputs = max(logged, key=lambda names: all(np.diff(log.column(name)).any() for name in names), default=None)
        if not outputs:
            return {}

        def limit(end: str, usual: int) -> float:
            stated = (parameters.get(name, 0) for name in (f"PWM_MAIN_{end}{pins[0]}", f"PWM_{end}"))
            return next((value for value in stated if value > 0), usual)

        limits = limit("MIN", 1000), limit("MAX", 2000)  # µs
        protocol, limits = ("DShot", _DSHOT_RANGE) if parameters.get("DSHOT_CONFIG", 0) > 0 else ("PWM", limits)
        log.note(f"The motors are taken to be {', '.join(outputs)}, with {protocol} from {limits[0]} to {limits[1]}.")
        return {"commands": outputs, "command_kind": "normalised", "command_range": limits}

    def rotor_count(self) -> int:
        """Those that run for most of the flight, which a VTOL's pusher does not."""
        log = self.log
        motors = [name for index in range(_MAX_MOTORS) if log.has(name := f"actuator_motors.control[{index}]")]
        if not motors:
            return _ROTORS_OF_TYPE.get(self.parameters.get("MAV_TYPE", 0), 4)
        flying = self.airborne(log.times(motors[0]))
        running = np.array([log.column(name) > 0 for name in motors])[:, slice(None) if flying is None else flying]
        times = running.sum(axis=1)
        return int(np.count_nonzero(times > times.max() / 2)) or 4

    def layout(self) -> Layout | None:
        """The allocator's geometry is forward-right-down, and a positive KM is a rotor that turns anticlockwise."""
        names = [f"CA_ROTOR{rotor}_{name}" for rotor in range(self.rotor_count()) for name in ("PX", "PY", "KM")]
        table = np.reshape([self.parameters.get(name, np.nan) for name in names], (-1, 3)).astype(float)
        return Layout(table[:, :2] * [1, -1], -np.sign(table[:, 2])) if np.isfinite(table).all() else None

    def rotor_command(self, signal: Signal) -> Signal:
        keeps_all = int(self.parameters.get("SDLOG_PROFILE", _HIGH_RATE)) & _HIGH_RATE
        is_thinned = not keeps_all and len(signal.time) > 1 and np.median(np.diff(signal.time)) > _THINNED
        return centred(signal, _LOOP_PERIOD) if is_thinned else signal

    def setpoints(self) -> list[Signal]:
        log = self.log
        rates = first_present(log, ["vehicle_rates_setpoint.{}"], ("roll", "pitch", "yaw"))
        named = first_present(log, ["vehicle_rates_setpoint.{}"], ["thrust_body[2]"], ["thrust"])  # up to v1.8
        if not (rates and named):
            return []
        thrust = log.column(named[0]) * (-1 if named[0].endswith("]") else 1)
        if not (thrust > 0).any():  # On wings, there is no thrust along z.
            return []
        columns = [np.where(thrust > 0, thrust, np.nan), *map(log.column, rates)]
        return [self.rotor_command(replace(log.derived_signal(named[0], each), held=True)) for each in columns]

    def validity(self) -> list[Signal]:
        log, signals, doubted, reset = self.log, [], [], []
        for name in log.names:
            field = name.partition(".")[2]
            if re.fullmatch(r"vehicle_local_position\.(v_)?(xy|z)_valid", name):
                valid = log.column(name) > 0
                if not valid.any():
                    log.note(f"PX4 never sets {field}, so that part of the state is not to be trusted.")
                elif not valid.all():
                    doubted.append(field)
                    signals.append(log.derived_signal(name, np.where(valid, 0.0, np.nan)))
            elif re.fullmatch(r"vehicle_(local_position|attitude)\.(?!dist_bottom)\w+_reset_counter", name):
                counter = log.signal(name, held=True)
                if (jumps := np.diff(counter.values) != 0).any():
                    reset.append(field.removesuffix("_reset_counter"))
                    signals.append(replace(counter, gaps=counter.gaps | jumps))
        if doubted:
            log.note(f"Left out the samples for which PX4 does not set {', '.join(doubted)}.")
        if reset:
            log.note(f"The flight is split where PX4 resets its estimate of {', '.join(reset)}.")
        return signals

    def has_velocity(self) -> bool:
        flag = "vehicle_local_position.v_xy_valid"
        return not self.log.has(flag) or bool((self.log.column(flag) > 0).any())

    def airborne(self, time: Array) -> Array | None:
        def flag(name: str, usual: float, before: float) -> Array:
            return in_force(self.log.events(name), time, before) if self.log.has(name) else np.full(len(time), usual)

        if not self.log.has("vehicle_land_detected.landed"):
            return None
        flying = (
            (flag("vehicle_land_detected.landed", 1, 1) == 0)
            & (flag("vehicle_status.in_transition_mode", 0, 0) == 0)
            & (flag("vtol_vehicle_status.vehicle_vtol_state", 0, 0) != _ON_WINGS)
            & (flag("vtol_vehicle_status.vtol_in_rw_mode", 1, 1) > 0)  # older releases
            & (flag("vehicle_status.is_rotary_wing", 1, 1) > 0)  # up to v1.9
        )
        is_armed = (flag("actuator_armed.armed", 1, 1) > 0) & (
            flag("vehicle_status.arming_state", _ARMED, _ARMED) == _ARMED
        )
        stopped = [flag(f"actuator_armed.{name}", 0, 0) > 0 for name in _STOPS]
        return flying & is_armed & ~np.any(stopped, axis=0)
