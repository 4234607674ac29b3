"""The calendar of a column of dates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from posterity.calendars.calendar import Calendar, count_between, days_in
from posterity.calendars.grids import Even, Grid, Months, Opening, month_of, month_start
from posterity.calendars.lookup import by_table
from posterity.calendars.parsing import parse_when
from posterity.calendars.text.descriptions import duration
from posterity.calendars.timeline import Timeline
from posterity.runtime.compiled import Bools, Floats, Ints

MOST_GRIDS = 32  # a power of two, so that anchors add to steps exactly
_GRIDS: dict[str, type[Grid]] = {kind.__name__: kind for kind in (Even, Opening, Months)}


@dataclass(frozen=True, kw_only=True)
class DateCalendar(Calendar):
    """Dates on a grid. If not regular, they lie anywhere along an even one."""

    timeline: Timeline
    grids: tuple[Grid, ...]  # the first is that of most series; the rest label the same periods in other ways
    on_clock: bool = True  # whether the grids follow the local clock, or elapsed time
    tolerance: int = 0  # how far a time may be from its label
    takes_any_time: bool = False  # whether a time further off is read as the step that it falls in
    resolution: int = 1  # the ticks to which times on no grid are rounded

    @property
    def grid(self) -> Grid:
        return self.grids[0]

    def locate(self, times: pl.Series) -> Floats:
        return by_table(self._locate, self.timeline.ticks(times))

    def anchors(self, times: pl.Series, offsets: Ints) -> Floats:
        if len(self.grids) == 1:
            return super().anchors(times, offsets)
        ticks = self._grid_ticks(self.timeline.ticks(times))
        hits = [np.append(0, np.cumsum(grid.label(grid.nearest(ticks)) == ticks))[offsets] for grid in self.grids]
        anchors: Floats = np.diff(hits).argmax(axis=0) / MOST_GRIDS
        return anchors

    def times(self, steps: Floats) -> pl.Series:
        unknown = np.isnan(steps).ravel()
        if unknown.any():
            return self.times(np.where(unknown, 0, np.ravel(steps))).scatter(np.flatnonzero(unknown), None)
        return self.timeline.series(self._each(steps, self._elapsed).ravel())

    def period(self, unit: str) -> float | None:
        return self.grid.steps_in(days_in(unit))

    def clock_shift(self, steps: Floats) -> Floats | None:
        if self.on_clock or self.grid.length >= self.timeline.day:
            return None
        return self._each(steps, lambda grid, at: (self._local(grid, at) - self._ticks(grid, at)) / grid.length)

    def month_phase(self, steps: Floats) -> Floats:
        def phase(grid: Grid, at: Floats) -> Floats:
            ticks = self._local(grid, at)
            months = month_of(ticks // self.timeline.day)
            start, stop = month_start(months), month_start(months + 1)
            return (ticks / self.timeline.day - start) / (stop - start)

        return self._each(steps, phase)

    def span(self, when: object) -> tuple[float, float]:
        start, length = parse_when(when)
        ticks = np.array([self._tick(start), self._tick(start + length)])
        if not self.regular:
            ticks[1] = max(ticks[1], ticks[0] + 1)
            first, stop = self._elapsed_steps(ticks).tolist()
            return first, max(stop, math.nextafter(first, math.inf))
        if length / timedelta(days=1) * self.timeline.day < 0.9 * self.grid.length:
            early = self.tolerance if self.grid.length < self.timeline.day else 0
            step = self.grid.containing(ticks[:1] + early)
            return float(step[0] + (self.grid.end(step)[0] <= ticks[0])), float(step[0] + 1)
        steps = self.grid.nearest(ticks)
        first, stop = (steps + (self.grid.label(steps) < ticks)).tolist()
        return float(first), float(stop)

    def day_counts(self, days: Sequence[date], steps: Floats) -> Floats:
        day = self.timeline.day

        def count(grid: Grid, at: Floats) -> Floats:
            if grid.length <= day or not self.regular:
                first = self._local(grid, at) // day
                return count_between(days, first, first + 1)
            whole = at.astype(np.int64)
            return count_between(days, grid.begin(whole) // day, grid.end(whole) // day)

        return self._each(steps, count)

    def groups(self, steps: Floats, unit: str) -> Ints:
        self._check_holds_steps(unit)

        def group(grid: Grid, at: Floats) -> Ints:
            if unit == "hour":
                return self._local(grid, at) // (self.timeline.day // 24)
            days = self._local(grid, at) // self.timeline.day
            if unit in ("day", "week"):
                return days if unit == "day" else (days - grid.week_start) // 7
            return month_of(days) // round(days_in(unit) / days_in("month"))

        return self._each(steps, group)

    def is_repeated_hour(self, times: pl.Series) -> Bools:
        if self.timeline.zone is not None or self.grid.length > self.timeline.day / 24:
            return super().is_repeated_hour(times)
        distinct, places = np.unique(self.timeline.ticks(times), return_inverse=True)
        return self.timeline.comes_twice(distinct)[places]

    def to_json(self) -> dict[str, Any]:
        grids = [{"kind": type(grid).__name__, **asdict(grid)} for grid in self.grids]
        return {"kind": "dates", **super().to_json(), "grids": grids}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> DateCalendar:
        grids = tuple(_GRIDS[grid["kind"]](**without_kind(grid)) for grid in fields["grids"])
        return cls(**without_kind(fields | {"timeline": Timeline(**fields["timeline"]), "grids": grids}))

    def __str__(self) -> str:
        if self.regular:
            return str(self.grid)
        return f"irregular, about every {duration(round(self.grid.length), self.timeline.day).removeprefix('1 ')}"

    def _grid_ticks(self, elapsed: Ints) -> Ints:
        return self.timeline.local(elapsed) if self.on_clock else elapsed

    def _tick(self, moment: datetime) -> int:
        """A moment on the grids' own scale. One with a zone is converted, if the data has a zone too."""
        is_instant = moment.tzinfo is not None and self.timeline.zone is not None
        tick = self.timeline.tick_of((moment.astimezone(UTC) if is_instant else moment).replace(tzinfo=None))
        ticks = np.array([min(max(tick, -(9 * 10**18)), 9 * 10**18)])
        if is_instant:
            return int(self._grid_ticks(ticks)[0])
        return int((ticks if self.on_clock else self.timeline.elapsed(ticks))[0])

    def _locate(self, elapsed: Ints) -> Floats:
        ticks = self._grid_ticks(elapsed)
        if not self.regular:
            return self._elapsed_steps(ticks)
        # A time right on any series' grid is that step, before one that is only near the main grid.
        tries = [(grid, 0) for grid in self.grids if len(self.grids) > 1] + [(self.grid, self.tolerance)]
        steps = _steps_on(*tries[0], ticks)
        for grid, tolerance in tries[1:]:
            off = np.isnan(steps)
            steps[off] = _steps_on(grid, tolerance, ticks[off])
        if self.takes_any_time and (off := np.isnan(steps)).any():
            within = self.grid.containing(ticks[off])
            steps[off] = np.where(ticks[off] < self.grid.end(within), within, np.nan)
        return steps

    def _elapsed_steps(self, ticks: Ints) -> Floats:
        return (ticks - self.grid.label(np.zeros(1, dtype=np.int64))) / self.grid.length

    def _each[Value: np.generic](
        self, steps: Floats, value: Callable[[Grid, Floats], NDArray[Value]]
    ) -> NDArray[Value]:
        """`value(grid, steps)`, each step on the grid that its anchor names, and each distinct step only once."""
        flat = np.asarray(steps, dtype=np.float64).ravel()
        count = len(self.grids)
        if not self.regular:
            values = value(self.grid, flat)
        elif count == 1:
            values = by_table(lambda at: value(self.grid, at.astype(np.float64)), np.floor(flat).astype(np.int64))
        else:
            whole = np.floor(flat)
            anchors = np.minimum((flat - whole) * MOST_GRIDS, count - 1).astype(np.int64)
            distinct, places = np.unique(whole, return_inverse=True)
            values = np.array([value(grid, distinct) for grid in self.grids])[anchors, places]
        return values.reshape(np.shape(steps))

    def _ticks(self, grid: Grid, steps: Floats) -> Ints:
        origin = grid.label(np.zeros(1, dtype=np.int64))
        if len(steps):
            length = 7 * grid.day / (grid.steps_in(7) or 1)
            self.timeline.check_holds(origin + np.array([steps.min() + 1, steps.max() + 0.5], float) * length)
        if self.regular:
            return grid.label(steps.astype(np.int64))
        return origin + np.rint(steps * (grid.length / self.resolution)).astype(np.int64) * self.resolution

    def _elapsed(self, grid: Grid, steps: Floats) -> Ints:
        ticks = self._ticks(grid, steps)
        return self.timeline.elapsed(ticks) if self.on_clock else ticks

    def _local(self, grid: Grid, steps: Floats) -> Ints:
        ticks = self._ticks(grid, steps)
        return ticks if self.on_clock else self.timeline.local(ticks)


def _steps_on(grid: Grid, tolerance: int, ticks: Ints) -> Floats:
    steps = grid.nearest(ticks)
    return np.where(np.abs(grid.label(steps) - ticks) <= tolerance, steps, np.nan)


def without_kind(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON's fields as a frozen class takes them."""

    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value

    return {name: frozen(value) for name, value in fields.items() if name != "kind"}
