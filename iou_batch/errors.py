"""The failures that users see as one message and an exit status."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice


class IouBatchError(Exception):
    """A failure whose message is complete without a traceback."""

    exit_status = 1


class RunError(IouBatchError):
    """Storage or the cluster failed. Running again resumes."""


class InputError(IouBatchError):
    """The job or its data is at fault. The message says where, and what mends it."""

    exit_status = 2


class TileTooLarge(InputError):
    """A tile is past a limit. It is raised where the tile's name is not known."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    known = list(choices)
    if nearest := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"The choices are {some(known, 20)}."


def some(values: Iterable[object], limit: int = 3) -> str:
    """The first few values, quoted."""
    first = [repr(value) for value in islice(values, limit + 1)]
    return ", ".join(first[:limit] + ["..."] * (len(first) > limit))
