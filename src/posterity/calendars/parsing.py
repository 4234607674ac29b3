"""What users type: frequencies, and years, quarters, months, days and moments."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from numbers import Integral

import numpy as np

from posterity.calendars.calendar import DAYS_IN
from posterity.errors import PosterityError

DAY = 86_400 * 10**9
INSTANT = timedelta(microseconds=1)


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


_MONTHS_IN = {"q": 3, "h": 6, "s": 6, "m": 1, "": 1}


def parse_when(when: object) -> tuple[datetime, timedelta]:
    """The start and the length of a year, half, quarter, month, week, day or moment."""
    try:
        return _parse_when(when)
    except (ValueError, OverflowError, TypeError):
        raise PosterityError(
            f"{when!r} is not a date. Write it like 2020, 2020-Q2, 2020-03, 2020-03-15 or 2020-03-15T09:30."
        ) from None


def _parse_when(when: object) -> tuple[datetime, timedelta]:
    if hasattr(when, "start_time") and hasattr(when, "end_time"):  # a pandas Period
        start, last = (_parse_when(end)[0] for end in (when.start_time, when.end_time))
        return start, last - start + INSTANT
    if isinstance(when, float) and when.is_integer():
        when = int(when)
    if not isinstance(when, str | date | np.datetime64 | Integral):
        raise TypeError
    text = str(when).strip()
    if match := re.fullmatch(r"(\d{4})(?:[-/ ]?([qhsm])(\d\d?)|[-/](\d\d?))?", text, re.IGNORECASE):
        number = match[3] or match[4]
        months = _MONTHS_IN[(match[2] or "").lower()] if number else 12
        start = datetime(int(match[1]), (int(number or 1) - 1) * months + 1, 1)
        years, month = divmod(start.month - 1 + months, 12)
        return start, datetime(start.year + years, month + 1, 1) - start
    if match := re.fullmatch(r"(\d{4})[-/](\d\d?)[-/](\d\d?)", text):
        return datetime(int(match[1]), int(match[2]), int(match[3])), timedelta(days=1)
    start = datetime.fromisoformat(text)
    if re.fullmatch(r"\d{4}-?W\d\d", text):
        return start, timedelta(weeks=1)
    return start, timedelta(days=1) if len(text) <= 10 else INSTANT


Moment = float | str
