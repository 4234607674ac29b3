"""From text or numbers to dates and times."""

import numpy as np
import polars as pl

from posterity.errors import PosterityError
from posterity.files.draft import Draft, quoted, sample
from posterity.files.numbers import is_number, parse_numbers
from posterity.files.spellings import DATE_AND_CLOCK, MONTH_NUMBERS, NOISE, SPELLINGS, is_time, meaning

ORDERS = {"dmy": ("day", "month", "year"), "mdy": ("month", "day", "year"), "ymd": ("year", "month", "day")}
FIELDS = ("year", "month", "day", "nth", "weekday", "first", "second", "third")
MONTHS_IN = {"quarter": 3, "half": 6}
LAST_SHORT_YEAR = 40  # a series that ends in '41 ended in 1941
UNIX_DAY_OF_EXCEL_ZERO = -25_569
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


def check_dates_option(dates: str | None) -> None:
    if dates not in (None, *ORDERS, "excel", "unix", "number") and "%" not in str(dates):
        raise PosterityError(
            f'dates= (--dates) must be dmy, mdy, ymd, excel, unix, number or a pattern like "%d.%m.%Y"; got {dates!r}.'
        )


def parse_times(
    draft: Draft, column: pl.Series, dates: str | None, decimal: str | None
) -> tuple[pl.Series, pl.Series | None]:
    """The times in `column`, null where there is none, and the unit that each is spelled in if they differ."""
    if dates and "%" in dates:
        return _by_pattern(draft, column.cast(pl.String), dates), None
    if column.dtype == pl.String:
        if _is_spelled(column, dates):
            return _from_text(draft, column, dates)
        column, _ = parse_numbers(draft, column, decimal)
    return _from_numbers(draft, column, dates), None


def _is_spelled(column: pl.Series, dates: str | None) -> bool:
    """Whether the text is more than numbers. Years may be stacked on months, so every cell counts."""
    if dates in ORDERS or any(is_time(cell) and not is_number(cell) for cell in sample(column)):
        return True
    words = sample(column.filter(column.cast(pl.Float64, strict=False).is_null()))
    month_dot_year = sample(column).str.contains(r"^(0[1-9]|1[0-2])\.(19|20)[0-9]{2}$").sum() > len(sample(column)) / 2
    return month_dot_year or any(map(is_time, words.filter(~words.str.contains(r"^[0-9]+,[0-9]+$"))))


def _by_pattern(draft: Draft, text: pl.Series, pattern: str) -> pl.Series:
    try:
        return _dates_if_midnight(text.str.strip_chars().str.to_datetime(pattern, time_unit="us", strict=False))
    except pl.exceptions.PolarsError as error:
        raise PosterityError(f"dates= (--dates) cannot use the pattern {pattern!r}: {error}") from error


def _from_text(draft: Draft, column: pl.Series, order: str | None) -> tuple[pl.Series, pl.Series | None]:
    if sample(column).str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}$").all():
        iso = column.str.to_date("%Y-%m-%d", strict=False)
        if iso.null_count() == column.null_count():
            return iso, None
    # A panel repeats its times and a day its date, so each spelling is parsed once.
    spelled = column.unique(maintain_order=True).drop_nulls()
    text = spelled.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    for pattern, new in NOISE:
        text = text.str.replace_all(pattern, new)
    parts = text.str.extract_groups(DATE_AND_CLOCK).struct.unnest()
    days = _parse_dates(draft, parts["date"].unique(maintain_order=True), order)
    parts = parts.join(days, on="date", how="left", maintain_order="left")
    found = pl.DataFrame({"spelled": spelled, "time": _with_clock(draft, parts), "unit": parts["unit"]})
    found = column.to_frame("spelled").join(found, on="spelled", how="left", maintain_order="left")
    return found["time"], found["unit"] if days["unit"].drop_nulls().n_unique() > 1 else None


def _parse_dates(draft: Draft, text: pl.Series, order: str | None) -> pl.DataFrame:
    """Columns date (the text), start (its first day, or null) and unit."""
    fields = _split_fields(_settle_year_and_number(draft, text.alias("date")))
    if fields["first"].count():
        fields = _in_order(fields, order if order in ORDERS else _choose_order(draft, fields))
    if (short := fields["year"].filter(fields["year"].str.len_bytes() <= 2)).len():
        draft.notes.append(f"years of two digits taken to start in {_full_years(short).sort()[0]}")
    start = _first_days(fields)
    if len(short) and fields["day"].count() == 0 and _days_without_year(start.drop_nulls()):
        raise PosterityError(f"Dates such as {quoted(text[0])} have no year. Add it to them.")
    return pl.DataFrame({"date": text, "start": start}).with_columns(
        unit=pl.when(start.is_not_null()).then(fields["unit"])
    )


def _days_without_year(starts: pl.Series) -> bool:
    """Whether "Jan 10", "Jan 11", ... "Feb 10" were taken for months of successive years."""
    same_month = starts.dt.month().diff() == 0
    return starts.dt.month().n_unique() > 1 and same_month.sum() > 0.7 * len(starts)


def _settle_year_and_number(draft: Draft, text: pl.Series) -> pl.Series:
    """2019-20 may be a financial year and 2019-27 a week. Only the whole column tells them from months."""
    pattern = r"^(?:fy ?)?(?P<year>[0-9]{4})[-/– ]?(?P<number>[0-9]{2})$"
    pairs = text.str.extract_groups(pattern).struct.unnest().drop_nulls().cast(pl.Int32)
    if len(pairs) > 1 and ((pairs["year"] + 1) % 100 == pairs["number"]).all():
        draft.notes.append("years that span two calendar years dated by the first")
        return text.str.replace(pattern, "${year}")
    if pairs["number"].is_between(14, 53).sum() > max(2, len(pairs) / 4):
        draft.notes.append("the number after the year taken as its week")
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


def _choose_order(draft: Draft, fields: pl.DataFrame) -> str:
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
    draft.notes.append(f"dates as {'/'.join(ORDERS[best])}")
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
    numbers = fields.with_columns(
        pl.col("month").replace({word: str(number) for word, number in MONTH_NUMBERS.items()}).cast(pl.Int32),
        pl.col("day", "nth", "weekday").cast(pl.Int32),
        year=_full_years(fields["year"]),
    )
    year, nth = pl.col("year").cast(pl.String).str.zfill(4), pl.col("nth")
    months = pl.col("unit").replace_strict(MONTHS_IN, default=None, return_dtype=pl.Int32)
    month = pl.coalesce("month", (nth - 1) * months + 1, 1)
    by_month = pl.format("{}-{}-{}", year, month, pl.col("day").fill_null(1)).str.to_date("%Y-%m-%d", strict=False)
    by_week = pl.format("{} {} {}", year, nth, pl.col("weekday").fill_null(1)).str.to_date("%G %V %u", strict=False)
    days = pl.when(nth.is_not_null() & months.is_null()).then(by_week).otherwise(by_month)
    return numbers.select(pl.when(pl.col("year") > 0).then(days)).to_series()


def _with_clock(draft: Draft, parts: pl.DataFrame) -> pl.Series:
    if not parts["hour"].count():
        return parts["start"]
    hour, minute, hours, minutes = (pl.col(name).cast(pl.Int64) for name in ("hour", "minute", "hours", "minutes"))
    noon = pl.col("noon").str.starts_with("p").cast(pl.Int64)
    hour = pl.when(noon.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * noon)
    micros = (pl.col("second").str.replace(",", ".").cast(pl.Float64) * 1e6).round().cast(pl.Int64)
    clock = pl.duration(minutes=(60 * hour + minute).fill_null(0), microseconds=micros.fill_null(0))
    offset = (60 * hours + minutes.fill_null(0)) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    local, offsets = parts.select(
        local=pl.when(hour.fill_null(0) <= 24).then(pl.col("start").cast(pl.Datetime("us")) + clock),
        offset=pl.coalesce(offset, pl.when(pl.col("zone").is_in(["z", "utc", "gmt"])).then(0)),
    )
    local = _dates_if_midnight(local)
    if local.dtype == pl.Date or not (offsets.count() or parts["zone"].count()):
        return local
    if (offsets.is_null() & local.is_not_null()).any():
        draft.notes.append("times taken as on the local clock, since not all give an offset from UTC")
        return local
    return _zoned(draft, local, offsets)


def _zoned(draft: Draft, local: pl.Series, minutes_ahead: pl.Series) -> pl.Series:
    instants = (local - (minutes_ahead * 60_000_000).cast(pl.Duration("us"))).dt.replace_time_zone("UTC")

    def agrees(zone: str, rows: int | None) -> bool:
        return (instants[:rows].dt.convert_time_zone(zone).dt.replace_time_zone(None) == local[:rows]).all()

    zone = next((zone for zone in ZONES if agrees(zone, 1) and agrees(zone, None)), "UTC")
    if minutes_ahead.cast(pl.Boolean).any():
        draft.notes.append(f"times with offsets put in the zone {zone}")
    return instants.dt.convert_time_zone(zone)


def _dates_if_midnight(times: pl.Series) -> pl.Series:
    return times.dt.date() if (times.dt.time().cast(pl.Int64) == 0).all() else times


def _from_numbers(draft: Draft, numbers: pl.Series, dates: str | None) -> pl.Series:
    """Numbers stay numbers, unless their name and their size say that they are years, 20240131 or serial dates."""
    if not numbers.dtype.is_integer():
        numbers = numbers.cast(pl.Float64)
        numbers = numbers.set(~numbers.is_finite().fill_null(False), None)
    named = meaning(numbers.name)
    if not numbers.count() or dates == "number" or (dates is None and (draft.typed or named == "step")):
        return numbers
    whole = numbers.dtype.is_integer() or (numbers % 1 == 0).all()
    some = sample(numbers).cast(pl.Float64)

    def within(low: float, high: float) -> bool:
        """Nearly all must be: a mistyped one is then refused, where it would have changed the reading of the rest."""
        return some.is_between(low, high).sum() >= 0.9 * len(some)

    if dates == "excel" or (dates is None and named not in (None, "year") and within(15_000, 60_000)):
        draft.notes.append("times taken as a spreadsheet's serial dates")
        return _since_1970(((numbers.cast(pl.Float64) + UNIX_DAY_OF_EXCEL_ZERO) * 86_400).round() * 1e6)
    if dates != "unix" and whole and (dates or any(within(1800 * 10**n, 2100 * 10**n) for n in (2, 4, 6, 8, 10))):
        compact, _ = _from_text(draft, numbers.cast(pl.Int64, strict=False).cast(pl.String), None)
        if dates or compact.count() >= 0.9 * numbers.count():
            return compact
    for unit, per_second in (("seconds", 1), ("milliseconds", 1e3), ("microseconds", 1e6), ("nanoseconds", 1e9)):
        if within(-5e9 * per_second, 5e9 * per_second) and (dates or (named and (some.abs() > 1e8 * per_second).any())):
            draft.notes.append(f"times taken as {unit} since 1970, in UTC")
            return _since_1970(numbers.cast(pl.Float64) * (1e6 / per_second))
    if within(1000 if named == "year" else 1600, 2200):
        years = numbers.drop_nulls().unique().sort()
        if (days := _from_years(draft, years.cast(pl.Float64))) is not None:
            return days.gather(years.search_sorted(numbers).set(numbers.is_null(), None))
    return numbers.cast(pl.Int64, strict=False) if whole else numbers


def _since_1970(microseconds: pl.Series) -> pl.Series:
    microseconds = microseconds.set((microseconds.abs() > 1e16).fill_null(False), None)
    return _dates_if_midnight(microseconds.round().cast(pl.Int64).cast(pl.Datetime("us")))


def _from_years(draft: Draft, years: pl.Series) -> pl.Series | None:
    """Rising decimal years as the first days of the years, quarters, months or days that they step through."""
    fraction = years % 1
    first = years.floor().cast(pl.Int32, strict=False).cast(pl.String).str.zfill(4).str.to_date("%Y", strict=False)
    step = float(np.median(np.diff(years.to_numpy()))) if len(years) > 1 else 1.0
    hundredths = set((fraction * 100).round(6).drop_nulls())
    if np.ptp(fraction.to_numpy()) < 0.005:
        months, how = fraction * 0, "years"
    elif hundredths <= set(range(1, 13)):
        months, how = (fraction * 100).round() - 1, "year.month"
    elif hundredths == {10, 20, 30, 40}:
        months, how = (fraction * 30).round() - 3, "year.quarter"
    elif size := next((size for size in (1, 3, 6) if abs(12 * step / size - 1) < 0.1), None):
        # The margin is for fractions that were rounded down, such as .33 for May.
        months, how = (fraction * 12 / size + 0.15).floor() * size, f"steps of {size} months" if size > 1 else "months"
    else:
        months, how = None, "days"
    offsets = (fraction * (365 + first.dt.is_leap_year().cast(pl.Int32)) + 0.25).floor() if months is None else months
    days = first.dt.offset_by(offsets.cast(pl.Int32).cast(pl.String) + ("d" if months is None else "mo"))
    gaps = days.cast(pl.Int32).diff().drop_nulls()
    if (gaps == 0).any() or (months is None and (step > 0.05 or (gaps % max(1, round(step * 365)) != 0).any())):
        return None  # on no calendar, as with 52 steps to the year
    if (fraction != 0).any():
        draft.notes.append(f"decimal years taken as {how}")
    return days
