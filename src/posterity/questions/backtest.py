"""Can I trust it? Forecasts from past cutoffs, set against what then happened."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Unpack, cast

import polars as pl

from posterity.api import DEFAULT_MODEL, ModelLike
from posterity.calendars.horizons import Horizon, check_length, steps_in
from posterity.errors import LOG, PosterityError
from posterity.execution.backtesting import (
    NAIVE,
    Trials,
    run_trials,
)
from posterity.execution.failures import report_problems
from posterity.execution.forecast_tables import LEVELS, steps_ahead
from posterity.execution.loop import Run
from posterity.io.frames import Table
from posterity.options import Options, Source, load, panel_of, settings_of, shaping_of
from posterity.presentation.charts.picture import Picture
from posterity.presentation.question_pictures import backtest_picture
from posterity.presentation.reports import sections
from posterity.presentation.reports.page import Item, Page, Section
from posterity.presentation.reports.sections import scores_grid, untitled
from posterity.presentation.summary import backtest_text
from posterity.presentation.wording import titled
from posterity.results.result import Result
from posterity.runtime.forking import fork_safe
from posterity.runtime.text import Passage
from posterity.terms import as_model
from posterity.terms.arguments import several

_WORST_SHOWN = 12


@fork_safe
@dataclass(frozen=True, repr=False, eq=False)
class Backtest(Result):
    """Forecasts from rolling cutoffs, and their scores beside those of a seasonal naive forecast."""

    _run: Run  # of the whole series, under the first model
    _source: Source
    _trials: Trials
    _problems: dict[int, str]
    _asked: dict[str, object]  # the arguments, for a report to repeat

    @property
    def horizon(self) -> int:
        return self._trials.horizon

    def table(self) -> Table:
        """model, keys, cutoff, time, actual, median and bounds. The cutoff is the last time that the model saw."""
        return self._out(self._trials.table(), times=["cutoff"])

    def scores(self, by: str | Sequence[str] | None = None) -> Table:
        """model, mase, quantile_loss, the coverage of each level, bias and wape.

        `mase` and `quantile_loss` are in units of the series' mean absolute change over a season, before the cutoff.
        `bias` and `wape` are the median's summed errors, and absolute errors, as shares of the actual sum.

        Args:
            by: "step", "series", a key, or a list of them. By default the scores are overall.
        """
        return self._out(self._trials.scores(by))

    def _picture(self) -> Picture:
        return backtest_picture(self._trials)

    def _page(self) -> Page:
        panel, scores = self._run.panel, self._trials.scores(None)
        lead: list[Item] = [*sections.coverage_cautions(scores), scores_grid(scores), sections.SCORES_EXPLAINED]
        parts = [Section("By step ahead", [untitled(self._picture())])]
        for key in panel.keys.columns if panel.keys.width > 1 else ():
            if key != "step" and 1 < panel.keys[key].n_unique() <= _WORST_SHOWN:
                by_key = self._trials.scores(key).sort(key, nulls_last=True, maintain_order=True)
                parts.append(Section(f"By {key}", [scores_grid(by_key, [key, "model"])]))
        if len(panel) > 1:
            by_series = self._trials.scores("series").filter(pl.col("model") != NAIVE).drop_nulls("quantile_loss")
            worst = by_series.sort("quantile_loss", descending=True).head(_WORST_SHOWN)
            grid = scores_grid(worst, [*panel.keys.columns, *(["model"] if len(scores) > 2 else [])])
            parts.append(Section("The series that most need a look", ["Those with the greatest quantile loss.", grid]))
        parts += [sections.failures(panel, self._problems), sections.reading(self._source, panel)]
        call = sections.call_text("backtest", self._source, self.horizon, **self._asked)
        return Page(
            titled(f"Backtest of {panel.value}", panel),
            self._source.path,
            str(self._passages()[0]),
            lead,
            parts,
            call,
        )

    def _passages(self) -> list[Passage]:
        return [backtest_text(self._trials), self._trials.scores(None)]


@fork_safe
def backtest(
    data: Any,
    horizon: Horizon,
    model: ModelLike | Sequence[ModelLike] = DEFAULT_MODEL,
    *,
    windows: int | None = None,
    step: Horizon = 1,
    levels: float | Sequence[float] = LEVELS,
    against: str | Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Backtest:
    """Forecast from past cutoffs with one model or several, each time knowing only the values up to the cutoff.

    The `windows` cutoffs are `step` periods apart, and the last is a horizon before the end of the data.
    By default there are 20, or as many as leave half of the series to fit. It takes the options of `fit`.
    The horizon and the step may be lengths of time, like "3 months".
    `against` names a column of someone's forecasts, or several. Each is scored as a model of that name, and then all
    models are scored on just the values that it has a forecast for.
    """
    given = cast(list[ModelLike], several(model))
    models = {each.strip() if isinstance(each, str) else str(each): as_model(each) for each in given}
    if not models:
        raise PosterityError('Give at least one model, like model="auto()".')
    check_length(horizon)
    shaping, settings = shaping_of(options), settings_of(options)
    plans = _plans(against, models)
    if plans and (how := options.get("aggregate")) not in (None, "mean"):
        raise PosterityError(
            f'Under aggregate="{how}" the column {plans[0]!r} would be averaged, and so be no forecast of the value. '
            "Give a table that has one row for each period."
        )
    covariates = list(dict.fromkeys([*(name for each in models.values() for name in each.covariates), *plans]))
    source = load(data, options, covariates).own(covariates)
    panel = panel_of(source, covariates, shaping)
    for note in dict.fromkeys(note for each in models.values() for note in each.notes(panel)):
        LOG.warning(note)
    horizon = steps_ahead(horizon, next(iter(models.values())), panel.calendar, panel.usual_last, has_future=False)
    step = steps_in(step, panel.calendar, panel.usual_last) if isinstance(step, str) else step
    trials = run_trials(panel, models, settings, horizon, windows=windows, step=step, levels=levels, against=plans)
    report_problems(panel, trials.problems)
    asked: dict[str, object] = {"model": list(models), "windows": windows, "step": step, "levels": levels}
    asked["against"] = against
    return Backtest(Run(panel, next(iter(models.values())), settings), source, trials, trials.problems, asked)


def _plans(against: str | Sequence[str] | None, models: Collection[str]) -> list[str]:
    """The columns to score, checked."""
    names = [] if against is None else several(against)
    if not all(isinstance(name, str) for name in names):
        raise PosterityError(f'against= names a column of forecasts, like "plan"; got {against!r}.')
    if twice := {*names} & {*models, NAIVE}:
        raise PosterityError(f"{twice.pop()!r} is the name of both a model and a column to score; rename the column.")
    return list(dict.fromkeys(map(str, names)))
