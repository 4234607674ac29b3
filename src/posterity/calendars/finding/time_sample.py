"""The series from which a calendar is found, and how much say each has."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.runtime.compiled import Bools, Floats, Ints

_SPARSE_MOVE = 30  # steps
_FULL_VOTE = 12  # rows; a longer series has no more say, so that one long bad series is outvoted

Numbers = NDArray[Any]


@dataclass(frozen=True)
class Sample:
    """Series of increasing times, none empty, end to end."""

    times: Numbers
    offsets: Ints

    @classmethod
    def of(cls, times: Numbers, offsets: Ints) -> Sample:
        """Leaves out empty series and repeated times."""
        if len(offsets) > 2:
            offsets = np.unique(offsets)
        sample = cls(times, offsets)
        if not len(sample.gaps) or sample.gaps.min() > 0:
            return sample
        series = np.repeat(np.arange(len(offsets) - 1), sample.lengths)
        if sample.gaps.min() < 0:  # the clocks went back
            times = times[np.lexsort((times, series))]
        is_new = np.append(True, (times[1:] != times[:-1]) | (series[1:] != series[:-1]))
        return cls(times[is_new], np.append(0, np.cumsum(is_new))[offsets])

    @cached_property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def votes(self) -> Floats:
        """(series,), adding up to 1."""
        says = np.minimum(self.lengths, _FULL_VOTE) - 0.99
        votes: Floats = says / says.sum()
        return votes

    @cached_property
    def gaps(self) -> Numbers:
        return self.differences(self.times)

    @cached_property
    def gap_votes(self) -> Floats:
        return np.repeat(self.votes / np.maximum(self.lengths - 1, 1), self.lengths - 1)

    def differences(self, values: Numbers) -> Numbers:
        """From each row's value to the next one's in its series."""
        differences = values[1:] - values[:-1]
        return differences if len(self.offsets) == 2 else np.delete(differences, self.offsets[1:-1] - 1)

    def gap_quantiles(self, *quantiles: float) -> list[Any]:
        if len(self.offsets) == 2:
            gaps = np.sort(self.gaps)
            return [gaps[int(q * (len(gaps) - 1))].item() for q in quantiles]
        order = np.argsort(self.gaps)
        votes = np.cumsum(self.gap_votes[order])
        return list(self.gaps[order[np.searchsorted(votes, np.array(quantiles) * votes[-1])]].tolist())

    def share(self, values: Numbers) -> float:
        """The mean of `values` (series,) by the votes."""
        return _weighted_sum(values, self.votes)

    def count(self, flags: Bools) -> Ints:
        """(series,): how many rows of each are flagged."""
        return np.add.reduceat(flags, self.offsets[:-1], dtype=np.int64)

    def follows(self, on_grid: Bools) -> Bools:
        """(series,): which are on a grid, but for a stray row or two that the user should hear of."""
        return self.count(~on_grid) <= np.where(self.lengths < 10, 0, np.maximum(1, self.lengths // 100))

    def take(self, chosen: Bools) -> Sample:
        if chosen.all():
            return self
        return Sample(self.times[np.repeat(chosen, self.lengths)], np.append(0, np.cumsum(self.lengths[chosen])))

    def typical_series(self) -> Numbers:
        """The times of a series with a full say and a middling spacing."""
        chosen = 0
        if len(self.offsets) > 2:
            able = np.flatnonzero(self.votes == self.votes.max())
            spans = self.times[self.offsets[able + 1] - 1] - self.times[self.offsets[able]]
            chosen = able[
                np.argsort(spans / np.maximum(self.lengths[able] - 1, 1), kind="stable")[(len(able) - 1) // 2]
            ]
        return self.times[self.offsets[chosen] : self.offsets[chosen + 1]]

    def fills(self, steps: Ints, sparse: bool) -> bool:
        """Whether the rows, at these steps, are a grid with gaps rather than times on none.

        They are if a fifth of the rows follow on from the last; where absent rows are expected, if they come soon.
        """
        soon = self.differences(steps) <= (_SPARSE_MOVE if sparse else 1)
        if len(self.offsets) == 2:
            return bool(5 * np.count_nonzero(soon) >= len(soon))
        return bool(5 * _weighted_sum(soon, self.gap_votes) >= self.gap_votes.sum())


def _weighted_sum(values: Numbers, weights: Floats) -> float:
    """Not by `@`: a long product wakes BLAS's threads, which then spin for a tenth of a second on the cores we need."""
    return float((values * weights).sum())
