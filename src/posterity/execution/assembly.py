"""From each block's arrays to one long table over the panel."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
import polars as pl

from posterity.distributions.uncertain import tails
from posterity.errors import PosterityError
from posterity.execution.loop import Job, Run, work_through
from posterity.panel import Panel
from posterity.panel.grouping import ranges
from posterity.runtime.compiled import Bools, Floats, Ints

Piece = tuple[Ints, list[pl.Series]]  # the series of each row, and the rows' columns
Answer = tuple[Piece, Mapping[int, str]]  # with why each failed series failed, by its place in the panel


def piece(series: Ints, columns: Mapping[str, Floats | pl.Series], mask: Bools) -> Piece:
    """The rows that `mask` (S, n) picks from arrays that broadcast to it. A polars column is taken as it is."""
    whole = mask.all()

    def picked(array: Floats) -> Floats:
        spread = array if array.shape == mask.shape else np.broadcast_to(array, mask.shape)
        return spread.flatten() if whole else spread[mask]

    return np.repeat(series, mask.sum(axis=1)), [
        each.alias(name) if isinstance(each, pl.Series) else pl.Series(name, picked(each), nan_to_null=True)
        for name, each in columns.items()
    ]


def row_each(series: Ints, columns: Mapping[str, Floats]) -> Piece:
    """One row for each series, from columns (S,)."""
    return series, [pl.Series(name, np.ascontiguousarray(each), nan_to_null=True) for name, each in columns.items()]


def timed_piece(panel: Panel, job: Job, steps: Floats, columns: Mapping[str, Floats | pl.Series], mask: Bools) -> Piece:
    """As `piece`, after a column of the times of `steps`. A series that is on no calendar has no times."""
    series, rest = piece(job.series, columns, mask)
    times = panel.calendar.times(np.broadcast_to(steps, mask.shape)[mask]).alias(panel.time)
    if panel.problems:
        times = times.set(pl.Series(~panel.usable[series]), None)
    return series, [times, *rest]


def long_table(panel: Panel, pieces: Iterable[Piece]) -> pl.DataFrame:
    """The pieces in the panel's order of series, behind their keys."""
    owners, frames = [], []
    for series, columns in pieces:
        names = [*panel.keys.columns, *(column.name for column in columns)]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise PosterityError(f"The result has its own column {twice!r}; rename the one in the data.")
        owners.append(series)
        frames.append(pl.DataFrame(columns))
    table = frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal", rechunk=False)
    if not panel.keys.width:
        return table
    series = np.concatenate(owners)
    if (series[1:] < series[:-1]).any():
        runs = np.flatnonzero(np.r_[True, series[1:] != series[:-1], True])  # far fewer to sort than rows
        ranked = np.argsort(series[runs[:-1]], kind="stable")
        order = ranges(runs[ranked], np.diff(runs)[ranked])
        series, table = series[order], table.rechunk()[order]  # gathering from many chunks is slower than this
    return panel.keys[series].hstack(table)


def long_tables(
    runs: Iterable[Run], answer: Callable[[Job], Answer], horizon: int, series: int
) -> Iterator[tuple[Panel, pl.DataFrame, dict[int, str]]]:
    """Each run's panel, table and problems. The runs hold this many series in all.

    Their blocks go through one loop, so the cores stay busy while the caller reads the next run or writes the last.
    One set of threads also keeps memory flat: glibc gives new threads new heaps, and each holds on to what it frees.
    """
    jobs = (job for run in runs for job in run.jobs(horizon))
    answers = work_through(jobs, lambda job: (job.run, *answer(job)), series)
    for run, group in groupby(answers, lambda each: each[0]):
        _, pieces, failures = zip(*group, strict=True)
        problems = {place: why for failed in (*failures, run.panel.problems) for place, why in failed.items()}
        yield run.panel, long_table(run.panel, pieces), problems


def problems_table(panel: Panel, problems: Mapping[int, str]) -> pl.DataFrame:
    """keys, message."""
    series = sorted(problems)
    messages = pl.Series("message", [problems[each] for each in series], pl.String)
    return long_table(panel, [(np.array(series, np.int64), [messages])])


def band(bands: Floats) -> dict[str, Floats]:
    """The three columns of an array whose last axis is the median and the two bounds."""
    return {"estimate": bands[..., 0], "lower": bands[..., 1], "upper": bands[..., 2]}


def level_fractions(levels: float | Sequence[float]) -> dict[str, float]:
    """The columns of a forecast table at these levels, each with its quantile."""
    fractions = {"median": 0.5}
    for level in np.atleast_1d(levels).tolist():
        low, high = tails(level)
        fractions |= {f"lower_{100 * level:.10g}": low, f"upper_{100 * level:.10g}": high}
    return fractions
