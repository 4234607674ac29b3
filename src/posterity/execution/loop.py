"""The one loop over blocks, which every answer about a panel goes through."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from posterity.distributions.mixture import Distributions
from posterity.io import Reading
from posterity.models.ceiling import under_ceiling
from posterity.models.interface import Estimate, Estimator, Prior, Settings
from posterity.models.kinds import estimator_of
from posterity.models.reconciled import Agreement, outline, reconcile, reconciled
from posterity.panel import Panel, with_future
from posterity.panel.block import Block
from posterity.panel.sharing import sample_of
from posterity.panel.totals import Hierarchy, without_totals
from posterity.runtime.compiled import Floats, Ints, in_parallel
from posterity.runtime.progress import progress
from posterity.terms import Model

_NUMBERS_AT_ONCE = 4_000_000  # in the answer for one block
_STEPS_KEPT = 300_000  # of the forecasts that were made for totals to agree, and are slow to make again


class Job:
    """One block of a run. Its data and its posteriors are each made only if they are asked for."""

    def __init__(self, run: Run, series: Ints, horizon: int, kept: Estimate | None) -> None:
        self.run = run
        self.series = series  # their places in the panel
        self._horizon, self._kept = horizon, kept

    @cached_property
    def block(self) -> Block:
        return self.run.panel.block(self.series, self._horizon)

    @cached_property
    def own_estimate(self) -> Estimate:
        """The estimate before it is made to agree with any totals."""
        return self.run.estimate(self.series, self.block) if self._kept is None else self._kept

    @property
    def estimate(self) -> Estimate:
        run, own = self.run, self.own_estimate
        if not run.adds_up:
            return own
        lacking = run.agreement(self._horizon).problems if self._horizon else {}
        problems = {place: lacking[each] for place, each in enumerate(self.series.tolist()) if each in lacking}
        made = run.outlined.get(self.series.tobytes(), {})
        return reconciled(
            own, lambda horizon: run.agreement(horizon).move.take(self.series), problems | dict(own.problems), made
        )

    def placed(self, problems: Mapping[int, str]) -> dict[int, str]:
        """Messages by place in the block, as messages by place in the panel."""
        return {int(self.series[place]): message for place, message in problems.items()}


@dataclass(frozen=True, eq=False)
class Run:
    """A model applied to a panel. Unless its estimates are kept, each is made when needed and then let go.

    Unless it is given a prior, it learns one from its own panel when that is first needed.
    """

    panel: Panel
    model: Model
    settings: Settings
    learned: Prior | None = None
    kept: tuple[tuple[Ints, Estimate], ...] = ()
    is_part: bool = False  # of a larger panel, from which its prior was learned
    whole: tuple[Run, Ints] | None = None  # the run with totals that this is a part of, and its places there
    _agreed: dict[int, Agreement] = field(default_factory=dict, init=False)  # at the latest horizon
    outlined: dict[bytes, dict[int, Distributions]] = field(default_factory=dict, init=False)  # its blocks' forecasts

    def __post_init__(self) -> None:
        if self.panel.unstarted and self.estimator.takes_unstarted and self.settings.share:
            object.__setattr__(self, "panel", self.panel.with_unstarted())

    @property
    def prior(self) -> Prior:
        """What the series have learned from each other."""
        if (prior := self.learned) is None:
            object.__setattr__(self, "learned", prior := learn(self.estimator, self.panel))
        return prior

    @property
    def upper(self) -> float:
        """The ceiling of forecasts."""
        if self.settings.upper is not None:
            return self.settings.upper
        return self.panel.ceiling if self.estimator.is_adaptive else np.inf

    @property
    def estimator(self) -> Estimator:
        return estimator_of(self.model, self.settings)

    @property
    def adds_up(self) -> bool:
        """Whether the forecasts are made to agree with totals."""
        return bool(self.panel.groupings or self.whole)

    def estimate(self, series: Ints, block: Block) -> Estimate:
        """The second stage, for the block of these series. A total has neither their prior nor their bounds."""
        if self.panel.is_total is None or not self.panel.is_total[series[0]]:
            return under_ceiling(self.estimator.fit(block, self.prior), self.upper)
        lower = self.settings.lower
        settings = replace(self.settings, lower=-np.inf if lower is not None and lower < 0 else lower, upper=np.inf)
        return estimator_of(self.model, settings).estimate(block, {})

    def agreement(self, horizon: int) -> Agreement:
        """How to move each forecast so that they add up. It takes a pass over the whole panel."""
        if self.whole:
            return self.whole[0].agreement(horizon).take(self.whole[1])
        if (agreed := self._agreed.get(horizon)) is None:
            outlines = np.empty((len(self.panel), 4, horizon))

            def fill(job: Job) -> None:
                forecast = job.own_estimate.forecast(job.block, horizon)
                outlines[job.series] = outline(self.estimator, job.own_estimate, job.block, forecast)
                if self.estimator.is_adaptive and len(self.panel) * horizon <= _STEPS_KEPT:
                    self.outlined[job.series.tobytes()] = {horizon: forecast}

            self.outlined.clear()
            list(work_through(self._jobs(horizon), fill, len(self.panel)))
            self._agreed.clear()
            self._agreed[horizon] = agreed = reconcile(self.panel, outlines, self.upper)
        return agreed

    def ready(self) -> Run:
        """The run for one forecast. It keeps its estimates only if totals would have them made twice."""
        return self.keep() if self.panel.groupings and not self.kept else self

    def with_future(self, future: Reading) -> Run:
        """The run with a table of future covariates."""
        if not self.whole:
            return replace(self, panel=with_future(self.panel, future))
        run, places = self.whole[0].with_future(future), self.whole[1]
        return replace(self, panel=run.panel.take(places), whole=(run, places))

    def keep(self) -> Run:
        """The run with every block estimated."""
        kept = tuple(self.each(lambda job: (job.series, job.own_estimate)))
        return replace(self, kept=kept)

    def estimates_of(self, series: Ints) -> list[tuple[Ints, Estimate]]:
        """What to keep of some of the series, in blocks that hold no others."""
        return [(series[places], estimate) for places, estimate in self.take(series).keep().kept]

    def keep_with(self, kept: list[tuple[Ints, Estimate]]) -> Run:
        """The same, where the estimates of some blocks are at hand."""
        left = np.ones(len(self.panel), np.bool_)
        for series, _ in kept:
            left[series] = False
        if len(rest := np.flatnonzero(left)):
            kept = kept + self.estimates_of(rest)
        return replace(self, kept=tuple(kept))

    def take(self, series: Ints) -> Run:
        """The run of some of the series. It keeps the prior, so their results are the same."""
        whole = (self, series) if self.adds_up else None
        return Run(self.panel.take(series), self.model, self.settings, self.prior, is_part=True, whole=whole)

    def refitted(self, panel: Panel) -> Run:
        """The run on a later state of the panel. It learns again, unless the series that it learned from are gone."""
        return Run(panel, self.model, self.settings, self.prior if self.is_part else None, is_part=self.is_part)

    @property
    def problems(self) -> dict[int, str]:
        """Why each failed series failed, so far as is known."""
        found = {int(series[place]): why for series, each in self.kept for place, why in each.problems.items()}
        return self.with_their_totals(found | dict(self.panel.problems))

    def with_their_totals(self, problems: dict[int, str]) -> dict[int, str]:
        """These problems, and one for each total that sums a series which has one."""
        if not (problems and self.panel.groupings):
            return problems
        return problems | Hierarchy(self.panel).incomplete(self.panel, problems)

    def jobs(self, horizon: int = 0, numbers: int = 0) -> Iterator[Job]:
        """The blocks. One is cut smaller if `numbers` for each series would be too many."""
        if horizon and self.adds_up:
            self.agreement(horizon)  # here, and not on each job's thread
        return self._jobs(horizon, numbers)

    def _jobs(self, horizon: int, numbers: int = 0) -> Iterator[Job]:
        _ = self.prior  # likewise
        most = max(1, _NUMBERS_AT_ONCE // max(numbers, 50 * horizon, 1))
        chunks = self.kept or ((series, None) for series in self.estimator.chunks(self.panel, horizon))
        for series, kept in chunks:
            for start in range(0, len(series), most):
                yield Job(self, series[start : start + most], horizon, kept if len(series) <= most else None)

    def each[Result](self, work: Callable[[Job], Result], horizon: int = 0, numbers: int = 0) -> Iterator[Result]:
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


def learn(estimator: Estimator, panel: Panel) -> Prior:
    """The first stage of a fit. A panel's sample gives the same prior as the panel."""
    size = estimator.sample_size(panel.calendar) if estimator.settings.share else None
    sample = None if size is None else sample_of(without_totals(panel), size)
    return {} if sample is None else estimator.learn(sample)


def work_through[Result](jobs: Iterable[Job], work: Callable[[Job], Result], series: int) -> Iterator[Result]:
    """`work` on each job, on all cores and in order, under a bar that counts up to this many series."""
    with progress(series) as advance:
        for count, result in in_parallel(lambda job: (len(job.series), work(job)), jobs):
            advance(count)
            yield result
