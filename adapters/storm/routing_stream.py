"""The control stream of a routed topology.

An executor that cannot emit to a full queue reads no more of its own, so two that write to each other can both stop for
good. Hence only a `Marker` goes straight to another task, as tuples do. All else goes by way of the coordinator, whose
queue has no tuples to fill it, with the other task's id and a space before its text.

This works on pystorm's serializer, below all that a bolt or another mixin can override, so they never see it. Messages
are not anchored: the protocol repeats what is lost, and no tuple of the user's fails for it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from activedata.adapters.storm.routing_wiring import CONTROL
from activedata.dataflow.routing import Send, decode, encode
from activedata.dataflow.routing.messages import Marker, Message

HEARTBEAT = "__heartbeat"
"""Storm sends one to each shell bolt about once a second, so the protocol needs no tick tuples."""
ECHO_TICKS = 10
"""After so many, an echo counts as lost."""


def address(task: int) -> int:
    """A task's id, as a direct emit must give it.

    Storm 2.8 parses a small number as an Integer, casts that to Long, and so kills the worker on every direct emit of a
    shell bolt. A number beyond 32 bits is parsed as a Long, and Storm takes its low 32 bits for the task.
    """
    return task + 2**32


class Hub:
    """The coordinator's end."""

    def __init__(self, serializer: Any) -> None:
        self._serializer = serializer

    def send(self, send: Send) -> None:
        _emit(self._serializer, send.task, encode(send.message))

    def take(self, delivery: dict[str, Any]) -> tuple[int, Message] | None:
        """With its sender. None if it was for another task."""
        receiver, text = _open(self._serializer, delivery)
        if receiver is None:
            return delivery["task"], decode(text)
        _emit(self._serializer, receiver, f"{delivery['task']} {text}")
        return None


class Spoke:
    """The end of any other task."""

    def __init__(self, serializer: Any, task: int, coordinator: int) -> None:
        self._serializer, self._task, self._coordinator = serializer, task, coordinator
        self._ticks_left = 0

    def send(self, send: Send) -> None:
        if send.task == self._coordinator or isinstance(send.message, Marker):
            _emit(self._serializer, send.task, encode(send.message))
        else:
            _emit(self._serializer, self._coordinator, f"{send.task} {encode(send.message)}")

    def take(self, delivery: dict[str, Any]) -> tuple[int, Message] | None:
        """With its sender. None if it was an echo."""
        sender, text = _open(self._serializer, delivery)
        if not text:
            self._ticks_left = 0
            return None
        return delivery["task"] if sender is None else sender, decode(text)

    def repeat(self, asks: Callable[[], Sequence[Send]]) -> None:
        """On each tick. An empty message to itself follows them, and no more go until that is back.

        Otherwise many tasks could ask faster than the coordinator passes their messages on.
        """
        if self._ticks_left:
            self._ticks_left -= 1
            return
        for send in (sends := asks()):
            self.send(send)
        if any(send.task != self._coordinator for send in sends):
            _emit(self._serializer, self._coordinator, f"{self._task} ")
            self._ticks_left = ECHO_TICKS


def _emit(serializer: Any, task: int, text: str) -> None:
    emit = {"command": "emit", "stream": CONTROL, "task": address(task), "need_task_ids": False, "tuple": [text]}
    serializer.send_message(emit)


def _open(serializer: Any, delivery: dict[str, Any]) -> tuple[int | None, str]:
    serializer.send_message({"command": "ack", "id": delivery["id"]})
    [text] = delivery["tuple"]
    task, _, rest = text.partition(" ")
    return (int(task), rest) if task.isdecimal() else (None, text)
