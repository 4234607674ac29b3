"""Probability distributions on arrays: the Student t, its mixtures, their quantiles, and quadrature."""
