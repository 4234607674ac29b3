"""The fit of series that share their candidates, and so go through the filter together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from posterity.models.auto.candidates import Candidates
from posterity.models.auto.cleaning import shocks
from posterity.models.auto.effects import UNSHRUNK, Effects, fit_effects
from posterity.models.auto.history import POWERS, History, from_z
from posterity.models.auto.predictive import Predictive, passes, pool
from posterity.models.auto.weighing import Weights, measure, weigh
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import ends_of, mean_of, on_grid, range_of


class Observations(NamedTuple):
    """S series by the T rows of their block, past and future."""

    values: Floats  # (S, T), NaN wherever a column is
    columns: Floats  # (S, p, T)
    lengths: Ints  # (S,) of the histories
    places: Ints | None  # (S, T): each row's step on the grid; None where that is the row's own number

    def take(self, series: Ints) -> "Observations":
        places = None if self.places is None else self.places[series]
        return Observations(self.values[series], self.columns[series], self.lengths[series], places)

    @property
    def steps(self) -> Ints:
        """(S, T): the places, written out."""
        count, rows = self.values.shape
        return np.broadcast_to(np.arange(rows), (count, rows)) if self.places is None else self.places

    def gridded(self, values: Floats) -> Floats:
        """(S, G): `values` (S, T) at their places."""
        return values if self.places is None else on_grid(values, self.places, ~np.isnan(self.values))


@dataclass(frozen=True)
class Cohort:
    """The posteriors of S series. It holds no data: `Observations` bring that."""

    candidates: Candidates
    unit: Floats  # (S,): the mean size of each series
    allowed: Bools  # (S, 3): its powers
    shocked: tuple[Ints, ...]  # the series and the steps that were set aside
    jumps: tuple[Ints, ...]  # and those where the level starts afresh
    effects: Effects  # of the added columns, and then of the fixed seasons'
    weights: Weights
    ready: Floats  # (S, 2, 3, any): the first steps of `forecast`, which spare most forecasts a second pass

    def history(self, rows: Observations) -> tuple[Observations, History]:
        """The rows with the fixed seasons' columns, and the history that was fitted."""
        rows, history = _history(self.candidates, rows, self.unit, self.allowed)
        history.values[self.shocked], history.jumps[self.jumps] = np.nan, True
        return rows, history

    def predictives(self, rows: Observations, horizon: int) -> Iterator[Predictive]:
        """The forecasts, a few series at a time."""
        rows, history = self.history(rows)
        ahead = rows.lengths[:, None] + np.arange(horizon)
        future = np.take_along_axis(rows.columns, ahead[:, None], axis=2)
        for each in passes(self.candidates, history, self.effects, np.take_along_axis(rows.steps, ahead, axis=1)):
            yield pool(each, self.weights.take(each.series), future[each.series])

    def forecast(self, rows: Observations, horizon: int) -> Floats:
        """(S, 2, 3, horizon): the location and the scale under each power."""
        if horizon <= self.ready.shape[-1] and rows.places is None:
            return self.ready[..., :horizon]
        marginals = np.empty((*self.ready.shape[:-1], horizon))
        for predictive in self.predictives(rows, horizon):
            marginals[predictive.source.series] = predictive.marginals
        return marginals


def fit_cohort(candidates: Candidates, rows: Observations, allowed: Bools, groups: Ints, horizon: int) -> Cohort:
    """Set shocks aside, estimate the effects, and weigh the candidates on what is left of the latest values.

    `groups` (p,) says which added columns shrink together, and `horizon` how far a forecast is expected to reach.
    """
    largest = np.maximum(range_of(abs(rows.values))[1], 1e-300)
    unit = mean_of(abs(rows.values) / largest[:, None]) * largest
    unit[unit == 0] = 1
    rows, history = _history(candidates, rows, unit, allowed)
    wild, history, effects = _clean_and_regress(candidates, history, groups)

    # Errors look smaller than they are where coefficients were chosen to make them so.
    count = (~np.isnan(history.values)).sum(axis=1)
    low, high = range_of(np.where(np.isnan(history.values[:, None]), np.nan, history.columns[:, : len(groups)]))
    free = ((high > low) & (groups == UNSHRUNK)).sum(axis=1)
    optimism = np.sqrt(count / np.maximum(count - free, count / 4))
    last_shock = np.where(wild | history.jumps, np.arange(wild.shape[1]), -1).max(axis=1)
    plain = not rows.columns.size and rows.places is None  # so the forecast needs nothing from the future's rows
    reach = max(horizon, int(candidates.family.reach * candidates.pace)) if plain else 0
    order, weighed, ready = [], [], np.empty((len(history), 2, len(POWERS), reach))
    for each in passes(candidates, history, effects, rows.lengths[:, None] + np.arange(reach)):
        errors = measure(each.history, each.ends, each.predictions, candidates.span_rates)
        weights = weigh(candidates.family, errors, each.history, last_shock[each.series] >= each.starts)
        weighed.append(weights._replace(sigma=weights.sigma * optimism[each.series, None, None]))
        order.append(each.series)
        if reach:
            ready[each.series] = pool(each, weighed[-1], np.empty((len(each.series), 0, reach))).marginals
    weights = Weights(*map(np.concatenate, zip(*weighed, strict=True))).take(np.argsort(np.concatenate(order)))
    return Cohort(candidates, unit, allowed, np.nonzero(wild), np.nonzero(history.jumps), effects, weights, ready)


def slopes_of(cohort: Cohort, rows: Observations) -> Floats:
    """(S, 3, p): the change in y for a unit of z, averaged over the history. For a dummy, it is from off to on."""
    size = rows.columns.shape[1]
    _, history = cohort.history(rows)
    z, slopes = history.transformed(), np.empty((len(history), len(POWERS), size))
    for j in range(size):
        column = np.where(np.isnan(history.values), np.nan, history.columns[:, j])
        dummy: Bools = ((column == 0) | (column == 1) | np.isnan(column)).all(axis=1, keepdims=True)
        for which, power in enumerate(POWERS):
            effect = cohort.effects.mean[:, which, j, None]
            step = np.where(dummy & (abs(effect) > 1e-6), effect, 1e-6)
            off = z[:, which] - np.where(dummy, effect * column, 0)
            with np.errstate(invalid="ignore"):
                slopes[:, which, j] = mean_of((from_z(off + step, power) - from_z(off, power)) / step)
    result: Floats = np.where(history.allowed[..., None], slopes, 0) * cohort.unit[:, None, None]
    return result


def _clean_and_regress(candidates: Candidates, history: History, groups: Ints) -> tuple[Bools, History, Effects]:
    """The shocks (S, G), the history without them, and the effects of its columns."""
    added, plain, effects = len(groups), history.values, None
    if added:  # a promotion is no shock
        effects = fit_effects(candidates, replace(history, columns=history.columns[:, :added]), groups)
        plain = _without(effects, history, added)
    wild, jumps = shocks(plain, ends_of(plain), candidates.shape.periods)
    history = replace(history, values=np.where(wild, np.nan, history.values), jumps=jumps)
    if effects is None or candidates.fixed or wild.any() or jumps.any():
        numbers = np.arange(len(candidates.fixed)) + groups.max(initial=UNSHRUNK) + 1
        groups = np.append(groups, np.repeat(numbers, candidates.fixed_sizes))
        effects = fit_effects(candidates if added else candidates.roughened(), history, groups)
    return wild, history, effects


def _history(candidates: Candidates, rows: Observations, unit: Floats, allowed: Bools) -> tuple[Observations, History]:
    if candidates.fixed:
        waves = [candidates.fixed_columns(season, rows.steps) for season in candidates.fixed]
        rows = rows._replace(columns=np.concatenate([rows.columns, *waves], axis=1))
    values, columns = rows.gridded(rows.values / unit[:, None]), rows.columns
    if rows.places is not None:
        columns = np.empty((*columns.shape[:2], values.shape[1]))
        for j in range(columns.shape[1]):
            columns[:, j] = rows.gridded(rows.columns[:, j])
    return rows, History(values, columns, allowed, np.zeros(values.shape, np.bool_))


def _without(effects: Effects, history: History, added: int) -> Floats:
    """(S, G): each series with its first `added` columns at their means, under its likeliest power."""
    columns = np.where(np.isnan(history.values[:, None]), np.nan, history.columns[:, :added])
    z = history.transformed() - effects.at(columns - mean_of(columns)[..., None])
    plain = np.empty_like(history.values)
    for place, power in enumerate(POWERS):
        chosen = effects.evidence.argmax(axis=1) == place
        plain[chosen] = from_z(z[chosen, place], power)
    return plain
