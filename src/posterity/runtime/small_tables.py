"""Results that show as one small table of arrays."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from posterity.runtime.compiled import Floats
from posterity.runtime.text import ROWS_IN_REPR, Passage, Readable, TextColumn


class Shown(Readable):
    """A result whose `repr` and `_repr_html_` are one title over one table."""

    @abstractmethod
    def _table(self) -> tuple[str, Sequence[object], Mapping[str, Floats]]:
        """The title, a label for each row, and the columns by name."""

    def _passages(self) -> list[Passage]:
        title, labels, columns = self._table()
        more = [f"and {len(labels) - ROWS_IN_REPR:,} more"] if len(labels) > ROWS_IN_REPR else []
        table = [TextColumn(["", *map(str, labels[:ROWS_IN_REPR]), *more], is_figures=False)]
        for name, column in columns.items():
            figures = [f"{each:.7g}" for each in column[:ROWS_IN_REPR]]
            table.append(TextColumn([name, *figures, *[""] * len(more)], is_figures=True))
        return [title, table]
