"""Which columns hold the values, and making numbers of them."""

import re
from ast import literal_eval
from collections.abc import Sequence
from math import inf
from typing import cast

import polars as pl

from posterity.errors import PosterityError
from posterity.io.advice import option_text
from posterity.io.numbers import MEASURE, holds_numbers, read_numbers
from posterity.io.raw_table import RawTable, sample
from posterity.io.times.names import meaning
from posterity.io.times.time_columns import counts_rows, part_held
from posterity.runtime.text import listed

ALL = "all"  # as value=, every column of numbers
NINES = {round(10**digits - 10**-decimals, 3) for digits in range(2, 10) for decimals in range(4)}  # such as 999.99
CODES = {*(-nines for nines in NINES), 999.9, 9999.9}
# Some publishers use these as codes too, and climate models the largest numbers that they can hold.
LIKELY_VALUES = {*NINES, -7777, -8888, -32768, -32767, 32767, 65535, 2**31 - 1, -(2**31)} - {99, *CODES}
HUGE = 1e20
MOST_NOTES = 8
IDENTIFIER = re.compile(r"(?i:.*[ _](?:id|code)|sku|zip)|.*[a-z]I[dD]")

type Codes = str | float | Sequence[str | float] | None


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
    return holds_numbers(sample(cells).str.replace(MEASURE, "0"))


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
    return column.count() == 0 or bool(len(column.name) > 2 and meaning(column.name) and part_held(column))


def type_numbers(raw: RawTable, names: Sequence[str], decimal: str | None, na: Codes) -> None:
    """Make each column numbers, with null for a missing one. `na` is the code for that, in place of the usual ones."""
    most = len(raw.notes) + MOST_NOTES
    stored = [raw.table[name] for name in names]
    columns = [_numbers(raw, column, decimal, na) for column in stored]
    if changed := [column for column, before in zip(columns, stored, strict=True) if column is not before]:
        raw.table = raw.table.with_columns(changed)
    if (unsaid := len(raw.notes) - most) > 1:
        raw.notes[most:] = [f"{unsaid:,} more such changes"]


def _numbers(raw: RawTable, column: pl.Series, decimal: str | None, na: Codes) -> pl.Series:
    codes = [] if na is None else list(map(str, na if isinstance(na, list | tuple) else [na]))
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = column.cast(pl.String)
        column = read_numbers(raw, _blank(raw, text, text.is_in(codes)) if codes else text, decimal)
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
    return column if raw.typed else _without_codes(raw, column)


def _without_codes(raw: RawTable, numbers: pl.Series) -> pl.Series:
    """A code such as -999 is far beyond the other values of its series. Among values like it, it may be one of them."""
    floats, code, other = numbers.cast(pl.Float64), pl.col("code"), pl.col("other")
    least, most = (cast(float, end or 0) for end in (floats.min(), floats.max()))
    known = (*CODES, *LIKELY_VALUES, *(end for end in (least, most) if HUGE <= abs(end) < inf))
    # Most columns have no room for a code that is far from any value, and need not be searched.
    possible = [float(each) for each in known if least <= each <= most and not 0 < each / 2 < least < each]
    if not possible or not (is_suspect := floats.is_in(possible)).any():
        return numbers
    cells = pl.DataFrame({"series": raw.series(), "code": floats, "other": floats.set(is_suspect, None)})
    ranges = cells.group_by("series").agg(least=other.min(), most=other.max())
    suspects = cells.with_row_index().filter(is_suspect).join(ranges, on="series", maintain_order="left")
    reach, is_usual = pl.max_horizontal(pl.col("least") / code, pl.col("most") / code), code.is_in([*map(float, CODES)])
    if (found := suspects.filter(pl.when(is_usual).then(reach.fill_null(0) < 0.5).otherwise(reach < 0.1))).is_empty():
        return numbers
    # Among values that end alike, a price recurs, but a whole number seldom does by chance.
    found = found.join(cells.group_by("series").agg(ending=(other.abs() % 1).median()), "series", maintain_order="left")
    ends_alike = (reach > 0.1) & ((code.abs() % 1 - pl.col("ending")).abs() < 1e-6)
    is_plausible = ends_alike & ((pl.len().over("series", "code") == 1) | (code % 1 != 0))
    if len(doubtful := found.filter(~is_usual | is_plausible | raw.is_summed)):
        codes = [literal_eval(repr(each).removesuffix(".0")) for each in found["code"].unique(maintain_order=True)]
        rest, row = [each for each in codes if each != doubtful["code"][0]], raw.row_numbers()[doubtful["index"][0]]
        raise PosterityError(
            f"In column {numbers.name!r}, {doubtful['code'][0]:.12g} in row {row} could be a value, or a code for a "
            f"missing one. Give {option_text('na', rest or 'none')} for the first, {option_text('na', codes)} for the "
            "second."
        )
    coded = pl.repeat(False, len(numbers), eager=True).scatter(found["index"], True)
    return _blank(raw, numbers, coded, " (--na none keeps it)")


def _blank(raw: RawTable, cells: pl.Series, coded: pl.Series, remedy: str = "") -> pl.Series:
    if not coded.any():
        return cells
    codes = ", ".join(map(repr, cells.filter(coded).unique(maintain_order=True)))
    raw.notes.append(f"{codes} in {cells.name!r} taken as missing, first in {raw.first(coded)}{remedy}")
    return cells.set(coded.fill_null(False), None)
