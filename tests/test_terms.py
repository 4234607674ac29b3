"""Model text and the columns of terms."""

import contextlib
import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import posterity as po
from posterity import terms
from posterity.terms import as_model


@pytest.mark.parametrize(
    "text",
    [
        "1",
        "0 + trend(2)",
        'trend(1, knots=["2020-03", 17]) + season(12) + season("year", harmonics=3) + season(52.18)',
        "ar(2) + ar([12, 24]) + noise(ar=2)",
        'price + column("unit price") + lag(price, 2) + lag(column("class"), [1, 7]) + poly(x, 10)',
        'holidays("DE", subdivision="BY", before=1, after=2) + event(["2020-01-01"], name="sale") + step("2021-06")',
        'cycle() + changepoint("level") + ridge(a + b + season(7))',
        'auto(period=[24, "week"]) + promo',
        "auto(period=1)",
    ],
)
def test_text_reads_back(text):
    assert str(as_model(text)) == text


def test_objects_and_text_are_one_model():
    built = 0 + terms.trend(2) + terms.sinusoid(12) + "price" + terms.step(datetime.date(2020, 3, 1))
    assert built == as_model('0 + trend(2) + season(12, harmonics=1) + price + step("2020-03-01")')
    assert "price" + terms.ar(np.int64(2)) == as_model("1 + price\n + ar([1, 2])")
    assert as_model("season(year) + holidays(US) + season(365.25 / 7)") == as_model(
        f'season("year") + holidays("US") + season({365.25 / 7})'
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "sum of terms"),
        ("0", "no terms"),
        ("trnd(1)", "Did you mean trend"),
        ("y ~ x", "value="),
        ("a / b", "not a term"),
        ("trend(1) - 1", "0 \\+"),
        ("trend(-1)", "degree"),
        ("trend(1, 2, 3)", "takes degree, knots"),
        ("season(0.5)", "period"),
        ("season(12, harmonics=10**9)", "Cannot read"),
        ("ar(1000000000)", "order of ar"),
        ("step(2020/12/11)", "in quotes"),
        ("step(01.03.2020)", "in quotes"),
        ("holidays('Atlantis')", "ISO code"),
        ("trend(1) + trend(2)", "2 times"),
        ("__import__('os').getcwd()", "not a term"),
        ("x + " * 9000 + "x", "limit"),
        ("(" * 5000 + "x" + ")" * 5000, "sum of terms"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_text_names_the_cause(text, cause):
    with pytest.raises(po.PosterityError, match=cause):
        as_model(text)


def test_a_long_sum_parses():
    assert len(as_model(f"ridge({' + '.join(f'x{i}' for i in range(1500))})").covariates) == 1500


ATOMS = st.sampled_from(
    ["0", "1", "-2", "12", "1e999", "2.5", "2j", "None", "True", "x", "'year'", "'US'", "b'a'", "..."]
)
NAMES = st.sampled_from([name for name in terms.__all__ if name.islower()])
OPTIONS = st.sampled_from(["", "harmonics=", "knots=", "period=", "ar=", "name=", "before=", "*", "**"])
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.builds(lambda name, a, option, b: f"{name}({a}, {option}{b})", NAMES, inner, OPTIONS, inner),
        st.builds(lambda name, a: f"{name}({a})", NAMES, inner),
        st.builds(lambda a, sign, b: f"{a} {sign} {b}", inner, st.sampled_from("+/"), inner),
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]"),
    ),
    max_leaves=6,
)


@settings(max_examples=600)
@given(st.one_of(EXPRESSIONS, st.text(max_size=20)))
@example("\0")
@example("column('\ud800')")
def test_any_text_is_a_model_that_reads_back_or_a_refusal(text):
    with contextlib.suppress(po.PosterityError):
        model = as_model(text)
        try:
            assert as_model(str(model)) == model
        except po.PosterityError as refusal:
            pytest.fail(f"{model} does not read back: {refusal}")


def names(model, data):
    return po.fit(data, model).coefficients()["term"].to_list()


def test_columns_follow_the_model(rng):
    data = pl.DataFrame(
        {"y": rng.normal(size=60), "price": rng.normal(size=60), "weather": ["sun", "rain", "fog"] * 20}
    )
    assert names("ar(1) + trend(2) + sinusoid(12) + lag(price, 2) + poly(price, 2) + weather", data) == [
        *("intercept", "ar1", "t", "t^2", "season(12).cos1", "season(12).sin1"),
        *("price.lag2", "price", "price^2", "weather[rain]", "weather[sun]"),
    ]
    assert names("0 + weather + price", data) == ["weather[fog]", "weather[rain]", "weather[sun]", "price"]


def test_vanishing_sines_and_repeated_harmonics_are_left_out(rng):
    y = rng.normal(size=400)
    assert len(names("season(12, harmonics=6)", y)) == len(names("season(12, harmonics=30)", y)) == 12
    assert len(names("season(24)", y)) == 24
    assert len(names("season(25)", y)) == 21
    both = names("season(24, harmonics=2) + season(168, harmonics=8)", y)
    assert len(both) == 1 + 4 + 14
    assert "season(168).cos7" not in both


def test_design_holds_the_columns(rng):
    y, t = rng.normal(size=30), np.arange(1, 31)
    design = po.fit(y, "trend(1, knots=[10]) + sinusoid(7.5) + ar([2]) + step(20) + event([3, 5])").design()
    angle = 2 * np.pi * t / 7.5
    expected = [t, t**0, t, np.maximum(t - 10, 0), np.cos(angle), np.sin(angle), np.r_[np.nan, np.nan, y[:-2]]]
    np.testing.assert_allclose(design.to_numpy().T, [*expected, t >= 20, np.isin(t, [3, 5])], atol=1e-14)


def test_too_many_columns_are_refused(rng):
    with pytest.raises(po.PosterityError, match="limit"):
        po.fit(rng.normal(size=100), "ar(900) + season(5000, harmonics=1000)")


def test_dates_need_no_quotes():
    bare = as_model("step(2020-03) + event([2021-11-26, 2022-Q1]) + column('2020-11')")
    assert bare == as_model("step('2020-03') + event(['2021-11-26', '2022-Q1']) + column('2020-11')")


def test_lags_count_toward_the_limits():
    with pytest.raises(po.PosterityError, match="from 1 to 1,000"):
        as_model("ar(1999)")
    with pytest.raises(po.PosterityError, match="over 100,000,000 numbers"):
        po.fit(np.zeros(1_000_000), "ar(101)")
