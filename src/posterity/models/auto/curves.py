"""One series' past, explained: its curve, the parts of that, and its errors.

These are under the likeliest power, averaged over its eight likeliest candidates.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from posterity.distributions.student import draw_stretch
from posterity.models.auto.candidates import Candidates
from posterity.models.auto.cohort import Cohort, Observations
from posterity.models.auto.history import POWERS, from_z
from posterity.models.auto.seasons import Season
from posterity.runtime.compiled import Bools, Floats, Ints, in_parallel
from posterity.runtime.gapped import mean_of, on_grid, padded, range_of
from posterity.runtime.lanes import LANES
from posterity.statespace.filter import predict
from posterity.statespace.simulator import simulate
from posterity.statespace.smoother import smooth

_SEGMENT, _MARGIN = 4000, 700  # steps smoothed at a time, and those read on each side of them


class Normal(NamedTuple):
    mean: Floats  # (T,), as transformed
    variance: Floats


@dataclass(frozen=True)
class Past:
    """One series of a cohort."""

    candidates: Candidates
    likeliest: Ints  # (8,) of the candidates
    chances: Floats  # (8,)
    sigma: Floats  # (8,)
    power: float
    unit: float
    df: float
    z: Floats  # (G,): the history on the grid, transformed, less its effects
    jumps: Bools  # (G,)
    steps: Ints  # (T,): each row's place on the grid
    columns: Floats  # (p, T), measured from their reference
    centre: Floats  # (p,): their means over the history
    coefficients: Floats  # (p,)
    root: Floats  # (p, p)

    def in_units(self, z: Floats) -> Floats:
        return self.unit * from_z(z, self.power)

    def curve(self) -> Normal:
        """The level, the seasons and the effects together."""
        (smoothed,), everything = self._smoothed(0, whole=True), slice(None)
        doubt = self._effect(self.columns - self.centre[:, None], everything).variance
        return Normal(smoothed.mean + self._effect(self.columns, everything).mean, smoothed.variance + doubt)

    def parts(self, spans: Mapping[str, slice], since: int = 0) -> dict[str, Normal]:
        """The parts of the curve, from row `since` on. `spans` are the added terms' columns."""
        (level, *seasons), columns = self._smoothed(since, whole=False), self.columns[:, since:]
        parts = {"level": level._replace(variance=level.variance + ((self.centre @ self.root) ** 2).sum())}
        parts |= {label(season): part for season, part in zip(self.candidates.moving, seasons, strict=True)}
        parts |= {label(season): self._effect(columns, self._span(season)) for season in self.candidates.fixed}
        for name, span in spans.items():
            effect, same = self._effect(columns, span), parts.get(name, Normal(np.zeros(1), np.zeros(1)))
            parts[name] = Normal(effect.mean + same.mean, effect.variance + same.variance)
        return parts

    def draws(self, count: int, generator: np.random.Generator) -> Floats:
        """(count, T) curves: the smoothed one, plus the error that the smoother makes on a series from the prior."""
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
        errors = stretch * generator.standard_normal((count, len(self.root))) @ self.root.T
        effects = self.coefficients @ self.columns + errors @ (self.columns - self.centre[:, None])
        return self.in_units(_between(np.hstack(pieces), steps) + effects)

    def residuals(self) -> Floats:
        """(T,): the likeliest candidate's standardised errors one step ahead; 0 where a value sets the level."""
        errors = []
        for read, kept in _segments(self.z):
            z = self.z[read]
            system = self.candidates.system(len(z)).take(self.likeliest[:1])
            found = predict(system, z[None, None], np.array([len(z)]), restarts=self.jumps[read], keep_errors=True)
            errors.append(np.where(np.isnan(z), np.nan, found.errors[0, 0, :, 0])[kept])
        joined: Floats = np.concatenate(errors)
        return joined[self.steps] / max(float(np.sqrt(mean_of(joined**2))), 1e-13)

    def fixed_season(self, season: Season) -> Normal:
        """One of the fixed seasons, at every row."""
        return self._effect(self.columns, self._span(season))

    def _span(self, season: Season) -> slice:
        """A fixed season's columns. They are the last."""
        fixed, sizes = self.candidates.fixed, self.candidates.fixed_sizes
        start = len(self.columns) - sum(sizes[fixed.index(season) :])
        return slice(start, start + sizes[fixed.index(season)])

    def _effect(self, columns: Floats, span: slice) -> Normal:
        return Normal(self.coefficients[span] @ columns[span], ((self.root[span].T @ columns[span]) ** 2).sum(axis=0))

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
        """The history from row `since` as the calm candidates read it, with its jumps and the rows' places in it."""
        size, first = self.candidates.coarseness, self.steps[since]
        z, places = self.z[first:], np.arange(len(self.z) - first) // size
        means = padded(on_grid(z[None], places[None], ~np.isnan(z[None]))[0], places[-1] + 1)
        return means, np.bincount(places, self.jumps[first:]) > 0, (self.steps[since:] - first - (size - 1) / 2) / size


def pasts(cohort: Cohort, rows: Observations, horizon: int, wanted: Bools) -> Iterator[tuple[int, Past]]:
    """The `wanted` (S,) series of the cohort with their places, each over its history and a horizon."""
    rows, history = cohort.history(rows)
    weights, effects = cohort.weights, cohort.effects
    for s in np.flatnonzero(wanted).tolist():
        which = int(weights.powers[s].argmax())
        likeliest = np.argsort(-weights.candidates[s, which], kind="stable")[:LANES]
        chances = weights.candidates[s, which, likeliest]
        # An effect is measured from 0 if its column has been there, like a promotion, and else from its mean.
        seen = np.where(np.isnan(history.values[s]), np.nan, history.columns[s])
        (low, high), centre = range_of(seen), mean_of(seen)
        reference = np.where((low <= 0) & (high >= 0), 0, centre)
        z = history.take(np.array([s])).transformed()[0, which] - effects.mean[s, which] @ (seen - reference[:, None])
        steps = rows.steps[s, : rows.lengths[s] + horizon]
        past = Past(
            cohort.candidates,
            likeliest,
            chances=chances / chances.sum(),
            sigma=weights.sigma[s, which, likeliest],
            power=float(POWERS[which]),
            unit=float(cohort.unit[s]),
            df=float(weights.df[s]),
            z=padded(z, steps.max() + 1),
            jumps=padded(history.jumps[s], steps.max() + 1),
            steps=steps,
            columns=rows.columns[s, :, : len(steps)] - reference[:, None],
            centre=centre - reference,
            coefficients=effects.mean[s, which],
            root=effects.root[s, which],
        )
        yield s, past


def label(season: Season) -> str:
    return f"season({season.name})"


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
