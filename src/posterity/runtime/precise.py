"""Double-double arithmetic: a number is a pair of doubles, high and low, whose sum carries 32 digits.

These functions are compiled into the kernels that call them, which must keep exact IEEE arithmetic. The halves of a
pair may be floats or lanes. Errors are about 1e-32 of the operands, which is all that sums of products need.
"""

from typing import Any

from posterity.runtime.compiled import Floats, inlined
from posterity.runtime.lanes import LANES, fused, load, store

Pair = tuple[Any, Any]


@inlined
def add(a: Pair, b: Pair) -> Pair:
    """a + b. In Python it also adds pairs of arrays."""
    rounded = a[0] + b[0]
    from_b = rounded - a[0]
    rest = ((a[0] - (rounded - from_b)) + (b[0] - from_b)) + (a[1] + b[1])
    high = rounded + rest
    return high, rest - (high - rounded)


@inlined
def times(a: Pair, b: Pair) -> Pair:
    """a * b."""
    rounded = a[0] * b[0]
    return rounded, fused(a[1], b[0], fused(a[0], b[1], fused(a[0], b[0], -rounded)))


@inlined
def reciprocal(a: Pair) -> Pair:
    """1 / a, by one step of Newton's method."""
    guess = 1.0 / a[0]
    return guess, guess * (fused(-a[0], guess, 1.0) - a[1] * guess)


@inlined
def add_multiple(matrix: Floats, target: int, factor: Pair, source: int, first: int) -> None:
    """Add `factor` times one row of `matrix` (2, rows, whole lanes) to another, from the lanes that hold `first` on."""
    for k in range(first & -LANES, matrix.shape[2], LANES):
        change = times(factor, (load(matrix, (0, source, k)), load(matrix, (1, source, k))))
        high, low = add((load(matrix, (0, target, k)), load(matrix, (1, target, k))), change)
        store(matrix, (0, target, k), high)
        store(matrix, (1, target, k), low)
