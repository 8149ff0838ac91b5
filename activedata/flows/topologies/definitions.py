"""What a block takes and gives, as its functions' signatures say."""

from __future__ import annotations

import ast
import inspect
import json
import textwrap
import types
import typing
from collections import abc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs

from activedata import InvalidInput
from activedata.dataflow.rows import Rows
from activedata.dataflow.texts import Text
from activedata.flows.flow import Show, Write
from activedata.flows.topologies import datatypes
from activedata.flows.topologies.datatypes import Type
from activedata.flows.topologies.declaring import EITHER, VALUE, Declaration, ReturnEntry

RECORDS = "records"

_STREAMS = (list, abc.Sequence, abc.Iterable, abc.Iterator, abc.Generator, abc.Collection)
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Port(NamedTuple):
    type: Type
    form: str
    """`RECORDS`, `VALUE`, or for an input `EITHER`."""
    is_required: bool = True


class Interface(NamedTuple):
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    is_plan: bool
    """Whether its inner function describes work on `Rows`. If not, it does the work, on whole values."""


@attrs.frozen(eq=False)
class Definition:
    function: Callable[..., Any]
    declared: Declaration

    @property
    def arguments(self) -> dict[str, inspect.Parameter]:
        """Raises `InvalidInput`."""
        found = _parameters(signature(self.function))
        if wrong := next((each for each in (*self.declared.reads, *self.declared.writes) if each not in found), None):
            raise InvalidInput(f"It says that its argument {wrong} names a file, and has no such argument.")
        return found

    def interface(self, inner: Callable[..., Any]) -> Interface:
        """Raises `InvalidInput`."""
        found = signature(inner)
        parameters, returned = _parameters(found), found.return_annotation
        if (typing.get_origin(returned) or returned) is ReturnEntry:
            returned = next(iter(typing.get_args(returned)), Any)
        named = self.declared.outputs or ({} if returned in (None, Show, Write) else {"result": ...})
        outputs = {name: returned if each is ... else each for name, each in named.items()}
        planned = [_form(each.annotation) is not None for each in parameters.values()]
        is_plan = any(planned) or returned in (Text, Show, Write) or any(map(_form, outputs.values()))
        if is_plan and not all(planned):
            raise InvalidInput("A block that takes or gives Rows must take Rows for every input.")
        if is_plan and returned is None and not outputs:
            raise InvalidInput(
                "A block that takes Rows only describes work, so it must give Rows. Take a list instead."
            )
        if inspect.iscoroutinefunction(inner) or inspect.isasyncgenfunction(inner):
            raise InvalidInput("Its inner function cannot be async. Call asyncio.run inside a plain one.")
        if inspect.isgeneratorfunction(inner) and not outputs:
            raise InvalidInput("Its inner function yields and has no output, so it would never run.")
        inputs = {name: _input(each) for name, each in parameters.items()}
        return Interface(inputs, {name: _output(each, is_plan) for name, each in outputs.items()}, is_plan)

    def sketch(self, exact: bool = False) -> Interface | None:
        """The interface without a call, if its source has just one inner function. If `exact`, it must return that."""
        try:
            [outer] = ast.parse(textwrap.dedent(inspect.getsource(self.function))).body
            [inner] = [each for each in ast.iter_child_nodes(outer) if isinstance(each, ast.FunctionDef)]
            returns = [
                ast.unparse(each) for each in {*ast.walk(outer)} - {*ast.walk(inner)} if type(each) is ast.Return
            ]
            is_changed = inner.decorator_list or hasattr(self.function, "__wrapped__")
            if exact and (is_changed or returns != [f"return {inner.name}"]):
                return None
            inner.body, inner.decorator_list = [ast.Pass()], []
            inner.args.defaults = [ast.Constant(None) for _ in inner.args.defaults]
            inner.args.kw_defaults = [each and ast.Constant(None) for each in inner.args.kw_defaults]
            code = compile(ast.fix_missing_locations(ast.Module([inner], [])), "<sketch>", "exec")
            scope = dict(inspect.unwrap(self.function).__globals__)
            exec(code, scope)  # noqa: S102 - the signature alone, from a module that has been imported
            return self.interface(scope[inner.name])
        except (OSError, NameError, SyntaxError, TypeError, ValueError, InvalidInput):
            return None

    def described(self) -> dict[str, Any]:
        """For a list of blocks. Inputs and outputs are None if they cannot be told without arguments."""
        summary = (inspect.getdoc(self.function) or "").partition("\n\n")[0].partition("\n:")[0]
        record: dict[str, Any] = {"summary": " ".join(summary.split()), "inputs": None, "outputs": None}
        record["args"] = [*map(_argument, self.arguments.values())]
        if (interface := self.sketch()) is not None:
            inputs, outputs = interface.inputs.items(), interface.outputs.items()
            record["inputs"] = [{"name": n, "type": str(each.type), "required": each.is_required} for n, each in inputs]
            record["outputs"] = [{"name": name, "type": str(each.type)} for name, each in outputs]
        return record


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """With annotations as objects. Raises `InvalidInput`."""
    try:
        return inspect.signature(function, eval_str=True)
    except Exception as error:  # noqa: BLE001 - an annotation is any expression
        raise InvalidInput(f"Its signature cannot be read: {type(error).__name__}: {error}.") from None


def called(annotation: Any) -> tuple[list[Type], Type] | None:
    """What a function argument is given and should return, if its annotation says."""
    annotation = _required(annotation)
    if typing.get_origin(annotation) is abc.Callable and (parts := typing.get_args(annotation)):
        return ([*map(datatypes.of, parts[0])], datatypes.of(parts[1])) if isinstance(parts[0], list) else None
    return None


def _parameters(found: inspect.Signature) -> dict[str, inspect.Parameter]:
    parameters: Mapping[str, inspect.Parameter] = found.parameters
    if wrong := next((each for each in parameters.values() if each.kind not in _NAMED), None):
        raise InvalidInput(f"Arguments and inputs are given by name, so it cannot have {wrong}.")
    return dict(parameters)


def _argument(parameter: inspect.Parameter) -> dict[str, Any]:
    kind = str(datatypes.of(_required(parameter.annotation))).replace("Callable", "function")
    record = {"name": parameter.name, "type": kind, "required": parameter.default is parameter.empty}
    if not record["required"] and parameter.default is not None:
        record["default"] = json.dumps(parameter.default, default=str, ensure_ascii=False, skipkeys=True)
    return record


def _required(annotation: Any) -> Any:
    """Less `| None`."""
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        others = [each for each in typing.get_args(annotation) if each is not types.NoneType]
        return others[0] if len(others) == 1 else annotation
    return annotation


def _form(annotation: Any) -> str | None:
    """None unless it is `Rows`."""
    if typing.get_origin(annotation := _required(annotation)) is typing.Annotated:
        inside, *marks = typing.get_args(annotation)
        return _form(inside) and next((each for each in (VALUE, EITHER) if each in marks), RECORDS)
    return RECORDS if (typing.get_origin(annotation) or annotation) is Rows else None


def _input(parameter: inspect.Parameter) -> Port:
    form, is_required = _form(parameter.annotation), parameter.default is parameter.empty
    if form is None:
        return Port(datatypes.of(parameter.annotation), VALUE, is_required)
    records = datatypes.of(_required(parameter.annotation))
    one = datatypes.element(records)
    either = Type(typing.Union, (records, one)) if one != datatypes.ANY else one
    return Port({RECORDS: records, VALUE: one, EITHER: either}[form], form, is_required)


def _output(annotation: Any, is_plan: bool) -> Port:
    found = datatypes.of(list[str] if annotation is Text else annotation)
    if _form(annotation) == VALUE:
        return Port(datatypes.element(found), VALUE)
    if is_plan or found.kind in _STREAMS:
        return Port(Type(list, (datatypes.element(found),)), RECORDS)
    return Port(found, VALUE)
