"""The questions behind a forecast, each built on the one loop over blocks."""
