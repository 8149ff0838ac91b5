"""Spark: the life cycles of its jobs, and a debugger for their data."""
