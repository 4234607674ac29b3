"""How much each candidate and transform counts, and how wide the forecast is, from their errors one step ahead."""

from typing import NamedTuple

import numpy as np

from posterity.distributions.quadrature import shares
from posterity.models.auto.structural.history import POWERS, History
from posterity.models.auto.structural.priors import Family
from posterity.runtime.compiled import Bools, Floats, Ints, kernel
from posterity.runtime.gapped import deviation_of, mean_of
from posterity.statespace.filter import SPANS, Predictions

FEWEST_DF, MOST_DF = 2.5, 62.5
ABSOLUTE_TO_SIGMA = np.sqrt(np.pi / 2)


class Errors(NamedTuple):
    """Means over each series' past, in three spans that forget at different rates."""

    square: Floats  # (S, 3 powers, K): of the standardised errors squared, over the long span
    absolute: Floats  # (S, 3 spans, 3 powers, K): of their size
    log_spread: Floats  # (S, 3 spans, K): of the log of the standard deviation that they were divided by
    log_size: Floats  # (S, 3 spans): of log y
    counts: Floats  # (S,)


class Weights(NamedTuple):
    powers: Floats  # (S, 3)
    candidates: Floats  # (S, 3, K), given the power
    sigma: Floats  # (S, 3, K)
    widening: Floats  # (S, 2): the log of a factor on the scale at the first step, and its growth to far steps
    df: Floats  # (S,)

    def take(self, series: Ints) -> Weights:
        return Weights._make(each[series] for each in self)


def measure(history: History, ends: Ints, found: Predictions, rates: Floats) -> Errors:
    """The errors in what the filter `found` of `history`, whose spans forget at these `rates`."""
    counted = history.counted()
    totals, log_size = np.zeros((2, len(history), SPANS))
    _add_up(history.log_sizes(), counted, ends, np.exp(-rates), totals, log_size)
    totals += 1e-300
    per_weight, powers = 1 / totals[..., None], slice(len(POWERS))
    return Errors(
        found.squares[:, powers] * per_weight[:, :1],
        found.sizes[:, powers].swapaxes(1, 2) * per_weight[..., None],
        found.log_variances * (per_weight / 2),
        log_size / totals,
        np.maximum(counted.sum(axis=1), 1.0),
    )


def traits_of(history: History) -> Floats:
    """(S, 4): how steadily each series moves one way, how much it varies, how short it is, and how fast it multiplies.

    Which way it moves is left out: that describes the years that the priors were fitted on, and misleads in others.
    """
    changes, count = np.diff(history.values), (~np.isnan(history.values)).sum(axis=1)
    steadiness = np.tanh(abs(mean_of(changes)) / (deviation_of(changes) + 1e-9) * np.sqrt(count - 1) / 3)
    variation = np.where(history.allowed[:, 1], np.tanh(2 * deviation_of(history.values)), 1)
    growth = np.minimum(10 * mean_of(np.diff(history.log_sizes())) ** 2, 3) * history.allowed[:, 2]
    return np.stack([steadiness, 2 * variation - 1, 4 / np.sqrt(count) - 0.5, growth], axis=1)


def weigh(family: Family, errors: Errors, history: History, shocked: Bools, moments: bool) -> Weights:
    """The weights of series that have these errors. `shocked` (S,) marks those that had shocks or jumps.

    With `moments`, the forecast is to have the mean and the variance of the values, and not their quantiles.
    """
    count, traits = errors.counts[:, None], traits_of(history)
    # A series that never moved says nothing of its scale, but that it is small and the smaller the longer it held.
    still = errors.square[:, 0].max(axis=1) < 1e-26
    floor = np.where(still, 0.4 / (errors.counts + 1), 1e-13)[:, None, None] / np.exp(errors.log_spread[:, :1])
    long = np.maximum(np.sqrt(errors.square), floor)
    scales = np.maximum(ABSOLUTE_TO_SIGMA * errors.absolute, floor[:, None])
    kurtosis = np.log(long / scales[:, 0])
    scales += 0.02 * long[:, None]
    scales[:, 0] = long

    log_scales = np.log(scales) + errors.log_spread[:, :, None]
    losses = log_scales + (errors.log_size[..., None] * (1 - POWERS))[..., None]
    sharpness = family.temper * count / (1 + count / family.saturation)
    odds = family.log_prior + (traits[..., None] * family.leaning).sum(axis=1)[..., None]
    odds -= (sharpness[..., None, None] * losses).sum(axis=1) + family.scale_penalty[:, None] * np.exp(
        2 * log_scales[:, 0]
    )
    allowed = history.allowed & ((POWERS == 1) | ~((moments | still) & history.allowed[:, 0])[:, None])
    candidates, evidence = shares(odds)
    powers, _ = shares(np.where(allowed, family.decisiveness * evidence, -np.inf))

    both = powers[..., None] * candidates
    kurtosis, unrest = ((both * each).sum(axis=(1, 2)) for each in (kurtosis, np.log(scales[:, 1] / long)))
    each_sign = [np.ones(len(count)), 3 / np.sqrt(errors.counts), 4 * kurtosis, shocked, 2 * unrest, traits[:, 1]]
    signs = np.stack(each_sign, axis=1).clip(-2, 2)
    df = np.minimum(FEWEST_DF + np.exp((signs * family.tails).sum(axis=1)), MOST_DF)
    if moments:
        return Weights(powers, candidates, long, np.zeros((len(df), 2)), np.full(len(df), MOST_DF))
    return Weights(
        np.where(powers < 1e-6, 0, powers),
        candidates,
        (family.blend[:, None, None] * scales).sum(axis=1),
        (signs[:, None] * family.widening).sum(axis=2),
        1 / (np.round(200 / df) / 200),  # quantiles take a table for each distinct df
    )


@kernel
def _add_up(logs: Floats, counted: Bools, ends: Ints, fading: Floats, totals: Floats, sums: Floats) -> None:
    """Add up the weights of the `counted` rows in each span, and their `logs` by those weights."""
    for s in range(len(logs)):
        for row in range(ends[s]):
            for span in range(SPANS):
                totals[s, span] = totals[s, span] * fading[span] + counted[s, row]
                sums[s, span] = sums[s, span] * fading[span] + (logs[s, row] if counted[s, row] else 0.0)
