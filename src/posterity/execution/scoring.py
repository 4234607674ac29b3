"""The yardsticks of a backtest: what happened, the seasonal naive forecast, and the losses."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from posterity.panel.block import Block
from posterity.runtime.compiled import Floats, Ints
from posterity.runtime.gapped import lagged

DECILES = np.arange(1, 10) / 10


class Yardsticks(NamedTuple):
    """For each of W cutoffs of S series."""

    actual: Floats  # (S, W, horizon)
    scale: Floats  # (S, W): the mean absolute change over a period, before the cutoff
    naive: Floats  # (S, W, horizon): the last value at the same point of the season
    spread: Floats  # (S, W, horizon): that forecast's standard deviation

    def naive_quantiles(self, q: Floats) -> Floats:
        """(S, W, horizon, Q)."""
        return np.asarray(self.naive[..., None] + self.spread[..., None] * ndtri(q))


def yardsticks(block: Block, lengths: Ints, horizon: int, period: int) -> Yardsticks:
    """`lengths` (S, W) are the rows up to each cutoff. The block reaches a horizon past the last of them."""
    series = np.arange(len(block))[:, None, None]
    rows = lengths[..., None] + np.arange(horizon)
    actual = block.values[series, rows]
    seasonal = _naive(block.values, lengths, rows, period)
    if period == 1 or not (short := np.isnan(seasonal[0]) | np.isnan(seasonal[1]).any(axis=2)).any():
        return Yardsticks(actual, *seasonal)
    # With less than a season to go on, the last value has to do.
    scale, naive, spread = _naive(block.values, lengths, rows, 1)
    scale = np.where(np.isnan(seasonal[0]), scale, seasonal[0])
    naive, spread = np.where(short[..., None], (naive, spread), seasonal[1:])
    return Yardsticks(actual, scale, naive, spread)


def quantile_loss(deciles: Floats, actual: Floats) -> Floats:
    """Twice the pinball loss, averaged over the last axis of `deciles`."""
    errors = actual[..., None] - deciles
    return np.asarray(2 * (errors * (DECILES - (errors < 0))).mean(axis=-1))


def known_mean(values: Floats, axis: int | tuple[int, ...]) -> Floats:
    """The mean of what is not NaN, and NaN without a warning if nothing is."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=axis) / (~np.isnan(values)).sum(axis=axis))


def _naive(values: Floats, lengths: Ints, rows: Ints, period: int) -> tuple[Floats, Floats, Floats]:
    count, width = values.shape
    series = np.arange(count)[:, None]
    changes = np.abs(values - lagged(values, period))
    known = ~np.isnan(changes)
    changes[~known] = 0
    with np.errstate(all="ignore"):
        pairs = known.cumsum(axis=1)[series, lengths - 1]
        scale, variance = (each.cumsum(axis=1)[series, lengths - 1] / pairs for each in (changes, changes**2))
    latest = np.full((count, -(-width // period) * period), -1)
    latest[:, :width] = np.where(np.isnan(values), -1, np.arange(width))
    latest = np.maximum.accumulate(latest.reshape(count, -1, period), axis=1).reshape(count, -1)
    last_season = lengths[..., None] - period + np.arange(rows.shape[2]) % period
    source = np.where(last_season < 0, -1, latest[series[..., None], np.maximum(last_season, 0)])
    naive = np.where(source < 0, np.nan, values[series[..., None], source])
    return scale, naive, np.sqrt(variance[..., None] * (rows - source) / period)
