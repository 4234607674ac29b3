"""The fit of series that share their candidates, and so go through the filter together."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from posterity.auto.candidates import Candidates
from posterity.auto.cleaning import shocks
from posterity.auto.effects import UNSHRUNK, Effects, fit_effects
from posterity.auto.history import POWERS, History, ends_of, from_z, mean_of, on_grid, range_of
from posterity.auto.weighing import Weights, measure, weigh
from posterity.core.compiled import Bools, Floats, Ints


class Rows(NamedTuple):
    """S series by the T rows of their block, past and future."""

    values: Floats  # (S, T), NaN wherever a column is
    columns: Floats  # (S, p, T)
    places: Ints | None  # (S, T): each row's step on the grid; None where that is the row's own number

    def take(self, series: Ints) -> "Rows":
        return Rows(self.values[series], self.columns[series], None if self.places is None else self.places[series])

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
    """The posteriors of S series. It holds no data: `Rows` bring that."""

    candidates: Candidates
    unit: Floats  # (S,): the mean size of each series
    allowed: Bools  # (S, 3): its powers
    shocked: tuple[Ints, Ints]  # the series and the steps that were set aside
    effects: Effects  # of the added columns, and then of the fixed seasons'
    weights: Weights

    def history(self, rows: Rows) -> tuple[Rows, History]:
        """The rows with the fixed seasons' columns, and the history that was fitted."""
        rows, history = _history(self.candidates, rows, self.unit, self.allowed)
        history.values[self.shocked] = np.nan
        return rows, history


def fit_cohort(candidates: Candidates, rows: Rows, allowed: Bools, groups: Ints) -> Cohort:
    """Set shocks aside, estimate the effects, and weigh the candidates on what is left of the latest values."""
    largest = np.maximum(range_of(abs(rows.values))[1], 1e-300)
    unit = mean_of(abs(rows.values) / largest[:, None]) * largest
    unit[unit == 0] = 1
    added = len(groups)
    rows, history = _history(candidates, rows, unit, allowed)
    for number, size in enumerate(candidates.fixed_sizes, groups.max(initial=UNSHRUNK) + 1):
        groups = np.append(groups, np.full(size, number))

    plain = history.values
    if added:  # a promotion is no shock
        first = fit_effects(candidates, replace(history, columns=history.columns[:, :added]), groups[:added])
        plain = _without(first, history, added)
    shocked = np.nonzero(shocks(plain, ends_of(plain), candidates.shape.periods))
    history.values[shocked] = np.nan
    unchanged = added == len(groups) > 0 and not len(shocked[0])
    effects = first if unchanged else fit_effects(candidates, history, groups)

    recent, starts, ends = history.latest(candidates.window)
    system, _ = candidates.system(int(ends.max()))
    z = recent.transformed() - effects.at(recent.columns)
    errors = measure(system, candidates.family.span_rates / candidates.pace, recent, z, ends)
    lately = np.isin(np.arange(len(unit)), shocked[0][shocked[1] >= starts[shocked[0]]])
    weights = weigh(candidates.family, errors, recent, lately.astype(float))
    # Errors look smaller than they are where coefficients were chosen to make them so.
    count = (~np.isnan(history.values)).sum(axis=1)
    optimism = np.sqrt(count / np.maximum(count - (groups == UNSHRUNK).sum(), count / 4))
    weights = replace(weights, sigma=weights.sigma * optimism[:, None, None])
    return Cohort(candidates, unit, allowed, (shocked[0], shocked[1]), effects, weights)


def _history(candidates: Candidates, rows: Rows, unit: Floats, allowed: Bools) -> tuple[Rows, History]:
    if candidates.fixed:
        waves = [candidates.fixed_columns(season, rows.steps.astype(float)) for season in candidates.fixed]
        rows = rows._replace(columns=np.concatenate([rows.columns, *waves], axis=1))
    values, columns = rows.gridded(rows.values / unit[:, None]), rows.columns
    if rows.places is not None:
        columns = np.empty((*columns.shape[:2], values.shape[1]))
        for j in range(columns.shape[1]):
            columns[:, j] = rows.gridded(rows.columns[:, j])
    return rows, History(values, columns, allowed)


def _without(effects: Effects, history: History, added: int) -> Floats:
    """(S, G): each series as it would be with its first `added` columns at their means, under its likeliest power."""
    columns = np.where(np.isnan(history.values[:, None]), np.nan, history.columns[:, :added])
    z = history.transformed() - effects.at(columns - mean_of(columns)[..., None])
    plain = np.empty_like(history.values)
    for place, power in enumerate(POWERS):
        chosen = effects.evidence.argmax(axis=1) == place
        plain[chosen] = from_z(z[chosen, place], power)
    return plain
