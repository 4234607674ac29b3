"""The calendar of a column of numbers: an index, years, or decimal years."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import numpy as np
import polars as pl

from posterity.calendars.calendar import DAYS_IN, YEAR, Calendar, count_between, days_in
from posterity.calendars.finding.time_sample import Numbers
from posterity.calendars.parsing import DAY, parse_when
from posterity.calendars.text.descriptions import every_months, every_span
from posterity.errors import PosterityError
from posterity.runtime.compiled import Floats, Ints

_DTYPES = {
    str(dtype): dtype
    for dtype in (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.Float32)
}


@dataclass(frozen=True, kw_only=True)
class NumberCalendar(Calendar):
    """Numbers `spacing` apart from `origin`, which is step 0. Both are ints for integers, which stay exact."""

    dtype: str = "Int64"
    origin: float = 1
    spacing: float = 1
    tolerance: float = 0  # in steps
    decimals: int | None = None  # to which the data's times are rounded
    in_years: bool = False
    step_days: float | None = None  # the length of a step, where the numbers or the user tell it

    def locate(self, times: pl.Series) -> Floats:
        if not times.dtype.is_numeric():
            raise PosterityError(f"The data's times are numbers, but {times.name!r} holds {times.dtype}. Give numbers.")
        steps: Floats = (as_numbers(times) - self.origin) / self.spacing
        if not self.regular or (times.dtype.is_integer() and self.spacing == 1 and self.origin % 1 == 0):
            return steps
        whole = np.rint(steps)
        whole[np.abs(steps - whole) > self.tolerance] = np.nan
        return whole

    def times(self, steps: Floats) -> pl.Series:
        elapsed = np.ravel(steps) * float(self.spacing)
        dtype = _DTYPES.get(self.dtype, pl.Float64)
        if not dtype.is_integer():
            times = pl.Series(self.origin + elapsed, nan_to_null=True)
            return (times if self.decimals is None else times.round(self.decimals)).cast(dtype)
        times = pl.Series(np.rint(elapsed), nan_to_null=True).cast(pl.Int64) + int(self.origin)
        narrow = times.cast(dtype, strict=False)
        return narrow if narrow.null_count() == times.null_count() else times

    def period(self, unit: str) -> float | None:
        days = days_in(unit)
        return None if self.step_days is None else round(days / self.step_days, 10)

    def span(self, when: object) -> tuple[float, float]:
        try:
            number = float(when)  # type: ignore[arg-type]
        except TypeError, ValueError, OverflowError:
            number = np.nan
        if np.isfinite(number) and not isinstance(when, np.datetime64):
            start, length = number, float(self.in_years and number % 1 == 0)
        elif self.in_years:
            moment, duration = parse_when(when)
            start, length = _decimal_year(moment), _decimal_year(moment + duration) - _decimal_year(moment)
        else:
            raise PosterityError(f"The data's times are numbers, not dates, so {when!r} is not one. Give a number.")
        first, stop = ((time - self.origin) / self.spacing for time in (start, start + length))
        if not self.regular:
            return first, max(stop, math.nextafter(first, math.inf))
        if length >= 0.9 * self.spacing:
            return float(np.ceil(first - self.tolerance)), float(np.ceil(stop - self.tolerance))
        if not np.isfinite(number):
            first += self._lead
        step = float(np.floor(first + self.tolerance * np.isfinite(number) + 1e-9))
        return step, step + 1

    def day_counts(self, days: Sequence[date], steps: Floats) -> Floats:
        self._check_in_years("Holidays and events")
        first = steps - self._lead
        return count_between(days, self._day(first), self._day(first + 1))

    def groups(self, steps: Floats, unit: str) -> Ints:
        self._check_holds_steps(unit)
        self._check_in_years(f"Totals by {unit}")
        years = self.origin + (steps + self.tolerance) * self.spacing - 1970
        return np.floor(years * (YEAR / days_in(unit)) + 1e-9).astype(np.int64)

    def to_json(self) -> dict[str, Any]:
        return {"kind": "numbers", **super().to_json()}

    def __str__(self) -> str:
        if not self.regular:
            return f"irregular, about every {self.spacing:g}{' years' * self.in_years}"
        if self.step_days is None:
            return "a plain index" if self.spacing == 1 else f"an index in steps of {self.spacing:g}"
        months = self.step_days / DAYS_IN["month"]
        if abs(months - round(months)) < 1e-6 < months:
            return every_months(round(months))
        if self.in_years:
            return f"{YEAR / self.step_days:.5g} steps a year"
        return every_span(round(self.step_days * DAY), DAY)

    @property
    def _lead(self) -> float:
        """How far into its period, in steps, a label is: a half for the middle of a month."""
        return (self.origin / self.spacing + self.tolerance) % 1 - self.tolerance if self.spacing <= 1 else 0

    def _day(self, steps: Floats) -> Ints:
        """The first day from each step on, with the months of monthly data all a twelfth of a year."""
        parts = 12 if self.spacing > 0.08 else 1
        whole, part = np.divmod((self.origin + steps * self.spacing - 1970) * parts + 1e-7, 1)
        first, stop = (
            (at.astype(np.int64) * (12 // parts)).view("datetime64[M]").astype("datetime64[D]").view(np.int64)
            for at in (whole, whole + 1)
        )
        days: Ints = first + np.rint(part * (stop - first)).astype(np.int64)
        return days

    def _check_in_years(self, what: str) -> None:
        if not self.in_years:
            raise PosterityError(f"{what} need dates, but the data's times are plain numbers. Give a column of dates.")


def as_numbers(times: pl.Series) -> Numbers:
    return times.cast(pl.Int64 if times.dtype.is_integer() else pl.Float64).to_numpy()


def _decimal_year(moment: datetime) -> float:
    """With every month a twelfth of the year, as monthly data in decimal years has it."""
    start, length = parse_when(f"{moment.year:04}-{moment.month}")
    return moment.year + (moment.month - 1 + (moment.replace(tzinfo=None) - start) / length) / 12
