"""The calendar of a column of numbers: an index, years, or decimal years."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any

import numpy as np
import polars as pl

from posterity.calendars.base import DAYS_IN, YEAR, Calendar, count_between, days_in
from posterity.calendars.parsing import Frequency, parse_when
from posterity.calendars.sample import Sample
from posterity.calendars.wording import every_months
from posterity.core.compiled import Floats, Ints
from posterity.errors import PosterityError

_DTYPES = {
    str(dtype): dtype
    for dtype in (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.Float32)
}
_YEAR_NAMES = re.compile(r"(?<![a-z])(years?|yr|yyyy|fy|jahr|ann[ée]e|año|anno|ano|jaar)(?![a-z])", re.IGNORECASE)
_STEPS_IN_YEAR = (2, 3, 4, 6, 12, 24, 26, 52, 365.25 / 7, 365, 365.25)
_ROUNDING = 0.12  # of a step: how far the few decimals of a year, or months of unequal length, move a time


@dataclass(frozen=True, kw_only=True)
class NumberCalendar(Calendar):
    """Numbers `spacing` apart from `origin`, which is step 0. Both are ints for integers, which stay exact."""

    dtype: str = "Int64"
    origin: float = 1
    spacing: float = 1
    tolerance: float = 0  # in steps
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
            return times.round(12 - int(np.log10(abs(self.origin) + self.spacing))).cast(dtype)
        times = pl.Series(np.rint(elapsed), nan_to_null=True).cast(pl.Int64) + int(self.origin)
        narrow = times.cast(dtype, strict=False)
        return narrow if narrow.null_count() == times.null_count() else times

    def period(self, unit: str) -> float | None:
        days = days_in(unit)
        return None if self.step_days is None else round(days / self.step_days, 10)

    def span(self, when: object) -> tuple[float, float]:
        try:
            number = float(when)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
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
            return first, max(stop, np.nextafter(first, np.inf))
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
        names = {168: "weekly", 169: "weekly", 24: "daily", 1: "hourly"}
        return names.get(round(self.step_days * 24), f"{YEAR / self.step_days:.6g} steps a year")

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


def as_numbers(times: pl.Series) -> np.ndarray:
    return times.cast(pl.Int64 if times.dtype.is_integer() else pl.Float64).to_numpy()


def find_number_calendar(times: pl.Series, offsets: Ints, freq: Frequency | None, sparse: bool) -> NumberCalendar:
    numbers = as_numbers(times)
    if not np.isfinite(numbers).all():
        raise PosterityError(f"The time column {times.name!r} has a value that is not finite. Remove that row.")
    sample = Sample.of(numbers, offsets)
    typical = sample.typical_series()
    middle = typical[len(typical) // 2].item()
    low, median, high = sample.gap_quantiles(0.15, 0.5, 0.85) if len(sample.gaps) else (1, 1, 1)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", times.name)
    is_decimal_year = 1500 <= typical[0] <= 2200 and low < 0.6 and any(abs(low * n - 1) < 0.1 for n in _STEPS_IN_YEAR)
    in_years = is_decimal_year or (_YEAR_NAMES.search(name) is not None and not re.search(r"(?i)of.?year", name))
    in_years &= abs(middle) < 100_000
    calendar = NumberCalendar(dtype=str(times.dtype), in_years=bool(in_years))

    def with_steps(origin: float, spacing: float) -> NumberCalendar:
        step_days = spacing * YEAR if in_years else freq.days if freq and freq.days else None
        return replace(calendar, origin=origin, spacing=spacing, step_days=step_days)

    spacings = _spacings(sample, low, median, high, bool(in_years))
    if freq is not None and (in_years or not freq.days):
        spacings = iter([round(freq.days / YEAR, 12) if freq.months < 12 else round(freq.months / 12)] * (freq.days > 0))
    for spacing in spacings:
        steps = (sample.times - middle) / spacing
        whole = np.rint(steps)
        tolerance = 0.0
        origin = middle % spacing
        if times.dtype.is_float():
            tolerance = _ROUNDING if in_years and spacing < 1 else 0.02
            shift = float(np.median(steps - whole))
            steps -= shift
            origin = middle + shift * spacing
            if abs(halves := 2 * origin / spacing - round(2 * origin / spacing)) <= tolerance * in_years + 1e-6:
                origin -= halves * spacing / 2
        follows = sample.follows(np.abs(steps - whole) <= tolerance)
        if sample.votes @ follows >= 0.5 and (sparse or freq or sample.is_dense(whole.astype(np.int64))):
            return replace(with_steps(origin, spacing), tolerance=tolerance)
    note = f"The times are on no grid, so a step is their typical spacing, {median:g}."
    return replace(with_steps(middle, median), regular=False, notes=(note,))


def _spacings(sample: Sample, low: float, median: float, high: float, in_years: bool) -> Iterator[float]:
    """Likely spacings, the coarser first."""
    if sample.times.dtype.kind == "i":
        yield from dict.fromkeys([low, int(np.gcd.reduce([low, median, high])), int(np.gcd.reduce(sample.gaps)) or 1])
        return
    if in_years:
        yield from (1 / count for count in _STEPS_IN_YEAR if abs(low * count - 1) < 0.25)
    for gap in (low, sample.gaps.min(initial=low)):
        # Rounding blurs one gap, but not the mean of many.
        mean = float(sample.gaps[np.abs(sample.gaps - gap) < 0.3 * gap].mean()) if len(sample.gaps) else 1.0
        yield from dict.fromkeys([float(f"{mean:.3g}"), mean][abs(float(f"{mean:.3g}") / mean - 1) > 1e-5 :])


def _decimal_year(moment: datetime) -> float:
    """With every month a twelfth of the year, as monthly data in decimal years has it."""
    start, length = parse_when(f"{moment.year:04}-{moment.month}")
    return moment.year + (moment.month - 1 + (moment.replace(tzinfo=None) - start) / length) / 12
