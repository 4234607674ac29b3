"""Covariates for the steps to be forecast."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from posterity.calendars import Calendar
from posterity.calendars.dates import DateCalendar
from posterity.errors import PosterityError
from posterity.io import Reading
from posterity.panel.block import Block
from posterity.panel.covariates import as_numbers
from posterity.panel.series import Panel, Rows
from posterity.panel.totals import with_totals, without_totals
from posterity.runtime.text import time_text


def with_future(panel: Panel, future: Reading) -> Panel:
    """The panel with a table of future covariates, joined by key, time and name.

    A table without the keys serves every series. Rows that are not after a series' history are ignored.
    """
    if panel.groupings:
        return with_totals(with_future(without_totals(panel), future), panel.groupings)
    table, keys = future.table, list(future.by)
    given = pl.DataFrame([*table.select(keys), pl.Series("\0row", np.arange(len(table)))])
    wanted = pl.DataFrame([*panel.keys.select(keys), pl.Series("\0series", np.arange(len(panel)))])
    if keys:
        alike = [pl.col(key).cast(pl.String) for key in keys if given[key].dtype != wanted[key].dtype]
        pairs = wanted.with_columns(alike).join(given.with_columns(alike), on=keys, nulls_equal=True)
    else:
        pairs = wanted.join(given, how="cross")
    series, rows = pairs.sort("\0series", "\0row").select("\0series", "\0row").to_numpy().T
    if len(rows) < len(table):  # the other rows are of series that are not in this panel
        table, rows = table[rows], np.arange(len(rows))
    covariates = {name: _future_numbers(table[name], panel) for name in panel.rows.covariates if name in table}
    if future.time is None:
        steps = panel.last[series] + 1 + _places(series)
    else:
        steps = _locate(table[future.time], panel.calendar)[rows]
    later = np.flatnonzero(steps > panel.last[series])
    later = later[np.lexsort((steps[later], series[later]))]
    series, rows, steps = series[later], rows[later], steps[later]
    if len(twice := np.flatnonzero((np.diff(steps) == 0) & (np.diff(series) == 0))):
        when = time_text(panel.calendar.times(steps[twice[:1]])[0])
        raise PosterityError(f"The future has two rows for {when}; keep one, or give it the key columns of the data.")
    offsets = np.searchsorted(series, np.arange(len(panel) + 1))
    slots = steps - panel.rows.base[series] if panel.calendar.regular else panel.lengths[series] + _places(series) + 0.0
    covariates = {name: column[rows] for name, column in covariates.items()}
    return replace(panel, future=Rows(offsets[:-1], offsets[1:], np.zeros(len(panel)), slots, steps, covariates))


def check_future(block: Block, horizon: int, inputs: Sequence[tuple[str, int]]) -> dict[int, str]:
    """A message for each series that lacks a covariate which its forecast reads. `inputs` are names and lags."""
    messages: dict[int, str] = {}
    for name, lag in inputs:
        rows = np.maximum(block.ahead(horizon) - lag, 0)
        lacking = np.isnan(np.take_along_axis(block.covariates[name], rows, axis=1))
        faulty = np.flatnonzero(lacking.any(axis=1))
        if not len(faulty):
            continue
        steps = np.where(lacking, block.steps_at(rows), np.nan)[faulty]
        firsts, lasts = block.calendar.times(np.nanmin(steps, axis=1)), block.calendar.times(np.nanmax(steps, axis=1))
        for series, first, last in zip(faulty.tolist(), map(time_text, firsts), map(time_text, lasts), strict=True):
            when = first if first == last else f"{lacking[series].sum()} steps, {first} to {last}"
            messages.setdefault(
                series,
                f"The forecast needs {name!r} for {when}. Give it in future= (--future), or in later rows of the "
                "data that have no value.",
            )
    return messages


def _locate(times: pl.Series, calendar: Calendar) -> np.ndarray:
    """The future may label its months by other days than the history does, and its years by numbers or dates."""
    steps_a_year = calendar.period("year") or np.inf
    if not isinstance(calendar, DateCalendar):
        return calendar.locate(times.dt.year() if steps_a_year == 1 and times.dtype == pl.Date else times)
    if steps_a_year == 1 and times.dtype.is_integer():
        times = times.cast(pl.String).str.to_date("%Y", strict=False)
    return (replace(calendar, takes_any_time=True) if steps_a_year <= 12 else calendar).locate(times)


def _places(series: np.ndarray) -> np.ndarray:
    """Each row's place among those of its series, from 0. `series` is sorted."""
    return np.asarray(np.arange(len(series)) - np.searchsorted(series, series))


def _future_numbers(column: pl.Series, panel: Panel) -> np.ndarray:
    levels = panel.levels.get(column.name)
    numbers = as_numbers(column, levels)
    if np.isinf(numbers).any():
        raise PosterityError(f"The future of {column.name!r} has an infinite value; mend it.")
    if levels is not None and len(unseen := column.filter(np.isnan(numbers)).drop_nulls()):
        raise PosterityError(
            f"The future of {column.name!r} has {unseen[0]!r}, which the history lacks, so its effect is unknown. "
            f"Use one of: {', '.join(levels[:20])}."
        )
    return np.nan_to_num(numbers) if column.name in panel.flags else numbers
