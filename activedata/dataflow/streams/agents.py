"""Tag and sniff in one component of a stream.

The component's plan is a chain of agents around its own work. It is cut into lanes: what sees a tuple arrive, what sees
each that is emitted, and what sees the tuple again when the work is done. Each lane is run by the same fused loop and
the same task as a stage of a batch job.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Self

from activedata import InvalidInput
from activedata.dataflow.findings import Suspect
from activedata.dataflow.fusion import BOXED, fuse
from activedata.dataflow.plan import SOURCE, Operator, Site
from activedata.dataflow.streams.marks import Mark
from activedata.dataflow.streams.reporter import FOLLOWED, Reporter
from activedata.dataflow.task import SAMPLES, Stage, Step, Tagged, Task
from activedata.dataflow.tools import Alerting, Test
from activedata.errors import quote
from activedata.net.text import check_text

FORWARD, BACKWARD = "forward:", "back:"
"""What the tags of traces start with."""
_WORK = "flat_map"


class Plan:
    """One component's agents. `watch` is given its `Tuples`, and `work` is the function that processes one."""

    def __init__(self, reporter: Reporter, engine: str, watch: Watch | None, work: Callable[..., Any] | None) -> None:
        self.key: Callable[[Any], Any] | None = None
        self.closing: set[Operator] = set()
        self.work = None if work is None else Operator(_WORK, reporter.who.component, _defined(work))
        self._engine = engine
        source = Operator(SOURCE, "source", self.site())
        upstream = Operator("tag", "upstream", source.site, (source,))  # tuples may arrive with tags
        watched = Tuples(self, upstream) if watch is None else watch(Tuples(self, upstream))
        if not isinstance(watched, Tuples) or watched.job is not self:
            raise InvalidInput(f"watch must return the tuples that it is given, with its tools, not {quote(watched)}.")
        chain = watched.operator.upstream()[2:]
        if halting := next((each for each in chain if each.options.get("action") == "halt"), None):
            raise InvalidInput(f"A stream is never paused, so {halting} cannot halt. It can send or skip.")
        cut = next((index for index, each in enumerate(chain) if each.kind == _WORK), len(chain))
        site = self.work.site if self.work else source.site
        options = {"action": "send", "name": "trace"}
        tracer = Operator("sniff", "trace", site, (upstream,), (_is_traced,), options)
        self.is_idle = not chain and self.key is None
        """Whether only tagged tuples need be shown to it."""
        self.arriving = Lane("in", chain[:cut], reporter)
        self.leaving = Lane("out", [each for each in chain[cut + 1 :] if each not in self.closing], reporter)
        self.done = Lane("done", [each for each in chain if each in self.closing], reporter)
        self.tracing = Lane("trace", [tracer], reporter, FOLLOWED)

    def site(self) -> Site:
        return Site.here(self._engine)

    def note_observer(self, name: str, operator: Operator) -> None:
        raise InvalidInput("A stream has no end at which to give an observer's result. Tag and sniff instead.")


class Tuples(Alerting):
    """Those that reach a bolt, or that a spout emits. After `process`, those that the bolt emits."""

    job: Plan

    def process(self) -> Self:
        """Stands for the bolt's own work."""
        if (work := self.job.work) is None or any(each.kind == _WORK for each in self.operator.upstream()):
            raise InvalidInput("process() stands for a bolt's own work, so it goes once into a bolt's watch.")
        return self._at(Operator(_WORK, work.name, work.site, (self.operator,)))

    def by_key(self, key: Callable[[Any], Any]) -> Self:
        """Says that the bolt keeps state by this key of what arrives, so each result is made from all of its key."""
        if not callable(key) or self.job.work is None:
            raise InvalidInput("by_key takes a function of a tuple, and goes into a bolt's watch.")
        self.job.key = key
        return self

    def latency_alerts(self, name: str, factor: float = 100, least: float = 0.05) -> Self:
        """Goes straight after `process`, and sends out the tuple that arrived, whether or not any was emitted."""
        if self.operator.kind != _WORK:
            raise InvalidInput(f"latency_alerts goes straight after process(), not after {self.operator}.")
        alerted = super().latency_alerts(name, factor, least)
        self.job.closing |= {alerted.operator, *alerted.operator.inputs}
        return alerted

    def trace_forward(self, name: str, test: Test) -> Self:
        """Has every component from here on send out what it makes of the tuples that pass the test."""
        return self.tag(FORWARD + check_text(name, "A name", 50), test)

    def trace_back(self, name: str, test: Test) -> Self:
        """Sends out the tuples that pass the test, each with the spouts' tuples that it was made from."""
        tag = BACKWARD + check_text(name, "A name", 50)
        return self.tag(tag, test).sniff(tag, "send", name=name)


Watch = Callable[[Tuples], Tuples]


class Lane(Task):
    def __init__(self, name: str, agents: Sequence[Operator], reporter: Reporter, most: int = SAMPLES) -> None:
        steps = [
            Step(n, each.kind, str(each), each.functions, "fail", False, *map(each.options.get, ("label", "action")))
            for n, each in enumerate(agents)
        ]
        self.agents, self._name, self._reporter, self._most = agents, name, reporter, most
        if agents:
            super().__init__(Stage(0, reporter.line, steps, BOXED, None, BOXED, False, True, 0, bool), 0)
            self._orders = {"halting": False}
            kinds = [step.kind for step in steps]
            self._loop = fuse(kinds, BOXED, BOXED, stepped=[False] * len(steps), origins=True, hunting=False)

    def show(self, record: Any, mark: Mark) -> Mark | None:
        """The mark with which the tuple goes on, or None if it is skipped. An agent's error is raised."""
        if not self.agents:
            return mark
        self._record = record
        passed = [*self._loop([(0, (record, mark.tags, mark))], self, 0, *self._functions)]
        if self._counts:  # the reporter, which knows of windows, decides how many are sent
            for index, count in self._counts.items():
                name = self.agents[index].options["name"]
                self._reporter.matched[name] = self._reporter.matched.get(name, 0) + count
            self._counts.clear()
        if not passed:
            self._reporter.counts["skipped"] += 1
            return None
        return mark if passed[0][1] == mark.tags else mark._replace(tags=passed[0][1])

    def _tell(self, *message: Any) -> None:
        if message[0] == "sample":
            _, index, _, seen = message
            suspect = Suspect.of(self.agents[index], "", seen)
            suspect.name, suspect.origin = f"{self._name}{index}", repr(self._record)
            how = "quarantine" if seen["action"] == "skip" else "send"
            self._reporter.suspect(how, suspect, seen["origin"], self._most)


def _is_traced(tagged: Tagged) -> bool:
    return any(tag.startswith(FORWARD) for tag in tagged.tags)


def _defined(function: Callable[..., Any]) -> Site:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return Site(code.co_filename, code.co_firstlineno, "") if code else Site("", 0, "")
