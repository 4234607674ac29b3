"""How the structural and the direct forecasts are averaged.

The direct one counts for more the more cases it has learned from, and then the narrower it is beside the other. Where
it has all the weight, as for intraday data and for panels of counts, the structural one is not made.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posterity.distributions.tabulated import LEVELS, MEDIAN
from posterity.models.auto.cohort import Cohort
from posterity.models.auto.direct import counts, quantiles
from posterity.models.auto.forecasting.readings import Readings
from posterity.models.auto.structural.candidates import candidates_of
from posterity.models.auto.structural.history import History
from posterity.models.auto.structural.predictive import predictives
from posterity.runtime.compiled import Floats
from posterity.runtime.gapped import ends_of, range_of

_HALF_EVIDENCE = 120.0  # the independent cases at which the direct forecast has half of its greatest weight
_YOUNG = 4  # values, up to about which the direct forecast has all the weight in a panel
_FEW = 20  # values, under which a forecast from the panel is widened
_COUNT_EVIDENCE = 500.0
_HOURLY = (42, 63), (0.55, 1)  # days, and the direct forecast's greatest weight in so many of hours
_INTRADAY = (2, 100), (3.5, 500)  # the days and the values from which it counts, and from which it alone does


class _Blend(NamedTuple):
    """How the two forecasts of data that is not intraday are averaged."""

    weight: float  # the direct one's greatest, before their widths are compared
    keenness: float  # the power of the ratio of those widths, by which the odds are multiplied


_DAILY, _COARSER = _Blend(0.7, 0), _Blend(0.36, 2)


class Lessons(NamedTuple):
    """What the forecasters have learned from a cohort's panel."""

    bands: Sequence[quantiles.Band] = ()
    count_bands: Sequence[counts.CountBand] = ()
    usual_change: float | None = None  # of a series, over its size
    candidates: tuple[int, ...] = ()  # the structural ones that its series favour, if those are enough
    is_small: bool = True  # whether the panel has so few series that each has coefficients of its own


def averaged_quantiles(cohort: Cohort, readings: Readings, lessons: Lessons) -> Floats:
    """(N, H, K): the weighted mean of the two forecasters' quantiles."""
    shape, count = cohort.shape, np.count_nonzero(~np.isnan(readings.values), axis=1)
    own = shape.day > 1 or (shape.family == "daily" and lessons.is_small)
    blend = _DAILY if shape.family == "daily" else _COARSER
    if not shape.is_direct or not (own or lessons.bands):
        return _structural(cohort, readings)
    table, evidence = quantiles.forecast(
        readings.scaled(cohort, lessons.usual_change), readings.targets, lessons.bands, own
    )
    if shape.day > 1:
        first, last = (max(days * shape.day, values) for days, values in _INTRADAY)
        weights = np.clip((count[:, None] - first) / (last - first), 0.3 * bool(lessons.bands), 1) * (evidence > 0)
        if shape.day <= 24:  # a few weeks of hours are cheap to filter, and few enough for the filter to add to them
            weights *= np.interp(count / shape.day, *_HOURLY)[:, None]
    else:
        leads = readings.targets - ends_of(readings.values)[:, None] + 1
        evidence = evidence / (1 + np.maximum(leads, 1) / 4)  # as the errors of nearby origins overlap
        weights = blend.weight * evidence / (evidence + _HALF_EVIDENCE)
    if lessons.bands:  # a handful of values says less than the panel does
        weights += (1 - weights) * (evidence > 0) * np.clip(_YOUNG / count[:, None] - 0.25, 0, 1)
        weights[count < 3] = 1
    if len(both := np.flatnonzero((weights < 1).any(axis=1))):
        structural = _structural(
            cohort, readings.take(both), lessons.candidates if cohort.seen.family == shape.family else ()
        )
        direct, weights = table[both], weights[both]
        odds = weights * (_widths(structural) / _widths(direct)).clip(1e-6, 1e6) ** blend.keenness
        weights = (odds / (odds + 1 - weights))[..., None]
        direct -= structural
        direct *= weights
        table[both] = np.add(direct, structural, out=direct)
    if lessons.bands and len(young := np.flatnonzero((count < _FEW) | cohort.borrows_unseen)):
        # Its few values hardly show its noise, nor how far its season is from the one that it borrows.
        widening = np.sqrt(1 + 2 * np.maximum(1 / count[young] - 1 / _FEW, 0) + 0.9 * cohort.borrows_unseen)
        median = table[young, :, MEDIAN, None]
        table[young] = median + (table[young] - median) * widening[:, None, None]
    return table


def _widths(table: Floats) -> Floats:
    """(N, H): of the 80% intervals up to each step."""
    return np.cumsum(table[..., MEDIAN + 2] - table[..., MEDIAN - 2], axis=1) + 1e-12


def _structural(cohort: Cohort, readings: Readings, chosen: tuple[int, ...] = ()) -> Floats:
    """(N, H, K), from all the candidates or from those `chosen`."""
    history, unit = History.of(readings.values, cohort.allowed[readings.series], readings.jumps != 0)
    table = np.empty((*readings.targets.shape, len(LEVELS)))
    for each in predictives(candidates_of(cohort.seen, chosen), history, readings.targets, readings.last_shock):
        table[each.series] = each.quantiles(LEVELS) * unit[each.series, None, None]
    return table


def averaged_counts(cohort: Cohort, readings: Readings, lessons: Lessons) -> tuple[Floats, Floats]:
    """(S, H): the weighted means of the two forecasters' means, and of their variances."""
    (rate, dispersion), evidence = np.ones((2, *readings.targets.shape)), np.zeros(len(readings.series))
    if cohort.shape.is_direct:
        rate, dispersion, evidence = counts.forecast(readings.counted(cohort), readings.targets, lessons.count_bands)
    weights = np.minimum(1.25 * evidence / (evidence + _COUNT_EVIDENCE), 1)
    weights[(evidence > 0) & (np.count_nonzero(~np.isnan(readings.values), axis=1) < 3)] = 1
    moments = np.array([rate, rate + dispersion * rate**2]) * weights[:, None]
    if len(both := np.flatnonzero(weights < 1)):
        some = readings.take(both)
        history, unit = History.of(some.values, cohort.allowed[both], some.jumps != 0)
        for each in predictives(cohort.candidates, history, some.targets, some.last_shock, moments=True):
            mean, deviation = each.location[:, 0] * unit[each.series, None], each.scale[:, 0] * unit[each.series, None]
            # A rate cannot be 0 or less, and one that has never shown is about as small as the doubt about it.
            mean = np.maximum(mean, np.where(range_of(some.values[each.series])[1] > 0, 0.1, 1)[:, None] * deviation)
            moments[:, both[each.series]] += (1 - weights[both[each.series], None]) * np.array(
                [mean, np.maximum(deviation**2, mean)]
            )
    return moments[0], moments[1]
