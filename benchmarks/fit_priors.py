"""Fit auto()'s priors, by gradient descent on the quantile loss of forecasts from cuts of the training series.

Run: python benchmarks/fit_priors.py DATA_FOLDER [FAMILY ...]
It needs PyTorch, and rewrites those families in priors.json.
With --validate nothing is written: the last horizon of each training series is held out, and scored.
"""

import argparse
import json
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from differentiable import LEVELS, Batch, forecast, quantiles, whitening
from scipy.stats import qmc
from sets import mean_change
from training import FAR, PERIODS, Source, sources

import posterity.auto
from posterity.auto.cleaning import shocks
from posterity.auto.history import History
from posterity.auto.seasons import CYCLES
from posterity.auto.weighing import traits_of

PRIORS = Path(posterity.auto.__file__).with_name("priors.json")
SCORES = torch.tensor([0.22, 0.5, 0.28])  # the shares of MASE, SQL and MSIS in the loss


class Plan(NamedTuple):
    candidates: int
    layers: list[tuple[str, int]]  # each one's season, and its harmonics
    slowness: float  # of the first guess at the slopes
    reach: int  # steps of the forecast that a fit works out beforehand
    window: int
    longest: int  # of a training history
    steps: int
    batch: int
    restraint: float  # the pull towards the first guess, which keeps one era's luck from being learned


PLANS = {
    "plain": Plan(32, [], 1, 12, 3000, 300, 1200, 40, 0.0003),
    "yearly": Plan(32, [], 1, 6, 3000, 150, 800, 40, 0.001),
    "quarterly": Plan(32, [("year", 10)], 1, 8, 3000, 160, 1000, 40, 0.001),
    "monthly": Plan(32, [("year", 10)], 3, 18, 3000, 300, 1800, 40, 0.0003),
    "weekly": Plan(24, [("year", 26)], 20, 13, 1500, 420, 900, 24, 0.0001),
    "daily": Plan(24, [("week", 6), ("week", 6), ("year", 20)], 200, 28, 2200, 900, 1100, 16, 0.0001),
    "hourly": Plan(24, [("day", 12), ("day", 8), ("week", 60)], 500, 48, 1344, 760, 1400, 20, 0.00003),
}
FREE = {"falloff", "hurry", "log_prior", "leaning", "widening", "tails"}  # all else is fitted as its log
SLOW = {"leaning": 3, "widening": 10, "tails": 3, "temper": 3, "saturation": 3, "decisiveness": 3, "disagreement": 3}


class Cut(NamedTuple):
    history: np.ndarray  # with gaps and shocks filled in
    counted: np.ndarray
    jumps: np.ndarray
    shocked: bool
    actual: np.ndarray  # (FAR * horizon,), NaN where unknown
    scale: float


def first_guess(name: str) -> dict[str, torch.Tensor]:
    """Candidates spread evenly over wide ranges. A layer's numbers are named like "0.size"."""
    plan, periods = PLANS[name], PERIODS[name]
    cube = iter(qmc.Sobol(40, seed=1).random(64)[: plan.candidates].T)
    fast, ones = name in ("daily", "hourly"), np.ones(plan.candidates)

    def between(low, high):
        return low * (high / low) ** next(cube)

    lasting = 0.02 + 0.96 * next(cube)  # the share of a shock that stays
    guess = {
        "level": lasting**2 / (between(1, 1000) if fast else 1),
        "noise": 0.37 * (1 - lasting),
        "slope": lasting**2 / plan.slowness * between(0.003, 2),
        "slope_rate": between(0.01 if fast else 0.03, 0.6),
        "drift": between(0.01, 1) / (3 * plan.slowness),
        "memory": (1 - lasting) * between(0.1, 30 if fast else 5),
        "memory_rate": between(0.02 if fast else 0.1, 2),
        "swing": between(0.01, 30 if fast else 3),
        "swing_rate": between(0.05, 0.7),
        "swing_angle": between(0.09, 0.9),
    }
    for i, (role, _) in enumerate(plan.layers):
        fleeting = i > 0 and plan.layers[i - 1][0] == role
        guess[f"{i}.size"] = between(0.03, 1000 if (name, i) == ("hourly", 0) else 50 if i == 0 else 5)
        guess[f"{i}.rate"] = (between(0.1, 1) if fleeting else between(0.003, 0.1)) / periods[role]
        guess[f"{i}.falloff"], guess[f"{i}.hurry"] = 2 * next(cube) + fast, 0 * ones
        guess[f"{i}.knee"] = (4.5 if periods[role] == 168 else 0.37) * ones
    guess |= {
        "log_prior": np.zeros((3, plan.candidates)),
        "leaning": [[0, 0, 0], [0, 0, 0], [0, 0, 0], [0, 0, -4]],
        "span_rates": np.array([0.0025, 0.05, 0.2]) / (2.7 if fast else 1),
        "temper": [0.5, 0.25, 0.08],
        "saturation": [90, 20, 20],
        "wildness": [1e-9, 1.2, 2],
        "decisiveness": 1.2,
        "blend": [1, 1, 0.22],
        "disagreement": 1,
        "widening": np.zeros((2, 6)),
        "tails": [1.7, 0, 0, 0, 0, 0],
    }
    tensors = {key: torch.tensor(value, dtype=torch.float64) for key, value in guess.items()}
    return {key: value if key.split(".")[-1] in FREE else value.log() for key, value in tensors.items()}


def record(raw: dict[str, torch.Tensor], plan: Plan) -> dict:
    """The family's record, from the numbers as they are fitted."""
    layers = [{"role": role, "harmonics": harmonics} for role, harmonics in plan.layers]
    family = {"window": plan.window, "reach": plan.reach, "layers": layers}
    for key, value in raw.items():
        *layer, name = key.split(".")
        (layers[int(layer[0])] if layer else family)[name] = value if name in FREE else value.exp()
    return family | {"blend": family["blend"] / family["blend"].sum()}


def confine(raw: dict[str, torch.Tensor]) -> None:
    """Keep the filter well conditioned."""
    for key, value in raw.items():
        value.data.clamp_(*((-14, 2) if key.endswith("rate") else (-21, 11)))
    raw["swing_rate"].data.clamp_(min=-3.5)
    raw["swing_angle"].data.clamp_(-5, math.log(3.1))


def cut(values: np.ndarray, back: int, source: Source, name: str) -> Cut | None:
    """The forecast from `back` steps before the end of `values`, unless there is too little to make or score it."""
    end, periods = len(values) - back, tuple(PERIODS[name].values())
    y, actual = values[: max(end, 0)][-PLANS[name].longest :].copy(), np.full(FAR * source.horizon, np.nan)
    fewest = max(3 if source.name == "simulated" else 7, CYCLES * min(periods, default=0), source.lag + 2)
    if len(y) < fewest or np.isnan(y).mean() > 0.3 or np.isnan(values[end:][: source.horizon]).all():
        return None
    actual[: min(back, len(actual))] = values[end:][: len(actual)]
    wild, jumps = (each[0] for each in shocks(y[None], np.array([len(y)]), periods))
    known, t = ~np.isnan(y) & ~wild, np.arange(len(y))
    scale = mean_change(values[: max(end, source.lag + 12)], source.lag)
    if not scale > 0 or np.ptp(y[known]) == 0:
        return None
    phase = t % cycle_of(name, len(y))
    season = (np.bincount(phase, np.where(known, y, 0)) / np.maximum(np.bincount(phase, known), 1))[phase]
    filled = np.maximum(np.interp(t, t[known], (y - season)[known]) + season, y[known].min())
    return Cut(np.where(known, y, filled), known & ~jumps, jumps, wild.any() or jumps.any(), actual, scale)


def cycle_of(name: str, length: int) -> int:
    return max((int(period) for period in PERIODS[name].values() if period % 1 == 0 and 3 * period < length), default=1)


def cuts(source: Source, name: str, validate: bool) -> tuple[list[Cut], list[Cut]]:
    """The cuts to fit on and those to score, shortest first. They are spread over each series, and so over eras."""
    rng, fitting, scoring = np.random.default_rng(1), [], []
    for number, values in enumerate(source.series):
        if source.name == "simulated":
            (scoring if number % 8 == 0 else fitting).append(cut(values, FAR * source.horizon, source, name))
            continue
        scoring.append(cut(values, source.horizon, source, name))
        values = values[: -source.horizon] if validate else values
        furthest = int(max(1.5 * source.horizon, (0.5 if name == "hourly" else 0.65) * len(values)))
        backs = rng.integers(source.horizon // 3, furthest, int(np.clip(16_000 / len(source.series), 4, 30)))
        fitting += [cut(values, back, source, name) for back in sorted({source.horizon, *backs})]
    return tuple(sorted(filter(None, each), key=lambda one: len(one.history)) for each in (fitting, scoring))


def batch_of(chosen: list[Cut], name: str, horizon: int, transforms: bool = True) -> Batch:
    """These cuts, all as short as the shortest."""
    n = min(len(each.history) for each in chosen)
    y, counted, jumps = (np.array([each[field][-n:] for each in chosen]) for field in range(3))
    unit = abs(y).mean(axis=1, keepdims=True) + 1e-300
    allowed = np.stack([np.ones(len(y), bool), (y.min(1) >= 0) & transforms, (y.min(1) > 0) & transforms], axis=1)
    history = History(y / unit, np.empty((len(y), 0, n)), allowed, jumps)
    z, cycle = history.transformed(), cycle_of(name, n)
    changes = np.diff(z)
    for s, t in zip(*np.nonzero(jumps[:, 1:]), strict=True):  # nearly what the filter's fresh level does
        changes[s, :, t] = np.median(changes[s, :, t % cycle :: cycle], axis=1)
    actual, scale = np.array([each.actual[:horizon] for each in chosen]), np.array([each.scale for each in chosen])
    past = changes, z[..., -1], allowed, history.log_sizes()[:, 1:], counted[:, 1:], [each.shocked for each in chosen]
    tensors = (torch.tensor(each).float() for each in (*past, traits_of(history), actual / unit, scale / unit[:, 0]))
    return Batch(*tensors)._replace(allowed=torch.tensor(allowed))


class Scorer:
    """Scores batches under one state of the priors. Batches with the same seasons share their matrices."""

    def __init__(self, raw: dict[str, torch.Tensor], name: str) -> None:
        self.family, self.periods, self.matrices, self.use = record(raw, PLANS[name]), PERIODS[name], {}, 0

    def __call__(self, batch: Batch, steps: torch.Tensor | slice = slice(None)) -> tuple[torch.Tensor, torch.Tensor]:
        """(B, 5): MASE, SQL, MSIS and the two coverages over some `steps`, times (B,) the share that is known."""
        length, horizon = batch.changes.shape[2] + 1, batch.actual.shape[1]
        periods = {role: period for role, period in self.periods.items() if length >= CYCLES * period}
        if len(periods) not in self.matrices or self.matrices[len(periods)][1].shape[1] < length + horizon:
            self.matrices[len(periods)] = whitening(self.family, periods, length + horizon)
        powers, location, scale, df, use = forecast(self.family, batch, *self.matrices[len(periods)])
        self.use, actual = self.use + use.detach(), batch.actual[:, steps]
        found = quantiles(powers, location[..., steps], scale[..., steps], df, batch.allowed[:, 1])
        errors, known = (actual.nan_to_num()[..., None] - found) / batch.scale[:, None, None], ~actual.isnan()
        pinball = torch.maximum(LEVELS * errors, (LEVELS - 1) * errors)
        held = [(errors[..., i] >= 0) & (errors[..., -1 - i] <= 0) for i in (1, 0)]
        losses = [errors[..., 5].abs(), 2 * pinball[..., 1:-1].mean(-1), 40 * (pinball[..., 0] + pinball[..., -1])]
        return (torch.stack([*losses, *held], -1) * known[..., None]).mean(1), known.float().mean(1)

    @torch.no_grad()
    def overall(self, chosen: list[Cut], name: str, horizon: int) -> torch.Tensor:
        """(5,): the mean scores of up to 1,500 cuts."""
        chosen, results = chosen[:: len(chosen) // 1500 + 1], []
        while chosen:
            group = [each for each in chosen[-100:] if len(each.history) * 1.08 >= len(chosen[-1].history)]
            results.append(self(batch_of(group, name, horizon)))
            chosen = chosen[: -len(group)]
        scores, known = (torch.cat(each).sum(0) for each in zip(*results, strict=True))
        return scores / known


def fit(name: str, family: list[Source], validate: bool) -> dict:
    plan, rng, raw, guess = PLANS[name], np.random.default_rng(0), first_guess(name), first_guess(name)
    torch.manual_seed(0)
    fitting, scoring = zip(*(cuts(source, name, validate) for source in family), strict=True)
    lengths = [np.array([len(each.history) for each in chosen]) for chosen in fitting]
    scorer, edges = Scorer(raw, name), np.cumsum([source.share for source in family])
    before = [scorer.overall(chosen, name, source.horizon) for source, chosen in zip(family, scoring, strict=True)]
    groups = [{"params": [value.requires_grad_()], "lr": 0.06 / SLOW.get(key, 1)} for key, value in raw.items()]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda i: min(i / 20 + 0.05, 1, 1.51 - 1.5 * i / plan.steps)
    )
    usual = math.inf  # size of the gradient
    for _ in range(plan.steps):
        batches, scorer = [], Scorer(raw, name)
        for i in np.searchsorted(edges, (np.arange(3) + rng.random()) / 3 * edges[-1]):
            first, stop = np.searchsorted(lengths[i], rng.choice(lengths[i]) * np.array([0.89, 1.12]))
            chosen = [fitting[i][j] for j in first + rng.permutation(stop - first)[: plan.batch]]
            times = FAR if rng.random() < 0.15 else 1
            batch = batch_of(chosen, name, times * family[i].horizon, transforms=rng.random() > 0.08)
            batches.append((batch, before[i][:3] * times**0.5))
        loss = plan.restraint * sum(((raw[key] - guess[key]) ** 2).mean() for key in raw)
        for batch, norm in sorted(batches, key=lambda each: -each[0].changes.shape[2] - each[0].actual.shape[1]):
            losses = scorer(batch, torch.randperm(batch.actual.shape[1])[:12])[0][:, :3] / norm @ SCORES
            loss = loss + (12 * torch.log1p(losses / 12)).mean() / len(batches)  # lest one series steer a step
        optimiser.zero_grad()
        loss.backward()
        if math.isfinite(size := float(torch.nn.utils.clip_grad_norm_(raw.values(), 2 * usual))):
            usual = size if usual == math.inf else 0.95 * usual + 0.05 * min(size, 2 * usual)
            optimiser.step()
            confine(raw)
        schedule.step()

    scorer = Scorer(raw, name)
    print(f"{name}: MASE, SQL, MSIS and coverage at the last horizon, under the first guess and as fitted")
    for source, chosen, old in zip(family, scoring, before, strict=True):
        print(f"  {source.name:13}", *(f"{x:7.3f}" for x in [*old, *scorer.overall(chosen, name, source.horizon)]))
    return as_json(scorer.family, torch.argsort(-scorer.use))


def as_json(value, order: torch.Tensor):
    """A record in plain numbers, with its candidates in this order."""
    if isinstance(value, dict):
        return {key: as_json(each, order) for key, each in value.items()}
    if isinstance(value, list):
        return [as_json(each, order) for each in value]
    if isinstance(value, torch.Tensor):
        numbers = value[..., order] if value.shape[-1:] == order.shape else value
        return np.vectorize(lambda x: float(f"{x:.4g}"))(numbers.detach().numpy()).tolist()
    return value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds panels/ and files/")
    parser.add_argument("families", nargs="*", default=list(PLANS))
    parser.add_argument("--validate", action="store_true")
    options = parser.parse_args()
    torch.set_flush_denormal(True)
    everything = sources(options.data)
    for name in options.families:
        family = fit(name, everything[name], options.validate)
        if not options.validate:
            text = json.dumps(json.loads(PRIORS.read_text()) | {name: family}, indent=1)
            PRIORS.write_text(re.sub(r"\[[^][{}]*\]", lambda row: " ".join(row[0].split()), text) + "\n")


if __name__ == "__main__":
    main()
