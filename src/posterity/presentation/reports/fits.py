"""The reports of a fit and of its forecast, for one series."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from posterity.execution import fit_tables
from posterity.execution.forecast_tables import LEVELS, Request, forecast_table, future_problems, usual_horizon
from posterity.execution.loop import Run
from posterity.models.diagnostics import SIGNIFICANT
from posterity.models.misfit import Misfit
from posterity.models.remembered import remembered
from posterity.monitoring import anomalies
from posterity.monitoring.filling import filled
from posterity.options import Source
from posterity.presentation import fit_pictures, monitoring
from posterity.presentation.charts.picture import Picture
from posterity.presentation.forecast_pictures import forecast_picture, observed, unkeyed
from posterity.presentation.reports import panels, sections
from posterity.presentation.reports.page import Caution, Grid, Item, Page, Section
from posterity.presentation.reports.sections import FEW_ROWS, interval_grid, untitled
from posterity.presentation.summary import statistics_text
from posterity.presentation.wording import model_text, range_text, rounded, steps_text, titled, units_text, when_text
from posterity.runtime.text import number_text, percent_text
from posterity.terms import Ridge

_OUTLYING = 3.0  # standard deviations
_DESCRIBED = 16_000  # steps, at the end of a long history under auto()


def fit_page(run: Run, source: Source, level: float = 0.95) -> Page:
    """The report of a fit. It leads with a forecast of the usual length, if there can be one and it is the point."""
    panel = run.panel
    horizon, call = usual_horizon(panel.calendar), _fit_call(run, source)
    problems = future_problems(run, horizon)
    can_forecast = len(problems) < len(panel)
    if len(panel) > 1:
        return panels.overview(run, source, horizon, problems if can_forecast else None, call)
    (answers,) = run.each(lambda job: job.estimate.answers(job.block, 0))
    if can_forecast and not answers:
        return replace(forecast_page(run, source, horizon, problems, level=level), made_by=call)
    ahead = Section(
        "Forecast", _forecast_items(run, horizon, LEVELS) if can_forecast else [f"There is none. {problems[0]}"]
    )
    cautions, trust = sections.trust(run, source, horizon)
    parts = [*_model_sections(run, level, is_lead=True), ahead, trust, sections.reading(source, panel)]
    answer, picture = (
        " ".join(answers) or _clearest_effect(run, level),
        untitled(fit_pictures.curve_picture(run, 0, level, 0)),
    )
    return Page(titled(f"A model of {panel.value}", panel), source.path, answer, [picture, *cautions], parts, call)


def forecast_page(
    run: Run,
    source: Source,
    horizon: int,
    problems: Mapping[int, str],
    levels: float | Sequence[float] = LEVELS,
    level: float = 0.95,
) -> Page:
    """The report of a forecast. `level` is that of the coefficients and the components."""
    panel = run.panel
    future = ", future=future" if panel.future else ""
    call = f"{_fit_call(run, source)}.forecast({horizon}{future})"
    if len(panel) > 1:
        return panels.overview(run, source, horizon, problems, call, levels)
    answer, fan, table = _forecast_items(run, horizon, levels)
    cautions, trust = sections.trust(run, source, horizon)
    parts = [trust, *_model_sections(run, level), sections.reading(source, panel)]
    return Page(titled(f"Forecast of {panel.value}", panel), source.path, answer, [*cautions, fan, table], parts, call)


def total_page(
    page: Page,
    run: Run,
    horizon: int,
    per: str | None,
    sums: Callable[[], pl.DataFrame],
    picture: Picture,
    noun: str,
    levels: float | Sequence[float] = LEVELS,
) -> Page:
    """The `page` of a forecast, led by the table of its `sums` and their picture. `noun` is "total" or "peak"."""
    panel = run.panel
    page = replace(page, made_by=f"{page.made_by}.{noun}({repr(per) if per else ''})")
    if len(panel) > 1:
        return replace(page, sections=[Section(f"{noun.capitalize()}s", [picture]), *page.sections])
    table = unkeyed(sums(), run)
    first = table.row(0, named=True)
    span = per or steps_text(horizon, panel.calendar)
    answer = (
        f"Over the {span} from {when_text(first[panel.time], panel)}, the forecast of the {noun} of {panel.value} is "
        f"{_estimate_text(first, levels)}."
    )
    *cautions, fan, steps = page.lead
    lead = [*cautions, picture, interval_grid(table, [panel.time], most=FEW_ROWS)]
    return replace(page, answer=answer, lead=lead, sections=[Section("Step by step", [fan, steps]), *page.sections])


def checks(run: Run) -> Section:
    """Whether the residuals look as the model says that they should."""
    errors = fit_tables.residuals(run)["residual"].drop_nulls().to_numpy()
    p = fit_tables.diagnostics(run)["p_ljung_box"][0]
    items: list[Item] = []
    misfit = _misfit(run)
    if p is not None and misfit.is_autocorrelated:
        chance = "under 0.001" if p < 0.001 else f"{p:.3f}"
        items.append(Caution(f"The residuals are not independent (Ljung-Box p {chance}): the model misses a pattern."))
    elif p is not None and p >= SIGNIFICANT:
        items.append(f"The residuals show no strong sign of autocorrelation (Ljung-Box p {p:.2f}).")
    items += [] if run.estimator.is_adaptive else map(Caution, misfit.size_and_shape())
    outlying = int((np.abs(errors) > _OUTLYING).sum())
    items.append(
        f"{outlying:,} of {len(errors):,} residuals {'lies' if outlying == 1 else 'lie'} over {_OUTLYING:g} standard "
        f"deviations out, where normal noise would put {0.0027 * len(errors):,.1f}."
    )
    return Section("Residual checks", [*items, untitled(fit_pictures.residuals_picture(run))])


def _misfit(run: Run) -> Misfit:
    (job,) = run.each(lambda job: job)
    return Misfit(run.model, job.block, job.estimate.residuals(job.block)[0], run.settings.written_power)


def _fit_call(run: Run, source: Source) -> str:
    is_picked = run.panel.keys.width and len(run.panel) == 1
    return sections.call_text("fit", source, str(run.model)) + (repr(list(run.panel.key(0))) if is_picked else "")


def _forecast_items(run: Run, horizon: int, levels: float | Sequence[float]) -> tuple[str, Picture, Grid]:
    """A forecast as a sentence, a fan and a table."""
    panel = run.panel
    table, fan = unkeyed(forecast_table(run, horizon, Request(levels))[0], run), forecast_picture(run, horizon, levels)
    last, latest = table.row(-1, named=True), observed(panel).drop_nulls("actual").row(-1, named=True)
    value = f"{latest['actual']:,.{15 if latest['actual'].is_integer() else 7}g}"
    answer = (
        f"For {when_text(last[panel.time], panel)}, {steps_text(horizon, panel.calendar)} ahead, the forecast of "
        f"{panel.value} is {_estimate_text(last, levels)}. The last value fitted, for "
        f"{when_text(latest[panel.time], panel)}, was {value}."
    )
    return answer, untitled(fan), interval_grid(table, [panel.time], most=FEW_ROWS)


def _model_sections(run: Run, level: float, is_lead: bool = False) -> list[Section]:
    """All about the model, less its answers and its curve if the page has led with those."""
    whole, run = run, _latest(run)
    run = replace(run, kept=tuple((series, remembered(estimate)) for series, estimate in run.kept))
    (job,) = run.each(lambda job: job)
    said = job.estimate.answers(job.block, 0) if is_lead else []
    said += _misfit(run).size_and_shape()  # among the checks
    about: list[Item] = [f"The model is {model_text(run)}. {statistics_text(run)}"]
    if run.panel is not whole.panel:
        about.append(f"What follows describes the latest {_DESCRIBED:,} steps, except for the coefficients.")
    about += [each for each in job.estimate.findings(job.block, 0) if each not in said]
    if not is_lead and not run.estimator.is_adaptive:  # whose curve hugs the data: its components say more
        about.append(fit_pictures.curve_picture(run, 0, level, 0))
    table = unkeyed(fit_tables.coefficients(whole, level), whole)
    coefficients: list[Item] = [interval_grid(table.rename({"term": "Term"}), ["Term"], level, 60, alike=False)]
    if len(fit_pictures.effects(table)) > 2 and not run.model.find(Ridge):  # whose chart goes with the curve
        coefficients.insert(0, untitled(fit_pictures.coefficients_picture(whole, level)))
    return [
        Section("The model", about),
        Section("Components", [untitled(fit_pictures.components_picture(run, 0, level))]),
        Section("Coefficients", coefficients if len(table) else [f"{run.model} has none: its parts move over time."]),
        checks(run),
        _anomalies_and_gaps(run, level),
    ]


def _latest(run: Run) -> Run:
    """The run itself; or the end of a long history, if its model has long forgotten the rest."""
    panel = run.panel
    if not (run.estimator.is_adaptive and panel.calendar.regular and panel.lengths[0] > 1.5 * _DESCRIBED):
        return run
    latest = replace(panel.without_first(panel.lengths - _DESCRIBED), future=None)
    late = Run(latest, run.model, run.settings, run.prior).keep()
    return run if late.problems else late


def _anomalies_and_gaps(run: Run, level: float) -> Section:
    """The history's anomalies, and the estimates of any values that are missing."""
    verdicts = anomalies.in_history(run, anomalies.LEVEL)
    items: list[Item] = [monitoring.anomalies_text(verdicts)]
    if len(verdicts.found.series):
        items += [untitled(monitoring.anomalies_picture(verdicts)), monitoring.anomalies_grid(verdicts)]
    if (table := filled(run, level))["filled"].any():
        items += [monitoring.filled_text(table), untitled(monitoring.filled_picture(run, level))]
    return Section("Anomalies and gaps", items)


def _estimate_text(row: dict[str, float], levels: float | Sequence[float]) -> str:
    """The median of a forecast table's row, and its widest interval."""
    if row["median"] is None or not np.size(levels):
        return "unknown" if row["median"] is None else number_text(row["median"])
    percent = f"{100 * np.max(levels):.10g}"
    lower, upper = row[f"lower_{percent}"], row[f"upper_{percent}"]
    return f"{rounded(row['median'], upper - lower)}, with a {percent}% interval of {range_text(lower, upper)}"


def _clearest_effect(run: Run, level: float) -> str:
    """The clearest effect or, failing any, what was fitted."""
    table = fit_pictures.effects(unkeyed(fit_tables.coefficients(run, level), run))
    if table.is_empty():
        return f"{run.panel.value} was fitted by {model_text(run)}. {statistics_text(run)}"
    row = table.top_k(1, by=(pl.col("estimate") / pl.col("stderr")).abs()).row(0, named=True)
    clearest = f"That is the clearest of {len(table):,} effects, and the" if len(table) > 1 else "The"
    return (
        f"One more of {row['term']} goes with a change in {run.panel.value} of "
        f"{rounded(row['estimate'], row['upper'] - row['lower'])}{units_text(run)}, with a "
        f"{100 * level:g}% interval of {range_text(row['lower'], row['upper'])}. "
        f"{clearest} chance that it is positive is {percent_text(row['p_positive'])}."
    )
