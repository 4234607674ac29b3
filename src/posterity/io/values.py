"""Which columns hold the values, and making numbers of them."""

import re
from collections.abc import Sequence

import polars as pl

from posterity.errors import PosterityError
from posterity.io.advice import option_text
from posterity.io.codes import find_codes
from posterity.io.numbers import MEASURE, holds_numbers, read_numbers
from posterity.io.raw_table import RawTable, sample
from posterity.io.times.names import meaning
from posterity.io.times.time_columns import counts_rows, part_held
from posterity.runtime.text import listed

ALL = "all"  # as value=, every column of numbers
MOST_NOTES = 8
IDENTIFIER = re.compile(r"(?i:.*[ _](?:id|code)|sku|zip)|.*[a-z]I[dD]")

type Codes = str | float | Sequence[str | float] | None


def find_values(raw: RawTable, free: Sequence[str], *, several: bool) -> tuple[str, ...]:
    """Those of the `free` columns that hold measurements. There must be only one, unless `several` may."""
    table = raw.table
    found = [name for name in free if holds_numbers(table[name])]
    if raw.is_summed:  # order numbers are never what is to be added up, even if there is nothing else
        found = [name for name in found if not IDENTIFIER.fullmatch(name)]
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
        counting = f" To count the rows, give {option_text('aggregate', 'count')} instead."
        held = [f"{name!r} ({listed(sample(table[name]).head(2)) or 'empty'})" for name in free[:6]]
        raise PosterityError(
            f"No column of numbers is left for the value{': there is only ' * bool(held)}{', '.join(held)}. "
            f"Add one, or choose it with value= (--value).{counting * raw.is_summed}"
        )
    if len(found) > 1:
        left_out = listed(sorted({*free} - {*found}), 6)
        raw.notes.append(f"a series from each of {listed(found, 6)}" + f", and not from {left_out}" * bool(left_out))
    return tuple(found)


def _has_units(cells: pl.Series) -> bool:
    return not holds_numbers(cells) and holds_numbers(sample(cells).str.replace(MEASURE, "0"))


def _is_bookkeeping(raw: RawTable, column: pl.Series, several: bool) -> bool:
    """Whether the column only numbers the rows, names something, repeats a part of the time, or is empty.

    In a file, so is a few figures jotted beside the table, or a code that never changes. But one of `several` may be
    constant, and so may a fare or a quantity that is summed.
    """
    unnamed = column.name in raw.unnamed
    if counts_rows(column, unnamed) or IDENTIFIER.fullmatch(column.name):
        return True
    if unnamed and column.count() < len(column) / 4:
        return True
    if not (raw.typed or several or raw.is_summed) and len(column) > 2 and column.min() == column.max():
        return True
    # A name of two letters is too little to go on: mm may be rain, and hr a heart rate.
    return column.count() == 0 or bool(len(column.name) > 2 and meaning(column.name) and part_held(column))


def type_numbers(raw: RawTable, names: Sequence[str], decimal: str | None, na: Codes) -> None:
    """Make each column numbers, with null for a missing one. `na` is the code for that, in place of the usual ones."""
    most = len(raw.notes) + MOST_NOTES
    stored = [raw.table[name] for name in names]
    columns = [_numbers(raw, column, decimal, na) for column in stored]
    if na is None and not raw.typed:
        columns = [_blank_at(raw, *each) for each in zip(columns, find_codes(raw, columns), strict=True)]
    if changed := [column for column, before in zip(columns, stored, strict=True) if column is not before]:
        raw.table = raw.table.with_columns(changed)
    if (unsaid := len(raw.notes) - most) > 1:
        raw.notes[most:] = [f"{unsaid:,} more such changes"]


def _numbers(raw: RawTable, column: pl.Series, decimal: str | None, na: Codes) -> pl.Series:
    codes = [] if na is None else list(map(str, na if isinstance(na, list | tuple) else [na]))
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = column.cast(pl.String)
        column = read_numbers(raw, _blank(raw, text, text.is_in(codes)) if codes else text, decimal, is_value=True)
    elif column.dtype in (pl.Boolean, pl.Null):
        column = column.cast(pl.Float64)
    elif not column.dtype.is_numeric():
        raise PosterityError(
            f"Column {column.name!r} holds {column.dtype}, not numbers. Choose another with value= (--value)."
        )
    if not raw.typed and column.dtype.is_float() and column.is_nan().any():
        column = column.fill_nan(None)
    if codes:
        floats = column if column.dtype.is_float() else column.cast(pl.Float64)  # -999.9 is rounded as the column is
        return _blank(raw, column, floats.is_in(pl.Series(codes).cast(floats.dtype, strict=False).implode()))
    return column


def _blank_at(raw: RawTable, numbers: pl.Series, places: pl.Series) -> pl.Series:
    coded = pl.repeat(False, len(numbers), eager=True).scatter(places, True)
    return _blank(raw, numbers, coded, " (--na none keeps it)")


def _blank(raw: RawTable, cells: pl.Series, coded: pl.Series, remedy: str = "") -> pl.Series:
    if not coded.any():
        return cells
    codes = ", ".join(map(repr, cells.filter(coded).unique(maintain_order=True)))
    raw.notes.append(f"{codes} in {cells.name!r} taken as missing, first in {raw.first(coded)}{remedy}")
    return cells.set(coded.fill_null(False), None)
