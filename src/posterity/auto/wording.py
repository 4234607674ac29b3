"""What auto() found in one series, in plain words."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from posterity.auto.curves import Normal, Past, label
from posterity.core.compiled import Floats, Ints

_ADJECTIVES = {"day": "daily season", "week": "weekly season", "year": "yearly season"}
_NAMED = 5  # the most shocks that a sentence lists
_CLEAR = 2.0  # standard deviations


def sentences(past: Past, spans: Mapping[str, slice], rows: int) -> Iterator[str]:
    """The level and the seasons, as they lately are in a history of this many rows."""
    last = int(np.searchsorted(past.steps, np.flatnonzero(~np.isnan(past.z))[-1]))
    since = max(min(last, rows) - past.candidates.window, 0)
    _, parts = past.parts(spans, since)
    parts = {
        name: Normal(part.mean[: last + 1 - since], part.variance[: last + 1 - since]) for name, part in parts.items()
    }
    level = parts["level"]
    periods = [season.period for season in past.candidates.moving]
    back = int(min(len(level.mean) - 1, max(*periods, 10) if periods else 10))
    before, now = past.in_units(level.mean[[-1 - back, -1]])
    change = level.mean[-1] - level.mean[-1 - back]
    if abs(change) > _CLEAR * np.sqrt(level.variance[-1] + level.variance[-1 - back]):
        yield f"The level is {_figure(now)}, {'up' if change > 0 else 'down'} from {_figure(before)} {back} steps before."
    else:
        yield f"The level is {_figure(now)}, with no clear change over the last {back} steps."

    for season in past.candidates.shape.seasons:
        name = _ADJECTIVES.get(season.name, f"season of {season.name} steps")
        part = parts[label(season)]
        if season in past.candidates.fixed:  # the window may not hold all of it
            part = past.fixed_season(season)
        mean, variance = (each[-int(np.ceil(season.period)) :] for each in part)
        if (mean**2).mean() > _CLEAR * variance.mean():
            low, high = past.in_units(level.mean[-1] + np.array([mean.min(), mean.max()]))
            yield f"There is a {name}, of about {_figure(high - low)} from trough to peak."
        else:
            yield f"No clear {name} was found, so it counts for little."
    if not past.candidates.shape.seasons:
        yield "No season was found. If there is one, give it, as in auto(period=12)."


def transforms(weights: Floats) -> str:
    """How changes scale, from the weights (3,) of the powers."""
    verdicts = [
        "keep their size whatever the level",
        "grow with the level, but more slowly",
        "are in proportion to the level",
    ]
    shares = ", ".join(
        f"{weight:.0%} on {name}"
        for weight, name in zip(weights, ["the values", "their square roots", "their logs"], strict=True)
        if weight >= 0.005
    )
    if weights.max() < 0.6:
        return f"Changes may or may not grow with the level, so the forecast allows for both: it rests {shares}."
    return f"Changes {verdicts[weights.argmax()]}: the forecast rests {shares}."


def set_aside(rows: Ints, time_of: Callable[[int], str]) -> Iterator[str]:
    """Name the runs among these rows."""
    if len(rows):
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        named = [time_of(run[0]) + (f" to {time_of(run[-1])}" if len(run) > 1 else "") for run in runs[-_NAMED:]]
        more = f", and {len(runs) - _NAMED:,} earlier" if len(runs) > _NAMED else ""
        yield f"Set aside as wild values or passing shocks: {', '.join(named)}{more}."


def _figure(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"
