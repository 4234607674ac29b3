"""From raw rows, such as payments or readings, to one row for each series and period."""

from posterity.panel.aggregation.periods import Aggregation
from posterity.panel.aggregation.tallies import Tallies

__all__ = ["Aggregation", "Tallies"]
