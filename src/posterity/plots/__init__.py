"""Pictures of plain tables. A `Picture` says what to show; `figure`, `svg` and `terminal` each show it."""
