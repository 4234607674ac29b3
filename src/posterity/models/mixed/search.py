"""The integral over the unknowns, for some series side by side.

A change or a cycle is scanned in full for each candidate. The candidates are points of the unit cube, which has an axis
for each other unknown.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from posterity.distributions.quadrature import integrate, shares
from posterity.models.mixed.priors import NoiseKind, noise_kinds, shared_scales, sigmas
from posterity.models.mixed.sample import Sample
from posterity.models.mixed.scanning import Scanner, Weighed, varying_columns
from posterity.models.mixed.structure import Structure
from posterity.regression.mixtures.components import Mixture, joined
from posterity.regression.mixtures.scans import CycleScan, Histogram, pooled
from posterity.runtime.compiled import Floats, Ints
from posterity.terms import Noise

GRID = 24  # candidates along one axis
COMPONENTS = 2048  # the most that are kept
LONG = 4000  # degrees of freedom, from which a change or a cycle hardly moves the noise once it is roughly known

_SHORT = 500  # degrees of freedom, under which several partial autocorrelations are far from normal
_PILOTS = 4  # guesses at the noise, under each of which a long series is scanned first
_FAINT = 7.0  # a candidate whose log weight is this far under the greatest is not worth a scan of a long series
_MISPLACED = 0.2  # the most probability that those scans may then move between the candidates


class Found(NamedTuple):
    """The mixtures of the series that have a posterior, and each one's whole posterior of what was scanned."""

    mixture: Mixture
    histograms: Mapping[int, Mapping[str, Histogram]]
    log_evidence: Floats  # for each of those series


@dataclass(frozen=True, eq=False)
class Search:
    """Some series, and what is unknown of them."""

    sample: Sample
    structure: Structure

    def run(self) -> Found | None:
        """The posteriors. A series has none if no candidate can be told from the model's other columns."""
        series = np.array(list(self._proposals), np.int64) if self._both else np.arange(len(self.sample.df))
        mixture, scanned = _collected(self._rounds(series))
        if mixture is None:
            return None
        whole = {s: {self._scanner.name: pooled(scanned[s])} for s in mixture.members.tolist()} if scanned else {}
        for s in whole if self._both else ():
            whole[s][CycleScan.name] = _reweighted(self._proposals[s], mixture.between(s, s))
        rows = self.sample.rows.take(mixture.members)
        return Found(
            mixture.thinned(most_components(rows.ends, self.structure)),
            whole,
            mixture.log_evidence(rows.seen.sum(axis=1)),
        )

    @property
    def _both(self) -> bool:
        return bool(self.structure.cycle and self.structure.change)

    @property
    def _scanner(self) -> Scanner:
        return Scanner(self.sample, self.structure)

    def _rounds(self, series: Ints) -> Iterator[tuple[Ints, Weighed]]:
        """What is weighed in each round, with the series for which it is final."""
        noise = self.structure.noise
        if noise and self.structure.varying and not self._both:
            for s in series[self.sample.df[series] >= LONG]:
                if weighed := self._shortcut(np.array([s]), noise):
                    series = series[series != s]
                    yield np.array([s]), weighed
        alike = defaultdict(list)
        for s in series.tolist():
            alike[self.sample.spacing[s] if noise else 1, self.sample.df[s] < _SHORT].append(s)
        for (spacing, short), some in alike.items():
            for kind in noise_kinds(noise, spacing):
                yield from integrate(partial(self._weigh, kind), np.array(some), *self._grid(kind, short))

    def _grid(self, kind: NoiseKind, short: bool) -> tuple[int, int, int]:
        """How many axes the cube has, and how many candidates go to each: at first, and in the last round."""
        dimensions = kind.dimensions + self.sample.medians.shape[1] + self.sample.has_given + self._both
        if self._both:  # the frequency's axis may have many peaks
            count = GRID * (2 if dimensions > 1 else 16 if short else 4)
            return dimensions, count, count
        count = GRID * (2 if self.sample.has_given else 1)
        return dimensions, count, count * last_round(kind.order, short)

    def _weigh(self, kind: NoiseKind, series: Ints, points: Floats, log_volume: Floats) -> tuple[Floats, Weighed]:
        count, owner = log_volume.size, series.repeat(log_volume.shape[1])
        axes = iter(points.reshape(count, points.shape[2]).T)
        unknowns = ({"frequency_quantile": next(axes)} if self._both else {}) | kind.at(axes, count)
        unknowns["log_prior"] += log_volume.ravel()
        sample = self.sample
        if shared := sample.medians.shape[1]:
            unknowns["scales"] = shared_scales(np.column_stack([*islice(axes, shared)]), sample.medians[owner])
        if sample.has_given:
            saturated = sample.df[owner] <= len(sample.group)
            unknowns["sigma"], log_prior = sigmas(next(axes), sample.df[owner] + self.structure.varying, saturated)
            unknowns["log_prior"] += log_prior
        mixture = sample.regressions(owner, unknowns)
        if self._both:
            quantiles = (
                _quantiles(self._proposals[s], unknowns["frequency_quantile"][own]) for s, own in mixture.by_series()
            )
            frequency, log_stretch = map(np.concatenate, zip(*quantiles, strict=True))
            log_stretch += np.log(2)  # its prior is even, up to about 1/2
            mixture = self._scanner.with_cycle(replace(mixture, log_weight=mixture.log_weight + log_stretch), frequency)
        weighed = self._scanner.scan(mixture) if self.structure.varying else Weighed(mixture.log_weight, mixture, {})
        return weighed.log_mass.reshape(log_volume.shape), weighed

    def _shortcut(self, one: Ints, noise: Noise) -> Weighed | None:
        """The last round for one long series, without a scan in each round before. None if it is not to be trusted.

        The noise is sought with the change or the cycle held at a guess, and only the candidates found are scanned.
        """
        alone = replace(self, sample=self.sample.take(one))

        def guide(fraction: float) -> Mixture | None:
            first, point = np.zeros(1, np.int64), np.full((1, 1, self._grid(NoiseKind(noise.order), False)[0]), 0.5)
            point[..., 0] = fraction
            guess = alone._weigh(NoiseKind(noise.order), first, point, np.zeros((1, 1)))[1].mixture.likeliest()
            given = Search(alone._given(guess), Structure(noise))
            mixture, _ = _collected(given._rounds(first))
            return mixture

        guides = self._scanner.each(guide, np.arange(0.5, _PILOTS) / _PILOTS)
        if (best := max(filter(None, guides), key=lambda each: each.log_weight.max(), default=None)) is None:
            return None
        best = best.take(np.flatnonzero(best.log_weight > best.log_weight.max() - _FAINT))
        weighed = self._scanner.scan(self.sample.regressions(one.repeat(len(best)), best.unknowns))
        return weighed if abs(shares(weighed.log_mass)[0] - best.weights).sum() / 2 < _MISPLACED else None

    @cached_property
    def _proposals(self) -> dict[int, Histogram]:
        """With a change as well, the frequency gets an axis, along which a series' proposal spreads the points.

        It comes from scanning for each in turn with the other at its best, and is widened to allow for that.
        """
        cycles, changes = replace(self.structure, change=None), replace(self.structure, cycle=None)
        found = Search(self.sample, cycles).run()
        for structure in (changes, cycles):
            found = found and Search(self._given(found.mixture.likeliest()), structure).run()
        proposals = {}
        for series, histograms in found.histograms.items() if found else ():
            narrow = histograms[CycleScan.name]
            wide = narrow.mass**0.35 * np.diff(narrow.edges) ** 0.65
            proposals[series] = replace(narrow, mass=(narrow.mass + wide / wide.sum()) / 2)
        return proposals

    def _given(self, best: Mixture) -> Sample:
        """The sample with the columns that a component of each series assumes, as more of flat prior."""
        sample, rows = self.sample, self.sample.rows
        columns = varying_columns(sample.t[best.series], best.unknowns, self.structure.bends)
        values = np.pad(rows.values, ((0, 0), (0, 0), (columns.shape[1], 0)))
        values[best.series, :, : columns.shape[1]] = (
            columns.mT * np.where(rows.seen, sample.roots, 0)[best.series, :, None]
        )
        return replace(sample, rows=rows._replace(values=values), flat=sample.flat + columns.shape[1])


def last_round(order: int, short: bool) -> int:
    """How many times more candidates the last round has, for noise of this order."""
    return (2, 2, 4, 12)[min(order, 3)] if short else 1 + (order > 1)


def most_components(rows: Ints | int, structure: Structure) -> Ints:
    """How many components series of so many rows may keep. Short ones keep fewer, as a block holds more."""
    return np.asarray(
        np.clip(4 * rows, COMPONENTS // 4, COMPONENTS)
        if structure.is_simple
        else np.full(np.shape(rows), 2 * COMPONENTS)
    )


def _collected(rounds: Iterator[tuple[Ints, Weighed]]) -> tuple[Mixture | None, Mapping[int, list[Histogram]]]:
    """The components that are final, if any have weight, and their series' histograms."""
    pieces, scanned = [], defaultdict[int, list[Histogram]](list)
    for settled, (_, mixture, histograms) in rounds:
        if len(final := np.flatnonzero(np.isin(mixture.series, settled) & (mixture.log_weight > -np.inf))):
            pieces.append(mixture.take(final))
        for s in settled.tolist() if histograms else ():
            scanned[s] += histograms[s]
    return joined(pieces) if pieces else None, scanned


def _quantiles(histogram: Histogram, fractions: Floats) -> tuple[Floats, Floats]:
    """The values at these fractions of the histogram, and the log of how fast they grow with the fraction."""
    cumulative = histogram.cumulative
    cell = np.searchsorted(cumulative, fractions * cumulative[-1]) - 1
    stretch = np.diff(histogram.edges)[cell] / histogram.mass[cell]
    return histogram.edges[cell] + stretch * (fractions * cumulative[-1] - cumulative[cell]), np.log(stretch)


def _reweighted(proposal: Histogram, mixture: Mixture) -> Histogram:
    """The frequency's posterior: the proposal, weighted as the components near each of its quantiles are."""
    quantiles, which = np.unique(mixture.unknowns["frequency_quantile"], return_inverse=True)
    bounds = np.concatenate([[0], (quantiles[1:] + quantiles[:-1]) / 2, [1]])
    below = np.interp(proposal.cumulative, bounds, np.append(0, np.bincount(which, mixture.weights).cumsum()))
    return replace(proposal, mass=np.diff(below))
