"""The steps that the Kalman filter and smoother are made of, for eight candidate models at once.

Every array ends in an axis of eight lanes, one a candidate. Of a symmetric matrix only the lower triangle is kept.
"""

from typing import NamedTuple

import numpy as np

from posterity.core.compiled import Floats, Ints, kernel
from posterity.core.lanes import LANES, fused, load, spread, store


class Motion(NamedTuple):
    """How m states move from one row to the next: the first d by a sparse matrix, and each of the rest alone."""

    pointers: Ints  # (d + 1,): row i of the matrix is entries pointers[i] to pointers[i + 1]
    columns: Ints  # (entries,)
    entries: Floats  # (entries, 8)
    decay: Floats  # (m, 8), of which the first d are unused
    shocks: Floats  # (m, 8): the variance that each state gains


def aligned(*shape: int) -> Floats:
    """An empty array that starts on a cache line, so that no eight lanes straddle two."""
    size = int(np.prod(shape))
    spare = np.empty(size + LANES)
    skip = -spare.ctypes.data % 64 // 8
    return spare[skip : skip + size].reshape(shape)


def in_lanes(values: Floats) -> Floats:
    """(K, ...) as (groups, ..., 8). The last candidate fills the last group."""
    groups = -(-len(values) // LANES)
    picked = values[np.minimum(np.arange(groups * LANES), len(values) - 1)]
    lanes = aligned(groups, *values.shape[1:], LANES)
    lanes[...] = np.moveaxis(picked.reshape(groups, LANES, *values.shape[1:]), 1, -1)
    return lanes


@kernel
def assign(target: Floats, source: Floats) -> None:
    """Copy a symmetric matrix."""
    for i in range(len(source)):
        for j in range(i + 1):
            store(target, (i, j, 0), load(source, (i, j, 0)))


@kernel
def multiply(matrix: Floats, vector: Floats, product: Floats) -> None:
    """Set `product` (m + 1, 8) to matrix @ vector, followed by vector @ matrix @ vector."""
    size = len(matrix)
    for i in range(size):
        here = load(vector, (i, 0))
        total, other = load(matrix, (i, i, 0)) * here, spread(0.0)  # two sums, so that neither waits for the other
        for j in range(i):
            entry = load(matrix, (i, j, 0))
            total, other = other, fused(entry, load(vector, (j, 0)), total)
            store(product, (j, 0), fused(entry, here, load(product, (j, 0))))
        store(product, (i, 0), total + other)
    total = spread(0.0)
    for i in range(size):
        total = fused(load(product, (i, 0)), load(vector, (i, 0)), total)
    store(product, (size, 0), total)


@kernel
def observe(covariance: Floats, loadings: Floats, row: int, noise: Floats, loading: Floats, cross: Floats) -> None:
    """Set `loading` to the row's, and `cross` to each state's covariance with its value, then that value's variance."""
    size = len(covariance)
    for i in range(size):
        store(loading, (i, 0), loadings[row, i])
    multiply(covariance, loading, cross)
    store(cross, (size, 0), load(cross, (size, 0)) + load(noise, (0,)))


@kernel
def set_gain(cross: Floats, seen: bool, gain: Floats) -> None:
    """Set `gain` (m + 1, 8) to how far each state follows a surprise, then the surprise's precision."""
    size = len(cross) - 1
    for lane in range(LANES):
        gain[size, lane] = 1 / cross[size, lane] if seen else 0.0
    for i in range(size):
        store(gain, (i, 0), load(cross, (i, 0)) * load(gain, (size, 0)))


@kernel
def advance(covariance: Floats, gain: Floats, cross: Floats, motion: Motion, work: Floats) -> None:
    """Take gain × cross from the covariance, and move it on a row. `work` is (2, m, d, 8)."""
    pointers, columns, entries, decay, shocks = motion
    lead = len(pointers) - 1
    for i in range(len(covariance)):
        minus_gain, kept = -load(gain, (i, 0)), load(decay, (i, 0))
        for j in range(min(i + 1, lead)):
            entry = fused(minus_gain, load(cross, (j, 0)), load(covariance, (i, j, 0)))
            store(work, (0, i, j, 0), entry)
            if i < lead:
                store(work, (0, j, i, 0), entry)
        for j in range(lead, i + 1):
            entry = fused(minus_gain, load(cross, (j, 0)), load(covariance, (i, j, 0)))
            store(covariance, (i, j, 0), entry * (kept * load(decay, (j, 0))))
    for j in range(lead):
        for i in range(len(covariance)):
            total = spread(0.0)
            for n in range(pointers[j], pointers[j + 1]):
                total = fused(load(entries, (n, 0)), load(work, (0, i, columns[n], 0)), total)
            if i < lead:
                store(work, (1, i, j, 0), total)
            else:
                store(covariance, (i, j, 0), total * load(decay, (i, 0)))
        for i in range(j, lead):
            total = spread(0.0)
            for n in range(pointers[i], pointers[i + 1]):
                total = fused(load(entries, (n, 0)), load(work, (1, columns[n], j, 0)), total)
            store(covariance, (i, j, 0), total)
    for i in range(len(covariance)):
        store(covariance, (i, i, 0), load(covariance, (i, i, 0)) + load(shocks, (i, 0)))


@kernel
def follow(states: Floats, count: int, gain: Floats, motion: Motion, loadings: Floats, row: int, work: Floats) -> None:
    """Let the first `count` of `states` (any, m + 1, 8) follow their surprises, and move them on to `row`.

    A state's last entry is its surprise on the way in, and its prediction of the row on the way out.
    """
    pointers, columns, entries, decay, _ = motion
    lead, size = len(pointers) - 1, len(decay)
    for c in range(count):
        surprise = load(states, (c, size, 0))
        total, other = spread(0.0), spread(0.0)
        for i in range(lead):
            store(work, (0, 0, i, 0), fused(load(gain, (i, 0)), surprise, load(states, (c, i, 0))))
        for i in range(lead):
            state = spread(0.0)
            for n in range(pointers[i], pointers[i + 1]):
                state = fused(load(entries, (n, 0)), load(work, (0, 0, columns[n], 0)), state)
            store(states, (c, i, 0), state)
            total = fused(state, loadings[row, i], total)
        for i in range(lead, size):
            state = fused(load(gain, (i, 0)), surprise, load(states, (c, i, 0))) * load(decay, (i, 0))
            store(states, (c, i, 0), state)
            total, other = other, fused(state, loadings[row, i], total)
        store(states, (c, size, 0), total + other)
