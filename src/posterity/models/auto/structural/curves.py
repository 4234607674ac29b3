"""One adjusted series' past: its curve, the parts of that, and its errors.

These are under the likeliest power, averaged over its eight likeliest candidates.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from posterity.distributions.student import draw_stretch
from posterity.models.auto.structural.candidates import Candidates
from posterity.models.auto.structural.history import POWERS, History, from_z, to_z
from posterity.models.auto.structural.predictive import predictives
from posterity.runtime.compiled import Bools, Floats, Ints, in_parallel
from posterity.runtime.gapped import ends_of, mean_of, on_grid, padded
from posterity.runtime.lanes import LANES
from posterity.statespace.filter import predict
from posterity.statespace.simulator import simulate
from posterity.statespace.smoother import smooth

_SEGMENT, _MARGIN = 4000, 700  # steps smoothed at a time, and those read on each side of them


class Normal(NamedTuple):
    mean: Floats  # (G,), as transformed
    variance: Floats


@dataclass(frozen=True)
class Past:
    candidates: Candidates
    powers: Floats  # (3,): their weights
    likeliest: Ints  # (8,) of the candidates
    chances: Floats  # (8,)
    sigma: Floats  # (8,)
    unit: float
    df: float
    z: Floats  # (G,): the history on the grid, transformed
    jumps: Bools  # (G,)

    @property
    def power(self) -> float:
        return float(POWERS[self.powers.argmax()])

    def in_units(self, z: Floats) -> Floats:
        return self.unit * from_z(z, self.power)

    def to_z(self, y: Floats) -> Floats:
        """Under the log, a value that is not positive is taken to be a hundredth of the usual."""
        return to_z((np.where(y <= 0, 0.01 * self.unit, y) if self.power == 0 else y) / self.unit, self.power)

    def curve(self) -> Normal:
        """The level and the seasons together."""
        return self._smoothed(0, whole=True)[0]

    def parts(self, since: int = 0) -> dict[str, Normal]:
        """The level and each moving season, from step `since` on."""
        names = ["level", *(season.label for season in self.candidates.moving)]
        return dict(zip(names, self._smoothed(since, whole=False), strict=True))

    def draws(self, count: int, generator: np.random.Generator) -> Floats:
        """(count, G) curves of z: the smoothed one, plus the smoother's error on a series from the prior."""
        (z, jumps, steps), candidates = self._coarse(0), self.candidates.calm
        lanes, pieces = generator.choice(LANES, count, p=self.chances), []
        stretch = draw_stretch(generator, self.df, count)[:, None]
        for read, kept in _segments(z):
            rows = read.stop - read.start
            system = candidates.system(rows).take(self.likeliest)
            quiet = replace(system, noise=1e-9 * (system.noise + system.start.sum(axis=1)))
            curves = np.zeros((count, rows))
            curves[:, 1:] = simulate(quiet, np.zeros(1), lanes, generator.standard_normal((count, rows - 1)))
            noise = np.sqrt(system.noise[lanes, None]) * generator.standard_normal((count, rows))
            size = stretch * self.sigma[lanes, None]
            whole = candidates.edges[[0, -1]]
            means, _ = smooth(system, z[read] - size * (curves + noise), whole, jumps[read], spreads=False)
            pieces.append((means[np.arange(count), 0, :, lanes] + size * curves)[:, kept])
        return _between(np.hstack(pieces), steps)

    def residuals(self) -> tuple[Floats, float]:
        """The likeliest candidate's standardised errors one step ahead (G,), and the deviation of one, in z.

        An error is 0 where a value sets the level.
        """
        errors, variance = [], 1.0
        for read, kept in _segments(self.z):
            z = self.z[read]
            system = self.candidates.system(len(z) + 1).take(self.likeliest[:1])
            found = predict(system, z[None, None], ends_of(z[None]), 1, self.jumps[read], keep_errors=True)
            errors.append(np.where(np.isnan(z), np.nan, found.errors[0, 0, :, 0])[kept])
            variance = found.variances[0, 0, 0]
        joined: Floats = np.concatenate(errors)
        size = max(float(np.sqrt(mean_of(joined**2))), 1e-13)
        return joined / size, size * np.sqrt(variance)

    def _smoothed(self, since: int, whole: bool) -> list[Normal]:
        """The sum of all the states, or else the level and each moving season."""
        (z, jumps, steps), candidates = self._coarse(since), self.candidates.calm
        edges = candidates.edges[[0, -1]] if whole else candidates.edges

        def moments(segment: _Segment) -> Floats:
            system = candidates.system(segment.read.stop - segment.read.start).take(self.likeliest)
            means, variances = smooth(system, z[None, segment.read], edges, jumps[segment.read])
            mean = means[0] @ self.chances
            variance = (variances * self.sigma**2 + (means[0] - mean[..., None]) ** 2) @ self.chances
            return np.stack([mean, variance], axis=1)[..., segment.kept]

        joined = np.concatenate(list(in_parallel(moments, _segments(z))), axis=-1)
        return [Normal(*each) for each in _between(joined, steps)]

    def _coarse(self, since: int) -> tuple[Floats, Bools, Floats]:
        """The history from step `since` as the calm candidates read it, with its jumps and the steps' places in it."""
        size = self.candidates.coarseness
        z, places = self.z[since:], np.arange(len(self.z) - since) // size
        means = padded(on_grid(z[None], places[None], ~np.isnan(z[None]))[0], places[-1] + 1)
        return means, np.bincount(places, self.jumps[since:]) > 0, (np.arange(len(z)) - (size - 1) / 2) / size


def pasts(
    candidates: Candidates, values: Floats, allowed: Bools, jumps: Bools, moments: bool
) -> Iterator[tuple[int, Past]]:
    """Each series of `values` (S, G), with its place. `moments` is `weigh`'s."""
    history, unit = History.of(values, allowed, jumps)
    for each in predictives(candidates, history, np.empty((len(values), 0), int), np.full(len(values), -1), moments):
        for place, s in enumerate(each.series.tolist()):
            powers, chances, sigma, _, df = each.weights.take(np.array([place]))
            which = int(powers.argmax())
            likeliest = np.argsort(-chances[0, which], kind="stable")[:LANES]
            chances, z = chances[0, which, likeliest], to_z(history.values[s], POWERS[which])
            own = chances / chances.sum(), sigma[0, which, likeliest], float(unit[s]), float(df[0])
            yield s, Past(candidates, powers[0], likeliest, *own, z, jumps[s])


class _Segment(NamedTuple):
    read: slice  # of the series
    kept: slice  # of what was read


def _segments(z: Floats) -> Iterator[_Segment]:
    """Overlapping stretches that cover `z` (G,). Each reaches far enough to have a margin of values on both sides."""
    (known,) = np.nonzero(~np.isnan(z))
    edges = [0, *known[_SEGMENT:-_MARGIN:_SEGMENT], len(z)]
    for number, (start, stop) in enumerate(pairwise(edges)):
        first = known[number * _SEGMENT - _MARGIN] if number else 0
        last = known[(number + 1) * _SEGMENT + _MARGIN - 1] + 1 if stop < len(z) else stop
        yield _Segment(slice(first, last), slice(start - first, stop - first))


def _between(values: Floats, places: Floats) -> Floats:
    """`values` (..., G) interpolated at `places` (T,)."""
    places = places.clip(0, values.shape[-1] - 1)
    below = places.astype(int)
    share = places - below
    result: Floats = values[..., below] * (1 - share) + values[..., np.ceil(places).astype(int)] * share
    return result
