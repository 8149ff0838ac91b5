"""The records after some operator, and the two primitives: `tag` marks records, and `sniff` acts on marked ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, Protocol, Self

import attrs

from activedata import InvalidInput
from activedata.dataflow.observers import Observer
from activedata.dataflow.plan import AGENTS, NARROW, OPAQUE, SOURCE, Operator, Site
from activedata.dataflow.task import Tagged
from activedata.errors import quote
from activedata.logs import logger
from activedata.net.text import check_text

Action = Literal["send", "skip", "halt"]


class Owner(Protocol):
    """A job, or a component of a stream."""

    def site(self) -> Site: ...

    def note_observer(self, name: str, operator: Operator) -> None: ...


class Dataset:
    """Each method gives a new one, and leaves this one as it is."""

    def __init__(self, job: Owner, operator: Operator) -> None:
        self.job, self.operator = job, operator

    def tag(
        self, tag: str | Callable[[Any], Any], when: Callable[[Any], Any] | None = None, *, before: bool = False
    ) -> Self:
        """Tags the records for which `when` is true, or all. Or `tag` is a function that gives a tag, several or none.

        With `before`, it sees what goes into the last operator. Whatever is made from a record has its tags.
        """
        if callable(tag) and when is None:
            label, function = None, tag
        else:
            label, function = check_text(tag, "A tag"), (lambda record: True) if when is None else when
        if not callable(function):
            raise InvalidInput(f"when must be a function of a record, not {quote(when)}.")
        if not before:
            return self._agent("tag", function, label=label)
        if (last := self.operator).kind in (SOURCE, OPAQUE) or last.kind in AGENTS:
            raise InvalidInput(f"Nothing can be tagged before {last}. Tag straight after an operator that is watched.")
        inputs = tuple(self._at(each)._agent("tag", function, label=label).operator for each in last.inputs)
        return self._at(attrs.evolve(last, inputs=inputs))

    def sniff(
        self, test: str | Callable[[Tagged], Any], action: Action | None = None, *, name: str | None = None
    ) -> Self:
        """Acts on the records that have that tag, or for which the function is true. It sees only tagged records.

        "send" reports the record, "skip" drops it too, and "halt" pauses its task. By default a record's own tags
        choose: "pause" halts, "skip" skips, and any other sends.
        """
        if action not in (None, "send", "skip", "halt"):
            raise InvalidInput(f'action must be "send", "skip" or "halt", not {quote(action)}.')
        if not self.operator.tagged:
            hidden = next(
                (each for each in self.operator.upstream() if each.kind == OPAQUE and each.inputs[0].tagged), None
            )
            cause = f"tags do not get through {hidden}" if hidden else "nothing before it tags any"
            logger(__name__).warning(f"a sniffer will see no record, since {cause}", site=str(self.job.site()))
        if callable(test):
            return self._agent("sniff", test, action=action, name=name or getattr(test, "__name__", "sniff"))
        return self._agent("sniff", action=action, label=check_text(test, "A tag"), name=name or test)

    def observe(self, name: str, make: Callable[[], Observer], test: Callable[[Any], Any] | None = None) -> Self:
        """Shows each record to its task's own observer. `job.observed[name]` has the result, which `test` may check."""
        observed = self._agent("observe", make, test=test)
        self.job.note_observer(check_text(name, "A name"), observed.operator)
        return observed

    def _at(self, operator: Operator) -> Self:
        return type(self)(self.job, operator)

    def _agent(self, kind: str, *functions: Callable[..., Any], **options: Any) -> Self:
        """An agent that raises fails the job, since to skip would lose a record over a fault in the debugging."""
        return self._at(Operator(kind, kind, self.job.site(), (self.operator,), functions, options))

    def _last(self, tool: str, kinds: frozenset[str] = NARROW) -> None:
        if self.operator.kind not in kinds:
            wanted = " or ".join(sorted(kinds))
            raise InvalidInput(f"{tool} goes straight after a {wanted.replace('_', ' ')}, not after {self.operator}.")
