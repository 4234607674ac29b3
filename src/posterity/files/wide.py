"""Tables with periods across the columns, turned into one row for each period."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import pairwise

import polars as pl

from posterity.errors import PosterityError
from posterity.files.draft import SURPLUS, Draft, listed
from posterity.files.header import COMPACT_DATE, YEAR
from posterity.files.numbers import is_number
from posterity.files.spellings import folded, is_clock, is_time, meaning, month_number

# What the names may be, and how many it takes to believe that they are.
FEWEST = {"time": 2, "year": 2, "month": 3, "quarter": 4, "clock": 3, "hour": 23}
# Columns that are only numbered from 1 are periods if they are this many, and follow the part that holds them.
NUMBERED = {("year", 12): "month", ("month", 31): "day", ("date", 24): "hour", ("day", 24): "hour"}


@lru_cache(maxsize=4096)
def _period_kind(name: str) -> str | None:
    text = folded(name)
    if is_number(text):
        return "year" if YEAR.fullmatch(text) else "time" if COMPACT_DATE.fullmatch(text) else None
    if is_time(text.removeprefix("x")):  # R puts an X before a name that starts with a digit
        return "year" if re.fullmatch(rf"\D*{YEAR.pattern}(?:\*| ?[(\[].*| \w)?", text) else "time"
    if month_number(text):
        return "month"
    if re.fullmatch("(?:q|qtr) ?[1-4]", text):
        return "quarter"
    return "hour" if re.fullmatch("(?:h|he|hr|hour)[ _]?[0-9]{1,2}", text) else "clock" if is_clock(text) else None


def _periods_across(names: list[str]) -> tuple[str, list[str]] | None:
    kinds = [_period_kind(name) for name in names]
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


def unpivot(draft: Draft, wanted: Collection[str]) -> tuple[str, str] | None:
    """Turn periods across the columns into rows. The names of the new columns of periods and values, if it did."""
    names = draft.table.columns
    found = _periods_across([name for name in names if name not in wanted])
    if found is None:
        return None
    kind, periods = found
    if kind == "month" and (12, 1) in pairwise(map(month_number, periods)):
        raise PosterityError(
            f"The months run from {periods[0]!r} to {periods[-1]!r}, so each row spans two years. "
            "Give each month its calendar year."
        )
    first = names.index(periods[0])
    gone = set(periods)
    others = [name for name in names if name not in gone]
    labels = [name for name in others if name in wanted or name == SURPLUS or names.index(name) < first] or others
    if not draft.typed:
        _drop_captions(draft, periods)
    period, value = draft.free_name(kind), draft.free_name("value")
    cells = draft.table.select(periods)
    if pl.String in cells.dtypes or not all(dtype.is_numeric() for dtype in cells.dtypes):
        cells = cells.select(pl.all().cast(pl.String))
    source = pl.int_range(cells.height * len(periods), eager=True)
    row, column = source // len(periods), source % len(periods)
    spelled = pl.Series(
        period, [re.sub("^[xX]|^[a-zA-Z]+[ _]?" if kind == "hour" else "^[xX]", "", p) for p in periods]
    )
    values = cells.unpivot(variable_name=SURPLUS, value_name=value)[value].gather(column * cells.height + row)
    draft.rows = draft.row_numbers().gather(row)
    draft.table = pl.DataFrame([*(draft.table[name].gather(row) for name in labels), spelled.gather(column), values])
    draft.notes.append(f"periods across the columns, from {periods[0]!r} to {periods[-1]!r}")
    if left_out := [name for name in others if name not in labels and name not in draft.unnamed]:
        draft.notes.append(f"left out {listed(left_out, 6)}")
    return period, value


def _drop_captions(draft: Draft, periods: list[str]) -> None:
    """Rows with no numbers above the first that has one, or below the last, are not series."""
    has_number = draft.table.select(pl.any_horizontal(pl.col(periods).cast(pl.String).str.contains("[0-9]")))
    inside = has_number.to_series().fill_null(False)
    inside = inside.cum_max() & inside.cum_max(reverse=True)
    draft.skip(~inside | draft.blank_rows())
