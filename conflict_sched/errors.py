"""The errors that users are meant to read. The command line prints them without a traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class InputError(ValueError):
    """A file, key or value that cannot be used. The message names it and says what to change."""


class RunError(RuntimeError):
    """A run that could not go on, such as one that lost its Ray cluster or whose policy raised."""


def printable(text: str) -> str:
    """The text with its control characters spelt out, but for tabs and line ends.

    So are the codes that UTF-8 or XML cannot hold, such as those of a file's undecodable name.
    """
    unprintable = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
    return re.sub(unprintable, lambda found: repr(found[0])[1:-1], text)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that points from a mistyped word to the nearest known one, or to all of them."""
    names = list(known)
    nearest = get_close_matches(word.lower(), names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."


def whole_number(name: str, value: object, least: int, most: int) -> int:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(
            f"{name} should be a whole number from {least:,} to {most:,}, not {value!r}."
        )
    return int(value)


def check_version(found: object, readable: int, file: object) -> None:
    """Refuse a stored file whose format this release does not know."""
    if found != readable:
        raise InputError(
            f"{file} has format version {found!r}, and this release reads version {readable}. "
            "If it is newer, upgrade conflict_sched."
        )
