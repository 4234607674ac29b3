"""The tables of a fit's changepoint and cycle."""

from collections.abc import Callable

import numpy as np
import polars as pl

from posterity.distributions.piecewise import Piecewise
from posterity.distributions.uncertain import median_and_tails
from posterity.errors import PosterityError
from posterity.execution.assembly import Piece, long_table
from posterity.execution.loop import Job, Run
from posterity.runtime.compiled import Floats, Ints
from posterity.terms import Changepoint, Cycle
from posterity.terms.unknowns import PERIOD, STEP

DATES = ["estimate", "lower", "upper", "most_probable"]

_TERMS = {STEP: Changepoint, PERIOD: Cycle}


def changepoint(run: Run, level: float) -> pl.DataFrame:
    """keys, estimate, lower, upper, most_probable: the time of the change."""
    fractions = median_and_tails(level)

    def columns(step: Piecewise) -> list[Floats]:
        return list(np.append(step.quantile(fractions), step.mode)[:, None])

    return _table(run, STEP, DATES, columns, times=len(DATES))


def changepoint_posterior(run: Run) -> pl.DataFrame:
    """keys, time, probability."""
    return _table(run, STEP, [run.panel.time, "probability"], lambda step: [step.values, step.probability], times=1)


def cycle_posterior(run: Run) -> pl.DataFrame:
    """keys, period, probability, density."""

    def columns(period: Piecewise) -> list[Floats]:
        return [period.values, period.probability, period.probability / (period.highs - period.lows)]

    return _table(run, PERIOD, ["period", "probability", "density"], columns, times=0)


def _table(
    run: Run, name: str, labels: list[str], columns: Callable[[Piecewise], list[Floats]], times: int
) -> pl.DataFrame:
    """Each series' `columns`, of which the first `times` are values of t. One that failed has a row of nulls."""
    if not run.model.find(_TERMS[name]):
        term = name.partition(".")[0]
        raise PosterityError(f'The model {run.model} has no {term}(); fit one like "trend(1) + {term}()".')

    def rows(job: Job) -> Piece:
        found = (job.estimate.unknowns(s).get(name) for s in range(len(job.series)))
        each = [np.array(columns(unknown)) if unknown else np.full((len(labels), 1), np.nan) for unknown in found]
        series: Ints = np.repeat(job.series, [one.shape[1] for one in each])
        numbers = np.concatenate(each, axis=1)
        dated = [run.panel.calendar.times(run.panel.first[series] + (t - 1)) for t in numbers[:times]]
        plain = [pl.Series(column, nan_to_null=True) for column in numbers[times:]]
        return series, [column.alias(label) for column, label in zip(dated + plain, labels, strict=True)]

    return long_table(run.panel, run.each(rows))
