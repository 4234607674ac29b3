"""Which columns hold the time."""

import re
from collections.abc import Callable, Sequence
from itertools import permutations
from math import prod

import polars as pl

from posterity.calendars.text.spellings import is_clock, is_time, month_number
from posterity.errors import PosterityError
from posterity.io.numbers import holds_numbers, is_number
from posterity.io.raw_table import RawTable, sample
from posterity.io.times.names import NUMERIC_DATE, meaning, spans_two_years
from posterity.runtime.text import listed

RANGES = {
    "year": (1000, 2599),  # with those of the Buddhist era
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day": (1, 31),
    "yearday": (1, 366),
    "hour": (0, 24),
    "minute": (0, 59),
}
DAYS = (("date",), ("year", "month", "day"), ("year", "yearday"))
CLOCKS = (("clock",), ("hour", "minute"), ("hour",), ())
# The parts that make a time, the finest first.
CHAINS = (*(day + clock for day in DAYS for clock in CLOCKS), ("year", "week"), ("year", "month"), ("year", "quarter"))
CODED_PARTS = {
    "month": "m[0-9]{1,2}",
    "quarter": "(?:[qt]|qtr|quarter) ?0?[1-5]|[1-4](?:st|nd|rd|th|\\.)? ?q[a-z]*|q?(?:i{1,3}|iv)",
    "week": "(?:w|kw|wk|week) ?[0-9]{1,2}",
    "year": "(?:fy ?)?[0-9]{4}\\W*",
}
MIDNIGHT = r"[T ]0?0:00[:0.]*(?:Z|[-+][0-9:]+)?$"
SEARCHED = 50  # past this many columns, only a name or a type marks the time
TELLING_CELLS = 40
INDEX = re.compile(r"(?i)|#|unnamed: 0|_?id|index|idx|[inx]|n[or]\.?|obs|row(?: ?names?)?|\.\.\.1")


def find_time(raw: RawTable, given: Sequence[str], free: Sequence[str], spare: bool) -> dict[str, str]:
    """The columns that make up the time, by the part that each holds: "date" for a whole time, or for its day.

    `given` are those that the user named, and `free` those that have no other use. `spare` says that a last column
    of numbers may be taken, since the value is not still to be found.
    """
    table = raw.table
    if len(given) > 1:
        return _given_parts(raw, given)
    free = [*free[:SEARCHED], *(name for name in free[SEARCHED:] if meaning(name) or table[name].dtype.is_temporal())]
    whole = given[0] if given else _whole_time(raw, free)
    if whole is not None and raw.typed and not any(meaning(name) for name in free if name != whole):
        return {"date": whole}
    parts = _parts(raw, sorted([*given, *free], key=table.get_column_index))
    if whole is None or (not given and "year" in parts and not _varies(table[whole])):
        return _chain(parts) or _numeric_time(raw, free, parts, spare)
    if whole not in parts.values():
        parts = {"date": whole} | ({} if _has_clock(table[whole]) else parts)
    found = _chain(parts)
    # Finer parts belong to the time only if without them there are rows that it cannot tell apart.
    needed = len(found) > 1 and whole in found.values() and table.n_unique([*raw.keys, whole]) < table.height
    return found if needed else {"date": whole}


def _given_parts(raw: RawTable, given: Sequence[str]) -> dict[str, str]:
    """Columns that are known to make a time need no telling names: their values say which part each can hold."""
    for column in (raw.table[name] for name in given if raw.table[name].dtype == pl.String):
        raw.put(column.str.replace("^([0-9]+) ?[年月日時时년월일]$", "${1}"))
    columns = {name: raw.table[name].alias(re.split("[ _.]", name)[-1]) for name in given}  # local_hour is an hour
    can_hold = {name: _possible_parts(column) for name, column in columns.items()}
    readings = [
        dict(zip(chain, order, strict=True))
        for chain in CHAINS
        if len(chain) == len(given)
        for order in permutations(given)
        if all(part in can_hold[name] for part, name in zip(chain, order, strict=True))
    ]
    # Numbers up to 12 may be weeks or days of the year too, so the part with the fewest values is the likeliest.
    readings.sort(key=lambda parts: prod(RANGES[part][1] for part in parts if part in RANGES))
    readings = [parts for parts in readings if list(parts) == list(readings[0])]
    readings = [parts for parts in readings if list(parts.values()) == list(given)] or readings
    if len(readings) != 1:
        raise PosterityError(
            f"Cannot make one time of {listed(given)}. List its parts from the longest to the shortest: a year with "
            "its quarter, month or week; a year, month and day; or a date with its clock, or its hour and minute."
        )
    return readings[0]


def _possible_parts(column: pl.Series) -> set[str]:
    if part := part_held(column):
        return {part}
    if column.dtype.is_temporal() or _spells_times(column) or _is_compact_date(column):
        return {"date"}
    if not len(_numbers(column)):  # such as Q1, under any name
        return {part_held(column.alias("period")) or ""}
    parts = {part for part in RANGES if _fits(column.unique(), part, share=1)}
    return parts - {"quarter"} if column.rle().len() <= 4 else parts  # quarters must be seen to start over


def _varies(column: pl.Series) -> bool:
    """A date of publication does not."""
    return sample(column).n_unique() > 1


def _has_clock(column: pl.Series) -> bool:
    return sample(column).cast(pl.String).str.replace(MIDNIGHT, "").str.contains(":").any()


def _whole_time(raw: RawTable, free: Sequence[str]) -> str | None:
    table = raw.table
    found = [name for name in free if isinstance(table[name].dtype, pl.Date | pl.Datetime)]
    found += [
        name for name in free if name not in found and (not found or meaning(name)) and _spells_times(table[name])
    ]
    if len(found) > 1:
        found = [name for name in found if _varies(table[name])] or found
    if len(found) > 1:
        raise PosterityError(f"Several columns hold times: {listed(found)}. Choose one with time= (--time).")
    return found[0] if found else None


def _texts(column: pl.Series) -> list[str]:
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Time)
    return sample(column).cast(pl.String).to_list() if is_text else []


def _spells_times(column: pl.Series) -> bool:
    cells = [cell for cell in _texts(column) if re.search(r"\d", cell)]
    cells = cells[:: len(cells) // TELLING_CELLS + 1]
    times = [cell for cell in cells if is_time(cell)]
    # 1999 and 10.2020 may be mere numbers, but no number is written 01.2020.
    return 2 * len(times) >= len(cells) and any(not is_number(cell) or re.match(r"0[1-9]\.", cell) for cell in times)


def _numbers(column: pl.Series) -> pl.Series:
    """A sample of the numbers in `column`."""
    if not holds_numbers(column):
        return pl.Series(dtype=pl.Float64)
    cells = sample(column)
    cells = cells.str.replace(",", ".").str.strip_chars(" *") if cells.dtype == pl.String else cells
    return cells.cast(pl.Float64, strict=False).drop_nulls()


def _fits(column: pl.Series, part: str, share: float = 0.85) -> bool:
    numbers = _numbers(column)
    return (numbers.is_between(*RANGES[part]) & (numbers % 1 == 0)).sum() >= share * len(numbers) > 0


def part_held(column: pl.Series) -> str | None:
    """The part of a time that `column` holds, going by its name and its cells together."""
    named = meaning(column.name)
    if named in RANGES and _fits(column, named):
        return named
    cells = _texts(column)[:TELLING_CELLS]

    def mostly(test: Callable[[str], object]) -> bool:
        return 2 * sum(bool(test(cell.strip())) for cell in cells) > len(cells)

    if mostly(is_clock):
        return "clock"
    if mostly(month_number):
        return "month"
    if cells and all(map(spans_two_years, _texts(column))):
        return "year"
    coded = (part for part, code in CODED_PARTS.items() if named and mostly(re.compile(code, re.IGNORECASE).fullmatch))
    return next(coded, None)


def _parts(raw: RawTable, names: Sequence[str]) -> dict[str, str]:
    table = raw.table
    parts = {part: name for name in reversed(names) if (part := part_held(table[name]))}
    if {"month", "week"} <= parts.keys() and (_numbers(table[parts["week"]]) <= 5).all():
        del parts["week"]  # of the month
    # Without a telling name, a year comes first among the numbers, and each finer part follows the one before.
    numeric = [name for name in names[:12] if name not in parts.values() and holds_numbers(table[name])]
    if "year" not in parts and numeric and (parts or not raw.typed) and _are_years(table[numeric[0]]):
        parts["year"] = numeric.pop(0)
    for coarser, part in (("year", "quarter"), ("year", "month"), ("month", "day"), ("day", "hour")):
        nameless = numeric and (numeric[0] in raw.unnamed or meaning(numeric[0]) == "date")
        wanted = nameless and coarser in parts and part not in parts and _cycles(table[numeric[0]], part)
        if wanted and table.n_unique(list(parts.values())) < 0.6 * table.height:
            parts[part] = numeric.pop(0)
    return parts


def _cycles(column: pl.Series, part: str) -> bool:
    """Whether `column` counts up or down through the values of `part`. Quarters must be seen to start over."""
    if not _fits(column, part):
        return False
    steps = column.head(1000).cast(pl.Float64, strict=False).diff().abs()
    counts = (steps > 0).any() and (steps <= 1).sum() > 0.6 * steps.count()
    return bool(counts and (part != "quarter" or (steps == 3).any()))


def _are_years(column: pl.Series) -> bool:
    if not _fits(column, "year"):
        return False
    years = column.head(100_000).cast(pl.Float64, strict=False).drop_nulls().unique().sort()
    return len(years) > 0 and 1600 <= years[0] <= 2200 and (years.diff() == 1).sum() >= 0.8 * (len(years) - 1)


def _chain(parts: dict[str, str]) -> dict[str, str]:
    return next(({part: parts[part] for part in chain} for chain in CHAINS if set(chain) <= set(parts)), {})


def _numeric_time(raw: RawTable, free: Sequence[str], parts: dict[str, str], spare: bool) -> dict[str, str]:
    table = raw.table
    numeric = [name for name in free if holds_numbers(table[name])]
    if len(numeric) > 1 or spare:
        for meanings in (("date", "step"), ("year",), tuple(RANGES)):
            found = [name for name in numeric if meaning(name) in meanings]
            if len(found) > 1:
                raise PosterityError(f"Several columns could be the time: {listed(found)}. Choose with time= (--time).")
            if found:
                return {"date": found[0]}
        if "year" in parts:
            return {"date": parts["year"]}
        if not raw.typed:
            found = [name for name in numeric if _is_compact_date(table[name])]
            if found := found or [name for name in numeric[:1] if _counts_time(table[name], name in raw.unnamed)]:
                return {"date": found[0]}
    # Row order would be a silent misread if a column was meant as the time: taking it brings out what is wrong.
    meant = (name for name in free if name not in numeric and _is_meant(table[name], parts.get("clock") == name))
    return next(({"date": name} for name in meant), {})


def _is_meant(column: pl.Series, is_clock: bool) -> bool:
    """Whether a column that holds no times that we can read has the name of one, or years in its cells."""
    cells = pl.Series(_texts(column), dtype=pl.String)
    if meaning(column.name) or is_clock:
        return cells.str.contains("[0-9]").any() or isinstance(column.dtype, pl.BaseExtension | pl.Duration)
    return _varies(cells) and cells.str.contains(r"(?:^|\D)(?:19|20)[0-9]{2}(?:\D|$)").all()


def _is_compact_date(column: pl.Series, digits: int = 8) -> bool:
    """Whether the numbers are like 20240131."""
    cells = _numbers(column).cast(pl.Int64, strict=False).cast(pl.String).fill_null("")
    return _varies(cells) and all(len(cell) >= digits and NUMERIC_DATE.fullmatch(cell) for cell in cells)


def _counts_time(column: pl.Series, unnamed: bool) -> bool:
    """Whether a first column of numbers runs one way, and is an index, decimal years or months like 202401."""
    numbers = _numbers(column)
    steps = numbers.diff().drop_nulls()
    if len(steps) == 0 or max((steps > 0).sum(), (steps < 0).sum()) < 0.9 * len(steps):
        return False
    years = numbers.is_between(1600, 2200).all() and (steps.abs() < 12).all()
    return unnamed or years or _is_compact_date(column, digits=6) or counts_rows(column)


def counts_rows(column: pl.Series, unnamed: bool = False) -> bool:
    """Whether `column` merely numbers the rows, and is named so."""
    if column.name == "__index_level_0__":  # what pandas leaves in Parquet of a filtered table's index
        return True
    if not (unnamed or INDEX.fullmatch(column.name)):
        return False
    return set(column.head(20).cast(pl.Float64, strict=False).drop_nulls().diff().drop_nulls()) == {1}
