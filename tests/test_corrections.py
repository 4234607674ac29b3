"""An update that replaces values equals a fit of the corrected data."""

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity.cli import main


@pytest.fixture
def data(rng):
    rows = pd.MultiIndex.from_product([["a", "b"], pd.date_range("2024", periods=40)], names=["shop", "day"])
    return pd.DataFrame({"sales": rng.normal(50, 3, 80), "price": rng.normal(size=80)}, rows).reset_index()


@pytest.mark.parametrize("model", ["trend(1) + ar(2) + price", "auto() + price"])
def test_it_equals_a_fit_of_the_corrected_data(data, model):
    wrong = data[data.day < data.day.max()].copy()
    wrong.loc[[5, 38], ["sales", "price"]] = 0
    rows = data.loc[[5, 38, 39, 50, 79]].copy()
    rows.loc[50, "sales"] = np.nan  # a blank corrects nothing
    fit = po.fit(wrong, model, by="shop")
    pd.testing.assert_frame_equal(
        fit.update(rows, replace=True).coefficients(), po.fit(data, model, by="shop").coefficients(), rtol=1e-8
    )
    with pytest.raises(po.PosterityError, match="replace=True"):
        fit.update(rows)


def test_it_is_refused_where_no_row_can_be_matched(data):
    with pytest.raises(po.PosterityError, match="no times"):
        po.fit(data.sales.to_numpy(), "trend(1)").update([1.0], replace=True)
    sums = po.fit(data, "trend(1)", value="sales", freq="daily", aggregate="sum")
    with pytest.raises(po.PosterityError, match="aggregate="):
        sums.update(data[:1], replace=True)


def test_the_command_updates_a_saved_fit(data, tmp_path):
    saved, rows = str(tmp_path / "fit.posterity"), str(tmp_path / "rows.csv")
    po.fit(data.assign(sales=data.sales.where(data.index < 78, 0)), "price", by="shop").save(saved)
    data[78:].to_csv(rows, index=False)
    assert main(["update", saved, rows]) == 2
    assert main(["update", saved, rows, "--replace"]) == 0
    np.testing.assert_allclose(
        po.load(saved).coefficients().estimate, po.fit(data, "price", by="shop").coefficients().estimate
    )
