"""The names of errors, the scores to lead with, and how numbers are written."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from iou_batch.job.rules import Rules, rules_in_words
from iou_batch.metrics.metric import Shown
from iou_batch.metrics.registry import SCORES, scores_shown

DASH, MINUS = "\N{EN DASH}", "\N{MINUS SIGN}"
ERRORS = {
    "poor_outline": ("Poor outline", "In the right place, but overlapping too little to match."),
    "wrong_class": ("Wrong class", "A good outline with another class's name."),
    "duplicate": ("Duplicate", "A second prediction of a truth that is already matched."),
    "merged": ("Merged", "Several truths predicted as one."),
    "split": ("Split", "One truth predicted as several."),
    "nothing_there": ("Nothing there", "A prediction where there is no truth."),
    "missed": ("Missed outright", "A truth where there is no prediction."),
}
MOST_IN_A_HEADLINE = 6


def title_of(score: str) -> str:
    return SCORES[score].title if score in SCORES else score.replace("_", " ").capitalize()


def number(value: Any) -> str:
    """A score has three places, and a count has commas."""
    if value is None or math.isnan(value):
        return DASH
    return (f"{value:,}" if isinstance(value, int) else f"{value:z,.3f}").replace("-", MINUS)


def signed(value: Any) -> str:
    return f"+{number(value)}" if value is not None and round(value, 3) > 0 else number(value)


def length_unit(rules: Rules) -> str:
    return "px" if rules.area_unit == "pixels" else "m"


def round_length(longest: float) -> tuple[float, str]:
    """For a scale bar: a round number of metres, no more than `longest`, and its label."""
    power = 10.0 ** math.floor(math.log10(longest))
    metres = max((n * power for n in (2, 5) if n * power <= longest), default=power)
    return metres, f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m"


def place_in_words(lon: float, lat: float, places: int) -> str:
    lon = (lon + 180) % 360 - 180
    return f"{abs(lat):.{places}f}° {'NS'[lat < 0]}, {abs(lon):.{places}f}° {'EW'[lon < 0]}"


def rules_in_sentences(rules: Rules) -> str:
    return " ".join(each.sentence for each in rules_in_words(rules))


def headline(overall: Mapping[str, Any], classes: int, first: Sequence[str] = ()) -> list[str]:
    """The few scores to lead with, of those that the run has."""
    names = [
        name
        for name in scores_shown(Shown.TABLES)
        if SCORES[name].is_goal and overall.get(name) is not None
        if classes > 1 or not SCORES[name].class_mean_of
    ]
    first = [name for name in first if overall.get(name) is not None and name in SCORES]
    names = list(dict.fromkeys([*first, *names]))
    chosen = sorted(names, key=lambda n: (n not in first, SCORES[n].shown))[:MOST_IN_A_HEADLINE]
    return [name for name in names if name in chosen]
