"""The rows of a mixed model's history, given the values before them or around them, under its likeliest component."""

from dataclasses import replace

import numpy as np

from posterity.models.conditionals import Conditionals
from posterity.models.mixed.fitted import FittedMixture
from posterity.models.mixed.sample import noise_of
from posterity.regression.gaps import Gapped
from posterity.regression.mixtures.autoregression import Observed
from posterity.runtime.compiled import Floats
from posterity.runtime.gapped import lagged, mean_of


def conditionals(series: FittedMixture, *, smooth: bool = False) -> Conditionals:
    """Each row given those before it; or, if `smooth`, each gap given all the values."""
    best = series.with_mixture(series.mixture.likeliest())
    if smooth:  # a gap seldom has a weight of its own
        usual = mean_of(0 * best.y + best.roots**-2)[:, None] ** -0.5
        best = replace(best, roots=np.where(np.isnan(best.roots), usual, best.roots))
    mixture, p = best.mixture, len(best.lags)
    columns, noise = np.hstack([best.fixed, best.varying(best.t)]), best.roots**-2
    is_lag = np.flatnonzero(best.lags)
    columns[:, is_lag] = 0
    location = np.vecmat(mixture.coef, columns)
    if len(is_lag):
        rows = Gapped(best.y, location, best.lags[is_lag], mixture.coef[:, is_lag], noise, mixture.sigma)
        location, noise = rows.smoothed(best.lengths) if smooth else rows.filtered()
        for j in is_lag.tolist():
            columns[:, j] = lagged(np.where(np.isnan(best.y), location, best.y), best.lags[j])
    elif "partials" in mixture.unknowns:
        carried, variances, columns = (_smoothed if smooth else _filtered)(best, best.y - location, columns)
        location, noise = location + carried, noise * variances
    doubt = np.nan_to_num(mixture.linear(columns[:, :p], columns[:, p:])[1])
    return Conditionals(location, noise, doubt / noise, mixture.sigma, mixture.tail_df)


def held_out(fitted: FittedMixture, y: Floats) -> Floats:
    """As `Conditionals.held_out`, given the values `y` (S, T) in place of those that were fitted."""
    own = conditionals(fitted)
    sigma = np.where(own.sigma > 0, own.sigma, np.inf)[:, None]
    residuals = (fitted.y - own.location) / (sigma * np.sqrt(own.noise)) + 0 * fitted.fixed.sum(axis=1)
    return conditionals(replace(fitted, y=y)).held_out(residuals, own.leverage)


def _filtered(best: FittedMixture, errors: Floats, columns: Floats) -> tuple[Floats, Floats, Floats]:
    """The noise's mean and variance at each row, and what is left of the columns once they are carried forward too."""
    (count, length), roots = errors.shape, best.roots[:, None]
    weighted = np.hstack([columns, errors[:, None]]) * roots
    rows = Observed(weighted.mT, ~np.isnan(weighted[:, -1]), np.full(count, length))
    means, variances = noise_of(best.mixture.unknowns).predict(np.arange(count), rows, length)
    return means[:, -1] / best.roots, variances, columns - means[:, :-1] / roots


def _smoothed(best: FittedMixture, errors: Floats, columns: Floats) -> tuple[Floats, Floats, Floats]:
    """The same at each gap, given the rows on both sides. The columns are taken as carried forward from one side."""
    noise = noise_of(best.mixture.unknowns)
    lags, drive = np.arange(1, noise.coefficients.shape[1] + 1), np.zeros(errors.shape)
    rows = Gapped(errors * best.roots, drive, lags, noise.coefficients, drive + 1, best.mixture.sigma)
    means, variances = rows.smoothed(best.lengths, noise.white)
    return means / best.roots, variances, _filtered(best, errors, columns)[2]
