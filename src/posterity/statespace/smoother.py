"""The Kalman smoother: the parts of one series, given all of it."""

import numpy as np

from posterity.runtime.compiled import Bools, Floats, Ints, inlined, kernel
from posterity.runtime.lanes import LANES, fused, load, spread, store
from posterity.statespace.riccati import Motion, advance, aligned, begin, follow, link, move, observe
from posterity.statespace.system import GAP, NEVER, RESTART, System, kinds_of, workspace

# What stands in for a flat prior, as a multiple of the variance of everything else. Where the level starts, the
# rounding error of a variance goes as the square of this.
VAGUE = 1e3


def smooth(
    system: System, values: Floats, edges: Ints, restarts: Bools = NEVER, spreads: bool = True
) -> tuple[Floats, Floats]:
    """The means (C, P, T, K) and variances (P, T, K) of P parts of the columns `values` (C, T), for K up to 8.

    Part p is the sum of the states from `edges[p]` to `edges[p + 1]`, each times its loading. The first has the level.
    Gaps and `restarts` (T,) are as in `predict`. Without `spreads` the variances are left at 0, for half the time.
    """
    (columns, rows), parts, size = values.shape, len(edges) - 1, system.loadings.shape[1]
    kinds = kinds_of(values[0], restarts, flat=False)
    starts = np.where(kinds == RESTART, np.arange(rows), (kinds != GAP).argmax())
    centre = values[:, np.maximum.accumulate(starts)] * system.flat  # so that a jump of any size is within the prior
    ((forward, start, noise),) = system.groups
    vague = VAGUE * system.flat * (forward.shocks.sum(axis=0) + start[:size].sum(axis=0) + noise)
    # The transposed motion would decay first. Scaling its links lets it decay last, as every motion does.
    amounts = forward.amounts * forward.decay[forward.links[:, 0]] / forward.decay[forward.links[:, 1]]
    backward = forward._replace(links=forward.links[::-1, ::-1].copy(), amounts=amounts[::-1].copy())
    means, variances = aligned(columns, parts, rows, LANES), aligned(parts, rows, LANES)
    kept = aligned(columns, rows, LANES), aligned(rows, size + 1, LANES), aligned(rows, parts, size + 1, LANES)
    loadings, centred = system.loadings_for(rows), np.ascontiguousarray(np.nan_to_num(values - centre))
    _forward(forward, start, noise, vague, loadings, edges, kinds, centred, *kept, means, *workspace(system, columns))
    _backward(backward, loadings, *kept, means, variances[: parts * spreads], *workspace(system, columns))
    means[:, 0] += centre[..., None]
    return means[..., : len(system)], np.maximum(variances[..., : len(system)], 0)


@kernel
def _forward(
    motion: Motion, start: Floats, noise: Floats, vague: Floats, loadings: Floats, edges: Ints,
    kinds: Ints, values: Floats, surprises: Floats, gains: Floats, crosses: Floats, means: Floats,
    covariance: Floats, cross: Floats, _: Floats, states: Floats,
) -> None:  # fmt: skip
    """Keep each row's surprise and gain, and each part's mean and covariance with the states, given the rows before."""
    size = len(covariance)
    begin(covariance, start, motion)
    for row in range(len(kinds)):
        loading, upcoming = loadings[row], loadings[min(row + 1, len(kinds) - 1)]
        if row == 0 or kinds[row] == RESTART:
            store(covariance, (0, 0, 0), load(covariance, (0, 0, 0)) + load(vague, (0,)))
            observe(covariance, loading, edges[0], size, cross)
        for part in range(len(edges) - 1):
            observe(covariance, loading, edges[part], edges[part + 1], crosses[row, part])
            for c in range(len(states)):
                total = spread(0.0)
                for i in range(edges[part], edges[part + 1]):
                    total = fused(load(states, (c, i, 0)), loadings[row, i], total)
                store(means, (c, part, row, 0), total)
        advance(covariance, cross, noise, kinds[row] != GAP, motion, upcoming, gains[row])
        for c in range(len(states)):
            surprise = values[c, row] - load(states, (c, size, 0))
            store(surprises, (c, row, 0), surprise)
            store(states, (c, size, 0), surprise)
        follow(states, gains[row], motion, upcoming)


@kernel
def _backward(
    motion: Motion, loadings: Floats, surprises: Floats, gains: Floats, crosses: Floats,
    means: Floats, variances: Floats, information: Floats, product: Floats, loading: Floats, scores: Floats,
) -> None:  # fmt: skip
    """Correct the parts by what later rows say: Durbin and Koopman's r is `scores`, and their N is `information`."""
    size = len(information)
    for row in range(len(gains) - 1, -1, -1):
        for i in range(size):
            store(loading, (i, 0), loadings[row, i])
        for c in range(len(scores)):
            news = load(surprises, (c, row, 0)) * load(gains, (row, size, 0))
            store(scores, (c, size, 0), news - _dot(gains[row], scores[c]))
        follow(scores, loading, motion, loadings[row])
        for c in range(len(scores)):
            for part in range(means.shape[1]):
                store(means, (c, part, row, 0), load(means, (c, part, row, 0)) + _dot(crosses[row, part], scores[c]))
        if len(variances):
            _inform(information, gains[row], loading, motion, product)
        for part in range(len(variances)):
            learned = _square(information, crosses[row, part])
            store(variances, (part, row, 0), load(crosses, (row, part, size, 0)) - learned)


@inlined
def _inform(information: Floats, gain: Floats, loading: Floats, motion: Motion, product: Floats) -> None:
    """Take the information back over a row, and add that row's."""
    size = len(information)
    for i in range(size):
        here, total, other = load(gain, (i, 0)), spread(0.0), spread(0.0)
        for j in range(i):
            entry = load(information, (i, j, 0))
            total, other = other, fused(entry, load(gain, (j, 0)), total)
            store(product, (j, 0), fused(entry, here, load(product, (j, 0))))
        store(product, (i, 0), fused(load(information, (i, i, 0)), here, total + other))
    half = (_dot(gain, product) + load(gain, (size, 0))) * 0.5
    move(product, motion)
    link(information, motion)
    for i in range(size):
        kept, own = load(motion.decay, (i, 0)), load(loading, (i, 0))
        change = half * own - load(product, (i, 0))
        store(product, (i, 0), change)
        for j in range(i + 1):
            entry = load(information, (i, j, 0)) * (kept * load(motion.decay, (j, 0)))
            entry = fused(change, load(loading, (j, 0)), fused(own, load(product, (j, 0)), entry))
            store(information, (i, j, 0), entry)


@inlined
def _dot(a: Floats, b: Floats) -> Floats:
    """The inner product of two vectors (m + 1, 8), without their last entries."""
    total: Floats = spread(0.0)
    for i in range(len(a) - 1):
        total = fused(load(a, (i, 0)), load(b, (i, 0)), total)
    return total


@inlined
def _square(matrix: Floats, vector: Floats) -> Floats:
    """vector @ matrix @ vector."""
    half: Floats = spread(0.0)
    for i in range(len(matrix)):
        here = load(vector, (i, 0))
        total, other = load(matrix, (i, i, 0)) * here * 0.5, spread(0.0)
        for j in range(i):
            total, other = other, fused(load(matrix, (i, j, 0)), load(vector, (j, 0)), total)
        half = fused(total + other, here, half)
    return half + half
