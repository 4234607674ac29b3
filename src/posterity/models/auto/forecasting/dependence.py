"""The state-space models from which paths take the dependence between their steps."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from posterity.models.auto.cohort import Cohort
from posterity.models.auto.forecasting.readings import Readings
from posterity.models.auto.review.profiles import seasonal_profile
from posterity.models.auto.structural.history import POWERS, History
from posterity.models.auto.structural.predictive import Predictive, predictives

_LONG_HORIZON = 2_000  # steps
# Tempering keeps unlikely candidates that wander. That hardly widens a step, but would double a long total's interval.
_SHARPER = 4.0


def dependences(cohort: Cohort, readings: Readings) -> Iterator[Predictive]:
    """The structural forecaster's own, over all but the longest horizons.

    Over those, it is the level and its slope that tie steps together, while the seasons' states would take nearly all
    the time. So the seasons are taken out of the series and of the models.
    """
    family, values, allowed = cohort.candidates.family, readings.values, cohort.allowed
    candidates = replace(cohort.candidates, family=replace(family, temper=_SHARPER * family.temper))
    if readings.targets.shape[1] > _LONG_HORIZON and candidates.moving:
        for season in candidates.moving:
            values = values - seasonal_profile(values, round(season.period))
        candidates = replace(candidates, family=replace(candidates.family, layers=()))
        allowed = np.tile(POWERS == 1, (len(values), 1))
    history, _ = History.of(values, allowed, readings.jumps != 0)
    return predictives(candidates, history, readings.targets, readings.last_shock, cohort.counts)
