"""The groups of a panel's series, and the sample from which a model learns what they share.

The sample is the series that come first by a hash of their keys, overall and in each group, so it depends on neither
row order nor how a table is cut. One that is picked from a table is picked from any part of it too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from posterity.panel.block import Labels
from posterity.panel.grouping import Grouped, key_hashes, ranges, series_rows
from posterity.panel.series import Panel
from posterity.runtime.compiled import Bools, Ints

_FEWEST = 2  # series, however long the first is


@dataclass(frozen=True)
class SampleSize:
    """How much of a panel a model learns from. Series are taken whole, until either of two bounds is reached."""

    series: int
    values: int
    groups: int  # the most groups that add series of their own
    group_series: int  # the two bounds, for each of those
    group_values: int


def sample_of(panel: Panel, size: SampleSize) -> Panel | None:
    """The usable series of the sample, in the order of their hashes. None if there are no others to learn from."""
    if len(panel) < 2:
        return None
    series = _picked(panel.keys, panel.counts, panel.groups, size)
    series = series[(panel.usable & (panel.counts > 0))[series]]
    return replace(panel, future=None).take(series) if len(series) else None


def sample_rows(table: pl.DataFrame, by: Sequence[str], groups: Sequence[str], known: Bools, size: SampleSize) -> Ints:
    """Rows of a table in any order that include those of its sample. `known` marks the rows that have a value.

    The bounds are loosened, because a panel may merge or refuse a few of these rows.
    """
    keys, offsets, order = series_rows(table, by)
    order = np.arange(len(table)) if order is None else order
    counts = np.add.reduceat(known[order], offsets[:-1], dtype=np.int64)
    labels = _first_labels(_labels(table, groups)[order], offsets).fill_null("").to_numpy() if groups else None
    loose = replace(size, values=size.values * 9 // 8, group_values=size.group_values * 9 // 8)
    series = _picked(keys, counts, labels, loose)
    return np.sort(order[ranges(offsets[series], np.diff(offsets)[series])])


def groups_of(grouped: Grouped, columns: Sequence[str]) -> tuple[Labels, dict[int, str]]:
    """Each series' group, and a message for each series that is in several. Blank rows do not count."""
    if set(columns) <= set(grouped.keys.columns):
        return _labels(grouped.keys, columns).fill_null("").to_numpy(), {}
    labels, offsets = _labels(grouped.keyed_table(), columns), grouped.offsets
    firsts, series = _first_labels(labels, offsets), np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    varying = np.unique(series[(labels != firsts[series]).fill_null(False).to_numpy()])
    message = f"{' and '.join(map(repr, columns))} must be the same in all rows of a series, to serve for share=."
    return firsts.fill_null("").to_numpy(), dict.fromkeys(varying.tolist(), message)


def _labels(table: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """Each row's group as text, or null. A whole number reads the same if a blank beside it has made it a float."""

    def text(column: pl.Series) -> pl.Series:
        if column.dtype.is_float():
            return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return column.cast(pl.String)

    return pl.select(pl.concat_str([text(table[name]) for name in columns], separator=", ")).to_series()


def _first_labels(labels: pl.Series, offsets: Ints) -> pl.Series:
    """The first label in each series' rows that is not null."""
    known = np.append(labels.is_not_null().arg_true().to_numpy(), len(labels))
    rows = known[np.searchsorted(known, offsets[:-1])]
    return labels.gather(pl.Series(rows).set(pl.Series(rows >= offsets[1:]), None))


def _picked(keys: pl.DataFrame, counts: Ints, groups: Labels | None, size: SampleSize) -> Ints:
    ranked = pl.DataFrame({"hash": key_hashes(keys), "count": counts}).with_row_index("series")
    place, before = pl.int_range(pl.len()), pl.col("count").cum_sum() - pl.col("count")

    def within(series: int, values: int) -> pl.Expr:
        return (place < _FEWEST) | ((place < series) & (before < values))

    chosen = within(size.series, size.values)
    if groups is None:
        ranked = ranked.bottom_k(max(size.series, _FEWEST), by="hash")
    else:
        ranked = ranked.with_columns(group=pl.Series(groups, dtype=pl.String).replace("", None))
        is_among_first = (
            pl.when(pl.col("group").is_not_null()).then(pl.col("group").hash()).rank("dense") <= size.groups
        )
        chosen |= is_among_first & within(size.group_series, size.group_values).over("group")
    return ranked.sort("hash").filter(chosen)["series"].to_numpy().astype(np.int64)
