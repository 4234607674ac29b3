"""The filter's pass over the latest values, and the forecast that comes of it.

Under each power, the candidates' forecasts are pooled into one Student t.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posterity.auto.candidates import Candidates
from posterity.auto.effects import Effects
from posterity.auto.history import POWERS, History, deviation_of, from_z, tiles
from posterity.auto.sparse import before_flooring
from posterity.auto.weighing import Weights
from posterity.core.compiled import Floats, Ints
from posterity.core.filter import Predictions, System, predict, simulate
from posterity.core.student import draw_stretch

_WIDEST_LOG = 1.5  # a scale whose 95% bounds are about 30 times from the median; only a series as wild gets more


@dataclass(frozen=True)
class Pass:
    """Every candidate's predictions for a few series."""

    series: Ints  # (S,) their places in the cohort
    candidates: Candidates
    system: System
    history: History  # of the window, which begins at step 0
    starts: Ints  # (S,): where it began on the grid
    ends: Ints  # (S,)
    steps: Ints  # (S, H) of the forecast
    effects: Effects
    columns: Floats  # (S, C, G): the three transforms less the effects, then for a forecast the columns of those
    predictions: Predictions


def passes(candidates: Candidates, history: History, effects: Effects, steps: Ints) -> Iterator[Pass]:
    """Filter the series a tile at a time, and go on to these `steps` (S, H) of the grid."""
    recent, starts, ends = history.latest(candidates.window)
    steps = np.maximum(steps - starts[:, None], ends[:, None])
    stops = np.maximum(steps.max(axis=1, initial=0) + 1, ends)
    system, _ = candidates.system(int(stops.max()))
    added = recent.columns.shape[1] if steps.size else 0
    for tile in tiles(recent.values, ends, (len(POWERS) + added) * int(stops.max()) * len(system)):
        window, own = recent.take(tile).over(int(stops[tile].max())), effects.take(tile)
        columns = np.concatenate([window.transformed() - own.at(window.columns), window.columns[:, :added]], axis=1)
        predictions = predict(system, columns, ends[tile], int((stops - ends)[tile].max()), window.jumps)
        yield Pass(tile, candidates, system, window, starts[tile], ends[tile], steps[tile], own, columns, predictions)


@dataclass(frozen=True)
class Outlook:
    """The forecasts of a pass, as transformed. Three sources of error add up to each."""

    source: Pass
    weights: Weights
    location: Floats  # (S, 3, H)
    within: Floats  # (S, 3, H): the scale of what a candidate does not know
    between: Floats  # (S, 3, H, K): a root of the covariance of the candidates' disagreement
    effects: Floats  # (S, 3, H, p): a root of the covariance that the coefficients bring

    @property
    def marginals(self) -> Floats:
        """(S, 2, 3, H): the location and the scale."""
        squares = (np.einsum("...k,...k", root, root) for root in (self.between, self.effects))
        return np.stack([self.location, np.sqrt(sum(squares, self.within**2))], axis=1)

    def paths(self, s: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, H): joint draws of series `s`, without its units. Each takes its correlations from one candidate."""
        source, end = self.source, self.source.ends[s]
        chances = (self.weights.powers[s, :, None] * self.weights.candidates[s]).ravel()
        parts = generator.choice(len(chances), count, p=chances / chances.sum())
        powers, candidates = np.divmod(parts, len(source.system))
        steps, history = source.steps[s], source.history
        shocks = generator.standard_normal((count, steps.max() + 1 - end))
        unscaled = simulate(source.system, history.values[s, :end], candidates, shocks, history.jumps[s, :end])
        draws: Floats = unscaled[:, steps - end] / np.sqrt(source.predictions.variances[s, steps]).T[candidates]
        stretch = draw_stretch(generator, self.weights.df[s], count)[:, None]
        for which, power in enumerate(POWERS):
            drawn = powers == which
            # A step whose covariates are unknown has no location, and must not spoil the other steps.
            root = np.nan_to_num(np.hstack([self.between[s, which], self.effects[s, which]]))
            root = np.linalg.qr(root.T, mode="r")  # no taller than the horizon, which saves random numbers
            errors = self.within[s, which] * draws[drawn] + generator.standard_normal((drawn.sum(), len(root))) @ root
            draws[drawn] = from_z(self.location[s, which] + stretch[drawn] * errors, power)
        return draws


def pool(source: Pass, weights: Weights, future: Floats) -> Outlook:
    """Average the candidates' forecasts. `future` (S, p, H) has the columns at their steps."""
    each, candidates = np.arange(len(source.series))[:, None], source.candidates
    means = source.predictions.means[each, :, source.steps].swapaxes(1, 2)
    deviations = np.sqrt(source.predictions.variances[each, source.steps])
    location = np.einsum("spk,sphk->sph", weights.candidates, means[:, :3])
    within = np.einsum("spk,shk->sph", weights.candidates * weights.sigma, deviations)
    far = 1 - (1 + (source.steps - source.ends[:, None]) / candidates.pace) ** -0.5
    widening = np.exp(weights.widening[:, :1] + weights.widening[:, 1:] * far)[:, None]
    between = means[:, :3] - location[..., None]
    between *= np.sqrt(candidates.family.disagreement * weights.candidates)[:, :, None]
    between *= widening[..., None]
    # A coefficient's error matters as far as its column departs from what the filter expects of it.
    unexpected = future.swapaxes(1, 2)[:, None] - np.einsum("spk,sjhk->sphj", weights.candidates, means[:, 3:])
    location += source.effects.at(future)
    outlook = Outlook(source, weights, location, within * widening, between, unexpected @ source.effects.root)
    return _bounded(outlook)


def _bounded(outlook: Outlook) -> Outlook:
    """Keep a log's scale from exploding, unless the user chose the log, and allow for the floor of sparse series."""
    history, sparse, marginals = outlook.source.history, outlook.weights.sparse, outlook.marginals
    factor = np.ones_like(outlook.within)
    widest = np.maximum(_WIDEST_LOG, 1.2 * deviation_of(outlook.source.columns[:, 2]))
    factor[:, 2] = (1 + (history.allowed[:, :1] * marginals[:, 1, 2] / widest[:, None]) ** 4) ** -0.25
    outlook.location[sparse], factor[sparse] = before_flooring(marginals[sparse, 0], marginals[sparse, 1])
    for root in (outlook.within[..., None], outlook.between, outlook.effects):
        root *= factor[..., None]
    return outlook
