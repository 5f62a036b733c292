"""Train the members of an ensemble."""
