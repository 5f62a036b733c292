"""Build the served model and predict with it."""
