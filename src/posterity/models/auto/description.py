"""What auto() found in one series, in plain words."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from posterity.models.auto.adjusting.departures import Departures, age_unit, chance_of_lasting
from posterity.models.auto.adjusting.zeros import chance_of_closure
from posterity.models.auto.cohort import Cohort
from posterity.models.auto.explanation import Explanation
from posterity.models.auto.observations import Observations
from posterity.models.auto.seasons import Season
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import ends_of, mean_of, range_of
from posterity.runtime.text import count_text, percent_text

TimesOf = Callable[[Ints], list[str]]  # of some rows

_NAMES = {"day": "daily season", "week": "weekly season", "month": "monthly season", "year": "yearly season"}
_VERDICTS = ["keep their size whatever the level", "grow with the level, but more slowly", "grow with the level"]
_SCALES = ["the values", "their square roots", "their logs"]
_LISTED = 5  # the most times that a sentence lists
_CLEAR = 2.0  # standard deviations
_NOTABLE = 0.25  # of the effect of a covariate's range, by which it departs from a line

FLOOR_BINDS = (
    "The series is heading below zero, where it has never been, so the floor at 0 binds. If it can be negative, "
    "as a profit can, give lower=None (--lower none)."
)


def has_untouched_floor(cohort: Cohort, observed: Observations) -> Bools:
    """(S,): whether a series' floor is 0, and all its values lie above that."""
    return np.asarray((cohort.lower == 0) & (range_of(observed.values)[0] > 0) & (cohort.lots == 0))


def findings(explained: Explanation, time_of: TimesOf) -> Iterator[str]:
    cohort, s, steps = explained.cohort, explained.series, explained.steps
    if cohort.level_doubt[s]:
        yield "The series has no value yet. Its level, seasons and noise are those of the series that it learns from."
        return
    yield from _level_and_seasons(explained)
    yield from _recurring(explained)
    yield from _bends(explained)
    if cohort.counts:
        lot = "" if cohort.unit[s] == 1 else f", in lots of {_figure(cohort.unit[s])}"
        yield f"The values are forecast as counts{lot}, with a negative binomial distribution."
    else:
        yield _transforms(explained.past.powers)
    yield from _listed("Set aside as wild values or passing shocks:", explained.found.aside[0, steps], time_of)
    if explained.found.brief.any():
        yield "Wild values may come again, so they count in the far bounds, in means and in totals."
    yield from _listed("The level jumped at", explained.found.restarts[0, steps], time_of)
    yield from _closures(explained, time_of)
    yield from surprising_end(explained.found, 0, steps, cohort.shape.day, time_of)


def _level_and_seasons(explained: Explanation) -> Iterator[str]:
    """As they are at the last value."""
    past, cohort, s = explained.past, explained.cohort, explained.series
    end = int(ends_of(past.z[None])[0])
    since = max(end - past.candidates.window, 0)
    parts = {
        name: (mean[: end - since], variance[: end - since]) for name, (mean, variance) in past.parts(since).items()
    }
    (level, doubt), unit = parts["level"], cohort.unit[s]
    back = min(len(level) - 1, round(max([10, *(season.period for season in past.candidates.moving)])))
    before, now = np.maximum(unit * past.in_units(level[[-1 - back, -1]]), cohort.lower[s])
    course = f"{'up' if now > before else 'down'} from {_figure(before)}"
    course = (
        course
        if (level[-1] - level[-1 - back]) ** 2 > _CLEAR**2 * (doubt[-1] + doubt[-1 - back])
        else "with no clear change"
    )
    when = " while the series is open" * bool(explained.adjusted.closed[s].any())
    yield f"The level is {_figure(now)}{when}, {course} over the last {count_text(back, 'step')}."
    if course.startswith("down") and now < before / 2 and has_untouched_floor(cohort, explained.observed)[s]:
        yield FLOOR_BINDS

    # A season may lie partly in the panel's profile, and partly among the effects.
    slope, terms = abs(now / unit / past.unit) ** (past.power - 1) / past.unit if now else 1.0, explained.terms
    fixed = {name: each for name, *each in terms.parts({})} if terms else {}
    borrowed: dict[Season, Floats] = {}
    for each, log in zip(cohort.shared, explained.adjusted.seasons, strict=True):
        if each.loading[s]:
            borrowed[each.season] = borrowed.get(each.season, 0) + log[s, :end]
    own_profiles = {each.season for each in cohort.shared if each.is_own and each.loading[s]}
    for season in dict.fromkeys([*past.candidates.shape.seasons, *borrowed]):
        name, cycle = _NAMES.get(season.name, f"season of {season.name} steps"), -int(np.ceil(season.period))
        mean, variance = (each[cycle:] for each in parts.get(season.label, (np.zeros(1), np.zeros(1))))
        if terms and season.label in fixed:
            which = int(terms.effects.weights[s].argmax())
            size = slope * abs(now / unit) ** (which / 2)
            mean, variance = (
                fixed[season.label][0][which, :end][cycle:] * size,
                (fixed[season.label][1][which, :end][cycle:] * size) ** 2,
            )
        own, logs = past.in_units(level[-1] + mean), borrowed.get(season, np.zeros(1))[cycle:]
        swing = unit * np.ptp(
            own[-len(logs) :] * np.exp(logs[-len(own) :]) if min(len(own), len(logs)) > 1 else own * np.exp(logs)
        )
        is_borrowed = np.ptp(logs) > 0.03 and np.ptp(logs) * now > 0.3 * swing
        if (
            (mean**2).mean() > _CLEAR * variance.mean()
            or _repeats(past.z[since:end] - level, season.period, past.candidates.shape.periods)
            or is_borrowed
        ):
            source = ", which the other series help to show" if is_borrowed and season not in own_profiles else ""
            yield f"There is a {name}, of about {_figure(swing)} from trough to peak{source}."
        else:
            yield f"No clear {name} was found, so it counts for little."
    if not past.candidates.shape.seasons and not borrowed:
        yield "No season was found, or the history is too short for one. auto(period=12) would give it a period."


def _repeats(values: Floats, period: float, periods: tuple[float, ...]) -> bool:
    """Whether the means of a season's parts, such as the days of a week, differ by far more than chance."""
    part = int(max([1, *(each for each in periods if each < period)]))
    if period % part or len(values) < 3 * period:
        return False
    table = mean_of(values[len(values) % int(period) :].reshape(-1, int(period) // part, part))
    table -= table.mean(axis=1, keepdims=True)
    return bool(len(table) * table.mean(axis=0).var() > 6 * table.var(axis=0, ddof=1).mean() > 0)


def _recurring(explained: Explanation) -> Iterator[str]:
    cohort, s = explained.cohort, explained.series
    for recurring in cohort.recurring:
        if not (found := list(recurring.named(s))):
            continue
        level = mean_of(explained.adjusted.values[s : s + 1])[:, None]
        size = float(recurring.scales(level, np.array([s]))[0, 0] * cohort.unit[s])
        named = [
            f"{slot} ({'+' if effect > 0 else '−'}{_figure(abs(effect) * size)})"
            for slot, effect in islice(found, _LISTED)
        ]
        more = f", and {len(found) - _LISTED:,} more" if len(found) > _LISTED else ""
        what = "clock" if recurring.rules.family == "clock" else "calendar"
        yield f"These keep to the {what}, and are forecast: {', '.join(named)}{more}."


def _bends(explained: Explanation) -> Iterator[str]:
    if not (terms := explained.terms):
        return
    basis, s = terms.effects.basis, explained.series
    known, which = ~np.isnan(explained.observed.values[s]), int(terms.effects.weights[s].argmax())
    spans = {basis.terms.names[j]: slice(j, j + 1) for j in np.flatnonzero(basis.bends[s]).tolist()}
    for name, effect, deviation in terms.parts(spans) if spans else ():
        if name in spans:
            x, effect = explained.observed.columns[s, spans[name].start, known], effect[which, known]
            rest = effect - np.polynomial.Polynomial.fit(x, effect, 1)(x)
            if rest.std() > max(_NOTABLE * effect.std(), deviation[which, known].mean()):
                how = "bends, or differs by the hour" if basis.day > 1 else "bends"
                yield f"The effect of {name} {how}, and the forecast follows that. Its coefficient is the mean slope."


def _transforms(weights: Floats) -> str:
    """How changes scale, from the weights (3,) of the powers."""
    shares = (f"{weight:.0%} on {name}" for weight, name in zip(weights, _SCALES, strict=True) if weight >= 0.005)
    verdict = _VERDICTS[weights.argmax()] if weights.max() > 0.6 else "may or may not grow with the level"
    return f"Changes {verdict}: the level and seasons rest {', '.join(shares)}."


def _listed(opening: str, marked: Bools, time_of: TimesOf) -> Iterator[str]:
    if len(rows := np.flatnonzero(marked)):
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        named = [" to ".join(time_of(np.unique(run[[0, -1]]))) for run in runs[-_LISTED:]]
        more = f", and {len(runs) - _LISTED:,} earlier" if len(runs) > _LISTED else ""
        yield f"{opening} {', '.join(named)}{more}."


def _closures(explained: Explanation, time_of: TimesOf) -> Iterator[str]:
    closed, known = explained.adjusted.closed[explained.series], ~np.isnan(explained.observed.values[explained.series])
    yield from _listed("The series was closed, with a long run of zeros, from", closed[explained.steps], time_of)
    if closed.any():
        if chance_of_closure(closed, known, np.array([len(known)]), explained.cohort.shape).is_seasonal:
            yield "It closes at the same time each year, and is forecast to do so again."
        elif closed[known][-1]:
            yield "It is still closed, and the longer that lasts the less likely it is to open again."


def surprising_end(found: Departures, s: int, steps: Ints, day: int, time_of: TimesOf) -> Iterator[str]:
    """Of a series whose history has these `steps`."""
    if found.chance[s] > 0.2:
        age = (steps[-1] + 1 - found.start[s]) / age_unit(day)
        soon, ever = 1 - found.chance[s] * (
            1 - chance_of_lasting(age, np.array([1 / age_unit(day), np.inf]), found.for_good[s])
        )
        if ever < 0.9:
            (time,) = time_of(np.searchsorted(steps, found.start[s : s + 1]))
            yield (
                f"The values from {time} on are surprisingly {'high' if found.size[s] > 0 else 'low'}, and are "
                f"discounted. The forecast allows both that they pass and that they are the new level, whose chance is "
                f"{percent_text(soon)} at the next step and {percent_text(ever)} in the long run."
            )


def _figure(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"
