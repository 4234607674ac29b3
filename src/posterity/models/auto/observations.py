"""Series as auto() reads them: on a grid of whole steps of the local clock, with the dates of those steps."""

from dataclasses import dataclass, replace

import numpy as np

from posterity.runtime.compiled import Floats, Ints
from posterity.runtime.gapped import ends_of, on_grid


@dataclass(frozen=True)
class Observations:
    """S series on a grid of G steps, which reaches as far into the future as their block does."""

    values: Floats  # (S, G), NaN in gaps, wherever a column is, and after the history
    columns: Floats  # (S, p, G)
    steps: Ints  # (S, T): each row's step. It is negative for a row from before the grid
    lengths: Ints  # (S,): the rows of the histories
    first: Ints  # (S,): the number of step 0. Where there is a `day`, it counts from the start of a Monday
    day: int | None = None  # the steps in each day, if every day of the week has that many
    dates: Ints | None = None  # (S, G): each step's day since 1970, on a calendar of days or coarser steps
    stride: int = 1  # how many of the calendar's steps make one
    launches: Ints | None = None  # (S,): the steps of zeros before a launch, on the block's whole grid

    def __len__(self) -> int:
        return len(self.values)

    @property
    def clock(self) -> Ints:
        """(S, G): the number of each step, in the calendar's own."""
        return self.first[:, None] + self.stride * np.arange(self.values.shape[1]) + self.stride // 2

    @property
    def days(self) -> Ints | None:
        """(S, G): each step's day since 1970, where that is known."""
        return self.clock // self.day - 3 if self.day else self.dates

    def targets(self, horizon: int) -> Ints:
        """(S, horizon): the steps of the forecast."""
        return np.take_along_axis(self.steps, self.lengths[:, None] + np.arange(horizon), axis=1)

    def take(self, series: Ints) -> Observations:
        if len(series) == len(self):  # they are in order, and may be too large to copy for nothing
            return self
        own = {name: getattr(self, name)[series] for name in ("values", "columns", "steps", "lengths", "first")}
        some = {name: each[series] for name in ("dates", "launches") if (each := getattr(self, name)) is not None}
        return replace(self, **own, **some)

    def latest(self, count: int) -> Observations:
        """Each series from at most `count` steps before its last value."""
        starts, size = np.maximum(ends_of(self.values) - count, 0), self.values.shape[1]
        if not starts.any():
            return self
        width, step = size - starts.min(), np.arange(size - starts.min()) + starts[:, None]

        def cut(array: Floats) -> Floats:
            if np.ptp(starts) == 0:
                return array[..., -width:]
            return np.take_along_axis(array, np.minimum(step, size - 1)[:, *[None] * (array.ndim - 2)], axis=-1)

        return replace(
            self,
            values=np.where(step < size, cut(self.values), np.nan),
            columns=cut(self.columns),
            steps=self.steps - starts[:, None],
            first=self.first + self.stride * starts,
            dates=None if self.dates is None else cut(self.dates),  # type: ignore[arg-type]
        )

    def coarsened(self, size: int) -> Observations:
        """The means of runs of `size` steps, which keep to the clock. Its rows are no longer the block's."""
        if size == 1:
            return self
        skipped = self.first // self.stride % size
        places = (skipped[:, None] + np.arange(self.values.shape[1])) // size
        known = ~np.isnan(self.values)
        values = on_grid(self.values, places, known)
        columns = np.empty((*self.columns.shape[:2], values.shape[1]))
        for j in range(columns.shape[1]):
            columns[:, j] = on_grid(self.columns[:, j], places, known)
        first, stride = self.first - skipped * self.stride, self.stride * size
        return Observations(values, columns, places, self.lengths, first, self.day, None, stride)
