"""Did it work? What happened after a start, less what the history before it forecasts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import polars as pl

from posterity.api import DEFAULT_MODEL, ModelLike, prepare
from posterity.core.compiled import Floats, Ints
from posterity.core.draws import Draws
from posterity.core.uncertain import Uncertain, tails
from posterity.display import Passage, number_text, percent_text, time_text
from posterity.errors import PosterityError
from posterity.estimation.loop import Part, Run, report_problems
from posterity.forking import fork_safe
from posterity.options import Options, Source
from posterity.panel import Panel
from posterity.plots.page import Page
from posterity.plots.picture import Picture
from posterity.questions.pictures import impact_picture, ranked_picture
from posterity.results.assembly import Piece, band, long_table, piece, problems_table, timed_piece
from posterity.results.forecast import check_horizon
from posterity.results.presenting import Presentable
from posterity.results.total import DRAWS, steady_paths
from posterity.tables import Table
from posterity.terms import Model, as_model, column
from posterity.terms.arguments import as_moment, several

_FEWEST_BEFORE = 6


@fork_safe
@dataclass(frozen=True, repr=False, eq=False)
class Impact(Uncertain, Presentable):
    """The effect of something that began at a known time. The three questions are about its sum over the steps."""

    _run: Run  # on the history before the start
    _whole: Panel  # up to the end
    _source: Source
    _horizon: int
    _level: float
    _problems: dict[int, str]
    _asked: dict[str, object]  # the arguments, for a report to repeat

    @property
    def keys(self) -> Table:
        """The series' keys, in the order of the arrays."""
        return self._source.kind.restore(self._whole.keys)

    @property
    def problems(self) -> Table:
        """keys, message: the series whose effect is unknown."""
        return self._source.kind.restore(problems_table(self._whole, self._problems))

    def table(self, level: float | None = None) -> Table:
        """keys, estimate, lower, upper, p_positive: the effect, summed over the steps that have a value."""
        return self._source.kind.restore(self._rows(self._summary(level)[:, 0]))

    def percent(self, level: float | None = None) -> Table:
        """The same columns, in percent of the sum that was expected. They are null if that sum may well be zero."""
        return self._source.kind.restore(self._rows(self._summary(level)[:, 1]))

    def steps(self, level: float | None = None) -> Table:
        """keys, time, actual, expected, estimate, lower, upper, p_positive: the effect at each step."""
        return self._source.kind.restore(self._steps(level))

    def _steps(self, level: float | None) -> pl.DataFrame:
        fractions = self._fractions(level)

        def rows(part: Part) -> Piece:
            actual, forecast = self._actual(part), part.estimate.forecast(part.block, self._horizon)
            expected = forecast.quantile(fractions)
            effect = band(actual[..., None] - expected[..., [0, 2, 1]])
            above = forecast.cdf(np.nextafter(np.nan_to_num(actual), -np.inf)) + 0 * actual
            columns = {"actual": actual, "expected": expected[..., 0], **effect, "p_positive": above}
            ahead = part.block.ahead(self._horizon)
            shown = ahead < self._whole.lengths[part.series, None]
            shown[:, 0] = True
            return timed_piece(self._whole, part, part.block.steps_at(ahead), columns, shown)

        return long_table(self._whole, self._run.each(rows, self._horizon))

    def _summary(self, level: float | None) -> Floats:
        """(S, 2, 4): the sum and the percentage, each as its median, its bounds and the chance that it is positive."""
        fractions = self._fractions(level)

        def summarise(_: Part, actual: Floats, expected: Floats) -> Floats:
            effect = Draws(actual - expected)
            with np.errstate(all="ignore"):
                percent = Draws(100 * (actual - expected) / np.abs(expected)).quantile(fractions)
            low, high = np.moveaxis(Draws(expected).quantile(fractions[1:]), -1, 0)
            percent[~(np.sign(low) * np.sign(high) > 0)] = np.nan
            positive = 1 - effect.cdf(0.0)[..., None]
            return np.concatenate(
                [np.dstack([effect.quantile(fractions), positive]), np.dstack([percent, positive])], 1
            )

        return self._from_sums(summarise)

    def _quantile(self, q: Floats) -> Floats:
        return self._shaped(self._from_sums(lambda _, actual, expected: Draws(actual - expected).quantile(q)[:, 0]))

    def _cdf(self, x: Floats) -> Floats:
        thresholds = np.broadcast_to(x, len(self._whole))[:, None]
        return self._shaped(
            self._from_sums(lambda part, actual, expected: Draws(actual - expected).cdf(thresholds[part.series])[:, 0])
        )

    def _from_sums(self, answer: Callable[[Part, Floats, Floats], Floats]) -> Floats:
        """`answer` to each block's actual sums (S, 1, 1) and the draws (S, 1, DRAWS) of its expected ones."""

        def work(part: Part) -> Floats:
            actual, sums = self._actual(part), []
            for paths in steady_paths(part, self._horizon):
                counted = ~np.isnan(actual[:, None] + paths[:, :1])  # a step that lacks a control has no forecast
                sums.append(np.where(counted, paths, 0).sum(axis=2))
            total = np.where(counted, actual[:, None], 0).sum(axis=2)
            total[~counted.any(axis=2)] = np.nan
            return answer(part, total[..., None], np.concatenate(sums, axis=1)[:, None])

        return self._run.gather(work, self._horizon, DRAWS * self._horizon)

    def _actual(self, part: Part) -> Floats:
        """(S, horizon), and NaN for a series that failed."""
        actual = np.take_along_axis(
            self._whole.block(part.series, self._horizon).values, part.block.ahead(self._horizon), axis=1
        )
        actual[np.isin(part.series, list(self._problems))] = np.nan
        return actual

    def _fractions(self, level: float | None) -> Floats:
        return np.append(0.5, tails(self._level if level is None else level))

    def _shaped(self, array: Floats) -> Floats:
        return array if self._whole.keys.width else array[0]

    def _rows(self, numbers: Floats) -> pl.DataFrame:
        columns = band(numbers[:, None]) | {"p_positive": numbers[:, 3:]}
        return long_table(self._whole, [piece(np.arange(len(numbers)), columns, np.ones((len(numbers), 1), bool))])

    def _picture(self) -> Picture:
        if len(self._whole) == 1:
            return impact_picture(self._run, self._steps(None), self._level)
        title, caption = f"The effect on {self._whole.value}", "Summed over the steps since the start."
        return ranked_picture(title, caption, self._rows(self._summary(None)[:, 0]), self._whole, self._level)

    def _page(self) -> Page:
        from posterity.report.questions import impact_page

        return impact_page(self)

    def _passages(self) -> list[Passage]:
        summary, panel, level = self._summary(None), self._whole, f"{100 * self._level:g}%"
        table = self._rows(summary[:, 0])
        if panel.keys.width:
            above, below = int((summary[:, 0, 1] > 0).sum()), int((summary[:, 0, 2] < 0).sum())
            clear = (
                f"clearly higher than expected in {above:,} of {len(panel):,} series, and clearly lower in {below:,}"
            )
            return [f"After the start, {panel.value} was {clear}, by {level} intervals.", table]
        (effect, low, high, positive), percent = summary[0]
        times = self._steps(None).drop_nulls("estimate")[panel.time]
        if times.is_empty():
            return ["No step after the start has both a value and its controls, so the effect is unknown.", table]
        verdict = "It went up" if low > 0 else "It went down" if high < 0 else "No clear effect"
        share = "" if np.isnan(percent[0]) else f", or {percent[0]:+.1f}% ({percent[1]:+.1f}% to {percent[2]:+.1f}%)"
        return [
            f"{verdict}: over {len(times):,} steps, from {time_text(times[0])} to {time_text(times[-1])}, "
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
    added = [column(str(name)) for name in several(() if controls is None else controls)]
    run, source = prepare(data, written + Model(tuple(term for term in added if term not in written.terms)), options)
    panel, calendar = run.panel, run.panel.calendar
    begin = calendar.span(as_moment(start))[0]
    stop = np.inf if end is None else calendar.span(as_moment(end))[1]
    if stop <= begin:
        raise PosterityError(f"The end, {end}, is before the start, {start}; swap them.")
    before, until = panel.rows_before(begin), panel.rows_before(stop)
    problems = _unfit_starts(panel, before, until, start) | dict(panel.problems)
    before[list(problems)] = 1
    until[list(problems)] = 2
    run = Run(panel.cut(before), run.model, run.settings)
    if len(problems) < len(panel):
        run = run.keep()
        problems = {series: f"Before the start, {start}: {why}" for series, why in run.problems.items()} | problems
    report_problems(panel, problems)
    asked = {"start": start, "end": end, "model": str(run.model), "level": level}
    return Impact(run, panel.cut(until), source, check_horizon(int((until - before).max())), level, problems, asked)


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
