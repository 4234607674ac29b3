"""What every calendar can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from posterity.errors import PosterityError
from posterity.runtime.compiled import Bools, Floats, Ints

YEAR = 365.25  # days, on average, from 1901 to 2099
DAYS_IN = {"hour": 1 / 24, "day": 1.0, "week": 7.0, "month": YEAR / 12, "quarter": YEAR / 4, "year": YEAR}


@dataclass(frozen=True, kw_only=True)
class Calendar(ABC):
    """A numbering of times. Consecutive times of a regular calendar are one step apart."""

    regular: bool = True
    is_log: bool = False  # whether times on no grid look like those of events, which no step can forecast
    notes: tuple[str, ...] = field(default=(), compare=False)  # what the user should know of how the times were read

    @abstractmethod
    def locate(self, times: pl.Series) -> Floats:
        """Each time's step: a whole number, or NaN off the grid. On no grid, elapsed time in typical spacings."""

    @abstractmethod
    def times(self, steps: Floats) -> pl.Series:
        """The time of each step, flattened, in the type, zone and convention of the data. NaN gives null."""

    @abstractmethod
    def period(self, unit: str) -> float | None:
        """The steps in an "hour", "day", "week", "month", "quarter" or "year"; None if unknown or not constant."""

    @abstractmethod
    def span(self, when: object) -> tuple[float, float]:
        """The half-open range of steps that a year, quarter, month, day, moment or number covers.

        These are the steps whose times fall in it or, if it is shorter than a step, the step that contains it.
        A closed day, such as a Sunday among weekdays, gives the empty range at the next step.
        """

    @abstractmethod
    def day_counts(self, days: Sequence[date], steps: Floats) -> Floats:
        """How many of these days fall in each step. Each step of a day or less counts its own day."""

    @abstractmethod
    def groups(self, steps: Floats, unit: str) -> Ints:
        """For each step, the number of the "day", "week", "month", "quarter" or "year" that its time is in."""

    def clock_shift(self, steps: Floats) -> Floats | None:
        """The local clock less elapsed time at each step, in steps. None where the two never part."""
        return None

    def month_phase(self, steps: Floats) -> Floats | None:
        """How far through its month each step is, from 0 to 1. None where the times are not dates."""
        return None

    def is_repeated_hour(self, times: pl.Series) -> Bools:
        """Which of these local times with no zone come twice, somewhere, because the clocks go back."""
        return np.zeros(len(times), dtype=np.bool_)

    def anchors(self, times: pl.Series, offsets: Ints) -> Floats:
        """(series,): a fraction to add to each series' steps, so that `times` follows its own convention.

        It is 0 but in panels whose series label the same periods differently, such as weeks by different days.
        """
        return np.zeros(len(offsets) - 1)

    def to_json(self) -> dict[str, Any]:
        """Plain values from which `calendar_from_json` makes an equal calendar."""
        return asdict(self)

    def _check_holds_steps(self, unit: str) -> None:
        period = self.period(unit)
        if period is not None and period < 1 - 1e-9:
            raise PosterityError(f"The data is {self}, so a {unit} is less than one step. Choose a longer period.")


def days_in(unit: str) -> float:
    if unit not in DAYS_IN:
        raise PosterityError(f"{unit!r} is not a period of the calendar. Choose one of: {', '.join(DAYS_IN)}.")
    return DAYS_IN[unit]


def count_between(days: Sequence[date], first: Ints, stop: Ints) -> Floats:
    """How many distinct days lie in each half-open range of days since 1970."""
    numbers = np.unique(np.array(days, dtype="datetime64[D]").view(np.int64))
    return (np.searchsorted(numbers, stop) - np.searchsorted(numbers, first)).astype(np.float64)
