"""Sums of a panel's series, as further series of it. A total has null in the keys that it sums over."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal

import numpy as np
import polars as pl
lazy from scipy.sparse import csr_array

from posterity import limits
from posterity.distributions.reconciling import Summing
from posterity.distributions.validation import check_size
from posterity.errors import PosterityError
from posterity.io.columns import match_name
from posterity.panel.grouping import key_order
from posterity.panel.series import Groupings, Panel, Rows
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.text import listed

_MOST_CARRIED = 0.25  # the share of a total that may be carried over gaps, before the total is unknown too
_MOST_LATE = 3  # steps, by which a series may end before the others without a doubt that it goes on
_PLACE = "\0place"


def groupings_of(keys: pl.DataFrame, asked: Groupings | Literal["all"]) -> Groupings:
    """The keys that each kind of total keeps, finest first. "all" is every distinct way to group the series."""
    if not keys.width:
        raise PosterityError("totals= sums series over their keys, so name those with by= (--by).")
    if asked == "all":
        limits.check_count('The number of keys under totals="all"', keys.width, limits.TOTAL_KEYS)
        every = (each for size in range(keys.width) for each in combinations(keys.columns, size))
        counts = {each: keys.n_unique(each) if each else 1 for each in (*every, tuple(keys.columns))}
        # Where a region has one state, the total of the region is that of the state and the region.
        finer = {
            each: [tuple(k for k in keys.columns if k in each or k == key) for key in keys.columns] for each in counts
        }
        found = [each for each in counts if all(counts[more] > counts[each] for more in finer[each] if more != each)]
    else:
        if unknown := [name for names in asked for name in names if match_name(keys.columns, name) is None]:
            raise PosterityError(
                f"totals= names {unknown[0]!r}, which is not among the keys, {listed(keys.columns)}; "
                "add it to by= (--by)."
            )
        kept = ({match_name(keys.columns, name) for name in names} for names in asked)
        found = [tuple(key for key in keys.columns if key in names) for names in kept]
    found = [each for each in dict.fromkeys(found) if len(each) < keys.width]
    if blank := [key.name for key in keys if key.has_nulls() and any(key.name not in each for each in found)]:
        raise PosterityError(f"The key {blank[0]!r} has blanks, which is how a total is marked; fill them in.")
    return tuple(sorted(found, key=lambda each: (-(keys.n_unique(each) if each else 1), each)))


def ending_together(panel: Panel, *, is_told: bool) -> Panel:
    """The panel with every series run up to the last step of any, over gaps or zeros as the user has told.

    A series that has stopped adds nothing to its totals, and one that is late does, so that cannot be guessed.
    """
    if not panel.calendar.regular:
        raise PosterityError("totals= adds up the values of each step, and these times are on no grid; give freq=.")
    is_started, ends = panel.usable & (panel.counts > 0), panel.rows.base + (panel.lengths - 1)
    if not is_started.any():
        return panel
    late = np.where(panel.usable, ends[is_started].max() - ends, 0).astype(np.int64)
    if not is_told and len(early := np.flatnonzero(late > _MOST_LATE)):
        raise PosterityError(
            f"{len(early):,} of {len(panel):,} series end before the others, such as {panel.label(int(early[0]))}, so "
            'the totals are in doubt. Give missing="zero" (--missing zero) if they have stopped, or missing="gap" if '
            "they go on."
        )
    # A series with no value yet starts with the rest.
    new, end = list(panel.unstarted), ends[is_started].max()
    base, lengths, first = panel.rows.base.copy(), panel.lengths + late, panel.first.copy()
    first[new] += end - base[new]
    base[new], lengths[new] = end, 1
    return replace(panel, rows=replace(panel.rows, base=base), first=first, last=first + (lengths - 1), lengths=lengths)


def with_totals(panel: Panel, groupings: Groupings) -> Panel:
    """The panel, whose series all end together, with a series for each sum. It is sorted by key."""
    if not groupings:
        return panel
    keys = pl.concat([panel.keys.clear(), *(_keys_of(panel.keys, each) for each in groupings)], how="diagonal")
    count, added = len(panel), len(keys)
    is_total, keys = np.arange(count + added) >= count, pl.concat([panel.keys, keys])
    owners = _owners(keys, is_total, groupings) - count
    rows, values, lengths = _summed(panel, owners, added)
    known = np.add.reduceat(~np.isnan(values), rows.starts, dtype=np.int64)
    last = np.full(added, panel.last[panel.usable].max(initial=panel.last.min()))
    future = panel.future
    if future is not None:
        none = np.zeros(added, np.int64)
        future = replace(future, **{name: np.r_[getattr(future, name), none] for name in ("starts", "stops", "base")})
    whole = replace(
        panel,
        keys=keys,
        rows=panel.rows.followed_by(rows),
        values=np.r_[panel.values, values],
        first=np.r_[panel.first, last - (lengths - 1)],
        last=np.r_[panel.last, last],
        lengths=np.r_[panel.lengths, lengths],
        counts=np.r_[panel.counts, known],
        future=future,
        marks=None if panel.marks is None else np.r_[panel.marks, np.zeros(len(values))],
        groups=None if panel.groups is None else np.r_[panel.groups, np.full(added, "", object)],
        is_total=is_total,
    )
    return replace(whole.take(key_order(keys)), groupings=groupings)


def without_totals(panel: Panel) -> Panel:
    """The series that were in the table."""
    if panel.is_total is None:
        return panel
    return replace(panel.take(np.flatnonzero(~panel.is_total)), is_total=None)


class Hierarchy:
    """Which of a panel's B series each of its G totals sums. Nested and crossed keys are alike to it."""

    def __init__(self, panel: Panel) -> None:
        assert panel.is_total is not None
        self.parts, self.totals = np.flatnonzero(~panel.is_total), np.flatnonzero(panel.is_total)
        # (groupings, B): each series' total in each grouping, among the G
        self.owners: Ints = np.searchsorted(self.totals, _owners(panel.keys, panel.is_total, panel.groupings))
        self.summing = summing_matrix(self.owners, len(self.totals))

    def summed(self, values: Floats) -> Floats:
        """(B + G, ...): the series' `values` (B, ...) and their sums, in the panel's order."""
        nodes = np.empty((len(self.parts) + len(self.totals), *values.shape[1:]))
        nodes[self.parts] = values
        nodes[self.totals] = (self.summing @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
        return nodes

    def incomplete(self, panel: Panel, failed: Iterable[int]) -> dict[int, str]:
        """A message for each total that sums a series which has failed."""
        messages: dict[int, str] = {}
        for part in np.flatnonzero(np.isin(self.parts, list(failed))).tolist():
            for total in set(self.totals[self.owners[:, part]].tolist()) - messages.keys():
                messages[total] = (
                    f"It includes {panel.label(int(self.parts[part]))}, which failed; mend or remove that."
                )
        return messages


def summing_matrix(owners: Ints, totals: int) -> Summing:
    """(G, B), and sparse: 1 where a total sums a series."""
    columns = np.tile(np.arange(owners.shape[1]), len(owners))
    return csr_array((np.ones(owners.size), (owners.ravel(), columns)), (totals, owners.shape[1]))


def _keys_of(keys: pl.DataFrame, grouping: Sequence[str]) -> pl.DataFrame:
    return keys[:, list(grouping)].unique(maintain_order=True) if grouping else keys.clear(1)


def _owners(keys: pl.DataFrame, is_total: Bools, groupings: Groupings) -> Ints:
    """(groupings, B): the place of each series' total."""
    parts, totals = keys.filter(~is_total), keys.with_row_index(_PLACE).filter(is_total)
    owners = []
    for grouping in groupings:
        blanked = parts.with_columns(key.clear(len(key)) for key in parts if key.name not in grouping)
        owners.append(blanked.join(totals, keys.columns, "left", nulls_equal=True, maintain_order="left")[_PLACE])
    return np.array(owners, np.int64)


def _summed(panel: Panel, owners: Ints, count: int) -> tuple[Rows, Floats, Ints]:
    """The rows of the totals, their values, and the lengths of their histories.

    A series adds nothing before it starts, and its last value over a gap. A covariate is the mean of the series' or,
    if it is text, the last of their levels, so that a total is on promotion when any of its series is.
    """
    is_started = panel.usable & (panel.counts > 0)
    usable = np.flatnonzero(is_started)
    lengths = np.ones(count, np.int64)
    np.maximum.at(lengths, owners[:, usable].ravel(), np.tile(panel.lengths[usable], len(owners)))
    end = float((panel.rows.base + panel.lengths - 1)[usable].max(initial=0))
    reach = max(np.fmax.reduce(rows.steps, initial=end) for rows in (panel.rows, panel.future) if rows)
    horizon = int(min(reach - end, limits.HORIZON)) if panel.rows.covariates else 0
    offsets = np.r_[0, np.cumsum(lengths + horizon)]
    check_size("These totals", int(offsets[-1]), 1 + len(panel.rows.covariates))
    sums, sizes, carried, seen = np.zeros((4, offsets[-1]))
    covariates = {name: np.zeros((2, offsets[-1])) for name in panel.rows.covariates}
    undated = replace(panel, excluded=())  # the totals leave out those dates themselves
    for series in (each for chunk in panel.chunks(horizon) if len(each := chunk[is_started[chunk]])):
        block = undated.block(series, horizon)
        row = np.arange(block.values.shape[1])
        inside, known = row < block.lengths[:, None] + horizon, ~np.isnan(block.values)
        latest = np.maximum.accumulate(np.where(known, row, 0), axis=1)
        filled = np.nan_to_num(np.take_along_axis(block.values, latest, axis=1))[inside]
        ends = offsets[owners[:, series] + 1] - horizon
        for cells in ((each - block.lengths)[:, None] + row for each in ends):
            cells = cells[inside]
            np.add.at(sums, cells, filled)
            np.add.at(sizes, cells, np.abs(filled))
            np.add.at(carried, cells, np.abs(filled) * ~known[inside])
            seen[cells[known[inside]]] = 1
            for name, (total, number) in covariates.items():
                column = block.covariates[name][inside]
                at, column = cells[~np.isnan(column)], column[~np.isnan(column)]
                if name in panel.levels:
                    np.maximum.at(total, at, column)
                    number[at] = 1
                else:
                    np.add.at(total, at, column)
                    np.add.at(number, at, 1.0)
    base = (end - (lengths - 1)).astype(np.float64)
    steps = np.repeat(base - offsets[:-1], lengths + horizon) + np.arange(offsets[-1])
    means = {name: total / np.where(number > 0, number, np.nan) for name, (total, number) in covariates.items()}
    values = np.where((seen > 0) & (carried <= _MOST_CARRIED * sizes), sums, np.nan)
    return Rows(offsets[:-1], offsets[1:], base, steps, steps, means), values, lengths
