"""The patterns that dates follow. A grid numbers its times, and gives each the stretch of time that it stands for."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Self

import numpy as np

from posterity.calendars.calendar import DAYS_IN
from posterity.calendars.text.descriptions import every_months, every_span, opening_times
from posterity.runtime.compiled import Ints

MONDAY = -3  # the Monday before 1 January 1970, in days
WEEKDAYS = "1111100"
LAST = 31  # as a day of the month
DAYS_IN_400_YEARS = 146_097
_MEAN_MONTH = DAYS_IN_400_YEARS / 4800


@dataclass(frozen=True)
class Grid(ABC):
    day: int  # in ticks, like every time and length here

    @property
    @abstractmethod
    def length(self) -> float:
        """The usual length of a step."""

    @abstractmethod
    def label(self, steps: Ints) -> Ints:
        """The time of each step."""

    @abstractmethod
    def nearest(self, ticks: Ints) -> Ints:
        """The step of each time that is on or near the grid; for any other, the step before or after it."""

    def begin(self, steps: Ints) -> Ints:
        """Where the stretch of time that each step stands for begins."""
        labels = self.label(steps)
        return labels if self.length < self.day else labels - labels % self.day

    def end(self, steps: Ints) -> Ints:
        return self.begin(steps + 1)

    def containing(self, ticks: Ints) -> Ints:
        """The last step to begin by each time."""
        steps = self.nearest(ticks)
        return steps - (self.begin(steps) > ticks) + (self.begin(steps + 1) <= ticks)

    def steps_in(self, days: float) -> float | None:
        return days * self.day / self.length

    @property
    def week_start(self) -> int:
        """A day on which a week begins."""
        return MONDAY

    def numbered_like(self, other: Grid) -> Self:
        """This grid, with the step numbers of another of the same frequency."""
        return self


@dataclass(frozen=True)
class Even(Grid):
    """Times a fixed length apart."""

    spacing: int
    origin: int  # the time of step 0
    ends_on_label: bool = False  # for steps of several days

    @property
    def length(self) -> float:
        return self.spacing

    def label(self, steps: Ints) -> Ints:
        return self.origin + steps * self.spacing

    def nearest(self, ticks: Ints) -> Ints:
        return (ticks - (self.origin - self.spacing // 2)) // self.spacing

    def begin(self, steps: Ints) -> Ints:
        return super().begin(steps) - (self.spacing - self.day if self.ends_on_label else 0)

    def numbered_like(self, other: Grid) -> Self:
        middle = other.begin(np.zeros(1, dtype=np.int64)) + (self.spacing - 1) // 2
        return replace(self, origin=int(self.label(self.containing(middle))[0]))

    def __str__(self) -> str:
        return every_span(self.spacing, self.day)


@dataclass(frozen=True)
class Opening(Grid):
    """Evenly spaced slots, of which the same are open every week: working days, or opening hours."""

    spacing: int  # a day, or a whole part of one
    phase: int  # the time of a day's first slot
    runs: tuple[tuple[int, int], ...]  # the half-open ranges of open slots, counted from Monday's first

    @property
    def length(self) -> float:
        return self.spacing

    @property
    def slots(self) -> Even:
        return Even(self.day, self.spacing, MONDAY * self.day + self.phase)

    @property
    def _per_day(self) -> int:
        return self.day // self.spacing

    @property
    def _open(self) -> Ints:
        return _slots_in(self.runs)

    def label(self, steps: Ints) -> Ints:
        weeks = steps // len(self._open)
        return self.slots.label(weeks * (7 * self._per_day) + self._open[steps - weeks * len(self._open)])

    def nearest(self, ticks: Ints) -> Ints:
        weeks, slots = np.divmod(self.slots.nearest(ticks), 7 * self._per_day)
        steps: Ints = weeks * len(self._open) + np.searchsorted(self._open, slots)
        return steps

    def end(self, steps: Ints) -> Ints:
        return self.begin(steps) + self.spacing

    def steps_in(self, days: float) -> float | None:
        if days < 1:
            return super().steps_in(days)
        if days >= 7:
            return days / 7 * len(self._open)
        # A day has a period if each open time of day comes equally often in a week, as from Sunday noon to Friday noon.
        times_of_day = np.bincount(self._open % self._per_day)
        times_of_day = times_of_day[times_of_day > 0]
        return float(len(times_of_day)) if (times_of_day == times_of_day[0]).all() else None

    @property
    def week_start(self) -> int:
        """The Sunday or Saturday that follows a weekend, where they are working days, and otherwise Monday."""
        is_open = np.bincount(self._open // self._per_day, minlength=7) > 0
        if is_open[6] and not is_open[4:6].all():
            return MONDAY - 1 - int(is_open[5])
        return MONDAY

    def __str__(self) -> str:
        return opening_times(self._open, self.spacing, self.phase, self.day)


@dataclass(frozen=True)
class Months(Grid):
    """Times on the same days of every month, quarter or year."""

    months: int  # from one labelled month to the next
    month: int  # that of step 0, counted from January 1970
    days: tuple[int, ...]  # of the month; past its end, the last
    time: int  # of day
    weekmask: str = ""  # the weekdays that a label may fall on, as in numpy
    roll_back: bool = False  # whether a label on another weekday moves back, or on

    @property
    def length(self) -> float:
        return _MEAN_MONTH * self.day * self.months / len(self.days)

    def label(self, steps: Ints) -> Ints:
        turns, places = np.divmod(steps, len(self.days)) if len(self.days) > 1 else (steps, 0)
        months = self.month + turns * self.months
        days = month_start(months)
        if self.days != (1,):
            days = np.minimum(days + np.array(self.days)[places], month_start(months + 1)) - 1
        if self.weekmask:
            dates = days.view("datetime64[D]")
            days = np.busday_offset(dates, 0, "backward" if self.roll_back else "forward", self.weekmask).view(np.int64)
        return days * self.day + self.time

    def nearest(self, ticks: Ints) -> Ints:
        origin = (self.month * _MEAN_MONTH + min(self.days[0], 30) - 1) * self.day + self.time
        return np.rint((ticks - origin) * (1 / self.length)).astype(np.int64)

    def begin(self, steps: Ints) -> Ints:
        ends_on_label = self.days[-1] == LAST
        if len(self.days) > 1:
            return super().begin(steps - 1) + self.day if ends_on_label else super().begin(steps)
        # A month's end closes its period, as in fiscal years. Any other day names the calendar period that it is in.
        lead = self.months - 1 if ends_on_label else self.month % self.months if 12 % self.months == 0 else 0
        return month_start(self.month - lead + steps * self.months) * self.day

    def containing(self, ticks: Ints) -> Ints:
        if len(self.days) > 1:
            return super().containing(ticks)
        first = month_of(self.begin(np.zeros(1, dtype=np.int64)) // self.day)
        return (month_of(ticks // self.day) - first) // self.months

    def steps_in(self, days: float) -> float:
        return days / DAYS_IN["month"] * len(self.days) / self.months

    def __str__(self) -> str:
        return every_months(self.months, len(self.days))


def month_of(days: Ints) -> Ints:
    """Months since January 1970."""
    return days.view("datetime64[D]").astype("datetime64[M]").view(np.int64)


def month_start(months: Ints) -> Ints:
    """The first day of each month. The calendar repeats every 400 years, so a table of those serves for all."""
    cycles = months // 4800
    days: Ints = _month_starts().take(months - cycles * 4800) + cycles * DAYS_IN_400_YEARS
    return days


@cache
def _month_starts() -> Ints:
    return np.arange(4800).view("datetime64[M]").astype("datetime64[D]").view(np.int64)


@lru_cache(maxsize=16)
def _slots_in(runs: tuple[tuple[int, int], ...]) -> Ints:
    return np.concatenate([np.arange(*run) for run in runs])
