"""Numbers as people write them: 1.234,5 €, (1,200), 12%, n/a."""

import re
import unicodedata

import polars as pl

from posterity.calendars.text.spellings import RAISED_FOOTNOTE
from posterity.errors import PosterityError
from posterity.io.advice import option_text
from posterity.io.raw_table import RawTable, by_chunks, sample
from posterity.io.units import in_one_unit
from posterity.runtime.text import listed

MISSING = (
    r"(?i)^(?:[-–—−.…:*?_/x ]*|n\.?/?[acd]\.?|-?nan|<na>|nat|null|none|nil|missing|\\n|k\. ?a\.|s/d|[mcz]"
    r"|no ?data|not available|#[a-z/0]+[!?]?|#+|: [a-z]+|[(\[](?:[a-z]|na)[)\]])$"
)
CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪฿₫]|USD|EUR|GBP|CHF|JPY|CNY|INR|[CA][AU]D|[SND][EOK]K|PLN|kr\.?|zł|Kč|Rs\.?|TL)"
GROUPED = r"[0-9]{1,3}(?:[ '’.,][0-9]{3}|,[0-9]{2})*[ '’.,][0-9]{3}"
DIGITS = rf"(?:(?:{GROUPED}|[0-9]+)(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
_NUMBER_WITH = (
    rf"^(?P<bound><)? ?(?P<before>[-−–+(]?) ?(?P<currency>{CURRENCY}SYMBOL)? ?(?P<between>[-−–(]?)(?P<digits>{DIGITS})"
    rf"(?: ?(?P<unit>{CURRENCY}|%))?(?P<after>(?: ?[-−)])?)"
    r"(?:(?P<flag> ?[*#]+| b?[bdeprsu][pu]?| ?[(\[][a-zA-Z][)\]])WORD)?$"
)
NUMBER = _NUMBER_WITH.replace("SYMBOL", "").replace("WORD", "")
# In a column that is known to hold values, any word after a number may be its unit, and any letter of another script
# before it a currency.
MEASURE = _NUMBER_WITH.replace("SYMBOL", r"|[\pL\p{Sc}--a-zA-Z]").replace("WORD", r"| ?(?P<word>[\pL°][\pL°²³/.]{0,9})")
# For each decimal mark, the digits that it can explain. The other mark groups thousands, or lakhs.
WRITTEN_WITH = {
    ".": r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3})(?:\.[0-9]*)?(?:[eE].+)?$",
    ",": r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]*)?(?:[eE].+)?$",
}
EITHER_WAY = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
ACCOUNTING_ZERO = rf"^(?:{CURRENCY} *-|- *{CURRENCY})$"  # as a spreadsheet's accounting format shows it
NO_CENTS = r"([0-9][.,])[-–—]{1,2}( |$)"  # the dash of 12,- is no minus
VOTERS = 30  # the columns that have a say in another's decimal mark
NEAR = 3  # the factor within which 1.012, as over a thousand, runs on from 987

_NUMBER, _MISSING, _NO_CENTS = map(re.compile, (NUMBER, MISSING, NO_CENTS))


def is_number(cell: str) -> bool:
    return len(cell) < 100 and bool(_NUMBER.match(_NO_CENTS.sub(r"\1\2", unicodedata.normalize("NFKC", cell)).strip()))


def is_missing(cell: str) -> bool:
    return bool(_MISSING.match(cell.strip()))


def holds_numbers(column: pl.Series) -> bool:
    """Whether `column` is numbers, apart from missing values and a minority of stray text."""
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    some = sample(column)
    if 2 * some.cast(pl.Float64, strict=False).is_finite().sum() > len(some):
        return True
    cells = [cell for cell in some if not is_missing(cell) and not re.match(ACCOUNTING_ZERO, cell)]
    if not cells:  # the numbers may be few and far between
        cells = sample(column.filter(~column.str.contains(MISSING))).to_list()
    return 2 * sum(map(is_number, cells)) >= len(cells) > 0


def _may_be_thousands(cells: pl.Series, separator: str) -> bool:
    """Whether `cells` are like 1.012, among semicolons, or beside 987 with no other kind of decimal."""
    some = cells if separator == ";" else sample(cells)
    if not (grouped := some.str.contains(EITHER_WAY).sum()):
        return False
    pointed, has_hundreds = some.str.contains(r"[0-9]\.[0-9]").sum(), some.str.contains("^-?[0-9]{3,}$").any()
    return separator == ";" or (grouped == pointed and has_hundreds)


def plain_numbers(cells: pl.Series, separator: str) -> pl.Series:
    """Text as numbers if all of it is as a program writes them, and no digit is lost. Otherwise it stays."""
    if (cells := whole_labels(cells)).dtype != pl.String or not holds_numbers(cells):
        return cells
    numbers = cells.cast(pl.Float64, strict=False)
    is_plain = numbers.is_finite().sum() == cells.count() and not cells.str.contains("^-?(?:0[0-9]|[0-9]{16})").any()
    return numbers if is_plain and not _may_be_thousands(cells, separator) else cells


def whole_labels(cells: pl.Series) -> pl.Series:
    """Labels as integers if that loses nothing, so that 2 sorts before 10 while 007 stays 007."""
    if not cells.count() or _exactly_whole(sample(cells)).has_nulls():
        return cells
    whole = by_chunks(_exactly_whole, cells)
    return whole if whole.count() == cells.count() else cells


def _exactly_whole(cells: pl.Series) -> pl.Series:
    """The integers that `cells` spell in the usual way; all null if one has a plus sign or a leading zero."""
    whole = cells.cast(pl.Int64, strict=False)
    suspects = cells < "1"
    is_usual = not suspects.any() or whole.filter(suspects).cast(pl.String).equals(cells.filter(suspects))
    return whole if is_usual else whole.clear(len(whole))


def read_numbers(raw: RawTable, cells: pl.Series, decimal: str | None, *, is_value: bool) -> pl.Series:
    """Text as numbers, with null for what is none. Values may have units, but stray text among them is refused."""
    plain = cells.cast(pl.Float64, strict=False)
    odd = cells.filter(plain.is_null()).drop_nulls()
    if decimal != "," and not _may_be_thousands(cells, raw.separator) and odd.str.contains(MISSING).all():
        numbers, marks, stray = plain, odd, pl.repeat(False, len(cells), eager=True)
    else:
        text = cells.str.replace(RAISED_FOOTNOTE, "${1}*").str.normalize("NFKC").str.strip_chars()
        text = text.str.replace(NO_CENTS, "${1}00${2}")
        if (zeros := text.str.contains(ACCOUNTING_ZERO)).any():
            raw.notes.append(f"{raw.first(zeros, text)} taken as zero")
            text = text.str.replace(ACCOUNTING_ZERO, "0")
        missing, is_stored = text.str.contains(MISSING).fill_null(True), text.is_in(raw.stored).fill_null(False)
        numbers = plain.zip_with(is_stored, _parse_spelled(raw, text.set(is_stored, None), decimal, is_value))
        marks, stray = text.filter(missing).drop_nulls(), numbers.is_null() & ~missing
    if shown := [mark for mark in marks.unique(maintain_order=True) if mark]:
        raw.notes.append(f"{listed(shown, 4)} in {cells.name!r} taken as missing")
    numbers, whole = numbers.fill_nan(None), cells.cast(pl.Int64, strict=False)
    if is_value and stray.any():
        raise PosterityError(
            f"Column {cells.name!r} should hold numbers, but has other text in {raw.tally(stray, 'cell', cells)}. "
            "Correct that, or leave the cell empty if its value is missing."
        )
    return whole if whole.count() == numbers.count() > 0 and (whole == numbers).all() else numbers


def _parse_spelled(raw: RawTable, text: pl.Series, decimal: str | None, with_units: bool) -> pl.Series:
    parts = text.str.extract_groups(MEASURE if with_units else NUMBER).struct.unnest()
    digits = parts["digits"].str.replace_all("[ '’]", "")
    mark = decimal or _decimal_mark(raw, text, digits, dollars=parts["currency"].is_in(["$", "US$", "£"]).any())
    grouping = "," if mark == "." else "."
    signs = pl.concat_str("before", "between", "after").str.replace(" ", "")
    size = digits.str.replace_all(grouping, "", literal=True).str.replace(",", ".").cast(pl.Float64, strict=False)
    units = pl.concat([parts["currency"], parts["unit"], parts["flag"]]).drop_nulls().unique(maintain_order=True)
    remarks = {
        "decimal commas": mark == "," and digits.str.contains(",").any(),
        f"{grouping!r} between thousands": digits.str.contains(grouping, literal=True).any(),
        f"{listed(units, 4)} ignored": len(units) > 0,
        "'<x' taken as half of x": parts["bound"].count() > 0,
    }
    if said := [remark for remark, applies in remarks.items() if applies]:
        raw.notes.append(f"{' and '.join(said)} in {text.name!r}")
    if with_units and (len(units) or parts["word"].count()):
        size = in_one_unit(raw, text, size, parts)
    factor = pl.when(signs.is_in(["", "+"])).then(1.0).when(signs.str.contains(r"^([-−–]|\(\))$")).then(-1.0)
    spelled = pl.when(digits.str.contains(WRITTEN_WITH[mark])).then(
        size * factor * pl.when(pl.col("bound").is_null()).then(1.0).otherwise(0.5)
    )
    infinite = pl.when(text.str.contains("(?i)inf")).then(text.cast(pl.Float64, strict=False))
    return parts.select(pl.coalesce(spelled, infinite).alias(text.name)).to_series()


def _decimal_mark(raw: RawTable, text: pl.Series, digits: pl.Series, dollars: bool) -> str:
    """A file has one decimal mark, so a cell that can be read in only one way settles it. Else each series must."""
    if mark := _vote(digits):
        return mark
    unclear, commas = digits.str.contains(EITHER_WAY), digits.str.contains(",").any()
    if not unclear.any() or (dollars and commas):
        return "."
    others = [sample(each) for each in raw.table[:, :VOTERS] if each.dtype == pl.String and holds_numbers(each)]
    cells = pl.concat([text.clear(), *others])
    if mark := _vote(cells.filter(~cells.is_in(raw.stored)).str.extract(f"^[^0-9.,]*({DIGITS})[^0-9]*$")):
        return mark
    as_thousands, as_decimals = _leaps(raw, digits, unclear)
    likelier = (as_thousands < as_decimals).fill_null(False)
    if commas and (likelier.all() or (likelier.any() and raw.separator != ";")):
        return "."
    if (likelier & (as_thousands <= NEAR)).all():
        return ","
    if not (commas or raw.separator == ";" or likelier.any()):
        return "."
    example = digits.filter(unclear)[0]
    readings = {mark: example.replace(other, "").replace(",", ".") for mark, other in (".,", ",.")}
    raise PosterityError(
        f"In column {text.name!r}, {raw.first(unclear, text)} could be {readings['.']} or {readings[',']}. Give the "
        f"decimal mark: {option_text('decimal', '.')} for the first, {option_text('decimal', ',')} for the second."
    )


def _vote(digits: pl.Series) -> str | None:
    points, commas = (digits.str.contains(WRITTEN_WITH[mark]).sum() for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def _leaps(raw: RawTable, digits: pl.Series, unclear: pl.Series) -> list[pl.Series]:
    """For each series with cells like 1.012, the factor between them and its cells like 987, by either reading."""
    thousands = digits.str.replace("[.,]", "").cast(pl.Int64, strict=False).set(~unclear.fill_null(False), None)
    cells = pl.DataFrame({"series": raw.series(), "thousands": thousands, "bare": digits.cast(pl.Int64, strict=False)})
    grouped, bare = pl.col("thousands"), pl.col("bare").max()
    bare = pl.when(bare >= 100).then(bare)
    up, down = pl.max_horizontal(grouped.min() / bare, bare / grouped.max()), 1000 * bare / grouped.max()
    leaps = cells.group_by("series").agg(up=up, down=down, n=grouped.count())
    return leaps.filter(pl.col("n") > 0).select("up", "down").get_columns()
