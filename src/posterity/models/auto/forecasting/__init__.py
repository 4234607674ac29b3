"""From a fitted cohort to the distribution of its future."""
