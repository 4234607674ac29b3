"""The formula terms and weights= against statsmodels, and compare against fits. Prints Markdown rows.

python benchmarks/inference.py

statsmodels is timed on a sample, scaled, and credited with two cores.
"""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from timing import HEADER, duration, report, seconds

import posterity as po

SERIES, ROWS, HORIZON, SAMPLED = 10_000, 100, 12, 20
CASES = [  # our model, statsmodels' formula, and the weights
    ("trend(1) + price", "t + price", None),
    ("trend(1) + log(price) + sqrt(temp)", "t + np.log(price) + np.sqrt(temp)", None),
    ("trend(1) + category(offer)", "t + C(offer)", None),
    ("category(offer) * price", "C(offer) * price", None),
    ("spline(temp, knots=3)", "cr(temp, df=4, constraints='center')", None),
    ("trend(1) + price", "t + price", "n"),
    ("spline(temp)", "cr(temp, df=4, constraints='center')", None),  # the peer does less: its knots are fixed
]
COMPARED = [
    ["trend(1)", "trend(2)"],
    ["ar(1)", "ar(2)", "ar(12)"],
    ["trend(1) + season(24)", "log(y) ~ trend(1) + season(24)"],
    ["trend(1)", "trend(1) + changepoint()"],
    ["trend(1)", "trend(1) + noise(ar=1)"],
    ["price", "spline(price)"],
]


def shops(count: int, rows: int, horizon: int) -> pd.DataFrame:
    rng, size = np.random.default_rng(0), count * (rows + horizon)
    t = np.tile(np.arange(1, rows + horizon + 1), count)
    table = pd.DataFrame({"id": np.arange(count).repeat(rows + horizon), "t": t, "price": rng.uniform(1, 5, size)})
    table = table.assign(temp=rng.gamma(4, 4, size), offer=rng.integers(0, 4, size), n=rng.integers(1, 50, size) * 1.0)
    return table.assign(y=np.where(t <= rows, 20 + 0.1 * t - table.price + rng.normal(size=size), np.nan))


def peer(table: pd.DataFrame, formula: str, weights: str | None) -> pd.DataFrame:
    tables = []
    for _, rows in table.groupby("id"):
        past, future = rows[:ROWS], rows[ROWS:]
        fit = smf.wls(f"y ~ {formula}", past, weights=past[weights] if weights else 1.0).fit()
        tables.append(fit.get_prediction(future, weights=future[weights] if weights else 1.0).summary_frame())
    return pd.concat(tables)


def against_statsmodels(panel, model, formula, weights):
    options, name = {"time": "t", "value": "y", "weights": weights}, f"`{model}`{' with weights' * bool(weights)}"
    one, sample = panel[panel.id == 0], panel[panel.id < SAMPLED]
    theirs = seconds(lambda: peer(sample, formula, weights), 1) / SAMPLED
    many = seconds(lambda: po.forecast(panel, HORIZON, model, by="id", **options), 1)
    report(f"{name}, {SERIES:,} series", many, "statsmodels", theirs * SERIES / 2)
    report(
        f"{name}, one series", seconds(lambda: po.forecast(one, HORIZON, model, **options), 3), "statsmodels", theirs
    )


def against_fits(table, models):
    roles = {"time": "t", "value": "y"}
    fits = seconds(lambda: [po.fit(table, model.split("~")[-1], **roles) for model in models], 3)
    compared = seconds(lambda: po.compare(table, models, **roles).table(), 3)
    print(f"| {', '.join(f'`{model}`' for model in models)} | {duration(compared)} | {compared / fits:.1f} |")


if __name__ == "__main__":
    print(HEADER)
    panel = shops(SERIES, ROWS, HORIZON)
    for case in CASES:
        against_statsmodels(panel, *case)
    print("\n| compare, on 100,000 values | Time | Fits a model |\n|---|---|---|")
    long = shops(1, 100_000, 0)
    for models in COMPARED:
        against_fits(long, models)
