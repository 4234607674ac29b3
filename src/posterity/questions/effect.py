"""What a slope and an impact have in common: one uncertain number for each series, over a range of times."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from posterity.calendars import Calendar
from posterity.distributions.uncertain import Uncertain, median_and_tails
from posterity.errors import PosterityError
from posterity.execution.assembly import band, long_table, row_each
from posterity.execution.loop import Run
from posterity.io.frames import Table
from posterity.options import Source
from posterity.results.result import Result
from posterity.runtime.compiled import Floats
from posterity.terms import column
from posterity.terms.arguments import as_moment, several
from posterity.terms.covariates import Covariate


@dataclass(frozen=True, repr=False, eq=False)
class Effect(Uncertain, Result):
    """One number for each series, which the three questions are about."""

    _run: Run
    _source: Source
    _problems: dict[int, str]
    _level: float
    _asked: dict[str, object]  # the arguments, for a report to repeat

    @abstractmethod
    def _table(self, level: float | None = None) -> pl.DataFrame: ...

    def table(self, level: float | None = None, *, above: float | None = None, below: float | None = None) -> Table:
        """keys, estimate, lower, upper, p_positive; on request, the probability above or below a threshold.

        Args:
            level: The probability that the bounds hold. By default that of the call.
            above, below: A threshold, or two for the probability of lying between them.
        """
        table = self._table(level)
        if above is not None or below is not None:
            chance = np.atleast_1d(self.probability(above=above, below=below))
            table = table.hstack([pl.Series("probability", chance, nan_to_null=True)])
        return self._out(table)

    def _fractions(self, level: float | None) -> Floats:
        return median_and_tails(self._level if level is None else level)

    def _rows(self, numbers: Floats) -> pl.DataFrame:
        """The table of `numbers` (S, 4): the median, the bounds, and the chance of being positive."""
        columns = band(numbers) | {"p_positive": numbers[:, 3]}
        return long_table(self._run.panel, [row_each(np.arange(len(numbers)), columns)])


def control_terms(controls: str | Sequence[str] | None) -> tuple[Covariate, ...]:
    """A term for each of the columns."""
    return tuple(dict.fromkeys(column(str(name)) for name in several(() if controls is None else controls)))


def steps_between(calendar: Calendar, start: object, end: object) -> tuple[float, float]:
    """The step at which `start` begins, and that at which `end` is over. Either may be None."""
    begin = -np.inf if start is None else calendar.span(as_moment(start))[0]
    stop = np.inf if end is None else calendar.span(as_moment(end))[1]
    if stop <= begin:
        raise PosterityError(f"The end, {end}, is before the start, {start}; swap them.")
    return begin, stop
