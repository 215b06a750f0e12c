"""What the checks share."""

from contextlib import contextmanager
from itertools import count

from tests.inputs.reading import written

_numbers = count()


@contextmanager
def as_file(folder, name, content, **options):
    """`name` has {} for a number, since the product remembers files by their paths."""
    path = folder / name.format(next(_numbers))
    try:
        yield written(path, content, **options)
    finally:
        path.unlink()


def other_reading(read, *arguments):
    """What an independent reader makes of an input; None if it refuses."""
    try:
        return read(*arguments)
    except Exception:
        return None
