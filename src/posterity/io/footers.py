"""The rows of a table that are not data: captions, totals, comments, repeated headers and footers."""

import re

import polars as pl
import polars.selectors as cs

from posterity.calendars.text.spellings import WITHOUT_YEAR, folded, is_time
from posterity.errors import PosterityError
from posterity.io.advice import option_text
from posterity.io.header import HEAD_ROWS
from posterity.io.numbers import NUMBER
from posterity.io.raw_table import SURPLUS, RawTable
from posterity.io.times.names import meaning
from posterity.runtime.text import count_text, listed

TOTAL = (
    r"(?i)\b(?:(?:sub|grand ?)?total[set]?|totaal|sum|summ?[ae]|(?:ins)?gesamt|razem|celkem|toplam|yhteensä"
    r"|average|mean|annual|ytd|итого|всего|合計|合计|总计|합계)\b"
)
FOOTER_ROWS = 10
ROUNDING = 0.01  # how far, as a share, a total may be from its rounded parts


def _anywhere(table: pl.DataFrame, pattern: str, columns: cs.Selector) -> pl.Series:
    """Whether each row has a cell like `pattern` in one of these columns."""
    found = (columns & (cs.string() | cs.numeric())).cast(pl.String).str.contains(pattern)
    return table.select(pl.any_horizontal(pl.repeat(False, pl.len()), found).fill_null(False)).to_series()


def _between(marked: pl.Series) -> pl.Series:
    """The rows from the first that is marked to the last."""
    return marked.cum_max() & marked.cum_max(reverse=True)


def _adds_up(total: pl.Expr, parts: pl.Expr, leeway: pl.Expr | float = ROUNDING) -> pl.Expr:
    return (total - parts.sum()).abs() <= parts.abs().sum() * leeway


def drop_captions(raw: RawTable, periods: list[str]) -> None:
    """With periods across, there are no series above the first row with a number, or below the last."""
    raw.skip(~_between(_anywhere(raw.table, "[0-9]", cs.by_name(periods))) | raw.blank_rows())


def drop_total(raw: RawTable, time: str, value: str) -> None:
    """With periods across, leave out a last row that is labelled as a total, and is the sum or mean of the rest."""
    is_last = (rows := raw.row_numbers()) == rows[-1]
    labels = [cell for cell in raw.table.row(-1) if isinstance(cell, str)]
    if is_last.all() or (labels and not re.search(TOTAL, " ".join(labels))):
        return
    number = pl.col(value).cast(pl.Float64)
    total, parts = number.filter(SURPLUS).first(), number.filter(~pl.col(SURPLUS))
    agrees = (_adds_up(total * count, parts) for count in (1, parts.count()))
    times = raw.table.with_columns(is_last.alias(SURPLUS)).group_by(time)
    if any(each.count() and each.all() for each in (times.agg(way)[value] for way in agrees)):
        raw.skip(is_last)


def drop_subtotals(raw: RawTable, time: str, value: str) -> None:
    """Leave out rows that a sum would count twice: those labelled as totals that add up, under any date."""
    texts = [pl.col(name) for name in raw.table.select(cs.string()).columns if name not in raw.keys]
    labels = raw.table.select(pl.coalesce(None, *(pl.when(text.str.contains(TOTAL)).then(text) for text in texts)))
    if not (label := labels.to_series()).count():
        return
    rows = pl.DataFrame({"series": raw.series(), "time": raw.table[time], "label": label, "number": raw.table[value]})
    is_labelled, number, part = pl.col("label").is_not_null(), pl.col("number"), pl.col("part")
    rows = rows.with_columns(
        part=pl.when(~is_labelled).then(number),
        run=is_labelled.cum_sum(reverse=True),
        leeway=pl.when(pl.len().over("label") > 2).then(ROUNDING).otherwise(1e-9),  # one row may come near by chance
    )
    agrees = _adds_up(number, part, pl.col("leeway")) & (part.count() > 1)
    # It may be the total of its own time, of the rows since the last total, or of all.
    rows = rows.with_columns(agrees=pl.any_horizontal(agrees.over("series", *span) for span in (["time"], ["run"], [])))
    raw.skip(rows.select(is_labelled & (pl.mean("agrees").over("label") > 0.5)).to_series().fill_null(False))


def trim_undated(raw: RawTable) -> None:
    """With no time to go by, rows of text or totals at the end are a footer, and the rest are data."""
    numbered, totals = (_anywhere(raw.table, sign, ~cs.by_name(raw.keys)) for sign in (NUMBER, TOTAL))
    data = numbered & ~totals if (numbered & totals).sum() < numbered.sum() / 2 else numbered
    if data.any():  # in a single column, a blank line is a missing value
        raw.skip(~data.cum_max(reverse=True) | (raw.blank_rows() & (raw.table.width > 1)))


def drop_undated(raw: RawTable, cells: pl.Series, undated: pl.Series, parts: list[str]) -> None:
    """Leave out the rows whose `cells` are no times. One with a number must be a total, comment, header or footer."""
    if not undated.any():
        return
    if (yearless := undated & cells.cast(pl.String).str.contains(WITHOUT_YEAR)).sum() > undated.sum() / 2:
        raise PosterityError(f"Dates such as {raw.first(yearless, cells)} have no year. Add it to them.")
    if undated.all():
        example = f", such as {raw.first(cells.is_not_null(), cells)}" if cells.count() else ""
        raise PosterityError(
            f"Column {cells.name!r} holds no dates that can be read{example}. Choose another with time= (--time), "
            "give their pattern with dates= (--dates), like %d.%m.%Y, or take the rows in order with "
            f"{option_text('dates', 'none')}."
        )
    _refuse_second_table(raw, undated & _between(~undated), parts[0])
    rows, label = raw.table.filter(undated), cells.filter(undated).cast(pl.String).fill_null("")
    total = label.str.contains(TOTAL) | ((label == "") & _anywhere(rows, TOTAL, cs.all()))
    comment = _anywhere(rows, "^(?:#[^A-Z]|//)", cs.first())
    suspects = _anywhere(rows, NUMBER, ~cs.by_name(*raw.keys, *parts)) & ~total & ~comment & (label != cells.name)
    # Below the last dated row, a few rows may have labels that we do not know, and one may have none.
    footer = undated.cum_min(reverse=True).filter(undated) & (not raw.typed)
    footer &= ~label.str.contains("^[0-9]") & ~label.is_in([cell for cell in label.tail(FOOTER_ROWS) if is_time(cell)])
    if (suspects & footer).sum() <= (1 if "" in label.filter(suspects) else FOOTER_ROWS):
        suspects &= ~footer
    if suspects.any():
        where = raw.first(undated.clone().scatter(undated.arg_true(), suspects), cells)
        raise PosterityError(
            f"Column {cells.name!r} has no readable time in {count_text(int(suspects.sum()), 'row')} with data, first "
            f"{where}. Correct the time or remove the row; dates= (--dates) gives the order of day and month."
        )
    raw.skip(undated)


def _refuse_second_table(raw: RawTable, between: pl.Series, time: str) -> None:
    """A header may come again `between` the dated rows. With other names, it heads other data."""
    names = [name for name in raw.table.columns if name not in (*raw.unnamed, SURPLUS)]
    if time not in names:
        return
    rows = raw.table.filter(between).select(names).cast(pl.String, strict=False).head(HEAD_ROWS)
    for number, row in zip(raw.row_numbers().filter(between), rows.rows(named=True), strict=False):
        cells = {name: " ".join(cell.split()) for name, cell in row.items() if cell}
        is_header = len(cells) > 1 and (cells.get(time) == time or meaning(cells.get(time, "")))
        if is_header and any(folded(cell) not in folded(name) for name, cell in cells.items() if name != time):
            raise PosterityError(
                f"Row {number} starts a second table, with the columns {listed(cells.values())}. "
                "Put an empty line before it and choose one with sheet= (--sheet), or give both the same header."
            )
