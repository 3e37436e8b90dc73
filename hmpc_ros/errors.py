"""The one exception that bad input raises, and the notes on input that is accepted."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache

_MAX_LINE = 5000  # letters


def one_line(text: str) -> str:
    """`text` with its control characters spelt out, so that what a file held cannot command the terminal."""
    if len(text) > _MAX_LINE:
        text = f"{text[: _MAX_LINE // 10]} ... {text[-_MAX_LINE // 10 :]}"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class HmpcError(Exception):
    """Bad input. The message is one line that names the cause and the fix. It is for people: code reads the fields."""

    def __init__(self, *message: object, settings: Iterable[str] = (), unknown: str = "", source: str = "") -> None:
        super().__init__(*message)
        self.settings = tuple(settings)  # the dotted names of those that it is about, the likeliest cause first
        self.unknown = unknown  # the name, if the fault is that no setting has it
        self.source = source  # the file that the message starts with

    def __str__(self) -> str:
        return one_line(super().__str__())


@contextmanager
def in_file(source: object) -> Iterator[None]:
    """An error in this block starts with the name of the file, if there is one."""
    try:
        yield
    except HmpcError as error:
        if source:
            error.source, error.args = str(source), (f"{source}: {error}",)
        raise


@contextmanager
def about(*settings: str) -> Iterator[None]:
    """An error in this block is put down to these settings."""
    try:
        yield
    except HmpcError as error:
        error.settings = settings
        raise


@cache
def note(text: str) -> None:
    """Tell the user, once."""
    print(f"note: {one_line(text)}", file=sys.stderr, flush=True)


def nearest(name: str, choices: Iterable[str]) -> str:
    """The choice that `name` may be a misspelling of, or nothing."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    return next((by_lower_case[match] for match in get_close_matches(name.lower(), by_lower_case, n=1)), "")


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the nearest choice, with a leading space, or nothing."""
    return f' Did you mean "{choice}"?' if (choice := nearest(name, choices)) else ""
