"""Forecasts of a Dask or Spark DataFrame. The engine brings each series' rows together; a partition is a panel."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl
lazy import dask
lazy import dask.dataframe as dd
lazy import pyarrow as pa
lazy from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
lazy from pyspark.sql.types import StructField, StructType

from posterity.calendars.zones import named_zone
from posterity.errors import LOG, PosterityError
from posterity.execution import pieces
from posterity.execution.failures import Failures
from posterity.execution.streaming import Task
from posterity.io import Reading
from posterity.io.columns import match_name
from posterity.io.frames import Kind, engine_of, stack, to_polars
from posterity.models.kinds import estimator_of
from posterity.options import Options, Source, aggregation_of, choices_of, read_future
from posterity.panel import with_future
from posterity.panel.aggregation import Tallies
from posterity.panel.aggregation.batches import Tallier
from posterity.runtime.compiled import on_this_thread

Function = Callable[[pl.DataFrame], list[pl.DataFrame]]  # of a piece of a frame

_IS_FUTURE = "posterity_is_future"  # marks the rows of a future that is shuffled along with the history


def forecast(data: Any, task: Task, future: Any, options: Options) -> Any:
    """A lazy frame of the same kind. The calendar and the prior are settled now, in passes over the data."""
    frame, tallies = _frame(data), None
    if aggregation := aggregation_of(options):
        frame, tallies = _combined(
            frame, Tallier.of(frame.head(), choices_of(options, task.model.covariates), aggregation)
        )
        roles = {"time": tallies.roles.time, "value": tallies.roles.value, "by": tallies.roles.by}
        settled = {**roles, "freq": aggregation.calendar_freq, "aggregate": None, "dates": None, "na": None}
        options = cast(Options, {**options, **settled})
    layout = pieces.find_layout(frame.head(), options, task.model.covariates)
    if layout is None or layout.roles.time is None:
        raise PosterityError(
            f"A {frame.engine} DataFrame needs its time in one column, because its rows have no order, and its numbers "
            "typed as numbers. Add or cast the columns, and name them with time= and value=."
        )
    plan = pieces.make_plan(frame, layout, options, estimator_of(task.model, task.settings))
    work = _Work(task := task.on(plan.calendar, plan.last, future), plan)
    # One row shows the types of the result, and brings out a faulty model here rather than on a worker.
    example = work.plan.panel(layout.roles, sort=True)
    whole = replace(example, last=np.array([plan.last]), values=example.values * np.nan)  # no rows to count
    for note in (*task.model.notes(whole), *task.model.notes(whole, task.steps)):
        LOG.warning(note)
    columns = next(task.tables([example], work.plan.prior, 1, Failures())).clear()
    frame = frame.select({name: name for name in layout.stored})
    if (
        engine_of(future) == frame.engine
        and not tallies
        and (names := _shuffled_names(_frame(future), work.plan.layout))
    ):
        frame = frame.with_future(_frame(future).select(names))
    elif future is not None:
        table = _frame(future).collect() if engine_of(future) else future
        work = replace(work, future=read_future(example, table, Source(layout.roles, Kind(), None, options, tallies)))
    return frame.apply(work.tables, columns, work.by, whole_series=True)


def _combined(frame: Any, tallier: Tallier) -> tuple[Any, Tallies]:
    """The frame of periods. Each partition is tallied where it lies, so that only the tallies are shuffled."""
    head, by = tallier.head, list(tallier.head.roles.by)
    head = replace(head, table=_as_floats(head.table, by))
    tallied = _frame(frame.apply(partial(_tally, tallier), head.table.clear(), by, whole_series=False)).kept()
    overall = tallied.sift(head.overall(head.table).columns, partial(_overall, head))
    head, notes = head.settled(overall)
    for note in notes:
        LOG.warning(f"Combining the rows {note}.")
    head = replace(head, table=head.table.clear())
    periods = tallied.apply(partial(_periods, head), head.reading().table, by, whole_series=True)
    return _frame(periods).kept(), head


def _tally(tallier: Tallier, piece: pl.DataFrame) -> list[pl.DataFrame]:
    return [_as_floats(tallier.tally(piece), tallier.head.roles.by)] if len(piece) else []


def _overall(like: Tallies, piece: pl.DataFrame) -> pl.DataFrame:
    return like.overall(_retyped(piece, like))


def _periods(like: Tallies, piece: pl.DataFrame) -> list[pl.DataFrame]:
    return [replace(like, table=_retyped(piece, like)).reading().table] if len(piece) else []


def _as_floats(table: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """pandas would make floats of the integers of just those partitions that have a blank."""
    return table.with_columns(
        each.cast(pl.Float64) for each in table if each.dtype.is_integer() and each.name not in by
    )


def _retyped(piece: pl.DataFrame, like: Tallies) -> pl.DataFrame:
    """Tallies as they were before an engine held them."""
    columns = (each.cast(like.table[each.name].dtype) for each in piece if each.name not in like.roles.by)
    return piece.with_columns(each.fill_nan(None) if each.dtype.is_float() else each for each in columns)


@dataclass(frozen=True)
class _Work:
    """What is sent to the workers."""

    task: Task
    plan: pieces.Plan
    future: Reading | None = None  # the reading of a future that is small enough to send too

    @property
    def by(self) -> list[str]:
        return list(self.plan.layout.roles.by)

    def tables(self, piece: pl.DataFrame) -> list[pl.DataFrame]:
        """The forecasts of a piece of whole series."""
        layout, future = self.plan.layout, None
        if _IS_FUTURE in piece:
            piece, future = piece.filter(~piece[_IS_FUTURE]), piece.filter(piece[_IS_FUTURE])
        if not len(piece) or not len((reading := layout.reading(piece)).table):
            return []
        failures = Failures()
        with on_this_thread():
            panel = self.plan.panel(reading, sort=True)
            if self.future is not None:
                panel = with_future(panel, self.future)
            elif future is not None and len(future):
                panel = with_future(panel, layout.reading(future))
            tables = list(self.task.tables([panel], self.plan.prior, len(panel), failures))
        if not self.by:  # there is no column to put the reason in
            failures.check()
        return tables


class _Dask(pieces.Large):
    engine = "Dask"

    def __init__(self, frame: Any) -> None:
        frame = frame.to_frame() if frame.ndim == 1 else frame
        has_own_index = frame.index.name not in (None, *frame.columns) or frame.index.dtype.kind == "M"
        self.frame = frame.reset_index() if has_own_index else frame
        self.columns: list[str] = list(self.frame.columns)

    def head(self) -> pl.DataFrame:
        heads = [dask.delayed(_first_rows)(each) for each in self.frame.to_delayed()]
        rows: pl.DataFrame = heads[0].compute()
        return rows if len(rows) == pieces.HEAD_ROWS else stack(dask.compute(*heads)).head(pieces.HEAD_ROWS)

    def sift(self, columns: Sequence[str], sieve: pieces.Sieve) -> pl.DataFrame:
        sift = dask.delayed(_sift_some)
        parts = [sift(sieve, dask.delayed(_from_partition)(each)) for each in self.frame[list(columns)].to_delayed()]
        while len(parts) > 1:
            parts = [sift(sieve, *parts[start : start + 16]) for start in range(0, len(parts), 16)]
        rows: pl.DataFrame = parts[0].compute()
        return rows

    def collect(self) -> Any:
        return self.frame.compute().reset_index(drop=True)

    def select(self, names: dict[str, str]) -> _Dask:
        return _Dask(self.frame[list(names)].rename(columns=names).reset_index(drop=True))

    def with_future(self, future: _Dask) -> _Dask:
        marked = self.frame.assign(**{_IS_FUTURE: False}), future.frame.assign(**{_IS_FUTURE: True})
        return _Dask(dd.concat(list(marked)))

    def kept(self) -> _Dask:
        return _Dask(self.frame.persist())

    def apply(self, function: Function, columns: pl.DataFrame, by: list[str], *, whole_series: bool) -> Any:
        frame = self.frame
        if whole_series:
            frame = frame.shuffle(by, ignore_index=True) if by else frame.repartition(npartitions=1)
        on_pandas = partial(_on_partition, function=function, columns=columns, by=by)
        return frame.map_partitions(on_pandas, meta=on_pandas(self.frame._meta), clear_divisions=True)


def _from_partition(partition: Any) -> pl.DataFrame:
    return to_polars(partition.reset_index(drop=True))[0]


def _first_rows(partition: Any) -> pl.DataFrame:
    return _from_partition(partition.head(pieces.HEAD_ROWS))


def _sift_some(sieve: pieces.Sieve, *tables: pl.DataFrame) -> pl.DataFrame:
    return pieces.sifted(filter(len, tables), sieve)


def _on_partition(partition: Any, function: Function, columns: pl.DataFrame, by: list[str]) -> Any:
    table, kind, _ = to_polars(partition.reset_index(drop=True))
    dtypes = {name: dtype for name, dtype in kind.dtypes.items() if columns.schema.get(name) == table.schema[name]}
    result = replace(kind, dtypes=dtypes).restore(stack(function(table) or [columns]))
    return result.astype({key: partition[key].dtype for key in by})


class _Spark(pieces.Large):
    engine = "Spark"

    def __init__(self, frame: Any) -> None:
        # Asked of the type, because a frame of Spark Connect takes any attribute for a column.
        self.frame = frame.to_spark() if hasattr(type(frame), "to_spark") else frame
        self.columns: list[str] = self.frame.columns
        # Spark holds instants, and reads their dates in the session's zone.
        self._zone: str = self.frame.sparkSession.conf.get("spark.sql.session.timeZone")

    def head(self) -> pl.DataFrame:
        return _Spark(self.frame.limit(pieces.HEAD_ROWS)).collect()

    def sift(self, columns: Sequence[str], sieve: pieces.Sieve) -> pl.DataFrame:
        def sift(tables: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
            return [pieces.sifted(tables, sieve)]

        chosen = self.select({name: name for name in columns})
        fields = chosen.frame.schema
        return _Spark(_Spark(chosen._mapped(sift, fields).repartition(1))._mapped(sift, fields)).collect()

    def collect(self) -> pl.DataFrame:
        return _from_arrow(self.frame.toArrow(), self._zone)

    def select(self, names: dict[str, str]) -> _Spark:
        return _Spark(self.frame.select(*map(_column, names)).toDF(*names.values()))

    def with_future(self, future: _Spark) -> _Spark:
        history = self.frame.selectExpr("*", f"false as {_IS_FUTURE}")
        later = future.frame.selectExpr("*", f"true as {_IS_FUTURE}")
        return _Spark(history.unionByName(later, allowMissingColumns=True))

    def kept(self) -> _Spark:
        return _Spark(self.frame.localCheckpoint(eager=False))

    def apply(self, function: Function, columns: pl.DataFrame, by: list[str], *, whole_series: bool) -> Any:
        found = from_arrow_schema(columns.to_arrow().schema, prefer_timestamp_ntz=True)
        types = {each.name: (self.frame.schema[each.name] if each.name in by else each).dataType for each in found}
        fields = StructType([StructField(name, dtype) for name, dtype in types.items()])

        def on_partition(tables: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
            for piece in pieces.whole_series(tables, by) if whole_series else tables:
                yield from function(piece)

        frame, keys = self.frame, list(map(_column, by))
        if whole_series:
            frame = frame.repartition(*keys).sortWithinPartitions(*keys) if keys else frame.repartition(1)
        return _Spark(frame)._mapped(on_partition, fields)

    def _mapped(self, function: Callable[[Iterable[pl.DataFrame]], Iterable[pl.DataFrame]], fields: Any) -> Any:
        """The frame, with these fields, that `function` makes of each partition's batches."""
        names, zone, schema = self.columns, self._zone, to_arrow_schema(fields, timezone="UTC")

        def on_arrow(batches: Iterable[Any]) -> Iterator[Any]:
            tables = (_from_arrow(batch.rename_columns(names), zone) for batch in batches)
            for table in filter(len, function(pieces.batched(tables))):
                yield from table.to_arrow().cast(schema).to_batches()

        # mapInArrow cannot take a column with a dot in its name.
        return self.frame.toDF(*(f"_{place}" for place in range(len(names)))).mapInArrow(on_arrow, fields)


def _column(name: str) -> str:
    """Quoted, or Spark would read a dot as a field of a struct."""
    return f"`{name.replace('`', '``')}`"


def _from_arrow(rows: Any, zone: str) -> pl.DataFrame:
    instants = [each.name for each in rows.schema if pa.types.is_timestamp(each.type) and each.type.tz]
    table, name = to_polars(rows)[0], named_zone(zone)
    if instants and name is None:
        raise PosterityError(
            f"Spark's zone is the offset {zone}. Set spark.sql.session.timeZone to a place that has it."
        )
    return table.with_columns(table[each].dt.convert_time_zone(str(name)) for each in instants)


def _frame(data: Any) -> Any:
    return _Dask(data) if engine_of(data) == "Dask" else _Spark(data)


def _shuffled_names(future: _Dask | _Spark, layout: pieces.Layout) -> dict[str, str] | None:
    """The history's name for each column of a future that has every key, and so can be shuffled with it."""
    if not layout.roles.by or layout.spellings is not None:  # only the history's times are known by their spelling
        return None
    names = {stored: match_name(future.columns, stored) for stored in layout.stored if stored != layout.roles.value}
    if not all(names[role] for role in (*layout.roles.by, str(layout.roles.time))):
        return None
    return {own: stored for stored, own in names.items() if own is not None}
