"""Pig Latin. `reading` turns a script into a flow, and `values`, `functions` and `delimited` run on the records."""
