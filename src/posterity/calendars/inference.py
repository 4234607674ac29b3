"""The ways to come by a calendar: from times, from row order, and from a saved one."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from posterity.calendars.calendar import Calendar
from posterity.calendars.dates import DateCalendar, without_kind
from posterity.calendars.finding.date_search import Search
from posterity.calendars.finding.number_search import find_number_calendar
from posterity.calendars.number_calendar import NumberCalendar
from posterity.calendars.parsing import parse_frequency
from posterity.calendars.timeline import Timeline
from posterity.errors import PosterityError
from posterity.runtime.compiled import Floats, Ints

_FEWEST_VALUES = 10
_INDEPENDENT = 1.4  # an autocorrelation of 0.3


def infer_calendar(times: pl.Series, offsets: Ints, freq: str | None = None, *, sparse: bool = False) -> Calendar:
    """The calendar that most series follow. Series i is `times[offsets[i]:offsets[i + 1]]`, sorted, with no nulls.

    `freq` sets the frequency. `sparse` says that absent rows are expected, so that times are on a grid however few
    of its steps they fill.
    """
    frequency = None if freq is None else parse_frequency(freq)
    if times.is_empty():
        raise PosterityError("There are no rows with a time. Give at least one.")
    if isinstance(times.dtype, pl.Date | pl.Datetime):
        timeline = Timeline.of(times)
        search = Search.over(timeline, timeline.ticks(times), offsets)
        return search.as_told(frequency) if frequency else search.found(sparse)
    if times.dtype.is_numeric():
        return find_number_calendar(times, offsets, frequency, sparse)
    raise PosterityError(f"The time column {times.name!r} holds {times.dtype}. Give it as dates or numbers.")


def calendar_of(times: pl.Series, values: Floats, offsets: Ints, freq: str | None, *, sparse: bool) -> Calendar:
    """As `infer_calendar`, with the evidence of the `values`: some steps may never have one, and events no pattern."""
    calendar = infer_calendar(times, offsets, freq, sparse=sparse)
    rows = np.flatnonzero(~np.isnan(values))
    if not isinstance(calendar, DateCalendar) or len(rows) < _FEWEST_VALUES:
        return calendar
    offsets = np.unique(np.searchsorted(rows, offsets))
    if not calendar.regular:
        return replace(calendar, is_log=freq is None and _is_log(calendar.locate(times)[rows], values[rows], offsets))
    if len(rows) > 0.9 * len(values):
        return calendar
    coarser = infer_calendar(known := times.gather(rows), offsets, freq, sparse=sparse)
    is_exact = coarser.regular and not coarser.notes and not np.isnan(coarser.locate(known)).any()
    if not is_exact or (coarser.period("year") or 0) >= (calendar.period("year") or 0):
        return coarser if is_exact and freq is not None else calendar
    return replace(coarser, notes=(f"The calendar is {coarser}, since the other rows are all empty.",))


def _is_log(steps: Floats, values: Floats, offsets: Ints) -> bool:
    """Events come at haphazard times, and one's size says little of the next's. Readings of a quantity follow on.

    The second test is von Neumann's ratio, of the mean square of successive differences to the variance, on ranks. It
    is 2 for values that are independent, and near 0 for a smooth curve.
    """
    series = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    rows = pl.DataFrame({"series": series, "step": steps, "rank": values}).with_columns(
        pl.col("rank").rank().over("series")
    )
    gaps, rank = pl.col("step").diff().over("series"), pl.col("rank")
    jumps, spread = rank.diff().over("series").pow(2).mean(), (rank - rank.mean().over("series")).pow(2).mean()
    return bool(rows.select((gaps.std() > gaps.mean() / 2) & (jumps >= _INDEPENDENT * spread)).item())


def row_calendar(freq: str | None = None) -> Calendar:
    """The calendar of data with no times: row 1 is step 0. `freq` says how long a step is."""
    return NumberCalendar(step_days=None if freq is None else parse_frequency(freq).days or None)


def calendar_from_json(fields: dict[str, Any]) -> Calendar:
    """The calendar that `to_json` described."""
    try:
        return DateCalendar.from_json(fields) if fields["kind"] == "dates" else NumberCalendar(**without_kind(fields))
    except (KeyError, TypeError) as error:
        raise PosterityError(f"The saved calendar is damaged ({error}). Fit the data again.") from None
