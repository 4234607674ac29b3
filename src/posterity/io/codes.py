"""Numbers that stand for a missing value, such as -999."""

from ast import literal_eval
from collections.abc import Sequence
from math import inf
from typing import cast

import polars as pl

from posterity.errors import PosterityError
from posterity.io.advice import option_text
from posterity.io.raw_table import RawTable

NINES = {round(10.0**digits - 10**-decimals, 3) for digits in range(2, 10) for decimals in range(4)}  # such as 999.99
USUAL = {*(-nines for nines in NINES), 999.9, 9999.9}
# Some publishers use these as codes too, and climate models the largest numbers that they can hold.
RARER = {*NINES, 888, 998, 7777, 8888, 9998, -7777, -8888, -32768, -32767, 32767, 65535, 2**31 - 1, -(2**31)} - {99}
HUGE = 1e20
NEGATIVE_CODE = r"^-(?:[89]|9\.99?|66+|77+|88+|9+[78]|6999|999\.25)(?:\.0)?$"

_NUMBER = pl.col("number")


def find_codes(raw: RawTable, columns: Sequence[pl.Series]) -> list[pl.Series]:
    """The places of the codes in each column. One that may as well be a value is asked about."""
    each = [_suspects(raw, column).with_columns(name=pl.lit(column.name)) for column in columns]
    # The answer takes the place of the usual codes in all the columns, so it must list those of all.
    if each and len(doubtful := (found := pl.concat(each)).filter(~pl.col("is_sure"))):
        place, number, _, name = doubtful.row(0)
        sure = _codes(found.join(doubtful, on="number", how="anti", maintain_order="left"))
        raise PosterityError(
            f"In column {name!r}, {number:.12g} in row {raw.row_numbers()[place]} could be a value, or a code for a "
            f"missing one. Give {option_text('na', sure or 'none')} for the first, {option_text('na', _codes(found))} "
            "for the second."
        )
    return [suspects["index"] for suspects in each]


def _suspects(raw: RawTable, numbers: pl.Series) -> pl.DataFrame:
    floats = numbers.cast(pl.Float64)
    least, most = (cast(float, end or 0) for end in (floats.min(), floats.max()))
    known = (*USUAL, *RARER, *(end for end in (least, most) if HUGE <= abs(end) < inf))
    # Most columns have no room for a code that is far from any value, and need not be searched.
    possible = [float(each) for each in known if least <= each <= most and not 0 < each / 2 < least < each]
    if least >= 0 and not (possible and floats.is_in(possible).any()):
        return pl.DataFrame(schema={"index": pl.UInt32, "number": pl.Float64, "is_sure": pl.Boolean})
    cells = pl.DataFrame({"series": raw.series(), "number": floats}).with_row_index()
    found = _far_out(cells, possible)
    if raw.is_summed:  # among amounts, any of them may be a refund
        return found.with_columns(is_sure=False)
    return pl.concat([found, _odd_negatives(cells.filter(~pl.col("index").is_in(found["index"].implode())))])


def _codes(found: pl.DataFrame) -> list[float]:
    return [literal_eval(repr(each).removesuffix(".0")) for each in found["number"].unique(maintain_order=True)]


def _far_out(cells: pl.DataFrame, possible: list[float]) -> pl.DataFrame:
    """The cells with a `possible` code that is far beyond the other values of its series."""
    is_suspect = _NUMBER.is_in(possible)
    suspects = cells.filter(is_suspect)
    others = cells.filter(pl.col("series").is_in(suspects["series"].implode())).filter(~is_suspect)
    ranges = others.group_by("series").agg(least=_NUMBER.min(), most=_NUMBER.max(), ending=(_NUMBER.abs() % 1).median())
    reach, is_usual = pl.max_horizontal(pl.col("least") / _NUMBER, pl.col("most") / _NUMBER), _NUMBER.is_in(list(USUAL))
    is_far = pl.when(is_usual).then(reach.fill_null(0) < 0.5).otherwise(reach < 0.1)
    # Among values that end alike, a price recurs, but a whole number seldom does by chance.
    ends_alike = (reach > 0.1) & ((_NUMBER.abs() % 1 - pl.col("ending")).abs() < 1e-6)
    is_plausible = ends_alike & ((pl.len().over("series", "number") == 1) | (_NUMBER % 1 != 0))
    found = suspects.join(ranges, on="series", how="left", maintain_order="left").filter(is_far)
    return found.select("index", "number", is_sure=is_usual & ~is_plausible.fill_null(False))


def _odd_negatives(cells: pl.DataFrame) -> pl.DataFrame:
    """The negative cells of series that have only one such number, or only ones like -9 and -888.

    A return or a frost may be the only one too, so it takes two of three signs: the number looks like a code, it
    recurs, or the series comes nowhere near it.
    """
    below = cells.filter(_NUMBER < 0)
    kinds = below.group_by("series").agg(kinds=_NUMBER.n_unique(), count=pl.len())
    below = below.join(kinds.filter(pl.col("kinds") <= 3), on="series", maintain_order="left")
    rest = cells.join(below, on="series", how="semi").filter(_NUMBER >= 0) if len(below) else cells.clear()
    ranges = rest.group_by("series").agg(least=_NUMBER.min(), most=_NUMBER.max(), levels=_NUMBER.n_unique())
    looks_so = _NUMBER.cast(pl.String).str.contains(NEGATIVE_CODE).all().over("series")
    recurs = pl.col("count") > pl.col("kinds")
    is_apart = (pl.col("least") > pl.col("most") / 5) | (_NUMBER.min().over("series") < -2 * pl.col("most"))
    found = below.join(ranges, on="series", maintain_order="left").filter(
        looks_so | (pl.col("kinds") == 1),
        pl.sum_horizontal(looks_so, recurs, is_apart) >= 2,
        pl.col("levels") > 2,  # and not a switch between -1 and 1
    )
    return found.select("index", "number", is_sure=False)
