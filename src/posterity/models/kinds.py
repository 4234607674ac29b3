"""Which kind of model a sum of terms is."""

from posterity.models.interface import Estimator, Settings
from posterity.terms import Auto, Model


def estimator_of(model: Model, settings: Settings) -> Estimator:
    """What fits the model. A kind is imported only when it is used, as each brings its own compiled code."""
    if model.find(Auto):
        from posterity.models.auto.estimate import AutoEstimator

        return AutoEstimator(model, settings)
    if model.is_mixture:
        from posterity.models.mixed.estimate import MixedEstimator

        return MixedEstimator(model, settings)
    from posterity.models.written.estimate import WrittenEstimator

    return WrittenEstimator(model, settings)
