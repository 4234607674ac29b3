"""The priors of the unknowns, and the integral over them, for some series side by side.

A change or a cycle is scanned in full for each candidate. The candidates are points of the unit cube, which has an axis
for each other unknown, and over which the prior is even.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from posterity.core.autoregression import Autoregressions
from posterity.core.band import Band, band_width, whitened
from posterity.core.compiled import Bools, Floats, Ints, in_parallel
from posterity.core.lanes import LANES
from posterity.core.parts import Parts, joined
from posterity.core.quadrature import integrate
from posterity.core.scans import (
    ChangeScan,
    CycleScan,
    Histogram,
    Picks,
    Regressions,
    change_column,
    cycle_columns,
    pooled,
)
from posterity.estimation.mixed.regression import Decomposition, Sample
from posterity.terms import Changepoint, Noise

UNIT_ROOT = 0.2  # the prior probability that the noise is a random walk, or has one in it
WHITE = 0.25  # that of white noise on top, in a model that allows it
GRID = 24  # candidates along one axis
PARTS = 256  # the most that are kept
NUMBERS_AT_ONCE = 2_000_000  # in the largest arrays of a piece of work

_WIDEST_NOISE = 1e12  # times the variance of its shocks; the filter has no digits left for more


class Found(NamedTuple):
    """The posteriors of the series that have one: their parts, and each one's whole posterior of what was scanned."""

    parts: Parts
    histograms: Mapping[int, Mapping[str, Histogram]]


class _Kind(NamedTuple):
    """One of the kinds of noise, which have different numbers of unknowns."""

    unit_root: bool = False
    white: bool = False
    log_prior: float = 0.0


class _Tile(NamedTuple):
    """Few enough of one series' candidates to scan at once, with its T rows, of which n are seen."""

    series: int
    parts: slice
    t: Floats  # (T,)
    seen: Bools  # (T,)
    values: Floats  # (T, p + 1)
    width: int  # of the noise's band


_Round = tuple[Parts, Mapping[int, list[Histogram]]]  # the histograms are of a tile each


@dataclass(frozen=True, eq=False)
class Search:
    """Some series, and what is unknown of them."""

    sample: Sample
    noise: Noise | None
    change: Changepoint | None
    cycle: bool

    def run(self) -> Found | None:
        """The posteriors. A series has none if no candidate can be told from the model's other columns."""
        series = np.array(list(self._proposals), np.int64) if self._both else np.arange(len(self.sample.df))
        pieces: list[Parts] = []
        scanned: dict[int, list[Histogram]] = defaultdict(list)
        for kind in self._kinds() if len(series) else ():
            noisy = self.noise.order - kind.unit_root + kind.white if self.noise else 0
            dimensions = noisy + self.sample.has_ridge + self._both
            count = GRID * (1 if not self._both else 4 if dimensions == 1 else 2)
            for settled, (parts, histograms) in integrate(partial(self._evaluate, kind), series, dimensions, count):
                if len(final := np.flatnonzero(np.isin(parts.series, settled) & (parts.log_weight > -np.inf))):
                    pieces.append(parts.take(final))
                for s in settled.tolist() if histograms else ():
                    scanned[s] += histograms[s]
        if not pieces:
            return None
        parts = joined(pieces)
        whole = {s: {self._scanned: pooled(scanned[s])} for s in parts.members.tolist()} if scanned else {}
        for s in whole if self._both else ():
            whole[s][CycleScan.name] = _reweighted(self._proposals[s], parts.between(s, s))
        return Found(parts.thinned(PARTS), whole)

    @property
    def _both(self) -> bool:
        return self.cycle and self.change is not None

    @property
    def _scanned(self) -> str:
        return ChangeScan.name if self.change else CycleScan.name

    @property
    def _slope(self) -> bool:
        return self.change is not None and self.change.kind == "slope"

    @cached_property
    def _independent(self) -> Decomposition:
        return Decomposition.of(self.sample.products(), np.zeros(1), self.sample.flat)

    def _kinds(self) -> list[_Kind]:
        if self.noise is None:
            return [_Kind()]
        roots = {False: 1 - UNIT_ROOT, True: UNIT_ROOT}
        whites = {False: 1 - WHITE, True: WHITE} if self.noise.white else {False: 1.0}
        return [_Kind(root, white, np.log(roots[root] * whites[white])) for root, white in product(roots, whites)]

    def _evaluate(self, kind: _Kind, series: Ints, points: Floats, log_volume: Floats) -> tuple[Floats, _Round]:
        """The log mass at each point, and the parts there."""
        sample, count, owner = self.sample, log_volume.size, series.repeat(log_volume.shape[1])
        axes, log_prior = iter(points.reshape(count, points.shape[2]).T), log_volume.ravel() + kind.log_prior
        unknowns = {"turn": next(axes)} if self._both else {}
        if self.noise:
            # The first partial autocorrelation has the arcsine prior, and the others are uniform.
            first = np.ones(count) if kind.unit_root else -np.cos(np.pi * next(axes))
            partials = np.column_stack([first, *(2 * next(axes) - 1 for _ in range(1, self.noise.order))])
            wild = np.prod(1 - partials[:, int(kind.unit_root) :] ** 2, axis=1) < 1 / _WIDEST_NOISE
            partials[wild], log_prior[wild] = 0.0, -np.inf
            white = _white_ratio(next(axes)) ** 2 if kind.white else np.zeros(count)
            unknowns |= {"partials": partials, "white": white}
            products, log_det = Autoregressions.of(partials, white).products(owner, sample.rows)
            decomposition = Decomposition.of(products, log_det, sample.flat)
        else:
            decomposition = self._independent.take(series)
        spread = np.zeros(count)
        if sample.has_ridge:  # the share of the variance that its columns explain has the arcsine prior too
            unknowns["spread"] = spread = np.tan(np.pi / 2 * next(axes)) / np.sqrt(sample.shrunk[owner].clip(1))
        parts = decomposition.parts(owner, spread, log_prior, sample.df[owner]).assuming(**unknowns)
        if not (self.cycle or self.change):
            return parts.log_weight.reshape(log_volume.shape), (parts, {})
        log_mass, result = self._scan(self._with_cycle(parts) if self._both else parts)
        return log_mass.reshape(log_volume.shape), result

    def _scan(self, parts: Parts) -> tuple[Floats, _Round]:
        """The log mass (K,) of each part over all changes, or all cycles, and parts that have one each."""
        # A thread takes memory in proportion to the rows, so the longest series keep to one.
        each = in_parallel if self.sample.rows.values.size < NUMBERS_AT_ONCE else map
        series, log_mass, picked, wholes = zip(*each(partial(self._scan_tile, parts), self._tiles(parts)), strict=True)
        picks, histograms = Picks(*map(np.concatenate, zip(*picked, strict=True))), defaultdict(list)
        for s, whole in zip(series, wholes, strict=True):
            histograms[s].append(whole)
        chosen = parts.take(picks.which).bordered(picks.sums).assuming(**{self._scanned: picks.values})
        return np.concatenate(log_mass), (replace(chosen, log_weight=picks.log_weight), histograms)

    def _scan_tile(self, parts: Parts, tile: _Tile) -> tuple[int, Floats, Picks, Histogram]:
        some, times, (white, band) = tile.parts, tile.t[tile.seen], self._whitened(parts, tile)
        waves = band.apply(cycle_columns(times, parts.unknowns[CycleScan.name][some])) if self._both else None
        standardised, df = parts.standardised(some, white, waves), self.sample.df[tile.series]
        regressions = Regressions(standardised, band, parts.log_weight[some], parts.squares[some], df)
        scan = ChangeScan(regressions, tile.t, tile.seen, self._slope) if self.change else CycleScan(regressions, times)
        log_mass, picks, histogram = scan.mix(PARTS)
        return tile.series, log_mass, picks._replace(which=picks.which + some.start), histogram

    def _with_cycle(self, parts: Parts) -> Parts:
        """The parts, each with the cycle that its turn picks from its series' proposal."""
        frequency, log_stretch, sums = np.empty(len(parts)), np.empty(len(parts)), []
        for tile in self._tiles(parts):
            some, proposal, (white, band) = tile.parts, self._proposals[tile.series], self._whitened(parts, tile)
            frequency[some], log_stretch[some] = _quantiles(proposal, parts.unknowns["turn"][some])
            waves = band.apply(cycle_columns(tile.t[tile.seen], frequency[some]))
            sums.append(np.hstack([parts.standardised(some, white), waves]) @ waves.mT)
        parts = replace(parts, log_weight=parts.log_weight + log_stretch).assuming(frequency=frequency)
        return parts.bordered(np.concatenate(sums))

    def _tiles(self, parts: Parts) -> Iterator[_Tile]:
        values, every, ends = self.sample.rows
        for series, own in parts.by_series():
            t, seen = self.sample.t[series, : ends[series]], every[series, : ends[series]]
            width = band_width(seen, self.noise.order) if self.noise else 1
            size = (values.shape[2] + width) * len(t) * (8 if self.cycle else 1)
            most = max(1, NUMBERS_AT_ONCE // size // LANES) * LANES if size < NUMBERS_AT_ONCE else 1
            for first in range(own.start, own.stop, most):
                yield _Tile(series, slice(first, min(first + most, own.stop)), t, seen, values[series, : len(t)], width)

    def _whitened(self, parts: Parts, tile: _Tile) -> tuple[Floats, Band]:
        if self.noise:
            return whitened(noise_of(parts, tile.parts), tile.values, tile.seen, tile.width)
        columns = tile.values.T.compress(tile.seen, axis=1)[None]
        return columns, Band(np.ones((tile.parts.stop - tile.parts.start, 1, columns.shape[2])))

    @cached_property
    def _proposals(self) -> dict[int, Histogram]:
        """With a change as well, the frequency gets an axis, along which a series' proposal spreads the points.

        It comes from scanning for each in turn with the other at its best, and is widened to allow for that.
        """
        cycles, changes = replace(self, change=None), replace(self, cycle=False)
        found = cycles.run()
        for search in (changes, cycles):
            found = found and search._given(found.parts.likeliest(), self._slope).run()
        proposals = {}
        for series, histograms in found.histograms.items() if found else ():
            narrow = histograms[CycleScan.name]
            wide = narrow.mass**0.35 * np.diff(narrow.edges) ** 0.65
            proposals[series] = replace(narrow, mass=(narrow.mass + wide / wide.sum()) / 2)
        return proposals

    def _given(self, best: Parts, slope: bool) -> "Search":
        """The search with the columns that a part of each series assumes, as more of flat prior."""
        sample, rows = self.sample, self.sample.rows
        columns = varying_columns(sample.t[best.series], best.unknowns, slope)
        values = np.pad(rows.values, ((0, 0), (0, 0), (columns.shape[1], 0)))
        values[best.series, :, : columns.shape[1]] = columns.mT * rows.seen[best.series, :, None]
        sample = replace(sample, rows=rows._replace(values=values), flat=sample.flat + columns.shape[1])
        return replace(self, sample=sample)


def noise_of(parts: Parts, some: Ints | slice) -> Autoregressions:
    """The noise that some of the parts assume."""
    return Autoregressions.of(parts.unknowns["partials"][some], parts.unknowns["white"][some])


def varying_columns(t: Floats, unknowns: Mapping[str, Floats], slope: bool) -> Floats:
    """(K, m, N): the columns that depend on K parts' `unknowns`, at each one's times `t` (K, N)."""
    columns = [np.empty((len(t), 0, t.shape[1]))]
    if CycleScan.name in unknowns:
        columns.append(cycle_columns(t, unknowns[CycleScan.name]))
    if ChangeScan.name in unknowns:
        columns.append(change_column(t, unknowns[ChangeScan.name], slope))
    return np.concatenate(columns, axis=1)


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
