"""Between the user's columns, x^k, and the working basis, (x - centre)^k, without loss of digits.

The anchor is the constant column. It stands for the power 0 of every source, and without one nothing is centred.
"""

import numpy as np

from posterity.runtime.compiled import Floats, Ints, inlined, kernel
from posterity.runtime.lanes import whole_lanes
from posterity.runtime.precise import add_multiple

NO_ANCHOR = -1


def shift(vectors: Floats, centre: Floats, power: Ints, anchor: int, *, rows: bool = False) -> Floats:
    """(m, p): coefficients in the working basis as the user's, or with `rows`, rows of X as rows of the working basis.

    The opposite `centre` undoes either.
    """
    matrix = np.zeros((2, len(power), whole_lanes(len(vectors))))
    matrix[0, :, : len(vectors)] = vectors.T
    _shift(matrix, np.array(centre), power, anchor, rows)
    return matrix[0, :, : len(vectors)].T


def unshifted(roots: Floats, centres: Floats, power: Ints, anchor: int) -> Floats:
    """(S, p, m): each series' columns of coefficients in the working basis, as the user's."""
    matrices = np.zeros((len(roots), 2, len(power), whole_lanes(roots.shape[2])))
    matrices[:, 0, :, : roots.shape[2]] = roots
    for matrix, centre in zip(matrices, np.array(centres), strict=True):
        _shift(matrix, centre, power, anchor, False)
    return matrices[:, 0, :, : roots.shape[2]]


@kernel
def _shift(matrix: Floats, centre: Floats, power: Ints, anchor: int, rows: bool) -> None:
    if rows:
        _recentre(matrix, centre, power, anchor)
    else:
        uncentre(matrix, centre, power, anchor)


@inlined
def uncentre(matrix: Floats, centre: Floats, power: Ints, anchor: int) -> None:
    """Turn each column of `matrix` (2, p or more, whole lanes) from coefficients of (x - centre)^k into those of x^k.

    This is Taylor's shift, by repeated synthetic division.
    """
    for top in range(len(power)):
        if _ends_source(top, power, anchor):
            for before in range(top - power[top], top):
                for j in range(top, before, -1):
                    add_multiple(matrix, j - 1 if power[j] > 1 else anchor, (-centre[top], 0.0), j, 0)


@inlined
def _recentre(matrix: Floats, centre: Floats, power: Ints, anchor: int) -> None:
    """The transpose of `uncentre`, which turns values of x^k into those of (x - centre)^k: its steps, backwards."""
    for top in range(len(power)):
        if _ends_source(top, power, anchor):
            for first in range(top, top - power[top], -1):
                for j in range(first, top + 1):
                    add_multiple(matrix, j, (-centre[top], 0.0), j - 1 if power[j] > 1 else anchor, 0)


@inlined
def _ends_source(j: int, power: Ints, anchor: int) -> bool:
    """Whether column j is the highest power of a source that was centred."""
    return anchor != NO_ANCHOR and j != anchor and (j + 1 == len(power) or bool(power[j + 1] == 1))
