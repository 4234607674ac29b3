"""From the text of times to their fields, and from those to days and clocks. Files and options share these rules."""

import numpy as np
import polars as pl

from posterity.calendars.text.spellings import (
    CLOCK_AT_END,
    MONTH_NUMBERS,
    NOISE,
    RAISED_FOOTNOTE,
    ROMAN_NUMBERS,
    SPELLINGS,
)

ORDERS = {"dmy": ("day", "month", "year"), "mdy": ("month", "day", "year"), "ymd": ("year", "month", "day")}
FIELDS = ("year", "month", "day", "nth", "weekday", "first", "second", "third")
MONTHS_IN = {"year": 12, "half": 6, "quarter": 3, "month": 1}
LAST_SHORT_YEAR = 40  # a series that ends in '41 ended in 1941


def split_clock(cells: pl.Series) -> pl.DataFrame:
    """Columns date and clock: each cell's text in lower case, without its weekday, footnote and the like."""
    text = cells.str.replace(RAISED_FOOTNOTE, "${1}").str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    if text.str.contains("|".join(pattern for pattern, _ in NOISE)).any():
        for pattern, new in NOISE:
            text = text.str.replace_all(pattern, new)
    date = text.str.replace(CLOCK_AT_END, "")
    return pl.DataFrame({"date": date.str.strip_chars(), "clock": text.str.strip_prefix(date)})


def split_fields(text: pl.Series) -> pl.DataFrame:
    """For each cell, its unit and FIELDS as text, by the first spelling that fits it."""
    left, found = text.to_frame().with_row_index(), []
    for unit, pattern in SPELLINGS:
        fits = left["date"].str.contains(pattern).fill_null(False)
        if fits.any():
            fields = pl.col("date").str.extract_groups(pattern).struct.unnest()
            found.append(left.filter(fits).with_columns(fields, unit=pl.lit(unit)))
            left = left.filter(~fits)
        if left.is_empty():
            break
    blank = pl.DataFrame(schema=dict.fromkeys(("unit", *FIELDS), pl.String))
    return pl.concat([*found, left, blank], how="diagonal").sort("index")


def in_order(fields: pl.DataFrame, order: str) -> pl.DataFrame:
    """The fields with the three numbers of a date such as 01/02/03 put in their places."""
    pairs = zip(ORDERS[order], ("first", "second", "third"), strict=True)
    return fields.with_columns(pl.coalesce(part, position) for part, position in pairs)


def full_years(text: pl.Series) -> pl.Series:
    """Years of two digits get the centuries that keep them together."""
    years, short = text.cast(pl.Int32), text.str.len_bytes() <= 2
    present = years.filter(short).unique().sort().to_numpy()
    if not len(present):
        return years
    last = int(present[np.diff(present, append=present[0] + 100).argmax()])
    end = last + (2000 if last <= LAST_SHORT_YEAR else 1900)
    return pl.select(pl.when(short).then(end - (last + 100 - years) % 100).otherwise(years)).to_series()


def first_days(fields: pl.DataFrame) -> pl.Series:
    """The day on which each period starts, or null if there is no such period."""
    words = {word: str(number) for word, number in (MONTH_NUMBERS | ROMAN_NUMBERS).items()}
    numbers = fields.with_columns(
        pl.col("month", "day", "nth", "weekday").replace(words).cast(pl.Int32),
        year=full_years(fields["year"]),
    )
    year, nth = pl.col("year").cast(pl.String).str.zfill(4), pl.col("nth")
    months = pl.col("unit").replace_strict(MONTHS_IN, default=None, return_dtype=pl.Int32)
    month = pl.coalesce("month", (nth - 1) * months + 1, 1)
    by_month = pl.format("{}-{}-{}", year, month, pl.col("day").fill_null(1)).str.to_date("%Y-%m-%d", strict=False)
    by_week = pl.format("{} {} {}", year, nth, pl.col("weekday").fill_null(1)).str.to_date("%G %V %u", strict=False)
    days = pl.when(nth.is_not_null() & months.is_null()).then(by_week).otherwise(by_month)
    return numbers.select(pl.when(pl.col("year") > 0).then(days)).to_series()


def parse_clocks(text: pl.Series) -> pl.DataFrame:
    """Columns clock (the text), elapsed (since midnight, or null) and offset (minutes ahead of UTC)."""
    hour, minute, hours, minutes = (pl.col(name).cast(pl.Int64) for name in ("hour", "minute", "hours", "minutes"))
    noon = pl.col("noon").str.starts_with("p").cast(pl.Int64)
    hour = pl.when(noon.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * noon).fill_null(0)
    micros = (pl.col("second").str.replace(",", ".").cast(pl.Float64) * 1e6).round().cast(pl.Int64)
    elapsed = pl.duration(minutes=60 * hour + minute.fill_null(0), microseconds=micros.fill_null(0))
    offset = (60 * hours + minutes.fill_null(0)) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    # In 00:00-01:00, 01:00-02:00 what looks like an offset is the end of a range.
    lengths = ((-offset - 60 * hour - minute) % 1440).drop_nulls()
    offset = pl.when((offset.drop_nulls().n_unique() < 3) | (lengths.n_unique() > 1)).then(offset)
    parts = text.str.extract_groups(CLOCK_AT_END).struct.unnest()
    return parts.select(
        clock=text,
        elapsed=pl.when(hour <= 24).then(elapsed),
        offset=pl.coalesce(offset, pl.when(pl.col("zone").is_in(["z", "utc", "gmt"])).then(0)),
    )
