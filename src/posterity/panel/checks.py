"""What can be wrong with a series' rows, found in one pass and put into words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from posterity import limits
from posterity.calendars import Calendar
from posterity.distributions.validation import read_only
from posterity.errors import PosterityError
from posterity.io import Reading, suggest_keys
from posterity.io.advice import option_text
from posterity.panel.covariates import BLANK
from posterity.panel.grouping import Grouped
from posterity.runtime.compiled import Bools, Floats, Ints, kernel
from posterity.runtime.text import count_text, time_text

FINE, EMPTY, OFF_GRID, REPEATED, INFINITE, STRAY, TOO_LONG, ZEROS_LEFT_OUT = range(8)

_LENGTHS = {"yearly": 365, "quarterly": 89, "monthly": 28, "weekly": 7, "daily": 0}  # in days, at the least
_SURE_SPAN = 100_000  # steps that are cheap, however few rows they hold


class Survey(NamedTuple):
    """(S,) each."""

    fault: Ints
    row: Ints  # the row at fault
    last: Ints  # the last row that has a value


def survey(steps: Floats, values: Floats, offsets: Ints, calendar: Calendar, cutoff: float, ask_zeros: bool) -> Survey:
    """Look each series over. Values from the step `cutoff` on do not count."""
    found = Survey(*np.zeros((3, len(offsets) - 1), np.int64))
    year = calendar.period("year") or 0.0
    steps_a_row = float(limits.STEPS_A_ROW if calendar.regular else np.inf)
    _survey(read_only(steps), read_only(values), offsets, cutoff, year, steps_a_row, ask_zeros, *found)
    return found


@kernel
def _survey(
    steps: Floats,
    values: Floats,
    offsets: Ints,
    cutoff: float,
    year: float,
    steps_a_row: float,
    ask_zeros: bool,
    faults: Ints,
    rows: Ints,
    lasts: Ints,
) -> None:
    for series in range(len(faults)):
        start, fault, row, last = offsets[series], FINE, 0, -1
        for i in range(start, offsets[series + 1]):
            if np.isnan(steps[i]) or (i > start and steps[i] == steps[i - 1]) or np.isinf(values[i]):
                fault, row = OFF_GRID if np.isnan(steps[i]) else INFINITE if np.isinf(values[i]) else REPEATED, i
                break
            if steps[i] < cutoff and not np.isnan(values[i]):
                last = i
        if fault == FINE and last < 0:
            fault = EMPTY
        elif fault == FINE and steps[last] - steps[start] > last - start:
            fault, row = _judge_gaps(steps, values, start, last, year, steps_a_row, ask_zeros)
        faults[series], rows[series], lasts[series] = fault, row, last


@kernel
def _judge_gaps(
    steps: Floats, values: Floats, start: int, last: int, year: float, steps_a_row: float, ask_zeros: bool
) -> tuple[int, int]:
    count, span = last + 1 - start, steps[last] - steps[start] + 1
    gap, after, smallest, total, whole = 0.0, start, np.inf, 0.0, True
    gaps, changes = 0, 0.0
    for i in range(start, last + 1):
        if i > start and steps[i] - steps[i - 1] > gap:
            gap, after = steps[i] - steps[i - 1], i
        if i > start:
            gaps += steps[i] - steps[i - 1] > 1
            change = abs(values[i] - values[i - 1])
            changes += change if change > 0 else 0.0
        if not np.isnan(values[i]):
            smallest, total, whole = min(smallest, values[i]), total + values[i], whole and values[i] % 1 == 0
    apart = min(after - start, last + 1 - after)
    stray = after - 1 if after - start == apart else after
    # A row or two, far from a dense rest, is what a mistyped year looks like.
    far = min(3 * (span - gap), year * (5 if stray == after else 50))  # a stray last row would move the forecast too
    if apart <= 2 and count >= 4 * apart + 2 and gap > max(far, 50, year / 2) and year > 0:
        return STRAY, stray
    if span > max(_SURE_SPAN, steps_a_row * count) or (span > limits.STEPS and steps_a_row < np.inf):
        return TOO_LONG, stray
    are_counts = whole and 1 <= smallest <= 2 and total <= 15 * count and span - count >= max(4, span / 10)
    # Takings differ widely from row to row, as readings do not, and their absent steps are many and scattered.
    are_takings = smallest > 0 and changes >= 0.15 * total and span - count >= span / 4 and gaps >= max(8, count / 8)
    if ask_zeros and (are_counts or (are_takings and steps_a_row < np.inf)):
        return ZEROS_LEFT_OUT, start
    return FINE, 0


def describe_faults(
    found: Survey, grouped: Grouped, reading: Reading, calendar: Calendar, steps: Floats
) -> dict[int, str]:
    """A message for each series at fault."""
    remedy_for_repeats = _remedy_for_repeats(reading) if (found.fault == REPEATED).any() else ""
    messages = {}
    for series in np.flatnonzero(found.fault).tolist():
        row, start, last = int(found.row[series]), int(grouped.offsets[series]), int(found.last[series])
        where = grouped.place(row, reading.time)
        count, span = last + 1 - start, steps[last] - steps[start] + 1
        repeated = f"Two rows have the same time, {where}. {remedy_for_repeats}"
        if found.fault[series] == REPEATED and grouped.table[str(reading.time)][row - 1 : row + 1].n_unique() > 1:
            repeated = (
                f"Two rows fall in one step of the calendar, which is {calendar}: {where} and the one before. "
                "Combine such rows with freq= and aggregate= (--freq, --aggregate), or give a finer freq=."
            )
        messages[series] = {
            EMPTY: f"The column {reading.value!r} has no values to fit.",
            OFF_GRID: f"The time {where} is off the calendar, which is {calendar}; mend it. Or name the frequency with "
            'freq= (--freq), to read each time as the step that it falls in; freq="irregular" uses real time.',
            REPEATED: repeated,
            INFINITE: f"The value at {where} is infinite; mend it, or make it missing.",
            STRAY: f"The time {where} is far from all the others; is its year mistyped? Mend or remove the row.",
            TOO_LONG: f"{count:,} rows span {span:,.0f} steps, past the limit of {limits.STEPS_A_ROW:,} a row or "
            f"{limits.STEPS:,} in all; the widest gap is at {where}. Mend that time, or set a coarser freq= (--freq).",
            ZEROS_LEFT_OUT: f"The values look like sales, but none is zero, and {span - count:,.0f} of {span:,.0f} "
            'steps have no row. If those were zeros, give missing="zero" (--missing zero); '
            'if unknown, missing="gap".',
        }[found.fault[series]]
    return messages


def blank_covariates(
    covariates: Mapping[str, Floats], flags: Sequence[str], levels: Mapping[str, tuple[str, ...]], values: Floats
) -> Iterator[str]:
    """A note on what became of the blanks in each covariate."""
    for name, column in covariates.items():
        if name in flags:
            yield f"{name!r} is 1 or blank, so blank is taken as 0."
        elif BLANK in levels.get(name, ()):
            yield f"A blank in {name!r} is taken as a category of its own."
        elif count := np.count_nonzero(~np.isnan(values[np.isnan(column)])):
            yield f"The fit leaves out {count_text(int(count), 'row')} with a value but no {name!r}."


def infinite_covariates(covariates: Mapping[str, Floats], grouped: Grouped, time: str | None) -> dict[int, str]:
    """A message for each series with an infinity in a covariate."""
    messages: dict[int, str] = {}
    for name, column in covariates.items():
        rows = np.flatnonzero(np.isinf(column))
        faulty, firsts = np.unique(np.searchsorted(grouped.offsets, rows, "right") - 1, return_index=True)
        for series, row in zip(faulty.tolist(), rows[firsts].tolist(), strict=True):
            messages[series] = f"{name!r} is infinite at {grouped.place(row, time)}; mend it, or make it missing."
    return messages


def untimed_values(keys: pl.DataFrame, faulty: pl.DataFrame, time: str | None) -> dict[int, str]:
    """A message for each series whose keys are among the `faulty`."""
    series = keys.with_row_index("\0series").join(faulty, on=keys.columns, how="semi", nulls_equal=True)["\0series"]
    return dict.fromkeys(series.to_list(), f"A row has a value but no {time!r}; mend it or remove it.")


def distant_origins(waits: Floats, origin: object) -> dict[int, str]:
    """A message for each series whose last value is too many steps before the origin."""
    message = f"The origin {origin} is over {limits.HORIZON:,} steps after the last value; is it mistyped?"
    return dict.fromkeys(np.flatnonzero(waits > limits.HORIZON).tolist(), message)


def early_origins(is_early: Bools, origin: object) -> dict[int, str]:
    """A message for each series that starts after the origin."""
    message = f"The origin {origin} is before the first row, which leaves no values to fit; give a later one."
    return dict.fromkeys(np.flatnonzero(is_early).tolist(), message)


def refuse_mixed_series(reading: Reading, ordered: pl.DataFrame) -> None:
    """Refuse repeated times that a column would explain. `ordered` holds the keys and the time, sorted."""
    times = ordered[:, -1]
    if reading.time is None or not (times[1:] == times[:-1]).any() or not (twice := ordered.is_duplicated()).any():
        return
    if set(suggest_keys(reading.table, reading.time)) - set(reading.by):
        when = time_text(times.filter(twice)[0])
        raise PosterityError(f"Two rows have the same time, {when}. {_remedy_for_repeats(reading)}")


def _remedy_for_repeats(reading: Reading) -> str:
    keys = suggest_keys(reading.table, reading.time) if reading.time else ()
    combine = aggregation_text(reading.table[str(reading.time)])
    if not (more := [key for key in keys if key not in reading.by]):
        return f"{combine} If they are of different series, name the column with by= (--by)."
    by = [_for_option(reading, key) for key in (*reading.by, *more)]
    column = reading.table[more[0]]
    is_part = len(more) == 1 and column.dtype.is_integer() and column.is_between(0, 53).all() and column.n_unique() > 3
    part = f" If {more[0]!r} is a part of the time, list it in time= (--time) after the rest." * is_part
    return f"If the table holds several series, give {option_text('by', by)}.{part} {combine}"


def _for_option(reading: Reading, name: str) -> str | int:
    """A column's name or, if a command line would split or garble that, its position."""
    return name if name.isprintable() and "," not in name else reading.table.get_column_index(name) + 1


def aggregation_text(times: pl.Series) -> str:
    """How to combine the rows of these times."""
    if not times.dtype.is_temporal():
        return "Keep one row for each step, or give dates and combine the rows with aggregate= (--aggregate)."
    days = times.head(100_000).drop_nulls().unique()
    freq = "daily"
    if times.dtype == pl.Date and len(days) > 2:  # such rows keep the calendar that they have
        least = days.sort().diff().dt.total_days().sort(nulls_last=True)[0]
        freq = next(name for name, length in _LENGTHS.items() if least >= length)
    return (
        f'To add up the rows of each period, give freq="{freq}", aggregate="sum" (--freq {freq} --aggregate sum); '
        "or combine them by count, mean, min, max or last."
    )
