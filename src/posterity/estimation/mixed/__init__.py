"""Models with noise(), ridge(), changepoint() or cycle(): the exact posterior, mixed over what those leave unknown."""

from posterity.estimation.mixed.estimate import Mixed, estimate

__all__ = ["Mixed", "estimate"]
