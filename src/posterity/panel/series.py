"""Many series in flat arrays, and cutting them into blocks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from posterity.calendars import Calendar
from posterity.distributions.validation import read_only
from posterity.errors import PosterityError
from posterity.panel.block import Block, Labels
from posterity.runtime.compiled import Bools, Floats, Ints, kernel, thread_count

Groupings = tuple[tuple[str, ...], ...]  # the keys that each kind of total keeps

_BLOCK_CELLS = 150_000  # so that a block's arrays stay in cache
_BLOCK_SERIES = 1024


@dataclass(frozen=True)
class Rows:
    """The table rows of S series. Row i of series s goes to row `slots[i] - base[s]` of a block."""

    starts: Ints  # (S,)
    stops: Ints  # (S,)
    base: Floats  # (S,)
    slots: Floats  # (N,)
    steps: Floats  # (N,) on the calendar
    covariates: Mapping[str, Floats]  # (N,) each

    def take(self, series: Ints) -> Rows:
        return replace(self, starts=self.starts[series], stops=self.stops[series], base=self.base[series])

    def followed_by(self, more: Rows) -> Rows:
        """These series and then those."""
        return Rows(
            np.r_[self.starts, more.starts + len(self.steps)],
            np.r_[self.stops, more.stops + len(self.steps)],
            np.r_[self.base, more.base],
            steps := np.r_[self.steps, more.steps],  # which on a regular calendar are the slots too
            steps,
            {name: np.r_[column, more.covariates[name]] for name, column in self.covariates.items()},
        )

    def write(self, column: Floats, out: Floats) -> Floats:
        """Put a column (N,) into its places in `out` (S, T)."""
        # polars gives read-only and writable arrays, and numba would compile for each.
        _scatter(read_only(column), read_only(self.slots), self.starts, self.stops, self.base, out)
        return out


@dataclass(frozen=True)
class Panel:
    """S series on one calendar. One that cannot be used keeps its place, with no values, and has a problem."""

    keys: pl.DataFrame  # S rows, or none without keys
    time: str
    value: str
    calendar: Calendar
    rows: Rows
    values: Floats  # (N,)
    first: Floats  # (S,) each series' first step
    last: Floats  # (S,) the step after which its forecast starts
    lengths: Ints  # (S,) its rows in a block, up to `last`
    counts: Ints  # (S,) the values that the table gave it, whether or not they can be used
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    flags: tuple[str, ...] = ()  # the covariates that are 1 or blank, and so 0 where they are blank
    problems: Mapping[int, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    absent: float = np.nan  # the value at a step that has no row
    excluded: tuple[tuple[float, float], ...] = ()  # ranges of steps
    future: Rows | None = None  # covariates that were given apart
    marks: Floats | None = None  # (N,): above 0 in the rows that a column excludes
    groups: Labels | None = None  # (S,), as a block's
    present: float = -np.inf  # the step at which the panel as a whole ends, if it has one
    unstarted: Mapping[int, int] = field(default_factory=dict)  # the rows of each series whose one fault is no value
    ceiling: float = np.inf  # that the way the values were written implies
    is_total: Bools | None = None  # (S,): which series are sums of others
    groupings: Groupings = ()  # of those sums, so long as the panel holds every series that they sum

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def usable(self) -> Bools:
        """(S,): which series have values on the calendar."""
        return self.rows.stops > self.rows.starts

    @property
    def usual_last(self) -> float:
        """The step after which most forecasts start."""
        steps, counts = np.unique(self.last, return_counts=True)
        return float(steps[counts.argmax()])

    def key(self, series: int) -> tuple[object, ...]:
        """A series' keys."""
        return self.keys.row(series) if self.keys.width else ()

    def label(self, series: int) -> str:
        """A series' keys, for people."""
        keys = dict(zip(self.keys.columns, self.key(series), strict=True))
        if self.is_total is None or not self.is_total[series]:
            return ", ".join(f"{name}={key}" for name, key in keys.items())
        return ", ".join(["total", *(f"{name}={key}" for name, key in keys.items() if key is not None)])

    def widest_first(self) -> Ints:
        """The series in the order in which to show a few: any totals first, from the grand total down."""
        if self.is_total is None:
            return np.arange(len(self))
        summed_over = self.keys.select(pl.sum_horizontal(pl.all().is_null())).to_series().to_numpy()
        return np.argsort(-(summed_over.astype(np.int64) * self.is_total), kind="stable")

    def find(self, key: tuple[object, ...]) -> int:
        """The place of the series with these keys."""
        keys = self.keys.rows()
        if key not in keys:
            known = f"The first is {self.label(0)}." if keys else "There are no keys, as by= was not given."
            raise PosterityError(f"There is no series {', '.join(map(repr, key))}. {known}")
        return keys.index(key)

    def take(self, series: Ints) -> Panel:
        """The panel of some of these series."""
        return replace(
            self,
            keys=self.keys[series] if self.keys.width else self.keys,
            rows=self.rows.take(series),
            first=self.first[series],
            last=self.last[series],
            lengths=self.lengths[series],
            counts=self.counts[series],
            problems=_renumbered(self.problems, series),
            future=self.future and self.future.take(series),
            groups=None if self.groups is None else self.groups[series],
            unstarted=_renumbered(self.unstarted, series),
            is_total=None if self.is_total is None else self.is_total[series],
            groupings=(),
        )

    def with_unstarted(self) -> Panel:
        """The panel in which a series that has no value yet is not at fault, for a model that can forecast one."""
        stops = self.rows.stops.copy()
        stops[list(self.unstarted)] += np.array(list(self.unstarted.values()), np.int64)
        problems = {series: why for series, why in self.problems.items() if series not in self.unstarted}
        return replace(self, rows=replace(self.rows, stops=stops), problems=problems, unstarted={})

    def before(self, step: float) -> Panel:
        """The panel that the rows before this step would have made, without the series that start later."""
        lengths, rows = self.rows_before(step), self.rows
        known = np.r_[0, np.cumsum((rows.steps < step) & ~np.isnan(self.values))]
        counts = np.where(self.usable, known[rows.stops] - known[rows.starts], self.counts)
        return replace(self.cut(np.maximum(lengths, 1)), counts=counts).take(np.flatnonzero(lengths))

    def cut(self, lengths: Ints) -> Panel:
        """The panel as it was when each series had only its first `lengths` (S,) rows."""
        if self.calendar.regular:
            return replace(self, lengths=lengths, last=self.first + (lengths - 1))
        rows = np.minimum(self.rows.starts + lengths, self.rows.stops) - 1
        return replace(self, lengths=lengths, last=np.where(self.usable, self.rows.steps[rows], self.last))

    def with_known_baselines(self) -> Panel:
        """The panel with the levels that its histories hold before the others, so that a baseline is one of them."""
        levels, covariates = dict(self.levels), dict(self.rows.covariates)
        for name, texts in self.levels.items():
            known = np.zeros(len(texts), np.bool_)
            for block in map(self.block, self.chunks()):
                known[block.covariates[name][~np.isnan(block.values + block.covariates[name])].astype(int)] = True
            order = np.argsort(~known, kind="stable")
            levels[name] = tuple(texts[code] for code in order)
            covariates[name] = np.append(order.argsort(), np.nan)[np.nan_to_num(covariates[name], nan=-1).astype(int)]
        return replace(self, levels=levels, rows=replace(self.rows, covariates=covariates))

    def rows_before(self, step: float | Floats) -> Ints:
        """(S,): how many of each series' rows in a block come before this step, or before its own (S,)."""
        if self.calendar.regular:
            counts = np.ceil(step - self.first)
        elif isinstance(step, np.ndarray):
            ends = zip(self.rows.starts, self.rows.stops, step, strict=True)
            counts = np.array([self.rows.steps[start:stop].searchsorted(each) for start, stop, each in ends])
        else:
            earlier = np.r_[0, np.cumsum(self.rows.steps < step)]
            counts = earlier[self.rows.stops] - earlier[self.rows.starts]
        return np.asarray(np.clip(counts, 0, self.lengths), np.int64)

    def chunks(self, horizon: int = 0, kinds: Ints | None = None) -> Iterator[Ints]:
        """The series of each block: of one of the `kinds` (S,), of like length, and few enough to bound memory."""
        kinds = np.zeros(len(self), np.int64) if kinds is None else kinds
        kinds = kinds if self.is_total is None else 2 * kinds + self.is_total
        order = np.lexsort((self.lengths, kinds))
        lengths, kinds = self.lengths[order], kinds[order]
        most = min(_BLOCK_SERIES, -(-len(order) // thread_count()))  # a small panel is still cut for the cores
        width = 1 + (len(self.rows.covariates) + sum(map(len, self.levels.values()))) // 8
        start = 0
        while start < len(order):
            fitting = _BLOCK_CELLS // (width * (int(lengths[start]) + horizon))
            next_ones = slice(start, start + max(1, min(most, fitting)))
            alike = (kinds[next_ones] == kinds[start]) & (lengths[next_ones] <= 2 * lengths[start])
            stop = start + int(np.count_nonzero(alike))
            yield order[start:stop]
            start = stop

    def block(self, series: Ints, horizon: int = 0, *, excluding: bool = True) -> Block:
        """These series side by side, up to `horizon` rows past the longest."""
        rows, lengths, first = self.rows.take(series), self.lengths[series], self.first[series]
        future = self.future.take(series) if self.future else None
        shape = (len(series), int(lengths.max()) + horizon)
        place = np.arange(shape[1])

        def spread(column: Floats, later: Floats | None) -> Floats:
            out = rows.write(column, np.full(shape, np.nan))
            return out if future is None or later is None else future.write(later, out)

        if self.calendar.regular:
            t: Floats = np.arange(1.0, shape[1] + 1)[None]
        else:  # past the times that were given, go on at the typical spacing
            steps = spread(rows.steps, future.steps if future else None)
            latest = np.fmax(
                np.fmax.accumulate(steps, axis=1),
                np.where(place >= lengths[:, None], self.last[series, None], first[:, None]),
            )
            t = np.where(np.isnan(steps), latest + np.isnan(steps).cumsum(axis=1), steps) - first[:, None] + 1
        values = rows.write(self.values, np.full(shape, self.absent))
        if lengths.min() < shape[1]:
            values[place >= lengths[:, None]] = np.nan
        faulty = rows.stops == rows.starts
        values[faulty | (self.counts[series] == 0)] = np.nan
        if excluding and self.marks is not None:
            values[rows.write(self.marks, np.zeros(shape)) > 0] = np.nan
        covariates = {
            name: spread(each, future.covariates.get(name) if future else None)
            for name, each in rows.covariates.items()
        }
        groups = None if self.groups is None else self.groups[series]
        for name in self.flags if self.absent == 0 else ():  # a step with no row has a blank too
            covariates[name][np.isnan(covariates[name]) & (place < lengths[:, None])] = 0
        block = Block(self.calendar, first, lengths, t, values, covariates, self.levels, groups, faulty)
        for start, stop in self.excluded if excluding else ():
            np.copyto(values, np.nan, where=(block.steps >= start) & (block.steps < stop))
        return block

    def without_first(self, skipped: Ints) -> Panel:
        """The panel whose series start `skipped` (S,) rows later, on a regular calendar."""
        rows = replace(self.rows, base=self.rows.base + skipped)
        return replace(self, rows=rows, first=self.first + skipped, lengths=self.lengths - skipped)

    def tail(self, series: Ints, skipped: Ints) -> Block:
        """The block of these series without their first `skipped` rows, on a regular calendar. `t` counts on."""
        whole = self.take(series)
        block = whole.without_first(skipped).block(np.arange(len(series)))
        shift = skipped[:1] if (skipped == skipped[0]).all() else skipped
        return replace(block, first=whole.first, lengths=whole.lengths, t=block.t + shift[:, None])


def _renumbered[Item](by_place: Mapping[int, Item], series: Ints) -> dict[int, Item]:
    return {new: by_place[old] for new, old in enumerate(series.tolist()) if old in by_place} if by_place else {}


@kernel
def _scatter(column: Floats, slots: Floats, starts: Ints, stops: Ints, base: Floats, out: Floats) -> None:
    for series in range(len(starts)):
        for i in range(stops[series] - 1, starts[series] - 1, -1):  # from the end, as a tail needs no more
            row = int(slots[i] - base[series])
            if row < 0:
                break
            if row < out.shape[1]:
                out[series, row] = column[i]
