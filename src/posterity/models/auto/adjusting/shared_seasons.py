"""Seasons that the series of a panel have in common.

The panel's profile is the mean ratio of a value to the mean of the cycle around it. Only as much of that is kept as odd
and even cycles agree on. A series is divided by the profile raised to its own loading, whose prior is centred on 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from posterity.models.auto.observations import Observations
from posterity.models.auto.seasons import Season, Shape
from posterity.panel.block import Labels
from posterity.runtime.compiled import Floats, Ints
from posterity.runtime.gapped import deviation_of, ends_of, mean_of

_CYCLES, _STEPS = 8, 400  # the latest that are read: whichever is more
_FEWEST_SERIES = 3
_UNCONFIRMED = 0.6  # the share that is kept of a profile seen only once
_LEAST_FACTOR = 0.05
_LEAST_TAU = 0.15  # the standard deviation of the loadings


class Ratios(NamedTuple):
    """Of S series in the n slots of a season, for the even and for the odd cycles."""

    sums: Floats  # (S, 2, n)
    counts: Floats
    variance: Floats  # (S,)


def shareable(shape: Shape, observed: Observations) -> tuple[Season, ...]:
    """The seasons whose slots mean the same in every series. Of intraday data, the day alone."""
    seasons = shape.seasons[:1] if shape.family == "hourly" else shape.seasons
    return tuple(
        each for each in seasons if (each.period % 1 == 0 and each.period <= 1440) or _is_dated(each, observed)
    )


def _is_dated(season: Season, observed: Observations) -> bool:
    return (season.name == "year" or season.role == "month") and observed.dates is not None


def slots_of(season: Season, observed: Observations) -> tuple[Ints, Ints, int]:
    """Each step's slot and cycle (S, G), and the number of slots."""
    if observed.dates is None or not _is_dated(season, observed):
        cycles, slots = np.divmod(observed.clock, round(season.period))
        return slots, cycles, round(season.period)
    first = observed.dates.min()
    days = np.arange(first, observed.dates.max() + 1).astype("M8[D]")
    months, years = days.astype("M8[M]"), days.astype("M8[Y]")
    if season.role == "month":
        return (days - months).astype(int)[observed.dates - first], months.astype(int)[observed.dates - first], 31
    if season.period > 100:
        slots, count = months.astype(int) % 12 * 31 + (days - months).astype(int), 372
    elif 12 % (count := round(season.period)) == 0:
        slots = months.astype(int) % 12 * count // 12
    else:
        slots = np.minimum((days - years).astype(int) * count // 364, count - 1)
    return slots[observed.dates - first], years.astype(int)[observed.dates - first], count


def relative(values: Floats, period: float, most: float = 8) -> Floats:
    """(S, G): each of the latest values over the mean of the cycle around it, or of the nearest whole cycle."""
    size, steps, ends = round(period), np.arange(values.shape[1]), ends_of(values)[:, None]
    known = ~np.isnan(values)
    sums, counts = uniform_filter1d(np.array([np.where(known, values, 0), known]), size, mode="constant")
    middle = np.maximum(
        np.minimum(np.maximum(steps, known.argmax(axis=1)[:, None] + size // 2), ends - (size + 1) // 2), 0
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.take_along_axis(sums / counts, middle, axis=1)
        return np.where(
            (means > 1e-9) & (steps >= ends - max(_CYCLES * size, _STEPS)), np.minimum(values / means, most), np.nan
        )


def ratios_of(values: Floats, observed: Observations, season: Season) -> Ratios:
    """Those of series (S, G) that are never negative. One that has had no whole cycle counts for nothing."""
    slots, cycles, size = slots_of(season, observed)
    ratios = relative(values, season.period)
    known = ~np.isnan(ratios) & (ends_of(values) - np.isnan(values).argmin(axis=1) >= season.period - 0.5)[:, None]
    cells = ((2 * np.arange(len(values))[:, None] + cycles % 2) * size + slots)[known]
    sums, counts = (
        np.bincount(cells, each, 2 * size * len(values)).reshape(-1, 2, size) for each in (ratios[known], None)
    )
    return Ratios(sums.astype(float), counts.astype(float), deviation_of(ratios) ** 2)


def profiles_of(ratios: Ratios, groups: Labels) -> dict[str, Floats]:
    """The log profile of the panel, under "", and of each group, which is drawn towards that."""
    used = ratios.counts.any(axis=(1, 2))
    if used.sum() < _FEWEST_SERIES:
        return {}
    weights = used / (ratios.variance + np.median(ratios.variance[used]) + 1e-6)
    profiles = {"": _confirmed(ratios, weights, np.zeros(ratios.sums.shape[2]))}
    for group in sorted(set(groups[used]) - {""}):
        profiles[group] = _confirmed(ratios, weights * (groups == group), profiles[""])
    return profiles


def _confirmed(ratios: Ratios, weights: Floats, base: Floats) -> Floats:
    (members,) = np.nonzero(weights)

    def departure(series: Ints, cycles: slice) -> Floats:
        sums, counts = (np.einsum("s,scn->n", weights[series], each[series, cycles]) for each in ratios[:2])
        with np.errstate(invalid="ignore"):
            logs = np.log(np.maximum(sums / counts, _LEAST_FACTOR)) - base
        return np.asarray(logs - mean_of(logs))

    whole, trust = departure(members, slice(None)), 1.0
    halves = [departure(members, slice(half, half + 1)) for half in range(2)]
    if np.isnan(halves[0] + halves[1]).mean() > 2 / 3:
        halves, trust = [departure(members[half::2], slice(None)) for half in range(2)], _UNCONFIRMED
    profile = base.copy()
    for all_, odd, even in zip(*map(_scales, (whole, *halves)), strict=True):
        both = np.where(np.isnan(odd + even), np.nan, (odd + even) / 2)
        profile += trust * np.clip(mean_of(odd * even) / (mean_of(both**2) + 1e-12), 0, 1) * np.nan_to_num(all_)
    return profile


def _scales(profile: Floats) -> list[Floats]:
    """A long profile's smooth course, and its single days, are confirmed apart."""
    if len(profile) < 100:
        return [profile]
    known = ~np.isnan(profile)
    sums, counts = uniform_filter1d(np.array([np.where(known, profile, 0), known]), 15, mode="wrap")
    smooth = np.where(counts > 0.01, sums / np.maximum(counts, 0.01), np.nan)
    return [smooth, profile - smooth]


class Loadings(NamedTuple):
    """What S series' own values say of their loadings, (S,) each."""

    precision: Floats
    pull: Floats  # the estimate less 1, times that

    @classmethod
    def of(cls, values: Floats, logs: Floats, period: float) -> Loadings:
        """`logs` (S, G) is the profile at each step."""
        y = relative(values, period) - 1
        x = np.where(np.isnan(y), np.nan, relative(np.where(np.isnan(values), np.nan, np.exp(logs)), period) - 1)
        count, square, cross = np.count_nonzero(~np.isnan(y), axis=1), mean_of(x * x), mean_of(x * y)
        left = np.maximum(mean_of(y * y) - cross**2 / (square + 1e-12), 0)
        noise = (count * left + 3 * 0.1**2) / np.maximum(count - 2, 1) * max(period / 12, 2)  # errors are correlated
        return cls(count * square / noise, count * (cross - square) / noise)

    def tau(self) -> float:
        """The standard deviation of the loadings that makes these likeliest."""
        taus = np.geomspace(_LEAST_TAU, 3, 12)[:, None]
        odds = self.pull**2 / (self.precision + taus**-2) - np.log1p(self.precision * taus**2)
        return float(taus[odds.sum(axis=1).argmax(), 0])


@dataclass(frozen=True)
class SharedSeason:
    """One season, as S series have it."""

    season: Season
    profiles: Floats  # (groups, n), in logs
    group: Ints  # (S,)
    loading: Floats  # (S,)
    deviation: Floats  # (S,): of the loading
    is_own: bool = False  # whether each series found the profile in its own history

    @classmethod
    def of(cls, season: Season, profiles: Mapping[str, Any], groups: Labels) -> SharedSeason:
        """With every loading at 1. A group that has no profile takes the panel's."""
        places = {name: place for place, name in enumerate(profiles)}
        group = np.array([places.get(each, places[""]) for each in groups])
        return cls(season, np.array(list(profiles.values())), group, np.ones(len(group)), np.zeros(len(group)))

    def logs(self, observed: Observations) -> Floats:
        """(S, G): the profile at each step."""
        return self.profiles[self.group[:, None], slots_of(self.season, observed)[0]]


def lend(
    season: Season, record: Mapping[str, Any], observed: Observations, groups: Labels, need: Floats
) -> SharedSeason:
    """The season from a prior's `record` of it. Each loading is multiplied by its series' `need` (S,), from 0 to 1."""
    shared = SharedSeason.of(season, record["profiles"], groups)
    own = Loadings.of(observed.values, shared.logs(observed), season.period)
    precision = own.precision + record["tau"] ** -2
    loading = np.clip(1 + own.pull / precision, 0, 3)
    return replace(shared, loading=need * loading, deviation=need / np.sqrt(precision))
