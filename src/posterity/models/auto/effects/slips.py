"""Slips in a covariate, such as a price typed in cents. One would have the leverage to flatten the whole effect."""

import numpy as np

from posterity.runtime.compiled import Floats
from posterity.runtime.gapped import deviation_of, mean_of, quantile_of, range_of

_MOST, _RARE = 5, 20  # slips on each side: at most so many, and one in so many values
_RESTING = 0.5  # a column that is at one value more often, as a campaign is at 0, may take any size when it is not
_SUSPECT = 3.0  # standard deviations
_ORDINARY = 0.02  # y is between this quantile and its opposite


def without_slips(columns: Floats, y: Floats) -> Floats:
    """`columns` (S, p, G) with their median in place of each slip.

    A slip lies further from all other values than those do from each other, at a step where `y` (S, G) is ordinary.
    """
    seen = np.where(np.isnan(y)[:, None], np.nan, columns)
    (low, high), mean = range_of(seen), mean_of(seen)
    series, column = np.nonzero(np.maximum(high - mean, mean - low) > _SUSPECT * deviation_of(seen))
    x, places = seen[series, column], np.arange(_MOST + 1)
    ordered, count = np.sort(x), np.count_nonzero(~np.isnan(x), axis=1)[:, None]
    places = np.minimum(places, count // _RARE)
    lowest, highest = (np.take_along_axis(ordered, each, axis=1) for each in (places, count - 1 - places))
    width = highest[:, -1:] - lowest[:, -1:]
    width[width <= 0] = np.inf  # as of a flag
    below = np.where(np.diff(lowest) > width, lowest[:, :-1], -np.inf).max(axis=1, keepdims=True)
    above = np.where(-np.diff(highest) > width, highest[:, :-1], np.inf).min(axis=1, keepdims=True)
    is_apart = (x <= below) | (x >= above)
    is_apart[np.count_nonzero(x == quantile_of(x, 0.5)[:, None], axis=1) > count[:, 0] * _RESTING] = False
    found, step = np.nonzero(is_apart)
    if not len(found):
        return columns
    own = y[series[found]]
    there = own[np.arange(len(found)), step]
    is_slip = (there >= quantile_of(own, _ORDINARY)) & (there <= quantile_of(own, 1 - _ORDINARY))
    found, step, columns = found[is_slip], step[is_slip], columns.copy()
    columns[series[found], column[found], step] = quantile_of(x[found], 0.5)
    return columns
