"""The topologies of one file, as they are written: each a header, and then a list of entries."""

from __future__ import annotations

from collections.abc import Collection

import attrs

from activedata.dataflow.plan import Site
from activedata.errors import quote, suggest
from activedata.flows.flow import InvalidFlow, Problem, read_text
from activedata.flows.topologies.documents import Node, parse

_LONGEST_NAME = 100
_HEADER = ("name", "description", "modules", "params")
_KEYS = {"block": ("block", "name", "args", "inputs"), "topology": ("topology", "name", "args", "bind_in", "bind_out")}
_SHAPE = "A topology is a header with its name, then a line of ---, and then a list of blocks."


@attrs.frozen(eq=False)
class Entry:
    """One use of a block or of a sub-topology."""

    name: str
    kind: str
    """Empty if the entry does not say, which has been reported."""
    is_topology: bool
    site: Site
    node: Node
    args: dict[str, Node]
    inputs: dict[str, Node]
    outputs: dict[str, Node]


@attrs.frozen(eq=False)
class Topology:
    name: str
    description: str
    file: str
    line: int
    modules: list[Node]
    params: dict[str, str]
    """Their defaults."""
    entries: dict[str, Entry]


@attrs.frozen(eq=False)
class Outline:
    file: str
    topologies: dict[str, Topology]

    @property
    def unused(self) -> list[Topology]:
        """Those that no other in the file uses."""
        entries = [(user, entry) for user in self.topologies.values() for entry in user.entries.values()]
        used = {entry.kind for user, entry in entries if entry.is_topology and entry.kind != user.name}
        return [each for name, each in self.topologies.items() if name not in used]

    @property
    def main(self) -> Topology:
        return (self.unused or [*self.topologies.values()])[-1]


def outline(file: str, problems: list[Problem]) -> Outline:
    """Raises `InvalidFlow` if it has no topology to speak of."""
    text = read_text(file)
    documents, reader = parse(text, file, problems), _Reader(file, text.split("\n"), problems)
    topologies: dict[str, Topology] = {}
    for index in range(0, len(documents) or 1, 2):
        match documents[index : index + 2]:
            case [Node(dict()) as header, Node(list() as entries)]:
                topology = reader.topology(header, entries)
                if (first := topologies.setdefault(topology.name, topology)) is not topology:
                    reader.report(header, f"The topology on line {first.line} is named {quote(first.name)} too.")
            case [Node(dict()), wrong] | [wrong, *_]:
                raise InvalidFlow([*problems, Problem(file, wrong.line, _SHAPE)])
            case _:
                raise InvalidFlow([*problems, Problem(file, 1, f"It is empty. {_SHAPE}")])
    return Outline(file, topologies)


class _Reader:
    def __init__(self, file: str, lines: list[str], problems: list[Problem]) -> None:
        self._file, self._lines, self._problems = file, lines, problems

    def report(self, node: Node, message: str) -> None:
        self._problems.append(Problem(self._file, node.line, message))

    def topology(self, header: Node, nodes: list[Node]) -> Topology:
        fields = self._mapping(header, "A header", _HEADER)
        name = self._name(header, fields, "topology", forbidden="")
        description = self._text(fields["description"], "description") if "description" in fields else ""
        defaults = self._mapping(fields.get("params"), "params")
        params = {key: self._text(node, key) for key, node in defaults.items() if not node.is_empty}
        entries: dict[str, Entry] = {}
        for entry in filter(None, map(self._entry, nodes)):
            if (first := entries.setdefault(entry.name, entry)) is not entry:
                self.report(entry.node, f"The name {quote(entry.name)} is taken, on line {first.site.line}.")
                entries[f"{entry.name} on line {entry.site.line}"] = entry
        if not nodes:
            self.report(header, f"{name} has no blocks.")
        return Topology(name, description.strip(), self._file, header.line, self._modules(fields), params, entries)

    def _modules(self, fields: dict[str, Node]) -> list[Node]:
        if (node := fields.get("modules")) is None or node.is_empty:
            return []
        if not isinstance(node.value, list):
            self.report(node, f"modules must be a list, as in [steps.py], not {node}.")
        listed = node.value if isinstance(node.value, list) else [node] * isinstance(node.value, str)
        return [each for each in listed if self._text(each, "A module's name")]

    def _entry(self, node: Node) -> Entry | None:
        if not isinstance(node.value, dict):
            self.report(node, f"An entry is a mapping with a block and a name, not {node}.")
            return None
        form = "topology" if "topology" in node.value and "block" not in node.value else "block"
        fields = self._mapping(node, f"A {form}", _KEYS[form])
        if (given := fields.get(form)) is None or given.value == "":
            self.report(node, "This entry says neither which block it is nor which topology.")
        kind = self._text(given, form) if given else ""
        site = Site(self._file, node.line, "".join(self._lines[node.line - 1 : node.line]).strip())
        keys = "args", "bind_in" if form == "topology" else "inputs", "bind_out"
        args, inputs, outputs = (self._mapping(fields.get(key), key) for key in keys)
        return Entry(self._name(node, fields, form, "./$"), kind, form == "topology", site, node, args, inputs, outputs)

    def _name(self, owner: Node, fields: dict[str, Node], what: str, forbidden: str) -> str:
        node = fields.get("name")
        if node is None or node.value == "":
            self.report(owner, f"This {what} needs a name.")
        elif name := self._text(node, "name"):
            if len(name) > _LONGEST_NAME or not name.isprintable():
                self.report(node, f"A name has up to {_LONGEST_NAME} printable characters, unlike {node}.")
            elif sign := next((each for each in forbidden if each in name), None):
                self.report(node, f"The name {node} cannot have {quote(sign)} in it.")
            return name
        return f"the {what} on line {owner.line}"

    def _mapping(self, node: Node | None, what: str, keys: Collection[str] = ()) -> dict[str, Node]:
        if node is None or node.is_empty:
            return {}
        if not isinstance(node.value, dict):
            self.report(node, f'{what} must be a mapping, written "name: value" with the space, not {node}.')
            return {}
        for key in (each for each in node.value if keys and each not in keys):
            self.report(node.value[key], f"{what} has no key {quote(key)}.{suggest(key, keys)}")
        return {key: each for key, each in node.value.items() if not keys or key in keys}

    def _text(self, node: Node, what: str) -> str:
        if isinstance(node.value, str):
            return node.value
        self.report(node, f"{what} must be text, not {node}.")
        return ""
