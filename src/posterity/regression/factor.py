"""From the products of a batch's columns to each series' posterior, or the reason that it has none.

b = (X'X)⁻¹X'y, S = y'y − b'X'y and σ² = S / (n − p). The coefficients are t(n − p) about b, with scale σ² (X'X)⁻¹.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from posterity.regression.basis import NO_ANCHOR, uncentre
from posterity.regression.design import REQUIRED
from posterity.regression.gram import Gram, packed
from posterity.runtime.compiled import Bools, Floats, Ints, inlined, kernel
from posterity.runtime.lanes import LANES, aligned_zeros, load, store, whole_lanes
from posterity.runtime.precise import add, add_multiple, reciprocal

FITTED, TOO_FEW_ROWS, DEPENDENT, OUT_OF_RANGE = range(4)

# A column is spanned by others when what they leave of it is within these shares of the sums of squares involved.
_REQUIRED_NOISE = 1e-25  # about the mean: past this the products would leave under five digits
_OPTIONAL_NOISE = 1e-16  # the same for optional columns, which are computed, and so not exact to the last place
_ROUNDING_NOISE = 2.5e-31  # about zero: two units in the last place of the values
_VANISHING = 1e-18  # the mean square of an optional column that is nothing but rounding
# A fit is perfect when its residuals are no more than the rounding of the products, or of y itself.
_PRODUCT_NOISE = 3e-29
_Y_NOISE = 2e-32
_DUST = 1e-18  # of that rounding: a smaller term in a perfect fit is left over from the arithmetic
_SMALLEST, _LARGEST = 1e-260, 1e300  # between which a pair of doubles keeps its digits


@dataclass(frozen=True, eq=False)
class Solution:
    """The posteriors of S regressions on p columns. Every float of a series that failed is NaN.

    `coef` and `stderr` are in the user's units. Anything that combines coefficients loses fewer digits in the working
    basis `z[j] = (source - origin[j]) ** power[j]`, where y is about `z @ basis_coef`.
    """

    gram: Gram
    status: Ints  # (S,) FITTED, or why not
    kept: Bools  # (S, p); False where a column was left out
    tangled: Bools  # (S, p) the columns that make a series DEPENDENT
    coef: Floats  # (S, p), NaN where left out
    stderr: Floats  # (S, p), NaN where left out
    basis_coef: Floats  # (S, p), 0 where left out
    root: Floats  # (S, p, p) upper triangular: the inverse of Z'Z is root @ root.T. 0 where left out
    df: Floats  # (S,)
    sigma: Floats  # (S,)
    r_squared: Floats  # (S,) about the mean if there is an intercept, and otherwise about zero
    log_det: Floats  # (S,) log |X'X|, of the columns kept

    @classmethod
    def of(cls, gram: Gram) -> Self:
        """Factor the products."""
        series, p = len(gram.count), len(gram.power)
        status, flags = np.zeros(series, np.int64), np.zeros((2, series, p), np.bool_)
        vectors, root, numbers = np.empty((3, series, p)), np.empty((series, p, p)), np.empty((4, series))
        orders = np.empty((2, p + 1), np.int64)  # of the columns and then y: as they are, and by rank
        orders[:] = np.arange(p + 1)
        orders[1, :p] = gram.rank.argsort(kind="stable")
        sums = (gram.products, gram.count, gram.origin, gram.unit, gram.power, gram.anchor)
        _factor(*sums, gram.rank, orders, status, flags, vectors, root, numbers)
        kept, tangled, coef, stderr, basis_coef = flags[0], flags[1], vectors[0], vectors[1], vectors[2]
        df, sigma, r_squared, log_det = numbers[0], numbers[1], numbers[2], numbers[3]
        return cls(gram, status, kept, tangled, coef, stderr, basis_coef, root, df, sigma, r_squared, log_det)

    @property
    def count(self) -> Ints:
        """(S,): the rows that were fitted."""
        return self.gram.count

    @property
    def origin(self) -> Floats:
        """(S, p): what the working basis subtracts from each source. It is 0 for an intercept, and without one."""
        return self.gram.origin[:, :-1]

    @property
    def squares(self) -> Floats:
        """(S,): the least sum of squares, S(b)."""
        return self.sigma**2 * self.df

    @property
    def failed(self) -> Bools:
        """(S,): which series have no posterior."""
        return np.not_equal(self.status, FITTED)

    def take(self, series: Ints) -> Self:
        """The posteriors of some of the series. One may be taken more than once."""
        arrays = {field.name: getattr(self, field.name)[series] for field in fields(self) if field.name != "gram"}
        return replace(self, gram=self.gram.take(series), **arrays)

    def problem(self, series: int, names: Sequence[str]) -> str | None:
        """Why a series has no posterior, and what to do about it, given its columns' names. None if it has one."""
        status = self.status[series]
        if status == TOO_FEW_ROWS:
            rows, p = int(self.count[series]), len(names)
            return (
                f"Too few rows: {rows} usable for {p} coefficient{'s' * (p != 1)}. A fit needs more rows than"
                f" coefficients: give at least {p + 1} complete rows, or use a smaller model."
            )
        if status == DEPENDENT:
            *others, last = (names[j] for j in np.flatnonzero(self.tangled[series]).tolist())
            if not others:
                return f"{last} is zero in every row fitted, so the data say nothing about its effect. Remove it."
            return (
                f"{', '.join(others)} and {last} are linearly dependent (collinear): in the rows fitted, one is a"
                " multiple or a combination of the rest, so their effects cannot be told apart. Remove what repeats."
            )
        if status == OUT_OF_RANGE:
            return (
                "The values are infinite, or so far apart in size that the fit overflows a double. Check for wild"
                " values, rescale the columns, or lower the degree."
            )
        return None


@kernel
def _factor(
    products: Floats,
    count: Ints,
    origin: Floats,
    unit: Floats,
    power: Ints,
    anchor: int,
    rank: Ints,
    orders: Ints,
    status: Ints,
    flags: Bools,
    vectors: Floats,
    root: Floats,
    numbers: Floats,
) -> None:
    """Fill in the fields of a `Solution`, which the last five arguments hold in its order."""
    p = len(power)
    matrix = aligned_zeros(2, p + 2, whole_lanes(p + 1))
    scratch = aligned_zeros(1, 5, p + 1)[0]
    squares, noise, weight, scale, centre = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for s in range(len(count)):
        sums, kept = products[s], flags[0, s]
        in_range = _measure(sums, count[s], origin[s], unit[s], power, anchor, rank, squares, noise, scale, centre)

        # The root is triangular in the order of elimination, so that order is the columns' own. Only if some column
        # is spanned does a pass by rank have to settle which ones go, and a third pass start again without them.
        for attempt in range(3):
            spanned = _eliminate(sums, orders[attempt & 1], noise, kept, attempt == 2, matrix, weight)
            if not spanned and attempt == 0:
                break

        df, required, dependent, log_det, floor = count[s], 0, False, 0.0, noise[p]
        for j in range(p):
            df -= kept[j]
            required += rank[j] == REQUIRED
            dependent |= rank[j] == REQUIRED and not kept[j]
            log_det -= 2 * np.log(weight[j] * scale[j]) if kept[j] else 0.0
            floor += _PRODUCT_NOISE * matrix[0, j, p] * matrix[0, j, p] * squares[j]
        residual = matrix[0, p, p] if matrix[0, p, p] > floor else 0.0
        total = squares[p]
        if anchor != NO_ANCHOR:
            total -= sums[0, packed(p, anchor)] * sums[0, packed(p, anchor)] / squares[anchor]
        sigma = np.sqrt(residual / df)
        numbers[0, s], numbers[1, s], numbers[3, s] = df, sigma / scale[p], log_det
        numbers[2, s] = max(0.0, 1 - residual / total) if residual else 1.0

        if anchor != NO_ANCHOR:  # give y back its origin
            intercept = add((matrix[0, anchor, p], matrix[1, anchor, p]), (-centre[p], 0.0))
            matrix[0, anchor, p], matrix[1, anchor, p] = intercept
        dust = 0.0 if residual else _DUST * floor
        for i in range(p):
            vectors[2, s, i] = _coefficient(matrix[0, i, p], squares[i], dust) * (scale[i] / scale[p])
            for j in range(p):
                root[s, i, j] = matrix[0, i, j] * weight[j] * scale[i]
        uncentre(matrix, centre, power, anchor)
        for i in range(p):
            variance, to_user = 0.0, scale[i] / scale[p]
            for j in range(p):
                variance += (matrix[0, i, j] * weight[j]) * (matrix[0, i, j] * weight[j])
            coef = _coefficient(matrix[0, i, p], squares[i], dust) * to_user
            stderr = sigma * np.sqrt(variance) * to_user
            vectors[0, s, i], vectors[1, s, i] = (coef, stderr) if kept[i] else (np.nan, np.nan)
            in_range &= abs(coef) + stderr < np.inf and to_user > 1 / _LARGEST

        if df < 1 or count[s] <= required:
            status[s] = TOO_FEW_ROWS
        elif not in_range:
            status[s] = OUT_OF_RANGE
        elif dependent:
            status[s] = DEPENDENT
            _find_tangled(matrix[0], squares, rank, kept, flags[1, s])
        if status[s] != FITTED:
            numbers[0, s] = numbers[1, s] = numbers[2, s] = numbers[3, s] = np.nan
            for i in range(p):
                vectors[0, s, i] = vectors[1, s, i] = vectors[2, s, i] = np.nan
                for j in range(p):
                    root[s, i, j] = np.nan


@inlined
def _measure(
    sums: Floats,
    count: int,
    origin: Floats,
    unit: Floats,
    power: Ints,
    anchor: int,
    rank: Ints,
    squares: Floats,
    noise: Floats,
    scale: Floats,
    centre: Floats,
) -> bool:
    """Fill in the last four, (q,) each, and say whether they are far enough from overflow and underflow.

    They are each column's sum of squares, how much of that could be rounding, the factor by which the column was
    scaled, and its origin in those scaled units.
    """
    p, in_range = len(power), True
    anchor_squares = 0.0 if anchor == NO_ANCHOR else sums[0, packed(anchor, anchor)]
    weight = float(count) if anchor == NO_ANCHOR else anchor_squares  # of all the rows together
    for j in range(p + 1):
        raised = j < p and power[j] > 1
        squares[j] = sums[0, packed(j, j)]
        scale[j] = unit[j] * scale[j - 1] if raised else unit[j]
        centre[j] = origin[j] * unit[j] / unit[anchor]
        about_zero = squares[j] + (0.0 if raised else centre[j] * anchor_squares * centre[j])
        if j == p:
            noise[j] = _PRODUCT_NOISE * squares[j] + _Y_NOISE * about_zero
        elif rank[j] == REQUIRED:
            noise[j] = _REQUIRED_NOISE * squares[j] + _ROUNDING_NOISE * about_zero
        else:
            noise[j] = _OPTIONAL_NOISE * squares[j] + _VANISHING * weight * scale[j] * scale[j]
        in_range &= noise[j] < _LARGEST and 1 / _LARGEST < scale[j] < _LARGEST and not 0 < squares[j] < _SMALLEST
    return in_range


@inlined
def _coefficient(entry: float, squares: float, dust: float) -> float:
    """The coefficient for an entry of y's combination. One whose term's sum of squares is under `dust` is plain 0."""
    return 0.0 if entry * entry * squares < dust else 0.0 - entry


@inlined
def _eliminate(
    sums: Floats, order: Ints, noise: Floats, kept: Bools, settled: bool, matrix: Floats, weight: Floats
) -> bool:
    """Make each column, taken in `order`, orthogonal to those kept before it, working on their products alone.

    Column j of `matrix` (2, q + 1, whole lanes) ends as the combination of columns that gives what is left of the j-th,
    and `weight[j]` as the reciprocal of that remainder's length. For y, the last, this is minus the coefficients above
    the sum of squared residuals. Unless `kept` is `settled`, it is decided here. Returns whether any was left out.
    """
    p = len(kept)
    spare = p + 1  # a copy of the pivot's row, while that row becomes the multiples of it that the others lose
    for half in range(2):
        for i in range(p + 1):
            for j in range(i, p + 1):
                matrix[half, i, j] = sums[half, np.uint64(packed(max(order[i], order[j]), min(order[i], order[j])))]
    spanned = False
    for j in range(p):
        if not settled:
            floor = noise[order[j]]
            for i in range(j):
                floor += matrix[0, i, j] * matrix[0, i, j] * noise[order[i]]
            kept[order[j]] = matrix[0, j, j] > floor
        keep = kept[order[j]]
        spanned |= not keep
        weight[j] = 1 / np.sqrt(matrix[0, j, j]) if keep else 0.0
        inverse = reciprocal((-matrix[0, j, j], -matrix[1, j, j])) if keep else (0.0, 0.0)
        for half in range(2):
            for k in range(j + 1):
                matrix[half, j, k] = 0.0
            for k in range(0, matrix.shape[2], LANES):
                store(matrix, (half, spare, k), load(matrix, (half, j, k)))
                store(matrix, (half, j, k), 0.0)
        if keep:
            add_multiple(matrix, j, inverse, spare, j + 1)
            for i in range(p + 1):
                if i != j:
                    at = (i, j) if i < j else (spare, i)
                    factor = matrix[0, at[0], at[1]], matrix[1, at[0], at[1]]
                    add_multiple(matrix, i, factor, j, max(i, j + 1))
        matrix[0, j, j] = 1.0
    return spanned


@inlined
def _find_tangled(combinations: Floats, squares: Floats, rank: Ints, kept: Bools, tangled: Bools) -> None:
    """Mark each required column that is spanned, and the columns that do more than round in spanning it."""
    for j in range(len(kept)):
        if rank[j] == REQUIRED and not kept[j]:
            tangled[j] = True
            for i in range(len(kept)):
                tangled[i] |= combinations[i, j] * combinations[i, j] * squares[i] > 1e-12 * squares[j]
