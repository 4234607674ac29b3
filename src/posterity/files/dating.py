"""Which columns hold the time, and what to do with the rows that have none."""

import re
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

import polars as pl
import polars.selectors as cs

from posterity.errors import PosterityError
from posterity.files.draft import Draft, counted, listed, sample
from posterity.files.numbers import NUMBER, holds_numbers, is_number
from posterity.files.spellings import is_clock, is_time, meaning, month_number
from posterity.files.times import parse_times

RANGES = {
    "year": (1000, 2200),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day": (1, 31),
    "yearday": (1, 366),
    "hour": (0, 24),
    "minute": (0, 59),
}
# The parts that make a time, finest first, and how each continues the text of those before it.
CHAINS = (("year", "month", "day"), ("year", "yearday"), ("year", "week"), ("year", "month"), ("year", "quarter"))
JOINTS = {"month": "-", "day": "-", "week": "-w", "quarter": "-q", "hour": " ", "minute": ":", "clock": " "}
CODED_PARTS = {"month": "m[0-9]{1,2}", "quarter": "[qt] ?0?[1-5]|[1-4] ?q", "week": "(?:w|kw|wk) ?[0-9]{1,2}"}
TOTAL = (
    r"(?i)\b(?:(?:sub|grand ?)?totals?|totale|totaal|sum|summe|(?:ins)?gesamt|average|mean|annual|итого|合計|合计)\b"
)
UNIT_MONTHS = {"year": 12, "half": 6, "quarter": 3, "month": 1}
MIDNIGHT = r"[T ]0?0:00[:0.]*(?:Z|[-+][0-9:]+)?$"
FOOTER_ROWS = 10


def find_time(
    draft: Draft, given: Sequence[str], free: Sequence[str], keys: Sequence[str], spare: bool
) -> dict[str, str]:
    """The columns that make up the time, by the part that each holds: "date" for a whole time, or for its day.

    `given` are those that the user named, and `free` those that have no other use. `spare` says that a last column
    of numbers may be taken, since the value is not still to be found.
    """
    table = draft.table
    if len(given) > 1:
        parts = _parts(draft, given)
        found = _chain(parts) or _with_clock({"date": given[0]}, parts)
        if set(found.values()) != set(given):
            raise PosterityError(f"Cannot make one time of {listed(given)}. Name them like year, month, day and hour.")
        return found
    whole = given[0] if given else _whole_time(draft, free)
    if whole is None:
        parts = _parts(draft, free)
        return _chain(parts) or _numeric_time(draft, free, parts, spare)
    alone = {"date": whole}
    if draft.typed and not any(meaning(name) for name in free if name != whole):
        return alone
    if table[whole].dtype.is_temporal() or _spells_times(table[whole]) or part_held(table[whole]) is None:
        found = _with_clock(alone, _named_parts(draft, free))
        if len(found) > 1 and _has_clock(table[whole]):
            return alone
    else:
        found = _chain(_parts(draft, [name for name in table.columns if name in (whole, *free)]))
    # Finer parts belong to the time only if without them there are rows that it cannot tell apart.
    needed = len(found) > 1 and whole in found.values() and table.n_unique([*keys, whole]) < table.height
    return found if needed else alone


def _has_clock(column: pl.Series) -> bool:
    return sample(column).cast(pl.String).str.replace(MIDNIGHT, "").str.contains(":").any()


def _whole_time(draft: Draft, free: Sequence[str]) -> str | None:
    table = draft.table
    found = [name for name in free if isinstance(table[name].dtype, pl.Date | pl.Datetime)]
    found += [
        name for name in free if name not in found and (not found or meaning(name)) and _spells_times(table[name])
    ]
    if len(found) > 1:  # a date of publication is the same in every row
        found = [name for name in found if sample(table[name]).n_unique() > 1] or found
    if len(found) > 1:
        raise PosterityError(f"Several columns hold times: {listed(found)}. Choose one with time= (--time).")
    return found[0] if found else None


def _texts(column: pl.Series) -> list[str]:
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Time)
    return sample(column).cast(pl.String).unique(maintain_order=True).to_list() if is_text else []


def _spells_times(column: pl.Series) -> bool:
    cells = [cell for cell in _texts(column) if re.search(r"\d", cell)]
    times = [cell for cell in cells if is_time(cell)]
    return 2 * len(times) >= len(cells) and not all(map(is_number, times))


def _numbers(column: pl.Series) -> pl.Series:
    """A sample of the numbers in `column`."""
    if not holds_numbers(column):
        return pl.Series(dtype=pl.Float64)
    cells = sample(column)
    cells = cells.str.replace(",", ".") if cells.dtype == pl.String else cells
    return cells.cast(pl.Float64, strict=False).drop_nulls()


def _fits(column: pl.Series, part: str) -> bool:
    numbers = _numbers(column)
    return (numbers.is_between(*RANGES[part]) & (numbers % 1 == 0)).sum() > 0.85 * len(numbers)


def part_held(column: pl.Series) -> str | None:
    """The part of a time that `column` holds, going by its name and its cells together."""
    named = meaning(column.name)
    if named in RANGES and _fits(column, named):
        return named
    cells = _texts(column)
    if sum(map(is_clock, cells)) > len(cells) / 2:
        return "clock"
    if sum(month_number(cell) is not None for cell in cells) > len(cells) / 2:
        return "month"
    for part, code in CODED_PARTS.items():
        if named and sum(bool(re.fullmatch(code, cell, re.IGNORECASE)) for cell in cells) > len(cells) / 2:
            return part
    return "year" if named == "year" and cells and sum(map(is_time, cells)) > len(cells) / 2 else None


def _named_parts(draft: Draft, names: Sequence[str]) -> dict[str, str]:
    return {part: name for name in reversed(names) if (part := part_held(draft.table[name]))}


def _parts(draft: Draft, names: Sequence[str]) -> dict[str, str]:
    parts = _named_parts(draft, names)
    # Without a telling name, a year comes first among the numbers, and each finer part follows the one before.
    numeric = [name for name in names[:12] if name not in parts.values() and holds_numbers(draft.table[name])]
    if "year" not in parts and numeric and (parts or not draft.typed) and _are_years(draft.table[numeric[0]]):
        parts["year"] = numeric.pop(0)
    for coarser, part in (("year", "quarter"), ("year", "month"), ("month", "day"), ("day", "hour")):
        nameless = numeric and (numeric[0] in draft.unnamed or meaning(numeric[0]) == "date")
        if nameless and coarser in parts and part not in parts and _fits(column := draft.table[numeric[0]], part):
            repeats = draft.table.n_unique(list(parts.values())) < 0.6 * len(column)
            if repeats and column.n_unique() >= 0.9 * RANGES[part][1]:
                parts[part] = numeric.pop(0)
    return parts


def _are_years(column: pl.Series) -> bool:
    if not _fits(column, "year"):
        return False
    years = column.cast(pl.Float64, strict=False).drop_nulls().unique().sort()
    return len(years) > 0 and years[0] >= 1600 and (years.diff() == 1).sum() >= 0.8 * (len(years) - 1)


def _chain(parts: dict[str, str]) -> dict[str, str]:
    chain = next((chain for chain in CHAINS if set(chain) <= set(parts)), ())
    found = {part: parts[part] for part in chain}
    return _with_clock(found, parts) if {"day", "yearday"} & set(found) else found


def _with_clock(found: dict[str, str], parts: dict[str, str]) -> dict[str, str]:
    clock = ("clock",) if "clock" in parts else ("hour", "minute") if "hour" in parts else ()
    return found | {part: parts[part] for part in clock if part in parts and parts[part] not in found.values()}


def _numeric_time(draft: Draft, free: Sequence[str], parts: dict[str, str], spare: bool) -> dict[str, str]:
    table = draft.table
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
        if numeric and not draft.typed and _counts_time(table[numeric[0]], numeric[0] in draft.unnamed):
            return {"date": numeric[0]}
    # Row order would be a silent misread if a column was meant as the time: taking it brings out what is wrong.
    meant = (name for name in free if name not in numeric and (meaning(name) or parts.get("clock") == name))
    return next(({"date": name} for name in meant if re.search(r"\d", "".join(_texts(table[name])))), {})


def _counts_time(column: pl.Series, unnamed: bool) -> bool:
    """Whether a first column of numbers runs one way, and is an index, decimal years or dates like 20240131."""
    numbers = _numbers(column)
    steps = numbers.diff().drop_nulls()
    if len(steps) == 0 or max((steps > 0).sum(), (steps < 0).sum()) < 0.9 * len(steps):
        return False
    dated = any(numbers.is_between(1600 * 10**n, 2200 * 10**n).all() for n in (0, 2, 4))
    return unnamed or dated or counts_rows(column)


def counts_rows(column: pl.Series) -> bool:
    return column.head(20).cast(pl.Float64, strict=False).drop_nulls().diff().drop_nulls().unique().to_list() == [1]


def read_time(
    draft: Draft, parts: dict[str, str], keys: Sequence[str], freq: str | None, dates: str | None, decimal: str | None
) -> str:
    """Put the typed time in the table, leave out the rows that are not data, and return the column's name."""
    column = draft.table[parts["date"]] if list(parts) == ["date"] else _joined(draft, parts)
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        times, units = column, None
    elif column.dtype.is_numeric() or column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Time, pl.Null):
        column = column if column.dtype.is_numeric() else column.cast(pl.String)
        times, units = parse_times(draft, column, dates, decimal)
    else:
        raise PosterityError(f"Column {column.name!r} holds {column.dtype}, not times. Choose with time= (--time).")
    if times is column and (draft.typed or not times.has_nulls()) and len(parts) == 1:
        return column.name
    kept = times.is_not_null()
    if not kept.all():
        _check_undated(draft, column, ~kept, {*keys, *parts.values()})
        draft.skip(~kept)
    draft.put(times.filter(kept).alias(column.name))
    if units is not None:
        _keep_one_frequency(draft, units.filter(kept), column.filter(kept), freq)
    return column.name


def _joined(draft: Draft, parts: dict[str, str]) -> pl.Series:
    """The parts of a time as one text, so that they are read by the same rules as any other spelling."""
    text = {
        part: draft.table[name].cast(pl.String).str.replace(r"^([0-9]+)\.0$", "${1}") for part, name in parts.items()
    }
    coarse, *finer = parts
    # A sheet gives a year or a day once, beside the first of its months or hours.
    if (ditto := text[coarse].is_null() & text[finer[-1]].is_not_null()).any() and not draft.typed:
        draft.notes.append(f"blanks in {parts[coarse]!r} filled from above, first in {draft.first(ditto)}")
        text[coarse] = text[coarse].zip_with(~ditto, text[coarse].forward_fill())
    joined = text[coarse].str.replace(MIDNIGHT, "")
    if "hour" in text and {0, 24} & set(hours := text["hour"].cast(pl.Int64, strict=False).unique()) == {24}:
        draft.notes.append("hours 1 to 24 dated by their start")
        text["hour"] = (text["hour"].cast(hours.dtype, strict=False) - 1).cast(pl.String)
    for part in finer:
        if part == "yearday":
            joined = (joined + "-" + text[part]).str.to_date("%Y-%j", strict=False).cast(pl.String)
        else:
            piece = text[part].str.replace("^[a-zA-Z]+ ?|(?i) ?q$", "") if part in ("week", "quarter") else text[part]
            joined = joined + JOINTS[part] + (piece.str.zfill(2) if part == "minute" else piece)
    if finer[-1] == "hour":
        joined += ":00"
    draft.notes.append(f"time made of {listed(parts.values())}")
    return joined.alias(parts["date"] if coarse == "date" else draft.free_name("time"))


def _check_undated(draft: Draft, cells: pl.Series, undated: pl.Series, not_values: set[str]) -> None:
    """Refuse a row that has a number but no time, unless it is a total, a comment, a header or a footer."""
    if undated.all():
        example = f", such as {draft.first(cells.is_not_null(), cells)}" if cells.count() else ""
        raise PosterityError(
            f"Column {cells.name!r} holds no dates that can be read{example}. Choose another with time= (--time), "
            'or give their pattern, like dates="%d.%m.%Y" (--dates).'
        )
    text = draft.table.filter(undated).select((cs.string() | cs.numeric()).cast(pl.String))
    label = cells.filter(undated).cast(pl.String).fill_null("")

    def anywhere(pattern: str, columns: Iterable[pl.Series]) -> pl.Series:
        return reduce(or_, (column.str.contains(pattern).fill_null(False) for column in columns), label.is_null())

    total = label.str.contains(TOTAL) | ((label == "") & anywhere(TOTAL, text))
    comment = anywhere("^(?:#[^A-Z]|//)", text[:, :1])
    has_number = anywhere(NUMBER, (column for column in text if column.name not in not_values))
    suspects = has_number & ~total & ~comment & (label != cells.name)
    # Below the last dated row, a few rows may have labels that we do not know, and one may have none.
    footer = undated.cum_min(reverse=True).filter(undated) & ~label.str.contains("^[0-9]|[0-9]{2}") & (not draft.typed)
    if (suspects & footer).sum() <= (1 if "" in label.filter(suspects) else FOOTER_ROWS):
        suspects &= ~footer
    if suspects.any():
        where = draft.first(undated.clone().scatter(undated.arg_true(), suspects), cells)
        raise PosterityError(
            f"Column {cells.name!r} has no readable time in {counted(suspects, 'row')} with data, first {where}. "
            "Correct the time or remove the row; dates= (--dates) gives the order of day and month."
        )


def _keep_one_frequency(draft: Draft, units: pl.Series, cells: pl.Series, freq: str | None) -> None:
    from posterity.calendars.parsing import DAY, parse_frequency

    counts = dict(units.value_counts(sort=True).rows())
    if freq is not None:
        frequency = parse_frequency(freq)
        unit = next((unit for unit, months in UNIT_MONTHS.items() if months == frequency.months), "day")
        unit = "week" if frequency.nanoseconds == 7 * DAY and "week" in counts else unit
        if unit in counts:
            draft.notes.append(
                f"kept the rows by {unit} and left out {len(units) - counts[unit]:,} at other frequencies"
            )
            draft.keep(units == unit)
            return
    found = [f"{counted(n, 'row')} by {unit}, from {draft.first(units == unit, cells)}" for unit, n in counts.items()]
    raise PosterityError(
        f"Column {cells.name!r} stacks several frequencies: {'; '.join(found)}. "
        f"Choose one with freq= (--freq): {', '.join(counts).replace('half', 'halfyear')}."
    )
