"""What repeats with a season, as the other cycles show it: a series' mean, the size of its errors, and its zeros."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import convolve1d

from posterity.models.auto.direct.tracks import running_means
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import ends_of, lagged, mean_of, padded, quantile_of

_REACH = 3.0  # mean deviations from the median of its phase, at which a value is held
_MEMORY = 0.06  # the rate at which the size of the latest errors is forgotten
_FEW_WEEKS = 2  # other weeks, from which they alone say when a series is zero
_OFTEN = 0.2  # of the other cycles


def seasonal_profile(z: Floats, period: int) -> Floats:
    """(S, G): the season of `z` (S, G), shrunk as far as it fails to predict. No value counts for itself."""
    deviations = z - _trend(z, period)
    table, phases = _by_phase(deviations, period)
    medians = quantile_of(table, 0.5)[:, phases]
    reach = _REACH * mean_of(np.abs(deviations - medians))[:, None]
    held = np.clip(deviations, medians - reach, medians + reach)
    profile, others = _mean_of_others(held, period)
    with np.errstate(all="ignore"):  # a peak that is far beyond the noise is kept whole
        noise = mean_of(np.where(others > 0, (held - profile) ** 2 / (1 + 1 / others), np.nan))[:, None]
        clear = np.where(others > 1, 1 - 12 * noise / (others * profile**2), 0)
    # The best of a few is the one whose changes follow the series', as what is slow is taken up by the level anyway.
    choices = [np.zeros(z.shape), profile * np.fmax(_slope(profile, held), clear)]
    for width in (each for each in (2, 4, period // 8) if 1 < each <= period // 4):
        smooth = _blurred(profile, others, width)
        choices.append(smooth * _slope(smooth, held))
    costs = [mean_of(np.diff(held - each) ** 2) + 0.2 * mean_of((held - each) ** 2) for each in choices]
    return np.asarray(np.choose(np.argmin(costs, axis=0)[:, None], choices))


def error_sizes(fitted: Floats, given: Floats, periods: Sequence[int]) -> tuple[Floats, Floats]:
    """(S, G): how many times the usual each step's error is, by its phase and by the errors before it.

    With it comes (S,) the variance of the log of that estimate.
    `fitted` are the standardised errors to learn from, and `given` those that are known when each step is judged.
    """
    sizes, (fitted, given) = np.ones(fitted.shape), np.minimum(np.abs([fitted, given]), 5)
    doubt = np.zeros(len(sizes))
    for period in periods[:1]:
        relative = fitted / np.maximum(mean_of(fitted), 1e-100)[:, None] - 1
        profile, others = _mean_of_others(relative, period)
        slope = _slope(profile, relative)
        sizes = np.maximum(1 + slope * profile, 0.1)
        doubt = (np.pi / 2 - 1) * slope[:, 0] / np.maximum(mean_of(others + 0 * fitted), 1)
    usual = np.maximum(mean_of(fitted / sizes), 1e-100)[:, None]
    fitted, given = (each / (sizes * usual) - 1 for each in (fitted, given))
    before, now = (_lately(each) for each in (fitted, given))
    return sizes * np.maximum(1 + _slope(before, fitted) * now, 0.3), doubt


def usually_zero(values: Floats, periods: Sequence[int]) -> Bools:
    """(S, G): the steps at whose phase a series has often been zero, as at night or out of season."""
    found, zeros = np.zeros(values.shape, np.bool_), np.where(np.isnan(values), np.nan, values == 0)
    if len(some := np.flatnonzero((values == 0).any(axis=1))):
        for period in periods:
            share, others = _mean_of_others(zeros[some], period)
            if period == 7 * periods[0]:  # the weeks know better than the days, as a weekend makes every hour often 0
                found[some] &= others < _FEW_WEEKS
            found[some] |= (share >= _OFTEN) & ((share * others > 1.5) | (share == 1))
    return found


def _by_phase(values: Floats, period: int) -> tuple[Floats, Ints]:
    """(S, period, cycles), and (G,) the phase of each step."""
    count, size = values.shape
    return padded(values, -(-size // period) * period).reshape(count, -1, period).mT, np.arange(size) % period


def _mean_of_others(values: Floats, period: int) -> tuple[Floats, Floats]:
    """(S, G) each: the mean at the same phase of the other cycles, or 0; and how many values it is of."""
    (table, phases), known = _by_phase(values, period), ~np.isnan(values)
    counts = (~np.isnan(table)).sum(axis=2)
    others = counts[:, phases] - 1.0 * known
    return ((counts * mean_of(table))[:, phases] - np.where(known, values, 0)) / np.maximum(others, 1), others


def _trend(z: Floats, width: int) -> Floats:
    """(S, G): the centred mean of a whole cycle. It goes straight across gaps, and on to the ends."""
    trend, steps = np.full(z.shape, np.nan), np.arange(z.shape[1])
    counts = np.pad(~np.isnan(z), ((0, 0), (1, 0))).cumsum(axis=1)
    for s, end in enumerate(ends_of(z).tolist()):
        # A gap takes the value of a cycle earlier or later, so that the mean has the whole season.
        y = z[s, :end].copy()
        for step in (width, -width) if counts[s, -1] < end else ():
            y = np.where(np.isnan(y), z[s].take(steps[:end] - step, mode="clip"), y)
        sums, known = np.r_[0, np.nancumsum(y)], np.r_[0, np.cumsum(~np.isnan(y))]
        seen = known[width:] - known[:-width]
        if len(starts := np.flatnonzero(seen >= 0.8 * width)) > 1:
            centres, means = starts + (width - 1) / 2, (sums[starts + width] - sums[starts]) / seen[starts]
            slope = (means[-1] - means[0]) / (centres[-1] - centres[0])
            trend[s] = np.interp(steps, centres, means) + slope * (steps - steps.clip(centres[0], centres[-1]))
    return trend


def _blurred(profile: Floats, weights: Floats, width: int) -> Floats:
    """A triangular mean of the steps that are under `width` away."""
    triangle = width - np.abs(np.arange(1.0 - width, width))
    sums, totals = convolve1d(np.array([profile * weights, weights]), triangle, mode="constant")
    return np.asarray(sums / np.maximum(totals, 1e-9))


def _slope(x: Floats, y: Floats) -> Floats:
    """(S, 1): that of y on x through the origin, from 0 to 1. It fades out where chance could have given it."""
    squares, count = mean_of(x * x + 0 * y), (~np.isnan(x + y)).sum(axis=1)
    with np.errstate(all="ignore"):
        slope = mean_of(x * y) / squares
        variance = (mean_of(y * y + 0 * x) / squares - slope**2) / count
        return np.asarray(np.nan_to_num(slope.clip(0, 1) * (1 - 4 * variance / slope**2).clip(0, 1))[:, None])


def _lately(values: Floats) -> Floats:
    """(S, G): a running mean of the values before each step, which starts from 0."""
    steps = np.arange(values.shape[1])
    warmth = 1 - (1 - _MEMORY) ** (~np.isnan(values)).cumsum(axis=1)
    return np.nan_to_num(lagged(warmth * running_means(values, steps - 1, _MEMORY), 1))
