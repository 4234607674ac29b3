"""The first passing of a limit: what `Forecast.first`, its picture and its report are made from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from posterity.execution.forecast_tables import LEVELS
from posterity.execution.loop import Run
from posterity.monitoring.crossing import Limit, chances, first_table
from posterity.options import Source
from posterity.presentation.charts.picture import Picture
from posterity.presentation.crossing import crossing_grid, crossing_picture, crossing_text
from posterity.presentation.forecast_pictures import forecast_picture
from posterity.presentation.reports.fits import forecast_page
from posterity.presentation.reports.page import Caution, Item, Page, Section
from posterity.results.result import Result
from posterity.runtime.compiled import Floats
from posterity.runtime.text import Passage


@dataclass(frozen=True, repr=False, eq=False)
class Crossing(Result):
    _run: Run
    _source: Source
    horizon: int
    _problems: dict[int, str]
    limit: Limit
    level: float

    @cached_property
    def rows(self) -> pl.DataFrame:
        return first_table(self._run, self._chances, self.level)

    @cached_property
    def _chances(self) -> Floats:
        by_step = chances(self._run, self.horizon, self.limit)
        by_step[list(self._problems)] = np.nan
        return by_step

    def _picture(self, levels: float | Sequence[float] = LEVELS, history: int | None = None) -> Picture:
        def fans_of(run: Run) -> Picture:
            return forecast_picture(run, self.horizon, levels, history)

        return crossing_picture(self._run, self.limit, self._chances, self.rows, fans_of, self._problems)

    def _page(self) -> Page:
        page = forecast_page(self._run, self._source, self.horizon, self._problems)
        grids = [crossing_grid(self._run, self.rows, self.level)] if len(self._run.panel) > 1 else []
        cautions = [item for item in page.lead if isinstance(item, Caution)]
        forecast = Section("The forecast", [page.answer, *(item for item in page.lead if item not in cautions)])
        lead: list[Item] = [*cautions, self._picture(), *grids]
        return replace(page, answer=str(self._passages()[0]), lead=lead, sections=[forecast, *page.sections])

    def _passages(self) -> list[Passage]:
        return [crossing_text(self._run, self.horizon, self.limit, self.rows, self.level), self.rows]
