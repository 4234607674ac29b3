"""Models written out in full, and fitted as written: flat priors, nothing added, nothing shrunk."""
