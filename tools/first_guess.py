"""Where the fit of auto()'s priors starts from, and how each family is fitted."""

from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from tools.training import PERIODS

CANDIDATES = 32

# Series that are exactly of these kinds are too rare in the training data to draw a candidate to them.
# "season" is the size of seasons that hardly change, and what is not named is next to nothing.
TEXTBOOK = [
    {"level": 1},
    {"level": 1, "drift": 0.1, "season": 10},
    {"noise": 1},
    {"noise": 1, "level": 0.003, "season": 3},
    {"noise": 1, "drift": 0.1, "season": 20},
    {"memory": 1, "memory_rate": 0.3, "season": 0.3},
    {"swing": 1, "swing_angle": 0.25, "swing_rate": 0.25, "noise": 0.01, "season": 0.2},
    {"swing": 1, "swing_angle": 0.55, "swing_rate": 0.15, "memory": 0.2, "memory_rate": 0.1, "season": 0.2},
]


class Plan(NamedTuple):
    layers: list[tuple[str, int]]  # each one's season, and its harmonics
    slowness: float  # of the first guess at the slopes
    reach: int  # steps of the forecast that a fit works out beforehand
    window: int
    longest: int  # of a training history
    steps: int
    batch: int
    restraint: float  # the pull towards the first guess, which keeps one era's luck from being learned


PLANS = {
    "plain": Plan([], 1, 12, 3000, 300, 1200, 100, 0.0003),
    "yearly": Plan([], 1, 6, 3000, 300, 800, 100, 0.001),
    "quarterly": Plan([("year", 10)], 1, 8, 3000, 160, 1000, 100, 0.001),
    "monthly": Plan([("year", 10)], 3, 18, 3000, 300, 1800, 80, 0.0003),
    "weekly": Plan([("year", 26)], 20, 13, 1500, 420, 900, 24, 0.0001),
    "daily": Plan([("week", 6), ("week", 6), ("year", 12)], 200, 28, 1461, 900, 1100, 16, 0.0001),
    "hourly": Plan([("day", 12), ("day", 8), ("week", 60)], 500, 48, 1344, 760, 1400, 20, 0.00003),
}


def first_guess(name: str) -> dict[str, np.ndarray]:
    """A family's numbers. A layer's are named like "0.size"."""
    candidates = spread_out(name)
    for place, kind in enumerate(TEXTBOOK, CANDIDATES - len(TEXTBOOK)):
        for key, value in textbook(name, kind).items():
            candidates[key][place] = value
    return candidates | {
        "log_prior": np.zeros((3, CANDIDATES)),
        "leaning": [[0, 0, 0], [0, 0, 0], [0, 0, 0], [0, 0, -4]],
        "span_rates": np.array([0.0025, 0.05, 0.2]) / (2.7 if name in ("daily", "hourly") else 1),
        "temper": [0.5, 0.25, 0.08],
        "saturation": [90, 20, 20],
        "scale_penalty": [1e-9, 1.2, 2],
        "decisiveness": 1.2,
        "blend": [1, 1, 0.22],
        "disagreement": 1,
        "widening": np.zeros((2, 6)),
        "tails": [1.7, 0, 0, 0, 0, 0],
    }


def spread_out(name: str) -> dict[str, np.ndarray]:
    """Candidates spread evenly over wide ranges."""
    plan, periods = PLANS[name], PERIODS[name]
    cube = iter(qmc.Sobol(40, seed=1).random(CANDIDATES).T)
    fast, ones = name in ("daily", "hourly"), np.ones(CANDIDATES)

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
        fleeting = is_fleeting(plan, i)
        guess[f"{i}.size"] = between(0.03, 1000 if (name, i) == ("hourly", 0) else 50 if i == 0 else 5)
        guess[f"{i}.rate"] = (between(0.1, 1) if fleeting else between(0.003, 0.1)) / periods[role]
        guess[f"{i}.falloff"], guess[f"{i}.rate_power"] = 2 * next(cube) + fast, 0 * ones
        guess[f"{i}.knee"] = (4.5 if periods[role] == 168 else 0.37) * ones
    return guess


def textbook(name: str, kind: dict[str, float]) -> dict[str, float]:
    """The numbers that make a candidate one of the TEXTBOOK's."""
    plan = PLANS[name]
    sizes = {"noise": 1e-3, "memory": 1e-3, "swing": 1e-3, "level": 1e-4, "season": 1e-4} | kind
    sizes["level"] /= plan.slowness if sizes["level"] < 1 else 1
    sizes["slope"] = 1e-6 / plan.slowness**2
    sizes["drift"] = kind.get("drift", 0) / plan.slowness + sizes["slope"]
    season = sizes.pop("season")
    for i, (role, _) in enumerate(plan.layers):
        sizes |= {f"{i}.size": 1e-4, f"{i}.falloff": 2}
        if not is_fleeting(plan, i):
            sizes |= {f"{i}.size": season / (3 if i else 1), f"{i}.rate": 1e-3 / PERIODS[name][role]}
    return sizes


def is_fleeting(plan: Plan, layer: int) -> bool:
    """A season's second layer is for shapes that soon pass."""
    return layer > 0 and plan.layers[layer - 1][0] == plan.layers[layer][0]
