"""The filter's pass over the latest values, and the forecast that comes of it.

Under each power, the candidates' forecasts are pooled into one Student t.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posterity.distributions.student import draw_stretch
from posterity.models.auto.candidates import Candidates
from posterity.models.auto.effects import Effects
from posterity.models.auto.history import POWERS, History, from_z
from posterity.models.auto.sparse import before_flooring
from posterity.models.auto.weighing import Weights
from posterity.runtime.compiled import Floats, Ints, vector_kernel
from posterity.runtime.gapped import deviation_of
from posterity.statespace.filter import SPANS, Predictions, predict
from posterity.statespace.simulator import simulate
from posterity.statespace.system import System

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
    leads: Ints  # (S, H): how far past the end each step of the forecast is, from 0
    effects: Effects
    columns: Floats  # (S, C, G): the three transforms less the effects, then for a forecast the columns of those
    predictions: Predictions


def passes(candidates: Candidates, history: History, effects: Effects, steps: Ints) -> Iterator[Pass]:
    """Filter the series a tile at a time, and go on to these `steps` (S, H) of the grid."""
    recent, starts, ends = history.latest(candidates.window)
    leads = np.maximum(steps - (starts + ends)[:, None], 0)
    horizon = int(leads.max(initial=-1)) + 1
    system = candidates.system(int(ends.max()) + horizon)
    added = recent.columns.shape[1] if horizon else 0
    for tile in recent.tiles(ends, (len(POWERS) + added) * (ends.max() + (horizon + SPANS) * len(system))):
        window, own = recent.take(tile), effects.take(tile)
        columns = np.concatenate([window.transformed() - own.at(window.columns), window.columns[:, :added]], axis=1)
        found = predict(system, columns, ends[tile], horizon, window.jumps, candidates.span_rates)
        yield Pass(tile, candidates, system, window, starts[tile], ends[tile], leads[tile], own, columns, found)


@dataclass(frozen=True)
class Predictive:
    """The forecasts of a pass, as transformed. Three sources of error add up to each."""

    source: Pass
    weights: Weights
    location: Floats  # (S, 3, H)
    within: Floats  # (S, 3, H): the scale of what a candidate does not know
    between: Floats  # (S, 3, H): that of the candidates' disagreement
    effects: Floats  # (S, 3, H, p): a root of the covariance that the coefficients bring

    @property
    def marginals(self) -> Floats:
        """(S, 2, 3, H): the location and the scale."""
        variance = self.within**2 + self.between**2 + np.einsum("...k,...k", self.effects, self.effects)
        return np.stack([self.location, np.sqrt(variance)], axis=1)

    def paths(self, s: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, H): joint draws of series `s`, without its units. Each takes its correlations from one candidate."""
        source, end = self.source, self.source.ends[s]
        chances = (self.weights.powers[s, :, None] * self.weights.candidates[s]).ravel()
        parts = generator.choice(len(chances), count, p=chances / chances.sum())
        powers, candidates = np.divmod(parts, len(source.system))
        leads, history = source.leads[s], source.history
        shocks = generator.standard_normal((count, leads.max() + 1))
        unscaled = simulate(source.system, history.values[s, :end], candidates, shocks, history.jumps[s, :end])
        draws: Floats = unscaled[:, leads] / np.sqrt(source.predictions.variances[s, leads]).T[candidates]
        stretch = draw_stretch(generator, self.weights.df[s], count)[:, None]
        for which, power in enumerate(POWERS):
            drawn = powers == which
            # A step whose covariates are unknown has no location, and must not spoil the other steps.
            root = np.nan_to_num(np.hstack([self._disagreement(s, which), self.effects[s, which]]))
            root = np.asarray(np.linalg.qr(root.T, mode="r"))  # no taller than the horizon, which saves random numbers
            errors = self.within[s, which] * draws[drawn] + generator.standard_normal((drawn.sum(), len(root))) @ root
            draws[drawn] = from_z(self.location[s, which] + stretch[drawn] * errors, power)
        return draws

    def _disagreement(self, s: int, which: int) -> Floats:
        """(H, K): a root of the covariance between steps that the candidates' disagreement brings, under one power."""
        means = self.source.predictions.means[s, which, self.source.leads[s]]
        chances = self.weights.candidates[s, which]
        root = (means - (means * chances).sum(axis=1, keepdims=True)) * np.sqrt(chances)
        scaled: Floats = root * (self.between[s, which] / (np.linalg.norm(root, axis=1) + 1e-300))[:, None]
        return scaled


def pool(source: Pass, weights: Weights, future: Floats) -> Predictive:
    """Average the candidates' forecasts. `future` (S, p, H) has the columns at their steps."""
    candidates, found = source.candidates, source.predictions
    location, within, between = np.empty((3, len(future), len(POWERS), future.shape[2]))
    _average(found.means, found.variances, source.leads, weights.candidates, weights.sigma, location, within, between)
    far = 1 - (1 + source.leads / candidates.pace) ** -0.5
    widening = np.exp(weights.widening[:, :1] + weights.widening[:, 1:] * far)[:, None]
    between = np.sqrt(candidates.family.disagreement * between) * widening
    # A coefficient's error matters as far as its column departs from what the filter expects of it.
    expected = np.take_along_axis(found.means[:, len(POWERS) :], source.leads[:, None, :, None], axis=2)
    unexpected = future.swapaxes(1, 2)[:, None] - np.einsum("spk,sjhk->sphj", weights.candidates, expected)
    location += source.effects.at(future)
    return _bounded(Predictive(source, weights, location, within * widening, between, unexpected @ source.effects.root))


@vector_kernel
def _average(
    means: Floats, variances: Floats, leads: Ints, chances: Floats, sigma: Floats,
    location: Floats, within: Floats, between: Floats,
) -> None:  # fmt: skip
    """Set the mean of the candidates' `means`, that of their standard deviations, and the variance between them."""
    size = chances.shape[2]
    deviations = np.empty(size)
    for s in range(len(leads)):
        for h in range(leads.shape[1]):
            lead = leads[s, h]
            for k in range(size):
                deviations[k] = np.sqrt(variances[s, lead, k])
            for power in range(chances.shape[1]):
                mean = deviation = variance = 0.0
                for k in range(size):
                    mean += chances[s, power, k] * means[s, power, lead, k]
                    deviation += chances[s, power, k] * sigma[s, power, k] * deviations[k]
                for k in range(size):
                    variance += chances[s, power, k] * (means[s, power, lead, k] - mean) ** 2
                location[s, power, h], within[s, power, h], between[s, power, h] = mean, deviation, variance


def _bounded(predictive: Predictive) -> Predictive:
    """Keep a log's scale from exploding, unless the user chose the log, and allow for the floor of sparse series."""
    history, sparse, marginals = predictive.source.history, predictive.weights.sparse, predictive.marginals
    factor = np.ones_like(predictive.within)
    widest = np.maximum(_WIDEST_LOG, 1.2 * deviation_of(predictive.source.columns[:, 2]))
    factor[:, 2] = (1 + (history.allowed[:, :1] * marginals[:, 1, 2] / widest[:, None]) ** 4) ** -0.25
    predictive.location[sparse], factor[sparse] = before_flooring(marginals[sparse, 0], marginals[sparse, 1])
    for root in (predictive.within[..., None], predictive.between[..., None], predictive.effects):
        root *= factor[..., None]
    return predictive
