"""Forecasts that add up, for any kind of model.

Every series and every total is fitted by itself. The means are then made to agree by weighted least squares, and each
distribution is moved to its new mean. So a total keeps the spread that its own history shows, which allows for series
that move together. For the least squares, see Hyndman and Athanasopoulos, Forecasting: Principles and Practice, second
edition, section 10.7.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from posterity.distributions.mixture import TRIM, Distributions
from posterity.distributions.reconciling import Move, Moved, coherent_means, coupled, spread_of
from posterity.models.interface import Estimate, Estimator, Sampler
from posterity.panel import Panel
from posterity.panel.block import Block
from posterity.panel.totals import Hierarchy, summing_matrix
from posterity.runtime.compiled import Floats, Ints, in_parallel
from posterity.runtime.gapped import range_of

_FRACTIONS = np.array([TRIM, 0.025, 0.5, 0.975, 1 - TRIM])
_YOUNG = 8  # steps


def outline(estimator: Estimator, estimate: Estimate, block: Block, forecast: Distributions) -> Floats:
    """(S, 4, horizon): each forecast's mean, its standard deviation, its floor, and whether it is of whole numbers."""
    quantiles = forecast.quantile(_FRACTIONS)
    least, low, _, high, most = np.moveaxis(quantiles, -1, 0)
    deviation = np.maximum((high - low) / 3.92, (most - least) / 20)  # the second, for what seldom sells
    mean = forecast.mean()
    mean[list(estimate.problems)] = np.nan
    settings, floor = estimator.settings, np.full(len(block), estimator.settings.written_lower)
    if settings.lower is None and estimator.is_adaptive:
        floor[(range_of(block.values)[0] >= 0) | (least >= 0).all(axis=1)] = 0
    if settings.written_power != 1:
        floor = floor.clip(0)
    is_whole = (quantiles % 1 == 0).all(axis=(1, 2)) & ~(block.values % 1 > 0).any(axis=1)
    return np.stack(np.broadcast_arrays(mean, deviation, floor[:, None], is_whole[:, None]), axis=1)


class Agreement(NamedTuple):
    """What makes the forecasts of a panel add up."""

    move: Move
    problems: Mapping[int, str]  # of the totals that sum a series with no forecast

    def take(self, series: Ints) -> Agreement:
        problems = {new: self.problems[old] for new, old in enumerate(series.tolist()) if old in self.problems}
        return Agreement(self.move.take(series), problems)


def reconcile(panel: Panel, outlines: Floats, upper: float) -> Agreement:
    """From the `outlines` of every series and total. `upper` is the ceiling of the series."""
    hierarchy = Hierarchy(panel)
    parts, totals, summing = hierarchy.parts, hierarchy.totals, hierarchy.summing
    means, deviations, floors, whole = outlines.swapaxes(0, 1)
    # In units of the usual spread, lest a square overflow.
    unit = np.median(deviations[deviations > 0]) if (deviations > 0).any() else 1.0
    variances = np.minimum(deviations / unit, 1e100) ** 2
    # The errors of a total's series are correlated, so their sum deserves less trust than their variances suggest.
    doubts = variances[totals] / np.sqrt(summing.sum(axis=1))[:, None]
    # A total whose history is mostly from before a series began may well lack all of that series.
    is_young = panel.lengths <= _YOUNG
    doubts += (summing @ np.nan_to_num(means / unit * is_young[:, None])[parts] * ~is_young[totals, None]) ** 2
    lacking = np.where(np.isnan(means[parts]), np.nan, 0)
    own = np.nan_to_num(means[parts]), np.nan_to_num(variances[parts])
    agreed = coherent_means(summing, own, (means[totals] + summing @ lacking, doubts), floors[parts, 0], upper)
    agreed = hierarchy.summed(agreed + lacking) + 0 * means
    bounds = hierarchy.summed(floors[parts, 0]), hierarchy.summed(np.full(len(parts), upper))
    move = Move.between(means, agreed, *bounds, hierarchy.summed(1 - whole[parts, 0]) == 0)
    # A sum varies no more than its series do together, however its own history jumped when one of them began.
    widest = hierarchy.summed((move.factor * deviations)[parts]) + whole
    move = move.narrowed(means, np.divide(widest, deviations, out=np.full(means.shape, np.inf), where=deviations > 0))
    return Agreement(move, hierarchy.incomplete(panel, np.flatnonzero(np.isnan(means).any(axis=1))))


def make_joint(hierarchy: Hierarchy, paths: Floats, seed: int) -> None:
    """Turn every node's own `paths` (S, count, horizon) into joint ones that add up, in place."""
    parts, totals = hierarchy.parts, hierarchy.totals
    members = [np.unique(owners, return_inverse=True) for owners in hierarchy.owners]
    layers = [summing_matrix(owners[None], len(groups)) for groups, owners in members]

    def couple(step: int) -> None:
        draws, spreads = paths[parts, :, step], spread_of(paths[totals, :, step])
        wanted, lacking = [spreads[groups] for groups, _ in members], np.isnan(draws).any(axis=1)
        draws[lacking] = 0
        draws = coupled(draws, layers, wanted, np.random.default_rng([seed, step]))
        draws[lacking] = np.nan
        paths[parts, :, step], paths[totals, :, step] = draws, hierarchy.summing @ draws

    for _ in in_parallel(couple, range(paths.shape[2])):
        pass


def reconciled(
    estimate: Estimate, move_for: Callable[[int], Move], problems: Mapping[int, str], made: Mapping[int, Distributions]
) -> Estimate:
    """The estimate with its forecasts and paths moved. All that is about the history stays as it is.

    `made` has any of its own forecasts that are at hand, by their horizon.
    """
    return cast(Estimate, _Reconciled(estimate, move_for, problems, made))


@dataclass(frozen=True)
class _Reconciled:
    inner: Estimate
    move_for: Callable[[int], Move]  # a horizon
    problems: Mapping[int, str]
    made: Mapping[int, Distributions]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def forecast(self, block: Block, horizon: int) -> Distributions:
        own = self.made[horizon] if horizon in self.made else self.inner.forecast(block, horizon)
        return Moved(own, self.move_for(horizon))

    def paths(self, block: Block, horizon: int, count: int, generators: Sequence[np.random.Generator]) -> Floats:
        move, paths = self.move_for(horizon), self.inner.paths(block, horizon, count, generators).swapaxes(1, 2)
        dither = np.zeros(paths.shape)
        for series in np.flatnonzero(move.is_whole).tolist():  # rounding at random keeps the mean
            dither[series] = generators[series].random((horizon, count))
        return move.applied(paths, dither).swapaxes(1, 2)

    def sampler(self, block: Block, horizon: int) -> Sampler:
        return partial(self.paths, block, horizon)

    def total(self, block: Block, weights: Floats) -> None:
        """A sum of steps that were each moved has no closed form."""
