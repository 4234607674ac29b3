"""What every result about a panel has in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from posterity.execution.assembly import problems_table
from posterity.execution.loop import Run
from posterity.io.frames import Table
from posterity.io.writing import PathLike
from posterity.options import Source
from posterity.presentation.charts.export import plot
from posterity.presentation.charts.markup import picture_html
from posterity.presentation.charts.picture import Picture
from posterity.presentation.reports.page import Page, check_report_path, write_page
from posterity.runtime.compiled import Floats
from posterity.runtime.text import Readable


class Result(Readable):
    """An answer for each series. It can be drawn and sent on, and shows in a notebook as a picture over its tables."""

    _run: Run
    _source: Source
    _problems: Mapping[int, str]

    @property
    def keys(self) -> Table:
        """The series' keys, in the order of the arrays."""
        return self._out(self._run.panel.keys)

    @property
    def problems(self) -> Table:
        """keys, message: the series that have no answer, and why."""
        return self._out(problems_table(self._run.panel, self._problems))

    def _out(self, table: pl.DataFrame, times: Sequence[str] = ()) -> Table:
        """A table as the kind that went in. The columns `times` get the type of its time column."""
        kind = self._source.kind
        dtypes = dict.fromkeys(times, kind.dtypes.get(self._run.panel.time))
        return replace(kind, dtypes={**kind.dtypes, **dtypes}).restore(table)

    def _shaped(self, array: Floats) -> Floats:
        """An array (S, ...) with NaN for the series that failed, and without that axis if there are no keys."""
        array[list(self._problems)] = np.nan
        return array if self._run.panel.keys.width else array[0]

    @abstractmethod
    def _picture(self) -> Picture: ...

    @abstractmethod
    def _page(self) -> Page: ...

    def _glance(self) -> Picture:
        """The picture for a notebook, which is made unasked and so has to be quick."""
        return self._picture()

    def plot(self, path: PathLike | None = None, *, ax: Axes | None = None) -> Figure:
        """The picture, as a matplotlib figure or on `ax`. A `path` ending in .png, .svg or .pdf saves it."""
        return plot(self._picture, path, ax, self._source.path)

    def report(self, path: PathLike) -> Path:
        """Write one self-contained .html page to send on at `path`, and give that path."""
        check_report_path(path, self._source.path)
        return write_page(self._page(), path, self._source.path)

    def _repr_html_(self) -> str:
        return picture_html(self._glance()) + super()._repr_html_()
