"""What is asked of a fit every day: anomalies, gaps, the crossing of a limit, and the series that need a look."""
