"""Putting back into a forecast what was taken out of its series, with the doubt about each thing."""

from dataclasses import dataclass

import numpy as np

from posterity.distributions.quantiles import t_quantile
from posterity.distributions.tabulated import LEVELS, MEDIAN, SCORES
from posterity.models.auto.cohort import Adjusted, Cohort
from posterity.models.auto.forecasting.readings import Readings
from posterity.models.auto.observations import Observations
from posterity.runtime.compiled import Floats, Ints
from posterity.runtime.gapped import ends_of

_DOUBT_SCORES = t_quantile(12.0, LEVELS)  # of an effect's error


def with_drift(table: Floats, readings: Readings) -> Floats:
    """The readings' quantiles (N, H, K) after their drift."""
    if not readings.drift.doubt.any():
        return table
    drift, leads = readings.drift, (readings.targets - ends_of(readings.values)[:, None] + 1)[..., None]
    more = drift.added(table[..., MEDIAN, None], leads * (1 + drift.doubt[:, None, None] * _DOUBT_SCORES))
    return _widened(drift.added(table, leads), more - more[..., MEDIAN, None])


@dataclass(frozen=True)
class Known:
    """What is known in advance of the H steps of S series, and how surely."""

    cohort: Cohort
    lifts: list[Floats]  # (2, S, H) each: a recurring effect and its deviation
    effects: Floats | None  # (S, 3, H)
    doubt: Floats | None  # (S, 3, H, q): a root of their covariance
    factor: Floats | None  # (S, H): of the shared seasons
    factor_doubt: Floats  # (S, H, m): a root of the covariance of the log of that, and of the level

    @classmethod
    def of(cls, cohort: Cohort, adjusted: Adjusted, observed: Observations, targets: Ints) -> Known:
        def ahead(values: Floats) -> Floats:
            return np.take_along_axis(values, targets[:, *[None] * (values.ndim - 2)], axis=-1)

        lifts = [np.array(list(map(ahead, each))) for each in adjusted.lifts]
        effects = None if adjusted.effects is None else ahead(adjusted.effects)
        cycle = max([1, *(int(each.period) for each in cohort.candidates.moving if each.period % 1 == 0)])
        doubt = cohort.effects.doubt(observed, targets, cycle) if cohort.effects else None
        logs = list(map(ahead, adjusted.seasons))
        # A series that has had a whole cycle makes up for a wrong loading by its own season.
        doubts = [
            (each.deviation / np.maximum(each.loading, 0.1) * (each.season not in cohort.seen.seasons))[:, None] * log
            for each, log in zip(cohort.shared, logs, strict=True)
        ]
        doubts.append(np.broadcast_to(cohort.level_doubt[:, None], targets.shape))
        return cls(cohort, lifts, effects, doubt, np.exp(sum(logs)) if logs else None, np.stack(doubts, axis=-1))

    def quantiles(self, table: Floats, series: Ints) -> tuple[Floats, Floats]:
        """The `table` (N, H, K) of these series' adjusted values as one of their own, and `Forecast.common`."""
        cohort, count, common = self.cohort, len(self.factor_doubt), []
        for recurring, lift in reversed(list(zip(cohort.recurring, self.lifts, strict=True))):
            (effect, deviation), median = lift[:, series, :, None], table[..., MEDIAN, None]
            scale = recurring.scales(median[..., 0], series)[..., None]
            gain = np.where(recurring.grows[series, None, None], np.clip(1 + effect, 0.1, 3), 1)
            table = _widened(median + effect * scale + gain * (table - median), deviation * scale * _DOUBT_SCORES)
        if cohort.effects and self.effects is not None and self.doubt is not None:
            effects, deviation = self.effects[series, ..., None], np.linalg.norm(self.doubt, axis=-1)
            moved = cohort.effects.shifted(
                table[..., MEDIAN, None], effects + deviation[series, ..., None] * _DOUBT_SCORES, series
            )
            table = _widened(cohort.effects.shifted(table, effects, series), moved - moved[..., MEDIAN, None])
            best = np.arange(count), cohort.effects.weights.argmax(axis=1)
            common.append((self.doubt[best], _quartile_range(moved[:count])))
        if self.factor_doubt.any():
            more = table[..., MEDIAN, None] * np.expm1(
                np.linalg.norm(self.factor_doubt, axis=-1)[series, :, None] * SCORES
            )
            table = _widened(table, np.sign(SCORES) * abs(more))
            common.append((self.factor_doubt, _quartile_range(more[:count])))
        loadings = _loadings(common, _quartile_range(table[:count]))
        return table if self.factor is None else table * self.factor[series, :, None], loadings

    def moments(self, rate: Floats, variance: Floats) -> tuple[Floats, Floats, Floats]:
        """The same for the mean and the variance (S, H) of counts."""
        cohort, excess, doubts = self.cohort, np.maximum(variance - rate, 0), [self.factor_doubt]
        for recurring, lift in reversed(list(zip(cohort.recurring, self.lifts, strict=True))):
            effect, deviation = lift * recurring.cushion[:, None]
            lifted = np.maximum(rate + effect, 0.02 * rate)
            rate, excess = lifted, excess * np.minimum(lifted / rate, 1) ** 2 + deviation**2
        factor = np.ones(rate.shape) if self.factor is None else self.factor
        if self.effects is not None and self.doubt is not None:
            factor, doubts = factor * np.exp(self.effects[:, 2].clip(-20, 5)), [*doubts, self.doubt[:, 2]]
        doubt = np.concatenate(doubts, axis=-1)
        rate, more = rate * factor, np.expm1(np.vecdot(doubt, doubt)) * (rate * factor) ** 2
        variance = rate + excess * factor**2 + more
        return rate, variance, _loadings([(doubt, np.sqrt(more))], np.sqrt(variance))


def _widened(table: Floats, more: Floats) -> Floats:
    """With an independent error, whose quantiles are `more`."""
    median = table[..., MEDIAN, None]
    return np.asarray(median + np.sign(SCORES) * np.hypot(table - median, more))


def _quartile_range(table: Floats) -> Floats:
    return np.asarray(abs(table[..., MEDIAN + 1] - table[..., MEDIAN - 1]))


def _loadings(errors: list[tuple[Floats, Floats]], width: Floats) -> Floats:
    """Each of the `errors` is a root (S, H, m), and the width (S, H) that it adds to the whole `width`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        scaled = [root * (own / width / np.linalg.norm(root, axis=-1))[..., None] for root, own in errors]
    loadings = np.concatenate([np.zeros((*width.shape, 0)), *scaled], axis=-1)
    return np.where(np.isfinite(loadings), loadings, 0)
