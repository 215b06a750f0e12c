"""The failures that users see as one message and an exit status."""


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
