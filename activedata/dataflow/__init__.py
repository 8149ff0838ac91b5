"""One plan of a job, whatever the engine, and what works on it: crash culprits, tag and sniff, and traces."""

from activedata.dataflow.findings import Record, Suspect
from activedata.dataflow.observers import Observer
from activedata.dataflow.suspects import SUSPECT
from activedata.dataflow.task import Tagged

__all__ = ["SUSPECT", "Observer", "Record", "Suspect", "Tagged"]
