"""The automatic forecaster. docs/auto.md follows a series through it."""
