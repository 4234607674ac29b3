"""The trainer of auto()'s priors follows the gradient of a copy of the forecast in PyTorch. The two must agree."""

from importlib.util import find_spec

import numpy as np
import pytest
from conftest import require


@pytest.mark.parametrize(("family", "length", "period"), [("yearly", 30, 1), ("monthly", 72, 12), ("daily", 120, 7)])
def test_the_trainer_forecasts_as_auto_does(family, length, period, rng):
    require(find_spec("torch"), "PyTorch")
    from tools import fit_priors

    t = np.arange(length)
    y = 100 + 0.3 * t + 5 * np.sin(2 * np.pi * t / period) + rng.normal(size=length).cumsum() + rng.normal(size=length)
    cut = fit_priors.Cut(y, np.ones(length, bool), np.zeros(length, bool), False, np.ones(100), 1.0)
    fit_priors.check_against_auto(fit_priors.Scorer(fit_priors.unfitted(family), family), family, [cut])
