"""From a file or a table to its series: which columns are the keys, the time and the value."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TypedDict, Unpack

import polars as pl

from posterity.errors import PosterityError
from posterity.files.columns import Name, Names, find_column, find_columns, match_name
from posterity.files.dating import TOTAL, read_time
from posterity.files.draft import SURPLUS, Draft, counted, distinct_names, is_reserved, listed, quoted, sample
from posterity.files.header import trimmed
from posterity.files.numbers import NUMBER, holds_numbers, read_numbers, whole_labels, without_sentinel
from posterity.files.spellings import meaning
from posterity.files.time_columns import counts_rows, find_time, part_held
from posterity.files.times import check_dates_option
from posterity.files.wide import unpivot
from posterity.files.writing import iso_times


@dataclass(frozen=True)
class Reading:
    """A typed table in the order of its source, the roles of its columns, and what was done to get it."""

    table: pl.DataFrame
    time: str | None
    value: str | None
    by: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    order: str | None = None  # of day, month and year, if the dates settled it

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
        return "; ".join([f"Read {counted(self.table.height, 'row')}: {', '.join(roles)}", *self.notes]) + "."


class Choices(TypedDict, total=False):
    """What the caller knows about the table. Columns are given by name, in any case, or by position from 1."""

    time: Names  # several if it is split, like year and month
    value: Name | None
    by: Names
    freq: str | None  # picks among stacked frequencies
    named: Sequence[str]  # the model's covariates: never the time or the value, and returned under these names
    need_value: bool  # False for future covariates, of which any may be absent
    dates: str | None  # dmy, mdy, ymd, excel, unix, number or a strftime pattern
    decimal: str | None


def read_file(
    source: str | os.PathLike[str],
    *,
    sheet: Name | None = None,
    encoding: str | None = None,
    **choices: Unpack[Choices],
) -> Reading:
    """Find the series in a file, or in standard input if `source` is "-"."""
    from posterity.files.sources import load

    def kept_as_text(names: list[str]) -> tuple[str, ...]:
        # Keys, lest a 007 far down be merged with 7. And all of them, if a point is not a decimal mark.
        return tuple(names) if choices.get("decimal") == "," else find_columns(names, choices.get("by"), "by")

    source = os.fspath(source)
    shown = "standard input" if source == "-" else source
    try:
        return _find_series(load(source, sheet, encoding, kept_as_text), choices)
    except (PosterityError, OSError) as error:
        raise PosterityError(f"Cannot read {shown}: {error}") from error
    except MemoryError as error:
        raise PosterityError(f"Cannot read {shown}: it does not fit in memory. Save it as Parquet.") from error


def tidy(table: pl.DataFrame, **choices: Unpack[Choices]) -> Reading:
    """Find the series in a table. Typed columns are taken as they are, and are not even scanned."""
    return _find_series(Draft(table, typed=True), choices)


def _find_series(draft: Draft, choices: Choices) -> Reading:
    dates, decimal, need_value = choices.get("dates"), choices.get("decimal"), choices.get("need_value", True)
    _check(draft, choices)
    named = _take_names(draft, choices.get("named", ()), required=need_value)
    columns = draft.table.columns
    keys = find_columns(columns, choices.get("by"), "by")
    given = find_columns(columns, choices.get("time"), "time")
    value = None if (wanted := choices.get("value")) is None else find_column(columns, wanted, "value")
    roles = [name for name in (*keys, *given, value) if name is not None]
    if len(set(roles)) < len(roles):
        raise PosterityError(f"Column {max(roles, key=roles.count)!r} can be only one of time=, value= and by=.")

    period = None
    if value is None and need_value and (turned := unpivot(draft, {*roles, *named})):
        period, value = turned
        given = (period,) if meaning(period) in ("date", "year") else ()
    free = [name for name in draft.table.columns if name not in (*keys, *given, *named, value, SURPLUS)]
    parts = find_time(draft, given, free, keys, spare=value is not None or not need_value)
    if period is not None and period not in parts.values():
        raise PosterityError("The periods across the columns make no dates without a column of years or days. Add one.")
    if dates is None and set(given) & set(named):  # decimal years that are a covariate too
        dates = "number" if holds_numbers(draft.table[given[0]]) else None
    time = read_time(draft, parts, keys, choices.get("freq"), dates, decimal) if parts else None
    if time is None and not draft.typed:
        _trim_undated(draft)
    _refuse_surplus(draft)

    if value is None and need_value:
        value = _find_value(draft, [name for name in free if name not in parts.values()])
    if value is not None:
        _type_value(draft, value, decimal)
    for name in named:
        if name not in (*keys, time) and draft.table[name].dtype == pl.String and holds_numbers(draft.table[name]):
            draft.put(read_numbers(draft, name, decimal))
    if not draft.typed:
        _fill_keys(draft, keys, time)
        _type_the_rest(draft, keys, {time, value, *named})
        time, value = _name_if_unnamed(draft, time, "time"), _name_if_unnamed(draft, value, "value")
    return Reading(draft.table, time, value, keys, tuple(draft.notes), draft.order)


def _check(draft: Draft, choices: Choices) -> None:
    if unknown := choices.keys() - Choices.__optional_keys__:
        raise PosterityError(f"There is no option {min(unknown)}= for reading a table.")
    check_dates_option(choices.get("dates"))
    if choices.get("decimal") not in (None, ".", ","):
        raise PosterityError(f'decimal= (--decimal) must be "." or ","; got {choices["decimal"]!r}.')
    if draft.table.is_empty():
        raise PosterityError("The table is empty: it has no rows of data.")


def _take_names(draft: Draft, named: Sequence[str], required: bool) -> list[str]:
    """Give the model's columns the model's spelling, and return those that are present."""
    if draft.typed and any(map(is_reserved, names := draft.table.columns)):
        draft.table = draft.table.rename(dict(zip(names, distinct_names(names), strict=True)))
    present = []
    for name in named:
        column = match_name(draft.table.columns, name)
        if column is None:
            if required:
                raise PosterityError(_lacks(draft.table.columns, name))
            continue
        if column != name and column in named:  # the model spells it in two ways
            draft.put(draft.table[column].alias(name))
        elif column != name:
            draft.rename(column, name)
        present.append(name)
    return present


def _lacks(columns: list[str], name: str) -> str:
    close = get_close_matches(name, columns, n=1)
    guess = f" Did you mean {quoted(close[0])}?" if close else " If it is a term, add brackets, as in auto()."
    return f"The model names a column {quoted(name)} that the data lacks.{guess} The columns are {listed(columns, 30)}."


def _trim_undated(draft: Draft) -> None:
    """With no time to go by, rows of text or totals at the end are a footer, and the rest are data."""
    text = pl.all().cast(pl.String)
    has_number, is_total = (pl.any_horizontal(text.str.contains(sign).fill_null(False)) for sign in (NUMBER, TOTAL))
    numbered, totals = draft.table.select(numbered=has_number, totals=is_total)
    data = numbered & ~totals if (numbered & totals).sum() < numbered.sum() / 2 else numbered
    if data.any():  # in a single column, a blank line is a missing value
        draft.skip(~data.cum_max(reverse=True) | (draft.blank_rows() & (draft.table.width > 1)))


def _refuse_surplus(draft: Draft) -> None:
    if SURPLUS not in draft.table.columns:
        return
    if (surplus := draft.table[SURPLUS].is_not_null()).any():
        raise PosterityError(
            f"There are more cells than columns in {counted(surplus, 'row')}, first {draft.first(surplus)}. "
            "Put quotes around a cell that holds the separator, such as 1,234, or add the missing name to the header."
        )
    draft.table = draft.table.drop(SURPLUS)


def _find_value(draft: Draft, free: Sequence[str]) -> str:
    table = draft.table
    found = [name for name in free if holds_numbers(table[name])]
    if len(found) > 1:
        found = [name for name in found if not _is_bookkeeping(draft, table[name])] or found
    if len(found) > 1:
        raise PosterityError(
            f"Several columns could be the value: {listed(found, 30)}. Choose one with value= (--value), by name or "
            "position; by= (--by) names those that tell series apart."
        )
    if not found:
        held = [f"{name!r} ({listed(sample(table[name]).head(2)) or 'empty'})" for name in free[:6]]
        raise PosterityError(
            f"No column of numbers is left for the value{': there is only ' * bool(held)}{', '.join(held)}. "
            "Add one, or choose it with value= (--value)."
        )
    return found[0]


def _is_bookkeeping(draft: Draft, column: pl.Series) -> bool:
    """Whether the column only numbers the rows, repeats a part of the time, or is empty.

    In a file, so is a code that never changes, or a few figures jotted beside the table.
    """
    unnamed = column.name in draft.unnamed
    if counts_rows(column, unnamed) or (unnamed and column.count() < len(column) / 4):
        return True
    if not draft.typed and len(column) > 2 and column.min() == column.max():
        return True
    # A name of two letters is too little to go on: mm may be rain, and hr a heart rate.
    return column.count() == 0 or (len(column.name) > 2 and part_held(column) is not None)


def _type_value(draft: Draft, name: str, decimal: str | None) -> None:
    dtype = draft.table[name].dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        draft.put(draft.table[name].cast(pl.String))
        draft.put(read_numbers(draft, name, decimal))
    elif dtype in (pl.Boolean, pl.Null):
        draft.put(draft.table[name].cast(pl.Float64))
    elif not dtype.is_numeric():
        raise PosterityError(f"Column {name!r} holds {dtype}, not numbers. Choose another with value= (--value).")
    if not draft.typed:
        if not draft.table[name].count():
            raise PosterityError(f"Column {name!r} has no values. Choose another with value= (--value).")
        draft.put(without_sentinel(draft, draft.table[name]))


def _fill_keys(draft: Draft, keys: Sequence[str], time: str | None) -> None:
    """A pivot table names a series once, beside its first row. Then the rows with no name repeat their times."""
    if time is None or not (blank := [key for key in keys if draft.table[key].has_nulls()]):
        return
    filled = draft.table.with_columns(draft.table[key].forward_fill() for key in blank)
    if draft.table.n_unique([*keys, time]) < filled.n_unique([*keys, time]) == filled.height:
        draft.notes.append(f"blanks in {listed(blank)} filled from above")
        draft.table = filled


def _type_the_rest(draft: Draft, keys: Sequence[str], done: set[str | None]) -> None:
    """Other columns become numbers only where they are plain numbers throughout."""
    typed = []
    for column in draft.table:
        if column.dtype == pl.String and (column.name in keys or column.name not in done):
            column = whole_labels(column)
            if column.dtype == pl.String and column.name in keys and _is_padded(column):
                column = whole_labels(trimmed(column.to_frame()).to_series())
            if column.dtype == pl.String and column.name not in keys and not draft.semicolons and holds_numbers(column):
                numbers = column.cast(pl.Float64, strict=False)
                if numbers.count() == column.count() and not column.str.contains("^0[0-9]").any():
                    column = numbers
        if column.name in keys and column.has_nulls():
            draft.notes.append(f"{column.name!r} is blank in {counted(column.null_count(), 'row')}")
        typed.append(column)
    draft.table = pl.DataFrame(typed)


def _is_padded(text: pl.Series) -> bool:
    """A large file is trimmed only if its first rows need it, and a key with a stray space would be a new series."""
    return text.str.starts_with(" ").any() or text.str.ends_with(" ").any()


def _name_if_unnamed(draft: Draft, name: str | None, role: str) -> str | None:
    if name is None or name not in draft.unnamed:
        return name
    draft.notes.append(f"{role} from {name}")
    draft.rename(name, better := draft.free_name(role))
    return better
