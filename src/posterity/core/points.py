"""Fixed, weighted points that stand for a multivariate t, and cover it far more evenly than random draws."""

from functools import lru_cache
from itertools import count as integers
from itertools import islice
from math import isqrt

import numpy as np
from scipy.special import chdtri, ndtri, stdtrit

from posterity.core.compiled import Floats


def t_points(df: Floats, dimensions: int, count: int) -> tuple[Floats, Floats]:
    """Weights (count,) and points (len(df), dimensions, count) for a standard t with each of `df`.

    The points come in opposite pairs, of which there must be more than `dimensions`. They are most even along the
    first axis, and reach far into its tails, so that axis should be the one that matters most.
    """
    weights, _, normals = _lattice(dimensions, count)
    first, radius = np.stack([_first_and_radius(each, count) for each in df.tolist()], axis=1)
    half = np.concatenate([first[:, None], radius[:, None] * normals], axis=1)
    return np.tile(weights / 2, 2), np.concatenate([half, -half], axis=2)


@lru_cache(maxsize=512)
def _first_and_radius(df: float, count: int) -> Floats:
    """(2, count / 2): the first coordinate, and what turns normals into the others, which given it are t(df + 1)."""
    first = stdtrit(df, _lattice(1, count)[1])
    return np.stack([first, np.sqrt((df + first**2) / chdtri(df + 1, _shuffles(1, count // 2)[0]))])


@lru_cache(maxsize=32)
def _lattice(dimensions: int, count: int) -> tuple[Floats, Floats, Floats]:
    """For one of each pair: its weight, its first coordinate as a probability, and normals for the other axes."""
    angles = np.pi * (np.arange(count // 2) + 0.5) / count
    weights, probabilities = np.sin(angles) / np.sin(angles).sum(), np.sin(angles / 2) ** 2
    normals = ndtri(np.vstack([probabilities, _shuffles(dimensions, count // 2)[1:]]))
    # Making the axes exactly uncorrelated, with unit variance, leaves no error in any quadratic function.
    basis, triangle = np.linalg.qr((normals * np.sqrt(weights)).T)
    return weights, probabilities, (basis * np.sign(np.diag(triangle))).T[1:] / np.sqrt(weights)


def _shuffles(rows: int, count: int) -> Floats:
    """(rows, count): the midpoints of `count` equal strata, each row in the order of multiples of a prime's root."""
    primes = (n for n in integers(2) if all(n % d for d in range(2, isqrt(n) + 1)))
    turns = np.outer(np.sqrt(list(islice(primes, rows))), np.arange(1, count + 1)) % 1
    midpoints: Floats = (turns.argsort(axis=1).argsort(axis=1) + 0.5) / count
    return midpoints
