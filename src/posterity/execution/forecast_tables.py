"""The table of a run's forecast, and the horizons that it may have."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from posterity import limits
from posterity.calendars import Calendar
from posterity.calendars.horizons import steps_in
from posterity.distributions.mixture import Distributions
from posterity.distributions.uncertain import Uncertain
from posterity.distributions.validation import check_size
from posterity.errors import CAUTIONS, LOG, PosterityError
from posterity.execution.assembly import Answer, level_fractions, long_tables, timed_piece
from posterity.execution.loop import Job, Run
from posterity.io.advice import option_text
from posterity.panel import Panel, check_future
from posterity.panel.checks import aggregation_text
from posterity.runtime.compiled import Floats
from posterity.runtime.text import time_text
from posterity.terms import Model

LEVELS = (0.8, 0.95)
_FEWEST_EARLY = 3  # steps, under which a series is only late


# By the steps in a year: a few years of yearly data, two of quarterly, one of monthly, a quarter of weekly, …
_HORIZONS = ((1, 6), (4, 8), (24, 12), (60, 13), (300, 20), (400, 28))


@dataclass(frozen=True)
class Request:
    """Which columns a forecast table is to have."""

    levels: float | Sequence[float] = LEVELS
    mean: bool = False
    above: float | None = None
    below: float | None = None

    def columns(self, distributions: Distributions) -> dict[str, Floats]:
        """(S, n) each."""
        fractions = level_fractions(self.levels)
        quantiles = distributions.quantile(np.array(list(fractions.values())))
        columns = dict(zip(fractions, np.moveaxis(quantiles, -1, 0), strict=True))
        if self.mean:
            columns["mean"] = distributions.mean()
        if self.above is not None or self.below is not None:
            columns["probability"] = _Questions(distributions).probability(above=self.above, below=self.below)
        return columns


@dataclass(frozen=True)
class _Questions(Uncertain):
    distributions: Distributions

    def _quantile(self, q: Floats) -> Floats:
        return self.distributions.quantile(q)

    def _cdf(self, x: Floats) -> Floats:
        return self.distributions.cdf(x)


def forecast_table(run: Run, horizon: int, request: Request) -> tuple[pl.DataFrame, dict[int, str]]:
    """keys, time and the requested columns; and why each series that has no forecast has none."""
    ((_, table, problems),) = long_tables([run], partial(forecast_rows, horizon, request), horizon, len(run.panel))
    return table, problems


def forecast_rows(horizon: int, request: Request, job: Job) -> Answer:
    """One block's share of that."""
    block, estimate = job.block, job.estimate
    columns = request.columns(forecast := estimate.forecast(block, horizon))
    log_cautions(job, forecast)
    unknown = dict.fromkeys(np.flatnonzero(np.isnan(columns["median"]).any(axis=1)).tolist(), _UNKNOWN)
    failed = unknown | _unusable_future(job, horizon) | dict(estimate.problems)
    for column in columns.values():
        column[list(failed)] = np.nan
    steps = block.steps_at(block.ahead(horizon))
    return timed_piece(job.run.panel, job, steps, columns, np.ones(steps.shape, bool)), job.placed(failed)


def log_cautions(job: Job, forecast: Distributions) -> None:
    """They are sought only while somebody listens."""
    for s, sentence in job.estimate.cautions(job.block, forecast) if CAUTIONS.isEnabledFor(logging.INFO) else ():
        label = job.run.panel.label(int(job.series[s]))
        CAUTIONS.info(f"For {label}: {sentence}" if label else sentence)


def log_cautions_of(run: Run, horizon: int) -> None:
    """Those of a forecast whose table of steps is not made."""
    if run.estimator.is_adaptive:
        for _ in run.each(lambda job: log_cautions(job, job.estimate.forecast(job.block, horizon)), horizon):
            if not CAUTIONS.isEnabledFor(logging.INFO):
                break


def with_problems(table: pl.DataFrame, panel: Panel, problems: dict[int, str]) -> pl.DataFrame:
    """A table that has as many rows for each series, with a last column `problem`."""
    problems = ended_early(panel, len(table) // len(panel)) | problems
    places: Any = np.full(len(panel), len(problems), np.uint32)
    places[list(problems)] = np.arange(len(problems))
    messages = pl.Series("problem", [*problems.values(), None], pl.String)
    if "problem" in table.columns:
        raise PosterityError("The result has its own column 'problem'; rename the one in the data.")
    return table.hstack([messages[np.repeat(places, len(table) // len(panel))]])


def ended_early(panel: Panel, horizon: int) -> dict[int, str]:
    """A message for each series whose whole forecast is for times that most of the others have passed."""
    early = np.flatnonzero(panel.usable & (panel.last + max(horizon, _FEWEST_EARLY) <= panel.present))
    if not len(early):
        return {}
    lasts, which = np.unique(panel.last[early], return_inverse=True)
    *ends, present = map(time_text, panel.calendar.times(np.append(lasts, panel.present)))
    messages = [
        f"The series ends at {end} and others at {present}, so its forecast is for times that have passed. "
        'Give missing="zero" (--missing zero) if it has been zero since, or origin= (--origin) to start all alike.'
        for end in ends
    ]
    return {series: messages[each] for series, each in zip(early.tolist(), which.tolist(), strict=True)}


def _unusable_future(job: Job, horizon: int) -> dict[int, str]:
    """The series whose future covariates are missing, or are such as the terms cannot take."""
    model = job.run.estimator.model
    return check_future(job.block, horizon, model.inputs) | model.refusals(job.block, horizon)


def future_problems(run: Run, horizon: int) -> dict[int, str]:
    """Why each series that can have no forecast can have none, without making any."""
    problems: dict[int, str] = {}
    if run.model.inputs or run.settings.weights:
        for lacking in run.each(lambda job: job.placed(_unusable_future(job, horizon)), horizon):
            problems |= lacking
    return run.with_their_totals(problems) | run.problems


def usual_horizon(calendar: Calendar) -> int:
    """A horizon that suits the calendar."""
    year, day = calendar.period("year"), calendar.period("day")
    if year is None:
        return 12
    return next((steps for most, steps in _HORIZONS if year <= most), round(min(2 * (day or 24), 1000)))


def steps_ahead(horizon: object, model: Model, calendar: Calendar, last: float, *, has_future: bool) -> int:
    """The number of steps to forecast after the step `last`. A log of events has none, unless times are given."""
    if calendar.is_log and not (has_future or model.inputs):
        raise PosterityError(
            "The rows look like a log of events: their times are haphazard, and their values unrelated. "
            f"{aggregation_text(calendar.times(np.zeros(1)))} If they are readings of one quantity, give "
            f"{option_text('freq', 'irregular')}."
        )
    return steps_in(horizon, calendar, last)


def horizon_of(horizon: object, run: Run, *, has_future: bool = False) -> int:
    """The same for a run, within the limits. What its terms lack in those steps is logged."""
    panel = run.panel
    steps = steps_ahead(horizon, run.model, panel.calendar, panel.usual_last, has_future=has_future)
    for note in run.model.notes(panel, check_horizon(steps, len(panel))):
        LOG.warning(note)
    if early := ended_early(panel, steps):
        first = min(early)
        LOG.warning(f"{len(early):,} of {len(panel):,} series end early. For {panel.label(first)}: {early[first]}")
    return steps


def check_horizon(horizon: object, series: int = 1) -> int:
    """The horizon, if it is within the limits."""
    steps = limits.check_count("The horizon", horizon, limits.HORIZON)
    check_size("This forecast", series * steps, 1 + 2 * len(LEVELS))
    return steps


_UNKNOWN = (
    "The forecast has to run through a gap in which a covariate is unknown too. "
    "Give the covariates for those steps, in rows that have no value."
)
