"""The steps that the Kalman filter and smoother are made of, for eight candidate models at once.

Every array ends in an axis of eight lanes, one a candidate. Of a symmetric matrix only the lower triangle is kept.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from posterity.runtime.compiled import Floats, inlined
from posterity.runtime.lanes import LANES, aligned_zeros, fused, load, spread, store


class Motion(NamedTuple):
    """How m states move from one row to the next: each link in turn adds one state to another, and then all decay."""

    links: NDArray[np.uint64]  # (n, 2): the target and the source; unsigned, so that no index is checked for a sign
    amounts: Floats  # (n, 8)
    decay: Floats  # (m, 8)
    shocks: Floats  # (m, 8): the variance that each state then gains


def aligned(*shape: int) -> Floats:
    """An array of zeros that starts on a cache line, so that no eight lanes straddle two."""
    zeros: Floats = aligned_zeros(1, 1, math.prod(shape))
    return zeros.reshape(shape)


def in_lanes(values: Floats) -> Floats:
    """(K, n) as (groups, n, 8). The last candidate fills the last group."""
    groups = -(-len(values) // LANES)
    lanes = aligned(groups, values.shape[1], LANES)
    lanes[...] = values[np.minimum(np.arange(groups * LANES), len(values) - 1).reshape(groups, LANES)].swapaxes(1, 2)
    return lanes


@inlined
def begin(covariance: Floats, start: Floats, motion: Motion) -> None:
    """Set the covariance from `start` (m + n, 8): each state's variance, and then each link's covariance."""
    size = len(covariance)
    for i in range(size):
        for j in range(i):
            store(covariance, (i, j, 0), 0.0)
        store(covariance, (i, i, 0), load(start, (i, 0)))
    for n in range(len(motion.links)):
        target, source = motion.links[n, 0], motion.links[n, 1]
        store(covariance, (max(target, source), min(target, source), 0), load(start, (size + n, 0)))


@inlined
def assign(target: Floats, source: Floats) -> None:
    """Copy a symmetric matrix."""
    for i in range(len(source)):
        for j in range(i + 1):
            store(target, (i, j, 0), load(source, (i, j, 0)))


@inlined
def observe(covariance: Floats, loading: Floats, start: int, stop: int, cross: Floats) -> None:
    """Set `cross` (m + 1, 8) to each state's covariance with a sum of states by their `loading`, then its variance.

    The sum is of the states from `start` to `stop`.
    """
    variance = spread(0.0)
    for i in range(len(covariance)):
        total = spread(0.0)
        for j in range(np.uint64(start), np.uint64(min(i, stop))):
            total = fused(load(covariance, (i, j, 0)), loading[j], total)
        for j in range(np.uint64(max(i, start)), np.uint64(stop)):
            total = fused(load(covariance, (j, i, 0)), loading[j], total)
        store(cross, (i, 0), total)
        if start <= i < stop:
            variance = fused(total, loading[i], variance)
    store(cross, (len(covariance), 0), variance)


@inlined
def move(vector: Floats, motion: Motion) -> None:
    """Move a vector of states on a row."""
    for n in range(len(motion.links)):
        target, source, amount = motion.links[n, 0], motion.links[n, 1], load(motion.amounts, (n, 0))
        store(vector, (target, 0), fused(amount, load(vector, (source, 0)), load(vector, (target, 0))))
    for i in range(len(motion.decay)):
        store(vector, (i, 0), load(vector, (i, 0)) * load(motion.decay, (i, 0)))


@inlined
def link(matrix: Floats, motion: Motion) -> None:
    """Apply the links to the rows and the columns of a symmetric matrix."""
    for n in range(len(motion.links)):
        target, source, amount = motion.links[n, 0], motion.links[n, 1], load(motion.amounts, (n, 0))
        low, high = min(target, source), max(target, source)
        own = fused(amount, load(matrix, (high, low, 0)), load(matrix, (target, target, 0)))
        for i in range(high + np.uint64(1)):
            place, added = (max(i, target), min(i, target), 0), load(matrix, (max(i, source), min(i, source), 0))
            store(matrix, place, fused(amount, added, load(matrix, place)))
        for i in range(high + np.uint64(1), np.uint64(len(matrix))):
            store(matrix, (i, target, 0), fused(amount, load(matrix, (i, source, 0)), load(matrix, (i, target, 0))))
        store(matrix, (target, target, 0), fused(amount, load(matrix, (high, low, 0)), own))


@inlined
def advance(
    covariance: Floats, cross: Floats, noise: Floats, seen: bool, motion: Motion, loading: Floats, gain: Floats
) -> None:
    """Learn from a row if it is `seen`, and move the covariance on to the next, whose `loading` is given.

    `cross` is as `observe` sets it: of this row on the way in, and of the next on the way out. `gain` (m + 1, 8)
    becomes how far each state of the next row follows this one's surprise, and then that surprise's precision.
    """
    size = len(covariance)
    variance = load(cross, (size, 0)) + load(noise, (0,))
    precision = 1.0 / variance if seen else spread(0.0)
    for i in range(size):
        store(gain, (i, 0), load(cross, (i, 0)) * precision)
    store(gain, (size, 0), precision)
    move(gain, motion)
    link(covariance, motion)
    for i in range(size):  # one pass does both, as a large covariance does not fit in the fastest cache
        kept, minus_cross, here = load(motion.decay, (i, 0)), -load(gain, (i, 0)) * variance, spread(loading[i])
        total, other = spread(0.0), spread(0.0)  # two sums, so that neither waits for the other
        for j in range(i):
            entry = load(covariance, (i, j, 0)) * (kept * load(motion.decay, (j, 0)))
            entry = fused(minus_cross, load(gain, (j, 0)), entry)
            store(covariance, (i, j, 0), entry)
            store(cross, (j, 0), fused(entry, here, load(cross, (j, 0))))
            total, other = other, fused(entry, loading[j], total)
        entry = fused(minus_cross, load(gain, (i, 0)), load(covariance, (i, i, 0)) * (kept * kept))
        entry = entry + load(motion.shocks, (i, 0))
        store(covariance, (i, i, 0), entry)
        store(cross, (i, 0), fused(entry, here, total + other))
    total = spread(0.0)
    for i in range(size):
        total = fused(load(cross, (i, 0)), loading[i], total)
    store(cross, (size, 0), total)


@inlined
def follow(states: Floats, gain: Floats, motion: Motion, loading: Floats) -> None:
    """Move each of `states` (any, m + 1, 8) on to a row with this `loading`, and let it follow its surprise.

    A state's last entry is its surprise on the way in, and its prediction of the row on the way out.
    """
    count, size = len(states), len(motion.decay)
    for n in range(len(motion.links)):
        target, source, amount = motion.links[n, 0], motion.links[n, 1], load(motion.amounts, (n, 0))
        for a in range(count):
            store(states, (a, target, 0), fused(amount, load(states, (a, source, 0)), load(states, (a, target, 0))))
    for a in range(0, count, 3):  # three at a time share their loads, and the cost of such short loops
        b, c = min(a + 1, count - 1), min(a + 2, count - 1)
        surprises = load(states, (a, size, 0)), load(states, (b, size, 0)), load(states, (c, size, 0))
        mean_a = mean_b = mean_c = spread(0.0)
        for i in range(size):
            share, kept = load(gain, (i, 0)), load(motion.decay, (i, 0))
            state_a = fused(share, surprises[0], load(states, (a, i, 0)) * kept)
            state_b = fused(share, surprises[1], load(states, (b, i, 0)) * kept)
            state_c = fused(share, surprises[2], load(states, (c, i, 0)) * kept)
            store(states, (a, i, 0), state_a)
            store(states, (b, i, 0), state_b)
            store(states, (c, i, 0), state_c)
            mean_a = fused(state_a, loading[i], mean_a)
            mean_b = fused(state_b, loading[i], mean_b)
            mean_c = fused(state_c, loading[i], mean_c)
        store(states, (a, size, 0), mean_a)
        store(states, (b, size, 0), mean_b)
        store(states, (c, size, 0), mean_c)
