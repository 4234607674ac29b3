"""A table too large to hold, as pieces that each become a panel.

What series share is settled first: their calendar, where they end, the levels of text covariates and the model's
prior. Each piece then gives the results that its series would have in the whole table.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from posterity.calendars import Calendar
from posterity.execution.loop import learn
from posterity.io import Reading, tidy
from posterity.io.columns import match_name
from posterity.io.frames import stack
from posterity.io.raw_table import RawTable
from posterity.io.values import ALL, Codes, type_numbers
from posterity.models.interface import Estimator, Prior
from posterity.options import Options, load, shaping_of
from posterity.panel import Panel, Shaping, build_panel, used_columns
from posterity.panel.covariates import as_numbers, is_flag, is_mostly_blank, is_text, text_levels
from posterity.panel.ends import LATEST, last_step
from posterity.panel.grouping import key_hashes, run_offsets
from posterity.panel.sampling import thinned
from posterity.panel.sharing import SampleSize, sample_rows
from posterity.runtime.compiled import Bools

HEAD_ROWS = 10_000  # from which the roles of the columns are found
PIECE_ROWS = 1 << 19  # enough for several full blocks; larger pieces are hardly faster

# Keeps some rows of a table, and the same ones if it has first been applied to pieces of the table.
Sieve = Callable[[pl.DataFrame], pl.DataFrame]


class Large(ABC):
    """A table that is read a piece at a time."""

    @abstractmethod
    def head(self) -> pl.DataFrame:
        """About HEAD_ROWS rows."""

    @abstractmethod
    def sift(self, columns: Sequence[str], sieve: Sieve) -> pl.DataFrame:
        """`sieve` of these columns, in one pass over the pieces."""

    def calendar_rows(self, by: Sequence[str], time: str, value: str) -> pl.DataFrame:
        """The keys, times and values of the series from which the calendar is found."""
        return self.sift([*by, time, value], partial(_calendar_rows, by=by, time=time))


@dataclass(frozen=True)
class Layout:
    """Where the series are in each piece."""

    columns: Mapping[str, str]  # the table's name for each column in use
    roles: Reading  # with one row, which shows the types
    covariates: tuple[str, ...]
    na: Codes
    mostly_blank: tuple[str, ...] = ()  # the text covariates that are so in the first rows
    ones: tuple[str, ...] = ()  # the others that hold nothing there but 1
    spellings: tuple[pl.Series, pl.Series] | None = None  # times that are not typed as such, and what they mean

    @property
    def stored(self) -> list[str]:
        """The columns to read."""
        return list(dict.fromkeys(self.columns.values()))

    def decoded(self, piece: pl.DataFrame) -> pl.DataFrame:
        """The piece with nulls for the code of a missing value."""
        if self.na is None:
            return piece
        raw = RawTable(piece, typed=True)
        roles = (*self.roles.by, self.roles.time)
        numbers = [
            name for name in self.stored if name in piece and name not in roles and piece[name].dtype.is_numeric()
        ]
        type_numbers(raw, numbers, None, self.na)
        return raw.table

    def times(self, piece: pl.DataFrame) -> pl.Series:
        """The time of each row, or null where its text is no time."""
        times = piece[str(self.roles.time)]
        if self.spellings is None:
            return times
        spelled, meant = self.spellings
        return times.cast(spelled.dtype).replace_strict(spelled, meant, default=None)

    def reading(self, piece: pl.DataFrame) -> Reading:
        """A piece's tidy table. Rows with neither a time nor a value are left out."""
        piece, time = self.decoded(piece), self.roles.time
        table = pl.DataFrame([piece[stored].alias(name) for name, stored in self.columns.items()])
        if time is not None and self.spellings is not None:
            meant = self.times(table)
            table = table.with_columns(meant).filter(meant.is_not_null() | table[time].is_null())  # as of totals
        if time is not None and table[time].has_nulls():
            table = table.filter(
                table[time].is_not_null().to_numpy() | ~np.isnan(as_numbers(table[str(self.roles.value)]))
            )
        return replace(self.roles, table=table)


@dataclass(frozen=True)
class Plan:
    """All that turns a piece of whole series into a panel."""

    layout: Layout
    shaping: Shaping
    calendar: Calendar
    present: float
    last: float  # the step at which most series end
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    prior: Prior = field(default_factory=dict)

    def panel(self, reading: Reading, *, sort: bool) -> Panel:
        settled: dict[str, Any] = {"calendar": self.calendar, "levels": self.levels, "present": self.present}
        return build_panel(reading, self.layout.covariates, self.shaping, flags=self.flags, sort=sort, **settled)

    def fitted(self, piece: pl.DataFrame) -> Bools:
        """Which of a piece's rows have a value that is not after the origin."""
        layout, origin = self.layout, self.shaping.origin
        known = ~np.isnan(as_numbers(layout.decoded(piece)[str(layout.roles.value)]))
        if origin is not None and layout.roles.time is not None and len(piece):
            known &= ~(self.calendar.locate(layout.times(piece)) >= self.calendar.span(origin)[1])
        return known


def find_layout(head: pl.DataFrame, options: Options, covariates: Sequence[str]) -> Layout | None:
    """The layout that the first rows show.

    None if numbers are held as text, the time is in several columns, or the value may be a column that starts later.
    """
    named = [*covariates, *shaping_of(options).columns(())]
    is_open = options.get("value") in (None, ALL)
    if is_open and any(each.dtype.is_numeric() and each.name not in named and not each.count() for each in head):
        return None
    roles = load(head, options, covariates).reading
    used = used_columns(roles, covariates, shaping_of(options))
    columns = {name: stored for name in used.columns if (stored := match_name(head.columns, name))}
    retyped = [name for name, stored in columns.items() if is_text(head[stored]) != is_text(used[name])]
    if len(columns) < used.width or set(retyped) - {roles.time} or roles.is_split:
        return None
    first = used.drop_nulls(pl.selectors.by_name(roles.time or [])).head(1)
    blank = tuple(name for name in covariates if is_text(used[name]) and is_mostly_blank(used[name]))
    ones = tuple(
        name
        for name in covariates
        if not is_text(used[name]) and (used[name].cast(pl.Float64).fill_nan(None) == 1).all()
    )
    return Layout(columns, replace(roles, table=first), tuple(covariates), options.get("na"), blank, ones)


def make_plan(table: Large, layout: Layout, options: Options, estimator: Estimator) -> Plan:
    """Settle the calendar in one pass. Times held as text, text covariates, zeros and the prior each take another."""
    shaping, time, by, value = shaping_of(options), layout.roles.time, layout.roles.by, str(layout.roles.value)
    sample = layout.roles
    if time is not None:
        rows = table.calendar_rows(by, time, value)[:, [*by, time, value]]
        if rows[time].dtype != layout.roles.table[time].dtype:
            distinct = table.sift([time], partial(pl.DataFrame.unique, maintain_order=True))
            layout = replace(layout, spellings=_spellings(distinct, options))
        sample = replace(layout, columns={name: name for name in rows.columns}).reading(rows)
    panel = build_panel(sample, (), replace(shaping, exclude_by=(), groups=(), weights=None))
    plan = Plan(layout, shaping, panel.calendar, panel.present, panel.usual_last)
    if shaping.missing == "zero" and time is not None and panel.present > -np.inf:
        rows = table.sift([time, value], partial(_latest_rows, plan=plan))
        plan = replace(plan, present=last_step(plan.calendar.locate(layout.times(rows)), plan.calendar))
    if texts := [name for name in layout.covariates if is_text(layout.roles.table[name])]:
        rows = table.sift(layout.stored, partial(_level_rows, plan=plan, texts=texts))
        columns = (rows[layout.columns[name]].alias(name) for name in texts)
        plan = replace(
            plan, levels={each.name: text_levels(each, each.name in layout.mostly_blank) for each in columns}
        )
    if stored := [layout.columns[name] for name in layout.ones]:
        rows = table.sift(stored, _flag_rows)
        plan = replace(plan, flags=tuple(name for name in layout.ones if is_flag(rows[layout.columns[name]])))
    if by and estimator.settings.share and (size := estimator.sample_size(plan.calendar)):
        rows = table.sift(layout.stored, partial(_sample_rows, plan=plan, size=size))
        if replace(shaping, exclude_by=(), weights=None).columns(
            by
        ):  # a piece in which a series' group is blank has let it go
            rows = table.sift(layout.stored, partial(_rows_of, keys=rows[:, list(by)].unique()))
        plan = replace(plan, prior=learn(estimator, plan.panel(layout.reading(rows), sort=False)))
    return plan


def batched(tables: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Small tables joined into batches of about PIECE_ROWS."""
    waiting, rows = [], 0
    for table in tables:
        waiting.append(table)
        if (rows := rows + len(table)) >= PIECE_ROWS:
            yield stack(waiting)
            waiting, rows = [], 0
    if rows:
        yield stack(waiting)


def whole_series(batches: Iterable[pl.DataFrame], by: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Batches of rows that are grouped by key, cut again so that no series is split."""
    unfinished: list[pl.DataFrame] = []
    for batch in batches:
        table = stack([*unfinished, batch])
        cut = int(run_offsets(table, by)[-2])
        unfinished = [table[cut:]]
        if cut:
            yield table[:cut]
    yield from unfinished


def sifted(pieces: Iterable[pl.DataFrame], sieve: Sieve) -> pl.DataFrame:
    """`sieve` of the pieces together, holding one at a time."""
    kept: list[pl.DataFrame] = []
    for piece in pieces:
        kept = [sieve(stack([*kept, sieve(piece)]))]
    return kept[0] if kept else pl.DataFrame()


def _calendar_rows(table: pl.DataFrame, by: Sequence[str], time: str) -> pl.DataFrame:
    return thinned(table.filter(table[time].is_not_null()) if table[time].has_nulls() else table, by)


def _spellings(distinct: pl.DataFrame, options: Options) -> tuple[pl.Series, pl.Series]:
    """All spellings are read together and in the table's order, which is what settles the order of day and month."""
    spelled = distinct.to_series().drop_nulls()
    spelled = spelled.cast(pl.String) if is_text(spelled) else spelled
    table = pl.DataFrame({"time": spelled, "place": np.arange(len(spelled))})
    dates, decimal, freq = options.get("dates"), options.get("decimal"), options.get("freq")
    read = tidy(table, time="time", value="place", dates=dates, decimal=decimal, freq=freq).table
    return spelled.gather(read["place"]), read["time"]


def _level_rows(piece: pl.DataFrame, plan: Plan, texts: Sequence[str]) -> pl.DataFrame:
    """A row for each level that is met in a row to be fitted."""
    layout = plan.layout
    piece = piece.filter(plan.fitted(piece))
    return piece.filter(pl.any_horizontal(piece[layout.columns[name]].is_first_distinct() for name in texts))


def _flag_rows(piece: pl.DataFrame) -> pl.DataFrame:
    """For each column, a row in which it is 1, one in which it is blank, and one in which it is anything else."""
    return piece.filter(pl.any_horizontal((pl.all().cast(pl.Float64).fill_nan(None) == 1).is_first_distinct()))


def _latest_rows(piece: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    """A row for each of the latest steps that have a value."""
    piece = piece.filter(plan.fitted(piece))
    piece = piece.filter(piece[str(plan.layout.roles.time)].is_first_distinct())
    steps = pl.Series(plan.calendar.locate(plan.layout.times(piece)), nan_to_null=True)
    return piece.filter(steps.rank("dense", descending=True) <= LATEST)


def _sample_rows(piece: pl.DataFrame, plan: Plan, size: SampleSize) -> pl.DataFrame:
    """The rows of the series from which the model may learn."""
    groups = [str(match_name(piece.columns, name)) for name in plan.shaping.groups]
    return piece[sample_rows(piece, plan.layout.roles.by, groups, plan.fitted(piece), size)] if len(piece) else piece


def _rows_of(piece: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    return piece.filter(np.isin(key_hashes(piece[:, keys.columns]), key_hashes(keys)))
