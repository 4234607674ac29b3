"""Months that are listed under a financial year, and so lie in two calendar years."""

import polars as pl

from posterity.errors import PosterityError
from posterity.io.advice import option_text
from posterity.io.raw_table import RawTable
from posterity.io.times.conversion import FINANCIAL_YEARS

_STEP = pl.col("month").diff().over("series", "year")


def in_calendar_years(raw: RawTable, days: pl.Series, dates: str | None, *, is_financial: bool) -> pl.Series:
    """`days`, with the right year for those past New Year. `is_financial` says that the years' labels show it."""
    first = _first_month(raw, days)
    if first is None and (is_financial or dates in FINANCIAL_YEARS):
        raise PosterityError(
            "The months are under a financial year, and their order does not show where it starts. Give each month "
            f"its calendar year or, if it has that already, give {option_text('dates', 'ymd')}."
        )
    if first is None:
        return days
    if dates is None:
        start, end = (option_text("dates", choice) for choice in FINANCIAL_YEARS)
        raise PosterityError(
            f"December and January stand together under one year, so that spans two years. Give {start} if it is "
            f"named for the year in which it starts, {end} for the year in which it ends, or "
            f"{option_text('dates', 'ymd')} if each month has its calendar year already."
        )
    raw.notes.append(f"financial years from month {first} put into calendar years")
    later = (days.dt.month() < first).cast(pl.Int8) - FINANCIAL_YEARS.index(dates)
    return days.dt.offset_by(later.cast(pl.String) + "y")


def _first_month(raw: RawTable, days: pl.Series) -> int | None:
    """That of the financial year, if under each year the months, or the quarters, run on past New Year."""
    steps = _months(days.unique(maintain_order=True), None).select(_STEP).to_series()
    if not ((steps > 0).any() and (steps < 0).any()):
        return None
    months = _months(days, raw.series())
    steps = months.select(_STEP).to_series().drop_nulls()
    for size in (1, 3, -1, -3):
        wrap = size - 12 if size > 0 else size + 12
        if (steps == wrap).any() and steps.is_in([size, wrap]).sum() >= 0.8 * len(steps) and (steps == size).any():
            latest = months.filter(pl.col("year") == pl.max("year").over("series"))
            latest = latest.filter(series=latest["series"][0])
            return int(latest["month"][0 if size > 0 else -1])
    return None


def _months(days: pl.Series, series: pl.Series | None) -> pl.DataFrame:
    months = pl.DataFrame({"series": series, "year": days.dt.year(), "month": days.dt.month()})
    return months.unique(maintain_order=True)
