"""The reports of a backtest, an impact and a slope."""

from dataclasses import replace

import polars as pl

from posterity.plots.page import Item, Page, Section
from posterity.questions.backtest import NAIVE, Backtest
from posterity.questions.impact import Impact
from posterity.questions.slope import Slope
from posterity.report import sections
from posterity.report.fits import checks
from posterity.report.sections import FEW_ROWS, interval_grid, scores_grid, untitled
from posterity.results.wording import model_text, titled

_WORST_SHOWN = 12


def backtest_page(backtest: Backtest) -> Page:
    panel, scores = backtest._run.panel, backtest._scores(None)
    lead: list[Item] = [*sections.coverage_cautions(scores), scores_grid(scores), sections.SCORES_EXPLAINED]
    parts = [Section("By step ahead", [untitled(backtest._picture())])]
    if len(panel) > 1:
        by_series = backtest._scores("series").filter(pl.col("model") != NAIVE).drop_nulls("quantile_loss")
        worst = by_series.sort("quantile_loss", descending=True).head(_WORST_SHOWN)
        grid = scores_grid(worst, [*panel.keys.columns, *(["model"] if len(scores) > 2 else [])])
        parts.append(Section("The series that most need a look", ["Those with the greatest quantile loss.", grid]))
    parts += [sections.failures(panel, backtest._problems), sections.reading(backtest._source, panel)]
    call = sections.call_text("backtest", backtest._source, backtest.horizon, **backtest._asked)
    return Page(
        titled(f"Backtest of {panel.value}", panel),
        backtest._source.path,
        str(backtest._passages()[0]),
        lead,
        parts,
        call,
    )


def impact_page(impact: Impact) -> Page:
    run, panel, level = impact._run, impact._whole, impact._level
    lead: list[Item] = [untitled(impact._picture())]
    caveat = (
        f"The effect is what happened, less what {model_text(run)} forecasts from the history before the start. "
        "Whatever else changed at the same time is counted in it."
    )
    if len(panel) > 1:
        parts = [
            Section(
                "The summed effect, by series",
                [caveat, _ranked(impact._table(), panel.keys.columns, level)],
            )
        ]
    else:
        steps = interval_grid(impact._steps(None).rename({"estimate": "effect"}), [panel.time], level, FEW_ROWS)
        parts = [
            Section("Step by step", [caveat, steps]),
            replace(checks(run), heading="Residual checks, before the start"),
        ]
    cautions, trust = sections.trust(run, impact._source, impact._horizon, impact._problems)
    parts += [sections.failures(panel, impact._problems), trust, sections.reading(impact._source, panel)]
    call = sections.call_text("impact", impact._source, **impact._asked)
    return Page(
        titled(f"The effect on {panel.value}", panel),
        impact._source.path,
        str(impact._passages()[0]),
        [*cautions, *lead],
        parts,
        call,
    )


def slope_page(slope: Slope) -> Page:
    panel, table = slope._run.panel, slope._table()
    answer, *rest = (each for each in slope._passages() if isinstance(each, str))
    grid = _ranked(table, panel.keys.columns, slope._level)
    picture = slope._glance()
    lead: list[Item] = [untitled(picture)]
    parts = [
        Section(f"The change in a {slope._unit}", [grid, *rest]),
        *([checks(slope._run.keep())] if len(panel) == 1 else []),
        sections.failures(panel, slope._problems),
        sections.reading(slope._source, panel),
    ]
    call = sections.call_text("slope", slope._source, **slope._asked)
    return Page(picture.title, slope._source.path, answer, lead, parts, call)


def _ranked(table: pl.DataFrame, keys: list[str], level: float) -> Item:
    return interval_grid(
        table.drop_nulls("estimate").sort("estimate", descending=True), keys, level, FEW_ROWS, alike=False
    )
