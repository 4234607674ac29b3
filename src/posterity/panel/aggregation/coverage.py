"""Whether the rows cover their first and last periods. A period is cut short if its rows stop earlier than any should.

The yardstick is the data's own habit, so a shop's day is whole when it closes, and a month when its last weekday ends.
"""

from datetime import timedelta

import numpy as np
import polars as pl

from posterity.calendars.parsing import DAY
from posterity.errors import PosterityError
from posterity.panel.aggregation.periods import Aggregation
from posterity.runtime.compiled import Floats
from posterity.runtime.text import time_text

_LEAST_SHORTFALL = 0.04  # of a slot: an hour of a day
_LONGEST_BREAK = 7  # days, as over Christmas. A shutdown that was longer is no habit
_WEEKS_OF_HABIT = 3  # from which each weekday has its own hours
_DAY = np.timedelta64(1, "D")


def covered(slots: pl.DataFrame, aggregation: Aggregation) -> tuple[pl.Series, list[str]]:
    """The first and last periods to keep, and notes. `slots` has each slot, in order, with its times and rows."""
    starts = slots[:, 0]
    _refuse_strays(starts, slots[:, 3])
    periods = aggregation.periods_of(starts).unique(maintain_order=True)
    late, early = _short_slots(slots, aggregation) if aggregation.frequency.days <= 7 else (False, False)
    if aggregation.by_day:
        days = starts.to_numpy()
        first, last = (aggregation.days_of(starts[at]).to_numpy() for at in (0, -1))
        weekdays, usual = _usual_pause(days)
        head, tail = np.busday_count([first[0], days[-1] + _DAY], [days[0], last[-1] + _DAY], weekdays).tolist()
        late, early = head > usual or (late and not head), tail > usual or (early and not tail)
    late &= aggregation.how != "last"
    if len(periods) <= late + early:
        raise PosterityError(f"The rows cover no whole period of freq={aggregation.freq!r}. Give a shorter one.")
    kept = aggregation.between(periods[[0, -1]])[int(late) : -1 if early else None]
    notes = [
        f"left out the first period, {time_text(periods[0])}, as the rows start at {time_text(slots[0, 1])}"
    ] * late
    notes += [
        f"left out the last period, {time_text(periods[-1])}, as the rows stop at {time_text(slots[-1, 2])}"
    ] * early
    return kept[[0, -1]], notes


def _short_slots(slots: pl.DataFrame, aggregation: Aggregation) -> tuple[bool, bool]:
    """Whether the first slot's rows start far later in it than the others', and the last one's stop far earlier."""
    starts, firsts, lasts, _ = slots
    if len(slots) < 3 or firsts.dtype == pl.Date:
        return False, False
    if getattr(starts.dtype, "time_zone", None) is None:
        starts, firsts, lasts = starts.cast(pl.Datetime), *(each.dt.replace_time_zone(None) for each in (firsts, lasts))
    length = (DAY if aggregation.by_day else aggregation.frequency.nanoseconds) / 1e9
    by_weekday = aggregation.by_day and len(slots) >= 7 * _WEEKS_OF_HABIT
    kinds = starts.dt.weekday() if by_weekday else pl.zeros(len(slots), eager=True)

    def excess(waits: pl.Series, edge: int) -> Floats:
        """Each wait less the usual one of its weekday, as a share of the slot."""
        wait = waits.dt.total_seconds(fractional=True) / length
        table = pl.DataFrame({"kind": kinds, "wait": wait, "other": wait.clone().scatter(edge, None)})
        usual = pl.col("other").median()
        return table.select(pl.col("wait") - usual.over("kind").fill_null(usual)).to_series().to_numpy()

    heads, tails = excess(firsts - starts, 0), excess(starts - lasts, len(slots) - 1)
    # Were events random, their waits would be exponential, and pass this bound in under 1% of tables.
    spread = np.quantile(np.abs([*heads[1:], *tails[:-1]]), 0.95)
    bound = max(_LEAST_SHORTFALL, (2 + 10 / (len(slots) - 1)) * spread)
    return bool(heads[0] > bound), bool(tails[-1] > bound)


def _usual_pause(days: np.ndarray) -> tuple[list[bool], float]:
    """The weekdays that have rows, and the most of them in a row that may plausibly have none."""
    weekdays = [True] * 7
    if len(days) >= 7 and np.median(np.diff(days)) <= timedelta(7):
        weekdays = np.isin(np.arange(7), (days.view(np.int64) + 3) % 7).tolist()
    if len(days) < 2:
        return weekdays, np.inf
    pauses = np.busday_count(days[:-1] + _DAY, days[1:], weekdays)
    common, rare = np.quantile(pauses, [0.95, 0.99], method="higher")
    return weekdays, float(min(2 * rare - np.median(pauses), 2 * common + _LONGEST_BREAK))


def _refuse_strays(slots: pl.Series, rows: pl.Series) -> None:
    """A mistyped or postdated row would fill the time between it and the others with zeros."""
    days, counts = pl.DataFrame({"day": slots.dt.date(), "rows": rows}).group_by("day").sum().sort("day")
    gaps = days.diff().dt.total_days().fill_null(0).to_numpy()
    after = int(gaps.argmax())
    apart, others = min(after, len(days) - after), np.delete(gaps, after)
    if not 0 < apart <= 2 or len(days) < 4 * apart + 2:
        return
    # A shop that opens again has its usual number of rows.
    are_few = (counts.head(apart) if after == apart else counts.tail(apart)).sum() <= min(3, np.median(counts) / 5)
    if gaps[after] > (max(28, 10 * others.max()) if are_few else max(365, 3 * others.sum())):
        stray = days[after - (after == apart)]
        raise PosterityError(f"The time {stray} is far from all the others; is it mistyped? Mend or remove the row.")
