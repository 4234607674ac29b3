"""The priors of the unknowns, and the integral over them for one series.

A change or a cycle is scanned in full for each candidate. The candidates are points of the unit cube, which has an axis
for each other unknown, and over which the prior is even.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from posterity.core.autoregression import Band, band_width, noise_system, whiten_seen
from posterity.core.compiled import Floats
from posterity.core.lanes import LANES
from posterity.core.parts import Parts, joined
from posterity.core.quadrature import integrate
from posterity.core.scans import ChangeScan, CycleScan, Histogram, Scan, change_column, cycle_columns, pooled
from posterity.estimation.mixed.regression import Decomposition, Sample
from posterity.terms import Changepoint, Noise

UNIT_ROOT = 0.2  # the prior probability that the noise is a random walk, or has one in it
WHITE = 0.25  # that of white noise on top, in a model that allows it
GRID = 24  # candidates along one axis
PARTS = 256  # the most that are kept

_WIDEST_NOISE = 1e12  # times the variance of its shocks; the filter has no digits left for more
_NUMBERS_AT_ONCE = 2_000_000


class Found(NamedTuple):
    """A posterior: its parts, and the whole posterior of each unknown that was scanned."""

    parts: Parts
    histograms: Mapping[str, Histogram]

    def best(self, name: str) -> Floats:
        """(1,): the value of an unknown in the likeliest part."""
        return self.parts.unknowns[name][[self.parts.likeliest]]


class _Kind(NamedTuple):
    """One of the kinds of noise, which have different numbers of unknowns."""

    unit_root: bool = False
    white: bool = False
    log_prior: float = 0.0


@dataclass(frozen=True, eq=False)
class Search:
    """One series, and what is unknown of it."""

    sample: Sample
    noise: Noise | None
    change: Changepoint | None
    cycle: bool

    def run(self) -> Found | None:
        """The posterior, or None if no candidate can be told from the model's other columns."""
        both = self.cycle and self.change is not None
        if both and self._proposal is None:
            return None
        pieces = []
        for kind in self._kinds():
            noisy = self.noise.order - kind.unit_root + kind.white if self.noise else 0
            dimensions = noisy + bool(self._shrunk) + both
            count = GRID * (1 if not both else 4 if dimensions == 1 else 2)
            pieces += integrate(partial(self._evaluate, kind), dimensions, count)
        parts = joined([piece.parts for piece in pieces])
        if not len(parts) or parts.log_weight.max() == -np.inf:
            return None
        histograms = {name: pooled([piece.histograms[name] for piece in pieces]) for name in pieces[0].histograms}
        if both and self._proposal is not None:
            histograms[CycleScan.name] = _reweighted(self._proposal, parts)
        return Found(parts.thinned(PARTS), histograms)

    @property
    def _shrunk(self) -> int:
        return len(self.sample.values) - 1 - self.sample.flat

    @cached_property
    def _times(self) -> Floats:
        return self.sample.t[self.sample.seen]

    @cached_property
    def _independent(self) -> Decomposition:
        return Decomposition.of(self.sample.values[None], np.zeros(1), self.sample.flat)

    def _kinds(self) -> list[_Kind]:
        if self.noise is None:
            return [_Kind()]
        roots = {False: 1 - UNIT_ROOT, True: UNIT_ROOT}
        whites = {False: 1 - WHITE, True: WHITE} if self.noise.white else {False: 1.0}
        return [_Kind(root, white, np.log(roots[root] * whites[white])) for root, white in product(roots, whites)]

    def _evaluate(self, kind: _Kind, points: Floats, log_volume: Floats) -> tuple[Floats, list[Found]]:
        """The log mass at each point, and the posterior over them in pieces, which keep memory bounded."""
        size = len(self.sample.values) + (band_width(self.sample.seen, self.noise.order) if self.noise else 0)
        size *= len(self.sample.t) * (8 if self.cycle else 1)
        most = max(1, _NUMBERS_AT_ONCE // size // LANES) * LANES if size < _NUMBERS_AT_ONCE else 1
        tiles = (slice(start, start + most) for start in range(0, len(points), most))
        masses, pieces = zip(*(self._tile(kind, points[tile], log_volume[tile]) for tile in tiles), strict=True)
        return np.concatenate(masses), list(pieces)

    def _tile(self, kind: _Kind, points: Floats, log_volume: Floats) -> tuple[Floats, Found]:
        sample, count, axes = self.sample, len(points), iter(points.T)
        unknowns: dict[str, Floats] = {}
        if self.cycle and self.change:
            unknowns["turn"] = next(axes)
        if self.noise:
            # The first partial autocorrelation has the arcsine prior, and the others are uniform.
            first = np.ones(count) if kind.unit_root else -np.cos(np.pi * next(axes))
            partials = np.column_stack([first, *(2 * next(axes) - 1 for _ in range(1, self.noise.order))])
            wild = np.prod(1 - partials[:, int(kind.unit_root) :] ** 2, axis=1) < 1 / _WIDEST_NOISE
            partials[wild], log_volume = 0.0, np.where(wild, -np.inf, log_volume)
            white = _white_ratio(next(axes)) ** 2 if kind.white else np.zeros(count)
            unknowns |= {"partials": partials, "white": white}
            system = noise_system(partials, white, len(sample.t))
            decomposition = Decomposition.of(*whiten_seen(system, sample.values, sample.seen), sample.flat)
        else:
            decomposition = self._independent
        spread = np.zeros(count)
        if self._shrunk:  # the share of the variance that the ridge's columns explain has the arcsine prior too
            unknowns["spread"] = spread = np.tan(np.pi / 2 * next(axes)) / np.sqrt(self._shrunk)
        parts = decomposition.parts(spread, log_volume + kind.log_prior, sample.df).assuming(**unknowns)
        if not (self.cycle or self.change):
            return parts.log_weight, Found(parts, {})
        band = Band.of(system, sample.seen) if self.noise else Band(np.ones((1, 1, len(self._times))))
        return self._scan(
            parts, decomposition.white, Band(np.broadcast_to(band.weights, (count, *band.weights.shape[1:])))
        )

    def _scan(self, parts: Parts, white: Floats, band: Band) -> tuple[Floats, Found]:
        fixed, y = white[:, :-1], white[:, -1]
        standardised = parts.standardised(fixed, np.empty(0), y)
        if self.cycle and self.change and self._proposal is not None:
            frequency, log_stretch = _quantiles(self._proposal, parts.unknowns["turn"])
            waves = band.apply(cycle_columns(self._times, frequency))
            parts = replace(parts, log_weight=parts.log_weight + log_stretch).assuming(frequency=frequency)
            parts = parts.bordered(standardised @ waves.swapaxes(1, 2), waves @ waves.swapaxes(1, 2))
            standardised = parts.standardised(fixed, waves, y)
        scan: Scan
        if self.change:
            scan = ChangeScan(standardised, band, self.sample.t, self.sample.seen, self.change.kind == "slope")
        else:
            scan = CycleScan(standardised, band, self._times)
        log_mass, parts, histogram = scan.mix(parts, PARTS)
        return log_mass, Found(parts, {scan.name: histogram})

    @cached_property
    def _proposal(self) -> Histogram | None:
        """With a change as well, the frequency gets an axis, along which this spreads the points.

        It comes from scanning for each in turn with the other at its best, and is widened to allow for that.
        """
        assert self.change is not None
        cycles, changes = replace(self, change=None), replace(self, cycle=False)
        if found := cycles.run():
            found = changes._given(cycle_columns(self._times, found.best(CycleScan.name))[0]).run()
        if found:
            column = change_column(self._times, found.best(ChangeScan.name), self.change.kind == "slope")
            found = cycles._given(column).run()
        if not found:
            return None
        narrow = found.histograms[CycleScan.name]
        wide = narrow.mass**0.35 * np.diff(narrow.edges) ** 0.65
        return replace(narrow, mass=(narrow.mass + wide / wide.sum()) / 2)

    def _given(self, columns: Floats) -> "Search":
        """The search with more flat `columns` (any, n)."""
        values, flat = np.vstack([columns, self.sample.values]), self.sample.flat + len(columns)
        return replace(self, sample=replace(self.sample, values=values, flat=flat))


def _white_ratio(fraction: Floats) -> Floats:
    """Quantiles of the white noise's standard deviation over that of the shocks: about 3, with long tails.

    Much less is nearly an autoregression. Much more cannot be told from plain white noise in a short series, and
    would widen every interval. benchmarks/slope_coverage.py measures the balance.
    """
    return np.asarray(3.15 * fraction**0.2 / (1 - fraction) ** 0.08)


def _quantiles(histogram: Histogram, fractions: Floats) -> tuple[Floats, Floats]:
    """The values at these fractions of the histogram, and the log of how fast they grow with the fraction."""
    cumulative = histogram.cumulative
    cell = np.searchsorted(cumulative, fractions * cumulative[-1]) - 1
    stretch = np.diff(histogram.edges)[cell] / histogram.mass[cell]
    return histogram.edges[cell] + stretch * (fractions * cumulative[-1] - cumulative[cell]), np.log(stretch)


def _reweighted(proposal: Histogram, parts: Parts) -> Histogram:
    """The frequency's posterior: the proposal, weighted as the parts near each of its quantiles are."""
    turns, which = np.unique(parts.unknowns["turn"], return_inverse=True)
    bounds = np.concatenate([[0], (turns[1:] + turns[:-1]) / 2, [1]])
    below = np.interp(proposal.cumulative, bounds, np.append(0, np.bincount(which, parts.weights).cumsum()))
    return replace(proposal, mass=np.diff(below))
