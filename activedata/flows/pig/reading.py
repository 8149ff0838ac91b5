"""From a script to a flow. A statement is a block, and so is each branch of a SPLIT and each operator in brackets."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from activedata.dataflow.plan import Site
from activedata.dataflow.rows import Rows
from activedata.errors import quote, suggest
from activedata.flows.flow import BLOCKS, Block, Flow, InvalidFlow, Output, Problem, Show, Write, read_text
from activedata.flows.pig import storage, values
from activedata.flows.pig.calls import Library, Unusable
from activedata.flows.pig.grammar import Node, field_of, line_of, parse
from activedata.flows.pig.paths import local_path
from activedata.flows.pig.relations import Operators, Relation
from activedata.flows.pig.schemas import BYTES, Mistake, Type, check_size
from activedata.flows.pig.source import Source, Statement
from activedata.flows.pig.storage import Storage

_ASSIGNED = re.compile(r"^(\w+)\s*=|\b(\w+)\s+(?:IF|OTHERWISE)\b", re.IGNORECASE)
_SETTINGS = "default_parallel", "job.name", "job.priority", "debug"
"""They change no result."""


def read(path: str, params: Mapping[str, str]) -> Flow:
    """Raises `InvalidFlow`, with the first problem of each statement that does not merely follow from another's."""
    source = Source(path, params)
    statements = list(itertools.islice(source.statements(read_text(path)), BLOCKS + 1))
    if len(statements) > BLOCKS:
        raise InvalidFlow([Problem(path, statements[-1].line, f"A script has at most {BLOCKS:,} statements.")])
    script = _Script(path, statements)
    problems = [*source.problems, *script.problems]
    if not problems and not script.blocks:
        problems.append(Problem(path, 1, "The script loads nothing. Begin with A = LOAD 'file';"))
    if problems:
        raise InvalidFlow(sorted(problems, key=lambda each: each.line))
    name, modules = os.path.splitext(os.path.basename(path))[0], tuple(script.library.modules.own)
    return Flow(name, path, tuple(script.blocks.values()), params=source.params, modules=modules)


class _Script:
    def __init__(self, path: str, statements: list[Statement]) -> None:
        self.blocks: dict[str, Block] = {}
        self.problems: list[Problem] = []
        self.library = Library(os.path.dirname(path))
        self._path = path
        self._aliases: dict[str, tuple[Relation, Block] | None] = {}
        """None if the statement that gave it has a problem."""
        self._last = {alias: each for each in statements for alias in _assigned(each)}
        for statement in statements:
            self._statement = statement
            with self._telling():
                if not statement.is_sound:
                    raise Unusable
                tree = parse(statement.text)
                getattr(self, f"_{tree.data}")(*tree.children)

    @contextlib.contextmanager
    def _telling(self) -> Iterator[None]:
        self.library.used.clear()
        try:
            yield
        except (Mistake, Unusable) as error:
            self._aliases |= dict.fromkeys(_assigned(self._statement))
            if isinstance(error, Mistake):
                self.problems.append(Problem(self._path, self._statement.line + max(error.line, 1) - 1, str(error)))

    @property
    def _site(self) -> Site:
        return Site(self._path, self._statement.line, " ".join(map(str.strip, self._statement.text.split("\n"))))

    def _assign(self, alias: str, operation: Node) -> None:
        self._aliases[str(alias)] = self._operation(str(alias), operation)

    def _rename(self, alias: str, other: Any) -> None:
        relation, block = self._find(other)
        self._aliases[str(alias)] = relation._replace(alias=str(alias)), block

    def _split(self, source: Any, *branches: Node) -> None:
        conditions = [each.children[1] for each in branches if each.data == "branch"]
        if not conditions or len(branches) > len(conditions) + 1:
            raise Mistake("SPLIT takes branches with IF, and at most one with OTHERWISE.")
        if len({each.children[0] for each in branches}) < len(branches):
            raise Mistake("Two branches have one name.")

        def branch(node: Node, operators: Operators, _: str) -> Relation:
            if node.data == "branch":
                return operators.filter(found, node.children[1])
            return operators.otherwise(found, conditions, with_nulls=bool(node.children[1]))

        found, aliases = self._find(source), [str(each.children[0]) for each in branches]
        self._aliases |= {
            alias: self._relation(alias, "SPLIT", functools.partial(branch, node))
            for alias, node in zip(aliases, branches, strict=True)
        }

    def _dump(self, source: Any) -> None:
        relation, block = self._find(source)
        self._effect("DUMP", relation, Show(relation.rows, values.text), block)

    def _store(self, source: Any, path: str, function: Node | None) -> None:
        relation, block = self._find(source)
        write = storage.store(relation.rows, relation.schema, local_path(path), self._storage(function))
        self._effect("STORE", relation, write, block)

    def _describe(self, alias: Any) -> None:
        relation, _ = self._find(alias)
        fields = ",".join(map(str, relation.schema or ()))
        line = f"{alias}: {{{fields}}}" if fields else f"Schema for {alias} unknown."
        self._effect("DESCRIBE", relation, Show(Rows.of([line], "DESCRIBE", self._site)))

    def _register(self, *parts: Any) -> None:
        self.library.register(*parts)

    def _define(self, alias: str, function: Node) -> None:
        self.library.define(alias, function)

    def _set(self, name: str, _: str) -> None:
        if name not in _SETTINGS:
            raise Mistake(f"SET {name} is not supported. Leave it out.")

    def _storage(self, function: Node | None) -> Storage:
        return Storage.named(*self.library.constructed(function)) if function else Storage()

    def _find(self, source: Any) -> tuple[Relation, Block]:
        """What an alias names, or an operator in brackets gives."""
        if not isinstance(source, str):
            return self._operation(None, source)
        if source not in self._aliases:
            later = source in self._last and f" It is given on line {self._last[source].line}."
            message = f"There is no relation {quote(str(source))} here.{later or suggest(source, self._aliases)}"
            raise Mistake(message, getattr(source, "line", 0))
        if (found := self._aliases[source]) is None:
            raise Unusable
        return found

    def _operation(self, alias: str | None, node: Node) -> tuple[Relation, Block]:
        def make(operators: Operators, name: str) -> Relation:
            made: Relation = getattr(operators, node.data)(*node.children)
            return made

        def load(_: Operators, name: str) -> Relation:
            path, function, written = node.children
            field = written and field_of(written, BYTES)
            schema = field and (field.type.fields if field.name is None and field.type.kind == "tuple" else (field,))
            return Relation(*storage.load(local_path(path), self._storage(function), schema, name, self._site))

        kind = "COGROUP" if node.data == "group" and len(node.children) > 2 else node.data.upper()
        try:
            return self._relation(alias, kind, load if kind == "LOAD" else make)
        except Mistake as mistake:
            mistake.line = mistake.line or line_of(node)
            raise

    def _relation(
        self, alias: str | None, kind: str, make: Callable[[Operators, str], Relation]
    ) -> tuple[Relation, Block]:
        """The last statement that gives an alias has it for its name. Earlier ones have their lines too."""
        is_last = alias is not None and self._last.get(alias) is self._statement
        name, inputs = self._name(alias or kind.lower(), is_last), list[Block]()

        def given(source: Any) -> Relation:
            found: tuple[Relation, Block] = source if isinstance(source, tuple) else self._find(source)
            relation, block = found
            inputs.append(block)
            return relation._replace(rows=relation.rows.at(name, self._site))

        made = make(Operators(self.library, self._aliases, given), name)._replace(alias=alias)
        check_size(Type("tuple", made.schema))
        columns = tuple(each.name or f"${index}" for index, each in enumerate(made.schema or ()))
        outputs = {"result": Output(made.rows, columns=columns, show=values.text)}
        return made, self._add(self._name(name, True), kind, inputs, outputs=outputs)

    def _effect(self, kind: str, relation: Relation, effect: Show | Write, *inputs: Block) -> None:
        self._add(self._name(f"{kind.lower()} {relation.alias or ''}".strip(), True), kind, [*inputs], effect=effect)

    def _name(self, wanted: str, may_be_bare: bool) -> str:
        placed = f"{wanted}@{self._statement.line}"
        names = itertools.chain([wanted] * may_be_bare, [placed], (f"{placed}_{n}" for n in itertools.count(2)))
        return next(each for each in names if each not in self.blocks)

    def _add(self, name: str, kind: str, inputs: list[Block], **parts: Any) -> Block:
        if len(self.blocks) == BLOCKS:
            raise Mistake(f"A script has at most {BLOCKS:,} blocks.")
        earlier = sum(each.site == self._site for each in self.blocks.values())  # of the same statement
        recipe = (self._statement.text, earlier, *self.library.used)
        self.blocks[name] = Block(name, kind, self._site, tuple(inputs), recipe=recipe, **parts)
        return self.blocks[name]


def _assigned(statement: Statement) -> list[str]:
    """Found without the grammar, so that a statement which cannot be parsed causes no errors in others."""
    found = _ASSIGNED.finditer(statement.text)
    is_split = statement.text[:5].upper() == "SPLIT"
    return [match[1] or match[2] for match in found if match[1] or is_split]
