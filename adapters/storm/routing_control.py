"""The control stream of a routed topology, and the bolt that coordinates it."""

from __future__ import annotations

import functools
import os
import queue
import threading
import time
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import activedata
from activedata import InvalidInput
from activedata.adapters.storm.routing_wiring import CONTROL, COORDINATOR, Wiring
from activedata.adapters.storm.watched import log_to_stderr
from activedata.dataflow.outbox import Outbox
from activedata.dataflow.routing import Coordinator, Decide, PlannerProcess, Send, Step, Verdict, decode, encode
from activedata.dataflow.routing.coordinator import Instruction
from activedata.dataflow.routing.messages import Message
from activedata.dataflow.routing.planner import Request
from activedata.dataflow.streams import Settings
from activedata.errors import quote

HEARTBEAT = "__heartbeat"
"""Storm sends one to each shell bolt about once a second, so the protocol needs no tick tuples."""
MOST_STEPS = 1_000
"""Steps that wait for the service. Further ones are not published."""


def address(task: int) -> int:
    """A task's id, as a direct emit must give it.

    Storm 2.8 parses a small number as an Integer, casts that to Long, and so kills the worker on every direct emit of a
    shell bolt. A number beyond 32 bits is parsed as a Long, and Storm takes its low 32 bits for the task.
    """
    return task + 2**32


class Control:
    """Works on pystorm's serializer, below all that a bolt or another mixin can override, so they never see it.

    Messages are not anchored: the protocol repeats what is lost, and no tuple of the user's fails for it.
    """

    def __init__(self, serializer: Any) -> None:
        self._serializer = serializer

    def send(self, send: Send) -> None:
        emit = {"command": "emit", "stream": CONTROL, "task": address(send.task), "need_task_ids": False}
        self._serializer.send_message({**emit, "tuple": [encode(send.message)]})

    def take(self, delivery: dict[str, Any]) -> tuple[int, Message]:
        self._serializer.send_message({"command": "ack", "id": delivery["id"]})
        return delivery["task"], decode(delivery["tuple"][0])


class Coordinating:
    """The whole of a routed topology's coordinator: `class Coordinator(Coordinating, Bolt): pass`.

    Its loop only passes messages. Plans are made in another process, and steps are published from another thread.
    """

    serializer: Any
    logger: Any
    __coordinator: Coordinator | None = None

    def _setup_component(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        wiring = Wiring(conf, context)
        if wiring.component != COORDINATOR:
            raise InvalidInput(f'A Coordinating bolt must be named "{COORDINATOR}", not {quote(wiring.component)}.')
        super()._setup_component(conf, context)  # type: ignore[misc]
        log_to_stderr()
        self.__control, self.__planner = Control(self.serializer), PlannerProcess()
        self.__verdicts: queue.SimpleQueue[Verdict] = queue.SimpleQueue()
        self.__topology: str = conf["topology.name"]
        self.__outbox: Outbox | None = None
        if conf.get("activedata.url") or os.environ.get("ACTIVEDATA_URL"):
            name = f"{self.__topology}/{COORDINATOR}"
            self.__outbox = Outbox(functools.partial(activedata.connect, Settings.of(conf).url, name=name), name)
        every, move_cost = wiring.settings.every, wiring.settings.move_cost
        self.__coordinator = Coordinator(
            wiring.members, keyed=wiring.keyed, birth=time.time_ns(), every=every, move_cost=move_cost
        )
        self.__do(self.__coordinator.tick(time.monotonic()))

    def read_message(self) -> Any:
        while True:
            message = super().read_message()  # type: ignore[misc]
            if self.__coordinator is None or not isinstance(message, dict):
                return message
            if message["stream"] == CONTROL:
                self.__do(self.__coordinator.receive(*self.__control.take(message)))
                continue
            if message["stream"] == HEARTBEAT:
                self.__do(self.__coordinator.tick(time.monotonic()))
                while not self.__verdicts.empty():
                    self.__do(self.__coordinator.decided(self.__verdicts.get()))
            return message

    def __do(self, instructions: Iterable[Instruction]) -> None:
        for instruction in instructions:
            match instruction:
                case Send():
                    self.__control.send(instruction)
                case Decide(request):
                    threading.Thread(target=self.__decide, args=[request], name="planner", daemon=True).start()
                case Step():
                    self.__report(instruction)

    def __decide(self, request: Request) -> None:
        try:
            self.__verdicts.put(self.__planner.decide(request))
        except Exception as error:  # noqa: BLE001 - with no verdict, the coordinator would wait for ever
            self.__verdicts.put(Verdict(None, (str(error) or type(error).__name__)[:600]))

    def __report(self, step: Step) -> None:
        log = self.logger.warning if step.facts.get("trouble") else self.logger.info
        log("routing: %s %s", step.transition, step.facts)
        if self.__outbox is not None and len(self.__outbox) < MOST_STEPS:
            key = f"routing/{uuid.uuid4().hex}"
            self.__outbox.later(functools.partial(step.publish, id=self.__topology, key=key, at=datetime.now(UTC)))
