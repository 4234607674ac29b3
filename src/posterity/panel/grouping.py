"""Bringing each series' rows together, oldest first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from posterity.runtime.compiled import Ints
from posterity.runtime.text import time_text


class Grouped(NamedTuple):
    """A table, without its keys, in which series i is rows offsets[i]:offsets[i + 1]."""

    table: pl.DataFrame
    keys: pl.DataFrame
    offsets: Ints
    source_rows: Ints | None  # where each row was before, if any has moved

    def place(self, row: int, time: str | None) -> str:
        """Where a row is, for a message. Among many series, in words that do not depend on the order of the rows."""
        series = int(np.searchsorted(self.offsets, row, "right")) - 1
        when = time_text(self.table[time][row] if time else row + 1 - int(self.offsets[series]))
        number = 1 + (row if self.source_rows is None else int(self.source_rows[row]))
        return when if self.keys.width else f"{when} (row {number:,})"

    def keyed_table(self) -> pl.DataFrame:
        """The table with its keys."""
        series = np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))
        return self.table.hstack([key.gather(series) for key in self.keys if key.name not in self.table])


def group_rows(table: pl.DataFrame, by: Sequence[str], time: str | None) -> Grouped:
    """Series stay in the order in which they first appear. A table that is in order already is not copied."""
    keys, offsets, order = series_rows(table, by)
    # Keys are the widest columns to move, and are known from here on by `keys` and `offsets`.
    source = pl.DataFrame([column for column in table if column.name not in by]) if by else table
    table = source if order is None else source[order]
    if time is not None and not _rising(table[time], offsets):
        series = np.repeat(np.arange(len(offsets) - 1, dtype=np.uint32), np.diff(offsets))
        rows = np.arange(len(table)) if order is None else order
        moves = pl.DataFrame({"series": series, "time": table[time], "row": rows})
        order = moves.sort("series", "time", maintain_order=True)["row"].to_numpy()
        table = source[order]
    return Grouped(table, keys, offsets, order)


def series_rows(table: pl.DataFrame, by: Sequence[str]) -> tuple[pl.DataFrame, Ints, Ints | None]:
    """Each series' keys and offsets, and the order of rows that brings series together, unless they are already."""
    offsets = run_offsets(table, by)
    if not by:
        return pl.DataFrame(), offsets, None
    # Runs of equal keys are grouped rather than rows: there are far fewer, in all but a shuffled table.
    runs = pl.DataFrame([table[key] for key in by])
    runs = runs if len(offsets) > len(table) else runs[offsets[:-1]]
    if 2 * len(runs) <= len(table) + 1 and runs.n_unique() == len(runs):
        return runs, offsets, None
    members = runs.with_row_index("\0run").group_by(by, maintain_order=True).agg("\0run")
    order = members["\0run"].explode().to_numpy().astype(np.int64)
    firsts = np.r_[0, members["\0run"].list.len().to_numpy().cumsum(dtype=np.int64)]
    if len(runs) == len(table):
        return members.drop("\0run"), firsts, order
    lengths = np.diff(offsets)[order]
    return members.drop("\0run"), np.r_[0, lengths.cumsum()][firsts], ranges(offsets[order], lengths)


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The ranges of whole numbers with these starts and lengths, end to end."""
    numbers = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    numbers += np.arange(len(numbers))
    return numbers


def key_hashes(keys: pl.DataFrame) -> Ints:
    """A number for each row of keys. It goes by their text, so a category and an integer's width do not matter."""
    return pl.DataFrame([key.cast(pl.String) for key in keys]).hash_rows().to_numpy().view(np.int64)


def run_offsets(table: pl.DataFrame, by: Sequence[str]) -> Ints:
    """Where each run of equal keys starts, and where the last one ends."""
    if not by or len(table) < 2:
        return np.array([0, len(table)])
    ends = [table[key].rle().struct.field("len").to_numpy().cumsum(dtype=np.int64) for key in by]
    if len(ends) == 1:
        return np.append(0, ends[0])
    is_end = np.zeros(len(table) + 1, np.bool_)
    is_end[0] = True
    for each in ends:
        is_end[each] = True
    return np.flatnonzero(is_end)


def key_order(keys: pl.DataFrame) -> Ints:
    """The series, sorted by key."""
    if len(keys) < 2:
        return np.zeros(1, np.int64)
    return keys.select(pl.arg_sort_by(keys.get_columns(), nulls_last=True)).to_series().to_numpy().astype(np.int64)


def _rising(times: pl.Series, offsets: Ints) -> bool:
    ticks = times.to_numpy()
    ticks = ticks.view(np.int64) if ticks.dtype.kind == "M" else ticks  # which compare faster than dates
    falls = ticks[1:] < ticks[:-1]
    falls[offsets[1:-1] - 1] = False
    return not falls.any()
