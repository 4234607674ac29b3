"""Giving each row its time, and dealing with the rows that have none."""

import re
from datetime import timedelta

import polars as pl

from posterity.calendars.parsing import DAY, parse_frequency, parse_when
from posterity.calendars.text.fields import MONTHS_IN
from posterity.calendars.text.spellings import folded, is_time
from posterity.errors import PosterityError
from posterity.io.footers import drop_undated
from posterity.io.raw_table import RawTable, sample
from posterity.io.times.conversion import FINANCIAL_YEARS, parse_times
from posterity.io.times.financial import in_calendar_years
from posterity.io.times.spelled import dates_if_midnight
from posterity.io.times.time_columns import MIDNIGHT
from posterity.runtime.text import count_text, listed

# How each part of a time continues the text of those before it.
JOINTS = {"month": "-", "day": "-", "week": "-w", "quarter": "-q", "hour": " ", "minute": ":", "clock": " "}


def read_time(raw: RawTable, parts: dict[str, str], freq: str | None, dates: str | None, decimal: str | None) -> str:
    """Put the typed time in the table, leave out the rows that are not data, and return the column's name."""
    column = raw.table[parts["date"]] if list(parts) == ["date"] else _joined(raw, parts)
    column = _counted_from_start(raw, column) if dates is None else column
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        times, units = column, None
    elif column.dtype == pl.Duration:
        raw.notes.append("durations taken as seconds")
        times, units = column.dt.total_seconds(fractional=True), None
    elif column.dtype.is_numeric() or column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Time, pl.Null):
        column = column if column.dtype.is_numeric() else column.cast(pl.String)
        times, units = parse_times(raw, column, None if dates in FINANCIAL_YEARS else dates, decimal)
    else:
        raise PosterityError(f"Column {column.name!r} holds {column.dtype}, not times. Choose with time= (--time).")
    if times is column and (raw.typed or not times.has_nulls()) and len(parts) == 1:
        return column.name
    years = raw.table[parts["year"]] if {"year", "month"} <= parts.keys() else pl.Series(dtype=pl.String)
    drop_undated(raw, column, ~(kept := times.is_not_null()), list(parts.values()))
    raw.put(times.filter(kept).alias(column.name))
    if units is not None:
        _keep_one_frequency(raw, units.filter(kept), column.filter(kept), freq)
    may_be_financial = times.dtype == pl.Date and dates in (None, *FINANCIAL_YEARS)
    if may_be_financial and (len(parts) > 1 or not (raw.typed or raw.order or (sample(times).dt.day() > 1).any())):
        years = years.filter(kept) if len(years) else years
        raw.put(in_calendar_years(raw, raw.table[column.name], years, dates))
    return column.name


def _counted_from_start(raw: RawTable, column: pl.Series) -> pl.Series:
    """Reports of web analytics give a start date above the table, and number its days, weeks or months from 0."""
    counts = re.fullmatch("nth (hour|day|week|month)", folded(column.name))
    start = re.findall(r"(?im)start date\W+([^,;\n]*[0-9])", raw.preamble)
    if not (counts and start and is_time(start[-1])):
        return column
    first, unit = parse_when(start[-1])[0], counts[1]
    first -= timedelta({"week": first.isoweekday() % 7, "month": first.day - 1}.get(unit, 0))  # weeks start on Sunday
    raw.notes.append(f"{unit}s counted from {first:%Y-%m-%d}")
    offsets = column.cast(pl.UInt16, strict=False).cast(pl.String) + ("mo" if unit == "month" else unit[0])
    times = dates_if_midnight(pl.select(pl.lit(first).dt.offset_by(pl.lit(offsets))).to_series())
    return times.cast(pl.String).fill_null(column.cast(pl.String)).alias(column.name)


def _joined(raw: RawTable, parts: dict[str, str]) -> pl.Series:
    """The parts of a time as one text, so that they are read by the same rules as any other spelling."""
    text = {part: raw.table[name].cast(pl.String).str.replace(r"^([0-9]+)\.0$", "${1}") for part, name in parts.items()}
    coarse, *finer = parts
    if {"year", "month"} <= parts.keys():
        text["year"] = text["year"].str.replace(r"(?i)^(?:fy ?)?([0-9]{4})(?:[-/–][0-9]{2,4})?$", "${1}")
    # A sheet gives a year or a day once, beside the first of its months or hours.
    if (ditto := text[coarse].is_null() & text[finer[-1]].is_not_null()).any() and not raw.typed:
        raw.notes.append(f"blanks in {parts[coarse]!r} filled from above, first in {raw.first(ditto)}")
        text[coarse] = text[coarse].zip_with(~ditto, text[coarse].forward_fill())
    joined = text[coarse].str.replace(MIDNIGHT, "")
    if "hour" in text and {0, 24} & set(hours := text["hour"].cast(pl.Int64, strict=False).unique()) == {24}:
        raw.notes.append("hours 1 to 24 dated by their start")
        text["hour"] = (text["hour"].cast(hours.dtype, strict=False) - 1).cast(pl.String)
    for part in finer:
        if part == "yearday":
            joined = (joined + "-" + text[part]).str.to_date("%Y-%j", strict=False).cast(pl.String)
        else:
            piece = text[part].str.extract(r"([0-9]+|[IV]+$)") if part in ("week", "quarter") else text[part]
            joined = joined + JOINTS[part] + (piece.str.zfill(2) if part == "minute" else piece)
    if finer[-1] == "hour":
        joined += ":00"
    raw.notes.append(f"time made of {listed(parts.values())}")
    return joined.alias(
        parts["date"] if coarse == "date" else "time" if "time" in parts.values() else raw.free_name("time")
    )


def _keep_one_frequency(raw: RawTable, units: pl.Series, cells: pl.Series, freq: str | None) -> None:
    counts = dict(units.value_counts(sort=True).rows())
    if freq is not None:
        frequency = parse_frequency(freq)
        unit = next((unit for unit, months in MONTHS_IN.items() if months == frequency.months), "day")
        unit = "week" if frequency.nanoseconds == 7 * DAY and "week" in counts else unit
        if unit in counts:
            raw.notes.append(f"kept the rows by {unit} and left out {len(units) - counts[unit]:,} at other frequencies")
            raw.keep(units == unit)
            return
    found = [f"{count_text(n, 'row')} by {unit}, from {raw.first(units == unit, cells)}" for unit, n in counts.items()]
    raise PosterityError(
        f"Column {cells.name!r} stacks several frequencies: {'; '.join(found)}. "
        f"Choose one with freq= (--freq): {', '.join(counts).replace('half', 'halfyear')}."
    )
