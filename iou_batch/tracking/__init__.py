"""Runs over time: history, gates, comparison, schedules and cleaning."""

from iou_batch.tracking.validation import validate

__all__ = ["validate"]
