"""The direct forecaster: for each lead, a regression of the value that much later on what was known before."""
