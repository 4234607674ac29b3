"""Bringing each series' rows together, oldest first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from posterity.core.compiled import Ints


class Grouped(NamedTuple):
    """A table in which series i is rows offsets[i]:offsets[i + 1]."""

    table: pl.DataFrame
    keys: pl.DataFrame
    offsets: Ints
    source_rows: pl.Series | None  # where each row was before, if any has moved

    def row_number(self, row: int) -> int:
        """A row's number in the user's table, from 1."""
        return 1 + (row if self.source_rows is None else int(self.source_rows[row]))


def group_rows(table: pl.DataFrame, by: Sequence[str], time: str | None) -> Grouped:
    """Series stay in the order in which they first appear. A table that is in order already is not copied."""
    offsets = run_offsets(table, by)
    keys = table.select(by)[offsets[:-1]] if by else pl.DataFrame()
    together = len(keys) < 2 or (2 * len(keys) <= len(table) + 1 and keys.n_unique() == len(keys))
    if together and (time is None or _rising(table[time], offsets)):
        return Grouped(table, keys, offsets, None)
    row = pl.int_range(pl.len(), dtype=pl.UInt32).alias("\0row")
    if by:
        members = table.with_columns(row).group_by(by, maintain_order=True).agg("\0row")
        keys, order = members.select(by), members["\0row"].explode()
        offsets = np.r_[0, members["\0row"].list.len().to_numpy().cumsum(dtype=np.int64)]
    else:
        order = table.select(row).to_series()
    if time is not None and not _rising(times := table[time].gather(order), offsets):
        series = np.repeat(np.arange(len(offsets) - 1, dtype=np.uint32), np.diff(offsets))
        moves = pl.DataFrame({"series": series, "time": times, "row": order})
        order = moves.sort("series", "time", maintain_order=True)["row"]
    return Grouped(table[order], keys, offsets, order)


def run_offsets(table: pl.DataFrame, by: Sequence[str]) -> Ints:
    """Where each run of equal keys starts, and where the last one ends."""
    if not by or len(table) < 2:
        return np.array([0, len(table)])
    changes = pl.any_horizontal(pl.col(key).slice(1).ne_missing(pl.col(key).slice(0, len(table) - 1)) for key in by)
    return np.r_[0, table.select(changes).to_series().arg_true().to_numpy().astype(np.int64) + 1, len(table)]


def key_order(keys: pl.DataFrame) -> Ints:
    """The series, sorted by key."""
    if len(keys) < 2:
        return np.zeros(1, np.int64)
    return keys.select(pl.arg_sort_by(keys.get_columns(), nulls_last=True)).to_series().to_numpy().astype(np.int64)


def _rising(times: pl.Series, offsets: Ints) -> bool:
    ticks = times.to_physical().to_numpy()
    falls = ticks[1:] < ticks[:-1]
    falls[offsets[1:-1] - 1] = False
    return not falls.any()
