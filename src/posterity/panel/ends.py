"""Where a panel as a whole ends, though its series stop at different times."""

import numpy as np
import polars as pl

from posterity.calendars import Calendar
from posterity.runtime.compiled import Floats

LATEST = 10  # distinct times, among which `last_step` looks


def last_step(steps: Floats, calendar: Calendar) -> float:
    """The latest of the steps that have a value. A few far beyond the rest are mistyped years, and do not count."""
    latest = pl.Series(steps).drop_nans().unique().sort().tail(LATEST).to_numpy()
    leaps = np.flatnonzero(np.diff(latest) > max(50, calendar.period("year") or np.inf))
    is_dense = len(leaps) and leaps[0] >= LATEST // 2
    return float(latest[leaps[0]] if is_dense else latest.max(initial=-np.inf))


def common_end(lasts: Floats) -> float:
    """The latest step at which a fair share of these series end, or -inf if each has an end of its own."""
    steps, counts = np.unique(lasts, return_counts=True)
    return float(steps[counts >= (max(2, len(lasts) / 5) if len(lasts) > 2 else 1)].max(initial=-np.inf))
