"""What Storm tells a component as it starts."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Mapping
from typing import Any

from activedata.dataflow.streams import Identity

FIELD = "activedata"
"""A stream that declares this as its last field carries marks. Watched components never see the field."""
OWN_STREAMS = ("__", "activedata")
"""What the names of streams start with that are Storm's own or the adapter's, and so are not watched."""


def identity(conf: Mapping[str, Any], context: Mapping[str, Any]) -> Identity:
    component, task = context["componentid"], int(context["taskid"])
    peers = sorted(int(each) for each, name in context["task->component"].items() if name == component)
    return Identity(conf["topology.name"], conf["storm.id"], component, task, peers.index(task), len(peers))


class Streams:
    """A component's streams. It takes the field of marks out of the context, so that pystorm does not expect it."""

    def __init__(self, context: Mapping[str, Any]) -> None:
        inputs, outputs = context.get("source->stream->fields", {}), context.get("stream->outputfields", {})
        self.marked_in = {(source, name) for source, each in inputs.items() for name in each if _strip(each[name])}
        self.marked_out = {name for name, fields in outputs.items() if _strip(fields)}
        self.records: dict[str, Any] = {
            name: namedtuple("Tuple", fields, rename=True)
            for name, fields in outputs.items()
            if not name.startswith(OWN_STREAMS)
        }
        """For each stream that is watched, the type of what agents see."""
        self.read = {name for name, readers in context.get("stream->target->grouping", {}).items() if readers}
        """Those that have a reader. Storm acks a tuple on any other at once."""


def _strip(fields: list[str]) -> bool:
    return fields[-1:] == [FIELD] and bool(fields.pop())
