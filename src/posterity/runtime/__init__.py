"""What every layer needs: compiling, vector lanes, double-double numbers, threads, progress and plain text."""
