"""Bayesian regression and forecasting for time series: exact posteriors, no MCMC."""

from posterity.errors import PosterityError, PosterityWarning
from posterity.runtime import forking  # noqa: F401  # it has to be loaded before any fork
from posterity.runtime.version import __version__ as __version__

# Lazy, so that `posterity --help` loads no numerical library.
lazy import posterity.terms as terms
lazy from posterity.api import fit, forecast, load, read
lazy from posterity.distributions.student import StudentT
lazy from posterity.questions.backtest import Backtest, backtest
lazy from posterity.questions.compare import Comparison, compare
lazy from posterity.questions.impact import Impact, impact
lazy from posterity.questions.slope import Slope, slope
lazy from posterity.regression.posterior import Posterior, regress
lazy from posterity.results.fit import Fit
lazy from posterity.results.forecast import Forecast
lazy from posterity.results.total import Peak, Total

__all__ = [
    "Backtest",
    "Comparison",
    "Fit",
    "Forecast",
    "Impact",
    "Peak",
    "Posterior",
    "PosterityError",
    "PosterityWarning",
    "Slope",
    "StudentT",
    "Total",
    "backtest",
    "compare",
    "fit",
    "forecast",
    "impact",
    "load",
    "read",
    "regress",
    "slope",
    "terms",
]
