"""The coordinator's side of the protocol. Messages and times in, instructions out; no clock and no I/O.

It keeps nothing that the tasks cannot tell it again, so it may die at any step.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from activedata.dataflow.routing.messages import (
    NOWHERE,
    START,
    Counts,
    Message,
    Order,
    Plan,
    Poll,
    Position,
    Send,
    Stage,
    Status,
    Survey,
    Term,
)
from activedata.dataflow.routing.model import Step
from activedata.dataflow.routing.planner import MOVE_COST, Request, Verdict
from activedata.dataflow.routing.sketch import Sample

EVERY = 300.0
"""Seconds from the end of one reconfiguration to the start of the next, by default."""


class Decide(NamedTuple):
    """An instruction: have a planner decide this, and give its verdict to `decided`."""

    request: Request


Instruction = Send | Decide | Step


class _Phase(Enum):
    POLLING = "polling"
    STEADY = "steady"
    COLLECTING = "collecting"
    PLANNING = "planning"
    MOVING = "moving"


class Coordinator:
    """`members` are all the tasks that route or are keyed. `keyed` is as for a `Member`.

    `birth` must differ each time that a coordinator starts. It need not rise, so the time of day does on any host.
    """

    def __init__(
        self,
        members: Sequence[int],
        *,
        keyed: Mapping[str, Sequence[int]],
        birth: int,
        every: float = EVERY,
        move_cost: float = MOVE_COST,
    ) -> None:
        self.position = START
        self._members, self._keyed, self._term = sorted(members), keyed, Term(0, birth)
        self._every, self._move_cost = every, move_cost
        self._phase = _Phase.POLLING
        self._plan = Plan()
        self._statuses: dict[int, Status] = {}
        self._samples: dict[int, Sample] = {}
        self._period = 0
        self._now = self._due = 0.0
        self._stalled = False

    def tick(self, now: float) -> list[Instruction]:
        """Begins what is due, and repeats what is unanswered. Call it at the start, and then about once a second."""
        self._now = now
        if self._phase is _Phase.POLLING:
            return [Send(task, Poll(self._term)) for task in self._members if task not in self._statuses]
        instructions: list[Instruction] = [self._order(task) for task in self._members if not self._is_ready(task)]
        if self._phase is _Phase.STEADY and now >= self._due:
            self._phase, self._period = _Phase.COLLECTING, self._period + 1
            instructions.append(Step("collect", {}))
        if self._phase is _Phase.COLLECTING:
            survey = Survey(self._term, self._period)
            instructions += [Send(task, survey) for task in self._members if task not in self._samples]
        return instructions

    def receive(self, sender: int, message: Message) -> list[Instruction]:
        if sender not in self._members:
            return []
        if isinstance(message, Status):
            return self._note(sender, message)
        if (
            isinstance(message, Counts)
            and self._phase is _Phase.COLLECTING
            and (message.term, message.period) == (self._term, self._period)
        ):
            self._samples[sender] = message.sample
            if len(self._samples) == len(self._members):
                return self._collected()
        return []

    def decided(self, verdict: Verdict) -> list[Instruction]:
        if self._phase is not _Phase.PLANNING:
            return []
        facts = {
            "reason": verdict.reason,
            "moves": verdict.moves,
            "locality": verdict.present and verdict.present.locality,
            "imbalance": verdict.present and verdict.present.imbalance,
            "expected_locality": verdict.expected and verdict.expected.locality,
            "expected_imbalance": verdict.expected and verdict.expected.imbalance,
        }
        if verdict.tables is None:
            self._rest()
            return [Step("keep", facts)]
        self._plan, self._phase = Plan(self._plan.new, verdict.tables), _Phase.MOVING
        epoch = self.position.epoch + 1
        return [Step("prepare", {**facts, "epoch": epoch}), *self._go(Position(epoch, Stage.PREPARE))]

    def _note(self, task: int, status: Status) -> list[Instruction]:
        if status.term > self._term:
            self._term = Term(status.term.rank + 1, self._term.birth)
            self._phase, self._statuses, self._samples = _Phase.POLLING, {}, {}
            return self.tick(self._now)
        if self._phase is _Phase.POLLING:
            if status.term == self._term and status.plan is not None:
                self._statuses[task] = status
            elif task not in self._statuses:
                return [Send(task, Poll(self._term))]
            return self._recover() if len(self._statuses) == len(self._members) else []
        known, self._statuses[task] = self._statuses[task], status
        if status.position < self.position:
            return [*self._mourn([task] * (status.birth != known.birth)), self._order(task)]
        if status.trouble and not self._stalled and self._phase is _Phase.MOVING:
            self._stalled = True
            return [Step("stall" if self.position.stage is Stage.PREPARE else "jam", {"trouble": status.trouble})]
        return self._advance()

    def _recover(self) -> list[Instruction]:
        """Goes on from the furthest position that any task has reached."""
        furthest = max(self._statuses.values(), key=lambda status: status.position)
        self._plan, position = furthest.plan or Plan(), max(furthest.position, START)
        facts = {"epoch": position.epoch, "servers": self._servers(), "trouble": None}
        reborn = [task for task in self._members if self._statuses[task].position == NOWHERE != furthest.position]
        if position.stage is Stage.DONE:
            self._rest()
            return [Step("start", facts), *self._go(position), *self._mourn(reborn)]
        self._phase = _Phase.MOVING
        steps = [Step("resume", facts), *([Step("switch", {})] if position.stage is Stage.SWITCH else [])]
        return [*steps, *self._go(position), *self._mourn(reborn), *self._advance()]

    def _mourn(self, reborn: list[int]) -> list[Step]:
        """A death costs more during a switch than it would with hashing, so none goes unsaid."""
        if not reborn:
            return []
        trouble = "Tasks have died, and the state of their keys is lost."
        if self.position.stage is Stage.SWITCH:
            trouble += (
                " So is any that they were handing over or receiving. Other tasks have held the tuples of moving keys"
                " meanwhile, and process the replays of those that timed out too."
            )
        return [Step("annotate", {"trouble": trouble, "died": reborn})]

    def _collected(self) -> list[Instruction]:
        samples, self._samples = [self._samples[task] for task in self._members], {}
        self._phase = _Phase.PLANNING
        layout = {name: [self._statuses[task].server for task in tasks] for name, tasks in self._keyed.items()}
        step = Step("plan", {"tuples": sum(sample.total for sample in samples), "servers": self._servers()})
        return [step, Decide(Request(samples, layout, self._plan.new, self._move_cost))]

    def _advance(self) -> list[Instruction]:
        if self._phase is not _Phase.MOVING or not all(map(self._is_ready, self._members)):
            return []
        if self.position.stage is Stage.PREPARE:
            return [Step("switch", {"trouble": None}), *self._go(Position(self.position.epoch, Stage.SWITCH))]
        self._plan = Plan(self._plan.new, self._plan.new)
        self._rest()
        return [Step("settle", {"trouble": None}), *self._go(Position(self.position.epoch, Stage.DONE))]

    def _go(self, position: Position) -> list[Instruction]:
        self.position, self._stalled = position, False
        return [self._order(task) for task in self._members]

    def _rest(self) -> None:
        self._phase, self._due = _Phase.STEADY, self._now + self._every

    def _order(self, task: int) -> Send:
        status = self._statuses[task]
        plan = None if status.position.epoch == self.position.epoch else self._plan
        return Send(task, Order(self._term, status.birth, self.position, plan))

    def _is_ready(self, task: int) -> bool:
        return self._statuses[task].position == self.position and self._statuses[task].ready

    def _servers(self) -> int:
        return len({self._statuses[task].server for tasks in self._keyed.values() for task in tasks})
