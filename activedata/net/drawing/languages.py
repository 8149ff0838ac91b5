"""Models as DOT and as Mermaid, which other programs lay out.

Nodes go by number and names appear only in labels, so a name can never be taken for a keyword.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from activedata.net.drawing import lettering
from activedata.net.drawing.depiction import check_models, figure
from activedata.net.drawing.figure import Arc, Count, Counts, Drawable, Figure, Kind, Node, Shape
from activedata.net.drawing.style import COLOURS

_COLOUR = {name: light for name, (light, _) in COLOURS.items()}
_NOTE_WIDTH, _LINE_LENGTH, _TOOLTIP_LENGTH = 260, 200, 1_000
_MERMAID_SYNTAX = re.compile(r"[^\w ,●×…]|_|^ |(?<=direction) ")
_MERMAID_PAIRS = re.compile(r"(?<=\$)(?=\$)|(?<=:)(?=fa-)|(?<=ﬂ)(?=°)|(?<=¶)(?=ß)")
_MERMAID_CLASSES = {
    "place": "fill:{paper},stroke:{ink},color:{ink}",
    "marked": "fill:{marked-fill},stroke:{marked},stroke-width:2px,color:{ink}",
    "overdue": "fill:{overdue-fill},stroke:{overdue},stroke-width:5px,color:{ink}",
    "transition": "fill:{ink},stroke:{arc},color:{paper}",
    "permission": "fill:{permission},stroke:{arc},color:{paper}",
    "automatic": "fill:{automatic},stroke:{arc},color:{paper}",
    "standin": "fill:{box},stroke:{muted},stroke-dasharray:3,color:{muted}",
    "caption": "fill:none,stroke:none",
}


def dot(
    models: Sequence[Drawable], *, tokens: Counts = None, overdue: Counts = None, caption: Sequence[str] = ()
) -> str:
    """The models in Graphviz's language. The arguments are those of `svg`."""
    shown = figure(check_models(models))
    lines = [
        "digraph {",
        '  graph [rankdir=LR, newrank=true, fontname="Helvetica", fontsize=13, labeljust=l];',
        f'  node [fontname="Helvetica", fontsize=11, style=filled, fillcolor=white, color="{_COLOUR["ink"]}"];',
        f'  edge [fontname="Helvetica", fontsize=10, arrowsize=0.7, color="{_COLOUR["arc"]}"];',
    ]
    for cluster, (model, nodes) in enumerate(_boxes(shown).items()):
        look = f'style="rounded,filled", fillcolor="{_COLOUR["box"]}", color="{_COLOUR["border"]}"'
        lines += [f"  subgraph cluster_{cluster} {{", f"    graph [label={dot_text(model)}, {look}];"]
        lines += [f"    n{n} [{', '.join(_dot_node(node, Count.of(node, tokens, overdue)))}];" for n, node in nodes]
        lines.append("  }")
    lines += [f"  n{arc.source} -> n{arc.target} [{', '.join(_dot_arc(arc))}];" for arc in shown.arcs]
    if said := [dot_text(line[:_LINE_LENGTH])[:-1] + '\\l"' for line in lettering.lines(caption)]:
        lines.append(f"  label={' + '.join(said)};")
    return "\n".join([*lines, "}\n"])


def mermaid(
    models: Sequence[Drawable], *, tokens: Counts = None, overdue: Counts = None, caption: Sequence[str] = ()
) -> str:
    """The models as a Mermaid flowchart. The arguments are those of `svg`."""
    shown = figure(check_models(models))
    lines = ["flowchart LR"]
    for box, (model, nodes) in enumerate(_boxes(shown).items()):
        lines.append(f"  subgraph m{box}[{mermaid_text([model])}]")
        for number, node in nodes:
            count = Count.of(node, tokens, overdue)
            label = mermaid_text(_label(node, count))
            outline = f"[{label}]" if node.shape is Shape.TRANSITION else f"(({label}))"
            lines.append(f"    n{number}{outline}:::{_look(node, count)}")
        lines += ["  end", f"  style m{box} fill:{_COLOUR['box']},stroke:{_COLOUR['border']},color:{_COLOUR['ink']}"]
    for arc in shown.arcs:
        label = f"|{mermaid_text([arc.label])}|" if arc.label else ""
        lines.append(f"  n{arc.source} {_mermaid_line(arc)}{label} n{arc.target}")
    if linked := [str(number) for number, arc in enumerate(shown.arcs) if arc.linked]:
        lines.append(f"  linkStyle {','.join(linked)} stroke:{_COLOUR['linked']}")
    if said := [line[:_LINE_LENGTH] for line in lettering.lines(caption)]:
        lines.append(f"  said[{mermaid_text(said)}]:::caption")
    lines += [f"  classDef {name} {look.format_map(_COLOUR)}" for name, look in _MERMAID_CLASSES.items()]
    return "\n".join(lines) + "\n"


def _boxes(shown: Figure) -> dict[str, list[tuple[int, Node]]]:
    boxes = defaultdict(list)
    for number, node in enumerate(shown.nodes):
        boxes[node.model].append((number, node))
    return boxes


def _look(node: Node, count: Count) -> str:
    if node.shape is Shape.PLACE:
        return "overdue" if count.overdue else "marked" if count.tokens else "place"
    if node.shape is Shape.TRANSITION:
        return "permission" if node.permission else "automatic" if node.automatic else "transition"
    return "standin"


def _label(node: Node, count: Count) -> list[str]:
    notes = [lettering.cut(note, lettering.NOTE, _NOTE_WIDTH) for note in node.notes[:8]]
    lines = [node.name, count.sign, "permission" * node.permission, "automatic" * node.automatic, *notes]
    return [line for line in [*lines, f"{lettering.brief(count.overdue)} overdue" * bool(count.overdue)] if line]


def _dot_node(node: Node, count: Count) -> Iterator[str]:
    look = _look(node, count)
    yield "label=" + dot_text("\n".join(_label(node, count)))
    if node.shape is Shape.TRANSITION:
        yield f'shape=box, height=0.3, fontcolor=white, fillcolor="{_COLOUR.get(look, _COLOUR["ink"])}", penwidth=0'
    else:
        yield "shape=circle, margin=0.02"
    if look in ("marked", "overdue"):
        yield f'color="{_COLOUR[look]}", fillcolor="{_COLOUR[f"{look}-fill"]}", penwidth={4 if count.overdue else 2}'
    elif look == "standin":
        yield f'style=dashed, fontcolor="{_COLOUR["muted"]}"'
    yield f"tooltip={dot_text(count.title(node)[:_TOOLTIP_LENGTH])}"


def _dot_arc(arc: Arc) -> Iterator[str]:
    if arc.label:
        yield f"label={dot_text(arc.label)}"
    if arc.returned:
        yield "dir=both"
    if arc.kind in (Kind.READ, Kind.INHIBIT):
        yield f"arrowhead={'none' if arc.kind is Kind.READ else 'odot'}"
    if arc.kind is Kind.CHOICE:
        yield "style=dotted, penwidth=1.5"
    if arc.linked:
        yield f'style=dashed, penwidth=2, color="{_COLOUR["linked"]}", fontcolor="{_COLOUR["linked"]}"'
    yield f"tooltip={dot_text(arc.title)}"


def dot_text(text: str) -> str:
    """Graphviz reads both backslash escapes and HTML entities in a label."""
    for sign, written in (("\\", "\\\\"), ('"', '\\"'), ("&", "&amp;"), ("\n", "\\n")):
        text = text.replace(sign, written)
    return f'"{text}"'


def _mermaid_line(arc: Arc) -> str:
    if arc.kind is Kind.CHOICE:
        return "<" * arc.returned + "-.->"
    stroke = "=" if arc.linked else "-"
    return "<" * arc.returned + stroke * 2 + {Kind.READ: stroke, Kind.INHIBIT: "o"}.get(arc.kind, ">")


def mermaid_text(lines: Sequence[str]) -> str:
    """Mermaid reads a label as Markdown and as HTML, so punctuation is written as entity codes.

    So is the space in "direction TB", for which it would drop the whole line. A few pairs, such as the "$$" of
    mathematics, are read even then, and are kept apart by an invisible word joiner.
    """
    lines = [_MERMAID_PAIRS.sub("\u2060", line) for line in lines]
    return '"' + "<br>".join(_MERMAID_SYNTAX.sub(lambda sign: f"#{ord(sign[0])};", line) for line in lines) + '"'
