"""Did it work? What happened after a start, less what the history before it forecasts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from posterity.api import DEFAULT_MODEL, ModelLike, prepare
from posterity.distributions.mixture import Distributions
from posterity.distributions.uncertain import tails
from posterity.execution.assembly import Piece, band, long_table, timed_piece
from posterity.execution.failures import report_problems
from posterity.execution.forecast_tables import check_horizon
from posterity.execution.loop import Job, Run
from posterity.execution.sums import DRAWS, sums_of
from posterity.io.frames import Table
from posterity.options import Options
from posterity.panel import Panel
from posterity.presentation.charts.picture import Picture
from posterity.presentation.question_pictures import impact_picture, ranked_picture
from posterity.presentation.reports import sections
from posterity.presentation.reports.fits import checks
from posterity.presentation.reports.page import Item, Page, Section
from posterity.presentation.reports.sections import FEW_ROWS, interval_grid, untitled
from posterity.presentation.wording import model_text, steps_text, titled
from posterity.questions.effect import Effect, control_terms, steps_between
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.forking import fork_safe
from posterity.runtime.text import Passage, number_text, percent_text, time_text
from posterity.terms import Model, as_model
from posterity.terms.arguments import as_moment

_FEWEST_BEFORE = 6


@fork_safe
@dataclass(frozen=True, repr=False, eq=False)
class Impact(Effect):
    """The effect of something that began at a known time, summed over the steps that have a value.

    Its run is of the history before the start. The series of a block have the same number of steps after that.
    """

    _whole: Panel  # up to the end
    _summaries: dict[float, Floats] = field(default_factory=dict, init=False)  # by level, as each takes many paths

    def percent(self, level: float | None = None) -> Table:
        """The same columns, in percent of the sum that was expected. They are null if that sum may well be zero."""
        return self._out(self._rows(self._summary(level)[:, 1]))

    def steps(self, level: float | None = None) -> Table:
        """keys, time, actual, expected, estimate, lower, upper, p_positive: the effect at each step."""
        return self._out(self._steps(level))

    @property
    def _horizon(self) -> int:
        """The most steps that any series has from the start on."""
        return int((self._whole.lengths - self._run.panel.lengths).max())

    def _table(self, level: float | None = None) -> pl.DataFrame:
        return self._rows(self._summary(level)[:, 0])

    def _steps(self, level: float | None) -> pl.DataFrame:
        fractions = self._fractions(level)

        def rows(job: Job) -> Piece:
            actual = self._actual(job)
            forecast = job.estimate.forecast(job.block, actual.shape[1])
            expected = forecast.quantile(fractions)
            effect = band(actual[..., None] - expected[..., [0, 2, 1]])
            above = _under(forecast, actual)
            columns = {"actual": actual, "expected": expected[..., 0], **effect, "p_positive": above}
            steps = job.block.steps_at(job.block.ahead(actual.shape[1]))
            return timed_piece(self._whole, job, steps, columns, np.ones(actual.shape, bool))

        return long_table(self._whole, self._run.each(rows, self._horizon))

    def _summary(self, level: float | None) -> Floats:
        """(S, 2, 4): the sum and the percentage, each as its median, its bounds and the chance that it is positive."""
        level, fractions = self._level if level is None else level, self._fractions(level)

        def summarise(_: Job, actual: Floats, sums: Distributions) -> Floats:
            expected = sums.quantile(1 - fractions)[:, 0]
            with np.errstate(all="ignore"):
                percent = 100 * (actual - expected) / np.abs(expected)
            percent[:, 1:].sort()  # it rises or falls with the expected sum, so long as that keeps its sign
            percent[~(np.sign(expected[:, 1]) * np.sign(expected[:, 2]) > 0)] = np.nan
            positive = _under(sums, actual)
            return np.stack([np.hstack([actual - expected, positive]), np.hstack([percent, positive])], axis=1)

        if level not in self._summaries:
            self._summaries[level] = self._from_sums(summarise)
        return self._summaries[level].copy()

    def _quantile(self, q: Floats) -> Floats:
        return self._shaped(self._from_sums(lambda _, actual, sums: actual - sums.quantile(1 - q)[:, 0]))

    def _cdf(self, x: Floats) -> Floats:
        thresholds = np.broadcast_to(x, len(self._whole))[:, None]
        above = self._from_sums(lambda job, actual, sums: _under(sums, actual - thresholds[job.series]))
        return self._shaped(1 - above[:, 0])

    def _from_sums(self, answer: Callable[[Job, Floats, Distributions], Floats]) -> Floats:
        """`answer` to each block's actual sums (S, 1), and the forecasts (S, 1) of those."""

        def work(job: Job) -> Floats:
            actual = self._actual(job)
            counted = _counted(job, actual)
            total = np.where(counted.any(axis=1), np.where(counted, actual, 0).sum(axis=1), np.nan)
            return answer(job, total[:, None], sums_of(job, counted[:, None].astype(float)))

        return self._run.gather(work, self._horizon, DRAWS * self._horizon)

    def _actual(self, job: Job) -> Floats:
        """(S, steps): the values from the start on, and NaN for a series that failed."""
        steps = int(self._whole.lengths[job.series[0]] - job.block.lengths[0])
        actual = np.take_along_axis(self._whole.block(job.series).values, job.block.ahead(steps), axis=1)
        actual[[series in self._problems for series in job.series.tolist()]] = np.nan
        return actual

    def _unknown(self) -> list[int]:
        """The series that have no step to sum over."""
        counts = self._run.gather(lambda job: _counted(job, self._actual(job)).sum(axis=1), self._horizon)
        return [int(series) for series in np.flatnonzero(counts == 0)]

    def _picture(self) -> Picture:
        if len(self._whole) == 1:
            return impact_picture(self._run, self._steps(None), self._level)
        title, caption = f"The effect on {self._whole.value}", "Summed over the steps since the start."
        return ranked_picture(title, caption, self._table(), self._whole, self._level)

    def _page(self) -> Page:
        run, panel, level = self._run, self._whole, self._level
        lead: list[Item] = [untitled(self._picture())]
        caveat = (
            f"The effect is what happened, less what {model_text(run)} forecasts from the history before the start. "
            "Whatever else changed at the same time is counted in it."
        )
        if len(panel) > 1:
            parts = [
                Section(
                    "The summed effect, by series",
                    [caveat, sections.ranked_grid(self._table(), panel.keys.columns, level)],
                )
            ]
        else:
            steps = interval_grid(self._steps(None).rename({"estimate": "effect"}), [panel.time], level, FEW_ROWS)
            parts = [
                Section("Step by step", [caveat, steps]),
                replace(checks(run), heading="Residual checks, before the start"),
            ]
        cautions, trust = sections.trust(run, self._source, self._horizon, self._problems)
        parts += [sections.failures(panel, self._problems), trust, sections.reading(self._source, panel)]
        call = sections.call_text("impact", self._source, **self._asked)
        return Page(
            titled(f"The effect on {panel.value}", panel),
            self._source.path,
            str(self._passages()[0]),
            [*cautions, *lead],
            parts,
            call,
        )

    def _passages(self) -> list[Passage]:
        summary, panel, level = self._summary(None), self._whole, f"{100 * self._level:g}%"
        table = self._rows(summary[:, 0])
        if len(panel) > 1:
            above, below = int((summary[:, 0, 1] > 0).sum()), int((summary[:, 0, 2] < 0).sum())
            clear = (
                f"clearly higher than expected in {above:,} of {len(panel):,} series, and clearly lower in {below:,}"
            )
            return [f"After the start, {panel.value} was {clear}, by {level} intervals.", table]
        (effect, low, high, positive), percent = summary[0]
        times = self._steps(None).drop_nulls("estimate")[panel.time]
        span = steps_text(len(times), panel.calendar)
        verdict = "It went up" if low > 0 else "It went down" if high < 0 else "No clear effect"
        share = "" if np.isnan(percent[0]) else f", or {percent[0]:+.1f}% ({percent[1]:+.1f}% to {percent[2]:+.1f}%)"
        return [
            f"{verdict}: over {span}, from {time_text(times[0])} to {time_text(times[-1])}, "
            f"{panel.value} totalled {number_text(abs(effect))} {'more' if effect >= 0 else 'less'} than expected "
            f"({level} interval {number_text(low)} to {number_text(high)}){share}. "
            f"The probability that the effect is positive is {percent_text(positive)}.",
            table,
        ]


@fork_safe
def impact(
    data: Any,
    start: object,
    end: object = None,
    *,
    controls: str | Sequence[str] | None = None,
    model: ModelLike = DEFAULT_MODEL,
    level: float = 0.95,
    **options: Unpack[Options],
) -> Impact:
    """The effect from `start` to `end`, both included, against a forecast from the history before `start`.

    `controls` are columns that move with the series but that the change did not touch. They join the model as
    covariates. It takes the options of `fit`.
    """
    tails(level)
    written = as_model(model)
    added = Model(tuple(term for term in control_terms(controls) if term not in written.terms))
    run, source = prepare(data, written + added, options)
    panel = run.panel
    begin, stop = steps_between(panel.calendar, as_moment(start), end)
    before, until = panel.rows_before(begin), panel.rows_before(stop)
    problems = _unfit_starts(panel, before, until, start) | dict(panel.problems)
    before[list(problems)] = 1
    until[list(problems)] = 2
    run, steps = Run(panel.cut(before), run.model, run.settings), until - before
    check_horizon(int(steps.max()))
    # Draws depend on how many steps they run for, which must not be up to a series' neighbours.
    alike = (np.flatnonzero(steps == each) for each in np.unique(steps))
    run = replace(run, kept=tuple(block for series in alike for block in run.estimates_of(series)))
    problems = {series: f"Before the start, {start}: {why}" for series, why in run.problems.items()} | problems
    asked = {"start": start, "end": end, "model": str(run.model), "level": level}
    result = Impact(run, source, problems, level, asked, panel.cut(until))
    if run.model.inputs:
        lacking = f"No step from {start} on has both a value and {', '.join(run.model.covariates)}; fill those in."
        result = replace(result, _problems=dict.fromkeys(result._unknown(), lacking) | problems)
    report_problems(panel, result._problems)
    return result


def _counted(job: Job, actual: Floats) -> Bools:
    """(S, steps): those that have a value and a forecast, which a step that lacks a control has not."""
    if job.block.covariates:
        actual = actual + job.estimate.forecast(job.block, actual.shape[1]).quantile(0.5)[..., 0]
    return np.asarray(~np.isnan(actual))


def _under(forecast: Distributions, values: Floats) -> Floats:
    """The chance of strictly less than each value, and NaN where that is."""
    return np.where(np.isnan(values), np.nan, forecast.cdf(np.nextafter(values, -np.inf)))


def _unfit_starts(panel: Panel, before: Ints, until: Ints, start: object) -> dict[int, str]:
    """A message for each series with too little before the start or nothing after it, saying what would do."""
    messages = {}
    for chunk in panel.chunks():
        block = panel.block(chunk)
        known = np.column_stack([np.zeros(len(chunk), int), (~np.isnan(block.values)).cumsum(axis=1)])
        early, late = np.take_along_axis(known, np.column_stack([before[chunk], until[chunk]]), axis=1).T
        for place in np.flatnonzero((early < _FEWEST_BEFORE) | (late == early)).tolist():
            rows = np.flatnonzero(~np.isnan(block.values[place]))
            remedy = f"The series has only {len(rows)} values in all."
            if len(rows) > _FEWEST_BEFORE:
                first, last = block.calendar.times(block.take(np.array([place])).steps[0, rows[[_FEWEST_BEFORE, -1]]])
                remedy = f"A start from {time_text(first)} to {time_text(last)} would do."
            messages[int(chunk[place])] = (
                f"The start, {start}, has {early[place]:,} values before it and {late[place] - early[place]:,} from "
                f"it on, but needs at least {_FEWEST_BEFORE} before and 1 after. {remedy}"
            )
    return messages
