"""From a tidy table to series on a calendar, and from those to blocks."""

from posterity.panel.building import Shaping, build_panel, used_columns
from posterity.panel.future import check_future, with_future
from posterity.panel.series import Panel

__all__ = ["Panel", "Shaping", "build_panel", "check_future", "used_columns", "with_future"]
