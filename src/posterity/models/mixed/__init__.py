"""Models with noise(), ridge(), changepoint() or cycle(): the exact posterior, mixed over what those leave unknown."""
