"""Series that are a column each give what each column gives alone."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import posterity as po


@pytest.fixture
def regions(rng):
    table = pl.DataFrame({"month": pd.date_range("2020", periods=30, freq="MS").date.tolist()})
    return table.with_columns(north=rng.normal(50, 3, 30), south=rng.integers(5, 20, 30), price=rng.normal(size=30))


@pytest.mark.parametrize("value", ["all", "South,north", ["north", 3]])
@pytest.mark.parametrize("form", ["polars", "pandas", "csv", "parquet"])
def test_each_column_is_fitted_as_if_alone(regions, tmp_path, value, form):
    regions.write_csv(tmp_path / "csv")
    regions.write_parquet(tmp_path / "parquet")
    data = {"polars": regions, "pandas": regions.to_pandas()}.get(form, tmp_path / form)
    together = pl.DataFrame(po.fit(data, "trend(1) + price", value=value).coefficients())
    for name in ("north", "south"):
        alone = po.fit(regions, "trend(1) + price", value=name).coefficients()
        assert_frame_equal(together.filter(series=name).drop("series"), alone)
    assert together["series"].n_unique() == 2


def test_the_refusal_offers_them_all(regions):
    with pytest.raises(po.PosterityError, match="--value all"):
        po.read(regions)


def test_a_column_called_all_is_that_column(regions):
    assert po.read(regions.rename({"north": "All"}), value="all").columns == ["month", "All"]


def test_keys_come_first_and_names_stay_apart():
    table = pl.DataFrame({"series": ["a", "b"], "year": [2020, 2020], "value": [1, 2], "cost": [3.5, 4.5]})
    read = po.read(table, by="series", value="value,cost")
    assert read.rows() == [
        ("a", "cost", 2020, 3.5),
        ("a", "value", 2020, 1),
        ("b", "cost", 2020, 4.5),
        ("b", "value", 2020, 2),
    ]


def test_a_faulty_cell_is_named_by_its_row(tmp_path):
    (path := tmp_path / "in.csv").write_text("date,a,b\n2020-01,1,2\n2020-02,3,soon\n2020-03,5,6\n")
    with pytest.raises(po.PosterityError, match=r"Column 'b'.*'soon' in row 3"):
        po.read(path, value="all")


def test_each_column_has_its_own_units_and_codes(tmp_path, caplog):
    rows = "date,heat,loss,share,rate,order_id\n2020-01,-99,-500,3%,0.5,7\n2020-02,4,-700,4%,0.7,9\n"
    (path := tmp_path / "in.csv").write_text(rows)
    assert po.read(path, value="all")["value"].to_list() == [None, 4, -500, -700, 0.5, 0.7, 3, 4]
    assert "not from 'order_id'" in caplog.text


def test_a_long_table_with_the_same_names_is_told_its_own_fault(regions):
    long = po.read(regions, value="north,south")
    with pytest.raises(po.PosterityError, match="'soon' in row 1"):
        po.fit(long, "trend(1)", by="series").update(long[:1].with_columns(value=pl.lit("soon")))


def test_new_rows_may_be_laid_out_as_the_old(regions):
    updated = po.fit(regions[:25], "trend(1)", value="north,south").update(regions[25:])
    refitted = po.fit(regions, "trend(1)", value="north,south")
    np.testing.assert_allclose(updated.forecast(2).interval(0.9), refitted.forecast(2).interval(0.9))


def test_an_index_of_text_holds_the_dates_or_the_keys(regions):
    wide = regions.to_pandas().set_index("month")[["north", "south"]].rename_axis(None)
    right = po.read(wide, value="all").to_numpy().tolist()
    as_text = wide.set_axis(wide.index.strftime("%Y-%m").astype("string"))[::-1]
    assert po.read(as_text, value="all").to_numpy().tolist() == right
    assert po.read(wide.stack(), by="level_1").to_numpy().tolist() == right
    assert po.read(wide.T, by="index").to_numpy().tolist() == right


def test_columns_in_two_levels_are_named_by_both(regions):
    wide = pd.concat({"Close": regions.to_pandas().set_index("month")}, axis=1)
    assert list(po.read(wide, value="close north")) == ["month", "Close north"]
