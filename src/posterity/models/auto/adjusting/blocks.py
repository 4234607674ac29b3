"""Blocks of days that come again each month or each year, such as a summer's trade or a shutdown over Christmas.

Their edges are too abrupt for a smooth season, and would be taken for shocks. So a series that seems to have had shocks
is first asked whether its cycles foretell each other. If they do, it is divided by their median profile.
"""

import numpy as np
from scipy.ndimage import median_filter

from posterity.models.auto.adjusting.shared_seasons import SharedSeason, relative, slots_of
from posterity.models.auto.observations import Observations
from posterity.models.auto.seasons import Season, Shape
from posterity.runtime.compiled import Floats, Ints

_FORETOLD = 0.55, 0.75  # the share of a cycle's variance that the others explain, over which the profile comes in
_CUSHION = 0.002  # of the mean, so that a zero has a log


def seasons_of_blocks(shape: Shape) -> list[Season]:
    years = [each for each in shape.seasons if each.name == "year" and each.period > 50]
    return [*(Season("month", each.period / 12, "month") for each in years if each.period > 200), *years]


def find_blocks(observed: Observations, season: Season, suspects: Ints) -> SharedSeason | None:
    """The own profiles of those of the `suspects` that have one. They are never negative."""
    slots, cycles, size = slots_of(season, observed)
    profiles, group = [np.zeros(size)], np.zeros(len(observed), int)
    logs = np.log(relative(np.maximum(observed.values[suspects], 0), season.period, np.inf) + _CUSHION)
    for s, own in zip(suspects.tolist(), logs, strict=True):
        (known,) = np.nonzero(~np.isnan(own))
        if len(known) < (1.8 if season.name == "year" else 4) * season.period:
            continue
        own = own[known]
        if observed.dates is not None and (season.name == "month" or season.period > 200):  # the steps are days
            weekdays = observed.dates[s, known] % 7
            own = own - (np.bincount(weekdays, own, 7) / np.maximum(np.bincount(weekdays, None, 7), 1))[weekdays]
        table = np.full((np.ptp(cycles[s, known]) + 1, size), np.nan)
        table[cycles[s, known] - cycles[s, known].min(), slots[s, known]] = own
        if (profile := _profile(table)).any():
            group[s] = len(profiles)
            profiles.append(profile)
    if len(profiles) == 1:
        return None
    return SharedSeason(season, np.array(profiles), group, np.sign(group) * 1.0, np.zeros(len(group)), is_own=True)


def _profile(table: Floats) -> Floats:
    """From the logs (cycles, slots). It is 0 unless each is foretold by the mean of the others in its slot."""
    known = ~np.isnan(table)
    others = known.sum(axis=0) - 1
    tested = known & (others > 0)
    errors = (table - (np.nansum(table, axis=0) - table) / np.maximum(others, 1))[tested]
    if tested.sum() < table.shape[1]:
        return np.zeros(table.shape[1])
    belief = np.interp(1 - np.mean(errors**2) / (np.var(table[tested]) + 1e-12), _FORETOLD, (0, 1))
    if belief == 0:
        return np.zeros(table.shape[1])
    ordered, slots = np.sort(table, axis=0), np.arange(table.shape[1])
    medians = (ordered[others // 2, slots] + ordered[(others + 1) // 2, slots]) / 2
    (filled,) = np.nonzero(~np.isnan(medians))
    profile = medians[filled]
    if len(profile) > 100:  # a median keeps the edges, and a slot that stands out of it is kept too
        smooth = median_filter(profile, 9, mode="wrap")
        profile = np.where(abs(profile - smooth) > 4 * np.median(abs(errors)), profile, smooth)
    return np.asarray(belief * (np.interp(np.arange(len(medians)), filled, profile) - np.median(profile)))
