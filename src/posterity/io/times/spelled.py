"""Times spelled in text: the date, the order of its parts, the clock and the zone."""

import re

import numpy as np
import polars as pl

from posterity.errors import PosterityError
from posterity.io.raw_table import SAMPLE_ROWS, RawTable, by_chunks, sample
from posterity.io.times.spellings import CLOCK_AT_END, MONTH_NUMBERS, NOISE, ROMAN_NUMBERS, SPELLINGS, is_time
from posterity.runtime.text import quoted

ORDERS = {"dmy": ("day", "month", "year"), "mdy": ("month", "day", "year"), "ymd": ("year", "month", "day")}
FIELDS = ("year", "month", "day", "nth", "weekday", "first", "second", "third")
MONTHS_IN = {"quarter": 3, "half": 6}
LAST_SHORT_YEAR = 40  # a series that ends in '41 ended in 1941
ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:(?P<joint>[T ])\d\d:\d\d"
    r"(?P<seconds>:\d\d(?:\.(?P<fraction>(?:\d{3}){1,3}))?)?(?P<utc>Z|\+00:00)?)?"
)
ISO_PIECES = {"joint": "{}%H:%M", "seconds": ":%S", "fraction": ".%{digits}f", "utc": "{}"}
# Text gives offsets from UTC but no zone. The first of these to agree with every offset stands in for it.
ZONES = (
    "UTC",
    *(f"Etc/GMT{hours:+}" for hours in range(-14, 13) if hours),
    *(f"Europe/{city}" for city in ("Berlin", "London", "Helsinki")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles", "Anchorage", "Halifax")),
    *(f"America/{city}" for city in ("St_Johns", "Mexico_City", "Sao_Paulo", "Santiago")),
    *(f"Australia/{city}" for city in ("Sydney", "Adelaide", "Darwin")),
    *(f"Asia/{city}" for city in ("Kolkata", "Kathmandu", "Tehran", "Jerusalem")),
    "Pacific/Auckland",
)


def _from_iso(column: pl.Series) -> pl.Series | None:
    """Times that all have one ISO 8601 layout, which polars parses fastest if it is spelled out."""
    some = sample(column)
    if some.is_empty() or not (found := ISO.fullmatch(some[len(some) // 2])):
        return None
    pattern = "%Y-%m-%d" + "".join(
        piece.format(found[name], digits=len(found[name])) for name, piece in ISO_PIECES.items() if found[name]
    )
    if found["joint"]:
        times = by_chunks(lambda text: text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False), column)
        times = dates_if_midnight(times.dt.replace_time_zone("UTC") if found["utc"] else times)
    else:
        times = by_chunks(lambda text: text.str.to_date(pattern, strict=False), column)
    if times.null_count() > column.null_count():  # footers are fine, but other spellings need the general rules
        others = column.filter(times.is_null()).drop_nulls().unique()
        if len(others) > SAMPLE_ROWS or any(map(is_time, others)):
            return None
    return times


def from_text(raw: RawTable, column: pl.Series, order: str | None) -> tuple[pl.Series, pl.Series | None]:
    if (times := _from_iso(column)) is not None:
        return times, None
    # A panel repeats its times, a day its date and every day the clock, so each is parsed once.
    spelled = column.unique(maintain_order=True).drop_nulls()
    text = spelled.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    if text.str.contains("|".join(pattern for pattern, _ in NOISE)).any():
        for pattern, new in NOISE:
            text = text.str.replace_all(pattern, new)
    date = text.str.replace(CLOCK_AT_END, "")
    clock = text.str.strip_prefix(date)
    parts = pl.DataFrame({"spelled": spelled, "date": date.str.strip_chars(), "clock": clock})
    days = _parse_dates(raw, parts["date"].unique(maintain_order=True), order)
    clocks = _parse_clocks(parts["clock"].unique())
    for table, key in ((days, "date"), (clocks, "clock")):
        parts = parts.join(table, on=key, how="left", maintain_order="left")
    found = parts.select("spelled", "unit", time=_with_clock(raw, parts))
    if len(found) < len(column):
        found = column.to_frame("spelled").join(found, on="spelled", how="left", maintain_order="left")
    return found["time"], found["unit"] if days["unit"].drop_nulls().n_unique() > 1 else None


def _parse_dates(raw: RawTable, text: pl.Series, order: str | None) -> pl.DataFrame:
    """Columns date (the text), start (its first day, or null) and unit."""
    fields = _split_fields(_settle_year_and_number(raw, text.alias("date")))
    if fields["first"].count():
        fields = _in_order(fields, order if order in ORDERS else _choose_order(raw, fields))
    if (short := fields["year"].filter(fields["year"].str.len_bytes() <= 2)).len():
        raw.notes.append(f"years of two digits taken to start in {_full_years(short).sort()[0]}")
    start = _first_days(fields)
    if 0 < fields["first"].count() < fields["day"].count():
        start = _unswapped(raw, fields, start)
    if len(short) and fields["day"].count() == 0 and _days_without_year(start.drop_nulls()):
        raise PosterityError(f"Dates such as {quoted(text[0])} have no year. Add it to them.")
    return pl.DataFrame({"date": text, "start": start}).with_columns(
        unit=pl.when(start.is_not_null()).then(fields["unit"])
    )


def _unswapped(raw: RawTable, fields: pl.DataFrame, days: pl.Series) -> pl.Series:
    """A spreadsheet set to the other order leaves 13/01 as text, but turns 12/01 into a date: the 1st of December."""
    converted = pl.col("first").is_null() & (pl.col("unit") == "day")
    pairs = (("day", "month"), ("month", "day"))
    swapped = _first_days(fields.with_columns(pl.when(converted).then(b).otherwise(a).alias(a) for a, b in pairs))

    def disorder(dates: pl.Series) -> int:
        rises = dates.drop_nulls().cast(pl.Int64).diff() > 0
        return int(min(rises.sum(), (~rises).sum()))

    left_as_text = days.filter(fields["first"].is_not_null())
    if (left_as_text.dt.day() <= 12).any() or swapped.count() < days.count() or swapped.equals(days):
        return days
    if 2 * disorder(days) < disorder(swapped):
        return days
    at = (swapped != days).arg_true()[0]
    if 2 * disorder(swapped) >= disorder(days):
        raise PosterityError(
            "The dates are written in two ways, as when a spreadsheet has swapped the day and month of some: "
            f"{days[at]} could be {swapped[at]}, and the order of the rows does not settle it. Write them in one way."
        )
    raw.notes.append(f"day and month, which a spreadsheet had swapped, put back: {days[at]} is {swapped[at]}")
    return swapped


def _days_without_year(starts: pl.Series) -> bool:
    """Whether "Jan 10", "Jan 11", ... "Feb 10" were taken for months of successive years."""
    same_month = starts.dt.month().diff() == 0
    return starts.dt.month().n_unique() > 1 and same_month.sum() > 0.7 * len(starts)


def _settle_year_and_number(raw: RawTable, text: pl.Series) -> pl.Series:
    """2019-20 may be a financial year and 2019-27 a week. Only the whole column tells them from months."""
    pattern = r"^(?:fy ?)?(?P<year>[0-9]{4})[-/– ]?(?P<number>[0-9]{2})$"
    pairs = text.str.extract_groups(pattern).struct.unnest().drop_nulls().cast(pl.Int32)
    if len(pairs) > 1 and ((pairs["year"] + 1) % 100 == pairs["number"]).all():
        raw.notes.append("years that span two calendar years dated by the first")
        return text.str.replace(pattern, "${year}")
    if pairs["number"].is_between(14, 53).sum() > max(2, len(pairs) / 4):
        raw.notes.append("the number after the year taken as its week")
        return text.str.replace(pattern, "${year}w${number}")
    return text


def _split_fields(text: pl.Series) -> pl.DataFrame:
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


def _in_order(fields: pl.DataFrame, order: str) -> pl.DataFrame:
    pairs = zip(ORDERS[order], ("first", "second", "third"), strict=True)
    return fields.with_columns(pl.coalesce(part, position) for part, position in pairs)


def _choose_order(raw: RawTable, fields: pl.DataFrame) -> str:
    """The order of day, month and year that gives a regular calendar, or else the only one that gives dates."""
    fields = fields.filter(pl.col("first").is_not_null())
    days = {order: _first_days(_in_order(fields, order)) for order in ORDERS}
    most = max(reading.count() for reading in days.values())
    fill = {order: _fill(reading) for order, reading in days.items() if reading.count() >= 0.9 * most}
    fullest = max(fill.values())
    orders = [order for order in fill if fullest < 0.4 or fill[order] > fullest / 2]
    most = max(days[order].count() for order in orders)
    best, *rivals = (order for order in orders if days[order].count() == most)
    # No one puts the month first between dots; and a year of two digits comes first too rarely to stretch the span.
    unheard_of = {
        "mdy": fields["date"].str.contains(".", literal=True).all(),
        "ymd": days["ymd"].dt.year().n_unique() > days[best].dt.year().n_unique(),
    }
    for rival in rivals:
        if not unheard_of[rival] and len(differs := (days[best] != days[rival]).arg_true()):
            at = differs[-1]
            raise PosterityError(
                f"The date {quoted(fields['date'][at])} could be {days[best][at]} or {days[rival][at]}, and the other "
                f'dates do not settle it. Give their order of day, month and year: dates="{best}" (--dates {best}) '
                f'for the first, dates="{rival}" (--dates {rival}) for the second.'
            )
    raw.notes.append(f"dates as {'/'.join(ORDERS[best])}")
    raw.order = best
    return best


def _fill(days: pl.Series) -> float:
    """The share of the steps from the first to the last of `days` that are present, in days or in months."""
    days = days.drop_nulls().unique().sort()
    if len(days) < 3:
        return 0.0
    steps = (np.diff(count.to_numpy()) for count in (days.cast(pl.Int64), 12 * days.dt.year() + days.dt.month()))
    return max(float(np.gcd.reduce(step) / step.mean()) for step in steps if step.all())


def _full_years(text: pl.Series) -> pl.Series:
    """Years of two digits get the centuries that keep them together."""
    years, short = text.cast(pl.Int32), text.str.len_bytes() <= 2
    present = years.filter(short).unique().sort().to_numpy()
    if not len(present):
        return years
    last = int(present[np.diff(present, append=present[0] + 100).argmax()])
    end = last + (2000 if last <= LAST_SHORT_YEAR else 1900)
    return pl.select(pl.when(short).then(end - (last + 100 - years) % 100).otherwise(years)).to_series()


def _first_days(fields: pl.DataFrame) -> pl.Series:
    words = {word: str(number) for word, number in (MONTH_NUMBERS | ROMAN_NUMBERS).items()}
    numbers = fields.with_columns(
        pl.col("month", "day", "nth", "weekday").replace(words).cast(pl.Int32),
        year=_full_years(fields["year"]),
    )
    year, nth = pl.col("year").cast(pl.String).str.zfill(4), pl.col("nth")
    months = pl.col("unit").replace_strict(MONTHS_IN, default=None, return_dtype=pl.Int32)
    month = pl.coalesce("month", (nth - 1) * months + 1, 1)
    by_month = pl.format("{}-{}-{}", year, month, pl.col("day").fill_null(1)).str.to_date("%Y-%m-%d", strict=False)
    by_week = pl.format("{} {} {}", year, nth, pl.col("weekday").fill_null(1)).str.to_date("%G %V %u", strict=False)
    days = pl.when(nth.is_not_null() & months.is_null()).then(by_week).otherwise(by_month)
    return numbers.select(pl.when(pl.col("year") > 0).then(days)).to_series()


def _parse_clocks(text: pl.Series) -> pl.DataFrame:
    """Columns clock (the text), elapsed (since midnight, or null), offset (minutes ahead of UTC) and zone."""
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
        "zone",
        clock=text,
        elapsed=pl.when(hour <= 24).then(elapsed),
        offset=pl.coalesce(offset, pl.when(pl.col("zone").is_in(["z", "utc", "gmt"])).then(0)),
    )


def _with_clock(raw: RawTable, parts: pl.DataFrame) -> pl.Series:
    local, offsets = dates_if_midnight(parts["start"].cast(pl.Datetime("us")) + parts["elapsed"]), parts["offset"]
    if local.dtype == pl.Date or not (offsets.count() or parts["zone"].count()):
        return local
    if (offsets.is_null() & local.is_not_null()).any():
        raw.notes.append("times taken as on the local clock, since not all give an offset from UTC")
        return local
    return _zoned(raw, local, offsets)


def _zoned(raw: RawTable, local: pl.Series, minutes_ahead: pl.Series) -> pl.Series:
    instants = (local - (minutes_ahead * 60_000_000).cast(pl.Duration("us"))).dt.replace_time_zone("UTC")

    def agrees(zone: str, rows: int | None) -> bool:
        return (instants[:rows].dt.convert_time_zone(zone).dt.replace_time_zone(None) == local[:rows]).all()

    zone = next((zone for zone in ZONES if agrees(zone, 1) and agrees(zone, None)), "UTC")
    if minutes_ahead.cast(pl.Boolean).any():
        raw.notes.append(f"times with offsets put in the zone {zone}")
    return instants.dt.convert_time_zone(zone)


def dates_if_midnight(times: pl.Series) -> pl.Series:
    midnight = all((some.dt.time().cast(pl.Int64) == 0).all() for some in (times.head(SAMPLE_ROWS), times))
    return times.dt.date() if midnight else times
