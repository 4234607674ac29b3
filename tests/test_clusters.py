"""Dask and Spark, on the real engines, against one machine. Everything listens on loopback only."""

import os
import shutil
import socket
import sys
import time
import warnings
from datetime import datetime
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest
from conftest import require
from panels import WRITTEN, assert_same, future_of, payments, shops, shuffled, spoiled

import posterity as po
from posterity.models.written.estimate import WrittenEstimator
from posterity.panel.sharing import SampleSize

ROLES = {"time": "date", "value": "sales", "by": "shop"}
DATA = shuffled(spoiled(shops(), "shop 005"))
FUTURE = future_of(DATA, 4)
COVARIATES = "trend(1) + ar(1) + price + weather"


def on_one_machine(data, model, **options):
    with warnings.catch_warnings(action="ignore", category=po.PosterityWarning):
        return po.forecast(data, 4, model, **options)


def meters():
    """Hourly series that end just before the clocks go forward, under keys of two types."""
    hours = pl.datetime_range(datetime(2024, 3, 24), datetime(2024, 3, 31), "1h", time_zone="Europe/Paris", eager=True)
    keys = pl.DataFrame({"site.id": pl.Series([7, 7, None], dtype=pl.Int16), "kind": ["gas", "heat", "gas"]})
    table = keys.join(hours.to_frame("time"), how="cross")
    return table.with_columns(load=np.random.default_rng(0).normal(size=len(table)))


@pytest.fixture(scope="module")
def client():
    require(find_spec("distributed"), "Dask")
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def on_dask(client):
    import dask.dataframe as dd

    return lambda table, partitions=5: dd.from_pandas(table, npartitions=partitions, sort=False)


def assert_dask_gives(lazy, expected, by):
    import dask.dataframe as dd

    assert isinstance(lazy, dd.DataFrame)
    actual = lazy.compute()
    assert list(map(str, actual.dtypes)) == list(map(str, lazy.dtypes))
    actual = actual.sort_values(by, kind="stable") if by else actual
    assert_same(pl.from_pandas(actual), pl.from_pandas(expected), check_dtypes=not by or "site.id" not in by)
    return actual


@pytest.mark.parametrize("model", [WRITTEN, "auto()"])
def test_dask_gives_the_numbers_of_one_machine(on_dask, model):
    data = DATA.to_pandas()
    lazy = po.forecast(on_dask(data), 4, model, mean=True, **ROLES)
    actual = assert_dask_gives(lazy, on_one_machine(data, model, mean=True, **ROLES), ["shop"])
    assert lazy.npartitions == 5
    assert set(actual.dropna(subset="problem")["shop"]) == {"shop 005"}


def test_dask_takes_a_future_from_here_or_from_the_cluster(on_dask):
    data, future = DATA.to_pandas(), FUTURE.to_pandas()
    expected = on_one_machine(data, COVARIATES, future=future, **ROLES)
    for given in (future, on_dask(future, 2)):
        assert_dask_gives(po.forecast(on_dask(data), 4, COVARIATES, future=given, **ROLES), expected, ["shop"])


def test_dask_keeps_zones_and_the_types_of_keys(on_dask):
    data, by = meters().to_pandas().astype({"site.id": "Int16", "kind": "category"}), ["site.id", "kind"]
    model = 'season("day", harmonics=2)'
    lazy = po.forecast(on_dask(data, 8), 4, model, by=by)  # more partitions than series, so some are empty
    actual = assert_dask_gives(lazy, on_one_machine(data, model, by=by), by)
    assert actual.dtypes.iloc[:3].equals(data.dtypes.iloc[:3])


def test_dask_reads_dates_from_text_and_from_an_index(on_dask):
    data = DATA.with_columns(pl.col("date").dt.to_string("%d/%m/%Y")).to_pandas()
    lazy = po.forecast(on_dask(data), 4, WRITTEN, **ROLES)
    assert_dask_gives(lazy, on_one_machine(data, WRITTEN, **ROLES), ["shop"])
    series = shops(1).to_pandas().set_index("date")["sales"]
    assert_dask_gives(po.forecast(on_dask(series), 4, WRITTEN), on_one_machine(series, WRITTEN), [])


def test_what_a_cluster_cannot_do_is_refused_at_once(on_dask):
    data = on_dask(DATA.to_pandas())
    with pytest.raises(po.PosterityError, match="rows have no order"):
        po.forecast(data[["shop", "sales"]], 4, WRITTEN, by="shop")
    with pytest.raises(po.PosterityError, match="too coarse"):
        po.forecast(data, 4, 'season("day")', **ROLES)
    with pytest.raises(po.PosterityError, match="write the result with Dask"):
        po.forecast(data, 4, WRITTEN, output="unused.csv", **ROLES)
    with pytest.raises(po.PosterityError, match=r"Only forecast\(\)"):
        po.fit(data, WRITTEN, **ROLES)


def test_dask_finishes_when_a_worker_is_killed(client, on_dask, tmp_path):
    import psutil

    def held(partition):
        """The first worker to finish a partition says who it is, and waits there to be killed."""
        if len(partition) and not (tmp_path / "killed").exists():
            (tmp_path / f"{os.getpid()}.pid").touch()
            while not (tmp_path / "killed").exists():
                time.sleep(0.02)
        return partition

    data, workers = DATA.to_pandas(), set(client.run(os.getpid).values())
    lazy = po.forecast(on_dask(data, 8), 4, WRITTEN, **ROLES)
    running = client.compute(lazy.map_partitions(held, meta=lazy._meta))
    while not (waiting := list(tmp_path.glob("*.pid"))) and not running.done():
        time.sleep(0.02)
    assert int(waiting[0].stem) in workers
    psutil.Process(int(waiting[0].stem)).kill()
    (tmp_path / "killed").touch()
    actual = running.result(timeout=120).sort_values("shop", kind="stable")
    assert_same(pl.from_pandas(actual), pl.from_pandas(on_one_machine(data, WRITTEN, **ROLES)))


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """A session whose driver also serves Spark Connect."""
    require(find_spec("pyspark") and shutil.which("java"), "Spark or Java")
    from pyspark.sql import SparkSession

    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.adaptive.enabled": "false",  # or it would merge such small partitions into one
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100",
        "spark.sql.session.timeZone": "Europe/Paris",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
            yield session


def assert_spark_gives(lazy, expected):
    from pyspark.sql import DataFrame

    assert isinstance(lazy, DataFrame)
    actual = pl.from_arrow(lazy.toArrow())
    zoned = pl.selectors.datetime(time_zone="*").dt.convert_time_zone("Europe/Paris")
    assert_same(actual.with_columns(zoned), expected, check_row_order=False)


@pytest.mark.parametrize("model", [WRITTEN, "auto()"])
def test_spark_gives_the_numbers_of_one_machine(spark, model):
    lazy = po.forecast(spark.createDataFrame(DATA.to_arrow()).repartition(3), 4, model, **ROLES)
    assert_spark_gives(lazy, on_one_machine(DATA, model, **ROLES))


def test_spark_learns_from_the_sample_of_one_machine(spark, monkeypatch):
    seen = []

    def learn(_, sample):
        seen.append((sample.keys.rows(), sample.groups.tolist(), sample.counts.tolist()))
        return {}

    monkeypatch.setattr(WrittenEstimator, "sample_size", lambda *_: SampleSize(4, 300, 2, 3, 1000))
    monkeypatch.setattr(WrittenEstimator, "learn", learn)
    data = DATA.with_columns(region=pl.when(pl.col("price") > 5).then(pl.col("shop").str.tail(1) < "4"))
    options = {**ROLES, "share": "region", "missing": "zero"}
    lazy = po.forecast(spark.createDataFrame(data.to_arrow()).repartition(3), 4, "trend(1)", **options)
    assert_spark_gives(lazy, on_one_machine(data, "trend(1)", **options))
    assert seen[0] == seen[1]


def test_spark_takes_a_future_from_here_or_from_the_cluster(spark):
    data, expected = spark.createDataFrame(DATA.to_arrow()), on_one_machine(DATA, COVARIATES, future=FUTURE, **ROLES)
    for given in (FUTURE, spark.createDataFrame(FUTURE.to_arrow())):
        assert_spark_gives(po.forecast(data, 4, COVARIATES, future=given, **ROLES), expected)


def test_spark_connect_gives_the_numbers_of_one_machine(spark):
    require(find_spec("grpc"), "Spark Connect")
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession(f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}")
    try:
        data, future = (session.createDataFrame(table.to_arrow()) for table in (DATA, FUTURE))
        lazy = po.forecast(data, 4, COVARIATES, future=future, **ROLES)
        assert_spark_gives(lazy, on_one_machine(DATA, COVARIATES, future=FUTURE, **ROLES))
    finally:
        session.client.close()


def test_spark_follows_the_zone_of_its_session_and_keeps_the_types_of_keys(spark):
    by, model = ["site.id", "kind"], 'season("day", harmonics=2)'
    lazy = po.forecast(spark.createDataFrame(meters().to_arrow()), 4, model, by=by)
    assert_spark_gives(lazy, on_one_machine(meters(), model, by=by))


ZONED = payments().with_columns(pl.col("at").dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris"))
LOGS = [
    (shuffled(ZONED), "trend(1) + price", {"by": "shop", "value": "amount", "freq": "W", "aggregate": "sum"}),
    (payments()[:1500].with_columns(pl.col("at").cast(pl.String)), "trend(1)", {"freq": "D", "aggregate": "count"}),
]
PRICES = pl.DataFrame({"at": pl.date_range(datetime(2024, 3, 25), datetime(2024, 5, 5), eager=True), "price": 2.0})


@pytest.mark.parametrize(("log", "model", "options"), LOGS)
def test_dask_combines_rows(on_dask, log, model, options):
    options = options | {"future": PRICES if "price" in model else None}
    lazy = po.forecast(on_dask(log.to_pandas()), "4", model, **options)
    assert_dask_gives(lazy, on_one_machine(log.to_pandas(), model, **options), options.get("by"))


def test_spark_combines_rows(spark):
    log, model, options = LOGS[0]
    lazy = po.forecast(spark.createDataFrame(log.to_arrow()).repartition(3), 4, model, future=PRICES, **options)
    assert_spark_gives(lazy, on_one_machine(log, model, future=PRICES, **options))
