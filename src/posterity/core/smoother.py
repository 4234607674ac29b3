"""The Kalman smoother: the parts of one series, given all of it."""

from dataclasses import replace

import numpy as np

from posterity.core.compiled import Bools, Floats, Ints, kernel
from posterity.core.filter import GAP, NEVER, RESTART, System, kinds_of, workspace
from posterity.core.lanes import LANES, fused, load, spread, store
from posterity.core.riccati import Motion, advance, aligned, assign, follow, in_lanes, multiply, observe, set_gain

VAGUE = 1e5  # stands in for a flat prior, as a multiple of the variance of everything else


def smooth(
    system: System, values: Floats, parts: Floats, restarts: Bools = NEVER, spreads: bool = True
) -> tuple[Floats, Floats]:
    """The means (C, P, T, K) and variances (P, T, K) of P parts of the columns `values` (C, T), for K up to 8.

    Part p is the sum of the states that `parts[p]` (m,) marks with a 1, each times its loading.
    Gaps and `restarts` (T,) are as in `predict`. Without `spreads` the variances are left at 0, for half the time.
    """
    columns, rows = values.shape
    kinds = kinds_of(values[0], restarts, flat=False)
    centre = values[:, (kinds != GAP).argmax(), None] * system.flat
    (vague,) = in_lanes(VAGUE * system.flat * (system.shocks.sum(1) + system.variance.sum(1) + system.noise))
    ((forward, start, noise),) = system.groups
    backward = replace(system, transition=system.transition.swapaxes(1, 2)).groups[0][0]
    backward.shocks[...] = 0
    size = len(start)
    means, variances = np.zeros((columns, len(parts), rows, LANES)), np.zeros((len(parts), rows, LANES))
    kept = aligned(columns, rows, LANES), aligned(rows, size + 1, LANES), aligned(rows, len(parts), size + 1, LANES)
    loadings, space = np.array(system.loadings[:rows]), workspace(system, columns)
    masked, centred = parts[:, None] * loadings, np.ascontiguousarray(np.nan_to_num(values - centre))
    _forward(forward, start, noise, vague, loadings, masked, kinds, centred, *kept, means, *space)
    _backward(backward, loadings, *kept, means, variances[: len(parts) * spreads], *space)
    means += centre[:, :, None, None] * parts[:, 0, None, None]
    return means[..., : len(system)], np.maximum(variances[..., : len(system)], 0)


@kernel
def _forward(
    motion: Motion, start: Floats, noise: Floats, vague: Floats, loadings: Floats, masked: Floats,
    kinds: Ints, values: Floats, surprises: Floats, gains: Floats, crosses: Floats, means: Floats,
    covariance: Floats, loading: Floats, cross: Floats, gain: Floats, work: Floats, states: Floats,
) -> None:  # fmt: skip
    """Keep each row's surprise and gain, and each part's mean and covariance with the states, given the rows before."""
    size, silence = len(start), np.zeros(LANES)
    assign(covariance, start)
    states.fill(0.0)
    for row in range(len(kinds)):
        if row == 0 or kinds[row] == RESTART:
            store(covariance, (0, 0, 0), load(covariance, (0, 0, 0)) + load(vague, (0,)))
        for part in range(len(masked)):
            observe(covariance, masked[part], row, silence, loading, crosses[row, part])
            for c in range(len(states)):
                total = spread(0.0)
                for i in range(size):
                    total = fused(load(states, (c, i, 0)), load(loading, (i, 0)), total)
                store(means, (c, part, row, 0), total)
        observe(covariance, loadings, row, noise, loading, cross)
        set_gain(cross, kinds[row] != GAP, gains[row])
        advance(covariance, gains[row], cross, motion, work)
        for c in range(len(states)):
            surprise = values[c, row] - load(states, (c, size, 0))
            store(surprises, (c, row, 0), surprise)
            store(states, (c, size, 0), surprise)
        follow(states, gains[row], motion, loadings, min(row + 1, len(kinds) - 1), work)


@kernel
def _backward(
    motion: Motion, loadings: Floats, surprises: Floats, gains: Floats, crosses: Floats,
    means: Floats, variances: Floats,
    information: Floats, loading: Floats, product: Floats, nothing: Floats, work: Floats, scores: Floats,
) -> None:  # fmt: skip
    """Correct the parts by what later rows say: Durbin and Koopman's r is `scores`, and their N is `information`."""
    size = len(information)
    information.fill(0.0)
    scores.fill(0.0)
    nothing.fill(0.0)
    for row in range(len(gains) - 1, -1, -1):
        precision = load(gains, (row, size, 0))
        for c in range(len(scores)):
            news = load(surprises, (c, row, 0)) * precision
            for i in range(size):
                news = news - load(gains, (row, i, 0)) * load(scores, (c, i, 0))
            for i in range(size):
                store(scores, (c, i, 0), fused(news, loadings[row, i], load(scores, (c, i, 0))))
            for part in range(means.shape[1]):
                total = load(means, (c, part, row, 0))
                for i in range(size):
                    total = fused(load(crosses, (row, part, i, 0)), load(scores, (c, i, 0)), total)
                store(means, (c, part, row, 0), total)
        follow(scores, nothing, motion, loadings, row, work)
        if not len(variances):
            continue
        multiply(information, gains[row], product)
        half = (load(product, (size, 0)) + precision) * 0.5
        for i in range(size):
            store(product, (i, 0), half * loadings[row, i] - load(product, (i, 0)))
            for j in range(i + 1):
                entry = fused(load(product, (i, 0)), loadings[row, j], load(information, (i, j, 0)))
                store(information, (i, j, 0), fused(load(product, (j, 0)), loadings[row, i], entry))
        for part in range(len(variances)):
            multiply(information, crosses[row, part], product)
            store(variances, (part, row, 0), load(crosses, (row, part, size, 0)) - load(product, (size, 0)))
        advance(information, nothing, nothing, motion, work)
