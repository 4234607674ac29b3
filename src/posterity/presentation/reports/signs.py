"""Which of a panel's series need a look, and why. Every series is measured, a block at a time."""

from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from posterity.distributions.uncertain import median_and_tails, tails
from posterity.execution.loop import Job, Run
from posterity.execution.scoring import known_mean
from posterity.models.diagnostics import autocorrelation
from posterity.runtime.compiled import Floats
from posterity.runtime.gapped import range_of

_LATEST = 3  # steps, which are forecast from those before them
_FEWEST_BEFORE = 8


class Sign(NamedTuple):
    """A reason to look at a series: a measure of it that passes a threshold."""

    name: str
    threshold: float
    detail: str  # with a place for the measure


# A sound series shows each about once in a thousand times, or less often.
SURPRISE = Sign("A latest value is a surprise", 1.0, "A latest value is {:.3g} times as far out as seemed possible.")
WILD = Sign("A wild value in the history", 5.0, "One of its values is {:,.1f} standard deviations out.")
SET_ASIDE = Sign(
    "Wild values were set aside", 0.0, "Wild values were set aside. It leaps by {:.3g} times its mean change."
)
PATTERN = Sign("The model misses a pattern", 3.3, "Its residuals are autocorrelated, by {:,.1f} standard errors.")
UNCERTAIN = Sign("The forecast is very uncertain", 5.0, "Its last 95% interval is {:.3g} times as wide as its history.")
EARLY = Sign("It ends early", 1.5, "It ends {:,.0f} steps before most of the others.")


def measure(run: Run, horizon: int) -> dict[Sign, Floats]:
    """(S,) each: the measures that apply to this model. With no horizon, there is no forecast to measure."""
    panel, measures = run.panel, {SURPRISE: _surprises(run)}
    if run.estimator.is_adaptive:  # which leaves a wild value no residual
        measures[SET_ASIDE] = run.gather(_leaps)
    else:
        measures[WILD], measures[PATTERN] = run.gather(_misfits).T
    if horizon:
        measures[UNCERTAIN] = run.gather(lambda job: _relative_width(job, horizon), horizon)
    return measures | {EARLY: np.median(panel.last[panel.usable]) - panel.last}


def most_in_need(measures: dict[Sign, Floats], count: int) -> dict[int, Sign]:
    """Series, each with its sign: the worst by each sign in turn, so that no one kind of trouble hides the rest."""
    worst = [
        [(int(each), sign) for each in np.argsort(-sizes, kind="stable")[:count] if sizes[each] > sign.threshold]
        for sign, sizes in measures.items()
    ]
    signs: dict[int, Sign] = {}
    for series, sign in filter(None, chain.from_iterable(zip_longest(*worst))):
        signs.setdefault(series, sign)
    return dict(islice(signs.items(), count))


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


def _misfits(job: Job) -> Floats:
    """(S, 2): the largest residual, and the residuals' autocorrelation in standard errors."""
    errors = job.estimate.residuals(job.block)
    pattern = autocorrelation(errors, 1)[:, 0] * np.sqrt((~np.isnan(errors)).sum(axis=1))
    return np.column_stack([np.fmax.reduce(np.abs(errors), axis=1), np.abs(pattern)])


def _leaps(job: Job) -> Floats:
    """The largest change over the mean one, in the series that had values set aside."""
    changes = np.abs(np.diff(job.block.values, axis=1, prepend=np.nan))
    with np.errstate(all="ignore"):
        leaps = np.fmax(np.fmax.reduce(changes, axis=1) / known_mean(changes, 1), 1)
    return np.where(job.estimate.statistics(job.block)["set_aside"] > 0, leaps, 0)


def _relative_width(job: Job, horizon: int) -> Floats:
    lower, upper = job.estimate.forecast(job.block, horizon).quantile(tails(0.95))[:, -1].T
    least, most = range_of(job.block.values)
    with np.errstate(all="ignore"):
        return np.where(most > least, (upper - lower) / (most - least), 0)
