"""Is it rising? A straight trend beside the calendar's seasons, under noise that may persist up to a random walk."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from posterity.api import prepare
from posterity.calendars import Calendar
from posterity.distributions.mixture import Marginals, transform, untransform
from posterity.distributions.uncertain import tails
from posterity.errors import PosterityError
from posterity.execution.assembly import Piece, band, long_table, timed_piece
from posterity.execution.failures import report_problems
from posterity.execution.loop import Job, Run
from posterity.io.frames import Table
from posterity.options import Options
from posterity.panel import Panel
from posterity.presentation.charts.picture import Picture
from posterity.presentation.question_pictures import ranked_picture, slope_picture
from posterity.presentation.reports import sections
from posterity.presentation.reports.fits import checks
from posterity.presentation.reports.page import Item, Page, Section
from posterity.presentation.reports.sections import untitled
from posterity.questions.effect import Effect, control_terms, steps_between
from posterity.runtime.compiled import Floats, Ints
from posterity.runtime.forking import fork_safe
from posterity.runtime.text import Passage, number_text, percent_text, time_text, transformed_text
from posterity.terms import Model, Season, noise, season, trend
from posterity.terms.arguments import as_moment
from posterity.terms.model import in_history

_FEWEST = 6  # values, and one more for each control
_CYCLES = 1.5  # of a season that the values must span, or it could not be told from the trend
_VALUES_A_COLUMN = 3  # that the seasons must leave
_LONGEST_FULL_SEASON, _HARMONICS_OF_LONG_SEASON = 12, 4  # finer detail averages out, and moves no trend
_SEASON_WORDS = {"day": "daily", "week": "weekly", "year": "yearly"}


@fork_safe
@dataclass(frozen=True, repr=False, eq=False)
class Slope(Effect):
    """Each series' trend: per year, or per step without dates. Under a transform it is on that scale.

    Its run is of the series from the start to the end, under the first one's model.
    """

    _slopes: tuple[tuple[Ints, Marginals], ...]  # (S, 1) for each block, per step

    def line(self, level: float | None = None) -> Table:
        """keys, time, actual, estimate, lower, upper: the trend through the data's middle, at the slope's bounds.

        Args:
            level: The probability that the bounds hold. By default that of the call.
        """
        return self._out(self._line(level))

    def _table(self, level: float | None = None) -> pl.DataFrame:
        positive = 1 - self._gather(lambda slopes, _: slopes.cdf(0.0))
        return self._rows(np.hstack([self._bounds(level) * self._steps_a_unit, positive]))

    def _line(self, level: float | None = None) -> pl.DataFrame:
        slopes, power = self._bounds(level), self._run.settings.written_power

        def rows(job: Job) -> Piece:
            block = job.block
            with np.errstate(all="ignore"):
                y = transform(block.values, power)
                middle, height = (np.nansum(x, axis=1) / np.isfinite(y).sum(axis=1) for x in (block.t + 0 * y, y))
                lines = height[:, None, None] + (block.t - middle[:, None])[..., None] * slopes[job.series, None]
                lines = untransform(np.dstack([lines[..., 0], np.sort(lines[..., 1:])]), power)
            return timed_piece(
                self._run.panel, job, block.steps, {"actual": block.values, **band(lines)}, in_history(block)
            )

        return long_table(self._run.panel, self._run.each(rows))

    def _bounds(self, level: float | None) -> Floats:
        """(S, 3): the median and the bounds, per step."""
        fractions = self._fractions(level)
        return self._gather(lambda slopes, _: slopes.quantile(fractions)[:, 0])

    def _quantile(self, q: Floats) -> Floats:
        return self._shaped(self._gather(lambda slopes, _: slopes.quantile(q)[:, 0]) * self._steps_a_unit)

    def _cdf(self, x: Floats) -> Floats:
        thresholds = np.broadcast_to(x, len(self._run.panel))[:, None] / self._steps_a_unit
        return self._shaped(self._gather(lambda slopes, series: slopes.cdf(thresholds[series]))[:, 0])

    def _gather(self, ask: Callable[[Marginals, Ints], Floats]) -> Floats:
        """(S, any): each block's answer in its series' places, and NaN for those that have none."""
        answers = np.concatenate([ask(slopes, series) for series, slopes in self._slopes])
        whole = np.full((len(self._run.panel), answers.shape[1]), np.nan)
        whole[np.concatenate([series for series, _ in self._slopes])] = answers
        return whole

    @property
    def _steps_a_unit(self) -> float:
        return self._run.panel.calendar.period("year") or 1.0

    @property
    def _unit(self) -> str:
        return "year" if self._run.panel.calendar.period("year") else "step"

    def _picture(self) -> Picture:
        panel, answer = self._run.panel, str(self._passages()[0])
        if len(panel) == 1:
            return slope_picture(panel, self._line(), self._level, answer)
        return ranked_picture(f"The trend of {panel.value}", answer, self._table(), panel, self._level)

    def _glance(self) -> Picture:
        """Without the answer, which a notebook and a report have beside it."""
        picture = self._picture()
        return replace(picture, caption=picture.caption.removeprefix(str(self._passages()[0])))

    def _page(self) -> Page:
        panel, table = self._run.panel, self._table()
        answer, *rest = (each for each in self._passages() if isinstance(each, str))
        grid = sections.ranked_grid(table, panel.keys.columns, self._level)
        picture = self._glance()
        lead: list[Item] = [untitled(picture)]
        parts = [
            Section(f"The change in a {self._unit}", [grid, *rest]),
            *([checks(self._run.keep())] if len(panel) == 1 else []),
            sections.failures(panel, self._problems),
            sections.reading(self._source, panel),
        ]
        call = sections.call_text("slope", self._source, **self._asked)
        return Page(picture.title, self._source.path, answer, lead, parts, call)

    def _passages(self) -> list[Passage]:
        table, panel, level = self._table(), self._run.panel, f"{100 * self._level:g}%"
        power = self._run.settings.written_power
        value = transformed_text(panel.value, power)
        if len(panel) > 1:
            rising, falling = int((table["lower"] > 0).sum()), int((table["upper"] < 0).sum())
            clear = f"clearly rising in {rising:,} of {len(panel):,} series, and clearly falling in {falling:,}"
            return [f"{value} is {clear}, by {level} intervals of the change in a {self._unit}.", table]
        estimate, low, high, positive = table.row(0)[-4:]
        verdict = "It is rising" if low > 0 else "It is falling" if high < 0 else "No clear trend"
        first, last = map(time_text, panel.calendar.times(np.array([panel.first[0], panel.last[0]])))
        growth = f", which is {100 * np.expm1(min(estimate, 700)):+.3g}% in {panel.value}" if power == 0 else ""
        return [
            f"{verdict}: from {first} to {last}, {value} changed by {'+' * (estimate > 0)}{number_text(estimate)} a "
            f"{self._unit} ({level} interval {number_text(low)} to {number_text(high)}){growth}. "
            f"The probability that the trend is upward is {percent_text(positive)}.",
            table,
            _allowances(self._run.model, panel.calendar),
        ]


@fork_safe
def slope(
    data: Any,
    start: object = None,
    end: object = None,
    *,
    controls: str | Sequence[str] | None = None,
    level: float = 0.95,
    **options: Unpack[Options],
) -> Slope:
    """The straight trend: per year, or per step without dates.

    It allows for the calendar's seasons, and for autocorrelated noise up to a random walk.

    Args:
        data: One series, or many in a long table.
        start, end: The first and the last time to count, both included. By default all of the data counts.
        controls: Columns whose effect is not to count as trend.
        level: The probability that the interval holds.
        options: Those of `fit`.
    """
    tails(level)
    rest = Model((*control_terms(controls), noise(ar=1, white=True)))
    whole, source = prepare(data, rest, options)
    panel, problems = _window(whole.panel, start, end, _FEWEST + len(rest.covariates))
    runs = tuple(
        (series, Run(panel.take(series), Model((trend(1), *seasons)) + rest, whole.settings))
        for seasons, series in _by_seasons(panel, problems).items()
    )
    slopes = []
    for series, run in runs:
        for places, marginals, failed in run.each(_slopes):
            slopes.append((series[places], marginals))
            problems |= {int(series[place]): why for place, why in failed.items()}
    report_problems(panel, problems)
    asked = {"start": start, "end": end, "controls": list(rest.covariates) or None, "level": level}
    return Slope(replace(runs[0][1], panel=panel), source, problems, level, asked, tuple(slopes))


def _slopes(job: Job) -> tuple[Ints, Marginals, dict[int, str]]:
    """A block's series, their coefficients of t, and its problems. The rest of each fit is let go."""
    every, row = job.estimate.coefficients(), [job.estimate.names.index("t")]
    slopes = Marginals(every.weights, every.location[:, row], every.scale[:, row], every.df)
    return job.series, slopes, job.placed(job.estimate.problems)


def _window(panel: Panel, start: object, end: object, fewest: int) -> tuple[Panel, dict[int, str]]:
    """The panel from `start` to `end`, and a message for each series that has too little of it."""
    calendar = panel.calendar
    begin, stop = steps_between(calendar, start, end)
    earliest = panel.first.min()
    if start is not None and calendar.span(as_moment(start))[1] < earliest and panel.usable.any():
        first = time_text(calendar.times(np.array([earliest]))[0])
        raise PosterityError(f"The start, {start}, is before the data begins. Give {first} or later, or no start.")
    skipped, until, problems = panel.rows_before(begin), panel.rows_before(stop), {}
    asked = "".join(f" {word} {when}" for word, when in (("from", start), ("up to", end)) if when is not None)
    for chunk in panel.chunks():
        block = panel.block(chunk)
        place, known = np.arange(block.values.shape[1]), ~np.isnan(block.values)
        counts = (known & (place >= skipped[chunk, None]) & (place < until[chunk, None])).sum(axis=1)
        for s in np.flatnonzero(counts < fewest).tolist():
            steps = block.take(np.array([s])).steps[0, known[s]]
            remedy = f"It has only {len(steps)} in all." if asked else "Give a longer series."
            if len(steps) >= fewest:
                first, early, late, last = map(time_text, calendar.times(steps[[0, fewest - 1, -fewest, -1]]))
                remedy = f"It runs from {first} to {last}: start by {late}, and end from {early} on."
            problems[int(chunk[s])] = f"A slope needs {fewest} values, and the series has {counts[s]}{asked}. {remedy}"
    problems |= panel.problems
    skipped[list(problems)], until[list(problems)] = 0, 1
    cut = panel.cut(until)
    begins = panel.first + skipped
    if not calendar.regular:
        begins = np.where(panel.usable, panel.rows.steps[panel.rows.starts + skipped], panel.first)
    rows = replace(panel.rows, base=panel.rows.base + skipped)
    return replace(cut, rows=rows, first=begins, lengths=cut.lengths - skipped), problems


def _by_seasons(panel: Panel, problems: dict[int, str]) -> dict[tuple[Season, ...], Ints]:
    """The series that have no problem, by the seasons that their own values can support."""
    periods, groups = _periods(panel.calendar), defaultdict(list)
    for chunk in panel.chunks():
        block, chosen = panel.block(chunk), {}
        times = np.broadcast_to(block.t, block.values.shape)
        for series, t, known in zip(chunk.tolist(), times, ~np.isnan(block.values), strict=True):
            if series not in problems:
                if (key := t[known].tobytes()) not in chosen:
                    chosen[key] = _seasons(periods, t[known])
                groups[chosen[key]].append(series)
    return {seasons: np.sort(series) for seasons, series in groups.items()}


def _periods(calendar: Calendar) -> dict[str, float]:
    """The steps in each season that the calendar suggests, shortest first."""
    return {unit: period for unit in _SEASON_WORDS if (period := calendar.period(unit) or 0) >= 2}


def _seasons(periods: dict[str, float], t: Floats) -> tuple[Season, ...]:
    """The seasons, each with as many harmonics as values at the times `t` can tell."""
    seasons, spare = [], len(t) // _VALUES_A_COLUMN
    for unit, period in periods.items():
        phases = len(np.unique(np.round(t % period, 6)))
        harmonics = int(period / 2) if period <= _LONGEST_FULL_SEASON else _HARMONICS_OF_LONG_SEASON
        harmonics = min(harmonics, (spare + 1) // 2, phases // 2 if phases >= period else (phases - 1) // 2)
        if harmonics > 0 and t[-1] - t[0] + 1 >= _CYCLES * period:
            seasons.append(season(unit, harmonics))
            spare -= 2 * harmonics
    return tuple(seasons)


def _allowances(model: Model, calendar: Calendar) -> str:
    """What the interval allows for, and whether a yearly season could still pass for trend."""
    units = [str(term.period) for term in model.terms if isinstance(term, Season)]
    allowed = [*(f"a {_SEASON_WORDS[unit]} season" for unit in units), *model.covariates]
    text = f"This allows for {', '.join(allowed)}{' and ' * bool(allowed)}noise that may persist, up to a random walk."
    if "year" in _periods(calendar) and "year" not in units:
        text += " There is too little data to allow for a yearly season; if there is one, it counts as trend."
    return text
