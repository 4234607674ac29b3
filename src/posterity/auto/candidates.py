"""The candidates for a shape of series, as state-space models."""

from dataclasses import dataclass, replace

import numpy as np

from posterity.auto.priors import Family, Layer
from posterity.auto.seasons import Season, Shape
from posterity.core.compiled import Floats
from posterity.core.filter import System

LEVEL, SLOPE, DRIFT, SWING, LAST_SWING, MEMORY = range(6)  # the states; the seasons' follow
LONGEST_WINDOW = 32_000  # three weeks of minutes

_FIXED_HARMONICS = {"day": 12, "week": 14, "year": 6}
_FLEETING = 0.5  # a rate above which a component is as good as noise


@dataclass(frozen=True)
class Candidates:
    """A family of priors, applied to some seasons."""

    family: Family
    shape: Shape

    @property
    def pace(self) -> float:
        """The steps in one of those that the priors were fitted on: 4 for quarters of an hour."""
        days = [season.period / 24 for season in self.shape.seasons if season.role == "day"]
        return float(np.clip(days, 1, 60)[0]) if days else 1.0

    @property
    def span_rates(self) -> Floats:
        """(3,): how fast an error's weight fades in the long, the middling and the short span, by the step."""
        return self.family.span_rates / self.pace

    @property
    def moving(self) -> tuple[Season, ...]:
        """The seasons that are states, and may change."""
        roles = {layer.role for layer in self.family.layers}
        return tuple(each for each in self.shape.seasons if each.role in roles and 3 * each.period <= LONGEST_WINDOW)

    @property
    def fixed(self) -> tuple[Season, ...]:
        """The seasons too long for the window. They are columns of a regression on the whole history."""
        return tuple(season for season in self.shape.seasons if season not in self.moving)

    @property
    def window(self) -> int:
        """How many of the latest values the filter reads."""
        longest = max((season.period for season in self.moving), default=0)
        return int(min(max(self.family.window * self.pace, 4 * longest), LONGEST_WINDOW))

    @property
    def fixed_sizes(self) -> list[int]:
        """How many columns each fixed season has."""
        return [self.fixed_columns(season, np.zeros((1, 1))).shape[1] for season in self.fixed]

    def fixed_columns(self, season: Season, steps: Floats) -> Floats:
        """(S, harmonics, T) for `steps` (S, T). Higher harmonics are smaller, so that one prior shrinks them more."""
        harmonics = self._harmonics(season, _FIXED_HARMONICS[season.role])
        waves, which = _waves(season.period, harmonics, steps)
        return np.moveaxis(waves / harmonics[which], -1, 1)

    def system(self, rows: int) -> tuple[System, list[Season | None]]:
        """The candidates over this many rows, and the season of each state."""
        family, pace = self.family, self.pace
        damping, modulus = np.exp(-family.slope_rate / pace), np.exp(-family.swing_rate / pace)
        first, second = 2 * modulus * np.cos(family.swing_angle / pace), -(modulus**2)
        correlation, slope = first / (1 - second), family.slope / pace**2

        transition, start = np.zeros((2, len(slope), MEMORY, MEMORY))
        transition[:, LEVEL, [LEVEL, SLOPE, DRIFT]] = transition[:, DRIFT, DRIFT] = transition[:, LAST_SWING, SWING] = 1
        transition[:, SLOPE, SLOPE], transition[:, SWING, SWING], transition[:, SWING, LAST_SWING] = (
            damping,
            first,
            second,
        )
        start[:, SLOPE, SLOPE], start[:, DRIFT, DRIFT] = slope, family.drift / pace**2
        start[:, SWING, SWING] = start[:, LAST_SWING, LAST_SWING] = family.swing
        start[:, SWING, LAST_SWING] = start[:, LAST_SWING, SWING] = family.swing * correlation
        shocks = np.zeros((len(slope), MEMORY))
        shocks[:, LEVEL], shocks[:, SLOPE] = family.level / pace, slope * (1 - damping**2)
        shocks[:, SWING] = family.swing * (1 - correlation**2) * (1 - second**2)

        loadings = [np.tile(np.isin(range(MEMORY + 1), [LEVEL, SWING, MEMORY]), (rows, 1)).astype(float)]
        variances, rates = [family.memory[:, None]], [family.memory_rate[:, None]]
        owners: list[Season | None] = [None] * (MEMORY + 1)
        for season, layer in ((each, layer) for each in self.moving for layer in family.layers):
            if layer.role == season.role and len(harmonics := self._harmonics(season, self._most(layer))):
                waves, which = _waves(season.period, harmonics, np.arange(rows, dtype=float))
                variance, rate = spectrum(layer, season.period, harmonics)
                loadings, variances, rates = (
                    [*loadings, waves],
                    [*variances, variance[:, which]],
                    [*rates, rate[:, which]],
                )
                owners += [season] * len(which)
        decay = np.exp(-np.hstack(rates) / pace)
        loading = np.hstack(loadings)
        return System(transition, shocks, start, decay, np.hstack(variances), family.noise, loading, flat=True), owners

    def calmed(self) -> "Candidates":
        """With what passes within a few steps counted as white noise, so that the states make up a curve."""
        family = self.family
        memory, swing = family.memory * (family.memory_rate < _FLEETING), family.swing * (family.swing_rate < _FLEETING)
        noise = family.noise + (family.memory - memory) + (family.swing - swing)
        return replace(self, family=replace(family, memory=memory, swing=swing, noise=noise))

    def roughened(self) -> "Candidates":
        """With few harmonics: far quicker, and enough beside a season that is much longer than they are."""
        layers = tuple(replace(layer, harmonics=min(layer.harmonics, 4)) for layer in self.family.layers)
        return replace(self, family=replace(self.family, layers=layers))

    def _most(self, layer: Layer) -> int:
        """Finer steps show more of the day, and beyond quarters of an hour the week gives up some detail for speed."""
        if layer.role == "day":
            return layer.harmonics * (2 if self.pace > 1 else 1)
        return layer.harmonics // (2 if self.pace > 4 else 1)

    def _harmonics(self, season: Season, most: int) -> Floats:
        return harmonics_of(season.period, most, self.shape.periods)


def harmonics_of(period: float, most: int, periods: tuple[float, ...]) -> Floats:
    """Which of the first `most` harmonics whole steps can show, and no shorter one of the `periods` has."""
    harmonics = np.arange(1.0, min(most, period // 2) + 1)
    for shorter in (each for each in periods if each < period):
        turns = harmonics * shorter / period
        harmonics = harmonics[abs(turns - turns.round()) > 1e-6]
    return harmonics


def spectrum(layer: Layer, period: float, harmonics: Floats) -> tuple[Floats, Floats]:
    """(K, harmonics): the variance of each harmonic, and its rate of forgetting."""
    shares = (harmonics + layer.knee[:, None]) ** -layer.falloff[:, None] / (1 + (2 * harmonics == period))
    return layer.size[:, None] * shares / shares.sum(1)[:, None], layer.rate[:, None] * harmonics ** layer.hurry[
        :, None
    ]


def _waves(period: float, harmonics: Floats, steps: Floats) -> tuple[Floats, list[int]]:
    """Cosines and then sines along a new last axis, and the place of each one's harmonic."""
    angles = 2 * np.pi / period * (steps % period)[..., None] * harmonics
    (visible,) = np.nonzero(2 * harmonics != period)
    return np.concatenate([np.cos(angles), np.sin(angles[..., visible])], -1), [*range(len(harmonics)), *visible]
