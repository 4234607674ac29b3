"""A fit's summary, in plain words and one table."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from posterity.execution import fit_tables
from posterity.execution.assembly import problems_table
from posterity.execution.backtesting import Trials
from posterity.execution.loop import Run
from posterity.presentation.wording import pick_text, steps_text
from posterity.runtime.text import Passage, count_text, number_text, scale_text, time_text, transformed_text

_STATISTICS: dict[str, Callable[[float], str]] = {
    "sigma": lambda sigma: f"residual sigma {number_text(sigma)}",
    "df": "{:,.0f} degrees of freedom".format,
    "r_squared": lambda share: f"R² {number_text(share)}",
    "autocorrelation": "residual autocorrelation {:z.2f} at lag 1".format,
}
_SERIES_SHOWN = 3


def summary(run: Run, level: float = 0.95) -> list[Passage]:
    """What was fitted to what, the coefficients, and what to beware of."""
    panel, title, notes = run.panel, _title(run), run.panel.notes
    if len(panel) > 1:
        return [*panel_lead(run), *_overview(run, level), *notes]
    if problems := run.problems:
        return [title, problems[0]]
    (job,) = run.each(lambda job: job)
    values = job.block.values[0]
    known = int((~np.isnan(values)).sum())
    gaps = f", with {len(values) - known:,} missing or excluded" if known < len(values) else ""
    extent = f"{known:,} values, {_extent(run)}{gaps}."
    coefficients = fit_tables.coefficients(run, level).drop(panel.keys.columns)
    units = f" Effects are in the units of {panel.value}." * run.estimator.is_adaptive
    table: list[Passage] = [coefficients, f"The bounds hold {100 * level:g}% of each coefficient's posterior.{units}"]
    answers = job.estimate.answers(job.block, 0)
    return [
        f"{title}, for {panel.label(0)}" if panel.keys.width else title,
        extent,
        *answers,
        *(table if len(coefficients) else []),
        statistics_text(run),
        *job.estimate.findings(job.block, 0)[len(answers) :],
        *notes,
    ]


def panel_lead(run: Run) -> list[Passage]:
    """What was fitted to many series, and the answers of the first few."""
    panel = run.panel
    passages: list[Passage] = [
        _title(run),
        f"{len(panel):,} series by {', '.join(panel.keys.columns)}, {_extent(run)}.",
    ]
    for job in _first_few(run).each(lambda job: job):
        for place, series in enumerate(job.series.tolist()):
            passages += [f"For {panel.label(series)}: {text}" for text in job.estimate.answers(job.block, place)]
    return passages


def _title(run: Run) -> str:
    if run.estimator.is_adaptive:  # its numbers are in the units of y, whatever it was fitted on
        return f"{run.panel.value} ~ {run.model}{scale_text(run.settings.written_power)}"
    return f"{transformed_text(run.panel.value, run.settings.written_power)} ~ {run.model}"


def _first_few(run: Run) -> Run:
    return run.take(np.arange(min(len(run.panel), _SERIES_SHOWN)))


def _overview(run: Run, level: float) -> list[Passage]:
    panel, problems = run.panel, run.problems
    coefficients = fit_tables.coefficients(_first_few(run), level)
    passages: list[Passage] = [coefficients] if len(coefficients) else []
    passages.append(f"coefficients() and diagnostics() cover every series; {pick_text(panel)} has the summary of one.")
    if problems:
        passages += [f"{len(problems):,} series could not be fitted:", problems_table(panel, problems)]
    return passages


def _extent(run: Run) -> str:
    panel = run.panel
    first, last = panel.calendar.times(np.array([panel.first.min(), panel.last.max()]))
    return f"{panel.calendar}, from {time_text(first)} to {time_text(last)}"


def statistics_text(run: Run) -> str:
    row = fit_tables.diagnostics(run).row(0, named=True)
    line = "; ".join(text(row[name]) for name, text in _STATISTICS.items() if row.get(name) is not None)
    return f"{line[:1].upper()}{line[1:]}." if line else ""


def backtest_text(trials: Trials) -> str:
    """How the best model did against a seasonal naive forecast, and how often its intervals held."""
    *rows, naive = trials.scores(None).rows(named=True)
    models = [row for row in rows if not trials.by_model[row["model"]].is_given]
    best = min(models, key=lambda row: np.inf if row["quantile_loss"] is None else row["quantile_loss"])
    cutoffs = int(trials.used.sum(axis=1).max())
    scope = f" of {int(trials.used.any(axis=1).sum()):,} series" if trials.panel.keys.width else ""
    reach = steps_text(trials.horizon, trials.panel.calendar)
    opening = f"From {count_text(cutoffs, 'cutoff')}{scope}, up to {reach} ahead"
    sentences = [f"{opening}."]
    if best["mase"] is not None and naive["mase"]:
        ratio = best["mase"] / naive["mase"]
        size = f"{1 - ratio:.0%} smaller than" if ratio <= 1 else f"{ratio:.2f} times"
        lead = f"{best['model']} did best, with errors" if len(models) > 1 else f"the errors of {best['model']} were"
        sentences = [f"{opening}: {lead} {size} those of a seasonal naive forecast."]
    held = [
        f"its {name.removeprefix('coverage_')}% intervals held {share:.0%}"
        for name, share in best.items()
        if name.startswith("coverage_") and share is not None
    ]
    if held:
        sentences.append(f"Of the values that followed, {' and '.join(held)}.")
    sentences += [_against_text(best, row) for row in rows if row not in models and row["wape"] is not None]
    if given := dict.fromkeys(name for trial in trials.by_model.values() for name in trial.conditions):
        sentences.append(f"The scores are conditional on the actual future values of {', '.join(given)}.")
    return " ".join(sentences)


def _against_text(model: Mapping[str, Any], plan: Mapping[str, Any]) -> str:
    """A model's scores beside those of a column of forecasts."""
    ours, theirs = (f"{row['wape']:.1%}" for row in (model, plan))
    leans = [f"{abs(row['bias']):.1%} too {'high' if row['bias'] > 0 else 'low'}" for row in (model, plan)]
    return (
        f"Its errors came to {ours} of the actual sum, against {theirs} for {plan['model']}. "
        f"In all it was {leans[0]}, and {plan['model']} {leans[1]}."
    )
