"""The columns that tell series apart."""

from collections.abc import Sequence

import polars as pl

from posterity.errors import PosterityError
from posterity.io.header import trimmed
from posterity.io.numbers import whole_labels
from posterity.io.raw_table import RawTable
from posterity.io.times.names import meaning
from posterity.runtime.text import count_text, listed

MOST_KEYS = 4
KEY_SEARCH_ROWS = 200_000
KEY_SEARCH_COLUMNS = 30


def check_keys(raw: RawTable) -> None:
    """Spell out UUIDs, and refuse the types of key that can be neither sorted nor written."""
    for column in map(raw.table.get_column, raw.keys):
        if column.dtype == pl.Binary and (column.bin.size() == 16).all():
            raw.put(column.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-"))
        elif isinstance(column.dtype, pl.Binary | pl.Duration | pl.List | pl.Array | pl.Object | pl.BaseExtension):
            raise PosterityError(f"The key {column.name!r} holds {column.dtype}. Convert it to text or numbers.")


def type_keys(raw: RawTable, time: str | None) -> None:
    """Give a file's keys their blanks and their types."""
    _fill_down(raw, raw.keys, time)
    for key in raw.keys:
        if (column := raw.table[key]).dtype == pl.String:
            column = whole_labels(column)
            # A large file is trimmed only if its first rows need it, and a stray space would make a new series.
            if column.dtype == pl.String and (column.str.starts_with(" ").any() or column.str.ends_with(" ").any()):
                column = whole_labels(trimmed(column.to_frame()).to_series())
            raw.put(column)
        if column.has_nulls():
            raw.notes.append(f"{key!r} is blank in {count_text(column.null_count(), 'row')}")


def _fill_down(raw: RawTable, keys: Sequence[str], time: str | None) -> None:
    """A pivot table names a series once, beside its first row. Then the rows with no name repeat their times."""
    if time is None or not (blank := [key for key in keys if raw.table[key].has_nulls()]):
        return
    filled = raw.table.with_columns(raw.table[key].forward_fill() for key in blank)
    if raw.table.n_unique([*keys, time]) < filled.n_unique([*keys, time]) == filled.height:
        raw.notes.append(f"blanks in {listed(blank)} filled from above")
        raw.table = filled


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
