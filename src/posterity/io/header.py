"""Where a table starts in the first rows of a sheet or a text file, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, islice, pairwise, zip_longest
from statistics import mode, multimode
from string import ascii_letters

import polars as pl

from posterity.calendars.text.spellings import is_time
from posterity.errors import PosterityError
from posterity.io.numbers import is_missing, is_number
from posterity.io.raw_table import SURPLUS, RawTable, check_padding, check_width, distinct_names
from posterity.io.times.names import NUMERIC_DATE, YEAR, meaning, spells_time
from posterity.runtime.text import count_text, listed

HEAD_ROWS = 1000
HEADER_ROWS = 3  # names may have a row of groups above them and rows of units below
BATCH_ROWS = 50_000
COMMENT = re.compile(r"\s*(?:#(?![0-9A-Z])|%|//)")
PADDING = " \t\n\xa0\ufeff\0"
_SHAPE = str.maketrans("23456789", "1" * 8)
Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    names: list[str]  # blank where the file gives none
    above: Sequence[Row] = ()  # the rows before the body
    titles: int = 0  # how many of those are neither blank nor the header

    def over(self, table: pl.DataFrame) -> RawTable:
        """`table` is the body, with a column for each name and perhaps one for surplus cells."""
        names = distinct_names(self.names)
        table.columns = [*names, SURPLUS][: table.width]
        if table.width > len(names) and not table[SURPLUS].count():
            table = table.drop(SURPLUS)
        notes = [f"skipped {count_text(self.titles, 'line')} above the data"] if self.titles else []
        unnamed = tuple(name for name, given in zip(names, self.names, strict=True) if not given)
        if not any(self.names):
            notes.append("no header")
        if renamed := [name for name, given in zip(names, self.names, strict=True) if given and name != given]:
            notes.append(f"columns renamed {listed(renamed, 4)}")
        preamble = "\n".join(map(" ".join, self.above))
        return RawTable(table, rows=len(self.above) + 1, notes=notes, unnamed=unnamed, preamble=preamble)

    def read(self, rows: Iterable[Row]) -> RawTable:
        """The body of `rows`, which start where the file does."""
        body, width, lengths = islice(rows, len(self.above), None), len(self.names), list[int]()
        tables = [_body_table([], width)]
        while batch := list(islice(body, BATCH_ROWS)):  # rows of Python take ten times the memory
            lengths += map(len, batch)
            check_padding(len(lengths), width, sum(lengths))
            tables.append(_body_table(batch, width))
        raw, usual = self.over(pl.concat(tables)), (multimode(lengths[:HEAD_ROWS]) or [width])[0]
        # Which cell such a row lacks, or which has been split, is anyone's guess, so the user should know.
        counts = pl.Series(lengths, dtype=pl.Int64)
        if (short := counts.is_between(1, min(width, usual), "none")).any():
            raw.notes.append(f"cells lacking at the end of {raw.tally(short, 'row')}")
        if SURPLUS not in raw.table and (long := counts > max(width, usual)).any():
            raw.notes.append(f"a separator too many, as in an unquoted 1,200, in {raw.tally(long, 'row')}")
        return raw


def find_header(rows: Sequence[Row], spaced: bool = False) -> Header:
    """The body is where the columns hold what they hold further down, and the header is the best row just above it.

    Where spaces separate the cells (`spaced`), any sentence looks like a header, so it must fit exactly.
    """
    check_width(max(map(len, rows[:HEAD_ROWS]), default=0))
    kinds = {number: kind for number, row in enumerate(rows[:HEAD_ROWS]) if (kind := kinds_of(row))}
    if not kinds:
        raise PosterityError("The file is empty: it has no rows.")
    data = [number for number, kind in kinds.items() if "9" in kind and not is_comment(rows[number])]
    if not data:
        raise PosterityError(
            "The file has no rows of data with numbers or dates: only a header, or only text. Its last row has the "
            f"cells {listed(rows[max(kinds)], 4)}. If that is data, split it into columns, with no stray quotes."
        )
    for order, (upper, lower) in enumerate(pairwise(number for number in kinds if number <= data[:20][-1])):
        if names := _under_years(rows[upper], rows[lower]):
            return Header(names, rows[: lower + 1], order)
    columns = _data_columns([kinds[number] for number in data])
    data = data[(len(data) + 1) // 3 :]  # titles may hold numbers too
    filled = mode(len(kinds[number]) for number in data)
    width = max(len(rows[number]) for number in data if len(kinds[number]) == filled)

    start = _first_of_body(rows, kinds, columns, default=data[0])
    above = [number for number in kinds if number < start]
    if heads_numbers(rows, start, columns):
        return Header(_names(rows[start], width), rows[: start + 1], len(above))
    candidates = [
        number
        for number in _block_above(kinds, above, start)
        if _could_name(rows[number], kinds[number], filled, width, loosely=number == above[-1] and not spaced)
    ]
    if not candidates:
        return Header([""] * max(len(rows[number]) for number in data), rows[:start], len(above))
    best = max(candidates, key=lambda number: (*_likeness_to_header(rows[number], kinds[number]), number))
    names = _names(rows[best], width)
    if _repeats(names):
        beside = (_under_groups(rows[number], names) for number in (best - 1, best + 1) if number in above)
        names = next((longer for longer in beside if not _repeats(longer)), names)
    if spaced and len(names) == width - 1 and rows[start][0] == "1":
        names.insert(0, "")  # R writes no name over its row numbers
    # Units may follow the names. A row with a number that nothing closes off may be faulty data, so it stays.
    last = max(number for number in above if number == best or _is_detail(rows[number], kinds[number]))
    return Header(names, rows[: last + 1], above.index(last))


def _repeats(names: list[str]) -> bool:
    return len(set(names) - {""}) < len(names) - names.count("")


def _under_groups(groups: Row, names: list[str]) -> list[str]:
    """Names that come several times, each after its group."""
    counts, pairs = Counter(filter(None, names)), zip(_spread(groups, len(names)), names, strict=False)
    return [f"{group} {name}".strip() if counts[name] > 1 else name for group, name in pairs]


def _spread(groups: Row, width: int) -> Iterable[str]:
    """The group of each column. A sheet gives it only over the first of them."""
    return accumulate(map(str.strip, (*groups, *[""] * width)), lambda before, cell: cell or before)


def _is_detail(row: Row, kinds: str) -> bool:
    """Whether a row is only text, or a label and a date, as in "Last update,2024-05-01"."""
    return "9" not in kinds or (kinds == "a9" and not is_number(row[1]))


def _first_of_body(rows: Sequence[Row], kinds: dict[int, str], columns: list[int], default: int) -> int:
    def held(number: int) -> str:
        return "a" if is_comment(rows[number]) else _kinds_in(columns, kinds[number])

    complete = (number for number in kinds if "a" not in held(number) and held(number).count("9") >= len(columns[:2]))
    # Where the data has a date, a small table of details above it has none.
    dated = [at for at, cell in enumerate(rows[default]) if spells_time(cell)][:1]
    start = next(
        (number for number in complete if all(is_time("".join(rows[number][at:][:1])) for at in dated)), default
    )
    for number in reversed([number for number in kinds if number < start]):
        lacks_values = held(number).startswith("9") or (held(number).strip() and "a" not in held(number))
        if not lacks_values or _is_apart(kinds, number, start) or heads_numbers(rows, start, columns):
            break
        start = number
    return start


def _block_above(kinds: dict[int, str], above: list[int], start: int) -> list[int]:
    """The last few rows before the body that stand together, unless they are details such as "Saved,2024-05-01"."""
    if not above or ("9" in kinds[above[-1]] and _is_apart(kinds, above[-1], start)):
        return []
    spacing = 1 if start + 1 in kinds else 2
    return [number for back, number in enumerate(above[::-1][:HEADER_ROWS]) if above[-1] - number <= back * spacing]


def _is_apart(kinds: dict[int, str], upper: int, lower: int) -> bool:
    """Whether a blank line parts two rows, in a file that does not have one after every row."""
    return lower > upper + 1 and lower + 1 in kinds


def _body_table(body: Sequence[Row], width: int) -> pl.DataFrame:
    """Rows as `width` columns of text, and one more for surplus cells."""
    columns = [[row[at] if at < len(row) else "" for row in body] for at in range(width)]
    columns.append(["".join(row[width:]) for row in body])
    return trimmed(pl.DataFrame([pl.Series(str(at), cells, pl.String) for at, cells in enumerate(columns)]))


def trimmed(table: pl.DataFrame) -> pl.DataFrame:
    """`table` without padding around its text, and with null for an empty cell."""
    return table.with_columns(pl.col(pl.String).str.strip_chars(PADDING).replace("", None))


def kinds_of(row: Row) -> str:
    """A letter for each cell up to the last filled one: 9 for a number or a time, a for text, - for a missing mark."""
    return "".join([_kind(cell.translate(_SHAPE)) for cell in row]).rstrip()  # cells of one shape are judged once


@lru_cache(maxsize=4096)
def _kind(cell: str) -> str:
    if not cell.strip():
        return " "
    if is_number(cell) or is_time(cell):
        return "9"
    return "-" if is_missing(cell) and cell not in ascii_letters else "a"  # x is a name more often than a mark


def _data_columns(kinds: list[str]) -> list[int]:
    """The columns with more numbers and times than text below the titles, or failing that with any."""
    held = list(zip_longest(*kinds[(len(kinds) + 1) // 3 :]))
    columns = [at for at, column in enumerate(held) if column.count("9") > column.count("a")]
    columns = columns or [at for at, column in enumerate(held) if "9" in column]
    # Keys such as A1 and 12 are text in some rows that have numbers in all the other columns.
    rows = (_kinds_in(columns, row) for row in kinds)
    keys = Counter(row.find("a") for row in rows if row.count("9") == len(columns) - 1 > 1)
    return [at for place, at in enumerate(columns) if keys[place] < 2]


def _kinds_in(columns: list[int], kinds: str) -> str:
    return "".join([kinds[at : at + 1] or " " for at in columns])


def is_comment(row: Row) -> bool:
    """A label may start with a comment's mark, as "% margin" does, but then data follows it."""
    if not COMMENT.match(row[0]):
        return False
    kinds = kinds_of(row[1:])
    return not (row[0].strip("#%/ ") and "9" in kinds and "a" not in kinds[-2:])


def _uncommented(row: Row) -> Row:
    if not COMMENT.match(row[0]):
        return row
    first = row[0].lstrip("#%/ ")
    return [first, *row[1:]] if first else row[1:]


def _could_name(row: Row, kinds: str, filled: int, width: int, loosely: bool) -> bool:
    if is_comment(row):
        return width in (len(_uncommented(row)), len(row) * loosely) and "9" not in kinds
    if loosely:
        return len(kinds) >= min(2, filled)
    return filled <= len(kinds) + (width > 2) <= width + 1 and ("a" in kinds[1:] or width == 1)


def _likeness_to_header(row: Row, kinds: str) -> tuple[int, bool, int]:
    words = {cell for cell, kind in zip(row, kinds, strict=False) if kind != " "}
    return len(words), any(map(meaning, words)), kinds.count("a")


def _names(row: Row, width: int) -> list[str]:
    """A lone # is a comment's mark, unless it is needed as the name of a column."""
    return [" ".join(cell.split()) for cell in (row if row[0] == "#" and len(row) == width else _uncommented(row))]


def heads_numbers(rows: Sequence[Row], at: int, columns: list[int]) -> bool:
    """Whether a row that looks like data is a header: periods across the columns, or pandas' ",0,1"."""
    if len(rows[at]) > 1 and list(rows[at]) == ["", *map(str, range(len(rows[at]) - 1))]:
        return True
    years = [year for row in rows[at : at + 2] for cell in row[columns[0] :][:1] if (year := _year(cell))]
    if len(years) == 2 and abs(years[0] - years[1]) <= 1:
        return False  # the years run down, and a value beside one happens to look like the next
    # If the next row has times across it too, both are data with a start and an end.
    return _has_periods(rows[at], columns) and not any(_has_periods(row, columns) for row in rows[at + 1 : at + 2])


def _year(cell: str) -> int | None:
    return int(cell) if YEAR.fullmatch(cell.strip()) else None


def _under_years(upper: Row, lower: Row) -> list[str] | None:
    """The names of a header with years in one row, each given once or repeated, over months or quarters in the next."""
    names, periods = [], 0
    for year, (over, cell) in zip(_spread(upper, len(lower)), zip_longest(upper, lower, fillvalue=""), strict=False):
        is_period = bool(_year(year)) and kinds_of([cell]) == "a" and is_time(f"{year} {cell}")
        names.append(f"{year} {cell.strip()}" if is_period else cell.strip() or over.strip())
        periods += is_period
    return names if periods >= 4 else None


def _has_periods(row: Row, columns: list[int]) -> bool:
    cells = [cell.strip() for cell in row[columns[0] :]]
    spelled = {cell for cell in cells if spells_time(cell) or NUMERIC_DATE.fullmatch(cell)}
    years = [year for cell in cells if (year := _year(cell))]
    steps = {later - earlier for earlier, later in pairwise(years)}
    if len(years) > 2:
        in_step = steps <= set(range(1, 11)) or steps <= set(range(-10, 0))
    else:
        in_step = steps <= {1, -1} and columns[0] > 0
    count = max(len(spelled), len(years) * in_step)
    return count >= 2 and 2 * count >= len(columns)
