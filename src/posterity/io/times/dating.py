"""Giving each row its time, and dealing with the rows that have none."""

import re
from collections.abc import Iterable
from datetime import timedelta
from functools import reduce
from operator import or_

import polars as pl
import polars.selectors as cs

from posterity.calendars.parsing import DAY, parse_frequency, parse_when
from posterity.calendars.text.fields import MONTHS_IN
from posterity.calendars.text.spellings import WITHOUT_YEAR, folded, is_time
from posterity.errors import PosterityError
from posterity.io.advice import option_text
from posterity.io.header import HEAD_ROWS
from posterity.io.numbers import NUMBER
from posterity.io.raw_table import SURPLUS, RawTable, sample
from posterity.io.times.conversion import FINANCIAL_YEARS, parse_times
from posterity.io.times.financial import in_calendar_years
from posterity.io.times.names import meaning
from posterity.io.times.spelled import dates_if_midnight
from posterity.io.times.time_columns import MIDNIGHT, spans_two_years
from posterity.runtime.text import count_text, listed

# How each part of a time continues the text of those before it.
JOINTS = {"month": "-", "day": "-", "week": "-w", "quarter": "-q", "hour": " ", "minute": ":", "clock": " "}
TOTAL = (
    r"(?i)\b(?:(?:sub|grand ?)?total[set]?|totaal|sum|summ?[ae]|(?:ins)?gesamt|razem|celkem|toplam|yhteensä"
    r"|average|mean|annual|ytd|итого|всего|合計|合计|总计|합계)\b"
)
YEAR_AND_WORD = r"^\D*[0-9]{4}\D+$|^\D+[0-9]{4}$"
FOOTER_ROWS = 10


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
    kept = times.is_not_null()
    if not kept.all():
        if not kept.any() or (~kept & ~raw.blank_rows()).any():
            _refuse_second_table(raw, ~kept & kept.cum_max() & kept.cum_max(reverse=True), next(iter(parts.values())))
            _check_undated(raw, column, ~kept, {*raw.keys, *parts.values()})
        raw.skip(~kept)
    raw.put(times.filter(kept).alias(column.name))
    if units is not None:
        _keep_one_frequency(raw, units.filter(kept), column.filter(kept), freq)
    names_months = column.dtype == pl.String and not raw.typed and sample(column).str.contains(YEAR_AND_WORD).any()
    if times.dtype == pl.Date and dates in (None, *FINANCIAL_YEARS) and (len(parts) > 1 or names_months):
        years = raw.table[parts["year"]] if {"year", "month"} <= parts.keys() else pl.Series(dtype=pl.String)
        labels = sample(years).cast(pl.String).to_list()
        if labels and all(map(spans_two_years, labels)):
            dates = FINANCIAL_YEARS[0]
        is_financial = any(re.match("(?i)fy|fiscal|financial", label) for label in (years.name, *labels[:1]))
        raw.put(in_calendar_years(raw, raw.table[column.name], dates, is_financial=is_financial))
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


def _refuse_second_table(raw: RawTable, between: pl.Series, time: str) -> None:
    """A header may come again `between` the dated rows. With other names, it heads other data."""
    names = [name for name in raw.table.columns if name not in (*raw.unnamed, SURPLUS)]
    if time not in names:
        return
    rows = raw.table.filter(between).select(names).cast(pl.String, strict=False).head(HEAD_ROWS)
    for number, row in zip(raw.row_numbers().filter(between), rows.rows(named=True), strict=False):
        cells = {name: " ".join(cell.split()) for name, cell in row.items() if cell}
        is_header = len(cells) > 1 and (cells.get(time) == time or meaning(cells.get(time, "")))
        if is_header and any(folded(cell) not in folded(name) for name, cell in cells.items() if name != time):
            raise PosterityError(
                f"Row {number} starts a second table, with the columns {listed(cells.values())}. "
                "Put an empty line before it and choose one with sheet= (--sheet), or give both the same header."
            )


def _check_undated(raw: RawTable, cells: pl.Series, undated: pl.Series, not_values: set[str]) -> None:
    """Refuse a row that has a number but no time, unless it is a total, a comment, a header or a footer."""
    if (yearless := undated & cells.cast(pl.String).str.contains(WITHOUT_YEAR)).sum() > undated.sum() / 2:
        raise PosterityError(f"Dates such as {raw.first(yearless, cells)} have no year. Add it to them.")
    if undated.all():
        example = f", such as {raw.first(cells.is_not_null(), cells)}" if cells.count() else ""
        raise PosterityError(
            f"Column {cells.name!r} holds no dates that can be read{example}. Choose another with time= (--time), "
            "give their pattern with dates= (--dates), like %d.%m.%Y, or take the rows in order with "
            f"{option_text('dates', 'none')}."
        )
    text = raw.table.filter(undated).select((cs.string() | cs.numeric()).cast(pl.String))
    label = cells.filter(undated).cast(pl.String).fill_null("")

    def anywhere(pattern: str, columns: Iterable[pl.Series]) -> pl.Series:
        return reduce(or_, (column.str.contains(pattern).fill_null(False) for column in columns), label.is_null())

    total = label.str.contains(TOTAL) | ((label == "") & anywhere(TOTAL, text))
    comment = anywhere("^(?:#[^A-Z]|//)", text[:, :1])
    has_number = anywhere(NUMBER, (column for column in text if column.name not in not_values))
    suspects = has_number & ~total & ~comment & (label != cells.name)
    # Below the last dated row, a few rows may have labels that we do not know, and one may have none.
    footer = undated.cum_min(reverse=True).filter(undated) & (not raw.typed)
    footer &= ~label.str.contains("^[0-9]") & ~label.is_in([cell for cell in label.tail(FOOTER_ROWS) if is_time(cell)])
    if (suspects & footer).sum() <= (1 if "" in label.filter(suspects) else FOOTER_ROWS):
        suspects &= ~footer
    if suspects.any():
        rows = count_text(int(suspects.sum()), "row")
        where = raw.first(undated.clone().scatter(undated.arg_true(), suspects), cells)
        raise PosterityError(
            f"Column {cells.name!r} has no readable time in {rows} with data, first {where}. "
            "Correct the time or remove the row; dates= (--dates) gives the order of day and month."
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
