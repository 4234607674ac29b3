"""Arrays whose last axis is time, with NaN in the gaps and after each series' end."""

import numpy as np

from posterity.runtime.compiled import Bools, Floats, Ints, kernel


def on_grid(values: Floats, places: Ints, known: Bools) -> Floats:
    """(S, G): the `known` of `values` (S, T) at their `places` (S, T), averaged where they share one."""
    size = int(places.max(where=known, initial=0)) + 1
    cells = (places + size * np.arange(len(values))[:, None])[known]
    with np.errstate(invalid="ignore"):
        means = np.bincount(cells, values[known], size * len(values)) / np.bincount(cells, None, size * len(values))
    return means.reshape(-1, size)


def ends_of(values: Floats) -> Ints:
    """(S,): the step after the last value of each series of `values` (S, G)."""
    ends: Ints = values.shape[1] - np.isnan(values[:, ::-1]).argmin(axis=1)
    return ends


def mean_of(values: Floats) -> Floats:
    """The mean along the last axis, without NaNs; 0 of none."""
    means = np.empty(values.shape[:-1])
    _set_means(np.require(values, float, ["C", "W"]).reshape(means.size, values.shape[-1]), means.reshape(-1))
    return means


def deviation_of(values: Floats) -> Floats:
    """The standard deviation along the last axis, as `mean_of`."""
    return np.sqrt(mean_of((values - mean_of(values)[..., None]) ** 2))


@kernel
def _set_means(rows: Floats, means: Floats) -> None:
    """Sums go in order, unlike numpy's, so that padding changes no digit."""
    for s in range(len(rows)):
        count, total = 0, 0.0
        for value in rows[s]:
            if not np.isnan(value):
                count, total = count + 1, total + value
        means[s] = total / max(count, 1)


def quantile_of(values: Floats, q: Floats | float) -> Floats:
    """A quantile along the last axis, without NaNs; NaN of none. `q` may differ along the other axes."""
    place = (q * np.maximum((~np.isnan(values)).sum(axis=-1) - 1, 0))[..., None]
    ordered = np.sort(values, axis=-1)
    low, high = (np.take_along_axis(ordered, each(place).astype(np.int64), axis=-1) for each in (np.floor, np.ceil))
    return np.asarray(low + place % 1 * (high - low))[..., 0]


def range_of(values: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest along the last axis, without NaNs."""
    return np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)


def lagged(values: Floats, steps: int) -> Floats:
    """`values` (S, T) as they were `steps` rows earlier."""
    earlier = np.full_like(values, np.nan)
    earlier[:, steps:] = values[:, : max(values.shape[1] - steps, 0)]
    return earlier


def padded[Array: (Floats, Bools)](values: Array, size: int) -> Array:
    """`values` cut, or filled with NaN or False, to this size along the last axis."""
    result = np.full_like(values, np.nan if values.dtype == float else 0, shape=(*values.shape[:-1], size), order="C")
    result[..., : values.shape[-1]] = values[..., :size]
    return result
