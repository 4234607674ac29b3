"""What a fit's daily questions are made from: each has a table, a sentence, a picture and a page."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from posterity.execution.forecast_tables import future_problems, usual_horizon
from posterity.execution.loop import Run
from posterity.monitoring.attention import Signs
from posterity.options import Source
from posterity.presentation.charts.picture import Picture
from posterity.presentation.reports import panels
from posterity.presentation.reports.fits import fit_page
from posterity.presentation.reports.page import Page
from posterity.results.result import Result
from posterity.runtime.text import Passage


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
