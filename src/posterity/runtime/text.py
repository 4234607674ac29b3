"""Tables and sentences for people to read, as text and as HTML. Whatever comes from the data stays text."""

import datetime
import html
import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

lazy import polars as pl


class TextColumn(NamedTuple):
    """A column of a table, ready to be laid out."""

    cells: Sequence[str]  # the heading first
    is_figures: bool


type Passage = str | pl.DataFrame | list[TextColumn]  # a paragraph or a table

NOT_MATHS = "tex2jax_ignore mathjax_ignore"  # or a notebook would typeset what lies between two dollar signs

_PROBABILITIES = ("p_", "probability", "coverage")
ROWS_IN_REPR = 40


class Readable(ABC):
    """A result that shows as its passages, in a terminal and in a notebook."""

    @abstractmethod
    def _passages(self) -> Sequence[Passage]: ...

    def __repr__(self) -> str:
        return as_text(self._passages(), ROWS_IN_REPR)

    def _repr_html_(self) -> str:
        return as_html(self._passages(), ROWS_IN_REPR)


def as_text(passages: Sequence[Passage], most_rows: int | None = None) -> str:
    """Wrapped paragraphs and aligned tables."""
    texts = [
        textwrap.fill(printable(each), 110)
        if isinstance(each, str)
        else f"\n{_text_table(_columns(each, most_rows))}\n"
        for each in passages
    ]
    return "\n".join(texts).replace("\n\n\n", "\n\n").strip("\n")


def as_html(passages: Sequence[Passage], most_rows: int | None = None) -> str:
    """Paragraphs and tables, escaped."""
    parts = [
        f"<p>{html.escape(each)}</p>" if isinstance(each, str) else _html_table(_columns(each, most_rows))
        for each in passages
    ]
    return f'<div class="{NOT_MATHS}">{"".join(parts)}</div>'


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def quoted(cell: object) -> str:
    """A user's text for a message: short, and with nothing that a terminal would obey."""
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(cells: Iterable[object], most: int = 12) -> str:
    cells = list(cells)
    rest = f" and {len(cells) - most:,} more" if len(cells) > most else ""
    return ", ".join(map(quoted, cells[:most])) + rest


def number_text(number: float, digits: int = 4) -> str:
    """A number for a sentence: about this many digits, and thousands marked."""
    if number == 0 or not 1e-4 <= abs(number) < 1e15:
        return f"{number:.{digits}g}"
    return f"{number:,.{max(digits - 1 - math.floor(math.log10(abs(number))), 0)}f}"


def percent_text(fraction: float) -> str:
    """A level or a probability for a sentence, never rounded to certainty."""
    if not 0.001 <= fraction <= 0.999:
        return "over 99.9%" if fraction > 0.5 else "under 0.1%"
    return f"{100 * fraction:.{0 if 0.03 <= fraction <= 0.97 else 1}f}%"


def count_text(count: int, noun: str) -> str:
    """So many of something whose plural takes an s."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def transformed_text(name: str, power: float) -> str:
    """A column's name under the transform."""
    return {1.0: name, 0.0: f"log({name})", 0.5: f"sqrt({name})"}[power]


def scale_text(power: float) -> str:
    """What to say after a number that is on the scale of the transform."""
    return {1.0: "", 0.0: " on the log scale", 0.5: " on the square-root scale"}[power]


def time_text(time: object) -> str:
    """A time for a sentence; midnight is left unsaid."""
    return f"{time:.10g}" if isinstance(time, float) else str(time).removesuffix(" 00:00:00")


def _text_table(columns: Sequence[TextColumn]) -> str:
    padded = []
    for column in columns:
        cells = list(map(printable, column.cells))
        width = max(map(len, cells))
        padded.append([cell.rjust(width) if column.is_figures else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def _html_table(columns: Sequence[TextColumn]) -> str:
    sides = ["right" if column.is_figures else "left" for column in columns]

    def row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(sides, map(html.escape, cells), strict=True)
        return f"<tr>{''.join(f'<{tag} style=text-align:{side}>{cell}</{tag}>' for side, cell in pairs)}</tr>"

    header, *rows = zip(*(column.cells for column in columns), strict=True)
    return (
        f"<table><thead>{row('th', header)}</thead><tbody>{''.join(row('td', each) for each in rows)}</tbody></table>"
    )


def _columns(table: pl.DataFrame | list[TextColumn], most_rows: int | None) -> list[TextColumn]:
    if isinstance(table, list):
        return table
    return [TextColumn([each.name, *_cells(each, most_rows)], each.dtype.is_numeric()) for each in table]


def _cells(column: pl.Series, most_rows: int | None) -> list[str]:
    cut = most_rows // 2 if most_rows and len(column) > most_rows else 0
    values = [*column.head(cut), *column.tail(cut)] if cut else column.to_list()
    known = [value for value in values if value is not None]
    if column.dtype.is_float():
        decimals = 3 if column.name.startswith(_PROBABILITIES) else _decimals(known)
        texts = {value: _fixed(value, decimals, column.name.startswith(_PROBABILITIES)) for value in known}
    elif all(isinstance(value, datetime.datetime) and value.time() == datetime.time() for value in known):
        texts = {value: str(value.date()) for value in known}
    else:
        texts = {}
    cells = ["" if value is None else texts.get(value) or str(value) for value in values]
    return [*cells[:cut], "…", *cells[cut:]] if cut else cells


def _decimals(numbers: Sequence[float]) -> int:
    """Enough to show four digits of the smallest number, within reason."""
    smallest = min((abs(number) for number in numbers if 1e-9 < abs(number) < math.inf), default=1.0)
    return min(max(3 - math.floor(math.log10(smallest)), 3), 6)


def _fixed(number: float, decimals: int, may_vanish: bool) -> str:
    if abs(number) >= 1e13 or (0 < abs(number) < 10 ** (2 - decimals) and not may_vanish):
        return f"{number:.3e}"
    return f"{number:z.{decimals}f}"
