"""The structural forecaster: an average over state-space models whose level, slope and seasons may move."""
