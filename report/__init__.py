"""Describe a finished run, from plain data."""
