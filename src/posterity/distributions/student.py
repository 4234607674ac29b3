"""The multivariate Student t."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
lazy from scipy.linalg import solve_triangular

from posterity import limits
from posterity.distributions.quantiles import t_quantile
from posterity.distributions.uncertain import Uncertain, as_floats
from posterity.distributions.validation import Seed, check_size, finite, generator, points, read_only
from posterity.errors import PosterityError
from posterity.runtime.compiled import Floats
from posterity.runtime.small_tables import Shown

_ROUNDING = 1e-8  # how far a given matrix of correlations may be from symmetric, or from positive semidefinite


class StudentMargins(Uncertain, Shown):
    """Numbers that are each a Student t. One of scale 0 is certain."""

    _location: Floats
    _scale: Floats
    _df: float

    def _quantile(self, q: Floats) -> Floats:
        standard = t_quantile(self._df, q)
        return self._location[..., None] + self._scale[..., None] * standard

    def _cdf(self, x: Floats) -> Floats:
        return cast(Floats, special.stdtr(self._df, self._standardise(x)))

    def _survival(self, x: Floats) -> Floats:
        return cast(Floats, special.stdtr(self._df, -self._standardise(x)))

    def _standardise(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.where((x == self._location) & (self._scale == 0), np.inf, (x - self._location) / self._scale)

    def _bounds(self) -> dict[str, Floats]:
        lower, upper = self.interval(0.95).reshape(-1, 2).T
        return {"lower_95": lower, "upper_95": upper}


class StudentT(StudentMargins):
    """A Student t of m numbers jointly, or of one: `location + normal(0, scale_matrix) / sqrt(chi²(df) / df)`.

    `location` is (m,) and `scale_matrix` (m, m), or both are single numbers, the second being the scale squared.
    With `df=inf` it is the normal whose covariance is `scale_matrix`.
    """

    # The scale matrix is kept as root @ root.T + noise² I, so that a million predictions need no million squared.
    _root: Floats  # (*shape, k)
    _noise: float

    def __init__(self, location: ArrayLike, scale_matrix: ArrayLike, df: float) -> None:
        centre, matrix = finite("location", location).copy(), finite("scale_matrix", scale_matrix).copy()
        if centre.ndim > 1 or not centre.size or (matrix.shape != centre.shape * 2 and matrix.size * centre.size != 1):
            raise PosterityError(
                f"location must have shape (m,) and scale_matrix (m, m); got {centre.shape} and {matrix.shape}."
            )
        freedom = as_floats("df", df)
        if freedom.ndim or not freedom > 0:
            raise PosterityError(f"df must be one number above 0, or inf for a normal; got {df!r}.")
        root = _root_of(matrix.reshape(centre.size, centre.size))
        self._hold(centre, root.reshape(*centre.shape, -1), 0.0, float(freedom))
        self._matrix = matrix.reshape(centre.shape * 2)
        self._scale = np.sqrt(np.diag(np.atleast_2d(matrix))).reshape(centre.shape)

    @classmethod
    def from_root(cls, location: Floats, root: Floats, df: float, noise: float = 0.0) -> StudentT:
        """The t whose scale matrix is `root @ root.T` plus `noise²` on its diagonal. `root` is (m, k) or (k,)."""
        student = cls.__new__(cls)
        student._hold(np.asarray(location), root, noise, df)
        return student

    def _hold(self, location: Floats, root: Floats, noise: float, df: float) -> None:
        self._location, self._root, self._noise, self._df = location, root, noise, df
        self._scale = np.asarray(np.hypot.reduce(root, axis=-1, initial=noise))

    @property
    def location(self) -> Floats:
        """(m,): the centre, which is each number's median."""
        return read_only(self._location)[()]

    @property
    def scale(self) -> Floats:
        """(m,): each number's own scale, its standard error."""
        return read_only(self._scale)[()]

    @property
    def scale_matrix(self) -> Floats:
        """(m, m). The covariance is df / (df - 2) times this."""
        return read_only(self._matrix)[()]

    @property
    def df(self) -> float:
        """The degrees of freedom."""
        return self._df

    def __len__(self) -> int:
        return len(self._location)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, which: Any) -> StudentT:
        """The marginal of one number, or the joint marginal of a slice or a list of them."""
        places = np.arange(self._location.size).reshape(self._location.shape)[which]
        if places.ndim > 1 or np.unique(places).size < places.size:
            raise PosterityError(f"Choose one position, a slice, or a list of distinct positions; got {which!r}.")
        return StudentT.from_root(self._location[which], self._root[which], self._df, self._noise)

    def sample(self, count: int = 1000, seed: Seed = None) -> Floats:
        """(count, m): independent joint draws.

        Args:
            count: How many to draw.
            seed: A whole number or a numpy generator, for the same draws on every run.
        """
        count = limits.check_count("count", count, limits.DRAWS)
        check_size("The draws", count, max(self._location.size, self._root.shape[-1]))
        source = generator(seed)
        stretch = draw_stretch(source, self._df, count)
        normal = source.standard_normal((count, self._root.shape[-1])) @ self._root.T
        if self._noise:
            normal += self._noise * source.standard_normal(normal.shape)
        return self._location + (normal.T * stretch).T

    def logpdf(self, x: ArrayLike) -> Floats:
        """The log of the joint density at `x` (m,), or at each row of `x` (..., m)."""
        size = self._location.size
        apart = (points("x", x, size) if self._location.ndim else finite("x", x)[..., None]) - self._location
        distance = squared_length(self._triangle, apart)
        return log_density(distance, size, self._df) - float(np.log(np.abs(np.diag(self._triangle))).sum())

    @cached_property
    def _matrix(self) -> Floats:
        size = self._location.size
        check_size("The scale matrix", size, size)
        rows = self._root.reshape(size, -1)
        matrix: Floats = rows @ rows.T
        matrix[np.diag_indices(size)] += self._noise**2
        return matrix.reshape(self._location.shape * 2)

    @cached_property
    def _triangle(self) -> Floats:
        """(m, m): an upper triangular root of the scale matrix."""
        size = self._location.size
        rows = self._root.reshape(size, -1)
        if self._noise:
            check_size("The scale matrix", size, size)
            rows = np.hstack([rows, self._noise * np.eye(size)])
        if size <= rows.shape[1]:
            triangle = np.asarray(np.linalg.qr(rows[::-1].T, mode="r")).T[::-1, ::-1]
            if (np.abs(np.diag(triangle)) > 1e-14 * self._scale).all():
                return triangle
        raise PosterityError(
            "These numbers have no joint density, as some are certain or are fixed by the others: the scale matrix is"
            " singular. Ask for the density of fewer of them, such as [0] or [:2]."
        )

    def _table(self) -> tuple[str, Sequence[object], Mapping[str, Floats]]:
        title = "Normal" if math.isinf(self._df) else f"Student t with {self._df:.10g} degrees of freedom"
        columns = {"location": self._location.reshape(-1), "scale": self._scale.reshape(-1), **self._bounds()}
        return title, range(self._location.size) if self._location.ndim else [""], columns


def draw_stretch(source: np.random.Generator, df: float, count: int) -> Floats:
    """(count,): draws of sqrt(df / chi²), which stretch a normal into a t."""
    return np.ones(count) if math.isinf(df) else np.sqrt(df / source.chisquare(df, count))


def squared_length(triangle: Floats, vectors: Floats) -> Floats:
    """(...): `v' (triangle @ triangle.T)⁻¹ v` for each v of `vectors` (..., m), given an upper triangle (m, m)."""
    standard = solve_triangular(triangle, vectors.reshape(-1, len(triangle)).T, check_finite=False)
    lengths: Floats = np.square(standard).sum(axis=0).reshape(vectors.shape[:-1])
    return lengths[()]


def log_density(distance: Floats, size: int, df: float) -> Floats:
    """The log density of a standard t of `size` numbers, at this squared distance from its centre."""
    if math.isinf(df):
        return -0.5 * (size * math.log(2 * math.pi) + distance)
    log_gamma_ratio = math.lgamma(size / 2) - float(special.betaln(df / 2, size / 2))  # keeps its digits at large df
    return log_gamma_ratio - size / 2 * math.log(df * math.pi) - (df + size) / 2 * np.log1p(distance / df)


def _root_of(matrix: Floats) -> Floats:
    """A root of a scale matrix, which may be singular. It is found from the correlations, so units do not matter."""
    scale = np.sqrt(np.abs(np.diag(matrix)))
    divisor = np.where(scale > 0, scale, 1.0)
    correlations = matrix / divisor / divisor[:, None]
    values, vectors = np.linalg.eigh(correlations)
    if np.abs(correlations - correlations.T).max() > _ROUNDING or values[0] < -_ROUNDING:
        raise PosterityError("scale_matrix must be symmetric and positive semidefinite, as a covariance matrix is.")
    rounding = values[-1] * len(values) * np.finfo(float).eps
    root: Floats = scale[:, None] * vectors * np.sqrt(np.where(values > rounding, values, 0.0))
    return root
