"""Curves, residuals and predictive distributions of fitted mixtures, all on the scale of the transform."""

from dataclasses import dataclass, replace

import numpy as np

from posterity.distributions.mixture import Marginals
from posterity.models.mixed.sample import NUMBERS_AT_ONCE, noise_of
from posterity.models.mixed.scanning import varying_columns
from posterity.regression.design import OWN, Design
from posterity.regression.mixtures.autoregression import Autoregressions, Observed, earliest_needed
from posterity.regression.mixtures.components import Mixture
from posterity.regression.sequential import OneStep, one_step
from posterity.runtime.compiled import Bools, Floats, Ints

_CURVE_CELLS = 3_000_000  # components times rows, past which a curve takes fewer components


@dataclass(frozen=True, eq=False)
class FittedMixture:
    """S posteriors, with the T rows that they were fitted to and may forecast. Draws are of one series at a time."""

    mixture: Mixture
    fixed: Floats  # (S, p, T)
    lags: Ints  # (p,): how far back in y a fixed column looks, or 0 for one that does not
    y: Floats  # (S, T), NaN in gaps and after the history
    t: Floats  # (S, T)
    roots: Floats  # (S, T): of the weights. The noise is what the errors are when multiplied by them
    lengths: Ints  # (S,): of the histories
    slope: bool  # whether a change is one of slope, and not of level

    def with_mixture(self, mixture: Mixture) -> FittedMixture:
        return replace(self, mixture=mixture)

    def varying(self, t: Floats) -> Floats:
        """(K, m, N): the columns that depend on an unknown, at each series' times `t` (S, N)."""
        return varying_columns(t[self.mixture.owner], self.mixture.unknowns, self.slope)

    def band(self, q: Floats, columns: Bools | None = None) -> Floats:
        """(S, T, Q): quantiles of the fitted curve, or of the part of it that some `columns` (p + m,) give."""
        fewer = self.with_mixture(self.mixture.thinned(np.maximum(32, _CURVE_CELLS // self.lengths)))
        mixture, p, size = fewer.mixture, self.fixed.shape[1], self.mixture.coef.shape[1]
        chosen = (np.ones(size, np.bool_) if columns is None else columns)[:, None]
        width, pieces = max(1, NUMBERS_AT_ONCE // (len(mixture) * (size + 1))), []
        for start in range(0, self.t.shape[1], width):
            rows = slice(start, start + width)
            fixed = np.where(chosen[:p], self.fixed[..., rows], 0)[fewer._of_groups]
            pieces.append(
                mixture.marginals(*mixture.linear(fixed, fewer.varying(self.t[:, rows]) * chosen[p:])).quantile(q)
            )
        return np.concatenate(pieces, axis=1)

    def forecast(self, horizon: int) -> Marginals:
        """(S, horizon): new values."""
        weighted, roots = self._marginals(*self._predictive(horizon)), self._future_roots(horizon)[..., None]
        return replace(weighted, location=weighted.location / roots, scale=weighted.scale / roots)

    def total(self, weights: Floats) -> Marginals:
        """(S, N): sums of the steps ahead, by `weights` (S, N, horizon)."""
        fixed, varying, carried, _ = self._predictive(weights.shape[2])
        weights = np.where(weights, weights / self._future_roots(weights.shape[2])[:, None], 0)
        errors = self._errors() if self._is_correlated else None
        fixed = np.where(weights.sum(axis=1)[self._of_groups, None], fixed, 0)  # steps in no sum may lack covariates
        varying = np.nan_to_num(varying)
        width, pieces = max(1, NUMBERS_AT_ONCE // (len(self.mixture) * weights.shape[2])), []
        for start in range(0, weights.shape[1], width):
            some = weights[:, start : start + width]
            by_group, by_component = some.take(self._of_groups, axis=0), some.take(self.mixture.owner, axis=0)
            noise = errors.variances(by_group) if errors else np.square(by_group).sum(axis=2)
            pieces.append((fixed @ by_group.mT, varying @ by_component.mT, np.matvec(by_group, carried), noise))
        return self._marginals(*(np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True)))

    def paths(self, horizon: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, horizon): joint draws of new values, each with its own draw of every unknown."""
        fixed, varying, carried, _ = self._predictive(horizon)
        curves, groups, sigma = self.mixture.draw(fixed, varying, count, generator)
        if self._is_correlated:
            weighted = curves + carried[groups] + sigma[:, None] * self._errors().draw(groups, horizon, generator)
        else:
            weighted = curves + sigma[:, None] * generator.standard_normal((count, horizon))
        return np.asarray(weighted / self._future_roots(horizon))

    def curves(self, count: int, generator: np.random.Generator) -> Floats:
        """(count, T): draws of the fitted curve."""
        some = self.with_mixture(self.mixture.thinned(4 * count))
        return some.mixture.draw(self.fixed, some.varying(self.t), count, generator)[0]

    def residuals(self) -> Floats:
        """(S, T): the standardised innovations under the likeliest component."""
        best = self.with_mixture(self.mixture.likeliest())
        errors = self.y - (best.mixture.coef[..., None] * np.hstack([self.fixed, best.varying(self.t)])).sum(axis=1)
        white = best.whitened(errors[:, None])[0][:, 0]
        return np.asarray(white / np.where(best.mixture.sigma > 0, best.mixture.sigma, np.inf)[:, None])

    def one_step(self, flat: Bools) -> OneStep:
        """Under the likeliest component, with the `flat` (p,) and the varying columns learned row by row."""
        best = self.with_mixture(self.mixture.likeliest())
        shrunk = (best.mixture.coef[:, : len(flat), None] * self.fixed)[:, ~flat].sum(axis=1)
        white, scaling = best.whitened(
            np.hstack([self.fixed[:, flat], best.varying(self.t), (self.y - shrunk)[:, None]])
        )
        p = white.shape[1] - 1
        ones = np.ones(p, np.int64)
        design = Design(white[0, :0], white[:, :p], OWN * ones, np.arange(p), ones, ones, False)
        steps = one_step(design, white[:, p])
        return steps._replace(location=self.y - (white[:, p] - steps.location) / scaling, scale=steps.scale / scaling)

    def simulate(self, count: int, generator: np.random.Generator) -> tuple[Mixture, Floats, Floats]:
        """One series' joint draws, and under each the mean and deviation (count, T) of every row, given the past."""
        drawn = self.mixture.points(count, generator)
        p, t = self.fixed.shape[1], np.broadcast_to(self.t, (count, self.t.shape[1]))
        curves = drawn.coef[:, :p] @ self.fixed[0] + (
            drawn.coef[:, p:, None] * varying_columns(t, drawn.unknowns, self.slope)
        ).sum(axis=1)
        white, scaling = self.with_mixture(drawn).whitened((self.y - curves)[:, None])
        return drawn, self.y - white[:, 0] / scaling, drawn.sigma[:, None] / scaling

    def whitened(self, columns: Floats) -> tuple[Floats, Floats]:
        """The innovations of `columns` (K, C, T), each under its own component; and (K, T) what scaled them."""
        columns, (count, _, length) = columns * self.roots[:, None], columns.shape
        if not self._is_correlated:
            return columns, self.roots
        rows = Observed(columns.mT, ~np.isnan(columns.sum(axis=1)), np.full(count, length))
        means, variances = noise_of(self.mixture.unknowns).predict(np.arange(count), rows, length)
        return (columns - means) / np.sqrt(variances)[:, None], self.roots / np.sqrt(variances)

    @property
    def _is_correlated(self) -> bool:
        return "partials" in self.mixture.unknowns

    @property
    def _of_groups(self) -> Ints:
        """(G,): each group's series."""
        return self.mixture.owner[self.mixture.leaders]

    def _recent(self) -> tuple[Ints, Bools, Ints]:
        """The rows (S, L) that still say something of the noise ahead, which of those were fitted, and how many."""
        unknowns, seen = self.mixture.unknowns, ~np.isnan(self.y + self.fixed.sum(axis=1) + self.roots)
        start = earliest_needed(seen, unknowns["partials"].shape[1])[:, -1]
        start[self.mixture.owner[unknowns["white"] > 0]] = 0
        counts = self.lengths - start
        place = np.arange(counts.max())
        rows = np.minimum(start[:, None] + place, self.lengths[:, None] - 1)
        return rows, np.take_along_axis(seen, rows, axis=1) & (place < counts[:, None]), counts

    def _errors(self) -> Autoregressions:
        """Those of each group, in forecasting its noise."""
        _, seen, counts = self._recent()
        rows = Observed(np.empty((*seen.shape, 0)), seen, counts)
        return noise_of(self.mixture.unknowns, self.mixture.leaders).after(self._of_groups, rows)

    def _at(self, rows: Ints) -> tuple[Floats, Floats]:
        """The fixed columns (S, p, N) and the varying ones (K, m, N) at each series' `rows` (S, N), weighted."""
        series = np.arange(len(rows))[:, None]
        roots, varying = self.roots[series, rows][:, None], self.varying(self.t[series, rows])
        return np.multiply(self.fixed[series, :, rows].mT, roots, order="C"), varying * roots[self.mixture.owner]

    def _future_roots(self, horizon: int) -> Floats:
        return np.take_along_axis(self.roots, self.lengths[:, None] + np.arange(horizon), axis=1)

    def _predictive(self, horizon: int) -> tuple[Floats, Floats, Floats, Floats]:
        """The next rows as `Mixture.linear` takes them, then (G, horizon) the noise's predictive mean and variance.

        Noise that persists carries the last residuals forward. They depend on the coefficients, so y and every column
        are carried forward alike, and the columns' share comes off their rows.
        """
        mixture, series = self.mixture, self._of_groups
        fixed, varying = self._at(self.lengths[:, None] + np.arange(horizon))
        if not self._is_correlated:
            return fixed[series], varying, np.zeros((len(series), horizon)), np.ones((len(series), horizon))
        rows, seen, counts = self._recent()
        fixed_before, varying_before = self._at(rows)
        before = np.dstack([fixed_before.mT, np.take_along_axis(self.y * self.roots, rows, axis=1)])
        noise = noise_of(mixture.unknowns, mixture.leaders)
        means, variances = noise.predict(series, Observed(before, seen, counts + horizon), horizon)
        if varying.size:
            own = Observed(varying_before.mT, seen[mixture.owner], counts[mixture.owner] + horizon)
            varying -= noise_of(mixture.unknowns).predict(np.arange(len(mixture)), own, horizon)[0]
        return fixed[series] - means[:, :-1], varying, means[:, -1].copy(), variances

    def _marginals(self, fixed: Floats, varying: Floats, carried: Floats, noise: Floats) -> Marginals:
        location, variance = self.mixture.linear(fixed, varying)
        location += carried.take(self.mixture.group, axis=0)
        variance += noise.take(self.mixture.group, axis=0)
        return self.mixture.marginals(location, variance)
