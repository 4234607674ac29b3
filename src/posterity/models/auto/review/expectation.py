"""Each row of a cohort's series, given the values before it or around it.

The forecasters look ahead from one origin, and their tails hold the wild values that a series has had. Judging every
row takes something quicker, and blind to wild values. So a series, less what is known in advance, is read as

    z[t] = seasons[t] + x[t],    x[t] = a + b t + Σ φ[j] x[t − j] + σ size[t] e[t]

where z is the series under its likeliest power. A count is negative binomial about the mean that this gives.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri, stdtrit

from posterity.distributions.counts import NegativeBinomial
from posterity.distributions.mixture import Distributions
from posterity.distributions.quantiles import LARGEST, t_quantile
from posterity.distributions.tabulated import LEVELS, MEDIAN, Tabulated
from posterity.models.auto.cohort import Adjusted, Cohort
from posterity.models.auto.observations import Observations
from posterity.models.auto.review.profiles import error_sizes, seasonal_profile, usually_zero
from posterity.models.auto.structural.history import POWERS, History, from_z, to_z
from posterity.models.written.conditionals import conditionals
from posterity.models.written.estimate import residuals_and_leverage
from posterity.regression.batch import solve
from posterity.regression.design import LAG, SHARED, Design
from posterity.regression.predictive import Fitted
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import ends_of, lagged, mean_of, on_grid, padded, quantile_of

_ORDERS = (1, 3, 6)
_ROWS_A_LAG = 14  # that are fitted, at the least
_LONGEST_LAG, _SEASONAL_CYCLES = 100, 6  # a season is also a lag if it is no longer, and has been seen so often
_LONGEST_PROFILE = 400  # steps, unless it is a day or a week
_SUSPECT, _WILD = 3.3, 4.0  # standard deviations
_FAR_BELOW = 0.1  # of its low values: the least bound of a series that keeps above 0, however heavy its tails
_LIFTED = 5.0  # times its rate, from which a count is mostly its peak
_SETTLING = 5  # errors whose median shows that the level has moved
_TAIL_DF = np.array([2.5, 3, 4, 5, 7, 10, 15, 30, 1e4])


def expected(
    cohort: Cohort, observed: Observations, values: Floats | None, rows: Ints
) -> Iterator[tuple[Ints, Distributions]]:
    """Some series, with the distributions of their `rows` (S, n), as `Estimate.held_out` gives them for these `values`.

    Without any, they are those of `Estimate.smoothed`.
    """
    adjusted, steps = cohort.adjust(observed), np.take_along_axis(observed.steps, rows, axis=1)
    history = np.where(cohort.departures(adjusted.values, observed).aside, np.nan, adjusted.values)
    least = _least_usual(history) * (not cohort.counts)
    history[(history == 0) & (least > 0)[:, None]] = np.nan
    if values is None:
        series, raw, given = np.arange(len(history)), observed.values, adjusted.values
    else:
        series = np.flatnonzero(~np.isnan(values).all(axis=1))
        raw = padded(on_grid(values, observed.steps, ~np.isnan(values)), history.shape[1])
        raw[np.isnan(observed.columns).any(axis=1)] = np.nan
        # What auto() takes for a gap, such as the time before a launch, stays one.
        raw[np.isnan(observed.values) & (np.arange(raw.shape[1]) < ends_of(observed.values)[:, None])] = np.nan
        given = cohort.adjust(replace(observed, values=raw)).values
    if not len(series):
        return
    seasons = [round(period) for period in cohort.shape.periods]
    periods = [period for period in seasons if period <= max(_LONGEST_PROFILE, 7 * cohort.shape.day)]
    review = _Review(history[series], given[series], periods, is_smooth=values is None)
    restore = _Restoring(cohort, adjusted, series, steps[series])
    is_early = restore.steps < (0 if observed.launches is None else observed.launches[series, None])
    if cohort.counts:
        counts = review.counts(restore)
        yield series, replace(counts, rate=np.where(is_early, 1e-9, counts.rate))
        return
    table = review.quantiles(cohort.allowed[series], restore.steps)
    floor = _FAR_BELOW * np.minimum(least[series, None, None], table[..., MEDIAN, None])
    table = restore(np.maximum(table, np.where(floor > 0, floor, -np.inf))) * cohort.unit[series, None, None]
    # Where a series is usually zero, or has just been at another time, a zero is no surprise.
    usually, raw = usually_zero(observed.values[series], seasons), raw[series]
    latest = np.maximum.accumulate(np.where(np.isnan(raw), 0, np.arange(raw.shape[1])), axis=1)
    was_zero = lagged(np.take_along_axis(np.where(usually, 1, raw), latest, axis=1), 1) == 0
    may_be_zero = restore.at(usually | was_zero) | is_early
    table[..., :MEDIAN] = np.where(may_be_zero[..., None], np.minimum(table[..., :MEDIAN], 0), table[..., :MEDIAN])
    places = np.arange(len(series))
    bounds = cohort.lower[series], cohort.whole[series]
    yield series, Tabulated(table.clip(-LARGEST, LARGEST), np.ones(table.shape[:2]), places, places < 0, *bounds)


@dataclass(frozen=True, eq=False)
class _Restoring:
    """Puts back what is known in advance of some steps."""

    cohort: Cohort
    adjusted: Adjusted
    series: Ints  # (N,)
    steps: Ints  # (N, n)

    def at[Array: (Floats, Bools)](self, values: Array) -> Array:
        """`values` (N, ..., G) at the steps."""
        return np.take_along_axis(values, self.steps[:, *[None] * (values.ndim - 2)], axis=-1)

    def __call__(self, y: Floats) -> Floats:
        """(N, n, K), from adjusted values."""
        cohort, adjusted, series = self.cohort, self.adjusted, self.series
        for recurring, lifts in reversed(list(zip(cohort.recurring, adjusted.lifts, strict=True))):
            scales = recurring.scales(y.reshape(len(y), -1), series).reshape(y.shape)
            y = y + self.at(lifts.effect[series])[..., None] * scales
        if cohort.effects and adjusted.effects is not None:
            y = cohort.effects.shifted(y, self.at(adjusted.effects[series])[..., None], series)
        return y * np.exp(sum(self.at(logs[series])[..., None] for logs in adjusted.seasons))


@dataclass(frozen=True, eq=False)
class _Review:
    """S adjusted series."""

    history: Floats  # (S, G): the values to learn from
    given: Floats  # (S, G): and those to condition on
    periods: list[int]
    is_smooth: bool

    def quantiles(self, allowed: Bools, steps: Ints) -> Floats:
        """(S, n, K): at LEVELS."""
        powers = self._powers(allowed)
        z = np.array([self.history, self.given])
        for power in np.unique(powers).tolist():
            z[:, powers == power] = to_z(z[:, powers == power], power)
        z[np.isinf(z)] = np.nan
        history, given = z
        history, seasons, errors = self._without_wild(history)
        x, given = history - seasons, given - seasons
        known = errors if self.is_smooth else _standardised(given, *_regressed(x, given, self.periods)[:2])
        sizes, doubt = error_sizes(errors, known, self.periods)
        location, scale, df, errors = _regressed(x, given, self.periods, sizes, is_smooth=self.is_smooth)
        if not self.is_smooth:
            location += _new_level(given - location, scale)
        location, scale = (np.take_along_axis(each, steps, axis=1)[..., None] for each in (location + seasons, scale))
        df = np.fmin.reduce(df, axis=1)
        scores = _scores(errors, self.history == 0, df / (1 + 2 * doubt * df))
        table = location + scale * scores[:, None]
        for power in np.unique(powers).tolist():
            table[powers == power] = from_z(table[powers == power], power)
        return np.asarray(table)

    def counts(self, restore: _Restoring) -> NegativeBinomial:
        """A count is wild if it is far above the others that are not 0, even for twice their dispersion."""
        history = self.history
        is_wild = history > 2.5 * quantile_of(np.where(history > 0, history, np.nan), 0.75)[:, None] + 3
        rate = self._rates(tame := np.where(is_wild, np.nan, history), tame)
        lax = 2 * _dispersion(tame, rate) + 0 * rate
        is_wild &= history > NegativeBinomial(rate, lax, np.ones(len(rate))).quantile(1 - 1e-4)[..., 0]
        history = np.where(is_wild, np.nan, history)
        dispersion = _dispersion(history, self._rates(history, history))
        rate = self._rates(history, self.given, is_smooth=self.is_smooth)
        plain = restore.at(rate)
        rate = np.maximum(restore(plain[..., None])[..., 0], 1e-9)
        # A scheduled peak far above the rate has none of the lumpiness of the days between.
        dispersion = np.maximum(dispersion * np.minimum(_LIFTED * plain / rate, 1) ** 2, np.minimum(dispersion, 0.01))
        return NegativeBinomial(rate, dispersion, restore.cohort.unit[restore.series])

    def _rates(self, history: Floats, given: Floats, *, is_smooth: bool = False) -> Floats:
        """(S, G): the mean of each count. It keeps above a share of the long-run mean, as a regression need not."""
        seasons = self._seasons(history)
        mean = _regressed(history - seasons, given - seasons, self.periods, is_smooth=is_smooth)[0] + seasons
        usual = ((np.nansum(history, axis=1) + 0.5) / np.maximum((~np.isnan(history)).sum(axis=1), 1))[:, None]
        return np.asarray(np.maximum(mean, 0.3 * np.maximum(usual + seasons, 0.1 * usual)))

    def _without_wild(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        """(S, G) each: z without its wild values, its seasons, and its standardised errors.

        A robust scale picks suspects, and a fit without them says which are wild.
        """
        seasons, errors = self._fit(z, z)
        misses = np.abs(errors - quantile_of(errors, 0.5)[:, None]) / error_sizes(errors, errors, self.periods)[0]
        suspects = misses > _SUSPECT * np.maximum(quantile_of(misses, 0.75) / ndtri(0.875), 1e-6)[:, None]
        if len(some := np.flatnonzero(suspects.any(axis=1))):
            second = self._fit(np.where(suspects, np.nan, z)[some], z[some])[1]
            suspects[some] &= np.abs(second) > _WILD * error_sizes(second, second, self.periods)[0]
        if len(some := np.flatnonzero(suspects.any(axis=1))):
            z = np.where(suspects, np.nan, z)
            seasons[some], errors[some] = self._fit(z[some], z[some])
        return z, seasons, errors

    def _fit(self, z: Floats, actual: Floats) -> tuple[Floats, Floats]:
        """The seasons of z, and the standardised errors of the `actual` values, of which z has some or all."""
        seasons = self._seasons(z)
        location, scale, *_ = _regressed(z - seasons, z - seasons, self.periods)
        return seasons, _standardised(actual - seasons, location, scale)

    def _powers(self, allowed: Bools) -> Floats:
        """(S,): the power under which the changes over a season are likeliest."""
        history, _ = History.of(self.history, allowed, np.zeros(self.history.shape, np.bool_))
        z, lag = history.transformed(), self.periods[0] if self.periods else 1
        changes = z[..., lag:] - z[..., :-lag]
        changes -= mean_of(changes)[..., None]
        logs = history.log_sizes()
        logs = mean_of((logs[:, lag:] + logs[:, :-lag]) / 2)[:, None]
        costs = np.log(mean_of(changes**2) + 1e-24) / 2 + (1 - POWERS) * logs
        return np.asarray(POWERS[np.where(history.allowed, costs + 1e-9 * (1 - POWERS), np.inf).argmin(axis=1)])

    def _seasons(self, z: Floats) -> Floats:
        seasons, counts = np.zeros(z.shape), ends_of(z) - np.isnan(z).argmin(axis=1)
        for period in self.periods:
            if len(some := np.flatnonzero(counts >= 2 * period - 1)):
                seasons[some] += seasonal_profile((z - seasons)[some], period)
        return seasons


def _least_usual(values: Floats) -> Floats:
    """(S,): a low value of each series that keeps well above 0, but for any outages; 0 for other series."""
    low, next_low = (quantile_of(np.where(values == 0, np.nan, values), q) for q in (0.01, 0.1))
    count = (~np.isnan(values)).sum(axis=1)
    is_clear = (low > 0.55 * next_low) & (20 * (values <= 0).sum(axis=1) < count) & (count >= 30)
    return np.where(is_clear & ~(values < 0).any(axis=1), low, 0)


def _regressed(
    x: Floats, given: Floats, periods: list[int], sizes: Floats | None = None, *, is_smooth: bool = False
) -> Floats:
    """(4, S, G): the location, scale and df of each step, by an autoregression of `x`; and its residuals.

    Each series has the most lags that its rows can bear.
    """
    found, lag_sets = np.full((4, *x.shape), np.nan), [np.arange(1, order + 1) for order in (0, *_ORDERS)]
    fewest = [0, 10, *(_ROWS_A_LAG * order for order in _ORDERS[1:])]
    if periods and _ORDERS[-1] < (season := periods[0]) <= _LONGEST_LAG:
        lag_sets.append(np.r_[lag_sets[-1], season, season + 1])
        fewest.append(max(_ROWS_A_LAG * len(lag_sets[-1]), _SEASONAL_CYCLES * season))
    choice, known = np.zeros(len(x), np.int64), ~np.isnan(x)
    for number, (lags, rows) in enumerate(zip(lag_sets, fewest, strict=True)):
        is_complete = known.copy()
        for lag in lags.tolist():
            is_complete[:, :lag] = False
            is_complete[:, lag:] &= known[:, :-lag]
        choice[is_complete.sum(axis=1) >= rows] = number
    for number in np.unique(choice).tolist():
        some, lags = np.flatnonzero(choice == number), lag_sets[number]
        reach = int(lags.max(initial=0))  # the series starts with so many gaps, so that its first rows have lags
        # Those gaps are taken to be like the first value, which holds only once any steady rise is out.
        line = mean_of(np.diff(x[some]))[:, None] * np.arange(x.shape[1]) * bool(reach)
        level = np.array([x[some], given[some]]) - line
        y, conditions = np.pad(level, ((0, 0), (0, 0), (reach, 0)), constant_values=np.nan)
        weights = None if sizes is None else np.pad(sizes[some] ** -2, ((0, 0), (reach, 0)), constant_values=1)
        curve = np.arange(2 if reach else 1)  # a line, unless the series is too short even for a lag
        kind, index = np.r_[0 * curve + SHARED, 0 * lags + LAG], np.r_[curve, lags]
        shared, own = np.arange(y.shape[1]) ** np.arange(2.0)[:, None], np.empty((len(y), 0, y.shape[1]))
        design = Design(shared, own, kind, index, np.ones_like(kind), np.sign(np.arange(len(kind))), True, weights)
        fitted = Fitted(solve(design, y), design, y, np.full(len(y), y.shape[1]))
        residuals, leverage = residuals_and_leverage(fitted)
        steps = conditionals(replace(fitted, y=conditions), smooth=is_smooth)
        found[:3, some] = (steps.plain() if is_smooth else steps.held_out(residuals, leverage))[..., reach:]
        found[0, some] += line
        found[3, some] = residuals[:, reach:]
    return found


def _new_level(errors: Floats, scale: Floats) -> Floats:
    """(S, G): the median of the last few errors, where it shows that the level has moved, and otherwise 0."""
    order = np.argsort(np.isnan(errors), axis=1, kind="stable")  # so that gaps are passed over
    packed = np.pad(np.take_along_axis(errors, order, axis=1), ((0, 0), (_SETTLING, 0)))
    medians = np.sort(sliding_window_view(packed, _SETTLING, axis=1), axis=2)[..., _SETTLING // 2]
    moves = np.take_along_axis(medians, (~np.isnan(errors)).cumsum(axis=1) - ~np.isnan(errors), axis=1)
    return np.where(np.abs(moves) > 2 * scale, moves, 0)


def _standardised(values: Floats, location: Floats, scale: Floats) -> Floats:
    """After an exact fit, rounding is no error."""
    with np.errstate(all="ignore"):
        return np.asarray((values - location) / np.maximum(scale, 1e-12))


def _scores(residuals: Floats, is_zero: Bools, df: Floats) -> Floats:
    """(S, K): a t's quantiles at LEVELS. Its tails are heavier where the `residuals` (S, G) clearly show that.

    They are judged by Geary's ratio, the mean size over the root mean square, which is 0.8 ± 0.21 / √n for a normal.
    The zeros of a night or a closed day have next to no error, and say nothing of the other values'.
    """
    whole, residuals = mean_of(residuals**2), np.where(is_zero, np.nan, residuals)
    squares = mean_of(residuals**2)
    size, count = mean_of(np.abs(residuals)), (~np.isnan(residuals)).sum(axis=1)
    sizes, ratios = _tame_moments()
    with np.errstate(all="ignore"):
        ratio = np.fmin(size / np.sqrt(squares), 1)
        stretch = np.fmax(np.sqrt(squares / whole), 1)
        is_heavy = ratio < ratios[-1] - 2.5 * 0.21 / np.sqrt(count)
    own = 1 / np.interp(ratio, ratios, 1 / _TAIL_DF)
    is_heavy &= own < df
    scores = t_quantile(np.where(is_heavy, own, df)[:, None], LEVELS)
    return np.asarray(scores * np.where(is_heavy, size / np.interp(ratio, ratios, sizes), stretch)[:, None])


@cache
def _tame_moments() -> tuple[Floats, Floats]:
    """The mean size and Geary's ratio of a t with each of _TAIL_DF, without the values that would be taken for wild."""
    sizes = stdtrit(_TAIL_DF[:, None], 0.5 + (np.arange(2000) + 0.5) / 4000)
    for _ in range(2):
        sizes[sizes > _WILD * np.sqrt(mean_of(sizes**2))[:, None]] = np.nan
    return mean_of(sizes), mean_of(sizes) / np.sqrt(mean_of(sizes**2))


def _dispersion(counts: Floats, rate: Floats) -> Floats:
    """(S, 1): α, by the moments of the counts about their `rate`."""
    excess = mean_of(((counts - rate) ** 2 - counts) / rate) / np.maximum(mean_of(rate + 0 * counts), 1e-9)
    return np.asarray(np.clip(excess, 1e-6, 1e4)[:, None])
