"""From a column of text or numbers to times."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl

from posterity.calendars.text.fields import ORDERS
from posterity.errors import PosterityError
from posterity.io.numbers import read_numbers
from posterity.io.raw_table import SAMPLE_ROWS, RawTable, sample
from posterity.io.times.names import meaning, spells_time
from posterity.io.times.spelled import MONTHS, dates_if_midnight, from_text, with_offsets

FINANCIAL_YEARS = ("fy-start", "fy-end")  # as dates=, the calendar year that a financial year is named for
RUN_TOGETHER = r"^([0-9]{1,2})(0[1-9]|[12][0-9]|3[01])((?:19|20)?[0-9]{2})$"  # such as 31012024 and 240131
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%e": "%d"}  # of C, which Python lacks


def check_dates_option(dates: str | None) -> None:
    known = (*ORDERS, MONTHS, *FINANCIAL_YEARS, "excel", "unix", "number", "none")
    if dates not in (None, *known) and "%" not in str(dates):
        raise PosterityError(
            f'dates= (--dates) must be {", ".join(known)} or a pattern like "%d.%m.%Y"; got {dates!r}.'
        )


def parse_times(
    raw: RawTable, column: pl.Series, dates: str | None, decimal: str | None
) -> tuple[pl.Series, pl.Series | None]:
    """The times in `column`, null where there is none, and the unit that each is spelled in if they differ."""
    if dates and "%" in dates:
        return _by_pattern(raw, column.cast(pl.String), dates), None
    if column.dtype == pl.String:
        if _is_spelled(column, dates):
            return from_text(raw, column, dates)
        column = read_numbers(raw, column, decimal, is_value=False)
    return _from_numbers(raw, column, dates), None


def _is_spelled(column: pl.Series, dates: str | None) -> bool:
    """Whether the text is more than numbers. Years may be stacked on months, so every cell counts."""
    if any(map(spells_time, some := sample(column))):
        return True
    if dates in ORDERS:
        return not some.str.contains(RUN_TOGETHER).all()
    words = sample(column.filter(column.cast(pl.Float64, strict=False).is_null()))
    month_dot_year = some.str.contains(r"^(0[1-9]|1[0-2])\.(19|20)[0-9]{2}$").sum() > len(some) / 2
    day_dot_month = some.str.contains(r"^[0-3][0-9]\.(0[1-9]|1[0-2])$").all() and meaning(column.name) == "date"
    return month_dot_year or day_dot_month or any(map(spells_time, words))


def _by_pattern(raw: RawTable, text: pl.Series, pattern: str) -> pl.Series:
    """As Python's strptime reads the cells. Polars has a dialect of its own, but is far quicker where they agree."""
    text, pattern = text.str.strip_chars(), re.sub("%.", lambda code: _SHORTHANDS.get(code[0], code[0]), pattern)
    distinct = text.drop_nulls().unique(maintain_order=True)
    if len(distinct) > 10 * SAMPLE_ROWS and not re.search("%[yzZ]", pattern):
        with suppress(pl.exceptions.PolarsError):
            times = text.str.to_datetime(pattern.replace(".%f", "%.f"), time_unit="us", strict=False)
            rows = pl.concat([sample(times.is_not_null().arg_true()), sample(times.is_null().arg_true())])
            if times.gather(rows).to_list() == [_strptime(cell or "", pattern) for cell in text.gather(rows)]:
                return dates_if_midnight(times)
    moments = [_strptime(cell, pattern) for cell in distinct]
    local = pl.Series([each and each.replace(tzinfo=None) for each in moments], dtype=pl.Datetime("us"))
    offsets = pl.Series([each and each.utcoffset() for each in moments], dtype=pl.Duration("us")).dt.total_minutes()
    times = with_offsets(raw, local, offsets)
    return text.replace_strict(distinct, times, default=None, return_dtype=times.dtype)


def _strptime(cell: str, pattern: str) -> datetime | None:
    try:
        return datetime.strptime(cell, pattern)
    except ValueError, re.error:
        return None


def _from_numbers(raw: RawTable, numbers: pl.Series, dates: str | None) -> pl.Series:
    """Numbers stay numbers, unless their name and their size say that they are years, 20240131 or serial dates."""
    if not numbers.dtype.is_integer():
        numbers = numbers.cast(pl.Float64)
        numbers = numbers.set(~numbers.is_finite().fill_null(False), None)
    named = meaning(numbers.name)
    if not numbers.count() or dates == "number" or (dates is None and (raw.typed or named == "step")):
        return numbers
    whole = numbers.dtype.is_integer() or (numbers % 1 == 0).all()
    some = sample(numbers).cast(pl.Float64)

    def within(low: float, high: float) -> bool:
        """Nearly all must be: a mistyped one is then refused, where it would have changed the reading of the rest."""
        return some.is_between(low, high).sum() >= 0.9 * len(some)

    counts_days = named not in (None, "year") and not (whole and "time" in numbers.name.lower())
    # Digits after a year are its month, day and clock, or in 20241 its quarter.
    year_first = any(within(1800 * 10**n, 2100 * 10**n) for n in (2, 4, 6, 8, 10))
    year_first |= named == "quarter" and within(18_000, 21_000)
    if dates == "excel" or (dates is None and counts_days and within(15_000, 60_000) and not year_first):
        raw.notes.append("times taken as a spreadsheet's serial dates")
        return _since_1970(((numbers.cast(pl.Float64) + raw.serial_zero) * 86_400).round() * 1e6)
    if dates != "unix" and whole and (dates or year_first or (counts_days and named == "date")):
        text = _with_slashes(digits := numbers.cast(pl.Int64, strict=False), year_first and dates not in ("dmy", "mdy"))
        if text is not None:
            return from_text(raw, text, dates)[0]
        if dates or year_first:
            compact, _ = from_text(raw, digits.cast(pl.String), None)
            if dates or compact.count() >= 0.9 * numbers.count():
                return compact
    for unit, per_second in (("seconds", 1), ("milliseconds", 1e3), ("microseconds", 1e6), ("nanoseconds", 1e9)):
        # Without a telling name, the numbers must be those of this century.
        likely = (some.abs() > 1e8 * per_second).any() if named else within(1e9 * per_second, 2.5e9 * per_second)
        if within(-5e9 * per_second, 5e9 * per_second) and (dates or likely):
            raw.notes.append(f"times taken as {unit} since 1970, in UTC")
            return _since_1970(numbers.cast(pl.Float64) * (1e6 / per_second))
    if within(1000 if named == "year" else 1600, 2200):
        years = numbers.drop_nulls().unique().sort()
        if (days := _from_years(raw, years.cast(pl.Float64))) is not None:
            return days.gather(years.search_sorted(numbers).set(numbers.is_null(), None))
    return numbers.cast(pl.Int64, strict=False) if whole else numbers


def _with_slashes(digits: pl.Series, year_first: bool) -> pl.Series | None:
    """Dates whose parts run together, as text with the parts apart. None if they are not such dates."""
    some = sample(digits)
    # 190131 might be a week of 1901, but not if 190201 comes next.
    ends_months = (
        28 <= max(some % 100, default=0) <= 31 and (some // 100).n_unique() > 1 and meaning(some.name) != "week"
    )
    if (year_first and not ends_months) or not (text := digits.cast(pl.String)).str.contains(RUN_TOGETHER).all():
        return None
    if text.str.contains(month_and_year := r"^([1-9]|1[0-2])((?:19|20)[0-9]{2})$").all():
        return text.str.replace(month_and_year, "${1}/${2}")
    return text.str.replace(RUN_TOGETHER, "${1}/${2}/${3}").str.replace("^(.)/", "0${1}/")


def _since_1970(microseconds: pl.Series) -> pl.Series:
    microseconds = microseconds.set((microseconds.abs() > 1e16).fill_null(False), None)
    return dates_if_midnight(microseconds.round().cast(pl.Int64).cast(pl.Datetime("us")))


def _from_years(raw: RawTable, years: pl.Series) -> pl.Series | None:
    """Rising decimal years as the first days of the years, quarters, months or days that they step through."""
    fraction = years % 1
    first = years.floor().cast(pl.Int32, strict=False).cast(pl.String).str.zfill(4).str.to_date("%Y", strict=False)
    step = float(np.median(np.diff(years.to_numpy()))) if len(years) > 1 else 1.0
    hundredths = set((fraction * 100).round(6).drop_nulls())
    if np.ptp(fraction.to_numpy()) < 0.005:
        months, how = fraction * 0, "years"
    elif hundredths <= set(range(1, 13)):
        months, how = (fraction * 100).round() - 1, "year.month"
    elif hundredths == {10, 20, 30, 40}:
        months, how = (fraction * 30).round() - 3, "year.quarter"
    elif size := next((size for size in (1, 3, 6) if abs(12 * step / size - 1) < 0.1), None):
        # The margin is for fractions that were rounded down, such as .33 for May.
        months, how = (fraction * 12 / size + 0.15).floor() * size, f"steps of {size} months" if size > 1 else "months"
    else:
        months, how = None, "days"
    offsets = (fraction * (365 + first.dt.is_leap_year().cast(pl.Int32)) + 0.25).floor() if months is None else months
    days = first.dt.offset_by(offsets.cast(pl.Int32).cast(pl.String) + ("d" if months is None else "mo"))
    gaps = days.cast(pl.Int32).diff().drop_nulls()
    if (gaps == 0).any() or (months is None and (step > 0.05 or (gaps % max(1, round(step * 365)) != 0).any())):
        return None  # on no calendar, as with 52 steps to the year
    if (fraction != 0).any():
        raw.notes.append(f"decimal years taken as {how}")
    return days
