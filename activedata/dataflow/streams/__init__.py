"""Streams on any engine: life cycles of topologies, tasks, tuples and inputs, with tag and sniff and a quarantine.

An engine's adapter gives each task a `Reporter` and a `Plan`, and then a `Feed` if it is a spout or a `Processor` if it
is a bolt. It carries one string, the mark, beside each tuple's values.
"""

from activedata.dataflow.outbox import Outbox
from activedata.dataflow.streams.activities import Activities
from activedata.dataflow.streams.agents import Plan, Tuples
from activedata.dataflow.streams.feed import Feed
from activedata.dataflow.streams.flights import Flight, Input
from activedata.dataflow.streams.models import INPUT, SHARE, TASK, TOPOLOGY, TUPLE
from activedata.dataflow.streams.processor import Processor, Skipped
from activedata.dataflow.streams.quarantine import discard, quarantined, repair
from activedata.dataflow.streams.reporter import Reporter
from activedata.dataflow.streams.settings import Identity, Settings
from activedata.dataflow.streams.topology import Finding, Topology, Window

__all__ = [
    "INPUT",
    "SHARE",
    "TASK",
    "TOPOLOGY",
    "TUPLE",
    "Activities",
    "Feed",
    "Finding",
    "Flight",
    "Identity",
    "Input",
    "Outbox",
    "Plan",
    "Processor",
    "Reporter",
    "Settings",
    "Skipped",
    "Topology",
    "Tuples",
    "Window",
    "discard",
    "quarantined",
    "repair",
]
