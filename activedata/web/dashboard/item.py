"""An item's page, which is made of sections that any module may add."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import attrs

from activedata import Item, LifeCycle
from activedata.web.dashboard import nets
from activedata.web.dashboard.site import page
from activedata.web.dashboard.visit import Context, Visit, first

_CYCLE = 1_000
_ITEMS, _EDGES, _VERSIONS, _TOKENS = 30, 20, 10, 20


@attrs.frozen
class Subject:
    """The version that a page is about."""

    item: Item
    cycle: LifeCycle
    """Of a vast one, only a part: see its `size`."""
    newest: int
    """The number of the item's newest version."""


class Section(NamedTuple):
    order: int
    template: str
    view: Callable[[Visit, Subject], Context | None]


View = TypeVar("View", bound=Callable[[Visit, Subject], Context | None])
_sections: list[Section] = []


def section(template: str, order: int) -> Callable[[View], View]:
    """Adds a part to the page. The function gives what the template knows as `it`, or None to be left out."""

    def register(view: View) -> View:
        _sections.append(Section(order, template, view))
        _sections.sort(key=lambda each: each.order)
        return view

    return register


def named(visit: Visit) -> Item:
    """The version that the address is about."""
    if (seq := visit.number("seq")) is not None:
        event = visit.ad.event(seq)
        return visit.ad.item(event.model, event.id, version=event.version or None)
    return visit.ad.item(visit.required("model"), visit.required("id"), version=visit.number("version"))


@page("item", "item.html")
def item_page(visit: Visit) -> Context:
    ad, item = visit.ad, named(visit)
    newest = ad.item(item.model, item.id).version if item.superseded else item.version
    subject = Subject(item, ad.lifecycle(item.model, item.id, version=item.version, limit=_CYCLE), newest)
    parts = [(each.template, each.view(visit, subject)) for each in _sections]
    return {"item": item, "newest": newest, "sections": [part for part in parts if part[1] is not None]}


@section("item/systems.html", 20)
def systems(visit: Visit, subject: Subject) -> Context:
    """The item itself and the live ones matter most, and then the newest."""
    items = subject.cycle.items
    chosen = sorted(items, key=lambda each: (each.ref != subject.item.ref, not each.live, -each.seq))[:_ITEMS]
    return {"rows": sorted(chosen, key=lambda each: each.seq), "total": subject.cycle.size}


@section("item/net.html", 40)
def net(visit: Visit, subject: Subject) -> Context | None:
    cycle, own = subject.cycle, subject.item.model
    if own not in visit.pulse.models:
        return None
    late = Counter(f"{token.model}.{token.place}" for token in cycle.tokens if token.overdue)
    present = [
        name for name in dict.fromkeys([own, *(each.model for each in cycle.items)]) if name in visit.pulse.models
    ]
    return {"net": nets.selection(visit, among=present, tokens=cycle.marking, overdue=late), "cycle": cycle}


@section("item/details.html", 30)
def details(visit: Visit, subject: Subject) -> Context:
    ad, item = visit.ad, subject.item
    top = min(subject.newest, item.version + _VERSIONS // 2)
    numbers = dict.fromkeys([subject.newest, *range(top, max(0, top - _VERSIONS), -1)])
    versions = ad.items([(item.model, item.id, number) for number in numbers]) if subject.newest > 1 else []
    return {
        "tokens": first(item.tokens, _TOKENS),
        "enabled": ad.enabled(item.model, item.id) if item.live else [],
        "part_of": first(item.part_of, _EDGES),
        "sources": first(ad.sources(item.model, item.id, version=item.version, limit=_EDGES + 1), _EDGES),
        "versions": [each for each in versions if each is not None],
    }
