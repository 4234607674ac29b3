"""Regression on plain arrays, and its exact posterior."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from posterity import limits
from posterity.distributions.student import StudentMargins, StudentT, draw_stretch, log_density, squared_length
from posterity.distributions.uncertain import as_floats, tails
from posterity.distributions.validation import Seed, check_size, finite, generator, points, read_only
from posterity.errors import PosterityError
from posterity.regression.basis import NO_ANCHOR, shift
from posterity.regression.design import OWN, Design
from posterity.regression.factor import Solution
from posterity.regression.gram import Gram
from posterity.runtime.compiled import Floats, Ints
from posterity.runtime.small_tables import Shown
from posterity.runtime.strided import strided_kernel


def regress(y: ArrayLike, X: ArrayLike) -> Posterior:
    """The posterior of `y = X @ beta + noise`, for independent normal noise and flat priors on beta and log sigma.

    `y` is (n,) and `X` is (n, p), with n > p. X is taken as given, so no intercept is added, and an array of doubles
    is not copied.
    """
    values, matrix = _as_rows(y, X)
    if not 0 < matrix.shape[1] <= limits.MODEL_COLUMNS:
        raise PosterityError(
            f"X must have from 1 to {limits.MODEL_COLUMNS:,} columns, one for each coefficient; its shape is"
            f" {matrix.shape}. Is it transposed?"
        )
    gram = Gram.of(_design(matrix, np.full(matrix.shape[1], 1)), values[None], _constant_column(matrix))
    _check_finite(gram, len(values), values, matrix)
    return Posterior(gram, _column_names(X))


@dataclass(frozen=True, eq=False, repr=False)
class Draws(Shown):
    """Independent draws from a posterior. Each row of `coef` (count, p) goes with that entry of `sigma` (count,)."""

    coef: Floats
    sigma: Floats
    names: tuple[str, ...]

    def _table(self) -> tuple[str, Sequence[object], Mapping[str, Floats]]:
        lower, median, upper = np.quantile(np.column_stack([self.coef, self.sigma]), [0.025, 0.5, 0.975], axis=0)
        columns = {"median": median, "lower_95": lower, "upper_95": upper}
        return f"{len(self.sigma):,} joint draws of coef and sigma", [*self.names, "sigma"], columns


class Posterior(StudentMargins):
    """The exact posterior of a regression's coefficients and noise, as `regress` returns it.

    `interval`, `quantile` and `probability` are about each coefficient by itself.
    """

    def __init__(self, gram: Gram, names: Sequence[str] | None = None) -> None:
        self._names = names
        self._solution = solution = Solution.of(gram)
        if solution.status[0]:
            raise PosterityError(solution.problem(0, names or [f"column {j} of X" for j in range(len(gram.power))]))
        self._location, self._scale, self._df = solution.coef[0], solution.stderr[0], float(solution.df[0])

    @property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names: those of a table's columns, or x0, x1, …"""
        return tuple(self._names or (f"x{j}" for j in range(len(self._location))))

    @property
    def coef(self) -> Floats:
        """(p,): the posterior median of each coefficient, which is the least-squares estimate b."""
        return read_only(self._location)

    @property
    def stderr(self) -> Floats:
        """(p,): the scale of each coefficient's t."""
        return read_only(self._scale)

    @property
    def scale_matrix(self) -> Floats:
        """(p, p): sigma² (X'X)⁻¹."""
        return read_only(self._root @ self._root.T)

    @property
    def df(self) -> int:
        """The degrees of freedom, n - p."""
        return int(self._df)

    @property
    def sigma(self) -> float:
        """The estimate of the noise's standard deviation, sqrt(S(b) / df)."""
        return float(self._solution.sigma[0])

    def sigma_interval(self, level: float = 0.95) -> Floats:
        """(2,): the central interval of the noise's standard deviation.

        Args:
            level: The probability that it holds.
        """
        chi_squared = cast(Floats, special.chdtri(self._df, tails(level)))
        return np.sqrt(self._df / chi_squared) * self.sigma

    def sum_of_squares(self, beta: ArrayLike) -> Floats:
        """S(beta) = ‖y - X @ beta‖², at `beta` (p,) or at each row of `beta` (..., p)."""
        return self._excess(beta, 1.0) + float(self._solution.squares[0])

    def logpdf(self, beta: ArrayLike, sigma: ArrayLike | None = None) -> Floats:
        """The log of the coefficients' joint density at `beta` (p,) or (..., p). With `sigma`, that of both."""
        p, df, estimate = len(self._location), self._df, self.sigma
        if not estimate:
            raise PosterityError("The fit is perfect, so the posterior is the single point `coef` and has no density.")
        distance = self._excess(beta, estimate)
        log_volume = p * math.log(estimate) - float(self._solution.log_det[0]) / 2
        if sigma is None:
            return log_density(distance, p, df) - log_volume
        ratio = finite("sigma", sigma) / estimate
        if (ratio <= 0).any():
            raise PosterityError(f"sigma must be above 0; got {sigma!r}.")
        try:
            of_beta = log_density(distance / ratio**2, p, math.inf) - p * np.log(ratio) - log_volume
        except ValueError:
            raise PosterityError(
                f"Give one sigma, or one for each beta; got {ratio.size} for {distance.size}."
            ) from None
        half_chi_squared = df / 2 / ratio**2
        of_sigma = df / 2 * np.log(half_chi_squared) - half_chi_squared - math.lgamma(df / 2)
        both: Floats = of_beta + of_sigma + np.log(2 / (ratio * estimate))
        return both

    def sample(self, count: int = 1000, seed: Seed = None) -> Draws:
        """Independent joint draws: `.coef` (count, p) and `.sigma` (count,).

        Args:
            count: How many draws.
            seed: A number or a generator. By default the draws are fresh.
        """
        count = limits.check_count("count", count, limits.DRAWS)
        check_size("The draws", count, len(self._location))
        source = generator(seed)
        stretch = draw_stretch(source, self._df, count)
        normal = source.standard_normal((count, len(self._location))) @ self._root.T
        return Draws(read_only(self._location + stretch[:, None] * normal), read_only(self.sigma * stretch), self.names)

    def linear(self, A: ArrayLike) -> StudentT:
        """The posterior of `A @ beta`, for `A` (m, p) or (p,): fitted values, without new noise, or contrasts."""
        return self._combine("A", A, noise=0.0)

    def predict(self, X_new: ArrayLike) -> StudentT:
        """The joint distribution of new observations, noise included, at the rows of `X_new` (m, p) or (p,)."""
        return self._combine("X_new", X_new, noise=self.sigma)

    def normal(self) -> StudentT:
        """The normal that the coefficients' t approaches as n grows: mean `coef` and covariance `scale_matrix`."""
        return StudentT.from_root(self._location, self._root, math.inf)

    def update(self, y_new: ArrayLike, X_new: ArrayLike) -> Posterior:
        """The posterior after more rows, as if all had been fitted at once. The earlier rows are not needed.

        Args:
            y_new, X_new: The new values (m,), and their rows (m, p).
        """
        before = self._solution.gram
        values, matrix = _as_rows(y_new, np.atleast_2d(self._rows("X_new", X_new)))
        design = _design(matrix, before.power)
        if before.power.max() > 1:
            _check_powers(matrix, design, before.anchor)
        gram = before.plus(design, values[None], np.zeros(1, np.int64))
        _check_finite(gram, before.count[0] + len(values), values, matrix)
        return Posterior(gram, self._names)

    @cached_property
    def _root(self) -> Floats:
        """(p, p): a root of the scale matrix."""
        return self._shift(self.sigma * self._solution.root[0].T, 1).T

    def _shift(self, vectors: Floats, direction: int, *, rows: bool = False) -> Floats:
        gram, centre = self._solution.gram, direction * self._solution.origin[0]
        flat = vectors.reshape(-1, len(centre))
        return shift(flat, centre, gram.power, gram.anchor, rows=rows).reshape(vectors.shape)

    def _excess(self, beta: ArrayLike, unit: float) -> Floats:
        """(beta - b)' X'X (beta - b) / unit²."""
        apart = self._shift(points("beta", beta, len(self._location)) - self._location, -1)
        return squared_length(self._solution.root[0], apart / unit)

    def _combine(self, name: str, given: ArrayLike, noise: float) -> StudentT:
        rows = self._rows(name, given)
        centred, basis_coef = self._shift(rows, 1, rows=True), self._solution.basis_coef[0]
        # Terms cancel less in the working basis for rows near the data, and in the user's for rows near zero.
        nearer_data = np.abs(centred) @ np.abs(basis_coef) < np.abs(rows) @ np.abs(self._location)
        location = np.where(nearer_data, centred @ basis_coef, rows @ self._location)
        return StudentT.from_root(location, self.sigma * (centred @ self._solution.root[0]), self._df, noise)

    def _rows(self, name: str, given: ArrayLike) -> Floats:
        """(m, p) or (p,): rows like those of X. A table that has X's column names may have them in any order."""
        rows, p, columns = finite(name, given), len(self._location), _column_names(given)
        if p == 1 and rows.ndim < 2:
            rows = rows[..., None]
        if rows.ndim not in (1, 2) or rows.shape[-1] != p:
            raise PosterityError(f"{name} must have {p} columns, one for each coefficient; its shape is {rows.shape}.")
        if columns and self._names and set(columns) == set(self._names) and len(set(columns)) == p:
            return rows[..., [columns.index(column) for column in self._names]]
        return rows

    def _table(self) -> tuple[str, Sequence[object], Mapping[str, Floats]]:
        title = f"Posterior from {self._solution.count[0]:,} rows: df {self.df:,}, sigma {self.sigma:.7g}"
        columns = {"estimate": self._location, "stderr": self._scale, **self._bounds()}
        return title, self.names, {**columns, "p_positive": self.probability(above=0).round(4)}


def _as_rows(y: Any, X: Any) -> tuple[Floats, Floats]:
    """(n,) and (n, p)."""
    values, matrix = as_floats("y", y), as_floats("X", X)
    if values.ndim == 0 or values.shape[1:] == (1,):
        values = values.reshape(-1)
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if values.ndim != 1 or matrix.ndim != 2:
        raise PosterityError(
            f"y must have shape (n,) and X (n, p), in that order; got {values.shape} and {matrix.shape}."
        )
    if len(values) != len(matrix):
        raise PosterityError(
            f"The lengths differ: y has {len(values):,} values and X has {len(matrix):,} rows. Give one row a value."
        )
    if hasattr(y, "iloc") and hasattr(X, "iloc") and not y.index.equals(X.index):
        raise PosterityError("y and X have different indexes, so their rows may not match. Align them, or pass arrays.")
    return values, matrix


def _column_names(table: Any) -> list[str] | None:
    names = getattr(table, "column_names", None) or getattr(table, "columns", None)  # pyarrow; pandas and polars
    return None if names is None else [str(name) for name in names]


def _design(matrix: Floats, power: Ints) -> Design:
    """One series' columns, which are views of `matrix`. A power is worked out anew from its first."""
    p = len(power)
    return Design(
        matrix.T[:0], matrix.T[None], np.full(p, OWN), np.arange(1, p + 1) - power, power, np.zeros(p, np.int64), False
    )


def _check_finite(gram: Gram, rows: int, values: Floats, matrix: Floats) -> None:
    """A NaN shows as a row left out and an infinity shows in the sums, so clean data is not searched for either."""
    if gram.count[0] < rows or not math.isfinite(gram.products.sum()):
        finite("y", values)
        finite("X", matrix)


def _check_powers(matrix: Floats, design: Design, anchor: int) -> None:
    """A posterior that was fitted to a polynomial can take only rows of that polynomial."""
    expected = matrix[:, design.index] ** design.power
    if anchor != NO_ANCHOR:
        expected[:, anchor] = 1.0
    if (wrong := np.flatnonzero(~np.isclose(matrix, expected, rtol=1e-9, atol=0).all(axis=0))).size:
        j = wrong[0]
        rule = "1" if j == anchor else f"column {design.index[j]} to the power {design.power[j]}"
        raise PosterityError(f"Column {j} of X_new must be {rule}, as it is in the model that was fitted.")


@strided_kernel(strided=1, outputs=0)
def _constant_column(matrix: Floats) -> int:
    """The first column that looks like an intercept. It only guides the basis, so a glance at some rows is enough."""
    rows, p = matrix.shape
    for j in range(p if rows else 0):
        constant = matrix[0, j] != 0
        for row in range(rows - 1, 0, -(rows // 61 + 1)):
            constant &= matrix[row, j] == matrix[0, j]
        if constant:
            return j
    return NO_ANCHOR
