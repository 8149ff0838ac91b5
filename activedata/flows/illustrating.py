"""What a flow would do, shown on a few records. It needs no store, and has no effect."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from activedata import InvalidInput
from activedata.dataflow import local, plan
from activedata.dataflow.illustrating import Illustration, supplies, tables
from activedata.dataflow.illustrating.search import FURTHER
from activedata.dataflow.illustrating.supplies import Listed, Supply
from activedata.dataflow.illustrating.tables import SAMPLE, Check, View
from activedata.dataflow.plan import Operator
from activedata.dataflow.texts import Text
from activedata.errors import quote, suggest
from activedata.flows.flow import Block, Flow, Write
from activedata.flows.modules import importable
from activedata.flows.places import makes


class _LeftOut(Exception):
    """The argument says why a block has no table."""


def illustrate(flow: Flow, block: str | None = None, *, sample: int = SAMPLE) -> Illustration:
    """A small table for each output of each block, or of that block and those before it.

    It calls no hook, and never runs a block that is not pure: that one is named, with those that need it. `sample` is
    how many records of each input are read, and scales every other budget. A missing one is `InvalidInput`.
    """
    sample, own = tables.checked(sample), flow.operators()
    views, given, left_out = list[View](), dict[Operator, Supply](), dict[str, str]()
    for each in (blocks := _up_to(flow, block)):
        try:
            if not each.is_pure:
                raise _LeftOut("it is not declared pure, so it is not run")
            if lacking := next((one.name for one in each.inputs if one.name in left_out), None):
                raise _LeftOut(f"it needs {lacking}")
            given |= dict(_supplies(flow, each, own[each], sample))
        except _LeftOut as reason:
            left_out[each.name] = str(reason)
            continue
        is_plain = all(len(one.outputs) == 1 for one in each.inputs)
        inputs = tuple(dict.fromkeys(one.name for one in each.inputs)) if is_plain else None
        for port, output in each.outputs.items():
            name = each.name if len(each.outputs) == 1 else f"{each.name}.{port}"
            views.append(View(name, each.kind, each.site, output.rows.operator, output.columns, output.show, inputs))
    if not views:
        reasons = "".join(f" {name} is left out: {why}." for name, why in list(left_out.items())[:3])
        raise InvalidInput(f"{flow.name} has no block whose output can be shown.{reasons}")
    checks = [check for each in blocks if each.name not in left_out for check in _checks(each, own[each])]
    with importable(flow.modules):
        return tables.illustrate(flow.name, views, given, sample, left_out=left_out, checks=checks)


def _up_to(flow: Flow, name: str | None) -> list[Block]:
    if name is None:
        return list(flow.blocks)
    named = {f"{block.name}.{port}": block for block in flow.blocks for port in block.outputs}
    named |= {block.name: block for block in flow.blocks}
    if name not in named:
        raise InvalidInput(f"The flow has no block {quote(name)}.{suggest(name, named)}")
    return flow.upstream(named[name])


def _checks(block: Block, operators: list[Operator]) -> Iterator[Check]:
    for operator in operators:
        if operator.kind == "tag":
            yield Check(operator, operator.options["label"], functools.partial(_reported, operator.functions[0]))
    if isinstance(effect := block.effect, Write):
        told = f"cannot be written by {block.name} at {block.site}"
        yield Check(effect.rows.operator, told, functools.partial(_unwritable, effect.line), of_synthetic=True)


def _reported(when: Callable[[Any], object], record: Any) -> str | None:
    try:
        return repr(record) if when(record) else None
    except local.FAILURES as error:
        return f"{type(error).__name__}: {error}"


def _unwritable(line: Callable[[Any], str], record: Any) -> str | None:
    try:
        line(record)
    except local.FAILURES as error:
        return str(error) or type(error).__name__
    return None


def _supplies(flow: Flow, block: Block, operators: list[Operator], sample: int) -> Iterator[tuple[Operator, Supply]]:
    """Records that a block only mixes into those of its inputs are constants, and have none."""
    for operator in operators:
        if text := operator.options.get("text"):
            yield operator, supplies.of_files(text, _files(flow, block, text), FURTHER * sample)
        elif operator.options.get("records") and not block.inputs:
            yield operator, Listed(operator.options["records"])
        elif operator.kind == plan.OPAQUE and all(each.options.get("records") == [] for each in operator.inputs):
            yield operator, Listed(_generated(operator))


def _generated(operator: Operator) -> list[object]:
    """A block with no inputs is called once, and what it gives is the real input."""
    node = local.exact(operator, lambda _: ())
    assert node is not None, "every operator of a flow can be run in this process"
    try:
        return list(node.functions[0](*([] for _ in node.inputs)))
    except local.FAILURES as error:
        raise InvalidInput(f"{operator} failed: {type(error).__name__}: {error}") from error


def _files(flow: Flow, block: Block, text: Text) -> list[str]:
    """What an earlier run left in the place of an output is not what this one would read."""
    for earlier in flow.blocks[: flow.blocks.index(block)]:
        if makes(earlier, text):
            raise _LeftOut(f"it reads what {earlier.name} has yet to write")
    try:
        return text.files()
    except InvalidInput as error:
        raise InvalidInput(f"{block.site.file}:{block.site.line}: {error}") from None
