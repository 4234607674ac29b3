"""From a file or a table to its series: which columns are the keys, the time and the value."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from posterity.errors import PosterityError


@dataclass(frozen=True)
class Reading:
    """A typed table, the roles of its columns, and what had to be done to get it."""

    table: pl.DataFrame
    time: str | None
    value: str | None
    by: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def describe(self) -> str:
        """One line that says how the table was read."""
        return "; ".join([f"Read {self.table.height:,} rows: time {self.time!r}, value {self.value!r}", *self.notes])


def read_file(source: str | os.PathLike[str], **options: Any) -> Reading:
    """Read a path, or "-" for standard input."""
    if str(source).endswith(".parquet"):
        return tidy(pl.read_parquet(str(source)), **options)
    return tidy(pl.read_csv(sys.stdin.buffer.read() if source == "-" else str(source), try_parse_dates=True), **options)


def tidy(
    table: pl.DataFrame,
    *,
    time: str | int | None = None,
    value: str | int | None = None,
    by: str | int | Sequence[str | int] | None = None,
    freq: str | None = None,
    named: Sequence[str] = (),
    need_value: bool = True,
    dates: str | None = None,
    decimal: str | None = None,
) -> Reading:
    """Find the series in a table."""

    def find(name: str | int) -> str:
        for number, column in enumerate(table.columns, 1):
            if str(name).casefold() in (column.casefold(), str(number)):
                return column
        raise PosterityError(f"There is no column {name!r}. The columns are {table.columns}.")

    keys = tuple(find(key) for key in ([by] if isinstance(by, str | int) else by or ()))
    time, value = None if time is None else find(time), None if value is None else find(value)
    free = {name: kind for name, kind in table.schema.items() if name not in (*keys, *named, time, value)}
    time = time or next((name for name, kind in free.items() if kind.is_temporal()), None)
    if value is None and need_value:
        numbers = [name for name, kind in free.items() if kind.is_numeric()]
        if len(numbers) != 1:
            raise PosterityError(f"Choose the value with value= (--value): one of {numbers}.")
        value = numbers[0]
    return Reading(table, time, value, keys)


def suggest_keys(table: pl.DataFrame, time: str) -> tuple[str, ...]:
    """The columns that would explain repeated times."""
    return tuple(name for name, kind in table.schema.items() if kind == pl.String and name != time)
