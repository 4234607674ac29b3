"""Columns by the names and positions that users give, and the ones that tell series apart."""

from collections.abc import Sequence
from typing import TypeAlias

import polars as pl

from posterity.errors import PosterityError
from posterity.files.draft import SURPLUS, listed, quoted
from posterity.files.spellings import folded, meaning

Name: TypeAlias = str | int
Names: TypeAlias = Name | Sequence[Name] | None

MOST_KEYS = 4
KEY_SEARCH_ROWS = 200_000
KEY_SEARCH_COLUMNS = 30


def match_name(columns: Sequence[str], name: str) -> str | None:
    """The column called `name`, exactly or else apart from case and spacing."""
    if name in columns:
        return name
    wanted = folded(name).split()
    alike = [column for column in columns if folded(column).split() == wanted]
    if len(alike) > 1:
        raise PosterityError(f"{name!r} could be any of {listed(alike)}. Spell it exactly as the one you mean.")
    return alike[0] if alike else None


def find_column(columns: Sequence[str], name: Name, option: str) -> str:
    """The column with that name, or else at that position from 1."""
    if (found := match_name(columns, str(name))) is not None and (isinstance(name, str) or int(name) > len(columns)):
        return found
    columns = [column for column in columns if column != SURPLUS]
    if str(name).isdecimal() and len(str(name)) < 9 and 1 <= int(name) <= len(columns):
        return columns[int(name) - 1]
    raise PosterityError(
        f"There is no column {quoted(name)}. Give {option}= (--{option}) one of {listed(columns, 30)}, "
        f"or a position from 1 to {len(columns)}."
    )


def find_columns(columns: Sequence[str], names: Names, option: str) -> tuple[str, ...]:
    """The columns in a list, or in text with commas between them."""
    if names is None:
        return ()
    found: list[str] = []
    for name in names if isinstance(names, Sequence) and not isinstance(names, str) else [names]:
        several = isinstance(name, str) and "," in name and match_name(columns, name) is None
        found += [find_column(columns, one, option) for one in (str(name).split(",") if several else [name])]
    return tuple(dict.fromkeys(found))


def suggest_keys(table: pl.DataFrame, time: str) -> tuple[str, ...]:
    """The fewest columns that would explain repeated times, or none if no columns would."""
    # All the rows of a few times show the repeats, however the table is sorted.
    some = table[time].gather_every(table.height // 50 + 1)
    rows = table if table.height <= KEY_SEARCH_ROWS else table.filter(table[time].is_in(some.implode()))

    def could_be_key(column: pl.Series) -> bool:
        labels = column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean)
        if column.name == time or not (labels or (column.dtype.is_integer() and meaning(column.name) is None)):
            return False
        # A measurement also tells rows apart, but its values do not come back at time after time.
        return 1 < column.n_unique() <= (rows.height / 2 if labels else 2 * most_at_once)

    def repeats(keys: Sequence[str]) -> int:
        return rows.height - rows.n_unique([time, *keys])

    most_at_once = max(rows[time].unique_counts(), default=0)
    columns = sorted(filter(could_be_key, rows[:, :KEY_SEARCH_COLUMNS]), key=lambda column: column.dtype.is_integer())
    keys: list[str] = []
    left = at_first = repeats(keys)
    while left and columns and len(keys) < MOST_KEYS:
        best = min(columns, key=lambda column: repeats([*keys, column.name])).name
        if (fewer := repeats([*keys, best])) == left:
            break
        keys, left = [*keys, best], fewer
        columns = [column for column in columns if column.name != best]
    return tuple(name for name in table.columns if name in keys) if left <= at_first / 100 else ()
