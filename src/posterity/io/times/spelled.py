"""Times spelled in text: the date, the order of its parts, the clock and the zone."""

import re

import numpy as np
import polars as pl

from posterity.calendars.text.fields import (
    ORDERS,
    first_days,
    full_years,
    in_order,
    parse_clocks,
    split_clock,
    split_fields,
)
from posterity.calendars.text.spellings import is_time
from posterity.calendars.zones import in_zone_of
from posterity.errors import PosterityError
from posterity.io.advice import option_text
from posterity.io.raw_table import SAMPLE_ROWS, RawTable, by_chunks, sample
from posterity.io.times.names import meaning, spans_two_years
from posterity.runtime.text import quoted

MONTHS = "months"  # as dates=, says that Mar-01 is a month and its year
BUDDHIST_YEARS = {str(year + 543): str(year) for year in range(1941, 2057)}  # since 1941 they begin in January
ISO = re.compile(  # without those years
    r"(?!2[45])\d{4}-\d\d-\d\d(?:(?P<joint>[T ])\d\d:\d\d"
    r"(?P<seconds>:\d\d(?:\.(?P<fraction>(?:\d{3}){1,3}))?)?(?P<utc>Z|\+00:00)?)?"
)
ISO_PIECES = {"joint": "{}%H:%M", "seconds": ":%S", "fraction": ".%{digits}f", "utc": "{}"}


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
    parts = split_clock(spelled).with_columns(spelled=spelled)
    days = _parse_dates(raw, parts["date"].unique(maintain_order=True), order, meaning(column.name))
    clocks = parse_clocks(parts["clock"].unique())
    for table, key in ((days, "date"), (clocks, "clock")):
        parts = parts.join(table, on=key, how="left", maintain_order="left")
    local = parts["start"].cast(pl.Datetime("us")) + parts["elapsed"]
    found = parts.select("spelled", "unit", time=with_offsets(raw, local, parts["offset"]))
    if len(found) < len(column):
        found = column.to_frame("spelled").join(found, on="spelled", how="left", maintain_order="left")
    return found["time"], found["unit"] if days["unit"].drop_nulls().n_unique() > 1 else None


def _parse_dates(raw: RawTable, text: pl.Series, order: str | None, named: str | None) -> pl.DataFrame:
    """Columns date (the text), start (its first day, or null) and unit. `named` is what the column's name promises."""
    fields = _in_common_era(raw, split_fields(_settle_year_and_number(raw, text.alias("date"), named)))
    if fields.filter(unit="quarter")["date"].str.contains("fy").any():
        raw.notes.append("quarters of a financial year dated as if it began in January")
    if fields["first"].count():
        fields = in_order(fields, order if order in ORDERS else _choose_order(raw, fields))
    if (short := fields["year"].filter(fields["year"].str.len_bytes() <= 2)).len():
        raw.notes.append(f"years of two digits taken to start in {full_years(short).sort()[0]}")
    start = first_days(fields)
    if 0 < fields["first"].count() < fields["day"].count():
        start = _unswapped(raw, fields, start)
    if order is None and len(short) and set(fields["unit"].drop_nulls()) == {"month"} and _may_be_days(start):
        raise PosterityError(
            f"Dates such as {quoted(text.filter(start.is_not_null())[0])} may be days with no year. If so, add the "
            f"year. If they are months, and the two digits are their year, give {option_text('dates', MONTHS)}."
        )
    return pl.DataFrame({"date": text, "start": start}).with_columns(
        unit=pl.when(start.is_not_null()).then(fields["unit"])
    )


def _in_common_era(raw: RawTable, fields: pl.DataFrame) -> pl.DataFrame:
    """Thai systems write 2567 for 2024. Taken as it stands, that has other weekdays and leap days."""
    years = fields["year"].fill_null(fields["third"]).drop_nulls()
    buddhist = years.filter(years.is_in(list(BUDDHIST_YEARS)))
    # A projection reaches such years through those before them.
    if 2 * len(buddhist) <= len(years) or years.cast(pl.Int32).is_between(2100, 2483).any():
        return fields
    raw.notes.append(f"years taken as of the Buddhist era, so that {buddhist[0]} is {BUDDHIST_YEARS[buddhist[0]]}")
    return fields.with_columns(pl.col("year", "third").replace(BUDDHIST_YEARS))


def _unswapped(raw: RawTable, fields: pl.DataFrame, days: pl.Series) -> pl.Series:
    """A spreadsheet set to the other order leaves 13/01 as text, but turns 12/01 into a date: the 1st of December."""
    converted = pl.col("first").is_null() & (pl.col("unit") == "day")
    pairs = (("day", "month"), ("month", "day"))
    swapped = first_days(fields.with_columns(pl.when(converted).then(b).otherwise(a).alias(a) for a, b in pairs))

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


def _may_be_days(months: pl.Series) -> bool:
    """Whether the years of "Mar 01", "Mar 02", ... could be days. Months come several to a year, year after year."""
    years = (months := months.drop_nulls()).dt.year().unique().sort() - 2000
    if len(months) < 3 or not years.is_between(1, 31).all():
        return False
    return len(years) >= 28 or len(months) < 1.5 * len(years) or (years.diff() > 1).any()


def _settle_year_and_number(raw: RawTable, text: pl.Series, named: str | None) -> pl.Series:
    """2019-20 may be a financial year, 2019-27 a week and 2019-3 a quarter. The whole column tells them from months."""
    pattern = r"^(?:fy ?)?(?P<year>[0-9]{4})[-/– ]?(?P<number>[0-9]{1,2})$"
    year_first = text.str.replace(r"^([0-9]{1,2})[-/.]([0-9]{4})$", "${2}-${1}")
    pairs = year_first.filter(year_first.str.contains(pattern))
    if pairs.is_empty():
        return text
    digits = pairs.str.extract(pattern, 2)
    numbers = digits.cast(pl.Int8)
    if len(pairs) > 1 and all(map(spans_two_years, pairs)):
        raw.notes.append("years that span two calendar years dated by the first")
        return text.str.replace(pattern, "${year}")
    if named == "week" or numbers.is_between(14, 53).sum() > max(2, len(pairs) / 4):
        unit = "week"
    elif (named == "quarter" and (numbers <= 4).all()) or (named != "month" and _go_round_quarters(digits)):
        unit = "quarter"
    else:
        return text
    raw.notes.append(f"the number beside the year taken as its {unit}")
    return year_first.str.replace(pattern, f"${{year}}{unit[0]}${{number}}")


def _go_round_quarters(digits: pl.Series) -> bool:
    """Months from January to April would more likely be written 01 to 04."""
    return len(digits) > 4 and set(digits) == set("1234")


def _choose_order(raw: RawTable, fields: pl.DataFrame) -> str:
    """The order of day, month and year that gives a regular calendar, or else the only one that gives dates."""
    fields = fields.filter(pl.col("first").is_not_null())
    days = {order: first_days(in_order(fields, order)) for order in ORDERS}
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
                f"dates do not settle it. Give their order of day, month and year: {option_text('dates', best)} for "
                f"the first, {option_text('dates', rival)} for the second."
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


def with_offsets(raw: RawTable, local: pl.Series, offsets: pl.Series) -> pl.Series:
    """Local times as dates if they all are midnights, or else in the zone of their `offsets`, in minutes, if any."""
    local = dates_if_midnight(local)
    if local.dtype == pl.Date or not offsets.count():
        return local
    if (offsets.is_null() & local.is_not_null()).any():
        raw.notes.append("times taken as on the local clock, since not all give an offset from UTC")
        return local
    times = in_zone_of(local, offsets)
    if offsets.cast(pl.Boolean).any():
        zone = getattr(times.dtype, "time_zone", None)
        raw.notes.append(f"times with offsets put {f'in the zone {zone}' if zone else 'on their local clock'}")
    return times


def dates_if_midnight(times: pl.Series) -> pl.Series:
    midnight = all((some.dt.time().cast(pl.Int64) == 0).all() for some in (times.head(SAMPLE_ROWS), times))
    return times.dt.date() if midnight else times
