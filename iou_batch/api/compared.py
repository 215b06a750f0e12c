"""What `compare` gives."""

import os

from iou_batch.tracking.comparison import Comparison
from iou_batch.tracking.leaderboard import Leaderboard


class RankedRuns(Leaderboard):
    """`ranking` is an Arrow table with a row a run, and `verdict` is one sentence."""

    def report(self, to: str | os.PathLike[str] = ".") -> str:
        """Write the comparison as one HTML file, by default in the current folder. Gives its
        path."""
        from iou_batch.pages.comparison import write_comparison

        return write_comparison(self, to)

    def markdown(self, top: int = 5) -> str:
        """For a CI summary. Of two runs, it lists the `top` tiles each way."""
        from iou_batch.pages.markdown import comparison_markdown

        return comparison_markdown(self, top)


class TwoRuns(RankedRuns, Comparison):
    """It also has the Arrow tables `changes` and `tiles`, and the run ids `a` and `b`."""
