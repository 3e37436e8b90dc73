"""What a log was too slow to show."""

from collections.abc import Iterator

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.reader import LoggedFlight

_LEAST, _ENOUGH = 18.0, 45.0  # Hz of the commands and the gyro: for any response at all, and for a sharp one
_USABLE = 0.25  # of a signal's rate. Above that, interpolation flattens it.


def response_band(flight: LoggedFlight) -> float:
    """Hz below which the commands and the turning are known. 0, if an autopilot's log shows no response at all."""
    if flight.sampling is None:
        return float("inf")
    slowest = min(flight.sampling.commands, flight.sampling.gyro)
    return _USABLE * slowest if slowest >= _LEAST else 0.0


def force_band(flight: LoggedFlight) -> float:
    """Hz below which the commands and the linear accelerations are known."""
    if (rates := flight.sampling) is None:
        return float("inf")
    return _USABLE * min(rates.commands, max(rates.velocity, rates.accelerometer) or rates.commands)


def refusal_of(flight: LoggedFlight) -> HmpcError | None:
    """Why a fit of it would be an invention, if it would."""
    if (rates := flight.sampling) is None:
        return None
    if not rates.velocity:
        return HmpcError(
            f"{flight.source}: has no estimate of the horizontal velocity, so the forces cannot be fitted. "
            "Fly with GNSS, optical flow or motion capture."
        )
    if not flight.sends_rates and not response_band(flight):
        return HmpcError(f"{flight.source}: {_slow(flight, _LEAST)}, too slowly to fit the rotors. {rates.remedy}")
    return None


def sampling_warnings(flight: LoggedFlight) -> Iterator[str]:
    if (rates := flight.sampling) is None:
        if flight.period > 1 / _LEAST:
            yield f"{flight.source}: at {1 / flight.period:.0f} Hz, the delay and the lag are guesses. Log at 50 Hz."
        return
    if not response_band(flight):
        lost = "the rate response, the delay, the lag or the bend of the thrust"
        yield f"{flight.source}: {_slow(flight, _LEAST)}, too slowly to fit {lost}. {rates.remedy}"
    elif slow := _slow(flight, _ENOUGH):
        yield f"{flight.source}: {slow}, so the delay and the lag are rough. {rates.remedy}"
    if (fastest := max(rates.velocity, rates.accelerometer)) < _LEAST:
        yield (
            f"{flight.source}: logs the velocity at {rates.velocity:.0f} Hz and no faster accelerometer, so forces "
            f"are fitted only below {_USABLE * fastest:.2g} Hz. {rates.remedy}"
        )


def _slow(flight: LoggedFlight, needed: float) -> str:
    assert flight.sampling
    rates = {"setpoints" if flight.sends_rates else "motors": flight.sampling.commands, "gyro": flight.sampling.gyro}
    slow = [f"the {name} at {rate:.0f} Hz" for name, rate in rates.items() if rate < needed]
    return f"logs {' and '.join(slow)}" if slow else ""
