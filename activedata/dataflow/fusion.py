"""A stage's operators as one loop.

Inside a stage one record is in flight, so its tags and its origin are local variables beside it, and cost nothing until
they are used. A `try` costs nothing until something is raised. The loop is put together from the templates below and
numbers alone: no text of the user's enters it.

This module and `task` travel to the workers by value, so they import only the standard library.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

PLAIN, NUMBERED, BOXED = "plain", "numbered", "boxed"
"""How records enter: bare, bare with their position as their origin, or with their tags and origins."""
KEYED, COMBINED = "keyed", "combined"
"""Besides `PLAIN` and `BOXED`, how they leave: as pairs with boxed values, or merged by key."""
PAIRED = "paired"
"""The last step before `KEYED`, for an operator that takes pairs and nothing longer."""

MOST_LOOPS = 12
"""Python allows 20 blocks inside one another."""

_VALUES = {
    "map": "f{i}({r})",
    "filter": "not f{i}({r})",
    "map_values": "{r}[0], f{i}({r}[1])",
    "flat_map": "f{i}({r})",
    "flat_map_values": "f{i}({r}[1])",
    "tag": "f{i}({r})",
    "observe": "f{i}({r})",
    KEYED: "{r}[0], {r}[1]",
}
_PAIRED = "k, x = {r}", "v{i} = k, x"
_SPREAD = "if type(v{i}) is not list: v{i} = spread({i}, {r}, v{i}, {t}, {o})"
_MERGE = "k, x = {r}", "if k in merged: merged[k] = merge(merged[k], x)", "else: merged[k] = f{i}(x)"
# With origins, a key's entry is a list: its value so far, and then the origin of each record that went into that.
_MERGE_WITH_ORIGINS = (
    "k, x = {r}",
    "if (s := entry_of(k)) is None: merged[k] = [f{i}(x), {n}]",
    "else: s[0] = merge(s[0], x); s.append({n})",
)
_CAUGHT = "except Exception as error:", " {r}, v{i} = crash({i}, {r}, error, {t}, {o})", " if v{i} is SKIP: continue"


def fuse(
    kinds: Sequence[str], entry: str, exit: str, *, stepped: Sequence[bool], origins: bool, hunting: bool
) -> Callable[..., Any]:
    """A function of `(records, task, base, *functions)`, where `records` are enumerated.

    `kinds` ends with the exit, if that is `KEYED` or `COMBINED`. With `origins` the exit carries them.
    """
    source = _Source(entry, hunting, origins)
    for index, kind in enumerate(kinds):
        if kind != "sniff":
            source.operator(index, kind)
        follows = kinds[index + 1 : index + 2] == ["sniff"]
        if kind == "sniff" or stepped[index]:
            source.inspect(index, later=follows)
    source.leave(len(kinds) - 1, exit)
    functions = "".join(f", f{index}" for index in range(len(kinds)))
    names = "crash", "spread", "tagged", "inspect", "hunt", "unpack", "merge", "merged", "entry_of", "marks", "SKIP"
    head = [f"def run(records, task, base{functions}):", *(f" {name} = task.{name}" for name in names)]
    text = "\n".join([*head, " n, t = task.read - 1, frozenset()", *source.lines, " task.read = n + 1"])
    scope: dict[str, Any] = {}
    exec(compile(text, "<activedata stage>", "exec"), scope)  # noqa: S102
    run: Callable[..., Any] = scope["run"]
    return run


class _Source:
    """`r`, `t` and `o` are the expressions for the record, its tags and its origin at the line being written."""

    def __init__(self, entry: str, hunting: bool, origins: bool) -> None:
        self.lines = [" for n, r in records:"]
        self._depth, self._hunting, self._origins = 2, hunting, origins
        self._names = {"r": "r", "t": "t", "o": {PLAIN: "None", NUMBERED: "base + n", BOXED: "o"}[entry]}
        self._names["n"] = "n" if entry == NUMBERED else self._names["o"]
        self._uninspected: list[int] = []
        if entry == BOXED:
            self._write(0, "r, t, o = r if unpack is None else unpack(r)")

    def operator(self, index: int, kind: str) -> None:
        if self._hunting:
            self._write(index, "hunt({i}, {r}, {t}, {o}, n)")
        merge = _MERGE_WITH_ORIGINS if self._origins else _MERGE
        body = {COMBINED: merge, PAIRED: _PAIRED}.get(kind) or ("v{i} = " + _VALUES[kind],)
        body += (_SPREAD,) * kind.startswith("flat")
        self._write(index, "try:", *(f" {line}" for line in body), *_CAUGHT, *[" k = {r}[0]"] * (kind == COMBINED))
        if kind == "filter":
            self._write(index, "if v{i}: continue")
        elif kind == "tag":
            self._write(index, "t{i} = tagged({i}, {t}, v{i}) if v{i} else {t}")
            self._names["t"] = f"t{index}"
        elif kind.startswith("flat"):
            self._write(index, "for r{i} in v{i}:", *[" r{i} = {r}[0], r{i}"] * (kind == "flat_map_values"))
            self._depth += 1
            self._names["r"] = f"r{index}"
        elif kind in ("map", "map_values", KEYED, PAIRED):
            self._names["r"] = f"v{index}"

    def inspect(self, index: int, later: bool) -> None:
        """Any number of sniffers in a row cost an untagged record one test."""
        self._uninspected.append(index)
        if not later:
            call = f" t{{i}} = inspect({tuple(self._uninspected)}, {{r}}, {{t}}, {{o}})"
            self._write(index, "t{i} = {t}", "if {t}:", call, " if t{i} is None: continue")
            self._names["t"], self._uninspected = f"t{index}", []

    def leave(self, index: int, exit: str) -> None:
        origin = "{o}" if self._origins else "None"
        if self._hunting:
            self._write(index, "hunt(None, None, t, None, n)")
        if exit != COMBINED:
            boxes = {
                PLAIN: "{r}",
                BOXED: f"{{r}}, {{t}}, {origin}",
                KEYED: f"{{r}}[0], ({{r}}[1], {{t}} or None, {origin})",
            }
            self._write(index, "yield " + boxes[exit])
        elif self._names["t"] != "t" or self._names["o"] == "o":
            self._write(index, "if {t}: marks[k] |= {t}")

    def _write(self, index: int, *lines: str) -> None:
        self.lines += [" " * self._depth + line.format(i=index, **self._names) for line in lines]
