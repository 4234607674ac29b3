"""The Kalman filter: what K candidate covariances say of S series, in time linear in their length.

A candidate is a state-space model of errors with unit scale. Its gains depend on where the gaps are but not on the
values, so series with the same gaps share them, and covariates go through the filter as y does.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posterity.core.compiled import Bools, Floats, Ints, kernel
from posterity.core.lanes import LANES, load, store
from posterity.core.precise import inlined
from posterity.core.riccati import Motion, advance, aligned, assign, follow, in_lanes, observe, set_gain

GAP, SEEN, RESTART = 0, 1, 2  # what a row is
SHARING = 96  # columns that share a pass: enough to hide the cost of the gains, few enough to stay in cache
NEVER: Bools = np.zeros((), np.bool_)


@dataclass(frozen=True)
class System:
    """K candidates. Row t is `loadings[t]` @ state + noise, for d linked states followed by r separate ones.

    The linked states move by `transition`. Each separate state is a stationary AR(1), or a constant at decay 1.
    """

    transition: Floats  # (K, d, d); entries that are zero in every candidate cost nothing
    shocks: Floats  # (K, d): the variance that each linked state gains at a step
    start: Floats  # (K, d, d): their covariance at row 0
    decay: Floats  # (K, r)
    variance: Floats  # (K, r)
    noise: Floats  # (K,): the variance of white noise, which may be 0
    loadings: Floats  # (T or more, d + r)
    flat: bool = False  # whether state 0 is a level, of loading 1, with a flat prior: the first value only sets it

    def __len__(self) -> int:
        return len(self.noise)

    def take(self, candidates: Ints) -> "System":
        """The system of some of these candidates."""
        own = (field.name for field in fields(self) if field.name not in ("loadings", "flat"))
        return replace(self, **{name: getattr(self, name)[candidates] for name in own})

    @cached_property
    def groups(self) -> list[tuple[Motion, Floats, Floats]]:
        """The motion, the first covariance and the noise of each eight candidates, as the kernels take them."""
        lead, size = self.shocks.shape[1], self.loadings.shape[1]
        rows, columns = np.nonzero(self.transition.any(axis=0))
        places = rows.astype(np.uint64), columns.astype(np.uint64)
        start = np.zeros((len(self), size, size))
        start[:, :lead, :lead] = self.start
        start[:, range(lead, size), range(lead, size)] = self.variance
        decay = np.hstack([np.ones_like(self.shocks), self.decay])
        shocks = np.hstack([self.shocks, self.variance * (1 - self.decay**2)])
        arrays = map(in_lanes, (self.transition[:, rows, columns], decay, shocks, start, self.noise))
        return [(Motion(*places, *moves), first, noise) for *moves, first, noise in zip(*arrays, strict=True)]


class Predictions(NamedTuple):
    """Each row given those before it. The last axis is padded to a multiple of eight with the last candidate."""

    means: Floats  # (S, C, T, K)
    variances: Floats  # (S, T, K): infinite until a flat level has been set


def predict(system: System, values: Floats, ends: Ints, horizon: int = 0, restarts: Bools = NEVER) -> Predictions:
    """Filter the C columns of each series of `values` (S, C, T), up to its row in `ends` (S,).

    A row is a gap where column 0 is NaN; elsewhere all columns must be known. The `horizon` rows from a series' end on
    are its forecast, and those after them are left undefined. Neighbours with the same gaps share their gains, so
    put series in `sharing_order` first. At the values that `restarts` (S, T) marks, a flat level is set afresh.
    """
    count, columns, rows = values.shape
    if len(system.loadings) < rows:
        raise IndexError(f"{len(system.loadings)} rows of loadings for {rows} rows of values")
    width, size = len(system.groups) * LANES, system.loadings.shape[1]
    means, variances = aligned(count, columns, rows, width), aligned(count, rows, width)
    values, loadings = (np.require(array, float, ["C", "W"]) for array in (values, system.loadings))
    ends = np.minimum(ends, rows).astype(np.int64)
    space = workspace(system, max(SHARING, columns))
    kinds, seen, spare = kinds_of(values[:, 0], restarts), np.empty(rows, np.int64), aligned(size, size, LANES)
    for group, (motion, start, noise) in enumerate(system.groups):
        model = (motion, start, noise, loadings, system.flat)
        _filter(*model, values, kinds, ends, horizon, group * LANES, means, variances, seen, spare, *space)
    return Predictions(means, variances)


def kinds_of(values: Floats, restarts: Bools) -> Ints:
    """GAP, SEEN or RESTART for each value."""
    return np.ascontiguousarray(~np.isnan(values) * (SEEN + restarts), np.int64)


def sharing_order(values: Floats, ends: Ints) -> Ints:
    """An order of the series of `values` (S, T) that puts those with the same gaps together, shortest first."""
    gaps = np.isnan(values) & (np.arange(values.shape[1]) < ends[:, None])
    if not gaps.any():
        return np.argsort(ends, kind="stable")
    patterns = np.packbits(gaps, axis=1)
    return np.lexsort((ends, np.ascontiguousarray(patterns).view(f"S{patterns.shape[1]}")[:, 0]))


def whiten(system: System, values: Floats) -> tuple[Floats, Floats]:
    """The columns of `values` (S, C, T) with each candidate's correlation removed, (S, K, C, T), and log|K| (S, K).

    A row with a NaN in any column is a gap. It comes back as zeros, as does the row that sets a flat level.
    """
    values = np.where(np.isnan(values).any(axis=1, keepdims=True), np.nan, values)
    means, variances = predict(system, values, np.full(len(values), values.shape[2]))
    variances = variances[..., : len(system)]
    counted = ~np.isnan(values[:, 0, :, None]) & (variances < np.inf)
    variances = np.where(counted, variances, 1)
    white = np.subtract(np.nan_to_num(values)[..., None], means, out=means)[..., : len(system)]
    white *= (counted / np.sqrt(variances))[:, None]
    return np.moveaxis(white, 3, 1), np.log(variances).cumsum(axis=1)[:, -1]


def simulate(system: System, history: Floats, candidates: Ints, shocks: Floats, restarts: Bools = NEVER) -> Floats:
    """(N, H): joint draws of the forecast errors of the H rows after `history` (T,), of which only the gaps matter.

    Draw i is of candidate `candidates[i]`, and is made from the standard normals `shocks[i]`.
    A flat level needs a value in the history.
    """
    rows, horizon = len(history), shocks.shape[1]
    if len(system.loadings) < rows + horizon:
        raise IndexError(f"{len(system.loadings)} rows of loadings for {rows + horizon} rows of values")
    seen = np.append(kinds_of(history, restarts), np.full(horizon, SEEN))
    loadings, draws = np.require(system.loadings, float, ["C", "W"]), np.empty(shocks.shape)
    for group, (motion, start, noise) in enumerate(system.groups):
        # Each lane takes its own candidate's draws, so the columns are as many as the likeliest one has.
        (chosen,) = np.nonzero(candidates // LANES == group)
        if chosen.size:
            lane = candidates[chosen] % LANES
            column = (lane[:, None] == np.arange(LANES)).cumsum(axis=0)[np.arange(len(lane)), lane] - 1
            paths = np.zeros((horizon, column.max() + 1, LANES))
            paths[:, column, lane] = shocks[chosen].T
            _simulate(motion, start, noise, loadings, system.flat, seen, paths, *workspace(system, paths.shape[1]))
            draws[chosen] = paths[:, column, lane].T
    return draws


def workspace(system: System, columns: int) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    """Room for a kernel's covariance, loading, cross, gain, work and states."""
    lead, size = system.shocks.shape[1], system.loadings.shape[1]
    loading, cross, gain = aligned(3, size + 1, LANES)
    matrix, work = aligned(size, size, LANES), aligned(3, lead, size, LANES)
    return matrix, loading, cross, gain, work, aligned(columns, size + 1, LANES)


@inlined
def _learn(
    covariance: Floats, cross: Floats, seen: bool, unset: bool, motion: Motion, gain: Floats, work: Floats
) -> None:
    """Set the gain of a row, and move the covariance on to the next."""
    set_gain(cross, seen and not unset, gain)
    if seen and unset:  # the level becomes this value less everything else in it
        for i in range(len(covariance)):
            store(covariance, (i, 0, 0), load(covariance, (i, 0, 0)) - load(cross, (i, 0)))
        rest = load(cross, (len(covariance), 0)) - load(cross, (0, 0))
        store(covariance, (0, 0, 0), load(covariance, (0, 0, 0)) + rest)
    advance(covariance, gain, cross, motion, work)
    if seen and unset:
        store(gain, (0, 0), 1.0)


@inlined
def _gather(kinds: Ints, ends: Ints, first: int, most: int, seen: Ints) -> tuple[int, int]:
    """Take up to `most` series from `first` on, while their gaps agree. Gives the next series, and the latest end."""
    last = 0
    for series in range(first, min(first + most, len(kinds))):
        for row in range(min(last, ends[series])):
            if seen[row] != kinds[series, row]:
                return series, last
        for row in range(last, ends[series]):
            seen[row] = kinds[series, row]
        last = max(last, ends[series])
    return min(first + most, len(kinds)), last


@kernel
def _filter(
    motion: Motion, start: Floats, noise: Floats, loadings: Floats, flat: bool,
    values: Floats, kinds: Ints, ends: Ints, horizon: int, lane: int, means: Floats, variances: Floats,
    seen: Ints, spare: Floats,
    covariance: Floats, loading: Floats, cross: Floats, gain: Floats, work: Floats, states: Floats,
) -> None:  # fmt: skip
    count, columns, rows = values.shape
    size, first = len(start), 0
    while first < count:
        after, last = _gather(kinds, ends, first, len(states) // columns, seen)
        assign(covariance, start)
        for c in range((after - first) * columns):
            for i in range(size + 1):
                store(states, (c, i, 0), 0.0)
        unset = flat
        for row in range(min(last + horizon, rows)):
            forecast = -1  # the series that already has the variances of a forecast from this row
            for series in range(first, after):
                if ends[series] == row:
                    if forecast < 0 < horizon:
                        assign(spare, covariance)
                    for later in range(row, min(row + horizon, rows)):
                        if forecast < 0:
                            observe(spare, loadings, later, noise, loading, cross)
                            _learn(spare, cross, later < row, unset, motion, gain, work)
                            store(variances, (series, later, lane), load(cross, (size, 0)) + (np.inf if unset else 0.0))
                        else:
                            store(variances, (series, later, lane), load(variances, (forecast, later, lane)))
                    forecast = series
            known = row < last and seen[row] != GAP
            unset = unset or (known and seen[row] == RESTART)
            if row < last:
                observe(covariance, loadings, row, noise, loading, cross)
                _learn(covariance, cross, known, unset, motion, gain, work)
            for series in range(first, after):
                if row < ends[series]:
                    store(variances, (series, row, lane), load(cross, (size, 0)) + (np.inf if unset else 0.0))
                for column in range(columns):
                    c = (series - first) * columns + column
                    mean = load(states, (c, size, 0))
                    store(means, (series, column, row, lane), mean)
                    if known and row < ends[series]:
                        store(states, (c, size, 0), values[series, column, row] - mean)
                    else:
                        store(states, (c, size, 0), 0.0)
            if last > 0:
                follow(states, (after - first) * columns, gain, motion, loadings, min(row + 1, rows - 1), work)
            unset = unset and not known
        first = after


@kernel
def _simulate(
    motion: Motion, start: Floats, noise: Floats, loadings: Floats, flat: bool, seen: Ints, paths: Floats,
    covariance: Floats, loading: Floats, cross: Floats, gain: Floats, work: Floats, states: Floats,
) -> None:  # fmt: skip
    """Turn the shocks in `paths` (H, columns, 8) into values, each a prediction from those before plus a surprise."""
    size, origin, unset = len(start), len(seen) - len(paths), flat
    assign(covariance, start)
    for c in range(len(states)):
        for i in range(size + 1):
            store(states, (c, i, 0), 0.0)
    for row in range(len(seen)):
        observe(covariance, loadings, row, noise, loading, cross)
        _learn(covariance, cross, seen[row] != GAP, unset or seen[row] == RESTART, motion, gain, work)
        unset = unset and seen[row] == GAP
        if row >= origin:
            for lane in range(LANES):
                cross[size, lane] = np.sqrt(cross[size, lane])
            for c in range(len(states)):
                surprise = load(paths, (row - origin, c, 0)) * load(cross, (size, 0))
                store(paths, (row - origin, c, 0), load(states, (c, size, 0)) + surprise)
                store(states, (c, size, 0), surprise)
            follow(states, len(states), gain, motion, loadings, min(row + 1, len(seen) - 1), work)
