"""Calendars in words."""

from itertools import groupby

import numpy as np

from posterity.runtime.compiled import Ints

_DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_NANOSECONDS = {name: seconds * 10**9 for name, seconds in _SECONDS.items()}
_NANOSECONDS |= {"millisecond": 10**6, "microsecond": 10**3, "nanosecond": 1}
_ADVERBS = {"1 week": "weekly", "1 day": "daily", "1 hour": "hourly", "30 minutes": "half-hourly"}
_MONTH_ADVERBS = {1: "monthly", 3: "quarterly", 6: "half-yearly", 12: "yearly"}


def duration(ticks: int, day: int) -> str:
    """Like "15 minutes"."""
    nanoseconds = ticks * (_NANOSECONDS["day"] // day)
    name = next(name for name, size in _NANOSECONDS.items() if nanoseconds % size == 0)
    count = nanoseconds // _NANOSECONDS[name]
    return f"{count} {name}{'s' * (count != 1)}"


def rough_duration(ticks: int, day: int) -> str:
    """Rounded up to a whole number of the largest unit that it reaches."""
    nanoseconds = ticks * (_NANOSECONDS["day"] // day)
    unit = next(size for size in _NANOSECONDS.values() if size <= nanoseconds)
    return duration(-(-nanoseconds // unit) * unit, _NANOSECONDS["day"])


def every_span(ticks: int, day: int) -> str:
    length = duration(ticks, day)
    return _ADVERBS.get(length, f"every {length.removeprefix('1 ')}")


def every_months(months: int, times_a_month: int = 1) -> str:
    if times_a_month > 1:
        return "twice a month" if times_a_month == 2 else f"{times_a_month} times a month"
    return _MONTH_ADVERBS.get(months, f"every {months} months" if months % 12 else f"every {months // 12} years")


def opening_times(slots: Ints, spacing: int, phase: int, day: int) -> str:
    """Like "weekdays", or "hourly, 09:00 to 16:00 on weekdays", for the open slots of a week."""
    weekdays, slots = np.divmod(slots, day // spacing)
    if spacing == day:
        return days_of_week(weekdays.tolist())
    days_with: dict[str, list[int]] = {}
    for weekday in np.unique(weekdays).tolist():
        runs = _runs(slots[weekdays == weekday].tolist())
        times = [[_clock(phase + slot * spacing, day) for slot in dict.fromkeys(run)] for run in runs]
        hours = _listed([" to ".join(run) for run in times]) if len(runs) <= 4 else "at set times"
        days_with.setdefault(hours, []).append(weekday)
    parts = [hours if len(days) == 7 else f"{hours} on {days_of_week(days)}" for hours, days in days_with.items()]
    return f"{every_span(spacing, day)}, {'; '.join(parts)}"


def days_of_week(weekdays: list[int]) -> str:
    """Monday is 0."""
    if weekdays == [0, 1, 2, 3, 4]:
        return "weekdays"
    firsts = [day for day in weekdays if (day - 1) % 7 not in weekdays]
    if len(firsts) == 1 and len(weekdays) > 2:
        return f"{_DAY_NAMES[firsts[0]]} to {_DAY_NAMES[(firsts[0] + len(weekdays) - 1) % 7]}"
    return _listed([f"{_DAY_NAMES[day]}s" for day in weekdays])


def _runs(numbers: list[int]) -> list[tuple[int, int]]:
    """The first and last of each run of consecutive numbers."""
    runs = [list(run) for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return [(run[0][1], run[-1][1]) for run in runs]


def _clock(ticks: int, day: int) -> str:
    minutes = ticks * 1440 // day
    return f"{minutes // 60:02}:{minutes % 60:02}"


def _listed(words: list[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"
