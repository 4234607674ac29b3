"""Models written out in full, and fitted as written: flat priors, nothing added, nothing shrunk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from posterity.distributions.mixture import Distributions, Marginals, as_observed, transform
from posterity.distributions.student import draw_stretch
from posterity.distributions.uncertain import median_and_tails
from posterity.models.conditionals import students
from posterity.models.interface import Estimate, Estimator, Prior, Simulation
from posterity.models.misfit import Misfit
from posterity.models.transforms import log_jacobian, transformed
from posterity.models.written import findings
from posterity.models.written.conditionals import conditionals
from posterity.panel.block import Block
from posterity.regression.basis import shift
from posterity.regression.batch import Posteriors, solve
from posterity.regression.posterior import Posterior
from posterity.regression.predictive import Fitted
from posterity.regression.sequential import OneStep, one_step
from posterity.regression.stability import explosive_probability
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.terms import Model


class WrittenEstimator(Estimator):
    """One exact posterior for each series, under flat priors."""

    takes_weights = True

    def estimate(self, block: Block, prior: Prior) -> Written:
        model, settings = self.model, self.settings
        power, lower = settings.written_power, settings.written_lower
        columns = model.columns(block)
        y, refused = transformed(block, power)
        posteriors = solve(columns.design, y)
        return Written(model, columns.names, posteriors, _problems(posteriors, columns.names) | refused, power, lower)


def _problems(posteriors: Posteriors, names: Sequence[str]) -> dict[int, str]:
    return {s: posteriors.problem(s, names) or "" for s in np.flatnonzero(posteriors.failed).tolist()}


@dataclass(frozen=True, eq=False)
class Written(Estimate):
    """One exact posterior for each series. Its coefficients and components are on the scale of the transform."""

    model: Model
    names: Sequence[str]
    posteriors: Posteriors
    problems: Mapping[int, str]
    power: float
    lower: float

    def posterior(self, series: int) -> Posterior:
        """One series' joint posterior, over the columns that it kept."""
        return self.posteriors.posterior(series, self.names)

    def update(self, series: Ints, tail: Block, start: Ints) -> Written | None:
        columns = self.model.columns(tail)
        y, refused = transformed(tail, self.power)
        if refused or columns.names != self.names or self.model.reads_history or self.model.refusals(tail):
            return None
        posteriors = self.posteriors.take(series).update(columns.design, y, start)
        return replace(self, posteriors=posteriors, problems=_problems(posteriors, self.names))

    def coefficients(self) -> Marginals:
        return Marginals.student(self.posteriors.coef, self.posteriors.stderr, self.posteriors.df)

    def forecast(self, block: Block, horizon: int) -> Distributions:
        return self._fitted(block).forecast(horizon, self.power, self.lower)

    def total(self, block: Block, weights: Floats) -> Marginals | None:
        return self._fitted(block).total(weights) if self.power == 1 and self.lower == -np.inf else None

    def paths(self, block: Block, horizon: int, count: int, generators: Sequence[np.random.Generator]) -> Floats:
        recursion = self._fitted(block).recursion(horizon)
        paths = np.full((len(block), count, horizon), np.nan)
        for s in np.flatnonzero(~self.posteriors.failed).tolist():
            paths[s] = as_observed(recursion.paths(s, horizon, count, generators[s]), self.power, self.lower)
        return paths

    def curve(self, block: Block, level: float) -> Floats:
        """With lags, the history's curve looks one step ahead, and is NaN at rows that lack one."""
        fitted, q = self._fitted(block), median_and_tails(level)
        location, scale = self.posteriors.linear(fitted.design, fitted.y)
        curve = Marginals.student(location, scale, self.posteriors.df, self.power, self.lower).quantile(q)
        if horizon := _recursive_steps(fitted):
            future = fitted.forecast(horizon, self.power, self.lower, noise=False)
            np.put_along_axis(curve, block.ahead(horizon)[..., None], future.quantile(q), axis=1)
        return curve

    def curve_draws(self, block: Block, series: int, count: int, generator: np.random.Generator) -> Floats:
        fitted = self._fitted(block)
        curves = fitted.take(np.array([series])).curves(_recursive_steps(fitted), count, generator)
        return as_observed(curves, self.power, self.lower)

    def components(self, block: Block, level: float) -> dict[str, Floats]:
        """Lags that lie in the future are taken at the median of their forecast."""
        columns, fitted = self.model.columns(block), self._fitted(block)
        y, df, q = fitted.y, self.posteriors.df, median_and_tails(level)
        if horizon := _recursive_steps(fitted):
            y = y.copy()
            np.put_along_axis(y, block.ahead(horizon), fitted.forecast(horizon, noise=False).quantile(0.5)[..., 0], 1)
        return {
            label: Marginals.student(*self.posteriors.linear(fitted.design, y, group), df).quantile(q)
            for label, group in columns.groups.items()
        }

    def residuals(self, block: Block) -> Floats:
        return residuals_and_leverage(self._fitted(block))[0]

    def held_out(self, block: Block, values: Floats, rows: Ints) -> Marginals:
        fitted = self._fitted(block)
        given = conditionals(replace(fitted, y=transform(values, self.power)))
        return students(given.held_out(*residuals_and_leverage(fitted)), rows, self.power, self.lower)

    def smoothed(self, block: Block, rows: Ints) -> Marginals:
        return students(conditionals(self._fitted(block), smooth=True).plain(), rows, self.power, self.lower)

    def one_step(self, block: Block) -> OneStep:
        fitted = self._fitted(block)
        return one_step(
            fitted.design, np.where(self.posteriors.failed[:, None], np.nan, fitted.y), self.posteriors.kept
        )

    def log_predictive(self, block: Block, start: Ints) -> Floats:
        y = transformed(block, self.power)[0]
        return self.one_step(block).log_density(y) + log_jacobian(block.values, self.power)

    def simulate(self, block: Block, series: int, count: int, generator: np.random.Generator) -> Simulation:
        fitted = self._fitted(block).take(np.array([series]))
        posteriors, kept = fitted.posteriors, fitted.posteriors.kept[0]
        sigma = posteriors.sigma[0] * draw_stretch(generator, posteriors.df[0], count)
        moved = (sigma[:, None] * generator.standard_normal((count, len(kept)))) @ posteriors.root[0].T
        rows = posteriors.rows(fitted.design, fitted.y, np.zeros(1, np.int64), fitted.y.shape[1])[0]
        coef = posteriors.coef[0] + shift(moved, posteriors.origin[0], posteriors.gram.power, posteriors.gram.anchor)
        scale = sigma[:, None] / np.sqrt(1.0 if fitted.design.weights is None else fitted.design.weights)
        parameters = {self.names[j]: coef[:, j] for j in np.flatnonzero(kept).tolist()} | {"sigma": sigma}
        return Simulation(parameters, (posteriors.basis_coef[0] + moved) @ rows.T, scale, self.power)

    def influence(self, block: Block) -> Floats:
        """(S, T): Cook's distance, or how far leaving out a row would move the coefficients. NaN at rows not fitted."""
        return _influence(self.posteriors, *residuals_and_leverage(self._fitted(block)))[0]

    def statistics(self, block: Block) -> dict[str, Floats]:
        fitted, posteriors = self._fitted(block), self.posteriors
        influential = _influence(posteriors, *residuals_and_leverage(fitted))[1].sum(axis=1)
        return {
            "sigma": posteriors.sigma,
            "df": posteriors.df,
            "r_squared": posteriors.r_squared,
            "p_explosive": _explosive(fitted),
            "influential": np.where(posteriors.failed, np.nan, influential),
        }

    def findings(self, block: Block, series: int) -> list[str]:
        if series in self.problems:
            return []
        chosen = np.array([series])
        fitted = self._fitted(block).take(chosen)
        residuals, leverage = residuals_and_leverage(fitted)
        distance, influential = _influence(fitted.posteriors, residuals, leverage)
        misfit = Misfit(self.model, block.take(chosen), residuals[0], self.power)
        return [
            *findings.rows_left_out(fitted.y[0], np.isfinite(residuals[0]), fitted.lags, bool(self.model.weights)),
            *findings.columns_left_out(self.names, fitted.posteriors.kept[0]),
            *findings.perfect_fit(fitted.posteriors.sigma[0]),
            *misfit.autocorrelation(),
            *misfit.size_and_shape(),
            *findings.explosive(_explosive(fitted)[0]),
            *findings.influential(block.take(chosen), distance[0], influential[0]),
        ]

    def _fitted(self, block: Block) -> Fitted:
        y = transformed(block, self.power)[0]
        return Fitted(self.posteriors, self.model.columns(block).design, y, block.lengths)


def _recursive_steps(fitted: Fitted) -> int:
    """How far the rows reach past the longest history, if it takes a recursion to get there."""
    return fitted.y.shape[1] - int(fitted.lengths.max()) if len(fitted.lags) else 0


def _explosive(fitted: Fitted) -> Floats:
    if not len(fitted.lags):
        return np.where(fitted.posteriors.failed, np.nan, 0.0)
    return explosive_probability(fitted.lags, fitted.lag_coefficients()[0], fitted.posteriors.df)


def residuals_and_leverage(fitted: Fitted) -> tuple[Floats, Floats]:
    """(S, T) each. Residuals are √w (y − x'b) / σ, and leverages w x'(X'WX)⁻¹x. A perfect fit has 0 for both."""
    location, scale = fitted.posteriors.linear(fitted.design, fitted.y)
    sigma = fitted.posteriors.sigma[:, None]
    sigma = np.where(sigma == 0, np.inf, sigma)
    if fitted.design.weights is not None:
        sigma = sigma / np.sqrt(fitted.design.weights)
    return (fitted.y - location) / sigma, (scale / sigma) ** 2


def _influence(posteriors: Posteriors, residuals: Floats, leverage: Floats) -> tuple[Floats, Bools]:
    """(S, T) each: Cook's distance, r² h / (p (1 − h)²), and whether it marks the row as influential.

    It does above 1. The other usual mark, 4 / n, is passed by one row in twenty of well-behaved data, so it counts
    only with a residual so large that chance would put one like it in one series out of twenty.
    """
    count, df = posteriors.count[:, None], posteriors.df[:, None]
    with np.errstate(all="ignore"):
        slack = np.where(leverage < 1 - 1e-9, 1 - leverage, np.inf)  # a row with a column to itself has no residual
        studentised = residuals**2 / slack
        distance = studentised * leverage / (slack * np.maximum(count - df, 1))
        critical = stdtrit(df - 1, 0.025 / count) ** 2
        outlying = studentised > df * critical / (df - 1 + critical)
        return distance, (distance > 1) | (outlying & (distance > 4 / count))
