"""Conjugate regression on arrays: sums of products, their factor, the posterior, and forecasts with lags."""
