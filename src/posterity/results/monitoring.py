"""What a fit's daily questions are made from: each has a table, a sentence, a picture and a page."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from posterity.execution.forecast_tables import future_problems, usual_horizon
from posterity.execution.loop import Run
from posterity.monitoring.anomalies import Verdicts
from posterity.monitoring.attention import Signs
from posterity.monitoring.filling import filled
from posterity.options import Source
from posterity.presentation.charts.picture import Picture
from posterity.presentation.monitoring import (
    anomalies_grid,
    anomalies_picture,
    anomalies_text,
    filled_picture,
    filled_text,
    unjudged_text,
)
from posterity.presentation.reports import panels, sections
from posterity.presentation.reports.fits import fit_page
from posterity.presentation.reports.page import Caution, Item, Page
from posterity.presentation.wording import titled
from posterity.results.result import Result
from posterity.runtime.text import Passage


@dataclass(frozen=True, repr=False, eq=False)
class Anomalies(Result):
    _run: Run
    _source: Source
    verdicts: Verdicts

    @cached_property
    def rows(self) -> pl.DataFrame:
        return self.verdicts.table()

    def _picture(self) -> Picture:
        return anomalies_picture(self.verdicts)

    def _page(self) -> Page:
        verdicts = self.verdicts
        lead: list[Item] = [Caution(unjudged_text(verdicts))] if verdicts.unjudged.any() else []
        lead += [sections.untitled(self._picture()), *([anomalies_grid(verdicts)] if len(self.rows) else [])]
        return _page_of(self, f"Anomalies of {verdicts.panel.value}", lead)

    def _passages(self) -> list[Passage]:
        unjudged = [unjudged_text(self.verdicts)] if self.verdicts.unjudged.any() else []
        return [anomalies_text(self.verdicts), *unjudged, *([self.rows] if len(self.rows) else [])]


@dataclass(frozen=True, repr=False, eq=False)
class Filled(Result):
    _run: Run
    _source: Source
    level: float

    @cached_property
    def rows(self) -> pl.DataFrame:
        return filled(self._run, self.level)

    def _picture(self) -> Picture:
        return filled_picture(self._run, self.level, self._run.problems)

    def _page(self) -> Page:
        return _page_of(self, f"The gaps in {self._run.panel.value}", [sections.untitled(self._picture())])

    def _passages(self) -> list[Passage]:
        return [filled_text(self.rows), self.rows]


@dataclass(frozen=True, repr=False, eq=False)
class Attention(Result):
    _run: Run
    _source: Source
    _problems: Mapping[int, str]

    @cached_property
    def rows(self) -> pl.DataFrame:
        return self._signs.table()

    @cached_property
    def _horizon(self) -> int:
        """The usual one, or 0 if some series have no forecast only for lack of their covariates' future."""
        horizon = usual_horizon(self._run.panel.calendar)
        return horizon if future_problems(self._run, horizon) == self._problems else 0

    @cached_property
    def _signs(self) -> Signs:
        return Signs.of(self._run, self._horizon, self._problems)

    def _picture(self) -> Picture:
        return panels.close_up(self._run, self._signs, self._horizon)[0]

    def _page(self) -> Page:
        return fit_page(self._run, self._source)

    def _passages(self) -> list[Passage]:
        fitted = f"{len(self._run.panel) - len(self._problems):,} series were fitted."
        return [f"{fitted} {panels.verdict_text(self._signs)}", *([self.rows] if len(self.rows) else [])]


def _page_of(result: Result, title: str, lead: list[Item]) -> Page:
    run, source = result._run, result._source
    parts = [sections.failures(run.panel, run.problems), sections.reading(source, run.panel)]
    call = sections.call_text("fit", source, str(run.model))
    return Page(titled(title, run.panel), source.path, str(result._passages()[0]), lead, parts, call)
