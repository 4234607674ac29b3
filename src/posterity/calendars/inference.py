"""The ways to come by a calendar: from times, from row order, and from a saved one."""

from typing import Any

import polars as pl

from posterity.calendars.calendar import Calendar
from posterity.calendars.dates import DateCalendar, without_kind
from posterity.calendars.number_search import find_number_calendar
from posterity.calendars.numbers import NumberCalendar
from posterity.calendars.parsing import parse_frequency
from posterity.calendars.search import Search
from posterity.calendars.timeline import Timeline
from posterity.errors import PosterityError
from posterity.runtime.compiled import Ints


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


def row_calendar(freq: str | None = None) -> Calendar:
    """The calendar of data with no times: row 1 is step 0. `freq` says how long a step is."""
    return NumberCalendar(step_days=None if freq is None else parse_frequency(freq).days or None)


def calendar_from_json(fields: dict[str, Any]) -> Calendar:
    """The calendar that `to_json` described."""
    try:
        return DateCalendar.from_json(fields) if fields["kind"] == "dates" else NumberCalendar(**without_kind(fields))
    except (KeyError, TypeError) as error:
        raise PosterityError(f"The saved calendar is damaged ({error}). Fit the data again.") from None
