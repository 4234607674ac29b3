"""The rules by which a peak may keep to the calendar. Each sorts the days into slots."""

import calendar
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from posterity.models.auto.observations import Observations
from posterity.runtime.compiled import Bools, Ints

_PAYDAYS = (10, 15, 20, 25)
_ORDINALS = ("first", "second", "third", "fourth", "last")


class Days(NamedTuple):
    """Some days, with each field counted from 0."""

    number: Ints  # since 1970
    month: Ints
    day: Ints  # of the month
    left: Ints  # the days of its month that follow it
    weekday: Ints  # from Monday


class Rule(NamedTuple):
    slots: Callable[[Days], Ints]  # −1 for a day in none
    words: Callable[[int], str]  # for one slot
    is_date: bool = False  # whether its slots are dates of the year, as holidays are


def _working_days(start: Ints, stop: Ints) -> Ints:
    return np.busday_count(start.astype("M8[D]"), stop.astype("M8[D]"))


def _payday(days: Days) -> Ints:
    """One that falls on a weekend is brought forward to the Friday."""
    early = np.subtract.outer(_PAYDAYS, days.day + 1)
    paid = (days.weekday < 5) & (early >= 0) & (early <= 2 * (days.weekday == 4))
    return np.where(paid.any(axis=0), paid.argmax(axis=0), -1)


def _week_of_year(shift: int) -> Rule:
    """A week's slot depends on which of its days is taken to date it."""

    def slots(days: Days) -> Ints:
        dates = (days.number + shift).astype("M8[D]")
        return np.asarray((dates - dates.astype("M8[Y]")).astype(int) // 7)

    return Rule(slots, lambda slot: f"week {slot + 1} of the year")


def _from_end(slot: int, what: str) -> str:
    return (
        f"the last {what}"
        if slot == 0
        else f"{what.partition(' of')[0]} {slot + 1} from the end of{what.partition(' of')[2]}"
    )


def _weekday(slot: int) -> str:
    return f"the {_ORDINALS[slot // 7 % 5]} {calendar.day_name[slot % 7]}"


_MONTHLY = (Rule(lambda d: d.month, lambda slot: calendar.month_name[slot + 1]),)
_RULES: dict[str, tuple[Rule, ...]] = {
    "daily": (
        Rule(lambda d: d.day, lambda slot: f"day {slot + 1} of the month"),
        Rule(lambda d: np.where(d.left < 7, d.left, -1), lambda slot: _from_end(slot, "day of the month")),
        Rule(
            lambda d: np.where((d.weekday < 5) & (d.day < 14), _working_days(d.number - d.day, d.number), -1),
            lambda slot: f"working day {slot + 1} of the month",
        ),
        Rule(
            lambda d: np.where((d.weekday < 5) & (d.left < 10), _working_days(d.number + 1, d.number + d.left + 1), -1),
            lambda slot: _from_end(slot, "working day of the month"),
        ),
        Rule(_payday, lambda slot: f"day {_PAYDAYS[slot]} of the month, or the Friday before"),
        Rule(
            lambda d: np.where(d.day < 28, d.day // 7 * 7 + d.weekday, -1),
            lambda slot: f"{_weekday(slot)} of the month",
        ),
        Rule(lambda d: np.where(d.left < 7, 28 + d.weekday, -1), lambda slot: f"{_weekday(slot)} of the month"),
        Rule(lambda d: (d.number + 3) % 14, lambda slot: f"every other {calendar.day_name[slot % 7]}"),
        Rule(
            lambda d: np.where((d.month % 3 == 2) & (d.left < 5), d.left, -1),
            lambda slot: _from_end(slot, "day of the quarter"),
        ),
        Rule(
            lambda d: d.month * 31 + d.day,
            lambda slot: f"{slot % 31 + 1} {calendar.month_name[slot // 31 + 1]}",
            is_date=True,
        ),
        Rule(
            lambda d: np.where(d.day < 28, d.month * 35 + d.day // 7 * 7 + d.weekday, -1),
            lambda slot: f"{_weekday(slot)} of {calendar.month_name[slot // 35 + 1]}",
        ),
        Rule(
            lambda d: np.where(d.left < 7, d.month * 35 + 28 + d.weekday, -1),
            lambda slot: f"{_weekday(slot)} of {calendar.month_name[slot // 35 + 1]}",
        ),
    ),
    "weekly": (
        Rule(lambda d: d.number // 7 % 52, lambda slot: "one week in every 52"),
        *map(_week_of_year, (0, 3, -3, 1, -1, 2, -2)),
        Rule(lambda d: d.day // 7, lambda slot: f"week {slot + 1} of the month"),
        Rule(lambda d: d.left // 7, lambda slot: _from_end(slot, "week of the month")),
    ),
    "monthly": _MONTHLY,
    "quarterly": (Rule(lambda d: d.month // 3, lambda slot: f"quarter {slot + 1}"),),
}
_RULES["hourly"] = _RULES["daily"]  # of whole days


class Rules(NamedTuple):
    """Those of a family of calendars, or for the family "clock", of the steps in an hour, a day and a week."""

    family: str
    day: int = 1  # the steps in one

    def slots(self, observed: Observations) -> tuple[Ints, Ints]:
        """The slots (rules, n) of a range of times, and the place (S, G) of each step in that."""
        if self.family == "clock":
            return np.arange(7 * self.day) % np.array(self._cycles)[:, None], observed.clock % (7 * self.day)
        dates = np.asarray(observed.days)
        first, stop = int(dates.min()) // 1024 * 1024, int(dates.max()) // 1024 * 1024 + 1024
        return _slots(first, stop, self.family), np.ascontiguousarray(dates - first)

    def are_dates(self, rules: Ints) -> Bools:
        return np.isin(rules, [number for number, each in enumerate(_RULES.get(self.family, ())) if each.is_date])

    def words(self, rule: int, slot: int) -> str:
        if self.family != "clock":
            return _RULES[self.family][rule].words(slot)
        days, minutes = divmod(slot * 1440 // self.day, 1440)
        time = f"{minutes // 60:02}:{minutes % 60:02}"
        return [f"{time} each day", f"{time} each {calendar.day_name[days]}", f"minute {minutes} of each hour"][rule]

    @property
    def _cycles(self) -> list[int]:
        return [self.day, 7 * self.day, *([self.day // 24] if self.day % 24 == 0 and self.day > 48 else [])]


@lru_cache(maxsize=8)
def _slots(first: int, stop: int, family: str) -> Ints:
    number = np.arange(first, stop)
    dates = number.astype("M8[D]")
    months = dates.astype("M8[M]")
    left = (months + np.timedelta64(1, "M") - dates).astype(int) - 1
    days = Days(number, months.astype(int) % 12, (dates - months).astype(int), left, (number + 3) % 7)
    return np.array([rule.slots(days) for rule in _RULES[family]])
