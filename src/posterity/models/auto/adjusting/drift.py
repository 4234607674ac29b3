"""A steady drift, as of a disk that fills or of a count that doubles.

The structural priors of days and hours expect trends to fade, and those of coarser data expect growth to slow. Where a
history's stretches all move by about the same amount, or the same factor, that is taken out and carried on as it is.
"""

from typing import NamedTuple

import numpy as np

from posterity.models.auto.seasons import Shape
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import deviation_of, ends_of, mean_of

_STRETCHES = 9
_LONGEST = 12  # days in a stretch of daily or finer data
# The mean change between stretches, over its standard deviation, from which a drift counts and from which it counts in
# full. A random walk's is within 1 of 0 nineteen times in twenty.
_STEADY = {"daily": (1.3, 2.3), "hourly": (1.3, 2.3)}
_EXACT = (10.0, 20.0)
_STILL_MOVING = (0.2, 0.5)  # the same for the last two changes, as a share of the mean one


class Drift(NamedTuple):
    """Of N series, by the step: (N,) each, and mostly 0."""

    slope: Floats
    growth: Floats  # of the log
    doubt: Floats  # the standard deviation of the one that is not 0, as a share of it

    def removed(self, values: Floats) -> Floats:
        """`values` (N, G) as they would be at the level on which they end."""
        if not len(some := np.flatnonzero(self.doubt)):
            return values
        values, ages = values.copy(), np.maximum(ends_of(values[some])[:, None] - 1 - np.arange(values.shape[1]), 0)
        values[some] = (
            values[some] * np.exp(np.minimum(self.growth[some, None] * ages, 200)) + self.slope[some, None] * ages
        )
        return values

    def added(self, values: Floats, leads: Floats) -> Floats:
        """`values` (N, H, K) after so many steps of drift (N, H, K or 1)."""
        growth = np.minimum(self.growth[:, None, None] * leads, 200)
        return np.asarray(values * np.exp(growth) + self.slope[:, None, None] * leads)


def drift_of(values: Floats, shape: Shape, may_grow: Bools) -> Drift:
    """That of `values` (N, G), whose stretches hold whole cycles of the seasons that are short enough."""
    drift, ends = Drift(*np.zeros((3, len(values)))), ends_of(values)
    changes = np.diff(np.take_along_axis(values, np.maximum(ends[:, None] - np.arange(6, 0, -1), 0), axis=1))
    with np.errstate(invalid="ignore", divide="ignore"):  # exact growth makes each change the same multiple of the last
        may_be_exact = np.ptp(changes[:, 1:] / changes[:, :-1], axis=1) < 0.5
    if len(some := np.flatnonzero(may_be_exact | (shape.family in _STEADY))):
        drift.slope[some], drift.growth[some], drift.doubt[some] = _drift(
            values[some], ends[some], shape, may_grow[some]
        )
    return drift


def _drift(values: Floats, ends: Ints, shape: Shape, may_grow: Bools) -> Drift:
    sizes = np.maximum((ends - np.isnan(values).argmin(axis=1)) // _STRETCHES, 1)
    if shape.family in _STEADY:
        sizes = np.minimum(sizes, _LONGEST * shape.day + 2)
    for period in (int(period) for period in shape.periods if period % 1 == 0):
        sizes = np.where(sizes >= period, sizes // period * period, sizes)
    edges: Ints = ends[:, None] - np.outer(sizes, np.arange(_STRETCHES, -1, -1))
    means = _means_between(values, edges)
    with np.errstate(invalid="ignore", divide="ignore"):
        changes = np.diff([means, np.log(np.where(may_grow[:, None] * means > 0, means, np.nan))])
        size, spread = mean_of(changes), 1.07 * deviation_of(changes)
        steadiness = np.nan_to_num(abs(size) / (spread + 1e-9 * abs(size))) * (
            np.isfinite(changes).sum(axis=2) >= _STRETCHES - 2
        )
    # Growth by a factor is the bolder claim, so it must be exact, and plainly steadier than growth by an amount.
    beliefs = np.array([_ramp(steadiness[0], *_STEADY.get(shape.family, _EXACT)), _ramp(steadiness[1], *_EXACT)])
    beliefs[1] *= _ramp(steadiness[1] / (steadiness[0] + 1e-9), 2, 4)
    beliefs[0] *= (1 - beliefs[1]) * _share(mean_of(changes[0, :, -2:]), size[0], *_STILL_MOVING)
    if shape.family in _STEADY and shape.year < np.inf:
        # The flank of a season moved the same way a year ago, and a whole year has not moved at its pace.
        before = _means_between(values, edges - (year := round(shape.year)))
        repeats = _share(mean_of(np.diff(before)), size[0], 0.3, 0.6)
        yearly = mean_of(means - before) * sizes / year
        beliefs[0] *= 1 - repeats * _share(abs(yearly - size[0]), abs(size[0]), 0.2, 0.5)
    doubt = beliefs.any(axis=0) * (0.02 + 0.5 / np.maximum(steadiness.max(axis=0), 1))
    slope, growth = beliefs * size / sizes
    return Drift(slope, growth, doubt)


def _means_between(values: Floats, edges: Ints) -> Floats:
    """(N, n): of the stretches between these `edges` (N, n + 1). NaN for one that is mostly gaps."""
    sums, counts = (
        np.diff(np.take_along_axis(np.pad(each.cumsum(axis=1), ((0, 0), (1, 0))), np.maximum(edges, 0), axis=1))
        for each in (np.nan_to_num(values), ~np.isnan(values))
    )
    return np.where(counts > np.diff(edges) / 2, sums / np.maximum(counts, 1), np.nan)


def _share(part: Floats, whole: Floats, start: float, stop: float) -> Floats:
    return _ramp(np.divide(part, whole, out=np.zeros(len(part)), where=whole != 0), start, stop)


def _ramp(x: Floats, start: float, stop: float) -> Floats:
    return np.asarray(np.clip((x - start) / (stop - start), 0, 1))
