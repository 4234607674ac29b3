"""The predictive distributions of a batch of fitted regressions."""

import math
from dataclasses import dataclass

import numpy as np

from posterity.distributions.mixture import Distributions, Marginals
from posterity.regression.batch import Posteriors
from posterity.regression.design import LAG, Design
from posterity.regression.imputation import first_relevant_rows, impute
from posterity.regression.recursion import Recursion, RecursiveForecast
from posterity.runtime.compiled import Floats, Ints, kernel, vector_kernel
from posterity.runtime.gapped import deviation_of, mean_of
from posterity.runtime.lanes import LANES, fused, load, spread, store, whole_lanes


@dataclass(frozen=True, eq=False)
class Fitted:
    """Posteriors, with the series that they were fitted to and columns that reach into the future."""

    posteriors: Posteriors
    design: Design
    y: Floats  # (S, T), NaN in gaps and after the history
    lengths: Ints  # (S,) of the histories

    @property
    def lags(self) -> Ints:
        """(m,): how far back each lag column looks."""
        return self.design.index.compress(self.design.kind == LAG)

    def take(self, series: Ints) -> Fitted:
        """Some of the series."""
        return Fitted(self.posteriors.take(series), self.design.take(series), self.y[series], self.lengths[series])

    def forecast(self, horizon: int, power: float = 1, lower: float = -np.inf, noise: bool = True) -> Distributions:
        """(S, horizon): new values or, without `noise`, their expectations. `power` and `lower` are `Marginals`'.

        A row x of weight w, whose lags are all observed, is t(df) about x'b, with scale² σ² (1/w + x'(X'WX)⁻¹x).
        """
        posteriors = self.posteriors
        # Only a step nearer than the shortest lag can have all its lags observed, and so be exactly a t.
        rows = posteriors.rows(self.design, self.y, self.lengths, int(self.lags.min(initial=horizon)))
        sigma = posteriors.sigma[:, None] * noise * np.sqrt(self._variances(self.lengths, rows.shape[1]))
        location, scale = _student(_forms(rows, posteriors, posteriors.root), sigma)
        exact = Marginals.student(location, scale, posteriors.df, power, lower)
        if not len(self.lags):
            return exact
        return RecursiveForecast(self.recursion(horizon, noise), horizon, exact)

    def total(self, weights: Floats) -> Marginals | None:
        """(S, G): sums of the steps ahead by `weights` (S, G, horizon), or None if there are lags.

        With x = Σ a[h] x[h], a sum is t(df) about x'b, with scale² σ² (Σ a[h]² / w[h] + x'(X'WX)⁻¹x).
        """
        if len(self.lags):
            return None
        posteriors = self.posteriors
        rows = posteriors.rows(self.design, self.y, self.lengths, weights.shape[2])
        rows = np.where(weights.sum(axis=1)[..., None], rows, 0)  # a step that is in no sum may lack its covariates
        sums = np.einsum("sgh,shp->sgp", weights, rows)
        variances = np.nan_to_num(self._variances(self.lengths, weights.shape[2]))[:, None]
        noise = posteriors.sigma[:, None] * np.sqrt((weights**2 * variances).sum(axis=2))
        return Marginals.student(*_student(_forms(sums, posteriors, posteriors.root), noise), posteriors.df)

    def curves(self, horizon: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, T): draws of the only series' curve. For `horizon` steps past its end, each feeds its own lags."""
        recursion, (_, root) = self.recursion(horizon), self.lag_coefficients()
        t, _ = recursion.draw(0, count, generator)
        rows = self.posteriors.rows(self.design, self.y, np.zeros(1, np.int64), self.y.shape[1])
        forms = _forms(rows, self.posteriors, root)[0]
        curves: Floats = forms[:, 0] + (forms[:, 1:] @ t[: root.shape[1]]).T
        recursion.run(0, t, np.zeros((recursion.skip[0] + horizon, count)), steps := np.empty((count, horizon)))
        curves[:, self.lengths[0] :][:, :horizon] = steps
        return curves

    def lag_coefficients(self) -> tuple[Floats, Floats]:
        """The lag coefficients (S, m, 1 + m) as `Recursion` takes them, and the root (S, p, p) with the same axes."""
        posteriors, is_lag = self.posteriors, self.design.kind == LAG
        root, m = posteriors.root, len(self.lags)
        if m:
            # Their sum goes first: it decides how near a unit root the series is, and that decides far forecasts.
            leading = np.nan_to_num(root.compress(is_lag, axis=1), copy=False)
            leading[:, 0] = leading.sum(axis=1)
            _turn_axes(leading, root := root.copy())
        loadings = posteriors.sigma[:, None, None] * root[:, is_lag, :m]
        return np.ascontiguousarray(np.dstack([posteriors.basis_coef[:, is_lag], loadings])), root

    def recursion(self, horizon: int, noise: bool = True) -> Recursion:
        """The series' next `horizon` steps, ready to run. Without lags, each step is its input and noise."""
        posteriors, lags = self.posteriors, self.lags
        reach = int(lags.max(initial=0))
        coefficients, root = self.lag_coefficients()
        start, centre = self._start() if reach else (self.lengths, np.zeros(len(self.y)))
        skip = self.lengths - start
        inputs = self._inputs(root, centre, start, int(skip.max()) + horizon)
        past = np.take_along_axis(self.y, np.maximum(start[:, None] + np.arange(-reach, 0), 0), axis=1)
        gaps = np.isnan(past) & ~posteriors.failed[:, None]

        axes = root.shape[1] + gaps.sum(axis=1)
        forms = np.zeros((len(past), reach + inputs.shape[1], 1 + axes.max()))
        forms[:, :reach, 0] = past - centre[:, None]
        forms[:, reach:, : inputs.shape[2]] = inputs
        if len(gappy := np.flatnonzero(gaps.any(axis=1))):
            some, pasts = self.take(gappy), forms[gappy, :reach]
            first = first_relevant_rows(some.y, start[gappy], reach)
            inputs = some._inputs(root[gappy], centre[gappy], first, int((start[gappy] - first).max()))
            d = some.y - centre[gappy, None]
            sigma = some.posteriors.sigma * np.sqrt(some._usual_variance())
            impute(d, deviation_of(d), first, start[gappy], inputs, lags, coefficients[gappy], sigma, pasts)
            forms[gappy, :reach] = pasts
        variances = self._variances(start, 0 if self.design.weights is None else inputs.shape[1])
        return Recursion(
            lags, coefficients, forms, axes, skip, centre, posteriors.sigma, posteriors.df, noise, variances
        )

    def _variances(self, start: Ints, width: int) -> Floats:
        """(S, width): the noise's variance over σ², from row `start` on. A gap with no weight has the usual one."""
        if self.design.weights is None:
            return np.ones((len(start), width))
        rows = np.minimum(start[:, None] + np.arange(width), self.y.shape[1] - 1)
        variances = 1 / np.take_along_axis(self.design.weights, rows, axis=1)
        return np.where(
            np.isnan(variances) & (rows < self.lengths[:, None]), self._usual_variance()[:, None], variances
        )

    def _usual_variance(self) -> Floats:
        """(S,): the mean of that over the history."""
        return np.ones(len(self.y)) if self.design.weights is None else mean_of(0 * self.y + 1 / self.design.weights)

    def _start(self) -> tuple[Ints, Floats]:
        """(S,) each: the row from which the recursion runs, and the last value observed.

        It runs from that value on, through any gap at the end, but cannot cross a row that lacks a covariate.
        """
        last = self.y.shape[1] - 1 - np.isfinite(self.y[:, ::-1]).argmax(axis=1)
        start = np.where(self.posteriors.failed, self.lengths, last + 1)
        if (width := int((self.lengths - start).max())) > 0:
            rows = self.posteriors.rows(self.design, self.y, start, width)[:, :, self.design.kind != LAG]
            after = start[:, None] + np.arange(1, width + 1)
            blocked = np.isnan(rows).any(axis=2) & (after <= self.lengths[:, None])
            start = np.where(blocked, after, start[:, None]).max(axis=1)
        return start, self.y[np.arange(len(last)), last]

    def _inputs(self, root: Floats, centre: Floats, start: Ints, width: int) -> Floats:
        """(S, width, 1 + p): forms of y - centre from row `start` on, were every lag at the centre."""
        posteriors, is_lag = self.posteriors, self.design.kind == LAG
        rows = posteriors.rows(self.design, self.y, start, width)
        rows[:, :, is_lag] = (centre[:, None] - posteriors.origin[:, is_lag])[:, None]
        forms = _forms(rows, posteriors, root)
        forms[:, :, 0] -= centre[:, None]
        return forms


def _forms(rows: Floats, posteriors: Posteriors, root: Floats) -> Floats:
    """(S, N, 1 + p): `rows` (S, N, p) times the coefficients, as a mean and loadings on the axes of `root`."""
    forms = np.empty((*rows.shape[:2], 1 + root.shape[2]))
    rows, coef, sigma, root = map(np.ascontiguousarray, (rows, posteriors.basis_coef, posteriors.sigma, root))
    _multiply(rows, coef, sigma, root, forms)
    return forms


def _student(forms: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """(S, N) each: the location and scale of `forms`, with independent `noise` added."""
    return forms[:, :, 0], np.sqrt(np.vecdot(forms[:, :, 1:], forms[:, :, 1:]) + noise**2)


@kernel
def _multiply(rows: Floats, coef: Floats, sigma: Floats, root: Floats, forms: Floats) -> None:
    """Unlike BLAS, this adds in one order however many rows there are, so that padding changes no digit."""
    p, width = rows.shape[2], forms.shape[2]
    matrix = np.zeros((p + 1, whole_lanes(width)))  # the last row is for the product
    for s in range(len(rows)):
        for i in range(p):
            matrix[i, 0] = coef[s, i]
            for j in range(width - 1):
                matrix[i, j + 1] = sigma[s] * root[s, i, j]
        for r in range(rows.shape[1]):
            for j in range(0, width, LANES):
                total = spread(0.0)
                for i in range(p):
                    total = fused(rows[s, r, i], load(matrix, (i, j)), total)
                store(matrix, (p, j), total)
            for j in range(width):
                forms[s, r, j] = matrix[p, j]


@vector_kernel
def _turn_axes(leading: Floats, root: Floats) -> None:
    """Turn the axes of both, in place, until `leading` (S, m, p) is lower triangular with a positive diagonal.

    Each step is a Householder reflection, as in a QR factorisation.
    """
    m, p = leading.shape[1:]
    normal = np.empty(p)
    for s in range(len(root)):
        for j in range(m):
            largest = squares = 0.0
            for k in range(j, p):
                largest = max(largest, abs(leading[s, j, k]))
            if largest == 0:
                continue
            for k in range(p):
                normal[k] = leading[s, j, k] / largest if k >= j else 0.0
                squares += normal[k] * normal[k]
            length = math.copysign(math.sqrt(squares), normal[j])
            normal[j] += length
            _reflect(leading[s], normal, j, length)
            _reflect(root[s], normal, j, length)


@vector_kernel
def _reflect(rows: Floats, normal: Floats, axis: int, length: float) -> None:
    """Reflect each row so that the vector `normal`, less `length` on this axis, comes to point along the axis."""
    factor, sign = 1 / (length * normal[axis]), -math.copysign(1.0, length)
    for i in range(len(rows)):
        along = 0.0
        for k in range(len(normal)):
            along += rows[i, k] * normal[k]
        for k in range(len(normal)):
            rows[i, k] -= along * factor * normal[k]
        rows[i, axis] *= sign
