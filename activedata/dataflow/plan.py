"""The plan of a job: operators, each of which names those that it reads. A plan is never changed, only added to."""

from __future__ import annotations

import itertools
import linecache
import os
import sys
from collections.abc import Callable, Container, Iterable, Mapping
from types import FrameType
from typing import Any, Literal

import attrs

OnCrash = Literal["fail", "skip", "pause"]
Functions = tuple[Callable[..., Any], ...]

SOURCE = "source"
NARROW = frozenset({"map", "filter", "flat_map", "map_values", "flat_map_values"})
"""These take one record at a time, so a run of them is fused into one loop."""
AGENTS = frozenset({"tag", "sniff", "observe"})
"""These look at one record at a time, and change none."""
AGGREGATE, GROUP, COGROUP, JOIN = "aggregate", "group", "cogroup", "join"
REKEY = "rekey"
"""It moves or drops pairs by their keys, and never looks at a value."""
PASS = "pass"
"""It moves, keeps or drops records, and never looks at one."""
OPAQUE = "opaque"
"""The engine runs it on plain records, so no tag or trace gets through."""

_ids = itertools.count(1)


@attrs.frozen
class Site:
    """Where the user's program made an operator."""

    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    @classmethod
    def here(cls, engine: str) -> Site:
        """The nearest caller that is neither this package nor the engine's."""
        frame: FrameType = sys._getframe(1)
        while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in ("activedata", engine):
            frame = frame.f_back
        file, line = frame.f_code.co_filename, frame.f_lineno
        return cls(file, line, linecache.getline(file, line).strip())


@attrs.frozen(eq=False, repr=False)
class Operator:
    kind: str
    name: str
    """As the user called it, such as "reduceByKey"."""
    site: Site
    inputs: tuple[Operator, ...] = ()
    functions: Functions = ()
    options: Mapping[str, Any] = attrs.field(factory=dict)
    on_crash: OnCrash = "fail"
    aside: bool = False
    """Whether it belongs to a replay, whose findings are not the job's."""
    id: int = attrs.field(init=False, factory=_ids.__next__)
    """Greater than that of each input."""
    tagged: bool = attrs.field(init=False)
    """Whether what comes out of it may have tags."""
    stepped: bool = attrs.field(init=False)
    """Whether that may have been halted, and be under a debugger's eye."""

    def __attrs_post_init__(self) -> None:
        passed = () if self.kind == OPAQUE else self.inputs
        inherits = any(each.tagged for each in passed) and not self.options.get("spends_tags")
        halts = self.kind == "sniff" and self.options["action"] in (None, "halt")
        object.__setattr__(self, "tagged", self.kind == "tag" or inherits)
        object.__setattr__(self, "stepped", halts or any(each.stepped for each in passed))

    def __str__(self) -> str:
        return f"{self.name} at {self.site}"

    def __repr__(self) -> str:
        return f"<Operator {self}>"

    @property
    def is_fused(self) -> bool:
        return self.kind in NARROW or self.kind in AGENTS

    @property
    def uncached(self) -> Operator:
        """Caching changes a dataset in place, so what was made from it earlier reads the operator beneath."""
        return self.inputs[0] if self.options.get("keeps") else self

    def upstream(self) -> list[Operator]:
        """This one and all that it depends on, each after its inputs."""
        return upstream([self])


def upstream(last: Iterable[Operator], known: Container[Operator] = ()) -> list[Operator]:
    """Those and all that they depend on, each after its inputs. It stops short of any that is `known`."""
    found, fringe = set(), list(last)
    while fringe:
        if (operator := fringe.pop()) not in found and operator not in known:
            found.add(operator)
            fringe += operator.inputs
    return sorted(found, key=lambda operator: operator.id)


def twin(
    last: Operator,
    swaps: Mapping[Operator, Operator],
    functions: Callable[[Operator], Functions],
    on_crash: OnCrash | None = None,
) -> dict[Operator, Operator]:
    """A copy of the plan to run aside, less its agents, with others in the place of some operators.

    Returns each operator's counterpart. Unless told otherwise, the copy skips what the job skipped, and never pauses.
    """
    copies: dict[Operator, Operator] = {}
    for operator in last.upstream():
        inputs = tuple(copies[each] for each in operator.inputs)
        if operator in swaps or operator.kind == SOURCE:
            copies[operator] = swaps.get(operator, operator)
        elif operator.kind in AGENTS or operator.options.get("keeps"):
            copies[operator] = inputs[0]
        else:
            manner = on_crash or ("fail" if operator.on_crash == "fail" else "skip")
            copies[operator] = attrs.evolve(
                operator, inputs=inputs, functions=functions(operator), on_crash=manner, aside=True
            )
    return copies
