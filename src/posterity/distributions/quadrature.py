"""Integrals over a few unknowns, by fixed points that are moved to where the mass is. Nothing here is random."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import ndtr

from posterity.distributions.points import t_points
from posterity.distributions.student import log_density
from posterity.runtime.compiled import Bools, Floats, Ints, kernel

# Given some series (S,), N points of the unit cube for each (S, N, d), and the log of the volume that each point stands
# for (S, N): the log of the mass in each volume (S, N), and whatever else was worked out on the way.
type Integrand[Result] = Callable[[Ints, Floats, Floats], tuple[Floats, Result]]

_ROUNDS = 40
_NEGLIGIBLE = 9.0  # a cell whose log mass is this far under the greatest is outside the posterior
_NOTHING = -100.0  # a log weight this far under the greatest counts as none at all
_FEWEST_CELLS = 0.3  # of a grid must be inside it
_TAILS = 12.0  # the degrees of freedom of a cloud of points
_WIDER, _REACH = 1.2, 0.8  # the last cloud is so much wider, and its first axis follows sinh(reach · z) / reach
_EVEN, _USABLE = 0.65, 0.2  # effective shares of a cloud's points
_PATIENCE = 3  # usable rounds in a row, after which a cloud will get no more even
_DROPPED = 1e-6  # the most probability that thinning lets go


def integrate[Result](
    integrand: Integrand[Result], series: Ints, dimensions: int, count: int, last: int
) -> Iterator[tuple[Ints, Result]]:
    """Round by round, the series whose points now resolve their mass, and the integrand's result in that round.

    A series has `count` points for each dimension. In several, it has `last` for each once its mass has been found.
    """
    if dimensions == 0:
        return iter([(series, integrand(series, np.empty((len(series), 1, 0)), np.zeros((len(series), 1)))[1])])
    if dimensions == 1:
        return _zoom(integrand, series, count)
    return _follow(integrand, series, dimensions, count * min(dimensions, 8), last * min(dimensions, 8))


def shares(log_weights: Floats) -> tuple[Floats, Floats]:
    """Along the last axis: weights that sum to 1, and the log of their sum before. With no finite log, they are 0."""
    top = np.maximum(log_weights.max(axis=-1, keepdims=True), -1e300)
    below = log_weights - top
    weights = np.exp(below, out=np.zeros(below.shape), where=below > _NOTHING)  # one that underflows is slow
    total = weights.sum(axis=-1, keepdims=True)
    weights *= 1 / np.maximum(total, 1)
    with np.errstate(divide="ignore"):
        return weights, (np.log(total) + top)[..., 0]


@kernel
def thin(weights: Floats, stops: Ints, counts: Ints) -> tuple[Ints, Floats]:
    """At most `counts[i]` of the run of candidates that ends at `stops[i]`, with weights that make them stand for it.

    Heavy ones keep their weights, and the rest are taken at even steps of probability, as Fearnhead and Clifford do.
    """
    chosen, kept, start, taken = np.empty(len(weights), np.int64), np.empty(len(weights)), 0, 0
    for run in range(len(stops)):
        top, end, count = 0.0, taken, counts[run]
        for k in range(start, stops[run]):
            top = max(top, weights[k])
        least = top * _DROPPED / (stops[run] - start)
        for k in range(start, stops[run]):
            chosen[end], kept[end] = k, weights[k]
            end += weights[k] > least
        step, before = np.inf if end - taken > count else least, -1
        while step > least:  # each pass lowers the step, until no more of them rise above it
            heavy, light = 0, 0.0
            for k in range(taken, end):
                heavy, light = heavy + (kept[k] > step), light + (kept[k] if kept[k] <= step else 0.0)
            if not before < heavy < count:
                break
            step, before = light / (count - heavy), heavy
        start, due = stops[run], 0.5
        for k in range(taken, end):
            due -= min(kept[k] / step, 1.0)
            if due <= 0:
                chosen[taken], kept[taken], taken, due = chosen[k], max(kept[k], step), taken + 1, due + 1
    return chosen[:taken], kept[:taken]


def _zoom[Result](integrand: Integrand[Result], series: Ints, count: int) -> Iterator[tuple[Ints, Result]]:
    """The midpoint rule, whose error on a smooth peak falls faster than any power, on ever narrower ranges."""
    low, width = np.zeros(len(series)), np.full(len(series), 1 / count)
    while len(series):
        points = low[:, None] + width[:, None] * np.arange(0.5, count)
        log_mass, result = integrand(series, points[..., None], np.log(width)[:, None] + np.zeros(count))
        inside = log_mass >= log_mass.max(axis=1, keepdims=True) - _NEGLIGIBLE
        first, stop = inside.argmax(axis=1), count - inside[:, ::-1].argmax(axis=1)
        more = (stop - first < _FEWEST_CELLS * count) & (width >= 1e-8)
        yield series[~more], result
        first, stop = np.maximum(first - 1, 0), np.minimum(stop + 1, count)
        series, low, width = series[more], (low + first * width)[more], (width * (stop - first) / count)[more]


def _follow[Result](
    integrand: Integrand[Result], series: Ints, dimensions: int, count: int, last: int
) -> Iterator[tuple[Ints, Result]]:
    """Importance weights on an even cloud of normal scores, which takes on the posterior's mean and covariance.

    While few points carry the weight, the cloud follows a tempered posterior, and so closes in without collapsing.
    """

    def weigh(series: Ints, centre: Floats, root: Floats, size: int) -> tuple[Floats, Floats, Floats, Result]:
        weights, (cloud,) = t_points(np.array([_TAILS]), dimensions, size)
        scores = centre + root @ cloud
        log_volume = np.log(weights) - log_density((cloud**2).sum(axis=0), dimensions, _TAILS)
        if size > count:  # the first axis may have a far shelf, as noise has toward a unit root
            reach = np.clip(_REACH * cloud[0], -20, 20)
            scores[:, 0] = centre[:, 0] + root[:, 0, :1] * np.sinh(reach) / _REACH
            log_volume += np.log(np.cosh(reach))
        log_stretch = np.log(root.diagonal(0, 1, 2)).sum(axis=1, keepdims=True)
        log_stretch = log_stretch + log_density((scores**2).sum(axis=1), dimensions, np.inf)
        return weights, scores, *integrand(series, ndtr(scores.clip(-5.5, 5.5)).mT, log_volume + log_stretch)

    centre, root = np.zeros((len(series), dimensions, 1)), np.tile(np.eye(dimensions), (len(series), 1, 1))
    streak, rounds = np.zeros(len(series), np.int64), 0
    while len(series):
        (weights, scores, log_mass, result), rounds = weigh(series, centre, root, count), rounds + 1
        mass, usable = _tempered(log_mass, weights)
        streak = (streak + 1) * usable
        more = ~(usable & _is_even(mass, weights, _EVEN)) & (streak < _PATIENCE) & (rounds < _ROUNDS)
        centre = scores @ mass[..., None]
        covariance = (scores - centre) * mass[:, None] @ (scores - centre).mT
        root[:] = np.linalg.cholesky(covariance + 0.03 * root @ root.mT)  # a memory of the last cloud keeps it round
        if not more.all():  # bounds lie in the tails, so the last cloud is wider than the posterior
            done = series[~more]
            yield done, result if last == count else weigh(done, centre[~more], _WIDER * root[~more], last)[3]
        series, streak, centre, root = series[more], streak[more], centre[more], root[more]


def _tempered(log_mass: Floats, weights: Floats) -> tuple[Floats, Bools]:
    """Each series' shares (S, N), drawn toward the cloud's own `weights` until they are usable; and which ones were."""
    log_weights, mass = np.log(weights), shares(log_mass)[0]
    usable = _is_even(mass, weights, _USABLE)
    uneven = np.flatnonzero(~usable)
    for power in 0.7 ** np.arange(1, 80):
        if not len(uneven):
            break
        mass[uneven] = shares(log_weights + power * (log_mass[uneven] - log_weights))[0]
        uneven = uneven[~_is_even(mass[uneven], weights, _USABLE)]
    return mass, usable


def _is_even(mass: Floats, weights: Floats, share: float) -> Bools:
    """(S,): whether at least this share of the points is effective."""
    return np.asarray((mass**2 / weights).sum(axis=1) * share <= 1)
