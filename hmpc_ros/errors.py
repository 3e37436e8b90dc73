"""The one exception that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class HmpcError(Exception):
    """Bad input. The message is one line that names the cause and the fix."""


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the nearest choice, with a leading space, or nothing."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[nearest[0]]}"?' if nearest else ""
