"""Provenance as a W3C PROV document. A process is an activity, a job is a plan, and every other item is an entity."""

from __future__ import annotations

import json
import urllib.parse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from activedata import Client, InvalidInput
from activedata.adapters.provenance.extract import Extract
from activedata.adapters.provenance.model import JOB
from activedata.adapters.provenance.revision import Ref
from activedata.errors import how_to_install

if TYPE_CHECKING:
    from prov.model import ProvDocument

_NAMESPACES = {
    "item": "urn:activedata:item:",
    "ad": "urn:activedata:term:",
    "fact": "urn:activedata:fact:",
    "dcterms": "http://purl.org/dc/terms/",
}


def document(ad: Client, item: tuple[str, str] | Ref | None = None) -> ProvDocument:
    """All provenance, or one item's lineage. Its `serialize()` gives PROV-JSON. It needs the extra `prov`."""
    try:
        from prov.model import ProvDocument
    except ImportError:
        raise InvalidInput(f"Writing PROV needs prov. {how_to_install('prov')}") from None
    graph, made = Extract(ad, item), ProvDocument()
    for prefix, uri in _NAMESPACES.items():
        made.add_namespace(prefix, uri)
    for ref in graph.items:
        attributes = list(_attributes(graph, made, ref))
        if graph.is_process(ref):
            began, moved = graph.span(ref) or (None, None)
            made.activity(_name(ref), began, moved if graph.ending(ref) else None, attributes)
        else:
            made.entity(_name(ref), attributes)
    for ref in graph.items:
        _relate(graph, made, ref)
    return made


def _relate(graph: Extract, made: ProvDocument, ref: Ref) -> None:
    name, is_process = _name(ref), graph.is_process(ref)
    for other in graph.near(ref, "source", "producer", "original"):
        if is_process:
            (made.wasInformedBy if graph.is_process(other) else made.used)(name, _name(other))
        elif graph.is_process(other):
            made.wasGeneratedBy(name, _name(other))
            if other in graph.near(ref, "original"):  # a transfer stands between a copy and its original
                for original in graph.near(other, "original"):
                    _copied(graph, made, ref, original, _name(other))
        elif other in graph.near(ref, "original"):
            _copied(graph, made, ref, other, None)
        else:
            made.wasDerivedFrom(name, _name(other))
    for other in graph.near(ref, "same"):
        if not (is_process or graph.is_process(other)) and ref < other:
            made.alternateOf(name, _name(other))
        elif graph.is_process(other):
            made.wasInfluencedBy(name, _name(other))
    for other in graph.near(ref, "container"):
        if is_process and other[0] == JOB.name:
            made.wasAssociatedWith(name, plan=_name(other))
        elif not (is_process or graph.is_process(other)):
            made.hadMember(_name(other), name)


def _copied(graph: Extract, made: ProvDocument, copy: Ref, original: Ref, activity: str | None) -> None:
    if not graph.is_process(original):
        kind = {"prov:type": made.valid_qualified_name("ad:Copy")}
        made.wasDerivedFrom(_name(copy), _name(original), activity, other_attributes=kind)


def _attributes(graph: Extract, made: ProvDocument, ref: Ref) -> Iterator[tuple[str, Any]]:
    kinds = [f"ad:{_escaped(ref[0])}"]
    if not graph.is_process(ref):
        kinds += ["prov:Plan"] if ref[0] == JOB.name else ["prov:Collection"] * bool(graph.near(ref, "part"))
    yield from (("prov:type", made.valid_qualified_name(kind)) for kind in kinds)
    yield from (("prov:label", ref[1]), ("ad:version", ref[2]))
    for other in graph.near(ref, "container"):  # PROV has no word for an activity within another
        if graph.is_process(ref) or graph.is_process(other):
            yield "dcterms:isPartOf", made.valid_qualified_name(_name(other))
    if item := graph.items[ref]:
        yield from (("ad:place", place) for place in sorted(set(item.places)))
        yield from (("ad:tag", tag) for tag in sorted(item.tags))
        for name, value in item.facts.items():
            plain = isinstance(value, str | int | float)
            yield f"fact:{_escaped(name)}", value if plain else json.dumps(value, ensure_ascii=False, default=str)


def _name(ref: Ref) -> str:
    return f"item:{_escaped(ref[0])}/{_escaped(ref[1])}/{ref[2]}"


def _escaped(text: str) -> str:
    return urllib.parse.quote(text, safe="")
