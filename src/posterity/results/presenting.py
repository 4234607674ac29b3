"""What every result with a picture and a report has in common."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from posterity.display import Readable
from posterity.files.writing import PathLike
from posterity.options import Source
from posterity.plots.markup import picture_html
from posterity.plots.page import Page, check_report_path, write_page
from posterity.plots.picture import Picture
from posterity.plots.saving import plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Presentable(Readable):
    """A result that can be drawn and sent on, and that shows in a notebook as its picture over its tables."""

    _source: Source

    @abstractmethod
    def _picture(self) -> Picture: ...

    @abstractmethod
    def _page(self) -> Page: ...

    def _glance(self) -> Picture:
        """The picture for a notebook, which is made unasked and so has to be quick."""
        return self._picture()

    def plot(self, path: PathLike | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """The picture, as a matplotlib figure or on `ax`. A `path` ending in .png, .svg or .pdf saves it."""
        return plot(self._picture, path, ax, self._source.path)

    def report(self, path: PathLike) -> Path:
        """Write one self-contained .html page to send on, and give its path."""
        check_report_path(path, self._source.path)
        return write_page(self._page(), path, self._source.path)

    def _repr_html_(self) -> str:
        return picture_html(self._glance()) + super()._repr_html_()
