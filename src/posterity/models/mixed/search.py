"""The integral over the unknowns, for some series side by side.

A change or a cycle is scanned in full for each candidate. The candidates are points of the unit cube, which has an axis
for each other unknown.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from posterity.distributions.quadrature import integrate, shares
from posterity.models.mixed.priors import NoiseKind, noise_kinds, ridge_spread
from posterity.models.mixed.regression import Decomposition, Sample, noise_of
from posterity.models.mixed.scanning import Scanner, Weighed, is_slope, varying_columns
from posterity.regression.mixtures.components import Parts, joined
from posterity.regression.mixtures.scans import CycleScan, Histogram, pooled
from posterity.runtime.compiled import Floats, Ints
from posterity.terms import Changepoint, Noise

GRID = 24  # candidates along one axis
PARTS = 2048  # the most that are kept
LONG = 4000  # degrees of freedom, from which a change or a cycle hardly moves the noise once it is roughly known

_SHORT = 500  # degrees of freedom, under which several partial autocorrelations are far from normal
_PILOTS = 4  # guesses at the noise, under each of which a long series is scanned first
_FAINT = 7.0  # a candidate whose log weight is this far under the greatest is not worth a scan of a long series
_MISPLACED = 0.2  # the most probability that those scans may then move between the candidates


class Found(NamedTuple):
    """The posteriors of the series that have one: their parts, and each one's whole posterior of what was scanned."""

    parts: Parts
    histograms: Mapping[int, Mapping[str, Histogram]]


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
        parts, scanned = _collected(self._rounds(series))
        if parts is None:
            return None
        whole = {s: {self._scanner.name: pooled(scanned[s])} for s in parts.members.tolist()} if scanned else {}
        for s in whole if self._both else ():
            whole[s][CycleScan.name] = _reweighted(self._proposals[s], parts.between(s, s))
        return Found(parts.thinned(most_parts(self.sample.rows.ends[parts.members])), whole)

    @property
    def _both(self) -> bool:
        return self.cycle and self.change is not None

    @property
    def _scanner(self) -> Scanner:
        return Scanner(self.sample, self.change)

    def _rounds(self, series: Ints) -> Iterator[tuple[Ints, Weighed]]:
        """What is weighed in each round, with the series for which it is final."""
        if self.noise and self.cycle != bool(self.change):
            for s in series[self.sample.df[series] >= LONG]:
                if weighed := self._shortcut(np.array([s]), self.noise):
                    series = series[series != s]
                    yield np.array([s]), weighed
        alike = defaultdict(list)
        for s in series.tolist():
            alike[self.sample.spacing[s] if self.noise else 1, self.sample.df[s] < _SHORT].append(s)
        for (spacing, short), some in alike.items():
            for kind in noise_kinds(self.noise, spacing):
                yield from integrate(partial(self._weigh, kind), np.array(some), *self._grid(kind, short))

    def _grid(self, kind: NoiseKind, short: bool) -> tuple[int, int]:
        """How many axes the cube has, and how many candidates go to each."""
        dimensions = kind.dimensions + self.sample.has_ridge + self._both
        if self._both:  # the frequency's axis may have many peaks
            return dimensions, GRID * (4 if dimensions == 1 else 2)
        return dimensions, GRID * (2 if short and kind.order > 1 else 1)

    def _weigh(self, kind: NoiseKind, series: Ints, points: Floats, log_volume: Floats) -> tuple[Floats, Weighed]:
        count, owner = log_volume.size, series.repeat(log_volume.shape[1])
        axes = iter(points.reshape(count, points.shape[2]).T)
        unknowns = ({"turn": next(axes)} if self._both else {}) | kind.at(axes, count)
        unknowns["log_prior"] += log_volume.ravel()
        if self.sample.has_ridge:
            unknowns["spread"] = ridge_spread(next(axes), self.sample.shrunk[owner])
        parts = self._regressions(owner, unknowns)
        if self._both:
            turns = (_quantiles(self._proposals[s], unknowns["turn"][own]) for s, own in parts.by_series())
            frequency, log_stretch = map(np.concatenate, zip(*turns, strict=True))
            parts = self._scanner.with_cycle(replace(parts, log_weight=parts.log_weight + log_stretch), frequency)
        scans = self.cycle or self.change
        weighed = self._scanner.scan(parts) if scans else Weighed(parts.log_weight, parts, {})
        return weighed.log_mass.reshape(log_volume.shape), weighed

    def _regressions(self, series: Ints, unknowns: Mapping[str, Floats]) -> Parts:
        """A part for each candidate, with no change or cycle yet."""
        if self.noise:
            decomposition = Decomposition.of(*noise_of(unknowns).products(series, self.sample.rows), self.sample.flat)
        else:
            decomposition = self._independent.take(np.unique(series))
        return decomposition.parts(series, self.sample.df[series], unknowns)

    @cached_property
    def _independent(self) -> Decomposition:
        return Decomposition.of(self.sample.products(), np.zeros(1), self.sample.flat)

    def _shortcut(self, one: Ints, noise: Noise) -> Weighed | None:
        """The last round for one long series, without a scan in each round before. None if it is not to be trusted.

        The noise is sought with the change or the cycle held at a guess, and only the candidates found are scanned.
        """
        alone = replace(self, sample=self.sample.take(one))

        def guide(fraction: float) -> Parts:
            first, point = np.zeros(1, np.int64), np.full((1, 1, noise.order + 1), 0.5)
            point[..., 0] = fraction
            guess = alone._weigh(NoiseKind(noise.order), first, point, np.zeros((1, 1)))[1].parts.likeliest()
            given = replace(alone._given(guess, self.change), change=None, cycle=False)
            parts, _ = _collected(given._rounds(first))
            assert parts
            return parts

        guides = self._scanner.each(guide, np.arange(0.5, _PILOTS) / _PILOTS)
        best = max(guides, key=lambda parts: parts.log_weight.max())
        best = best.take(np.flatnonzero(best.log_weight > best.log_weight.max() - _FAINT))
        weighed = self._scanner.scan(self._regressions(one.repeat(len(best)), best.unknowns))
        return weighed if abs(shares(weighed.log_mass)[0] - best.weights).sum() / 2 < _MISPLACED else None

    @cached_property
    def _proposals(self) -> dict[int, Histogram]:
        """With a change as well, the frequency gets an axis, along which a series' proposal spreads the points.

        It comes from scanning for each in turn with the other at its best, and is widened to allow for that.
        """
        cycles, changes = replace(self, change=None), replace(self, cycle=False)
        found = cycles.run()
        for search in (changes, cycles):
            found = found and search._given(found.parts.likeliest(), self.change).run()
        proposals = {}
        for series, histograms in found.histograms.items() if found else ():
            narrow = histograms[CycleScan.name]
            wide = narrow.mass**0.35 * np.diff(narrow.edges) ** 0.65
            proposals[series] = replace(narrow, mass=(narrow.mass + wide / wide.sum()) / 2)
        return proposals

    def _given(self, best: Parts, change: Changepoint | None) -> "Search":
        """The search with the columns that a part of each series assumes, as more of flat prior."""
        sample, rows = self.sample, self.sample.rows
        columns = varying_columns(sample.t[best.series], best.unknowns, is_slope(change))
        values = np.pad(rows.values, ((0, 0), (0, 0), (columns.shape[1], 0)))
        values[best.series, :, : columns.shape[1]] = columns.mT * rows.seen[best.series, :, None]
        sample = replace(sample, rows=rows._replace(values=values), flat=sample.flat + columns.shape[1])
        return replace(self, sample=sample)


def most_parts(rows: Ints | int) -> Ints:
    """How many parts series of so many rows may keep. Short ones keep fewer, as a block holds more of them."""
    return np.asarray(np.clip(4 * rows, PARTS // 4, PARTS))


def _collected(rounds: Iterator[tuple[Ints, Weighed]]) -> tuple[Parts | None, Mapping[int, list[Histogram]]]:
    """The parts that are final, if any have weight, and their series' histograms."""
    pieces, scanned = [], defaultdict[int, list[Histogram]](list)
    for settled, (_, parts, histograms) in rounds:
        if len(final := np.flatnonzero(np.isin(parts.series, settled) & (parts.log_weight > -np.inf))):
            pieces.append(parts.take(final))
        for s in settled.tolist() if histograms else ():
            scanned[s] += histograms[s]
    return joined(pieces) if pieces else None, scanned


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
