"""The columns of the regression on added terms: those that the user named, and those that auto() tries beside them.

A covariate may act through a bend, and in intraday data with a delay, or differently by the hour. A flag may give a day
another profile. The holidays of a term have a common effect. Each such set of columns shrinks as one, to nothing if
the series gives no sign of it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from posterity.models.auto.direct.tracks import running_means
from posterity.models.auto.observations import Observations
from posterity.models.auto.seasons import Season, harmonics_of, waves_of
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import mean_of, range_of

ALONE = -1  # the group of a column that has a prior of its own

_KNOTS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # as quantiles
_SIDES = np.array([-1, -1, 1, 1, 1])  # on which each hinge rises
_FEWEST_FOR_BENDS = 100  # values, for each covariate
_DELAYS = (5, 30)  # hours over which a covariate's past still acts, as heat does in walls
_HARMONICS = {"day": 12, "week": 14, "year": 6}  # of a season that is too long to be followed as it changes


class Terms(NamedTuple):
    """The p columns that were added to auto()."""

    names: tuple[str, ...]
    groups: Ints  # (p,): a number for each set that shrinks together, or ALONE
    is_covariate: Bools  # (p,): whether it comes from the data, and so may leave its past range
    may_idle: Bools  # (p,): whether it may do nothing
    is_numeric: Bools  # (p,): whether it is a covariate just as it stands
    is_dated: Bools  # (p,): whether it is a holiday or an event
    is_ridge: Bools  # (p,): whether it is in ridge(), which puts its columns on one scale
    kindred: tuple[Ints, ...]  # the columns that have a common effect: a term's holidays, or the days after those
    given: Floats  # (2, p): the mean and deviation of a prior that the user gave, in the units of y; else NaN


class Column(NamedTuple):
    values: Floats  # (S, G)
    owner: int  # the named column whose effect it is part of, or p and up for the fixed seasons
    group: int
    slope: Floats | float = 0.0  # (S,): its mean change for a unit of its owner
    kindred: Ints | None = None  # the named columns that it is the sum of


@dataclass(frozen=True)
class Basis:
    """What S series' columns are made with."""

    terms: Terms
    seasons: tuple[Season, ...]  # that are fixed
    day: int  # the steps in one, if effects may differ by the hour; else 1
    has_weekends: bool  # whether the steps are the seven days of the week
    low: Floats  # (S, p): the named columns' least values
    high: Floats
    is_flag: Bools  # (S, p): whether one has just those two
    bends: Bools  # (S, p): whether one may bend
    knots: Floats  # (S, p, 5)
    shares: Floats  # (S, p, 5): of its values that lie beyond each knot, on the side away from the median
    rest: Floats  # (S, 3, hours): how a Sunday differs from a working day, a Saturday and itself

    @classmethod
    def of(cls, observed: Observations, terms: Terms, seasons: tuple[Season, ...], day: int, bending: bool) -> Basis:
        known = ~np.isnan(observed.values)
        seen = np.where(known[:, None], observed.columns, np.nan)
        low, high = range_of(seen)
        inside = np.count_nonzero((seen > low[..., None]) & (seen < high[..., None]), axis=2)
        bends = (
            terms.is_numeric
            & (inside >= 0.5 * _FEWEST_FOR_BENDS)
            & (known.sum(axis=1) >= _FEWEST_FOR_BENDS * terms.is_numeric.sum())[:, None]
        )
        bends &= bending
        knots, shares = np.zeros((2, *low.shape, len(_KNOTS)))
        if bends.any():
            ordered, places = np.sort(seen[bends]), np.outer(known.sum(axis=1)[np.nonzero(bends)[0]] - 1, _KNOTS)
            knots[bends] = np.take_along_axis(ordered, places.astype(int), axis=1)
            beyond = _SIDES[:, None] * (ordered[:, None] - knots[bends][..., None])
            shares[bends] = mean_of(np.where(np.isnan(beyond), np.nan, beyond > 0))
        rest = _rest_days(observed, day) if day > 1 and len(terms.names) else np.zeros((len(low), 3, 0))
        has_weekends = observed.dates is not None and bool((np.diff(observed.dates[0, :8]) == 1).all())
        return cls(terms, seasons, day, has_weekends, low, high, inside == 0, bends, knots, shares, rest)

    def take(self, series: Ints | slice) -> Basis:
        own = "low", "high", "is_flag", "bends", "knots", "shares", "rest"
        return replace(self, **{name: getattr(self, name)[series] for name in own})

    def columns(self, observed: Observations, named: Floats, kinds: Basis | None = None) -> Iterator[Column]:
        """The `named` (S, p, G) columns, and then the others. They are those that any series of `kinds` needs."""
        terms, kinds, count = self.terms, kinds or self, named.shape[1]
        groups = iter(range(terms.groups.max(initial=ALONE) + 1, 1 << 30))
        for j in range(count):
            yield Column(named[:, j], j, terms.groups[j], 1.0)
        hours = _Hours.of(observed, self.day) if self.day > 1 else None
        for kindred in terms.kindred:
            together = named[:, kindred].max(axis=1)
            yield Column(together, kindred[0], ALONE, 1.0, kindred)
            if hours:
                yield from self._by_hour(together, kindred[0], hours, groups, kindred)
            elif self.has_weekends and observed.dates is not None:  # a holiday may matter only on a working day
                yield Column(together * ((observed.dates + 3) % 7 < 5), kindred[0], next(groups), 5 / 7, kindred)
        for j in range(count):
            if kinds.bends[:, j].any():
                yield from self._bent(named[:, j], j, hours, groups)
            if hours and terms.groups[j] == ALONE and (kinds.is_flag[:, j] & (kinds.low < kinds.high)[:, j]).any():
                flag = (named[:, j] - self.low[:, j, None]) * self.is_flag[:, j, None]
                yield from self._by_hour(flag, j, hours, groups)
        periods = tuple(season.period for season in self.seasons)
        for owner, season in enumerate(self.seasons, count):
            harmonics, group = harmonics_of(season.period, _HARMONICS[season.role], periods), next(groups)
            waves = np.moveaxis(waves_of(season.period, harmonics, observed.clock), -1, 0)
            for wave, harmonic in zip(waves, np.tile(harmonics, 2), strict=False):
                yield Column(wave / harmonic, owner, group)  # smaller, so that one prior shrinks it more

    def _bent(self, x: Floats, j: int, hours: _Hours | None, groups: Iterator[int]) -> Iterator[Column]:
        """Hinges, which are straight beyond the data, in units of the column's range."""
        size = self.bends[:, j, None] / np.maximum(self.high - self.low, 1e-300)[:, j, None]

        def shapes(values: Floats, knots: tuple[int, ...]) -> Iterator[tuple[Floats, Floats]]:
            """The values themselves for the knot −1. Each comes with its mean slope."""
            for k in knots:
                distance = (values - self.knots[:, j, 2 if k < 0 else k, None]) * size
                hinge = distance if k < 0 else np.maximum(_SIDES[k] * distance, 0)
                yield hinge, size[:, 0] * (1 if k < 0 else _SIDES[k] * self.shares[:, j, k])

        group = next(groups)
        yield from (Column(each, j, group, slope) for each, slope in shapes(x, (0, 1, 2, 3, 4) if hours else (1, 2, 3)))
        if not hours:
            return
        group = next(groups)
        yield from (Column(each * wave, j, group) for each, _ in shapes(x, (-1, 1, 3)) for wave in hours.waves[:4])
        for delay in _DELAYS:
            group, past = next(groups), running_means(x, np.arange(x.shape[1]) - 1, min(hours.length / delay, 1))
            yield from (Column(each, j, group, slope) for each, slope in shapes(past, (-1, 1, 2, 3)))
        group = next(groups)
        yield from (Column(each * (hours.kind > 0), j, group, slope * 2 / 7) for each, slope in shapes(x, (-1, 2)))

    def _by_hour(
        self, flag: Floats, owner: int, hours: _Hours, groups: Iterator[int], kindred: Ints | None = None
    ) -> Iterator[Column]:
        """A flag may bring a wave, or turn its day into a Sunday."""
        group = next(groups)
        yield from (Column(flag * wave, owner, group) for wave in hours.waves)
        rest = self.rest[np.arange(len(flag))[:, None], hours.kind, (hours.share * self.rest.shape[2]).astype(int)]
        yield Column(flag * rest, owner, next(groups), self.rest.mean(axis=2) @ [5 / 7, 1 / 7, 1 / 7], kindred)


class _Hours(NamedTuple):
    share: Floats  # (S, G): of the day that has passed
    kind: Ints  # (S, G): 0 for a working day, 1 for Saturday and 2 for Sunday
    waves: Floats  # (8, S, G): the day's first harmonics
    length: float  # of a step, in hours

    @classmethod
    def of(cls, observed: Observations, day: int) -> _Hours:
        days, steps = np.divmod(observed.clock, day)
        angles = np.outer(np.arange(1, 5), 2 * np.pi / day * np.arange(day))
        waves = np.stack([np.cos(angles), np.sin(angles)], axis=1).reshape(8, day)[:, steps]
        kind = np.maximum(days % 7 - 4, 0) * (observed.day == day)
        return cls(steps / day, kind, waves, 24 * observed.stride / day)


def _rest_days(observed: Observations, day: int) -> Floats:
    """In square roots, scaled so that the greatest difference is about 1."""
    hours, count = _Hours.of(observed, day), day // observed.stride
    cells = (np.arange(len(observed))[:, None] * 3 + hours.kind) * count + (hours.share * count).astype(int)
    known, size = ~np.isnan(observed.values), len(observed) * 3 * count
    y = observed.values[known]
    with np.errstate(invalid="ignore"):
        means = np.bincount(cells[known], np.copysign(np.sqrt(abs(y)), y), size) / np.bincount(cells[known], None, size)
    profiles = means.reshape(-1, 3, count)
    rest = np.nan_to_num(profiles[:, 2:] - profiles)
    return np.asarray(rest / (abs(rest).max(axis=(1, 2), keepdims=True) + 1e-9))
