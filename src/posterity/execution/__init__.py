"""Running a model over a panel, in memory, from file to file or on a cluster, and the tables that come of it."""
