"""The pass over the data: each series' products [Z | y]'W[Z | y], to 30 digits, in a well-conditioned basis Z.

Products square a problem's condition number, which is why least squares in doubles avoids them. In double-double
they keep more digits than a QR factorisation does, take a fraction of its time, and merge by plain addition.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from posterity.regression.basis import NO_ANCHOR
from posterity.regression.design import LAG, OWN, SHARED, Design
from posterity.runtime.compiled import Floats, Ints, in_parallel, inlined
from posterity.runtime.lanes import LANES, aligned_zeros, fused, has_nan, load, root, spread, store, whole_lanes
from posterity.runtime.precise import Pair, add, times
from posterity.runtime.strided import strided_kernel

_TILE = 64  # rows at a time: they stay in the first cache
_CHUNK = 1024 * _TILE  # rows in one thread's job; fixed, so that the sums do not depend on the threads
_SAMPLE = 16  # rows from which a basis is chosen


@dataclass(frozen=True, eq=False)
class Gram:
    """All that the posteriors of S series need of their rows. There are q = p + 1 columns: the last is y.

    Column j is summed as `((source - origin[j] * anchor column) * unit[j]) ** power[j]`.
    """

    power: Ints  # (p,)
    rank: Ints  # (p,)
    anchor: int  # the constant column, or NO_ANCHOR
    origin: Floats  # (S, q)
    unit: Floats  # (S, q) powers of two, so that scaling is exact
    count: Ints  # (S,) of the rows summed
    products: Floats  # (S, 2, q (q + 1) / 2): the high and low halves of the lower triangle, row by row

    @classmethod
    def of(cls, design: Design, y: Floats, anchor: int) -> Gram:
        """The sums over each series' complete rows."""
        shape = (len(y), len(design.kind) + 1)
        origin, unit, zeros = np.empty(shape), np.empty(shape), np.zeros(len(y), np.int64)
        count, products = _sum_rows(design, y, anchor, origin, unit, earlier=zeros, start=zeros)
        return cls(design.power, design.rank, anchor, origin, unit, count, products)

    def plus(self, design: Design, y: Floats, start: Ints) -> Gram:
        """These sums and those of more rows, from `start` (S,) on. A series that had no rows gets its basis now."""
        origin, unit = self.origin.copy(), self.unit.copy()
        count, products = _sum_rows(design, y, self.anchor, origin, unit, self.count, start)
        return replace(
            self, origin=origin, unit=unit, count=self.count + count, products=_plus(self.products, products)
        )

    def take(self, series: Ints) -> Gram:
        """The sums of some of the series."""
        origin, unit, products = self.origin[series], self.unit[series], self.products[series]
        return replace(self, origin=origin, unit=unit, count=self.count[series], products=products)

    def select(self, series: int, columns: Ints) -> Gram:
        """The sums of one series over some of its columns, in rising order, and y."""
        with_y = np.append(columns, len(self.power))
        row, column = (with_y[side] for side in np.tril_indices(len(with_y)))
        origin, unit = self.origin[series, with_y][None], self.unit[series, with_y][None]
        products = self.products[series].take(packed(row, column), axis=1)[None]
        return Gram(self.power[columns], self.rank[columns], self.anchor, origin, unit, self.count[[series]], products)


@inlined
def packed(row: Any, column: Any) -> Any:
    """Where the entry of the lower triangle at `row` >= `column` is kept."""
    return (row * (row + 1) >> 1) + column


def windows(design: Design, y: Floats, start: Ints, width: int) -> Floats:
    """(S, width, p): the columns' sources from each series' row `start` on. NaN outside the rows that there are."""
    sources = np.empty((len(y), width, len(design.kind) + 1))
    _windows(design.shared, design.own, y, design.kind, design.index, np.array(start, np.int64), sources)
    return sources[:, :, :-1]


def _plus(a: Floats, b: Floats) -> Floats:
    with np.errstate(all="ignore"):  # an overflow is reported with its series
        return np.stack(add((a[:, 0], a[:, 1]), (b[:, 0], b[:, 1])), axis=1)


def _sum_rows(
    design: Design, y: Floats, anchor: int, origin: Floats, unit: Floats, earlier: Ints, start: Ints
) -> tuple[Ints, Floats]:
    """The counts and products of the rows. It fills in `origin` and `unit` for the series with no `earlier` rows."""
    series, length = y.shape
    q = origin.shape[1]
    columns = (design.shared, design.own, y, design.kind, design.index)
    _choose_basis(*columns, anchor, start, earlier, origin, unit)
    roots = np.empty((series, 0)) if design.weights is None else np.sqrt(design.weights, order="C")

    def sum_chunk(begin: int) -> tuple[Ints, Floats]:
        count, products = np.zeros(series, np.int64), np.empty((series, 2, packed(q, 0)))
        _sum_chunk(*columns, roots, design.power, anchor, origin, unit, start, begin, count, products)
        return count, products

    if length <= _CHUNK:
        return sum_chunk(0)
    chunks = in_parallel(sum_chunk, range(0, length, _CHUNK))
    count, products = next(chunks)
    for more_count, more_products in chunks:
        count, products = count + more_count, _plus(products, more_products)
    return count, products


@inlined
def _gather(columns: Any, s: int, rows: Ints, tile: Floats) -> None:
    """Copy some rows of a series' sources, and last of its y, to the top left of `tile`."""
    shared, own, y, kind, index = columns
    for j in range(len(kind) + 1):
        where, which = (kind[j], index[j]) if j < len(kind) else (LAG, 0)
        source = shared[which] if where == SHARED else own[s, which] if where == OWN else y[s]
        lag = which if where == LAG else 0
        for r in range(len(rows)):
            row = np.uint64(rows[r] - lag)  # a negative row becomes a huge one
            tile[r, j] = source[row] if row < np.uint64(len(source)) else np.nan


@strided_kernel(strided=3, outputs=1)
def _windows(shared: Floats, own: Floats, y: Floats, kind: Ints, index: Ints, start: Ints, sources: Floats) -> None:
    rows = np.empty(sources.shape[1], np.int64)
    for s in range(len(y)):
        for r in range(len(rows)):
            rows[r] = start[s] + r
        _gather((shared, own, y, kind, index), s, rows, sources[s])


@strided_kernel(strided=3, outputs=2)
def _choose_basis(
    shared: Floats,
    own: Floats,
    y: Floats,
    kind: Ints,
    index: Ints,
    anchor: int,
    start: Ints,
    earlier: Ints,
    origin: Floats,
    unit: Floats,
) -> None:
    """Centre each column on the middle of its range and scale it to about 1, going by a few evenly spaced rows."""
    q = len(kind) + 1
    rows, sample = np.empty(_SAMPLE, np.int64), np.empty((_SAMPLE, q))
    for s in range(len(y)):
        if earlier[s]:
            continue
        last = y.shape[1] - 1
        while last > start[s] and np.isnan(y[s, last]):
            last -= 1
        row = start[s]
        for r in range(_SAMPLE):
            row = max(row, start[s] + (last - start[s]) * r // (_SAMPLE - 1))
            while row < last and np.isnan(y[s, row]):
                row += 1
            rows[r] = row
        _gather((shared, own, y, kind, index), s, rows, sample)

        for j in range(q):
            least, most = np.inf, -np.inf
            for r in range(_SAMPLE):  # a NaN fails both tests
                least = sample[r, j] if sample[r, j] < least else least
                most = sample[r, j] if sample[r, j] > most else most
            if least > most:
                least = most = 0.0
            middle, reach = least / 2 + most / 2, most / 2 - least / 2
            size = reach if anchor != NO_ANCHOR and reach > 0 else abs(middle) + reach
            if size == 0 and j == q - 1:  # a tiny y that the sample missed would underflow into a perfect fit
                for row in range(start[s], last + 1):
                    size = abs(y[s, row]) if abs(y[s, row]) > size else size
            origin[s, j], unit[s, j] = middle, math.ldexp(1.0, 1 - math.frexp(size)[1]) if size else 1.0
        constant = 0.0 if anchor == NO_ANCHOR else origin[s, anchor]
        for j in range(q):
            origin[s, j] = origin[s, j] / constant if constant and j != anchor else 0.0


@strided_kernel(strided=3, outputs=2)
def _sum_chunk(
    shared: Floats,
    own: Floats,
    y: Floats,
    kind: Ints,
    index: Ints,
    roots: Floats,
    power: Ints,
    anchor: int,
    origin: Floats,
    unit: Floats,
    start: Ints,
    begin: int,
    count: Ints,
    products: Floats,
) -> None:
    """Count and sum each series' complete rows in the chunk at `begin`. `roots` (S, T or 0) are of the weights."""
    q = len(kind) + 1
    width, end = whole_lanes(q), min(begin + _CHUNK, y.shape[1])
    rows, sources = np.empty(_TILE, np.int64), aligned_zeros(1, _TILE, width)[0]
    basis, norms = aligned_zeros(1, 2, width)[0], aligned_zeros(1, 1, width)[0, 0]
    tile, sums = aligned_zeros(2, _TILE, width), aligned_zeros(2, width, width)
    for s in range(len(y)):
        for j in range(q):
            basis[0, j], basis[1, j] = origin[s, j], unit[s, j]
        row = max(begin, start[s])
        while row < end:
            size = 0
            while size < _TILE and row < end:
                rows[size] = row
                size += not np.isnan(y[s, row])
                row += 1
            _gather((shared, own, y, kind, index), s, rows[:size], sources)
            size = _to_basis(sources, rows[:size], roots[s], basis, power, max(anchor, 0), tile)
            _add_products(tile, size, q, norms, sums)
            count[s] += size
        for half in range(2):
            for i in range(q):
                for j in range(i + 1):
                    products[s, half, np.uint64(packed(i, j))] = sums[half, i, j]
                for j in range(0, i + 1, LANES):
                    store(sums, (half, i, j), 0.0)


@inlined
def _to_basis(sources: Floats, rows: Ints, roots: Floats, basis: Floats, power: Ints, anchor: int, tile: Floats) -> int:
    """Write the complete ones of the `rows` in `sources` to `tile`, as weighted pairs in the basis, and count them."""
    complete = 0
    for r in range(len(rows)):
        has_gap = len(roots) > 0 and np.isnan(roots[rows[r]])
        for j in range(0, sources.shape[1], LANES):
            source, origin, unit = load(sources, (r, j)), load(basis, (0, j)), load(basis, (1, j))
            has_gap |= has_nan(source)
            offset = origin * -sources[r, anchor]
            high, low = add((source, spread(0.0)), (offset, fused(origin, -sources[r, anchor], -offset)))
            store(tile, (0, complete, j), high * unit)
            store(tile, (1, complete, j), low * unit)
        rows[complete] = rows[r]
        complete += not has_gap
    for j in range(len(power)):
        if power[j] > 1:
            below, base = np.uint64(j - 1), np.uint64(j + 1 - power[j])
            for r in range(complete):
                tile[0, r, j], tile[1, r, j] = times(
                    (tile[0, r, below], tile[1, r, below]), (tile[0, r, base], tile[1, r, base])
                )
    for r in range(complete if len(roots) else 0):
        for j in range(0, sources.shape[1], LANES):
            high, low = load(tile, (0, r, j)), load(tile, (1, r, j))
            product = high * roots[rows[r]]
            store(tile, (0, r, j), product)
            store(tile, (1, r, j), fused(low, roots[rows[r]], fused(high, roots[rows[r]], -product)))
    return complete


@inlined
def _add_products(tile: Floats, size: int, q: int, norms: Floats, sums: Floats) -> None:
    """Add the products of the first `size` rows of `tile` to the lower triangle of `sums`, 4 by 8 entries at a time."""
    for j in range(0, q, LANES):
        squares = spread(0.0)
        for r in range(size):
            squares = fused(load(tile, (0, r, j)), load(tile, (0, r, j)), squares)
        store(norms, (j,), root(squares))
    for i in range(0, q, 4):
        for j in range(0, i + 1, LANES):
            bound, zero = 3.0 * load(norms, (j,)), spread(0.0)
            a, b = (bound * norms[i], zero), (bound * norms[i + 1], zero)
            c, d = (bound * norms[i + 2], zero), (bound * norms[i + 3], zero)
            for r in range(size):
                across = load(tile, (0, r, j)), load(tile, (1, r, j))
                a = _add_biased(a, across, (tile[0, r, i], tile[1, r, i]))
                b = _add_biased(b, across, (tile[0, r, i + 1], tile[1, r, i + 1]))
                c = _add_biased(c, across, (tile[0, r, i + 2], tile[1, r, i + 2]))
                d = _add_biased(d, across, (tile[0, r, i + 3], tile[1, r, i + 3]))
            for k, (high, low) in enumerate((a, b, c, d)):
                before = load(sums, (0, i + k, j)), load(sums, (1, i + k, j))
                high, low = add(before, (high - bound * norms[i + k], low))
                store(sums, (0, i + k, j), high)
                store(sums, (1, i + k, j), low)


@inlined
def _add_biased(total: Pair, a: Pair, b: Pair) -> Pair:
    """total + a * b in six operations, for a total that began at three times a bound on the sum (Cauchy-Schwarz).

    Such a total stays within a factor of two of itself, so the step that it takes is exact, and so is the remainder.
    """
    high = fused(a[0], b[0], total[0])
    remainder = fused(a[0], b[0], total[0] - high)
    return high, total[1] + fused(a[1], b[0], fused(a[0], b[1], remainder))
