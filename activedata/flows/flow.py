"""A flow: named blocks over one plan. It is what both a topology and a Pig script are read into."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import attrs

from activedata import InvalidInput
from activedata.dataflow import plan
from activedata.dataflow.plan import Operator, Site
from activedata.dataflow.rows import Rows
from activedata.dataflow.texts import Text
from activedata.errors import quote, suggest
from activedata.flows.sources import Opened

BLOCKS = 1_000
"""In one flow."""
FILE_BYTES = 2**20
"""In a file that describes one."""


class Problem(NamedTuple):
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class InvalidFlow(InvalidInput):
    """`problems` has all that were found, each with its file and line."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__("\n".join(map(str, self.problems)))


@attrs.frozen
class Output:
    rows: Rows[Any]
    is_value: bool = False
    """Whether it stands for one value, which is then its only record."""
    columns: tuple[str, ...] = ()
    """The names of its records' fields, if they are known."""
    show: Callable[[Any], str] = repr
    """A record, or one of its fields, as its language writes it."""


@attrs.frozen
class Show:
    """Prints a line for each record, or for the first `most`."""

    rows: Rows[Any]
    line: Callable[[Any], str] = str
    most: int | None = None


@attrs.frozen
class Write:
    """Writes a line for each record. The output appears whole or not at all."""

    rows: Rows[Any]
    path: str
    line: Callable[[Any], str] = str
    in_parts: bool = False
    """Whether the path is a folder, with a file for each partition."""
    replaces_own: bool = False
    """Whether it replaces, unasked, a file that is still just as this flow wrote it."""
    header: str | None = None
    """A first line for each file."""


@attrs.frozen(eq=False)
class Block:
    """A block of a topology, or a statement of a script. Its operators are those that its inputs' do not include."""

    name: str
    """Unique in its flow."""
    kind: str
    site: Site
    inputs: tuple[Block, ...] = ()
    outputs: Mapping[str, Output] = attrs.field(factory=dict)
    effect: Show | Write | None = None
    recipe: tuple[Any, ...] = ()
    """All that decides its outputs, beside its inputs and its files: plain values, and the user's own functions."""
    is_pure: bool = True
    """If not, it runs once in every run, whether or not its outputs are wanted, and never for an example."""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    """Files that its functions open by themselves."""
    fields: Mapping[str, Any] = attrs.field(factory=dict)
    """As they were written, for hooks."""
    present: Callable[[dict[str, Any]], Any] = dict
    """Makes what hooks are given of its results, from each output's records or value."""
    describe: Callable[[], Mapping[str, Rows[Any]]] | None = None
    """If describing its work may already write a file: gives the rows for which its outputs stand in until it runs."""

    def __repr__(self) -> str:
        return f"<Block {self.name} at {self.site}>"

    @property
    def is_target(self) -> bool:
        """Whether it runs for its own sake."""
        return self.effect is not None or not self.is_pure or bool(self.writes)

    @property
    def ends(self) -> list[Operator]:
        effect = [self.effect.rows] if self.effect else []
        return [rows.operator for rows in (*(each.rows for each in self.outputs.values()), *effect)]


@attrs.frozen
class Hooks:
    before_graph: Sequence[Callable[[Flow], object]] = ()
    after_graph: Sequence[Callable[[dict[str, Any]], object]] = ()
    before_block: Sequence[Callable[[Block], object]] = ()
    after_block: Sequence[Callable[[Block, Any], object]] = ()


@attrs.frozen(eq=False, slots=False)
class Flow:
    name: str
    file: str
    blocks: tuple[Block, ...]
    """Each after its inputs. Effects happen in this order."""
    description: str = ""
    params: Mapping[str, str] = attrs.field(factory=dict)
    modules: tuple[ModuleType, ...] = ()
    """The user's own, which travel to Spark's executors."""
    hooks: Hooks = Hooks()

    def output(self, name: str) -> tuple[Block, Output]:
        """By `block.output`, or by the name of a block that has only one. Raises `InvalidInput`."""
        named = {f"{block.name}.{port}": (block, each) for block in self.blocks for port, each in block.outputs.items()}
        named |= {block.name: (block, each) for block, each in named.values() if len(block.outputs) == 1}
        if name not in named:
            raise InvalidInput(f"The flow has no block {quote(name)} with one output.{suggest(name, named)}")
        return named[name]

    def upstream(self, *last: Block, among: Collection[Block] | None = None) -> list[Block]:
        """With those, in the flow's order."""
        found, fringe = set(last), list(last)
        while fringe:
            new = {each for each in fringe.pop().inputs if among is None or each in among} - found
            found |= new
            fringe += new
        return [block for block in self.blocks if block in found]

    def texts(self, block: Block) -> list[Text]:
        """What the block itself reads."""
        sources = (each.options["text"] for each in self._operators[block] if "text" in each.options)
        return [*sources, *map(Opened, block.reads)]

    def operators(self) -> dict[Block, list[Operator]]:
        """Each block's own, each after its inputs."""
        return self._operators

    @functools.cached_property
    def _operators(self) -> dict[Block, list[Operator]]:
        seen: set[Operator] = set()
        found = {}
        for block in self.blocks:
            found[block] = plan.upstream(block.ends, seen)
            seen.update(found[block])
        return found


def read_text(path: str) -> str:
    """A file that describes a flow. Raises `InvalidFlow`."""
    try:
        with open(path, "rb") as file:
            data = file.read(FILE_BYTES + 1)
        if len(data) > FILE_BYTES:
            raise InvalidFlow([Problem(path, 1, "It is larger than 1 MiB.")])
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidFlow([Problem(path, line, "This is not UTF-8 text. Save it as UTF-8.")]) from None
