"""Declaring the field of marks in a streamparse topology, on each stream that only watched components read."""

from __future__ import annotations

import copy
import functools
from typing import Any

from activedata.adapters.storm.handshake import FIELD, OWN_STREAMS


class _Declaring:
    """Python calls `__set_name__` once the topology's class is made, when it is known who reads what."""

    name: str
    common: Any

    def __set_name__(self, topology: Any, attribute: str) -> None:
        for name, stream in self.common.streams.items():
            readers = [
                spec
                for spec in topology.specs
                if any((each.componentId, each.streamId) == (self.name, name) for each in spec.inputs)
            ]
            is_open = FIELD not in stream.output_fields and not name.startswith(OWN_STREAMS)
            if is_open and readers and all(isinstance(spec, _Declaring) for spec in readers):
                self.common.streams[name] = marked = copy.copy(stream)
                marked.output_fields = [*stream.output_fields, FIELD]  # the old list may be the component class's


def declaring(spec: Any) -> Any:
    spec.__class__ = _declaring(spec.__class__)
    return spec


@functools.cache
def _declaring(kind: type) -> type:
    return type(kind.__name__, (_Declaring, kind), {})
