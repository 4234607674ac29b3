"""A forecast: the joint distribution of each series' next steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from posterity import limits
from posterity.distributions.mixture import Distributions
from posterity.distributions.uncertain import Uncertain, tails
from posterity.distributions.validation import Seed, check_size, generator
from posterity.errors import PosterityError
from posterity.execution.failures import report_problems
from posterity.execution.forecast_tables import (
    LEVELS,
    Request,
    forecast_table,
)
from posterity.execution.loop import Job, Run
from posterity.execution.sums import paths_of
from posterity.io.frames import Table
from posterity.io.writing import PathLike
from posterity.monitoring.crossing import DATES, Limit
from posterity.options import Source
from posterity.panel.checks import aggregation_text
from posterity.presentation import forecast_pictures
from posterity.presentation.charts.export import plot
from posterity.presentation.charts.picture import Picture
from posterity.presentation.reports.fits import forecast_page
from posterity.presentation.reports.page import Page
from posterity.results.crossing import Crossing
from posterity.results.result import Result
from posterity.results.total import Peak, Total
from posterity.runtime.compiled import Floats
from posterity.runtime.forking import fork_safe
from posterity.runtime.text import Passage, count_text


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
        """keys, time, median, and the bounds of a new value at each level; on request, its mean and a probability.

        Args:
            levels: The probabilities that the pairs of bounds hold.
            mean: Whether to add the column `mean`.
            above, below: Thresholds for the column `probability`. With both, it is of a value between them.
        """
        request = Request(levels, mean, above, below)
        return self._out(forecast_table(self._run, self.horizon, request)[0])

    def mean(self) -> Floats:
        """The mean, for adding up. It is trimmed by 0.1% a side, because a log model has none."""
        return self._ask(lambda steps, _: steps.mean())

    def paths(self, count: int = 1000, seed: Seed = None) -> Floats:
        """(series, count, horizon): independent futures, each joint over the horizon.

        With totals= they are joint over the series too, and add up.

        Args:
            count: How many futures to draw.
            seed: A whole number or a numpy generator, for the same draws on every run.
        """
        count = limits.check_count("The number of paths", count, limits.DRAWS)
        check_size("These paths", len(self._run.panel) * count, self.horizon)
        root = int.from_bytes(generator(seed).bytes(16))
        return self._shaped(paths_of(self._run, self.horizon, count, root))

    def total(self, per: str | None = None) -> Total:
        """The forecast of the sum over the horizon, or over each "day", "week", "month", "quarter" or "year".

        A period that has begun counts its observed part, and one that the horizon does not finish is left out.

        Args:
            per: The period, or None for the whole horizon.
        """
        run, calendar = self._run, self._run.panel.calendar
        if not (calendar.regular or run.panel.future or run.model.inputs or self._source.options.get("freq")):
            raise PosterityError(
                "The times are on no grid, so a total would be over made-up steps. "
                f"{aggregation_text(calendar.times(run.panel.first[:1]))}"
            )
        total = Total(self._run, self._source, self.horizon, per, self._problems)
        report_problems(self._run.panel, total._unknown_starts())
        return total

    def peak(self, per: str | None = None) -> Peak:
        """The forecast of the greatest value over the horizon, or in each "day", "week", "month", "quarter" or "year".

        A period that has begun counts the values known in it, and one that the horizon does not finish is left out.

        Args:
            per: The period, or None for the whole horizon.
        """
        return Peak(self._run, self._source, self.horizon, per, self._problems)

    def first(self, *, above: ArrayLike | None = None, below: ArrayLike | None = None, level: float = 0.95) -> Table:
        """keys, probability, median, lower, upper: whether a value passes a limit within the horizon, and when.

        The median and the bounds are of the first time that one does. Each is null if it lies past the horizon.

        Args:
            above, below: The limit, on one side: a number, or one for each series. A value on it has not passed it.
            level: The probability that the bounds hold.
        """
        return self._out(self._crossing(above, below, level).rows, times=DATES)

    def report(self, path: PathLike, *, above: ArrayLike | None = None, below: ArrayLike | None = None) -> Path:
        """Write one self-contained .html page, and give its path. With a limit, it leads with the answer of `first`."""
        return super().report(path) if above is None and below is None else self._crossing(above, below).report(path)

    def plot(
        self,
        path: PathLike | None = None,
        *,
        levels: float | Sequence[float] = LEVELS,
        history: int | None = None,
        above: ArrayLike | None = None,
        below: ArrayLike | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The fan chart, after the last `history` steps. A `path` ending in .png, .svg or .pdf saves it.

        With a limit, `above` or `below` as in `first`, it also shows the chance of having passed that.

        Args:
            levels: The probabilities that the bands hold.
            ax: A matplotlib Axes to draw on, in place of a new figure.
        """
        result = self if above is None and below is None else self._crossing(above, below)
        return plot(lambda: result._picture(levels, history), path, ax, self._source.path)

    def _crossing(self, above: ArrayLike | None, below: ArrayLike | None, level: float = 0.95) -> Crossing:
        tails(level)
        limit = Limit.of(above, below, len(self._run.panel))
        return Crossing(self._run, self._source, self.horizon, self._problems, limit, level)

    def _picture(self, levels: float | Sequence[float] = LEVELS, history: int | None = None) -> Picture:
        return forecast_pictures.forecast_picture(self._run, self.horizon, levels, history, self._problems)

    def _page(self, levels: float | Sequence[float] = LEVELS) -> Page:
        return forecast_page(self._run, self._source, self.horizon, self._problems, levels)

    def _quantile(self, q: Floats) -> Floats:
        check_size("These quantiles", len(self._run.panel) * self.horizon, len(q))
        return self._ask(lambda steps, _: steps.quantile(q))

    def _cdf(self, x: Floats) -> Floats:
        thresholds = np.broadcast_to(x, (len(self._run.panel), self.horizon))
        return self._ask(lambda steps, job: steps.cdf(thresholds[job.series]))

    def _ask(self, question: Callable[[Distributions, Job], Floats]) -> Floats:
        def answer(job: Job) -> Floats:
            return question(job.estimate.forecast(job.block, self.horizon), job)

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
