"""Creating, annotating and firing. Each verb makes all its checks before it logs, so a refusal changes nothing."""

from __future__ import annotations

from collections import Counter

from msgspec.structs import replace

from activedata.errors import AlreadyExists, InvalidInput, NotEnabled, Refused, quote
from activedata.net import dealing, enabling, facts
from activedata.net.catalog import Net, Step
from activedata.net.copies import FRESH
from activedata.net.dealing import Move, is_terminated, tags_of
from activedata.service import deadlines, joining
from activedata.service.commands import ANNOTATE, CREATE, LINK, Command
from activedata.service.staleness import check_fresh, resolve
from activedata.service.surroundings import Around
from activedata.service.turn import Key, Turn, joined, merged_facts, parted
from activedata.store.records import Detail, Entry, Version, VersionRef

_NAMED = 10


def create(turn: Turn, command: Command, key: Key | None) -> Entry:
    net = turn.catalog.net(command.model)
    old = turn.items.newest(command.model, command.id)
    if old is not None and not is_terminated(old.tokens):
        if command.replace and not command.ends:
            return annotate(turn, command, key)
        raise AlreadyExists(
            f"{command.model} item {quote(command.id)} exists already, on {_where(old)}. "
            "Pass exist_ok=True to accept that, or key= to make a repeat harmless."
        )
    if turn.conditional or command.if_version is not None:
        check_fresh(turn, command, old)
    known = facts.merge(facts.NONE, command.facts)
    move, note = _first_token(turn, net, command, old, known)
    at = turn.at(command)
    after, detail = _with_edges(turn, command, turn.begun(command.model, command.id, old, move, known, at), note)
    if net.model.identity and command.facts:
        after = turn.attested(net, command, after)
    if not command.ends:
        return turn.log(CREATE, at, move, old, after, detail, key)
    ends = joining.ends_of(turn, command)
    written = {end.ref for end in ends}.intersection(detail.products) if detail else set()
    if detail and written:  # the link says it all
        detail = replace(detail, products=tuple([each for each in detail.products if each not in written]))
    after = replace(after, cycle=joining.merge(turn, ends))
    entry = turn.log(CREATE, at, move, old, after, detail, key)
    for end in ends:
        link = Detail(after.ref, after.key, flow=-1 if end.ref in written else 1)
        turn.notice(LINK, at, end, replace(end, cycle=after.cycle), link)
    return entry


def annotate(turn: Turn, command: Command, key: Key | None) -> Entry:
    net = turn.catalog.net(command.model)
    item = turn.items.get(command.model, command.id)
    check_fresh(turn, command, item)
    numbers = {token.replica for token in item.tokens}
    missing = [f"it has no replica {number}" for number in command.replicas if number not in numbers]
    if missing or (is_terminated(item.tokens) and not _is_only_membership(command)):
        raise _not_enabled(turn, net, ANNOTATE, item, missing)
    known = merged_facts(net, item, command.facts)
    move = dealing.retag(item.tokens, item.issued, command.replicas, command.tags, command.remove_tags)
    frozen = is_terminated(item.tokens)
    added, note = ((), "") if frozen else turn.taggers.run(net, ANNOTATE, item.id, move.produced, known)
    if added:
        move = dealing.retag(item.tokens, item.issued, command.replicas, command.tags + added, command.remove_tags)
    after, detail = _with_edges(turn, command, turn.moved(item, move, known, item.fired), note)
    if net.model.identity and command.facts:
        after = turn.attested(net, command, after)
    return turn.log(ANNOTATE, turn.at(command), move, item, after, detail, key)


def _is_only_membership(command: Command) -> bool:
    """What an item is part of is not its own state, so it may change after the item has ended."""
    own = command.tags or command.remove_tags or command.facts or command.has_derivations
    return bool(command.part_of or command.remove_part_of) and not own


def fire(turn: Turn, command: Command, key: Key | None) -> Entry:
    net = turn.catalog.net(command.model)
    step = net.step(command.name)
    item = turn.items.get(command.model, command.id)
    if turn.conditional or command.if_version is not None or command.if_tokens is not None:
        check_fresh(turn, command, item)
    if step.transition.ends is None:
        return _fire(turn, net, step, command, item, key)
    try:
        with turn.ledger.all_or_nothing():
            return _fire_and_end(turn, step, command, item, key)
    except _EndingRefused as error:  # only now are the tokens back where they were
        marking = _marking(turn, item)
        message = f"{step.name} is not enabled for {quote(item.id)}, because of what it ends. {error}"
        raise NotEnabled(f"{message} Tokens are on: {_listed(marking)}.", error.missing, marking) from None


class _EndingRefused(NotEnabled):
    pass


def _fire(turn: Turn, net: Net, step: Step, command: Command, item: Version, key: Key | None) -> Entry:
    transition = step.transition
    at = turn.request.sent if command.at is None else command.at
    if net.deadlines:
        item = deadlines.notice_overdue(turn, item, at)
    tokens = item.tokens
    fit = tokens if step.guard is None else enabling.qualified(step, tokens, item.facts, item.id)
    move = dealing.deal(step.flow, tokens, item.issued, fit, command.replicas, command.tags, command.remove_tags)
    if move is None or (
        step.conditional and enabling.unmet_conditions(step, tokens, Around(turn.ledger, turn.now, item))
    ):
        raise _not_enabled(turn, net, command.name, item, _unmet(turn, step, item, command.replicas))

    if transition.changes:
        known = facts.merge(facts.only(item.facts, transition.carries), command.facts)
    else:
        known = merged_facts(net, item, command.facts) if command.facts else item.facts
    note = ""
    if net.model.taggers or turn.taggers.plugins:
        added, note = turn.taggers.run(net, command.name, item.id, move.produced, known)
        tags = command.tags + added
        move = dealing.deal(step.flow, tokens, item.issued, fit, command.replicas, tags, command.remove_tags) or move
    if transition.changes:
        after = turn.begun(item.model, item.id, item, move, known, at, at)
    else:
        after = turn.moved(item, move, known, at if item.fired is None or at > item.fired else item.fired)
    if net.model.identity and command.facts:
        after = turn.attested(net, command, after)
    if transition.permission and transition.copies:
        counted = Around(turn.ledger, turn.now, item).copies(transition.copies == FRESH).counted
        note = f"counting on {', '.join(counted[:_NAMED])}{' and others' * (len(counted) > _NAMED)}. {note}".strip()
    detail = None
    if note or command.has_derivations or command.part_of or command.remove_part_of:
        after, detail = _with_edges(turn, command, after, note)

    if transition.starts is not None:
        return _start(turn, step, command, move, item, after, detail, key)
    if command.new_id is not None or command.new_facts or command.replace:
        raise InvalidInput(f"{step.name} starts no item, so it takes no new_id, new_facts or overwrite.")
    return turn.log(command.name, at, move, item, after, detail, key)


def _start(
    turn: Turn,
    step: Step,
    command: Command,
    move: Move,
    before: Version,
    source: Version,
    detail: Detail | None,
    key: Key | None,
) -> Entry:
    """Logs the firing, and then the creation of the item that it starts."""
    model, id = str(step.transition.starts), command.new_id
    if id is None or (model, id) == (source.model, source.id):
        raise InvalidInput(f"{step.name} starts another item, in {model}: give that item's id as new_id.")
    old = turn.items.newest(model, id)
    if old is not None and not is_terminated(old.tokens) and not command.replace:
        raise AlreadyExists(
            f"{step.name} would start {model} item {quote(id)}, which exists already, on {_where(old)}. "
            "Pass overwrite=True if it has been replaced, or link the two if they are the same datum."
        )
    known = facts.merge(facts.only(source.facts, step.transition.carries), command.new_facts)
    birth = Command(model, CREATE, id, tags_of(move.produced or move.consumed))
    first, note = _first_token(turn, turn.catalog.net(model), birth, old, known)

    cycle, at = source.cycle or source.last, turn.at(command)
    target = model, id, old.number + 1 if old else 1
    detail = replace(detail, other=target) if detail else Detail(target)
    entry = turn.log(command.name, at, move, before, replace(source, cycle=cycle), detail, key)
    started = replace(turn.begun(model, id, old, first, known, at), cycle=cycle)
    turn.log(CREATE, at, first, old, started, Detail(source.ref, source.key, note=note, flow=1))
    return entry


def _fire_and_end(turn: Turn, step: Step, command: Command, item: Version, key: Key | None) -> Entry:
    """Fires, then fires what the transition `ends`, and what those end in turn, each item at most once."""
    seen = {item.key}
    queue = [(step, command, item.key)]
    entries: list[Entry] = []
    for current, order, version in queue:  # the queue grows as it is read
        target = turn.items.get(order.model, order.id)
        if target.key != version:  # overwritten by the first firing, so no longer the linked version
            continue
        if current.transition.ends is not None:
            following = turn.catalog.step(current.transition.ends)
            model, _, name = following.name.partition(".")
            for linked in turn.items.neighbours(target, model):
                if linked.key not in seen:
                    seen.add(linked.key)
                    queue.append((following, Command(model, name, linked.id, at=command.at), linked.key))
        try:
            entries.append(_fire(turn, turn.catalog.net(order.model), current, order, target, None if entries else key))
        except NotEnabled as error:
            if not entries:
                raise
            message = f"After it, {current.name} is not enabled for {quote(order.id)}: {'; '.join(error.missing)}."
            raise _EndingRefused(message, error.missing) from None
    ended = tuple(entry.item.ref for entry in entries[1:])
    return turn.ledger.amend(entries[0], replace(entries[0].detail or Detail(), ended=ended)) if ended else entries[0]


def _first_token(turn: Turn, net: Net, command: Command, old: Version | None, known: bytes) -> tuple[Move, str]:
    issued = old.issued if old else 0
    move, note = dealing.begin(issued, command.tags, command.remove_tags), ""
    if net.model.taggers or turn.taggers.plugins:
        added, note = turn.taggers.run(net, CREATE, command.id, move.produced, known)
        move = dealing.begin(issued, command.tags + added, command.remove_tags)
    return move, note


def _with_edges(turn: Turn, command: Command, version: Version, note: str) -> tuple[Version, Detail | None]:
    if not (note or command.has_derivations or command.part_of or command.remove_part_of):
        return version, None
    sources, products = resolve(turn, command.derived_from), command.produces and resolve(turn, command.produces)
    if version.ref in sources or version.ref in products:
        raise InvalidInput(f"Version {version.number} of {quote(version.id)} cannot be derived from itself.")
    parents: tuple[VersionRef, ...] = ()
    left = parents
    if command.part_of or command.remove_part_of:
        for model, _, _ in command.remove_part_of:
            turn.catalog.net(model)
        version, left = parted(version, command.remove_part_of)
        version, parents = joined(version, resolve(turn, command.part_of))
    detail = Detail(None, 0, sources, parents, note, None, left, (), 0, products)
    if command.remove_derived_from or command.remove_produces:
        sources, products = resolve(turn, command.remove_derived_from), resolve(turn, command.remove_produces)
        detail = replace(detail, former_sources=sources, former_products=products)
    return version, detail


def enabled(turn: Turn, net: Net, item: Version) -> list[str]:
    """The transitions whose own arcs and guard let them fire on the item now."""
    return [] if item.superseded else [name for name, step in net.steps.items() if not _unmet(turn, step, item, ())]


def _unmet(turn: Turn, step: Step, item: Version, replicas: tuple[int, ...]) -> list[str]:
    inputs = enabling.unmet_inputs(step, item.tokens, item.facts, item.id, replicas)
    return inputs + enabling.unmet_conditions(step, item.tokens, Around(turn.ledger, turn.now, item))


def _not_enabled(turn: Turn, net: Net, name: str, item: Version, missing: list[str]) -> Refused:
    marking, instead = _marking(turn, item), enabled(turn, net, item)
    if is_terminated(item.tokens):
        missing = ["it is terminated"]
    elif not missing:
        missing = ["the named replicas do not fit its inputs"]
    message = (
        f"{item.model}.{name} is not enabled for {quote(item.id)}: {'; '.join(missing)}. "
        f"Tokens are on: {_listed(marking)}. Enabled now: {', '.join(instead) or 'nothing'}."
    )
    return NotEnabled(message, missing, marking, instead)


def _listed(marking: dict[str, int]) -> str:
    return ", ".join(place if count == 1 else f"{place} ({count})" for place, count in marking.items())


def _marking(turn: Turn, item: Version) -> dict[str, int]:
    kinds = [(model, ended) for model in turn.catalog.nets for ended in (False, True)] if item.cycle else []
    versions = [item, *(other for model, ended in kinds for other in turn.items.neighbours(item, model, ended))]
    return dict(Counter(f"{version.model}.{token.place}" for version in versions for token in version.tokens))


def _where(item: Version) -> str:
    return ", ".join(dict.fromkeys(token.place for token in item.tokens))
