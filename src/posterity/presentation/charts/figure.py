"""Pictures as matplotlib figures. Nothing here touches pyplot or the global settings."""

import io
import textwrap
from dataclasses import replace
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
lazy from matplotlib import pyplot

from posterity.errors import PosterityError
from posterity.presentation.charts.picture import INK, Axis, Band, Chart, Dots, Line, Mark, Picture, Rule, shortened
from posterity.presentation.charts.ticks import ticking
from posterity.runtime.text import printable

DPI = 150
_WIDTH, _HEIGHT, _LINE, _MARGIN = 9.0, 3.9, 0.19, 0.14  # inches
_MUTED, _GRID, _FRAME = "#5b6370", "#e7e9ed", "#b9bec7"
_FONT, _LAST_RESORT = "DejaVu Sans", "Last Resort High-Efficiency"  # both come with matplotlib


class Drawing(Figure):
    """A figure that shows itself, although pyplot has never heard of it."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=100)
        return file.getvalue()

    def show(self, warn: bool = True) -> None:
        """Open it in a window."""
        pyplot.figure(self)
        pyplot.show()


def figure(picture: Picture) -> Figure:
    """A new figure of the picture."""
    charts, columns = picture.charts, min(picture.columns, len(picture.charts))
    heights = [_HEIGHT * max(each.height for each in charts[i : i + columns]) for i in range(0, len(charts), columns)]
    caption = textwrap.wrap(printable(picture.subtitle), 122, max_lines=4, placeholder=" …")
    header = _MARGIN + _LINE * (1.7 + len(caption))
    height = header + sum(heights) + 0.4
    drawing = Drawing((_WIDTH, height), DPI, facecolor="white", layout="constrained")
    drawing.set_layout_engine("constrained", rect=(0, 0, 1, 1 - header / height), w_pad=_MARGIN, h_pad=0.07)
    left, top, title = _MARGIN / _WIDTH, 1 - _MARGIN / height, shortened(picture.title, 72)
    lettering = _plain(title, 13, INK)
    weight = "bold" if lettering["fontfamily"] == [_FONT] else "normal"  # other fonts may have no bold
    drawing.suptitle(title, x=left, y=top, ha="left", weight=weight, in_layout=False, **lettering)
    drawing.text(left, top - 1.5 * _LINE / height, "\n".join(caption), va="top", **_plain("".join(caption), 9.5))
    grid = drawing.add_gridspec(len(heights), columns, height_ratios=heights)
    for place, each in enumerate(charts):
        _draw(drawing.add_subplot(grid[place]), each, each.title, columns)
    _add_legend(drawing, picture, loc="outside lower center", ncols=4 if len(picture.legend) != 5 else 3)
    return drawing


def draw_on(ax: Axes, picture: Picture) -> Figure:
    """Draw a picture of one chart on the caller's axes, and give their figure."""
    if not isinstance(ax, Axes):
        raise PosterityError(f"ax= takes one matplotlib Axes; got {type(ax).__name__}.")
    if len(picture.charts) > 1 and not picture.has_main:
        raise PosterityError(
            f"This picture has {len(picture.charts)} charts, and ax= holds one. "
            f"Leave it out{', or pick one series, as fit[key]' if picture.columns > 1 else ''}."
        )
    _draw(ax, picture.charts[0], picture.title, 1)
    _add_legend(ax, replace(picture, charts=picture.charts[:1]), loc="best")
    return ax.figure.figure


def _draw(ax: Axes, chart: Chart, title: str, columns: int) -> None:
    if chart.axis.dated:
        ax.xaxis_date(chart.axis.tzinfo)
    ax.set(xlim=chart.x_range, ylim=chart.y_range, axisbelow=True)
    for depth, mark in enumerate(chart.marks):
        _add(ax, mark).set(zorder=1 + depth / len(chart.marks), label=mark.style.label or "_")
    scales = (
        (ax.xaxis, chart.axis, 10 if columns == 1 else 5),
        (ax.yaxis, Axis(chart.y_label), 7 if chart.height > 0.7 else 4),
    )
    for side, axis, most in scales:
        locator, formatter = ticking(axis, most)
        side.set(major_locator=locator, major_formatter=formatter)
        label = shortened(axis.label, int(40 * min(chart.height, 1)) if side is ax.yaxis else 60)
        side.set_label_text(label, **_plain(label, 9))
    if chart.rows:
        names = [shortened(name, 36) for name in chart.rows]
        ax.set_yticks(range(len(names)), names, **_plain("".join(names), 9))
    title = shortened(title, 96 // columns)
    ax.set_title(title, loc="left", y=1, **_plain(title, 10, INK))
    ax.grid(axis="x" if chart.rows else "y", color=_GRID, linewidth=0.8)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(_FRAME)
    ax.tick_params(color=_FRAME, labelcolor=_MUTED, labelsize=9 if columns == 1 else 8, left=False)


def _add(ax: Axes, mark: Mark) -> Artist:
    match mark:
        case Band():
            return ax.fill_between(mark.x, mark.lower, mark.upper, **_look(mark))
        case Rule():
            return (ax.axvline if mark.upright else ax.axhline)(mark.at, **_look(mark))
        case Line() | Dots():
            return ax.plot(mark.x, mark.y, **_look(mark))[0]


def _look(mark: Mark) -> dict[str, Any]:
    style = mark.style
    paint = {"color": style.colour, "alpha": style.opacity}
    if isinstance(mark, Band):
        return paint | {"linewidth": 0}
    if isinstance(mark, Dots):
        return paint | {"linestyle": "", "marker": "o", "markersize": style.width, "markeredgewidth": 0}
    return paint | {"linewidth": style.width, "linestyle": "--" if style.dashed else "-", "solid_capstyle": "butt"}


def _add_legend(owner: Figure | Axes, picture: Picture, **placing: Any) -> None:
    if not (marks := picture.legend):
        return
    looks: list[dict[str, Any]] = [
        _look(mark) | {"alpha": mark.style.key_opacity or mark.style.opacity} for mark in marks
    ]
    keys = [
        Patch(**look) if isinstance(mark, Band) else Line2D([], [], **look)
        for mark, look in zip(marks, looks, strict=True)
    ]
    labels = [shortened(mark.style.label, 36) for mark in marks]
    legend = owner.legend(keys, labels, frameon=False, fontsize=9, handlelength=1.6, columnspacing=1.6, **placing)
    for text in legend.get_texts():
        text.set(**_plain(text.get_text(), 9))


def _plain(text: str, size: float, colour: str = _MUTED) -> dict[str, Any]:
    """The properties under which a text is drawn as it stands, in fonts that have its letters."""
    families = dict.fromkeys([_FONT, *(_family_with(letter) for letter in sorted(set(text)) if not letter.isascii())])
    fonts = sorted(families, key=_LAST_RESORT.__eq__)
    return {"parse_math": False, "usetex": False, "fontfamily": fonts, "fontsize": size, "color": colour}


@cache
def _family_with(letter: str) -> str:
    """An installed font that has this letter. The last resort, if asked for, draws a sign for it without a warning."""
    upright = [each for each in font_manager.fontManager.ttflist if each.style == "normal" and each.weight == 400]
    for font in sorted(upright, key=lambda each: (each.name != _FONT, "Sans" not in each.name, each.name)):
        if font.name != _LAST_RESORT and ord(letter) in _letters_of(font.fname):
            return font.name
    return _LAST_RESORT


@cache
def _letters_of(file: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(file).get_charmap())
    except OSError, RuntimeError:  # matplotlib's list of fonts outlives their files
        return frozenset()
