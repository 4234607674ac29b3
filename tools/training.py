"""What auto()'s priors are fitted on: training parts of the public sets, other public series, and simulations."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.sets import public_sets
from posterity.models.auto.seasons import Season, Shape, found_shape

PERIODS = {
    "plain": {},
    "yearly": {},
    "quarterly": {"year": 4},
    "monthly": {"year": 12},
    "weekly": {"year": 365.25 / 7},
    "daily": {"week": 7, "year": 365.25},
    "hourly": {"day": 24, "week": 168},
}
FAR = 4  # some forecasts are made this many times as far as their source's horizon


class Source(NamedTuple):
    name: str
    share: float  # of its family's loss
    horizon: int
    lag: int
    series: list[np.ndarray]


def sources(data: Path) -> dict[str, list[Source]]:
    """Each family's sources. No test part of a public set is among them."""
    train = {each.name: each.train for each in public_sets(data)}
    rng = np.random.default_rng(0)

    def public(name, share, horizon, lag):
        return Source(name, share, horizon, lag, train[name])

    def simulated(family, share, horizon, lag, lengths, count=1500):
        sizes = np.exp(rng.uniform(*np.log(lengths), count)).astype(int) + FAR * horizon
        return Source("simulated", share, horizon, lag, [simulate(rng, n, PERIODS[family].values()) for n in sizes])

    def column(file, name, **options):
        return pd.to_numeric(pd.read_csv(data / file, **options)[name], errors="coerce").to_numpy(float)

    def wide(file):
        return list(pd.read_csv(data / file, index_col=0).to_numpy(float).T)

    walkers = pd.read_csv(data / "panels/melbourne_pedestrian_hourly.csv")
    walkers["hour"] = pd.to_datetime(walkers["local_date"]) + pd.to_timedelta(walkers["local_hour"], unit="h")
    people = list(walkers.pivot_table("count", "hour", "sensor").asfreq("h").to_numpy().T)
    people += [column("panels/bike_sharing_hourly.csv", "users"), *wide("files/prophet_pedestrians_multivariate.csv")]
    load = wide("panels/gefcom2012_load_hourly.csv")
    load += means([column("panels/vic_electricity_halfhourly.csv", "Demand")], 2)
    weather = wide("panels/gefcom2012_temperature_hourly.csv")[::3]
    weather += [column("panels/bike_sharing_hourly.csv", name) for name in ("temp", "hum", "windspeed")]
    prices = [column("files/fred_DGS10_daily.csv", "DGS10")]
    visits = [column("files/prophet_pedestrians_covid.csv", "y")]
    views = pd.read_csv(data / "files/prophet_wp_log_peyton_manning.csv", index_col=0, parse_dates=True)
    visits.append(np.exp(views["y"].asfreq("D").to_numpy()))
    gdp = pd.read_csv(data / "files/worldbank_gdp_wide.csv", skiprows=4).iloc[:, 4:].to_numpy(float)
    aggregates = [column("files/fred_POPTHM.csv", "POPTHM"), column("files/prophet_retail_sales.csv", "y")]
    aggregates += [column("files/prophet_air_passengers.csv", "y"), *means(prices, 21)]
    # A few of M4's hourly series lack an hour of each day, and are not forecast with a period of 24.
    day = Shape("hourly", (Season("day", 24, "day"),))
    daily_cycles = [values for values in train["M4-hourly"] if found_shape(values, day) == day]
    months = train["M3-monthly"] + train["M1-monthly"]
    years = train["M3-yearly"] + train["M1-yearly"]
    return {
        "plain": [
            public("M3-other", 0.25, 8, 1),
            Source("years", 0.15, 6, 1, years),
            Source("weeks", 0.1, 13, 1, pieces(rng, train["M4-weekly"] + prices * 50, (25, 300), 600)),
            Source("short", 0.1, 6, 1, pieces(rng, months + train["hospital"], (9, 20), 1500)),
            simulated("plain", 0.4, 12, 1, (3, 400), 3000),
        ],
        "yearly": [
            public("M3-yearly", 0.5, 6, 1),
            public("M1-yearly", 0.17, 6, 1),
            Source("GDP", 0.08, 6, 1, pieces(rng, list(gdp), (20, 60), 400)),
            Source("sums", 0.1, 6, 1, means(train["M3-quarterly"], 4) + means(months, 12)),
            simulated("yearly", 0.15, 6, 1, (3, 300)),
        ],
        "quarterly": [
            public("M3-quarterly", 0.42, 8, 4),
            public("M1-quarterly", 0.15, 8, 4),
            Source("sums", 0.23, 8, 4, means(months, 3)),
            simulated("quarterly", 0.2, 8, 4, (8, 160)),
        ],
        "monthly": [
            public("M3-monthly", 0.42, 18, 12),
            public("M1-monthly", 0.2, 18, 12),
            public("hospital", 0.15, 12, 12),
            Source("aggregates", 0.04, 18, 12, pieces(rng, aggregates, (100, 380), 200)),
            simulated("monthly", 0.19, 24, 12, (18, 300)),
        ],
        "weekly": [
            public("M4-weekly", 0.6, 13, 1),
            Source("sums", 0.15, 26, 1, means(train["NN5"], 7) + means(load + people + weather, 168) * 3),
            simulated("weekly", 0.25, 26, 1, (70, 400)),
        ],
        "daily": [
            public("NN5", 0.33, 56, 7),
            Source("load", 0.12, 56, 7, pieces(rng, means(load + weather, 24), (100, 1300), 300)),
            Source("people", 0.14, 28, 7, pieces(rng, means(people, 24) + visits * 2, (50, 1200), 300)),
            Source("prices", 0.08, 28, 7, pieces(rng, prices * 50 + train["M4-weekly"], (50, 1200), 300)),
            simulated("daily", 0.33, 21, 7, (20, 1300), 1500),
        ],
        "hourly": [
            Source("M4-hourly", 0.57, 48, 24, daily_cycles),
            Source("load", 0.11, 48, 24, pieces(rng, load + weather, (300, 1100), 400)),
            Source("people", 0.14, 48, 24, pieces(rng, people, (200, 1100), 400)),
            Source("prices", 0.03, 48, 24, pieces(rng, prices * 100 + train["M4-weekly"], (200, 1100), 300)),
            simulated("hourly", 0.15, 48, 24, (60, 1000), 600),
        ],
    }


def means(series, size):
    """Each series as the means of runs of `size` steps."""
    return [values[len(values) % size :].reshape(-1, size).mean(axis=1) for values in series]


def pieces(rng, series, lengths, count):
    """Random stretches with few gaps."""
    found = []
    while len(found) < count:
        values, length = series[rng.integers(len(series))], rng.integers(*lengths)
        if length <= len(values):
            piece = values[rng.integers(len(values) - length + 1) :][:length]
            if np.isnan(piece).mean() < 0.06:
                found.append(piece)
    return found


def simulate(rng, length, periods):
    """A series of the textbook kinds: a trend, seasons and noise, added, multiplied or counted."""

    def size(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high)))

    def autoregression(*coefficients):
        return lfilter([1], [1, *-np.array(coefficients)], rng.normal(size=length + 100))[100:]

    t, modulus = np.arange(length), 1 - size(0.03, 0.4)
    noises = [
        autoregression(0),
        autoregression(rng.uniform(-0.3, 0.95)),
        autoregression(2 * modulus * np.cos(rng.uniform(0.1, 1.1)), -(modulus**2)),
        autoregression(1),
        autoregression(0) + size(0.05, 1) * autoregression(1),
        autoregression(0) * size(0.1, 1) + np.cumsum(autoregression(1 - size(0.005, 0.7))) * size(0.03, 0.5),
    ]
    y = noises[rng.choice(6, p=[0.24, 0.21, 0.12, 0.17, 0.17, 0.09])]
    y = y / (size(1, 100) if rng.random() < 0.15 else 1)  # some series are nearly exact
    if rng.random() < 0.5:
        y = y + rng.choice([-1, 1], p=[0.3, 0.7]) * size(1, 200) * t / max(length, 30)
    for period in periods if rng.random() < 0.8 else ():
        if rng.random() < 0.85:
            harmonics = np.arange(1, rng.choice([1, 2, 4, 12]) + 1)
            harmonics = harmonics[harmonics <= period / 2]
            walks = rng.normal(size=(length, len(harmonics), 2)) * size(0.03, 0.25) * (rng.random() < 0.4)
            weights = (rng.normal(size=walks.shape[1:]) + walks.cumsum(axis=0) / period**0.5) @ [1, 1j]
            waves = (weights * np.exp(2j * np.pi * np.outer(t, harmonics) / period)).real
            y = y + size(0.5, 15) * waves @ harmonics ** -rng.uniform(0, 1.5)
    y = y - y.mean()
    kind = rng.choice(["added", "signed", "multiplied", "counted"], p=[0.45, 0.15, 0.28, 0.12])
    if kind in ("added", "signed"):
        return y - (y.min() - np.ptp(y) * size(0.3, 10)) * (kind == "added")
    factor = np.exp(y * min(size(0.02, 0.2), size(1, 3) / np.ptp(y)))
    return factor if kind == "multiplied" else rng.poisson(size(0.2, 40) * factor).astype(float)
