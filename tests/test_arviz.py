"""to_arviz, through ArviZ's own summary and LOO."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from conftest import require
from dense_mixture import autoregression
from scipy import stats

import posterity as po
from posterity.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture(scope="module")
def az():
    require(find_spec("arviz"), "ArviZ")
    return import_module("arviz")


@pytest.fixture
def table(rng):
    table = pd.DataFrame({"month": pd.date_range("2020", periods=60, freq="MS"), "x": rng.normal(size=60)})
    return table.assign(n=rng.integers(1, 4, 60), y=np.exp(2 + 0.3 * table.x + 0.1 * autoregression(1, 60, 0.5))).drop(
        9
    )


@pytest.mark.parametrize(
    "model", ["trend(2) + x + ar(1)", "x + changepoint() + noise(ar=1)", "spline(x)", "auto() + x"]
)
def test_its_summary_is_that_of_the_coefficients(az, table, model):
    fit = po.fit(table, model, value="y")
    ours = fit.coefficients().set_index("term").query("term in ['intercept', 'x', 't^2', 'ar1', 'spline(x).linear']")
    theirs = az.summary(fit.to_arviz(), var_names=list(ours.index), round_to="none").astype(float)
    assert (abs(theirs["mean"] - ours.estimate) < 0.15 * (ours.upper - ours.lower) / 4).all()
    np.testing.assert_allclose(
        theirs.sd["x":"x"] if "x" in ours.index else theirs.sd,
        ours.stderr["x":"x"] if "x" in ours.index else ours.stderr,
        rtol=0.1,
    )
    assert (theirs.r_hat < 1.01).all()


def test_its_loo_is_that_of_leaving_each_row_out(az, table):
    data = po.fit(table, "x", value="y", transform="log", weights="n").to_arviz()
    root = np.sqrt(table.n.to_numpy())
    X, z = np.c_[root, root * table.x], root * np.log(table.y.to_numpy())
    rest = (po.regress(np.delete(z, i), np.delete(X, i, axis=0)).predict(X[i]).logpdf(z[i]) for i in range(len(z)))
    expected = sum(rest) + np.log(root / table.y).sum()
    loo = az.loo(data)
    assert (loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) == pytest.approx(expected, abs=0.2)
    ranks = (data.posterior_predictive["y"] < data.observed_data["y"]).mean(("chain", "draw"))
    assert stats.kstest(ranks, "uniform").pvalue > 0.05


def test_under_noise_the_log_likelihood_is_that_of_the_innovations(az, table):
    data = po.fit(table.y[10:], "noise(ar=1)").to_arviz(5)
    level, phi, sigma = (
        data.posterior[name].to_numpy()[..., None] for name in ("intercept", "noise.partial1", "sigma")
    )
    y = table.y[10:].to_numpy()
    expected = stats.norm.logpdf(y[1:], level + phi * (y[:-1] - level), sigma)
    np.testing.assert_allclose(data.log_likelihood["y"][..., 1:], expected)


def test_the_command_writes_netcdf_and_a_panel_says_how_to_pick(az, table, tmp_path):
    table.to_csv(path := tmp_path / "table.csv", index=False)
    assert main(["fit", str(path), "--value", "y", "--model", "x", "--arviz", str(tmp_path / "draws.nc")]) == 0
    assert az.from_netcdf(tmp_path / "draws.nc").posterior["x"].shape == (4, 1000)
    with pytest.raises(po.PosterityError, match=r"pick one, as fit\[.*to_arviz"):
        po.fit(table, "1", value=["x", "y"]).to_arviz()
