"""Series of similar length side by side: the unit of work."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from posterity.calendars import Calendar
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.text import time_text

Labels = NDArray[np.object_]  # of text


@dataclass(frozen=True)
class Block:
    """S series over T rows, each starting at row 0. On a regular calendar a row is a step, gaps included.

    Series s has `lengths[s]` rows of history, and its forecast starts at the row after. A block made for a forecast
    reaches the horizon past its longest series, and its covariates hold the future too.
    """

    calendar: Calendar
    first: Floats  # (S,) the calendar step of each series' row 0
    lengths: Ints  # (S,)
    t: Floats  # (1 or S, T): 1, 2, 3, … on a regular calendar, and elapsed time in steps, from 1, on any other
    values: Floats  # (S, T), NaN in gaps and after the history
    covariates: Mapping[str, Floats] = field(default_factory=dict)  # (S, T) each, NaN where unknown
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of text covariates, which hold their codes
    groups: Labels | None = None  # (S,): each series' group under share=, or "" for one that is in none
    faulty: Bools | None = None  # (S,): the series whose rows could not be used, which unlike new ones get no forecast

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def horizon(self) -> int:
        """How far the rows reach past the longest history."""
        return int(self.values.shape[1] - self.lengths.max())

    @property
    def is_new(self) -> Bools:
        """(S,): which series have no value yet, and no fault."""
        is_empty = np.asarray(np.isnan(self.values).all(axis=1))
        return is_empty if self.faulty is None else is_empty & ~self.faulty

    @property
    def steps(self) -> Floats:
        """(1 or S, T): each row's step on the calendar."""
        aligned = (self.first == self.first[0]).all()
        return (self.first[:1] if aligned else self.first)[:, None] + (self.t - 1)

    @property
    def clock(self) -> Floats:
        """(1 or S, T): t as the local clock counts it, which seasons follow across a clock change."""
        if (at_first := self.calendar.clock_shift(self.first[:, None])) is None:
            return self.t
        shift: Floats = np.asarray(self.calendar.clock_shift(self.steps))
        return self.t + (shift - at_first[: len(shift)])

    def take(self, series: Ints) -> Block:
        """The block of some of these series. One may be taken more than once."""
        return replace(
            self,
            first=self.first[series],
            lengths=self.lengths[series],
            t=self.t if len(self.t) == 1 else self.t[series],
            values=self.values[series],
            covariates={name: column[series] for name, column in self.covariates.items()},
            groups=None if self.groups is None else self.groups[series],
            faulty=None if self.faulty is None else self.faulty[series],
        )

    def head(self, lengths: Ints) -> Block:
        """The block of each series' first `lengths` (S,) rows."""
        size = max(int(lengths.max()), 1)
        values = np.where(np.arange(size) < lengths[:, None], self.values[:, :size], np.nan)
        covariates = {name: column[:, :size].copy() for name, column in self.covariates.items()}
        return replace(self, lengths=np.maximum(lengths, 1), t=self.t[:, :size], values=values, covariates=covariates)

    def times_text(self, series: int, rows: Ints) -> list[str]:
        """The times of some rows of one series, for a sentence."""
        steps = self.take(np.array([series])).steps[0, rows]
        return [time_text(time) for time in self.calendar.times(steps)]

    def ahead(self, horizon: int) -> Ints:
        """(S, horizon): the rows of each series' forecast."""
        return self.lengths[:, None] + np.arange(horizon)

    def steps_at(self, rows: Ints) -> Floats:
        """(S, n): the calendar steps of some rows (S, n) of each series."""
        t = self.t[0][rows] if len(self.t) == 1 else np.take_along_axis(self.t, rows, axis=1)
        return np.asarray(self.first[:, None] + (t - 1))
