"""What auto() expects of each row of a history, for finding anomalies and filling gaps."""
