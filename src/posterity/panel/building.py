"""From a tidy table to a panel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from posterity import limits
from posterity.calendars import Calendar, calendar_of, row_calendar
from posterity.calendars.parsing import Moment
from posterity.errors import PosterityError
from posterity.io import Reading
from posterity.io.columns import match_name
from posterity.io.frames import TIME
from posterity.panel import checks
from posterity.panel.covariates import as_marks, as_numbers, is_flag, is_mostly_blank, is_text, text_levels
from posterity.panel.ends import common_end, last_step
from posterity.panel.grouping import Grouped, group_rows, key_hashes, key_order
from posterity.panel.sampling import sampled_columns, sampled_series
from posterity.panel.series import Groupings, Panel, Rows
from posterity.panel.sharing import groups_of
from posterity.panel.totals import ending_together, groupings_of, with_totals
from posterity.runtime.compiled import Floats


@dataclass(frozen=True)
class Shaping:
    """The user's choices about which steps a series has, and which of them count."""

    freq: str | None = None
    missing: str | None = None
    exclude: tuple[tuple[Moment, Moment], ...] = ()  # both ends included
    origin: Moment | None = None
    exclude_by: tuple[str, ...] = ()  # columns that mark rows to leave out
    groups: tuple[str, ...] = ()  # the keys or columns of share=
    totals: Groupings | Literal["all"] = ()
    weights: str | None = None  # a column that the panel holds among its covariates

    def columns(self, by: Sequence[str]) -> list[str]:
        """The columns that these choices read, beside the keys."""
        names = (*self.exclude_by, *self.groups, self.weights)
        return [name for name in names if name and match_name(by, name) is None]


def build_panel(
    reading: Reading,
    covariates: Sequence[str],
    shaping: Shaping,
    *,
    calendar: Calendar | None = None,
    levels: dict[str, tuple[str, ...]] | None = None,
    flags: tuple[str, ...] | None = None,
    present: float | None = None,
    sort: bool = True,
) -> Panel:
    """The table's series, sorted by key or in the table's order.

    A piece of a larger panel is given that panel's `calendar`, `levels`, `flags` and `present`, and then its series do
    not depend on where the piece was cut.
    """
    assert reading.value is not None
    table, untimed = _timed_rows(reading, covariates, shaping, calendar)
    grouped = _grouped(table, reading, covariates)
    calendar, steps = _locate(grouped, reading, shaping, calendar)
    grouped, steps = _without_closed_rows(grouped, reading.value, steps)
    cutoff = np.inf if shaping.origin is None else calendar.span(shaping.origin)[1]
    values = as_numbers(grouped.table[reading.value])
    survey = partial(checks.survey, calendar=calendar, cutoff=cutoff, ask_zeros=shaping.missing is None)
    found = survey(steps, values, grouped.offsets)
    if levels is None:
        texts = [name for name in covariates if is_text(grouped.table[name])]
        fitted = (grouped.table[name].filter(~np.isnan(values) & (steps < cutoff)) for name in texts)
        levels = {column.name: text_levels(column, is_mostly_blank(column)) for column in fitted}
    if flags is None:
        flags = tuple(name for name in covariates if is_flag(grouped.table[name]))
    notes = calendar.notes
    if reading.time and (found.fault == checks.REPEATED).any():
        merged = _merge_repeated_hours(grouped, reading, calendar, steps)
        if merged is not None:
            grouped = _grouped(merged, reading, covariates)
            steps, values = calendar.locate(grouped.table[reading.time]), as_numbers(grouped.table[reading.value])
            found = survey(steps, values, grouped.offsets)
            notes = (*notes, "The hour that repeats when clocks go back was averaged.")
    numbers = {name: as_numbers(grouped.table[name], levels.get(name)) for name in covariates}
    numbers |= {name: np.nan_to_num(numbers[name]) for name in flags}
    numbers |= {shaping.weights: as_numbers(grouped.table[shaping.weights])} if shaping.weights else {}
    problems = checks.infinite_covariates(numbers, grouped, reading.time)
    groups = None
    if shaping.groups and reading.by:
        groups, mixed = groups_of(grouped, [match_name(reading.by, name) or name for name in shaping.groups])
        problems |= mixed
    timeless = {} if untimed is None else checks.untimed_values(grouped.keys, untimed, reading.time)
    is_unstarted = (found.fault == checks.EMPTY) & bool(reading.by) & calendar.regular
    is_unstarted[[*problems, *timeless]] = False
    problems |= checks.describe_faults(found, grouped, reading, calendar, steps) | timeless
    if not (reading.by and reading.time and calendar.regular) or shaping.origin is not None:
        present = -np.inf
    elif present is None:
        present = _present(grouped, found, steps, values, calendar, shaping)

    starts, stops = grouped.offsets[:-1].copy(), grouped.offsets[1:].copy()
    first, last = steps[starts], steps[found.last]
    if shaping.missing == "zero":
        last = np.maximum(last, present)
    last[is_unstarted] = np.maximum(first[is_unstarted] - 1, present)
    if shaping.origin is not None:
        last = np.full(len(starts), np.ceil(cutoff) - 1 if calendar.regular else np.nextafter(cutoff, -np.inf))
        problems = checks.distant_origins(last - steps[found.last], shaping.origin) | problems
        problems |= checks.early_origins(first >= cutoff, shaping.origin)
    first = np.where(is_unstarted, np.minimum(first, last), first)
    if calendar.regular:
        slots, base, lengths = steps, first.copy(), last - first + 1
    else:
        slots, base, lengths = np.arange(len(steps), dtype=float), starts.astype(float), found.last + 1.0 - starts
        if shaping.origin is not None:
            lengths = np.add.reduceat(steps < cutoff, starts, dtype=float)
    if reading.time is not None:
        anchors = calendar.anchors(grouped.table[reading.time], grouped.offsets)
        first, last = first + anchors, last + anchors
    is_unstarted &= lengths <= limits.HORIZON
    unstarted = {series: int(stops[series] - starts[series]) for series in np.flatnonzero(is_unstarted).tolist()}
    if problems:
        stops[list(problems)] = starts[list(problems)]
        misplaced = list(problems.keys() - unstarted.keys())
        lengths[misplaced] = 1
        first[misplaced] = last[misplaced] = _typical(steps[starts])
    marks = [as_marks(grouped.table[name]) for name in shaping.exclude_by]
    panel = Panel(
        keys=grouped.keys,
        time=reading.time or TIME,
        value=reading.value,
        calendar=calendar,
        rows=Rows(starts, stops, base, slots, steps, numbers),
        values=values,
        first=first,
        last=last,
        lengths=lengths.astype(np.int64),
        counts=np.add.reduceat(~(np.isnan(values) | (steps >= cutoff)), starts, dtype=np.int64),
        levels=levels,
        flags=flags,
        problems=problems,
        notes=notes,
        absent=0.0 if shaping.missing == "zero" else np.nan,
        excluded=tuple(_range(calendar, *ends) for ends in shaping.exclude),
        marks=np.max(marks, axis=0) if marks else None,
        groups=groups,
        present=present,
        unstarted=unstarted,
        ceiling=100.0 if reading.percent and not ((values < 0) | (values > 100)).any() else np.inf,
    )
    if shaping.totals and (groupings := groupings_of(panel.keys, shaping.totals)):
        return with_totals(ending_together(panel, is_told=shaping.missing is not None), groupings)
    return panel.take(key_order(panel.keys)) if sort and len(panel) > 1 else panel


def used_columns(reading: Reading, covariates: Sequence[str], shaping: Shaping) -> pl.DataFrame:
    """Keys, time, value, covariates, and the columns that options name."""
    if reading.value in covariates:
        raise PosterityError(f"{reading.value!r} is the value, so it cannot be a covariate; for its past, use ar(1).")
    if shaping.weights and match_name([*reading.by, str(reading.value)], shaping.weights):
        raise PosterityError(f"weights= needs a column of its own, and {shaping.weights!r} is a key or the value.")
    if keys := [name for name in shaping.exclude_by if match_name(reading.by, name)]:
        raise PosterityError(f"{keys[0]!r} is a key, so it cannot mark rows to exclude; filter the table instead.")
    names = dict.fromkeys((*reading.by, reading.time, reading.value, *covariates, *shaping.columns(reading.by)))
    return pl.DataFrame([reading.table[name] for name in names if name is not None])


def _present(
    grouped: Grouped, found: checks.Survey, steps: Floats, values: Floats, calendar: Calendar, shaping: Shaping
) -> float:
    """Zeros run to the last value of any series. Otherwise a sample shows whether the series end together."""
    if shaping.missing == "zero":
        return last_step(steps[~np.isnan(values)], calendar)
    series = sampled_series(key_hashes(grouped.keys), grouped.offsets)
    return common_end(steps[found.last[series[found.fault[series] == checks.FINE]]])


def _timed_rows(
    reading: Reading, covariates: Sequence[str], shaping: Shaping, calendar: Calendar | None
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The columns in use, and the keys of the rows that have a value but no time. A row with neither is left out."""
    table, faulty = used_columns(reading, covariates, shaping), None
    if reading.time is not None and reading.value is not None:
        times = table[reading.time]
        if times.has_nulls() or (times.dtype.is_float() and not times.is_finite().all()):
            untimed = ~times.is_finite().fill_null(False) if times.dtype.is_float() else times.is_null()
            if len(rows := np.flatnonzero(untimed.to_numpy() & ~np.isnan(as_numbers(table[reading.value])))):
                known = times.filter(~untimed)
                if known.is_empty() and calendar is not None:  # a piece of a panel that has times elsewhere
                    known = calendar.times(np.zeros(1))
                if not reading.by or known.is_empty():
                    raise PosterityError(
                        f"Row {rows[0] + 1:,} has a value but no {reading.time!r}; mend it or remove it."
                    )
                # Any time will do for these rows: their series fail, but must keep their places.
                faulty = table[rows, list(reading.by)]
                table = table.with_columns(times.clone().scatter(rows, known.cast(times.dtype)[[0] * len(rows)]))
                untimed = untimed.scatter(rows, False)
            table = table.filter(~untimed)
    if table.is_empty():
        raise PosterityError("The data has no rows.")
    return table, faulty


def _grouped(table: pl.DataFrame, reading: Reading, covariates: Sequence[str]) -> Grouped:
    grouped = group_rows(table, reading.by, reading.time)
    return grouped._replace(table=grouped.keyed_table()) if set(covariates) & set(reading.by) else grouped


def _locate(grouped: Grouped, reading: Reading, shaping: Shaping, calendar: Calendar | None) -> tuple[Calendar, Floats]:
    if reading.time is None:
        starts = np.repeat(grouped.offsets[:-1], np.diff(grouped.offsets))
        return row_calendar(shaping.freq), np.arange(len(starts), dtype=float) - starts
    if calendar is None:
        times, values, offsets = sampled_columns(grouped, reading.time, str(reading.value))
        calendar = calendar_of(times, as_numbers(values), offsets, shaping.freq, sparse=shaping.missing is not None)
    return calendar, calendar.locate(grouped.table[reading.time])


def _without_closed_rows(grouped: Grouped, value: str, steps: Floats) -> tuple[Grouped, Floats]:
    """An empty row off the calendar, as on a weekend, is as good as none. But a series keeps at least one row."""
    if not (closed := np.isnan(steps)).any():
        return grouped, steps
    kept, starts = ~(closed & np.isnan(as_numbers(grouped.table[value]))), grouped.offsets[:-1]
    kept[starts[~np.logical_or.reduceat(kept, starts)]] = True
    rows = np.flatnonzero(kept)
    source_rows = rows if grouped.source_rows is None else grouped.source_rows[rows]
    return Grouped(grouped.table[rows], grouped.keys, np.searchsorted(rows, grouped.offsets), source_rows), steps[rows]


def _merge_repeated_hours(grouped: Grouped, reading: Reading, calendar: Calendar, steps: Floats) -> pl.DataFrame | None:
    """The table with one row for each time that a local clock showed twice, if there is any."""
    assert reading.time is not None
    again = np.r_[False, steps[1:] == steps[:-1]]
    again[grouped.offsets[:-1]] = False
    rows = np.flatnonzero(again)
    twice = calendar.is_repeated_hour(grouped.table[reading.time].gather(rows))
    # Only a series whose every repeat is such an hour, shown just twice, is mended.
    series = np.searchsorted(grouped.offsets, rows, "right")
    rows = rows[~np.isin(series, series[~twice | again[rows - 1]])]
    if not len(rows):
        return None
    merged = []
    for column in grouped.keyed_table():
        if column.dtype.is_numeric() and column.name not in (*reading.by, reading.time):
            numbers = as_numbers(column).copy()
            pair = numbers[rows - 1], numbers[rows]
            numbers[rows - 1] = (np.fmin(*pair) + np.fmax(*pair)) / 2  # the one that is known, if just one is
            column = pl.Series(column.name, numbers)
        merged.append(column)
    return pl.DataFrame(merged).filter(~np.isin(np.arange(len(steps)), rows))


def _typical(steps: Floats) -> float:
    """A step that is surely on the calendar, for a series that has none."""
    known = np.sort(steps[~np.isnan(steps)])
    return float(known[len(known) // 2]) if len(known) else 0.0


def _range(calendar: Calendar, start: Moment, end: Moment) -> tuple[float, float]:
    first, last = calendar.span(start), calendar.span(end)
    if last[1] <= first[0] and last[0] < first[0] < first[1]:
        raise PosterityError(f"The range to exclude runs backwards, from {start} to {end}; give the earlier end first.")
    return first[0], last[1]
