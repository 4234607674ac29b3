"""Tallying more rows than memory holds."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from posterity.io import tidy
from posterity.io.columns import match_name
from posterity.panel.aggregation.periods import Aggregation
from posterity.panel.aggregation.tallies import Tallies, is_newest_first

HEAD_ROWS = 10_000  # from which the roles of the columns are found
BATCH_ROWS = 1 << 20


@dataclass(frozen=True)
class Tallier:
    """Tallies any piece of a table as it did the first rows."""

    head: Tallies
    choices: dict[str, Any]  # for `tidy`

    @classmethod
    def of(cls, head: pl.DataFrame, choices: dict[str, Any], aggregation: Aggregation) -> Tallier:
        reading = tidy(head, **choices)
        settled = {"dates": reading.order} if reading.order else {}
        if aggregation.how != "count" and reading.value in head.columns:
            settled["value"] = str(reading.value)
        if not reading.is_split and reading.time in head.columns:
            settled["time"] = str(reading.time)
        return cls(Tallies.of(reading, choices["named"], aggregation), choices | settled)

    def tally(self, piece: pl.DataFrame) -> pl.DataFrame:
        reading, time = tidy(piece, **self.choices), str(self.head.roles.time)
        times = reading.table[time]
        if isinstance(like := self.head.roles.table[time].dtype, pl.Datetime):  # this piece may have only midnights
            times = times.cast(like)
        reading = replace(reading, table=reading.table.with_columns(times))
        return Tallies.of(reading, self.head.covariates, self.head.aggregation).table


def scan_tallies(scan: pl.LazyFrame, choices: dict[str, Any], aggregation: Aggregation) -> Tallies:
    """Columns that need no reading go through polars' streaming engine in one query, and others a batch at a time."""
    head = scan.head(HEAD_ROWS).collect()
    tallier = Tallier.of(head, choices, aggregation)
    roles, covariates = tallier.head.roles, tallier.head.covariates
    columns = {}
    for name in (*roles.by, str(roles.time), str(roles.value), *covariates):
        if (stored := match_name(head.columns, name)) is None:
            columns[name] = pl.lit(1) if aggregation.how == "count" and name == roles.value else None
        else:
            columns[name] = pl.col(stored) if head[stored].dtype == roles.table[name].dtype else None
    streams = aggregation.how != "last"  # for which polars would hold all the rows
    if (
        streams
        and choices.get("na") is None
        and not roles.is_split
        and all(each is not None for each in columns.values())
    ):
        return Tallies.of(roles, covariates, aggregation, scan.select(**columns))
    tallies = replace(tallier.head, table=tallier.head.table.clear())
    starts = range(0, scan.select(pl.len()).collect().item(), BATCH_ROWS)
    for start in reversed(starts) if is_newest_first(tidy(head, **tallier.choices).table[str(roles.time)]) else starts:
        tallies = tallies.merged(tallier.tally(scan.slice(start, BATCH_ROWS).collect()))
    return tallies
