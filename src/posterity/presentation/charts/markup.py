"""Pictures as HTML with inline SVG.

The marks stretch with the page and the text does not, so one chart reads at any width. It takes the page's own font and
text colour, and needs no style sheet, so it also suits a notebook.
"""

from functools import cache

import numpy as np
lazy from jinja2 import Environment, PackageLoader, StrictUndefined

from posterity.presentation.charts.picture import (
    INK,
    Axis,
    Band,
    Chart,
    Dots,
    Mark,
    Picture,
    Range,
    Rule,
    Style,
    shortened,
)
from posterity.runtime.compiled import Floats, Ints
from posterity.runtime.text import NOT_MATHS
lazy from posterity.presentation.charts.ticks import ticks

_GRID = 2000  # marks are placed on a square of so many units


def picture_html(picture: Picture) -> str:
    """A <figure> of the picture."""
    return templates().get_template("presentation/charts/picture.html.j2").render(picture=picture)


@cache
def templates() -> Environment:
    """The package's templates, which escape all that they are given."""
    environment = Environment(
        loader=PackageLoader("posterity", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"grid": _GRID, "outline": _outline, "x_ticks": _x_ticks, "y_ticks": _y_ticks}
    environment.globals["not_maths"] = NOT_MATHS
    environment.filters |= {"paint": _paint, "shortened": shortened}
    environment.tests |= {"a": lambda thing, kind: type(thing).__name__ == kind}
    return environment


def _x_ticks(chart: Chart, is_small: bool) -> list[tuple[float, str]]:
    """Each tick's percent of the way across, and its text: those that have room when the chart is at its narrowest."""
    most, letters = (4, 20) if is_small else (6, 38)
    overhang = 2 / letters  # what the margins hold
    found = []
    for at, text in ticks(chart.axis, chart.x_range, most, letters):
        share, half = _share(at, chart.x_range), max(map(len, text.splitlines())) / letters / 2
        if share + half <= 1 + overhang and (share - half >= -overhang or not chart.rows):
            found.append((100 * share, text))
    return found


def _y_ticks(chart: Chart) -> list[tuple[float, str]]:
    """Each tick's percent of the way down, and its text."""
    most = 6 if chart.height > 0.7 else 4
    found = enumerate(chart.rows) if chart.rows else ticks(Axis(), chart.y_range, most)
    return [(100 - 100 * _share(at, chart.y_range), text) for at, text in found]


def _share(at: float, ends: Range) -> float:
    return (at - ends[0]) / (ends[1] - ends[0])


def _paint(style: Style) -> str:
    return "currentColor" if style.colour == INK else style.colour


def _outline(mark: Mark, chart: Chart) -> str:
    """The mark as SVG path data. A dot is a stroke of no length, which stays round when the chart is stretched."""
    if isinstance(mark, Rule):
        at = np.full(2, mark.at)
        x, y = (at, np.array(chart.y_range)) if mark.upright else (np.array(chart.x_range), at)
        return _stroke(x, y, chart)
    if isinstance(mark, Band):
        x, lower, upper = mark.x, mark.lower, mark.upper
        runs = _runs(lower + upper)
        return "".join(_stroke(np.r_[x[run], x[run][::-1]], np.r_[lower[run], upper[run][::-1]], chart) for run in runs)
    if isinstance(mark, Dots):
        return "".join(f"M{across} {down}h0" for across, down in _points(mark.x, mark.y, chart).tolist())
    return "".join(_stroke(mark.x[run], mark.y[run], chart) for run in _runs(mark.x + mark.y))


def _stroke(x: Floats, y: Floats, chart: Chart) -> str:
    moves = np.diff(_points(x, y, chart), axis=0, prepend=0)
    return "M" + " ".join(map(str, moves[0].tolist())) + "l" + _numbers(moves[1:] if len(x) > 1 else 0 * moves)


def _numbers(moves: Ints) -> str:
    return " ".join(map(str, moves.ravel().tolist())).replace(" -", "-")


def _points(x: Floats, y: Floats, chart: Chart) -> Ints:
    (left, right), (bottom, top) = chart.x_range, chart.y_range
    shares = np.column_stack([(x - left) / (right - left), (top - y) / (top - bottom)])
    return np.array(np.rint(_GRID * shares.clip(-100, 100)), np.int64)


def _runs(values: Floats) -> list[slice]:
    """The stretches between gaps."""
    edges = np.flatnonzero(np.diff(~np.isnan(values), prepend=False, append=False)).tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]
