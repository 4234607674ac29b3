"""Forecasts written to a file a piece at a time, against those made in memory."""

import os
import signal
import subprocess
import sys
import threading
import time
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from panels import WRITTEN, assert_same, future_of, shops, shuffled, spoiled

import posterity as po
from posterity.cli import main
from posterity.execution import parquet, pieces, streaming
from posterity.panel import sampling
from posterity.runtime import progress

ROLES = {"time": "date", "value": "sales", "by": "shop"}
FLAGS = ["--model", WRITTEN, "--by", "shop", "--value", "sales", "--horizon", "4"]
DATA = shops()
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_ROWS", 400)
    monkeypatch.setattr(pieces, "HEAD_ROWS", 150)
    monkeypatch.setattr(streaming, "_CHUNK_ROWS", 12)


@pytest.fixture
def check(tmp_path):
    """Stream a table from Parquet, and compare with memory. `in_pieces` says whether it may be held whole."""

    def compare(data, model=WRITTEN, in_pieces=True, **options):
        options = ROLES | options
        data.write_parquet(source := tmp_path / "in.parquet", row_group_size=170)
        stream = streaming.open_stream(source, {key: options[key] for key in ROLES}, po.terms.as_model(model))
        assert (len(list(stream.panels)) > 1) == in_pieces
        po.forecast(source, 4, model, output=tmp_path / "out.parquet", **options)
        written = pl.read_parquet(tmp_path / "out.parquet")
        keys = [options["by"]] if isinstance(options["by"], str) else options["by"]
        assert written[keys].unique(maintain_order=True).equals(data[keys].unique(maintain_order=True))
        assert len(written) == 4 * stream.series
        assert_same(written, po.forecast(data, 4, model, **options), check_row_order=False)
        return written

    return compare


@pytest.mark.parametrize("model", [WRITTEN, "auto()"])
def test_pieces_give_the_forecasts_of_the_whole_in_the_order_of_the_input(check, model):
    check(DATA, model, mean=True, above=120, levels=0.5)


def test_ungrouped_rows_give_the_same(check):
    check(shuffled(DATA), in_pieces=False)
    check(pl.concat([DATA[10:], DATA[:10]]), in_pieces=False)


@pytest.mark.parametrize("rows", [30, 97])
def test_series_may_be_longer_than_a_piece(check, monkeypatch, rows):
    monkeypatch.setattr(pieces, "PIECE_ROWS", rows)
    check(shops(4))


def test_keys_of_several_columns_and_any_type(check):
    number = pl.col("shop").str.slice(5).cast(pl.Int16)
    region = pl.when(number % 3 > 0).then((number % 3).cast(pl.String)).cast(pl.Categorical)
    check(DATA.with_columns(region=region, shop=number // 3), by=["region", "shop"])


def test_times_as_text_as_numbers_or_absent(check):
    check(DATA.with_columns(pl.col("date").dt.to_string("%d/%m/%Y")))
    check(DATA.with_columns(date=pl.col("date").dt.year() * 12 + pl.col("date").dt.month()))
    check(DATA.select("shop", "sales"), time=None)
    split = DATA.select("shop", "sales", year=pl.col("date").dt.year(), month=pl.col("date").dt.month())
    check(split, time=None, in_pieces=False)


def test_a_code_for_missing_values_holds_in_every_piece(check):
    coded = DATA.with_columns(sales=pl.when(pl.int_range(pl.len()) % 17 > 0).then("sales").otherwise(-1))
    blank = coded.with_columns(pl.col("sales").replace(-1, None))
    assert_same(check(coded, na=-1), check(blank))


def test_several_value_columns_are_held_whole(tmp_path):
    DATA.write_parquet(source := tmp_path / "in.parquet")
    options = ROLES | {"value": ["sales", "price"]}
    po.forecast(source, 4, "trend(1)", output=tmp_path / "out.parquet", **options)
    expected = po.forecast(DATA, 4, "trend(1)", **options)
    assert_same(pl.read_parquet(tmp_path / "out.parquet"), expected, check_row_order=False)


def test_the_calendar_is_that_of_the_whole_table(check, monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_SERIES", 12)
    is_early = pl.col("shop").rle_id() < 6  # so that the first pieces, by themselves, are quarterly
    written = check(DATA.filter(~is_early | (pl.col("date").dt.month() % 3 == 1)), "trend(1)")
    assert written["date"][1] - written["date"][0] < date(2001, 2, 2) - date(2001, 1, 1)


@pytest.mark.parametrize("origin", [None, "2016-12"])
def test_levels_are_those_of_the_whole_table(check, origin):
    is_rare = (pl.col("shop") == DATA["shop"][-1]) & (pl.col("date").dt.month() == 2)
    is_late = pl.col("date") == date(2017, 6, 1)
    weather = pl.when(is_rare).then(pl.lit("a gale")).when(is_late).then(pl.lit("a thaw")).otherwise("weather")
    data = DATA.with_columns(Weather=weather).drop("weather")
    future = future_of(data if origin is None else data.with_columns(date=date(2016, 12, 1)), 4)
    check(data, "trend(1) + price + weather", future=future, origin=origin)


def test_pieces_in_which_every_series_fails_stop_nothing(check):
    bad = DATA["shop"].unique(maintain_order=True)[:10]
    data = spoiled(DATA, *bad[1:]).with_columns(date=pl.when(pl.int_range(pl.len()) != 7).then("date"))
    with pytest.warns(po.PosterityWarning, match="10 of 24 series failed") as warned:
        written = check(data)
    assert len(warned) == 2  # one from the file, and one from memory
    assert written.filter(pl.col("problem").is_not_null())["shop"].unique(maintain_order=True).equals(bad)
    assert written["median"].is_null().equals(written["problem"].is_not_null(), check_names=False)


def test_a_piece_with_no_times_at_all_stops_nothing(check, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_ROWS", 50)
    data = shops(5)
    with pytest.warns(po.PosterityWarning, match="1 of 5 series failed"):
        check(data.with_columns(date=pl.when(pl.col("shop") != data["shop"][-1]).then("date")))


def test_the_repeated_hour_is_averaged_whatever_a_neighbour_lacks(check, caplog):
    hours = pl.datetime_range(datetime(2023, 10, 26), datetime(2023, 11, 1), "1h", time_zone="CET", eager=True)
    data = pl.DataFrame({"shop": range(6)}).join(hours.dt.replace_time_zone(None).to_frame("date"), how="cross")
    row = pl.int_range(pl.len())
    data = data.sort("shop", "date").with_columns(date=pl.when(row != 3).then("date"), sales=(row * row % 101).sin())
    with pytest.warns(po.PosterityWarning, match="1 of 6 series failed"):
        check(data)
    assert caplog.text.count("was averaged") == 3  # once for each of the three times that `check` reads it


def test_a_column_that_starts_late_could_still_be_the_value(tmp_path):
    DATA.with_columns(sales=pl.when(pl.int_range(pl.len()) > 300).then("sales")).write_parquet(tmp_path / "in.parquet")
    with pytest.raises(po.PosterityError, match="Several columns could be the value"):
        po.forecast(tmp_path / "in.parquet", 4, WRITTEN, by="shop", output=tmp_path / "out.csv")


def test_half_converted_dates_are_put_back_as_in_the_whole(check):
    days = pl.date_range(date(2023, 1, 1), date(2023, 12, 31), eager=True)
    spelled = days.dt.to_string("%d/%m/%Y").zip_with(days.dt.day() > 12, days.dt.to_string("%Y-%d-%m"))
    data = pl.DataFrame({"shop": range(3)}).join(spelled.to_frame("date"), how="cross", maintain_order="left_right")
    data = data.with_columns(sales=pl.int_range(pl.len()).sqrt())
    assert_same(check(data), check(data.with_columns(date=pl.concat([days] * 3))))


def test_nothing_is_written_if_every_series_fails(tmp_path):
    with pytest.raises(po.PosterityError, match="None of the 24"):
        po.forecast(spoiled(DATA, *DATA["shop"].unique()), 4, WRITTEN, output=tmp_path / "out.csv", **ROLES)
    assert not list(tmp_path.iterdir())


def test_tables_and_text_files_stream_out_too(tmp_path):
    DATA.write_csv(source := tmp_path / "in.csv")
    expected = po.forecast(DATA, 4, WRITTEN, **ROLES).drop("problem")
    for data in (source, DATA, DATA.to_pandas(date_as_object=True)):
        assert po.forecast(data, 4, WRITTEN, output=tmp_path / "out.csv", **ROLES) is None
        written = pl.read_csv(tmp_path / "out.csv", try_parse_dates=True)
        assert_same(written.drop("problem"), expected, check_row_order=False)
    with pytest.raises(po.PosterityError, match="it is the input"):
        po.forecast(source, 4, WRITTEN, output=source, **ROLES)


def test_a_damaged_file_is_refused(tmp_path):
    DATA.write_parquet(source := tmp_path / "in.parquet", row_group_size=170)
    whole = source.read_bytes()
    for damaged in (whole[:-100], whole[:20_000] + bytes(9000) + whole[29_000:]):
        source.write_bytes(damaged)
        with pytest.raises(po.PosterityError, match="damaged"):
            po.forecast(source, 4, WRITTEN, output=tmp_path / "out.csv", **ROLES)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("to_file", [False, True])
def test_the_command_counts_failures_once_and_draws_no_bar_into_a_pipe(tmp_path, capsys, monkeypatch, to_file):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    spoiled(DATA, "shop 003", "shop 011").write_parquet(source := tmp_path / "in.parquet")
    output = tmp_path / "out.csv"
    assert (
        main(["forecast", str(source), *FLAGS, *(["--output", str(output)] if to_file else ["--format", "csv"])]) == 0
    )
    printed = capsys.readouterr()
    assert printed.err.count("2 of 24 series failed") == 1
    assert "━" not in printed.err
    assert pl.read_csv(output if to_file else printed.out.encode())["problem"].count() == 8


def test_people_see_a_failed_series_once(tmp_path, capsys):
    spoiled(DATA, "shop 003").write_parquet(source := tmp_path / "in.parquet")
    assert main(["forecast", str(source), *FLAGS]) == 0
    printed = capsys.readouterr().out
    assert (printed.count("shop 003"), printed.count("shop 004")) == (1, 4)


def test_a_terminal_gets_one_bar_for_all_pieces(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr(progress, "_REDRAW", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    DATA.write_parquet(source := tmp_path / "in.parquet")
    po.forecast(source, 4, WRITTEN, output=tmp_path / "out.csv", **ROLES)
    drawn = capsys.readouterr().err
    assert drawn.count(" of 24 series") > 10
    assert "24 of 24 series" in drawn


def large_file(path, series):
    rows = np.arange(series * 100)
    table = pl.DataFrame({"shop": rows // 100, "step": rows % 100, "sales": np.sin(rows * rows % 1009)})
    table.write_parquet(path)
    return [sys.executable, "-m", "posterity", "forecast", str(path), "--by", "shop", "--time", "step"]


@posix
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_ctrl_c_leaves_the_old_output_and_nothing_else(tmp_path, name):
    command = large_file(source := tmp_path / "in.parquet", 20_000)
    (output := tmp_path / name).write_text("before")
    flags = ["--model", "trend(1) + ar(2)", "--horizon", "200", "--output", str(output)]
    with subprocess.Popen(
        [*command, *flags], stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not any(each.stat().st_size for each in tmp_path.glob(".*/*")):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert output.read_text() == "before"
    assert set(tmp_path.iterdir()) == {source, output}


def test_only_a_few_pieces_are_read_ahead_of_the_writer(tmp_path, monkeypatch):
    read, ahead, original = [], [], parquet.Parquet.read

    def counted(*arguments):
        table = original(*arguments)
        read.append((table.width, len(table)))
        return table

    def write(tables, *_, **__):
        planned = len(read)
        for count, _ in enumerate(tables):
            ahead.append(sum(width == 3 for width, _ in read[planned:]) - count)

    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    monkeypatch.setattr(parquet.Parquet, "read", counted)
    monkeypatch.setattr(streaming, "write_table", write)
    shops(80).write_parquet(source := tmp_path / "in.parquet")
    po.forecast(source, 1, "trend(1)", output="unused.csv", **ROLES)
    assert max(rows for _, rows in read) <= pieces.PIECE_ROWS + shops(80)["shop"].unique_counts().max()
    assert len(ahead) > 10
    assert max(ahead) <= 3


def test_one_set_of_threads_serves_all_pieces(check, monkeypatch):
    threads, original = set(), streaming.forecast_rows

    def noted(*arguments):
        threads.add(threading.current_thread())
        return original(*arguments)

    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    monkeypatch.setattr(streaming, "forecast_rows", noted)
    check(DATA)
    assert 1 <= len(threads) <= 2


@pytest.mark.parametrize("is_sorted", [True, False])
def test_the_command_writes_the_coefficients_of_pieces_sorted_by_key(tmp_path, capsys, is_sorted):
    data = spoiled(DATA, "shop 003", "shop 011").sort("shop", maintain_order=True)
    (data if is_sorted else data.reverse()).write_parquet(source := tmp_path / "in.parquet")
    output = tmp_path / "out.parquet"
    assert main(["fit", str(source), *FLAGS[:-2], "--level", "0.5", "--output", str(output)]) == 0
    with pytest.warns(po.PosterityWarning):
        expected = po.fit(data, WRITTEN, **ROLES).coefficients(0.5)
    assert_same(pl.read_parquet(output), expected)
    printed = capsys.readouterr().err
    assert "in pieces" in printed
    assert printed.count("2 of 24 series failed") == 1
    assert f"Wrote {len(expected):,} rows" in printed
