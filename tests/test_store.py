"""Saved fits: what comes back, and what is refused."""

import hashlib
import io
import json
import pickle
import warnings
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from panels import WRITTEN, Decay, assert_same, shops, spoiled

import posterity as po
from posterity.cli import main

ROLES = {"time": "date", "value": "sales", "by": "shop"}
DATA = shops(3)
SAMPLES = Path(__file__).parent / "data"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sales.posterity"


def reloaded(fit, path):
    fit.save(path)
    return po.load(path)


def rewritten(path, change):
    """Change the description in a saved fit, and seal it again as the documented format says."""
    opening, _, description, table = path.read_bytes().split(b"\n", 3)
    body = json.dumps(change(json.loads(description))).encode() + b"\n" + table
    path.write_bytes(opening + f"\nsha256 {hashlib.sha256(body).hexdigest()} bytes {len(body)}\n".encode() + body)


def assert_opens_whole(sample):
    """A model that is written out gives the numbers that it gave. auto() gives a forecast of the same rows."""
    expected = pl.read_csv(sample.with_suffix(".csv"), try_parse_dates=True).drop("problem", strict=False)
    description = json.loads(sample.read_bytes().split(b"\n", 3)[2])
    with warnings.catch_warnings(record=True, action="always") as warned:
        fit = po.load(sample)
    table = fit.forecast(len(expected) // max(len(fit.keys), 1)).table()
    table = table if isinstance(table, pl.DataFrame) else pl.from_pandas(table)
    is_auto, labels = "auto(" in description["model"], expected.columns[: expected.columns.index("median")]
    assert str(fit.model) == description["model"]
    said = ["saved by release" in str(each.message) for each in warned]
    assert said == [True] * (is_auto and description["release"] != po.__version__)
    table = table.cast({name: expected.schema[name] for name in labels})
    if is_auto:
        assert table[labels].equals(expected[labels])
        assert table["median"].is_between(expected["lower_95"], expected["upper_95"]).all()
    else:
        assert_same(table, expected, 1e-6)


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.posterity")), ids=lambda path: path.stem)
def test_a_fit_of_each_version_and_kind_opens_whole(sample):
    assert_opens_whole(sample)


def test_the_fits_that_users_saved_open_whole(public_data):
    samples = sorted((public_data / "saved").glob("*.posterity"))
    assert len(samples) == 8
    for sample in samples:
        assert_opens_whole(sample)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (WRITTEN, {"transform": "log", "exclude": [("2014-03", "2014-09")], "lower": 120}),
        ("trend(1)", {"missing": "zero", "origin": "2017-06", "freq": "monthly", "lower": None}),
        ("trend(1) + noise(ar=1)", {}),
        ("auto()", {}),
    ],
)
def test_a_saved_or_pickled_fit_gives_the_same_answers(model, options, path):
    old = DATA.filter(pl.col("date") < pl.col("date").max().over("shop"))
    new = DATA.join(old, ["shop", "date"], "anti")
    fit = po.fit(old, model, **ROLES, **options)
    for copy in (reloaded(fit, path), pickle.loads(pickle.dumps(fit))):
        assert repr(copy) == repr(fit)
        assert copy.forecast(5).table().equals(fit.forecast(5).table())
        assert np.array_equal(copy.forecast(5).paths(9, seed=1), fit.forecast(5).paths(9, seed=1))
        assert copy.update(new).forecast(5).table().equals(fit.update(new).forecast(5).table())


def test_tables_come_back_as_the_kind_that_was_fitted(path, rng):
    hours = pd.date_range(datetime(2024, 3, 29), periods=90, freq="h", tz="Europe/Paris")
    categories = pd.CategoricalDtype(["shop 002", "shop 000", "shop 001", "unused"], ordered=True)
    fits = [
        po.fit(pd.Series(rng.normal(size=90), hours), 'season("day", harmonics=1)'),
        po.fit(pd.Series(rng.normal(size=20), pd.period_range("2020Q1", periods=20, freq="Q-MAR")), "trend(1)"),
        po.fit(DATA.to_pandas().astype({"shop": categories}), "trend(1)", **ROLES),
        po.fit(DATA.to_pandas().astype({"shop": object}), "trend(1)", **ROLES),
    ]
    for fit in fits:
        pd.testing.assert_frame_equal(reloaded(fit, path).forecast(3).table(), fit.forecast(3).table())
    for fit in (po.fit(DATA.to_arrow(), "trend(1)", **ROLES), po.fit(rng.normal(size=9), "trend(1)")):
        assert reloaded(fit, path).forecast(3).table().equals(fit.forecast(3).table())


def test_a_fit_with_a_term_of_the_users_own_is_not_saved(path):
    with pytest.raises(po.PosterityError, match="a term of your own"):
        po.fit(DATA, Decay(), **ROLES).save(path)
    assert not path.exists()


def test_failed_series_are_kept(path):
    with pytest.warns(po.PosterityWarning):
        fit = po.fit(spoiled(DATA, "shop 001"), "trend(1)", **ROLES)
    assert reloaded(fit, path).problems.equals(fit.problems)


def test_the_file_is_as_documented(path):
    po.fit(DATA, "trend(1) + weather", **ROLES).save(path)
    opening, _, description, table = path.read_bytes().split(b"\n", 3)
    assert opening == b"posterity fit 2"
    assert json.loads(description)["levels"] == {"weather": ["fog", "rain", "sun"]}
    assert pl.read_parquet(io.BytesIO(table)).equals(DATA.drop("price"))
    manual = (Path(__file__).parents[1] / "docs" / "saved-fits.md").read_text(encoding="utf-8")
    assert all(f"`{field}`" in manual for field in json.loads(description))


def test_a_cut_or_altered_file_is_refused(path):
    po.fit(DATA, "trend(1)", **ROLES).save(path)
    whole = path.read_bytes()
    for place in [*range(1, 120), *range(120, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:place])
        with pytest.raises(po.PosterityError, match="cut off"):
            po.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(po.PosterityError, match="newer" if place == len("posterity fit ") else "damaged"):
            po.load(path)
    path.write_bytes(whole + b"\n")
    with pytest.raises(po.PosterityError, match="altered"):
        po.load(path)


def test_other_files_are_refused(path):
    with pytest.raises(po.PosterityError, match="is a saved fit"):
        po.fit(SAMPLES / "version-1-written.posterity")
    with pytest.raises(po.PosterityError, match="No such file"):
        po.load(path)
    for contents, message in [
        (b"", "empty"),
        (pickle.dumps(po.fit(DATA, "trend(1)", **ROLES)), "not a saved fit"),
        (b"posterity fit 3\nanything", "newer release.*version 3.*Upgrade"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(po.PosterityError, match=message):
            po.load(path)


@pytest.mark.parametrize("fields", [{"model": "open('x')"}, {"time": "absent"}, {"calendar": {}}, {"by": 3}])
def test_a_sealed_file_with_a_wrong_description_is_refused(fields, path):
    po.fit(DATA, "trend(1)", **ROLES).save(path)
    rewritten(path, lambda description: description | fields)
    with pytest.raises(po.PosterityError, match="Cannot load"):
        po.load(path)


def test_a_failed_save_changes_nothing(path, monkeypatch):
    DATA.write_parquet(source := path.with_name("sales.parquet"))
    fit = po.fit(source, "trend(1)", **ROLES)
    with pytest.raises(po.PosterityError, match="it is the input"):
        fit.save(source)
    path.write_text("before")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(po.PosterityError, match="No space"):
        fit.save(path)
    assert path.read_text() == "before"
    assert set(path.parent.iterdir()) == {path, source}


def test_the_command_saves_a_fit_and_forecasts_from_it(path, capsys):
    DATA.write_csv(source := path.with_name("sales.csv"))
    flags = ["--model", WRITTEN, "--by", "shop", "--value", "sales"]
    assert main(["fit", str(source), *flags, "--save", str(path)]) == 0
    capsys.readouterr()
    assert main(["forecast", str(source), *flags, "--format", "csv"]) == 0
    expected = capsys.readouterr().out
    assert main(["forecast", str(path), "--format", "csv"]) == 0
    assert capsys.readouterr().out == expected
    assert main(["forecast", str(path), "--model", "trend(2)"]) == 2
    assert "saved fit" in capsys.readouterr().err
    assert main(["forecast", str(path), "--output", str(path), "--format", "csv"]) == 2
    po.fit(DATA.to_pandas(), WRITTEN, **ROLES).save(path)
    assert main(["forecast", str(path), "--format", "json", "--total"]) == 0
    assert [row["problem"] for row in json.loads(capsys.readouterr().out)] == [None] * 3
