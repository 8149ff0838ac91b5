"""The order and height of things in columns, by Graphviz's `dot`, which the pygraphviz wheel holds.

It is given only numbers, so no user's text reaches it, and it loads no font.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from activedata.errors import InvalidInput, how_to_install

_POINTS = 72
_SPACE = 9
_THOROUGH = 300
"""Cells up to which the search for fewer crossings and straighter arcs is not cut short."""
_GRAPHVIZ = threading.Lock()  # it keeps its state in globals


def stack(cells: Mapping[int, tuple[int, float]], ties: Iterable[tuple[int, int, int]]) -> dict[int, float]:
    """The y of the middle of each cell, which is given as its column and height.

    A tie is a cell, one in the next column, and how much it matters that the two are level.
    """
    columns: dict[int, list[int]] = {}
    for cell, (column, _) in cells.items():
        columns.setdefault(column, []).append(cell)
    effort = "mclimit=4" if len(cells) <= _THOROUGH else "mclimit=0.2; nslimit=1"
    lines = [
        f"digraph {{ rankdir=LR; splines=none; nodesep={_SPACE / _POINTS}; {effort};",
        'node [label="", shape=box, fixedsize=true, width=0.1];',
        *(f"{cell} [height={height / _POINTS:.4f}];" for cell, (_, height) in cells.items()),
        *(f"{{ rank=same; {' '.join(map(str, members))} }}" for members in columns.values()),
    ]
    tied = set()
    for left, right, weight in ties:
        lines.append(f"{left} -> {right} [weight={weight}];")
        tied.add(cells[left][0])
    for column, following in itertools.pairwise(sorted(columns)):
        if column not in tied:
            lines.append(f"{columns[column][0]} -> {columns[following][0]};")
    with _GRAPHVIZ:
        graph = _pygraphviz().AGraph(string="\n".join([*lines, "}"]))
        try:
            graph.layout("dot")
            return {int(node): -float(node.attr["pos"].split(",")[1]) for node in graph.nodes()}
        finally:
            graph.close()


def _pygraphviz() -> Any:
    try:
        import pygraphviz  # type: ignore[import-untyped,unused-ignore]
    except ImportError:
        raise InvalidInput(f"Drawing SVG needs pygraphviz. {how_to_install('draw')}") from None
    return pygraphviz
