"""YAML as text, lists and mappings, each with its line.

No scalar is given a type here. Whether `no` or `010` is text depends on who asks for it, and no object is ever made.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from activedata.errors import quote
from activedata.flows.flow import FILE_BYTES, InvalidFlow, Problem

DEEPEST = 32
LARGEST = 4 * FILE_BYTES
"""The size of a node with its aliases written out, or of a topology with its sub-topologies."""
LAMBDA = "A topology holds no code. Define a function in a Python file, list that under modules, and give its name."

_NODE = 8
_PARSER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_BACKSLASH = "In double quotes a backslash starts an escape. Put a pattern or a path in single quotes."
_HINTS = {
    r"\blambda\b": LAMBDA,
    r"^ *\t": "Indent with spaces, not tabs.",
    r"\xa0": "It has a no-break space. Type a plain one.",
    r"^```": "Remove the line of backticks.",
    r"[{\[].*\$\{": 'Between braces or brackets, a parameter needs quotes: "${name}".',
    r""": +[*&%@`|>,]|^[^{"']*: [^{"']*: |: [^{,"']*: |: +[:-]\s*$""": "If the value is text, put it in quotes.",
}


class Node(NamedTuple):
    value: str | list[Node] | dict[str, Node]
    line: int
    """Of its key, if it has one."""
    is_plain: bool = False
    """Whether it is a scalar without quotes. A bare | or ! is an empty one."""
    size: int = _NODE

    @property
    def is_empty(self) -> bool:
        return self.is_plain and not self.value

    def __str__(self) -> str:
        if isinstance(self.value, str):
            return "nothing" if self.is_empty else quote(self.value)
        return "a list" if isinstance(self.value, list) else "a mapping"


def parse(text: str, file: str, problems: list[Problem]) -> list[Node]:
    """The documents that are not empty. Raises `InvalidFlow` at a problem after which nothing can be read."""
    lines = text.split("\n")
    try:
        return _Composer(yaml.parse(text, _PARSER), lines, file, problems).documents()
    except yaml.MarkedYAMLError as error:
        line = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
        began = error.context_mark.line if error.context_mark else line
        context = f", {error.context} from line {began + 1}" if began != line else ""
        hint = next((f" {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, lines[line][:500])), "")
        hint = f" {_BACKSLASH}" if re.search("escape|hexdec", error.problem or "") else hint
        problem = Problem(file, line + 1, f"This is not YAML: {error.problem}{context}.{hint}")
    except yaml.reader.ReaderError:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        problem = Problem(file, line, "YAML does not allow a control character. Write it as an escape, in quotes.")
    raise InvalidFlow([*problems, problem])


class _Composer:
    def __init__(self, events: Iterator[Any], lines: list[str], file: str, problems: list[Problem]) -> None:
        self._events, self._lines, self._file, self._problems = events, lines, file, problems
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._deepest = 0

    def documents(self) -> list[Node]:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        return [node for _ in starts if not (node := self._node(next(self._events), 1)).is_empty]

    def _node(self, event: Any, depth: int) -> Node:
        line, last = event.start_mark.line + 1, event.end_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._fatal(line, f"No complete value above is marked &{event.anchor}. Put text in quotes.")
            node, height = self._anchors[event.anchor or ""]
            self._reach(depth + height, line)
            return node._replace(line=line)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            self._problems.append(Problem(self._file, line, f"The tag {quote(event.tag)} is not allowed."))
        before, self._deepest = self._deepest, 0
        self._reach(depth, line)
        if isinstance(event, yaml.ScalarEvent):
            if "\b" in event.value and any(r"\b" in each for each in self._lines[line - 1 : last]):
                message = rf"Here \b is a backspace. {_BACKSLASH} For a backspace, write \x08."
                self._problems.append(Problem(self._file, line, message))
            is_plain = not (event.style or event.tag) if event.value else event.style not in ("'", '"')
            node = Node(event.value, line, is_plain, _NODE + len(event.value))
        else:
            parts = []
            while not isinstance(following := next(self._events), yaml.CollectionEndEvent):
                parts.append(self._node(following, depth + 1))
            if (size := _NODE + sum(part.size for part in parts)) > LARGEST:
                raise self._fatal(line, "With its aliases written out, this is larger than 4 MiB.")
            node = Node(self._mapping(parts) if isinstance(event, yaml.MappingStartEvent) else parts, line, size=size)
        if event.anchor:
            self._anchors[event.anchor] = node, self._deepest - depth
        self._deepest = max(before, self._deepest)
        return node

    def _mapping(self, parts: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, node in zip(parts[::2], parts[1::2], strict=True):
            if not isinstance(key.value, str):
                self._problems.append(Problem(self._file, key.line, f"A key must be text, not {key}."))
            elif key.value in own:
                message = f"{key} is given twice, here and on line {own[key.value].line}."
                self._problems.append(Problem(self._file, key.line, message))
            elif key.is_plain and key.value == "<<":
                for each in node.value if isinstance(node.value, list) else [node]:
                    if not isinstance(each.value, dict):
                        raise self._fatal(key.line, f"Only a mapping can be merged with <<, not {each}.")
                    merged = each.value | merged
            else:
                own[key.value] = node._replace(line=key.line)
        return merged | own

    def _reach(self, depth: int, line: int) -> None:
        if depth > DEEPEST:
            raise self._fatal(line, f"This is nested more than {DEEPEST} deep.")
        self._deepest = max(self._deepest, depth)

    def _fatal(self, line: int, message: str) -> InvalidFlow:
        return InvalidFlow([*self._problems, Problem(self._file, line, message)])
