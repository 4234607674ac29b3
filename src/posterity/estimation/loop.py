"""The one loop over blocks, which every answer about a panel goes through."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from posterity.blocks import Block
from posterity.core.compiled import Floats, Ints, in_parallel
from posterity.errors import PosterityError, PosterityWarning
from posterity.estimation.base import Estimate, Settings
from posterity.panel import Panel
from posterity.terms import Auto, Changepoint, Cycle, Model, Noise, Ridge

Result = TypeVar("Result")

_NUMBERS_AT_ONCE = 4_000_000  # in the answer for one block


class Part:
    """One block of a run. Its data and its posteriors are each made only if they are asked for."""

    def __init__(self, run: "Run", series: Ints, horizon: int, kept: Estimate | None) -> None:
        self.series = series  # their places in the panel
        self._run, self._horizon, self._estimate = run, horizon, kept
        self._block: Block | None = None

    # Not cached_property: on Python 3.11 that takes one lock for all instances.
    @property
    def block(self) -> Block:
        if self._block is None:
            self._block = self._run.panel.block(self.series, self._horizon)
        return self._block

    @property
    def estimate(self) -> Estimate:
        if self._estimate is None:
            self._estimate = estimate(self._run.model, self.block, self._run.settings)
        return self._estimate

    def placed(self, problems: Mapping[int, str]) -> dict[int, str]:
        """Messages by place in the block, as messages by place in the panel."""
        return {int(self.series[place]): message for place, message in problems.items()}


@dataclass(frozen=True)
class Run:
    """A model applied to a panel. Unless its estimates are kept, each is made when needed and then let go."""

    panel: Panel
    model: Model
    settings: Settings
    kept: tuple[tuple[Ints, Estimate], ...] = ()

    def keep(self) -> "Run":
        """The run with every block estimated."""
        return replace(self, kept=tuple(self.each(lambda part: (part.series, part.estimate))))

    def take(self, series: Ints) -> "Run":
        """The run of some of the series. Their results are the same, as none depends on its neighbours."""
        return Run(self.panel.take(series), self.model, self.settings)

    @property
    def problems(self) -> dict[int, str]:
        """Why each failed series failed, so far as is known."""
        found = {int(series[place]): why for series, each in self.kept for place, why in each.problems.items()}
        return found | dict(self.panel.problems)

    def each(self, work: Callable[[Part], Result], horizon: int = 0, numbers: int = 0) -> Iterator[Result]:
        """`work` on each block, on all cores. A block is cut smaller if `numbers` for each series would be too many."""
        most = max(1, _NUMBERS_AT_ONCE // max(numbers, 50 * horizon, 1))
        chunks = self.kept or ((series, None) for series in self.panel.chunks(horizon))
        parts = (
            Part(self, series[start : start + most], horizon, kept if len(series) <= most else None)
            for series, kept in chunks
            for start in range(0, len(series), most)
        )
        return in_parallel(work, parts)

    def gather(self, work: Callable[[Part], Floats], horizon: int = 0, numbers: int = 0) -> Floats:
        """`work`'s arrays, whose first axis is the block's series, as one array over the panel's."""
        whole = np.empty(0)
        for series, piece in self.each(lambda part: (part.series, work(part)), horizon, numbers):
            if not len(whole):
                whole = np.empty((len(self.panel), *piece.shape[1:]))
            whole[series] = piece
        return whole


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


def report_problems(panel: Panel, problems: Mapping[int, str]) -> None:
    """Refuse if no series is left; otherwise warn once of those that failed."""
    if not problems:
        return
    first = min(problems)
    if not panel.keys.width:
        raise PosterityError(problems[first])
    if len(problems) == len(panel):
        raise PosterityError(
            f"None of the {len(panel):,} series can be used. For {panel.label(first)}: {problems[first]}"
        )
    message, count = Counter(problems[series] for series in sorted(problems)).most_common(1)[0]
    example = min(series for series, why in problems.items() if why == message)
    others = f" and {count - 1:,} more" if count > 1 else ""
    warnings.warn(
        f"{len(problems):,} of {len(panel):,} series failed, and have nulls; `problems` lists them. "
        f"For {panel.label(example)}{others}: {message}",
        PosterityWarning,
        stacklevel=4,
    )
