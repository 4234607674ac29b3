"""Values that lie outside what was to be expected of them, given the values before them.

One anomaly could hide the next in two ways: by inflating the fitted noise, and by standing in for the level or a lag.
So wild values are left out of the fit, and are treated as gaps in predicting the rows after them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri

from posterity.distributions.mixture import Distributions
from posterity.distributions.uncertain import tails
from posterity.execution.assembly import long_table
from posterity.execution.loop import Job, Run
from posterity.execution.updating import Addition, located, places_of
from posterity.models.interface import Estimate
from posterity.panel import Panel
from posterity.panel.block import Block
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import quantile_of
from posterity.terms.arguments import as_moment

LEVEL = 0.999
_WILD = 1e-4  # the chance of a value so far out that it is set aside, whatever level is asked for
_MOST_WILD = 0.2  # of a series' values. More are a part of its pattern
_ROUNDS = 8  # of setting values aside and fitting again
_PATIENCE = (6, 24)  # the fewest and the most wild values in a row, after which they are taken for a new level
_GROWTH = {False: 0.01, True: 0.25}  # of a history before it is fitted again, by whether its model adapts by itself
_FEWEST_BEFORE = 8  # rows, in a series that is new


class Found(NamedTuple):
    """N anomalies."""

    series: Ints
    steps: Floats
    numbers: Floats  # (N, 5): actual, median, lower, upper, probability

    @classmethod
    def joined(cls, pieces: Iterable[Found]) -> Found:
        none = cls(np.empty(0, np.int64), np.empty(0), np.empty((0, 5)))
        whole = cls(*map(np.concatenate, zip(none, *pieces, strict=True)))
        return whole.take(np.lexsort((whole.steps, whole.series)))

    def take(self, some: Ints | Bools) -> Found:
        return Found(self.series[some], self.steps[some], self.numbers[some])

    @property
    def distances(self) -> Floats:
        """(N,): how many times as far from the median as its bound each lies."""
        actual, median, lower, upper, _ = self.numbers.T
        reach = np.abs(np.where(actual > upper, upper, lower) - median)
        return np.asarray(np.abs(actual - median) / np.maximum(reach, 1e-9 * np.abs(actual - median)))

    def worst_first(self) -> Ints:
        """An order by that, since the probabilities of many round to 0."""
        return np.argsort(-self.distances, kind="stable")


@dataclass(frozen=True, eq=False)
class Verdicts:
    """The anomalies of a panel."""

    panel: Panel
    level: float
    start: Ints  # (S,): the first row that was to be judged
    found: Found
    judged: Ints  # (S,): how many values were
    unjudged: Ints  # (S,): and how many could not be, for lack of earlier values or of a covariate

    def table(self) -> pl.DataFrame:
        """keys, time, actual, median, lower, upper, probability."""
        names, found = ("actual", "median", "lower", "upper", "probability"), self.found
        columns = [pl.Series(name, each) for name, each in zip(names, found.numbers.T.copy(), strict=True)]
        times = self.panel.calendar.times(found.steps).alias(self.panel.time)
        return long_table(self.panel, [(found.series, [times, *columns])])


def in_history(run: Run, level: float, start: Ints | None = None) -> Verdicts:
    """Judge the values that were fitted, from the rows `start` (S,) on. None counts in the fit that judges it."""
    tails(level)
    start = np.zeros(len(run.panel), np.int64) if start is None else start

    def work(job: Job) -> tuple[Found, Ints]:
        estimate, fitted = _without_wild(job, job.block, job.own_estimate)
        return _judge(job, estimate, fitted, job.block, start[job.series], level)

    return _gathered(run, run.panel, level, start, work)


def since(run: Run, when: object, level: float) -> Verdicts:
    """Judge the values from this time on, as if each had just come in."""
    panel = run.panel
    start = panel.rows_before(panel.calendar.span(as_moment(when))[0])
    earlier = Run(_before(panel, start), run.model, run.settings, run.prior if run.is_part else None)
    return _in_later_rows(earlier, panel, level, start)


def in_new_rows(old: Run, more: Addition, level: float) -> Verdicts:
    """Judge the rows that are added to a run. Its estimates serve where its series have only grown at their ends."""
    panel, before = more.panel, old.panel
    places, (series, steps) = places_of(before.keys, panel, len(before)), located(more.new, panel)
    is_alike = (panel.calendar, panel.levels) == (before.calendar, before.levels)
    ends = np.full(len(panel), -np.inf)
    ends[places] = np.where(before.usable, panel.calendar.locate(before.calendar.times(before.last)), -np.inf)
    earliest = ends + 1e-6
    np.fmin.at(earliest, series, steps)
    start = panel.rows_before(earliest)

    run = Run(_before(panel, start), old.model, old.settings, old.prior)
    is_same = is_alike & (run.panel.first[places] == before.first) & (run.panel.lengths[places] == before.lengths)
    kept = [(places[some], estimate) for some, estimate in old.kept if is_same[some].all()]
    verdicts = _in_later_rows(run.keep_with(kept), panel, level, start)
    found = verdicts.found  # a row that fills an earlier gap is followed by rows that are not new
    is_new = (found.steps > ends[found.series]) | np.isin(found.series + 1j * found.steps, series + 1j * steps)
    return replace(verdicts, found=found.take(is_new))


def _in_later_rows(run: Run, panel: Panel, level: float, start: Ints) -> Verdicts:
    """Judge the values of `panel` from the rows `start` (S,) on, by nothing after them. `run` fits those before."""
    tails(level)
    growth = _GROWTH[run.estimator.is_adaptive]

    def work(job: Job) -> tuple[Found, Ints]:
        whole, known = panel.block(job.series), run.panel.lengths[job.series]
        pieces: list[Found] = []
        counts, estimate = np.zeros((2, len(whole)), np.int64), job.own_estimate
        while (known < whole.lengths).any():
            history = _cut(_usable(job, whole), known)
            estimate = run.estimate(job.series, history) if pieces else estimate
            stop = np.minimum(known + np.maximum((growth * known).astype(np.int64), 1), whole.lengths)
            found, some = _judge(job, *_without_wild(job, history, estimate), _cut(whole, stop), known, level)
            pieces.append(found)
            counts, known = counts + some, stop
        skipped = _between(whole, start[job.series], run.panel.lengths[job.series]) & ~np.isnan(whole.values)
        counts[1] += skipped.sum(axis=1)
        return Found.joined(pieces), counts

    return _gathered(run, panel, level, start, work)


def _before(panel: Panel, start: Ints) -> Panel:
    """The panel to fit, in order to judge its rows from `start` (S,) on. A new series needs its first few."""
    return panel.cut(np.where(start > 0, start, np.minimum(_FEWEST_BEFORE, panel.lengths)))


def _gathered(run: Run, panel: Panel, level: float, start: Ints, work: Callable[[Job], tuple[Found, Ints]]) -> Verdicts:
    pieces, counts = [], np.zeros((2, len(panel)), np.int64)
    for series, found, some in run.each(lambda job: (job.series, *work(job))):
        pieces.append(found)
        counts[:, series] = some
    return Verdicts(panel, level, start, Found.joined(pieces), *counts)


def _without_wild(job: Job, block: Block, estimate: Estimate) -> tuple[Estimate, Block]:
    """The estimate without the block's wild values, and the block that it fitted. An adaptive model sees to that."""
    if job.run.estimator.is_adaptive:
        return estimate, block
    values, places, some, latest = block.values.copy(), np.arange(len(block)), block, estimate
    for _ in range(_ROUNDS):
        suspects = _suspects(latest.residuals(some), some.values)
        if not len(kept := np.flatnonzero(suspects.any(axis=1))):
            break
        places, some = places[kept], _masked(some, suspects).take(kept)
        latest = job.run.estimate(job.series[places], some)
        is_sound = ~np.isin(np.arange(len(places)), list(latest.problems))
        values[places[is_sound]] = some.values[is_sound]
    is_suspect = np.isnan(values) & ~np.isnan(block.values)
    if not is_suspect.any():
        return estimate, block
    cleaned = _masked(block, is_suspect)
    estimate = job.run.estimate(job.series, cleaned)
    # A robust scale is rough, so the fit of the other values has the last word.
    rows = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    is_wild = is_suspect & _is_wild(block.values, estimate.held_out(cleaned, values, rows))
    if (is_wild == is_suspect).all():
        return estimate, cleaned
    cleaned = _masked(block, is_wild)
    return job.run.estimate(job.series, cleaned), cleaned


def _suspects(residuals: Floats, values: Floats) -> Bools:
    """(S, T): the largest of the residuals that are wild by a robust scale. Lesser ones may be only their echoes."""
    counts, sizes = (~np.isnan(residuals)).sum(axis=1), np.abs(residuals - quantile_of(residuals, 0.5)[:, None])
    # Where most values are zero, the scale has to come from the others.
    q = np.where(2 * (values == 0).sum(axis=1) > counts, 0.95, 0.75)
    scale = np.maximum(quantile_of(sizes, q) / ndtri((1 + q) / 2), 1e-6)
    is_wild = sizes > scale[:, None] * ndtri(1 - _WILD / 2)
    is_wild &= (is_wild.sum(axis=1) <= _MOST_WILD * counts)[:, None]
    return np.asarray(is_wild & (sizes > 0.6 * np.fmax.reduce(sizes, axis=1, keepdims=True)))


def _judge(job: Job, estimate: Estimate, fitted: Block, block: Block, start: Ints, level: float) -> tuple[Found, Ints]:
    """The anomalies from the rows `start` on, and (2, S) how many of those values were judged and were not."""
    patience = int(np.clip(block.calendar.period("day") or 0, *_PATIENCE))
    first = np.maximum(start - patience, 0)
    wanted = first[:, None] + np.arange((block.lengths - first).max(initial=1))
    rows, within = np.minimum(wanted, block.values.shape[1] - 1), wanted < block.lengths[:, None]
    actual = np.where(within, np.take_along_axis(block.values, rows, axis=1), np.nan)

    # A row's verdict rests only on those before it, so each pass settles at least one more row of a run.
    values, aside = _usable(job, block).values.copy(), np.zeros(actual.shape, np.bool_)
    values[np.isnan(fitted.values) & _between(block, 0 * first, first)] = np.nan
    numbers, is_open = np.full((*actual.shape, 5), np.nan), np.ones(len(block), np.bool_)
    is_open[list(estimate.problems)] = False
    for passes_left in reversed(range(patience + _ROUNDS)):
        given = np.where(is_open[:, None], values, np.nan)
        given[aside.nonzero()[0], rows[aside]] = np.nan
        expected = estimate.held_out(fitted, given, rows)
        is_wild = _is_wild(actual, expected)
        is_wild &= _run_lengths(is_wild, np.isnan(actual)) <= patience
        if (is_settled := is_open & ((is_wild == aside).all(axis=1) | (not passes_left))).any():
            numbers[is_settled] = _verdicts(np.where(is_settled[:, None], actual, np.nan), expected, level)[is_settled]
        aside, is_open = is_wild, is_open & ~is_settled
        if not is_open.any():
            break

    is_asked = ~np.isnan(actual) & (wanted >= start[:, None])
    is_judged, flagged = (is_asked & ~np.isnan(numbers[..., column]) for column in (1, 4))
    counts = np.array([is_judged.sum(axis=1), (is_asked & ~is_judged).sum(axis=1)])
    return Found(job.series[flagged.nonzero()[0]], block.steps_at(rows)[flagged], numbers[flagged]), counts


def _verdicts(actual: Floats, expected: Distributions, level: float) -> Floats:
    """(S, n, 5): the numbers of `Found`. The probability is NaN unless the value is an anomaly.

    A count's own probability counts by half, as in a mid-p value. Otherwise far fewer counts would be flagged than the
    level says. So one that lies on a bound may be flagged too, and the bound is then the next count.
    """
    median, lower, upper, sides = _interval(expected, level)
    is_outside, probability = _is_outside(actual, lower, upper), np.full(actual.shape, np.nan)
    is_on_bound = ((actual == lower) | (actual == upper)) & (actual != median) & (actual % 1 == 0)
    if (is_outside | is_on_bound).any():
        at = np.where(is_outside | is_on_bound, actual, np.nan)
        below = (expected.cdf(at) + expected.cdf(at - 1e-8 * np.abs(at - median))) / 2
        tail = sides * np.where(actual < median, below, 1 - below)
        is_on_bound &= tail < 1 - level
        probability = np.where(is_outside | is_on_bound, np.minimum(tail, 1 - level), np.nan)
        lower, upper = lower + (is_on_bound & (actual == lower)), upper - (is_on_bound & (actual == upper))
    return np.stack([actual, median, lower, upper, probability], axis=-1)


def _interval(expected: Distributions, level: float) -> tuple[Floats, Floats, Floats, Floats]:
    """(S, n) each: the median, the bounds, and on how many sides a value can lie outside them.

    Where none can on one side, as below a count that is often 0, the other side takes the whole of 1 − level.
    """
    alpha = 1 - level
    q = np.array([alpha / 20, alpha / 2, alpha])
    quantiles = np.moveaxis(expected.quantile(np.r_[q, 0.5, 1 - q[::-1]]), -1, 0)
    least, low, only_low, median, only_high, high, most = quantiles
    has_floor, has_ceiling = (least == low) & (high < most), (high == most) & (least < low)
    is_one_sided = has_floor | has_ceiling
    return median, np.where(has_ceiling, only_low, low), np.where(has_floor, only_high, high), 2.0 - is_one_sided


def _is_wild(actual: Floats, expected: Distributions) -> Bools:
    return _is_outside(actual, *np.moveaxis(expected.quantile(tails(1 - _WILD)), -1, 0))


def _is_outside(actual: Floats, lower: Floats, upper: Floats) -> Bools:
    """After an exact fit the bounds have no width, and rounding is no surprise."""
    slack = 1e-9 * np.fmax.reduce(np.minimum(np.abs(actual), np.abs(upper)), axis=1, keepdims=True)
    return np.asarray((actual < lower - slack) | (actual > upper + slack))


def _run_lengths(marks: Bools, skipped: Bools) -> Ints:
    """(S, n): how many marks in a row end at each place. A place that is `skipped` does not end a run."""
    counts = marks.cumsum(axis=1)
    return np.asarray(counts - np.maximum.accumulate(np.where(marks | skipped, 0, counts), axis=1))


def _between(block: Block, start: Ints, stop: Ints) -> Bools:
    rows = np.arange(block.values.shape[1])
    return np.asarray((rows >= start[:, None]) & (rows < stop[:, None]))


def _usable(job: Job, block: Block) -> Block:
    """Without the values that the transform cannot take, such as an outage's zeros under the log."""
    power = job.run.settings.written_power
    return block if power == 1 else _masked(block, block.values < 0 if power else block.values <= 0)


def _masked(block: Block, marks: Bools) -> Block:
    return replace(block, values=np.where(marks, np.nan, block.values))


def _cut(block: Block, lengths: Ints) -> Block:
    return replace(_masked(block, _between(block, lengths, block.lengths)), lengths=lengths)
