"""The effects in one series, term by term."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posterity.models.auto.effects.fitting import Effects
from posterity.models.auto.observations import Observations
from posterity.runtime.compiled import Floats, Ints


@dataclass(frozen=True)
class OwnEffects:
    """Arrays are (3, G): on the scale of each power, along the grid."""

    effects: Effects  # of the series' cohort
    observed: Observations  # likewise
    series: int

    @property
    def reference(self) -> Floats:
        """(3, 1): the effect where `parts` are measured from, which is part of the level."""
        return np.asarray(self.effects.mean[self.series] @ self._offsets)[:, None]

    def parts(self, spans: Mapping[str, slice]) -> Iterator[tuple[str, Floats, Floats]]:
        """The name, the mean and the standard deviation of each fixed season, and of the named columns in each span."""
        basis, (owners, columns) = self.effects.basis, self._columns
        seasons = {each.label: slice(at, at + 1) for at, each in enumerate(basis.seasons, len(basis.terms.names))}
        for name, span in [*seasons.items(), *spans.items()]:
            (places,) = np.nonzero((owners >= span.start) & (owners < span.stop))
            own = columns[places] - self._offsets[places, None]
            yield name, self.effects.mean[self.series][:, places] @ own, self._deviation(places, own)

    def deviation(self) -> Floats:
        """Of the sum of all the effects."""
        owners, columns = self._columns
        return self._deviation(np.arange(len(owners)), columns)

    def errors(self, count: int, generator: np.random.Generator) -> Floats:
        """(count, 3, G): draws of the error in that sum."""
        root = self.effects.root[self.series]
        return np.asarray(
            (generator.standard_normal((count, root.shape[2])) @ root.mT @ self._columns[1]).swapaxes(0, 1)
        )

    @cached_property
    def _columns(self) -> tuple[Ints, Floats]:
        """Each column's owner (q,), and the columns (q, G), measured from their centres."""
        own = np.array([self.series])
        pairs = [(each.owner, each.values[0]) for each in self.effects.columns(self.observed.take(own), own)]
        return np.array([owner for owner, _ in pairs]), np.array([values for _, values in pairs])

    @cached_property
    def _offsets(self) -> Floats:
        """(q,): a column is measured from 0 if it has been there, like a promotion, and otherwise from its centre."""
        basis, owners, s = self.effects.basis, self._columns[0], self.series
        beyond = np.zeros(len(basis.seasons), np.bool_)
        was_zero = np.append((basis.low[s] <= 0) & (basis.high[s] >= 0), beyond)[owners]
        is_zero_too = np.append(basis.is_flag[s], beyond)[owners] | (owners == np.arange(len(owners)))
        return np.asarray(-self.effects.centre[s] * (was_zero & is_zero_too))

    def _deviation(self, places: Ints, columns: Floats) -> Floats:
        deviation = np.zeros((self.effects.mean.shape[1], columns.shape[1]))
        for which in np.flatnonzero(self.effects.weights[self.series]).tolist():
            root = np.asarray(np.linalg.qr(self.effects.root[self.series, which, places].T, mode="r"))
            deviation[which] = np.linalg.norm(root @ columns, axis=0)
        return deviation
