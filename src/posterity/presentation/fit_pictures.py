"""The pictures of a fit: its curve, its components, its coefficients, its residuals and its predictive check."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
import polars as pl

from posterity import limits
from posterity.distributions.mixture import untransform
from posterity.distributions.uncertain import tails
from posterity.distributions.validation import Seed, generator
from posterity.errors import PosterityError
from posterity.execution import fit_tables
from posterity.execution.loop import Run
from posterity.models.diagnostics import autocorrelation
from posterity.presentation.charts import estimates, over_time
from posterity.presentation.charts.marks import thinned
from posterity.presentation.charts.picture import Axis, Chart, Picture
from posterity.presentation.forecast_pictures import each_series, observed, unkeyed
from posterity.presentation.wording import model_text, pick_text, steps_text, titled, units_text
from posterity.terms import Ar, Changepoint, Cycle, Noise, Ridge
from posterity.terms.unknowns import PERIOD, STEP

Kind = Literal["curve", "components", "coefficients", "residuals", "predictive", "anomalies", "filled", "attention"]

MOST_ROWS = 20  # of intervals in one chart
_MOST_COMPONENTS = 8
_MOST_SWINGS, _SWINGS_SHOWN = 60, 16  # a season that crosses its middle more often is drawn over its last few
_DRAWN_AT_ONCE = 10_000_000
_REPLICATES = 400
_SHOWN_MASS = 0.998  # of the posterior of a date or a period
_REPEATING = ("season", "sinusoid", "cycle")
# Coefficients that mean little one by one, or that are in other units than an effect.
_STRUCTURAL = re.compile(
    r"intercept|t(\^\d+)?|ar\d+|(season\(|sinusoid\(|cycle\.|changepoint\.|noise\.).*|.*(:season\(|\.bend\d).*"
)


def fit_picture(run: Run, kind: Kind, horizon: int, level: float, draws: int, seed: Seed) -> Picture:
    """The picture of this kind."""
    if kind not in get_args(Kind):
        raise PosterityError(f"kind= is one of: {', '.join(get_args(Kind))}; got {kind!r}.")
    tails(level)
    if kind == "curve":
        return curve_picture(run, horizon, level, draws, seed)
    if len(run.panel) > 1:
        raise PosterityError(
            f'This fit has {len(run.panel):,} series; pick one, as {pick_text(run.panel)}.plot(kind="{kind}").'
        )
    if kind == "predictive":
        return predictive_picture(run, seed)
    if kind == "components":
        return components_picture(run, horizon, level)
    return coefficients_picture(run, level) if kind == "coefficients" else residuals_picture(run)


def curve_picture(run: Run, horizon: int, level: float, draws: int, seed: Seed = 0) -> Picture:
    """The data, the fitted curve with its band, and curves drawn from the posterior."""
    draws = limits.check_count("The number of curves to draw", draws, limits.CURVES, least=0)
    random = generator(seed)

    def chart_of(one: Run, slices: int) -> Chart:
        curve = unkeyed(fit_tables.fitted(one, horizon, level), one)
        table = curve.hstack([column.extend_constant(None, horizon) for column in observed(one.panel)[:, 1:]])
        x = Axis.of(table[:, 0]).place(table[:, 0])
        (job,) = one.each(lambda job: job, horizon)
        batch = max(1, _DRAWN_AT_ONCE // len(x))
        curves = [
            thinned(x, each, slices)
            for done in range(0, draws, batch)
            for each in job.estimate.curve_draws(job.block, 0, min(batch, draws - done), random)
        ]
        return over_time.fitted(table, level, curves, slices)

    ahead = " With lags, the curve looks one step ahead." if run.model.find(Ar) else ""
    caption = f"By {model_text(run)}.{ahead} The band is that of the curve: new values scatter more widely."
    picture = each_series(run, f"{run.panel.value} and its fitted curve", caption, chart_of, run.problems)
    if len(run.panel) > 1 or not (more := list(_unknowns(run, level, picture.charts[0]))):
        return picture
    return replace(picture, charts=[replace(picture.charts[0], height=0.8), *more], has_main=True)


def _unknowns(run: Run, level: float, curve: Chart) -> Iterator[Chart]:
    """The charts of what a changepoint(), a cycle() or a ridge() was there to find."""
    panel = run.panel
    if run.model.find(Changepoint) or run.model.find(Cycle):
        (estimate,) = run.each(lambda job: job.estimate)
        found, fractions = estimate.unknowns(0), np.r_[tails(level), tails(_SHOWN_MASS)]
        if step := found.get(STEP):
            times = panel.calendar.times(panel.first[0] - 1 + np.r_[step.quantile(fractions), step.values])
            x = curve.axis.place(times)
            drawn = estimates.density(curve.axis, x[4:], step.probability, x[:2], x[2:4], level, discrete=True)
            # In line with the data above it, unless that would leave a bare spike.
            is_wide = np.ptp(drawn.x_range) > np.ptp(curve.x_range) / 10
            yield replace(drawn, title="When it changed", x_range=curve.x_range if is_wide else drawn.x_range)
        if period := found.get(PERIOD):
            x, heights = period.quantile(fractions), period.probability / (period.highs - period.lows)
            drawn = estimates.density(Axis("period, in steps"), period.values, heights, x[:2], x[2:], level)
            yield replace(drawn, title="How long the cycle is")
    if run.model.find(Ridge):
        (clearest,) = coefficients_picture(run, level).charts
        yield replace(clearest, title="The clearest effects" if len(clearest.rows) == MOST_ROWS else "Effects")


def components_picture(run: Run, horizon: int, level: float) -> Picture:
    """Each part of the curve with its band. Of many, the first and those that move most."""
    panel = run.panel
    table = unkeyed(fit_tables.components(run, horizon, level), run)
    parts = table.partition_by("component")
    swings = np.array([np.inf, *(part["estimate"].std() or 0 for part in parts[1:])])
    charts = []
    for place in np.sort(np.argsort(-swings, kind="stable")[:_MOST_COMPONENTS]).tolist():
        part, title = parts[place], parts[place]["component"][0]
        if title.startswith(_REPEATING) and (rows := _legible_rows(part)) < len(part):
            part, title = part.tail(rows), f"{title}, over the last {steps_text(rows, panel.calendar)}"
        drawn = over_time.banded(part, f"{100 * level:g}% interval")
        charts.append(replace(drawn, title=title, height=0.45, axis=replace(drawn.axis, label="")))
    charts[-1] = replace(charts[-1], axis=drawn.axis)
    some = f" These are the {len(charts)} of {len(parts):,} that move most." if len(charts) < len(parts) else ""
    caption = f"The parts of the fitted curve{units_text(run)}, each on its own scale.{some}"
    return Picture(titled(f"Components of {panel.value}", panel), caption, charts)


def coefficients_picture(run: Run, level: float) -> Picture:
    """The effects with their intervals or, in a model that has none, the other coefficients."""
    table = unkeyed(fit_tables.coefficients(run, level), run)
    shown = next(
        (each for each in (effects(table), table.filter(pl.col("term") != "intercept"), table) if len(each)), None
    )
    if shown is None:
        raise PosterityError(f'{run.model} has no coefficients to draw; try kind="components".')
    clearest = shown.with_row_index().top_k(MOST_ROWS, by=(pl.col("estimate") / pl.col("stderr")).abs()).sort("index")
    some = f" These are the {len(clearest)} clearest of {len(shown):,}." if len(clearest) < len(shown) else ""
    clearest = clearest.sort("estimate", descending=True) if some else clearest
    chart = estimates.intervals(clearest["term"].to_list(), clearest, level)
    caption = f"Each is the effect of one more of its own units{units_text(run)}.{some}"
    return Picture(titled(f"Effects on {run.panel.value}", run.panel), caption, [chart])


def effects(coefficients: pl.DataFrame) -> pl.DataFrame:
    """The rows of covariates, holidays and events."""
    return coefficients.filter(
        pl.Series([not _STRUCTURAL.fullmatch(term) for term in coefficients["term"]], dtype=pl.Boolean)
    )


def residuals_picture(run: Run) -> Picture:
    """The standardised residuals over time, their autocorrelations and their distribution."""
    table = unkeyed(fit_tables.residuals(run), run)
    errors = over_time.numbers(table, "residual")
    known = errors[np.isfinite(errors)]
    lags = int(np.clip(len(known) // 4, 1, 36))
    charts = [
        replace(over_time.residuals(table), title="Over time"),
        replace(estimates.correlations(autocorrelation(errors[None], lags)[0], len(known)), title="Autocorrelation"),
        replace(estimates.histogram(known), title="Distribution, in percent"),
    ]
    caption = "In standard deviations. If the model is right, they look like independent noise."
    title = titled(f"Residuals of {run.panel.value}", run.panel)
    return Picture(title, caption, [replace(each, height=0.45) for each in charts])


def predictive_picture(run: Run, seed: Seed) -> Picture:
    """The data against series simulated from the posterior: over time, and by quantiles of values and errors."""
    (job,), random, table = run.each(lambda job: job), generator(seed), observed(run.panel)
    length = len(table)
    count = int(np.clip(_DRAWN_AT_ONCE // length, 40, _REPLICATES))
    if simulation := job.estimate.simulate(job.block, 0, count, random):
        replicates, how = simulation.replicates(random), "simulated from the posterior"
        centres = untransform(simulation.location, simulation.power)
        how += ", each value given the data before it" if run.model.find(Ar) or run.model.find(Noise) else ""
    else:  # a level that moves has already followed the data, so only values that it has not seen can test it
        held = int(np.clip(length // 4, 2, 1000))
        (early,) = run.refitted(run.panel.cut(run.panel.lengths - held)).each(lambda job: job, held)
        if early.estimate.problems:
            raise PosterityError(f"The history is too short to hold some of it out. {early.estimate.problems[0]}")
        replicates = np.pad(
            early.estimate.paths(early.block, held, count, [random])[0],
            ((0, 0), (length - held, 0)),
            constant_values=np.nan,
        )
        table, replicates = table.tail(3 * held), replicates[:, -3 * held :]
        centres, how = (
            np.median(replicates, axis=0, keepdims=True),
            f"forecast for the last {steps_text(held, run.panel.calendar)} without seeing them",
        )
    actual = over_time.numbers(table, "actual")
    both = ~np.isnan(actual + replicates[0])
    middle = np.median(centres[:, both], axis=0)
    charts = [
        replace(over_time.simulated(table, replicates), y_label=run.panel.value, height=0.7),
        replace(estimates.quantiles(actual[both], replicates[:, both], run.panel.value), title="The values, in order"),
        replace(
            estimates.quantiles(actual[both] - middle, replicates[:, both] - middle, ""),
            title="Their distances from the model's median, in order",
        ),
    ]
    charts[1:] = [replace(each, height=0.45) for each in charts[1:]]
    caption = f"The data against {count:,} series {how}. If the model is right, the data looks like one of them."
    return Picture(titled(f"Predictive check of {run.panel.value}", run.panel), caption, charts, has_main=True)


def _legible_rows(component: pl.DataFrame) -> int:
    """How many of its last rows can be drawn before its swings merge into a block."""
    values = over_time.numbers(component, "estimate")
    crossings = np.flatnonzero(np.diff(values > 0))
    return len(values) if len(crossings) <= _MOST_SWINGS else max(len(values) - int(crossings[-_SWINGS_SHOWN]), 28)
