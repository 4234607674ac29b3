"""Months that are listed under a financial year, and so lie in two calendar years."""

import re

import polars as pl

from posterity.errors import PosterityError
from posterity.io.advice import option_text
from posterity.io.raw_table import RawTable, sample
from posterity.io.times.conversion import FINANCIAL_YEARS
from posterity.io.times.names import spans_two_years


def in_calendar_years(raw: RawTable, days: pl.Series, years: pl.Series, dates: str | None) -> pl.Series:
    """`days`, with the right year for those past New Year. `years` are the labels that they stand under, if any."""
    first, labels = _first_month(raw, days), sample(years).cast(pl.String).to_list()
    dates = FINANCIAL_YEARS[0] if labels and all(map(spans_two_years, labels)) else dates
    is_financial = any(re.match("(?i)fy|fiscal|financial", label) for label in (years.name, *labels[:1]))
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
    if days.unique(maintain_order=True).is_sorted():
        return None
    months = pl.DataFrame({"series": raw.series(), "year": days.dt.year(), "month": days.dt.month()})
    months = months.unique(maintain_order=True)
    steps = months.select(pl.col("month").diff().over("series", "year")).to_series().drop_nulls()
    for size in (1, 3, -1, -3):
        wrap = size - 12 if size > 0 else size + 12
        if (steps == wrap).any() and steps.is_in([size, wrap]).sum() >= 0.8 * len(steps) and (steps == size).any():
            latest = months.filter(pl.col("year") == pl.max("year").over("series"))
            latest = latest.filter(series=latest["series"][0])
            return int(latest["month"][0 if size > 0 else -1])
    return None
