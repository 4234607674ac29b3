"""The direct forecast of counts: for each band of leads, a negative binomial regression.

    log μ = log(the long-run mean) + b · x,    log α = g · w,    variance = μ + α μ²

x holds recent means and seasons as ratios to the long-run one, and how often the series sells; w, how lumpy it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from posterity.models.auto.direct.cases import Span, band_leads, band_shares, distinct_share, future_cases, past_cases
from posterity.models.auto.direct.tracks import Cases, Reader, Track, Tracks, columns_of
from posterity.models.auto.seasons import Shape
from posterity.regression.weighted import newton_step
from posterity.runtime.compiled import Floats, Ints

_FEWEST_CASES = 30
_OWN_CASES = 2000
_CARRIED = 0.7  # of a band's coefficients, into the next band's prior
_PRECISION, _DISPERSION_PRECISION = 10.0, 5.0
_CUSHION = 0.15  # of the long-run mean is added to each mean, so that a ratio has a log
_LOG_RANGE = 7.0  # of α, and of μ about the long-run mean


class CountBand(NamedTuple):
    rate: Floats  # b
    dispersion: Floats  # g
    evidence: float  # how many distinct values were fitted


class CountDesign(NamedTuple):
    log_mean: Floats  # (n,): the long-run one
    lumpiness: Floats  # (n,): the mean square over the mean
    regressors: Floats  # (p, n): x
    signs: Floats  # (g − 1, n): w, but for log μ itself

    def take(self, chosen: Ints | slice) -> CountDesign:
        return CountDesign._make(columns_of(each, chosen) for each in self)

    def log_rates(self, coefficients: Floats) -> Floats:
        return np.asarray(self.log_mean + np.einsum("p,pn->n", coefficients, self.regressors).clip(-_LOG_RANGE, 5))


class CountLesson(NamedTuple):
    cases: Cases
    bands: Ints
    design: CountDesign
    outcomes: Floats


@dataclass(frozen=True)
class Counted:
    """S series of counts."""

    values: Floats  # (S, G), never negative
    span: Span
    shape: Shape

    def design(self, cases: Cases) -> CountDesign:
        y, (reader, levels) = self.values, _reader(self.shape)
        read = reader.read(np.stack([y, np.sign(y), y * y]), self.span.starts, 0 * self.span.starts, cases)
        means, shares, squares = np.split(read[: 3 * levels], 3)
        seen = np.cumsum(~np.isnan(y), axis=1)[cases.series, cases.origins]
        lumpiness = (squares[-1] + 0.1) / (means[-1] + 0.1)
        base = means[-1] + 0.5 * lumpiness / seen  # as if half a sale more had been seen

        def ratio(mean: Floats) -> Floats:
            return np.asarray((mean / base + _CUSHION) / (1 + _CUSHION))

        recent, seasonal = np.log(ratio(means[:-1])), np.log(ratio(np.maximum(read[3 * levels :], 0)))
        seasons, selling = np.nan_to_num(seasonal[::2] - seasonal[1::2]), np.log(shares + 0.04)
        common = np.array([np.ones_like(base), np.log(base), selling[-1], 1 / np.sqrt(seen)])
        regressors = [common, recent, np.exp(recent[1:] / 2) - 1, seasons, selling[[1, 3]] - selling[-1]]
        excess = np.maximum(squares[2:] - means[2:] ** 2 - means[2:], 0) / (base * ratio(means[2:])) ** 2
        signs = [common, np.log(excess + 0.1), selling[2:3], recent[1:2], abs(recent[2:3]), abs(seasons[:1])]
        return CountDesign(common[1], lumpiness, np.concatenate(regressors), np.concatenate(signs))

    def past(self, longest: int, quotas: Ints, seeds: Ints, pooled: float = 1) -> tuple[Cases, Ints]:
        return past_cases(self.values, self.span, band_leads(longest), quotas, seeds, self.shape.day, pooled)

    def lesson(self, cases: Cases, bands: Ints, design: CountDesign) -> CountLesson:
        return CountLesson(cases, bands, design, self.values[cases.series, cases.targets])


@cache
def _reader(shape: Shape) -> tuple[Reader, int]:
    """Means of the counts, of their signs and of their squares; then pairs whose ratio is a season's factor."""
    tracks, y = Tracks(sources=3), Track(0)
    short, long = (shape.day, 7 * shape.day) if shape.day > 1 else shape.cycles
    rates = [1, 0.35, 0.12, 0.04, 0.012, 0.003] if short else [1, 0.5, 0.2, 0.08, 0.02]
    rates = [rate / shape.day ** (place / (len(rates) - 1)) for place, rate in enumerate(rates)]
    reads = [tracks.mean(Track(source), rate) for source in range(3) for rate in rates]
    if short:
        chain = tracks.chain(short)
        reads += [tracks.mean(y, *how) for rate in (0.2, 0.03) for how in ((rate, chain), (rate / short,))]
    if long:
        chain, rate = tracks.chain(long), 0.1 if long > 100 else 0.3
        reach = shape.day // 24 if shape.day > 1 else 7 if long > 100 else 2 if long > 20 else 0
        usual = tracks.mean(tracks.blurred(y, reach), 0.25, chain)
        reads += [usual, tracks.mean(y, 0.3 / long), tracks.mean(y, rate), tracks.mean(tracks.earlier(usual), rate)]
    return tracks.reader(reads), len(rates)


def fit_count_bands(lesson: CountLesson) -> list[CountBand]:
    """The bands that have enough cases."""
    bands: list[CountBand] = []
    while len(chosen := np.flatnonzero(lesson.bands == len(bands))) >= _FEWEST_CASES:
        share, before = distinct_share(lesson.cases.take(chosen)), bands[-1] if bands else None
        bands.append(_fit(lesson.design.take(chosen), lesson.outcomes[chosen], share, before))
    return bands


def _fit(design: CountDesign, y: Floats, share: float, before: CountBand | None) -> CountBand:
    """Fisher's scoring: of a quasi-likelihood for the rate, and then of the negative binomial's for the dispersion."""
    rate = before.rate if before else np.zeros(len(design.regressors))
    prior = _CARRIED * rate[None]
    for length in (0.5, 1, 1, 1) if before else (0.5, 0.5, 1, 1, 1, 1):
        mean = np.exp(design.log_rates(rate))
        weights = 1 / (np.sqrt(design.lumpiness) + 0.3 * mean)
        slopes = share * weights * np.minimum(y - mean, 30 * np.sqrt(mean / weights))
        step = newton_step(
            design.regressors, (share * weights * mean)[None], slopes[None], rate[None], prior, _PRECISION
        )
        rate = rate + length * _bounded(step[0] - rate, design.regressors)

    signs = np.vstack([design.signs, log_rates := design.log_rates(rate)])
    mean, dispersion = np.exp(log_rates), before.dispersion if before else np.zeros(len(signs))
    prior, (sold,) = _CARRIED * dispersion[None], np.nonzero(y)
    for _ in range(4 if before else 8):
        size = np.exp(-np.einsum("g,gn->n", dispersion, signs).clip(-_LOG_RANGE, _LOG_RANGE))
        slopes = np.log1p(mean / size) + (y - mean) / (size + mean)
        slopes[sold] -= digamma(y[sold] + size[sold]) - digamma(size[sold])
        slopes *= size
        curvatures = share * np.minimum(slopes**2, 9)
        step = newton_step(
            signs, curvatures[None], share * slopes[None], dispersion[None], prior, _DISPERSION_PRECISION
        )
        dispersion = dispersion + 0.7 * _bounded(step[0] - dispersion, signs)
    return CountBand(rate, dispersion, share * len(y))


def _bounded(step: Floats, columns: Floats) -> Floats:
    """A step that moves the typical case's log by at most 1."""
    return np.asarray(step / max(1.0, float(np.sqrt(np.mean(np.einsum("p,pn->n", step, columns) ** 2)))))


def forecast(counted: Counted, targets: Ints, pooled: Sequence[CountBand]) -> tuple[Floats, Floats, Floats]:
    """The rate and the dispersion (S, H) at the steps `targets`, and the evidence (S,): 0 where there is none."""
    ahead = future_cases(counted.span, targets)
    leads, design = (ahead.targets - ahead.origins).reshape(targets.shape), counted.design(ahead)
    if pooled:
        return *_predict(pooled, design, leads), np.full(len(targets), pooled[0].evidence)
    (rate, dispersion), evidence = np.ones((2, *targets.shape)), np.zeros(len(targets))
    for s in range(len(targets)):
        alone = Counted(counted.values[s : s + 1], Span._make(each[s : s + 1] for each in counted.span), counted.shape)
        cases, bands = alone.past(int(leads[s].max()), np.array([_OWN_CASES]), np.zeros(1, int))
        if len(bands) and (fitted := fit_count_bands(alone.lesson(cases, bands, alone.design(cases)))):
            mine = design.take(slice(s * len(leads[s]), (s + 1) * len(leads[s])))
            (rate[s], dispersion[s]), evidence[s] = _predict(fitted, mine, leads[s]), fitted[0].evidence
    return rate, dispersion, evidence


def _predict(bands: Sequence[CountBand], design: CountDesign, leads: Ints) -> tuple[Floats, Floats]:
    logs = np.zeros((2, leads.size))
    for band, shares in zip(bands, band_shares(leads.ravel(), len(bands)), strict=True):
        if shares.any():
            log_rates = design.log_rates(band.rate)
            log_dispersions = np.einsum("g,gn->n", band.dispersion[:-1], design.signs) + band.dispersion[-1] * log_rates
            logs += shares * np.array([log_rates, log_dispersions.clip(-_LOG_RANGE, _LOG_RANGE)])
    rate, dispersion = np.exp(logs).reshape(2, *leads.shape)
    return rate, dispersion
