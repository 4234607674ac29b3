"""The command, as a user runs it."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import posterity as po
from posterity.cli import main

CO2 = str(Path(__file__).parents[1] / "examples" / "co2.csv")
LINE = ["--model", "trend(1)"]


@pytest.fixture
def run(capsys):
    def command(*arguments, status=0):
        assert main([str(each) for each in arguments]) == status
        return capsys.readouterr()

    return command


def test_the_population_forecast_is_printed(run, public_data):
    printed = run("forecast", public_data / "files" / "fred_POPTHM.csv", *LINE, "--horizon", 2)
    assert printed.out.splitlines()[-1].split()[:2] == ["2025-01-01", "343670.706"]
    assert printed.out.split()[-2:] == ["338194.765", "349146.647"]
    assert "POPTHM" in printed.err


def test_csv_json_and_files_hold_the_numbers_of_the_library(run, tmp_path):
    options = {"transform": "log", "exclude": [("1990-03", "1991-06")], "origin": "2000-12"}
    expected = po.forecast(CO2, 3, "trend(1)", levels=[0.5, 0.9], mean=True, above=365, **options)
    flags = ["--transform", "log", "--exclude", "1990-03..1991-06", "--origin", "2000-12", "--mean", "--above", 365]
    command = ["forecast", CO2, *LINE, "--horizon", 3, "--level", 0.5, "--level", 0.9, *flags]
    assert_frame_equal(
        pl.read_csv(io.StringIO(run(*command, "--format", "csv").out), try_parse_dates=True), expected, check_exact=True
    )
    rows = json.loads(run(*command, "--format", "json").out)
    assert [row["upper_90"] for row in rows] == expected["upper_90"].to_list()
    assert rows[0]["date"] == "2001-01-01"
    assert run(*command, "--output", tmp_path / "out.parquet").out == ""
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), expected)


@pytest.mark.parametrize(
    ("arguments", "rows", "column"),
    [
        (["forecast"], 12, "median"),
        (["forecast", *LINE, "--total"], 1, "median"),
        (["forecast", *LINE, "--total", "quarter"], 4, "upper_95"),
        (["fit", *LINE], 2, "p_positive"),
        (["backtest", *LINE, "--horizon", 3], 2, "coverage_95"),
        (["backtest", *LINE, "--horizon", 3, "--windows", 2, "--show", "forecasts"], 6, "cutoff"),
        (["impact", *LINE, "--start", "2001-01"], 1, "p_positive"),
        (["impact", *LINE, "--start", "2001-01", "--show", "steps"], 12, "expected"),
        (["read"], 526, "co2"),
    ],
)
def test_standard_output_holds_just_the_result(run, arguments, rows, column):
    result = json.loads(run(arguments[0], CO2, *arguments[1:], "--format", "json").out)
    assert len(result) == rows
    assert column in result[0]
    assert column in run(arguments[0], CO2, *arguments[1:]).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["forecast", "absent.csv"], "absent.csv"),
        (["forecast", CO2, "--horizon", "soon"], "soon"),
        (["forecast", CO2, "--horizon", 0], "horizon"),
        (["forecast", CO2, *LINE, "--level", 95], "0.95"),
        (["forecast", CO2, *LINE, "--output", CO2], "input"),
        (["fit", CO2, "--model", "trnd(1)"], "trend"),
        (["fit", CO2, "--colour"], "--colour"),
        (["impact", CO2], "--start"),
    ],
)
def test_a_refusal_exits_2_and_prints_no_result(run, arguments, cause):
    printed = run(*arguments, status=2)
    assert printed.out == ""
    assert cause in printed.err


def test_standard_input_is_read():
    command = [sys.executable, "-m", "posterity", "read", "-", "--format", "csv"]
    done = subprocess.run(
        command, input="day;n\n02.01.2024;1,5\n13.01.2024;2\n", capture_output=True, text=True, check=True
    )
    assert done.stdout == "day,n\n2024-01-02,1.5\n2024-01-13,2.0\n"


def test_a_pipe_gets_utf_8_whatever_the_system_prefers():
    command = [sys.executable, "-m", "posterity", "read", "-", "--format", "csv"]
    table = "day,売上\n2024-01-02,1\n".encode()
    done = subprocess.run(command, input=table, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stdout.splitlines()) == (0, table.splitlines())


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_that_cannot_be_delivered_has_a_status_and_no_traceback():
    reader, closed = os.pipe()
    os.close(reader)
    for sink, status in ((closed, 141), (os.open("/dev/full", os.O_WRONLY), 2)):
        done = subprocess.run([sys.executable, "-m", "posterity", "read", CO2], stdout=sink, stderr=subprocess.PIPE)
        os.close(sink)
        assert (done.returncode, b"Traceback" in done.stderr, b"Exception" in done.stderr) == (status, False, False)


def test_help_imports_nothing_numerical():
    code = "import sys; from posterity.cli import main; main(['forecast', '--help']); print('numpy' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "--horizon" in printed
    assert printed.split()[-1] == "False"


def test_a_slope_gives_the_chance_of_passing_a_threshold(run):
    (row,) = json.loads(run("slope", CO2, "--start", 1995, "--above", 1.7, "--format", "json").out)
    assert row["probability"] == pytest.approx(po.slope(CO2, start=1995).probability(above=1.7))


def test_the_fit_of_a_panel_answers_above_its_table(run, tmp_path):
    rows = [(shop, t, (t >= at) * 9 + t % 3 / 10) for shop, at in (("a", 12), ("b", 20)) for t in range(1, 31)]
    pl.DataFrame(rows, ["shop", "t", "y"], orient="row").write_csv(tmp_path / "shops.csv")
    printed = run("fit", tmp_path / "shops.csv", "--by", "shop", "--model", 'changepoint("level")').out
    assert printed.index("For shop=b: The level most probably changed at 20") < printed.index("changepoint.step")


@pytest.mark.parametrize(
    ("last", "said"), [(range(240, 0, -10), "--lower none"), ([100, 101] * 20 + [150], "discounted")]
)
@pytest.mark.parametrize("flags", [[], ["--total"], ["--output", "out.csv"]])
def test_a_floor_that_binds_and_a_discounted_end_are_said(run, tmp_path, monkeypatch, last, said, flags):
    monkeypatch.chdir(tmp_path)
    rows = (f"{2000 + row // 12}-{row % 12 + 1:02}-01,{value + 0.25}" for row, value in enumerate(last))
    Path("y.csv").write_text("\n".join(["date,y", *rows]))
    assert run("forecast", "y.csv", *flags).err.count(said) == 1
