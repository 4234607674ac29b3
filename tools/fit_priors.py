"""Fit auto()'s priors, by gradient descent on the quantile loss of forecasts from cuts of the training series.

Run: python -m tools.fit_priors DATA_FOLDER [FAMILY ...]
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

import posterity.models.auto.structural
from benchmarks.sets import mean_change
from posterity.models.auto.adjusting.departures import departures
from posterity.models.auto.seasons import CYCLES, Season, Shape
from posterity.models.auto.structural.candidates import Candidates
from posterity.models.auto.structural.history import History
from posterity.models.auto.structural.predictive import predictives
from posterity.models.auto.structural.priors import family_from
from posterity.models.auto.structural.weighing import traits_of
from tools.differentiable import LEVELS, Batch, forecast, quantiles, whitening
from tools.first_guess import CANDIDATES, PLANS, Plan, first_guess
from tools.training import FAR, PERIODS, Source, sources

PRIORS = Path(posterity.models.auto.structural.__file__).with_name("priors.json")
SCORES = torch.tensor([0.22, 0.5, 0.28])  # the shares of MASE, SQL and MSIS in the loss


FREE = {"falloff", "rate_power", "log_prior", "leaning", "widening", "tails"}  # all else is fitted as its log
SLOW = {"leaning": 3, "widening": 10, "tails": 3, "temper": 3, "saturation": 3, "decisiveness": 3, "disagreement": 3}


class Cut(NamedTuple):
    history: np.ndarray  # with gaps and shocks filled in
    counted: np.ndarray
    jumps: np.ndarray
    shocked: bool
    actual: np.ndarray  # (FAR * horizon,), NaN where unknown
    scale: float


def unfitted(name: str) -> dict[str, torch.Tensor]:
    """The first guess, as it is fitted."""
    tensors = {key: torch.tensor(value, dtype=torch.float64) for key, value in first_guess(name).items()}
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
    found = departures(y[None], np.array([len(y)]), periods)
    wild, jumps = found.aside[0], found.restarts[0]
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
    history = History(y / unit, allowed, jumps)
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


@torch.no_grad()
def check_against_auto(scorer: Scorer, name: str, chosen: list[Cut]) -> None:
    """Stop unless the forecast whose gradient is followed is auto()'s own, on an ordinary cut without gaps."""
    whole = [each for each in chosen if each.counted.all() and each.history.min() > 0]
    one = sorted(whole, key=lambda each: each.scale / each.history.mean())[len(whole) // 2]
    length, horizon, batch = len(one.history), PLANS[name].reach, batch_of([one], name, PLANS[name].reach)
    periods = {role: period for role, period in PERIODS[name].items() if length >= CYCLES * period}
    twin = forecast(scorer.family, batch, *whitening(scorer.family, periods, length + horizon))
    family = family_from(as_json(scorer.family, torch.arange(CANDIDATES)))
    shape = Shape(name, tuple(Season(role, period, role) for role, period in periods.items()))
    history, _ = History.of(one.history[None], batch.allowed.numpy(), one.jumps[None])
    (own,) = predictives(Candidates(family, shape), history, length + np.arange(horizon)[None], np.array([-1]))
    found = own.weights.powers, own.location, own.scale, own.weights.df
    for ours, theirs in zip(found, twin, strict=False):
        np.testing.assert_allclose(theirs, ours, rtol=0.03, atol=1e-3)


def fit(name: str, family: list[Source], validate: bool) -> dict:
    plan, rng, raw, guess = PLANS[name], np.random.default_rng(0), unfitted(name), unfitted(name)
    torch.manual_seed(0)
    fitting, scoring = zip(*(cuts(source, name, validate) for source in family), strict=True)
    lengths = [np.array([len(each.history) for each in chosen]) for chosen in fitting]
    scorer, edges = Scorer(raw, name), np.cumsum([source.share for source in family])
    check_against_auto(scorer, name, [each for chosen in scoring for each in chosen])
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
