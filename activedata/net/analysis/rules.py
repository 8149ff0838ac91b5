"""Models as numbers: what each transition does to the counts of one item, and what it asks of the rest."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from activedata.net.catalog import Catalog, named_by
from activedata.net.copies import AGREE, DIFFER, FRESH, OUTDATED, UNKNOWABLE, Copies
from activedata.net.guard import guard
from activedata.net.model import ALARM, ANY_PLACE, TERMINATED, Arcs, Model, Transition
from activedata.net.plain import Weights

Marking = tuple[int, ...]
"""One item's tokens on each place of its model. `Created` is first, and `Terminated` last."""
Spot = tuple[str, int]
"""A model, and the index of one of its places."""

COMPARISONS = {
    AGREE: "the items linked to it agree",
    DIFFER: "the items linked to it differ",
    UNKNOWABLE: "an item linked to it ended unverified",
    OUTDATED: "an item linked to it has a newer version",
}


class Choice(NamedTuple):
    """One way to fire a transition. It has one for each of its alternatives."""

    needs: Weights
    """Inputs and read arcs."""
    inputs: Weights
    outputs: Weights


class Rule:
    """A transition. It is compared by identity."""

    def __init__(self, book: Rulebook, model: Model, transition: Transition) -> None:
        self.name, self.model, self.transition = f"{model.name}.{transition.name}", model.name, transition
        self._size = len(model.places)

        def own(arcs: Arcs) -> Weights:
            return tuple((model.places.index(place), weight) for place, weight in arcs if "." not in place)

        def others(arcs: Arcs) -> tuple[tuple[Spot, int], ...]:
            return tuple((book.spots[place], weight) for place, weight in arcs if "." in place)

        places = model.places[:-1] if transition.alternatives == (ANY_PLACE,) else transition.alternatives
        self.choices = []
        for inputs in [own(((place, 1),)) for place in places] or [own(transition.inputs)]:
            needs = Counter(dict(inputs)) | Counter(dict(own(transition.requires)))
            outputs = inputs if transition.starts and not transition.outputs else own(transition.outputs)
            self.choices.append(Choice(tuple(needs.items()), inputs, outputs))
        self.bars = own(transition.unless)
        self.requires, self.unless = others(transition.requires), others(transition.unless)
        rule = model.copies if transition.copies else None
        self.copies = 0 if rule is None else rule.count if isinstance(rule.count, int) else 1
        """The fewest that can be enough, if it counts copies."""
        self.bare_copies = _on_bare_copies(book, rule, transition) if rule else None
        """Whether that many bare items are."""
        self.copy_spots = book.copy_spots(model) if self.copies else ()
        self.looks_at = {spot for spot, _ in self.requires + self.unless}.union(self.copy_spots)
        self.open_conditions = _open_conditions(book, transition)
        """What it asks of tags, facts, members and direct links, each with whether a bare item meets it."""

    def allows(self, marking: Marking, choice: Choice) -> bool:
        """Whether the item's own tokens let it fire."""
        for place, need in choice.needs:
            if marking[place] < need:
                return False
        return all(marking[place] < bar for place, bar in self.bars)

    def fire(self, marking: Marking, choice: Choice) -> Marking:
        after = [0] * self._size if self.transition.changes else list(marking)
        if not self.transition.changes:
            for place, weight in choice.inputs:
                after[place] -= weight
        for place, weight in choice.outputs:
            after[place] += weight
        return (0,) * (self._size - 1) + (1,) if after[-1] or not any(after) else tuple(after)


class Rulebook:
    """Composed models. Raises `InvalidModel` if one names what is not among them."""

    def __init__(self, models: Sequence[Model]) -> None:
        self._catalog = Catalog(models)
        named = {name.partition(".")[0] for model in models for each in model.transitions for name in named_by(each)}
        self.models = {model.name: model for model in (*models, *([ALARM] if ALARM.name in named else []))}
        self.roots = roots(list(self.models.values()))
        every = self.models.values()
        self.spots = {f"{m.name}.{place}": (m.name, n) for m in every for n, place in enumerate(m.places)}
        self.names = {spot: name for name, spot in self.spots.items()}

        counting = [model.copies for model in every if model.copies and any(t.copies for t in model.transitions)]
        self.identity = {name for model in every for name in model.identity} if counting else set()
        self.distinct = {rule.distinct for rule in counting if rule.distinct}
        """With `identity`, the facts that the items of a sequence are given, so that they count as copies."""
        self.tagged = any(model.taggers for model in every)

        self.rules = {model.name: [Rule(self, model, each) for each in model.transitions] for model in every}
        self.by_name = {rule.name: rule for rules in self.rules.values() for rule in rules}
        self.automatic = {name: [r for r in rules if r.transition.automatic] for name, rules in self.rules.items()}
        self.ended = {self.by_name[name] for rule in self.by_name.values() if (name := rule.transition.ends)}
        """The rules that others name in `ends`."""

    def first(self, model: str) -> Marking:
        return (1,) + (0,) * (len(self.models[model].places) - 1)

    def copy_spots(self, model: Model) -> tuple[Spot, ...]:
        """Where another item must have a token to be a copy of this model's."""
        on = model.copies.on if model.copies else TERMINATED
        holders = [name for name in self.models if on != TERMINATED and self._catalog.net(name).could_copy(model)]
        return tuple(self.spots[f"{name}.{on}"] for name in holders)

    def around(self, models: Iterable[str]) -> list[str]:
        """These models, and all whose items they count or whose transitions end theirs."""
        found = list(dict.fromkeys(models))
        for model in found:  # the list grows as it is read
            more = {spot[0] for rule in self.rules[model] for spot in rule.looks_at}
            more |= {r.model for r in self.by_name.values() if (r.transition.ends or "").startswith(f"{model}.")}
            found += [name for name in self.models if name in more and name not in found]
        return found

    def spell(self, model: str, marking: Marking) -> str:
        counts = zip(self.models[model].places, marking, strict=True)
        return " + ".join(place + (f" ×{count}" if count > 1 else "") for place, count in counts if count)


def roots(models: Sequence[Model]) -> list[str]:
    """The models in which life cycles begin: those that no other starts, and all of a ring that none outside starts."""
    starts = {model.name: {each.starts for each in model.transitions if each.starts} for model in models}
    leads_to: dict[str, set[str]] = {}
    for name in starts:
        leads_to[name], frontier = set(), {name}
        while frontier:
            leads_to[name] |= frontier
            frontier = {target for each in frontier for target in starts.get(each, ())} - leads_to[name]
    return [name for name in starts if all(other in leads_to[name] for other in starts if name in leads_to[other])]


def _open_conditions(book: Rulebook, transition: Transition) -> tuple[tuple[str, bool | None], ...]:
    conditions: list[tuple[str, bool | None]] = []
    if transition.where is not None:
        conditions.append((f"the guard {transition.where} holds", _on_bare_item(book, transition.where)))
    conditions += [(f"{need} of its members are on {place}", False) for place, need in transition.members]
    conditions += [(f"all its members have reached {place}", False) for place in transition.reached]
    conditions += [(f"not all its members have reached {place}", True) for place in transition.unreached]
    return tuple(conditions)


def _on_bare_copies(book: Rulebook, rule: Copies, transition: Transition) -> bool | None:
    if isinstance(rule.count, str):  # a bare item lacks the fact, and then no number is enough
        return False
    barred = transition.copies == FRESH and rule.barred is not None and book.tagged
    return None if barred or not book.identity.isdisjoint((*book.distinct, rule.alias)) else True


def _on_bare_item(book: Rulebook, source: str) -> bool | None:
    """The guard's verdict on an item that was given no tags or facts, or None if it may have some all the same."""
    nodes = list(ast.walk(ast.parse(f"({source}\n)", mode="eval")))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    words = {getattr(node, "attr", None) or getattr(node, "value", None) for node in nodes}
    if "id" in names or ("tags" in names and book.tagged) or words & (book.identity | book.distinct):
        return None
    return guard(source).judge((), {}, "") is True
