"""The forecast of a cohort. Under each power, the candidates' forecasts are pooled into one Student t."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posterity.auto.cohort import Cohort, Rows
from posterity.auto.history import POWERS, from_z, padded, tiles
from posterity.core.compiled import Floats, Ints
from posterity.core.filter import System, predict, simulate
from posterity.core.student import draw_stretch


@dataclass(frozen=True)
class Outlook:
    """The forecasts of some series of a cohort, as transformed. Three sources of error add up to each."""

    series: Ints  # (S,) their places in the cohort
    location: Floats  # (S, 3, H)
    within: Floats  # (S, 3, H): the scale of what a candidate does not know
    between: Floats  # (S, 3, H, K): a root of the covariance of the candidates' disagreement
    effects: Floats  # (S, 3, H, p): a root of the covariance that the coefficients bring

    system: System
    histories: Floats  # (S, G): for their gaps
    ends: Ints  # (S,)
    steps: Ints  # (S, H): of the forecast, on the grid of the histories
    deviations: Floats  # (S, H, K): each candidate's own scale, for a sigma of 1

    @property
    def scale(self) -> Floats:
        """(S, 3, H)."""
        scale: Floats = np.sqrt(self.within**2 + (self.between**2).sum(axis=-1) + (self.effects**2).sum(axis=-1))
        return scale

    def paths(self, cohort: Cohort, place: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, H): joint draws of one series, in its units. Each takes its correlations from one candidate."""
        series, weights = self.series[place], cohort.weights
        chances = (weights.powers[series, :, None] * weights.candidates[series]).ravel()
        powers, candidates = np.divmod(
            generator.choice(len(chances), count, p=chances / chances.sum()), len(self.system)
        )
        ahead = self.steps[place] - self.ends[place]
        shocks = generator.standard_normal((count, ahead.max() + 1))
        errors = simulate(self.system, self.histories[place, : self.ends[place]], candidates, shocks)[:, ahead]
        errors /= self.deviations[place].T[candidates]
        stretch = draw_stretch(generator, weights.df[series], count)[:, None]
        for which, power in enumerate(POWERS):
            drawn = powers == which
            root = np.hstack([self.between[place, which], self.effects[place, which]])
            if len(root) < root.shape[1] and np.isfinite(root).all():  # a smaller root takes fewer random numbers
                root = np.linalg.qr(root.T, mode="r").T
            more = generator.standard_normal((drawn.sum(), root.shape[1])) @ root.T
            z = self.location[place, which] + stretch[drawn] * (self.within[place, which] * errors[drawn] + more)
            errors[drawn] = from_z(z, power)
        with np.errstate(over="ignore"):
            paths: Floats = errors * cohort.unit[series]
        return paths


def outlooks(cohort: Cohort, rows: Rows, ahead: Ints) -> Iterator[Outlook]:
    """The forecasts at the rows `ahead` (S, H), a tile of series at a time."""
    family, weights = cohort.candidates.family, cohort.weights
    rows, history = cohort.history(rows)
    recent, starts, ends = history.latest(cohort.candidates.window)
    steps = ahead if rows.places is None else np.take_along_axis(rows.places, ahead, axis=1)
    steps = np.maximum(steps - starts[:, None], ends[:, None])
    future = np.take_along_axis(rows.columns, ahead[:, None], axis=2)
    system, _ = cohort.candidates.system(int(steps.max()) + 1)
    columns = np.concatenate([recent.transformed() - cohort.effects.at(recent.columns), recent.columns], axis=1)

    for tile in tiles(recent.values, ends, columns.shape[1] * len(system.loadings) * len(system)):
        at, effects, each = steps[tile], cohort.effects.take(tile), np.arange(len(tile))[:, None]
        distance = at - ends[tile, None]
        means, variances = predict(system, padded(columns[tile], at.max() + 1), ends[tile], int(distance.max()) + 1)
        means, deviations = means[each, :, at].swapaxes(1, 2), np.sqrt(variances[each, at])
        chances = weights.candidates[tile, :, None]
        location = (chances * means[:, :3]).sum(axis=-1)
        within = (chances * weights.sigma[tile, :, None] * deviations[:, None]).sum(axis=-1)
        between = np.sqrt(family.disagreement * chances) * (means[:, :3] - location[..., None])
        far = 1 - (1 + distance / cohort.candidates.pace) ** -0.5
        widening = np.exp(weights.widening[tile, :1] + weights.widening[tile, 1:] * far)[:, None]
        # A coefficient's error matters as far as its column departs from what the filter expects of it.
        unexpected = future[tile, None] - (chances[:, :, None] * means[:, None, 3:]).sum(axis=-1)
        yield Outlook(
            tile,
            location + effects.at(future[tile]),
            within * widening,
            between * widening[..., None],
            unexpected.swapaxes(2, 3) @ effects.root,
            *(system, recent.values[tile], ends[tile], at, deviations),
        )
