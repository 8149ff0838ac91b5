"""The bolt that coordinates a routed topology."""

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
from activedata.adapters.storm.routing_stream import HEARTBEAT, Hub
from activedata.adapters.storm.routing_wiring import CONTROL, COORDINATOR, Wiring
from activedata.adapters.storm.watched import log_to_stderr
from activedata.dataflow.outbox import Outbox
from activedata.dataflow.routing import Coordinator, Decide, PlannerProcess, Send, Step, Verdict
from activedata.dataflow.routing.coordinator import Instruction
from activedata.dataflow.routing.planner import Request
from activedata.dataflow.streams import Settings
from activedata.errors import quote

MOST_STEPS = 1_000
"""Steps that wait for the service. Further ones are not published."""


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
        self.__control, self.__planner = Hub(self.serializer), PlannerProcess()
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
                if own := self.__control.take(message):
                    self.__do(self.__coordinator.receive(*own))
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
