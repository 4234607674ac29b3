"""The rows of a written model's history, given the values before them or around them."""

import numpy as np

from posterity.models.conditionals import Conditionals
from posterity.regression.design import LAG
from posterity.regression.gaps import Gapped
from posterity.regression.predictive import Fitted


def conditionals(fitted: Fitted, *, smooth: bool = False) -> Conditionals:
    """Each row given those before it; or, if `smooth`, each gap given all the values."""
    posteriors, design, y = fitted.posteriors, fitted.design, fitted.y
    noise = np.ones(y.shape) if design.weights is None else 1 / design.weights
    if smooth:  # a gap seldom has a weight of its own
        noise = np.where(np.isnan(noise), fitted._usual_variance()[:, None], noise)
    location, spread = posteriors.linear(design, np.zeros(y.shape))
    if len(fitted.lags):
        coefficients = np.nan_to_num(posteriors.coef[:, design.kind == LAG])
        series = Gapped(y, location, fitted.lags, coefficients, noise, posteriors.sigma)
        location, noise = series.smoothed(fitted.lengths) if smooth else series.filtered()
        spread = np.nan_to_num(posteriors.linear(design, np.where(np.isnan(y), location, y))[1])
    sigma = np.where(posteriors.sigma > 0, posteriors.sigma, np.inf)[:, None]
    return Conditionals(location, noise, (spread / sigma) ** 2 / noise, posteriors.sigma, posteriors.df)
