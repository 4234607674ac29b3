"""The one loop over blocks, which every answer about a panel goes through."""

import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from posterity.blocks import Block
from posterity.core.compiled import Floats, Ints, in_parallel
from posterity.errors import PosterityError, PosterityWarning
from posterity.estimation.base import Estimate, Settings
from posterity.panel import Panel
from posterity.progress import progress
from posterity.terms import Auto, Changepoint, Cycle, Model, Noise, Ridge
from posterity.terms.dated import Holidays

Result = TypeVar("Result")

_NUMBERS_AT_ONCE = 4_000_000  # in the answer for one block
_MESSAGES_COUNTED = 1000
_IN_PROBLEMS = "`problems` lists them"
IN_THE_COLUMN = "the column `problem` says why"

# Until glibc has seen a large array freed, it hands each block's arrays back to the system and faults them in again,
# which takes a tenth of a run. See M_MMAP_THRESHOLD in mallopt(3). No page of this one is touched.
np.empty(16 << 20, np.uint8)


class Part:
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
            self._estimate = estimate(self.run.model, self.block, self.run.settings)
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

    def keep(self) -> "Run":
        """The run with every block estimated."""
        return replace(self, kept=tuple(self.each(lambda part: (part.series, part.estimate))))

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

    def parts(self, horizon: int = 0, numbers: int = 0) -> Iterator[Part]:
        """The blocks. One is cut smaller if `numbers` for each series would be too many."""
        most = max(1, _NUMBERS_AT_ONCE // max(numbers, 50 * horizon, 1))
        chunks = self.kept or ((series, None) for series in self.panel.chunks(horizon, self.column_sets()))
        for series, kept in chunks:
            for start in range(0, len(series), most):
                yield Part(self, series[start : start + most], horizon, kept if len(series) <= most else None)

    def each(self, work: Callable[[Part], Result], horizon: int = 0, numbers: int = 0) -> Iterator[Result]:
        """`work` on each block, on all cores."""
        return work_through(self.parts(horizon, numbers), work, len(self.panel))

    def gather(self, work: Callable[[Part], Floats], horizon: int = 0, numbers: int = 0) -> Floats:
        """`work`'s arrays, whose first axis is the block's series, as one array over the panel's."""
        whole = np.empty(0)
        for series, piece in self.each(lambda part: (part.series, work(part)), horizon, numbers):
            if not len(whole):
                whole = np.empty((len(self.panel), *piece.shape[1:]))
            whole[series] = piece
        return whole


def work_through(parts: Iterable[Part], work: Callable[[Part], Result], series: int) -> Iterator[Result]:
    """`work` on each part, on all cores and in order, under a bar that counts up to this many series."""
    with progress(series) as advance:
        for count, result in in_parallel(lambda part: (len(part.series), work(part)), parts):
            advance(count)
            yield result


def estimate(model: Model, block: Block, settings: Settings) -> Estimate:
    """The posteriors of a block's series. Each kind of model is imported, and so compiled, only if it is used."""
    if model.find(Auto):
        from posterity.estimation import automatic

        return automatic.estimate(model, block, settings)
    if any(isinstance(term, Noise | Cycle | Changepoint | Ridge) for term in model.terms):
        from posterity.estimation import mixed

        return mixed.estimate(model, block, settings)
    from posterity.estimation import written

    return written.estimate(model, block, settings)


class Failures:
    """A count of the series that failed, over one panel or many pieces of one, in bounded memory."""

    def __init__(self) -> None:
        self.series = self.failed = 0
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}  # the first series with each message

    def add(self, panel: Panel, problems: Mapping[int, str]) -> None:
        self.series, self.failed = self.series + len(panel), self.failed + len(problems)
        for series, why in sorted(problems.items()):
            if why not in self._examples and len(self._examples) < _MESSAGES_COUNTED:
                self._examples[why] = panel.label(series)
            if why in self._examples:
                self._counts[why] += 1

    def check(self) -> None:
        """Refuse if no series is left."""
        if self.failed and self.failed == self.series:
            why, label = next(iter(self._examples.items()))
            raise PosterityError(
                f"None of the {self.series:,} series can be used. For {label}: {why}" if label else why
            )

    def warn(self, where: str = _IN_PROBLEMS) -> None:
        """Warn once, if any failed. `where` says where the reasons are."""
        for why, count in self._counts.most_common(1):
            others = f" and {count - 1:,} more" if count > 1 else ""
            warnings.warn(
                f"{self.failed:,} of {self.series:,} series failed, and have nulls; {where}. "
                f"For {self._examples[why]}{others}: {why}",
                PosterityWarning,
                stacklevel=_depth_of_caller(),
            )


def report_problems(panel: Panel, problems: Mapping[int, str], where: str = _IN_PROBLEMS) -> None:
    """Refuse if no series is left; otherwise warn once of those that failed."""
    failures = Failures()
    failures.add(panel, problems)
    failures.check()
    failures.warn(where)


def _depth_of_caller() -> int:
    """The `stacklevel` at which a warning points to the user's own line."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return next((depth for depth, name in enumerate(modules, 1) if not name.startswith("posterity.")), 1)
