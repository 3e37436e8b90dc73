"""Units as headers spell them."""

import math
import re
import unicodedata
from functools import lru_cache

_DEGREE = math.pi / 180
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
_LENGTHS = {"m": 1.0, "mm": 1e-3, "cm": 1e-2, "in": 0.0254, "ft": 0.3048}
_ANGLES = {"rad": 1.0, "mrad": 1e-3, "deg": _DEGREE, "rev": math.tau}
_RATES = ("", "/s", "/s2")

TO_RADIANS = {unit + rate: factor for unit, factor in _ANGLES.items() for rate in _RATES} | {"rpm": math.tau / 60}
TO_SI = (
    TO_RADIANS
    | dict.fromkeys(SECONDS, 1.0)  # Only a time column is converted: elsewhere, `_ms` often means m/s.
    | {unit + rate: factor for unit, factor in _LENGTHS.items() for rate in _RATES}
    | {"km/h": 1 / 3.6, "g": 9.80665, "n": 1.0, "mn": 1e-3, "nm": 1.0, "v": 1.0, "mv": 1e-3, "%": 0.01, "-": 1.0}
)

_SPELLINGS = {
    "ms": r"milli(sec(ond)?)?s?|msecs?",
    "us": r"micro(sec(ond)?)?s?|[uμ]sec|μs",
    "ns": r"nano(sec(ond)?)?s?|nsecs?",
    "s": r"sec(ond)?s?",
    "s2": r"(s|sec)(\^|\*\*)?2",
    "min": r"minutes?",
    "deg": r"degs?|degrees?|°|o|grad",  # NFKC turns º, which many keyboards give for °, into o.
    "deg/s": r"dps",
    "rad": r"radians?",
    "m": r"met(er|re)s?",
    "m/s": r"mps",
    "mm": r"millimet(er|re)s?",
    "cm": r"centimet(er|re)s?",
    "n": r"newtons?",
    "v": r"volts?",
}
_BRACKETED = re.compile(r"(.+?)[\s_]*[(\[{]\s*(?:in )?([^()\[\]{}]*[^()\[\]{}\d\s][^()\[\]{}]*)[)\]}]")
_SEPARATOR = re.compile(r"\s+in\s+|\s*[,/]\s*|[_\s]+")


def known_unit(text: str) -> str | None:
    """The key in `TO_SI` of a unit as somebody wrote it."""
    text = unicodedata.normalize("NFKC", text).lower().strip(" ()[]{}")
    parts = [
        next((unit for unit, spelling in _SPELLINGS.items() if re.fullmatch(spelling, part)), part)
        for part in re.split(r"\s*/\s*|_per_|_", text)
    ]
    unit = "/".join(parts)
    return unit if unit in TO_SI else None


@lru_cache(maxsize=8192)
def split_unit(header: str) -> tuple[str, str]:
    """`Theta [deg]`, `theta (°)` and `theta_deg` as the name and "deg". The unit is "" where there is none."""
    if match := _BRACKETED.fullmatch(header[:200]):
        return match[1], known_unit(match[2]) or known_unit(re.split(r",| since | from ", match[2])[0]) or match[
            2
        ].strip()
    for separator in _SEPARATOR.finditer(header, 1):
        suffix = header[separator.end() :]
        # Without brackets these are more often an index or a word, as in `gyro_g` and `force_in`.
        if suffix.lower() not in ("in", "g", "h", "o", "min", "rev", "grad") and (unit := known_unit(suffix)):
            return header[: separator.start()], unit
    return header, ""
