"""Which columns hold the values, and making numbers of them."""

import re
from collections.abc import Sequence

import polars as pl

from posterity.display import listed
from posterity.errors import PosterityError
from posterity.files.draft import Draft, sample
from posterity.files.numbers import holds_numbers, read_numbers, split_unit
from posterity.files.time_columns import counts_rows, part_held

ALL = "all"  # as value=, every column of numbers
CODES = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, 999.9, 9999.9)
IDENTIFIER = re.compile(r"(?i:.*[ _](?:id|code)|sku|zip)|.*[a-z]I[dD]")


def find_values(draft: Draft, free: Sequence[str], *, several: bool) -> tuple[str, ...]:
    """Those of the `free` columns that hold measurements. There must be only one, unless `several` may."""
    table = draft.table
    found = [name for name in free if holds_numbers(table[name])]
    found = found or [name for name in free if table[name].dtype == pl.String and _has_units(table[name])]
    if len(found) > 1:
        found = [name for name in found if not _is_bookkeeping(draft, table[name], several)] or found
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
    return tuple(found)


def _has_units(cells: pl.Series) -> bool:
    return holds_numbers(split_unit(sample(cells))[0])


def _is_bookkeeping(draft: Draft, column: pl.Series, several: bool) -> bool:
    """Whether the column only numbers the rows, names something, repeats a part of the time, or is empty.

    In a file, so is a few figures jotted beside the table or, unless it is one of `several`, a code that never changes.
    """
    unnamed = column.name in draft.unnamed
    if counts_rows(column, unnamed) or IDENTIFIER.fullmatch(column.name):
        return True
    if unnamed and column.count() < len(column) / 4:
        return True
    if not (draft.typed or several) and len(column) > 2 and column.min() == column.max():
        return True
    # A name of two letters is too little to go on: mm may be rain, and hr a heart rate.
    return column.count() == 0 or (len(column.name) > 2 and part_held(column) is not None)


def type_numbers(draft: Draft, name: str, decimal: str | None, na: str | float | None) -> None:
    """Make the column numbers, with null for a missing one. `na` is the code for that, in place of the usual ones."""
    dtype = draft.table[name].dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        draft.put(draft.table[name].cast(pl.String))
        if na is not None:
            _blank(draft, draft.table[name], draft.table[name] == str(na))
        draft.put(read_numbers(draft, name, decimal))
    elif dtype in (pl.Boolean, pl.Null):
        draft.put(draft.table[name].cast(pl.Float64))
    elif not dtype.is_numeric():
        raise PosterityError(f"Column {name!r} holds {dtype}, not numbers. Choose another with value= (--value).")
    numbers = draft.table[name]
    if not draft.typed and numbers.dtype.is_float() and numbers.is_nan().any():
        draft.put(numbers := numbers.fill_nan(None))
    if na is not None:
        _blank(draft, numbers, numbers.cast(pl.Float64) == pl.Series([str(na)]).cast(pl.Float64, strict=False))
    elif not draft.typed:
        for extreme in (numbers.min(), numbers.max()):
            if isinstance(extreme, int | float) and extreme in CODES:
                _blank_if_code(draft, draft.table[name], extreme)


def _blank_if_code(draft: Draft, numbers: pl.Series, code: float) -> None:
    """A code such as -999 is far beyond all the values. But whole numbers that come near it may hit it by chance."""
    coded = numbers == code
    shares = numbers.filter(~coded) / code
    if shares.is_empty() or (shares >= 0.5).any():
        return
    if coded.sum() == 1 and (shares > 0.1).any() and (numbers % 1 == 0).all():
        raise PosterityError(
            f"In column {numbers.name!r}, {code:g} in {draft.first(coded)} could be a value, or a code for a missing "
            f'one. Give na="none" (--na none) for the first, na={code:g} (--na={code:g}) for the second.'
        )
    _blank(draft, numbers, coded, " (--na none keeps it)")


def _blank(draft: Draft, cells: pl.Series, coded: pl.Series, remedy: str = "") -> None:
    if coded.any():
        code = cells.filter(coded)[0]
        draft.notes.append(f"{code!r} in {cells.name!r} taken as missing, first in {draft.first(coded)}{remedy}")
        draft.put(cells.set(coded.fill_null(False), None))
