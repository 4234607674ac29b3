"""A model fitted to one series or many."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from posterity import limits
from posterity.calendars.horizons import Horizon
from posterity.distributions.uncertain import tails
from posterity.distributions.validation import Seed
from posterity.errors import PosterityError
from posterity.execution import fit_tables, saving, unknown_tables, updating
from posterity.execution.failures import report_problems, warn
from posterity.execution.forecast_tables import future_problems, horizon_of, usual_horizon
from posterity.execution.loop import Run
from posterity.io.frames import Table
from posterity.io.writing import PathLike
from posterity.monitoring import anomalies
from posterity.options import ReadOptions, Source, read_future
from posterity.panel import Shaping, build_panel
from posterity.presentation.charts.export import plot
from posterity.presentation.charts.picture import Picture
from posterity.presentation.fit_pictures import Kind, fit_picture
from posterity.presentation.monitoring import unjudged_text
from posterity.presentation.reports.fits import fit_page
from posterity.presentation.reports.page import Page
from posterity.presentation.summary import summary
from posterity.presentation.wording import pick_text
from posterity.results.arviz import to_arviz
from posterity.results.forecast import Forecast
from posterity.results.monitoring import Anomalies, Attention, Filled
from posterity.results.result import Result
from posterity.runtime.forking import fork_safe
from posterity.runtime.text import Passage
from posterity.terms import Model
from posterity.terms.arguments import as_moment


@fork_safe
@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    """The posterior of each series. Tables come back as the kind that went in, sorted by key."""

    _run: Run
    _source: Source
    _shaping: Shaping

    @property
    def model(self) -> Model:
        """The model, whose `str` reads back."""
        return self._run.model

    @property
    def posterior(self) -> Any:
        """The joint posterior of one series' coefficients: a `Posterior`, or a mixture of them."""
        return self._only("posterior").kept[0][1].posterior(0)

    def to_arviz(self, draws: int = 1000, seed: Seed = 0) -> Any:
        """One series' posterior, posterior predictive, log likelihood and data, for ArviZ, which is an extra.

        Under auto() it has the posterior of the coefficients and of the curve, and the data.

        Args:
            draws: How many independent draws each of four chains has.
            seed: None draws other ones each time.
        """
        return to_arviz(self._only("to_arviz()"), draws, seed)

    def _only(self, wanted: str) -> Run:
        """The run, if it is of one series."""
        if len(panel := self._run.panel) > 1:
            raise PosterityError(f"This fit has {len(panel):,} series; pick one, as {pick_text(panel)}.{wanted}.")
        return self._run

    def __getitem__(self, key: object) -> Fit:
        """The fit of the series with this key, or tuple of keys."""
        panel = self._run.panel
        series = panel.find(key if isinstance(key, tuple) else (key,))
        run = self._run.take(np.array([series])).keep()
        report_problems(run.panel, run.problems)
        source = self._source.of_series(run.panel.keys)
        return Fit(run, source if len(source.reading.table) else self._source, self._shaping)  # a total has no rows

    __iter__ = None  # or Python would try fit[0], fit[1], …

    def coefficients(self, level: float = 0.95) -> Table:
        """keys, term, estimate, stderr, lower, upper, p_positive.

        Args:
            level: The probability that the bounds hold.
        """
        return self._out(fit_tables.coefficients(self._run, level))

    def fitted(self, horizon: Horizon = 0, level: float = 0.95, *, future: Any = None) -> Table:
        """keys, time, estimate, lower, upper: the fitted curve. Its band has no new noise, unlike a forecast's.

        Args:
            horizon: How far to continue past the data: a number of steps, or a length of time like "3 months".
            level: The probability that the bounds hold.
            future: A table or file of the covariates in those steps.
        """
        tails(level)
        return self._out(fit_tables.fitted(*self._reaching(horizon, future), level))

    def components(self, horizon: Horizon = 0, level: float = 0.95, *, future: Any = None) -> Table:
        """keys, time, component, estimate, lower, upper: the parts of the fitted curve.

        Args:
            horizon: How far to continue past the data: a number of steps, or a length of time like "3 months".
            level: The probability that the bounds hold.
            future: A table or file of the covariates in those steps.
        """
        tails(level)
        return self._out(fit_tables.components(*self._reaching(horizon, future), level))

    def design(self) -> Table:
        """keys, time, and the model's columns."""
        return self._out(fit_tables.design(self._run))

    def residuals(self) -> Table:
        """keys, time, actual, residual (standardised), influence (Cook's distance)."""
        return self._out(fit_tables.residuals(self._run))

    def adjusted(self) -> Table:
        """keys, time, actual, adjusted: the values without the model's seasons, holidays, events and working days."""
        return self._out(fit_tables.adjusted(self._run))

    def diagnostics(self) -> Table:
        """A row of checks for each series: its fit, its residuals' autocorrelation, its influential points."""
        return self._out(fit_tables.diagnostics(self._run))

    def changepoint(self, level: float = 0.95) -> Table:
        """keys, estimate, lower, upper, most_probable: the time of the model's changepoint().

        Args:
            level: The probability that the bounds hold.
        """
        return self._out(unknown_tables.changepoint(self._run, level), times=unknown_tables.DATES)

    def changepoint_posterior(self) -> Table:
        """keys, time, probability: of each time that the change may have come at."""
        return self._out(unknown_tables.changepoint_posterior(self._run))

    def cycle_posterior(self) -> Table:
        """keys, period, probability, density: of each period that cycle() may have. Its cells are finest at peaks."""
        return self._out(unknown_tables.cycle_posterior(self._run))

    def forecast(self, horizon: Horizon, future: Any = None, *, origin: object = None) -> Forecast:
        """The next `horizon` steps, or a length of time like "3 months", after each series' last value or `origin`.

        `future` is a table or file of covariates, joined by key, time and name. Nothing after `origin` is used.
        """
        run, source = self._run, self._source
        if origin is not None:
            self._check_stands_alone("forecast from an origin")
            source = replace(source, options={**source.options, "origin": origin})  # for a report to repeat
            shaping = replace(self._shaping, origin=as_moment(origin))
            panel = build_panel(self._source.reading, run.model.covariates, shaping, calendar=run.panel.calendar)
            # What one series of a panel borrowed was learned from all the data, which may reach past the origin.
            is_later = panel.last.min() >= max(run.panel.last.max(), run.panel.present)
            run = (run.refitted(panel) if is_later else Run(panel, run.model, run.settings)).keep()
        if future is not None:
            run = run.with_future(read_future(run.panel, future, self._source))
        horizon = horizon_of(horizon, run, has_future=future is not None)
        problems = future_problems(run, horizon)
        if problems != self._run.problems:
            report_problems(run.panel, problems)
        return Forecast(run, source, horizon, problems)

    def anomalies(
        self,
        new_rows: Any = None,
        level: float = anomalies.LEVEL,
        *,
        since: object = None,
        **options: Unpack[ReadOptions],
    ) -> Table:
        """keys, time, actual, median, lower, upper, probability: the values that lie outside what was expected.

        Each is judged given the values before it, less the wild ones. `probability` is that of a value as far out.

        Args:
            new_rows: Rows to judge in place of the history, as `update` takes them. The fit is not changed.
            level: The share of sound values that are to pass.
            since: Judge only the history from this time on, each value as if it had just come in.
            options: How to read a file of new rows, where that is ambiguous.
        """
        if isinstance(new_rows, float):
            raise PosterityError(f"The first argument is the new rows. For a level, give level={new_rows}.")
        result = self._anomalies(new_rows, level, since, options)
        if result.verdicts.unjudged.any() and not (new_rows is None and since is None):
            warn(unjudged_text(result.verdicts))
        return result._out(result.rows)

    def filled(self, level: float = 0.95) -> Table:
        """keys, time, value, lower, upper, filled: the history, with an estimate of each missing or excluded value.

        The bounds hold `level` of the missing value's probability. A value that was fitted is its own bounds.
        """
        return self._out(Filled(self._run, self._source, level).rows)

    def attention(self) -> Table:
        """keys, reason: every series that needs a look, the worst first. It takes about four more fits."""
        return self._out(self._attention().rows)

    def update(self, new_rows: Any, *, replace: bool = False, **options: Unpack[ReadOptions]) -> Fit:
        """The fit of the rows so far and `new_rows`, which may be of new series, or fill in gaps and future covariates.

        It equals fitting all the rows again. `options` say how to read a file, where that is ambiguous.
        With `replace`, a row's value takes the place of one that the fit has for its time; otherwise that is refused.
        """
        self._check_stands_alone("be updated")
        run, source = updating.update(self._run, self._source, self._shaping, new_rows, options, replacing=replace)
        report_problems(run.panel, run.problems)
        return Fit(run, source, self._shaping)

    def save(self, path: PathLike) -> None:
        """Write the fit, with its data, to one file at `path` that `load` opens in this release and in later ones."""
        self._check_stands_alone("be saved")
        saving.save(path, self._run, self._source, self._shaping)

    def plot(
        self,
        path: PathLike | None = None,
        *,
        kind: Kind = "curve",
        draws: int = 30,
        level: float | None = None,
        horizon: Horizon = 0,
        future: Any = None,
        seed: Seed = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """The data with curves drawn from the posterior; or another `kind` of picture, such as "anomalies".

        It gives a matplotlib figure, or draws on `ax`. A `path` ending in .png, .svg or .pdf saves it.

        Args:
            kind: "curve", "components", "coefficients", "residuals", "predictive", "anomalies", "filled" or
                "attention".
            draws: How many curves to draw from the posterior.
            level: The probability that the bounds hold. By default 0.95, or 0.999 for anomalies.
            horizon, future: How far to continue past the data, as in `fitted`.
            seed: For the curves. None draws other ones each time.
        """
        level = (anomalies.LEVEL if kind == "anomalies" else 0.95) if level is None else level
        return plot(lambda: self._picture(level, draws, kind, horizon, future, seed), path, ax, self._source.path)

    def _picture(
        self,
        level: float = 0.95,
        draws: int = 30,
        kind: Kind = "curve",
        horizon: Horizon = 0,
        future: Any = None,
        seed: Seed = 0,
    ) -> Picture:
        if kind == "attention":
            return self._attention()._picture()
        if kind == "anomalies":
            return self._anomalies(None, level, None, {})._picture()
        if kind == "filled":
            return Filled(self._run, self._source, level)._picture()
        run, horizon = self._reaching(horizon, future)
        return fit_picture(run, kind, horizon, level, draws, seed)

    def _anomalies(self, rows: Any, level: float, since: object, options: ReadOptions) -> Anomalies:
        run, source = self._run, self._source
        if rows is None:
            if options:
                raise PosterityError(f"{min(options)}= says how to read new rows, and none were given.")
            found = anomalies.in_history(run, level) if since is None else anomalies.since(run, since, level)
            return Anomalies(run, source, found)
        if since is not None:
            raise PosterityError("Give new rows, or since= (--since) for a part of the history, and not both.")
        if self._shaping.origin is not None:
            raise PosterityError("This fit uses no rows after its origin=, so it cannot judge new ones. Give since=.")
        self._check_stands_alone("judge new rows")
        more = updating.with_rows(run, source, self._shaping, rows, options)
        if more is None:
            return Anomalies(run, source, anomalies.in_history(run, level, run.panel.lengths))
        return Anomalies(run, more.source, anomalies.in_new_rows(run, more, level))

    def _attention(self) -> Attention:
        return Attention(self._run, self._source, self._problems)

    def _glance(self) -> Picture:
        run = self._run
        if run.estimator.is_adaptive and not run.model.inputs:  # its curve takes far longer than its forecast
            return Forecast(run, self._source, usual_horizon(run.panel.calendar), run.problems)._picture()
        return self._picture(draws=0)

    def _page(self, level: float = 0.95) -> Page:
        return fit_page(self._run, self._source, level)

    def _check_stands_alone(self, action: str) -> None:
        if self._run.whole:
            raise PosterityError(
                f"Under totals=, one series cannot {action} without the rest. Do that with the whole fit, then pick it."
            )

    def _reaching(self, horizon: Horizon, future: Any) -> tuple[Run, int]:
        if not isinstance(horizon, str) and limits.check_count("The horizon", horizon, limits.HORIZON, least=0) == 0:
            return self._run, 0
        forecast = self.forecast(horizon, future)
        return forecast._run, forecast.horizon

    @cached_property
    def _problems(self) -> Mapping[int, str]:  # type: ignore[override]
        return self._run.problems

    def _passages(self) -> list[Passage]:
        return summary(self._run)
