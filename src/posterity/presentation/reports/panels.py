"""The report of many series: an overview, and the few that most need a look. Its size does not grow with theirs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from posterity.execution import fit_tables
from posterity.execution.forecast_tables import LEVELS, Request, forecast_table
from posterity.execution.loop import Run
from posterity.io.wide import SERIES
from posterity.monitoring.attention import JUMP, WILD, Signs
from posterity.options import Source
from posterity.presentation import fit_pictures
from posterity.presentation.charts.picture import Picture
from posterity.presentation.forecast_pictures import MULTIPLES, forecast_picture
from posterity.presentation.reports import sections
from posterity.presentation.reports.page import Aside, Grid, Item, Page, Section
from posterity.presentation.wording import chart_title, model_text, pick_text, range_text, rounded, steps_text

_SUMMED_UP = 2_000  # the most series whose coefficients are

Levels = float | Sequence[float]


def overview(
    run: Run, source: Source, horizon: int, failed: Mapping[int, str] | None, call: str, levels: Levels = LEVELS
) -> Page:
    """The page of a panel, with its forecast if the series that `failed` to have one are given."""
    panel, problems, ahead = run.panel, run.problems if failed is None else failed, 0 if failed is None else horizon
    signs = Signs.of(run, ahead, problems)
    did = f"forecast {steps_text(horizon, panel.calendar)} ahead" if ahead else "fitted"
    keys = panel.keys.columns
    of_what = "" if keys == [SERIES] else f" of {panel.value}, by {', '.join(keys)},"
    answer = f"{len(panel) - len(problems):,} series{of_what} were {did} with {model_text(run)}. {verdict_text(signs)}"
    counts = Grid(
        ("Sign", "Series"), [(sign.name, f"{count:,}") for sign in signs.sizes if (count := len(signs.showing(sign)))]
    )
    cautions, trust = sections.trust(run, source, horizon, problems)
    picture, more = close_up(run, signs, ahead, levels)
    parts = [
        Section(picture.title, [sections.untitled(picture), *more]),
        sections.failures(panel, problems),
        trust,
        _coefficients(run),
        sections.reading(source, panel),
    ]
    title = f"{'Forecasts' if ahead else 'Models'} of {panel.value}"
    return Page(title, source.path, answer, [*cautions, counts] if counts.rows else cautions, parts, call)


def verdict_text(signs: Signs) -> str:
    """How many series need a look, and how many failed."""
    flagged, failed = len(signs.flagged), len(signs.problems)
    verdict = f"{flagged:,} of them need{'s' * (flagged == 1)} a look" if flagged else "None of them stands out"
    return f"{verdict}, and {failed:,} more failed." if failed else f"{verdict}."


def close_up(run: Run, signs: Signs, horizon: int, levels: Levels = LEVELS) -> tuple[Picture, list[Item]]:
    """The series that most need a look, and as many of the first as fill the picture; and what a page adds to it."""
    panel, problems, reasons = run.panel, signs.problems, signs.most_in_need(MULTIPLES)
    others = (each for each in panel.widest_first().tolist() if each not in problems and each not in reasons)
    shown = [*reasons, *islice(others, MULTIPLES - len(reasons))]
    few = run.take(np.array(shown)).keep()
    ends: list[Item] = []
    if not horizon:
        recent = whole = fit_pictures.curve_picture(few, 0, 0.95, 0)
    else:
        recent, whole = (forecast_picture(few, horizon, levels, past) for past in (None, int(few.panel.lengths.max())))
        table = forecast_table(few, horizon, Request(np.max(levels)))[0]
        last = table.gather_every(horizon, horizon - 1)
        if panel.groupings:
            last = last.with_columns(last[key].cast(pl.String).fill_null("all") for key in panel.keys.columns)
        grid = sections.interval_grid(last, [*panel.keys.columns, panel.time], alike=False)
        ends = ["The last step of each one's forecast:", grid]
    charts = []
    for place, series in enumerate(shown):
        sign = reasons.get(series)
        chart = (whole if sign in (WILD, JUMP) else recent).charts[place]
        note = signs.details(sign, [series])[0] if sign else "Nothing stands out." * bool(reasons)
        charts.append(replace(chart, title=chart_title(panel, series), note=note))
    more = Aside(
        f"In Python, {pick_text(panel, shown[0])}.report(path) writes the whole report of one series, "
        "and fit.attention() lists all that need a look."
    )
    which = "The first series" if len(shown) + len(problems) < len(panel) else "The series"
    title = "The series that most need a look" if reasons else which
    return replace(recent, title=title, caption="Each is on its own scale.", charts=charts), [*ends, more]


def _coefficients(run: Run) -> Section:
    """How each coefficient varies from series to series."""
    count = len(run.panel)
    sample = run if count <= _SUMMED_UP else run.take(np.linspace(0, count - 1, _SUMMED_UP).astype(np.int64))
    estimate = pl.col("estimate")
    spread = (
        fit_tables.coefficients(sample, 0.95)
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
