"""Figures: what they draw is what the tables say, whatever the data is called or how much there is of it."""

import datetime as dt
import io
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.text import Text

import posterity as po
from posterity.cli import main
from posterity.presentation.charts.marks import band, thinned
from posterity.presentation.charts.picture import BLUE, Axis, Style
from posterity.presentation.charts.ticks import ticks

MODEL = "trend(1) + season(12)"


def monthly(count=120, seed=0):
    t = np.arange(count)
    y = 100 + t / 2 + 10 * np.sin(t * np.pi / 6) + np.random.default_rng(seed).normal(size=count)
    return pl.DataFrame({"date": [dt.date(2010 + i // 12, i % 12 + 1, 1) for i in range(count)], "sales": y})


def stores(count):
    return pl.concat(monthly(seed=i).with_columns(store=pl.lit(f"s{i:02}")) for i in range(count))


def labelled(ax, label):
    return [artist for artist in (*ax.lines, *ax.collections) if artist.get_label() == label]


def heights_of(ax, label):
    (shape,) = labelled(ax, label)
    return np.concatenate([path.vertices[:, 1] for path in shape.get_paths()])


def texts(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return " ".join(text.get_text() for text in figure.findobj(Text))


def test_the_fan_is_the_table():
    forecast = po.fit(monthly(), MODEL).forecast(12)
    table, (ax,) = forecast.table(), forecast.plot().axes
    (median,) = labelled(ax, "Median forecast")
    np.testing.assert_allclose(median.get_ydata(), table["median"])
    np.testing.assert_allclose(median.get_xdata(), dates.date2num(table["date"].to_numpy()))
    for level in (80, 95):
        drawn = np.unique(heights_of(ax, f"{level}% interval of a new value"))
        np.testing.assert_allclose(drawn, np.sort([*table[f"lower_{level}"], *table[f"upper_{level}"]]))


def test_a_short_forecast_of_a_long_history_stays_visible():
    forecast = po.fit(monthly(900), MODEL).forecast(2)
    left, right = forecast.plot().axes[0].get_xlim()
    assert 61 / (right - left) > 0.03
    assert len(labelled(forecast.plot(history=500).axes[0], "Data")[0].get_xdata()) == 500


def test_drawn_curves_spread_as_the_band_says():
    fit = po.fit(monthly(40), "trend(1)")
    (ax,) = fit.plot(draws=300).axes
    curves = np.array([line.get_ydata() for line in labelled(ax, "300 curves from the posterior")])
    fitted = fit.fitted()
    within = (fitted["lower"].to_numpy() < curves) & (curves < fitted["upper"].to_numpy())
    assert curves.shape == (300, 40)
    assert 0.91 < within.mean() < 0.98
    assert heights_of(ax, "95% interval of the curve").max() == pytest.approx(fitted["upper"].max())


def test_gaps_stay_gaps_and_excluded_values_are_told_apart():
    data = monthly(40).filter(pl.col("date").is_between(dt.date(2011, 1, 1), dt.date(2011, 3, 1)).not_())
    (ax,) = po.fit(data, "trend(1)", exclude=("2012-05", "2012-06")).forecast(6).plot().axes
    assert np.flatnonzero(np.isnan(labelled(ax, "Data")[0].get_ydata())).tolist() == [12, 13, 14, 28, 29]
    assert np.flatnonzero(np.isfinite(labelled(ax, "Left out of the fit")[0].get_ydata())).tolist() == [28, 29]


def test_exploding_bounds_leave_the_history_readable_and_are_owned_up_to(rng):
    y = np.exp(rng.normal(size=8))
    figure = po.fit(y, "trend(3)", transform="log").forecast(200).plot()
    low, high = figure.axes[0].get_ylim()
    assert low < y.min() < y.max() < high < 100 * y.max()
    assert "run off the chart" in texts(figure)


def test_times_are_shown_in_their_own_zone(rng):
    start = dt.datetime(2024, 3, 1, 6)
    hours = pl.datetime_range(start, start + dt.timedelta(hours=11), "1h", time_zone="Asia/Kolkata", eager=True)
    figure = po.fit(pl.DataFrame({"at": hours, "y": rng.normal(size=12)}), "trend(1)").forecast(4).plot()
    assert "Asia/Kolkata" in texts(figure)
    ax = figure.axes[0]
    noon = next(label for label in ax.get_xticklabels() if label.get_text() == "12:00")
    assert noon.get_position()[0] == pytest.approx(dates.date2num(dt.datetime(2024, 3, 1, 6, 30)), abs=1e-6)


def test_totals_follow_the_whole_periods_of_the_history():
    data = monthly(41).slice(1)  # from February to May: a part of a quarter at each end
    total = po.fit(data, "trend(1)").forecast(7).total("quarter")
    (ax,) = total.plot().axes
    sums = data["sales"].to_numpy()[2:-2].reshape(-1, 3).sum(axis=1)
    np.testing.assert_allclose(labelled(ax, "Data")[0].get_ydata(), sums)
    assert heights_of(ax, "95% interval of a total").max() == pytest.approx(total.table()["upper_95"].max())


def test_each_component_has_its_band():
    fit = po.fit(monthly(), MODEL)
    figure, table = fit.plot(kind="components"), fit.components()
    assert [ax.get_title("left") for ax in figure.axes] == ["trend", "season(12)"]
    for ax, part in zip(figure.axes, table.partition_by("component"), strict=True):
        assert heights_of(ax, "95% interval").min() == pytest.approx(part["lower"].min())


def test_a_panel_gets_a_bounded_number_of_small_charts():
    broken = pl.when(pl.col("store") != "s01").then("sales")
    with pytest.warns(po.PosterityWarning):
        fit = po.fit(stores(30).with_columns(broken), MODEL, by="store")
    titles = [ax.get_title("left") for ax in fit.forecast(6).plot().axes]
    assert titles == [f"store=s{i:02}" for i in range(13) if i != 1]
    assert "store=s20" in texts(fit["s20"].plot())
    with pytest.raises(po.PosterityError, match=r"fit\['s00'\]"):
        fit.plot(kind="components")
    with pytest.raises(po.PosterityError, match="pick one series"):
        fit.plot(draws=0, ax=Figure().add_subplot())


def test_it_draws_on_the_axes_given():
    figure = Figure()
    ax, other = figure.subplots(2)
    assert po.fit(monthly(), MODEL).forecast(6).plot(ax=ax) is figure
    assert labelled(ax, "Median forecast")
    assert not other.lines


@pytest.mark.filterwarnings("error")
def test_names_stay_text(caplog):
    name, key = r"$\frac{a$ 销售", "_$x^$\x1b"
    data = stores(2).rename({"sales": name}).with_columns(pl.col("store") + key)
    shown = texts(po.fit(data, MODEL, by="store").forecast(6).plot())
    assert name in shown
    assert r"_$x^$\x1b" in shown
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_million_points_make_a_small_file_that_keeps_the_spike(tmp_path, rng):
    y = rng.normal(size=1_000_000)
    y[654_321] = 40
    (ax,) = po.fit(y, "trend(1)").plot(tmp_path / "long.svg", draws=2).axes
    assert labelled(ax, "Data")[0].get_ydata().max() == 40
    assert (tmp_path / "long.svg").stat().st_size < 300_000


@given(st.integers(21, 400), st.integers(0, 2**32))
def test_thinning_keeps_the_extremes_and_wide_gaps(count, seed):
    x, y = np.arange(count, dtype=float), np.random.default_rng(seed).normal(size=count)
    y[count // 3 : 2 * count // 3] = np.nan
    few_x, few_y = thinned(x, y, 10)
    assert len(few_x) <= 20
    assert (np.nanmin(few_y), np.nanmax(few_y)) == (np.nanmin(y), np.nanmax(y))
    assert np.isnan(few_y).any()
    assert (np.diff(few_x) >= 0).all()
    assert np.nanmax(band(x, y - 1, y + 1, Style(BLUE), 10).upper) == np.nanmax(y) + 1


@pytest.mark.filterwarnings("error")
@given(st.floats(-20_000, 30_000), st.floats(-3.5, 5), st.sampled_from([4, 6, 10]))
def test_any_span_of_dates_has_a_few_ticks(start, log_days, most):
    found = ticks(Axis(dated=True, zone="Europe/Berlin"), (start, start + 10**log_days), most)
    assert 1 <= len(found) <= most + 1


@given(st.floats(-1, 1), st.integers(-30, 30), st.integers(0, 9))
def test_ticks_say_their_own_numbers(start, power, digits):
    low = start * 10.0**power
    width = 10.0 ** (power - digits)
    for place, text in ticks(Axis(), (low, low + width), 6):
        plain = text.replace(",", "").replace("−", "-").replace("M", "e6").replace("B", "e9").replace("T", "e12")
        assert float(plain) == pytest.approx(place, rel=0, abs=width / 1000)


def test_the_questions_draw_their_answers(rng):
    data = monthly(60).with_columns(pl.col("sales") + 20 * (pl.col("date") >= dt.date(2014, 1, 1)))
    impact = po.impact(data, "2014-01", model=MODEL)
    running = impact.plot().axes[2]
    assert labelled(running, "Effect")[0].get_ydata()[-1] == pytest.approx(impact.table()["estimate"][0], rel=1e-3)
    backtest = po.backtest(data, 6, [MODEL, "trend(1)"])
    errors = backtest.scores("step").filter(model="trend(1)")["mase"]
    np.testing.assert_allclose(labelled(backtest.plot().axes[1], "trend(1)")[0].get_ydata(), errors)
    slope = po.slope(monthly(61))
    trend = labelled(slope.plot().axes[0], "Trend")[0].get_ydata()
    assert (trend[-1] - trend[0]) / 5 == pytest.approx(slope.table()["estimate"][0])


@pytest.mark.parametrize(("model", "answer"), [('changepoint("level")', 61), ("cycle()", 9.5)])
def test_the_posterior_of_a_date_or_a_period_is_drawn_where_it_lies(model, answer, rng):
    t = np.arange(1, 121)
    y = rng.normal(size=120) + (8 * (t >= 61) if "level" in model else 3 * np.sin(2 * np.pi * t / 9.5))
    density = po.fit(y, model).plot(draws=3).axes[1].lines[-1]
    assert density.get_xdata()[density.get_ydata().argmax()] == pytest.approx(answer, rel=0.01)


def test_a_ridge_shows_its_clearest_effects(rng):
    data = pl.DataFrame({f"x{i}": rng.normal(size=80) for i in range(30)})
    fit = po.fit(data.with_columns(y=5 * pl.col("x17") + rng.normal(size=80)), f"ridge({'+'.join(data.columns)})")
    names = [label.get_text() for label in fit.plot(draws=0).axes[1].get_yticklabels()]
    assert (len(names), names[-1]) == (20, "x17")


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.svg", b"<?xml")])
def test_the_command_writes_the_kind_of_file_named(name, start, tmp_path):
    monthly().write_csv(tmp_path / "data.csv")
    assert main(["forecast", str(tmp_path / "data.csv"), "--model", MODEL, "--plot", str(tmp_path / name)]) == 0
    assert (tmp_path / name).read_bytes().startswith(start)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("command", [["fit"], ["forecast"], ["slope"], ["backtest", "--horizon", "3"]])
@pytest.mark.parametrize(
    ("flag", "name", "cause"),
    [
        ("--plot", "a.txt", ".png"),
        ("--plot", "no/a.png", "does not exist"),
        ("--plot", "data.svg", "it is the input"),
        ("--report", "a.pdf", ".html"),
    ],
)
def test_a_bad_name_is_refused_before_anything_else(command, flag, name, cause, tmp_path, capsys):
    monthly().write_csv(data := tmp_path / "data.svg")
    assert main([command[0], str(data), *command[1:], flag, str(tmp_path / name)]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert cause in printed.err
    assert data.read_text().startswith("date")


@pytest.mark.parametrize("options", [{"draws": -1}, {"draws": 10**9}, {"kind": "pie"}, {"level": 95}, {"path": 30}])
def test_bad_options_are_refused(options):
    with pytest.raises(po.PosterityError):
        po.fit(monthly(), MODEL).plot(**options)


def test_a_terminal_gets_a_chart_above_the_table_and_a_pipe_does_not(tmp_path, capsys, monkeypatch):
    monthly().write_csv(tmp_path / "data.csv")
    command = ["forecast", str(tmp_path / "data.csv"), "--model", "trend(1)"]
    main(command)
    table = capsys.readouterr().out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for name, setting in {"TERM": "dumb", "COLUMNS": "60", "LINES": "24"}.items():
        monkeypatch.setenv(name, setting)
    main(command)
    shown = capsys.readouterr().out
    chart = shown.removesuffix(table)
    assert table.isascii()
    assert len(chart) < len(shown)
    assert max(map(len, chart.splitlines())) == 60
    assert all(part in chart for part in ("░", "▒", "2020-12-01"))
    main([*command, "--format", "csv"])
    assert capsys.readouterr().out.isascii()


def test_matplotlib_is_loaded_only_to_draw_and_pyplot_never():
    script = """
import sys, posterity as po
forecast = po.fit([1.0, 3, 2, 5, 4], "trend(1)").forecast(2)
repr(forecast)
assert "matplotlib" not in sys.modules
assert forecast.plot()._repr_png_()[1:4] == b"PNG"
assert "matplotlib.pyplot" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
