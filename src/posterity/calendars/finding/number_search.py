"""The search for the calendar that a panel's numeric times follow."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from posterity.calendars.calendar import YEAR
from posterity.calendars.finding.time_sample import Numbers, Sample
from posterity.calendars.number_calendar import NumberCalendar, as_numbers
from posterity.calendars.parsing import Frequency
from posterity.errors import PosterityError
from posterity.runtime.compiled import Ints

_YEAR_NAME = re.compile(r"(?i)(?<![a-z])(?<!of.)(years?|yr|yyyy|fy|jahr|ann[ée]e|año|anno|ano|jaar)(?![a-z])")
_STEPS_IN_YEAR = (2, 3, 4, 6, 12, 24, 26, 52, YEAR / 7, 365, YEAR)
_YEAR_ROUNDING = 0.15  # of a step: how far a year's few decimals, or months of unequal length, move a time
_ROUNDING = 0.02


def find_number_calendar(times: pl.Series, offsets: Ints, freq: Frequency | None, sparse: bool) -> NumberCalendar:
    """The coarsest even spacing that most series follow, or else none."""
    numbers = as_numbers(times)
    if not np.isfinite(numbers).all():
        raise PosterityError(f"The time column {times.name!r} has a value that is not finite. Remove that row.")
    sample = Sample.of(numbers, offsets)
    typical = sample.typical_series()
    middle = typical[len(typical) // 2].item()
    if _are_packed_dates(typical) and not (freq and not freq.days):
        raise PosterityError(
            f"The times in {times.name!r}, such as {middle:.0f}, look like dates written as numbers. Give "
            'dates="ymd" (--dates ymd) to read them as dates, or freq="irregular" if they are plain numbers.'
        )
    gaps = sample.gap_quantiles(0.5, 0.15, 0.85, 0) if len(sample.gaps) else [1] * 4
    in_years = _are_years(times.name, middle, gaps[1])
    calendar = NumberCalendar(dtype=str(times.dtype), in_years=in_years, decimals=_decimals(sample.times))

    def with_steps(origin: float, spacing: float) -> NumberCalendar:
        step_days = spacing * YEAR if in_years else (freq and freq.days) or None
        return replace(calendar, origin=origin, spacing=spacing, step_days=step_days)

    spacings = _spacings(sample, gaps, in_years)
    if freq and (in_years or not freq.days):
        spacings = _told_spacing(freq, times.dtype.is_integer())
    for spacing in spacings:
        origin, tolerance = middle % spacing if abs(middle) < 2**52 else middle, 0.0
        if not times.dtype.is_integer():
            tolerance = _YEAR_ROUNDING if in_years and spacing < 1 else _ROUNDING
            origin = _origin(typical, spacing, tolerance if in_years else 1e-6)
        steps = (sample.times - origin) / spacing
        follows = sample.follows(np.abs(steps - np.rint(steps)) <= tolerance)
        is_told = freq is not None and in_years
        if is_told or (sample.share(follows) >= 0.5 and sample.fills(np.rint(steps).astype(np.int64), sparse)):
            return replace(with_steps(origin, spacing), tolerance=tolerance)
    note = f"The times are on no grid, so a step is their typical spacing, {gaps[0]:g}."
    return replace(with_steps(middle, gaps[0]), regular=False, notes=(note,))


def _are_years(name: str, time: float, gap: float) -> bool:
    """By the column's name, or because the times are like 1958.25 or 1700.5."""
    if _YEAR_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)):
        return abs(time) < 100_000  # not 202403
    is_fraction = any(abs(gap * count - 1) < 0.1 for count in _STEPS_IN_YEAR)
    return 1500 <= time <= 2200 and (is_fraction or (gap == 1 and time % 1 == 0.5))


def _are_packed_dates(times: Numbers) -> bool:
    """Like 20240315, or like 202403 with a jump at each new year, which an index would take for a gap."""
    if 1800_00_00 < times[0] <= times[-1] < 2200_00_00:
        return bool((np.isin(times // 100 % 100, range(1, 13)) & np.isin(times % 100, range(1, 32))).all())
    return bool(1800 <= times[0] // 100 < times[-1] // 100 < 2200 and np.isin(times % 100, range(1, 54)).all())


def _decimals(times: Numbers) -> int | None:
    return next((count for count in range(10) if (np.round(times[:2000], count) == times[:2000]).all()), None)


def _spacings(sample: Sample, gaps: list[float], in_years: bool) -> Iterator[float]:
    """Likely spacings, the coarser first. `gaps` are the median one, a short one, a long one and the least."""
    if sample.times.dtype.kind == "i" or (not (sample.times % 1).any() and np.abs(sample.times).max() < 2**62):
        whole = np.array(gaps).astype(np.int64)
        every = np.gcd.reduce(sample.gaps.astype(np.int64)) or 1
        yield from dict.fromkeys(map(int, [*whole[:2], np.gcd.reduce(whole[:3]), every]))
        return
    for gap in dict.fromkeys([gaps[0], gaps[1], gaps[3]]):
        if in_years:
            yield from (1 / count for count in _STEPS_IN_YEAR if abs(gap * count - 1) < 0.25)
        # Rounding blurs one gap, but not the mean of many.
        mean = float(sample.gaps[np.abs(sample.gaps - gap) < 0.3 * gap].mean()) if len(sample.gaps) else 1.0
        plain = float(f"{mean:.3g}")
        yield plain if abs(plain / mean - 1) < 1e-5 else mean


def _told_spacing(freq: Frequency, is_integer: bool) -> Iterator[float]:
    years = freq.months / 12 + (freq.days / YEAR if freq.nanoseconds else 0)
    if is_integer and years % 1:
        raise PosterityError("freq is under a year, but the times are whole years. Give dates, or leave freq out.")
    if years:
        yield int(years) if is_integer else years


def _origin(times: Numbers, spacing: float, slack: float) -> float:
    """A time of the grid: zero, or half a step, if that is one to within `slack` steps."""
    middle = float(times[len(times) // 2])
    steps = (times - middle) / spacing
    origin = middle + float(np.median(steps - np.rint(steps))) * spacing
    halves = 2 * origin / spacing
    if abs(halves - round(halves)) <= slack and abs(halves) < 1e9:
        return round(halves) % 2 * spacing / 2
    return origin
