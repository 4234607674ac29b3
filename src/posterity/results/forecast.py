"""A forecast: the joint distribution of each series' next steps."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from posterity import limits
from posterity.calendars import Calendar
from posterity.core.arguments import Seed, check_size, generator
from posterity.core.compiled import Floats
from posterity.core.mixture import Distributions
from posterity.core.uncertain import Uncertain
from posterity.display import Passage, count_text
from posterity.errors import PosterityError
from posterity.estimation.loop import Part, Run, report_problems
from posterity.files.writing import PathLike
from posterity.forking import fork_safe
from posterity.options import Source
from posterity.panel import Panel, check_future
from posterity.plots.page import Page
from posterity.plots.picture import Picture
from posterity.plots.saving import plot
from posterity.results import pictures
from posterity.results.assembly import Answer, level_fractions, long_tables, timed_piece
from posterity.results.base import Result
from posterity.tables import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from posterity.results.total import Total

LEVELS = (0.8, 0.95)

# By the steps in a year: a few years of yearly data, two of quarterly, one of monthly, a quarter of weekly, …
_HORIZONS = ((1, 6), (4, 8), (24, 12), (60, 13), (300, 20), (400, 28))


@fork_safe
@dataclass(frozen=True, repr=False, eq=False)
class Forecast(Uncertain, Result):
    """The next `horizon` steps of each series. Arrays are (series, horizon, …), or (horizon, …) without keys."""

    _run: Run
    _source: Source
    horizon: int
    _problems: dict[int, str]

    def table(
        self,
        levels: float | Sequence[float] = LEVELS,
        *,
        mean: bool = False,
        above: float | None = None,
        below: float | None = None,
    ) -> Table:
        """keys, time, median, and the bounds of a new value at each level; on request, its mean and a probability."""
        request = Request(levels, mean, above, below)
        return self._out(forecast_table(self._run, self.horizon, request)[0])

    def mean(self) -> Floats:
        """The mean, for adding up. It is trimmed by 0.1% a side, because a log model has none."""
        return self._ask(lambda steps, _: steps.mean())

    def paths(self, count: int = 1000, seed: Seed = None) -> Floats:
        """(series, count, horizon): independent futures, each joint over the horizon."""
        count = limits.check_count("The number of paths", count, limits.DRAWS)
        check_size("These paths", len(self._run.panel) * count, self.horizon)
        root = int.from_bytes(generator(seed).bytes(16))

        def draw(part: Part) -> Floats:
            generators = [_generator(root, self._run.panel.key(series)) for series in part.series.tolist()]
            return part.estimate.paths(part.block, self.horizon, count, generators)

        return self._shaped(self._run.gather(draw, self.horizon, count * self.horizon))

    def total(self, per: str | None = None) -> "Total":
        """The forecast of the sum over the horizon, or over each "day", "week", "month", "quarter" or "year".

        A period that has begun counts its observed part, and one that the horizon does not finish is left out.
        """
        from posterity.results.total import Total

        total = Total(self._run, self._source, self.horizon, per, self._problems)
        report_problems(self._run.panel, total._unknown_starts())
        return total

    def plot(
        self,
        path: PathLike | None = None,
        *,
        levels: float | Sequence[float] = LEVELS,
        history: int | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """The fan chart, after the last `history` steps. A `path` ending in .png, .svg or .pdf saves it."""
        return plot(lambda: self._picture(levels, history), path, ax, self._source.path)

    def _picture(self, levels: float | Sequence[float] = LEVELS, history: int | None = None) -> Picture:
        def table_of(run: Run) -> pl.DataFrame:
            return forecast_table(run, self.horizon, Request(levels))[0]

        return pictures.forecast_picture(self._run, self.horizon, table_of, history, self._problems)

    def _page(self, levels: float | Sequence[float] = LEVELS) -> Page:
        from posterity.report.fits import forecast_page

        return forecast_page(self, levels)

    def _quantile(self, q: Floats) -> Floats:
        check_size("These quantiles", len(self._run.panel) * self.horizon, len(q))
        return self._ask(lambda steps, _: steps.quantile(q))

    def _cdf(self, x: Floats) -> Floats:
        thresholds = np.broadcast_to(x, (len(self._run.panel), self.horizon))
        return self._ask(lambda steps, part: steps.cdf(thresholds[part.series]))

    def _ask(self, question: Callable[[Distributions, Part], Floats]) -> Floats:
        def answer(part: Part) -> Floats:
            return question(part.estimate.forecast(part.block, self.horizon), part)

        return self._shaped(self._run.gather(answer, self.horizon))

    def _passages(self) -> list[Passage]:
        panel = self._run.panel
        shown = self._run if len(panel) <= 3 else self._run.take(np.arange(3))
        series = f" for {len(panel):,} series" + (", the first 3 shown" if len(panel) > 3 else "")
        return [
            f"Forecast of {panel.value} by {self._run.model}, {count_text(self.horizon, 'step')} ahead"
            f"{series if panel.keys.width else ''}. The bounds are those of a new value.",
            forecast_table(shown, self.horizon, Request())[0],
        ]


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


def forecast_rows(horizon: int, request: Request, part: Part) -> Answer:
    """One block's share of that."""
    block, estimate = part.block, part.estimate
    columns = request.columns(estimate.forecast(block, horizon))
    unknown = dict.fromkeys(np.flatnonzero(np.isnan(columns["median"]).any(axis=1)).tolist(), _UNKNOWN)
    failed = unknown | check_future(block, horizon, part.run.model.inputs) | dict(estimate.problems)
    for column in columns.values():
        column[list(failed)] = np.nan
    steps = block.steps_at(block.ahead(horizon))
    return timed_piece(part.run.panel, part, steps, columns, np.ones(steps.shape, bool)), part.placed(failed)


def with_problems(table: pl.DataFrame, panel: Panel, problems: dict[int, str]) -> pl.DataFrame:
    """A table that has as many rows for each series, with a last column `problem`."""
    places: Any = np.full(len(panel), len(problems), np.uint32)
    places[list(problems)] = np.arange(len(problems))
    messages = pl.Series("problem", [*problems.values(), None], pl.String)
    if "problem" in table.columns:
        raise PosterityError("The result has its own column 'problem'; rename the one in the data.")
    return table.hstack([messages[np.repeat(places, len(table) // len(panel))]])


def future_problems(run: Run, horizon: int) -> dict[int, str]:
    """Why each series that can have no forecast can have none, without making any."""
    problems: dict[int, str] = {}
    if inputs := run.model.inputs:
        for lacking in run.each(lambda part: part.placed(check_future(part.block, horizon, inputs)), horizon):
            problems |= lacking
    return problems | run.problems


def usual_horizon(calendar: Calendar) -> int:
    """A horizon that suits the calendar."""
    year, day = calendar.period("year"), calendar.period("day")
    if year is None:
        return 12
    return next((steps for most, steps in _HORIZONS if year <= most), round(min(2 * (day or 24), 1000)))


def check_horizon(horizon: object, series: int = 1) -> int:
    """The horizon, if it is within the limits."""
    steps = limits.check_count("The horizon", horizon, limits.HORIZON)
    check_size("This forecast", series * steps, 1 + 2 * len(LEVELS))
    return steps


def _generator(root: int, key: tuple[object, ...]) -> np.random.Generator:
    """A series' own stream. It follows from its keys, so not from its neighbours."""
    name = hashlib.blake2b(repr([str(each) for each in key]).encode(), digest_size=16).digest()
    return np.random.default_rng([root, int.from_bytes(name)])


_UNKNOWN = (
    "The forecast has to run through a gap in which a covariate is unknown too. "
    "Give the covariates for those steps, in rows that have no value."
)
