"""The mixin for bolts that route by tables, and that keep state which follows its key.

It works where pystorm reads a message. A tuple that must wait for its state is simply not read yet, as far as the bolt
and its other mixins can tell, so acks, anchors and failures work as they always do.
"""

from __future__ import annotations

import socket
import time
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pystorm

from activedata import InvalidInput
from activedata.adapters.storm.bolts import survive_exceptions
from activedata.adapters.storm.routing_stream import HEARTBEAT, Spoke, address
from activedata.adapters.storm.routing_wiring import CONTROL, PREFIX, Wiring
from activedata.dataflow.routing import Fate, Member, Resume, key_of, label_of
from activedata.dataflow.routing.member import Instruction
from activedata.dataflow.routing.packing import pack, unpack
from activedata.errors import quote


class Routed:
    """Put it before the bolt among the bases: `class Count(Routed, Bolt)`, or `class Count(Watched, Routed, Bolt)`.

    What it emits to a keyed bolt goes to the task that owns the key. If it is keyed itself, `state` is the state of
    the key of the tuple that it is processing.

    A bolt that raises fails its tuple and goes on, unless it sets `exit_on_exception` itself. If it ended the worker,
    as pystorm's do, all state there would be lost.
    """

    serializer: Any
    logger: Any
    _pending_task_ids: deque[list[int]]
    __is_set_up = False
    __label: str | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        order = cls.__mro__
        if pystorm.Component in order[: order.index(Routed)]:
            raise TypeError(f"Routed must come before the bolt among the bases of {cls.__name__}.")
        if issubclass(cls, pystorm.Spout):
            raise TypeError(f"{cls.__name__} is a spout, which cannot be sent tables. Put a Routed bolt after it.")
        if issubclass(cls, pystorm.BatchingBolt):
            raise TypeError(f"{cls.__name__} cannot be Routed: its keys could move while it holds their batches.")
        survive_exceptions(cls)

    @property
    def state(self) -> Any:
        """Of the key of the tuple that is being processed. Change it in place, assign to it, or `del` it."""
        label, states = self.__current(), self.__member.states
        if label not in states:
            states[label] = self.initial_state(key_of(label))
        return states[label]

    @state.setter
    def state(self, value: Any) -> None:
        self.__member.states[self.__current()] = value

    @state.deleter
    def state(self) -> None:
        self.__member.states.pop(self.__current(), None)

    def states(self) -> dict[Hashable, Any]:
        """The keys that are here now, with their states. For the moment of its move, a key is in no task."""
        return {key_of(label): state for label, state in self.__member.states.items()}

    def forget(self, key: object) -> None:
        """Drops the state of a key that is here."""
        self.__member.states.pop(label_of(key), None)

    def initial_state(self, key: Hashable) -> Any:
        """Override it to give the state of a key that has none: it is new, was forgotten, or its task died."""
        return None

    def pack_state(self, state: Any) -> Any:
        """Override it, and `unpack_state`, to give plain values for a state that has classes of your own."""
        return state

    def unpack_state(self, plain: Any) -> Any:
        return plain

    def server(self) -> str:
        """Override it if something other than the host makes tasks close. It is called before `initialize`."""
        return socket.gethostname()

    def __current(self) -> str:
        if self.__label is None:
            raise InvalidInput(
                f"`state` is only there while a bolt that {PREFIX}keys names is processing a routed tuple. "
                "Elsewhere, use `states()`."
            )
        return self.__label

    # The rest are pystorm's.

    def emit(
        self,
        tup: Sequence[Any],
        stream: str | None = None,
        anchors: Any = None,
        direct_task: int | None = None,
        need_task_ids: bool = False,
    ) -> list[int] | None:
        emit = super().emit  # type: ignore[misc]
        name = stream or "default"
        if (targets := self.__wiring.outputs.get(name)) is None or not isinstance(tup, list | tuple):
            options = {"stream": stream, "anchors": anchors, "direct_task": direct_task, "need_task_ids": need_task_ids}
            return emit(tup, **options)  # type: ignore[no-any-return]
        if direct_task is not None:
            raise InvalidInput(f"The stream {quote(name)} is routed by its key, so it takes no direct_task.")
        try:
            labels = [(target, label_of(tup[index])) for target, index in targets]
        except IndexError:
            raise InvalidInput(f"{quote(tup)} is too short to have the key of the stream {quote(name)}.") from None
        tasks = [self.__member.route(target, label, self.__label) for target, label in labels]
        for task in tasks:
            emit(tup, stream=stream, anchors=anchors, direct_task=address(task))
        return tasks if need_task_ids else None

    def read_message(self) -> Any:
        read = super().read_message  # type: ignore[misc]
        if not self.__is_set_up:
            return read()
        self.__label = None
        while True:
            message = self.__backlog.popleft() if self.__backlog else read()
            if not isinstance(message, dict):
                return message
            if (stream := message["stream"]) == CONTROL:
                if taken := self.__control.take(message):
                    self.__do(self.__member.receive(*taken))
            elif stream == HEARTBEAT:
                self.__tick()
                return message
            elif self.__admit(message):
                return message

    def read_task_ids(self) -> list[int]:
        """The bolt is in the middle of a tuple, so whatever else comes first waits, and no state moves."""
        if self._pending_task_ids:
            return self._pending_task_ids.popleft()
        while not isinstance(message := self.serializer.read_message(), list):
            self.__backlog.append(message)
        return message

    def _setup_component(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.__wiring = wiring = Wiring(conf, context)
        super()._setup_component(conf, context)  # type: ignore[misc]
        self.__control = Spoke(self.serializer, wiring.task, wiring.coordinator)
        self.__backlog: deque[dict[str, Any]] = deque()
        self.__rejected = 0
        self.__member = Member(
            wiring.task,
            wiring.component,
            keyed=wiring.keyed,
            senders=wiring.senders,
            coordinator=wiring.coordinator,
            server=str(self.server()),
            birth=time.time_ns(),
            capacity=wiring.settings.capacity,
            pack=lambda state: pack(self.pack_state(state)),
            unpack=lambda packed: self.unpack_state(unpack(packed)),
        )
        self.__is_set_up = True
        self.__tick()

    def __admit(self, message: dict[str, Any]) -> bool:
        index = self.__wiring.inputs.get((message["comp"], message["stream"]))
        label = None if index is None else label_of(message["tuple"][index])
        fate = self.__member.admit(label, message)
        if fate is Fate.PROCESS:
            self.__label = label
        elif fate is Fate.REJECTED:
            self.__rejected += 1
            self.serializer.send_message({"command": "fail", "id": message["id"]})
        return fate is Fate.PROCESS

    def __tick(self) -> None:
        self.__control.repeat(self.__member.tick)
        if rejected := self.__rejected:
            self.__rejected = 0
            self.logger.warning(
                "routing: failed %d tuples, whose keys were elsewhere or had too many waiting", rejected
            )

    def __do(self, instructions: Iterable[Instruction]) -> None:
        resumed = []
        for instruction in instructions:
            if isinstance(instruction, Resume):
                resumed += instruction.tuples
            else:
                self.__control.send(instruction)
        self.__backlog.extendleft(reversed(resumed))
