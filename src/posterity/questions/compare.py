"""Which model is best? Each predicts every value from those before it, and the log densities are added up.

Flat priors give no Bayes factor. But once the first rows have made the posteriors proper, the product of the one-step
predictive densities is the probability of the rest of the data, and that can be compared across any models.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack, cast

import numpy as np
import polars as pl
from scipy.special import softmax

from posterity import limits
from posterity.api import ModelLike, prepare
from posterity.errors import LOG, PosterityError
from posterity.execution.assembly import long_table, piece
from posterity.execution.failures import report_problems
from posterity.execution.loop import Job, Run
from posterity.io.frames import Table
from posterity.models.mixed.fitting import flat_design
from posterity.models.mixed.structure import ColumnPriors, prior_places
from posterity.options import Options, Source, settings_of
from posterity.panel.block import Block
from posterity.presentation.charts.picture import Picture
from posterity.presentation.question_pictures import comparison_picture, wins_picture
from posterity.presentation.reports import sections
from posterity.presentation.reports.page import Aside, Grid, Item, Page, Section
from posterity.presentation.wording import titled
from posterity.regression.sequential import one_step
from posterity.results.result import Result
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.forking import fork_safe
from posterity.runtime.text import Passage, count_text, percent_text, time_text, transformed_text
from posterity.terms import Model, Season, as_model, column
from posterity.terms.arguments import as_moment, several
from posterity.terms.curves import period_in_steps

_MOST_MODELS = 200
_NAMED = 3  # the most rivals that a sentence lists
_FEWEST_SCORED = 3
_FEWEST_BEFORE = 8  # values, for a model that has no columns to learn
_SETTLED_DF = 3  # from which a predictive t has a variance
_SOUGHT = 4096  # the rows in which the start is sought
_LONG = 10_000  # steps, past which a series is fitted only once for its latest cutoffs
_REFITTED_STEPS = 2_000_000  # in all the refits of one series, for a model that has no one-step predictions of its own
_FEWEST_REFITS, _MOST_REFITS = 30, 400
_CLEAR = np.log(20)  # a smaller difference is no clear one, however small its standard error
_RESPONSE = re.compile(r"""\s*(?:(log|sqrt)\s*\([^~]+\)|[^~"'()]*)\s*~(?P<model>.*)""", re.DOTALL)


class _Scores(NamedTuple):
    """Of S series under M models."""

    log_score: Floats  # (S, M)
    stderr: Floats  # (S, M): of the difference from the best
    rows: Ints  # (S,): how many were scored
    first: Floats  # (S,): the step of the first of them

    @property
    def difference(self) -> Floats:
        return np.asarray(self.log_score - self.log_score.max(axis=1, keepdims=True))

    @property
    def is_beaten(self) -> Bools:
        """(S, M): by over two standard errors, and by odds of over 20 to 1."""
        return np.asarray(-self.difference > np.maximum(2 * self.stderr, _CLEAR))


@fork_safe
@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Several models' log scores on each series."""

    _run: Run  # of the first model
    _source: Source
    _problems: dict[int, str]
    _labels: tuple[str, ...]
    _scores: _Scores
    _densities: Floats  # (M, T): each row's share of the scores, if there is one series
    _asked: dict[str, object]  # the arguments, for a report to repeat

    def table(self) -> Table:
        """keys, model, log_score, difference, stderr, weight; the best first.

        `difference` is from the best score, and `stderr` is its standard error. `weight` is the model's posterior
        probability if all were as likely beforehand and one of them is right.
        """
        return self._out(self._table())

    def _table(self) -> pl.DataFrame:
        scores = self._scores
        order = np.argsort(-scores.log_score, axis=1, kind="stable")
        numbers = {"log_score": scores.log_score, "difference": scores.difference, "stderr": scores.stderr}
        numbers["weight"] = softmax(scores.log_score, axis=1)
        columns: dict[str, Floats | pl.Series] = {"model": pl.Series(self._labels)[order.ravel()]}
        columns |= {name: np.take_along_axis(each, order, axis=1) for name, each in numbers.items()}
        return long_table(self._run.panel, [piece(np.arange(len(order)), columns, np.ones(order.shape, np.bool_))])

    def _wins(self) -> pl.DataFrame:
        """model, best, clearly_best: counts of series."""
        scored = ~np.isnan(self._scores.log_score[:, 0])
        best, count = self._scores.log_score[scored].argmax(axis=1), len(self._labels)
        clear = self._scores.is_beaten[scored].sum(axis=1) == count - 1
        wins = {"best": np.bincount(best, minlength=count), "clearly_best": np.bincount(best[clear], minlength=count)}
        return pl.DataFrame({"model": self._labels, **wins}).sort("best", descending=True, maintain_order=True)

    def _answer(self) -> str:
        panel, scores = self._run.panel, self._scores
        if len(panel) > 1:
            wins = self._wins()
            (label, best, clear), (_, scored, settled) = wins.row(0), wins.sum().row(0)
            return (
                f"{label} predicts best in {best:,} of {scored:,} series, and clearly so in {clear:,}. "
                f"In {scored - settled:,} the data cannot tell the best two models apart."
            )
        best, *others = np.argsort(-scores.log_score[0], kind="stable").tolist()
        close = [each for each in others if not scores.is_beaten[0, each]]
        rival, first = (close or others)[0], time_text(panel.calendar.times(scores.first)[0])
        lead = f"{-scores.difference[0, rival]:z,.1f} ± {scores.stderr[0, rival]:,.1f} in log score"
        span = f"{count_text(int(scores.rows[0]), 'value')} from {first} on, each predicted from those before it"
        if not close:
            return (
                f"The data can tell the models apart: {self._labels[best]} is clearly best. "
                f"It leads {self._labels[rival]} by {lead}, over {span}."
            )
        rivals = " or ".join(self._labels[each] for each in close[:_NAMED]) + " or others" * (len(close) > _NAMED)
        beaten = " It is clearly better than the rest."
        return (
            f"{self._labels[best]} predicts best, but the data cannot tell it from "
            f"{rivals}: it leads by only {lead}, over {span}."
            f"{beaten * (len(close) < len(others))}"
        )

    def _passages(self) -> list[Passage]:
        return [self._answer(), *([self._wins()] if len(self._run.panel) > 1 else []), self._table()]

    def _picture(self) -> Picture:
        if len(self._run.panel) > 1:
            return wins_picture(self._run.panel, self._wins())
        return comparison_picture(self._run.panel, self._table(), dict(zip(self._labels, self._densities, strict=True)))

    def _page(self) -> Page:
        panel, keys = self._run.panel, self._run.panel.keys.columns

        def cells(row: Mapping[str, Any] | None) -> list[str]:
            if row is None:
                return ["…"] * (len(keys) + 5)
            figures = (f"{row[name]:z,.1f}".replace("-", "−") for name in ("log_score", "difference", "stderr"))
            return [*(str(row[name]) for name in (*keys, "model")), *figures, percent_text(row["weight"])]

        header = [*keys, "Model", "Log score", "Difference", "Standard error", "Weight"]
        grid = Grid(header, [*map(cells, sections.abridged(self._table().drop_nulls("log_score")))], len(keys) + 1)
        how = Aside(
            "The log score adds up the log of the density that a model gave each value, knowing only the values before "
            "it. Higher is better. A weight is a model's probability, if one of these is right."
        )
        lead: list[Item] = [sections.untitled(self._picture())]
        parts = [
            Section("Scores", [grid, how]),
            sections.failures(panel, self._problems),
            sections.reading(self._source, panel),
        ]
        call = sections.call_text("compare", self._source, **self._asked)
        return Page(titled(f"Models of {panel.value}", panel), self._source.path, self._answer(), lead, parts, call)


@fork_safe
def compare(data: Any, models: Sequence[ModelLike], *, start: object = None, **options: Unpack[Options]) -> Comparison:
    """Score models by how well they predict each value from those before it, on the same rows and on the scale of y.

    Args:
        data: One series, or many in a long table.
        models: Two or more. Text may begin with its own transform, as in "log(y) ~ trend(1)".
        start: The first time to score. By default it is the first at which every model has learned enough to predict.
        options: Those of `fit`. `transform` may be a list, like [None, "log"], to try each model under each.
    """
    given = cast(list[ModelLike], several(models))
    transforms = several(options.get("transform"))
    responses = [_response(each) for each in given]
    every = Model(tuple(map(column, covariates_of(given))))
    whole, source = prepare(data, every, options | {"transform": None})
    panel, runs = whole.panel, dict[str, Run]()
    for text, own, model in responses:
        for transform in transforms if own is None else own:
            settings = settings_of(cast(Options, options | {"transform": transform}))
            label = f"{transformed_text(panel.value, settings.written_power)} ~ {text}"
            runs[text if own is None and (len(transforms) == 1 or transform is None) else label] = Run(
                panel, model, settings
            )
    for note in dict.fromkeys(note for *_, model in responses for note in model.notes(panel)):
        LOG.warning(note)
    if len(runs) < 2:
        raise PosterityError('Give at least two different models to compare, like ["trend(1)", "trend(2)"].')
    limits.check_count("The number of models", len(runs), _MOST_MODELS)
    runs = _with_own_priors({label: replace(run, learned=run.prior) for label, run in runs.items()})
    begin = None if start is None else panel.rows_before(panel.calendar.span(as_moment(start))[0])
    is_mixed = np.array([run.estimator.model.is_mixture and not run.estimator.is_adaptive for run in runs.values()])
    shape = len(panel), len(runs)
    scores = _Scores(np.empty(shape), np.empty(shape), np.empty(len(panel), np.int64), np.empty(len(panel)))
    problems, first, densities = dict[int, str](), next(iter(runs.values())), np.empty((0, 0, 0))
    for job, (densities, failed) in first.each(lambda job: (job, _densities(job, runs, begin))):
        problems |= job.placed(failed)
        for array, some in zip(scores, _summed(densities, job.block, is_mixed), strict=True):
            array[job.series] = some
    problems |= panel.problems
    scores.log_score[list(problems)] = scores.stderr[list(problems)] = np.nan
    report_problems(panel, problems)
    asked = {"models": [each if isinstance(each, str) else str(each) for each in given], "start": start}
    source = replace(source, options=options)
    return Comparison(first, source, problems, tuple(runs), scores, densities[0], asked)


def covariates_of(models: Sequence[ModelLike]) -> list[str]:
    """The columns that any of the models reads."""
    return list(dict.fromkeys(name for model in models for name in _response(model)[2].covariates))


def _response(model: ModelLike) -> tuple[str, list[str | None] | None, Model]:
    """A model's text, the transform that it names for itself, if any, and its terms."""
    if isinstance(model, str) and len(model) <= limits.MODEL_CHARACTERS and (found := _RESPONSE.fullmatch(model)):
        return found["model"].strip(), [found[1]], as_model(found["model"])
    return model.strip() if isinstance(model, str) else str(model), None, as_model(model)


def _with_own_priors(runs: Mapping[str, Run]) -> dict[str, Run]:
    """Each model takes those of prior= that name something in it."""
    first = next(iter(runs.values()))
    if not (prior := first.settings.prior):
        return dict(runs)
    block, own = first.panel.block(np.flatnonzero(first.panel.usable)[:1]), {}
    for label, run in runs.items():
        names = prior_places(run.model.columns(block))
        own[label] = replace(run, settings=replace(run.settings, prior={n: prior[n] for n in prior if n in names}))
    if stray := prior.keys() - {name for run in own.values() for name in run.settings.prior}:
        raise PosterityError(f"prior= names {min(stray)!r}, which none of the models has.")
    return own


def _densities(job: Job, runs: Mapping[str, Run], begin: Ints | None) -> tuple[Floats, dict[int, str]]:
    """(S, M, T): the log densities at the rows that every model predicts, or NaN; and why some series fail."""
    block, failed, each = job.block, dict[int, str](), []
    start = _start(block, list(runs.values())) if begin is None else begin[job.series]
    estimates = {label: run.estimate(job.series, block) for label, run in runs.items()}
    for label, estimate in reversed(estimates.items()):
        failed |= {place: f"Under {label}: {why}" for place, why in estimate.problems.items()}
    for label, estimate in estimates.items():
        densities = estimate.log_predictive(block, start)
        each.append(_by_refitting(runs[label], job, start, begin is None) if densities is None else densities)
    stacked = np.stack(each, axis=1)
    scored = np.isfinite(stacked.sum(axis=1)) & (np.arange(stacked.shape[2]) >= start[:, None])
    few = (
        f"Fewer than {_FEWEST_SCORED} values can be predicted by every model. Give a longer series, an earlier start "
        "or smaller models; one that fits the values exactly has no density to score."
    )
    failed = dict.fromkeys(np.flatnonzero(scored.sum(axis=1) < _FEWEST_SCORED).tolist(), few) | failed
    return np.where(scored[:, None], stacked, np.nan), failed


def _summed(densities: Floats, block: Block, is_mixed: Bools) -> _Scores:
    """The standard error of a sum of n differences is √n times their standard deviation.

    A mixed model's rows do not show the noise of learning its unknowns. So a difference d that involves one is given at
    least the variance 2|d|, which the log ratio of two like densities has.
    """
    scored, series = ~np.isnan(densities[:, 0]), np.arange(len(densities))
    terms, count = np.where(scored[:, None], densities, 0.0), scored.sum(axis=1)
    totals = terms.sum(axis=2)
    terms -= terms[series, totals.argmax(axis=1), None]
    with np.errstate(all="ignore"):
        variance = (np.vecdot(terms, terms) - terms.sum(axis=2) ** 2 / count[:, None]) / (count[:, None] - 1)
    first = block.steps_at(scored.argmax(axis=1)[:, None])[:, 0]
    least = 2 * (totals.max(axis=1, keepdims=True) - totals) * (is_mixed | is_mixed[totals.argmax(axis=1), None])
    return _Scores(totals, np.sqrt(np.maximum(count[:, None] * variance, least)), count, first)


def _start(block: Block, runs: Sequence[Run]) -> Ints:
    """(S,): the first row to score, which leaves at least half of the values.

    The first predictions of a flat prior are wild, and would cost a large model more than any later gain. So scoring
    waits until each model has seen its longest season, and doubts its curve no more than the noise.
    """
    known = (~np.isnan(block.values)).cumsum(axis=1)
    half, start = (2 * known <= known[:, -1:]).sum(axis=1), np.zeros(len(block), np.int64)
    early, every = block.head(np.minimum(block.lengths, _SOUGHT)), np.arange(len(block))
    for model in (run.estimator.model for run in runs if not run.estimator.is_adaptive):
        columns = model.columns(early)
        steps = one_step(
            flat_design(columns, ~ColumnPriors.of(model, columns).proper, early.values, every), early.values
        )
        settled = (steps.leverage <= 1) & (steps.df >= _SETTLED_DF)
        periods = [period_in_steps(term.period, block) for term in model.factors if isinstance(term, Season)]
        seen = (known == 0).sum(axis=1) + int(np.ceil(max(periods, default=0)))
        start = np.maximum.reduce([start, seen, np.where(settled.any(axis=1), settled.argmax(axis=1), half)])
    if any(run.estimator.is_adaptive for run in runs):
        start = np.maximum(start, (known <= _FEWEST_BEFORE).sum(axis=1))
    return np.asarray(np.minimum(start, half))


def _sharing_fits(cut: Run, series: Ints, is_long: Bools) -> Run:
    """The run of some series' cutoffs, where those of a long series are all forecast by the fit at its first.

    So few more values would hardly change the fit, and each forecast still reads every value before it.
    """
    kept = []
    for each in np.unique(series[is_long]).tolist():
        cutoffs = np.flatnonzero(series == each)
        ((_, estimate),) = cut.estimates_of(cutoffs[:1])
        kept += [(place, estimate) for place in cutoffs[:, None]]
    return cut.keep_with(kept) if kept else cut


def _by_refitting(run: Run, job: Job, start: Ints, is_limited: bool) -> Floats:
    """(S, T): the log densities of forecasts from each cutoff. Of a long series, only the latest are made unasked."""
    block = job.block
    wanted = ~np.isnan(block.values) & (np.arange(block.values.shape[1]) >= np.maximum(start, 1)[:, None])
    if is_limited:
        most = np.clip(_REFITTED_STEPS // block.lengths, _FEWEST_REFITS, _MOST_REFITS)
        wanted &= wanted[:, ::-1].cumsum(axis=1)[:, ::-1] <= most[:, None]
    (series, rows), densities = np.nonzero(wanted), np.full(wanted.shape, np.nan)
    gaps = np.diff(np.sort(block.values, axis=1), axis=1, prepend=np.nan)
    resolution = np.fmin.reduce(np.where(gaps > 0, gaps, np.nan), axis=1)
    cut = replace(run, panel=run.panel.take(job.series[series]).cut(rows))
    if is_limited:
        cut = _sharing_fits(cut, series, block.lengths[series] > _LONG)
    for refit in cut.jobs(1) if len(rows) else ():
        s, row = series[refit.series], rows[refit.series]
        forecast, y = refit.estimate.forecast(refit.block, 1), block.values[s, row, None]
        # A value that has a probability of its own, as a count or a floor has, spreads it over the data's resolution.
        width = np.diff(forecast.quantile([0.25, 0.75]))[..., 0] / 50
        has_mass = forecast.cdf(y) - forecast.cdf(np.nextafter(y, -np.inf)) > 1e-9
        width = np.where(has_mass | (width == 0), resolution[s, None], width)
        mass = forecast.cdf(y + width / 2) - forecast.cdf(y - width / 2)
        densities[s, row] = np.log(np.maximum(mass, 1e-16) / width)[:, 0]
    return densities
