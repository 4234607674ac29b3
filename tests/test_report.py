"""Reports and notebook displays: what they say, and how they behave in a real browser."""

import datetime as dt
import html
import re
import shutil

import numpy as np
import polars as pl
import pytest
from conftest import require

import posterity as po
from posterity.cli import main

MODEL = "trend(1) + season(12)"
HOSTILE = '</title></text></svg><img src=x onerror="document.title=1"><script>{{7*7}}' + "W" * 70
QUIET = "gpu quic background-networking component-update sync"


def monthly(count=96, series=1, seed=0):
    t = np.tile(np.arange(count), series)
    y = 100 + t / 2 + 10 * np.sin(t * np.pi / 6) + np.random.default_rng(seed).normal(size=len(t))
    months = pl.Series([dt.date(2010 + i // 12, i % 12 + 1, 1) for i in range(count)])
    table = pl.DataFrame({"date": months.gather(t), "sales": y, "store": np.repeat(np.arange(series), count)})
    return table if series > 1 else table.drop("store")


def words(path):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*</style>|<[^>]*>", " ", path.read_text("utf-8"))).split())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def test_a_fit_has_every_section_and_the_figures_of_its_tables(path):
    fit = po.fit(monthly(), MODEL, exclude="2011-03")
    text, last = words(fit.report(path)), fit.forecast(12).table().row(-1, named=True)
    assert f"For December 2018, 12 months ahead, the forecast of sales is {last['median']:.2f}" in text
    assert f"{last['lower_95']:.2f} to {last['upper_95']:.2f}" in text
    assert f" t {fit.coefficients()['estimate'][1]:.4f}" in text
    for part in ("Can it be trusted?", "Components", "Coefficients", "Residual checks", "Read 96 rows"):
        assert part in text
    assert f"posterity.fit(data, '{MODEL}', exclude='2011-03')" in text


def test_the_coverage_is_that_of_a_backtest_and_a_poor_one_is_a_caution(path, rng):
    walk = rng.normal(size=80).cumsum() + np.arange(80) ** 2 / 50
    held = po.backtest(walk, 12, "trend(1)").scores()["coverage_95"][0]
    assert f"too narrow. In a backtest, its 95% intervals held only {held:.0%}" in words(
        po.fit(walk, "trend(1)").report(path)
    )
    assert "too narrow" not in words(po.fit(monthly(), MODEL).report(path))


def test_a_history_too_short_to_test_is_said_to_be(path):
    assert "too short to test forecasts of 12 months, so the coverage" in words(
        po.fit(monthly(8), "trend(1)").report(path)
    )
    text = words(po.fit(monthly(18), "trend(1)").report(path))
    assert re.search("too short to test forecasts of 12 months, so shorter .* up to 6 months ahead", text)


def test_the_call_shown_gives_the_same_result(path):
    data = monthly(series=3)
    forecast = po.fit(data, MODEL, by="store", transform="log")[2].forecast(5, origin="2016-06")
    for result in (forecast, po.backtest(data, 4, MODEL, step=2, levels=0.5, by="store")):
        call = html.unescape(re.search("<pre>(.*)</pre>", result.report(path).read_text("utf-8"))[1])
        assert eval(call, {"posterity": po, "data": data}).table().equals(result.table())


def test_covariates_with_no_future_still_get_an_answer(path, rng):
    data = monthly().with_columns(price=rng.normal(size=96)).with_columns(pl.col("sales") - 4 * pl.col("price"))
    fit = po.fit(data, f"{MODEL} + price")
    text, effect = words(fit.report(path)), fit.coefficients()["estimate"][-1]
    assert f"price goes with a change in sales of −{-effect:.3f}" in text
    assert "The forecast needs 'price'" in text
    assert "conditional on the actual future values of price" in text


def test_a_change_leads_its_report(path, rng):
    y = rng.normal(size=80) + 9 * (np.arange(80) >= 50)
    text = words(po.fit(y, 'changepoint("level")').report(path))
    assert text.index("most probably changed at 51") < text.index("When it changed") < text.index("Forecast")


@pytest.mark.parametrize("model", ["trend(1) + season(12)", "auto()"])
def test_a_large_panel_stays_small_and_finds_what_needs_a_look(model, path):
    store, date = pl.col("store"), pl.col("date")
    data = monthly(72, 1500).with_columns(
        pl.when(store == 7)
        .then(None)
        .when((store == 1234) & (date == date.max()) | (store == 900) & (date == dt.date(2012, 5, 1)))
        .then(400)
        .otherwise("sales")
        .alias("sales")
    )
    with pytest.warns(po.PosterityWarning):
        fit = po.fit(data.filter((store != 555) | (date.dt.year() < 2015)), model, by="store", share=False)
    text = words(fit.report(path))
    assert "1,499 series of sales" in text
    assert "store=1234 A latest value" in text
    assert re.search("store=900 (One of its values|Wild values)", text)
    assert "store=555 It ends 12 steps before" in text
    assert "store=7 The column 'sales' has no values" in text
    assert int(re.search(r"(\d+) of them need a look", text)[1]) < 30
    assert path.stat().st_size < 100_000


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        (["forecast", "--horizon", "3", "--level", "0.9"], "with a 90% interval"),
        (["forecast", "--total", "quarter"], "Over the quarter from January 2018"),
        (["fit"], "Forecast of sales"),
        (["backtest", "--horizon", "3"], "seasonal naive"),
        (["impact", "--start", "2017-01"], "The effect so far"),
        (["slope"], "It is rising"),
    ],
)
def test_each_command_has_a_report_that_repeats_it(command, answer, path, tmp_path):
    monthly().write_csv(data := tmp_path / "my data.csv")
    assert main([command[0], str(data), *command[1:], "--report", str(path)]) == 0
    assert answer in words(path)
    assert " ".join(["posterity", command[0], f"'{data}'", *command[1:], "--report"]) in words(path)


def test_a_report_never_takes_the_place_of_its_data(path):
    monthly().write_csv(path)
    with pytest.raises(po.PosterityError, match="it is the input"):
        po.fit(path, MODEL).report(path)


def results(series):
    data = monthly(series=series).rename({"sales": HOSTILE})
    data = data.with_columns(
        pl.col(HOSTILE) * 1e4, *([pl.format("{}{}", pl.lit(HOSTILE), "store").alias("store")] * (series > 1))
    )
    by = {"by": "store"} if series > 1 else {}
    fit = po.fit(data, MODEL, **by)
    return {
        "fit": fit,
        "total": fit.forecast(6).total(),
        "backtest": po.backtest(data, 6, [MODEL, "trend(1)"], windows=3, **by),
        "impact": po.impact(data, "2017-01", model=MODEL, **by),
        "slope": po.slope(data, **by),
    }


@pytest.fixture(scope="module", params=[1, 4])
def hostile(request):
    return results(request.param)


def test_a_notebook_gets_a_picture_and_a_table(hostile):
    for result in hostile.values():
        shown = result._repr_html_()
        assert "<svg" in shown
        assert "<table" in shown
        assert "<img" not in shown
        assert "<script" not in shown
        assert shown.count("mathjax_ignore") == 2  # the picture and the text, whose dollar signs are money


@pytest.fixture(scope="module")
def browser():
    require(chromium := shutil.which("chromium"), "Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{each}" for each in QUIET.split())]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


MEASURE = """() => {
    const width = document.documentElement.clientWidth;
    const labels = [...document.querySelectorAll("svg text")].map(text => [text, text.getBoundingClientRect()]);
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
    return {
        sideways: document.documentElement.scrollWidth - width,
        intruders: document.querySelectorAll("script, img, link, iframe, [src], [href]").length,
        charts: [...document.querySelectorAll("svg[role=img]")].map(chart => chart.getBoundingClientRect().width),
        smallest: Math.min(...labels.map(([, box]) => box.height)),
        outside: labels.filter(([, box]) => box.left < 0 || box.right > width).map(([text]) => text.textContent),
        clashes: labels.filter(([a, one]) => labels.some(([b, other]) => a !== b && meet(one, other)))
            .map(([text]) => text.textContent),
    };
}"""


@pytest.mark.parametrize(("width", "medium"), [(390, "screen"), (680, "print")])
def test_in_a_browser_it_loads_nothing_fits_the_width_and_keeps_names_as_text(
    hostile, width, medium, browser, tmp_path
):
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    page.emulate_media(media=medium)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    for name, result in hostile.items():
        address = result.report(tmp_path / f"{name}.html").as_uri()
        page.goto(address)
        found = page.evaluate(MEASURE)
        assert (requests.pop(), requests, complaints) == (address, [], [])
        assert (found["sideways"], found["intruders"], found["outside"], found["clashes"]) == (0, 0, [], []), name
        assert min(found["charts"]) > (250 if medium == "screen" else 120)
        assert found["smallest"] >= 12
        assert HOSTILE in page.inner_text("h1")
    page.close()
