"""A block's inner function as operators. An output is records, or one value that travels as a single record."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from activedata import InvalidInput
from activedata.dataflow.local import ATOMS, fresh
from activedata.dataflow.plan import Site
from activedata.dataflow.rows import Rows
from activedata.dataflow.texts import Text
from activedata.flows.blocks.functions import elements, same
from activedata.flows.flow import Output, Show, Write
from activedata.flows.topologies.declaring import EITHER, VALUE, ReturnEntry
from activedata.flows.topologies.definitions import Interface, Port

BRIEF = 20
"""Records that are printed of a result that nothing takes."""

Wired = tuple[dict[str, Output], Show | Write | None]


def plan(inner: Callable[..., Any], interface: Interface, given: Mapping[str, Output], name: str, site: Site) -> Wired:
    """Calls a function that describes work on `Rows`. Raises whatever that does."""
    made = inner(**{port: _rows(each, interface.inputs[port], name, site) for port, each in given.items()})
    if isinstance(made, Show | Write):
        return {}, made
    outputs = {}
    for port, rows in _by_port(made, interface).items():
        rows = Rows.text(rows, name, site) if isinstance(rows, Text) else rows
        if not isinstance(rows, Rows):
            raise InvalidInput(f"A block that takes Rows must give Rows, and its {port} is a {type(rows).__name__}.")
        if any(rows.operator is each.rows.operator for each in given.values()):  # so that it has an operator of its own
            rows = rows.map(same, quiet=True)
        outputs[port] = Output(rows, interface.outputs[port].form == VALUE)
    return outputs, None


def postponed(
    inner: Callable[..., Any], interface: Interface, given: Mapping[str, Output], name: str, site: Site
) -> tuple[dict[str, Output], Callable[[], dict[str, Rows[Any]]]]:
    """As `plan`, for a function that may write as it describes. Its outputs stand in until the second is called."""
    first, *others = [each.rows.at(name, site) for each in given.values()] or [Rows.of([], name, site)]
    ports = interface.outputs
    if not ports:
        raise InvalidInput("A block on Rows that writes files of its own must give Rows.")

    def describe() -> dict[str, Rows[Any]]:
        made = {port: each.rows for port, each in plan(inner, interface, given, name, site)[0].items()}
        return {port: rows.whole(same) if both.is_ordered > rows.is_ordered else rows for port, rows in made.items()}

    both = first.union(*others)
    return {port: Output(both.map(same, quiet=True), each.form == VALUE) for port, each in ports.items()}, describe


def whole(
    inner: Callable[..., Any], interface: Interface, given: Mapping[str, Output], name: str, site: Site, shares: bool
) -> Wired:
    """The function will be called once. If it `shares` any part of its inputs, it gets its own copy of each."""
    ports, own_copy = interface.outputs, copied if shares else same

    def call(*lists: list[Any]) -> list[Any]:
        inputs = zip(given.items(), lists, strict=False)
        made = inner(**{port: own_copy(records[0] if each.is_value else records) for (port, each), records in inputs})
        outputs = {port: _records(port, each, ports[port]) for port, each in _by_port(made, interface).items()}
        if len(outputs) == 1:
            return next(iter(outputs.values()))
        return [(port, record) for port, records in outputs.items() for record in records]

    first, *others = [each.rows for each in given.values()] or [Rows.of([], name, site)]
    rows = first.at(name, site).whole(call, *others)
    if not ports:
        return {}, Show(rows)  # it has no records, and is there so that something leads to the call
    outputs = {}
    for port, each in ports.items():
        own = rows if len(ports) == 1 else rows.flat_map(functools.partial(_of_port, port), quiet=True)
        outputs[port] = Output(own, each.form == VALUE)
    return outputs, None


def briefly(outputs: Mapping[str, Output], label: str | None) -> Show:
    """For a block whose result nothing takes. A value of None is no result."""
    shown = []
    for port, output in outputs.items():
        rows = output.rows.flat_map(_unless_none, quiet=True) if output.is_value else output.rows
        if lead := ".".join(filter(None, [label, port * (len(outputs) > 1)])):
            rows = rows.map(functools.partial("{}: {}".format, lead), quiet=True)
        shown.append(rows)
    first, *others = shown
    return Show(first.union(*others) if others else first, most=BRIEF * len(shown))


def results(values: dict[str, Any]) -> ReturnEntry[Any]:
    """What hooks are given, and may change."""
    return ReturnEntry(**{port: copied(value) for port, value in values.items()})


def copied(value: Any) -> Any:
    """What cannot be copied, such as a connection, is shared."""
    if type(value) is list:
        kinds = set(map(type, value))
        is_flat = kinds == {tuple} and ATOMS.issuperset(map(type, itertools.chain.from_iterable(value)))
        return value.copy() if is_flat or kinds <= ATOMS else [*map(copied, value)]
    try:
        return fresh(value)
    except TypeError:
        return {key: copied(each) for key, each in value.items()} if type(value) is dict else value


def _rows(output: Output, port: Port, name: str, site: Site) -> Rows[Any]:
    rows = output.rows.at(name, site)
    if port.form == VALUE:
        return rows if output.is_value else rows.whole(lambda records: [records])
    if output.is_value:
        return rows.flat_map(_one_or_all if port.form == EITHER else elements, quiet=True)
    return rows


def _by_port(made: Any, interface: Interface) -> dict[str, Any]:
    ports = interface.outputs
    if not ports:
        return {}
    if not isinstance(made, ReturnEntry):
        if len(ports) > 1:
            raise TypeError(f"It must return a ReturnEntry with {', '.join(ports)}.")
        return dict.fromkeys(ports, made)
    if not made and [*ports] == ["result"] and ports["result"].form == VALUE:
        return {"result": None}
    if set(made) != set(ports):
        raise TypeError(
            f"It gave {', '.join(made) or 'nothing'}, and its outputs are {', '.join(ports)}. "
            "Name them with @block(outputs=[...])."
        )
    return {port: made[port] for port in ports}


def _records(name: str, value: Any, port: Port) -> list[Any]:
    """An iterator is used up here, or the first block to read it would leave nothing for the second."""
    if port.form == VALUE:
        return [list(value) if isinstance(value, Iterator) and not hasattr(value, "read") else value]
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"Its {name} is declared a {port.type}, and is a {type(value).__name__}.")
    return value if type(value) is list else list(elements(value))


def _of_port(wanted: str, pair: tuple[str, Any]) -> list[Any]:
    return [pair[1]] if pair[0] == wanted else []


def _one_or_all(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _unless_none(value: Any) -> list[Any]:
    return [] if value is None else _one_or_all(value)
