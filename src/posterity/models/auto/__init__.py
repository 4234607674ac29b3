"""The automatic forecaster: an average over many regressions whose level, slope and seasons may move."""
