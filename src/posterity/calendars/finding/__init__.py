"""Finding the calendar that some times follow."""
