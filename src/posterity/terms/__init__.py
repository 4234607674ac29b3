"""The terms of a model, joined by `+`. Model text uses the same names."""

from posterity.terms.columns import Column
from posterity.terms.covariates import Ar, Covariate, ar, category, column, interaction, lag, log, poly, sqrt
from posterity.terms.curves import Season, Trend, season, sinusoid, trend
from posterity.terms.dated import Event, Holidays, Step, event, holidays, step, working_days
from posterity.terms.model import Columns, Model, Term
from posterity.terms.splines import spline
from posterity.terms.text import as_model
from posterity.terms.unknowns import Auto, Changepoint, Cycle, Noise, Ridge, auto, changepoint, cycle, noise, ridge

__all__ = [
    "Ar",
    "Auto",
    "Changepoint",
    "Column",
    "Columns",
    "Covariate",
    "Cycle",
    "Event",
    "Holidays",
    "Model",
    "Noise",
    "Ridge",
    "Season",
    "Step",
    "Term",
    "Trend",
    "ar",
    "as_model",
    "auto",
    "category",
    "changepoint",
    "column",
    "cycle",
    "event",
    "holidays",
    "interaction",
    "lag",
    "log",
    "noise",
    "poly",
    "ridge",
    "season",
    "sinusoid",
    "spline",
    "sqrt",
    "step",
    "trend",
    "working_days",
]
