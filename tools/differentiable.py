"""auto()'s forecast in PyTorch, for batches of equal length without gaps, so that its priors have a gradient.

`p` is always a family's record, as in priors.json but of tensors. The steps are those of posterity/auto/weighing.py
and predictive.py, and must change with them: fit_priors.py first checks that the two agree.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from benchmarks.sets import QUANTILES
from posterity.models.auto.seasons import harmonics_of
from posterity.models.auto.structural.weighing import ABSOLUTE_TO_SIGMA, FEWEST_DF, MOST_DF
from tools.toeplitz import Whiten

LEVELS = torch.tensor(QUANTILES, dtype=torch.float32)
BEND = torch.tensor([0.0, 0.5, 1.0])  # 1 - power


class Batch(NamedTuple):
    """B histories of n + 1 values, in units of their mean size."""

    changes: Tensor  # (B, 3 powers, n)
    last: Tensor  # (B, 3)
    allowed: Tensor  # (B, 3)
    logs: Tensor  # (B, n)
    counted: Tensor  # (B, n): 0 where a gap was filled in
    shocked: Tensor  # (B,)
    traits: Tensor  # (B, 4)
    actual: Tensor  # (B, H)
    scale: Tensor  # (B,) of the scores


def whitening(p: dict, periods: dict[str, float], size: int) -> tuple[Tensor, Tensor]:
    """The candidates' matrices (K, size, size) and variances (K, size) for the changes of a series."""
    lag = torch.arange(size + 1, dtype=torch.float64)

    def fading(name: str) -> Tensor:
        return p[name][:, None] * torch.exp(-p[f"{name}_rate"][:, None] * lag)

    angle = p["swing_angle"][:, None]
    lean = torch.tanh(p["swing_rate"][:, None]) / torch.tan(angle)
    steady = p["noise"][:, None] * (lag == 0) + fading("memory")
    steady = steady + fading("swing") * (torch.cos(angle * lag) + lean * torch.sin(angle * lag))
    for layer in (each for each in p["layers"] if each["role"] in periods):
        period = periods[layer["role"]]
        j = torch.tensor(harmonics_of(period, layer["harmonics"], tuple(periods.values())))
        shares = (j + layer["knee"][:, None]) ** -layer["falloff"][:, None] / (1 + (2 * j == period))
        rates = layer["rate"][:, None] * j ** layer["rate_power"][:, None]
        waves = torch.exp(-rates[..., None] * lag) * torch.cos(2 * math.pi * j[:, None] * lag / period)
        steady = steady + (shares[:, None] @ waves)[:, 0] * (layer["size"] / shares.sum(1))[:, None]
    changes = 2 * steady[:, :-1] - steady[:, 1:] - torch.cat([steady[:, 1:2], steady[:, :-2]], 1)
    changes = changes + p["drift"][:, None] + fading("slope")[:, :-1]
    matrices, variances = Whiten.apply(changes + (p["level"][:, None] + 1e-8 * changes[:, :1]) * (lag[:-1] == 0))
    return matrices, variances.float()


def forecast(p: dict, batch: Batch, matrices: Tensor, variances: Tensor) -> tuple[Tensor, ...]:
    """The weights (B, 3), location and scale (B, 3, H) and df (B,) of the forecasts, and the candidates' use (K,)."""
    (size, _, n), horizon, k = batch.changes.shape, batch.actual.shape[1], len(matrices)
    p = {name: value.float() for name, value in p.items() if isinstance(value, Tensor)}
    whole = (batch.changes.reshape(-1, n) @ matrices[:, : n + horizon, :n].reshape(-1, n).T).reshape(size, 3, k, -1)
    errors = (whole[..., :n] * variances[:, :n].rsqrt()).reshape(size, -1, n)
    ahead = matrices[:, n : n + horizon, n : n + horizon]
    responses = torch.linalg.solve_triangular(ahead, torch.eye(horizon), upper=False, unitriangular=True).cumsum(1)
    means = batch.last[..., None, None] - torch.einsum("khj,bpkj->bpkh", responses, whole[..., n:])
    deviations = (responses**2 @ variances[:, n : n + horizon, None])[..., 0].sqrt()

    spans = torch.exp(-p["span_rates"] * torch.arange(n - 1, -1, -1.0)[:, None]) * (batch.counted[..., None] + 1e-4)
    spans = spans / spans.sum(1, keepdim=True)
    long = ((errors**2 @ spans[..., :1]).reshape(size, 3, k, 1) + 1e-14).sqrt()
    absolute = ABSOLUTE_TO_SIGMA * (errors.abs() @ spans).reshape(size, 3, k, 3) + 1e-9
    scales = torch.cat([long, absolute[..., 1:] + 0.02 * long], -1)
    log_scales = scales.log() + (variances[:, :n].log() @ spans)[:, None] / 2
    losses = log_scales + BEND[:, None, None] * (batch.logs[:, None] @ spans)[:, None]
    count = batch.counted.sum(1, keepdim=True).clamp(min=1)
    sharpness = p["temper"] * count / (1 + count / p["saturation"])
    odds = p["log_prior"] + (batch.traits @ p["leaning"])[..., None] - (sharpness[:, None, None] * losses).sum(-1)
    odds = odds - p["scale_penalty"][:, None] * torch.exp(2 * log_scales[..., 0])
    powers = (p["decisiveness"] * odds.logsumexp(2)).masked_fill(~batch.allowed, -1e6).softmax(1)
    chances = odds.softmax(2)

    both = powers[..., None] * chances
    kurtosis, unrest = (
        (both * each.log()).sum((1, 2)) for each in (long[..., 0] / absolute[..., 0], scales[..., 1] / long[..., 0])
    )
    signs = [torch.ones(size), 3 * count[:, 0].rsqrt(), 4 * kurtosis, batch.shocked, 2 * unrest, batch.traits[:, 1]]
    signs = torch.stack(signs, 1).clamp(-2, 2)
    location = (chances[..., None] * means).sum(2)
    within = (chances * (scales @ p["blend"])) @ deviations
    between = (chances[..., None] * (means - location[:, :, None]) ** 2).sum(2)
    near, growth = p["widening"] @ signs.T
    widening = torch.exp(near[:, None] + growth[:, None] * (1 - torch.arange(1, horizon + 1.0) ** -0.5))
    scale = (within**2 + p["disagreement"] * between).sqrt() * widening[:, None]
    return powers, location, scale, (FEWEST_DF + torch.exp(signs @ p["tails"])).clamp(max=MOST_DF), both.sum((0, 1))


def quantiles(powers: Tensor, location: Tensor, scale: Tensor, df: Tensor, floored: Tensor) -> Tensor:
    """(B, H, 11): the weighted mean of the quantiles under the three powers. The t is by Wallace's approximation."""
    df, normal = df[:, None, None, None], torch.special.ndtri(LEVELS)
    t = normal.sign() * (df * torch.expm1((normal / (1 - 2 / (8 * df + 3))) ** 2 / df) + 1e-12).sqrt()
    z = location[..., None] + scale[..., None] * t
    each = torch.stack([z[:, 0], (z[:, 1].clamp(min=0) / 2) ** 2, z[:, 2].clamp(max=12).exp()], 1)
    y = (powers[..., None, None] * each).sum(1)
    return torch.where(floored[:, None, None], y.clamp(min=0), y)
