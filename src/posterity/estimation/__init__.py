"""From a block of series and a model to posteriors."""
