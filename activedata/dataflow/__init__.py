"""One plan of a job on any engine, and what works on it: crash culprits, tag and sniff, traces and explanations."""

from activedata.dataflow.explaining import NotDeterministic
from activedata.dataflow.explanation import EXPLANATION, RECORD, Explanation
from activedata.dataflow.findings import Record, Suspect
from activedata.dataflow.observers import Observer
from activedata.dataflow.suspects import SUSPECT
from activedata.dataflow.task import Tagged

__all__ = [
    "EXPLANATION",
    "RECORD",
    "SUSPECT",
    "Explanation",
    "NotDeterministic",
    "Observer",
    "Record",
    "Suspect",
    "Tagged",
]
