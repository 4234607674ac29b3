"""How many steps a length of time is."""

import math
import re
from contextlib import suppress
from datetime import date

import numpy as np
import polars as pl

from posterity import limits
from posterity.calendars.calendar import DAYS_IN, Calendar
from posterity.calendars.dates import DateCalendar
from posterity.calendars.parsing import DAY, Frequency, parse_frequency
from posterity.errors import PosterityError

Horizon = int | str  # a number of steps, or a length of time like "3 months"


def check_length(horizon: object) -> None:
    """Refuse at once what is a horizon on no calendar."""
    if isinstance(horizon := _as_count(horizon), str):
        _parse_length(horizon)
    else:
        limits.check_count("The horizon", horizon, limits.HORIZON)


def steps_in(horizon: object, calendar: Calendar, last: float) -> int:
    """The steps in a horizon that starts after the step `last`. Among days and hours, months have their true length."""
    if not isinstance(horizon := _as_count(horizon), str):
        return limits.check_count("The horizon", horizon, limits.HORIZON)
    length = _parse_length(horizon)
    # An hour or a day of working time is one in which there are rows.
    in_weeks = length.months or (length.days % 7 == 0 and not length.working)
    unit = "week" if in_weeks else "day" if length.nanoseconds % DAY == 0 else "hour"
    if (period := calendar.period(unit)) is None:
        raise PosterityError(
            f"The data is {calendar}, so {horizon!r} is no number of steps. Give the horizon in steps"
            + (" or in weeks." if calendar.period("week") else ", or say what a step is with freq= (--freq).")
        )
    count = period * length.days / DAYS_IN[unit]
    if count < 0.9:
        raise PosterityError(f"The data is {calendar}, so {horizon!r} is less than one step. Give a longer horizon.")
    if length.months >= 1 and isinstance(calendar, DateCalendar) and calendar.regular and period > 1:
        final, start = calendar.times(np.array([last, last + 1]))
        start = date(start.year, start.month, 1) if start.month != final.month else start  # a month may open closed
        end = pl.Series([start]).dt.offset_by(f"{length.months:.0f}mo")[0]
        count = calendar.span(end)[0] - math.floor(last) - 1
    return limits.check_count("The horizon", math.ceil(count - 0.25), limits.HORIZON)


def _parse_length(text: str) -> Frequency:
    """A length of time, like "3 months" or "48h"."""
    with suppress(PosterityError):
        if re.fullmatch(r"\s*[0-9]+\s*(?![mM]\b)[a-zA-Z ]+", text) and (length := parse_frequency(text)).days:
            return length
    raise PosterityError(f'A horizon is a number of steps, or a length of time like "3 months"; got {text!r}.')


def _as_count(horizon: object) -> object:
    return int(horizon) if isinstance(horizon, str) and re.fullmatch(r"\s*-?[0-9]{1,18}\s*", horizon) else horizon
