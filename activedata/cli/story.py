"""One datum's story: where it is in every system, and how it got there."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import click

from activedata import Client, Event, Item, Members, Token
from activedata.cli import phrases, records
from activedata.cli.deadlines import Deadlines
from activedata.cli.layout import alert, bold, dim, listed, pad, paragraph, width
from activedata.cli.output import safe
from activedata.net.model import TERMINATED
from activedata.net.times import spell

_ITEMS, _EVENTS, _EDGES = 20, 40, 8
_COLOURS = "cyan", "magenta", "blue", "yellow"
_LABEL, _MOVE = 15, 22
_FACT, _PAST_FACT = 80 - _LABEL, 44

VersionRef = tuple[str, str, int]


@attrs.frozen
class Standing:
    """An item, with what the store knows around it."""

    item: Item
    enabled: list[str]
    members: Members
    sources: list[VersionRef]


class Story:
    """The life cycle of one item version. Unless `whole`, long lists are cut short, and the page says so."""

    def __init__(self, ad: Client, model: str, id: str, version: int | None = None, *, whole: bool = False) -> None:
        self._ad, self._whole = ad, whole
        self._subject = ad.item(model, id, version=version)
        version = self._subject.version
        self._newest = ad.item(model, id).version if self._subject.superseded else version
        self._cycle = ad.lifecycle(model, id, version=version)
        self._events = ad.history(model, id, version=version)
        self._deadlines = Deadlines(ad)
        self._numbers = {_ref(item): number for number, item in enumerate(self._cycle.items, 1)}

    def record(self) -> records.Record:
        return {
            **records.ref(_ref(self._subject)),
            "newest_version": self._newest,
            "marking": self._cycle.marking,
            "items": [
                {
                    **records.item(each.item, self._deadlines),
                    "enabled": each.enabled,
                    "members": attrs.asdict(each.members),
                    "derived_from": records.refs(each.sources),
                }
                for each in map(self._standing, self._cycle.items)
            ],
            "events": [records.event(event) for event in self._events],
        }

    def print(self) -> None:
        self._print_title()
        click.echo(f"\n{bold('Where it is')}")
        items = self._cycle.items
        if not self._whole:  # the item asked for and the live ones matter most
            items = tuple(sorted(items, key=lambda i: (_ref(i) != _ref(self._subject), not i.live))[:_ITEMS])
        for item in sorted(items, key=lambda item: self._numbers[_ref(item)]):
            click.echo()
            self._print_item(self._standing(item))
        if len(items) < len(self._cycle.items):
            click.echo("\n  " + _left_out(len(self._cycle.items) - len(items), "more item"))
        click.echo(f"\n{bold('How it got there')}")
        self._print_history()

    def _standing(self, item: Item) -> Standing:
        ad, (model, id, version) = self._ad, _ref(item)
        enabled = ad.enabled(model, id) if item.live else []
        return Standing(item, enabled, ad.members(model, id, version=version), ad.sources(model, id, version=version))

    def _print_title(self) -> None:
        subject, newest = self._subject, self._newest
        click.echo(bold(f"{subject.model} {safe(subject.id)}"))
        if subject.superseded:
            click.echo(alert(f"This is version {subject.version}, which is superseded. The newest is {newest}."))
        elif newest > 1:
            earlier = "1" if newest == 2 else f"1 to {newest - 1}"
            click.echo(f"This is version {newest}. For earlier content, see --version {earlier}.")

    def _print_item(self, standing: Standing) -> None:
        item, members = standing.item, standing.members
        click.echo(f"  {self._badge(_ref(item))}{bold(phrases.item(_ref(item)))}")
        if item.superseded:
            self._field("on", [dim("no place: a newer version has superseded it")])
        alike: defaultdict[object, list[Token]] = defaultdict(list)
        for token in item.tokens:
            alike[token.place, token.tags, self._deadlines.passed(token)].append(token)
        uniform = all(token.tags == item.tags for token in item.tokens)
        for index, tokens in enumerate(alike.values()):
            words = list(self._whereabouts(tokens, numbered=len(item.tokens) > 1, tagged=not uniform))
            self._field("" if index else "on", words)
        if uniform:
            self._field("tags", listed(map(safe, sorted(item.tags))))
        longest = None if self._whole else _FACT
        self._field("facts", [phrases.fact(*pair, longest) for pair in item.facts.items()], gap="  ")
        if members.total:
            counts = [f"{number:,} on {place}" for place, number in sorted(members.marking.items())]
            self._field("members", listed([f"{members.total:,} in all", *counts]))
        for label, edges in (("part of", item.part_of), ("sources", standing.sources)):
            shown = edges if self._whole else edges[:_EDGES]
            for index, edge in enumerate(shown):
                self._field("" if index else label, [phrases.item(edge)])
            if len(shown) < len(edges):
                self._field("", [_left_out(len(edges) - len(shown), "more item")])
        if item.live:
            self._field("enabled", listed(standing.enabled) or [dim("nothing")])

    def _whereabouts(self, tokens: Sequence[Token], numbered: bool, tagged: bool) -> Iterator[str]:
        first, late = max(tokens, key=self._deadlines.stay), self._deadlines.passed(tokens[0])
        colour = "red" if late else None if first.place == TERMINATED else "green"
        yield click.style(phrases.places(tokens), fg=colour, bold=True)
        stays = {phrases.age(self._deadlines.stay(token)) for token in tokens}
        yield f"for {'up to ' * (len(stays) > 1)}{phrases.age(self._deadlines.stay(first))}"
        if numbered:
            numbers = ", ".join(str(token.replica) for token in tokens)
            yield from map(dim, f"(replica{'s' * (len(tokens) > 1)} {numbers})".split())
        if tagged and first.tags:
            yield "tagged"
            yield from listed(map(safe, sorted(first.tags)))
        if late:
            yield alert("OVERDUE")
        if (limit := self._deadlines.limit(first)) is not None:
            yield dim(f"(deadline {spell(limit)})")

    def _field(self, label: str, words: Sequence[str], gap: str = " ") -> None:
        if words:
            paragraph(pad(f"      {dim(label)}", _LABEL), words, gap=gap)

    def _badge(self, ref: VersionRef) -> str:
        """The number that ties an item to its events. A life cycle of one needs none."""
        if len(self._numbers) == 1:
            return ""
        number = self._numbers.get(ref, 0)
        badge = click.style(f"[{number or '?'}]", fg=_COLOURS[(number - 1) % len(_COLOURS)])
        return pad(badge, len(f"[{len(self._numbers)}]")) + " "

    def _print_history(self) -> None:
        told = list(zip(self._events, _news(self._events, None if self._whole else _PAST_FACT), strict=True))
        if not told:
            click.echo("\n  " + dim("Its events have been pruned."))
            return
        if not self._whole and len(told) > _EVENTS:
            click.echo("\n  " + _left_out(len(told) - _EVENTS, "earlier event"))
            told = told[-_EVENTS:]
        kinds = max(len(event.transition) for event, _ in told)
        moves = min(max(width(self._move(event)) for event, _ in told), _MOVE)
        seqs = len(f"#{told[-1][0].seq}")
        for day, group in itertools.groupby(told, key=lambda pair: pair[0].at.astimezone().strftime("%a %Y-%m-%d %Z")):
            click.echo(f"\n  {dim(day)}")
            for event, news in group:
                when = dim(f"{event.at.astimezone():%H:%M:%S} {f'#{event.seq}':>{seqs}}")
                lead = f"  {when} {self._badge(_ref(event))}{pad(phrases.kind(event), kinds)}  "
                cause = "" if event.cause is None else f" after #{event.cause}"
                words = [pad(self._move(event), moves), dim(f"by {safe(event.publisher)}{cause}")]
                indent = len("  00:00:00 ") + seqs + 5
                paragraph(lead, filter(None, words), indent=indent, gap="  ")
                if news:
                    paragraph(" " * indent, news, gap="  ")
                if event.note:
                    paragraph(" " * indent, phrases.remark(event).split(" "))

    def _move(self, event: Event) -> str:
        relation = phrases.relation(event)
        if event.linked in self._numbers and len(self._numbers) > 1:
            relation = f"{relation.partition(' ')[0]} {self._badge(event.linked).rstrip()}"
        return f"{phrases.movement(event)} {relation}".strip()


def _news(events: Sequence[Event], longest: int | None) -> Iterator[list[str]]:
    """What each event changed, besides the marking."""
    facts: dict[VersionRef, dict[str, Any]] = {}
    for event in events:
        words = []
        if _ref(event) not in facts and event.version > 1:
            words.append(f"version {event.version}")
        if event.produced and not event.transition.endswith(".overdue"):
            had = {token.replica: token.tags for token in event.consumed}
            inherited = event.consumed[0].tags if event.consumed else frozenset()
            pairs = [(had.get(token.replica, inherited), token.tags) for token in event.produced]
            words += [f"+{safe(tag)}" for tag in sorted({tag for old, new in pairs for tag in new - old})]
            words += [f"-{safe(tag)}" for tag in sorted({tag for old, new in pairs for tag in old - new})]
        known, facts[_ref(event)] = facts.get(_ref(event), {}), event.facts
        words += [phrases.fact(name, new, longest) for name, new in event.facts.items() if known.get(name) != new]
        words += [f"(no longer has the fact {safe(name)})" for name in known if name not in event.facts]
        for label, edges in (
            ("part of", event.part_of),
            ("derived from", event.derived_from),
            ("produced", event.produces),
        ):
            if edges:
                words.append(f"{label} {phrases.item(edges[0]) if len(edges) == 1 else f'{len(edges):,} items'}")
        yield words


def _left_out(number: int, noun: str) -> str:
    return dim(f"... {phrases.count(number, noun)}, which --all shows")


def _ref(each: Item | Event) -> VersionRef:
    return each.model, each.id, each.version
