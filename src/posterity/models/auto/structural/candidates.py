"""The candidates for a shape of series, as state-space models."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from posterity.models.auto.seasons import Season, Shape, harmonics_of, waves_of
from posterity.models.auto.structural.priors import Family, Layer, family_of
from posterity.runtime.compiled import Floats, Ints
from posterity.statespace.system import System

LEVEL, SLOPE, DRIFT, SWING, SWING_SLOPE, MEMORY = range(6)  # the states; the seasons' follow
_LINKS = np.array([(LEVEL, SLOPE), (LEVEL, DRIFT), (SWING, SWING_SLOPE), (SWING_SLOPE, SWING)])
LONGEST_WINDOW = 32_000  # three weeks of minutes

_FINEST = 4  # steps an hour at which a curve is worked out; it is interpolated between them
_FLEETING = 0.5  # a rate above which a component is as good as noise


@dataclass(frozen=True)
class Candidates:
    """A family of priors, applied to some seasons."""

    family: Family
    shape: Shape

    @cached_property
    def pace(self) -> float:
        """The steps in one of those that the priors were fitted on: 4 for quarters of an hour."""
        days = [season.period / 24 for season in self.shape.seasons if season.role == "day"]
        return float(np.clip(days, 1, 60)[0]) if days else 1.0

    @property
    def span_rates(self) -> Floats:
        """(3,): how fast an error's weight fades in the long, the middling and the short span, by the step."""
        return self.family.span_rates / self.pace

    @cached_property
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

    @cached_property
    def edges(self) -> Ints:
        """Where the states of the level begin, then those of each moving season, and where the last end."""
        sizes = [
            sum(len(_places(season.period, harmonics)) for owner, _, harmonics in self._layers if owner == season)
            for season in self.moving
        ]
        return np.cumsum([0, MEMORY + 1, *sizes])

    def system(self, rows: int) -> System:
        """The candidates over this many rows."""
        first = np.broadcast_to([state in (LEVEL, SWING, MEMORY) for state in range(MEMORY + 1)], (rows, MEMORY + 1))
        waves = [waves_of(season.period, harmonics, np.arange(rows)) for season, _, harmonics in self._layers]
        return replace(self._states, loadings=np.hstack([first, *waves], dtype=float))

    @cached_property
    def _states(self) -> System:
        """How the states start and move. It has no rows yet."""
        family, pace = self.family, self.pace
        ones, slope = np.ones(len(family.level)), family.slope / pace**2
        # The swing is an AR(2), kept as its value and its next change. `first` and `-kept` are its coefficients.
        kept = np.exp(-2 * family.swing_rate / pace)
        first = 2 * np.sqrt(kept) * np.cos(family.swing_angle / pace)
        correlation = first / (1 + kept)
        change = 2 * family.swing * (1 - correlation)
        amounts = np.column_stack([ones, ones, ones, (first - 1) / kept - 1])
        linked = np.column_stack([0 * ones, 0 * ones, -change / 2, -change / 2])

        variances = [0 * ones, slope, family.drift / pace**2, family.swing, change, family.memory]
        rates = [0 * ones, family.slope_rate, 0 * ones, 0 * ones, 2 * family.swing_rate, family.memory_rate]
        for season, layer, harmonics in self._layers:
            variance, rate = spectrum(layer, season.period, harmonics)
            variances.append(variance[:, _places(season.period, harmonics)])
            rates.append(rate[:, _places(season.period, harmonics)])
        start, decay = np.column_stack(variances), np.exp(-np.column_stack(rates) / pace)
        shocks = start * (1 - decay**2)  # which keeps a state with no source as it started
        shocks[:, LEVEL] = family.level / pace
        shocks[:, SWING_SLOPE] = family.swing * (1 - correlation**2) * (1 - kept**2)
        return System(_LINKS, amounts, decay, shocks, np.hstack([start, linked]), family.noise, np.empty(0), flat=True)

    @property
    def coarseness(self) -> int:
        """The steps that one of the `calm` candidates' steps is the mean of."""
        return max(int(self.pace // _FINEST), 1)

    @cached_property
    def calm(self) -> Candidates:
        """With what passes within a few steps counted as white noise, so that the states make up a curve."""
        family = self.family
        memory, swing = family.memory * (family.memory_rate < _FLEETING), family.swing * (family.swing_rate < _FLEETING)
        noise = family.noise + (family.memory - memory) + (family.swing - swing)
        seasons = tuple(season._replace(period=season.period / self.coarseness) for season in self.moving)
        return Candidates(replace(family, memory=memory, swing=swing, noise=noise), Shape(self.shape.family, seasons))

    def roughened(self, harmonics: int) -> Candidates:
        """With at most so many harmonics, which is far quicker."""
        layers = tuple(replace(layer, harmonics=min(layer.harmonics, harmonics)) for layer in self.family.layers)
        return replace(self, family=replace(self.family, layers=layers))

    @cached_property
    def _layers(self) -> list[tuple[Season, Layer, Floats]]:
        """The layers of the moving seasons, each with its harmonics."""
        pairs = ((season, layer) for season in self.moving for layer in self.family.layers if layer.role == season.role)
        layers = ((season, layer, self._harmonics(season, self._most(layer))) for season, layer in pairs)
        return [each for each in layers if len(each[2])]

    def _most(self, layer: Layer) -> int:
        """Finer steps show more of the day, and beyond quarters of an hour the week gives up some detail for speed."""
        if layer.role == "day":
            return layer.harmonics * (2 if self.pace > 1 else 1)
        return layer.harmonics // (2 if self.pace > 4 else 1)

    def _harmonics(self, season: Season, most: int) -> Floats:
        return harmonics_of(season.period, most, self.shape.periods)


@lru_cache(maxsize=256)
def candidates_of(shape: Shape, chosen: tuple[int, ...] = ()) -> Candidates:
    """This release's candidates for a shape: those `chosen`, or all."""
    family = family_of(shape.family)
    return Candidates(family.take(chosen) if chosen else family, shape)


def spectrum(layer: Layer, period: float, harmonics: Floats) -> tuple[Floats, Floats]:
    """(K, harmonics): the variance of each harmonic, and its rate of forgetting."""
    shares = (harmonics + layer.knee[:, None]) ** -layer.falloff[:, None] / (1 + (2 * harmonics == period))
    rates = layer.rate[:, None] * harmonics ** layer.rate_power[:, None]
    return layer.size[:, None] * shares / shares.sum(axis=1, keepdims=True), rates


def _places(period: float, harmonics: Floats) -> list[int]:
    """For each cosine and then each sine, the place of its harmonic. At half the period there is no sine."""
    return [*range(len(harmonics)), *np.flatnonzero(2 * harmonics != period).tolist()]
