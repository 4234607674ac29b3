"""The report of many series: an overview, and the few that most need a look. Its size does not grow with theirs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np
import polars as pl

from posterity.core.compiled import Bools, Floats, Ints
from posterity.estimation.checks import autocorrelation
from posterity.estimation.loop import Part, Run
from posterity.options import Source
from posterity.report import sections
from posterity.report.page import Aside, Grid, Item, Page, Section
from posterity.results import fit_pictures, history
from posterity.results.forecast import LEVELS, Forecast, Request, forecast_table
from posterity.results.pictures import MULTIPLES
from posterity.results.wording import model_text, range_text, rounded, steps_text, when_text

_RECENT = 6  # values
_SUMMED_UP = 2_000  # the most series whose coefficients are


class Sign(NamedTuple):
    """A reason to look at a series: a measure of it that passes a threshold."""

    name: str
    threshold: float
    detail: str  # with places for the measure, and for the time of the series' wildest value


# In the order of `_measures`. A sound series passes each of the first four about once in 2,000 times.
SIGNS = (
    Sign("The last value is a surprise", 3.5, "Its last value is {:,.1f} standard deviations from what was expected."),
    Sign(
        "The latest values run high or low", 3.5, "Together, its latest values are {:,.1f} standard errors to one side."
    ),
    Sign("A wild value in the history", 5.0, "Its value for {1} is {0:,.1f} standard deviations out."),
    Sign("The model misses a pattern", 3.5, "Its residuals follow one another, by {:,.1f} standard errors."),
    Sign("The forecast is very uncertain", 5.0, "Its last 95% interval is {:.3g} times as wide as its whole history."),
    Sign("It ends early", 1.5, "It ends {:,.0f} steps before most of the others."),
)


def overview(
    run: Run,
    source: Source,
    horizon: int,
    forecast: Forecast | None,
    call: str,
    levels: float | Sequence[float] = LEVELS,
) -> Page:
    """The page of a panel, with the `forecast` if there is one."""
    panel, problems = run.panel, run.problems if forecast is None else forecast._problems
    ahead = 0 if forecast is None else horizon
    *found, wildest = run.gather(lambda part: _measures(part, ahead), ahead).T
    measures = np.column_stack([*found, np.median(panel.last[panel.usable]) - panel.last])
    measures[list(problems)] = np.nan
    passed = measures > [sign.threshold for sign in SIGNS]
    reasons = {
        each: SIGNS[sign].detail.format(
            measures[each, sign], when_text(panel.calendar.times(wildest[[each]])[0], panel)
        )
        for each, sign in _most_in_need(measures, passed).items()
    }
    others = (each for each in range(len(panel)) if each not in problems and each not in reasons)
    shown = np.array([*reasons, *islice(others, MULTIPLES - len(reasons))])
    flagged = int(passed.any(axis=1).sum())

    verdict = f"{flagged:,} of them need{'s' * (flagged == 1)} a look" if flagged else "None of them stands out"
    did = "fitted" if forecast is None else f"forecast {steps_text(horizon, panel.calendar)} ahead"
    answer = (
        f"{len(panel) - len(problems):,} series of {panel.value}, by {', '.join(panel.keys.columns)}, were {did} with "
        f"{model_text(run)}. {verdict}{f', and {len(problems):,} more failed' if problems else ''}."
    )
    cautions, trust = sections.trust(run, source, horizon, problems)
    counts = Grid(
        ("Sign", "Series"),
        [(sign.name, f"{count:,}") for sign, count in zip(SIGNS, passed.sum(axis=0), strict=True) if count],
    )
    parts = [
        Section(
            "The series that most need a look" if reasons else "The first series",
            _close_up(run, shown, reasons, forecast, levels),
        ),
        sections.failures(panel, problems),
        trust,
        _coefficients(run),
        sections.reading(source, panel),
    ]
    lead = [*cautions, *([counts] if flagged else [])]
    title = f"{'Models' if forecast is None else 'Forecasts'} of {panel.value}"
    return Page(title, source.path, answer, lead, parts, call)


def _measures(part: Part, horizon: int) -> Floats:
    """(S, 6): the measures of all the signs but the last, and the step of the wildest value."""
    block, errors = part.block, part.estimate.residuals(part.block)
    known = ~np.isnan(errors)
    from_end = np.where(known, known[:, ::-1].cumsum(axis=1)[:, ::-1], np.inf)
    with np.errstate(all="ignore"):
        latest = [np.sum(errors, axis=1, where=from_end <= count) / np.sqrt(count) for count in (1, _RECENT)]
        pattern = autocorrelation(errors, 1)[:, 0] * np.sqrt(known.sum(axis=1))
        width = np.zeros(len(block))
        if horizon:
            lower, upper = part.estimate.forecast(block, horizon).quantile(np.array([0.025, 0.975]))[:, -1].T
            history_width = np.fmax.reduce(block.values, axis=1) - np.fmin.reduce(block.values, axis=1)
            width = np.where(history_width > 0, (upper - lower) / history_width, 0)
    sizes = np.where(known, np.abs(errors), 0)
    measures = np.abs(np.column_stack([*latest, sizes.max(axis=1), pattern, width]))
    return np.hstack([measures, block.steps_at(sizes.argmax(axis=1)[:, None])])


def _most_in_need(measures: Floats, passed: Bools) -> dict[int, int]:
    """Series, each with its sign: the worst by each sign in turn, so that no one kind of trouble hides the rest."""
    worst = [
        [(int(each), sign) for each in np.argsort(-measures[:, sign], kind="stable")[:MULTIPLES] if passed[each, sign]]
        for sign in range(len(SIGNS))
    ]
    signs: dict[int, int] = {}
    for series, sign in filter(None, chain.from_iterable(zip_longest(*worst))):
        signs.setdefault(series, sign)
    return dict(islice(signs.items(), MULTIPLES))


def _close_up(
    run: Run, shown: Ints, reasons: Mapping[int, str], forecast: Forecast | None, levels: float | Sequence[float]
) -> list[Item]:
    few, panel = run.take(shown).keep(), run.panel
    ends: list[Item]
    if forecast is None:
        picture, ends = fit_pictures.curve_picture(few, 0, 0.95, 0), []
    else:
        picture = replace(forecast, _run=few, _problems={})._picture(levels)
        table = forecast_table(few, forecast.horizon, Request(np.max(levels)))[0]
        last = table.gather_every(forecast.horizon, forecast.horizon - 1)
        grid = sections.interval_grid(last, [*panel.keys.columns, panel.time], alike=False)
        ends = ["The last step of each one's forecast:", grid]
    notes = (reasons.get(each, "Nothing stands out.") for each in shown.tolist())
    charts = [replace(chart, note=note) for chart, note in zip(picture.charts, notes, strict=True)]
    example = ", ".join(map(repr, panel.key(int(shown[0]))))
    return [
        replace(picture, title="", caption="Each is on its own scale.", charts=charts),
        *ends,
        Aside(f"In Python, fit[{example}].report(path) writes the whole report of one series."),
    ]


def _coefficients(run: Run) -> Section:
    """How each coefficient varies from series to series."""
    count = len(run.panel)
    sample = run if count <= _SUMMED_UP else run.take(np.linspace(0, count - 1, _SUMMED_UP).astype(np.int64))
    estimate = pl.col("estimate")
    spread = (
        history.coefficients(sample, 0.95)
        .drop_nulls("estimate")
        .group_by("term", maintain_order=True)
        .agg(
            middle=estimate.median(),
            low=estimate.quantile(0.1),
            high=estimate.quantile(0.9),
            above=(pl.col("lower") > 0).mean(),
            below=(pl.col("upper") < 0).mean(),
        )
    )
    rows = [
        (term, rounded(middle, high - low), range_text(low, high), f"{above:.0%}", f"{below:.0%}")
        for term, middle, low, high, above, below in spread.head(sections.MOST_ROWS).rows()
    ]
    some = f", among {_SUMMED_UP:,} spread evenly over all" if count > _SUMMED_UP else ""
    first = f" These are the first {len(rows)} of {len(spread):,}." if len(rows) < len(spread) else ""
    header = ("Term", "Median", "Middle 80% of series", "Clearly above 0", "Clearly below 0")
    items: list[Item] = [f"How the estimates vary from series to series{some}.{first}", Grid(header, rows)]
    return Section("Coefficients", items if rows else [])
