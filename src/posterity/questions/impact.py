"""Did it work? What happened after a start, less what the history before it forecasts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import polars as pl

from posterity.api import DEFAULT_MODEL, ModelLike, prepare
from posterity.distributions.mixture import Distributions
from posterity.distributions.uncertain import tails
from posterity.errors import PosterityError
from posterity.execution.assembly import Piece, band, long_table, timed_piece
from posterity.execution.failures import refuse_if_all_failed, report_problems
from posterity.execution.forecast_tables import check_horizon
from posterity.execution.loop import Job, Run
from posterity.execution.sums import DRAWS, sums_of
from posterity.io.frames import Table
from posterity.options import Options, Source
from posterity.panel import Panel
from posterity.presentation.charts.picture import Picture
from posterity.presentation.question_pictures import impact_picture, ranked_picture
from posterity.presentation.reports import sections
from posterity.presentation.reports.fits import checks
from posterity.presentation.reports.page import Item, Page, Section
from posterity.presentation.reports.sections import FEW_ROWS, interval_grid, untitled
from posterity.presentation.wording import model_text, steps_text, titled
from posterity.questions.controls import Controls, Donors, split_controls, synthetic_model, with_controls
from posterity.questions.effect import Effect, control_terms, steps_between
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.forking import fork_safe
from posterity.runtime.text import Passage, count_text, number_text, percent_text, scale_text, time_text
from posterity.terms import Auto, Model, as_model
from posterity.terms.arguments import as_moment, several

_FEWEST_BEFORE = 6
_MOST_PLACEBOS = 99


@fork_safe
@dataclass(frozen=True, repr=False, eq=False)
class Impact(Effect):
    """The effect of something that began at a known time, summed over the steps that have a value.

    Its run is of the history before the start. The series of a block have the same number of steps after that.
    """

    _whole: Panel  # up to the end
    _study: _Study
    _is_placebo: bool = False
    _summaries: dict[float, Floats] = field(default_factory=dict, init=False)  # by level, as each takes many paths

    def percent(self, level: float | None = None) -> Table:
        """The same columns, in percent of the sum that was expected. They are null if that sum may well be zero.

        Args:
            level: The probability that the bounds hold. By default that of the call.
        """
        return self._out(self._rows(self._summary(level)[:, 1]))

    def steps(self, level: float | None = None) -> Table:
        """keys, time, actual, expected, estimate, lower, upper, p_positive: the effect at each step.

        Args:
            level: The probability that the bounds hold. By default that of the call.
        """
        return self._out(self._steps(level))

    def placebos(self, level: float | None = None) -> Table:
        """keys, estimate, lower, upper, p_positive: the same analysis of each control series, as if it were treated.

        Args:
            level: The probability that the bounds hold. By default that of the call.
        """
        if self._study.donors is None:
            raise PosterityError("Placebos are the other series of a long table; name the changed one with treated=.")
        return self._out(self._placebos._table(level) if self._placebos else self._rows(np.zeros((1, 4))).clear())

    @cached_property
    def _placebos(self) -> Impact | None:
        """Of many donors, some that are spread evenly. A lone one has no controls of its own."""
        donors = self._study.donors
        if donors is None or len(donors.series) < 2 or self._is_placebo:
            return None
        picked = np.linspace(0, len(donors.series) - 1, min(len(donors.series), _MOST_PLACEBOS)).round().astype(int)
        return replace(self._study.impact(donors.series[picked]), _is_placebo=True)

    def _placebo_counts(self, placebos: Impact) -> tuple[Ints, int]:
        """(S,): how many placebos are as far from zero, each measured by its own interval; and how many there are."""
        theirs = _extremity(placebos._summary(None))
        return (theirs >= _extremity(self._summary(None))[:, None]).sum(axis=1), int((~np.isnan(theirs)).sum())

    @property
    def _method(self) -> str:
        """What made the forecast, for a sentence."""
        controls = self._run.model.find(Controls)
        if controls is None:
            return model_text(self._run)
        return f"a synthetic control from {controls.count:,} series{scale_text(self._run.settings.written_power)}"

    @property
    def _horizon(self) -> int:
        """The most steps that any series has from the start on."""
        return int((self._whole.lengths - self._run.panel.lengths).max())

    def _table(self, level: float | None = None) -> pl.DataFrame:
        table = self._rows(summary := self._summary(level)[:, 0])
        if self._placebos is None:
            return table
        as_far, count = self._placebo_counts(self._placebos)
        return table.hstack([pl.Series("p_placebo", (1 + as_far) / (1 + count) + 0 * summary[:, 0], nan_to_null=True)])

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
            expected = np.where(np.isclose(expected, actual, rtol=1e-13, atol=0), actual, expected)  # an exact fit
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
        counts = self._run.gather(lambda job: _counted(job, self._actual(job)).sum(axis=1, dtype=float), self._horizon)
        return [int(series) for series in np.flatnonzero(counts == 0)]

    def _picture(self) -> Picture:
        if len(self._whole) == 1:
            placebos = self._placebos._steps(None) if self._placebos else None
            return impact_picture(self._run, self._steps(None), placebos, self._method, self._level)
        title, caption = f"The effect on {self._whole.value}", "Summed over the steps since the start."
        return ranked_picture(title, caption, self._table(), self._whole, self._level)

    def _page(self) -> Page:
        run, panel, level = self._run, self._whole, self._level
        lead: list[Item] = [untitled(self._picture())]
        caveat = (
            f"The effect is what happened, less what {self._method} forecasts from the history before the start. "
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
        if placebos := self._placebos:
            how = "Each control series, analysed as if it had been treated. Nothing was done to these."
            parts.insert(
                0, Section("Placebos", [how, sections.ranked_grid(placebos._table(), panel.keys.columns, level)])
            )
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
        table = self._table()
        if len(panel) > 1:
            above, below = int((summary[:, 0, 1] > 0).sum()), int((summary[:, 0, 2] < 0).sum())
            clear = (
                f"clearly higher than expected in {above:,} of {len(panel):,} series, and clearly lower in {below:,}"
            )
            return [f"After the start, {panel.value} was {clear}, by {level} intervals.{self._of_donors()}", table]
        (effect, low, high, positive), percent = summary[0]
        times = self._steps(None).drop_nulls("estimate")[panel.time]
        span = steps_text(len(times), panel.calendar)
        verdict = "It went up" if low > 0 else "It went down" if high < 0 else "No clear effect"
        share = "" if np.isnan(percent[0]) else f", or {percent[0]:+.1f}% ({percent[1]:+.1f}% to {percent[2]:+.1f}%)"
        return [
            f"{verdict}: over {span}, from {time_text(times[0])} to {time_text(times[-1])}, "
            f"{panel.value} totalled {number_text(abs(effect))} {'more' if effect >= 0 else 'less'} than expected "
            f"({level} interval {number_text(low)} to {number_text(high)}){share}. "
            f"The probability that the effect is positive is {percent_text(positive)}.{self._of_donors()}",
            table,
        ]

    def _of_donors(self) -> str:
        """Sentences on the series that were controls, and on their placebos."""
        if (donors := self._study.donors) is None:
            return ""
        text = f" The controls are {len(donors.series):,} other series"
        text += f"; {donors.left_out:,} more had too few values." if donors.left_out else "."
        if self._placebos is None or len(self._whole) > 1:
            return text
        (as_far,), count = self._placebo_counts(self._placebos)
        return f"{text} Of {count_text(count, 'placebo')}, {as_far or 'none'} showed an effect as clear."


@dataclass(frozen=True, eq=False)
class _Study:
    """All that was asked, from which any series' effect can be worked out."""

    run: Run  # of every series, whole
    source: Source
    start: object
    end: object
    level: float
    controls: tuple[str, ...]  # the covariates that make a synthetic control
    donors: Donors | None
    asked: dict[str, object]

    def impact(self, series: Ints) -> Impact:
        """That on some of the series, which are all treated or all donors."""
        panel, model, settings, start = self.run.panel.take(series), self.run.model, self.run.settings, self.start
        before, until = map(panel.rows_before, steps_between(panel.calendar, start, self.end))
        problems = _unfit_starts(panel, before, until, start) | dict(panel.problems)
        before[list(problems)] = 1
        until[list(problems)] = 2
        whole, steps, needed = panel.cut(until), until - before, [*self.controls, *model.covariates]
        check_horizon(int(steps.max()))
        donors = self.donors
        if count := len(self.controls) + (int((donors.series != series[0]).sum()) if donors else 0):
            others = (lambda place, steps: donors.beside(int(series[place]), steps)) if donors else None
            whole = with_controls(whole, before, Controls(count), self.controls, others, settings.written_power)
            model = synthetic_model(model, count, whole)
        run = Run(whole.cut(before), model, settings)
        # Draws depend on how many steps they run for, which must not be up to a series' neighbours.
        alike = (np.flatnonzero(steps == each) for each in np.unique(steps))
        run = replace(run, kept=tuple(block for some in alike for block in run.estimates_of(some)))
        problems = {place: f"Before the start, {start}: {why}" for place, why in run.problems.items()} | problems
        result = Impact(run, self.source, problems, self.level, self.asked, whole, self)
        if not model.inputs:
            return result
        lacking = f"No step from {start} on has both a value and {', '.join(needed) or 'controls'}; fill those in."
        return replace(result, _problems=dict.fromkeys(result._unknown(), lacking) | problems)


@fork_safe
def impact(
    data: Any,
    start: object,
    end: object = None,
    *,
    controls: str | Sequence[str] | None = None,
    treated: object = None,
    model: ModelLike = DEFAULT_MODEL,
    level: float = 0.95,
    **options: Unpack[Options],
) -> Impact:
    """The effect of something that began at a known time: what happened, less a forecast from the history before it.

    Args:
        data: One series, or many in a long table.
        start, end: The first and the last time to count, both included. By default it runs to the end of the data.
        controls: Columns that move with the series but that the change did not touch. There may be more of them than
            earlier values.
        treated: The key of the series that was changed, or a list of several. The other series are then the controls.
        model: What forecasts. With controls, auto() gives way to a synthetic control; a model that is written out
            takes them as covariates.
        level: The probability that the intervals hold.
        options: Those of `fit`.
    """
    tails(level)
    as_moment(start)
    if treated is not None and options.get("totals"):
        raise PosterityError("A total holds the treated series, so it cannot be a control; leave out totals=.")
    written, named = as_model(model), control_terms(controls)
    present = {member for term in written.terms for member in term.members}
    run, source = prepare(data, written + Model(tuple(term for term in named if term not in present)), options)
    panel, series, pooled, donors = run.panel, np.arange(len(run.panel)), list[str](), None
    if written.find(Auto):
        pooled, others = split_controls(replace(run.model, prior=run.settings.prior), panel)
        run = replace(run, model=others)
    if treated is not None:
        series = _places_of(treated, panel)
        refuse_if_all_failed(panel.take(series), panel.take(series).problems)
        donors = Donors.of(panel, series, *steps_between(panel.calendar, start, end))
    asked = {"start": start, "end": end, "controls": [term.name for term in named] or None, "treated": treated}
    asked |= {"model": str(written), "level": level}
    result = _Study(run, source, start, end, level, tuple(pooled), donors, asked).impact(series)
    report_problems(result._whole, result._problems)
    return result


def _places_of(treated: object, panel: Panel) -> Ints:
    """The series that some keys name. They are matched as text, which is all that a command has."""
    if not panel.keys.width:
        raise PosterityError(
            "treated= picks one series of many; name the column that tells them apart with by= (--by)."
        )
    places = {tuple(map(str, key)): place for place, key in enumerate(panel.keys.rows())}
    keys = [
        each if isinstance(each, tuple) else (each,)
        for each in ([treated] if isinstance(treated, tuple) else several(treated))
    ]
    if not keys:
        raise PosterityError("treated= is empty; give the key of the series that was changed.")
    return np.unique([places[text] if (text := tuple(map(str, key))) in places else panel.find(key) for key in keys])


def _extremity(summary: Floats) -> Floats:
    """(S,): each effect over the distance from it to the bound that lies toward zero. Past 1 it is clear."""
    effect, low, high = summary[:, 0, :3].T
    with np.errstate(all="ignore"):
        return np.where(effect == 0, 0, effect / (effect - np.where(effect > 0, low, high)))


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
