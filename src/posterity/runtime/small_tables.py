"""How a result that is a small table looks in a terminal and in a notebook.

It is apart from display.py, whose tables are polars', so that `regress` needs only arrays.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from posterity.runtime.compiled import Floats

MOST_ROWS = 40


class Shown(ABC):
    """A result whose `repr` and `_repr_html_` are one title over one table."""

    @abstractmethod
    def _table(self) -> tuple[str, Sequence[object], Mapping[str, Floats]]:
        """The title, a label for each row, and the columns by name."""

    def __repr__(self) -> str:
        title, cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ("  ".join([label.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for label, *rest in cells)
        return "\n".join([title, *map(str.rstrip, lines)])

    def _repr_html_(self) -> str:
        title, (header, *rows) = self._cells()
        body = "".join(_html_row("td", row) for row in rows)
        head = f"<caption>{escape(title)}</caption><thead>{_html_row('th', header)}</thead>"
        return f"<table>{head}<tbody>{body}</tbody></table>"

    def _cells(self) -> tuple[str, list[list[str]]]:
        title, labels, columns = self._table()
        cells = [["", *columns]]
        for i, label in enumerate(labels[:MOST_ROWS]):
            printable = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(label))
            cells.append([printable, *(f"{column[i]:.7g}" for column in columns.values())])
        if len(labels) > MOST_ROWS:
            cells.append([f"and {len(labels) - MOST_ROWS:,} more", *[""] * len(columns)])
        return title, cells


def _html_row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
