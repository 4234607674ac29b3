"""Which columns hold the values, and making numbers of them."""

import re
from collections.abc import Sequence

import polars as pl

from posterity.errors import PosterityError
from posterity.io.numbers import holds_numbers, read_numbers, split_unit
from posterity.io.raw_table import RawTable, sample
from posterity.io.times.time_columns import counts_rows, part_held
from posterity.runtime.text import listed

ALL = "all"  # as value=, every column of numbers
CODES = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, 999.9, 9999.9)
MOST_NOTES = 8
IDENTIFIER = re.compile(r"(?i:.*[ _](?:id|code)|sku|zip)|.*[a-z]I[dD]")


def find_values(raw: RawTable, free: Sequence[str], *, several: bool) -> tuple[str, ...]:
    """Those of the `free` columns that hold measurements. There must be only one, unless `several` may."""
    table = raw.table
    found = [name for name in free if holds_numbers(table[name])]
    found = found or [name for name in free if table[name].dtype == pl.String and _has_units(table[name])]
    if len(found) > 1:
        found = [name for name in found if not _is_bookkeeping(raw, table[name], several)] or found
    if len(found) > 1 and not several:
        raise PosterityError(
            f"Several columns could be the value: {listed(found, 30)}. Choose one with value= (--value), by name or "
            f'position. To take each as a series, list them, or give value="{ALL}" (--value {ALL}). '
            "Name a column of keys with by= (--by)."
        )
    if not found:
        held = [f"{name!r} ({listed(sample(table[name]).head(2)) or 'empty'})" for name in free[:6]]
        raise PosterityError(
            f"No column of numbers is left for the value{': there is only ' * bool(held)}{', '.join(held)}. "
            "Add one, or choose it with value= (--value)."
        )
    if len(found) > 1:
        left_out = listed(sorted({*free} - {*found}), 6)
        raw.notes.append(f"a series from each of {listed(found, 6)}" + f", and not from {left_out}" * bool(left_out))
    return tuple(found)


def _has_units(cells: pl.Series) -> bool:
    return holds_numbers(split_unit(sample(cells))[0])


def _is_bookkeeping(raw: RawTable, column: pl.Series, several: bool) -> bool:
    """Whether the column only numbers the rows, names something, repeats a part of the time, or is empty.

    In a file, so is a few figures jotted beside the table or, unless it is one of `several`, a code that never changes.
    """
    unnamed = column.name in raw.unnamed
    if counts_rows(column, unnamed) or IDENTIFIER.fullmatch(column.name):
        return True
    if unnamed and column.count() < len(column) / 4:
        return True
    if not (raw.typed or several) and len(column) > 2 and column.min() == column.max():
        return True
    # A name of two letters is too little to go on: mm may be rain, and hr a heart rate.
    return column.count() == 0 or (len(column.name) > 2 and part_held(column) is not None)


def type_numbers(raw: RawTable, names: Sequence[str], decimal: str | None, na: str | float | None) -> None:
    """Make each column numbers, with null for a missing one. `na` is the code for that, in place of the usual ones."""
    most = len(raw.notes) + MOST_NOTES
    stored = [raw.table[name] for name in names]
    columns = [_numbers(raw, column, decimal, na) for column in stored]
    if changed := [column for column, before in zip(columns, stored, strict=True) if column is not before]:
        raw.table = raw.table.with_columns(changed)
    if (unsaid := len(raw.notes) - most) > 1:
        raw.notes[most:] = [f"{unsaid:,} more such changes"]


def _numbers(raw: RawTable, column: pl.Series, decimal: str | None, na: str | float | None) -> pl.Series:
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = column.cast(pl.String)
        column = read_numbers(raw, text if na is None else _blank(raw, text, text == str(na)), decimal)
    elif column.dtype in (pl.Boolean, pl.Null):
        column = column.cast(pl.Float64)
    elif not column.dtype.is_numeric():
        raise PosterityError(
            f"Column {column.name!r} holds {column.dtype}, not numbers. Choose another with value= (--value)."
        )
    if not raw.typed and column.dtype.is_float() and column.is_nan().any():
        column = column.fill_nan(None)
    if na is not None:
        floats = column if column.dtype.is_float() else column.cast(pl.Float64)  # -999.9 is rounded as the column is
        return _blank(raw, column, floats == pl.Series([str(na)]).cast(floats.dtype, strict=False))
    for extreme in () if raw.typed else (column.min(), column.max()):
        if isinstance(extreme, int | float) and extreme in CODES:
            column = _blank_if_code(raw, column, extreme)
    return column


def _blank_if_code(raw: RawTable, numbers: pl.Series, code: float) -> pl.Series:
    """A code such as -999 is far beyond all the values. But among values that end as it does, it may be one of them."""
    coded = numbers == code
    others = numbers.filter(~coded)
    if others.is_empty() or (others / code >= 0.5).any():
        return numbers
    near = others.filter(others / code > 0.1)
    end_alike = 2 * ((near - code).round(6) % 1 == 0).sum() > len(near)
    if end_alike and (coded.sum() == 1 or code % 1):  # a price recurs, but a whole number seldom does by chance
        raise PosterityError(
            f"In column {numbers.name!r}, {code:g} in {raw.first(coded)} could be a value, or a code for a missing "
            f'one. Give na="none" (--na none) for the first, na={code:g} (--na={code:g}) for the second.'
        )
    return _blank(raw, numbers, coded, " (--na none keeps it)")


def _blank(raw: RawTable, cells: pl.Series, coded: pl.Series, remedy: str = "") -> pl.Series:
    if not coded.any():
        return cells
    code = cells.filter(coded)[0]
    raw.notes.append(f"{code!r} in {cells.name!r} taken as missing, first in {raw.first(coded)}{remedy}")
    return cells.set(coded.fill_null(False), None)
