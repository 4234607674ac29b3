"""Which kind of model a sum of terms is."""

from dataclasses import replace

from posterity.errors import PosterityError
from posterity.models.interface import Estimator, Settings
from posterity.terms import Auto, Model
lazy from posterity.models.auto.estimate import AutoEstimator
lazy from posterity.models.mixed.estimate import MixedEstimator
lazy from posterity.models.written.estimate import WrittenEstimator


def estimator_of(model: Model, settings: Settings) -> Estimator:
    """What fits the model."""
    kind = _kind_of(model := replace(model, weights=settings.weights, prior=settings.prior))
    for option, is_refused in (
        ("weights", model.weights and not kind.takes_weights),
        ("prior", model.prior and not kind.takes_priors),
    ):
        if is_refused:
            raise PosterityError(
                f'auto() does not take {option}=. Write the model out, like "trend(1) + season(year) + noise(ar=1)".'
            )
    return kind(model, settings)


def _kind_of(model: Model) -> type[Estimator]:
    """A kind is imported only when it is used, as each brings its own compiled code."""
    if model.find(Auto):
        return AutoEstimator
    if model.is_mixture:
        return MixedEstimator
    return WrittenEstimator
