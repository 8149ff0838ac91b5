"""A flow's blocks and what feeds what, as text, DOT, Mermaid or SVG.

As in drawings of nets, nodes go by number, and names appear only in labels.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size

from activedata import InvalidInput
from activedata.flows.flow import Block, Flow
from activedata.net.drawing import STYLE, graphviz, lettering
from activedata.net.drawing.languages import dot_text, mermaid_text
from activedata.net.drawing.layout import SPANS
from activedata.net.drawing.lettering import NAME, NOTE, escape, visible
from activedata.net.drawing.style import COLOURS

_DETAIL = 60
"""Characters of a block's arguments or statement."""
_JUNCTIONS = {False: "├┼┤", True: "╰┴╯"}
"""Where an input's lane meets a block's row: at its left, inside and at its right, by whether the lane ends there."""
_ROOM, _HEIGHT, _GAP, _MARGIN = 300.0, 60.0, 34.0, 16.0
_OPENINGS = re.compile(
    r".*\n\n○ |flowchart TD\n  n0\(|digraph \{\n  graph \[label=.*\n  node \[shape=box, style=.rounded,filled."
    r'|<svg xmlns="[^"]*" class="petri" .*\n<title>'
)


def is_drawing(start: str) -> bool:
    """Whether a text begins as one of these does."""
    return _OPENINGS.match(start) is not None


def text(flow: Flow) -> str:
    """A line for each block, each after its inputs. A result has a lane down to the last block that takes it."""
    rows = [
        [graph, visible(block.name), visible(block.kind), _inputs(block), _detail(block)]
        for graph, block in zip(_lanes(flow.blocks), flow.blocks, strict=True)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows]
    return "\n".join([_title(flow), "", *lines, ""])


def dot(flow: Flow) -> str:
    ink, box, arc = (COLOURS[name][0] for name in ("ink", "box", "arc"))
    lines = [
        "digraph {",
        f'  graph [label={dot_text(_title(flow))}, labelloc=t, fontname="Helvetica", fontsize=13];',
        '  node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=11];',
        f'  node [color="{ink}", fillcolor="{box}"];',
        f'  edge [arrowsize=0.7, color="{arc}"];',
    ]
    for number, block in enumerate(flow.blocks):
        label, site = dot_text("\n".join(_label(block))), dot_text(visible(str(block.site)))
        lines.append(f"  n{number} [label={label}, tooltip={site}];")
    lines += [f"  n{source} -> n{target};" for source, target in _edges(flow)]
    return "\n".join([*lines, "}\n"])


def mermaid(flow: Flow) -> str:
    nodes = [f"  n{number}({mermaid_text(_label(block))})" for number, block in enumerate(flow.blocks)]
    edges = [f"  n{source} --> n{target}" for source, target in _edges(flow)]
    return "\n".join(["flowchart TD", *nodes, *edges, ""])


def svg(flow: Flow) -> str:
    """From the top down. Raises `InvalidInput` if the extra `draw` is not installed, or the flow is too large."""
    labels = [
        [lettering.cut(line, NOTE if index else NAME, _ROOM) for index, line in enumerate(_label(block))]
        for block in flow.blocks
    ]
    widths = [24 + max(map(lettering.width, label, (NAME, NOTE, NOTE))) for label in labels]
    cells, chains = _cells(flow, widths)
    middles = graphviz.stack(cells, [(*step, 1) for chain in chains for step in itertools.pairwise(chain)])
    left = min((middles[cell] - width / 2 for cell, (_, width) in cells.items()), default=0) - _MARGIN
    points = {cell: (middles[cell] - left, _MARGIN + row * (_HEIGHT + _GAP)) for cell, (row, _) in cells.items()}
    right = max((x + cells[cell][1] / 2 for cell, (x, _) in points.items()), default=0) + _MARGIN
    bottom = max((y for _, y in points.values()), default=0) + _HEIGHT + _MARGIN
    size = f'width="{right:.0f}" height="{bottom:.0f}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="petri" {size} viewBox="0 0 {right:.0f} {bottom:.0f}">',
            f"<title>{escape(_title(flow))}</title><style>{STYLE}</style>",
            f'<rect class="paper" {size}/>',
            *(_arrow([points[cell] for cell in chain]) for chain in chains),
            *(_box(block, labels[n], widths[n], *points[n]) for n, block in enumerate(flow.blocks)),
            "</svg>\n",
        ]
    )


def _lanes(blocks: Sequence[Block]) -> Iterator[str]:
    last = {each: block for block in blocks for each in block.inputs}
    lanes: list[Block | None] = []
    for block in blocks:
        ends = {index: last[each] is block for index, each in enumerate(lanes) if each in block.inputs and each}
        free = [index for index, is_last in ends.items() if is_last] or [[*lanes, None].index(None)]
        lanes += [None] * ((own := free[0]) == len(lanes))
        left, right = min([own, *ends]), max([own, *ends])
        cells = []
        for index, each in enumerate(lanes):
            if index == own:
                sign = "○" if not block.inputs else "●" if block in last else "■"
            elif index in ends:
                sign = _JUNCTIONS[ends[index]][(index > left) + (index == right)]
            else:
                sign = "│" if each else "─" if left < index < right else " "
            cells.append(sign + ("─" if left <= index < right else " "))
        yield "".join(cells).rstrip()
        lanes = [None if ends.get(index) else each for index, each in enumerate(lanes)]
        lanes[own] = block if block in last else None


def _cells(flow: Flow, widths: Sequence[float]) -> tuple[dict[int, tuple[int, float]], list[list[int]]]:
    """The row and width of each block and of each place where an arrow passes a row, and the cells of each arrow."""
    rows: dict[Block, int] = {}
    for block in flow.blocks:
        rows[block] = 1 + max((rows[each] for each in block.inputs), default=-1)
    cells, chains = dict(enumerate(zip(rows.values(), widths, strict=True))), []
    for source, target in _edges(flow):
        passed = dict(enumerate(((row, 6.0) for row in range(cells[source][0] + 1, cells[target][0])), len(cells)))
        cells |= passed
        chains.append([source, *passed, target])
        if len(cells) + len(chains) > SPANS:
            raise InvalidInput("This is too large to lay out. Write DOT instead.")
    return cells, chains


def _arrow(points: Sequence[tuple[float, float]]) -> str:
    path = f"M{points[0][0]:.1f},{points[0][1] + _HEIGHT:.1f}"
    for (before, _), (x, y) in itertools.pairwise(points):
        path += f" V{y - _GAP:.1f} C{before:.1f},{y - _GAP / 2:.1f} {x:.1f},{y - _GAP * 0.7:.1f} {x:.1f},{y - 6:.1f}"
    head = f"M{points[-1][0]:.1f},{points[-1][1]:.1f} l-4,-7 h8 z"
    return f'<g class="arc"><path class="line" d="{path}"/><path class="head" d="{head}"/></g>'


def _box(block: Block, label: Sequence[str], width: float, x: float, y: float) -> str:
    top = y + _HEIGHT / 2 + 4 - 7.5 * (len(label) - 1)
    lines = [
        f'<text class="{"note" if index else "name"}" x="{x:.1f}" y="{top + 15 * index:.1f}">{escape(line)}</text>'
        for index, line in enumerate(label)
    ]
    frame = f'<rect class="rim" x="{x - width / 2:.1f}" y="{y:.1f}" width="{width:.1f}" height="{_HEIGHT}" rx="8"/>'
    return f'<g class="place"><title>{escape(f"{block.name} at {block.site}")}</title>{frame}{"".join(lines)}</g>'


def _edges(flow: Flow) -> list[tuple[int, int]]:
    numbers = {block: number for number, block in enumerate(flow.blocks)}
    return [(numbers[each], numbers[block]) for block in flow.blocks for each in dict.fromkeys(block.inputs)]


def _title(flow: Flow) -> str:
    return visible(": ".join(filter(None, [flow.name, " ".join(flow.description.split())]))[:500])


def _label(block: Block) -> list[str]:
    return [line for line in (visible(block.name), visible(block.kind), _detail(block)) if line]


def _inputs(block: Block) -> str:
    return visible(f"← {', '.join(each.name for each in block.inputs)}") if block.inputs else ""


def _detail(block: Block) -> str:
    """A block's arguments, or a statement's first line."""
    if (args := block.fields.get("args")) is None:
        said = block.site.text
    else:
        said = " ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in args.items())
    return visible(said if len(said) <= _DETAIL else f"{said[: _DETAIL - 1]}…")
