"""auto() against Chronos-2 on the field tasks: load, prices, traffic, metrics and sales.

python benchmarks/field.py FOLDER [TASK_OR_KIND ...]           accuracy, beside the peer's stored scores
python benchmarks/field.py FOLDER --speed [TASK_OR_KIND ...]   both timed on each task's last window, on an idle machine

FOLDER holds tasks.csv, a long Parquet table for each task, and peer-scores.csv. --train moves the windows to before
each task's first cutoff, which is where every choice is to be made. --speed needs the extra `chronos`.
"""

import argparse
import logging
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sets import QUANTILES, scores
from timing import seconds

import posterity as po

PEER_SERIES = 100  # at most, that the peer is timed on; its time is scaled to them all


def windows(task, table, train=False):
    """The past and the future at each cutoff, of the series that have three values and a whole horizon."""
    times = np.sort(table["time"].unique())
    first = times.searchsorted(np.datetime64(task.first_cutoff))
    first -= train * (task.step * (task.windows - 1) + task.horizon)
    for cutoff in range(first, first + task.step * task.windows, task.step):
        if cutoff >= 5:
            past, future = (
                table[table["time"].between(*times[ends])]
                for ends in ([0, cutoff], [cutoff + 1, cutoff + task.horizon])
            )
            enough = (past.groupby("id")["y"].count() >= 3) & (future.groupby("id").size() == task.horizon).reindex(
                past["id"].unique(), fill_value=False
            )
            yield (rows[rows["id"].isin(enough.index[enough])] for rows in (past, future))


def ours(task, past, future):
    """With the covariates named, and nothing else said."""
    known = ["id", "time", *task.covariates.split()]
    model = " + ".join(["auto()", *known[2:]])
    fit = po.fit(past[[*known, "y"]], model, time="time", value="y", by="id", origin=past["time"].max())
    return fit.forecast(task.horizon, future[known] if task.covariates else None).quantile(QUANTILES)


def score(task, table, train=False):
    """Means over the steps of every series, and then over the windows."""
    rows = []
    for past, future in windows(task, table, train):
        scales = past.groupby("id")["y"].diff(task.lag).abs().groupby(past["id"]).mean().to_numpy()
        actual = future["y"].to_numpy().reshape(-1, task.horizon)
        steps = np.isfinite(actual).sum(axis=1) * (scales > 0)
        if steps.any():
            found = scores(ours(task, past, future)[steps > 0], actual[steps > 0], scales[steps > 0])
            rows.append({name: np.average(each, weights=steps[steps > 0]) for name, each in found.items()})
    return pd.DataFrame(rows).mean()


def speed(task, table, pipeline):
    """The peer reads the last 2,048 values, or 4,096 of data finer than hours, and takes series in batches of 100."""
    *_, (past, future) = map(tuple, windows(task, table))
    names, ids = task.covariates.split(), past["id"].unique()
    some = ids[:PEER_SERIES]
    start = time.perf_counter()
    inputs = [
        {
            "target": (rows := past[past["id"] == each].tail(4096 if task.lag > 24 else 2048))["y"].to_numpy("f4"),
            "past_covariates": {name: rows[name].to_numpy("f4") for name in names},
            "future_covariates": {name: future.loc[future["id"] == each, name].to_numpy("f4") for name in names},
        }
        for each in some
    ]
    pipeline.predict_quantiles(inputs, task.horizon, list(QUANTILES), batch_size=100, cross_learning=True)
    theirs = (time.perf_counter() - start) * len(ids) / len(some)
    own = seconds(lambda: ours(task, past, future), 3)
    return pd.Series({"seconds": own, "peer's": theirs, "speed ratio": theirs / own})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore", po.PosterityWarning)
    logging.disable(logging.WARNING)
    tasks = pd.read_csv(options.folder / "tasks.csv", keep_default_na=False, index_col="task")
    if options.names:
        tasks = tasks[tasks.index.isin(options.names) | tasks["kind"].isin(options.names)]
    if options.speed:
        from chronos import Chronos2Pipeline

        pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
        pipeline.predict_quantiles([np.arange(100, dtype="f4")], 10)
    rows = {}
    for task in tasks.itertuples():
        table = pd.read_parquet(options.folder / f"{task.Index}.parquet")
        rows[task.Index] = speed(task, table, pipeline) if options.speed else score(task, table, options.train)
    found = pd.DataFrame(rows).T
    if not (options.speed or options.train):
        peer = pd.read_csv(options.folder / "peer-scores.csv").query("peer == 'Chronos-2'").set_index("task")
        found = found.assign(**{f"{name} ratio": found[name] / peer[name] for name in ("SQL", "MSIS")})
    print(found.round(3).to_string())
    logs = np.log(found.filter(regex="SQL|MSIS|ratio"))
    means = pd.concat([logs.groupby(tasks["kind"]).mean(), logs.mean().to_frame("all").T])
    print("\nGeometric means", np.exp(means).round(3).to_string(), sep="\n")
    if not options.speed:
        print(
            "\nWithout the counts",
            found[tasks["kind"] != "counts"].filter(like="cover").mean().round(3).to_string(),
            sep="\n",
        )


if __name__ == "__main__":
    main()
