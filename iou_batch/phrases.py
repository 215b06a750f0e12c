"""Small pieces of sentences, for messages, summaries and pages."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

_NUMBER, _DIGITS = re.compile(r"-?[0-9]+(\.[0-9]+)?"), re.compile("[0-9]+")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    known = list(choices)
    if nearest := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"The choices are {some(known, 20)}."


def some(values: Iterable[object], limit: int = 3) -> str:
    """The first few values, quoted."""
    first = [repr(value) for value in islice(values, limit + 1)]
    return ", ".join([*first[:limit], "..."] if len(first) > limit else first)


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or f'{one}s'}"


def numbers_first(name: str) -> tuple[bool, int, str]:
    """The order in which classes are stored: 2 before 10, and both before any word."""
    return (False, len(name), name) if name.isdigit() else (True, 0, name)


def natural_order(name: str | None) -> tuple[int, float, str]:
    """The order in which people are shown names: numbers, then "zone 2" before "Zone 10", then
    the missing one."""
    if name is None:
        return 2, 0, ""
    if _NUMBER.fullmatch(name):
        return 0, float(name), name
    return 1, 0, _DIGITS.sub(lambda digits: digits[0].zfill(20), name.casefold())
