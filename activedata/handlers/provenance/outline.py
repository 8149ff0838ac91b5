"""A trace as an indented tree, in which many items of a kind are folded into one row.

Each item appears once, under the step by which it was first reached. What lies beyond the members of a fold is put
together and folded in its turn, so 10,000 files, each with a transfer and an original, take three rows.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

import attrs

from activedata import Step
from activedata.adapters.provenance.model import FOLDER
from activedata.handlers.provenance.recalls import BAD, TAINTED

VersionRef = tuple[str, str, int]

_ALIKE = 5
"""This many of a kind are still shown one by one."""
_SIBLINGS = 25
_LEVELS = 20
"""Rows are indented no further than this."""

_PHRASES = {
    "source": "from",
    "producer": "made by",
    "original": "copy of",
    "derived": "into",
    "product": "made",
    "copy": "copied to",
    "same": "same as",
    "part": "holds",
    "container": "part of",
}
_OF_PROCESSES = {
    ("source", False, True): "made by",
    ("source", True, False): "read",
    ("derived", False, True): "read by",
    ("derived", True, False): "made",
    ("original", False, True): "made by",
    ("original", True, False): "read",
    ("copy", False, True): "read by",
    ("copy", True, False): "made",
}
"""By the relation, and whether it leads from a process and to one."""


@attrs.frozen
class Row:
    steps: list[Step]
    """One, or the members of a fold. They have one model and one relation."""
    home: VersionRef | str | None
    """What the members of a fold have in common: an item that they are part of, or the start of their ids."""
    guides: tuple[bool, ...]
    """For each level down to its own, whether more rows of that level follow."""

    @property
    def phrase(self) -> str:
        step = self.steps[0]
        way = step.relation, bool(step.via and step.via.process), step.process
        return _OF_PROCESSES.get(way) or _PHRASES[step.relation]

    @property
    def marks(self) -> dict[str, int]:
        """How many of its items are bad, and how many tainted."""
        counts = Counter(tag for step in self.steps for tag in step.tags)
        return {tag: counts[tag] for tag in (BAD, TAINTED) if counts[tag]}

    @property
    def maybe(self) -> bool:
        """A part or a container is said to be one for certain."""
        return not any(step.certain or step.relation in ("part", "container") for step in self.steps)


def outline(steps: Iterable[Step], fold: bool = True) -> Iterator[Row]:
    """The rows below the start, from top to bottom. To `fold` also leaves out a run's own jobs, stages and tasks."""
    below: defaultdict[Step | None, list[Step]] = defaultdict(list)
    placed: set[Step] = set()
    for step in steps:
        while step.via is not None and step not in placed:
            placed.add(step)
            below[step.via if step.via.via else None].append(step)
            step = step.via

    def is_inner(step: Step) -> bool:
        return _is_working_part(step) and all(map(is_inner, below.get(step, ())))

    def rows(siblings: list[Step], guides: tuple[bool, ...]) -> list[Row]:
        if fold and guides:
            siblings = [step for step in siblings if not is_inner(step)]
        groups = _folded(siblings) if fold else [([step], None) for step in siblings]
        kept = guides[1 - _LEVELS :]
        return [Row(*group, (*kept, number < len(groups))) for number, group in enumerate(groups, 1)][::-1]

    stack = rows(below[None], ())
    while stack:
        yield (row := stack.pop())
        stack += rows([child for step in row.steps for child in below.get(step, ())], row.guides)


def title(step: Step) -> str | None:
    """What to call a run, whose id says nothing."""
    name = step.item.facts.get("job") if step.process and step.item else None
    return name if isinstance(name, str) else None


def _is_working_part(step: Step) -> bool:
    """A process within one of another kind, as an engine's job is within its run."""
    whole = step.via
    return (
        step.relation == "part" and step.process and whole is not None and whole.process and whole.ref[0] != step.ref[0]
    )


def _folded(steps: list[Step]) -> list[tuple[list[Step], VersionRef | str | None]]:
    groups: list[tuple[list[Step], VersionRef | str | None]] = []
    for members in _grouped(steps, lambda step: (_kind(step), _home(step))):
        groups += [(members, _home(members[0]))] if len(members) > _ALIKE else [([step], None) for step in members]
    if len(groups) <= _SIBLINGS:
        return groups
    groups.sort(key=lambda group: -len(group[0]))
    kept = [group for group in groups[: _SIBLINGS // 2] if len(group[0]) > 1]
    rest = [step for members, _ in groups[len(kept) :] for step in members]
    return [*kept, *((members, None) for members in _grouped(rest, _kind))]


def _grouped(steps: list[Step], key: Callable[[Step], Hashable]) -> Iterable[list[Step]]:
    groups: defaultdict[Hashable, list[Step]] = defaultdict(list)
    for step in steps:
        groups[key(step)].append(step)
    return groups.values()


def _kind(step: Step) -> Hashable:
    return step.relation, step.ref[0], step.certain


def _home(step: Step) -> VersionRef | str | None:
    if step.part_of:
        return min(step.part_of, key=lambda parent: parent[0] == FOLDER.name)
    return None if step.process else step.ref[1].rpartition("/")[0] or None
