"""Finding the working days or hours that data keeps, and telling them from chance gaps."""

from collections.abc import Iterator
from math import lgamma, log

import numpy as np

from posterity.calendars.finding.time_sample import Sample
from posterity.calendars.grids import MONDAY, Even, Grid, Opening
from posterity.calendars.text.descriptions import days_of_week
from posterity.runtime.compiled import Bools, Floats, Ints

WEEKDAYS = np.arange(7) < 5
_MOST_SLOTS = 86_400  # in a day


def find_opening(grid: Even, sample: Sample, known_to_close: bool = False) -> Opening | None:
    """The weekly pattern of the slots of `grid` that the series use, if chance gaps would not explain it."""
    per_day, rest = divmod(grid.day, grid.spacing)
    if rest or not 1 <= per_day <= _MOST_SLOTS:
        return None
    phase = grid.origin % grid.spacing
    slots = Even(grid.day, grid.spacing, MONDAY * grid.day + phase).nearest(sample.times)
    sample = Sample.of(slots, sample.offsets)
    is_open = None
    if (sample.gaps > 1).any():
        is_open = _best_pattern(_without_odd_series(sample, 7 * per_day), per_day)
    if is_open is None and known_to_close:
        hours = np.bincount(sample.times % per_day, minlength=per_day) > 0
        is_open = np.outer(WEEKDAYS, hours).ravel()
    if is_open is None:
        return None
    edges = np.flatnonzero(np.diff(is_open, prepend=False, append=False)).tolist()
    return Opening(grid.day, grid.spacing, phase, tuple(zip(edges[::2], edges[1::2], strict=True)))


def rare_days(grid: Grid, steps: Ints) -> tuple[str, ...]:
    """A note if a few rows keep a day of the week in the calendar, such as one Saturday among trading days."""
    counts = np.bincount((grid.label(steps) // grid.day - MONDAY) % 7, minlength=7)
    rare = np.flatnonzero((counts > 0) & (20 * counts < counts.max()))
    if not len(rare):
        return ()
    return (f"Few rows fall on {days_of_week(rare.tolist())}; remove them if those days should not be forecast.",)


def _without_odd_series(sample: Sample, per_week: int) -> Sample:
    """Leave out a series that alone has rows when all the others have none."""
    count = len(sample.lengths)
    if count < 3:
        return sample
    series, slots = np.repeat(np.arange(count), sample.lengths), sample.times % per_week
    owner = np.empty(per_week, dtype=np.int64)
    owner[slots] = series
    shared = np.bincount(slots[owner[slots] != series], minlength=per_week) > 0
    odd = sample.count(~shared[slots]) > 0
    return sample.take(~odd) if odd.sum() == 1 else sample


def _best_pattern(sample: Sample, per_day: int) -> Bools | None:
    """(7 * per_day,): the open slots, by the posterior odds of each pattern against rows missing at random."""
    per_week = 7 * per_day
    hits = np.bincount(sample.times % per_week, minlength=per_week)
    if hits.all():
        return None
    misses = _skipped(sample, per_week)
    # Series with the same gaps are one piece of evidence, not many.
    copies = len(sample.lengths) / len(np.unique(np.add.reduceat(sample.times, sample.offsets[:-1])))

    def log_evidence(is_open: Bools) -> float:
        """Of the rows, if each open slot has one with the same unknown probability."""
        present, absent = hits.sum() / copies, misses[is_open].sum() / copies
        return lgamma(present + 1) + lgamma(absent + 1) - lgamma(present + absent + 2)

    best, most = None, log_evidence(np.ones(per_week, dtype=np.bool_))
    for is_open, log_prior in _patterns(hits.reshape(7, per_day) > 0, misses.reshape(7, per_day) / copies):
        if (score := log_evidence(is_open.ravel()) + log_prior) > most:
            best, most = is_open.ravel(), score
    return best


def _skipped(sample: Sample, per_week: int) -> Ints:
    """(per_week,): how often a series passes over each slot. A gap of over a week says nothing of the pattern."""
    ends = sample.times[np.delete(np.arange(len(sample.times)), sample.offsets[:-1])]
    short = (sample.gaps > 1) & (sample.gaps <= per_week)
    first = (ends - sample.gaps + 1)[short] % per_week
    stop = first + sample.gaps[short] - 1
    changes = np.bincount(first, minlength=2 * per_week) - np.bincount(stop, minlength=2 * per_week)
    skipped: Ints = np.cumsum(changes).reshape(2, per_week).sum(axis=0)
    return skipped


def _patterns(used: Bools, misses: Floats) -> Iterator[tuple[Bools, float]]:
    """Patterns (7, per_day) that hold every row, each with its log prior odds. An absence must recur to count."""
    per_day = used.shape[1]
    every_day, all_day = np.ones(7, dtype=np.bool_), np.ones(per_day, dtype=np.bool_)
    edge = log(4 * per_day)  # the price of saying where a run of slots starts or stops

    days = [(every_day, 0.0), (used.any(axis=1) | (misses.max(axis=1) < 2), -7.0)]
    if not used[5:].any() and misses[5:].any():
        days.append((WEEKDAYS, -1.0))
    hours = used.any(axis=0) | (misses.sum(axis=0) < 2)
    for open_days, log_prior in days:
        yield np.outer(open_days, all_day), log_prior
        yield np.outer(open_days, hours), log_prior - edge * _edges(hours)
    if per_day > 1:
        each_slot = used | (misses < 2)
        yield each_slot, -7.0 - edge * _edges(each_slot.ravel())


def _edges(is_open: Bools) -> int:
    return int(np.count_nonzero(is_open != np.roll(is_open, 1)))
