"""What auto() found in one series, in plain words."""

from collections.abc import Callable, Iterator

import numpy as np

from posterity.models.auto.curves import Normal, Past, label
from posterity.runtime.compiled import Floats, Ints

_NAMES = {"day": "daily season", "week": "weekly season", "year": "yearly season"}
_VERDICTS = ["keep their size whatever the level", "grow with the level, but more slowly", "grow with the level"]
_SCALES = ["the values", "their square roots", "their logs"]
_LISTED = 5  # the most times that a sentence lists
_CLEAR = 2.0  # standard deviations


def level_and_seasons(past: Past) -> Iterator[str]:
    """As they are at the last value."""
    last = int(np.searchsorted(past.steps, np.flatnonzero(~np.isnan(past.z))[-1]))
    since = max(last - past.candidates.window, 0)
    parts = past.parts({}, since)
    level = _until(parts["level"], last - since)
    back = min(last - since, round(max([10, *(season.period for season in past.candidates.moving)])))
    before, now = past.in_units(level.mean[[-1 - back, -1]])
    change, doubt = level.mean[-1] - level.mean[-1 - back], level.variance[-1] + level.variance[-1 - back]
    course = f"{'up' if change > 0 else 'down'} from {_figure(before)}"
    course = course if change**2 > _CLEAR**2 * doubt else "with no clear change"
    yield f"The level is {_figure(now)}, {course} over the last {back} steps."

    for season in past.candidates.shape.seasons:
        name = _NAMES.get(season.name, f"season of {season.name} steps")
        fixed = season in past.candidates.fixed  # and so too long for the window
        part = _until(past.fixed_season(season), last) if fixed else _until(parts[label(season)], last - since)
        mean, variance = (each[-int(np.ceil(season.period)) :] for each in part)
        if (mean**2).mean() > _CLEAR * variance.mean():
            low, high = past.in_units(level.mean[-1] + np.array([mean.min(), mean.max()]))
            yield f"There is a {name}, of about {_figure(high - low)} from trough to peak."
        else:
            yield f"No clear {name} was found, so it counts for little."
    if not past.candidates.shape.seasons:
        yield "No season was found, or the history is too short for one. auto(period=12) would give it a period."


def transforms(weights: Floats) -> str:
    """How changes scale, from the weights (3,) of the powers."""
    shares = (f"{weight:.0%} on {name}" for weight, name in zip(weights, _SCALES, strict=True) if weight >= 0.005)
    verdict = _VERDICTS[weights.argmax()] if weights.max() > 0.6 else "may or may not grow with the level"
    return f"Changes {verdict}: the forecast rests {', '.join(shares)}."


def departures(aside: Ints, jumps: Ints, time_of: Callable[[Ints], list[str]]) -> Iterator[str]:
    """Name the rows that were set aside, and those where the level jumped."""
    for rows, opening in (aside, "Set aside as wild values or passing shocks:"), (jumps, "The level jumped at"):
        if len(rows):
            runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
            named = [" to ".join(time_of(np.unique(run[[0, -1]]))) for run in runs[-_LISTED:]]
            more = f", and {len(runs) - _LISTED:,} earlier" if len(runs) > _LISTED else ""
            yield f"{opening} {', '.join(named)}{more}."


def _until(part: Normal, last: int) -> Normal:
    return Normal(part.mean[: last + 1], part.variance[: last + 1])


def _figure(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"
