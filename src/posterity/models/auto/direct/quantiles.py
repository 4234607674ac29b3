"""The direct forecast of a continuous series: one regression for its median, and one for each of some other quantiles.

The coefficients' prior is centred on the panel's, if there is a panel, and otherwise on those of the band before.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posterity.distributions.quantiles import t_quantile
from posterity.distributions.tabulated import LEVELS
from posterity.models.auto.direct.cases import Span, band_leads, band_shares, distinct_share, future_cases, past_cases
from posterity.models.auto.direct.regressors import Design, Regressors
from posterity.models.auto.direct.tracks import Cases
from posterity.regression.weighted import quantile_regression
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import mean_of

FITTED = np.array([0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975])
_MIDDLE = len(FITTED) // 2
_FAR = np.count_nonzero(FITTED[0] > LEVELS)  # the levels on each side that lie beyond those
_FEWEST_CASES = 12
_LONG = 180  # days, from which an intraday series has no need of its panel
_OWN_CASES = 1700  # in a band, of a series by itself
_CARRIED = 0.7  # of a band's coefficients, into the next band's prior
_PRECISION, _SPREAD_PRECISION = 150.0, 25.0  # of the priors
_COLD_WIDTHS = 0.5 * 0.6 ** np.arange(5)  # of the steps that fit the spreads
_WARM_WIDTHS = np.array([0.3, 0.15, 0.07])  # where they start from those of another band, or of the panel
_WIDENING = 1.04  # as errors on new values are larger than on those fitted
_FARTHEST, _LEAST_REACH = (
    3.0,
    4.0,
)  # a 95% bound is at most so many times as far as the 80% one, and so many scales more
_USUAL_CHANGE = 0.1  # of a series' size, where neither it nor a panel shows one
_LOSS_POWER = 0.8  # of a case's scale, in its weight
_GROWTH = 0.3  # the power of the lead by which errors grow beyond the last band


class Band(NamedTuple):
    """The regressions for like leads."""

    median: Floats  # (p,)
    spreads: Floats  # (7, g): of each quantile's distance from that, in units of `error`
    tails: Floats  # (2, 3): how far past the outermost of those the errors go at LEVELS, below and above
    error: float  # the mean size of the median's errors
    evidence: float = 0.0  # how many distinct values were fitted


class Lesson(NamedTuple):
    """n past cases with their outcomes."""

    cases: Cases
    bands: Ints  # (n,)
    design: Design
    outcomes: Floats  # (n,), in the design's terms


@dataclass(frozen=True)
class Scaled:
    """S series as the regressions read them: square roots unless they are signed, in units of their usual change."""

    sources: Floats  # (1 or 2, S, G): the series, and the effect of their covariates
    span: Span
    phases: Ints  # (S,)
    rooted: Bools  # (S,)
    unit: Floats  # (S,)
    regressors: Regressors

    @classmethod
    def of(
        cls, values: Floats, effect: Floats | None, rooted: Bools, span: Span, phases: Ints, regressors: Regressors,
        lag: int, usual: float | None,
    ) -> Scaled:  # fmt: skip
        """A series too short to show its change over `lag` steps takes the panel's `usual` one, for its size."""
        sources = np.stack([values] if effect is None else [values, effect])
        sources[:, rooted] = np.copysign(np.sqrt(abs(sources[:, rooted])), sources[:, rooted])
        z = sources[0]
        changes, size = abs(z[:, lag:] - z[:, : max(z.shape[1] - lag, 0)]), mean_of(abs(z))
        count = np.count_nonzero(~np.isnan(changes), axis=1)
        borrowed = np.maximum(4 - count, 0)
        unit = (count * mean_of(changes) + borrowed * (usual or _USUAL_CHANGE) * size) / (count + borrowed)
        unit = np.maximum(unit, 1e-9 * size + 1e-100)
        sources /= unit[:, None]
        return cls(sources, span, phases, rooted, unit, regressors)

    def design(self, cases: Cases) -> Design:
        return self.regressors.design(self.sources, self.span.starts, self.phases, cases)

    def past(self, longest: int, quotas: Ints, seeds: Ints, pooled: float = 1) -> tuple[Cases, Ints]:
        day = self.regressors.reader.day
        return past_cases(self.sources[0], self.span, band_leads(longest), quotas, seeds, day, pooled)

    def lesson(self, cases: Cases, bands: Ints, design: Design) -> Lesson:
        return Lesson(
            cases, bands, design, (self.sources[0, cases.series, cases.targets] - design.anchor) / design.scale
        )

    def in_units(self, z: Floats) -> Floats:
        """`z` (S, H, K) in the units of the series."""
        z = z * self.unit[:, None, None]
        return np.where(self.rooted[:, None, None], z * abs(z), z)


def fit_bands(lesson: Lesson, day: int, pooled: Sequence[Band] = ()) -> list[Band]:
    """The bands that have enough cases, or else the panel's. `day` is the steps in one."""
    bands: list[Band] = []
    for number in range(max(int(lesson.bands.max(initial=-1)) + 1, len(pooled))):
        (chosen,) = np.nonzero(lesson.bands == number)
        prior = pooled[number] if number < len(pooled) else None
        if len(chosen) >= _FEWEST_CASES:
            cases, before = lesson.cases.take(chosen), bands[-1] if bands else None
            # Cases count for less as their errors overlap: at far leads, and beside a panel, within the hour.
            days, in_hour = np.mean(cases.targets - cases.origins) / day, np.clip(day / 24, 1, 6) if prior else 1
            share, overlap = distinct_share(cases), np.sqrt(1 + days / 2) * in_hour
            band = _fit(lesson.design.take(chosen), lesson.outcomes[chosen], share / overlap, prior, before)
            bands.append(band._replace(evidence=share * len(chosen) + (prior.evidence if prior else 0)))
        elif prior is None:
            break
        else:
            bands.append(prior)
    return bands


def _fit(design: Design, outcomes: Floats, share: float, pooled: Band | None, before: Band | None) -> Band:
    # A case's loss counts nearly as it does in the units of y. In its scale's, calm times would decide everything.
    weights, columns = design.scale**_LOSS_POWER, design.regressors
    weights *= share * len(weights) / weights.sum()
    prior = pooled.median if pooled else _CARRIED * before.median if before else np.zeros(len(columns))
    widths = np.array([0.5, 0.3] if pooled else [0.8, 0.4, 0.25])
    (median,) = quantile_regression(columns, outcomes, weights, FITTED[[_MIDDLE]], prior[None], _PRECISION, widths)
    fitted = np.einsum("p,pn->n", median, columns)
    errors = outcomes - fitted
    error = pooled.error if pooled else float(np.average(abs(errors), weights=weights)) + 1e-6
    errors, columns = errors / error, design.spreads(fitted, error)
    plain = np.outer(np.sort(errors)[(FITTED * len(errors)).astype(int)], np.arange(len(columns)) == 0)
    prior, near = pooled.spreads if pooled else plain, pooled or before
    widths = _WARM_WIDTHS if near else _COLD_WIDTHS
    start = near.spreads if near else plain
    spreads = quantile_regression(columns, errors, weights, FITTED, prior, _SPREAD_PRECISION, widths, start)
    low, high = errors - np.einsum("kg,gn->kn", spreads[[0, -1]], columns)
    tails = np.sort([-low, high])[:, ((1 - LEVELS[:_FAR]) * len(errors) - 0.5).astype(int)]
    return Band(median, spreads, tails, error)


def forecast(scaled: Scaled, targets: Ints, pooled: Sequence[Band], own: bool) -> tuple[Floats, Floats]:
    """The quantiles (S, H, K) of the steps `targets` (S, H), and the evidence (S, H) for each: 0 where there is none.

    With `own`, each series has coefficients of its own. Otherwise all take the panel's.
    """
    ahead, day = future_cases(scaled.span, targets), scaled.regressors.reader.day
    leads = (ahead.targets - ahead.origins).reshape(targets.shape)
    z, evidence = np.zeros((*targets.shape, len(LEVELS))), np.zeros(targets.shape)
    if not own:
        z, evidence = _predict(pooled, scaled.design(ahead), leads)
    for s in range(len(targets) if own else 0):
        is_long = scaled.span.ends[s] - scaled.span.starts[s] > _LONG * day > _LONG
        prior = () if is_long else pooled
        quotas = (np.arange(len(targets)) == s) * (_OWN_CASES // 2 if prior else _OWN_CASES)
        cases, bands = scaled.past(int(leads[s].max()), quotas, np.zeros_like(quotas))
        mine = ahead.take(np.arange(s * len(leads[s]), (s + 1) * len(leads[s])))
        design = scaled.design(Cases(*map(np.concatenate, zip(cases, mine, strict=True))))
        if fitted := fit_bands(scaled.lesson(cases, bands, design.take(slice(len(bands)))), day, prior):
            z[s : s + 1], evidence[s : s + 1] = _predict(fitted, design.take(slice(len(bands), None)), leads[s : s + 1])
    return scaled.in_units(z), evidence


def _predict(bands: Sequence[Band], design: Design, leads: Ints) -> tuple[Floats, Floats]:
    z, evidence = np.zeros((len(FITTED), leads.size)), np.zeros(leads.size)
    beyond = np.maximum(leads.ravel() / band_leads(int(leads.max()))[: len(bands)][-1], 1) ** _GROWTH
    for band, shares in zip(bands, band_shares(leads.ravel(), len(bands)), strict=True):
        if len(chosen := np.flatnonzero(shares)):
            some = design.take(chosen)
            median = np.einsum("p,pn->n", band.median, some.regressors)
            spreads = np.einsum("kg,gn->kn", band.error * band.spreads, some.spreads(median, band.error))
            z[:, chosen] += shares[chosen] * (median + spreads)
            evidence += shares * band.evidence
    z = np.sort(z.T, axis=1)  # so that quantiles do not cross
    z = z[:, _MIDDLE, None] + (z - z[:, _MIDDLE, None]) * (_WIDENING * beyond[:, None])
    for far, near in ((0, 1), (-1, -2)):  # the outermost rest on few cases, and may not run away from the next
        reach = _FARTHEST * abs(z[:, near] - z[:, _MIDDLE]) + _LEAST_REACH
        z[:, far] = np.clip(z[:, far], z[:, _MIDDLE] - reach, z[:, _MIDDLE] + reach)
    z = np.einsum("nf,fk->nk", z, _TO_LEVELS)
    # Rare spikes are too few to fit, so the tails reach at least as far as past errors did in most bands.
    below, above = np.median([band.error * band.tails for band in bands], axis=0)
    z[:, :_FAR] = np.minimum(z[:, :_FAR], z[:, _FAR, None] - below)
    z[:, -_FAR:] = np.maximum(z[:, -_FAR:], z[:, -_FAR - 1, None] + above[::-1])
    z = design.anchor[:, None] + design.scale[:, None] * z
    return z.reshape(*leads.shape, -1), (evidence / beyond**6).reshape(leads.shape)


def _interpolation() -> Floats:
    """(7, K): from the fitted quantiles to those at LEVELS. Between and beyond them, the shape is that of a t."""
    fitted, wanted = t_quantile(6.0, FITTED), t_quantile(6.0, LEVELS)
    cells = np.clip(np.searchsorted(fitted, wanted) - 1, 0, len(fitted) - 2)
    shares, matrix = (wanted - fitted[cells]) / np.diff(fitted)[cells], np.zeros((len(fitted), len(wanted)))
    matrix[cells, np.arange(len(wanted))], matrix[cells + 1, np.arange(len(wanted))] = 1 - shares, shares
    return matrix


_TO_LEVELS = _interpolation()
