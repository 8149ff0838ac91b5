"""The writing verbs, which a client and a batch share, and the checks that turn their arguments into commands."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from activedata import limits
from activedata.client.session import Session
from activedata.client.values import ItemRef, Token, as_item
from activedata.errors import InvalidInput, Refused, quote
from activedata.net.facts import pack
from activedata.net.model import RESERVED
from activedata.net.text import check_count, check_list, check_tags, check_text
from activedata.net.times import instant
from activedata.service.commands import ANNOTATE, CREATE, LINK, UNLINK, Command, check_ref, check_refs

Result = TypeVar("Result")
Facts = Mapping[str, Any]
Dealer = Callable[[Sequence[Token]], Iterable[Token | int]]
"""Given an item's tokens, returns those that are to move or be dropped."""


class Verbs(Generic[Result]):
    """Every verb takes these, by keyword:

    - `tags` and `remove_tags` change the tokens that it produces.
    - `facts` merge into the item's by name, and None removes one.
    - `derived_from` and `part_of` add edges to other items, each a `(model, id)` or `(model, id, version)`.
      `produces` names items that were derived from this one. On `publish` and `annotate`, `remove_derived_from`,
      `remove_produces` and `remove_part_of` take edges back.
    - `at` says when it happened, if not now.
    - `key` makes it apply once: a repeat returns the first result.
    - `if_version` makes it `Stale` unless the item is at that version.
    """

    _session: Session
    """Only a dealer needs it."""

    def create(
        self,
        model: str,
        id: str,
        *,
        exist_ok: bool = False,
        same_as: Iterable[ItemRef] | None = None,
        tags: Iterable[str] | None = None,
        remove_tags: Iterable[str] | None = None,
        facts: Facts | None = None,
        derived_from: Iterable[ItemRef] | None = None,
        produces: Iterable[ItemRef] | None = None,
        part_of: Iterable[ItemRef] | None = None,
        at: datetime | None = None,
        key: str | None = None,
        if_version: int | None = None,
    ) -> Result:
        """Begins an item, with one token on `Created`.

        Raises `AlreadyExists` if it is live, unless `exist_ok`, with which a live item is annotated instead.
        `same_as` links it to existing items in the same step. It is then a copy of each, except any that it `produces`.
        """
        try:
            command = build(
                model, CREATE, id, tags, remove_tags, facts, derived_from, part_of, at, key, if_version, produces
            )
            if same_as is not None:
                if exist_ok:
                    raise InvalidInput("same_as links a new item, so it does not go with exist_ok. Use link.")
                command = replace(command, ends=check_refs(same_as, "same_as", limits.SAME_AS))
        except Refused as error:
            return self._reject(error)
        return self._send(replace(command, replace=True) if exist_ok else command)

    def publish(
        self,
        transition: str,
        id: str,
        *,
        new_id: str | None = None,
        new_facts: Facts | None = None,
        overwrite: bool = False,
        replicas: Iterable[int] | None = None,
        dealer: Dealer | None = None,
        remove_part_of: Iterable[ItemRef] | None = None,
        remove_derived_from: Iterable[ItemRef] | None = None,
        remove_produces: Iterable[ItemRef] | None = None,
        tags: Iterable[str] | None = None,
        remove_tags: Iterable[str] | None = None,
        facts: Facts | None = None,
        derived_from: Iterable[ItemRef] | None = None,
        produces: Iterable[ItemRef] | None = None,
        part_of: Iterable[ItemRef] | None = None,
        at: datetime | None = None,
        key: str | None = None,
        if_version: int | None = None,
    ) -> Result:
        """Fires a transition, such as "storage.write". Raises `NotEnabled`, saying why, if it cannot fire.

        If it starts an item, `new_id` and `new_facts` are that item's, and `overwrite` says that a live one was
        replaced. `replicas` names the tokens that are to move or be dropped. Or a `dealer` chooses them, and the
        command is `Stale` if the tokens have changed since it saw them.
        """
        try:
            model, name = split(transition)
            command = build(
                model, name, id, tags, remove_tags, facts, derived_from, part_of, at, key, if_version, produces
            )
            if not (new_id is None and new_facts is None and replicas is None and dealer is None) or overwrite:
                command = self._refined(command, new_id, new_facts, overwrite, replicas, dealer)
            if not (remove_part_of is None and remove_derived_from is None and remove_produces is None):
                command = _taking_back(command, remove_part_of, remove_derived_from, remove_produces)
        except Refused as error:
            return self._reject(error)
        return self._send(command)

    def annotate(
        self,
        model: str,
        id: str,
        *,
        replicas: Iterable[int] | None = None,
        remove_part_of: Iterable[ItemRef] | None = None,
        remove_derived_from: Iterable[ItemRef] | None = None,
        remove_produces: Iterable[ItemRef] | None = None,
        tags: Iterable[str] | None = None,
        remove_tags: Iterable[str] | None = None,
        facts: Facts | None = None,
        derived_from: Iterable[ItemRef] | None = None,
        produces: Iterable[ItemRef] | None = None,
        part_of: Iterable[ItemRef] | None = None,
        at: datetime | None = None,
        key: str | None = None,
        if_version: int | None = None,
    ) -> Result:
        """Changes a live item's tags, facts or edges without firing. Tags go to all its tokens, or to `replicas`."""
        try:
            command = build(
                model, ANNOTATE, id, tags, remove_tags, facts, derived_from, part_of, at, key, if_version, produces
            )
            command = self._refined(command, None, None, False, replicas, None)
            if not (remove_part_of is None and remove_derived_from is None and remove_produces is None):
                command = _taking_back(command, remove_part_of, remove_derived_from, remove_produces)
        except Refused as error:
            return self._reject(error)
        return self._send(command)

    def link(self, a: ItemRef, b: ItemRef, **options: Any) -> Result:
        """Says that two existing items are the same datum, which joins their life cycles. Options apply to `a`."""
        return self._pair(LINK, a, b, **options)

    def unlink(self, a: ItemRef, b: ItemRef, **options: Any) -> Result:
        """Takes back a link that `link` or a firing made. Options apply to `a`."""
        return self._pair(UNLINK, a, b, **options)

    def _pair(self, name: str, a: ItemRef, b: ItemRef, **options: Any) -> Result:
        try:
            ends = check_ref(a, f"The first item to {name}"), check_ref(b, f"The second item to {name}")
            command = replace(build(ends[0][0], name, ends[0][1], **options), ends=ends)
        except Refused as error:
            return self._reject(error)
        return self._send(command)

    def _refined(
        self,
        command: Command,
        new_id: str | None,
        new_facts: Facts | None,
        overwrite: bool,
        replicas: Iterable[int] | None,
        dealer: Dealer | None,
    ) -> Command:
        if dealer is not None:
            if replicas is not None:
                raise InvalidInput("Give replicas or a dealer, not both.")
            seen = self._session.service.item((command.model, command.id, 0))
            chosen = check_list(dealer(as_item(seen).tokens), "What a dealer returns")
            replicas = [each.replica if isinstance(each, Token) else each for each in chosen]
            command = replace(command, if_tokens=seen.tokens)
        return replace(
            command,
            new_id=None if new_id is None else check_text(new_id, "new_id", limits.ID_LENGTH),
            new_facts=b"" if new_facts is None else pack(new_facts, "new_facts"),
            replace=bool(overwrite),
            replicas=() if replicas is None else check_replicas(replicas),
        )

    def _send(self, command: Command) -> Result:
        raise NotImplementedError

    def _reject(self, error: Refused) -> Result:
        """Deals with a command that could not be built."""
        raise error


class Draft(Verbs[Command]):
    """Builds a command without sending it."""

    def __init__(self, session: Session | None = None) -> None:
        if session is not None:
            self._session = session

    def _send(self, command: Command) -> Command:
        return command


def build(
    model: str,
    name: str,
    id: str,
    tags: Iterable[str] | None = None,
    remove_tags: Iterable[str] | None = None,
    facts: Facts | None = None,
    derived_from: Iterable[ItemRef] | None = None,
    part_of: Iterable[ItemRef] | None = None,
    at: datetime | None = None,
    key: str | None = None,
    if_version: int | None = None,
    produces: Iterable[ItemRef] | None = None,
) -> Command:
    """A command that shares nothing with the caller's arguments. Raises `InvalidInput`."""
    command = Command(
        model if type(model) is str and model.isidentifier() else check_text(model, "A model's name"),
        name,
        check_text(id, "An id", limits.ID_LENGTH),
        () if tags is None else check_tags(tags),
        b"" if facts is None else pack(facts),
        None if key is None else check_text(key, "A key", limits.ID_LENGTH),
        None,
        b"",
        () if remove_tags is None else check_tags(remove_tags, "remove_tags"),
        () if derived_from is None else check_refs(derived_from, "derived_from", limits.SOURCES),
        () if part_of is None else check_refs(part_of, "part_of", limits.PARENTS),
        (),
        None if at is None else instant(at, "at"),
        None if if_version is None else check_count(if_version, "if_version", 0),
    )
    return command if produces is None else replace(command, produces=check_refs(produces, "produces", limits.SOURCES))


def _taking_back(
    command: Command,
    parents: Iterable[ItemRef] | None,
    sources: Iterable[ItemRef] | None,
    products: Iterable[ItemRef] | None,
) -> Command:
    return replace(
        command,
        remove_part_of=() if parents is None else check_refs(parents, "remove_part_of", limits.PARENTS),
        remove_derived_from=() if sources is None else check_refs(sources, "remove_derived_from", limits.SOURCES),
        remove_produces=() if products is None else check_refs(products, "remove_produces", limits.SOURCES),
    )


def split(transition: str) -> tuple[str, str]:
    return _split(transition if type(transition) is str else check_text(transition, "A transition's name"))


@functools.lru_cache(maxsize=1_024)
def _split(transition: str) -> tuple[str, str]:
    model, _, name = check_text(transition, "A transition's name").partition(".")
    if not model or not name:
        raise InvalidInput(f'A transition is named with its model, as in "storage.write", not {quote(transition)}.')
    if name in RESERVED:
        how = "is logged by the service" if name in ("overdue", "refused") else f"is published by calling {name}"
        raise InvalidInput(f"{transition} {how}.")
    return model, name


def check_replicas(replicas: object) -> tuple[int, ...]:
    numbers = tuple(check_count(number, "A replica's number") for number in check_list(replicas, "replicas"))
    if not 0 < len(set(numbers)) == len(numbers) <= limits.TOKENS:
        raise InvalidInput(f"replicas must name at least one token, and none twice, not {quote(list(numbers))}.")
    return numbers
