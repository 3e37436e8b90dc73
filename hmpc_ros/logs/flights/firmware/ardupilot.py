"""ArduCopter's messages, from 3.5 on."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.signal import lfilter

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.firmware.base import MAX_RATE, Firmware, Layout, centred, in_force
from hmpc_ros.logs.options import LogOptions, load_options
from hmpc_ros.logs.reader import Log, first_present
from hmpc_ros.logs.resample import Signal

_ANGLES = "Roll", "Pitch", "Yaw"
# Values of EV.Id
_ARMED, _DISARMED, _LANDED, _NOT_LANDED, _HEIGHT_RESET, _YAW_RESET = 10, 11, 18, 28, 60, 62
_HAS_VELOCITY = 1 << 1  # of the filter's status
_AROUND_RESET = 0.15  # s: more than the 0.1 s between the filter's messages
_SMOOTHING = "ACRO_RP_RATE_TC", "ACRO_RP_RATE_TC", "PILOT_Y_RATE_TC"  # s; they act in Guided mode too
_LOOP_PERIOD = 0.0025  # s
_ENOUGH_GUIDED = 10.0  # s of rates that were sent from outside, with which the rest of a flight is not needed
_LONGEST_HOLD = 0.1  # s, for which one of those counts
_ANGLE_GAIN, _LEAST_COSINE = 4.5, 0.1  # 1/s, the default of ATC_ANG_RLL_P; and the limit of the angle boost
# By FRAME_CLASS: how many arms, and how many rotors on each.
_FRAMES = {2: (6, 1), 3: (8, 1), 4: (4, 2), 5: (3, 2), 12: (6, 2), 14: (10, 1)}
_PLUS = 0  # of FRAME_TYPE


class ArduPilot(Firmware):
    origin, name = "ardupilot", "ArduPilot"
    outputs = ("rates",)  # it logs its motors ten times a second
    faster_logging = (
        "Set bits 0 (fast attitude) and 18 (fast IMU) of LOG_BITMASK, and LOG_FILE_RATEMAX to 0, and fly again."
    )
    curve_parameters = ("MOT_THST_EXPO", "MOT_SPIN_MIN", "MOT_SPIN_MAX")
    tuning = r"ATC_(RAT|ANG|ACC|ACCEL)_|MOT_THST_EXPO|MOT_SPIN_M"

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        log.set_units(dict.fromkeys(first_present(log, [f"{self._filter[0]}.{{}}"], _ANGLES), "deg"))
        log.set_units(dict.fromkeys(first_present(log, ["RATE.{}"], "RPY"), "deg/s"))

    @cached_property
    def _filter(self) -> tuple[str, str, int]:
        """The messages with the state and the status of the core that was in use for longest, and its number."""
        log, families = self.log, ("NKF", "XKF") if self.parameters.get("AHRS_EKF_TYPE") == 2 else ("XKF", "NKF")
        family = next((name for name in families if log.has(f"{name}1.PN")), families[0])
        primaries = log.column(f"{family}4.PI").tolist() if log.has(f"{family}4.PI") else []
        if core := int(max(set(primaries), key=primaries.count, default=0)):
            # Up to 4.0, a second core had messages of its own.
            for state, status in [(f"1_{core}", f"4_{core}"), *[("6", "9")] * (core == 1)]:
                if log.has(f"{family}{state}.PN"):
                    return family + state, family + status, core
        return f"{family}1", f"{family}4", 0

    def columns(self) -> LogOptions:
        log, state = self.log, self._filter[0]
        return load_options(
            position=first_present(log, [f"{state}.P{{}}"], "NED"),
            velocity=first_present(log, [f"{state}.V{{}}"], "NED"),
            euler=first_present(log, [f"{state}.{{}}"], _ANGLES),
            body_rates=self.gyro(first_present(log, ["RATE.{}"], "RPY"), first_present(log, ["IMU.Gyr{}"], "XYZ")),
            accelerometer=first_present(log, ["IMU.Acc{}"], "XYZ"),
            axes="ned",
            velocity_frame="world",
        )

    def rotor_count(self) -> int:
        return math.prod(_FRAMES.get(self.parameters.get("FRAME_CLASS", 0), (4, 1)))

    def layout(self) -> Layout | None:
        """With evenly spaced arms. No order of the motors matters behind the rate loop."""
        if (frame := _FRAMES.get(self.parameters.get("FRAME_CLASS", 0))) is None:
            return None
        arms, stacked = frame
        angles = math.tau * (np.arange(arms) + (self.parameters.get("FRAME_TYPE") != _PLUS) / 2) / arms
        places = np.column_stack([np.cos(angles), np.sin(angles)]).repeat(stacked, axis=0)
        return Layout(places, (-1.0) ** np.arange(len(places)))

    def setpoints(self) -> list[Signal]:
        return self._guided() or self._of_rate_loop()

    def _guided(self) -> list[Signal]:
        """Each SET_ATTITUDE_TARGET is logged as it comes. One with rates alone has angles of zero.

        Its rates count as they leave the limit on the angular acceleration, which would pass for a slow loop.
        """
        log, state = self.log, self._filter[0]
        names = first_present(log, ["GUIA.{}"], (*_ANGLES, "Thrust", "RollRt", "PitchRt", "YawRt"))
        if not names or not log.has(f"{state}.Roll"):
            return []
        time, (*angles, thrust) = log.times(names[0]), map(log.column, names[:4])
        usable, flying = ~np.any(angles, axis=0) & (thrust > 0), self.airborne(time)
        rates = [*map(log.column, names[4:])]
        if not any(rate[usable].any() for rate in rates):  # it was sent a level attitude
            return []
        held = np.diff(time, append=time[-1:]).clip(max=_LONGEST_HOLD)
        if held[usable if flying is None else usable & flying].sum() < _ENOUGH_GUIDED:
            return []
        if self.parameters.get("ATC_ANGLE_BOOST", 1):
            upright = np.cos(log.column(f"{state}.Roll")) * np.cos(log.column(f"{state}.Pitch"))
            thrust = thrust / np.interp(time, log.times(f"{state}.Roll"), upright).clip(_LEAST_COSINE)
        log.note("The commands are the rates that were sent in guided mode (GUIA). The rest of the flight is left out.")
        stated = self.parameters.get  # in centidegrees up to 4.6, and then in degrees
        limits = (stated(f"ATC_ACC_{axis}_MAX", stated(f"ATC_ACCEL_{axis}_MAX", 0) / 100) for axis in "RPY")
        slewed = (np.radians(_slewed(rate, held, limit)) for rate, limit in zip(rates, limits, strict=True))
        columns = (np.where(usable, each, np.nan) for each in (thrust, *slewed))
        return [replace(log.derived_signal(names[0], each), held=True) for each in columns]

    def _of_rate_loop(self) -> list[Signal]:
        """Rates that are sent turn a target attitude, and the loop is asked for them plus a gain times its error.

        So its setpoint is  sent + gain · ∫(sent − rate) dt,  which is solved here for what was sent. A low-pass on
        that is undone too.
        """
        log = self.log
        if not log.has("RATE.AOut", "RATE.RDes", "RATE.PDes", "RATE.YDes", "RATE.R", "RATE.P", "RATE.Y"):
            return []
        if not self.parameters.get("ATC_RATE_FF_ENAB", 1):
            raise HmpcError(
                f"{log.source}: was flown with ATC_RATE_FF_ENAB 0, so it does not show the response to rates that are "
                "sent. Set that to 1, and fly again."
            )
        period, columns = log.period("RATE.AOut"), [log.column("RATE.AOut")]
        for letter, axis, smoothing in zip("RPY", ("RLL", "PIT", "YAW"), _SMOOTHING, strict=True):
            wanted, rate = np.radians(log.column(f"RATE.{letter}Des")), log.column(f"RATE.{letter}")
            kept = np.exp(-period * abs(self.parameters.get(f"ATC_ANG_{axis}_P", _ANGLE_GAIN)))
            error = np.where(np.abs(wanted - rate) < MAX_RATE, wanted - rate, 0.0)  # a filter never forgets damage
            sent = wanted - lfilter([(1 - kept) / 2] * 2, [1, -kept], error)
            if (lag := self.parameters.get(smoothing, 0)) > 0 and len(sent) > 1:
                sent = sent + lag * np.gradient(sent, period)
            columns.append(sent)
        log.note("The commands are the rate loop's (RATE), less what the attitude controller added to them.")
        signals = [replace(log.derived_signal("RATE.AOut", each), held=True) for each in columns]
        return [centred(signal, _LOOP_PERIOD) for signal in signals]

    def validity(self) -> list[Signal]:
        log, (_, status, core) = self.log, self._filter
        names = first_present(log, [f"{status}.{{}}"], ("SS", "PI", "OFN", "OFE"))
        if not names:
            return []
        time, valid = log.times(names[0]), log.column(names[1]) == core
        if self.has_velocity():
            valid &= log.column(names[0]).astype(int) & _HAS_VELOCITY > 0
        if not valid.all():
            log.note(
                f"Left out {np.count_nonzero(~valid)} samples in which core {core} had no velocity or was not in use."
            )
        moved = np.any([np.diff(log.column(name)) != 0 for name in names[2:]], axis=0)
        times, events = self._events
        resets = np.append(time[1:][moved], times[np.isin(events, (_HEIGHT_RESET, _YAW_RESET))])
        if len(resets := resets[resets > time.min(initial=np.inf)]):
            log.note(f"The flight is split at {len(resets)} jumps of the estimate.")
        for reset in resets:
            valid[slice(*np.searchsorted(time, [reset - _AROUND_RESET, reset + _AROUND_RESET]))] = False
        return [log.derived_signal(names[0], np.where(valid, 0.0, np.nan))]

    def has_velocity(self) -> bool:
        name = f"{self._filter[1]}.SS"
        return not self.log.has(name) or bool((self.log.column(name).astype(int) & _HAS_VELOCITY).any())

    @cached_property
    def _events(self) -> tuple[Array, Array]:
        return self.log.events("EV.Id") if self.log.has("EV.Id") else (np.zeros(0), np.zeros(0))

    def airborne(self, time: Array) -> Array | None:
        """It takes off only while armed."""
        times, events = self._events
        said = np.isin(events, (_ARMED, _DISARMED, _LANDED, _NOT_LANDED))
        if not said.any():
            return None
        began_in_the_air = events[said][0] == _LANDED
        return in_force((times[said], events[said] == _NOT_LANDED), time, began_in_the_air) > 0


def _slewed(commands: Array, durations: Array, limit: float) -> Array:
    """The mean, while each command holds, of a value that follows it no faster than `limit`. 0 is no limit."""
    if not limit > 0:
        return commands
    means, value = commands.copy(), 0.0
    for row, (command, reach) in enumerate(zip(commands.tolist(), (limit * durations).tolist(), strict=True)):
        if reach > 0 and abs(command) < math.degrees(MAX_RATE):
            step = min(max(command - value, -reach), reach)
            means[row], value = value + step * (1 - abs(step) / reach / 2), value + step
    return means
