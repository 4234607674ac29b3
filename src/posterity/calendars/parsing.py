"""What users type: frequencies, and years, quarters, months, days and moments."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import MAXYEAR, date, datetime, time, timedelta, timezone
from functools import lru_cache
from numbers import Integral

import numpy as np
import polars as pl

from posterity.calendars.calendar import DAYS_IN
from posterity.calendars.text.fields import MONTHS_IN, first_days, in_order, parse_clocks, split_clock, split_fields
from posterity.errors import PosterityError

DAY = 86_400 * 10**9
INSTANT = timedelta(microseconds=1)

Moment = float | str


@dataclass(frozen=True)
class Frequency:
    """A number of months, or of nanoseconds. With neither, times are on no grid."""

    months: float = 0
    nanoseconds: int = 0
    working: bool = False  # only on working days, or in working hours
    ends_on_label: bool | None = None  # of weeks, where the user said

    @property
    def days(self) -> float:
        return self.months * DAYS_IN["month"] + self.nanoseconds / DAY


_SPELLINGS = {
    "y ys ye a as by bys bye yr year yearly annual annually": Frequency(months=12),
    "halfyear halfyearly semiannual semiannually": Frequency(months=6),
    "q qs qe bq bqs bqe quarter quarterly": Frequency(months=3),
    "m ms me bm bms bme mo month monthly monthstart monthend": Frequency(months=1),
    "sm sms sme semimonthly twicemonthly twiceamonth": Frequency(months=0.5),
    "fortnight fortnightly biweekly": Frequency(nanoseconds=14 * DAY),
    "w wk week weekly": Frequency(nanoseconds=7 * DAY),
    "weekending": Frequency(nanoseconds=7 * DAY, ends_on_label=True),
    "weekstarting weekbeginning": Frequency(nanoseconds=7 * DAY, ends_on_label=False),
    "d day daily": Frequency(nanoseconds=DAY),
    "b c weekday business businessday workday tradingday": Frequency(nanoseconds=DAY, working=True),
    "h hr hour hourly": Frequency(nanoseconds=DAY // 24),
    "bh businesshour": Frequency(nanoseconds=DAY // 24, working=True),
    "halfhour halfhourly": Frequency(nanoseconds=DAY // 48),
    "t min minute minutely": Frequency(nanoseconds=60 * 10**9),
    "s sec second secondly": Frequency(nanoseconds=10**9),
    "l milli millisecond": Frequency(nanoseconds=10**6),
    "us microsecond": Frequency(nanoseconds=10**3),
    "ns nanosecond": Frequency(nanoseconds=1),
    "irregular": Frequency(),
}
_FREQUENCIES = {word: frequency for words, frequency in _SPELLINGS.items() for word in words.split()}
_ANCHOR = r"-(mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)$"


def parse_frequency(text: str) -> Frequency:
    """A word, or an alias of pandas or polars. The data, not the alias, says which day labels a period."""
    match = re.fullmatch(r"(?:every|(working))?\s*([1-9]\d{0,5})?\s*([a-z _-]+)", str(text).strip(), re.IGNORECASE)
    if match:
        working, digits, letters = match.groups()
        count, word = int(digits or 1), re.sub(rf"{_ANCHOR}|[ _-]", "", letters.lower())
        # Only case tells these from months: "ms" is pandas' millisecond, and "15m" is polars' 15 minutes.
        if letters == "ms" or (letters == "m" and digits):
            word = "milli" if word == "ms" else "min"
        unit = _FREQUENCIES.get(word) or _FREQUENCIES.get(word.removesuffix("s"))
        if unit and (count == 1 or unit.months % 1 == 0) and count * unit.days <= 100 * DAYS_IN["year"]:
            closes = unit.working or working is not None
            frequency = Frequency(count * unit.months, count * unit.nanoseconds, closes, unit.ends_on_label)
            if not closes or (frequency.nanoseconds and DAY % frequency.nanoseconds == 0):
                return frequency
    raise PosterityError(
        f"freq={text!r} is not a frequency. Use yearly, quarterly, monthly, weekly, daily, weekdays, hourly, "
        "a length such as 15min or 2w, or irregular."
    )


def parse_when(when: object) -> tuple[datetime, timedelta]:
    """The start and the length of a year, half, quarter, month, week, day or moment, spelled as in any file."""
    if hasattr(when, "start_time") and hasattr(when, "end_time"):  # a pandas Period
        start, last = (parse_when(end)[0] for end in (when.start_time, when.end_time))
        return start, last - start + INSTANT
    if isinstance(when, float) and when.is_integer():
        when = int(when)
    is_time = isinstance(when, str | date | np.datetime64 | Integral)
    readings = _readings(str(when).strip()) if is_time else []
    if len(readings) > 1:
        either = " or ".join(f"{start:%Y-%m-%d}" for start, _ in readings)
        raise PosterityError(f"{when!r} is not a date that reads in one way. Write it as {either}.")
    if not readings:
        raise PosterityError(
            f"{when!r} is not a date. Write it like 2020, 2020-Q2, Mar 2020, 2020-03-15 or 2020-03-15T09:30."
        )
    return readings[0]


@lru_cache(maxsize=4096)
def _readings(text: str) -> list[tuple[datetime, timedelta]]:
    if re.match("[0-9]{4}-[0-9]{2}-[0-9]{2}", text):  # an event may list hundreds, and this is far quicker
        with suppress(ValueError):
            return [(datetime.fromisoformat(text), INSTANT if len(text) > 10 else timedelta(days=1))]
    parts = split_clock(pl.Series([text[:100]]))
    fields, clock = split_fields(parts["date"]), parse_clocks(parts["clock"]).row(0, named=True)
    # As in a file, the day comes first between dots, and a year of two digits comes last.
    orders = ["dmy"] if "." in parts["date"][0] else ["dmy", "mdy"]
    days = sorted({first_days(in_order(fields, order))[0] for order in orders} - {None})
    if clock["elapsed"] is None or abs(clock["offset"] or 0) >= 1440 or any(day.year == MAXYEAR for day in days):
        return []
    zone = None if clock["offset"] is None else timezone(timedelta(minutes=clock["offset"]))
    starts = [datetime.combine(day, time(), zone) + clock["elapsed"] for day in days]
    return [(start, INSTANT if clock["clock"] else _length(start, fields["unit"][0])) for start in starts]


def _length(start: datetime, unit: str) -> timedelta:
    if unit in ("day", "week"):
        return timedelta(days=DAYS_IN[unit])
    years, month = divmod(start.month - 1 + MONTHS_IN[unit], 12)
    return start.replace(year=start.year + years, month=month + 1) - start
