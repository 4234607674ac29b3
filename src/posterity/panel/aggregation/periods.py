"""The periods over which rows are combined. They follow the local clock."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import polars as pl

from posterity import limits
from posterity.calendars.parsing import DAY, Frequency, parse_frequency
from posterity.errors import PosterityError

WAYS = ("sum", "count", "mean", "min", "max", "last")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_HOUR = DAY // 24


@dataclass(frozen=True)
class Aggregation:
    """How rows are combined. They are first tallied by slot: the period itself or, if that is longer, the day."""

    how: str
    freq: str
    fills: bool = True  # whether a period with no rows is 0, or keeps the last value, and is no gap

    def __post_init__(self) -> None:
        if self.how not in WAYS:
            raise PosterityError(f"aggregate= (--aggregate) is one of {', '.join(WAYS)}; got {self.how!r}.")
        if self.freq is None:
            raise PosterityError('aggregate= needs the period to combine over, such as freq="daily" (--freq daily).')
        frequency = self.frequency
        is_financial = frequency.months and re.search("(?i)^[bqya].*-(?!dec$|jan$)[a-z]{3}$", self.freq)
        if not frequency.days or is_financial or (frequency.working and frequency.days != 1):
            raise PosterityError(
                f"aggregate= cannot combine over freq={self.freq!r}. Give calendar years, quarters or months, weeks, "
                "days, weekdays, or a length such as 15min."
            )

    @property
    def frequency(self) -> Frequency:
        return parse_frequency(self.freq)

    @property
    def adds(self) -> bool:
        return self.how in ("sum", "count")

    @property
    def by_day(self) -> bool:
        """Whether the slots are days."""
        return self.frequency.nanoseconds % DAY == 0

    @property
    def week_end(self) -> int | None:
        """The weekday, from Monday as 0, that ends and labels each week. None if weeks are labelled by their Monday."""
        anchor = self.freq.lower().rpartition("-")[2]
        if self.frequency.days == 7 and anchor in _WEEKDAYS:
            return _WEEKDAYS.index(anchor)
        return 6 if self.frequency.ends_on_label else None

    @property
    def calendar_freq(self) -> str:
        """The frequency of the result. Nothing else would tell that a week labelled by a Sunday ends on it."""
        return self.freq if self.week_end is None else "week ending"

    def slot(self, times: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        """The start of each time's slot. Only those of up to an hour keep their zone, to tell a repeated hour apart."""
        if not isinstance(dtype, pl.Date | pl.Datetime):
            raise PosterityError(
                "aggregate= needs dates, and the times are numbers. Say how to read them with dates= (--dates): "
                "unix, excel or ymd."
            )
        if self.by_day:
            return times.dt.date()
        if dtype == pl.Date:
            raise PosterityError(
                f"freq={self.freq!r} needs times of day, and the rows have only dates. Give a longer one."
            )
        length = self.frequency.nanoseconds
        return (times.dt.replace_time_zone(None) if _HOUR % length else times).dt.truncate(f"{length}ns")

    def period(self, slots: pl.Expr) -> pl.Expr:
        """The label of each slot's period. Among weekdays, a weekend counts to its Friday."""
        months, days = self.frequency.months, self.frequency.days
        if not self.by_day:
            return slots
        if months == 0.5:
            return slots.dt.month_start() + pl.duration(days=15 * (slots.dt.day() > 15).cast(pl.Int8))
        if self.frequency.working:
            return slots - pl.duration(days=(slots.dt.weekday() - 5).clip(0))
        if self.week_end is not None:
            return slots + pl.duration(days=(self.week_end + 1 - slots.dt.weekday()) % 7)
        return slots.dt.truncate(
            f"{months:.0f}mo" if months else f"{days / 7:.0f}w" if days % 7 == 0 else f"{days:.0f}d"
        )

    def periods_of(self, slots: pl.Series) -> pl.Series:
        return slots.to_frame("slot").select(self.period(pl.col("slot")).alias(slots.name)).to_series()

    def days_of(self, day: date) -> pl.Series:
        """The days of the period that holds this one."""
        reach = timedelta(1.1 * self.frequency.days + 3)
        days = pl.date_range(day - reach, day + reach, eager=True)
        return days.filter(self.periods_of(days) == self.periods_of(pl.Series([day]))[0])

    def between(self, ends: pl.Series) -> pl.Series:
        """All the periods from the first of these to the last."""
        first: Any = ends[0]
        if (ends[-1] - first) / timedelta(self.frequency.days) > limits.STEPS:
            raise PosterityError(
                f"From {first} to {ends[-1]} there are over {limits.STEPS:,} periods, which is the limit. Mend a stray "
                "time, or give a coarser freq= (--freq)."
            )
        if self.by_day:
            return self.periods_of(pl.date_range(first, ends[-1], eager=True)).unique(maintain_order=True)
        column = pl.lit(ends)
        every = pl.datetime_range(column.first(), column.last(), f"{self.frequency.nanoseconds}ns")
        return pl.select(every.cast(ends.dtype)).to_series()
