"""How much each candidate and transform counts, and how wide the forecast is, from their errors one step ahead."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from posterity.auto.history import POWERS, History, deviation_of, mean_of, tiles
from posterity.auto.priors import Family
from posterity.core.compiled import Floats, Ints, vector_kernel
from posterity.core.filter import System, predict

FEWEST_DF, MOST_DF = 2.5, 62.5
ABSOLUTE_TO_SIGMA = np.sqrt(np.pi / 2)


class Errors(NamedTuple):
    """Means over each series' past, in three spans that forget at different rates."""

    square: Floats  # (S, 3 powers, K): of the standardised errors squared, over the long span
    absolute: Floats  # (S, 3 spans, 3 powers, K): of their size
    log_spread: Floats  # (S, 3 spans, K): of the log of the standard deviation that they were divided by
    log_size: Floats  # (S, 3 spans): of log y
    count: Floats  # (S,)


@dataclass(frozen=True)
class Weights:
    powers: Floats  # (S, 3)
    candidates: Floats  # (S, 3, K), given the power
    sigma: Floats  # (S, 3, K)
    widening: Floats  # (S, 2)
    df: Floats  # (S,)


def measure(system: System, rates: Floats, history: History, z: Floats, ends: Ints) -> Errors:
    """Run the candidates over `z` (S, 3, G), which is `history` transformed, less any effects."""
    (count, powers, rows), spans, size = z.shape, len(rates), len(system)
    shapes = [(powers, size), (spans, powers, size), (spans, size), (spans,), ()]
    errors = Errors(*(np.zeros((count, *shape)) for shape in shapes))
    logs, fading = history.log_sizes(), np.exp(-np.arange(rows)[:, None] * rates)
    known = np.full((rows, 3, size), np.nan)
    for tile in tiles(history.values, ends, powers * rows * size):
        values = np.ascontiguousarray(z[tile, :, : ends[tile].max()])
        _add_up(tile, values, logs, ends, *predict(system, values, ends[tile]), fading, known, errors)
    return errors


def traits_of(history: History) -> Floats:
    """(S, 4): whether each series rises, whether it moves either way, how much it varies, and how short it is."""
    changes = np.diff(history.values, axis=1)
    count = (~np.isnan(history.values)).sum(axis=1)
    growth = np.tanh(mean_of(changes) / (deviation_of(changes) + 1e-9) * np.sqrt(count - 1) / 3)
    variation = np.where(history.allowed[:, 1], np.tanh(2 * deviation_of(history.values)), 1)
    return np.stack([growth, abs(growth), 2 * variation - 1, 4 / np.sqrt(count) - 0.5], axis=1)


def weigh(family: Family, errors: Errors, history: History, shocked: Floats) -> Weights:
    """The weights of series that have these errors. `shocked` (S,) is 1 for those that had wild values."""
    count, traits = errors.count[:, None], traits_of(history)
    # A series that never moved says nothing of its scale, but that it is small and the smaller the longer it held.
    still = errors.square[:, 0].max(axis=1) < 1e-26
    floor = np.where(still, 0.4 / (errors.count + 1), 1e-13)[:, None, None] / np.exp(errors.log_spread[:, :1])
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
    powers = softmax(np.where(history.allowed, family.decisiveness * logsumexp(odds, axis=2), -np.inf), axis=1)
    candidates = softmax(odds, axis=2)

    both = powers[..., None] * candidates
    kurtosis, unrest = ((both * each).sum(axis=(1, 2)) for each in (kurtosis, np.log(scales[:, 1] / long)))
    signs = [np.ones(len(count)), 3 / np.sqrt(errors.count), 4 * kurtosis, shocked, 2 * unrest, *traits[:, [2, 0]].T]
    evidence = np.stack(signs, axis=1).clip(-2, 2)
    df = np.minimum(FEWEST_DF + np.exp((evidence * family.tails).sum(axis=1)), MOST_DF)
    return Weights(
        np.where(powers < 1e-6, 0, powers),
        candidates,
        (family.blend[:, None, None] * scales).sum(axis=1),
        (evidence[:, None] * family.widening).sum(axis=2),
        1 / (np.round(200 / df) / 200),  # quantiles take a table for each distinct df
    )


@vector_kernel
def _add_up(
    tile: Ints, z: Floats, logs: Floats, ends: Ints, means: Floats, variances: Floats,
    fading: Floats, known: Floats, errors: Errors,
) -> None:  # fmt: skip
    """Fill in the errors of a tile's series. `known` keeps roots and logs of the variances, which series share."""
    square, absolute, log_spread, log_size, counts = errors
    size = square.shape[2]
    for place in range(len(tile)):
        s, first = tile[place], 1  # the first value only sets the level
        long_total = middle_total = short_total = 0.0
        for row in range(first, ends[s]):
            if not np.isnan(z[place, 0, row]):
                age = ends[s] - 1 - row
                long_total, middle_total = long_total + fading[age, 0], middle_total + fading[age, 1]
                short_total += fading[age, 2]
                counts[s] += 1
        for row in range(first, ends[s]):
            if np.isnan(z[place, 0, row]):
                continue
            differ = 0
            for k in range(size):
                differ += variances[place, row, k] != known[row, 0, k]
            for k in range(size if differ else 0):
                known[row, 0, k], known[row, 1, k] = variances[place, row, k], 1 / np.sqrt(variances[place, row, k])
                known[row, 2, k] = np.log(variances[place, row, k]) / 2
            age = ends[s] - 1 - row
            shares = fading[age, 0] / long_total, fading[age, 1] / middle_total, fading[age, 2] / short_total
            for span in range(3):
                log_size[s, span] += shares[span] * logs[s, row]
                for k in range(size):
                    log_spread[s, span, k] += shares[span] * known[row, 2, k]
            for power in range(3):
                value = z[place, power, row]
                for k in range(size):
                    error = abs(value - means[place, power, row, k]) * known[row, 1, k]
                    square[s, power, k] += shares[0] * error * error
                    absolute[s, 0, power, k] += shares[0] * error
                    absolute[s, 1, power, k] += shares[1] * error
                    absolute[s, 2, power, k] += shares[2] * error
