"""The words that pictures and reports have in common."""

import datetime
import math

from posterity.calendars import Calendar
from posterity.execution.loop import Run
from posterity.panel import Panel
from posterity.presentation.charts.picture import MAGNITUDES, shortened
from posterity.runtime.text import count_text, number_text, scale_text, time_text

_UNITS_IN_A_WEEK: dict[float, str] = {1: "week", 7: "day", 7 * 24: "hour", 7 * 24 * 60: "minute"}
_SPELLINGS = {"year": "{0.year}", "month": "{0:%B} {0.year}"}
_WIDEST_TITLE = 28  # characters


def model_text(run: Run) -> str:
    """The model, and the scale that it was fitted on."""
    return f"{shortened(str(run.model), 160)}{scale_text(run.settings.written_power)}"


def units_text(run: Run) -> str:
    """The scale of the coefficients and the components, if it is not that of the data."""
    return "" if run.estimator.is_adaptive else scale_text(run.settings.written_power)


def titled(title: str, panel: Panel) -> str:
    """A title that names the series, if it is one of several that has been picked."""
    return f"{title}, for {panel.label(0)}" if panel.keys.width and len(panel) == 1 else title


def chart_title(panel: Panel, series: int) -> str:
    """A series' label, without the keys' names where a small chart has no room for them."""
    if len(label := panel.label(series)) <= _WIDEST_TITLE:
        return label
    is_total = panel.is_total is not None and panel.is_total[series]
    return ", ".join("all" if is_total and key is None else str(key) for key in panel.key(series))


def pick_text(panel: Panel, series: int = 0) -> str:
    """How to pick one series of a fit, in Python."""
    return f"fit[{', '.join(map(repr, panel.key(series)))}]"


def steps_text(count: int, calendar: Calendar) -> str:
    """So many months, say, or steps where those have no name."""
    return count_text(count, _unit(calendar) or "step")


def when_text(time: object, panel: Panel) -> str:
    """A time for a sentence, no finer than the calendar."""
    if not isinstance(time, datetime.date):
        return f"{panel.time} {time_text(time)}"
    spelling = _SPELLINGS.get(_unit(panel.calendar) or "")
    return spelling.format(time) if spelling else time_text(time)


def rounded(number: float | None, width: float | None) -> str:
    """A number with no more digits than an interval of this width can bear."""
    if number is None or width is None or math.isnan(number):
        return ""
    if not (0 < width < 1e15 and 1e-6 < max(abs(number), width) < 1e15):
        return number_text(number).replace("-", "−")
    unit, suffix = next((each for each in MAGNITUDES if each[0] <= width), (1, ""))
    decimals = min(2 - math.floor(math.log10(width / unit)), 15 - len(str(int(number / unit))))
    return f"{number / unit:z,.{max(decimals, 0)}f}{suffix}".replace("-", "−")


def range_text(lower: float | None, upper: float | None, width: float | None = None) -> str:
    """Two bounds, rounded by their own width unless another is given."""
    if lower is None or upper is None:
        return ""
    return " to ".join(rounded(end, width or upper - lower) for end in (lower, upper))


def _unit(calendar: Calendar) -> str | None:
    if not calendar.regular:
        return None
    if name := _UNITS_IN_A_WEEK.get(calendar.period("week") or 0):
        return name
    return next((unit for unit in ("month", "quarter", "year") if calendar.period(unit) == 1), None)
