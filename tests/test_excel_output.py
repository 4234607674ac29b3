"""Workbooks that we write, opened by another library."""

from datetime import date, datetime

import numpy as np
import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import posterity as po
from posterity.io import write_table


def cells(table, path):
    write_table([table[:1], table[1:]], path)
    return list(openpyxl.load_workbook(path).active.iter_cols())


def test_dates_and_numbers_keep_their_types(tmp_path):
    table = pl.DataFrame(
        {
            "day": [date(2024, 2, 29), None],
            "hour": [datetime(2024, 3, 31, 1, 30), datetime(2024, 3, 31, 3)],
            "value": [0.125, np.nan],
            "count": [3, -4],
            "filled": [True, False],
        }
    ).with_columns(pl.col("hour").dt.replace_time_zone("Europe/Berlin"))
    assert [[cell.value for cell in column] for column in cells(table, tmp_path / "out.xlsx")] == [
        ["day", datetime(2024, 2, 29), None],
        ["hour", datetime(2024, 3, 31, 1, 30), datetime(2024, 3, 31, 3)],
        ["value", 0.125, None],
        ["count", 3, -4],
        ["filled", True, False],
    ]
    assert [each.name for each in tmp_path.iterdir()] == ["out.xlsx"]


def test_text_stays_text(tmp_path):
    texts = ["=1+1", "{=SUM(A1)}", "007", "2024-01-01", "https://example.com", "<r><t>a</t></r>", "<r>&</r>", " Łódź "]
    (column,) = cells(pl.DataFrame({"=name": texts}), tmp_path / "out.xlsx")
    assert [cell.value for cell in column] == ["=name", *texts]
    assert {(cell.data_type, cell.hyperlink) for cell in column} == {("s", None)}


def test_what_excel_would_change_is_written_as_text(tmp_path):
    table = pl.DataFrame({"id": [2**60 + 1, 5], "year": [date(1850, 1, 1), date(1950, 1, 1)]})
    values = [[cell.value for cell in column[1:]] for column in cells(table, tmp_path / "out.xlsx")]
    assert values == [[str(2**60 + 1), "5"], ["1850-01-01", "1950-01-01"]]


@pytest.mark.parametrize("table", [pl.DataFrame({"y": np.zeros(2**20)}), pl.DataFrame({"y": ["x" * 40_000]})])
def test_a_table_that_does_not_fit_is_refused_and_nothing_is_written(tmp_path, table):
    with pytest.raises(po.PosterityError, match=r"Write a \.csv"):
        write_table([table], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_forecast_reads_back(tmp_path, rng):
    data = pl.DataFrame({"day": pl.date_range(date(2024, 1, 1), date(2024, 1, 30), eager=True), "y": rng.random(30)})
    po.forecast(data, 5, "trend(1)", output=tmp_path / "out.xlsx")
    expected = po.forecast(data, 5, "trend(1)")[:, :2]
    assert_frame_equal(po.read(tmp_path / "out.xlsx", value="median"), expected, check_dtypes=False)
