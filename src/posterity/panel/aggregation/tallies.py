"""Running totals of rows, for each series and slot. Those of any two sets of rows merge into those of both.

So a file is tallied as it streams past, a cluster tallies each partition, and an update completes a period that had
only begun. A saved fit holds the tallies, and not the rows.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import polars as pl

from posterity import limits
from posterity.errors import PosterityError
from posterity.io import Reading
from posterity.io.frames import stack
from posterity.panel.aggregation.coverage import covered
from posterity.panel.aggregation.periods import Aggregation
from posterity.panel.covariates import is_text
from posterity.runtime.text import count_text, time_text

ROWS, FIRST, LAST = "(rows)", "(first time)", "(last time)"  # the two times are those of rows with a value
_FEWEST_DAYS = 10  # that show a series' own habit


@dataclass(frozen=True)
class Tallies:
    """`table` has the keys, the slot, the value and the covariates so far, and the columns that merging them needs."""

    aggregation: Aggregation
    roles: Reading  # with no rows
    covariates: tuple[str, ...]
    table: pl.DataFrame
    ends: pl.Series | None = None  # the first and the last period, once they are settled
    flags: tuple[str, ...] = ()  # the covariates that are 1 or blank, which is settled with them

    @classmethod
    def of(
        cls, reading: Reading, covariates: Sequence[str], aggregation: Aggregation, rows: pl.LazyFrame | None = None
    ) -> Tallies:
        """Those of the reading's table, or of other `rows` like it."""
        if reading.time is None:
            raise PosterityError(
                "aggregate= needs dates, and the data has none. Name their column with time= (--time)."
            )
        time, value, table = reading.time, str(reading.value), reading.table
        table = table.reverse() if aggregation.how == "last" and is_newest_first(table[time]) else table
        names = tuple(name for name in dict.fromkeys(covariates) if name not in (*reading.by, time, value))
        timed = pl.when((number := _summable(table[value])).is_not_null()).then(pl.col(time))
        slot = aggregation.slot(pl.col(time), table[time].dtype)
        rows = (table.lazy() if rows is None else rows).select(
            *reading.by, slot, number, *(_summable(table[name]) for name in names), **{FIRST: timed, LAST: timed}
        )
        tallies = cls(aggregation, replace(reading, table=table.clear()), names, table)
        counts = (pl.col(name).count().cast(pl.Int64).alias(_known(name)) for name in (value, *names))
        totals = rows.group_by(*reading.by, time).agg(*tallies._totals(), pl.len().cast(pl.Int64).alias(ROWS), *counts)
        table = totals.collect(engine="streaming")
        if untimed := table.filter(pl.col(time).is_null())[_known(value)].sum():
            raise PosterityError(
                f"There is no {time!r} in {count_text(int(untimed), 'row')} with a value. Mend or remove them."
            )
        return replace(tallies, table=table.drop_nulls(time))

    def merged(self, *tables: pl.DataFrame) -> Tallies:
        """These tallies and those of later rows."""
        return replace(self, table=self._by_time(stack([self.table, *tables])), ends=None)

    def refuse_repeats(self, more: pl.DataFrame) -> None:
        """An export that overlaps the last would be added twice. Its slots then have the very tallies that these do."""
        on = [*self.roles.by, self._time]
        shared = more.drop_nulls(FIRST).join(self.table, on=on, how="semi", nulls_equal=True)
        same = shared.join(self.table, on=[*on, ROWS, FIRST, LAST], nulls_equal=True, suffix=" before")
        same = same.filter(pl.col(self._value).is_close(pl.col(f"{self._value} before"))).sort(self._time)
        # Rows with one time, such as a date, may well tally alike in a single slot.
        is_telling = same[self._time].n_unique() > 1 or (same[FIRST] < same[LAST]).any()
        if self.aggregation.adds and is_telling and 2 * len(same) > len(shared):
            first, last = map(time_text, same[self._time][[0, -1]])
            raise PosterityError(
                f"The fit already has these rows from {first} to {last}, and would count them twice. Give only the "
                f"rows after {time_text(self.table[LAST].max())}, or fit all the rows again."
            )

    def example(self) -> pl.DataFrame:
        """Keys, times, values and covariates of the types that the rows had."""
        return self.table.select(*self.roles.by, pl.col(FIRST).alias(self._time), self._value, *self.covariates)

    def future(self, reading: Reading) -> Reading:
        """Future covariates, averaged over each period as those of the history are."""
        table, time = reading.table, str(reading.time)
        if reading.time is None or not table[time].dtype.is_temporal():
            return reading
        names = [name for name in self.covariates if name in table]
        periods = self.aggregation.period(self.aggregation.slot(pl.col(time), table[time].dtype)).alias(time)
        cells = {name: _summable(table[name]) for name in names}
        cells |= {name: cells[name].fill_null(0) for name in names if name in self.flags}
        means = (cell.max() if is_text(table[name]) else cell.mean() for name, cell in cells.items())
        return replace(reading, table=table.group_by(*reading.by, periods).agg(means))

    def of_series(self, keys: pl.DataFrame) -> Tallies:
        return replace(self, table=self.table.join(keys, on=keys.columns, how="semi", nulls_equal=True))

    def overall(self, table: pl.DataFrame) -> pl.DataFrame:
        """Tallies without keys or values: what all the series' rows in each slot say together."""
        sums = [column for name in self._numbers for column in (name, _known(name))]
        return table.group_by(self._time).agg(pl.min(FIRST), pl.max(LAST), *map(pl.sum, [_known(self._value), *sums]))

    def settled(self, overall: pl.DataFrame | None = None) -> tuple[Tallies, list[str]]:
        """The tallies with what their series share, and notes on the periods left out. A piece is given `overall`."""
        overall = self.overall(self.table) if overall is None else overall
        slots = overall.drop_nulls(FIRST).sort(self._time)[:, :4]
        if slots.is_empty():
            raise PosterityError(f"Column {self._value!r} has no values to combine.")
        ends, notes = covered(slots, self.aggregation)
        flags = (
            name for name in self._numbers if overall[name].sum() and (overall[name] == overall[_known(name)]).all()
        )
        return replace(self, ends=ends, flags=tuple(flags)), notes

    def reading(self) -> Reading:
        """A row for each series and period, sorted. The tallies must be settled."""
        assert self.ends is not None
        notes: list[str] = []
        (first, last), time, known = (
            map(pl.lit, (self.ends[:1], self.ends[1:])),
            pl.col(self._time),
            _known(self._value),
        )
        slots = self._from_whole_periods(notes)
        table = self._by_time(slots.with_columns(self.aggregation.period(time).alias(self._time)))
        # Past the end, only rows without a value count: they give the future of the covariates.
        is_future = (time > last.first()) & (pl.col(ROWS) > pl.col(known)) & bool(self.covariates)
        table = table.filter(time.is_between(first.first(), last.first()) | is_future)
        short = table.filter(pl.col(known) > 0, pl.col(known) < pl.col(ROWS), time <= last.first())
        if len(short) and self.aggregation.how == "sum":
            notes.append(f"blank values add nothing to the sums of {count_text(len(short), 'period')}")
        table = table.with_columns(
            pl.when(time <= last.first()).then(self._result()), *map(self._mean, self.covariates)
        )
        if self.aggregation.fills and (self.aggregation.adds or self.aggregation.how == "last"):
            table = self._filled(table, self.aggregation.between(self.ends), notes)
        order = [*self.roles.by, self._time]
        table = table.select(*order, self._value, *self.covariates).sort(order, nulls_last=True)
        return replace(self.roles, table=table, notes=(*self.roles.notes, *notes), rows=int(self.table[ROWS].sum()))

    def to_json(self) -> dict[str, Any]:
        """All but the table and the roles. The ends are saved since some series alone may not show them."""
        assert self.ends is not None
        settled = {"ends": self.ends.to_physical().to_list(), "flags": self.flags}
        return {**asdict(self.aggregation), "covariates": self.covariates, **settled}

    @classmethod
    def from_json(cls, fields: dict[str, Any], saved: Reading) -> Tallies:
        aggregation, table = Aggregation(fields["how"], fields["freq"], fields["fills"]), saved.table
        ends = pl.Series(fields["ends"], dtype=pl.Int64).cast(table[str(saved.time)].dtype)
        roles = replace(saved, table=table.clear())
        return cls(aggregation, roles, tuple(fields["covariates"]), table, ends, tuple(fields["flags"]))

    @property
    def _time(self) -> str:
        return str(self.roles.time)

    @property
    def _value(self) -> str:
        return str(self.roles.value)

    @property
    def _numbers(self) -> list[str]:
        return [name for name in self.covariates if not is_text(self.table[name])]

    def _totals(self) -> list[pl.Expr]:
        """What rows, or tallies, come to."""
        value, latest = pl.col(self._value), pl.col(LAST)
        ways = {"min": value.min(), "max": value.max(), "last": value.filter(latest == latest.max()).last()}
        covariates = (pl.sum(name) if name in self._numbers else pl.max(name) for name in self.covariates)
        return [ways.get(self.aggregation.how, value.sum()), *covariates, pl.min(FIRST), latest.max()]

    def _by_time(self, table: pl.DataFrame) -> pl.DataFrame:
        counts = (pl.sum(name) for name in (ROWS, *map(_known, (self._value, *self.covariates))))
        return table.group_by(*self.roles.by, self._time).agg(*self._totals(), *counts)

    def _result(self) -> pl.Expr:
        value, known = pl.col(self._value), pl.col(_known(self._value))
        result = {"count": known, "mean": value / known}.get(self.aggregation.how, value)
        return pl.when(known > 0).then(result).alias(self._value)

    def _mean(self, name: str) -> pl.Expr:
        """A covariate's mean. For a flag that is 1 or blank, that is the share of the rows which have it."""
        total, known = pl.col(name), pl.col(_known(name))
        if is_text(self.table[name]):
            return total
        return total / pl.col(ROWS) if name in self.flags else pl.when(known > 0).then(total / known).alias(name)

    def _over_series(self, column: pl.Expr) -> pl.Expr:
        return column.over(self.roles.by) if self.roles.by else column

    def _from_whole_periods(self, notes: list[str]) -> pl.DataFrame:
        """The slots, without the first period of a steady series that began well into it, such as a new shop's."""
        if (
            not (self.roles.by and self.aggregation.adds and self.aggregation.by_day)
            or self.aggregation.frequency.days < 7
        ):
            return self.table
        time, period = pl.col(self._time), self.aggregation.period
        days = time.filter(pl.col(FIRST).is_not_null()).sort()
        gaps = days.diff().dt.total_days()
        series = self.table.group_by(self.roles.by).agg(
            days.first(), **{ROWS: (2 * gaps.max() - gaps.median()).ceil().cast(pl.Int64), FIRST: days.len()}
        )
        is_late = (pl.col(FIRST) >= _FEWEST_DAYS) & (period(time - pl.duration(days=ROWS)) == period(time))
        late = series.filter(is_late).select(*self.roles.by, period(time).alias(FIRST))
        periods = self.table.select(*self.roles.by, period(time).alias(FIRST)).with_row_index(ROWS)
        kept = periods.join(late, on=late.columns, how="anti", nulls_equal=True)[ROWS]
        if len(late) and (count := int((late[FIRST] > periods[FIRST].min()).sum())):
            notes.append(f"left out the first period of {count:,} series that began within it")
        return self.table[kept]

    def _filled(self, table: pl.DataFrame, periods: pl.Series, notes: list[str]) -> pl.DataFrame:
        """A row for each period from a series' first on. One with no rows has the covariates of the one before."""
        on, value = [*self.roles.by, self._time], pl.col(self._value)
        valued, start = table.filter(value.is_not_null()), pl.col(self._time).min()
        starts = valued.group_by(self.roles.by).agg(start) if self.roles.by else valued.select(start)
        places = periods.search_sorted(starts[self._time]).cast(pl.Int64)
        if (len(periods) - places).sum() > limits.RESULT_NUMBERS:
            raise PosterityError(
                f"The series have over {limits.RESULT_NUMBERS:,} periods in all, which is the limit. Give a coarser "
                "freq= (--freq), or fewer keys."
            )
        every = starts.with_columns(pl.int_ranges(places, len(periods)).alias(self._time)).explode(self._time)
        every = every.with_columns(periods.gather(every[self._time]).alias(self._time))
        table = table.join(every, on=on, how="full", coalesce=True, nulls_equal=True).sort(on)
        is_empty = pl.col(ROWS).is_null()
        # A day with no rows is common enough, but a week or a month may be missing from the export.
        if (count := table[ROWS].null_count()) and (not self.aggregation.adds or self.aggregation.frequency.days >= 7):
            filling = "0 for" if self.aggregation.adds else "the value carried into"
            notes.append(f"{filling} {count_text(count, 'period')} with no rows")

        def filled(name: str) -> pl.Expr:
            is_zero = name in self.flags or (name == self._value and self.aggregation.adds)
            filling = 0 if is_zero else self._over_series(pl.col(name).forward_fill())
            return pl.when(is_empty).then(filling).otherwise(name).alias(name)

        return table.with_columns(map(filled, (self._value, *self.covariates)))


def is_newest_first(times: pl.Series) -> bool:
    """Whether the rows run backwards, as in a bank statement. Of those with one date, the first is then the latest."""
    steps = times.to_physical().diff()
    return (steps < 0).sum() > 3 * (steps > 0).sum()


def _known(name: str) -> str:
    """The column that counts the rows in which this one is not blank."""
    return f"({name} known)"


def _summable(column: pl.Series) -> pl.Expr:
    """A column in a type whose sums neither overflow nor round early, with null for what is missing."""
    cells = pl.col(column.name)
    if is_text(column):
        return cells.cast(pl.String)
    return cells.cast(pl.Int64) if column.dtype.is_integer() else cells.cast(pl.Float64).fill_nan(None)
