"""Weighted regressions under normal priors: one step of Newton's method, and quantile regression made of such steps.

The τ-quantile's coefficients are the posterior's mode under an asymmetric Laplace likelihood, whose log is
−Σ w (|r| + (2τ − 1) r) / unit for the residuals r. Each step rounds off |r| as √(r² + ε²), with an ε that shrinks.
"""

from typing import NamedTuple

import numpy as np

from posterity.regression.normal import solve_in_place
from posterity.runtime.compiled import Floats, vector_kernel

_STRETCH = 512  # rows that stay in the fastest cache


def products(columns: Floats, weights: Floats) -> Floats:
    """(K, p, p): the sums of products of `columns` (p, n), under each of the `weights` (K, n)."""
    sums = np.zeros((len(weights), len(columns), len(columns)))
    _add_products(np.ascontiguousarray(columns), np.ascontiguousarray(weights), np.empty((2, _STRETCH)), sums)
    return sums


def newton_step(
    columns: Floats, curvatures: Floats, slopes: Floats, start: Floats, prior: Floats, precision: float
) -> Floats:
    """(K, p): coefficients nearer the mode than `start`, under the priors N(`prior`, 1 / `precision`).

    `slopes` and `curvatures` (K, n) are each row's log likelihood's first derivative, and minus its second.
    """
    coefficients, (columns, curvatures, slopes) = start.copy(), map(np.ascontiguousarray, (columns, curvatures, slopes))
    _step(columns, curvatures, slopes, coefficients, prior, _Space.of(len(start), len(columns), precision))
    return coefficients


def quantile_regression(
    columns: Floats, y: Floats, weights: Floats, levels: Floats, prior: Floats, precision: float, widths: Floats,
    start: Floats | None = None,
) -> Floats:  # fmt: skip
    """(K, p): the coefficients of `columns` (p, n) at each of the `levels` (K,). `widths` are the steps' ε / unit."""
    coefficients, (slopes, curvatures) = np.array(prior if start is None else start), np.empty((2, len(levels), len(y)))
    space, columns = _Space.of(len(levels), len(columns), precision), np.ascontiguousarray(columns)
    for step, width in enumerate(widths):
        _pinball(columns, y, weights, levels, coefficients, width, 0.45 * (step > 0), slopes, curvatures)
        _step(columns, curvatures, slopes, coefficients, prior, space)
    return coefficients


class _Space(NamedTuple):
    """Room for K regressions on p columns."""

    sums: Floats  # (K, p + 1, p + 1)
    weighted: Floats
    precision: Floats  # (K, p)
    log_det: Floats  # (K,)

    @classmethod
    def of(cls, count: int, size: int, precision: float) -> _Space:
        return cls(
            np.empty((count, size + 1, size + 1)),
            np.empty((2, _STRETCH)),
            np.full((count, size), precision),
            np.zeros(count),
        )


@vector_kernel
def _step(
    columns: Floats, curvatures: Floats, slopes: Floats, coefficients: Floats, prior: Floats, space: _Space
) -> None:
    """The step is the posterior mean of a regression that has the gradient in place of X'y."""
    sums, size = space.sums, len(columns)
    sums.fill(0.0)
    _add_products(columns, curvatures, space.weighted, sums)
    for k in range(len(sums)):
        for j in range(size):
            gradient = space.precision[k, j] * (prior[k, j] - coefficients[k, j])
            for i in range(columns.shape[1]):
                gradient += slopes[k, i] * columns[j, i]
            sums[k, size, j] = sums[k, j, size] = gradient
    solve_in_place(sums, space.precision, space.log_det)
    for k in range(len(sums)):
        for j in range(size):
            coefficients[k, j] -= sums[k, size, j]


@vector_kernel
def _pinball(
    columns: Floats, y: Floats, weights: Floats, levels: Floats, coefficients: Floats, width: float, boldness: float,
    slopes: Floats, curvatures: Floats,
) -> None:  # fmt: skip
    """The curvature lies between the true one and the bound above it, and is over half of that, so a step gains."""
    for k in range(len(levels)):
        residuals = slopes[k]
        for i in range(len(y)):
            residuals[i] = y[i]
        for j in range(len(columns)):
            coefficient = coefficients[k, j]
            for i in range(len(y)):
                residuals[i] -= coefficient * columns[j, i]
    size = total = 0.0
    for i in range(len(y)):
        size, total = size + weights[i] * abs(slopes[len(levels) // 2, i]), total + weights[i]
    unit = size / total + 1e-6
    for k in range(len(levels)):
        for i in range(len(y)):
            residual = slopes[k, i] / unit
            inverse = 1 / np.sqrt(residual * residual + width * width)
            curvatures[k, i] = weights[i] / unit**2 * inverse * (1 - boldness + boldness * (width * inverse) ** 2)
            slopes[k, i] = weights[i] / unit * (2 * levels[k] - 1 + residual * inverse)


@vector_kernel
def _add_products(columns: Floats, weights: Floats, weighted: Floats, sums: Floats) -> None:
    """Two columns against four at a time, which spares most loads."""
    last = len(columns) - 1
    for top in range(0, columns.shape[1], _STRETCH):
        rows = slice(top, top + _STRETCH)
        for k in range(len(weights)):
            weight = weights[k, rows]
            for a in range(0, last + 1, 2):
                b = min(a + 1, last)
                first, second = columns[a, rows], columns[b, rows]
                for i in range(len(weight)):
                    weighted[0, i], weighted[1, i] = first[i] * weight[i], second[i] * weight[i]
                for c in range(0, b + 1, 4):
                    w, x = columns[c, rows], columns[min(c + 1, last), rows]
                    y, z = columns[min(c + 2, last), rows], columns[min(c + 3, last), rows]
                    aw = ax = ay = az = bw = bx = by = bz = 0.0
                    for i in range(len(weight)):
                        u, v = weighted[0, i], weighted[1, i]
                        aw, ax, ay, az = aw + u * w[i], ax + u * x[i], ay + u * y[i], az + u * z[i]
                        bw, bx, by, bz = bw + v * w[i], bx + v * x[i], by + v * y[i], bz + v * z[i]
                    for j, (with_a, with_b) in enumerate(((aw, bw), (ax, bx), (ay, by), (az, bz))):
                        if c + j <= b:
                            sums[k, a, c + j] += with_a
                            sums[k, b, c + j] += with_b if b > a else 0.0
    for k in range(len(weights)):
        for a in range(last + 1):
            for c in range(a):
                sums[k, c, a] = sums[k, a, c]
