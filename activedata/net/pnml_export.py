"""Models as PNML: one place/transition net that any tool reads, with the models themselves as tool-specific data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from activedata.net import notation
from activedata.net.catalog import Catalog, named_by
from activedata.net.model import ALARM, ANY_PLACE, CREATED, Model, Transition
from activedata.net.plain import PlainNet, PlainPlace, PlainTransition, Weights
from activedata.net.pnml import TOOL

FORMAT = "1"
_GRAMMAR = "http://www.pnml.org/version-2009/grammar"
_SPACING = 140


def write(models: Sequence[Model]) -> bytes:
    """A PNML document, from which `pnml_import.read_models` gives equal models. Raises `InvalidModel`."""
    net = flatten(models)
    root = Element("pnml", xmlns=f"{_GRAMMAR}/pnml")
    holder = SubElement(root, "net", id="net", type=f"{_GRAMMAR}/ptnet")
    _label(holder, "name", net.name)
    own = SubElement(holder, "toolspecific", tool=TOOL, version=FORMAT)
    for model in models:
        SubElement(own, "model", name=model.name).text = notation.to_json(model)
    page = SubElement(holder, "page", id="page")  # one only, since pm4py reads no more
    spots = _Spots()
    for place in net.places:
        element = _node(page, "place", place.id, place.name, spots.next(place.name, 0))
        if place.tokens:
            _label(element, "initialMarking", str(place.tokens))
    for transition in net.transitions:
        _node(page, "transition", transition.id, transition.name, spots.next(transition.name, 1))
    for number, (source, target, weight, inhibits) in enumerate(_arcs(net), 1):
        arc = SubElement(page, "arc", id=f"a{number}", source=source, target=target)
        if weight > 1:
            _label(arc, "inscription", str(weight))
        if inhibits:  # the standard's plain nets have none, so say it as TAPAAL does, and as ProM and pm4py do
            arc.set("type", "inhibitor")
            _label(arc, "arctype", "inhibitor")
    indent(root)
    document: bytes = tostring(root, encoding="UTF-8", xml_declaration=True)
    return document + b"\n"


def flatten(models: Sequence[Model]) -> PlainNet:
    """The nearest plain net, in which the items of a model share its places. Raises `InvalidModel`."""
    catalog = Catalog(models)
    named = {name.partition(".")[0] for model in models for each in model.transitions for name in named_by(each)}
    drawn = [*models, *([catalog.net(ALARM.name).model] if ALARM.name in named and ALARM not in models else [])]
    first = _marked_at_first(models)
    names = [f"{model.name}.{place}" for model in drawn for place in model.places]
    index = {name: number for number, name in enumerate(names)}
    starting = {f"{model}.{CREATED}" for model in first}
    places = tuple(PlainPlace(_id("p", n, name), name, int(name in starting)) for n, name in enumerate(names))
    transitions: list[PlainTransition] = []
    for model in models:
        for transition in model.transitions:
            for name, *arcs in _variants(model, transition):
                inputs, outputs, unless = (tuple((index[place], n) for place, n in each.items()) for each in arcs)
                transitions.append(PlainTransition(_id("t", len(transitions), name), name, inputs, outputs, (), unless))
    return PlainNet(" + ".join(model.name for model in models), places, tuple(transitions))


def _marked_at_first(models: Sequence[Model]) -> list[str]:
    """The models that get a token: those that no other starts, and the first of any ring of the rest."""
    starts = {model.name: {each.starts for each in model.transitions if each.starts} for model in models}
    started = {target for name, targets in starts.items() for target in targets - {name}}
    found: list[str] = []
    covered: set[str] = set()
    for name in sorted(starts, key=started.__contains__):
        if name not in covered:
            found.append(name)
            frontier = {name}
            while frontier:
                covered |= frontier
                frontier = {target for each in frontier for target in starts.get(each, ())} - covered
    return found


def _variants(model: Model, transition: Transition) -> Iterator[tuple[str, Counter[str], Counter[str], dict[str, int]]]:
    """A plain transition for each alternative: its name, inputs, outputs and inhibitors. A read arc is a loop."""
    choices = model.places[:-1] if transition.alternatives == (ANY_PLACE,) else transition.alternatives
    for choice in choices or (None,):
        arcs = ((choice, 1),) if choice else transition.inputs
        made = arcs if transition.starts and not transition.outputs else transition.outputs
        inputs, outputs = (Counter({f"{model.name}.{place}": n for place, n in each}) for each in (arcs, made))
        taken = inputs.copy()
        if transition.starts:
            outputs[f"{transition.starts}.{CREATED}"] += 1
        for place, need in transition.requires:
            name = place if "." in place else f"{model.name}.{place}"
            loop = Counter({name: need if "." in place else max(need - taken[name], 0)})
            inputs, outputs = inputs + loop, outputs + loop
        unless: dict[str, int] = {}
        for place, bar in transition.unless:
            name, bar = (place, bar + taken[place]) if "." in place else (f"{model.name}.{place}", bar)
            unless[name] = min(unless.get(name, bar), bar)
        yield f"{model.name}.{transition.name}{f' from {choice}' if choice else ''}", inputs, outputs, unless


def _arcs(net: PlainNet) -> Iterator[tuple[str, str, int, bool]]:
    def ends(weights: Weights) -> Iterator[tuple[str, int]]:
        return ((net.places[place].id, weight) for place, weight in weights)

    for each in net.transitions:
        yield from ((place, each.id, weight, False) for place, weight in ends(each.inputs))
        yield from ((each.id, place, weight, False) for place, weight in ends(each.outputs))
        yield from ((place, each.id, weight, True) for place, weight in ends(each.unless))


def _id(kind: str, number: int, name: str) -> str:
    """Unique, and valid in every tool. It holds the name, because some tools show only ids."""
    return f"{kind}{number}_{re.sub('[^A-Za-z0-9]', '_', name)}"


class _Spots:
    """Positions for editors that need some: for each model, a row of places above a row of transitions."""

    def __init__(self) -> None:
        self._bands: dict[str, int] = {}
        self._used: Counter[int] = Counter()

    def next(self, name: str, row: int) -> tuple[int, int]:
        row += 2 * self._bands.setdefault(name.partition(".")[0], len(self._bands))
        self._used[row] += 1
        return self._used[row] * _SPACING, (row + 1) * _SPACING


def _node(page: Element, tag: str, id: str, name: str, spot: tuple[int, int]) -> Element:
    element = SubElement(page, tag, id=id)
    _label(element, "name", name)
    SubElement(SubElement(element, "graphics"), "position", x=str(spot[0]), y=str(spot[1]))
    return element


def _label(element: Element, name: str, text: str) -> None:
    SubElement(SubElement(element, name), "text").text = text
