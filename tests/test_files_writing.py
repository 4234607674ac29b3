import csv
import io
import json
import os
from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from posterity.errors import PosterityError
from posterity.io import table_text, whole_file, write_table

TABLE = pl.DataFrame({"shop": ["a,b", 'é "c"\n'], "day": [date(2024, 1, 31)] * 2, "n": [0.1 + 0.2, 1e-300]})
READERS = {
    "csv": pl.read_csv,
    "tsv": lambda path: pl.read_csv(path, separator="\t"),
    "json": pl.read_json,
    "jsonl": pl.read_ndjson,
    "parquet": pl.read_parquet,
}


@pytest.mark.parametrize("suffix", READERS)
def test_frames_come_back_exactly(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    write_table(iter([TABLE.clear(), TABLE, TABLE.clear(), TABLE]), path)
    back = READERS[suffix](path).with_columns(pl.col("day").cast(pl.String).str.to_date())
    assert_frame_equal(back, pl.concat([TABLE, TABLE]), check_exact=True)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("fault", [KeyboardInterrupt, PosterityError])
def test_an_interrupted_write_changes_nothing(tmp_path, suffix, fault):
    def frames():
        yield TABLE
        raise fault

    path = tmp_path / f"out.{suffix}"
    path.write_text("before")
    with pytest.raises(fault):
        write_table(frames(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "before")


@pytest.mark.parametrize("suffix", READERS)
def test_a_full_disk_stops_the_work_and_changes_nothing(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    frames = (pl.DataFrame({"n": np.random.default_rng(seed).random(50_000)}) for seed in range(1000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(PosterityError, match=r"too large.*Nothing was changed"):
            write_table(frames, tmp_path / f"out.{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert next(frames, None) is not None
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_never_over_the_input(tmp_path, link):
    source = target = tmp_path / "in.csv"
    source.write_text("before")
    if link:
        link(source, target := tmp_path / "alias.csv")
    with pytest.raises(PosterityError, match="it is the input"):
        write_table([TABLE], target, source=[None, tmp_path / "gone.csv", str(source)])
    assert source.read_text() == "before"


@pytest.mark.parametrize(("name", "cause"), [("out.ods", "end its name in"), ("no/out.csv", "does not exist")])
def test_refusals_come_before_the_work(tmp_path, name, cause):
    with pytest.raises(PosterityError, match=cause):
        write_table((pytest.fail("computed") for _ in range(1)), tmp_path / name)


def test_a_replaced_file_keeps_its_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.png", tmp_path / "link.png"
    real.touch(mode=0o600)
    link.symlink_to(real)
    with whole_file(link) as draft:
        assert draft.suffix == ".png"
        draft.write_text("after")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "after", 0o600)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_formulas_stay_text(dtype):
    names = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    table = pl.DataFrame({"=key": pl.Series([*names, "-5", "a=b"], dtype=dtype), "n": -1.5})
    rows = list(csv.reader(io.StringIO(table_text(table, "csv"))))
    assert rows == [["'=key", "n"], *[[f"'{name}", "-1.5"] for name in names], ["-5", "-1.5"], ["a=b", "-1.5"]]
    assert json.loads(table_text(table, "json"))[0] == {"=key": "=1+1", "n": -1.5}


def test_json_is_strict_and_times_are_iso():
    local = pl.Series("local", [datetime(2024, 7, 1, 9), datetime(2024, 1, 1, 9, 0, 0, 500_000)])
    table = local.to_frame().with_columns(zoned=local.dt.replace_time_zone("Europe/Berlin"), n=float("nan"))
    assert json.loads(table_text(table, "json")) == [
        {"local": "2024-07-01T09:00:00", "zoned": "2024-07-01T09:00:00+02:00", "n": None},
        {"local": "2024-01-01T09:00:00.500", "zoned": "2024-01-01T09:00:00.500+01:00", "n": None},
    ]
    assert json.loads(table_text(table.clear(), "json")) == []


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs /dev/fd")
def test_a_stream_that_leads_to_a_file_is_added_to(tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    with log.open("a") as stream:
        write_table([pl.DataFrame({"y": [1]})], f"/dev/fd/{stream.fileno()}", format="csv")
    assert log.read_text() == "earlier\ny\n1\n"
