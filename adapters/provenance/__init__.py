"""Runs, and what they read and wrote."""

from activedata.adapters.provenance.run import Run

__all__ = ["Run"]
