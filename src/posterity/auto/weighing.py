"""How much each candidate and transform counts, and how wide the forecast is, from their errors one step ahead."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from posterity.auto.history import POWERS, History, deviation_of, mean_of
from posterity.auto.priors import Family
from posterity.auto.sparse import is_sparse
from posterity.core.compiled import Bools, Floats, Ints, vector_kernel
from posterity.core.filter import Predictions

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
    sparse: Bools  # (S,)

    def take(self, series: Ints) -> "Weights":
        return Weights._make(each[series] for each in self)


def measure(history: History, z: Floats, ends: Ints, predictions: Predictions, rates: Floats) -> Errors:
    """The errors of the `predictions` of `z` (S, 3, G), which is `history` transformed, less any effects."""
    (count, powers, rows, size), spans = predictions.means.shape, len(rates)
    shapes = [(powers, size), (spans, powers, size), (spans, size), (spans,), ()]
    errors = Errors(*(np.zeros((count, *shape)) for shape in shapes))
    fading = np.exp(-np.arange(rows)[:, None] * rates)
    _add_up(z, history.log_sizes(), ends, *predictions, fading, np.full((rows, 3, size), np.nan), errors)
    return errors


def traits_of(history: History) -> Floats:
    """(S, 4): how steadily each series moves one way, how much it varies, how short it is, and how fast it multiplies.

    Which way it moves is left out: that describes the years that the priors were fitted on, and misleads in others.
    """
    changes, count = np.diff(history.values), (~np.isnan(history.values)).sum(axis=1)
    steadiness = np.tanh(abs(mean_of(changes)) / (deviation_of(changes) + 1e-9) * np.sqrt(count - 1) / 3)
    variation = np.where(history.allowed[:, 1], np.tanh(2 * deviation_of(history.values)), 1)
    growth = np.minimum(10 * mean_of(np.diff(history.log_sizes())) ** 2, 3) * history.allowed[:, 2]
    return np.stack([steadiness, 2 * variation - 1, 4 / np.sqrt(count) - 0.5, growth], axis=1)


def weigh(family: Family, errors: Errors, history: History, shocked: Bools) -> Weights:
    """The weights of series that have these errors. `shocked` (S,) marks those that had shocks or jumps."""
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
    odds -= (sharpness[..., None, None] * losses).sum(axis=1) + family.wildness[:, None] * np.exp(2 * log_scales[:, 0])
    sparse = is_sparse(history)
    allowed = history.allowed & ((POWERS == 1) | ~((sparse | still) & history.allowed[:, 0])[:, None])
    powers = softmax(np.where(allowed, family.decisiveness * logsumexp(odds, axis=2), -np.inf), axis=1)
    candidates = softmax(odds, axis=2)

    both = powers[..., None] * candidates
    kurtosis, unrest = ((both * each).sum(axis=(1, 2)) for each in (kurtosis, np.log(scales[:, 1] / long)))
    signs = [np.ones(len(count)), 3 / np.sqrt(errors.counts), 4 * kurtosis, shocked, 2 * unrest, traits[:, 1]]
    evidence = np.stack(signs, axis=1).clip(-2, 2)
    df = np.minimum(FEWEST_DF + np.exp((evidence * family.tails).sum(axis=1)), MOST_DF)
    df[sparse] = MOST_DF  # their moments are matched to a normal's, and so are left as they were measured
    return Weights(
        np.where(powers < 1e-6, 0, powers),
        candidates,
        np.where(sparse[:, None, None], long, (family.blend[:, None, None] * scales).sum(axis=1)),
        (evidence[:, None] * family.widening).sum(axis=2) * ~sparse[:, None],
        1 / (np.round(200 / df) / 200),  # quantiles take a table for each distinct df
        sparse,
    )


@vector_kernel
def _add_up(
    z: Floats, logs: Floats, ends: Ints, means: Floats, variances: Floats, fading: Floats, known: Floats, errors: Errors
) -> None:
    """Fill in the errors. `known` (G, 3, K) keeps the roots and logs of the variances, which series share."""
    square, absolute, log_spread, log_size, counts = errors
    size = square.shape[2]
    for s in range(len(z)):
        long_total = middle_total = short_total = 1e-300
        for row in range(ends[s]):
            if not np.isnan(z[s, 0, row]) and variances[s, row, 0] < np.inf:
                age = ends[s] - 1 - row
                long_total, middle_total = long_total + fading[age, 0], middle_total + fading[age, 1]
                short_total += fading[age, 2]
                counts[s] += 1
        for row in range(ends[s]):
            if np.isnan(z[s, 0, row]) or variances[s, row, 0] == np.inf:
                continue
            differ = 0
            for k in range(size):
                differ += variances[s, row, k] != known[row, 0, k]
            for k in range(size if differ else 0):
                known[row, 0, k], known[row, 1, k] = variances[s, row, k], 1 / np.sqrt(variances[s, row, k])
                known[row, 2, k] = np.log(variances[s, row, k]) / 2
            age = ends[s] - 1 - row
            shares = fading[age, 0] / long_total, fading[age, 1] / middle_total, fading[age, 2] / short_total
            for span in range(3):
                log_size[s, span] += shares[span] * logs[s, row]
                for k in range(size):
                    log_spread[s, span, k] += shares[span] * known[row, 2, k]
            for power in range(3):
                value = z[s, power, row]
                for k in range(size):
                    error = abs(value - means[s, power, row, k]) * known[row, 1, k]
                    square[s, power, k] += shares[0] * error * error
                    absolute[s, 0, power, k] += shares[0] * error
                    absolute[s, 1, power, k] += shares[1] * error
                    absolute[s, 2, power, k] += shares[2] * error
