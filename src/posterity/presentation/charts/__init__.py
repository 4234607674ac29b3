"""Pictures of plain tables. A `Picture` says what to show; `figure`, `markup` and `terminal` each show it."""
