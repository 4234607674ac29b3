"""Which of a panel's series need a look, and why. Every series is measured, a block at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np
import polars as pl

from posterity.distributions.uncertain import median_and_tails, tails
from posterity.execution.assembly import long_table
from posterity.execution.backtesting import run_trials
from posterity.execution.forecast_tables import usual_horizon
from posterity.execution.loop import Job, Run
from posterity.models.diagnostics import autocorrelation
from posterity.monitoring.anomalies import in_history
from posterity.monitoring.breaks import largest_jumps, stuck_runs
from posterity.panel import Panel
from posterity.panel.ends import common_end
from posterity.runtime.compiled import Floats
from posterity.runtime.gapped import range_of
from posterity.runtime.text import time_text

_LATEST = 3  # steps, which are forecast from those before them
_FEWEST_BEFORE = 8
_WINDOWS = 3  # of the backtest
_SHORTEST_TESTED = 18  # steps
_TESTED_AT_ONCE = 2_000_000  # steps forecast


class Sign(NamedTuple):
    """A reason to look at a series: a measure of it that passes a threshold."""

    name: str
    threshold: float
    detail: str  # with a place for the measure, and perhaps one for a time


# A sound series shows each about once in a thousand times.
SURPRISE = Sign("A latest value is a surprise", 1.0, "A latest value is {:.3g} times as far out as seemed possible.")
STUCK = Sign("It has stopped moving", 3.0, "It has stopped moving: its value has not changed since {time}.")
UNSTARTED = Sign("It has no value yet", 0.0, "It has no value yet, so its forecast is the panel's.")
YOUNG = Sign("It has only a value or two", 0.0, "It has only a value or two, so its forecast is mostly the panel's.")
EARLY = Sign("It ends early", 1.5, "It ends {:,.0f} steps before the others.")
JUMP = Sign("Its level jumps", 1.0, "Its level jumps at {time}, {:.3g} times as far as seemed possible.")
POOR = Sign("It does poorly in a backtest", 2.5, "In a backtest its errors were {:.3g} times a naive forecast's.")
NARROW = Sign("Its intervals miss in a backtest", 0.7, "In a backtest {:.0%} of its values missed the 95% interval.")
WILD = Sign("A wild value", 1.0, "One of its values, at {time}, is {:.3g} times as far out as seemed possible.")
PATTERN = Sign("The model misses a pattern", 3.3, "Its residuals are autocorrelated, by {:,.1f} standard errors.")
UNCERTAIN = Sign("The forecast is very uncertain", 5.0, "Its last 95% interval is {:.3g} times as wide as its history.")


@dataclass(frozen=True, eq=False)
class Signs:
    """The measures of S series, from the most urgent sign to the least."""

    panel: Panel
    sizes: Mapping[Sign, Floats]  # (S,) each, and NaN for a series that failed
    steps: Mapping[Sign, Floats]  # (S,) each, for the signs that have a time
    problems: Mapping[int, str]

    @classmethod
    def of(cls, run: Run, horizon: int, problems: Mapping[int, str]) -> Signs:
        """Those that apply to this model. With no horizon, there is no forecast to measure."""
        panel, sizes, steps = run.panel, {SURPRISE: _surprises(run)}, {}
        sizes[STUCK], steps[STUCK] = run.gather(lambda job: stuck_runs(job.block)).T
        if run.estimator.takes_unstarted:
            counts = run.gather(lambda job: (~np.isnan(job.block.values)).sum(axis=1))
            sizes[UNSTARTED], sizes[YOUNG] = 1.0 * (counts == 0), np.where(counts > 0, 3 - counts, 0)
        ends = panel.last[panel.usable]
        sizes[EARLY] = max(np.median(ends), common_end(ends)) - panel.last
        sizes[JUMP], steps[JUMP] = run.gather(lambda job: largest_jumps(job.block)).T
        sizes[POOR], sizes[NARROW] = _backtest(run)
        sizes[WILD], steps[WILD] = _wildest(run)
        if not run.estimator.is_adaptive:
            sizes[PATTERN] = run.gather(_pattern)
        if horizon:
            sizes[UNCERTAIN] = run.gather(lambda job: _relative_width(job, horizon), horizon)
        for each in sizes.values():
            each[list(problems)] = np.nan
        return cls(panel, sizes, steps, problems)

    def showing(self, sign: Sign) -> list[int]:
        """The series that show a sign, the worst first."""
        sizes = self.sizes[sign]
        return list(np.argsort(-sizes, kind="stable")[: (sizes > sign.threshold).sum()].tolist())

    @property
    def flagged(self) -> list[int]:
        """The series that show any, in the order of their most urgent one."""
        return list(dict.fromkeys(chain.from_iterable(map(self.showing, self.sizes))))

    def most_in_need(self, count: int) -> dict[int, Sign]:
        """Series, each with a sign: the worst by each sign in turn, so that no one kind of trouble hides the rest."""
        worst = [[(series, sign) for series in self.showing(sign)[:count]] for sign in self.sizes]
        signs: dict[int, Sign] = {}
        for series, sign in filter(None, chain.from_iterable(zip_longest(*worst))):
            signs.setdefault(series, sign)
        return dict(islice(signs.items(), count))

    def details(self, sign: Sign, series: list[int]) -> list[str]:
        """A sentence for each of these series."""
        times = self.panel.calendar.times(self.steps[sign][series]) if sign in self.steps else series
        pairs = zip(self.sizes[sign][series].tolist(), times, strict=True)
        return [sign.detail.format(size, time=time_text(time)) for size, time in pairs]

    def table(self) -> pl.DataFrame:
        """keys, reason: the series that failed, and then the flagged ones with all their signs."""
        reasons = {series: [self.problems[series]] for series in sorted(self.problems)}
        for sign in self.sizes:
            shown = self.showing(sign)
            for series, detail in zip(shown, self.details(sign, shown), strict=True):
                reasons.setdefault(series, []).append(detail)
        order = np.array(list(reasons), np.int64)
        texts = pl.Series("reason", [" ".join(each) for each in reasons.values()], pl.String)
        return long_table(self.panel, [(order, [texts])])[order.argsort().argsort()]


def _backtest(run: Run) -> Floats:
    """(2, S): the errors over the latest few horizons against a naive forecast's, and the share that missed."""
    panel, measures = run.panel, np.full((2, len(run.panel)), np.nan)
    tested = np.flatnonzero(panel.usable & (panel.lengths >= _SHORTEST_TESTED))
    if not len(tested):
        return measures
    horizon = min(usual_horizon(panel.calendar), int(np.median(panel.lengths[tested])) // (2 * _WINDOWS))
    for series in np.array_split(tested, -(-len(tested) * horizon * _WINDOWS // _TESTED_AT_ONCE)):
        some = replace(panel.take(series), keys=pl.DataFrame({"series": series}), future=None)
        trials = run_trials(some, {"": run.model}, run.settings, horizon, windows=_WINDOWS, step=horizon, levels=0.95)
        scores = trials.scores("series").select(pl.col("mase", "coverage_95").cast(pl.Float64)).to_numpy()
        (errors, held), (naive, _) = scores.reshape(2, -1, 2).transpose(0, 2, 1)
        measures[:, series] = errors / np.maximum(naive, 1), 1 - held  # a naive forecast may just have been lucky
    return measures


def _surprises(run: Run) -> Floats:
    """The latest values against a forecast that has not seen them, as a fit that has would bend to them."""
    panel, fractions = run.panel, median_and_tails(0.9997)

    def farthest(job: Job) -> Floats:
        actual = np.take_along_axis(panel.block(job.series, _LATEST).values, job.block.ahead(_LATEST), axis=1)
        median, lower, upper = np.moveaxis(job.estimate.forecast(job.block, _LATEST).quantile(fractions), -1, 0)
        reach = np.where(actual > median, upper, lower) - median
        with np.errstate(all="ignore"):  # after an exact fit there is no reach, and rounding is no surprise
            sizes = np.abs(actual - median) / np.maximum(np.abs(reach), 1e-9 * np.abs(median))
        return np.where(job.block.lengths < _FEWEST_BEFORE, 0, np.fmax.reduce(sizes, axis=1))

    earlier = Run(panel.cut(np.maximum(panel.lengths - _LATEST, 1)), run.model, run.settings, run.prior)
    return earlier.gather(farthest, _LATEST)


def _wildest(run: Run) -> Floats:
    """(2, S): how far out each series' worst anomaly is, and its step."""
    found, wildest = in_history(run, 1 - 1e-6).found, np.zeros((2, len(run.panel)))
    found = found.take(found.worst_first()[::-1])
    wildest[:, found.series] = found.distances, found.steps
    return wildest


def _pattern(job: Job) -> Floats:
    """(S,): the residuals' autocorrelation, in standard errors."""
    errors = job.estimate.residuals(job.block)
    return np.asarray(np.abs(autocorrelation(errors, 1)[:, 0]) * np.sqrt((~np.isnan(errors)).sum(axis=1)))


def _relative_width(job: Job, horizon: int) -> Floats:
    lower, upper = job.estimate.forecast(job.block, horizon).quantile(tails(0.95))[:, -1].T
    least, most = range_of(job.block.values)
    with np.errstate(all="ignore"):
        return np.where(most > least, (upper - lower) / (most - least), 0)
