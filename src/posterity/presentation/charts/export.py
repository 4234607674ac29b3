"""Pictures into files. Checking a name imports no drawing library, so a command can do it before any work."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from posterity.errors import PosterityError
from posterity.io.writing import PathLike, Sources, whole_file
from posterity.presentation.charts.picture import Picture
lazy from posterity.presentation.charts.figure import draw_on, figure

SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


class _Rehearsal(Exception):
    """Gives up a write that was begun only to see whether it could be."""


def check_path(path: PathLike, source: Sources, suffixes: tuple[str, ...] = SUFFIXES) -> None:
    """Refuse a name of another kind, one that cannot be written, and that of the input."""
    if not isinstance(path, str | os.PathLike):
        raise PosterityError(f"The first argument is the name of a file, like out{suffixes[0]}; got {path!r}.")
    if Path(path).suffix.lower() not in suffixes:
        raise PosterityError(f"Cannot tell what to write to {path}: end its name in {' or '.join(suffixes[:3])}.")
    with suppress(_Rehearsal), whole_file(path, source):
        raise _Rehearsal


def plot(
    picture_of: Callable[[], Picture], path: PathLike | None = None, ax: Axes | None = None, source: Sources = None
) -> Figure:
    """Make a picture and draw it, on `ax` if that is given, and save it if there is a path."""
    if path is not None:
        check_path(path, source)
    drawing = figure(picture_of()) if ax is None else draw_on(ax, picture_of())
    if path is not None:
        with whole_file(path, source) as draft:
            drawing.savefig(draft)
    return drawing
