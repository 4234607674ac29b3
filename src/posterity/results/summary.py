"""A fit's summary, in plain words and one table."""

import numpy as np

from posterity.display import Passage, number_text, time_text
from posterity.estimation.loop import Run
from posterity.results import history
from posterity.results.assembly import problems_table

_SCALES = {None: "{}", 0.0: "log({})", 0.5: "sqrt({})"}
_STATISTICS = {
    "sigma": "residual sigma {}",
    "df": "{} degrees of freedom",
    "r_squared": "R² {}",
    "autocorrelation": "residual autocorrelation {} at lag 1",
}
_SERIES_SHOWN = 3


def summary(run: Run, level: float = 0.95) -> list[Passage]:
    """What was fitted to what, the coefficients, and what to beware of."""
    panel = run.panel
    title = f"{_SCALES[run.settings.power].format(panel.value)} ~ {run.model}"
    notes = [f"{note[0].upper()}{note[1:].rstrip('.')}." for note in panel.notes]
    if len(panel) > 1:
        return [title, *_overview(run, level), *notes]
    if problems := run.problems:
        return [title, problems[0]]
    (part,) = run.each(lambda part: part)
    values = part.block.values[0]
    known = int((~np.isnan(values)).sum())
    gaps = f", with {len(values) - known:,} missing or excluded" if known < len(values) else ""
    extent = f"{known:,} values, {_extent(run)}{gaps}."
    coefficients = history.coefficients(run, level).drop(panel.keys.columns)
    table: list[Passage] = [coefficients, f"The bounds hold {100 * level:g}% of each coefficient's posterior."]
    answers = part.estimate.answers(part.block, 0)
    return [
        f"{title}, for {panel.label(0)}" if panel.keys.width else title,
        extent,
        *answers,
        *(table if len(coefficients) else []),
        statistics_text(run),
        *part.estimate.findings(part.block, 0)[len(answers) :],
        *notes,
    ]


def _overview(run: Run, level: float) -> list[Passage]:
    panel, problems = run.panel, run.problems
    passages: list[Passage] = [f"{len(panel):,} series by {', '.join(panel.keys.columns)}, {_extent(run)}."]
    shown = run.take(np.arange(min(len(panel), _SERIES_SHOWN))).keep()
    for part in shown.each(lambda part: part):
        for place, series in enumerate(part.series.tolist()):
            passages += [f"For {panel.label(series)}: {text}" for text in part.estimate.answers(part.block, place)]
    if len(coefficients := history.coefficients(shown, level)):
        passages.append(coefficients)
    example = ", ".join(map(repr, panel.key(0)))
    passages.append(f"coefficients() and diagnostics() cover every series; fit[{example}] has the summary of one.")
    if problems:
        passages += [f"{len(problems):,} series could not be fitted:", problems_table(panel, problems)]
    return passages


def _extent(run: Run) -> str:
    panel = run.panel
    first, last = panel.calendar.times(np.array([panel.first.min(), panel.last.max()]))
    return f"{panel.calendar}, from {time_text(first)} to {time_text(last)}"


def statistics_text(run: Run) -> str:
    row = history.diagnostics(run).row(0, named=True)
    texts = {
        name: f"{row[name]:,.0f}" if name == "df" else number_text(row[name])
        for name in _STATISTICS
        if row.get(name) is not None
    }
    line = "; ".join(_STATISTICS[name].format(text) for name, text in texts.items())
    return f"{line[:1].upper()}{line[1:]}." if line else ""
