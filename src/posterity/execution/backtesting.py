"""Forecasts from past cutoffs, each as a fit of the data up to it would have made, and their scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from posterity import limits
from posterity.distributions.validation import check_size
from posterity.errors import PosterityError
from posterity.execution.assembly import level_fractions, long_table, piece
from posterity.execution.forecast_tables import LEVELS
from posterity.execution.loop import Job, Run, learn
from posterity.execution.scoring import DECILES, Yardsticks, known_mean, quantile_loss, yardsticks
from posterity.models.interface import Estimator, Prior, Settings
from posterity.panel import Panel
from posterity.panel.totals import Hierarchy
from posterity.runtime.compiled import Bools, Floats, Ints, in_parallel
from posterity.runtime.text import listed, time_text
from posterity.terms import Auto, Model, Season
from posterity.terms.arguments import several

NAIVE = "seasonal naive"


_USUAL_WINDOWS = 20
_FEWEST_ROWS = 3
_MOST_PRIORS = 24


class Trial(NamedTuple):
    """One model's forecasts from each of W cutoffs of S series."""

    bounds: Floats  # (S, W, horizon, 1 + 2 levels): the median, then each level's lower and upper bound
    loss: Floats  # (S, W, horizon)
    conditions: tuple[str, ...] = ()  # the covariates whose actual future it was given
    is_given: bool = False  # whether the forecasts are a column of the data, and so have no bounds


@dataclass(frozen=True, eq=False)
class Trials:
    """Every model's forecasts from W cutoffs of S series, with what happened."""

    panel: Panel  # the whole series
    columns: tuple[str, ...]  # of the bounds
    by_model: Mapping[str, Trial]
    steps: Floats  # (S, W, 1 + horizon): the cutoff, then the steps forecast
    used: Bools  # (S, W)
    yardsticks: Yardsticks
    problems: dict[int, str]

    @property
    def horizon(self) -> int:
        return int(self.steps.shape[2]) - 1

    def table(self) -> pl.DataFrame:
        """model, keys, cutoff, time, actual, median and bounds."""
        calendar = self.panel.calendar
        shown = np.repeat(self.used, self.horizon, axis=1)
        shown[list(self.problems), 0] = True
        steps = np.where(self.used[..., None], self.steps, np.nan)

        def flat(array: Floats) -> Floats:
            return np.where(self.used[..., None], array, np.nan).reshape(shown.shape)

        if self.panel.time in ("cutoff", "actual", *self.columns):
            raise PosterityError(f"The result has its own column {self.panel.time!r}; rename the one in the data.")
        facts: dict[str, Floats | pl.Series] = {
            "cutoff": calendar.times(flat(steps[..., :1].repeat(self.horizon, axis=2))[shown]),
            self.panel.time: calendar.times(flat(steps[..., 1:])[shown]),
            "actual": flat(self.yardsticks.actual),
        }
        tables = {}
        for name, trial in self.by_model.items():
            if name != NAIVE:
                columns = {column: flat(trial.bounds[..., i]) for i, column in enumerate(self.columns)}
                tables[name] = long_table(self.panel, [piece(np.arange(len(shown)), facts | columns, shown)])
        return _by_model(tables)

    def scores(self, by: str | Sequence[str] | None) -> pl.DataFrame:
        """A row for each model: overall, or by "step", by "series", or by some of the keys."""
        names, keys = [] if by is None else several(by), self.panel.keys
        by_step = "step" in names
        labels, group = _groups(keys, len(self.panel), [name for name in names if name != "step"])
        count, width = int(group.max()) + 1, self.horizon if by_step else 1
        cells, axes = (group[:, None] * width + np.arange(width)).ravel(), 1 if by_step else (1, 2)

        def summed(by_series: Floats) -> Floats:
            return np.asarray(np.bincount(cells, np.nan_to_num(by_series).ravel(), count * width), float)

        def mean(losses: Floats) -> Floats:
            """Each series counts alike, however many of its values could be scored."""
            means = known_mean(losses, axes)
            return np.asarray(summed(means) / summed(1.0 * ~np.isnan(means)))

        def share(errors: Floats) -> Floats:
            """Large series count for more."""
            total = summed(np.nansum(np.abs(self.yardsticks.actual) + 0 * errors, axes))
            return np.where(total > 0, summed(np.nansum(errors, axes)) / total, np.nan)

        tables, scored = {}, self._scored()
        for name, trial in self.by_model.items():
            errors = np.where(scored, trial.bounds[..., 0] - self.yardsticks.actual, np.nan)
            with np.errstate(all="ignore"):
                scores = {score: mean(np.where(scored, each, np.nan)) for score, each in self._losses(trial).items()}
                scores |= {"bias": share(errors), "wape": share(np.abs(errors))}
            steps = {"step": np.tile(np.arange(1, width + 1), count)} if by_step else {}
            if twice := {*labels.columns} & {*steps, *scores}:
                raise PosterityError(f"The result has its own column {min(twice)!r}; rename the one in the data.")
            table = pl.DataFrame(steps | scores, nan_to_null=True)
            if labels.width:
                table = labels[np.repeat(np.arange(count), width)].hstack(table)
            if any(each.conditions for each in self.by_model.values()):
                table = table.with_columns(conditional_on=pl.lit(", ".join(trial.conditions) or None, pl.String))
            tables[name] = table
        return _by_model(tables)

    def _scored(self) -> Bools:
        """(S, W, horizon): the values for which every model has a forecast."""
        scored = self.used[..., None] & ~np.isnan(self.yardsticks.actual)
        for name, each in self.by_model.items():
            scored &= (name == NAIVE) | ~np.isnan(each.loss)
        return scored

    def _losses(self, trial: Trial) -> dict[str, Floats]:
        """(S, W, horizon) each."""
        actual, scale = self.yardsticks.actual, self.yardsticks.scale[..., None]
        scale = np.where(scale > 0, scale, np.nan)
        losses = {"mase": np.abs(actual - trial.bounds[..., 0]) / scale, "quantile_loss": trial.loss / scale}
        for i in range(1, len(self.columns), 2):
            lower, upper = trial.bounds[..., i], trial.bounds[..., i + 1]
            held = (lower <= actual) & (actual <= upper)
            losses[self.columns[i].replace("lower", "coverage")] = np.where(np.isnan(lower), np.nan, held)
        return losses


def _groups(keys: pl.DataFrame, count: int, names: Sequence[object]) -> tuple[pl.DataFrame, Ints]:
    """The distinct rows of the keys with these names, in order, and (count,) each series' place among them."""
    spellings = {key.casefold(): key for key in keys.columns} | {key: key for key in keys.columns}
    chosen = [spellings.get(str(name)) or spellings.get(str(name).casefold()) for name in names]
    if "series" in names and "series" not in keys.columns:
        return keys, np.arange(count)
    if None in chosen:
        by_keys = f"by any of the keys {listed(keys.columns)}, " * bool(keys.width)
        raise PosterityError(
            f'Scores are by "step", by "series", {by_keys}or overall with no argument; got '
            f"{names[chosen.index(None)]!r}."
        )
    if not chosen:
        return pl.DataFrame(), np.zeros(count, np.int64)
    labels = keys.select(dict.fromkeys(chosen).keys())
    distinct = labels.unique().sort(labels.columns, nulls_last=True)
    places = labels.join(distinct.with_row_index("\0"), labels.columns, nulls_equal=True, maintain_order="left")
    return distinct, places["\0"].to_numpy().astype(np.int64)


def run_trials(
    panel: Panel,
    models: Mapping[str, Model],
    settings: Settings,
    horizon: int,
    *,
    windows: int | None = None,
    step: int = 1,
    levels: float | Sequence[float] = LEVELS,
    against: Sequence[str] = (),
) -> Trials:
    """Forecast from `windows` cutoffs that are `step` apart, the last of them a horizon before each series' end.

    `against` are covariates that hold someone else's forecasts.
    """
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
    given = {name: _given_trial(panel, name, lengths, used, facts.actual, len(fractions)) for name in against}
    q, among = np.unique(np.round([*fractions.values(), *DECILES], 12), return_inverse=True)

    def trial(quantiles: Floats, actual: Floats) -> Floats:
        loss = quantile_loss(quantiles[..., among[len(fractions) :]], actual)
        return np.concatenate([quantiles[..., among[: len(fractions)]], loss[..., None]], axis=-1)

    # Each cutoff is a series of its own, with no value past its end: the very work of a refit, done side by side.
    series, window = np.nonzero(used)
    earliest = panel.cut(np.where(used, lengths, lengths[:, -1:]).min(axis=1)).with_known_baselines()
    whole = replace(earliest, lengths=panel.lengths, last=panel.last)
    cut, actual = earliest.take(series).cut(lengths[used]), facts.actual[used]
    reasons: dict[int, str] = {}

    def forecast(places: Ints, job: Job) -> Floats:
        reasons.update({int(places[place]): why for place, why in job.placed(job.estimate.problems).items()})
        return trial(job.estimate.forecast(job.block, horizon).quantile(q), actual[places[job.series]])

    trials = {}
    for name, model in models.items():
        results = np.full((*facts.actual.shape, len(fractions) + 1), np.nan)
        for places, run in _runs(Run(whole, model, settings), cut, series, count):
            results[series[places], window[places]] = run.gather(partial(forecast, places), horizon)
        conditions = tuple(dict.fromkeys(covariate for covariate, lag in model.inputs if lag < horizon))
        trials[name] = Trial(results[..., :-1], results[..., -1], conditions)
    naive = trial(facts.naive_quantiles(q), facts.actual)
    trials |= {**given, NAIVE: Trial(naive[..., :-1], naive[..., -1])}

    why = {}
    for place in sorted(reasons):  # so that each series ends with its latest failure
        failed = series[place], window[place]
        used[failed[0], : failed[1] + 1] = False
        why[int(failed[0])] = f"At the cutoff {time_text(panel.calendar.times(steps[failed][:1])[0])}: {reasons[place]}"
    problems = _shortfalls(panel, used.sum(axis=1), windows or 1, horizon, why) | dict(panel.problems)
    if panel.groupings:
        problems |= Hierarchy(panel).incomplete(panel, panel.problems)
    used[list(problems)] = False
    return Trials(panel, tuple(fractions), trials, steps, used, facts, problems)


def _given_trial(panel: Panel, name: str, lengths: Ints, used: Bools, actual: Floats, width: int) -> Trial:
    """A column's forecasts of the values after each cutoff. The quantile loss of a point is its absolute error."""
    if name in panel.levels:
        raise PosterityError(f"against= needs a column of forecasts, and {name!r} holds text.")
    horizon, bounds = actual.shape[2], np.full((*actual.shape, width), np.nan)
    for series in panel.chunks(horizon):
        column = panel.block(series, horizon).covariates[name]
        bounds[series, ..., 0] = np.take_along_axis(column[:, None], lengths[series, :, None] + np.arange(horizon), 2)
    if panel.groupings:  # a total's forecast is the sum of its series', where a covariate would be their mean
        hierarchy = Hierarchy(panel)
        bounds = hierarchy.summed(np.where(used[..., None, None], bounds, np.nan)[hierarchy.parts])
    loss = np.abs(actual - bounds[..., 0])
    if used.any() and np.isnan(loss[used]).all():
        raise PosterityError(
            f"The column {name!r} has no forecast for any of the values tested, which are the latest. Give more "
            "windows=, or an earlier origin=."
        )
    return Trial(bounds, loss, is_given=True)


def _runs(whole: Run, cut: Panel, series: Ints, windows: int) -> Iterator[tuple[Ints, Run]]:
    """Runs that together hold the `cut` copies of these `series` of the `whole`, each with its places among those."""
    panel, model, settings = whole.panel, whole.model, whole.settings
    if not panel.groupings:
        for places, prior in _priors(whole.estimator, panel, cut.last, windows):
            yield places, Run(cut.take(places), model, settings, prior)
        return
    backs = panel.lengths[series] - cut.lengths
    for back in np.unique(backs):  # totals are made to agree with all the series that there were at the cutoff
        begun, places = np.flatnonzero(panel.lengths > back), np.flatnonzero(backs == back)
        then = replace(panel.take(begun).cut(panel.lengths[begun] - back), groupings=panel.groupings)
        yield places, Run(then, model, settings).take(np.searchsorted(begun, series[places]))


def _priors(estimator: Estimator, panel: Panel, cutoffs: Floats, windows: int) -> Iterator[tuple[Ints, Prior]]:
    """The places among the `cutoffs` that each prior serves. It is learned from nothing after any of them.

    Series that end at many different times have as many cutoffs. Neighbouring ones then share the earliest's prior.
    """
    if not len(cutoffs):
        return
    if len(panel) < 2 or not estimator.settings.share or estimator.sample_size(panel.calendar) is None:
        yield np.arange(len(cutoffs)), {}
        return
    times, most = np.unique(cutoffs), max(windows, _MOST_PRIORS)
    if len(times) > most:
        times = np.unique(np.sort(cutoffs)[np.arange(most) * len(cutoffs) // most])
    served = np.searchsorted(times, cutoffs, "right") - 1
    priors = list(in_parallel(lambda time: learn(estimator, panel.before(np.nextafter(time, np.inf))), times))
    for number, prior in enumerate(priors):
        yield np.flatnonzero(served == number), prior


def _facts(panel: Panel, lengths: Ints, horizon: int, period: int) -> tuple[Floats, Yardsticks]:
    """The steps (S, W, 1 + horizon) from each cutoff on, and the yardsticks."""
    shape = (*lengths.shape, horizon)
    steps = np.empty((*lengths.shape, 1 + horizon))
    facts = Yardsticks(np.empty(shape), np.empty(lengths.shape), np.empty(shape), np.empty(shape))
    for series in panel.chunks(horizon):
        block = panel.block(series, horizon)
        rows = lengths[series, :, None] + np.arange(-1, horizon)
        steps[series] = block.steps_at(rows.reshape(len(series), -1)).reshape(rows.shape)
        for whole, found in zip(facts, yardsticks(block, lengths[series], horizon, period), strict=True):
            whole[series] = found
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
