"""The series from which a panel's calendar is found.

They are picked by a hash of their keys, so neither row order nor the way a table is cut changes which they are. A
series that is picked from a table is picked from every piece of it too, and so pieces can be thinned one at a time.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from posterity.panel.grouping import Grouped, key_hashes, ranges, series_rows
from posterity.runtime.compiled import Ints

_MOST_SERIES = 1000
_MOST_ROWS = 200_000
_LEAST_SERIES = 9


def sampled_columns(grouped: Grouped, time: str, value: str) -> tuple[pl.Series, pl.Series, Ints]:
    """The times, values and offsets of enough whole series to show the calendar."""
    times, values = grouped.table[time], grouped.table[value]
    if len(grouped.keys) < 2:
        return times, values, grouped.offsets
    rows, offsets = sampled_rows(key_hashes(grouped.keys), grouped.offsets)
    return times.gather(rows), values.gather(rows), offsets


def thinned(table: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """The rows of those series, from a table in any order."""
    keys, offsets, order = series_rows(table, by)
    if len(keys) < 2:
        return table
    rows, _ = sampled_rows(key_hashes(keys), offsets)
    return table[rows if order is None else order[rows]]


def sampled_rows(hashes: Ints, offsets: Ints) -> tuple[Ints, Ints]:
    """The rows of those series and their offsets, from every series' hash and offset."""
    series = sampled_series(hashes, offsets)
    lengths = offsets[series + 1] - offsets[series]
    return ranges(offsets[series], lengths), np.r_[0, lengths.cumsum()]


def sampled_series(hashes: Ints, offsets: Ints) -> Ints:
    """Those series."""
    series = np.argsort(hashes)[:_MOST_SERIES]
    lengths = offsets[series + 1] - offsets[series]
    return series[: max(_LEAST_SERIES, 1 + int(np.searchsorted(lengths.cumsum(), _MOST_ROWS)))]
