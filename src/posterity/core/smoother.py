"""The Kalman smoother: the parts of one series, given all of it."""

from dataclasses import replace

import numpy as np

from posterity.core.compiled import Floats, Ints, kernel
from posterity.core.filter import System, predict, workspace
from posterity.core.lanes import LANES, fused, load, spread, store
from posterity.core.riccati import Motion, advance, aligned, assign, follow, multiply, observe, set_gain

VAGUE = 1e5  # stands in for a flat prior, as a multiple of the variance of everything else


def smooth(system: System, values: Floats, parts: Floats) -> tuple[Floats, Floats]:
    """The means (C, P, T, K) and variances (P, T, K) of P parts of the columns `values` (C, T), for at most 8 candidates.

    Part p is the sum of the states that `parts[p]` (m,) marks with a 1, each times its loading. Gaps are as in `predict`.
    """
    columns, rows = values.shape
    centre = values[:, np.isfinite(values[0]).argmax(), None] * system.flat
    if system.flat:
        start = system.start.copy()
        start[:, 0, 0] = VAGUE * (system.shocks.sum(axis=1) + system.variance.sum(axis=1) + system.noise)
        system = replace(system, start=start, flat=False)
    surprises = (values - centre)[..., None] - predict(system, (values - centre)[None], np.array([rows])).means[0]
    ((forward, start, noise),) = system.groups
    backward = replace(system, transition=system.transition.swapaxes(1, 2)).groups[0][0]
    backward.shocks[...] = 0
    size = len(start)
    means, variances = np.zeros((columns, len(parts), rows, LANES)), np.zeros((len(parts), rows, LANES))
    gains, crosses = aligned(rows, size + 1, LANES), aligned(rows, len(parts), size + 1, LANES)
    loadings, space = np.array(system.loadings[:rows]), workspace(system, columns)
    masked, surprises = parts[:, None] * loadings, np.nan_to_num(surprises)
    seen = np.isfinite(values[0]).astype(np.int64)
    _forward(forward, start, noise, loadings, masked, seen, surprises, gains, crosses, means, *space)
    _backward(backward, loadings, surprises, gains, crosses, means, variances, *space)
    means += centre[:, :, None, None] * parts[:, 0, None, None]
    return means[..., : len(system)], np.maximum(variances[..., : len(system)], 0)


@kernel
def _forward(
    motion: Motion, start: Floats, noise: Floats, loadings: Floats, masked: Floats, seen: Ints, surprises: Floats,
    gains: Floats, crosses: Floats, means: Floats,
    covariance: Floats, loading: Floats, cross: Floats, gain: Floats, work: Floats, states: Floats,
) -> None:  # fmt: skip
    """Keep each row's gain, and each part's mean and covariance with the states, given the rows before."""
    size, silence = len(start), np.zeros(LANES)
    assign(covariance, start)
    states.fill(0.0)
    for row in range(len(seen)):
        for part in range(len(masked)):
            observe(covariance, masked[part], row, silence, loading, crosses[row, part])
            for c in range(len(states)):
                total = spread(0.0)
                for i in range(size):
                    total = fused(load(states, (c, i, 0)), load(loading, (i, 0)), total)
                store(means, (c, part, row, 0), total)
        observe(covariance, loadings, row, noise, loading, cross)
        set_gain(cross, seen[row] != 0, gains[row])
        advance(covariance, gains[row], cross, motion, work)
        for c in range(len(states)):
            store(states, (c, size, 0), load(surprises, (c, row, 0)))
        follow(states, len(states), gains[row], motion, loadings, row, work)


@kernel
def _backward(
    motion: Motion, loadings: Floats, surprises: Floats, gains: Floats, crosses: Floats, means: Floats, variances: Floats,
    information: Floats, loading: Floats, product: Floats, nothing: Floats, work: Floats, scores: Floats,
) -> None:  # fmt: skip
    """Correct the parts by what later rows say: Durbin and Koopman's r is `scores`, and their N is `information`."""
    size = len(information)
    information.fill(0.0)
    scores.fill(0.0)
    nothing.fill(0.0)
    for row in range(len(gains) - 1, -1, -1):
        precision = load(gains, (row, size, 0))
        multiply(information, gains[row], product)
        half = (load(product, (size, 0)) + precision) * 0.5
        for i in range(size):
            store(product, (i, 0), half * loadings[row, i] - load(product, (i, 0)))
            for j in range(i + 1):
                entry = fused(load(product, (i, 0)), loadings[row, j], load(information, (i, j, 0)))
                store(information, (i, j, 0), fused(load(product, (j, 0)), loadings[row, i], entry))
        for c in range(len(scores)):
            news = load(surprises, (c, row, 0)) * precision
            for i in range(size):
                news = news - load(gains, (row, i, 0)) * load(scores, (c, i, 0))
            for i in range(size):
                store(scores, (c, i, 0), fused(news, loadings[row, i], load(scores, (c, i, 0))))
            for part in range(len(variances)):
                total = load(means, (c, part, row, 0))
                for i in range(size):
                    total = fused(load(crosses, (row, part, i, 0)), load(scores, (c, i, 0)), total)
                store(means, (c, part, row, 0), total)
        for part in range(len(variances)):
            multiply(information, crosses[row, part], product)
            store(variances, (part, row, 0), load(crosses, (row, part, size, 0)) - load(product, (size, 0)))
        advance(information, nothing, nothing, motion, work)
        follow(scores, len(scores), nothing, motion, loadings, row, work)
