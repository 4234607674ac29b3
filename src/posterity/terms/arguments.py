"""Checks on the arguments of terms. Each gives the plain form that reads back from text."""

import datetime
from collections.abc import Iterable

import numpy as np

from posterity import limits
from posterity.calendars.parsing import Moment
from posterity.errors import PosterityError

CALENDAR_PERIODS = ("hour", "day", "week", "month", "year")

Period = float | str


def several(values: object) -> list[object]:
    """One value or a collection of them, as a list."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


def as_period(period: object) -> Period:
    """A season's length: a number of steps, or a unit of the calendar."""
    if isinstance(period, str) and period in CALENDAR_PERIODS:
        return period
    if (steps := as_number(period)) is not None and steps > 1:
        return steps
    raise PosterityError(
        f'A period is a number of steps above 1, or "hour", "day", "week", "month" or "year"; got {period!r}.'
    )


def as_moment(when: object) -> Moment:
    """A date or time as text, or a number."""
    if (number := as_number(when)) is not None:
        return number
    if isinstance(when, str | datetime.date | np.datetime64) or hasattr(when, "start_time"):
        return str(when)
    raise PosterityError(f'Expected a date, like "2020-03-15" or "2020-03", or a number; got {when!r}.')


def as_lags(lags: Iterable[object]) -> tuple[int, ...]:
    """Distinct numbers of steps back."""
    steps = tuple(dict.fromkeys(limits.check_count("A lag", lag, limits.HORIZON) for lag in lags))
    limits.check_count("The number of lags", len(steps), limits.MODEL_COLUMNS)
    return steps


def as_number(value: object) -> float | None:
    """A finite number, whole if it can be, or None for anything else."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        return None
    if not -1e300 < value < 1e300:
        return None
    return int(value) if int(value) == value else float(value)
