"""The effects of covariates, holidays and other added terms."""
