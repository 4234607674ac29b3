"""Columns of dates as whole numbers of ticks since 1970, on the local clock or in elapsed time."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl

from posterity.errors import PosterityError
from posterity.runtime.compiled import Bools, Floats, Ints

TICKS_PER_DAY = {"D": 1, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
EPOCH = datetime(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = (datetime.min - EPOCH).days, (datetime.max - EPOCH).days

# One zone for each rule by which clocks go back.
_CHANGING_ZONES = (
    *("America/New_York", "America/Mexico_City", "America/Havana", "America/Santiago", "America/Sao_Paulo"),
    *("America/Asuncion", "Europe/London", "Europe/Berlin", "Europe/Helsinki", "Europe/Moscow", "Africa/Cairo"),
    *("Africa/Casablanca", "Asia/Jerusalem", "Asia/Beirut", "Asia/Tehran", "Australia/Sydney", "Pacific/Auckland"),
)


@dataclass(frozen=True)
class Timeline:
    """The type of a column of dates. A tick is its unit: a day for plain dates."""

    unit: Literal["D", "ms", "us", "ns"]
    zone: str | None = None

    @classmethod
    def of(cls, times: pl.Series) -> Timeline:
        dtype = times.dtype
        return cls(dtype.time_unit, dtype.time_zone) if isinstance(dtype, pl.Datetime) else cls("D")

    @property
    def day(self) -> int:
        return TICKS_PER_DAY[self.unit]

    @property
    def has_zone(self) -> bool:
        """Whether the local clock can differ from elapsed time."""
        return self.zone not in (None, "UTC")

    def ticks(self, times: pl.Series) -> Ints:
        """Elapsed ticks of dates of any type. Those with no zone are taken to be on this timeline's clock."""
        if not isinstance(times.dtype, pl.Date | pl.Datetime):
            raise PosterityError(f"The data's times are dates, but {times.name!r} holds {times.dtype}. Give dates.")
        other = Timeline.of(times)
        ticks: Ints = times.to_numpy().view(np.int64)
        if other == self:
            return ticks
        if self.zone is None:
            ticks = other.local(ticks)
        ticks = ticks * (self.day // other.day) if self.day > other.day else ticks // (other.day // self.day)
        return self.elapsed(ticks) if other.zone is None else ticks

    def series(self, ticks: Ints) -> pl.Series:
        return pl.Series(ticks).cast(pl.Date if self.unit == "D" else pl.Datetime(self.unit, self.zone))

    def local(self, ticks: Ints) -> Ints:
        """What the local clock shows at these elapsed ticks."""
        if not self.has_zone:
            return ticks
        if len(ticks) < 2000:
            return self._on_clock(ticks)
        # Looking up a zone is slow, and its offset holds all day but on the two days a year when it changes.
        days = ticks // self.day
        first, last = days.min(), days.max()
        if last - first > len(ticks) // 2:
            return self._on_clock(ticks)
        midnights = np.arange(first, last + 2) * self.day
        shifts = self._on_clock(midnights) - midnights
        days -= first
        local: Ints = ticks + shifts.take(days)
        changing = np.flatnonzero((shifts[1:] != shifts[:-1]).take(days))
        local[changing] = self._on_clock(ticks[changing])
        return local

    def elapsed(self, local: Ints) -> Ints:
        """When the local clock first shows these ticks. A time that it skips moves on by the hour skipped."""
        if not self.has_zone:
            return local
        ticks = self._in_zone(local, self.zone, "earliest")
        if ticks.has_nulls():
            ticks = ticks.fill_null(self._in_zone(local - self.day, self.zone, "earliest") + self.day)
        return ticks.to_numpy()

    def comes_twice(self, local: Ints) -> Bools:
        """Whether the clocks of some country show each of these ticks twice."""
        twice = np.zeros(len(local), dtype=np.bool_)
        for zone in _CHANGING_ZONES:
            twice |= self._in_zone(local, zone, "earliest").ne_missing(self._in_zone(local, zone, "latest")).to_numpy()
            if twice.all():
                break
        return twice

    def tick_of(self, moment: datetime) -> int:
        """The local tick of a moment with no zone. Plain dates round down."""
        return (moment - EPOCH) // timedelta(microseconds=1) * self.day // TICKS_PER_DAY["us"]

    def check_holds(self, ticks: Floats) -> None:
        """Refuse ticks, known roughly, that this type of date cannot hold."""
        least, most = max(_FIRST_DAY * self.day, -(2**63)), min((_LAST_DAY + 1) * self.day, 2**63)
        if ticks.min() < least or ticks.max() > most:
            years, remedy = ("1678 to 2261", ", or store the dates in a coarser unit than nanoseconds")
            if self.unit != "ns":
                years, remedy = "1 to 9999", ""
            raise PosterityError(f"The dates would leave the years {years}. Use a shorter horizon{remedy}.")

    def _on_clock(self, ticks: Ints) -> Ints:
        return self.series(ticks).dt.replace_time_zone(None).to_numpy().view(np.int64)

    def _in_zone(self, local: Ints, zone: str | None, which: Literal["earliest", "latest"]) -> pl.Series:
        clock = Timeline(self.unit).series(local)
        return clock.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").to_physical()
