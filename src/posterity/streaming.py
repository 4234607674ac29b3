"""Forecasts written to a file a chunk at a time, from a Parquet file that is read a piece at a time."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from posterity import pieces
from posterity.calendars import Calendar
from posterity.core.compiled import Ints
from posterity.errors import LOG, PosterityError
from posterity.estimation.base import Settings
from posterity.estimation.loop import Failures, Run
from posterity.files import write_table
from posterity.files.draft import listed, quoted
from posterity.files.writing import PathLike
from posterity.options import Options, Source, key_names, load, panel_of, read_future, shaping_of
from posterity.panel import Panel, with_future
from posterity.panel.grouping import key_hashes, run_offsets
from posterity.progress import progress
from posterity.results.forecast import Request, forecast_table, with_problems
from posterity.tables import Kind
from posterity.terms import Model

IN_THE_COLUMN = "the column `problem` says why"

_CHUNK_ROWS = 500_000  # of forecasts, at a time


@dataclass(frozen=True)
class Task:
    """What is wanted of every series."""

    model: Model
    settings: Settings
    horizon: int
    request: Request

    def tables(self, panel: Panel, failures: Failures) -> Iterator[pl.DataFrame]:
        """The panel's forecasts in its order, a chunk of series at a time. Those that fail are added to `failures`."""
        most = max(1, _CHUNK_ROWS // self.horizon)
        for start in range(0, len(panel), most):
            chunk = panel if len(panel) <= most else panel.take(np.arange(start, min(start + most, len(panel))))
            table, problems = forecast_table(Run(chunk, self.model, self.settings), self.horizon, self.request)
            failures.add(chunk, problems)
            yield with_problems(table, chunk, problems) if chunk.keys.width else table


@dataclass(frozen=True)
class Stream:
    """A table's series in the order in which their keys first appear, as panels that can be gone through once."""

    panels: Iterable[Panel]
    series: int
    calendar: Calendar
    source: Source  # whose table may be just the first row


def open_stream(data: Any, options: Options, covariates: Sequence[str]) -> Stream:
    """A large Parquet file whose rows are grouped by key is read in pieces. Anything else is held whole."""
    is_path = isinstance(data, str | os.PathLike)
    if is_path and key_names(options) and (stream := _in_pieces(os.fspath(data), options, covariates)):
        return stream
    source = load(data, options, covariates)
    panel = panel_of(source, covariates, shaping_of(options), sort=False)
    return Stream([panel], len(panel), panel.calendar, source)


def write_forecasts(stream: Stream, task: Task, future: Any, output: PathLike, format: str | None = None) -> None:
    """Write every series' forecast, whole or not at all. Memory holds one piece, and the `future` if there is one."""
    failures = Failures()

    def tables() -> Iterator[pl.DataFrame]:
        known = None
        for panel in stream.panels:
            if future is not None:
                known = known or read_future(panel, future, stream.source)
            yield from task.tables(panel if known is None else with_future(panel, known), failures)
        failures.check()

    inputs = [stream.source.path, future if isinstance(future, str | os.PathLike) else None]
    with progress(stream.series):
        write_table(tables(), output, format=format, source=inputs)
    failures.warn(IN_THE_COLUMN)


class _Parquet:
    """A Parquet file, read by ranges of rows."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        self.rows: int = self._scan.select(pl.len()).collect().item()

    def head(self) -> pl.DataFrame:
        return self._read(self._scan.head(pieces.HEAD_ROWS))

    def sift(self, columns: Sequence[str], sieve: pieces.Sieve) -> pl.DataFrame:
        return pieces.sifted(self.batches(columns), sieve)

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        scan = self._scan.select(pl.selectors.by_name(columns))
        for start in range(0, self.rows, pieces.PIECE_ROWS):
            yield self._read(scan.slice(start, pieces.PIECE_ROWS))

    def _read(self, scan: pl.LazyFrame) -> pl.DataFrame:
        try:
            return scan.collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise PosterityError(
                f"Cannot read {self._path}: it is damaged ({quoted(error)}). Fetch it again."
            ) from error


def _in_pieces(path: str, options: Options, covariates: Sequence[str]) -> Stream | None:
    if (file := _large_parquet(Path(path).expanduser())) is None:
        return None
    if (layout := pieces.find_layout(file.head(), options, covariates)) is None:
        return None
    roles = layout.roles
    if (series := _count_if_grouped(file.batches(roles.by), roles.by)) is None:
        return None
    plan = pieces.make_plan(file, layout, options)
    readings = map(plan.layout.reading, pieces.whole_series(file.batches(layout.stored), roles.by))
    panels = (plan.panel(reading, sort=False) for reading in readings if len(reading.table))
    time = "no time column, so in row order" if roles.time is None else f"time {roles.time!r}"
    LOG.info(f"Reading {file.rows:,} rows in pieces: {time}, value {roles.value!r}, by {listed(roles.by)}.")
    for note in plan.calendar.notes:
        LOG.warning(note)
    return Stream(panels, series, plan.calendar, Source(roles, Kind(), path, options))


def _large_parquet(path: Path) -> _Parquet | None:
    """None for any other file, and for a faulty one, which the reader of whole files will explain."""
    with suppress(OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        if path.is_file() and (file := _Parquet(path)).rows > pieces.PIECE_ROWS:
            return file
    return None


def _count_if_grouped(batches: Iterable[pl.DataFrame], by: Sequence[str]) -> int | None:
    """The number of series, or None if one's rows are not together. It takes 8 bytes a series."""
    seen: list[Ints] = []
    for batch in batches:
        hashes = key_hashes(batch[run_offsets(batch, by)[:-1]])
        if _has_repeats(hashes):
            return None
        goes_on = int(bool(seen) and seen[-1][-1] == hashes[0])
        seen += [hashes[goes_on:]] * (len(hashes) > goes_on)
    every = np.concatenate(seen)
    return None if _has_repeats(every) else len(every)


def _has_repeats(hashes: Ints) -> bool:
    return bool((np.diff(np.sort(hashes)) == 0).any())
