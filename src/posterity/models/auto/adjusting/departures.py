"""Sudden departures from a series' course: wild values, shocks that are later undone, and jumps that stay."""

from typing import NamedTuple

import numpy as np

from posterity.runtime.compiled import Bools, Floats, Ints, inlined, kernel
from posterity.runtime.gapped import mean_of, range_of

SUDDEN = 5.5  # a departure is a surprise of this many typical ones, which is 4.4 standard deviations of a normal
LASTING = 7.5  # as large must it be to count for more than a row
JUMP = 10.0  # and as large for the level to start afresh
DOUBTFUL, CERTAIN = 4.0, 8.0  # between these, the chance rises that a surprising end is more than noise
UNDONE = 0.3  # a shock has passed once this share of its depth is left; it is then followed a little further
FEWEST = 8  # values from which to tell what is typical
NEIGHBOURS = 5  # cycles whose median change is the one expected
RECENT = 40  # steps, or days of an intraday series, after which a departure that has not passed has stayed
BRIEF = 3  # the most steps in a row that are wild values, and no shock
FOR_GOOD = 0.1  # the share of departures that stay, in a series that does not wander and has had none
_PASSING = 1.7  # the power of their age by which the others pass
SETTLED = 40  # steps, or a week of an intraday series, that show a level to have been reached
_OPENING = 3.0  # times the range of those, by which the first values must lie outside it to be left out
_SEASON = 0.3  # years, in each of which the odds that a departure stays grow by a further factor of e
_NEAR = 2016  # the most steps on each side that say what is typical there: a week of five minutes
_OUTVOTED = 10.0  # times as far from a change as the other cycle's is, for one of two cycles to be passed over
_ERROR = 30.0  # typical surprises, from which even a wandering series has more likely had a slip than a move
_FAR = 12.0  # mean changes from one day to the next, that an intraday departure must exceed
_RARE = 3  # the most shocks and jumps of an intraday series that is not jumpy by nature


class Departures(NamedTuple):
    """Those of S series. Sizes are of square roots, unless a series is signed."""

    aside: Bools  # (S, G): the values that are better as gaps
    brief: Bools  # (S, G): those of them that are wild values, and no part of a shock
    jumps: Floats  # (S, G): how far the level jumped, mostly 0
    start: Ints  # (S,): where a surprising end begins
    size: Floats  # (S,): how far it is from what went before
    chance: Floats  # (S,): that it is a departure at all; mostly 0
    for_good: Floats  # (S,): the share of such departures that never pass
    stays: Floats  # (S,): the chance that the end, if it is a departure, is one of those
    signed: Bools  # (S,)

    @property
    def restarts(self) -> Bools:
        """(S, G): where the level starts afresh, with a surprising end that is likelier to stay than to pass."""
        at_end = np.arange(self.jumps.shape[1]) == self.start[:, None]
        return np.asarray((self.jumps != 0) | at_end & ((self.chance > 0.5) & (self.stays > 0.5))[:, None])

    @property
    def discounted(self) -> Bools:
        """(S, G): the steps that were set aside, and those from a surprising end on that is likelier to pass."""
        from_end = np.arange(self.jumps.shape[1]) >= self.start[:, None]
        return np.asarray(self.aside | from_end & ((self.chance > 0.5) & (self.stays <= 0.5))[:, None])

    @property
    def is_jumpy(self) -> Bools:
        """(S,): whether a series has so many shocks and jumps that they are its nature."""
        shocks = np.count_nonzero(np.diff(self.aside & ~self.brief, axis=1), axis=1) // 2
        return np.asarray(shocks + np.count_nonzero(self.jumps, axis=1) > _RARE)

    def take(self, series: Ints) -> Departures:
        return Departures._make(each[series] for each in self)

    def levelled(self, values: Floats, jumps: Floats) -> Floats:
        """`values` (S, G) moved to the level that they end on, as if these `jumps` (S, G) had always been there."""
        values = values.copy()
        for s, step in zip(*np.nonzero(jumps), strict=True):
            y, jump = values[s], jumps[s, step]
            y[:step] = y[:step] + jump if self.signed[s] else _moved(y[:step], y[step], jump)
        return values

    def wild(self, values: Floats) -> tuple[Ints, Ints, Floats]:
        """The series and the step of each wild one of `values` (S, G), and how far it lay from the last one kept."""
        (some,) = np.nonzero(self.brief.any(axis=1))
        kept = ~np.isnan(values[some]) & ~self.aside[some]
        before = np.maximum.accumulate(np.where(kept, np.arange(kept.shape[1]), kept.argmax(axis=1)[:, None]), axis=1)
        places, steps = np.nonzero(self.brief[some])
        return some[places], steps, values[some[places], steps] - values[some[places], before[places, steps]]


def _moved(before: Floats, after: float, jump: float) -> Floats:
    """The values `before` a jump of their roots, at the level `after` it. Seasons and noise fall with the level."""
    if jump < 0 < after:
        return np.asarray(before * (np.sqrt(after) / (np.sqrt(after) - jump)) ** 2)
    return np.asarray(np.maximum(np.sqrt(abs(before)) + jump, 0) ** 2)


def departures(
    values: Floats, ends: Ints, periods: tuple[float, ...], day: int = 1, has_slots: bool = False, year: float = np.inf
) -> Departures:
    """Those of `values` (S, G) before their `ends`. A surprise that comes again after one of the `periods` is none.

    Where the calendar's slots have been searched, that holds only for a short season that has had few cycles.
    """
    # The root evens out the noise of sales and counts, and unlike the log it takes zeros.
    signed = range_of(values)[0] < 0
    roots, (count, size) = np.sqrt(values, where=~signed[:, None], out=values.copy()), values.shape
    (aside, brief), (sizes, chances, for_good, stays) = np.zeros((2, count, size), np.bool_), np.zeros((4, count))
    found = Departures(
        aside, brief, np.zeros(values.shape), np.zeros(count, int), sizes, chances, for_good, stays, signed
    )
    far = _FAR * mean_of(abs(roots[:, day:] - roots[:, :-day])) if day > 1 else np.zeros(count)
    _find(
        roots,
        ends,
        far / 2,
        np.array(periods, float),
        has_slots,
        RECENT * day,
        found,
        np.empty(size),
        np.empty(NEIGHBOURS),
    )
    if day > 1:
        _keep_rare(found, roots, far)
    aside |= _opening(roots, ends, max(SETTLED, 7 * day))
    for s in np.flatnonzero(chances).tolist():
        stays[s], for_good[s] = _chance_of_staying(found, s, int(ends[s] - found.start[s]), age_unit(day), year)
    return found


def _chance_of_staying(found: Departures, s: int, age: int, unit: int, year: float) -> tuple[float, float]:
    """That of a surprising end of `age` steps, and the share `for_good` that gives it.

    The prior is worth two of the series' own departures. Of those that passed, only as long ones say anything of it.
    """
    prior = chance_of_lasting(age / unit, np.array(np.inf), for_good_after((age - 1) / year, found.for_good[s]))
    edges = np.flatnonzero(np.diff(found.aside[s, : found.start[s]], prepend=False, append=False))
    passed, stayed = np.count_nonzero(edges[1::2] - edges[::2] >= age), np.count_nonzero(found.jumps[s])
    chance = float(2 * prior + stayed) / (2 + stayed + passed)
    return chance, chance / (chance + (1 - chance) * max(age / unit, 1) ** _PASSING)


def _opening(roots: Floats, ends: Ints, settled: int) -> Bools:
    """(S, G): a first ramp or peak, as of a launch, that lies far outside all that the later half has been since."""
    steps, known = np.arange(roots.shape[1]), ~np.isnan(roots)
    middles = (known.argmax(axis=1) + ends) // 2
    low, high = (each[:, None] for each in range_of(np.where(steps >= middles[:, None], roots, np.nan)))
    is_settled = (ends - middles >= settled)[:, None] & (high > low)
    is_far = (roots > high + _OPENING * (high - low)) | (roots < low - _OPENING * (high - low))
    is_inside = np.logical_or.accumulate((roots >= low) & (roots <= high), axis=1)
    opening = known & ~is_inside
    far, near = (np.count_nonzero(opening & each, axis=1, keepdims=True) for each in (is_far, ~is_far))
    return np.asarray(opening & is_settled & (far > 0) & (near > BRIEF))  # one that ends abruptly is a jump


def _keep_rare(found: Departures, roots: Floats, far: Floats) -> None:
    """Intraday series are often jumpy by nature, which the direct forecaster learns. Only rare events are left."""
    is_jumpy, is_shock = found.is_jumpy, found.aside & ~found.brief
    series, steps, moves = found.wild(roots)
    found.brief[series, steps] = abs(moves) >= far[series] / np.where(is_jumpy[series], 1, 2)
    found.aside[:] = found.brief | is_shock & ~is_jumpy[:, None]
    found.jumps[is_jumpy[:, None] | (abs(found.jumps) < far[:, None])] = 0
    found.chance[:] *= np.clip(2 * abs(found.size) / (far + 1e-300) - 1, 0, 1) * ~is_jumpy


def age_unit(day: int) -> int:
    """The steps that a surprising end's age is counted in: one, or four hours of intraday data."""
    return max(day // 6, 1)


def for_good_after(years: Floats | float, for_good: Floats | float = FOR_GOOD) -> Floats:
    """The share that stay, of departures as old as this: what lasts for seasons seldom passes, in any steps."""
    return np.asarray(for_good / (for_good + (1 - for_good) * np.exp(-np.minimum(years / _SEASON, 30))))


def chance_of_lasting(age: Floats | float, leads: Floats, for_good: Floats | float = FOR_GOOD) -> Floats:
    """The chance that a departure which has lasted `age` steps is still there, `leads` later.

    Of those that do not stay `for_good`, the share that lasts n steps is n^−1.7.
    """
    now, later = (for_good + (1 - for_good) * (np.maximum(age, 1) + more) ** -_PASSING for more in (0, leads))
    return np.asarray(later / now)


@kernel
def _find(
    values: Floats, ends: Ints, least: Floats, periods: Floats, has_slots: bool, recent: int, found: Departures,
    surprises: Floats, nearest: Floats,
) -> None:  # fmt: skip
    for series in range(len(values)):
        y, end = values[series], ends[series]
        if end < FEWEST:
            continue
        cycle = 1  # the longest whole season that the series holds often enough to outvote a shock
        for period in periods:
            if period == int(period) and 3 * period <= end:
                cycle = int(period)
        _set_surprises(y, end, cycle, surprises, nearest)
        overall, reach = _typical(surprises, 1, end), min(max(FEWEST, cycle), _NEAR)
        row = 1
        while row < end:
            size, after = abs(surprises[row]), row + 1
            if (
                size > max(DOUBTFUL * overall, least[series])
                and not _recurs(surprises, row, end, periods, has_slots)
                and not _goes_on(y, row)
            ):
                size /= max(overall, _typical(surprises, max(row - reach, 1), min(row + reach, end)))
                back = _recovery(y, surprises, row, end, cycle, size > LASTING) if size > SUDDEN else row
                if back > row:
                    for shocked in range(row, back):
                        found.aside[series, shocked] = not np.isnan(y[shocked])
                        found.brief[series, shocked] = found.aside[series, shocked] and back - row <= BRIEF
                    after = back + 1
                elif row == 1 and size > LASTING:
                    found.aside[series, 0] = found.brief[series, 0] = True
                elif (
                    end - row <= recent and row >= FEWEST and size > DOUBTFUL and _stays(y, surprises, row, end, cycle)
                ):
                    wandering = _wandering(surprises, row, SUDDEN * overall) / (1 + (size / _ERROR) ** 2)
                    _add_to_end(found, series, y, row, surprises[row], size, FOR_GOOD + 0.85 * wandering)
                elif size > JUMP:
                    found.jumps[series, row] = surprises[row]
            row = after


@inlined
def _add_to_end(found: Departures, s: int, y: Floats, row: int, surprise: float, size: float, for_good: float) -> None:
    """A recent departure begins the surprising end, or joins one that is itself still likelier to pass than to stay."""
    start, earlier = found.start[s], found.for_good[s]
    if found.chance[s] > 0 and earlier < (1 - earlier) * (row - start) ** -_PASSING:
        for between in range(start, row):
            found.aside[s, between] = not np.isnan(y[between])
        found.size[s] += surprise
        found.chance[s] = _chance_of_departure(size * abs(found.size[s] / surprise))
    elif _chance_of_departure(size) >= found.chance[s]:
        found.jumps[s, start] = found.size[s] * (found.chance[s] == 1)
        found.start[s], found.size[s], found.for_good[s] = row, surprise, for_good
        found.chance[s] = _chance_of_departure(size)


@inlined
def _chance_of_departure(size: float) -> float:
    return min(max((size - DOUBTFUL) / (CERTAIN - DOUBTFUL), 0.0), 1.0)


@inlined
def _goes_on(y: Floats, row: int) -> bool:
    """Whether a change is much like the two before it, as where a line nears 0 and its root falls ever faster."""
    if row < 3:
        return False
    change, before, earlier = y[row] - y[row - 1], y[row - 1] - y[row - 2], y[row - 2] - y[row - 3]
    return bool(0.5 < change / before < 2 and 0.5 < before / earlier < 2)


@inlined
def _stays(y: Floats, surprises: Floats, start: int, end: int, cycle: int) -> bool:
    """Whether the last value is still about as far from the cycle before the departure as it went."""
    usual = y[start - cycle + (end - 1 - start) % cycle] if start >= cycle else np.nan
    return bool(not (y[end - 1] - usual) / surprises[start] < UNDONE or start == end - 1)


@inlined
def _wandering(surprises: Floats, end: int, limit: float) -> float:
    """From the correlation of successive changes, which is −1/2 for noise about a level and 0 for a random walk."""
    products = squares = 0.0
    for row in range(2, end):
        if abs(surprises[row]) < limit and abs(surprises[row - 1]) < limit:
            products, squares = products + surprises[row] * surprises[row - 1], squares + surprises[row] ** 2
    return min(max(1 + 4 * products / squares, 0.0), 1.0) * end / (end + 30) if squares > 0 else 0.0


@inlined
def _set_surprises(y: Floats, end: int, cycle: int, surprises: Floats, nearest: Floats) -> None:
    """Each value's change from the one before, less the median of that change in the nearest cycles."""
    before = 0
    for row in range(1, end):
        count, step = 0, 0
        while count < len(nearest) and step < 4 * len(nearest):
            shift = (step // 2 + 1) * cycle * (1 if step % 2 else -1)
            step += 1
            if before + shift >= 0 and row + shift < end:
                change, place = y[row + shift] - y[before + shift], count
                if not np.isnan(change):
                    while place > 0 and nearest[place - 1] > change:
                        nearest[place] = nearest[place - 1]
                        place -= 1
                    nearest[place] = change
                    count += 1
        expected = (nearest[count // 2] + nearest[(count - 1) // 2]) / 2 if count else np.nan
        if count == 2:  # two cannot outvote a wild one, so one that is far from both the others is passed over
            low, high = abs(nearest[0] - y[row] + y[before]), abs(nearest[1] - y[row] + y[before])
            expected = nearest[0] if high > _OUTVOTED * low else nearest[1] if low > _OUTVOTED * high else expected
        surprises[row] = (y[row] - y[before] - expected) / np.sqrt(row - before)
        if not np.isnan(y[row]):
            before = row


@kernel
def _typical(surprises: Floats, start: int, stop: int) -> float:
    """The mean size of the surprises, without the far larger ones, and without zeros lest every sale look wild."""
    mean, kept = np.inf, 0
    while True:
        total, count = 0.0, 0
        for row in range(start, stop):
            if 1e-12 < abs(surprises[row]) < 3.5 * mean:
                total, count = total + abs(surprises[row]), count + 1
        if count == kept or count == 0:  # one or two changes in a series that is otherwise exact are not typical
            return mean if kept > 2 else mean / 50
        mean, kept = total / count, count


@inlined
def _recurs(surprises: Floats, row: int, end: int, periods: Floats, has_slots: bool) -> bool:
    """Whether a like surprise comes a season before or after, as at Christmas."""
    for period in periods:
        if has_slots and (period > 200 or end >= 6 * period):
            continue
        slack = 0 if period == int(period) else 1
        for centre in (row - int(period + 0.5), row + int(period + 0.5)):
            for other in range(max(centre - slack, 1), min(centre + slack + 1, end)):
                if 0.5 < surprises[other] / surprises[row] < 2:
                    return True
    return False


@inlined
def _recovery(y: Floats, surprises: Floats, start: int, end: int, cycle: int, may_last: bool) -> int:
    """The first row after the shock that begins at `start`, or `start` if the series stays where it went."""
    if start == end - 1:
        return start
    if surprises[start + 1] / surprises[start] < UNDONE - 1:
        return start + 1
    if not may_last or start < max(cycle, FEWEST):
        return start
    depth, gone, passed = 0.0, 0.0, start
    for row in range(start, end):
        if passed == start and row > start + end // 3:
            break
        usual = y[start - cycle + (row - start) % cycle]  # the last cycle before the shock
        if not np.isnan(y[row] - usual):
            # The longer it has lasted, the more rows it takes to call it over.
            gone += (np.sign(surprises[start]) * (y[row] - usual) - gone) / (1 + (row - start) // 12)
            depth = max(depth, gone)
            if passed == start and gone <= UNDONE * depth:
                passed = row
            if passed > start and (gone < 0.05 * depth or row - passed > (passed - start) / 2 or row == end - 1):
                return row
    return passed
