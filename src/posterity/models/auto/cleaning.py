"""Sudden departures from a series' course: wild values, shocks that are later undone, and jumps that stay."""

import numpy as np

from posterity.runtime.compiled import Bools, Floats, Ints, kernel

SUDDEN = 5.5  # a departure is a surprise of this many typical ones, which is 4.4 standard deviations of a normal
LASTING = 7.5  # as large must it be to count for more than a row, or at the last row, where nothing yet confirms it
JUMP = 10.0  # and as large for the level to start afresh
UNDONE = 0.3  # a shock has passed once this share of its depth is left; it is then followed a little further
FEWEST = 8  # values from which to tell what is typical
NEIGHBOURS = 5  # cycles whose median change is the one expected


def shocks(values: Floats, ends: Ints, periods: tuple[float, ...]) -> tuple[Bools, Bools]:
    """The rows of `values` (S, T) that are better as gaps, and those where the level jumps. Series end at `ends`."""
    # The root evens out the noise of sales and counts, and unlike the log it takes zeros.
    signed = (values < 0).any(axis=1, keepdims=True)
    roots = np.sqrt(values, where=~signed, out=values.copy())
    found, jumps = np.zeros((2, *values.shape), np.bool_)
    _find(roots, ends, np.array(periods, float), found, jumps, np.empty(values.shape[1]), np.empty(NEIGHBOURS))
    return found, jumps


@kernel
def _find(
    values: Floats, ends: Ints, periods: Floats, found: Bools, jumps: Bools, surprises: Floats, nearest: Floats
) -> None:
    for series in range(len(values)):
        y, end = values[series], ends[series]
        if end < FEWEST:
            continue
        cycle = 1  # the longest whole season that the series holds often enough to outvote a shock
        for period in periods:
            if period == int(period) and 3 * period <= end:
                cycle = int(period)
        _set_surprises(y, end, cycle, surprises, nearest)
        overall, reach = _typical(surprises, 1, end), max(FEWEST, cycle)
        row = 1
        while row < end:
            size, after = abs(surprises[row]), row + 1
            if size > SUDDEN * overall and not _recurs(surprises, row, end, periods):
                size /= max(overall, _typical(surprises, max(row - reach, 1), min(row + reach, end)))
                if size > SUDDEN:
                    back = _recovery(y, surprises, row, end, cycle, size > LASTING)
                    if back > row:
                        for shocked in range(row, back):
                            found[series, shocked] = not np.isnan(y[shocked])
                        after = back + 1
                    elif row == 1 and size > LASTING:
                        found[series, 0] = True
                    elif size > JUMP:
                        jumps[series, row] = True
            row = after


@kernel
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
        if count == kept or count == 0:
            return mean
        mean, kept = total / count, count


@kernel
def _recurs(surprises: Floats, row: int, end: int, periods: Floats) -> bool:
    """Whether a like surprise comes a season before or after, as at Christmas."""
    for period in periods:
        slack = 0 if period == int(period) else 1
        for centre in (row - int(period + 0.5), row + int(period + 0.5)):
            for other in range(max(centre - slack, 1), min(centre + slack + 1, end)):
                if 0.5 < surprises[other] / surprises[row] < 2:
                    return True
    return False


@kernel
def _recovery(y: Floats, surprises: Floats, start: int, end: int, cycle: int, may_last: bool) -> int:
    """The first row after the shock that begins at `start`, or `start` if the series stays where it went."""
    if start == end - 1:
        return end if may_last else start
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
