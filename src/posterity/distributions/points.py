"""Fixed, weighted points that stand for a multivariate t, and cover it far more evenly than random draws."""

from functools import lru_cache
from itertools import count as integers
from itertools import islice
from math import isqrt
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri, stdtrit

from posterity.runtime.compiled import Floats


class _Half(NamedTuple):
    """One of each opposite pair of points."""

    weights: Floats
    first: Floats  # the first coordinate, as a probability
    radius: Floats  # the chi-squared that makes a t of the other coordinates, as a probability
    normals: Floats  # (dimensions - 1, count / 2)


def t_points(df: Floats, dimensions: int, count: int) -> tuple[Floats, Floats]:
    """Weights (count,) and points (len(df), dimensions, count) for a standard t with each of `df`.

    `count` is even, and more than twice `dimensions`. The points come in opposite pairs. They are most even
    along the first axis, and reach far into its tails, so that axis should be the one that matters most.
    """
    weights, _, _, normals = _normal_points(dimensions, count)
    first, radius = np.stack([_first_and_radius(each, dimensions, count) for each in df.tolist()], axis=1)
    half = np.concatenate([first[:, None], radius[:, None] * normals], axis=1)
    return np.tile(weights / 2, 2), np.ascontiguousarray(np.concatenate([half, -half], axis=2))


@lru_cache(maxsize=256)
def _first_and_radius(df: float, dimensions: int, count: int) -> Floats:
    """(2, count / 2): the first coordinate, and what turns normals into the others, which given it are t(df + 1)."""
    half = _normal_points(dimensions, count)
    first = stdtrit(df, half.first)
    return np.stack([first, np.sqrt((df + first**2) / chdtri(df + 1, half.radius))])


@lru_cache(maxsize=16)
def _normal_points(dimensions: int, count: int) -> _Half:
    """Half of a set of standard normal points: those whose first coordinate is negative."""
    cube = _hammersley(dimensions + 1, count // 2)
    angles = np.pi / 2 * cube[0]  # points crowd toward the tail, and weigh less there
    weights, first = np.sin(angles) / np.sin(angles).sum(), np.sin(angles / 2) ** 2
    normals = ndtri(np.vstack([first, cube[1:-1]]))
    # Making the axes exactly uncorrelated, with unit variance, leaves no error in any quadratic function.
    basis, triangle = np.linalg.qr((normals * np.sqrt(weights)).T)
    return _Half(weights, first, cube[-1], (basis * np.sign(np.diag(triangle))).T[1:] / np.sqrt(weights))


def _hammersley(axes: int, count: int) -> Floats:
    """(axes, count): points that share out the unit cube evenly, one in each of `count` strata of every axis.

    The first axis counts up. Each other axis reads the count's digits backward in a prime base of its own, with the
    digits shuffled as Owen does, so that no two axes move together.
    """
    shuffler = np.random.RandomState(0)  # the one generator whose stream NumPy promises never to change
    primes = (n for n in integers(2) if all(n % d for d in range(2, isqrt(n) + 1)))
    index = np.arange(count)
    ranks = [index]
    for base in islice(primes, axes - 1):
        digits, period = [], 1
        while period < count:
            period *= base
            digits.append(shuffler.permutation(min(period, count))[index % period])
        ranks.append(np.lexsort(digits[::-1]).argsort())
    return (np.array(ranks) + 0.5) / count
