"""Delimited text. Polars reads a large file; the csv module, slower and more forgiving, reads the rest."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from mmap import ACCESS_READ, mmap
from pathlib import Path
from statistics import mode
from typing import Any

import polars as pl

from posterity.calendars.text.spellings import is_time
from posterity.errors import PosterityError
from posterity.io.columns import Name
from posterity.io.formats.decoding import decode
from posterity.io.formats.stacked import choose_table
from posterity.io.header import HEAD_ROWS, PADDING, Row, find_header, kinds_of, trimmed
from posterity.io.numbers import is_number, plain_numbers
from posterity.io.raw_table import SURPLUS, RawTable, check_padding, distinct_names
from posterity.io.times.names import meaning
from posterity.runtime.text import quoted

HEAD_BYTES = 1 << 20
TAIL_BYTES = 1 << 16
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}  # the likelier first
MARKS, DIGITS = frozenset(SEPARATORS) - {" "}, frozenset("0123456789")
UTF_8 = ("ascii", "utf-8", "utf-8-sig")
WIDE = 16
TYPED_COLUMNS = 200  # with more, typing each costs more than it saves
_END = "\0end"  # a row added after the last, which a quote left open would swallow

# Given the names of the columns, those that must not be typed by a look at their first rows.
type KeptAsText = Callable[[list[str]], tuple[str, ...]]


def read_delimited(path: Path, sheet: Name | None, encoding: str | None, kept_as_text: KeptAsText) -> RawTable:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(HEAD_BYTES)
        file.seek(max(0, size - TAIL_BYTES))
        tail = file.read().decode(errors="replace")
        has_quotes = size <= HEAD_BYTES or mmap(file.fileno(), 0, access=ACCESS_READ).find(b'"', 0) >= 0
    raw, is_large = None, size > HEAD_BYTES and sheet is None
    # Only the two ends of a large file in UTF-8 pass through Python.
    if is_large and b"\0" not in start and (cut := start.rfind(b"\n") + 1) > HEAD_BYTES / 2:
        text, found = decode(start[:cut], encoding)
        raw = _read_large(path, size, text, kept_as_text) if found in UTF_8 else None
    if raw is None:
        text, found = decode(path.read_bytes(), encoding)
        raw = _read_large(re.sub("\r\n?", "\n", text).encode(), size, text, kept_as_text) if is_large else None
        raw, tail = raw or _read_any(text, sheet, is_large), text[-TAIL_BYTES:]
    _check_ending(raw, tail)
    if has_quotes:
        _check_quotes(raw)
    if found not in UTF_8 and not text.isascii():
        raw.encoding = found
        raw.notes.insert(0, f"encoding {found}")
    if raw.separator != "," and raw.table.width > 1 + (SURPLUS in raw.table):
        raw.notes.insert(0, f"separated by {SEPARATORS[raw.separator]}")
    return raw


def _sniff(text: str) -> str:
    """The separator of the commonest kind of line, since titles and footers may have others."""
    head = "".join(islice(io.StringIO(text[:HEAD_BYTES], newline=None), HEAD_ROWS))
    head = re.sub("  +", " ", re.sub('"[^"\n]*"', "0", head))
    lines = [line[:500].strip(" ") for line in head.split("\n") if line.strip() and line[0] != "#"]
    marks = [MARKS.intersection(line) for line in lines]
    data = [at for at, line in enumerate(lines) if not DIGITS.isdisjoint(line)]
    if not data or all(":" in lines[at] and not marks[at] and is_time(lines[at]) for at in data):  # a log of times
        return ","
    usual = mode(marks[at] for at in reversed(data))
    if "," in usual and _is_one_column(lines[data[0] - 1 :] if data[0] else []):
        return ";"
    # A mark that the header lacks is in the cells.
    first = next(at for at in data if marks[at] == usual)
    allowed = (usual & marks[max(0, first - 1)]) or usual or mode(frozenset(lines[at]) & {" "} for at in data)
    return next((mark for mark in SEPARATORS if mark in allowed), ",")


def _is_one_column(lines: list[str]) -> bool:
    """Whether these are one name over numbers such as 980,5, and not a title over a count and a value."""
    if not lines or "," in lines[0] or not all(map(is_number, lines[1:])):
        return False
    leading = pl.Series([line.partition(",")[0] for line in lines[1:]]).cast(pl.Int64, strict=False)
    return not (leading.diff().abs() == 1).sum() > len(leading) / 2


def _split(text: str, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None)
    spaced = separator == " "
    reader = csv.reader(map(str.strip, lines) if spaced else lines, delimiter=separator, skipinitialspace=True)
    number = 0
    try:
        for number, row in enumerate(reader, 1):
            if row and row[-1].endswith(f"\n{_END}"):
                raise PosterityError(
                    f"A quote in row {number} is never closed, so the file may be cut off. Fetch it again, or mend it."
                )
            if row != [_END]:
                yield row
    except csv.Error as error:
        raise PosterityError(
            f"A cell in row {number + 1} is over {csv.field_size_limit():,} characters long. Is a quote left open?"
        ) from error


def _read_any(text: str, sheet: Name | None, is_large: bool) -> RawTable:
    rest = _split(text.removesuffix("\n") + f"\n{_END}", separator := _sniff(text))
    rows = list(islice(rest, HEAD_ROWS if is_large else None))
    is_one_table = is_large or (separator == " " and sheet is None)
    part, notes = (slice(0, None), []) if is_one_table else choose_table(rows, sheet)
    raw = find_header(rows[part], spaced=separator == " ").read(chain(rows[part], rest))
    return replace(raw, separator=separator, rows=raw.row_numbers() + part.start, notes=notes + raw.notes)


def _read_large(source: Path | bytes, size: int, start: str, kept_as_text: KeptAsText) -> RawTable | None:
    """The body, typed as its first rows suggest if all rows agree, or else as text. None if polars cannot read it."""
    if (separator := _sniff(start)) == " ":
        return None
    header = find_header(rows := list(islice(_split(start[:HEAD_BYTES], separator), HEAD_ROWS)))
    names = distinct_names(header.names)
    first = [[*row[: len(names)], *[""] * (len(names) - len(row))] for row in rows[len(header.above) : -1]]
    text = dict.fromkeys([*names, SURPLUS], pl.String())
    lines_above = len(header.above) + sum(cell.count("\n") for cell in chain(*header.above))
    options: dict[str, Any] = {"separator": separator, "skip_lines": lines_above, "missing_columns": "insert"}
    read, table = partial(pl.read_csv, source, has_header=False, glob=False, **options), None
    with suppress(pl.exceptions.PolarsError):
        if len(names) > WIDE:  # each blank line would cost a whole row
            check_padding(_count_lines(source), len(names), size)
        probe = read(schema=text, truncate_ragged_lines=True, n_rows=len(first))[:, : len(names)]
        cells = [cell or "" for row in probe.iter_rows() for cell in row]
        if (bare := [cell.strip(PADDING) for cell in cells]) != [cell.strip(PADDING) for cell in chain(*first)]:
            return None
        if bare == cells:  # trimming is slow, so it waits for a sign of padding
            typed = set(names) - set(kept_as_text(names)) if len(names) <= TYPED_COLUMNS else ()
            types = {name: plain_numbers(probe[name], separator).dtype for name in typed}
            text_times = {name: pl.String() for name in types if types[name].is_float() and meaning(name)}  # 10.2020
            with suppress(pl.exceptions.PolarsError):
                table = read(schema=dict.fromkeys(names, pl.String()) | types | text_times)
        table = trimmed(read(schema=text, truncate_ragged_lines=True)) if table is None else table
    return None if table is None else replace(header.over(table), separator=separator)


def _count_lines(source: Path | bytes) -> int:
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        return sum(block.count(b"\n") for block in iter(partial(file.read, HEAD_BYTES), b""))


def _check_quotes(raw: RawTable) -> None:
    """Two stray quotes, such as marks for inches or for ditto, make one cell of all the rows between them."""
    per_row = raw.table.width - (SURPLUS in raw.table) - 1
    for cells in raw.table.select(pl.col(pl.String))[:, :WIDE]:
        if cells.str.contains("\n", literal=True).any():
            breaks, marks = (cells.str.count_matches(mark, literal=True) for mark in ("\n", raw.separator))
            if (holds_rows := (marks == per_row * breaks) & cells.str.contains(r"\n.*\d[-/.]\d+[-/.]\d")).any():
                raise PosterityError(
                    f"A stray quote in {raw.first(holds_rows)} makes one cell of the rows up to the next. Remove it."
                )


def _check_ending(raw: RawTable, tail: str) -> None:
    """A last line with no line end may be all there is, or what was left of a download."""
    lines = tail.splitlines()[1:][-min(30, raw.table.height) :]
    if tail.endswith(("\n", "\r")) or len(lines) < 2:
        return
    *earlier, last = (next(_split(line, raw.separator), []) or [""] for line in lines)
    earlier = [row for row in earlier if "9" in kinds_of(row)]
    shape, *shapes = (re.sub("[0-9]", "0", row[0]) for row in (last, *earlier))
    if not shape or not any(each.startswith(shape) for each in shapes):
        return  # a footer
    if len(last) < min(map(len, earlier)):
        raise PosterityError(
            f"The file looks cut off: its last line, {quoted(lines[-1])}, stops short of the others. "
            "Fetch it again, or remove that line."
        )
    if all(len(row) == len(last) and len(row[-1]) > len(last[-1]) for row in earlier):
        raw.notes.append(f"the last line, {quoted(lines[-1])}, is short and has no line end: it may be cut off")
