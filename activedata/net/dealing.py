"""Dealing: which tokens a firing takes, and where each of them goes.

Tokens carry no ids or times, so thousands of items share a handful of markings, and a deal is worked out once
and then looked up.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from msgspec import Struct

from activedata import limits
from activedata.errors import InvalidInput
from activedata.net.model import ANY_PLACE, CREATED, TERMINATED, Transition

Tags = tuple[str, ...]


class Token(Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    """One replica. Its tags are sorted."""

    replica: int
    place: str
    tags: Tags


Tokens = tuple[Token, ...]
"""Tokens in order of replica number, when they are a marking."""


class Move(Struct, frozen=True, gc=False):
    """What an event does to the tokens of one item."""

    consumed: Tokens
    produced: Tokens
    tokens: Tokens
    """The whole marking afterwards."""
    issued: int
    """The highest replica number ever given out."""
    stayed: frozenset[int]
    """The replicas that are on the same place as before, and whose time there goes on counting."""
    retagged: bool
    """Whether the item's tags, taken together, are different now."""


class Flow:
    """The arcs of one transition that move tokens. It is compared by identity, which keeps look-ups cheap."""

    def __init__(self, transition: Transition) -> None:
        self.inputs = transition.inputs
        self.alternatives = transition.alternatives
        self.outputs = transition.outputs
        self.changes = transition.changes
        self.in_place = transition.starts is not None and not transition.outputs

    def accepts(self, place: str) -> bool:
        """Whether a token there could be the one input of a transition with alternatives."""
        return place != TERMINATED and (self.alternatives == (ANY_PLACE,) or place in self.alternatives)


def tags_of(tokens: Sequence[Token]) -> Tags:
    """The tags of all these tokens together."""
    return tokens[0].tags if len(tokens) == 1 else tuple(sorted({tag for token in tokens for tag in token.tags}))


def is_terminated(tokens: Tokens) -> bool:
    """Whether nothing can happen to the item any more. An item that retention has emptied has no tokens."""
    return not tokens or tokens[0].place == TERMINATED


@functools.lru_cache(maxsize=4_096)
def begin(issued: int, add: Tags, remove: Tags) -> Move:
    """The first token of a created item."""
    token = _tagged(Token(issued + 1, CREATED, ()), CREATED, add, remove)
    return Move((), (token,), (token,), issued + 1, frozenset(), bool(token.tags))


def retag(tokens: Tokens, issued: int, replicas: Sequence[int], add: Tags, remove: Tags) -> Move:
    """Changes the tags of the named replicas, or of all, and moves nothing."""
    consumed = tuple(token for token in tokens if not replicas or token.replica in replicas)
    produced = tuple(_tagged(token, token.place, add, remove) for token in consumed)
    return _settle(tokens, consumed, produced, issued, changes=False)


def rename(tokens: Tokens, issued: int, names: dict[str, str]) -> Move:
    """Moves tokens from renamed places to their new names. Their time on the place goes on counting."""
    consumed = tuple(token for token in tokens if token.place in names)
    produced = tuple(Token(token.replica, names[token.place], token.tags) for token in consumed)
    after = _settle(tokens, consumed, produced, issued, changes=False).tokens
    return Move(consumed, produced, after, issued, frozenset(token.replica for token in tokens), False)


def deal(
    flow: Flow, tokens: Tokens, issued: int, qualified: Tokens, replicas: tuple[int, ...], add: Tags, remove: Tags
) -> Move | None:
    """The move that a firing makes, or None if the qualified tokens are too few.

    Raises `InvalidInput` if `replicas` names tokens that this firing cannot take.
    """
    dealer = _remembered if len(tokens) <= 8 else _deal
    return dealer(flow, tokens, issued, qualified, replicas, add, remove)


def _deal(
    flow: Flow, tokens: Tokens, issued: int, qualified: Tokens, replicas: tuple[int, ...], add: Tags, remove: Tags
) -> Move | None:
    by_number = {token.replica: token for token in qualified}
    if any(number not in by_number for number in replicas):
        return None
    named = [by_number[number] for number in replicas]
    inputs = flow.inputs
    if flow.alternatives:
        first = next((token for token in named or qualified if flow.accepts(token.place)), None)
        if first is None:
            return None
        inputs = ((first.place, 1),)
    if any(token.place not in dict(inputs) for token in named):
        return None

    room = dict(inputs if flow.in_place else flow.outputs)
    consumed: list[Token] = []
    staying: list[Token] = []
    leaving: list[Token] = []
    for place, weight in inputs:
        stay = min(weight, room.get(place, 0))
        chosen = _choose(place, weight, stay, named, qualified)
        if len(chosen) < weight:
            return None
        if stay:
            room[place] -= stay
        consumed += chosen
        staying += chosen[:stay]
        leaving += chosen[stay:]

    produced = [_tagged(token, token.place, add, remove) for token in staying]
    movers = iter(leaving)
    for place in (place for place, count in room.items() for _ in range(count)):
        token = next(movers, None)
        if token is None:
            issued += 1
            token = Token(issued, place, consumed[0].tags)
        produced.append(_tagged(token, place, add, remove))
    return _settle(tokens, tuple(consumed), tuple(produced), issued, flow.changes)


_remembered = functools.lru_cache(maxsize=4_096)(_deal)


def _choose(place: str, weight: int, stay: int, named: list[Token], qualified: Tokens) -> list[Token]:
    """The tokens to take from one place, those that stay first. Named ones leave, if any from here do."""
    picked = [token for token in named if token.place == place]
    if len(picked) > (weight - stay or weight):
        raise InvalidInput(
            f"replicas names {len(picked)} tokens on {place}, and this transition takes {weight - stay or weight}."
        )
    taken = {token.replica for token in picked}
    rest = [token for token in qualified if token.place == place and token.replica not in taken]
    del rest[weight - len(picked) :]
    return picked + rest if stay == weight else rest[:stay] + picked + rest[stay:]


def _tagged(token: Token, place: str, add: Tags, remove: Tags) -> Token:
    tags = tuple(sorted({*token.tags, *add}.difference(remove))) if add or remove else token.tags
    if len(tags) > limits.TAGS:
        raise InvalidInput(f"A token would have {len(tags)} tags, and the limit is {limits.TAGS}.")
    return Token(token.replica, place, tags)


def _settle(before: Tokens, consumed: Tokens, produced: Tokens, issued: int, changes: bool) -> Move:
    """Puts the produced tokens beside the untouched ones, and applies termination."""
    taken = {token.replica for token in consumed}
    untouched = [] if changes else [token for token in before if token.replica not in taken]
    after = _in_order([*untouched, *produced])
    if ended := [token for token in produced if token.place == TERMINATED]:
        after = produced = (ended[0],)
    elif not after:
        after = (Token(consumed[0].replica, TERMINATED, consumed[0].tags),)
    if len(after) > limits.TOKENS:
        raise InvalidInput(f"The item would have {len(after):,} tokens, and the limit is {limits.TOKENS:,}.")
    was = set() if changes else {(token.replica, token.place) for token in before}
    stayed = frozenset(token.replica for token in after if (token.replica, token.place) in was)
    return Move(_in_order(consumed), _in_order(produced), after, issued, stayed, tags_of(before) != tags_of(after))


def _in_order(tokens: Iterable[Token]) -> Tokens:
    return tuple(sorted(tokens, key=lambda token: token.replica))
