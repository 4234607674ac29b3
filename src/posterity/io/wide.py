"""Tables laid out for the eye, turned into one row for each series and period."""

from collections.abc import Collection, Sequence

import polars as pl

from posterity.io.footers import drop_captions
from posterity.io.raw_table import SURPLUS, RawTable, distinct_names
from posterity.io.times.names import YEAR, meaning, period_kind
from posterity.runtime.text import listed

SERIES = "series"  # the key of series that were a column each
# What the names may be, and how many it takes to believe that they are.
FEWEST = {"time": 2, "year": 2, "month": 3, "quarter": 4, "clock": 3, "hour": 23}
# Columns that are only numbered from 1 are periods if they are this many, and follow the part that holds them.
NUMBERED = {("year", 12): "month", ("month", 31): "day", ("date", 24): "hour", ("day", 24): "hour"}


def _periods_across(names: list[str]) -> tuple[str, list[str]] | None:
    kinds = [period_kind(name) for name in names]
    if kinds.count("time") >= FEWEST["time"]:  # years among months are their totals, and are for freq= to sort out
        return "time", [name for name, kind in zip(names, kinds, strict=True) if kind in ("time", "year")]
    for kind, fewest in FEWEST.items():
        if kinds.count(kind) >= fewest:
            periods = [name for name, other in zip(names, kinds, strict=True) if other == kind]
            if kind != "year" or "date" not in map(meaning, names) or len(periods) > 9:  # else they may be item numbers
                return kind, periods
    numbered = [name for name in names if name.isdecimal() and len(name) <= 2]
    if numbered and [int(name) for name in numbered] == list(range(1, len(numbered) + 1)):
        before = meaning(names[names.index(numbered[0]) - 1])
        if part := NUMBERED.get((before or "", len(numbered))):
            return part, numbered
    return None


def unpivot(raw: RawTable, wanted: Collection[str]) -> tuple[str, str] | None:
    """Turn periods across the columns into rows. The names of the new columns of periods and values, if it did."""
    names = raw.table.columns
    found = _periods_across([name for name in names if name not in wanted])
    if found is None:
        return None
    kind, periods = found
    before, across = set(names[: names.index(periods[0])]), set(periods)
    others = [name for name in names if name not in across]
    labels = [name for name in others if name in before or name in wanted or name == SURPLUS] or others
    if not raw.typed:
        drop_captions(raw, periods)
    raw.notes.append(f"periods across the columns, from {periods[0]!r} to {periods[-1]!r}")
    if left_out := [name for name in others if name not in labels and raw.table[name].count()]:
        raw.notes.append(f"left out {listed(left_out, 6)}")

    period, value = raw.free_name(kind), raw.free_name("value")
    prefix = "^[a-zA-Z]+[ _]?" if kind == "hour" else "^[xX]"
    _lengthen(raw, labels, periods, pl.Series(period, periods).str.replace(prefix, ""), value, by_row=True)
    return period, value


def stack_series(raw: RawTable, series: Sequence[str], wanted: Collection[str | None]) -> str:
    """Put columns that are a series each below one another, under one more key. The name of the values' column."""
    labels = [name for name in raw.table.columns if name in wanted or name in raw.keys]
    key, value = distinct_names([*labels, SERIES, "value"])[-2:]
    _lengthen(raw, labels, list(series), pl.Series(key, series), value, by_row=False)
    raw.keys += (key,)
    return value


def _lengthen(raw: RawTable, labels: list[str], across: list[str], heads: pl.Series, value: str, by_row: bool) -> None:
    """A row for each cell of the columns `across`: its labels, its column's head, and its value."""
    cells, place = raw.table[across], pl.int_range(raw.table.height * len(across), eager=True)
    row, column = (place // cells.width, place % cells.width) if by_row else (place % len(cells), place // len(cells))
    if not all(dtype.is_numeric() for dtype in cells.dtypes):
        raw.stored.update(*(each.cast(pl.String).drop_nulls() for each in cells if each.dtype.is_float()))
        cells = cells if set(cells.dtypes) == {pl.String} else cells.cast(pl.String)
    stacked = cells.unpivot(variable_name=SURPLUS, value_name=SURPLUS * 2)[:, 1].alias(value)
    raw.rows = raw.row_numbers().gather(row)
    cell = stacked.gather(column * len(cells) + row)
    raw.table = pl.DataFrame([*(raw.table[name].gather(row) for name in labels), heads.gather(column), cell])


def flatten_outline(raw: RawTable, name: str, *, keep_totals: bool) -> None:
    """A pivot table lists each year above its quarters or months, in one column. Give those rows their year.

    The coarser rows are subtotals, unless a year has no finer ones. If they are kept, freq= chooses among them all.
    """
    cells = raw.table[name]
    top = [period_kind(cell) for cell in cells.head(8).drop_nulls()] if cells.dtype == pl.String else []
    part = next((part for part in ("month", "quarter") if top.count(part) > 1), None)
    if part is None or top[0] != "year":
        return
    kinds = cells.replace_strict({cell: period_kind(cell) or "" for cell in cells.drop_nulls().unique()}, default="")
    years = cells.str.extract(f"({YEAR.pattern})").set(kinds != "year", None).forward_fill()
    raw.put((years + " " + cells).zip_with(kinds.is_in(["month", "quarter"]), cells))
    raw.notes.append(f"{part}s dated by the year above them")
    if not keep_totals and set(years.drop_nulls()) == set(years.filter(kinds == part)):
        raw.skip(kinds.is_in(["year", "quarter"]) & (kinds != part))
