"""Finding the time in a raw table, and reading it."""
