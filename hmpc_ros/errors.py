"""The one exception that bad input raises, and the notes on input that is accepted."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache

_MAX_LINE = 5000  # letters


def one_line(text: str) -> str:
    """`text` with its control characters spelt out, so that what a file held cannot command the terminal."""
    if len(text) > _MAX_LINE:
        text = f"{text[: _MAX_LINE // 10]} ... {text[-_MAX_LINE // 10 :]}"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class HmpcError(Exception):
    """Bad input. The message is one line that names the cause and the fix."""

    def __str__(self) -> str:
        return one_line(super().__str__())


@cache
def note(text: str) -> None:
    """Tell the user, once."""
    print(f"note: {one_line(text)}", file=sys.stderr, flush=True)


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the nearest choice, with a leading space, or nothing."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[nearest[0]]}"?' if nearest else ""
