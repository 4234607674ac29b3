"""Every public call, on a small input and on two large ones. Run it on an idle machine.

python benchmarks/corners.py [WORD]    # only the rows whose name holds the word
"""

import contextlib
import io
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from timing import duration, seconds

import posterity as po
from posterity.cli import main as command

WRITTEN = "trend(1) + season(7) + ar(2)"
SIZES = {"1 series of 400": (1, 400), "1 of 50,000": (1, 50_000), "500 of 400": (500, 400)}


class Case:
    """Daily series with a week, a price and some weather, and the ways to call on them."""

    def __init__(self, count, length, folder):
        rng, t = np.random.default_rng(1), np.arange(length)
        price = rng.normal(5, 1, (count, length))
        level = 200 + rng.normal(0, 0.1, price.shape).cumsum(axis=1)
        self.days = np.datetime64("2024-12-31") - t[::-1]
        self.table = pl.DataFrame(
            {
                "id": pl.Series([f"item {i}" for i in range(count)]).gather(np.arange(count).repeat(length)),
                "day": np.tile(self.days, count),
                "y": (level + 5 * np.sin(t * 2 * np.pi / 7) - 2 * price + rng.normal(size=price.shape)).ravel(),
                "price": price.ravel(),
                "weather": rng.choice(["fog", "rain", "sun"], count * length),
            }
        )
        self.options = {"time": "day", "value": "y"} | ({"by": "id"} if count > 1 else {})
        self.folder = folder
        self.gapped = self.table.filter(rng.random(count * length) > 0.05)
        self.shuffled = self.table.sample(fraction=1, shuffle=True, seed=0)
        hours = (pl.col("day").cast(pl.Int64) * 3_600_000).cast(pl.Datetime("ms", "UTC"))
        self.zoned = self.table.with_columns(hours.dt.convert_time_zone("Europe/Paris"))
        self.pandas, self.arrow = self.table.to_pandas(), self.table.to_arrow()
        self.table.write_csv(folder / "in.csv")
        self.table.write_parquet(folder / "in.parquet")
        self.fit = cache(lambda model: po.fit(self.table, model, **self.options))
        self.older = cache(
            lambda model: po.fit(self.table.filter(pl.col("day") < self.days[-1]), model, **self.options)
        )
        self.newest = self.table.filter(pl.col("day") == self.days[-1])

    def forecast(self, model=WRITTEN, data=None, **options):
        data = self.table if data is None else data
        return po.forecast(data, 14, model, **self.options, **options)

    def term(self, model):
        """A forecast from 14 days before the end, so that the covariates are known."""
        return self.forecast(model, origin=self.days[-15])

    def command(self, name, *arguments):
        flags = [word for option, choice in self.options.items() for word in (f"--{option}", choice)]
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            assert command([name, str(self.folder / "in.csv"), *flags, *arguments]) == 0


TERMS = [
    *("trend(3)", 'season("year")', "ar(7)", "price + lag(price, 2) + weather", 'holidays("US")'),
    *("trend(1) + noise(ar=1)", "trend(1) + noise(ar=2)", "trend(1) + changepoint()", "cycle()"),
    *("ridge(price + weather + season(7))", "auto()", "auto() + price", 'auto() + holidays("US")'),
]
INPUTS = {
    "polars": lambda case, model: case.forecast(model),
    "pandas": lambda case, model: case.forecast(model, case.pandas),
    "pyarrow": lambda case, model: case.forecast(model, case.arrow),
    "a CSV file": lambda case, model: case.forecast(model, case.folder / "in.csv"),
    "a Parquet file": lambda case, model: case.forecast(model, case.folder / "in.parquet"),
    "shuffled rows": lambda case, model: case.forecast(model, case.shuffled),
    "5% gaps": lambda case, model: case.forecast(model, case.gapped),
    "zoned hours": lambda case, model: case.forecast(model, case.zoned),
    "the log": lambda case, model: case.forecast(model, transform="log"),
}
CALLS = {
    "fit": lambda case, model: po.fit(case.table, model, **case.options),
    "repr": lambda case, model: repr(case.fit(model)),
    "coefficients": lambda case, model: case.fit(model).coefficients(),
    "fitted": lambda case, model: case.fit(model).fitted(),
    "components": lambda case, model: case.fit(model).components(),
    "diagnostics": lambda case, model: case.fit(model).diagnostics(),
    "forecast table": lambda case, model: case.fit(model).forecast(14).table(),
    "mean": lambda case, model: case.fit(model).forecast(14).mean(),
    "1,000 paths": lambda case, model: case.fit(model).forecast(14).paths(1000),
    "total": lambda case, model: case.fit(model).forecast(14).total().table(),
    "update by a day": lambda case, model: case.older(model).update(case.newest),
    "save": lambda case, model: case.fit(model).save(case.folder / "saved.fit"),
    "save and load": lambda case, model: case.fit(model).save(path := case.folder / "saved.fit") or po.load(path),
    "fan chart": lambda case, model: case.fit(model).forecast(14).plot().savefig(case.folder / "fan.png"),
    "fit chart": lambda case, model: case.fit(model).plot().savefig(case.folder / "fit.png"),
    "report": lambda case, model: case.fit(model).report(case.folder / "report.html"),
    "backtest": lambda case, model: po.backtest(case.table, 14, model, **case.options).scores(),
    "impact": lambda case, model: po.impact(case.table, case.days[-14], model=model, **case.options).table(),
}
OTHERS = {
    "slope": lambda case: po.slope(case.table, **case.options).table(),
    "`posterity read`": lambda case: case.command("read", "--format", "csv"),
    "`posterity fit`": lambda case: case.command("fit", "--model", WRITTEN),
    "`posterity forecast`": lambda case: case.command("forecast"),
    "`posterity backtest`": lambda case: case.command("backtest", "--horizon", "14", "--model", WRITTEN),
    "`posterity slope`": lambda case: case.command("slope"),
    "`posterity impact`": lambda case: case.command("impact", "--start", str(case.days[-14]), "--model", WRITTEN),
}


def table(title, rows, cases, models=((),)):
    rows = {name: work for name, work in rows.items() if "".join(sys.argv[1:]) in name}
    if rows:
        print(f"\n| {title} | {' | '.join(SIZES)} |\n|---{'|---' * len(SIZES)}|")
    for name, work in rows.items():
        cells = [
            " / ".join(duration(seconds(lambda w=work, c=case, m=model: w(c, *m), 1)) for model in models)
            for case in cases
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    with contextlib.ExitStack() as folders:
        cases = [Case(*size, Path(folders.enter_context(tempfile.TemporaryDirectory()))) for size in SIZES.values()]
        both = ((WRITTEN,), ("auto()",))
        table("Forecast by", {f"`{model}`": lambda case, model=model: case.term(model) for model in TERMS}, cases)
        table("Forecast from (written / auto)", INPUTS, cases, both)
        table("Call (written / auto)", CALLS, cases, both)
        table("Others", OTHERS, cases)


if __name__ == "__main__":
    main()
