"""Zones for offsets from UTC. Polars knows zones only by name, and a fixed offset only in whole hours."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from zoneinfo import available_timezones

import polars as pl

_OFFSET = re.compile(r"(?:UTC?|GMT)?([-+])([0-9]{1,2})(?::?([0-9]{2}))?(?::?00)?")
_FIXED = {  # places whose clocks never change, by their minutes ahead of UTC
    -570: "Pacific/Marquesas",
    270: "Asia/Kabul",
    330: "Asia/Kolkata",
    345: "Asia/Kathmandu",
    390: "Asia/Yangon",
    525: "Australia/Eucla",
    570: "Australia/Darwin",
    **{60 * hours: f"Etc/GMT{-hours:+}" if hours else "UTC" for hours in range(-12, 15)},
}
_LIKELIEST = (
    *(f"Europe/{city}" for city in ("Berlin", "London", "Helsinki")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles", "Anchorage", "Halifax")),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)


def named_zone(zone: str) -> str | None:
    """A name for a zone that may be an offset, like +05:30. None if no place keeps that offset all year."""
    minutes = _minutes(zone)
    return zone if minutes is None else _FIXED.get(minutes)


@contextmanager
def any_offset() -> Iterator[None]:
    """Let polars take in a column whose zone is an offset such as +05:30, for `with_named_zones` to mend."""
    switch = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
    was_set = switch in os.environ
    os.environ.setdefault(switch, "1")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop(switch, None)


def with_named_zones[Frame: (pl.DataFrame, pl.LazyFrame)](table: Frame) -> Frame:
    """The table with a named zone in place of each offset."""
    zones = {name: getattr(dtype, "time_zone", None) for name, dtype in table.collect_schema().items()}
    offsets = {name: zone for name, zone in zones.items() if zone and _minutes(zone) is not None}
    mended = [on_local_clock(pl.selectors.by_name(name).as_expr(), zone) for name, zone in offsets.items()]
    return table.with_columns(mended) if mended else table


def on_local_clock(instants: pl.Expr, zone: str) -> pl.Expr:
    """Instants in a zone or, if it is an offset that has no name, as its clock shows them."""
    if name := named_zone(zone):
        return instants.dt.convert_time_zone(name)
    return instants.dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.offset_by(f"{_minutes(zone)}m")


def in_zone_of(local: pl.Series, minutes_ahead: pl.Series) -> pl.Series:
    """Local times in the first zone that agrees with all their offsets. If they are of several zones, in UTC."""
    instants = (local - (minutes_ahead * 60_000_000).cast(pl.Duration("us"))).dt.replace_time_zone("UTC")
    offsets = minutes_ahead.drop_nulls().unique()
    if len(offsets) == 1:
        return instants.dt.convert_time_zone(_FIXED[offsets[0]]) if offsets[0] in _FIXED else local
    telling = minutes_ahead.is_first_distinct() & minutes_ahead.is_not_null()
    trials = (instants.filter(telling), local.filter(telling)), (instants, local)
    for zone in _changing_zones():
        with suppress(pl.exceptions.ComputeError):  # a zone that is newer than polars
            if all((at.dt.convert_time_zone(zone).dt.replace_time_zone(None) == clock).all() for at, clock in trials):
                return instants.dt.convert_time_zone(zone)
    return instants


def _changing_zones() -> Iterator[str]:
    yield from _LIKELIEST
    yield from sorted(zone for zone in available_timezones() if "/" in zone)


def _minutes(zone: str) -> int | None:
    if not (found := _OFFSET.fullmatch(zone)):
        return None
    return int(f"{found[1]}1") * (60 * int(found[2]) + int(found[3] or 0))
