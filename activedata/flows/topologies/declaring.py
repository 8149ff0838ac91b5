"""What a module of blocks and hooks is written with. A decorator only marks its function: nothing is registered."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, overload

import attrs

from activedata.dataflow.rows import Rows

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_BLOCK, _HOOKS = "__activedata_block__", "__activedata_hooks__"
_OUTPUT = re.compile(r"^\s*:output (?:([^:\n]*) )?(\w+):", re.MULTILINE)
_KINDS = {kind.__name__: kind for kind in (bool, int, float, str, list, set, tuple, dict)}

VALUE, EITHER = "value", "either"
Value: TypeAlias = Annotated[Rows[T], VALUE]
"""Rows with just one record, which stand for that record."""
Either: TypeAlias = Annotated[Rows[T], EITHER]
"""An input that takes records, or one value as its only record."""


class Check(NamedTuple):
    """In an argument's `Annotated` type: a test that its value must pass."""

    test: Callable[[Any], object]
    wanted: str
    """It follows "must be"."""


class ReturnEntry(Mapping[str, T]):
    """A block's outputs by name, which are its attributes too."""

    def __init__(self, /, **outputs: T) -> None:
        self._outputs = outputs

    def __getitem__(self, name: str) -> T:
        return self._outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)

    def __getattr__(self, name: str) -> T:
        if name.startswith("_") or name not in self._outputs:
            raise AttributeError(f"The block has no output {name!r}.")
        return self._outputs[name]

    def __repr__(self) -> str:
        return f"ReturnEntry({', '.join(f'{name}={value!r}' for name, value in self._outputs.items())})"


ReturnType = ReturnEntry
"""`ReturnType[T]` annotates a function whose outputs are each a `T`."""


@attrs.frozen
class Declaration:
    name: str
    pure: bool | None
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    outputs: Mapping[str, Any]
    """Each with its type, or with `...` for that of the return annotation. Empty if they were not named."""


@overload
def block(function: F, /) -> F: ...
@overload
def block(
    *,
    name: str | None = None,
    pure: bool | None = None,
    reads: Sequence[str] = (),
    writes: Sequence[str] = (),
    outputs: Sequence[str] | Mapping[str, Any] = (),
    engine: str | None = None,
) -> Callable[[F], F]: ...
def block(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    pure: bool | None = None,
    reads: Sequence[str] = (),
    writes: Sequence[str] = (),
    outputs: Sequence[str] | Mapping[str, Any] = (),
    engine: str | None = None,
) -> Any:
    """Marks a function of a block's arguments, which returns a function of its inputs.

    The outer one is called when a topology is loaded. So is an inner one that takes `Rows`, which only describes work.
    In a block that `writes`, both wait until the flow runs and its files have been checked.
    Any other gets whole values when the flow runs, and does so in every run unless it is `pure`: that is, it has no
    effect, and depends only on its arguments, its inputs and the files named by the arguments in `reads`.

    `writes` are arguments that name files which it makes. `outputs` names them, or maps them to their types, if there
    is more than `result` and the docstring has no `:output` lines. `engine` changes nothing: a block runs on both.
    """
    for keyword, names in {"reads": reads, "writes": writes, "outputs": outputs}.items():
        if isinstance(names, str):
            raise TypeError(f"{keyword} is a list of names, as in {keyword}=[{names!r}].")
    if pure and writes:
        raise TypeError("A block that writes a file is not pure.")

    def mark(marked: F) -> F:
        if not callable(marked):
            raise TypeError(f"@block takes keywords, as in @block(name={marked!r}).")
        named = outputs or _documented(marked.__doc__ or "")
        ports = dict(named) if isinstance(named, Mapping) else dict.fromkeys(named, ...)
        purity = False if writes else pure
        setattr(marked, _BLOCK, Declaration(name or marked.__name__, purity, tuple(reads), tuple(writes), ports))
        return marked

    return mark if function is None else mark(function)


def before_graph_execution(function: F) -> F:
    """It is called with the `Flow`, before any block."""
    return _hook(function, "before_graph")


def after_graph_execution(function: F) -> F:
    """It is called with the results of all blocks by their names, if none has failed."""
    return _hook(function, "after_graph")


def before_block_execution(function: F) -> F:
    """It is called with each block, whose `fields` are as they were written."""
    return _hook(function, "before_block")


def after_block_execution(function: F) -> F:
    """It is called with each block and its results, a `ReturnEntry`."""
    return _hook(function, "after_block")


def declaration(member: object) -> Declaration | None:
    found = _mark(member, _BLOCK)
    return found if isinstance(found, Declaration) else None


def moments(member: object) -> tuple[str, ...]:
    """The fields of `Hooks` that it belongs in."""
    return _mark(member, _HOOKS) or ()


def _documented(docstring: str) -> dict[str, Any]:
    """The return annotation speaks for all outputs. So if their lines give different types, each has its own kind."""
    said = {name: kind.strip() for kind, name in _OUTPUT.findall(docstring)}
    if len({*said.values()} - {""}) < 2:
        return dict.fromkeys(said, ...)
    return {name: _KINDS.get(kind.partition("[")[0].lower(), Any) for name, kind in said.items()}


def _hook(function: F, moment: str) -> F:
    setattr(function, _HOOKS, (*moments(function), moment))
    return function


def _mark(member: object, name: str) -> Any:
    """Not by `getattr`, which some of a module's members answer whatever the name."""
    return getattr(member, "__dict__", {}).get(name) if callable(member) else None
