"""Bayesian regression and forecasting for time series: exact posteriors, no MCMC."""
