"""A chart as text: lines in Braille dots, and bands in shades."""

import datetime

import numpy as np
from rich.text import Text

from posterity.presentation.charts.picture import BLUE, Axis, Band, Chart, Dots, Line, Rule, shortened
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.text import number_text, time_text

ROWS = 10
_BLANK_BRAILLE = 0x2800
_DOT_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])  # by row and column within a letter
_SHADES = "░▒"  # under one band, and under more


def chart_text(chart: Chart, width: int) -> Text:
    """The chart in lines of at most `width` letters, over its first and last time and a legend."""
    bottom, top = chart.y_range
    digits = 3 + max(int(np.log10(max(abs(bottom), abs(top)) / (top - bottom))), 0)
    scale = {row: number_text(top - (row + 0.5) * (top - bottom) / ROWS, digits) for row in (0, ROWS // 2, ROWS - 1)}
    margin = max(map(len, scale.values()))
    columns = max(width - margin - 2, 10)
    dots, shades = np.zeros((ROWS, columns), np.int64), np.zeros((ROWS, columns), np.int64)
    is_blue = np.zeros((ROWS, columns), bool)
    blanks = [" "] * columns
    for mark in chart.marks:
        if isinstance(mark, Band):
            shades += _covered(mark, chart, columns)
        elif isinstance(mark, Rule) and mark.upright:
            blanks[int(_placed(np.array(mark.at), chart.x_range, columns))] = "┊"
        elif isinstance(mark, Line | Dots) and not mark.style.dashed:
            down, across = _dots(mark, chart, columns)
            np.bitwise_or.at(dots, (down // 4, across // 2), _DOT_BITS[down % 4, across % 2])
            is_blue[down // 4, across // 2] = mark.style.colour == BLUE
    text = Text(f"{shortened(chart.title, width)}\n" if chart.title else "")
    for row in range(ROWS):
        text.append(f"{scale.get(row, ''):>{margin}} {'┤' if row in scale else '│'}", "dim")
        for dot, shade, blue, blank in zip(dots[row], shades[row], is_blue[row], blanks, strict=True):
            if dot:
                text.append(chr(_BLANK_BRAILLE + dot), "bold cyan" if blue else None)
            elif shade:
                text.append(_SHADES[min(shade, 2) - 1], "blue")
            else:
                text.append(blank, "dim")
        text.append("\n")
    return text.append("\n".join(" " * (margin + 1) + line for line in _footer(chart, columns)), "dim")


def _footer(chart: Chart, columns: int) -> list[str]:
    first, last = (_time(chart.axis, end) for end in chart.span or chart.x_range)
    bands = [mark.style.label for mark in chart.marks if isinstance(mark, Band)]
    keys = [f"{shade} {label.split()[0]}" for shade, label in zip(_SHADES, bands, strict=False)]
    legend = f"{'  '.join(keys)} {bands[0].partition(' ')[2]}" if bands else ""
    return ["└" + "─" * columns, f" {first}{last:>{max(columns - len(first), len(last) + 1)}}", f" {legend}"]


def _time(axis: Axis, at: float) -> str:
    if not axis.dated:
        return time_text(float(at))
    moment = datetime.datetime.fromtimestamp(0, datetime.UTC) + datetime.timedelta(seconds=round(at * 86_400))
    return time_text(moment.astimezone(axis.tzinfo).replace(tzinfo=None))


def _dots(mark: Line | Dots, chart: Chart, columns: int) -> tuple[Ints, Ints]:
    """The rows and the columns of the dots that a mark touches."""
    down, across = _placed(mark.y, chart.y_range[::-1], 4 * ROWS), _placed(mark.x, chart.x_range, 2 * columns)
    if isinstance(mark, Line):
        along = np.linspace(0, 1, 2 * columns)[:, None]
        down, across = (each[:-1] + along * np.diff(each) for each in (down, across))
    inside = (down >= 0) & (down < 4 * ROWS) & (across >= 0) & (across < 2 * columns)
    return down[inside].astype(np.int64), across[inside].astype(np.int64)


def _covered(band: Band, chart: Chart, columns: int) -> Bools:
    """(ROWS, columns): the letters whose middle lies in the band."""
    across, middles = _placed(band.x, chart.x_range, columns), np.arange(ROWS)[:, None] + 0.5
    upper, lower = (
        np.interp(np.arange(columns) + 0.5, across, _placed(edge, chart.y_range[::-1], ROWS), np.nan, np.nan)
        for edge in (band.upper, band.lower)
    )
    return np.asarray((upper <= middles) & (middles <= lower))


def _placed(values: Floats, ends: tuple[float, float], count: int) -> Floats:
    return (values - ends[0]) / (ends[1] - ends[0]) * count
