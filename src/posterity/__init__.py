"""Bayesian regression and forecasting for time series: exact posteriors, no MCMC."""

from importlib import import_module
from typing import TYPE_CHECKING

from posterity.errors import PosterityError, PosterityWarning
from posterity.runtime import forking  # noqa: F401  # it has to be loaded before any fork
from posterity.runtime.version import __version__ as __version__

if TYPE_CHECKING:
    from posterity import terms
    from posterity.api import fit, forecast, load, read
    from posterity.distributions.student import StudentT
    from posterity.questions.backtest import Backtest, backtest
    from posterity.questions.compare import Comparison, compare
    from posterity.questions.impact import Impact, impact
    from posterity.questions.slope import Slope, slope
    from posterity.regression.posterior import Posterior, regress
    from posterity.results.fit import Fit
    from posterity.results.forecast import Forecast
    from posterity.results.total import Peak, Total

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

# Each name is imported when it is first used, so that `posterity --help` loads no numerical library.
_HOMES = {
    "Backtest": "questions.backtest",
    "Comparison": "questions.compare",
    "compare": "questions.compare",
    "Impact": "questions.impact",
    "backtest": "questions.backtest",
    "impact": "questions.impact",
    "Slope": "questions.slope",
    "slope": "questions.slope",
    "Fit": "results.fit",
    "Forecast": "results.forecast",
    "Posterior": "regression.posterior",
    "StudentT": "distributions.student",
    "Peak": "results.total",
    "Total": "results.total",
    "fit": "api",
    "forecast": "api",
    "load": "api",
    "read": "api",
    "regress": "regression.posterior",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'posterity' has no attribute {name!r}")
    module = import_module(f"posterity.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
