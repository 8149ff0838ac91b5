"""One graph of blocks, made of a topology and a copy of a sub-topology for each use of it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import attrs

from activedata import InvalidInput
from activedata.errors import quote, suggest
from activedata.flows.flow import BLOCKS, InvalidFlow, Problem
from activedata.flows.topologies.arguments import Parameters
from activedata.flows.topologies.documents import LARGEST, Node
from activedata.flows.topologies.outline import Entry, Outline, Topology, outline

DEEPEST = 20
"""Sub-topologies inside one another."""

_INPUTS = "$inputs."


@attrs.define(eq=False)
class Step:
    """An entry, in one copy of its topology."""

    name: str
    """With those of the sub-topologies that it is in, as in `errors/count`."""
    entry: Entry
    scope: Scope
    inner: Scope | None = None
    links: dict[str, Link | None] = attrs.Factory(dict)
    """By input. None stands for a problem that has been reported."""
    is_last: bool = False
    """Whether it gives a result of the flow that nothing takes."""


class Link(NamedTuple):
    step: Step
    port: str | None
    """None for its only output."""
    file: str
    line: int
    """Where the port is named."""


@attrs.define(eq=False)
class Scope:
    topology: Topology
    params: Parameters
    user: Step | None
    steps: dict[str, Step] = attrs.Factory(dict)
    wanted: set[str] = attrs.Factory(set)
    """The names that it uses after `$inputs.`"""
    used: set[Step] = attrs.Factory(set)


class Graph:
    """`steps` are its blocks, each after its inputs, and otherwise as they are written."""

    def __init__(self, file: str, params: Mapping[str, str], problems: list[Problem]) -> None:
        self._problems, self._all, self._size = problems, list[Step](), 0
        self.outlines = {os.path.realpath(file): (first := outline(file, problems))}
        self.main = first.main
        for each in first.unused[:-1]:
            message = f"Nothing uses {each.name}. A file has one topology to run, here {self.main.name}."
            problems.append(Problem(file, each.line, message))
        self.top = self._expand(self.main, first, Parameters(self.main.params, params), None, ())
        for step in self._all:
            step.links = {name: self._link(step.scope, node) for name, node in step.entry.inputs.items()}
        self.exports = {step: self._exports(step) for step in self._all if step.inner}
        """What each use of a sub-topology gives."""
        for step in self.exports:
            self._check_bindings(step)
        self._mark_last(self.top)
        self.steps = list(self._ordered())

    def _expand(
        self, topology: Topology, home: Outline, params: Parameters, user: Step | None, within: tuple[Topology, ...]
    ) -> Scope:
        scope = Scope(topology, params, user)
        for name, entry in topology.entries.items():
            step = scope.steps[name] = Step(f"{user.name}/{name}" if user else name, entry, scope)
            self._all.append(step)
            self._size += entry.node.size
            if len(self._all) > BLOCKS or self._size > LARGEST:
                message = f"With its sub-topologies written out, the flow has over {BLOCKS:,} blocks or 4 MiB."
                raise InvalidFlow([*self._problems, Problem(topology.file, entry.site.line, message)])
            if entry.is_topology and entry.kind:
                step.inner = self._enter(step, home, (*within, topology))
        return scope

    def _enter(self, step: Step, home: Outline, within: tuple[Topology, ...]) -> Scope | None:
        entry, args = step.entry, {}
        try:
            topology, home = self._find(entry.kind, home)
            if topology in within:
                names = " -> ".join(each.name for each in (*within[within.index(topology) :], topology))
                raise InvalidInput(f"A topology cannot be used inside itself: {names}.")
            if len(within) > DEEPEST:
                raise InvalidInput(f"Sub-topologies are nested more than {DEEPEST} deep.")
        except InvalidFlow as error:
            self._problems += [each for each in error.problems if each not in self._problems]
            return None
        except InvalidInput as error:
            self._report(step.scope, entry.node, str(error))
            return None
        for name, node in entry.args.items():
            try:
                if not isinstance(node.value, str):
                    raise InvalidInput(f"It must be text, not {node}.")
                args[name] = step.scope.params.fill(node.value)
            except InvalidInput as error:
                self._report(step.scope, node, f"{name} of {entry.name}: {error}")
        return self._expand(topology, home, Parameters(topology.params, args, step.scope.params), step, within)

    def _find(self, name: str, home: Outline) -> tuple[Topology, Outline]:
        if name in home.topologies:
            return home.topologies[name], home
        names = [name] if name.endswith((".yml", ".yaml")) else [f"{name}.yml", f"{name}.yaml"]
        files = [os.path.join(os.path.dirname(home.file), each) for each in names if os.path.basename(each) == each]
        if (file := next(filter(os.path.isfile, files), None)) is None:
            hint = suggest(name, home.topologies) if len(home.topologies) > 1 else ""
            raise InvalidInput(
                f"There is no topology {quote(name)} in this file, nor a file of that name beside it.{hint}"
            )
        if (key := os.path.realpath(file)) not in self.outlines:
            self.outlines[key] = outline(file, self._problems)
        found = self.outlines[key]
        return found.topologies.get(name, found.main), found

    def _link(self, scope: Scope, node: Node) -> Link | None:
        """Follows a reference in and out of sub-topologies, to a block."""
        passed = set()
        while (scope, id(node)) not in passed:
            passed.add((scope, id(node)))
            try:
                found = self._follow(scope, node)
            except InvalidInput as error:
                self._report(scope, node, str(error))
                return None
            if found is None or isinstance(found, Link):
                return found
            scope, node = found
        self._report(scope, node, f"{node} leads back to itself, and to no block.")
        return None

    def _follow(self, scope: Scope, node: Node) -> Link | tuple[Scope, Node] | None:
        if not isinstance(text := node.value, str) or not text:
            raise InvalidInput(f"An input names a block's output, as in reader.result, not {node}.")
        if text.startswith(_INPUTS):
            if (user := scope.user) is None:
                raise InvalidInput(f"Only a sub-topology has {node}. Run the topology that uses {scope.topology.name}.")
            scope.wanted.add(name := text.removeprefix(_INPUTS))
            return (user.scope, user.entry.inputs[name]) if name in user.entry.inputs else None
        name, _, port = text.partition(".")
        if (step := scope.steps.get(name)) is None:
            known = [*(each.entry.name for each in scope.steps.values()), *["$inputs"] * bool(scope.user)]
            raise InvalidInput(f"{scope.topology.name} has no block named {quote(name)}.{suggest(name, known)}")
        scope.used.add(step)
        if not step.entry.is_topology:
            return Link(step, port or None, _file_of(scope, node), node.line)
        if step.inner is None:
            return None
        bound = step.entry.outputs
        if (port := port or only(bound)) not in bound:
            raise InvalidInput(f"{node} is not under the bind_out of {name}.{suggest(port, bound)}")
        return step.inner, bound[port]

    def _exports(self, step: Step) -> list[Link]:
        assert step.inner is not None
        return [link for node in step.entry.outputs.values() if (link := self._link(step.inner, node))]

    def _check_bindings(self, step: Step) -> None:
        assert step.inner is not None
        entry, wanted = step.entry, step.inner.wanted
        for name in sorted(wanted - entry.inputs.keys()):
            self._report(step.scope, entry.node, f"{entry.kind} needs {quote(name)} under bind_in.")
        for name in (each for each in entry.inputs if each not in wanted):
            message = f"{entry.kind} has no input {quote(name)}.{suggest(name, wanted)}"
            self._report(step.scope, entry.inputs[name], message)

    def _mark_last(self, scope: Scope) -> None:
        """A sub-topology with no `bind_out` has the last blocks that it would have by itself."""
        for step in (each for each in scope.steps.values() if each not in scope.used):
            if step.inner and not step.entry.outputs:
                self._mark_last(step.inner)
            for last in [link.step for link in self.exports[step]] if step.inner else [step]:
                last.is_last = True

    def _ordered(self) -> Iterator[Step]:
        """A link that closes a cycle is reported and cut."""
        done: set[Step] = set()
        for first in (each for each in self._all if not each.entry.is_topology):
            path = [] if first in done else [first]
            while path:
                step = path[-1]
                name, link = next(
                    ((n, each) for n, each in step.links.items() if each and each.step not in done), _NONE
                )
                if link is None:
                    done.add(path.pop())
                    yield step
                elif link.step in path:
                    names = " -> ".join(each.name for each in (link.step, *reversed(path[path.index(link.step) :])))
                    self._report(step.scope, step.entry.inputs[name], f"These blocks feed each other: {names}.")
                    step.links[name] = None
                else:
                    path.append(link.step)

    def _report(self, scope: Scope, node: Node, message: str) -> None:
        self._problems.append(Problem(_file_of(scope, node), node.line, message))


_NONE: tuple[str, Link | None] = "", None


def only(ports: Mapping[str, object]) -> str:
    """The port that a reference means if it names none."""
    return next(iter(ports)) if len(ports) == 1 else "result"


def _file_of(scope: Scope, node: Node) -> str:
    """A `bind_out` names blocks of the sub-topology, and is written in the file of its user."""
    is_binding = scope.user is not None and any(node is each for each in scope.user.entry.outputs.values())
    return (scope.user.scope if scope.user and is_binding else scope).topology.file
