"""Integrals over a few unknowns, by fixed points that are moved to where the mass is. Nothing here is random."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy.special import ndtr

from posterity.core.compiled import Floats, Ints
from posterity.core.points import t_points
from posterity.core.student import log_density

Result = TypeVar("Result")

# Given N points (N, d) of the unit cube and the log of the volume that each stands for, the log of the mass (N,) in
# each volume, and whatever else was worked out on the way.
Integrand = Callable[[Floats, Floats], tuple[Floats, Result]]

_ROUNDS = 40
_NEGLIGIBLE = 9.0  # a cell whose log mass is this far under the greatest is outside the posterior
_NOTHING = -100.0  # a log weight this far under the greatest counts as none at all
_FEWEST_CELLS = 0.3  # of a grid must be inside it
_TAILS = 12.0  # the degrees of freedom of a cloud of points
_EVEN, _USABLE = 0.5, 0.2  # effective shares of a cloud's points


def integrate(integrand: Integrand[Result], dimensions: int, count: int) -> Result:
    """The integrand's result on points that resolve its mass: `count` in one dimension, and more in several."""
    if dimensions == 0:
        return integrand(np.empty((1, 0)), np.zeros(1))[1]
    if dimensions == 1:
        return _zoom(integrand, count)
    return _follow(integrand, dimensions, count * min(dimensions, 8))


def shares(log_weights: Floats) -> Floats:
    """Weights that sum to 1, from their logs. They are all zero if no log is finite."""
    weights = _against_top(log_weights)[0]
    return weights / (weights.sum() or 1.0)


def log_total(log_weights: Floats) -> Floats:
    """The log of the sum of the weights along the last axis."""
    weights, top = _against_top(log_weights)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(weights.sum(axis=-1)) + top)


def _against_top(log_weights: Floats) -> tuple[Floats, Floats]:
    """The weights over the greatest along the last axis, and its log. An exponential that underflows is slow."""
    top = np.maximum(log_weights.max(axis=-1), -1e300)
    below = log_weights - top[..., None]
    return np.exp(below, out=np.zeros(below.shape), where=below > _NOTHING), top


def thin(log_weights: Floats, count: int) -> tuple[Ints, Floats]:
    """At most `count` of the candidates, with log weights that make them stand for all.

    Heavy ones keep their weights, and the rest are taken at even steps of probability, as Fearnhead and Clifford do.
    """
    top = log_weights.max()
    chosen = np.flatnonzero(log_weights > top + np.log(1e-6 / len(log_weights)))
    if len(chosen) <= count:
        return chosen, log_weights[chosen]
    weights = np.exp(log_weights[chosen] - top)
    heaviest = np.sort(np.partition(weights, -count)[-count:])[::-1]
    steps = (weights.sum() - heaviest.cumsum() + heaviest) / np.arange(count, 0, -1)  # were those before it all kept
    step = steps[np.argmax(heaviest <= steps)]
    picks = np.unique(np.searchsorted(np.minimum(weights / step, 1).cumsum()[:-1], np.arange(0.5, count)))
    return chosen[picks], np.log(np.maximum(weights[picks], step)) + top


def _zoom(integrand: Integrand[Result], count: int) -> Result:
    """The midpoint rule, whose error on a smooth peak falls faster than any power, on ever narrower ranges."""
    low, width = 0.0, 1 / count
    for _ in range(_ROUNDS):
        log_mass, result = integrand(low + width * np.arange(0.5, count)[:, None], np.full(count, np.log(width)))
        inside = np.flatnonzero(log_mass >= log_mass.max() - _NEGLIGIBLE)
        first, stop = max(inside[0] - 1, 0), min(inside[-1] + 2, count)
        if inside[-1] - inside[0] + 1 >= _FEWEST_CELLS * count or width < 1e-8:
            break
        low, width = low + first * width, width * (stop - first) / count
    return result


def _follow(integrand: Integrand[Result], dimensions: int, count: int) -> Result:
    """Importance weights on an even cloud of normal scores, which takes on the posterior's mean and covariance.

    While few points carry the weight, the cloud follows a flattened posterior, and so closes in without collapsing.
    """
    weights, (cloud,) = t_points(np.array([_TAILS]), dimensions, count)
    log_volume = np.log(weights) - log_density((cloud**2).sum(axis=0), dimensions, _TAILS)
    centre, root, was_usable = np.zeros(dimensions), np.eye(dimensions), False
    for _ in range(_ROUNDS):
        scores = centre + cloud.T @ root.T
        log_stretch = np.log(root.diagonal()).sum() + log_density((scores**2).sum(axis=1), dimensions, np.inf)
        log_mass, result = integrand(ndtr(scores.clip(-5.5, 5.5)), log_volume + log_stretch)
        if log_mass.max() == -np.inf:
            break
        for power in 0.7 ** np.arange(80):
            mass = shares(np.log(weights) + power * (log_mass - np.log(weights)))
            if (effective := 1 / (mass**2 / weights).sum()) >= _USABLE:
                break
        if power == 1 and (effective >= _EVEN or was_usable):
            break
        was_usable, centre = power == 1, mass @ scores
        covariance = (scores - centre).T * mass @ (scores - centre)
        root = np.linalg.cholesky(covariance + 0.03 * root @ root.T)  # a memory of the last cloud keeps it round
    return result
