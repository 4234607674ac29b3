"""What stands beside a number: a currency, a unit, a flag, or a magnitude as in 1.2K. A series keeps to one unit."""

import polars as pl

from posterity.errors import PosterityError
from posterity.io.raw_table import RawTable
from posterity.runtime.text import listed

MAGNITUDES = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9}
WIDEST_LEAP = 100  # from the largest number of one magnitude to the smallest of the next
FLAGGED_LEAP = 10  # from a number to its flagged neighbour, past which the flag is taken for a unit
HUNDREDFOLD = (30, 300)

_SIZE, _WORD, _UNIT = pl.col("size"), pl.col("word"), pl.coalesce("currency", "unit")


def in_one_unit(raw: RawTable, text: pl.Series, size: pl.Series, parts: pl.DataFrame) -> pl.Series:
    """`size`, with magnitudes multiplied out. `parts` are the groups that the cells' `text` matched."""
    rows = parts.select("currency", "unit", "flag", "word", size=size, series=raw.series()).with_row_index()
    cells = rows.filter(_SIZE > 0)  # zero is zero in any unit
    is_uniform = cells.select(pl.all_horizontal(pl.col("currency", "unit", "flag", "word").n_unique() <= 1)).item()
    percent = _UNIT.eq_missing("%")

    def refuse_if(mixed: pl.Expr, kind: pl.Expr, what: tuple[str, str] = ("units", "others")) -> None:
        if not is_uniform and len(found := cells.filter(mixed.over("series"))):
            found = found.filter(series=found["series"][0])
            ends = (found.filter(side)["index"][0] for side in (kind, ~kind))
            one, other = (raw.first(rows["index"] == at, text) for at in ends)
            raise PosterityError(
                f"Column {text.name!r} mixes {what[0]}, such as {one}, with {what[1]}, such as {other}. "
                "Write them all in one way."
            )

    # A sheet whose format stops part of the way down saves 12% in some rows and 0.12 in others.
    fractions = percent.any() & (_SIZE.filter(~percent).max() < 1)
    refuse_if(fractions, percent, ("percentages", "what may be fractions"))
    refuse_if(_UNIT.drop_nulls().n_unique() > 1, _like_first(_UNIT))
    # The p of 1.5 p beside 1.4 means provisional, but that of 98 p beside 1.02 is pence.
    flagged = pl.col("flag").is_not_null()
    refuse_if((_leap(flagged) > FLAGGED_LEAP) & (_all_above(flagged) | _all_above(~flagged)), flagged)
    # A symbol is often left out, but 98 beside $1.02 is in cents, and 1.02 beside 98% is a fraction.
    hundredths = pl.when(percent.any()).then(percent).otherwise(_UNIT.is_null())
    refuse_if(_leap(hundredths).is_between(*HUNDREDFOLD) & _all_above(hundredths), _UNIT.is_not_null())
    if len(cells) and cells.group_by("series").agg(share=percent.mean())["share"].gt(0.5).all():
        raw.percents.add(text.name)

    words, varies = rows["word"].drop_nulls().unique(maintain_order=True), _WORD.n_unique() > 1
    if is_uniform or not cells.select(varies.over("series").any()).item():
        raw.notes += [f"the unit {listed(words, 4)} ignored in {text.name!r}"] * bool(len(words))
        return size
    factor = _WORD.replace_strict(MAGNITUDES, default=1.0)
    # Magnitudes run into one another. The K of 300K beside 298 is kelvin, and the B of 512B beside 3M is bytes.
    leap = ((full := _SIZE * factor).sort() / full.sort().shift()).filter(factor.sort_by(full).diff() != 0).max()
    refuse_if(varies & (~_WORD.is_in(list(MAGNITUDES)).all() | (leap > WIDEST_LEAP)), _like_first(_WORD))
    raw.notes.append(f"{listed(words.filter(words.is_in(list(MAGNITUDES))))} multiplied out in {text.name!r}")
    return rows.select(full.round_sig_figs(15)).to_series()


def _leap(kind: pl.Expr) -> pl.Expr:
    """The usual factor between neighbours of which just one is of this kind."""
    return (_SIZE / _SIZE.shift()).log().abs().filter(kind != kind.shift()).median().exp()


def _all_above(kind: pl.Expr) -> pl.Expr:
    return _SIZE.filter(kind).min() > _SIZE.filter(~kind).max()


def _like_first(marks: pl.Expr) -> pl.Expr:
    return marks.eq_missing(marks.drop_nulls().first())
