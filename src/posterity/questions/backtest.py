"""Can I trust it? Forecasts from past cutoffs, set against what then happened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Unpack, cast

import numpy as np
import polars as pl

from posterity import limits
from posterity.api import DEFAULT_MODEL, ModelLike
from posterity.distributions.validation import check_size
from posterity.errors import PosterityError
from posterity.execution.assembly import level_fractions, long_table, piece
from posterity.execution.failures import report_problems
from posterity.execution.forecast_tables import LEVELS, check_horizon
from posterity.execution.loop import Job, Run
from posterity.io.frames import Table
from posterity.models.interface import Settings
from posterity.options import Options, Source, load, panel_of, settings_of, shaping_of
from posterity.panel import Panel
from posterity.presentation.charts.picture import Picture
from posterity.presentation.question_pictures import backtest_picture
from posterity.presentation.reports import sections
from posterity.presentation.reports.page import Item, Page, Section
from posterity.presentation.reports.sections import scores_grid, untitled
from posterity.presentation.wording import steps_text, titled
from posterity.questions.scoring import DECILES, Yardsticks, known_mean, quantile_loss, yardsticks
from posterity.results.result import Result
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.forking import fork_safe
from posterity.runtime.text import Passage, count_text, time_text
from posterity.terms import Auto, Model, Season, as_model
from posterity.terms.arguments import several

NAIVE = "seasonal naive"

_USUAL_WINDOWS = 20
_FEWEST_ROWS = 3


class Trial(NamedTuple):
    """One model's forecasts from each of W cutoffs of S series."""

    bounds: Floats  # (S, W, horizon, 1 + 2 levels): the median, then each level's lower and upper bound
    loss: Floats  # (S, W, horizon)
    conditions: tuple[str, ...] = ()  # the covariates whose actual future it was given


_WORST_SHOWN = 12


@fork_safe
@dataclass(frozen=True, repr=False, eq=False)
class Backtest(Result):
    """Forecasts from rolling cutoffs, and their scores beside those of a seasonal naive forecast."""

    _run: Run  # of the whole series, under the first model
    _source: Source
    _columns: tuple[str, ...]
    _trials: Mapping[str, Trial]
    _steps: Floats  # (S, W, 1 + horizon): the cutoff, then the steps forecast
    _used: Bools  # (S, W)
    _yardsticks: Yardsticks
    _problems: dict[int, str]
    _asked: dict[str, object]  # the arguments, for a report to repeat

    @property
    def horizon(self) -> int:
        return int(self._steps.shape[2]) - 1

    def table(self) -> Table:
        """model, keys, cutoff, time, actual, median and bounds. The cutoff is the last time that the model saw."""
        return self._out(self._table(), times=["cutoff"])

    def scores(self, by: Literal["step", "series"] | None = None) -> Table:
        """model, mase, quantile_loss, and the coverage of each level; overall, or `by` step or series.

        Errors are in units of the series' mean absolute change over a season, before the cutoff. Lower is better.
        """
        return self._out(self._scores(by))

    def _table(self) -> pl.DataFrame:
        calendar = self._run.panel.calendar
        shown = np.repeat(self._used, self.horizon, axis=1)
        shown[list(self._problems), 0] = True
        steps = np.where(self._used[..., None], self._steps, np.nan)

        def flat(array: Floats) -> Floats:
            return np.where(self._used[..., None], array, np.nan).reshape(shown.shape)

        if self._run.panel.time in ("cutoff", "actual", *self._columns):
            raise PosterityError(f"The result has its own column {self._run.panel.time!r}; rename the one in the data.")
        facts: dict[str, Floats | pl.Series] = {
            "cutoff": calendar.times(flat(steps[..., :1].repeat(self.horizon, axis=2))[shown]),
            self._run.panel.time: calendar.times(flat(steps[..., 1:])[shown]),
            "actual": flat(self._yardsticks.actual),
        }
        tables = {}
        for name, trial in self._trials.items():
            if name != NAIVE:
                columns = {column: flat(trial.bounds[..., i]) for i, column in enumerate(self._columns)}
                tables[name] = long_table(self._run.panel, [piece(np.arange(len(shown)), facts | columns, shown)])
        return _by_model(tables)

    def _scores(self, by: str | None) -> pl.DataFrame:
        if by not in (None, "step", "series"):
            raise PosterityError(f'Scores are by "step", by "series", or overall with no argument; got {by!r}.')
        tables = {}
        for name, trial in self._trials.items():
            # Each series counts alike, however many of its values could be scored.
            means = {
                score: known_mean(each, 1 if by == "step" else (1, 2)) for score, each in self._losses(trial).items()
            }
            if by == "series":
                columns = [pl.Series(score, each, nan_to_null=True) for score, each in means.items()]
                table = long_table(self._run.panel, [(np.arange(len(self._run.panel)), columns)])
            else:
                overall = {score: np.atleast_1d(known_mean(each, 0)) for score, each in means.items()}
                steps = {"step": np.arange(1, self.horizon + 1)} if by else {}
                table = pl.DataFrame(steps | overall, nan_to_null=True)
            if any(each.conditions for each in self._trials.values()):
                table = table.with_columns(conditional_on=pl.lit(", ".join(trial.conditions) or None, pl.String))
            tables[name] = table
        return _by_model(tables)

    def _losses(self, trial: Trial) -> dict[str, Floats]:
        """(S, W, horizon) each, and NaN unless every model has a forecast to score."""
        actual, scale = self._yardsticks.actual, self._yardsticks.scale[..., None]
        scored = self._used[..., None] & ~np.isnan(actual)
        for name, each in self._trials.items():
            scored &= (name == NAIVE) | ~np.isnan(each.loss)
        scale = np.where(scale > 0, scale, np.nan)
        losses = {"mase": np.abs(actual - trial.bounds[..., 0]) / scale, "quantile_loss": trial.loss / scale}
        for i in range(1, len(self._columns), 2):
            held = (trial.bounds[..., i] <= actual) & (actual <= trial.bounds[..., i + 1])
            losses[self._columns[i].replace("lower", "coverage")] = held + 0 * trial.loss
        return {score: np.where(scored, each, np.nan) for score, each in losses.items()}

    def _picture(self) -> Picture:
        table = self._table() if len(self._run.panel) == 1 else None
        return backtest_picture(self._run.panel, table, self._scores("step"), NAIVE)

    def _page(self) -> Page:
        panel, scores = self._run.panel, self._scores(None)
        lead: list[Item] = [*sections.coverage_cautions(scores), scores_grid(scores), sections.SCORES_EXPLAINED]
        parts = [Section("By step ahead", [untitled(self._picture())])]
        if len(panel) > 1:
            by_series = self._scores("series").filter(pl.col("model") != NAIVE).drop_nulls("quantile_loss")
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
        scores = self._scores(None)
        *models, naive = scores.rows(named=True)
        best = min(models, key=lambda row: np.inf if row["quantile_loss"] is None else row["quantile_loss"])
        cutoffs = int(self._used.sum(axis=1).max())
        scope = f" of {int(self._used.any(axis=1).sum()):,} series" if self._run.panel.keys.width else ""
        reach = steps_text(self.horizon, self._run.panel.calendar)
        opening = f"From {count_text(cutoffs, 'cutoff')}{scope}, up to {reach} ahead"
        sentences = [f"{opening}."]
        if best["mase"] is not None and naive["mase"]:
            ratio = best["mase"] / naive["mase"]
            size = f"{1 - ratio:.0%} smaller than" if ratio <= 1 else f"{ratio:.2f} times"
            lead = (
                f"{best['model']} did best, with errors" if len(models) > 1 else f"the errors of {best['model']} were"
            )
            sentences = [f"{opening}: {lead} {size} those of a seasonal naive forecast."]
        held = [
            f"its {name.removeprefix('coverage_')}% intervals held {share:.0%}"
            for name, share in best.items()
            if name.startswith("coverage_") and share is not None
        ]
        if held:
            sentences.append(f"Of the values that followed, {' and '.join(held)}.")
        if given := dict.fromkeys(name for trial in self._trials.values() for name in trial.conditions):
            sentences.append(f"The scores are conditional on the actual future values of {', '.join(given)}.")
        return [" ".join(sentences), scores]


@fork_safe
def backtest(
    data: Any,
    horizon: int,
    model: ModelLike | Sequence[ModelLike] = DEFAULT_MODEL,
    *,
    windows: int | None = None,
    step: int = 1,
    levels: float | Sequence[float] = LEVELS,
    **options: Unpack[Options],
) -> Backtest:
    """Forecast from past cutoffs with one model or several, each time knowing only the values up to the cutoff.

    The `windows` cutoffs are `step` periods apart, and the last is a horizon before the end of the data.
    By default there are 20, or as many as leave half of the series to fit. It takes the options of `fit`.
    """
    given = cast(list[ModelLike], several(model))
    models = {each.strip() if isinstance(each, str) else str(each): as_model(each) for each in given}
    if not models:
        raise PosterityError('Give at least one model, like model="auto()".')
    check_horizon(horizon)
    shaping, settings = shaping_of(options), settings_of(options)
    covariates = list(dict.fromkeys(name for each in models.values() for name in each.covariates))
    source = load(data, options, covariates).own(covariates)
    panel = panel_of(source, covariates, shaping)
    return backtest_panel(panel, source, models, settings, horizon, windows=windows, step=step, levels=levels)


def backtest_panel(
    panel: Panel,
    source: Source,
    models: Mapping[str, Model],
    settings: Settings,
    horizon: int,
    *,
    windows: int | None = None,
    step: int = 1,
    levels: float | Sequence[float] = LEVELS,
) -> Backtest:
    """`backtest`, of a panel that is already built."""
    fractions, step = level_fractions(levels), limits.check_count("step", step, limits.STEPS)
    count = _USUAL_WINDOWS if windows is None else limits.check_count("windows", windows, limits.STEPS)
    count = min(count, max(int(panel.lengths.max() - horizon) // step + 1, 1))
    check_size("This backtest", len(panel) * count * horizon, len(models) * (1 + len(fractions)))
    lengths = panel.lengths[:, None] - horizon - step * np.arange(count)[::-1]
    used = lengths >= _FEWEST_ROWS
    if windows is None:
        used[:, :-1] &= 2 * lengths[:, :-1] >= panel.lengths[:, None]
    lengths = np.maximum(lengths, 1)
    steps, facts = _facts(panel, lengths, horizon, _season(panel, list(models.values())))
    q, places = np.unique(np.round([*fractions.values(), *DECILES], 12), return_inverse=True)

    def trial(quantiles: Floats, actual: Floats) -> Floats:
        loss = quantile_loss(quantiles[..., places[len(fractions) :]], actual)
        return np.concatenate([quantiles[..., places[: len(fractions)]], loss[..., None]], axis=-1)

    # Each cutoff is a series of its own, with no value past its end: the very work of a refit, done side by side.
    series, window = np.nonzero(used)
    earliest = panel.cut(np.where(used, lengths, lengths[:, -1:]).min(axis=1)).with_known_baselines()
    cut, actual = earliest.take(series).cut(lengths[used]), facts.actual[used]
    reasons: dict[int, str] = {}

    def forecast(job: Job) -> Floats:
        reasons.update(job.placed(job.estimate.problems))
        return trial(job.estimate.forecast(job.block, horizon).quantile(q), actual[job.series])

    trials = {}
    for name, model in models.items():
        results = np.full((*facts.actual.shape, len(fractions) + 1), np.nan)
        if used.any():
            results[used] = Run(cut, model, settings).gather(forecast, horizon)
        conditions = tuple(dict.fromkeys(covariate for covariate, lag in model.inputs if lag < horizon))
        trials[name] = Trial(results[..., :-1], results[..., -1], conditions)
    naive = trial(facts.naive_quantiles(q), facts.actual)
    trials[NAIVE] = Trial(naive[..., :-1], naive[..., -1])

    why = {}
    for place in sorted(reasons):  # so that each series ends with its latest failure
        failed = series[place], window[place]
        used[failed[0], : failed[1] + 1] = False
        why[int(failed[0])] = f"At the cutoff {time_text(panel.calendar.times(steps[failed][:1])[0])}: {reasons[place]}"
    problems = _shortfalls(panel, used.sum(axis=1), windows or 1, horizon, why) | dict(panel.problems)
    used[list(problems)] = False
    report_problems(panel, problems)
    asked: dict[str, object] = {"model": list(models), "windows": windows, "step": step, "levels": levels}
    run = Run(panel, next(iter(models.values())), settings)
    return Backtest(run, source, tuple(fractions), trials, steps, used, facts, problems, asked)


def _facts(panel: Panel, lengths: Ints, horizon: int, period: int) -> tuple[Floats, Yardsticks]:
    """The steps (S, W, 1 + horizon) from each cutoff on, and the yardsticks."""
    shape = (*lengths.shape, horizon)
    steps = np.empty((*lengths.shape, 1 + horizon))
    facts = Yardsticks(np.empty(shape), np.empty(lengths.shape), np.empty(shape), np.empty(shape))
    for series in panel.chunks(horizon):
        block = panel.block(series, horizon)
        rows = lengths[series, :, None] + np.arange(-1, horizon)
        steps[series] = block.steps_at(rows.reshape(len(series), -1)).reshape(rows.shape)
        for whole, job in zip(facts, yardsticks(block, lengths[series], horizon, period), strict=True):
            whole[series] = job
    return steps, facts


def _season(panel: Panel, models: Sequence[Model]) -> int:
    """The shortest season of the calendar or, where it has none, the first that a model gives."""
    if not panel.calendar.regular:
        return 1
    periods: list[object] = [panel.calendar.period(unit) for unit in ("day", "week", "year")]
    for term in (term for model in models for term in model.terms):
        periods += [term.period] if isinstance(term, Season) else (term.periods or ()) if isinstance(term, Auto) else ()
    usable = (round(each) for each in periods if isinstance(each, int | float) and 2 <= each < panel.lengths.max())
    return next(usable, 1)


def _shortfalls(panel: Panel, possible: Ints, wanted: int, horizon: int, why: Mapping[int, str]) -> dict[int, str]:
    """A message for each series that allows too few windows, saying what would do."""
    messages = {}
    for series in np.flatnonzero(possible < wanted).tolist():
        most, length = int(possible[series]), panel.lengths[series]
        if not most and series in why:  # the cause need not be the length
            messages[series] = f"No window can be tested. {why[series]}"
            continue
        remedy = f"Use windows={most} (--windows {most}) or fewer, or" if most else "Use"
        messages[series] = (
            f"A history of {length:,} steps allows {most or 'no'} window{'s' * (most != 1)} of {horizon:,} steps"
            f"{f', not {wanted:,}' if most else ''}. {remedy} a shorter horizon. {why.get(series, '')}"
        ).strip()
    return messages


def _by_model(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    if any("model" in table.columns for table in tables.values()):
        raise PosterityError("The result has its own column 'model'; rename the one in the data.")
    return pl.concat(table.select(pl.lit(name).alias("model"), pl.all()) for name, table in tables.items())
