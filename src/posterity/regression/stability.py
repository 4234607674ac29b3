"""The chance that a series' lag coefficients make it explode."""

import numpy as np

from posterity.distributions.points import t_points
from posterity.runtime.compiled import Floats, Ints, vector_kernel

_POINTS = 2048
_WORK = 2**30  # a test costs the square of the longest lag, so very long lags get fewer points


def explosive_probability(lags: Ints, coefficients: Floats, df: Floats) -> Floats:
    """(S,): the probability of a root on or inside the unit circle. The arguments are as in `Recursion`."""
    reach = int(lags.max())
    count = max(min(_POINTS, 2 * (_WORK // reach**2)), 4 * len(lags), 64)
    probability = np.full(len(df), np.nan)
    for each in np.unique(df[np.isfinite(df)]):
        weights, points = t_points(np.array([each]), len(lags), count)
        series = np.flatnonzero(df == each)
        probability[series] = _explosive_weight(lags, reach, coefficients[series], points[0].T.copy(), weights)
    return probability.clip(max=1)


@vector_kernel
def _explosive_weight(lags: Ints, reach: int, coefficients: Floats, points: Floats, weights: Floats) -> Floats:
    total, polynomial = np.zeros(len(coefficients)), np.empty(reach + 1)
    for s in range(len(coefficients)):
        for k in range(len(weights)):
            for i in range(reach + 1):
                polynomial[i] = 0.0
            size = 0.0
            for j, lag in enumerate(lags):
                value = coefficients[s, j, 0]
                for axis in range(len(lags)):
                    value += coefficients[s, j, 1 + axis] * points[k, axis]
                polynomial[lag] = value
                size += abs(value)
            # Levinson's recursion, run backward: the series is stable if every partial autocorrelation is below 1.
            for order in range(reach if size >= 1 else 0, 0, -1):
                partial = polynomial[order]
                if not abs(partial) < 1:
                    total[s] += weights[k]
                    break
                growth = 1 / (1 - partial * partial)
                for i in range(1, order // 2 + 1):
                    near, far = polynomial[i], polynomial[order - i]
                    polynomial[i], polynomial[order - i] = (
                        (near + partial * far) * growth,
                        (far + partial * near) * growth,
                    )
    return total
