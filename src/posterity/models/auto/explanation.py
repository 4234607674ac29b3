"""One series taken apart: its curve, the components of that, and its residuals, in the units of y."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posterity.distributions.quantiles import LARGEST, t_quantile
from posterity.distributions.uncertain import median_and_tails
from posterity.models.auto.adjusting.departures import Departures
from posterity.models.auto.adjusting.zeros import chance_of_closure
from posterity.models.auto.cohort import Adjusted, Cohort
from posterity.models.auto.effects.parts import OwnEffects
from posterity.models.auto.observations import Observations
from posterity.models.auto.structural.curves import Past, pasts
from posterity.runtime.compiled import Bools, Floats, Ints

CORRECTION = "short term"  # the component that takes the curve to the forecast's median


def explanations(
    cohort: Cohort, observed: Observations, medians: Floats, wanted: Ints
) -> Iterator[tuple[int, Explanation]]:
    """The `wanted` series of a cohort with their places, each over its history and its forecast's `medians` (S, H)."""
    adjusted = cohort.adjust(observed)
    found = cohort.departures(adjusted.values, observed)
    kept = np.where(found.discounted[wanted], np.nan, adjusted.values[wanted])
    for place, past in pasts(cohort.candidates, kept, cohort.allowed[wanted], found.restarts[wanted], cohort.counts):
        s = int(wanted[place])
        yield s, Explanation(cohort, observed, adjusted, found.take(np.array([s])), s, past, medians[s])


@dataclass(frozen=True)
class Explanation:
    """Arrays along the grid are (G,), and answers are along the series' T rows."""

    cohort: Cohort
    observed: Observations  # of the whole cohort
    adjusted: Adjusted  # likewise
    found: Departures  # of this series alone
    series: int
    past: Past
    median: Floats  # (H,) of the forecast

    @property
    def steps(self) -> Ints:
        return self.observed.steps[self.series, : self.observed.lengths[self.series] + len(self.median)]

    def curve(self, level: float) -> Floats:
        """(T, 3): the median and the bounds."""
        smoothed, scores = self.past.curve(), self._scores(level)
        band = self.restored(smoothed.mean + np.sqrt(smoothed.variance) * scores, self._effect)
        if self.terms and self._effect is not None:
            more = self.restored(smoothed.mean[None], self._effect + self.terms.deviation() * scores[:, None]) - band[0]
            band = band[0] + np.sign(scores) * np.hypot(band - band[0], more)
        return self._bounded(band[:, self.steps] + self._correction(band[0])).T

    def draws(self, count: int, generator: np.random.Generator) -> Floats:
        """(count, T) curves."""
        effect = self._effect
        if self.terms and effect is not None:
            effect = effect + self.terms.errors(count, generator)
        curves = self.restored(self.past.draws(count, generator), effect)[:, self.steps]
        return self._bounded(
            curves
            + (
                self._correction(self.restored(self.past.curve().mean[None], self._effect)[0])
                if len(self.median)
                else 0
            )
        )

    def components(self, spans: Mapping[str, slice], level: float) -> Iterator[tuple[str, Floats]]:
        """Each (T, 3). `spans` are the added terms' columns. A name may come twice, and is then the sum."""
        s, scores, before = self.series, self._scores(level), np.zeros(1)
        z, effect, logs = np.zeros(1), self.terms.reference if self.terms else np.zeros(1), np.zeros(1)

        def added(name: str, band: Floats) -> tuple[str, Floats]:
            nonlocal before
            part, before = band - before, band[0]
            return name, np.broadcast_to(part, (3, part.shape[1]))[:, self.steps].T

        for name, (mean, variance) in self.past.parts().items():
            yield added(name, self._restored(z + mean + np.sqrt(variance) * scores, effect, logs, False))
            z = z + mean
        for shared, log in zip(self.cohort.shared, self.adjusted.seasons, strict=True):
            yield added(shared.season.label, self._restored(z[None], effect, logs := logs + log[s], False))
        for name, part, doubt in self.terms.parts(spans) if self.terms else ():
            yield added(name, self._restored(z[None], (effect := effect + part) + doubt * scores[:, None], logs, False))
        if any(each.effect[s].any() for each in self.adjusted.lifts):
            yield added("calendar", self._restored(z[None], effect, logs, True))
        if self._closed.any():
            yield added("closed", before[None] * ~self._closed)
        curve = before[self.steps]
        if (rest := self._bounded(curve + self._correction(before)) - curve)[len(curve) - len(self.median) :].any():
            yield CORRECTION, np.repeat(rest[:, None], 3, axis=1)

    def residuals(self) -> Floats:
        """(T,): standardised errors one step ahead. A value that was set aside has its distance from the curve."""
        errors, deviation = self.past.residuals()
        if (aside := self.found.discounted[0]).any():
            misses = self.past.to_z(self.adjusted.values[self.series]) - self.past.curve().mean
            errors = np.where(aside, misses / deviation, errors)
        return np.asarray(errors[self.steps])

    def restored(self, z: Floats, effect: Floats | None) -> Floats:
        """(n, G): the past's `z` (n or 1, G) in the units of y, with this `effect` (n or none, 3, G) and all else."""
        logs = sum((each[self.series] for each in self.adjusted.seasons), np.zeros(1))
        return np.asarray(self._restored(z, effect, logs, True) * ~self._closed)

    def _restored(self, z: Floats, effect: Floats | None, logs: Floats, lifted: bool) -> Floats:
        cohort, y, own = self.cohort, self.past.in_units(z), np.array([self.series])
        for recurring, lift in (
            reversed(list(zip(cohort.recurring, self.adjusted.lifts, strict=True))) if lifted else ()
        ):
            y = y + lift.effect[self.series] * recurring.scales(y, own)
        if cohort.effects and effect is not None:
            effect = effect.reshape(-1, *effect.shape[-2:])
            y = cohort.effects.shifted(y[None], effect.swapaxes(0, 1)[None], own)[0]
        with np.errstate(over="ignore"):
            return np.asarray(y * np.exp(logs) * cohort.unit[self.series])

    def _scores(self, level: float) -> Floats:
        return t_quantile(self.past.df, median_and_tails(level))[:, None]

    def _bounded(self, y: Floats) -> Floats:
        return np.clip(y, self.cohort.lower[self.series], LARGEST)

    def _correction(self, curve: Floats) -> Floats:
        """(T,): what takes the `curve` (G,) to the forecast's median, which the direct forecaster has a share in."""
        history = len(self.steps) - len(self.median)
        return np.append(np.zeros(history), self.median - curve[self.steps[history:]])

    @cached_property
    def _closed(self) -> Bools:
        closed, known = self.adjusted.closed[self.series].copy(), ~np.isnan(self.observed.values[self.series])
        if closed.any() and len(ahead := self.steps[self.observed.lengths[self.series] :]):
            closed[ahead] = chance_of_closure(closed, known, ahead, self.cohort.shape).chances > 0.5
        if self.observed.launches is not None:
            closed[: self.observed.launches[self.series]] = True
        return np.asarray(closed)

    @property
    def _effect(self) -> Floats | None:
        return None if self.adjusted.effects is None else self.adjusted.effects[self.series]

    @cached_property
    def terms(self) -> OwnEffects | None:
        return OwnEffects(self.cohort.effects, self.observed, self.series) if self.cohort.effects else None
