"""Score auto() on the test parts of 11 public sets, beside the best peer on each.

Run: python benchmarks/accuracy.py DATA_FOLDER [--peers peer-scores.csv] [--sets M3-monthly ...]
"""

import argparse
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from sets import QUANTILES, Set, mean_change, public_sets, scores

import posterity as po


def as_table(data: Set) -> pl.DataFrame:
    """The training parts as one long table, with made-up dates of their frequency."""
    lengths = np.array([len(values) for values in data.train])
    steps = np.concatenate([np.arange(length) for length in lengths])
    table = pl.DataFrame({"series": np.repeat(np.arange(len(lengths)), lengths), "time": steps})
    if data.frequency:
        times = pl.datetime_range(datetime(1950, 1, 1), datetime(2030, 1, 1), data.frequency, eager=True)
        table = table.with_columns(time=times.gather(steps))
    return table.with_columns(value=pl.Series(np.concatenate(data.train), nan_to_null=True))


def score(data: Set) -> dict[str, float]:
    fit = po.fit(as_table(data), time="time", value="value", by="series", missing="gap")
    # A series that ends in a gap is forecast from its last value, so that its test part lies further ahead.
    skipped = np.array([np.isnan(values[::-1]).argmin() for values in data.train])
    quantiles = fit.forecast(data.horizon + int(skipped.max())).quantile(QUANTILES)
    quantiles = np.take_along_axis(quantiles, skipped[:, None, None] + np.arange(data.horizon)[:, None], axis=1)
    scales = np.array([mean_change(values, data.lag) for values in data.train])
    return {name: float(each.mean()) for name, each in scores(quantiles, data.test, scales).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds panels/")
    parser.add_argument("--peers", type=Path, help="a table of set, peer, MASE, SQL and MSIS")
    parser.add_argument("--sets", nargs="+", help="score only these")
    options = parser.parse_args()
    chosen = [each for each in public_sets(options.data) if not options.sets or each.name in options.sets]
    table = pl.DataFrame([{"set": each.name, **score(each)} for each in chosen])
    summary = [pl.col("cover80", "cover95").mean()]
    if options.peers:
        best = pl.read_csv(options.peers).group_by("set").agg(pl.col("MASE", "SQL", "MSIS").min().name.suffix(" peer"))
        ratios = {f"{name} ratio": pl.col(name) / pl.col(f"{name} peer") for name in ("MASE", "SQL", "MSIS")}
        table = table.join(best, on="set", maintain_order="left").with_columns(**ratios)
        summary.append(pl.col(*ratios).log().mean().exp())
    table = pl.concat([table, table.select(*summary, set=pl.lit("all"))], how="diagonal")
    style = {"tbl_hide_column_data_types": True, "tbl_hide_dataframe_shape": True, "tbl_width_chars": 200}
    with pl.Config(tbl_formatting="MARKDOWN", float_precision=3, tbl_rows=-1, tbl_cols=-1, **style):
        print(table)


if __name__ == "__main__":
    main()
