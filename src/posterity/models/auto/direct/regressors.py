"""What the direct forecaster regresses on: simple forecasts, their recent misses, and the size of those misses."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from posterity.models.auto.direct.tracks import Cases, Reader, Track, Tracks, columns_of
from posterity.models.auto.seasons import WORKING_WEEK, Shape
from posterity.runtime.compiled import Floats, Ints, vector_kernel

_Y, _EFFECT = Track(0), Track(1)
_LEAST_SCALE = 0.15  # of a series' usual change
_STRAIGHT = 3.5  # scales, beyond which a regressor grows only as its square root
_DAMPING = 0.1  # of a recent slope, by the step


class Design(NamedTuple):
    """n cases, each measured from its anchor and in units of its scale."""

    anchor: Floats  # (n,): a plain first forecast
    scale: Floats  # (n,): the size of its recent misses
    regressors: Floats  # (p, n), of the median
    sizes: Floats  # (a, n): of various misses
    bounds: Floats  # (b, n): levels that the series has kept to, the latest value first

    def take(self, chosen: Ints | slice) -> Design:
        return Design._make(columns_of(each, chosen) for each in self)

    def spreads(self, median: Floats, error: float) -> Floats:
        """(g, n): the regressors of the other quantiles. Distances to the bounds are what give them a skew."""
        room = (self.bounds - median) / error
        moved = median[None] / error
        return np.concatenate([np.ones_like(moved), self.sizes, moved, abs(moved), room, abs(room[:1])])


@dataclass(frozen=True)
class Regressors:
    """The tracks for one shape of series. They are read in the order of the counts."""

    reader: Reader
    counts: Ints  # of the forecasts, the misses, the slopes, the sizes and the bounds; then come the effect's
    anchors: Ints  # (3,): the first of these forecasts stands in for a missing one, and the others are averaged
    shares: Floats  # of each size in the scale
    pace: float  # steps in an hour, or 1

    def design(self, sources: Floats, starts: Ints, phases: Ints, cases: Cases) -> Design:
        """`sources` (1 or 2, S, G) are the series, and the effect of their covariates."""
        read, edges = self.reader.read(sources, starts, phases, cases), self.counts.cumsum()
        anchor, scale = np.empty((2, read.shape[1]))
        leads = (cases.targets - cases.origins).astype(float)
        _standardise(read, edges, self.anchors, self.shares, leads, self.pace, self.reader.day, anchor, scale)
        regressors, sizes, bounds = [read[: edges[2]], np.ones((1, len(scale)))], *np.split(read, edges[2:])[1:3]
        if len(sources) > 1:
            regressors.append(_effect_regressors(sources[1, cases.series, cases.targets], read[edges[4] :], scale))
            sizes = np.concatenate([sizes, abs(regressors[-1][:1])])
        return Design(anchor, scale, np.concatenate(regressors), sizes, bounds)


@cache
def regressors_of(shape: Shape, has_week: bool, has_effect: bool) -> Regressors:
    """`has_week` says that the series knows its weekdays."""
    return _intraday(shape, has_week, has_effect) if shape.day > 1 else _coarse(shape)


def _intraday(shape: Shape, has_week: bool, has_effect: bool) -> Regressors:
    """Profiles of the day, of its kind (working day, Saturday or Sunday) and of its weekday."""
    day = shape.day
    tracks, pace, hour = Tracks(1 + has_effect, day), day / 24, max(day // 24, 1)
    week = round(shape.periods[1]) if len(shape.periods) > 1 and shape.periods[1] <= 10 * day else 7 * day
    daily, weekly, hourly = tracks.chain(day), tracks.chain(week), tracks.chain(shape.cycle or hour)
    kind = tracks.chain(day, WORKING_WEEK) if has_week else daily
    mean, quantile, smooth = tracks.mean, tracks.quantile, tracks.blurred(_Y, min(hour, 12))

    rates = [1, 0.3 / pace**0.7, 0.08 / pace]
    usual_day, usual_kind, median_day = mean(_Y, 0.25, daily), mean(_Y, 0.08, kind), quantile(_Y, 0.5, 7, daily)
    profiles = [usual_day, usual_kind, mean(_Y, 1, daily), mean(_Y, 1, kind), mean(_Y, 0.2, weekly)]
    levels = [mean(_Y, rate) for rate in (rates[2], *rates[:2], 0.5, 0.3 / day, 0.03 / day)]
    others = [mean(smooth, 0.07, daily), mean(smooth, 0.3, kind), mean(_Y, 1, weekly), mean(_Y, 0.1, hourly)]
    medians = [median_day, quantile(_Y, 0.5, 9, kind), quantile(_Y, 0.5, 5, weekly), quantile(_Y, 0.5, 7)]
    errors = [tracks.miss(_Y, profile) for profile in profiles]
    misses = [mean(error, rate) for error in errors for rate in rates] + [mean(each, 0.3 / day) for each in errors[1:3]]
    change = tracks.miss(_Y, levels[1])
    slopes = [mean(change, 0.3), mean(change, 0.02 / pace), mean(errors[2], 0.05 / day)]

    size = tracks.size(errors[1], errors[0])
    around = tracks.blurred(size, min(hour, 12))
    sizes = [mean(size, 0.4 / day), mean(size, 0.03 / day), mean(around, 0.1, daily), mean(around, 0.08, kind)]
    sizes += [mean(size, 0.15 / pace), mean(tracks.size(change), 0.1 / pace)]
    bounds = [levels[1], median_day, *(quantile(_Y, share, 9, kind) for share in (0.06, 0.94))]
    bounds += [quantile(_Y, share, 7, daily) for share in (0, 1)]

    effect = []
    if has_effect:
        usual = mean(_EFFECT, 0.4, kind)
        surprise = tracks.miss(_EFFECT, usual)
        square, cross = (
            tracks.product(surprise, surprise),
            tracks.product(surprise, tracks.miss(_Y, mean(_Y, 0.4, kind))),
        )
        effect = [
            usual,
            mean(_EFFECT, 1, daily),
            mean(_EFFECT, 0.08, kind),
            mean(surprise, 0.1 / pace),
            mean(surprise, 1),
            mean(square, 0.003 / day),
        ]
        effect += [mean(each, *how) for how in ((0.15 / day,), (0.07, kind)) for each in (cross, square)]
    sections = [levels + profiles + others + medians, misses, slopes, sizes, bounds]
    anchors = np.array([0, len(levels), len(levels) + 1])
    return _regressors(tracks, sections, effect, anchors, [0.3, 0.1, 0.3, 0.3, 0, 0], pace)


def _coarse(shape: Shape) -> Regressors:
    """Levels, with the profiles of a short season such as the week and of a long one such as the year."""
    tracks, (short, long) = Tracks(), shape.cycles
    mean, quantile = tracks.mean, tracks.quantile
    levels = [mean(_Y, rate) for rate in (0.2, 1, 0.5, 0.07, 0.02, 0.004)]
    forecasts, misses = [*levels, quantile(_Y, 0.5, 3), quantile(_Y, 0.5, 9)], []
    change, size = tracks.miss(_Y, levels[1]), tracks.size(tracks.miss(_Y, levels[2]))
    sizes = [mean(size, 0.1), mean(size, 0.01), mean(size, 0.4), mean(tracks.size(change), 0.05)]
    bounds = [levels[1], levels[-1], quantile(_Y, 0.06, 9), quantile(_Y, 0.94, 9)]
    if short:
        chain = tracks.chain(short)
        recent, usual = mean(_Y, 0.3, chain), mean(_Y, 0.06, chain)
        forecasts += [mean(_Y, 1, chain), recent, usual, quantile(_Y, 0.5, 5, chain)]
        misses += [*(mean(tracks.miss(_Y, usual), rate) for rate in (1, 0.4, 0.12)), mean(tracks.miss(_Y, recent), 0.4)]
        sizes.append(mean(size, 0.15, chain))
    if long:
        chain, reach, slower = tracks.chain(long), (long > 20) + 3 * (long > 100), 3 if short else 1
        smooth = tracks.blurred(_Y, reach)
        last, usual = mean(smooth, 1, chain), mean(smooth, 0.25, chain)
        forecasts += [last, usual, mean(_Y, 0.5, chain), quantile(smooth, 0.5, 5, chain)]
        misses += [mean(tracks.miss(_Y, usual), rate) for rate in (1, 0.4 / slower, 0.12 / slower)]
        misses += [mean(tracks.miss(_Y, last), rate / slower) for rate in (0.7, 0.2)]
        sizes.append(mean(tracks.blurred(size, 2 * reach), 0.3, chain))
        bounds.append(usual)
    sections = [forecasts, misses, [mean(change, rate) for rate in (0.3, 0.08, 0.01)], sizes, bounds]
    return _regressors(tracks, sections, [], np.zeros(3, int), [0.5, 0.5] + [0] * (len(sizes) - 2), 1)


def _regressors(
    tracks: Tracks, sections: list[list[Track]], effect: list[Track], anchors: Ints, shares: list[float], pace: float
) -> Regressors:
    reader = tracks.reader([track for section in [*sections, effect] for track in section])
    return Regressors(reader, np.array(list(map(len, sections))), anchors, np.array(shares, float), float(pace))


def _effect_regressors(effect: Floats, read: Floats, scale: Floats) -> Floats:
    """They let the covariates count more or less by the lead, and as they lately have."""
    usual, yesterday, long_run, lately, last, floor, cross, square, cross_here, square_here = read
    surprise = effect - usual
    with np.errstate(invalid="ignore", divide="ignore"):
        gains = [(cross / (square + 0.3 * floor)).clip(-1, 2), (cross_here / (square_here + 0.3 * floor)).clip(-1, 2)]
    columns = [
        surprise,
        effect - yesterday,
        effect - long_run,
        lately,
        last,
        surprise * np.minimum(scale, 4),
        *(surprise * np.array(gains)),
    ]
    return np.asarray(np.nan_to_num(np.array(columns) / scale, copy=False))


@vector_kernel
def _standardise(
    read: Floats, edges: Ints, anchors: Ints, shares: Floats, leads: Floats, pace: float, day: int,
    anchor: Floats, scale: Floats,
) -> None:  # fmt: skip
    """Set the anchor and the scale, and put what was read in their terms. What is missing becomes neutral."""
    cases, first_size = read.shape[1], edges[2]
    for i in range(cases):
        level, first, second = read[anchors[0], i], read[anchors[1], i], read[anchors[2], i]
        first = level if np.isnan(first) else first
        anchor[i], scale[i] = first if np.isnan(second) else (first + second) / 2, _LEAST_SCALE
        read[first_size, i] = 1.0 if np.isnan(read[first_size, i]) else read[first_size, i]
    for row in range(first_size, edges[3]):
        for i in range(cases):
            read[row, i] = read[first_size, i] if np.isnan(read[row, i]) else read[row, i]
            scale[i] += shares[row - first_size] * read[row, i]
    for row in range(edges[4]):
        is_level, is_slope = row < edges[0] or row >= edges[3], edges[1] <= row < edges[2]
        for i in range(cases):
            x = (read[row, i] - (anchor[i] if is_level else 0.0)) / scale[i]
            read[row, i] = 0.0 if np.isnan(x) else x
        if row == edges[2] - 1:  # the slope of the whole history is carried on as it is
            for i in range(cases):
                read[row, i] *= leads[i] / day
        elif row < edges[2]:
            for i in range(cases if is_slope else 0):
                read[row, i] *= leads[i] / np.sqrt(1 + _DAMPING * leads[i] / pace)
            for i in range(cases):
                read[row, i] /= np.sqrt(np.sqrt(1 + (read[row, i] / _STRAIGHT) ** 2))
