"""Series that are often zero, such as the sales of a slow item.

A normal with their mean and variance, floored at 0, would seldom reach one sale and never give a median of 0.
They get the normal that has that mean and variance after it is floored: lower, and wider.
"""

import numpy as np
from scipy.special import ndtr

from posterity.models.auto.history import History
from posterity.runtime.compiled import Bools, Floats

_OFTEN = 0.3  # of the values are zero, and as many of the others are followed by one, unlike the nights of a shop

_CENTRES = np.linspace(8, -3.5, 400)  # of unit normals, and then their moments once floored
_MEANS = _CENTRES * ndtr(_CENTRES) + np.exp(-(_CENTRES**2) / 2) / np.sqrt(2 * np.pi)
_DEVIATIONS = np.sqrt(_CENTRES * _MEANS + ndtr(_CENTRES) - _MEANS**2)


def is_sparse(history: History) -> Bools:
    """(S,). A series is not if its transform is fixed, or if it has no floor."""
    zero, sold = history.values == 0, history.values > 0
    often = zero.sum(axis=1) >= _OFTEN * (zero | sold).sum(axis=1)
    scattered = (sold[:, :-1] & zero[:, 1:]).sum(axis=1) > _OFTEN * sold[:, :-1].sum(axis=1)
    sparse: Bools = often & scattered & history.allowed[:, 0] & history.allowed[:, 1]
    return sparse


def before_flooring(mean: Floats, deviation: Floats) -> tuple[Floats, Floats]:
    """The location of the normal that has these moments once floored, and its scale over `deviation`."""
    spread, spreads = np.log(deviation / np.maximum(mean, 0.02 * deviation)), np.log(_DEVIATIONS / _MEANS)
    factor = 1 / np.interp(spread, spreads, _DEVIATIONS)
    location = np.interp(spread, spreads, _CENTRES) * factor * deviation
    return np.where(spread < spreads[0], mean, location), factor
