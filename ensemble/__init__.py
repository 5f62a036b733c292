"""Metrics, voting, Scott-Knott and Borda count, as plain functions on arrays."""
