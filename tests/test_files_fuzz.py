"""Whatever the reader is given, it answers with a reading or a PosterityError."""

import gzip
import io
import json
from contextlib import suppress

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from posterity.errors import PosterityError
from posterity.io import read_file, suggest_keys, tidy

NAMES = ["date", "Year", "month", "hour", "t", "time", "day", "week", "n", "", "*", "^a$", "Jan", "Feb", "Mar", "2019"]
TIMES = ["2020", "2021", "2020.5", "2020-01", "2020-02-30", "1/2/20", "13.01.2020 25:00", "2020Q5", "2020-W54", "0000"]
MORE_TIMES = ["2020-01-01", "2020-01-02T10:00+01:00", "9999-12-31 24:00", "Jan-20", "10:00", "20200101", "45000"]
NUMBERS = ["1", "2", "12", "-999", "1,234", "1.234", "0,5", "(3)", "$", "<1", "1e999", "nan", "9" * 30, "1600000000"]
OTHERS = ["n/a", "Total", "# a", '"', " ", "\0", "é", "٣", "²"]
CELLS = st.sampled_from(NAMES + TIMES + MORE_TIMES + NUMBERS + OTHERS)
COLUMNS = st.sampled_from([None, None, 1, 2, "3", "date", "n", "year,month"])
OPTIONS = st.just({}) | st.fixed_dictionaries(
    {},
    optional={
        "time": COLUMNS,
        "value": COLUMNS,
        "by": COLUMNS,
        "freq": st.sampled_from(["month", "year", "?"]),
        "named": st.lists(st.sampled_from(["n", "N", "date"]), max_size=2),
        "need_value": st.booleans(),
        "dates": st.sampled_from(["dmy", "ymd", "excel", "unix", "number", "%Y", "%", "%H"]),
        "decimal": st.sampled_from(".,"),
    },
)
CLEAN = "Sales\ndate,shop,n\n" + "".join(f'2020-{month:02}-01,"A",{month}.5\n' for month in range(1, 13))


@st.composite
def tables(draw):
    """Rows under a header, each column drawing on a few cells of one kind or of any."""
    kinds = st.sampled_from([st.sampled_from(TIMES + MORE_TIMES), st.sampled_from(NUMBERS), CELLS])
    pools = draw(st.lists(kinds.flatmap(lambda cells: st.lists(cells, min_size=1, max_size=3)), min_size=1, max_size=4))
    header = [draw(st.sampled_from(NAMES)) for _ in pools]
    return [header, *draw(st.lists(st.tuples(*map(st.sampled_from, pools)), max_size=6))]


def valid_files():
    book = openpyxl.Workbook()
    for line in CLEAN.splitlines():
        book.active.append(line.split(","))
    book.save(excel := io.BytesIO())
    table = pl.read_csv(CLEAN.encode(), skip_lines=1)
    table.write_parquet(parquet := io.BytesIO())
    texts = [
        CLEAN.encode(),
        CLEAN.encode("utf-16"),
        table.write_json().encode(),
        gzip.compress(CLEAN.encode(), mtime=0),
    ]
    return [*texts, excel.getvalue(), parquet.getvalue()]


VALID = valid_files()


def check(read):
    with suppress(PosterityError):
        reading = read()
        assert reading.describe().isprintable()
        assert reading.value is None or reading.table[reading.value].dtype.is_numeric()
        if reading.time is not None:
            dtype = reading.table[reading.time].dtype
            assert dtype.is_numeric() or dtype in (pl.Date, pl.Datetime)
            assert set(suggest_keys(reading.table, reading.time)) < set(reading.table.columns)


@pytest.fixture(scope="module")
def check_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "data"

    def check_file(content, **options):
        path.write_bytes(content)
        check(lambda: read_file(path, **options))

    return check_file


@given(tables(), st.lists(st.lists(CELLS, max_size=5), max_size=2), st.sampled_from(",;\t "), OPTIONS)
def test_any_text(check_file, rows, extra, separator, options):
    check_file("\n".join(map(separator.join, [*extra[:1], *rows, *extra[1:]])).encode(), **options)


@given(tables(), st.sampled_from([pl.String, pl.Float64, pl.Int16, pl.Categorical, pl.Date]), OPTIONS)
def test_any_table(rows, dtype, options):
    text = {name: pl.Series([row[at] for row in rows[1:]], dtype=pl.String) for at, name in enumerate(rows[0])}
    cast = {
        name: cells.str.to_date("%F", strict=False) if dtype == pl.Date else cells.cast(dtype, strict=False)
        for name, cells in text.items()
    }
    table = pl.DataFrame({name: cast[name] if cast[name].count() else text[name] for name in text})
    check(lambda: tidy(table, **options))


KEYS = st.sampled_from([*NAMES[:3], *TIMES[:2], "", "columns", "data", "index"])
JSON = st.recursive(
    st.none() | st.integers() | CELLS | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=12,
)


@given(JSON)
def test_any_json(check_file, value):
    check_file(json.dumps(value).encode())


@given(st.integers(0, len(VALID) - 1), st.floats(0, 1), st.binary(max_size=4), st.booleans())
def test_any_damage(check_file, kind, where, noise, cut):
    at = int(where * len(VALID[kind]))
    check_file(VALID[kind][:at] + noise + (b"" if cut else VALID[kind][at + len(noise) :]))
