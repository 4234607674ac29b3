"""Summaries, pictures and pages. They are made from runs and their tables, and know nothing of the results."""
