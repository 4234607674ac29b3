"""Series as the filter reads them: on a grid of whole steps, free of units, under each transform."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posterity.distributions.mixture import transform, untransform
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import ends_of, mean_of, range_of
from posterity.statespace.filter import bridged, sharing_order
from posterity.statespace.system import SEEN, kinds_of

POWERS = np.array([1.0, 0.5, 0.0])
NUMBERS_AT_ONCE = 1_000_000  # in the filter's answer for one tile of series


@dataclass(frozen=True)
class History:
    """S series on a grid of G steps, in units of their mean size."""

    values: Floats  # (S, G), NaN in gaps
    allowed: Bools  # (S, 3): which powers each series can take
    jumps: Bools  # (S, G): where the level starts afresh

    @classmethod
    def of(cls, values: Floats, allowed: Bools, jumps: Bools) -> tuple[History, Floats]:
        """The history of `values`, and its unit (S,). A power that they cannot take is no longer `allowed`."""
        unit, least = mean_of(abs(values)), range_of(values)[0]
        unit[unit == 0] = 1
        allowed = allowed & np.stack([np.ones(len(unit), np.bool_), least >= 0, least > 0], axis=1)
        allowed[:, 0] |= ~allowed.any(axis=1)
        return cls(values / unit[:, None], allowed, jumps), unit

    def __len__(self) -> int:
        return len(self.values)

    def take(self, series: Ints) -> History:
        if len(series) == len(self) == 1:  # a long series is alone, and too large to copy for nothing
            return self
        return History(self.values[series], self.allowed[series], self.jumps[series])

    def transformed(self) -> Floats:
        """(S, 3, G): y, 2√y and log y, whose slopes are 1, 1/√y and 1/y. A power not allowed holds y."""
        y = self.values
        z = np.repeat(y[:, None], len(POWERS), axis=1)
        z[self.allowed[:, 1], 1] = 2 * np.sqrt(y[self.allowed[:, 1]])
        z[self.allowed[:, 2], 2] = np.log(y[self.allowed[:, 2]])
        return z

    def log_sizes(self) -> Floats:
        """(S, G): log y, for the transforms' Jacobians. A zero stands for anything under half the least sale."""
        least = np.min(self.values, axis=1, where=self.values > 0, initial=1, keepdims=True)
        logs: Floats = np.log(np.maximum(self.values, least / 8))
        return logs

    def counted(self) -> Bools:
        """(S, G): the values that have an error, which are all but those that set the level."""
        counted: Bools = kinds_of(self.values, self.jumps, flat=True) == SEEN
        return counted

    def tiles(self, ends: Ints, numbers: int) -> Iterator[Ints]:
        """The series a few at a time, so that they share gains. Each takes this many `numbers`."""
        order = sharing_order(bridged(kinds_of(self.values, self.jumps, flat=True), ends), ends)
        size = max(NUMBERS_AT_ONCE // numbers, 1)
        return (order[start : start + size] for start in range(0, len(order), size))

    def latest(self, count: int) -> tuple[History, Ints, Ints]:
        """The last `count` values of each series, moved to start at step 0. Also where they began, and now end."""
        known = ~np.isnan(self.values)
        starts, ends = known.argmax(axis=1), ends_of(self.values)
        if (ends - starts).max() > count:
            so_far = known.cumsum(axis=1)
            starts = (so_far > np.maximum(so_far[:, -1:] - count, 0)).argmax(axis=1)
        ends = ends - starts
        if not starts.any():
            return self, starts, ends
        steps = np.minimum(starts[:, None] + np.arange(ends.max()), known.shape[1] - 1)
        values = np.where(np.arange(ends.max()) < ends[:, None], np.take_along_axis(self.values, steps, 1), np.nan)
        return History(values, self.allowed, np.take_along_axis(self.jumps, steps, 1)), starts, ends


def to_z(y: Floats, power: float) -> Floats:
    """One of `History.transformed`. The root keeps a negative value's sign."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.copysign(2 * np.sqrt(abs(y)), y) if power == 0.5 else transform(y, power)


def from_z(z: Floats, power: float) -> Floats:
    """Its inverse, where the root ends at 0."""
    with np.errstate(over="ignore"):
        return untransform(z / 2 if power == 0.5 else z, power)
