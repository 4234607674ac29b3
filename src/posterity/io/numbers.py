"""Numbers as people write them: 1.234,5 €, (1,200), 12%, n/a."""

import re
import unicodedata

import polars as pl

from posterity.errors import PosterityError
from posterity.io.raw_table import RawTable, sample
from posterity.runtime.text import listed

MISSING = (
    r"(?i)^(?:[-–—−.…:*?_/x ]*|n\.?/?[acd]\.?|-?nan|<na>|nat|null|none|nil|missing|\\n|k\. ?a\.|s/d|[mcz]"
    r"|no ?data|not available|#[a-z/0]+[!?]?|#+|: [a-z]+|[(\[](?:[a-z]|na)[)\]])$"
)
CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪฿₫]|USD|EUR|GBP|CHF|JPY|CNY|INR|[CA][AU]D|[SND][EOK]K|PLN|kr\.?|zł|Kč|Rs\.?|TL)"
GROUPED = r"[0-9]{1,3}(?:[ '’.,][0-9]{3}|,[0-9]{2})*[ '’.,][0-9]{3}"
DIGITS = rf"(?:(?:{GROUPED}|[0-9]+)(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
NUMBER = (
    rf"^(?P<bound><)? ?(?P<before>[-−–+(]?) ?(?P<currency>{CURRENCY})? ?(?P<between>[-−–(]?)(?P<digits>{DIGITS})"
    rf" ?(?P<unit>{CURRENCY}|%)?(?P<after>[-−)]?)(?P<flag> ?\*+| b?[bdeprsu][pu]?| ?[(\[][a-zA-Z][)\]])?$"
)
# For each decimal mark, the digits that it can explain. The other mark groups thousands, or lakhs.
WRITTEN_WITH = {
    ".": r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3})(?:\.[0-9]*)?(?:[eE].+)?$",
    ",": r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]*)?(?:[eE].+)?$",
}
EITHER_WAY = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
ACCOUNTING_ZERO = rf"^(?:{CURRENCY} *-|- *{CURRENCY})$"  # as a spreadsheet's accounting format shows it
WITH_UNIT = r"^(?P<number>.*[0-9])\s?(?P<unit>[\pL°][\pL°²³/.]{0,9})$"
MAGNITUDES = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9}
VOTERS = 30  # the columns that have a say in another's decimal mark
WIDEST_LEAP = 100  # from the largest number of one magnitude to the smallest of the next

_NUMBER, _MISSING = re.compile(NUMBER), re.compile(MISSING)


def is_number(cell: str) -> bool:
    return len(cell) < 100 and bool(_NUMBER.match(unicodedata.normalize("NFKC", cell).strip()))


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


def may_be_thousands(cells: pl.Series) -> bool:
    """Whether `cells` are like 987 and 1.012, with no other kind of decimal to say that the point marks one."""
    some = sample(cells)
    grouped, pointed = some.str.contains(EITHER_WAY).sum(), some.str.contains(r"[0-9]\.[0-9]").sum()
    return 0 < grouped == pointed and some.str.contains("^-?[0-9]{3}$").any()


def read_numbers(raw: RawTable, cells: pl.Series, decimal: str | None) -> pl.Series:
    """A column of text as numbers. A cell that is neither a number nor a mark for a missing one is refused."""
    said = len(raw.notes)
    numbers, stray = parse_numbers(raw, cells, decimal)
    if stray.any():
        del raw.notes[said:]
        numbers, stray = _parse_with_units(raw, cells, decimal) or (numbers, stray)
    if stray.any():
        raise PosterityError(
            f"Column {cells.name!r} should hold numbers, but has other text in {raw.tally(stray, 'cell', cells)}. "
            "Correct that, or leave the cell empty if its value is missing."
        )
    return numbers


def split_unit(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Cells such as "80 kg" without their units, and those units."""
    number, unit = cells.str.extract_groups(WITH_UNIT).struct.unnest()
    return number.fill_null(cells).alias(cells.name), unit


def _parse_with_units(raw: RawTable, cells: pl.Series, decimal: str | None) -> tuple[pl.Series, pl.Series] | None:
    """As `parse_numbers`, if all the numbers have one unit, or some are shortened as 1.2K is."""
    bare, units = split_unit(cells)
    numbers, stray = parse_numbers(raw, bare, decimal)
    found = units.filter(numbers != 0).unique(maintain_order=True)
    if found.count() == len(found) == 1:
        raw.notes.append(f"the unit {listed(found)} ignored in {cells.name!r}")
        return numbers, stray
    factors = units.replace_strict(MAGNITUDES, default=1.0)
    numbers, found = (numbers * factors).round_sig_figs(15), found.drop_nulls()
    # Sizes run into one another. The K of 300K beside 298 is kelvin, and the B of 512B beside 3M is bytes.
    sizes = pl.DataFrame({"size": numbers.abs(), "factor": factors}).filter(pl.col("size") > 0).sort("size")
    leaps = (sizes["size"] / sizes["size"].shift()).filter(sizes["factor"].diff() != 0)
    if found.is_empty() or set(found) - set(MAGNITUDES) or (leaps > WIDEST_LEAP).any():
        return None
    raw.notes.append(f"{listed(found)} multiplied out in {cells.name!r}")
    return numbers, stray


def parse_numbers(raw: RawTable, cells: pl.Series, decimal: str | None) -> tuple[pl.Series, pl.Series]:
    """The numbers in `cells`, and a mask of the cells that could not be read."""
    plain = cells.cast(pl.Float64, strict=False)
    odd = cells.filter(plain.is_null()).drop_nulls()
    if decimal != "," and not raw.semicolons and not may_be_thousands(cells) and odd.str.contains(MISSING).all():
        numbers, marks, stray = plain, odd, pl.repeat(False, len(cells), eager=True)
    else:
        text = cells.str.normalize("NFKC").str.strip_chars()
        if (zeros := text.str.contains(ACCOUNTING_ZERO)).any():
            raw.notes.append(f"{raw.first(zeros, text)} taken as zero")
            text = text.str.replace(ACCOUNTING_ZERO, "0")
        missing = text.str.contains(MISSING).fill_null(True)
        numbers, marks = _parse_spelled(raw, text, decimal), text.filter(missing).drop_nulls()
        stray = numbers.is_null() & ~missing
    if shown := [mark for mark in marks.unique(maintain_order=True) if mark]:
        raw.notes.append(f"{listed(shown, 4)} in {cells.name!r} taken as missing")
    return _whole_if_written_so(numbers.fill_nan(None), cells), stray


def _parse_spelled(raw: RawTable, text: pl.Series, decimal: str | None) -> pl.Series:
    parts = text.str.extract_groups(NUMBER).struct.unnest()
    digits = parts["digits"].str.replace_all("[ '’]", "")
    mark = decimal or _decimal_mark(raw, text, digits, dollars=parts["currency"].is_in(["$", "US$", "£"]).any())
    grouping = "," if mark == "." else "."
    signs = pl.concat_str("before", "between", "after")
    size = digits.str.replace_all(grouping, "", literal=True).str.replace(",", ".").cast(pl.Float64, strict=False)
    factor = pl.when(signs.is_in(["", "+"])).then(1.0).when(signs.str.contains(r"^([-−–]|\(\))$")).then(-1.0)
    spelled = pl.when(digits.str.contains(WRITTEN_WITH[mark])).then(
        size * factor * pl.when(pl.col("bound").is_null()).then(1.0).otherwise(0.5)
    )
    _refuse_fractions_among_percents(raw, text, size, parts["unit"] == "%")
    infinite = pl.when(text.str.contains("(?i)inf")).then(text.cast(pl.Float64, strict=False))
    units = pl.concat([parts["currency"], parts["unit"], parts["flag"]]).drop_nulls().unique(maintain_order=True)
    remarks = {
        "decimal commas": mark == "," and digits.str.contains(",").any(),
        f"{grouping!r} between thousands": digits.str.contains(grouping, literal=True).any(),
        f"{listed(units, 4)} ignored": len(units) > 0,
        "'<x' taken as half of x": parts["bound"].count() > 0,
    }
    if said := [remark for remark, applies in remarks.items() if applies]:
        raw.notes.append(f"{' and '.join(said)} in {text.name!r}")
    return parts.select(pl.coalesce(spelled, infinite).alias(text.name)).to_series()


def _refuse_fractions_among_percents(raw: RawTable, text: pl.Series, size: pl.Series, percent: pl.Series) -> None:
    """A sheet whose format stops part of the way down saves 12% in some rows and 0.12 in others."""
    bare = ~percent.fill_null(False) & (size > 0)
    if percent.any() and bare.any() and (size.filter(bare) < 1).all():
        raise PosterityError(
            f"Column {text.name!r} mixes percentages, such as {raw.first(percent, text)}, with what may be "
            f"fractions, such as {raw.first(bare, text)}. Write them all in one way."
        )


def _decimal_mark(raw: RawTable, text: pl.Series, digits: pl.Series, dollars: bool) -> str:
    """The mark that explains more cells: of this column if they tell, and otherwise of the whole table."""
    unclear = digits.str.contains(EITHER_WAY)
    if mark := _vote(digits):
        return mark
    commas = digits.str.contains(",").any()
    if not unclear.any() or dollars:
        return "."
    others = [sample(each) for each in raw.table[:, :VOTERS] if each.dtype == pl.String and holds_numbers(each)]
    if mark := _vote(pl.concat([text.clear(), *others]).str.extract(f"^[^0-9.,]*({DIGITS})[^0-9]*$")):
        return mark
    # Beside 987, a reading of 1,234 as little more than one is absurd.
    bare = digits.cast(pl.Int64, strict=False).drop_nulls()
    leading = digits.filter(unclear).str.head(-4).cast(pl.Int64)
    if len(bare) and 100 <= bare.sort()[-1] < 1000 and bare.sort()[-1] > 2 * leading.sort()[-1]:
        return "." if commas else ","
    if not (commas or raw.semicolons):
        return "."
    example = digits.filter(unclear)[0]
    readings = {mark: example.replace(other, "").replace(",", ".") for mark, other in (".,", ",.")}
    raise PosterityError(
        f"In column {text.name!r}, {raw.first(unclear, text)} could be {readings['.']} or {readings[',']}. "
        'Give the decimal mark: decimal="." (--decimal .) for the first, decimal="," (--decimal ,) for the second.'
    )


def _vote(digits: pl.Series) -> str | None:
    points, commas = (digits.str.contains(WRITTEN_WITH[mark]).sum() for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def _whole_if_written_so(numbers: pl.Series, cells: pl.Series) -> pl.Series:
    whole = cells.cast(pl.Int64, strict=False)
    return whole if whole.count() == numbers.count() > 0 and (whole == numbers).all() else numbers
