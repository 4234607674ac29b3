"""The steps that the Kalman filter and smoother are made of, for eight candidate models at once.

Every array ends in an axis of eight lanes, one a candidate. Of a symmetric matrix only the lower triangle is kept.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from posterity.core.compiled import Floats
from posterity.core.lanes import LANES, fused, load, spread, store
from posterity.core.precise import inlined


class Motion(NamedTuple):
    """How m states move from one row to the next: the first d by a sparse matrix, and each of the rest alone."""

    rows: NDArray[np.uint64]  # (entries,), in order; unsigned, so that no index is checked for a sign
    columns: NDArray[np.uint64]
    entries: Floats  # (entries, 8)
    decay: Floats  # (m, 8), of which the first d are 1
    shocks: Floats  # (m, 8): the variance that each state gains


def aligned(*shape: int) -> Floats:
    """An array of zeros that starts on a cache line, so that no eight lanes straddle two."""
    size = math.prod(shape)
    spare = np.zeros(size + LANES)
    skip = -spare.ctypes.data % 64 // 8
    return spare[skip : skip + size].reshape(shape)


def in_lanes(values: Floats) -> Floats:
    """(K, ...) as (groups, ..., 8). The last candidate fills the last group."""
    groups = -(-len(values) // LANES)
    picked = values[np.minimum(np.arange(groups * LANES), len(values) - 1)]
    lanes = aligned(groups, *values.shape[1:], LANES)
    lanes[...] = np.moveaxis(picked.reshape(groups, LANES, *values.shape[1:]), 1, -1)
    return lanes


@inlined
def assign(target: Floats, source: Floats) -> None:
    """Copy a symmetric matrix."""
    for i in range(len(source)):
        for j in range(i + 1):
            store(target, (i, j, 0), load(source, (i, j, 0)))


@inlined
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


@inlined
def observe(covariance: Floats, loadings: Floats, row: int, noise: Floats, loading: Floats, cross: Floats) -> None:
    """Set `loading` to the row's, and `cross` to each state's covariance with its value, then that value's variance."""
    size = len(covariance)
    for i in range(size):
        store(loading, (i, 0), loadings[row, i])
    multiply(covariance, loading, cross)
    store(cross, (size, 0), load(cross, (size, 0)) + load(noise, (0,)))


@inlined
def set_gain(cross: Floats, seen: bool, gain: Floats) -> None:
    """Set `gain` (m + 1, 8) to how far each state follows a surprise, then the surprise's precision."""
    size = len(cross) - 1
    for lane in range(LANES):
        gain[size, lane] = 1 / cross[size, lane] if seen else 0.0
    for i in range(size):
        store(gain, (i, 0), load(cross, (i, 0)) * load(gain, (size, 0)))


@inlined
def advance(covariance: Floats, gain: Floats, cross: Floats, motion: Motion, work: Floats) -> None:
    """Take gain × cross from the covariance, and move it on a row. `work` is (3, d, m, 8)."""
    size, lead = len(covariance), work.shape[1]
    for i in range(lead, size):
        kept = load(motion.decay, (i, 0))
        minus_gain = -load(gain, (i, 0))
        for j in range(lead, i + 1):
            entry = fused(minus_gain, load(cross, (j, 0)), load(covariance, (i, j, 0)))
            store(covariance, (i, j, 0), entry * (kept * load(motion.decay, (j, 0))))
    for j in range(lead):
        minus_cross = -load(cross, (j, 0))
        for i in range(size):
            entry = load(covariance, (max(i, j), min(i, j), 0))
            store(work, (0, j, i, 0), fused(minus_cross, load(gain, (i, 0)), entry) * load(motion.decay, (i, 0)))
            store(work, (1, j, i, 0), 0.0)
    for n in range(len(motion.rows)):
        entry, j, source = load(motion.entries, (n, 0)), motion.rows[n], motion.columns[n]
        for i in range(size):
            store(work, (1, j, i, 0), fused(entry, load(work, (0, source, i, 0)), load(work, (1, j, i, 0))))
    for j in range(lead):
        for i in range(lead):
            store(covariance, (i, j, 0), 0.0)
        for i in range(lead, size):
            store(covariance, (i, j, 0), load(work, (1, j, i, 0)))
        for n in range(len(motion.rows)):
            i, moved = motion.rows[n], load(work, (1, j, motion.columns[n], 0))
            store(covariance, (i, j, 0), fused(load(motion.entries, (n, 0)), moved, load(covariance, (i, j, 0))))
    for i in range(size):
        store(covariance, (i, i, 0), load(covariance, (i, i, 0)) + load(motion.shocks, (i, 0)))


@inlined
def follow(states: Floats, gain: Floats, motion: Motion, loadings: Floats, row: int, work: Floats) -> None:
    """Let each of `states` (any, m + 1, 8) follow its surprise, and move them on to `row`.

    A state's last entry is its surprise on the way in, and its prediction of the row on the way out.
    """
    count, size, lead = len(states), len(motion.decay), work.shape[1]
    for a in range(0, count, 3):  # three at a time share their loads, and the cost of such short loops
        b, c, n = min(a + 1, count - 1), min(a + 2, count - 1), 0
        surprises = load(states, (a, size, 0)), load(states, (b, size, 0)), load(states, (c, size, 0))
        for i in range(lead):
            share = load(gain, (i, 0))
            store(work, (0, 0, i, 0), fused(share, surprises[0], load(states, (a, i, 0))))
            store(work, (1, 0, i, 0), fused(share, surprises[1], load(states, (b, i, 0))))
            store(work, (2, 0, i, 0), fused(share, surprises[2], load(states, (c, i, 0))))
        mean_a = mean_b = mean_c = spread(0.0)
        for i in range(size):
            if i < lead:
                state_a = state_b = state_c = spread(0.0)
                while n < len(motion.rows) and motion.rows[n] == i:
                    entry, j = load(motion.entries, (n, 0)), motion.columns[n]
                    state_a = fused(entry, load(work, (0, 0, j, 0)), state_a)
                    state_b = fused(entry, load(work, (1, 0, j, 0)), state_b)
                    state_c = fused(entry, load(work, (2, 0, j, 0)), state_c)
                    n += 1
            else:
                share, kept = load(gain, (i, 0)), load(motion.decay, (i, 0))
                state_a = fused(share, surprises[0], load(states, (a, i, 0))) * kept
                state_b = fused(share, surprises[1], load(states, (b, i, 0))) * kept
                state_c = fused(share, surprises[2], load(states, (c, i, 0))) * kept
            store(states, (a, i, 0), state_a)
            store(states, (b, i, 0), state_b)
            store(states, (c, i, 0), state_c)
            mean_a = fused(state_a, loadings[row, i], mean_a)
            mean_b = fused(state_b, loadings[row, i], mean_b)
            mean_c = fused(state_c, loadings[row, i], mean_c)
        store(states, (a, size, 0), mean_a)
        store(states, (b, size, 0), mean_b)
        store(states, (c, size, 0), mean_c)
