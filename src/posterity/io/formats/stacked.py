"""Several tables in one text file, one below the other."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from posterity.calendars.text.spellings import is_time
from posterity.errors import PosterityError
from posterity.io.advice import option_text
from posterity.io.columns import Name, find_place
from posterity.io.header import Row, heads_numbers, is_comment, kinds_of
from posterity.io.numbers import is_number
from posterity.io.times.names import meaning
from posterity.runtime.text import quoted

FEWEST_ROWS = 3  # with fewer, and no periods across, it is a table of details


class Section(NamedTuple):
    start: int  # where the lines above its header begin
    title: str
    header: Row
    body: list[Row]

    @property
    def is_series(self) -> bool:
        if "9" in kinds_of(self.header):
            return True
        return len(self.body) >= FEWEST_ROWS and (any(map(meaning, self.header)) or any(map(is_time, self.body[0])))

    @property
    def labels(self) -> list[str]:
        """The keys and the time of the first row."""
        return [cell for cell in self.body[0] if is_time(cell) or not is_number(cell)]


def choose_table(rows: Sequence[Row], sheet: Name | None) -> tuple[slice, list[str]]:
    """The rows of the table that `sheet` names, or of the only one with times, and a note if there are others."""
    sections = _sections(rows)
    titles = [section.title for section in sections] or ["the only table"]
    series = [at for at, section in enumerate(sections) if section.is_series]
    if sheet is None and any(_are_apart(sections[series[0]], sections[at]) for at in series[1:]):
        tables = "; ".join(f"{at + 1}, {quoted(titles[at])}" for at in series[:12])
        raise PosterityError(
            f"The file holds several tables: {tables}. Choose one by its position or title, as with "
            f"{option_text('sheet', series[0] + 1)}."
        )
    chosen = min(series, default=0) if sheet is None else find_place(titles, sheet, "sheet")
    if len(sections) < 2 or (sheet is None and len(series) != 1):
        return slice(0, None), []
    starts = [0, *(section.start for section in sections[1:]), len(rows)]
    return slice(*starts[chosen : chosen + 2]), [f"table {chosen + 1} of {len(sections)}"]


def _are_apart(first: Section, other: Section) -> bool:
    """Under the same header a table may go on, as on a new page, but not from its first time again."""
    return list(first.header) != list(other.header) or first.labels == other.labels


def _sections(rows: Sequence[Row]) -> list[Section]:
    """A table starts at a header that follows an empty line, a title or a comment, and has data below it."""
    filled = [at for at, row in enumerate(rows) if len(row) - row.count("") > 1 and not is_comment(row)]
    sections: list[Section] = []
    for place, at in enumerate(filled):
        start = filled[place - 1] + 1 if place else 0
        if (start < at or not place) and _is_header([rows[number] for number in filled[place : place + 3]]):
            lines = (" ".join(row).strip("#%/-=* ") for row in reversed(rows[start:at]))
            title = next((line for line in lines if line and not re.search(": *[0-9]", line)), ", ".join(rows[at]))
            sections.append(Section(start, title, rows[at], []))
        elif sections and (sections[-1].body or "9" in kinds_of(rows[at])):
            sections[-1].body.append(rows[at])
    return [section for section in sections if section.body]


def _is_header(rows: list[Row]) -> bool:
    """Whether the first of three rows is. The second may give units."""
    kinds, *below = map(kinds_of, rows)
    data = next((each for each in below if "9" in each), "")
    if not data or abs(len(data) - len(kinds)) > 1:
        return False
    if "9" not in kinds:
        return "-" not in kinds
    return len(kinds) > 3 and heads_numbers(rows, 0, [at for at, kind in enumerate(data) if kind == "9"])
