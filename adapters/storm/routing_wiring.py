"""How a routed topology is wired: declaring that in streamparse, and checking it in each task as it starts.

Storm drops a direct tuple, without a word, if its task does not subscribe to the stream. So a task checks every stream
that it will emit on before it emits anything.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Self

import msgspec

from activedata import InvalidInput
from activedata.adapters.storm.handshake import OWN_STREAMS
from activedata.dataflow.routing.coordinator import EVERY
from activedata.dataflow.routing.planner import MOVE_COST
from activedata.dataflow.routing.sketch import CAPACITY, MOST_CAPACITY
from activedata.errors import quote, suggest

CONTROL = "activedata_routing"
"""The direct stream of the protocol's messages. It has one field."""
COORDINATOR = "coordinator"
"""The name of the coordinator's component."""
PREFIX = "activedata.routing."
MOST_PENDING = 1_000
"""For each spout task. Storm's own default is no limit, so tuples would pile up behind a move until they timed out."""


class Settings(msgspec.Struct, frozen=True):
    """They are the topology's, so that a key's sender and its owner cannot disagree."""

    keys: Annotated[dict[str, str], msgspec.Meta(min_length=1)]
    """The field by which each keyed component is keyed."""
    every: Annotated[float, msgspec.Meta(ge=0, le=10**9)] = EVERY
    capacity: Annotated[int, msgspec.Meta(ge=2, le=MOST_CAPACITY)] = CAPACITY
    move_cost: Annotated[float, msgspec.Meta(ge=0, le=10**12)] = MOVE_COST

    @classmethod
    def of(cls, conf: Mapping[str, Any]) -> Self:
        own = {key.removeprefix(PREFIX): value for key, value in conf.items() if key.startswith(PREFIX)}
        for key in own.keys() - set(cls.__struct_fields__):
            raise InvalidInput(f"There is no setting {quote(PREFIX + key)}.{suggest(key, cls.__struct_fields__)}")
        if "keys" not in own:
            raise InvalidInput(f'Set {PREFIX}keys to the field of each keyed bolt, such as {{"count": "word"}}.')
        try:
            return msgspec.convert(own, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"A setting is wrong: {str(error).replace('$.', PREFIX)}.") from None


class Wiring:
    """One task's view, from Storm's handshake. Raises `InvalidInput` if a tuple or a message could go astray."""

    def __init__(self, conf: Mapping[str, Any], context: Mapping[str, Any]) -> None:
        self.settings = Settings.of(conf)
        self.task: int = int(context["taskid"])
        self.component: str = context["componentid"]
        self._tasks: dict[str, list[int]] = {}
        for task in sorted(map(int, context["task->component"])):
            self._tasks.setdefault(context["task->component"][str(task)], []).append(task)
        for name in self.settings.keys.keys() - self._tasks.keys():
            known = [each for each in self._tasks if not each.startswith("__")]
            raise InvalidInput(f"{PREFIX}keys names {quote(name)}, which is no component.{suggest(name, known)}")
        if len(self._tasks.get(COORDINATOR, ())) != 1:
            raise InvalidInput(f'A routed topology needs a Coordinating bolt named "{COORDINATOR}", with one task.')
        self.coordinator = self._tasks[COORDINATOR][0]
        self.keyed = {name: self._tasks[name] for name in sorted(self.settings.keys)}
        self.inputs = self._inputs(context)
        """Where the key is in the tuples of each routed (component, stream)."""
        self.outputs = self._outputs(context)
        """For each routed stream, the keyed components that read it, and where the key of each is."""
        sources = {source for source, _ in self.inputs}
        self.senders = sorted(task for source in sources for task in self._tasks[source])
        mesh = self._mesh(context, {COORDINATOR, self.component, *self.keyed, *sources})
        self.members = sorted(task for name in mesh - {COORDINATOR} for task in self._tasks[name])

    def _inputs(self, context: Mapping[str, Any]) -> dict[tuple[str, str], int]:
        inputs = {}
        for source, groupings in context["source->stream->grouping"].items() if self.component in self.keyed else ():
            for stream, grouping in groupings.items():
                if stream.startswith(OWN_STREAMS) or grouping["type"] == "ALL":
                    continue
                if grouping["type"] != "DIRECT":
                    raise InvalidInput(
                        f"{quote(self.component)} is keyed, so it must read the stream {quote(stream)} of "
                        f"{quote(source)} by direct grouping, from a Routed bolt."
                    )
                fields = context["source->stream->fields"][source][stream]
                inputs[source, stream] = self._field(self.component, fields, source, stream)
        return inputs

    def _outputs(self, context: Mapping[str, Any]) -> dict[str, list[tuple[str, int]]]:
        outputs = {}
        for stream, groupings in context["stream->target->grouping"].items():
            routed = {name for name, each in groupings.items() if name in self.keyed and each["type"] == "DIRECT"}
            if stream.startswith(OWN_STREAMS) or not routed:
                continue
            for name in groupings.keys() - routed:
                raise InvalidInput(
                    f"{quote(name)} would get nothing from the stream {quote(stream)} of {quote(self.component)}, "
                    f"which is routed. Name it in {PREFIX}keys, or give it a stream of its own."
                )
            fields = context["stream->outputfields"][stream]
            outputs[stream] = [(name, self._field(name, fields, self.component, stream)) for name in sorted(routed)]
        return outputs

    def _field(self, keyed: str, fields: list[str], source: str, stream: str) -> int:
        if (field := self.settings.keys[keyed]) not in fields:
            raise InvalidInput(
                f"{quote(keyed)} is keyed by {quote(field)}, which is no field of the stream {quote(stream)} of "
                f"{quote(source)}.{suggest(field, fields)}"
            )
        return fields.index(field)

    def _mesh(self, context: Mapping[str, Any], needed: set[str]) -> set[str]:
        readers = context["stream->target->grouping"].get(CONTROL, {})
        writers = {name: each[CONTROL] for name, each in context["source->stream->grouping"].items() if CONTROL in each}
        mesh = needed | set(readers) | set(writers)
        for name in sorted(mesh):
            for reader, writer, groupings in (name, self.component, readers), (self.component, name, writers):
                if groupings.get(name, {}).get("type") != "DIRECT":
                    raise InvalidInput(
                        f'{quote(reader)} must read the stream "{CONTROL}" of {quote(writer)} by direct grouping. '
                        "Each Routed bolt and the coordinator read that stream of all of them, and their own. "
                        "A spout cannot route: put a Routed bolt after it."
                    )
        return mesh


def wire(coordinator: Any, *bolts: Any, keys: Mapping[str, str], **settings: float) -> dict[str, Any]:
    """Joins the specs of a streamparse topology's coordinator and Routed bolts, and returns the settings it needs.

    Call it in the topology's class: `config = wire(coordinator, entry, users, keys={"users": "user"}, every=60)`.
    """
    from streamparse import Grouping
    from streamparse.thrift import StreamInfo

    config = {PREFIX + name: value for name, value in {"keys": dict(keys), **settings}.items()}
    Settings.of(config)
    coordinator.name = COORDINATOR
    specs = [coordinator, *bolts]
    for spec in specs:
        spec.outputs[CONTROL] = StreamInfo(output_fields=["message"], direct=True)
    for reader in specs:
        reader.inputs.update({writer[CONTROL]: Grouping.DIRECT for writer in specs})
    return {**config, "topology.max.spout.pending": MOST_PENDING}
