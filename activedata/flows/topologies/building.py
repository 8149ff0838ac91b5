"""From a step of the graph to a block of the flow, with every check on the way.

A problem stops only what depends on it, and is reported once: a block with a wrong argument still has its inputs
checked, and still gives its types to the blocks after it.
"""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from activedata import InvalidInput
from activedata.errors import quote, suggest
from activedata.flows.blocks.functions import FUNCTIONS, T
from activedata.flows.flow import Block, Output, Problem
from activedata.flows.topologies import arguments, datatypes, wiring
from activedata.flows.topologies.catalogue import LIBRARY, Catalogue, UnknownName
from activedata.flows.topologies.datatypes import ANY, Bound, Type
from activedata.flows.topologies.definitions import RECORDS, Definition, Interface, called, signature
from activedata.flows.topologies.expansion import Link, Step, only


class Built(NamedTuple):
    types: dict[str, Type] | None = None
    """Of its outputs. None if nothing is known of them."""
    block: Block | None = None


def port_of(link: Link, built: Mapping[Step, Built], problems: list[Problem]) -> str | None:
    """None if there is no such output, or no telling."""
    if (types := built[link.step].types) is None:
        return None
    if (port := link.port or only(types)) in types:
        return port
    message = f"{link.step.name} has no output{f' {quote(port)}' * bool(types)}.{suggest(port, types)}"
    problems.append(Problem(link.file, link.line, message))
    return None


class Builder:
    def __init__(
        self, step: Step, catalogue: Catalogue, built: Mapping[Step, Built], problems: list[Problem], forks: bool
    ) -> None:
        """`forks` says that some block of the topology feeds more than one input."""
        self._shares = forks
        """Whether a change to an input could show elsewhere. After a join, even two records hold one object."""
        self._step, self._entry, self._catalogue = step, step.entry, catalogue
        self._built, self._problems = built, problems
        self._converter = arguments.Converter(step.scope.params, catalogue.function)
        self._is_sound = True
        self._bound: Bound = {}

    def build(self) -> Built:
        links = self._step.links
        ports = {name: link and port_of(link, self._built, self._problems) for name, link in links.items()}
        sources = {name: (link.step, port) for name, link in links.items() if link and (port := ports[name])}
        try:
            if not self._entry.kind:
                return Built()
            definition = self._catalogue.block(self._entry.kind)
        except InvalidInput as error:
            self._refuse(self._entry.site.line, "", error)
            return Built()
        try:
            parameters = definition.arguments
            args = self._arguments(parameters)
            inner: Callable[..., Any] | None
            if definition.declared.writes and (interface := definition.sketch(exact=True)):
                inner = functools.partial(_later, definition.function, args)
            else:
                inner = self._inner(definition, args) if self._is_sound else None
                interface = definition.interface(inner) if inner else definition.sketch()
        except InvalidInput as error:
            self._refuse(self._entry.site.line, f"{self._entry.kind}: ", error)
            return Built()
        if interface is None:
            return Built()
        self._check_inputs(interface, sources)
        for name, value in args.items():
            self._check_function(name, value, parameters[name].annotation)
        types = {name: datatypes.filled(each.type, self._bound) for name, each in interface.outputs.items()}
        producers = {
            name: (block, port) for name, (step, port) in sources.items() if (block := self._built[step].block)
        }
        if inner is None or not self._is_sound or len(producers) < len(links):
            return Built(types)
        return Built(types, self._block(definition, args, inner, interface, producers))

    def _arguments(self, parameters: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
        entry, args = self._entry, {}
        required = [name for name, each in parameters.items() if each.default is each.empty]
        self._check_names("argument", entry.args, parameters, required)
        for name, node in entry.args.items():
            try:
                if node.is_empty:
                    raise InvalidInput("It has no value. Text that is empty or starts with a sign needs quotes.")
                filled = self._converter.filled(node)
                if name in parameters:
                    args[name] = self._converter.convert(filled, arguments.wanted(parameters[name]))
            except InvalidInput as error:
                self._refuse(node.line, f"{name} of {entry.name}: ", error)
        return args

    def _inner(self, definition: Definition, args: dict[str, Any]) -> Callable[..., Any] | None:
        try:
            inner: Callable[..., Any] = definition.function(**args)
        except (Exception, SystemExit) as error:  # noqa: BLE001 - it is the user's
            self._report(self._entry.site.line, f"{self._entry.kind} refuses its arguments: {_told(error)}")
            return None
        if not callable(inner):
            raise InvalidInput(f"A block returns a function of its inputs, and this one returned {quote(inner)}.")
        return inner

    def _check_names(self, what: str, given: Mapping[str, Any], known: Mapping[str, Any], required: list[str]) -> None:
        """A name that is misspelt is not also missing."""
        kind, hints = self._entry.kind, []
        for name in (each for each in given if each not in known):
            hints.append(hint := suggest(name, [each for each in known if each not in given] or known))
            self._report(given[name].line, f"{kind} has no {what} {quote(name)}.{hint}")
        for name in required:
            if name not in given and not any(quote(name) in hint for hint in hints):
                self._report(self._entry.site.line, f"{self._entry.name} needs the {what} {quote(name)}.")

    def _check_inputs(self, interface: Interface, sources: Mapping[str, tuple[Step, str]]) -> None:
        nodes = self._entry.inputs
        required = [name for name, each in interface.inputs.items() if each.is_required]
        self._check_names("input", nodes, interface.inputs, required)
        for name, port in interface.inputs.items():
            step, output = sources.get(name, (None, ""))
            given = (self._built[step].types or {})[output] if step else ANY
            self._shares |= not datatypes.is_immutable(datatypes.element(given) if given.kind is list else given)
            taken = datatypes.as_records(given) if port.form == RECORDS else given
            if name in nodes and not datatypes.fits(taken, port.type, self._bound) and step:
                wanted = datatypes.filled(port.type, {})
                message = f"{name} of {self._step.name} takes {wanted}, and {step.name}.{output} gives {given}."
                self._report(nodes[name].line, message)

    def _check_function(self, name: str, function: Any, annotation: Any) -> None:
        """Its annotations must fit what it will be given, and say what the block gives."""
        if not callable(function) or (use := called(annotation)) is None:
            return
        node, own = self._entry.args[name], dict[Any, Type]()
        given = [datatypes.filled(each, self._bound) for each in use[0]]
        lead = f"{name} of {self._step.name}: {node}"
        if (shape := _shape(function, len(given))) is None:
            self._report(node.line, f"{lead} must take {len(given)} argument{'s' * (len(given) != 1)}.")
        elif wrong := [
            (one, other) for one, other in zip(given, shape[0], strict=True) if not datatypes.fits(one, other, own)
        ]:
            self._report(node.line, f"{lead} takes {datatypes.filled(wrong[0][1], {})}, and is given {wrong[0][0]}.")
        elif not datatypes.fits(result := datatypes.filled(shape[1], own), use[1], self._bound):
            self._report(node.line, f"{lead} must return {datatypes.filled(use[1], {})}, and returns {result}.")

    def _block(
        self,
        definition: Definition,
        args: dict[str, Any],
        inner: Callable[..., Any],
        interface: Interface,
        producers: Mapping[str, tuple[Block, str]],
    ) -> Block | None:
        step, entry, declared = self._step, self._entry, definition.declared
        producers = {name: producers[name] for name in interface.inputs if name in producers}
        given = {name: block.outputs[port] for name, (block, port) in producers.items()}
        try:
            wire = wiring.plan if interface.is_plan else functools.partial(wiring.whole, shares=self._shares)
            effect = describe = None
            if interface.is_plan and declared.writes:
                outputs, describe = wiring.postponed(inner, interface, given, step.name, entry.site)
            else:
                outputs, effect = wire(inner, interface, given, step.name, entry.site)
            values = (
                {name: each.default for name, each in definition.arguments.items()} | args
                if declared.reads or declared.writes
                else {}
            )
            reads, writes = (tuple(_paths(names, values)) for names in (declared.reads, declared.writes))
        except (Exception, SystemExit) as error:  # noqa: BLE001 - it is the user's
            self._report(entry.site.line, f"{entry.kind} cannot be built: {_told(error)}")
            return None
        if interface.outputs and not outputs:
            self._report(entry.site.line, f"{entry.kind} returns a {type(effect).__name__}, so annotate it as one.")
            return None
        inputs = tuple(dict.fromkeys(block for block, _ in producers.values()))
        wires = [(name, inputs.index(block), port) for name, (block, port) in producers.items()]
        forms = [(name, each.form) for name, each in interface.outputs.items()]
        recipe: tuple[Any, ...] = definition.function, sorted(args.items()), wires, forms, self._catalogue.installed
        if definition is not LIBRARY.get(entry.kind):
            recipe += inner, *(_described(outputs, given) if interface.is_plan else ())
        written = {name: each.value for name, each in entry.inputs.items()}
        return Block(
            step.name,
            entry.kind,
            entry.site,
            inputs,
            outputs,
            effect,
            recipe,
            interface.is_plan if declared.pure is None else declared.pure,
            reads,
            writes,
            {"block": entry.kind, "name": step.name, "args": self._as_written(args), "inputs": written},
            wiring.results,
            describe,
        )

    def _as_written(self, args: Mapping[str, Any]) -> dict[str, Any]:
        nodes = {name: self._converter.filled(node) for name, node in self._entry.args.items()}
        is_simple = {name: isinstance(value, str | int | float | None) for name, value in args.items()}
        return {name: args[name] if is_simple[name] else arguments.plain(node) for name, node in nodes.items()}

    def _refuse(self, line: int, lead: str, error: InvalidInput) -> None:
        self._is_sound = False
        if self._catalogue.is_complete or not isinstance(error, UnknownName):
            self._report(line, f"{lead}{error}")

    def _report(self, line: int, message: str) -> None:
        self._is_sound = False
        self._problems.append(Problem(self._entry.site.file, line, message))


def _later(outer: Callable[..., Any], args: Mapping[str, Any], /, **inputs: Any) -> Any:
    """The outer function of a block that writes may open its file, so that waits for the run too."""
    return outer(**args)(**inputs)


def _shape(function: Callable[..., Any], count: int) -> tuple[list[Type], Type] | None:
    """What it takes and returns, or None if it cannot be called with that many arguments."""
    if function in (max, min) and count == 1:
        return called(Callable[[Iterable[T]], T])  # type: ignore[valid-type]
    if known := next((called(annotation) for each, annotation in FUNCTIONS.values() if each is function), None):
        return known if len(known[0]) == count else None
    try:
        found = signature(function)
        found.bind(*range(count))
    except InvalidInput:
        return [ANY] * count, ANY
    except TypeError:
        return None
    taken = [datatypes.of(each.annotation) for each in found.parameters.values()]
    result = function if isinstance(function, type) else found.return_annotation
    return (taken + [ANY] * count)[:count], datatypes.of(result)


def _described(outputs: Mapping[str, Output], given: Mapping[str, Output]) -> Iterator[Any]:
    """What a block on `Rows` has put into its operators, which may hold what it worked out when it was loaded."""
    seen = {each.rows.operator for each in given.values()}
    fringe = [each.rows.operator for each in outputs.values()]
    while fringe:
        if (operator := fringe.pop()) not in seen:
            seen.add(operator)
            fringe += operator.inputs
            yield (
                operator.kind,
                operator.functions,
                {name: tuple(each) if name == "text" else each for name, each in operator.options.items()},
            )


def _paths(names: tuple[str, ...], values: Mapping[str, Any]) -> Iterator[str]:
    for value in (values[name] for name in names if values[name] is not None):
        yield from map(str, [value] if isinstance(value, str | os.PathLike) else value)


def _told(error: BaseException) -> str:
    is_plain = isinstance(error, InvalidInput | ValueError) and str(error)
    return str(error) if is_plain else f"{type(error).__name__}: {error}".removesuffix(": ")
