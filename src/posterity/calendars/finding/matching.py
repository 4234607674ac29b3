"""How well the series of a panel follow a grid."""

from dataclasses import dataclass

import numpy as np

from posterity.calendars.finding import proposals
from posterity.calendars.finding.time_sample import Sample
from posterity.calendars.grids import Grid
from posterity.calendars.parsing import Frequency
from posterity.runtime.compiled import Bools, Ints

PERFECT = np.inf
_LEAST_ROWS_NEAR = 5  # fewer are near some grid by chance


@dataclass(frozen=True)
class Match:
    grid: Grid
    sample: Sample
    steps: Ints  # (rows,)
    exact: Bools  # (series,) which are on the grid
    near: Bools  # (series,) which are on it or near it
    jitter: int = 0  # how far off the rows of those series are, at most
    score: float = PERFECT

    @classmethod
    def of(cls, grid: Grid, sample: Sample) -> Match:
        steps = grid.nearest(sample.times)
        misses = grid.label(steps) - sample.times
        if not np.count_nonzero(misses):
            everyone = sample.lengths > 0
            return cls(grid, sample, steps, everyone, everyone)
        distances = np.abs(misses)
        has_own_step = np.append(True, steps[1:] != steps[:-1])
        has_own_step[sample.offsets[:-1]] = True
        is_near = has_own_step & (distances <= proposals.most_jitter(grid.length, grid.day))
        exact = sample.follows(distances == 0)
        near = exact | (sample.follows(is_near) & (sample.lengths >= _LEAST_ROWS_NEAR))
        if 7 * grid.day <= grid.length < 25 * grid.day:  # most days are near a weekly label, so few may have moved
            near &= sample.count(distances < grid.day) >= 0.7 * sample.lengths
        jitter = int(distances.max(where=is_near & np.repeat(near, sample.lengths), initial=0))
        hits = sample.count(distances == 0) / sample.lengths
        return cls(grid, sample, steps, exact, near, jitter, sample.share(near + hits * (hits > 0.3)))

    @classmethod
    def best(cls, frequency: Frequency, sample: Sample, day: int) -> Match:
        """That of the grid of this frequency which fits best; of equals, the simplest."""
        matches: dict[Grid, Match] = {}
        for grid in proposals.grids(frequency, sample.typical_series(), day):
            if grid not in matches:
                matches[grid] = match = cls.of(grid, sample)
                if match.score == PERFECT:
                    return match
        return max(matches.values(), key=lambda match: match.score)

    @property
    def is_exact(self) -> bool:
        """Whether most of the series that are near the grid are right on it."""
        return self.score == PERFECT or 2 * self.sample.share(self.exact) >= self.sample.share(self.near)

    @property
    def has_gaps(self) -> bool:
        """Whether a good share of the series pass over steps, as all would if some were closed."""
        offsets = self.sample.offsets
        spans = self.steps[offsets[1:] - 1] - self.steps[offsets[:-1]]
        return self.sample.share(spans >= self.sample.lengths) >= 0.4

    def fills_grid(self, sparse: bool) -> bool:
        """Whether there are series near the grid, and enough of their rows are adjacent for it to be theirs."""
        if self.score == PERFECT:
            return self.sample.fills(self.steps, sparse)
        rows = np.repeat(self.near, self.sample.lengths)
        return bool(self.near.any()) and self.sample.take(self.near).fills(self.steps[rows], sparse)

    def other_anchors(self, frequency: Frequency, most: int) -> tuple[list[Grid], Bools]:
        """Grids of the same frequency that other series follow exactly, and (series,) which follow any or this."""
        grids: list[Grid] = []
        if self.score == PERFECT or len(self.exact) == 1:
            return grids, self.near
        untried, followers = ~self.exact & (self.sample.lengths >= 3), self.near.copy()
        while untried.any() and len(grids) < most:
            other = Match.best(frequency, self.sample.take(untried), self.grid.day)
            if not (other.exact.any() and other.fills_grid(sparse=False)):
                break
            grids.append(other.grid.numbered_like(self.grid))
            followers[untried] |= other.exact
            untried[untried] = ~other.exact
        return grids, followers
