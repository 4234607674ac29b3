"""The pictures of the questions."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from posterity.distributions.mixture import transform, untransform
from posterity.distributions.uncertain import median_and_tails
from posterity.execution.backtesting import NAIVE, Trials
from posterity.execution.loop import Run
from posterity.execution.sums import steady_paths
from posterity.panel import Panel
from posterity.presentation.charts import estimates, over_time
from posterity.presentation.charts.picture import Chart, Picture
from posterity.presentation.fit_pictures import MOST_ROWS
from posterity.presentation.forecast_pictures import observed, unkeyed
from posterity.presentation.wording import steps_text, titled
from posterity.runtime.compiled import Floats
from posterity.terms import Noise

_RIVALS_DRAWN = 7
_RUNNING_TOTALS = 200  # the most steps at which a running total is worked out
_CUTOFFS_DRAWN = 20


def ranked_picture(title: str, caption: str, table: pl.DataFrame, panel: Panel, level: float) -> Picture:
    """Each series' `estimate` with its interval, in order. Of many, those at the two ends."""
    ranked = table[:, panel.keys.width :].with_row_index().drop_nulls("estimate").sort("estimate", descending=True)
    if (count := len(ranked)) > MOST_ROWS:
        ranked = pl.concat([ranked.head(MOST_ROWS // 2), ranked.tail(MOST_ROWS // 2)])
        caption += f" These are the {MOST_ROWS // 2} highest and the {MOST_ROWS // 2} lowest of {count:,} series."
    return Picture(
        title, caption, [estimates.intervals([panel.label(each) for each in ranked["index"]], ranked, level)]
    )


def slope_picture(panel: Panel, line: pl.DataFrame, level: float, answer: str) -> Picture:
    """One series with its trend, between the lines at the bounds of the slope."""
    drawn = over_time.trend(line[:, panel.keys.width :], f"{100 * level:g}% interval of the slope")
    return Picture(titled(f"The trend of {panel.value}", panel), answer, [replace(drawn, y_label=panel.value)])


def comparison_picture(panel: Panel, table: pl.DataFrame, densities: Mapping[str, Floats]) -> Picture:
    """Each model's log score against the best one's, and how those differences built up."""
    labels, difference, margin = table["model"].to_list(), pl.col("difference"), 1.96 * pl.col("stderr")
    bounds = table.select(estimate=difference, lower=difference - margin, upper=difference + margin).head(MOST_ROWS)
    scores = estimates.intervals(labels[:MOST_ROWS], bounds, 0.95, "log score, less the best one's", "Difference")
    scored, times = ~np.isnan(densities[labels[0]]), observed(panel)[:, 0]
    running = {label: np.cumsum((densities[label] - densities[labels[0]])[scored]) for label in labels[1:_RIVALS_DRAWN]}
    built = replace(over_time.lines(times.filter(scored), running), title=f"So far, against {labels[0]}", height=0.6)
    caption = "How well each model predicted every value from those before it. Higher is better."
    return Picture(titled(f"Models of {panel.value}", panel), caption, [scores, built])


def wins_picture(panel: Panel, wins: pl.DataFrame) -> Picture:
    """In how many series each model is best."""
    wins = wins.head(MOST_ROWS)
    counts = {"Best": over_time.numbers(wins, "best"), "Clearly best": over_time.numbers(wins, "clearly_best")}
    caption = "The series in which each model best predicted every value from those before it."
    return Picture(f"Models of {panel.value}", caption, [estimates.bars(wins["model"].to_list(), counts, "series")])


def impact_picture(run: Run, steps: pl.DataFrame, placebos: pl.DataFrame | None, method: str, level: float) -> Picture:
    """One series against its fit and what was expected of it, then the effect at each step, then its running total."""
    panel, steps = run.panel, unkeyed(steps, run)
    actual, interval = pl.col("actual"), f"{100 * level:g}% interval"
    ahead = steps.select(
        pl.nth(0), "actual", estimate="expected", lower=actual - pl.col("upper"), upper=actual - pl.col("lower")
    )
    past = observed(panel).hstack([pl.Series("fit", _fit_of(run), nan_to_null=True)]).tail(max(3 * len(steps), 48))
    against = over_time.departure(past, ahead, interval)
    others = [] if placebos is None else placebos.partition_by(panel.keys.columns, include_key=False)
    effects = {
        "The effect at each step": over_time.effect(past, steps, others, interval),
        "The effect so far, summed": over_time.effect(
            past[:, :1],
            _running(run, steps, level),
            [each.with_columns(pl.col("estimate").cum_sum()) for each in others],
            interval,
        ),
    }
    charts = [replace(against, height=0.75, y_label=panel.value)]
    charts += [replace(each, title=title, height=0.42, x_range=against.x_range) for title, each in effects.items()]
    charts[:-1] = [replace(each, axis=replace(each.axis, label="")) for each in charts[:-1]]
    caption = f"What happened, against what {method} forecasts from the history before the start."
    return Picture(titled(f"The effect on {panel.value}", panel), caption, charts, has_main=True)


def _fit_of(run: Run) -> Floats:
    """(T,): one series' fitted curve or, as that leaves out noise that persists, its predictions one step ahead."""
    (job,) = run.each(lambda job: job)
    block, estimate, power = job.block, job.estimate, run.settings.written_power
    if not run.model.find(Noise):
        return estimate.curve(block, 0.5)[0, :, 0]
    precisions = run.estimator.model.precisions(block)
    errors = (
        estimate.residuals(block)
        * estimate.statistics(block)["sigma"]
        / np.sqrt(1 if precisions is None else precisions)
    )
    return untransform((transform(block.values, power) - errors)[0], power)


def backtest_picture(trials: Trials) -> Picture:
    """Errors and coverage by step; before them, the forecasts, if they are of one series."""
    panel, horizon, by_step = trials.panel, trials.horizon, trials.scores("step")
    models = {str(name): rows for (name,), rows in by_step.partition_by("model", as_dict=True).items()}

    def scores(column: str) -> Mapping[str, Floats]:
        return {name: over_time.numbers(rows, column) for name, rows in models.items()}

    charts: list[Chart] = [replace(estimates.by_step(scores("mase"), NAIVE), title="Error (MASE): lower is better")]
    if levels := [float(name.removeprefix("coverage_")) for name in by_step.columns if name.startswith("coverage_")]:
        coverage = estimates.by_step(scores(f"coverage_{max(levels):.10g}"), NAIVE, max(levels) / 100)
        charts.append(replace(coverage, title=f"Percent of values within the {max(levels):g}% interval"))
    if len(panel) == 1:
        table = trials.table()
        cutoffs = table["cutoff"].unique().sort()
        drawn = table.filter(pl.col("cutoff").is_in(cutoffs.gather_every(-(-len(cutoffs) // _CUTOFFS_DRAWN)).implode()))
        paths = [each.select(panel.time, "median", "cutoff") for each in drawn.partition_by("model")]
        past = observed(panel)
        tested = int((past[panel.time] > cutoffs[0]).sum())
        tracks = over_time.tracks(past.tail(tested + max(tested // 2, 12)), paths)
        charts.insert(0, replace(tracks, title="The median forecast from each cutoff", height=0.7, y_label=panel.value))
    caption = f"Forecasts up to {steps_text(horizon, panel.calendar)} ahead, each from only the data before it."
    return Picture(titled(f"Backtest of {panel.value}", panel), caption, charts, has_main=True)


def _running(run: Run, steps: pl.DataFrame, level: float) -> pl.DataFrame:
    """time, estimate, lower, upper: the effect summed up to some of the steps, from the paths that give its total."""
    (job,) = run.each(lambda job: job, len(steps))
    rows = np.unique(np.linspace(0, len(steps) - 1, _RUNNING_TOTALS).round().astype(np.int64))
    actual = over_time.numbers(steps, "actual")
    sums = np.concatenate([np.nancumsum(actual - each[0], axis=1)[:, rows] for each in steady_paths(job, len(steps))])
    estimate, lower, upper = np.quantile(sums, median_and_tails(level), axis=0)
    return steps[rows, :1].with_columns(estimate=estimate, lower=lower, upper=upper)
