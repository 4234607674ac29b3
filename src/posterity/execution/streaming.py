"""Forecasts and coefficients written to a file a chunk at a time, from a Parquet file that is read in pieces."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from posterity.calendars import Calendar
from posterity.calendars.horizons import Horizon
from posterity.distributions.uncertain import median_and_tails
from posterity.errors import LOG
from posterity.execution import pieces
from posterity.execution.assembly import Answer, long_tables
from posterity.execution.failures import IN_THE_COLUMN, Failures
from posterity.execution.fit_tables import coefficient_rows
from posterity.execution.forecast_tables import Request, forecast_rows, steps_ahead, with_problems
from posterity.execution.loop import Job, Run
from posterity.execution.parquet import GroupedFile, large_parquet
from posterity.io import write_table
from posterity.io.frames import Kind, stack
from posterity.io.writing import PathLike
from posterity.models.interface import Prior, Settings
from posterity.models.kinds import estimator_of
from posterity.options import Options, Source, key_names, load, read_future, settings_of, shaping_of
from posterity.panel import Panel, build_panel, with_future
from posterity.panel.grouping import key_order, ranges, run_offsets
from posterity.runtime.progress import progress
from posterity.runtime.text import listed
from posterity.terms import Model

_CHUNK_ROWS = 500_000  # of forecasts, at a time
_SORTED_ROWS = 100_000  # gathered at a time, while the last are written


@dataclass(frozen=True)
class Task:
    """What is wanted of every series."""

    model: Model
    settings: Settings
    horizon: Horizon
    request: Request
    steps: int = 0  # in the horizon, once the calendar is known

    def on(self, calendar: Calendar, last: float, future: Any) -> Task:
        """The task for series on this calendar, most of which end at the step `last`."""
        return replace(self, steps=steps_ahead(self.horizon, self.model, calendar, last, has_future=future is not None))

    def tables(self, panels: Iterable[Panel], prior: Prior, series: int, failures: Failures) -> Iterator[pl.DataFrame]:
        """The forecasts of the panels' `series` in order, a chunk at a time. Those that fail go into `failures`."""
        most = max(1, _CHUNK_ROWS // self.steps)
        runs = (
            Run(chunk, self.model, self.settings, prior).ready() for panel in panels for chunk in _chunks(panel, most)
        )
        rows = partial(forecast_rows, self.steps, self.request)
        for chunk, table, problems in long_tables(runs, rows, self.steps, series):
            failures.add(chunk, problems)
            yield with_problems(table, chunk, problems) if chunk.keys.width else table


@dataclass(frozen=True)
class Stream:
    """A table's series in the order in which their keys first appear, as panels that can be gone through once."""

    panels: Iterable[Panel]
    series: int
    calendar: Calendar
    last: float  # the step at which most series end
    prior: Prior
    source: Source  # whose table may be just the first row
    is_sorted: bool = False  # whether that order is known to be that of the keys


def open_stream(data: Any, options: Options, model: Model) -> Stream:
    """A large Parquet file whose rows are grouped by key is read in pieces. Anything else is held whole."""
    if stream := in_pieces(data, options, model):
        return stream
    source = load(data, options, model.covariates)
    panel = build_panel(source.reading, model.covariates, shaping_of(options), sort=False)
    prior = Run(panel, model, settings_of(options)).prior
    return Stream(_noted([panel], model), len(panel), panel.calendar, panel.usual_last, prior, source)


def in_pieces(data: Any, options: Options, model: Model) -> Stream | None:
    """The stream of a large Parquet file whose rows are grouped by key."""
    if shaping_of(options).totals or options.get("aggregate"):  # the one needs all series, the other streams by itself
        return None
    if not (isinstance(data, str | os.PathLike) and key_names(options) and (file := large_parquet(Path(data)))):
        return None
    if (layout := pieces.find_layout(file.head(), options, model.covariates)) is None:
        return None
    roles = layout.roles
    if (grouped := GroupedFile.of(file, roles.by)) is None:
        return None
    plan = pieces.make_plan(grouped, layout, options, estimator_of(model, settings_of(options)))
    readings = map(plan.layout.reading, grouped.read(layout.stored))
    panels = (plan.panel(reading, sort=False) for reading in readings if len(reading.table))
    time = "no time column, so in row order" if roles.time is None else f"time {roles.time!r}"
    LOG.info(f"Reading {file.rows:,} rows in pieces: {time}, value {roles.value!r}, by {listed(roles.by)}.")
    source = Source(roles, Kind(), os.fspath(data), options)
    return Stream(
        _noted(panels, model), grouped.series, plan.calendar, plan.last, plan.prior, source, grouped.is_sorted
    )


def _noted(panels: Iterable[Panel], model: Model, horizon: int = 0) -> Iterator[Panel]:
    """The panels, with each note logged once: those on their history or, given a `horizon`, on those steps."""
    said: set[str] = set()
    for panel in panels:
        for note in (*(() if horizon else panel.notes), *model.notes(panel, horizon)):
            if note not in said:
                said.add(note)
                LOG.warning(note)
        yield panel


def write_forecasts(stream: Stream, task: Task, future: Any, output: PathLike, format: str | None = None) -> int:
    """Write every series' forecast, and count the rows. Memory holds a few pieces, and the `future` if there is one."""
    failures, task = Failures(), task.on(stream.calendar, stream.last, future)

    def panels() -> Iterator[Panel]:
        known = None
        for panel in _noted(stream.panels, task.model, task.steps):
            if future is not None:
                known = known or read_future(panel, future, stream.source)
            yield panel if known is None else with_future(panel, known)

    def tables() -> Iterator[pl.DataFrame]:
        yield from task.tables(panels(), stream.prior, stream.series, failures)
        failures.check()

    inputs = [stream.source.path, future if isinstance(future, str | os.PathLike) else None]
    with progress(stream.series):
        count = write_table(tables(), output, format=format, source=inputs)
    failures.warn(IN_THE_COLUMN)
    return count


def write_coefficients(
    stream: Stream, model: Model, settings: Settings, level: float, output: PathLike, format: str | None = None
) -> int:
    """Write every series' coefficients, sorted by key, and count the rows. They are held only if they need sorting."""
    failures, fractions = Failures(), median_and_tails(level)

    def rows(job: Job) -> Answer:
        return coefficient_rows(fractions, job), job.placed(job.estimate.problems)

    def tables() -> Iterator[pl.DataFrame]:
        runs = (Run(panel, model, settings, stream.prior) for panel in stream.panels)
        for panel, table, problems in long_tables(runs, rows, 0, stream.series):
            failures.add(panel, problems)
            yield table
        failures.check()

    with progress(stream.series):
        ordered = tables() if stream.is_sorted else _sorted(tables(), stream.source.reading.by)
        count = write_table(ordered, output, format=format, source=stream.source.path)
    failures.warn()
    return count


def _sorted(tables: Iterable[pl.DataFrame], by: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Tables in which each series' rows are together, in the order of their keys."""
    table = stack(list(tables))
    offsets = run_offsets(table, by)
    order = key_order(table[offsets[:-1], list(by)])
    rows = ranges(offsets[order], np.diff(offsets)[order])
    for some in np.array_split(rows, 1 + len(rows) // _SORTED_ROWS):
        yield table[some]


def _chunks(panel: Panel, most: int) -> Iterable[Panel]:
    if len(panel) <= most or panel.groupings:
        return [panel]
    return map(panel.take, np.split(np.arange(len(panel)), range(most, len(panel), most)))
