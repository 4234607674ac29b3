"""What zeros and small values mean: a count, a time before the launch, a closure, or a return."""

from typing import NamedTuple

import numpy as np

from posterity.models.auto.adjusting.departures import chance_of_lasting, for_good_after
from posterity.models.auto.observations import Observations
from posterity.models.auto.seasons import Shape
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import deviation_of, ends_of, mean_of, quantile_of, range_of

_SURPRISE = 22.0  # minus the log of the chance, for an open series, of a run of zeros that counts as a closure
_ABRUPT = 0.25  # of the usual value, next to such a run; a series that dwindles to zero has not closed
_SMALL_COUNT, _SMALL_INTRADAY_COUNT = 10.0, 2.0  # the greatest mean of a series of counts
_WHOLE = 50.0  # and of one whose forecasts are rounded
_OFTEN = 0.3  # of an intermittent series' values are zero, and as many of the others are followed by one
_BULK = 5.0  # times the 95% quantile
_GATING = 0.7  # the correlation between a column's end and the zeros that it explains
_RARE = 0.01  # of the values, at most, are returns


def returns(values: Floats) -> Bools:
    """(S, G): the few, small negative values of series that are otherwise never negative, such as sales."""
    negative = values < 0
    if not negative.any():
        return negative
    size, count, last = mean_of(abs(values)), np.count_nonzero(~np.isnan(values), axis=1), ends_of(values) - 1
    small = -range_of(values)[0] <= np.maximum(
        0.1 * size, is_whole(values) * (np.count_nonzero(values == 0, axis=1) > 2)
    )
    latest = np.take_along_axis(values, np.maximum(last[:, None] - np.arange(1, 4), 0), axis=1)
    sinking = negative[np.arange(len(values)), last] & (mean_of(latest) < 0.3 * size)
    rare = (negative.sum(axis=1) <= np.maximum(_RARE * count, 1)) & (count >= 12)
    return np.asarray(negative & (small & rare & ~sinking)[:, None])


def is_whole(values: Floats) -> Bools:
    """(S,)."""
    return np.asarray(~(abs(values - np.rint(values)) > 0).any(axis=1))


def is_rounded(values: Floats) -> Bools:
    """(S,): whether the values are whole, and small enough for that to show."""
    rounded = mean_of(abs(values)) <= _WHOLE
    rounded[rounded] = is_whole(values[rounded])
    return rounded


def lots_of(values: Floats, shape: Shape) -> Floats:
    """(S,): what one count comes to, for a series that is never negative; 0 if it is better taken as continuous.

    Counts are small whole numbers at least half as noisy as a Poisson's, or any values that are often, at scattered
    times, zero.
    """
    lots = np.zeros(len(values))
    if len(some := np.flatnonzero(range_of(values)[0] <= _SMALL_COUNT)):
        lots[some] = _lots(values[some], shape)
    return lots


def _lots(values: Floats, shape: Shape) -> Floats:
    zero, sold, mean, whole = values == 0, values > 0, mean_of(values), is_whole(values)
    with np.errstate(over="ignore", invalid="ignore"):
        noisy = (mean_of(np.diff(values) ** 2) >= mean) | (zero.any(axis=1) & (sold.sum(axis=1) < 8))
    small = whole & noisy & (mean <= (_SMALL_INTRADAY_COUNT if shape.family == "hourly" else _SMALL_COUNT))
    sales = sold.sum(axis=1)
    # One bulk order would set the dispersion of steady counts, where the continuous forecaster takes it for wild.
    most = range_of(values)[1]
    if len(steady := np.flatnonzero(small & (zero.sum(axis=1) < _OFTEN * sales) & (most > _BULK * mean))):
        small[steady] = most[steady] <= _BULK * quantile_of(values[steady], 0.95)
    scattered = (sold[:, :-1] & zero[:, 1:]).sum(axis=1) > _OFTEN * sold[:, :-1].sum(axis=1)
    intermittent = scattered & (zero.sum(axis=1) >= _OFTEN * (zero.sum(axis=1) + sales))
    # Zeros that keep to the clock or the week, as a shop's nights and weekends do, are a season.
    for period in (int(period) for period in shape.periods[:2] if period % 1 == 0 and intermittent.any()):
        again = (zero[:, period:] & sold[:, :-period]).sum(axis=1) + (sold[:, period:] & zero[:, :-period]).sum(axis=1)
        intermittent &= (again >= 0.2 * np.minimum(sales, zero.sum(axis=1))) | (ends_of(values) < 2 * period)
    sale = mean * (zero.sum(axis=1) + sales) / np.maximum(sales, 1)
    lots = np.where(whole, np.maximum(np.floor(sale / 100), 1), sale / 40)
    return np.asarray(np.where(small, 1, lots * (intermittent & (shape.family != "hourly"))))


def before_launch(values: Floats, shape: Shape) -> Bools:
    """(S, G): zeros at the start that are too many to be chance, and end abruptly."""
    found = np.zeros(values.shape, np.bool_)
    launches = (abs(values) > 0).argmax(axis=1)
    if len(late := np.flatnonzero(launches >= _shortest_closure(shape))):
        y, waiting = values[late], np.arange(values.shape[1]) < launches[late, None]
        since, run = np.where(waiting, np.nan, y), (waiting & (y == 0)).sum(axis=1)
        count = np.count_nonzero(~np.isnan(since), axis=1)
        doubt = np.where(is_rounded(since), 3, 0.5)  # a few small sales in a row may be a lump, and no launch
        chance = ((since == 0).sum(axis=1) + doubt) / (count + 2 * doubt)
        opening = np.arange(values.shape[1]) < launches[late, None] + _shortest_closure(shape)
        abrupt = mean_of(np.where(opening, abs(since), np.nan)) >= _ABRUPT * mean_of(abs(since))
        found[late] = waiting & (abrupt & (count >= 3) & (-run * np.log(chance) > _SURPRISE))[:, None]
    return found


def closures(values: Floats, shape: Shape) -> Bools:
    """(S, G): runs of zeros that are too long to be chance or a weekend, and that begin and end abruptly."""
    found, shortest = np.zeros(values.shape, np.bool_), _shortest_closure(shape)
    for s in np.flatnonzero((values == 0).sum(axis=1) >= shortest).tolist():
        (known,) = np.nonzero(~np.isnan(values[s]))
        y = abs(values[s, known])
        starts, stops = np.flatnonzero(np.diff(y == 0, prepend=False, append=False)).reshape(-1, 2).T
        lengths, open_count = stops - starts, np.count_nonzero(y)
        for start, stop in zip(starts[lengths >= shortest], stops[lengths >= shortest], strict=True):
            brief = lengths[lengths < max(shortest, (stop - start) / 3)].sum()
            usual = y.sum() / max(open_count + brief, 1)
            edges = [edge for edge in (y[max(start - shortest, 0) : start], y[stop : stop + shortest]) if len(edge)]
            surprise = -(stop - start) * np.log((brief + 0.1) / (brief + open_count + 1))
            if open_count >= 3 and surprise > _SURPRISE and all(edge.mean() >= _ABRUPT * usual for edge in edges):
                found[s, known[start:stop]] = True
        if shape.year < values.shape[1]:  # a closed season that the history cuts short is one too
            year, closed = round(shape.year), found[s].copy()
            found[s] |= (values[s] == 0) & (np.pad(closed[year:], (0, year)) | np.pad(closed[:-year], (year, 0)))
    return found


def is_explained(zero: Bools, observed: Observations) -> Bools:
    """(S,): whether these `zero` steps (S, G) are mostly those at which some column is at one end of its range."""
    explained = np.zeros(len(zero), np.bool_)
    if observed.columns.shape[1] and len(some := np.flatnonzero(zero.any(axis=1))):
        x = np.where(np.isnan(observed.values[some, None]), np.nan, observed.columns[some])
        for end in range_of(x):
            at_end, zeros = (np.where(np.isnan(x), np.nan, each) for each in (x == end[..., None], zero[some, None]))
            covariance = mean_of(at_end * zeros) - mean_of(at_end) * mean_of(zeros)
            explained[some] |= (covariance > _GATING * deviation_of(at_end) * deviation_of(zeros) + 1e-12).any(axis=1)
    return explained


class Closed(NamedTuple):
    chances: Floats  # (H,)
    is_seasonal: bool


def chance_of_closure(closed: Bools, known: Bools, targets: Ints, shape: Shape) -> Closed:
    """The chance that a series is closed at `targets` (H,), if it was at these of its `known` steps (G,)."""
    (steps,) = np.nonzero(known)
    year, reopened = shape.year, np.flatnonzero(known & ~closed)[-1]
    run, leads = (steps[-1] - reopened) / shape.day, (targets - steps[-1]) / shape.day
    for_good = for_good_after((run - 1) * shape.day / year)
    chances = chance_of_lasting(run, leads, for_good) if run else np.zeros(len(targets))
    if year == np.inf or run > year:
        return Closed(chances, False)

    def in_past_years(at: Ints) -> tuple[Floats, Floats]:
        """How often it was closed at that time of year, and how often known. Later years count for more."""
        back = np.arange(1, (at.max() - steps[0]) // year + 1)[:, None]
        earlier = at - np.round(back * year).astype(int)
        weights = 0.6**back * ((earlier >= 0) & (earlier <= steps[-1]))
        earlier = earlier.clip(0, steps[-1])
        return (weights * closed[earlier]).sum(axis=0), (weights * known[earlier]).sum(axis=0)

    shut, seen = in_past_years(np.flatnonzero(closed))
    if not shut.sum() > 0.6 * seen.sum():
        return Closed(chances, False)
    shut, seen = in_past_years(targets)
    return Closed(np.where(seen > 0, shut / np.maximum(seen, 1e-300), chances), True)


def _shortest_closure(shape: Shape) -> int:
    return int(max([3, *(season.period + 1 for season in shape.seasons if season.role != "year")]))
