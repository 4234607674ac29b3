"""The fit of series that have the same seasons, and are either all counts or all continuous.

It finds what is known of a step in advance: closures, the panel's seasons, the effects of added terms, and peaks that
keep to the calendar. The forecasters are given the series without those.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from posterity.models.auto.adjusting.blocks import find_blocks, seasons_of_blocks
from posterity.models.auto.adjusting.departures import Departures, departures
from posterity.models.auto.adjusting.drift import drift_of
from posterity.models.auto.adjusting.recurring import Lifts, Recurring, find_recurring
from posterity.models.auto.adjusting.shared_seasons import SharedSeason, lend, shareable
from posterity.models.auto.adjusting.slots import Rules
from posterity.models.auto.adjusting.zeros import closures, is_explained
from posterity.models.auto.effects.basis import Basis, Terms
from posterity.models.auto.effects.fitting import Borrowed, Effects, fit_effects
from posterity.models.auto.effects.whitening import SEGMENT, ByFilter, ByProfile, ByRate, Whitening
from posterity.models.auto.observations import Observations
from posterity.models.auto.seasons import WORKING_WEEK, Shape
from posterity.models.auto.structural.candidates import Candidates, candidates_of
from posterity.panel.block import Labels
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import ends_of, mean_of, range_of
from posterity.runtime.lanes import LANES

_EFFECT_DAYS = (
    400,
    1100,
)  # of an intraday series, from which effects are learned: of covariates alone, and of any others
_BORROWING, _BORROWING_INTRADAY = (4, 9), (1, 2)  # the cycles over which the need of a shared season fades
_PILOT_HARMONICS = 4, 8  # that are taken out before a regression: on a long season alone, and on added terms
_PROFILE_RATES = 0.08, 0.5  # the year shows in changes over weeks, and covariates best in those over a day or two
_SHUT = -2.0  # the log of an effect under which a count says too little of the rate
_CLOCK_DAYS = 56  # from which its scheduled peaks are learned; those that keep to the date take at least as many
_FORECAST_DAYS, _FORECAST_STEPS = 400, 20_000  # and from which it is forecast, whichever is less


class Adjusted(NamedTuple):
    """S series in their cohort's units, and what was taken out of them at each of G steps."""

    values: Floats  # (S, G)
    closed: Bools  # (S, G)
    seasons: list[Floats]  # (S, G) each: the log of a shared season's factor
    effects: Floats | None  # (S, 3, G)
    lifts: list[Lifts]


@dataclass(frozen=True)
class Cohort:
    """It holds no data: `Observations` bring that."""

    shape: Shape  # with all its seasons
    seen: Shape  # with those that the histories are long enough to show
    allowed: Bools  # (S, 3): the powers that each series may take, if its values do
    lower: Floats  # (S,): the floor, in the units of y
    lots: Floats  # (S,): the size of one count, or 0
    whole: Bools  # (S,): whether forecasts are rounded
    level_doubt: Floats  # (S,): the standard deviation of the log of the level of a series that has no value yet
    unit: Floats  # (S,): one lot, or the mean size
    shared: tuple[SharedSeason, ...] = ()
    effects: Effects | None = None
    recurring: tuple[Recurring, ...] = ()

    @property
    def counts(self) -> bool:
        return bool(self.lots[0])

    @property
    def floored(self) -> Bools:
        """(S,): whether the series is never negative, and so may change in proportion to its level."""
        return np.asarray(self.allowed[:, 1:].any(axis=1))

    @property
    def candidates(self) -> Candidates:
        return candidates_of(self.seen)

    @property
    def borrows_unseen(self) -> bool:
        """Whether the series take from the panel a season that they are too short to show."""
        return any(each.season not in self.seen.seasons and not each.is_own for each in self.shared)

    def recent(self, observed: Observations) -> Observations:
        """What a forecast is made from."""
        day = self.shape.day
        return observed.latest(min(_FORECAST_DAYS * day, max(_FORECAST_STEPS, 30 * day))) if day > 1 else observed

    def adjust(self, observed: Observations) -> Adjusted:
        """The series without what has been found so far."""
        values = observed.values / self.unit[:, None]
        closed = (
            np.zeros(values.shape, np.bool_) if self.counts or observed.stride > 1 else closures(values, self.shape)
        )
        closed[is_explained(closed, observed)] = False
        values[closed] = np.nan
        seasons = [each.loading[:, None] * each.logs(observed) for each in self.shared]
        if seasons:
            values /= np.exp(sum(seasons) * (self.level_doubt == 0)[:, None])
        effects, lifts = None, [each.lifts(observed) for each in self.recurring]
        if self.effects:
            effects = self.effects.at(observed)
            values = self.effects.shifted(values, -effects)
            values[self.counts & (effects[:, 2] < _SHUT)] = np.nan
        for recurring, lift in zip(self.recurring, lifts, strict=True):
            values = recurring.remove(values, lift.effect)
        return Adjusted(np.maximum(values, 0) if self.counts else values, closed, seasons, effects, lifts)

    def departures(self, values: Floats, observed: Observations) -> Departures:
        """Counts have none: their distribution allows for lumps."""
        has_slots = self.shape.family in ("daily", "hourly") and (observed.dates is not None or bool(observed.day))
        ends = ends_of(values) * (not self.counts)
        latest = np.take_along_axis(values, np.maximum(ends[:, None] - np.arange(8, 0, -1), 0), axis=1)
        if len(rising := np.flatnonzero((np.diff(latest) > 0).all(axis=1))):  # exact growth is no surprise
            ends[rising] *= drift_of(values[rising], self.seen, self.floored[rising]).growth == 0
        return departures(values, ends, self.seen.periods, self.shape.day, has_slots, self.shape.year)


def fit_cohort(
    cohort: Cohort, observed: Observations, terms: Terms, groups: Labels, seasons: Mapping[str, Any],
    borrowed: Borrowed | None,
) -> Cohort:  # fmt: skip
    """Find what is known in advance, each thing in what the others leave. `seasons` is the prior's record of them.

    Any effects that the cohort has already are kept.
    """
    day = cohort.shape.day
    spans = ends_of(observed.values) - np.isnan(observed.values).argmin(axis=1)
    for season in (each for each in shareable(cohort.shape, observed) if each.name in seasons):
        # A series that has had many cycles shows its season better than others can, unless it is one of small counts.
        # The week is always borrowed, as a factor suits it better than the forecasters' sums do.
        fewest, most = _BORROWING_INTRADAY if cohort.shape.family == "hourly" else _BORROWING
        need = (
            np.clip(
                (most - spans / season.period) / (most - fewest),
                day == 1 and (cohort.counts or season.name == "week"),
                1,
            )
            * cohort.floored
        )
        if need.any():
            rest = replace(observed, values=cohort.adjust(observed).values)
            cohort = replace(cohort, shared=(*cohort.shared, lend(season, seasons[season.name], rest, groups, need)))
    if observed.dates is not None and not cohort.counts:
        cohort = _with_blocks(cohort, observed, terms, borrowed)
    whole = observed
    if day > 1:  # hours show the effects as well as finer steps do
        observed = observed.latest(_EFFECT_DAYS[not terms.names or not terms.is_covariate.all()] * day)
        observed = observed.coarsened(max(size for size in range(1, max(day // 24, 1) + 1) if day % size == 0))

    plain = cohort.adjust(observed).values
    regress = None if cohort.effects else _regression(cohort, observed, terms, borrowed)
    if regress:
        cohort = replace(cohort, effects=regress(plain, np.zeros(plain.shape, np.bool_)))
    adjusted = cohort.adjust(observed).values if regress else plain
    cohort = replace(cohort, recurring=_by_date(cohort, replace(observed, values=adjusted)))
    if regress and day == 1 and not cohort.counts:  # again, without what would mislead it
        again = cohort.adjust(observed)
        found = cohort.departures(again.values, observed)
        misleading = found.discounted | np.any([abs(each.effect) > 0.2 for each in again.lifts], axis=0)
        misleading &= ~(observed.columns[:, terms.is_dated] > 0).any(axis=1)
        if misleading.any() or found.restarts.any():
            cohort = replace(cohort, effects=regress(np.where(misleading, np.nan, plain), found.restarts), recurring=())
            cohort = replace(
                cohort, recurring=_by_date(cohort, replace(observed, values=cohort.adjust(observed).values))
            )
    if day > 1 and whole.day == day:
        latest = whole.latest(_CLOCK_DAYS * day)
        latest = replace(latest, values=cohort.adjust(latest).values)
        by_clock = find_recurring(latest, Rules("clock", day), 0, cohort.floored & False, np.sign(cohort.lots))
        cohort = replace(cohort, recurring=(*cohort.recurring, *filter(None, [by_clock])))
    return cohort


def _with_blocks(cohort: Cohort, observed: Observations, terms: Terms, borrowed: Borrowed | None) -> Cohort:
    """With the blocks that come each month or year, unless they are a covariate's, as a January sale's may be."""
    blocks = _blocks(cohort, observed, cohort.floored)
    may_be_effects = blocks and terms.is_covariate.any() and not cohort.effects
    if may_be_effects and (regress := _regression(cohort, observed, terms, borrowed)):
        plain = cohort.adjust(observed).values
        explained = replace(cohort, effects=regress(plain, np.zeros(plain.shape, np.bool_)))
        blocks = _blocks(explained, observed, np.any([each.loading for each in blocks], axis=0))
    return replace(cohort, shared=(*cohort.shared, *blocks))


def _blocks(cohort: Cohort, observed: Observations, among: Bools) -> list[SharedSeason]:
    if not (seasons := seasons_of_blocks(cohort.shape)):
        return []
    blocks, rest = [], replace(observed, values=cohort.adjust(observed).values)
    # Without its year, a series' yearly blocks look like shocks.
    yearless = cohort.seen._replace(seasons=tuple(each for each in cohort.seen.seasons if each.role != "year"))
    found = replace(cohort, seen=yearless).departures(rest.values, observed)
    seems_shocked = ((found.aside & ~found.brief) | (found.jumps != 0)).any(axis=1) | (found.chance > 0.5)
    for season in seasons if len(suspects := np.flatnonzero(seems_shocked & among)) else ():
        if own := find_blocks(rest, season, suspects):
            blocks.append(own)
            rest = replace(observed, values=replace(cohort, shared=(*cohort.shared, *blocks)).adjust(observed).values)
    return blocks


def _by_date(cohort: Cohort, observed: Observations) -> tuple[Recurring, ...]:
    """The peaks that keep to the calendar."""
    family, week = cohort.shape.family, cohort.shape.cycles[0]
    if observed.days is None or not cohort.shape.seasons or (family == "hourly") != bool(observed.day):
        return ()
    if observed.day:
        is_long = ends_of(observed.values) * observed.stride >= _CLOCK_DAYS * observed.day
        observed, week = replace(observed, values=np.where(is_long[:, None], observed.values, np.nan)), 7
        if not is_long.any():
            return ()
    return tuple(filter(None, [find_recurring(observed, Rules(family), week, cohort.floored, np.sign(cohort.lots))]))


def _regression(
    cohort: Cohort, observed: Observations, terms: Terms, borrowed: Borrowed | None
) -> Callable[[Floats, Bools], Effects] | None:
    """What fits the effects to some values (S, G) and their jumps, if there are any columns."""
    candidates, ends, day = cohort.candidates, ends_of(observed.values), cohort.shape.day
    fixed = () if cohort.counts else tuple(each for each in candidates.fixed if day == 1 or each.role == "year")
    if not terms.names and not fixed:
        return None
    by_profile = day > 1 and bool(cohort.seen.seasons) and not cohort.counts
    basis = Basis.of(observed, terms, fixed, day if by_profile else 1, bending=not cohort.counts)

    def regress(values: Floats, jumps: Bools) -> Effects:
        least = range_of(values)[0]
        allowed = cohort.allowed & np.stack([np.ones(len(least), np.bool_), least >= 0, least > 0], axis=1)
        if cohort.counts:
            allowed = np.tile([False, False, True], (len(least), 1))

        def whitening(series: Ints) -> Whitening:
            if cohort.counts:
                return ByRate(values[series], max(13, 4 * cohort.shape.cycles[0] + 1, 7 * day // observed.stride + 1))
            if by_profile:
                steps = day // observed.stride
                lags = steps * np.array(WORKING_WEEK if observed.day == day else (1,) * 7)
                phase = int(observed.first[series[0]]) // observed.stride
                return ByProfile(lags, steps, phase, _PROFILE_RATES[bool(terms.is_covariate.any())])
            pilots = candidates.roughened(_PILOT_HARMONICS[bool(terms.names)])
            return ByFilter(pilots.system(min(int(ends.max()), SEGMENT)).take(np.arange(LANES)), jumps[series])

        fitted = replace(observed, values=values)
        return fit_effects(fitted, basis, allowed, borrowed, cohort.unit, whitening, by_profile, cohort.counts)

    return regress


def units_of(values: Floats, lots: Floats) -> Floats:
    """(S,): one lot, or else the mean size, which is found so that no sum overflows."""
    largest = np.maximum(range_of(abs(values))[1], 1e-300)
    unit = mean_of(abs(values) / largest[:, None]) * largest
    return np.where(lots > 0, lots, np.where(unit == 0, 1, unit))
