"""The frequencies and the grids that are worth trying on some dates."""

from collections.abc import Iterator
from datetime import timedelta
from math import gcd

import numpy as np

from posterity.calendars.calendar import DAYS_IN
from posterity.calendars.finding.time_sample import Sample
from posterity.calendars.grids import (
    DAYS_IN_400_YEARS,
    LAST,
    MONDAY,
    WEEKDAYS,
    Even,
    Grid,
    Months,
    month_of,
    month_start,
)
from posterity.calendars.parsing import DAY, Frequency
from posterity.calendars.timeline import EPOCH
from posterity.runtime.compiled import Ints

_ROUND_SECONDS = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)
_ROUND_LENGTHS = np.array(  # in nanoseconds
    [digit * 10**power // 10 for power in range(1, 10) for digit in (10, 20, 25, 40, 50)]
    + [count * unit * 10**9 for unit in (1, 60) for count in _ROUND_SECONDS]
    + [hours * DAY // 24 for hours in (1, 2, 3, 4, 6, 8, 12, 24, 7 * 24, 14 * 24)]
)
_PARTS_OF_MONTH = {2: ((1, 15), (15, LAST), (1, 16)), 3: ((1, 11, 21), (10, 20, LAST))}


def frequencies(sample: Sample, day: int) -> Iterator[Frequency]:
    """Likely frequencies, some more than once. The coarser come first: a finer grid fits whatever they do."""
    least, low, middle, high = sample.gap_quantiles(0, 0.15, 0.5, 0.85)
    if middle >= 25 * day:
        counts = [round(gap / day / DAYS_IN["month"]) for gap in (middle, low, high, least)]
        yield from (Frequency(months=count) for count in (*counts[:2], gcd(*counts[:3]), gcd(*counts)) if count)
    for gap in (middle, low):
        if 9 * day <= gap <= 17 * day and (least != high or gap == 15 * day):
            yield Frequency(months=1 / 2 if gap > 11 * day else 1 / 3)
    tick = DAY // day
    for gap in (middle, low, gcd(low, middle, high), gcd(least, low, middle, high)):
        for length in (_round_length(gap * tick), gap * tick):
            if length and length % tick == 0:
                yield Frequency(nanoseconds=length)
    yield Frequency(nanoseconds=int(np.gcd.reduce(sample.gaps)) * tick)


def _round_length(nanoseconds: int) -> int:
    """The round length that this one is, give or take some jitter; or 0."""
    nearest = int(_ROUND_LENGTHS[np.abs(np.log(_ROUND_LENGTHS / float(nanoseconds))).argmin()])
    return nearest if abs(nearest - nanoseconds) <= 2 * most_jitter(nearest, DAY) else 0


def most_jitter(length: float, day: int) -> int:
    """How far from its label a time may be, and still be read as on a grid with steps of this length."""
    if length >= 25 * day:
        return 7 * day
    if length >= 7 * day:
        return 2 * day  # moved by a holiday
    return int(min(length / 4, max(length / 20, 10 * day / 86_400)))


def grids(frequency: Frequency, times: Ints, day: int) -> Iterator[Grid]:
    """Grids of this frequency that the times of one series may follow, the simplest first."""
    if frequency.months:
        yield from _month_grids(frequency.months, times, day)
        return
    spacing = frequency.nanoseconds * day // DAY
    last = int(times[-1])
    if all((last - time) % spacing == 0 for time in times[-4:].tolist()):
        yield _even(frequency, spacing, last, day)
    # The last time is astray, or all are: go by the middle of the others, and by the round time nearest to it.
    middle = last + int(np.median((times[-1000:] - last + spacing // 2) % spacing)) - spacing // 2
    for unit in (min(spacing, day), max(1, day // 1440), max(1, day // 86_400)):
        rounded = (middle + unit // 2) // unit * unit
        if abs(rounded - middle) <= most_jitter(spacing, day) / 2:
            yield _even(frequency, spacing, rounded, day)
    yield _even(frequency, spacing, middle, day)


def _even(frequency: Frequency, spacing: int, through: int, day: int) -> Even:
    ends_on_label = frequency.ends_on_label
    if ends_on_label is None:  # weeks are named for their last day if that is a Friday or a Saturday
        ends_on_label = spacing % (7 * day) == 0 and (through // day - MONDAY) % 7 in (4, 5)
    # Steps count from 1970, unless they are so short that a float could not hold their number.
    return Even(day, spacing, through % spacing if spacing * 86_400_000 >= day else through, ends_on_label)


def _month_grids(months: float, times: Ints, day: int) -> Iterator[Grid]:
    for tick in dict.fromkeys([int(times[-1]), int(times[len(times) // 2]), int(times[0])]):
        number, time = divmod(tick, day)
        if months < 1:
            yield from (Months(day, 1, 0, days, time) for days in _PARTS_OF_MONTH[round(1 / months)])
            continue
        cycles, within = divmod(number, DAYS_IN_400_YEARS)  # a mistyped year may be past those of Python's dates
        when = EPOCH + timedelta(within)
        rule = (day, int(months), ((when.year + cycles * 400 - 1970) * 12 + when.month - 1) % int(months))
        if when.day >= 28:
            yield Months(*rule, (LAST,), time)
        yield Months(*rule, (when.day,), time)
        if when.day >= 25:
            yield Months(*rule, (LAST,), time, WEEKDAYS, roll_back=True)
        if when.day <= 4:
            yield Months(*rule, (1,), time, WEEKDAYS)
        days = times[-1000:] // day
        usual = int(np.median(days - month_start(month_of(days)))) + 1
        yield Months(*rule, (usual,), time)
        if 3 < usual < 26:
            yield from (Months(*rule, (usual,), time, WEEKDAYS, roll_back) for roll_back in (False, True))
        if len(set(np.diff(days).tolist())) < 2:
            continue  # a whole number of weeks is simpler
        same_weekday = "".join("01"[weekday == when.weekday()] for weekday in range(7))
        if when.day <= 28:
            yield Months(*rule, ((when.day - 1) // 7 * 7 + 1,), time, same_weekday)  # such as the third Friday
        if when.day >= 22:
            yield Months(*rule, (LAST,), time, same_weekday, roll_back=True)
