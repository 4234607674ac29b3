"""Delimited text. Polars reads a large file; the csv module, slower and more forgiving, reads the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from posterity.errors import PosterityError
from posterity.files.draft import Draft, check_padding, check_width, counted, quoted
from posterity.files.header import HEAD_ROWS, Header, Row, find_header, from_rows, kinds_of, trimmed
from posterity.files.numbers import EITHER_WAY
from posterity.files.spellings import meaning

HEAD_BYTES = 1 << 20
TAIL_BYTES = 1 << 16
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}  # the likelier first
UNICODE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
OTHER_SCRIPTS = ["cp1251", "cp932", "gb18030", "cp949", "big5", "cp1253", "cp1255", "cp1256"]
ISO_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
PLAIN: dict[str, pl.DataType] = {  # the spellings that polars reads as we would
    r"-?(?:0|[1-9][0-9]{0,17})": pl.Int64(),
    r"-?(?:(?:0|[1-9][0-9]{0,14})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?": pl.Float64(),
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}": pl.Date(),
    ISO_TIME: pl.Datetime("us"),
    ISO_TIME + r"(?:Z|\+00:?00)": pl.Datetime("us", "UTC"),
}
_END = "\0end"


class KeptAsText(Protocol):
    def __call__(self, names: list[str], /) -> tuple[str, ...]:
        """Which of these columns must not be typed by a look at their first rows."""


@dataclass(frozen=True)
class _Head:
    separator: str
    rows: list[Row]
    header: Header


def read_delimited(path: Path, encoding: str | None, kept_as_text: KeptAsText) -> Draft:
    with path.open("rb") as file:
        start = file.read(HEAD_BYTES)
        large = bool(file.read(1))
        file.seek(max(0, path.stat().st_size - TAIL_BYTES))
        tail = file.read().decode(errors="replace")
    draft = None
    if large:
        text, found = decode(start[: start.rfind(b"\n")] if b"\0" not in start else start, encoding)
        head = _read_head(text)
        if found == "utf-8" and head.separator != " " and b"\n" in start:
            draft = _read_large(path, head, kept_as_text)
    if draft is None:
        text, found = decode(path.read_bytes(), encoding)
        head, tail = _read_head(text[:HEAD_BYTES]), text[-TAIL_BYTES:]
        draft = _read_any(text, head)
    _check_ending(draft, tail, head)
    draft.semicolons = head.separator == ";"
    draft.notes[:0] = [f"encoding {found}"] * (found != "utf-8")
    draft.notes[:0] = [f"separated by {SEPARATORS[head.separator]}"] * (head.separator != ",")
    return draft


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text in `data`, and the name of its encoding."""
    try:
        encoding = encoding or _encoding_of(data)
        text = data.decode(encoding).removeprefix("\ufeff").rstrip("\x1a")
    except (UnicodeError, LookupError) as error:
        raise PosterityError(f"The file is not text in {encoding}: {error}. Give encoding= (--encoding).") from error
    if len(re.findall("[\0-\x08\x0e-\x1a]", text[:4096])) > max(4, len(text[:4096]) / 20):
        raise PosterityError("The file is binary, and not Excel, Parquet or compressed text. Save the data as CSV.")
    return text, encoding


def _encoding_of(data: bytes) -> str:
    with suppress(UnicodeError):
        if b"\0" not in data[:4] and data.decode() is not None:
            return "utf-8"
    from charset_normalizer import from_bytes

    # A few accents among digits are too little to detect anything from, so other scripts must show whole words.
    scripts = OTHER_SCRIPTS if re.search(rb"[\x80-\xff]{4}", data) else []
    match = from_bytes(data, cp_isolation=[*UNICODE * (b"\0" in data), "cp1252", *scripts], threshold=1).best()
    return match.encoding if match else "latin-1"


def _read_head(text: str) -> _Head:
    separator = _sniff(text)
    rows = list(islice(_split(text, separator), HEAD_ROWS))
    check_width(max(map(len, rows), default=0))
    return _Head(separator, rows, find_header(rows, spaced=separator == " "))


def _sniff(text: str) -> str:
    """The separator. Titles and footers would mislead the sniffer, so it sees only the commonest kind of line."""
    lines = [
        " ".join(filter(None, re.sub('"[^"]*"', "0", line)[:500].split(" ")))
        for line in islice(io.StringIO(text, newline=None), HEAD_ROWS)
        if line.strip() and not line.startswith("#")
    ]
    marks = [frozenset(line) & set("\t;|,") for line in lines]
    tally = Counter(mark for mark, line in zip(marks, lines, strict=True) if re.search("[0-9]", line))
    if not tally:
        return ","
    usual = max(reversed(tally), key=tally.__getitem__)
    typical = [at for at, mark in enumerate(marks) if mark == usual and re.search("[0-9]", lines[at])]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    # A mark that the header lacks is part of the cells.
    allowed = (usual & marks[max(0, typical[0] - 1)]) or usual or " "
    try:
        return sniffer.sniff(
            lines[typical[len(typical) // 2]].replace("'", "").replace('"', ""), "".join(allowed)
        ).delimiter
    except csv.Error:  # a single column
        return ","


def _split(text: str, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None)
    spaced = separator == " "
    reader = csv.reader(map(str.strip, lines) if spaced else lines, delimiter=separator, skipinitialspace=True)
    line = 0
    try:
        for row in reader:
            line = reader.line_num
            yield row
    except csv.Error as error:
        raise PosterityError(
            f"A cell in line {line + 1} is over {csv.field_size_limit():,} characters long. Is a quote left open?"
        ) from error


def _read_any(text: str, head: _Head) -> Draft:
    *rows, last = _split(f"{text}\n{_END}", head.separator)
    if list(last) != [_END]:
        raise PosterityError(
            f"A quote in row {len(rows) + 1} is never closed, so the file may be cut off. Fetch it again, or mend it."
        )
    draft = from_rows(rows, head.header)
    body = rows[head.header.start :]
    usual = Counter(map(len, body[:HEAD_ROWS])).most_common(1)[0][0] if body else 0
    short = pl.Series([1 < len(row) < usual and "9" in kinds_of(row) for row in body], dtype=pl.Boolean)
    if short.any():
        draft.notes.append(f"{counted(short.sum(), 'row')} short of cells at the end, first {draft.first(short)}")
    return draft


def _read_large(path: Path, head: _Head, kept_as_text: KeptAsText) -> Draft | None:
    """The body, typed as its first rows suggest if all rows agree, or else as text. None if it is irregular."""
    first = from_rows(head.rows[:-1], head.header).table
    names = first.columns[: len(head.header.names)]
    if len(names) > 16:  # each blank line would cost a whole row
        check_padding(
            pl.scan_lines(path, glob=False).select(pl.len()).collect().item(), len(names), path.stat().st_size
        )
    as_text = kept_as_text(names)
    typed = {name: pl.String() if name in as_text else _plain_type(first[name], head.separator) for name in names}
    options: dict[str, Any] = {"has_header": False, "separator": head.separator, "skip_rows": head.header.start}
    for schema in (typed, dict.fromkeys(names, pl.String())):
        with suppress(pl.exceptions.PolarsError):
            table = pl.read_csv(path, schema=schema, glob=False, missing_columns="insert", **options)
            # Trimming is slow, so it waits for a sign that the file is untidy.
            if schema is not typed or not table.head(len(first)).select(as_text).equals(first.select(as_text)):
                table = trimmed(table)
            text = [name for name in names if schema[name] == pl.String]
            if trimmed(table.head(len(first)).select(text)).equals(first.select(text)):
                return head.header.draft(table)
    return None


def _plain_type(cells: pl.Series, separator: str) -> pl.DataType:
    cells = cells.drop_nulls()
    for pattern, dtype in PLAIN.items():
        if len(cells) and cells.str.contains(f"^{pattern}$").all():
            maybe_thousands = separator == ";" and (cells.str.contains(EITHER_WAY) | ~cells.str.contains(r"\.")).all()
            doubtful = (dtype == pl.Float64 and (maybe_thousands or meaning(cells.name))) or False
            return pl.String() if doubtful else dtype
    return pl.String()


def _check_ending(draft: Draft, tail: str, head: _Head) -> None:
    """A last line with no line end may be all there is, or what was left of a download."""
    lines = tail.splitlines()[1:][-30:]
    if tail.endswith(("\n", "\r")) or len(lines) < 3:
        return
    *earlier, last = (next(_split(line, head.separator), []) or [""] for line in lines)
    earlier = [row for row in earlier[-draft.table.height + 1 :] if "9" in kinds_of(row)]
    shape = re.sub("[0-9]", "0", last[0])
    if not shape or not any(re.sub("[0-9]", "0", row[0]).startswith(shape) for row in earlier):
        return  # a footer
    if len(last) < min(map(len, earlier)):
        raise PosterityError(
            f"The file looks cut off: its last line, {quoted(lines[-1])}, stops short of the others. "
            "Fetch it again, or remove that line."
        )
    if all(len(row) == len(last) and len(row[-1]) > len(last[-1]) for row in earlier):
        draft.notes.append(f"the last line, {quoted(lines[-1])}, is short and has no line end: it may be cut off")
