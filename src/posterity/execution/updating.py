"""Adding rows to a fit. The result is that of fitting all the rows; only the work differs."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from posterity.errors import PosterityError
from posterity.execution.loop import Run
from posterity.io import Reading
from posterity.io.frames import VALUE, copy_of, stack
from posterity.io.reading import COUNT
from posterity.io.wide import SERIES
from posterity.models.interface import Estimate
from posterity.options import Options, ReadOptions, Source, read_rows, reported
from posterity.panel import Panel, Shaping, build_panel, used_columns
from posterity.panel.aggregation import Tallies
from posterity.panel.covariates import as_numbers, is_text
from posterity.runtime.compiled import Bools, Floats, Ints, in_parallel
from posterity.runtime.text import time_text
from posterity.terms import Model
from posterity.terms.covariates import Ar

_MOST_CHUNKS = 64  # that a table is left in, after so many updates
_PLACE = "\0place"


class Addition(NamedTuple):
    """The data with more rows."""

    panel: Panel
    source: Source
    new: Reading  # just those rows


def update(
    run: Run, source: Source, shaping: Shaping, rows: Any, options: ReadOptions, *, replacing: bool = False
) -> tuple[Run, Source]:
    """The run and the data with more rows, which may be `replacing` values that it has."""
    if replacing and (source.tallies or source.reading.time is None):
        why = "its rows were combined by aggregate=" if source.tallies else "it has no times"
        raise PosterityError(f"This fit cannot tell which values to replace, as {why}. Fit the corrected data.")
    more = with_rows(run, source, shaping, rows, options, replacing=replacing)
    return (run, source) if more is None else (_estimated(run, more.panel, more.new), more.source)


def with_rows(
    run: Run, source: Source, shaping: Shaping, rows: Any, options: ReadOptions, *, replacing: bool = False
) -> Addition | None:
    """The run's data with these rows, or None if there are none."""
    if fixed := options.keys() - (ReadOptions.__annotations__.keys() - {"freq", "aggregate"}):
        raise PosterityError(
            f"An update takes only options for reading the rows, not {min(fixed)}=; fit again for that."
        )
    covariates = run.model.covariates
    old = replace(source.reading, table=used_columns(source.reading, covariates, shaping))
    options = cast(ReadOptions, source.spelling | options)
    if tallies := source.tallies:
        if (more := _new_tallies(rows, tallies, options)) is None:
            return None
        tallies.refuse_repeats(more)
        source = source.combined(replace(tallies, roles=replace(tallies.roles, notes=())).merged(more))
        reading = source.reading
        new = _differences(old, reading.table)
        reported(reading, from_file=False)
    elif (added := _new_rows(rows, old, [*covariates, *shaping.columns(old.by)], options)) is None:
        return None
    else:
        new, reading = added, replace(old, table=_merged(old, added, replacing))
    panel = build_panel(reading, covariates, shaping)
    if panel.calendar == run.panel.calendar and run.is_part and panel.present < run.panel.present:
        panel = build_panel(reading, covariates, shaping, calendar=panel.calendar, present=run.panel.present)
    retyped = {name for name, dtype in old.table.schema.items() if reading.table[name].dtype != dtype}
    kind = replace(source.kind, dtypes={name: each for name, each in source.kind.dtypes.items() if name not in retyped})
    return Addition(panel, replace(source, reading=reading, kind=kind), replace(old, table=new))


def _new_tallies(rows: Any, old: Tallies, options: ReadOptions) -> pl.DataFrame | None:
    roles, how = old.roles, cast(ReadOptions, {"aggregate": old.aggregation.how, "freq": old.aggregation.freq})
    if (roles.value, old.aggregation.how) == (COUNT, "count"):
        how["value"] = None
    table = _new_rows(rows, replace(roles, table=old.example()), old.covariates, how | options, old.aggregation.by_day)
    return None if table is None else Tallies.of(replace(roles, table=table), old.covariates, old.aggregation).table


def _differences(old: Reading, table: pl.DataFrame) -> pl.DataFrame:
    """The periods that are new or have changed, and those that are no longer there."""
    rows = stack([old.table, table])
    rows = rows.filter(~rows.is_duplicated())
    return rows.join(table, on=old.by, how="semi", nulls_equal=True) if old.by else rows


def _new_rows(
    rows: Any, old: Reading, covariates: Sequence[str], options: ReadOptions, by_day: bool = False
) -> pl.DataFrame | None:
    """The rows under the names of the old ones and, where that loses nothing, in their types."""
    shape = (len(rows),) if isinstance(rows, list | tuple) else getattr(rows, "shape", ())
    if shape[:1] == (0,):
        return None
    # A lone column is the value whatever its name, and so is a file's if the first file had no header.
    value = None if len(shape) == 1 or (old.value == VALUE and not shape) else old.value
    try:
        new = _read(rows, old.time, {"value": value, "by": old.by, **options}, covariates)
    except PosterityError as error:
        if (*old.by[-1:], old.value) != (SERIES, VALUE):
            raise
        columns = old.table[SERIES].unique().cast(pl.String).sort().to_list()  # the series were a column each
        try:
            new = _read(rows, old.time, {"value": columns, "by": old.by[:-1], **options}, covariates)
        except PosterityError as other:
            raise PosterityError(f"{error} Nor can the rows be read with a column for each series: {other}") from None
    reported(new, from_file=isinstance(rows, str | os.PathLike))
    if (new.time is None) != (old.time is None) or len(new.by) != len(old.by) or set(covariates) - {*new.table.columns}:
        wanted = ", ".join(map(repr, old.table.columns))
        raise PosterityError(f"The new rows need the columns that were fitted, and no other time: {wanted}.")
    if by_day and isinstance(rows, str | os.PathLike):
        new = replace(
            new, table=new.table.with_columns(_on_own_clock(new.table[str(new.time)], old.table[str(old.time)]))
        )
    names = dict(zip((*old.by, old.time, old.value), (*new.by, new.time, new.value), strict=True))
    return pl.DataFrame([copy_of(_like(new.table[names.get(each.name) or each.name], each)) for each in old.table])


def _read(rows: Any, time: str | None, roles: ReadOptions, covariates: Sequence[str]) -> Reading:
    try:
        return read_rows(rows, cast(Options, {"time": time, **roles}), covariates).reading
    except PosterityError:
        # The time may be an index, or be made of several columns, and then its name is not that of a column.
        return read_rows(rows, cast(Options, roles), covariates).reading


def _on_own_clock(times: pl.Series, old: pl.Series) -> pl.Series:
    """A winter's file shows only its offset, and not its zone. The days of a summer's still start at their midnight."""
    zone, old_zone = (getattr(each.dtype, "time_zone", None) or "" for each in (times, old))
    is_offset = old_zone.startswith(("Etc/", "UTC")) and zone not in ("", "UTC")
    return times.dt.replace_time_zone(old_zone) if is_offset else times


def _like(column: pl.Series, model: pl.Series) -> pl.Series:
    column, dtype = column.alias(model.name), model.dtype
    if column.dtype == dtype:
        return column
    if not column.count():
        return model.clear(len(column))
    if isinstance(dtype, pl.Datetime) and dtype.time_zone and getattr(column.dtype, "time_zone", None):
        return column.dt.convert_time_zone(dtype.time_zone).dt.cast_time_unit(dtype.time_unit)
    if column.dtype.is_integer() and is_text(model) and model.unique().cast(pl.String).str.contains(r"^\d+$").any():
        column = column.cast(pl.String)  # some labels are numbers, and in these rows all happen to be
    # A file's years are read as dates, and a table's stay numbers.
    elif column.dtype.is_integer() and _holds_years(model) and column.is_between(1, 9999).all():
        return pl.select(pl.date(pl.lit(column), 1, 1).alias(model.name)).to_series()
    elif dtype.is_integer() and _holds_years(column) and model.is_between(1000, 9999).all():
        column = column.dt.year()
    if _sort_of(column) != _sort_of(model) and model.count():
        raise PosterityError(
            f"In the new rows {model.name!r} holds {column.dtype}, and in those fitted {dtype}; convert it to that."
        )
    cast = (column.cast(pl.String) if is_text(column) else column).cast(dtype, strict=False)
    return cast if cast.cast(column.dtype).equals(column) else column


def _holds_years(column: pl.Series) -> bool:
    return column.dtype == pl.Date and column.dt.ordinal_day().max() == 1


def _sort_of(column: pl.Series) -> str:
    if column.dtype.is_temporal():
        return "instants" if getattr(column.dtype, "time_zone", None) else "times"
    return "text" if is_text(column) else "numbers"


def _merged(old: Reading, new: pl.DataFrame, replacing: bool) -> pl.DataFrame:
    """All the rows. A new row at the time of an old one fills it in. Only if `replacing` may both have a value."""
    table = stack([old.table, new])
    table = table.rechunk() if table.n_chunks() > _MOST_CHUNKS else table
    if old.time is None or not new[old.time].count():
        return table
    count, value, on = len(old.table), str(old.value), [*old.by, old.time]
    times = table[old.time]
    late = (times[:count] >= times[count:].min()).arg_true()
    if not len(late):
        return table
    earlier = table[late, on].with_columns(late.alias(_PLACE))
    later = table[count:, on].with_row_index(_PLACE, count).filter(times[count:].is_not_null())
    # A time that the new rows hold twice is left twice, for the panel's checks to find.
    pairs = earlier.join(later.unique(on, keep="first"), on=on, nulls_equal=True).sort(_PLACE)
    if not len(pairs):
        return table
    before, after = table[pairs[_PLACE]], table[pairs[f"{_PLACE}_right"]]
    twice = np.flatnonzero(~np.isnan(as_numbers(before[value]) + as_numbers(after[value])))
    if len(twice) and not replacing:
        row = before.row(int(twice[0]), named=True)
        series = "".join(f", for {key}={row[key]}" for key in old.by)
        raise PosterityError(
            f"The fit already has a value at {time_text(row[old.time])}{series}. Give only rows that are new; to "
            f"change a value, update the fit with replace=True (--replace)."
        )
    filled = pl.DataFrame([each.zip_with(_is_known(each), before[each.name]) for each in after])
    is_paired = np.zeros(len(table), np.bool_)
    is_paired[pairs[_PLACE].to_numpy()] = is_paired[pairs[f"{_PLACE}_right"].to_numpy()] = True
    return stack([table.filter(~is_paired), filled])


def _is_known(column: pl.Series) -> pl.Series:
    return column.is_not_nan().fill_null(False) if column.dtype.is_float() else column.is_not_null()


def _estimated(old: Run, panel: Panel, new: Reading) -> Run:
    """The run on the new panel. An estimate is carried forward where its series have only grown at their ends."""
    run, before = old.refitted(panel), old.panel
    panel, shared = (
        run.panel,
        [(each.panel.calendar, each.panel.levels, each.panel.flags, each.upper, each.prior) for each in (run, old)],
    )
    if shared[0] != shared[1] or not panel.calendar.regular or panel.groupings:
        return run.keep()
    places = places_of(before.keys, panel, len(before))
    grown = _has_only_grown(before, panel, places, new)
    grown[list(old.problems)] = False
    kinds = run.estimator.column_sets(panel)

    def carried(block: tuple[Ints, Estimate]) -> tuple[Ints, Estimate | None]:
        series, estimate = block
        chosen = np.flatnonzero(grown[series])
        if not len(chosen):
            return chosen, None
        fitted = before.lengths[series[chosen]]
        # The rows that the longest lag reaches back to come along, but are not fitted again.
        skipped = np.maximum(fitted - _reach(old.model), 0)
        now = places[series[chosen]]
        if np.ptp(kinds[now]):
            return now, None
        return now, estimate.update(chosen, panel.tail(now, skipped), fitted - skipped)

    kept = [(series, estimate) for series, estimate in in_parallel(carried, old.kept) if estimate is not None]
    return run.keep_with(kept)


def _reach(model: Model) -> int:
    """How many rows back a column looks, and at least one."""
    own = [steps for term in model.terms if isinstance(term, Ar) for steps in term.lags]
    return max([1, *own, *(steps for _, steps in model.inputs)])


def _has_only_grown(before: Panel, panel: Panel, places: Ints, new: Reading) -> Bools:
    """(S,): the old panel's series to which no row was added among those that were fitted."""
    grown = panel.usable[places] & (panel.first[places] == before.first)
    earliest = np.full(len(panel), np.inf)
    np.fmin.at(earliest, *located(new, panel))
    return np.asarray(grown & (earliest[places] > before.last))


def located(rows: Reading, panel: Panel) -> tuple[Ints, Floats]:
    """The series and the step of each of the rows that has a time."""
    if rows.time is None or not len(timed := rows.table.filter(rows.table[rows.time].is_not_null())):
        return np.empty(0, np.int64), np.empty(0)
    times = timed[rows.time].cast(panel.calendar.times(panel.first[:1]).dtype, strict=False)
    return places_of(timed[:, list(rows.by)], panel, len(timed)), panel.calendar.locate(times)


def places_of(keys: pl.DataFrame, panel: Panel, count: int) -> Ints:
    """(count,): the series that each row of keys names."""
    if not panel.keys.width:
        return np.zeros(count, np.int64)
    keys = keys.cast(panel.keys.schema)
    if keys.equals(panel.keys):
        return np.arange(count)
    places = keys.join(panel.keys.with_row_index(_PLACE), keys.columns, "left", nulls_equal=True, maintain_order="left")
    return places[_PLACE].to_numpy().astype(np.int64)
