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
from posterity.models.auto.structural.history import History
from posterity.models.auto.structural.predictive import predictives
from posterity.runtime.compiled import Floats
from posterity.runtime.gapped import ends_of, range_of

_MOST_WEIGHT = {"daily": 0.6}  # of the direct forecast, before the widths are compared; else _USUAL_WEIGHT
_USUAL_WEIGHT = 0.45
_HALF_EVIDENCE = 100.0  # the independent cases at which it has half of that
_COUNT_EVIDENCE = 500.0
_INTRADAY = (2, 100), (3.5, 500)  # the days and the values from which it counts, and from which it alone does


class Lessons(NamedTuple):
    """What the direct forecaster has learned from a cohort's panel."""

    bands: Sequence[quantiles.Band] = ()
    count_bands: Sequence[counts.CountBand] = ()
    usual_change: float | None = None  # of a series, over its size
    is_small: bool = True  # whether the panel has so few series that each has coefficients of its own


def averaged_quantiles(cohort: Cohort, readings: Readings, lessons: Lessons) -> Floats:
    """(N, H, K): the weighted mean of the two forecasters' quantiles."""
    shape, count = cohort.shape, np.count_nonzero(~np.isnan(readings.values), axis=1)
    own = shape.day > 1 or (shape.family == "daily" and lessons.is_small)
    if not shape.is_direct or not (own or lessons.bands):
        return _structural(cohort, readings)
    table, evidence = quantiles.forecast(
        readings.scaled(cohort, lessons.usual_change), readings.targets, lessons.bands, own
    )
    if shape.day > 1:
        first, last = (max(days * shape.day, values) for days, values in _INTRADAY)
        weights = np.clip((count[:, None] - first) / (last - first), 0.3 * bool(lessons.bands), 1) * (evidence > 0)
    else:
        leads = readings.targets - ends_of(readings.values)[:, None] + 1
        evidence = evidence / (1 + np.maximum(leads, 1) / 4)  # as the errors of nearby origins overlap
        weights = _MOST_WEIGHT.get(shape.family, _USUAL_WEIGHT) * evidence / (evidence + _HALF_EVIDENCE)
    if lessons.bands:  # a handful of values says less than the panel does
        weights = np.where(count[:, None] < 3, 1, weights)
        table = table[..., MEDIAN, None] + (table - table[..., MEDIAN, None]) * np.sqrt(1 + 2 / count**2)[:, None, None]
    if len(both := np.flatnonzero((weights < 1).any(axis=1))):
        structural, direct, weights = _structural(cohort, readings.take(both)), table[both], weights[both]
        odds = weights * (_widths(structural) / _widths(direct)).clip(1e-6, 1e6) ** 2
        weights = (odds / (odds + 1 - weights))[..., None]
        table[both] = np.where(weights > 0, weights * direct, 0) + (1 - weights) * structural
    return table


def _widths(table: Floats) -> Floats:
    """(N, H): of the 80% intervals up to each step."""
    return np.cumsum(table[..., MEDIAN + 2] - table[..., MEDIAN - 2], axis=1) + 1e-12


def _structural(cohort: Cohort, readings: Readings) -> Floats:
    history, unit = History.of(readings.values, cohort.allowed[readings.series], readings.jumps != 0)
    table = np.empty((*readings.targets.shape, len(LEVELS)))
    for each in predictives(cohort.candidates, history, readings.targets, readings.last_shock):
        table[each.series] = each.marginals().quantile(LEVELS) * unit[each.series, None, None]
    # The exponential of a t is so wild in its last thousandth that it would swamp what lies between the levels.
    for level in (-2, -1):
        table[..., level] = np.minimum(
            table[..., level], 4 * table[..., level - 1] - 3 * table[..., MEDIAN] + 0.1 * unit[:, None]
        )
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
