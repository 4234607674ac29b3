"""The adjusted series as the forecasters read them: without wild values, jumps and a steady drift."""

from typing import NamedTuple

import numpy as np

from posterity.models.auto.adjusting.departures import Departures, age_unit, chance_of_lasting
from posterity.models.auto.adjusting.drift import Drift, drift_of
from posterity.models.auto.cohort import Adjusted, Cohort
from posterity.models.auto.direct import counts, quantiles
from posterity.models.auto.direct.cases import Span
from posterity.models.auto.direct.regressors import regressors_of
from posterity.models.auto.observations import Observations
from posterity.runtime.compiled import Floats, Ints
from posterity.runtime.gapped import ends_of, range_of

_NEGLIGIBLE = 0.02  # a chance of passing, in the long run
_SLIP = 30.0  # times the record


class Readings(NamedTuple):
    """N ways to read the adjusted histories of a cohort's series. The first are one of each."""

    series: Ints  # (N,)
    values: Floats  # (N, G), without what was set aside
    jumps: Floats  # (N, G)
    levelled: Floats  # (N, G): the values without those jumps
    targets: Ints  # (N, H)
    last_shock: Ints  # (N,)
    phases: Ints  # (N,)
    effect: Floats | None  # (N, G): what the added terms make of a value of 1
    drift: Drift  # which has been taken out of both
    has_week: bool

    def take(self, chosen: Ints) -> Readings:
        if len(chosen) == len(self.series):
            return self
        own = (None if each is None else each[chosen] for each in self[:-2])
        return Readings._make([*own, Drift._make(each[chosen] for each in self.drift), self.has_week])

    def span(self, cohort: Cohort) -> Span:
        (short, long), ends = cohort.shape.cycles, ends_of(self.levelled)
        window = len(self.levelled.T) if cohort.shape.day > 1 else max(8 * long, 200, 200 * short)
        return Span(np.maximum(np.isnan(self.levelled).argmin(axis=1), ends - window), ends)

    def scaled(self, cohort: Cohort, usual_change: float | None) -> quantiles.Scaled:
        regressors = regressors_of(cohort.shape, self.has_week, self.effect is not None)
        rooted, lag = cohort.floored[self.series], cohort.shape.day
        return quantiles.Scaled.of(
            self.levelled, self.effect, rooted, self.span(cohort), self.phases, regressors, lag, usual_change
        )

    def counted(self, cohort: Cohort) -> counts.Counted:
        return counts.Counted(self.levelled, self.span(cohort), cohort.shape)


def readings_of(
    cohort: Cohort, adjusted: Adjusted, found: Departures, observed: Observations, targets: Ints
) -> tuple[Readings, Floats]:
    """The series as the forecasters read them, and each reading's chance (N, H).

    One with a surprising end is read twice: first as if the end had set a new level, and after all the others as if
    it will pass.
    """
    values, count = adjusted.values, len(targets)
    steps, jumps, last_shock = np.arange(values.shape[1]), np.zeros(values.shape), np.full(count, -1)
    series, weights = np.arange(count), np.ones(targets.shape)
    if not cohort.counts:
        values, jumps = np.where(found.aside, np.nan, values), found.jumps
        last_shock = np.where(found.aside | (jumps != 0), steps, -1).max(axis=1)
    if found.chance.any():
        doubtful, passing = _chances_of_passing(found, adjusted.values, targets, age_unit(cohort.shape.day))
        moves = np.zeros(values.shape)
        moves[series, found.start] = found.size * found.chance**3
        before = np.where(steps < found.start[doubtful, None], values[doubtful], np.nan)
        weights[doubtful] -= passing
        values, weights = np.vstack([found.levelled(values, moves), before]), np.vstack([weights, passing])
        series = np.append(series, doubtful)
        jumps = jumps[series]
    levelled = values if cohort.counts else found.take(series).levelled(values, jumps)
    if len(jumpy := np.flatnonzero(found.is_jumpy)):  # the direct forecaster learns from shocks that come often
        levelled[jumpy] = np.where(found.take(jumpy).brief, np.nan, adjusted.values[jumpy])
    drift = drift_of(
        levelled,
        cohort.seen if cohort.seen.seasons else cohort.seen._replace(family=cohort.shape.family),
        cohort.floored[series],
    )
    if not cohort.counts:
        values, levelled = drift.removed(values), drift.removed(levelled)
    effect = None
    if cohort.effects and adjusted.effects is not None and cohort.shape.day > 1 and cohort.effects.basis.terms.names:
        effect = cohort.effects.shifted(np.ones(adjusted.values.shape), adjusted.effects)[series]
    has_week = observed.day == cohort.shape.day
    own = targets[series], last_shock[series], observed.first[series]
    return Readings(series, values, jumps, levelled, *own, effect, drift, has_week), weights


def _chances_of_passing(found: Departures, values: Floats, targets: Ints, unit: int) -> tuple[Ints, Floats]:
    """The series whose surprising ends may well pass, and the chance (N, H) that they have by each step."""
    (some,) = np.nonzero(found.chance)
    ends, sizes, is_before = (
        ends_of(values[some]),
        abs(values[some]),
        np.arange(values.shape[1]) < found.start[some, None],
    )
    ages, chances, for_good = (
        (ends - found.start[some])[:, None],
        found.chance[some, None],
        found.for_good[some, None],
    )
    # One or two values that are many times the record are more likely a slip than a new level.
    end, record = (range_of(np.where(part, sizes, np.nan))[1][:, None] for part in (~is_before, is_before))
    plausible = np.where(ages > 2, 1, 1 / (1 + np.minimum(end / (_SLIP * record + 1e-300), 1e50) ** 3))
    leads = np.hstack([np.full(ages.shape, np.inf), targets[some] - ends[:, None] + 1]) / unit
    passing = chances * (1 - plausible * chance_of_lasting(ages / unit, leads, for_good))
    kept = passing[:, 0] > _NEGLIGIBLE
    return some[kept], (passing * np.minimum(passing[:, :1] / _NEGLIGIBLE - 1, 1))[kept, 1:]
