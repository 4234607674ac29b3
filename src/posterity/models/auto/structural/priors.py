"""The priors of auto(): for each family of calendars, the candidates and how they are weighed.

They are plain JSON, which tools/fit_priors.py writes.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from posterity.runtime.compiled import Floats


@dataclass(frozen=True)
class Layer:
    """Harmonics of one season, each a stationary AR(1). The arrays are (K,), a value for each candidate."""

    role: str  # which season
    harmonics: int  # at most
    size: Floats  # the variance of their sum
    falloff: Floats  # harmonic j's share of it goes as (j + knee) ** -falloff
    knee: Floats
    rate: Floats  # at which the first harmonic forgets its shape, by the step
    rate_power: Floats  # harmonic j forgets j ** rate_power times as fast


@dataclass(frozen=True)
class Family:
    """K candidates, likeliest first. Sizes are variances, and what has a rate keeps exp(-rate) of itself a step."""

    window: int  # the latest values that decide the weights and the forecast
    reach: int  # the steps of the forecast that a fit works out in passing
    layers: tuple[Layer, ...]

    # The candidates, (K,) each.
    level: Floats  # of the steps of a random walk
    slope: Floats  # of a slope that wanders about the drift
    slope_rate: Floats
    drift: Floats  # of a slope that never changes
    swing: Floats  # of an AR(2): a cycle, or at a small angle a smooth excursion
    swing_rate: Floats
    swing_angle: Floats
    memory: Floats  # of an AR(1)
    memory_rate: Floats
    noise: Floats

    # Their weights. The three spans of the errors are long, middling and short; the three powers are 1, 1/2 and 0.
    log_prior: Floats  # (3 powers, K)
    leaning: Floats  # (4, 3 powers): what each of the series' traits adds to that
    span_rates: Floats  # (3 spans,): at which an error's weight fades with its age
    temper: Floats  # (3 spans,): the power of the likelihood
    saturation: Floats  # (3 spans,): the length past which more values no longer sharpen the weights
    scale_penalty: Floats  # (3 powers,): a normal prior on the scale, which keeps a transform from exploding
    decisiveness: Floats  # (): a further power on the weights of the three transforms

    # The spread of the forecast.
    blend: Floats  # (3 spans,): their shares in sigma
    disagreement: Floats  # (): how much of the variance between candidates counts
    widening: Floats  # (2, signs): the log of a factor on the scale at the first step, and its growth to far steps
    tails: Floats  # (signs,): the log of the degrees of freedom above the fewest

    def take(self, candidates: Sequence[int]) -> Family:
        """With only these."""

        def cut(record: Any) -> Any:
            own = {name: each for name, each in vars(record).items() if np.shape(each)[-1:] == self.level.shape}
            return replace(record, **{name: each[..., list(candidates)] for name, each in own.items()})

        return replace(cut(self), layers=tuple(map(cut, self.layers)))  # type: ignore[no-any-return]


@cache
def current_priors() -> dict[str, Any]:
    """The priors of this release, as JSON. Do not change them in place."""
    priors: dict[str, Any] = json.loads(files(__package__).joinpath("priors.json").read_text("utf-8"))
    return priors


@cache
def family_of(name: str) -> Family:
    """One family of this release's priors."""
    return family_from(current_priors()[name])


def family_from(record: Mapping[str, Any]) -> Family:
    layers = tuple(Layer(**_with_arrays(Layer, layer)) for layer in record["layers"])
    return Family(**_with_arrays(Family, {**record, "layers": layers}))


def _with_arrays(kind: type, record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        field.name: np.array(record[field.name], float) if field.type is Floats else record[field.name]
        for field in fields(kind)
    }
