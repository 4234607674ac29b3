"""The filter's pass over the latest values, and the forecast that comes of it.

Under each power, the candidates' forecasts are pooled into one Student t.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posterity.distributions.quantiles import LARGEST, t_quantile
from posterity.distributions.student import draw_stretch
from posterity.models.auto.structural.candidates import Candidates
from posterity.models.auto.structural.history import POWERS, History, from_z
from posterity.models.auto.structural.weighing import Weights, measure, weigh
from posterity.runtime.compiled import Bools, Floats, Ints, vector_kernel
from posterity.runtime.gapped import deviation_of
from posterity.statespace.filter import SPANS, Predictions, predict
from posterity.statespace.simulator import simulate
from posterity.statespace.system import System

_FARTHEST_LOG = 4.0  # of a quantile from the median, unless the scale is over a third of it
_WIDEST_LOG = 1.5  # a scale whose 95% bounds are about 30 times from the median; only a series as wild gets more


@dataclass(frozen=True)
class Predictive:
    """The forecasts of a few series, as transformed. Two sources of error add up to each."""

    series: Ints  # (S,) their places in the history
    system: System
    window: History  # the latest values, from step 0 on
    ends: Ints  # (S,)
    leads: Ints  # (S, H): how far past the end each step of the forecast is, from 0
    predictions: Predictions
    weights: Weights
    location: Floats  # (S, 3, H)
    within: Floats  # (S, 3, H): the scale of what a candidate does not know
    between: Floats  # (S, 3, H): that of the candidates' disagreement

    @property
    def scale(self) -> Floats:
        """(S, 3, H)."""
        return np.sqrt(self.within**2 + self.between**2)

    def quantiles(self, levels: Floats) -> Floats:
        """(S, H, K), in the history's units: the weighted mean of the quantiles under the three powers."""
        distinct, places = np.unique(self.weights.df, return_inverse=True)
        points, scale = t_quantile(distinct[:, None], levels)[places, None], self.scale
        table = np.zeros((len(places), self.location.shape[2], len(levels)))
        for which, power in enumerate(POWERS):
            errors = scale[:, which, :, None] * points
            if power == 0:  # the exponential of a t is wild in its far tail
                errors = np.minimum(errors, np.maximum(_FARTHEST_LOG, 3 * scale[:, which, :, None]))
            table += self.weights.powers[:, which, None, None] * from_z(
                self.location[:, which, :, None] + errors, power
            ).clip(max=LARGEST)
        return table

    def errors(self, s: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, H): joint draws of one series' errors, each a standard t. Each has one candidate's correlations."""
        end, leads, window, which = self.ends[s], self.leads[s], self.window, int(self.weights.powers[s].argmax())
        chances = self.weights.powers[s] @ self.weights.candidates[s]
        candidates = generator.choice(len(chances), count, p=chances / chances.sum())
        shocks = generator.standard_normal((count, leads.max() + 1))
        draws: Floats = simulate(self.system, window.values[s, :end], candidates, shocks, window.jumps[s, :end])[
            :, leads
        ]
        draws *= (self.within[s, which, :, None] / np.sqrt(self.predictions.variances[s, leads])).T[candidates]
        root = np.asarray(np.linalg.qr(self._disagreement(s, which).T, mode="r"))  # which saves random numbers
        draws += generator.standard_normal((count, len(root))) @ root
        draws *= draw_stretch(generator, self.weights.df[s], count)[:, None]
        return np.asarray(np.divide(draws, self.scale[s, which], out=draws))

    def _disagreement(self, s: int, which: int) -> Floats:
        """(H, K): a root of the covariance between steps that the candidates' disagreement brings, under one power."""
        means, chances = self.predictions.means[s, which, self.leads[s]], self.weights.candidates[s, which]
        root = (means - (means * chances).sum(axis=1, keepdims=True)) * np.sqrt(chances)
        scaled: Floats = root * (self.between[s, which] / (np.linalg.norm(root, axis=1) + 1e-300))[:, None]
        return scaled


def predictives(
    candidates: Candidates, history: History, steps: Ints, last_shock: Ints, moments: bool = False
) -> Iterator[Predictive]:
    """Filter the series a tile at a time, weigh the candidates, and go on to these `steps` (S, H) of the grid.

    `last_shock` (S,) is the latest step that was set aside or jumped, or −1. `moments` is `weigh`'s.
    """
    recent, starts, ends = history.latest(candidates.window)
    leads = np.maximum(steps - (starts + ends)[:, None], 0)
    horizon = int(leads.max(initial=-1)) + 1
    system = candidates.system(int(ends.max()) + horizon)
    for tile in recent.tiles(ends, len(POWERS) * (int(ends.max()) + (horizon + SPANS) * len(system))):
        window = recent.take(tile)
        z = window.transformed()
        found = predict(system, z, ends[tile], horizon, window.jumps, candidates.span_rates, bridging=True)
        errors = measure(window, ends[tile], found, candidates.span_rates)
        weights = weigh(candidates.family, errors, window, last_shock[tile] >= starts[tile], moments)
        location, within, between = _pool(candidates, found, weights, leads[tile])
        _bound_log(within[:, 2], between[:, 2], deviation_of(z[:, 2]), window.allowed[:, 0])
        yield Predictive(tile, system, window, ends[tile], leads[tile], found, weights, location, within, between)


def _pool(candidates: Candidates, found: Predictions, weights: Weights, leads: Ints) -> tuple[Floats, Floats, Floats]:
    location, within, between = np.empty((3, len(leads), len(POWERS), leads.shape[1]))
    _average(found.means, found.variances, leads, weights.candidates, weights.sigma, location, within, between)
    far = 1 - (1 + leads / candidates.pace) ** -0.5
    widening = np.exp(weights.widening[:, :1] + weights.widening[:, 1:] * far)[:, None]
    return location, within * widening, np.sqrt(candidates.family.disagreement * between) * widening


def _bound_log(within: Floats, between: Floats, deviation: Floats, is_free: Bools) -> None:
    """Keep the log's scale (S, H) from exploding, unless the user chose the log."""
    widest = np.maximum(_WIDEST_LOG, 1.2 * deviation)[:, None]
    factor = (1 + is_free[:, None] * ((within**2 + between**2) / widest**2) ** 2) ** -0.25
    within *= factor
    between *= factor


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
