"""Breaks that show in the values themselves, whatever the model: a jump of the level, and a value that has stuck."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from posterity.panel.block import Block
from posterity.runtime.compiled import Bools, Floats
from posterity.runtime.gapped import mean_of, padded, quantile_of, range_of

_SIDE = 5  # values on each side of a jump. Their median is not moved by a spike, or by two
_FEWEST_CYCLES = 4  # of a season that is taken out first
_SHORTEST_STUCK = 6  # values


def largest_jumps(block: Block) -> Floats:
    """(S, 2): the largest change of level, over the most that a series' other moves lead one to expect; and when.

    A change of level is the median of the next few values less that of the last few. One that is later undone, or that
    has its like every Christmas, does not stand out.
    """
    values, count = _without_season(block), len(block)
    windows = sliding_window_view(np.pad(values, ((0, 0), (_SIDE, _SIDE - 1)), constant_values=np.nan), _SIDE, axis=1)
    levels = np.where(2 * np.isnan(windows).sum(axis=2) < _SIDE, quantile_of(windows, 0.5), np.nan)
    changes = levels[:, _SIDE:] - levels[:, :-_SIDE]
    changes = np.nan_to_num(np.abs(changes - quantile_of(changes, 0.5)[:, None]), nan=-1)
    distance = np.abs(np.arange(values.shape[1]) - changes.argmax(axis=1)[:, None])
    others = np.where((distance > _SIDE) & (changes >= 0), changes, np.nan)
    moves = np.abs(np.diff(values, axis=1, prepend=np.nan))
    has_moved = (distance > _SIDE) & (np.diff(block.values, axis=1, prepend=np.nan) != 0)  # as a count seldom has
    move = mean_of(np.where(has_moved, moves, np.nan))
    usual = np.max([2 * range_of(others)[1], 4 * quantile_of(others, 0.9), 3 * move], axis=0)
    usual[(~np.isnan(others)).sum(axis=1) < 2 * _SIDE] = np.nan
    with np.errstate(all="ignore"):  # between exact levels there is only rounding
        sizes = changes.max(axis=1) / np.maximum(usual, 1e-9 * mean_of(np.abs(block.values)))
    rows = np.where(distance < _SIDE, np.nan_to_num(moves), -1).argmax(axis=1)
    return np.column_stack([sizes, block.steps_at(rows.reshape(count, 1))])


def stuck_runs(block: Block) -> Floats:
    """(S, 2): how long the last value has been repeated, over the longest earlier run of one value; and since when."""
    values, rows = block.values, np.arange(block.values.shape[1])
    known = ~np.isnan(values)
    latest = np.take_along_axis(values, np.maximum.accumulate(np.where(known, rows, 0), axis=1), axis=1)
    is_start: Bools = known & (np.diff(latest, axis=1, prepend=np.nan) != 0)
    counts = known.cumsum(axis=1)
    lengths = counts - np.maximum.accumulate(np.where(is_start, counts - 1, 0), axis=1)
    since = np.where(is_start, rows, 0).max(axis=1, keepdims=True)
    longest = np.where(rows < since, lengths, 1).max(axis=1)
    can_tell = (lengths[:, -1] >= _SHORTEST_STUCK) & (is_start.sum(axis=1) > _FEWEST_CYCLES)
    return np.column_stack([np.where(can_tell, lengths[:, -1] / longest, 0), block.steps_at(since)])


def _without_season(block: Block) -> Floats:
    """(S, T): each series less the median profile of the longest season that it has seen often enough."""
    values, plain = block.values, block.values.copy()
    for unit in ("day", "week", "year") if block.calendar.regular else ():
        period = round(block.calendar.period(unit) or 0)
        if period < 2 or not (chosen := block.lengths >= _FEWEST_CYCLES * period).any():
            continue
        cycles = padded(values[chosen], -(-values.shape[1] // period) * period).reshape(chosen.sum(), -1, period)
        # Each cycle is measured from its own mean, which one that is cut short does not show.
        is_whole = np.isnan(cycles).mean(axis=2, keepdims=True) < 0.1
        profile = quantile_of(np.where(is_whole, cycles - mean_of(cycles)[..., None], np.nan).mT, 0.5)
        plain[chosen] = (cycles - np.nan_to_num(profile)[:, None]).reshape(len(cycles), -1)[:, : values.shape[1]]
    return plain
