"""What is done with provenance: recalling bad data, and laying a trace out for people."""

from activedata.handlers.provenance.recalls import BAD, RECALL, TAINTED, Recalls

__all__ = ["BAD", "RECALL", "TAINTED", "Recalls"]
