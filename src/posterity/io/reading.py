"""From a file or a table to its series: which columns are the keys, the time and the value."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real
from typing import TypedDict, Unpack

import polars as pl

from posterity.errors import PosterityError
from posterity.io.columns import Name, Names, find_columns, match_name
from posterity.io.footers import drop_subtotals, drop_total, trim_undated
from posterity.io.keys import MOST_KEYS, check_keys, type_keys
from posterity.io.numbers import MISSING, holds_numbers, plain_numbers
from posterity.io.raw_table import SURPLUS, RawTable, distinct_names, is_reserved
from posterity.io.times.conversion import check_dates_option
from posterity.io.times.dating import read_time
from posterity.io.times.names import meaning
from posterity.io.times.time_columns import find_time
from posterity.io.values import ALL, Codes, find_values, type_numbers
from posterity.io.wide import flatten_outline, stack_series, unpivot
from posterity.io.writing import iso_times
from posterity.runtime.text import count_text, listed, quoted
lazy from posterity.io.formats.sources import load

MANY_SERIES = 100
COUNT = "count"  # the value of rows that are counted


@dataclass(frozen=True)
class Reading:
    """A typed table in the order of its source, the roles of its columns, and what was done to get it."""

    table: pl.DataFrame
    time: str | None
    value: str | None
    by: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    order: str | None = None  # of day, month and year, if the dates settled it
    percent: bool = False  # whether the values were written with percent signs
    is_split: bool = False  # whether the time was made of several columns
    rows: int | None = None  # that were combined into the table's, if they were

    def describe(self) -> str:
        """One line that says how the table was read."""
        roles = ["no time column, so in row order"]
        if self.time is not None:
            ends = self.table.select(first=pl.min(self.time), last=pl.max(self.time))
            first, last = iso_times(ends).cast(pl.String).row(0)
            roles = [f"time {self.time!r} from {first} to {last}"]
        if self.value is not None:
            missing = self.table[self.value].null_count()
            roles.append(f"value {self.value!r}" + f" ({missing:,} missing)" * bool(missing))
        if self.by:
            roles.append(f"by {listed(self.by)}")
        size = count_text(self.table.height, "row")
        if self.rows is not None:
            size = f"{count_text(self.rows, 'row')}, combined into {self.table.height:,}"
        return "; ".join([f"Read {size}: {', '.join(roles)}", *self.notes]) + "."


class Choices(TypedDict, total=False):
    """What the caller knows about the table. Columns are given by name, in any case, or by position from 1."""

    time: Names  # several if it is split, like year and month
    value: Names  # several, or "all", if each is a series
    by: Names
    freq: str | None  # picks among stacked frequencies
    named: Sequence[str]  # the model's covariates: never the time or the value, and returned under these names
    need_value: bool  # False for future covariates, of which any may be absent
    aggregate: str | None  # under "count" the value is optional, and says only whether a row has one
    dates: str | None  # dmy, mdy, ymd, excel, unix, number, none or a strftime pattern
    decimal: str | None
    na: Codes  # the codes for a missing value, in place of the usual ones such as -999


def read_file(
    source: str | os.PathLike[str],
    *,
    sheet: Name | None = None,
    encoding: str | None = None,
    **choices: Unpack[Choices],
) -> Reading:
    """Find the series in a file, or in standard input if `source` is "-"."""

    def kept_as_text(names: list[str]) -> tuple[str, ...]:
        # Keys, lest a 007 far down be merged with 7. And all of them, if a point is not a decimal mark.
        return tuple(names) if choices.get("decimal") == "," else find_columns(names, choices.get("by"), "by")

    source = os.fspath(source)
    shown = "standard input" if source == "-" else source
    raw = None
    try:
        return _find_series(raw := load(source, sheet, encoding, kept_as_text), choices)
    except (PosterityError, OSError) as error:
        message = f"Cannot read {shown}: {error}"
        if raw and raw.encoding and encoding is None and not str(error).isascii():
            message += (
                f" The text was taken to be in {raw.encoding}; if letters look wrong, give encoding= (--encoding)."
            )
        raise PosterityError(message) from error.__cause__
    except MemoryError as error:
        raise PosterityError(f"Cannot read {shown}: it does not fit in memory. Save it as Parquet.") from error


def tidy(table: pl.DataFrame, **choices: Unpack[Choices]) -> Reading:
    """Find the series in a table. Typed columns are taken as they are, and are not even scanned."""
    return _find_series(RawTable(table, typed=True), choices)


def _find_series(raw: RawTable, choices: Choices) -> Reading:
    decimal, na, need_value = choices.get("decimal"), choices.get("na"), choices.get("need_value", True)
    _check(raw, choices)
    named = _take_names(raw, choices.get("named", ()), required=need_value)
    counts, raw.is_summed = choices.get("aggregate") == "count", choices.get("aggregate") == "sum"
    need_value &= not counts
    columns = raw.table.columns
    wants_all = choices.get("value") == ALL and match_name(columns, ALL) is None
    raw.keys = keys = find_columns(columns, choices.get("by"), "by")
    check_keys(raw)
    given = find_columns(columns, choices.get("time"), "time")
    values = () if wants_all else find_columns(columns, choices.get("value"), "value")
    roles = [*keys, *given, *values]
    if len(set(roles)) < len(roles):
        raise PosterityError(f"Column {max(roles, key=roles.count)!r} can be only one of time=, value= and by=.")

    period = None
    if not values and need_value and (turned := unpivot(raw, {*roles, *named})):
        period, values = turned[0], turned[1:]
        given = (period,) if meaning(period) in ("date", "year") else ()
    elif not raw.typed:
        for name in given[:1] or [name for name in columns[:MOST_KEYS] if name not in (*roles, *named)]:
            flatten_outline(raw, name, keep_totals=choices.get("freq") is not None)
    taken = {*keys, *given, *named, *values, SURPLUS}
    free = [name for name in raw.table.columns if name not in taken]
    parts = find_time(raw, given, free, spare=bool(values) or not need_value)
    if period is not None and period not in parts.values():
        raise PosterityError("The periods across the columns make no dates without a column of years or days. Add one.")
    dates = choices.get("dates")
    if dates is None and set(given) & set(named):  # decimal years that are a covariate too
        dates = "number" if holds_numbers(raw.table[given[0]]) else None
    time = read_time(raw, parts, choices.get("freq"), dates, decimal) if parts and dates != "none" else None
    if time is None and not raw.typed:
        trim_undated(raw)
    _refuse_surplus(raw)

    if counts:
        values = _to_count(raw, values)
    elif not values and need_value and (time or not choices.get("aggregate")):  # else the time is asked for first
        values = find_values(raw, [name for name in free if name not in parts.values()], several=wants_all)
    covariates = [name for name in named if name not in (*keys, time, *values) and holds_numbers(raw.table[name])]
    if not raw.typed:
        type_keys(raw, time)
    if len(values) > MANY_SERIES:  # they are far quicker to read as one column, and each is still judged by itself
        values = (stack_series(raw, values, {time, *named}),)
    type_numbers(raw, [*values, *covariates], decimal, na)
    value, percent = values[0] if values else None, bool(values) and raw.percents.issuperset(values)
    if period and time and value and not raw.typed and raw.table[value].count():
        drop_total(raw, time, value)
    if len(values) > 1:
        value = stack_series(raw, values, {time, *named})
    if not raw.typed:
        if value is not None and not raw.table[value].count():
            raise PosterityError(f"Column {value!r} has no values. Choose another with value= (--value).")
        if raw.is_summed and time and value:
            drop_subtotals(raw, time, value)
        rest = (each for each in raw.table.select(pl.col(pl.String)) if each.name not in (*raw.keys, time, *named))
        raw.table = raw.table.with_columns(plain_numbers(each, raw.separator) for each in rest)
        time, value = _name_if_unnamed(raw, time, "time"), _name_if_unnamed(raw, value, "value")
    return Reading(raw.table, time, value, raw.keys, tuple(raw.notes), raw.order, percent, len(parts) > 1)


def _check(raw: RawTable, choices: Choices) -> None:
    check_dates_option(choices.get("dates"))
    if choices.get("decimal") not in (None, ".", ","):
        raise PosterityError(f'decimal= (--decimal) must be "." or ","; got {choices["decimal"]!r}.')
    na = choices.get("na")
    if not all(isinstance(code, str | Real | None) for code in (na if isinstance(na, list | tuple) else [na])):
        raise PosterityError(f'na= (--na) is a code, like -1 or "Trace", a list of them, or "none"; got {na!r}.')
    if raw.table.is_empty():
        raise PosterityError("The table is empty: it has no rows of data.")


def _take_names(raw: RawTable, named: Sequence[str], required: bool) -> list[str]:
    """Give the model's columns the model's spelling, and return those that are present."""
    if raw.typed and any(map(is_reserved, names := raw.table.columns)):
        raw.table = raw.table.rename(dict(zip(names, distinct_names(names), strict=True)))
    present = []
    for name in named:
        column = match_name(raw.table.columns, name)
        if column is None:
            if required:
                raise PosterityError(_lacks(raw.table.columns, name))
            continue
        if column != name and column in named:  # the model spells it in two ways
            raw.put(raw.table[column].alias(name))
        elif column != name:
            raw.rename(column, name)
        present.append(name)
    return present


def _lacks(columns: list[str], name: str) -> str:
    close = get_close_matches(name, columns, n=1)
    guess = f" Did you mean {quoted(close[0])}?" if close else " If it is a term, add brackets, as in auto()."
    known = f"The columns are {listed(columns, 30)}."
    return f"The model or an option names a column {quoted(name)} that the data lacks.{guess} {known}"


def _to_count(raw: RawTable, values: tuple[str, ...]) -> tuple[str, ...]:
    """Columns of numbers that are blank where the `values` are or, with none, a column that never is."""
    for cells in map(raw.table.get_column, values):
        if not raw.typed and cells.dtype == pl.String:  # among words, NA may be Namibia and M a size
            cells = cells.set(cells.str.contains(MISSING if holds_numbers(cells) else r"^(?:NULL|null|\\N)$"), None)
        if not cells.dtype.is_numeric():
            raw.put(cells.is_not_null().cast(pl.Int8).replace(0, None))
    if not values:
        raw.put(pl.ones(raw.table.height, pl.Int8, eager=True).alias(name := raw.free_name(COUNT)))
    return values or (name,)


def _refuse_surplus(raw: RawTable) -> None:
    if SURPLUS not in raw.table.columns:
        return
    cells, last = raw.table[SURPLUS], raw.table[:, raw.table.get_column_index(SURPLUS) - 1]
    # Words after the last number are a remark, but numbers or the rest of a label belong to a cell that was split.
    remarks = cells.str.contains(r"^[^0-9]*$").fill_null(False) & holds_numbers(last) & last.is_not_null()
    if remarks.any():
        raw.notes.append(f"left out remarks after {raw.tally(remarks, 'row', cells)}")
    if (surplus := cells.is_not_null() & ~remarks).any():
        raise PosterityError(
            f"There are more cells than columns in {raw.tally(surplus, 'row')}. "
            "Put quotes around a cell that holds the separator, such as 1,234, or add the missing name to the header."
        )
    raw.table = raw.table.drop(SURPLUS)


def _name_if_unnamed(raw: RawTable, name: str | None, role: str) -> str | None:
    if name is None or name not in raw.unnamed:
        return name
    raw.notes.append(f"{role} from {name}")
    raw.rename(name, better := raw.free_name(role))
    return better
