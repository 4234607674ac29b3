"""The forecast of the sum or the peak of some steps, from their joint distribution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from posterity import limits
from posterity.distributions.draws import Shifted
from posterity.distributions.mixture import Distributions
from posterity.distributions.uncertain import Uncertain
from posterity.errors import PosterityError
from posterity.execution.assembly import Piece, long_table, problems_table, timed_piece
from posterity.execution.forecast_tables import LEVELS, Request
from posterity.execution.loop import Job, Run
from posterity.execution.sums import DRAWS, peaks_of, sums_of
from posterity.io.frames import Table
from posterity.options import Source
from posterity.panel.block import Block
from posterity.presentation.charts.picture import Picture
from posterity.presentation.forecast_pictures import total_picture
from posterity.presentation.reports.fits import forecast_page, total_page
from posterity.presentation.reports.page import Page
from posterity.results.result import Result
from posterity.runtime.compiled import Bools, Floats
from posterity.runtime.forking import fork_safe
from posterity.runtime.text import Passage, time_text

PERIODS = ("day", "week", "month", "quarter", "year")


class Periods(NamedTuple):
    """The G sums of each series of a block."""

    weights: Floats  # (S, G, horizon): 1 at the forecast's steps in each
    observed: Floats  # (S, G): what each has gathered in the history; NaN if part of that is unknown
    starts: Floats  # (S, G): the first step of each
    whole: Bools  # (S, G): whether the horizon finishes it


@fork_safe
@dataclass(frozen=True, repr=False, eq=False)
class Total(Uncertain, Result):
    """Sums of a forecast. Arrays have a series axis if there are keys, then a period axis if there are periods."""

    _run: Run
    _source: Source
    horizon: int
    per: str | None
    _problems: dict[int, str]

    _noun: ClassVar[str] = "total"
    _combine: ClassVar[np.ufunc] = np.add
    _of_none: ClassVar[float] = 0.0

    def __post_init__(self) -> None:
        if self.per is not None and self.per not in PERIODS:
            raise PosterityError(f"A {self._noun} is over the horizon, or by {', '.join(PERIODS)}; got {self.per!r}.")
        self._count()

    @property
    def problems(self) -> Table:
        """keys, message: the series that have no forecast, or no total for a period that has begun."""
        return self._out(problems_table(self._run.panel, self._unknown_starts() | self._problems))

    def table(
        self,
        levels: float | Sequence[float] = LEVELS,
        *,
        mean: bool = False,
        above: float | None = None,
        below: float | None = None,
    ) -> Table:
        """keys, time, median and bounds, as a forecast's. The time is the first of the sum's steps.

        Args:
            levels: The probabilities that the pairs of bounds hold.
            mean: Whether to add the column `mean`.
            above, below: Thresholds for the column `probability`. With both, it is of a value between them.
        """
        return self._out(self._table(Request(levels, mean, above, below)))

    def mean(self) -> Floats:
        """The mean, trimmed by 0.1% a side."""
        return self._ask(lambda sums, _: sums.mean())

    def _quantile(self, q: Floats) -> Floats:
        return self._ask(lambda sums, _: sums.quantile(q))

    def _cdf(self, x: Floats) -> Floats:
        count = len(self._run.panel)
        thresholds = np.broadcast_to(x, (count, self._count())) if self.per else np.broadcast_to(x, count)[:, None]
        return self._ask(lambda sums, job: sums.cdf(thresholds[job.series]))

    def _ask(self, question: Callable[[Distributions, Job], Floats]) -> Floats:
        count = self._count()

        def answer(job: Job) -> Floats:
            periods = self._periods(job, count)
            array = np.array(question(self._distributions(job, periods), job))
            array[~periods.whole] = np.nan
            return array

        array = self._run.gather(answer, self.horizon, DRAWS * self.horizon)
        return self._shaped(array if self.per else array[:, 0])

    def _table(self, request: Request) -> pl.DataFrame:
        count = self._count()

        def rows(job: Job) -> Piece:
            periods = self._periods(job, count)
            failed = np.array([series in self._problems for series in job.series.tolist()])[:, None]
            sums = self._distributions(job, periods)
            columns = {name: np.where(failed, np.nan, each) for name, each in request.columns(sums).items()}
            return timed_piece(
                self._run.panel, job, periods.starts, columns, periods.whole | (np.arange(count) == 0) & failed
            )

        return long_table(self._run.panel, self._run.each(rows, self.horizon, DRAWS * self.horizon))

    def _distributions(self, job: Job, periods: Periods) -> Distributions:
        return Shifted(sums_of(job, periods.weights), periods.observed)

    def _count(self) -> int:
        """The most periods that any series finishes."""
        if self.per is None:
            return 1
        panel = self._run.panel
        if not panel.calendar.regular:
            raise PosterityError(
                f"These times are on no grid, so a {self.per} has no set steps; use {self._noun}() alone."
            )
        groups = panel.calendar.groups(np.unique(panel.last)[:, None] + np.arange(1, self.horizon + 2), self.per)
        count = int((np.diff(groups, axis=1) != 0).sum(axis=1).max())
        if count == 0:
            raise PosterityError(f"{self.horizon:,} steps do not finish a {self.per}; lengthen the horizon.")
        if count * self.horizon > limits.DESIGN_NUMBERS:
            raise PosterityError(
                f"{count:,} {self._noun}s over {self.horizon:,} steps are too many; shorten the horizon."
            )
        return count

    def _periods(self, job: Job, count: int) -> Periods:
        block = job.block
        steps = block.steps_at(block.ahead(self.horizon))
        if self.per is None:
            return Periods(
                np.ones((len(block), 1, self.horizon)),
                np.full((len(block), 1), self._of_none),
                steps[:, :1],
                np.ones((len(block), 1), bool),
            )
        groups = block.calendar.groups(np.column_stack([steps, steps[:, -1] + 1]), self.per)
        place = np.cumsum(np.diff(groups, axis=1, prepend=groups[:, :1]) != 0, axis=1)
        weights = (place[:, None, :-1] == np.arange(count)[:, None]).astype(float)
        starts = np.take_along_axis(steps, weights.argmax(axis=2), axis=1)
        observed = np.full(starts.shape, self._of_none)
        _, within, observed[:, 0] = self._begun(job)
        starts[:, 0] -= within.sum(axis=1)
        return Periods(weights, observed, starts, np.arange(count) < place[:, -1:])

    def _begun(self, job: Job) -> tuple[Block, Bools, Floats]:
        """The history, which of its rows (S, T) lie in the first period, and their sums (S,) or NaN."""
        panel, per = self._run.panel, str(self.per)
        block = panel.block(job.series, excluding=False)  # what was left out of the fit was still sold
        current = panel.calendar.groups(panel.last[job.series] + 1, per)
        within = panel.calendar.groups(block.steps, per) == current[:, None]
        within &= np.arange(within.shape[1]) < block.lengths[:, None]
        sums = np.where(within, block.values, 0).sum(axis=1)
        if panel.absent != 0:
            sums[panel.calendar.groups(block.first - 1, per) == current] = np.nan
        return block, within, sums

    def _unknown_starts(self) -> dict[int, str]:
        """Why some series have no total for their first period, though they have a forecast."""

        def reason(one: Block, within: Bools) -> str:
            gaps = one.calendar.times(one.steps[0, within & np.isnan(one.values[0])])
            cause = f"has no value for {time_text(gaps[0])}" if len(gaps) else "began before the data does"
            return (
                f"The current {self.per} {cause}, so its total is unknown. "
                'Add the values, or give missing="zero" (--missing zero) if absent rows are zeros.'
            )

        def reasons(job: Job) -> dict[int, str]:
            block, within, sums = self._begun(job)
            unknown = [s for s in np.flatnonzero(np.isnan(sums)).tolist() if job.series[s] not in self._problems]
            return job.placed({s: reason(block.take(np.array([s])), within[s]) for s in unknown})

        return {series: why for found in self._run.each(reasons) for series, why in found.items()} if self.per else {}

    def _picture(self, levels: float | Sequence[float] = LEVELS) -> Picture:
        def table_of(run: Run) -> pl.DataFrame:
            return replace(self, _run=run, _problems={})._table(Request(levels))

        return total_picture(self._run, self.horizon, self.per, table_of, self._problems, self._noun, self._combine)

    def _page(self, levels: float | Sequence[float] = LEVELS) -> Page:
        page = forecast_page(self._run, self._source, self.horizon, self._problems, levels)
        sums = partial(self._table, Request(levels))
        return total_page(page, self._run, self.horizon, self.per, sums, self._picture(levels), self._noun, levels)

    def _passages(self) -> list[Passage]:
        over = f"by {self.per}" if self.per else f"over the next {self.horizon:,} steps"
        return [
            f"Forecast of the {self._noun} of {self._run.panel.value} {over}, by {self._run.model}.",
            self._table(Request()),
        ]


class Peak(Total):
    """The greatest values of a forecast, with all that a `Total` has."""

    _noun, _combine, _of_none = "peak", np.fmax, -np.inf

    def _distributions(self, job: Job, periods: Periods) -> Distributions:
        return peaks_of(job, periods.weights, periods.observed)

    def _begun(self, job: Job) -> tuple[Block, Bools, Floats]:
        """The greatest value that is known stands for the part that has passed."""
        block, within, _ = super()._begun(job)
        return block, within, np.fmax.reduce(block.values, axis=1, where=within, initial=self._of_none)
