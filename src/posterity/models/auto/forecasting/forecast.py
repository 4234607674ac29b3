"""A cohort's forecast: the two forecasters averaged, and then all that was taken out of the series put back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtr

from posterity.distributions.counts import NegativeBinomial
from posterity.distributions.quantiles import LARGEST
from posterity.distributions.tabulated import LEVELS, MEDIAN, Tabulated
from posterity.models.auto.adjusting.departures import Departures
from posterity.models.auto.adjusting.zeros import chance_of_closure
from posterity.models.auto.cohort import Cohort
from posterity.models.auto.forecasting.averaging import Lessons, averaged_counts, averaged_quantiles
from posterity.models.auto.forecasting.dependence import dependences
from posterity.models.auto.forecasting.readings import Readings, readings_of
from posterity.models.auto.forecasting.restoring import Known, with_drift
from posterity.models.auto.observations import Observations
from posterity.models.auto.structural.predictive import Predictive
from posterity.runtime.compiled import Floats, Ints, kernel
from posterity.runtime.gapped import ends_of, padded, range_of

_CELLS = 500  # of the table of normal scores
_FACTORS = 6  # of the errors that steps share, which paths draw; any others count as each step's own
_BEYOND_RECORD = 0.25  # of the distance by which a bound passes every value so far is kept
_RUNAWAY = 3.0  # times the record
_RECORD_VALUES = 300  # from which that begins to hold


@dataclass(frozen=True)
class Forecast:
    """Of S series at H steps."""

    cohort: Cohort
    distribution: Tabulated | NegativeBinomial
    readings: Readings
    common: Floats  # (S, H, m): how each step's normal score loads on errors that all steps share, as of an effect

    def paths(
        self, dependences: list[Predictive], count: int, generators: Sequence[np.random.Generator]
    ) -> Iterator[tuple[int, Floats]]:
        """Each series' draws (count, H). The steps depend on each other as the structural forecaster's errors do."""
        for each in dependences:
            for place, s in enumerate(each.series.tolist()):
                scores = _normal_scores(each.errors(place, count, generators[s]), each.weights.df[place])
                if self.common[s].any():
                    factors = _main_factors(self.common[s])
                    scores *= np.sqrt(np.maximum(1 - np.vecdot(factors, factors), 0))
                    scores += generators[s].standard_normal((count, _FACTORS)) @ factors.T
                yield s, self.distribution.draws(s, scores, generators[s])

    def dependences(self) -> list[Predictive]:
        """What its paths are drawn by."""
        return list(dependences(self.cohort, self.readings.take(np.arange(len(self.common)))))


def forecast(cohort: Cohort, observed: Observations, horizon: int, lessons: Lessons) -> Forecast:
    observed = cohort.recent(observed)
    adjusted, targets = cohort.adjust(observed), observed.targets(horizon)
    found = cohort.departures(adjusted.values, observed)
    readings, weights = readings_of(cohort, adjusted, found, observed, targets)
    known = Known.of(cohort, adjusted, observed, targets)
    if cohort.counts:
        rate, variance, common = known.moments(*averaged_counts(cohort, readings, lessons))
        rate = np.maximum(rate, 1e-9)
        dispersion = np.clip((variance - rate) / rate**2, 1e-6, 1e4)
        return Forecast(cohort, NegativeBinomial(rate, dispersion, cohort.unit), readings, common)

    table = with_drift(_slowed(averaged_quantiles(cohort, readings, lessons), readings, cohort), readings)
    wild, wild_table, chances = _wild(found, adjusted.values, table)
    weights *= 1 - np.bincount(wild, chances[:, 0], len(targets))[readings.series, None]
    series, table, weights = (
        np.append(readings.series, wild),
        np.vstack([table, wild_table]),
        np.vstack([weights, chances]),
    )
    fleeting = np.arange(len(series)) >= len(readings.series)
    table, common = known.quantiles(table, series)
    table = _within_record(table, observed.values / cohort.unit[:, None], series)
    with np.errstate(over="ignore"):
        table = np.clip(table * cohort.unit[series, None, None], -LARGEST, LARGEST)

    if len(shut := np.flatnonzero(adjusted.closed.any(axis=1))):
        chances, is_known = np.zeros(targets.shape), ~np.isnan(observed.values)
        for s in shut.tolist():
            chances[s] = chance_of_closure(adjusted.closed[s], is_known[s], targets[s], cohort.shape).chances
        weights, table = (
            np.vstack([weights * (1 - chances[series]), chances[shut]]),
            np.vstack([table, 0 * table[shut]]),
        )
        series, fleeting = np.append(series, shut), np.append(fleeting, shut < 0)
    order = np.argsort(series, kind="stable") if len(series) > len(targets) else slice(None)
    mixture = Tabulated(
        np.ascontiguousarray(table[order]), weights[order], series[order], fleeting[order], cohort.lower, cohort.whole
    )
    return Forecast(cohort, mixture, readings, common)


def _wild(found: Departures, values: Floats, table: Floats) -> tuple[Ints, Floats, Floats]:
    """The series, tables and chances of wild values, high and low apart. They come as often as they have, and as large.

    The largest may be a slip, and counts for less.
    """
    series, _, moves = found.wild(values)
    order = np.lexsort((abs(moves), kinds := 2 * series + (moves > 0)))
    kinds, starts, counts = np.unique(kinds[order], return_index=True, return_counts=True)
    sizes, series, last = abs(moves[order]), kinds // 2, starts + counts - 1
    usual = np.maximum(abs(table[series, 0, MEDIAN]), 4 * (table[series, 0, -4] - table[series, 0, 3]))
    sizes[last] = np.minimum(sizes[last], np.where(counts > 1, 3 * sizes[last - 1], usual))
    signs = (kinds % 2 * 2 - 1)[:, None]
    places = np.clip((0.5 + signs * (LEVELS - 0.5)) * counts[:, None] - 0.5, 0, counts[:, None] - 1) + starts[:, None]
    spreads = signs * np.interp(places, np.arange(len(sizes)), sizes) if len(sizes) else places
    chances = (counts - 0.5 / counts) / (np.count_nonzero(~np.isnan(values[series]), axis=1) + 10)
    return series, table[series] + spreads[:, None], np.repeat(chances[:, None], table.shape[1], axis=1)


def _slowed(table: Floats, readings: Readings, cohort: Cohort) -> Floats:
    """Growth that is not exact does not go on: past a few times the record, a quantile rises only as its log."""
    sizes = abs(readings.values)
    record, steps = range_of(sizes)[1], np.arange(sizes.shape[1]) - ends_of(sizes)[:, None]
    earlier, lately = (range_of(np.where(steps < -back, sizes, np.nan))[1] for back in (5, 1))
    limits = _RUNAWAY * record * np.fmin(lately / (earlier + 1e-30), 5) ** 2  # more, if the record is rising fast
    if len(
        some := np.flatnonzero(
            (table[..., -1].max(axis=1, initial=0) > limits)
            & (limits > 0)
            & cohort.allowed[readings.series].all(axis=1)
        )
    ):
        own, limit = table[some], limits[some, None, None]
        table[some] = np.minimum(own, limit * (1 + np.log(np.maximum(own / limit, 1))))
    return table


def _within_record(table: Floats, values: Floats, series: Ints) -> Floats:
    """Hundreds of `values` (S, G) show a series' limits, so a bound seldom lies far outside them.

    That holds for a record that the median is far from, and for one that both halves of the history ran into.
    """
    count = np.count_nonzero(~np.isnan(values), axis=1)
    if not len(some := np.flatnonzero(count[series] > _RECORD_VALUES)):
        return table
    early = np.arange(values.shape[1]) < (ends_of(values) - count // 2)[:, None]
    halves = np.array([range_of(np.where(half, values, np.nan)) for half in (early, ~early)])[
        ..., series[some], None, None
    ]
    own, (low, high) = table[some], (np.fmin(*halves[:, 0]), np.fmax(*halves[:, 1]))
    median, span = own[..., MEDIAN, None], high - low + 1e-300
    trust = np.minimum(count[series[some]] / _RECORD_VALUES - 1, 1)[:, None, None] * (1 - _BEYOND_RECORD)
    for sign, record, ends in ((-1, low, halves[:, 0]), (1, high, halves[:, 1])):
        room, held = sign * (record - median) / span, np.nan_to_num(2 - abs(ends[0] - ends[1]) / span / 0.03)
        belief = np.maximum(4 * room - 0.6, np.minimum(held, 1 + 20 * room)).clip(0, 1)
        own = own - trust * belief * sign * np.maximum(sign * (own - np.where(room > 0, record, median)), 0)
    table[some] = own
    return table


def _main_factors(loadings: Floats) -> Floats:
    """(H, _FACTORS): the principal axes, whose draws do not depend on the columns that only other series have."""
    axes, lengths, _ = np.linalg.svd(loadings, full_matrices=False)
    axes *= lengths * np.sign(np.arange(1.0, len(axes) + 1) @ axes)
    return np.nan_to_num(padded(axes, _FACTORS))


def _normal_scores(t: Floats, df: float) -> Floats:
    """By a table that is even in |t| / (4 + |t|), as the exact way is slow."""
    grid, t = np.linspace(0, 1, _CELLS + 1)[:-1], np.ascontiguousarray(t)
    _look_up(-ndtri(np.maximum(stdtr(df, -4 * grid / (1 - grid)), 1e-15)), t.reshape(-1))
    return t


@kernel
def _look_up(table: Floats, t: Floats) -> None:
    for i in range(len(t)):
        place = _CELLS * abs(t[i]) / (4 + abs(t[i]))
        cell = int(place) if place < _CELLS - 2 else _CELLS - 2
        t[i] = np.copysign(table[cell] + (place - cell) * (table[cell + 1] - table[cell]), t[i])
