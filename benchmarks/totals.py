"""Forecasts that add up, against forecasting each node alone and against hierarchicalforecast's MinT on AutoETS.

Run: python benchmarks/totals.py DATA_FOLDER accuracy [--no-peer]    the peer takes several minutes
     python benchmarks/totals.py DATA_FOLDER speed
     python benchmarks/totals.py DATA_FOLDER scale
"""

import argparse
import resource
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from timing import seconds

import posterity as po

LEVELS = (0.2, 0.4, 0.6, 0.8, 0.95)
DECILES = [*(f"lower_{n}" for n in (80, 60, 40, 20)), "median", *(f"upper_{n}" for n in (20, 40, 60, 80))]
PEER_SAMPLE = 24  # nodes, on which AutoETS is timed


class Task(NamedTuple):
    keys: list[str]
    freq: str
    season: int
    horizon: int
    backs: tuple[int, ...]  # the steps from each cutoff to the end of the data


TASKS = {
    "trips": Task(["State", "Region", "Purpose"], "1q", 4, 8, (24, 16, 8)),
    "prescriptions": Task(["Concession", "Type", "ATC1", "ATC2"], "1mo", 12, 12, (36, 24, 12)),
    "walmart_items": Task(["dept_id", "item_id", "state_id", "store_id"], "1d", 7, 28, (147, 84, 28)),
}


def ours(data: pl.DataFrame, task: Task) -> pl.DataFrame:
    return po.forecast(data, task.horizon, by=task.keys, totals="all", missing="zero", levels=LEVELS)


def with_sums(data: pl.DataFrame, task: Task) -> pl.DataFrame:
    """The history of every node of totals="all", with its name in `unique_id`."""
    keys = po.fit(data, "trend(0)", by=task.keys, totals="all", missing="zero").keys
    kept = keys.select(pl.all().is_not_null()).unique().rows()
    groupings = [[key for key, is_kept in zip(task.keys, row, strict=True) if is_kept] for row in kept]
    return named(pl.concat([data.group_by(*by, "time").agg(pl.sum("y")) for by in groupings], how="diagonal"), task)


def named(table: pl.DataFrame, task: Task) -> pl.DataFrame:
    return table.with_columns(unique_id=pl.concat_str(pl.col(task.keys).fill_null("*"), separator="/"))


def base_forecasts(nodes: pl.DataFrame, task: Task) -> tuple[pl.DataFrame, pl.DataFrame]:
    """AutoETS's forecasts and fitted values, on one core."""
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    peer = StatsForecast([AutoETS(season_length=task.season)], task.freq)
    table = nodes.select("unique_id", ds="time", y="y").sort("unique_id", "ds")
    return peer.forecast(
        task.horizon, table, level=[round(100 * each) for each in LEVELS], fitted=True
    ), peer.forecast_fitted_values()


def reconciled(nodes: pl.DataFrame, task: Task, base: pl.DataFrame, fitted: pl.DataFrame, methods: list[str]) -> dict:
    """The table of each kind of MinT, with our names for its columns."""
    from hierarchicalforecast.core import HierarchicalReconciliation
    from hierarchicalforecast.methods import MinTrace

    keys = nodes.select("unique_id", *task.keys).unique()
    is_bottom = pl.all_horizontal(pl.col(task.keys).is_not_null())
    keys, bottom = keys.sort(is_bottom, "unique_id"), keys.filter(is_bottom).sort("unique_id")
    own, parts = keys[task.keys].to_numpy()[:, None], bottom[task.keys].to_numpy()
    summing = ((own == parts) | np.equal(own, None)).all(axis=2).astype(float)
    summing = keys[["unique_id"]].hstack(pl.DataFrame(summing, bottom["unique_id"].to_list(), orient="row"))
    levels = keys.group_by(pl.col(task.keys).is_null(), maintain_order=True).agg("unique_id")["unique_id"]
    tags = {str(place): names.to_numpy() for place, names in enumerate(levels)}
    tables = {}
    for method in methods:
        table = HierarchicalReconciliation([MinTrace(method)]).reconcile(
            Y_hat_df=base.to_pandas(),
            Y_df=fitted[["unique_id", "ds", "y", "AutoETS"]].to_pandas(),
            S_df=summing.to_pandas(),
            tags=tags,
            level=[round(100 * each) for each in LEVELS],
        )
        name = f"AutoETS/MinTrace_method-{method}"
        columns = {name: "median"} | {
            f"{name}-{short}-{n}": f"{side}_{n}"
            for short, side in (("lo", "lower"), ("hi", "upper"))
            for n in (20, 40, 60, 80, 95)
        }
        table = pl.from_pandas(table[["unique_id", "ds", *columns]]).rename(columns | {"ds": "time"})
        # Sales are never negative, and it would be unfair to count bounds that are.
        tables[f"MinT {method}"] = table.with_columns(pl.col(columns.values()).clip(0))
    return tables


def peers(nodes: pl.DataFrame, task: Task) -> dict[str, pl.DataFrame]:
    return reconciled(nodes, task, *base_forecasts(nodes, task), ["ols", "wls_struct", "wls_var", "mint_shrink"])


def scored(table: pl.DataFrame, nodes: pl.DataFrame, history: pl.DataFrame, task: Task) -> list[float]:
    """The quantile loss over all nodes; the shares of all totals, and of the grand total, in their 95% intervals."""
    scales = history.sort("time").group_by("unique_id").agg(scale=pl.col("y").diff(task.season).abs().mean())
    table = table.select("unique_id", pl.col("time").cast(nodes["time"].dtype), *DECILES, "lower_95", "upper_95")
    table = table.join(nodes, ["unique_id", "time"]).join(scales.filter(pl.col("scale") > 0), "unique_id")
    errors = table[["y"]].to_numpy() - table[DECILES].to_numpy()
    loss = 2 * (errors * (np.arange(1, 10) / 10 - (errors < 0))).mean(axis=1) / table["scale"].to_numpy()
    held, is_summed = pl.col("y").is_between("lower_95", "upper_95"), pl.col(task.keys).is_null()
    shares = [held.filter(pl.any_horizontal(is_summed)).mean(), held.filter(pl.all_horizontal(is_summed)).mean()]
    return [loss.mean(), *(table.select(share).item() for share in shares)]


def accuracy(name: str, data: pl.DataFrame, task: Task, with_peer: bool) -> None:
    nodes, times, scores = with_sums(data, task), data["time"].unique().sort(), {}
    for back in task.backs:
        history, past = (each.filter(pl.col("time") < times[-back]) for each in (nodes, data))
        alone = po.forecast(
            history["unique_id", "time", "y"], task.horizon, by="unique_id", missing="zero", levels=LEVELS
        )
        tables = {"totals=": named(ours(past, task), task), "each node alone": alone}
        for method, table in (tables | (peers(history, task) if with_peer else {})).items():
            scores.setdefault(method, []).append(scored(table, nodes, history, task))
    print(f"{name}, {nodes['unique_id'].n_unique()} nodes: loss, ours over it, totals held, grand total held")
    for method, rows in scores.items():
        loss, held, top = np.mean(rows, axis=0)
        print(f"  {method:18} {loss:.4f} {np.mean(scores['totals='], axis=0)[0] / loss:.3f} {held:.1%} {top:.1%}")


def speed(name: str, data: pl.DataFrame, task: Task) -> None:
    """The peer is charged only for AutoETS, timed on a sample and credited with both cores."""
    nodes = with_sums(data, task)
    names = nodes["unique_id"].unique().sort()
    sample = nodes.filter(pl.col("unique_id").is_in(names.sample(PEER_SAMPLE, seed=0).implode()))
    base_forecasts(sample.filter(unique_id=sample["unique_id"][0]), task)
    start = time.perf_counter()
    base_forecasts(sample, task)
    theirs, mine = (time.perf_counter() - start) * len(names) / PEER_SAMPLE / 2, seconds(lambda: ours(data, task))
    print(f"{name}: {mine:.3f} s against {theirs:.1f} s, {theirs / mine:.0f} times as fast")


def scale(items: int = 4_979, stores: int = 20, months: int = 36) -> None:
    """About 100,000 series under 5,000 totals."""
    rng, count = np.random.default_rng(0), items * stores
    values = rng.lognormal(4, 1, (count, 1)) * np.exp(rng.normal(0, 0.1, (count, months)) + rng.normal(0, 0.05, months))
    series, month = np.divmod(np.arange(count * months), months)
    times = pl.date_range(pl.date(2020, 1, 1), pl.date(2030, 1, 1), "1mo", eager=True)[month]
    data = pl.DataFrame({"item": series // stores, "store": series % stores, "time": times, "y": values.ravel()})
    start = time.perf_counter()
    table = po.forecast(data, 12, by=["item", "store"], totals="all", mean=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(table) // 12:,} nodes in {time.perf_counter() - start:.1f} s, with a peak of {peak:.2f} GiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds field/")
    parser.add_argument("part", choices=["accuracy", "speed", "scale"])
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.part == "scale":
        scale()
        return
    for name, task in TASKS.items():
        data = pl.read_parquet(options.data / "field" / f"{name}.parquet", columns=[*task.keys, "time", "y"])
        if options.part == "speed":
            speed(name, data, task)
        else:
            accuracy(name, data, task, not options.no_peer)


if __name__ == "__main__":
    main()
