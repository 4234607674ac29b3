"""The one loop over blocks, which every answer about a panel goes through."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from posterity.models.interface import Estimate, Estimator, Settings
from posterity.models.kinds import estimator_of
from posterity.panel import Panel
from posterity.panel.block import Block
from posterity.runtime.compiled import Floats, Ints, in_parallel
from posterity.runtime.progress import progress
from posterity.terms import Model, Ridge
from posterity.terms.dated import Holidays

Result = TypeVar("Result")

_NUMBERS_AT_ONCE = 4_000_000  # in the answer for one block

# Until glibc has seen a large array freed, it hands each block's arrays back to the system and faults them in again,
# which takes a tenth of a run. See M_MMAP_THRESHOLD in mallopt(3). No page of this one is touched.
np.empty(16 << 20, np.uint8)


class Job:
    """One block of a run. Its data and its posteriors are each made only if they are asked for."""

    def __init__(self, run: "Run", series: Ints, horizon: int, kept: Estimate | None) -> None:
        self.run = run
        self.series = series  # their places in the panel
        self._horizon, self._estimate = horizon, kept
        self._block: Block | None = None

    # Not cached_property: on Python 3.11 that takes one lock for all instances.
    @property
    def block(self) -> Block:
        if self._block is None:
            self._block = self.run.panel.block(self.series, self._horizon)
        return self._block

    @property
    def estimate(self) -> Estimate:
        if self._estimate is None:
            self._estimate = self.run.estimator.estimate(self.block, {})
        return self._estimate

    def placed(self, problems: Mapping[int, str]) -> dict[int, str]:
        """Messages by place in the block, as messages by place in the panel."""
        return {int(self.series[place]): message for place, message in problems.items()}


@dataclass(frozen=True, eq=False)
class Run:
    """A model applied to a panel. Unless its estimates are kept, each is made when needed and then let go."""

    panel: Panel
    model: Model
    settings: Settings
    kept: tuple[tuple[Ints, Estimate], ...] = ()

    @property
    def estimator(self) -> Estimator:
        return estimator_of(self.model, self.settings)

    def keep(self) -> "Run":
        """The run with every block estimated."""
        return replace(self, kept=tuple(self.each(lambda job: (job.series, job.estimate))))

    def estimates_of(self, series: Ints) -> list[tuple[Ints, Estimate]]:
        """What to keep of some of the series, in blocks that hold no others."""
        return [(series[places], estimate) for places, estimate in self.take(series).keep().kept]

    def take(self, series: Ints) -> "Run":
        """The run of some of the series. Their results are the same, as none depends on its neighbours."""
        return Run(self.panel.take(series), self.model, self.settings)

    @property
    def problems(self) -> dict[int, str]:
        """Why each failed series failed, so far as is known."""
        found = {int(series[place]): why for series, each in self.kept for place, why in each.problems.items()}
        return found | dict(self.panel.problems)

    def column_sets(self) -> Ints:
        """(S,): a number that is the same for series that have the same columns, and so may share a block.

        A series has the holidays of its own years. With a neighbour's too, its draws would be different ones.
        """
        ridge, panel = self.model.find(Ridge), self.panel
        if self.model.find(Holidays) or (ridge and ridge.shrunk.find(Holidays)):
            ends = panel.calendar.times(np.array([panel.first, panel.first + panel.lengths]))
            if ends.dtype.is_temporal():
                first, last = ends.dt.year().to_numpy().astype(np.int64).reshape(2, -1)
                return np.asarray(first * 100_000 + last)
        return np.zeros(len(panel), np.int64)

    def jobs(self, horizon: int = 0, numbers: int = 0) -> Iterator[Job]:
        """The blocks. One is cut smaller if `numbers` for each series would be too many."""
        most = max(1, _NUMBERS_AT_ONCE // max(numbers, 50 * horizon, 1))
        chunks = self.kept or ((series, None) for series in self.panel.chunks(horizon, self.column_sets()))
        for series, kept in chunks:
            for start in range(0, len(series), most):
                yield Job(self, series[start : start + most], horizon, kept if len(series) <= most else None)

    def each(self, work: Callable[[Job], Result], horizon: int = 0, numbers: int = 0) -> Iterator[Result]:
        """`work` on each block, on all cores."""
        return work_through(self.jobs(horizon, numbers), work, len(self.panel))

    def gather(self, work: Callable[[Job], Floats], horizon: int = 0, numbers: int = 0) -> Floats:
        """`work`'s arrays, whose first axis is the block's series, as one array over the panel's."""
        whole = np.empty(0)
        for series, piece in self.each(lambda job: (job.series, work(job)), horizon, numbers):
            if not len(whole):
                whole = np.empty((len(self.panel), *piece.shape[1:]))
            whole[series] = piece
        return whole


def work_through(jobs: Iterable[Job], work: Callable[[Job], Result], series: int) -> Iterator[Result]:
    """`work` on each job, on all cores and in order, under a bar that counts up to this many series."""
    with progress(series) as advance:
        for count, result in in_parallel(lambda job: (len(job.series), work(job)), jobs):
            advance(count)
            yield result
