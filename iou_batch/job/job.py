"""The job: its settings, and the ways to make one."""

import os
from collections.abc import Mapping
from typing import Any

from iou_batch.job.loading import build_settings, load_settings
from iou_batch.job.settings import Settings


class Job(Settings, frozen=True):
    """A job file's settings. Make one with `Job.load` or `Job.from_dict`."""

    # The keys of the file's inputs and gates that were set to something else. Its run is an
    # experiment.
    overridden: tuple[str, ...] = ()

    @staticmethod
    def load(path: str | os.PathLike[str], set: Mapping[str, Any] | None = None) -> "Job":
        """Read a job file. `set` overrides its keys, as in `{"scoring.stencil": "exact"}`."""
        return load_settings(Job, path, set or {})

    @staticmethod
    def from_dict(settings: Mapping[str, Any], set: Mapping[str, Any] | None = None) -> "Job":
        """A job from a job file's tables. Relative paths start at the current folder."""
        return build_settings(Job, settings, set or {}, os.getcwd())
