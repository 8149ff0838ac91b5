"""Checks what arrives from the network before it can reach the log.

The Python client has made these checks already, but anything can write to a broker, and one malformed record in
the log would fail every later reader. Decoding has fixed the types, so what is left is the values.
"""

from __future__ import annotations

import itertools

from msgspec.structs import replace

from activedata import limits
from activedata.client.verbs import check_replicas
from activedata.errors import Forbidden, InvalidInput, InvalidStore, Refused
from activedata.logs import logger
from activedata.net import facts
from activedata.net.text import check_count, check_tags, check_text, storable
from activedata.net.times import SECOND, check_instant, microseconds
from activedata.server.settings import Access
from activedata.service.commands import LINK, UNLINK, Command, Request, as_error, as_refusal, check_ref
from activedata.service.deliveries import Failure, Report
from activedata.service.senders import Parcel
from activedata.service.service import Status
from activedata.service.subscriptions import Filter
from activedata.store.records import VersionRef
from activedata.transport.wire import Landmark


def admit_parcel(parcel: Parcel, user: str, access: Access) -> Parcel:
    """The parcel as this user's. A bad command is replaced by its refusal, so that it spoils no other."""
    check_count(parcel.first, "A parcel's number")
    if not parcel.requests or sum(len(each.commands) or 1 for each in parcel.requests) > limits.BATCH_ENTRIES:
        raise InvalidInput(f"A parcel holds from 1 to {limits.BATCH_ENTRIES:,} commands.")
    sender = f"{check_text(parcel.sender, 'The sender', 100).replace('/', '')}/{user}"
    if any(command.refusal is not None for request in parcel.requests for command in request.commands):
        raise InvalidInput("Only the service sets a command's refusal.")
    return Parcel(sender, parcel.first, [admit_request(each, user, access) for each in parcel.requests], parcel.lasting)


def admit_request(request: Request, user: str, access: Access) -> Request:
    check_text(request.publisher, "The publisher's name")
    check_instant(request.sent, "The time of sending")
    for model, id, fence in request.fences:
        _check_ref((model, id, fence))
    for name, value in request.checkpoints:
        access.check_name(user, check_text(name, "A checkpoint's name"))
        facts.pack_value(_unpacked(value), "A checkpoint's value")
    if request.checkpoints and not access.patterns(user):
        access.check_publish(user, "any model")
    if (origin := request.origin) is not None:
        chain = origin.chain
        for number in (origin.cause, origin.item, origin.cycle, *((chain.root, chain.depth) if chain else ())):
            check_count(number, "A number in a handler's origin", least=0)
        for count in origin.attempts.values():
            check_count(count, "A handler's count of attempts", least=0, most=2**31)
        check_count(len(chain.trail) if chain else 0, "The length of a chain", least=0, most=limits.CHAIN_DEPTH)
        for name in (origin.subscription, *(chain.trail if chain else ())):
            check_text(name, "A subscription's name")

    allowed: set[str] = set()
    commands, forbidden = [], None
    for command in request.commands:
        try:
            if command.refusal is not None:
                raise as_error(command.refusal)
            # Each of these changes what those items may do, or where they are said to come from.
            others = (
                command.ends + command.part_of + command.remove_part_of + command.produces + command.remove_produces
            )
            if command.model not in allowed or others:
                for model in {command.model, *(other[0] for other in others)}:
                    access.check_publish(user, check_text(model, "A model's name"))
                allowed.add(command.model)
            commands.append(_checked(command))
        except Refused as error:
            commands.append(Command("", "", "", refusal=as_refusal(error)))
            forbidden = error if isinstance(error, Forbidden) else forbidden
    if forbidden is not None:
        logger(__name__).warning("refused", user=user, error=str(forbidden))
    return replace(request, commands=commands, user=user)


def admit_filter(filter: Filter) -> Filter:
    check_count(len(filter.patterns), "The number of patterns", least=0, most=limits.TAGS)
    for pattern in filter.patterns:
        check_text(pattern, "A pattern")
    if filter.lifecycle is not None:
        _check_ref(filter.lifecycle)
    return replace(filter, tags=check_tags(filter.tags))


def admit_report(report: Report) -> Report:
    failures = [Failure(f.seq, storable(f.error, 3_000), storable(f.trace, 13_000), f.final) for f in report.failures]
    return replace(report, failures=failures)


def check_landmark(seen: Landmark | None, own: Status, committed: int) -> None:
    """Raises unless the store has all that the client has seen."""
    if seen is None or seen.store != own.store:
        raise InvalidStore("The service has another store than the one that this client began with. Connect again.")
    if seen.seq > (committed if seen.edition == own.edition else own.copied_at):
        raise InvalidStore(
            f"This client has seen event {seen.seq:,}, which the store no longer has: it has been restored, or "
            "replaced by an older copy. Start the program again, so that it takes nothing for granted."
        )


def check_span(length: int, what: str) -> None:
    microseconds(length / SECOND, what)


def _checked(c: Command) -> Command:
    check_text(c.name, "A transition's name")
    check_text(c.id, "An id", limits.ID_LENGTH)
    if c.key is not None:
        check_text(c.key, "A key", limits.ID_LENGTH)
    if c.tags or c.facts:
        c = replace(c, tags=check_tags(c.tags), facts=_repacked(c.facts, "facts"))
    if c == Command(c.model, c.name, c.id, c.tags, c.facts, c.key) and c.name not in (LINK, UNLINK):
        return c

    if c.new_id is not None:
        check_text(c.new_id, "new_id", limits.ID_LENGTH)
    if c.at is not None:
        check_instant(c.at, "at")
    if c.if_version is not None:
        check_count(c.if_version, "if_version", least=0)
    if c.park is not None:
        check_span(c.park, "park")
    if c.replicas:
        check_replicas(c.replicas)
    derivations = c.derived_from, c.produces, c.remove_derived_from, c.remove_produces
    check_count(max(map(len, derivations)), "The number of sources or products", least=0, most=limits.SOURCES)
    check_count(len(c.part_of + c.remove_part_of), "The number of parents", least=0, most=2 * limits.PARENTS)
    check_count(len(c.ends), "The number of linked items", least=0, most=limits.SAME_AS)
    for ref in itertools.chain(*derivations, c.part_of, c.remove_part_of, c.ends):
        _check_ref(ref)
    if c.name in (LINK, UNLINK) and (len(c.ends) != 2 or c.ends[0][:2] != (c.model, c.id)):
        raise InvalidInput("A link has two ends, of which the first is the command's own item.")
    return replace(
        c,
        remove_tags=check_tags(c.remove_tags, "remove_tags"),
        new_facts=_repacked(c.new_facts, "new_facts"),
        deferred=c.deferred or c.park is not None,
    )


def _check_ref(ref: VersionRef) -> None:
    check_ref(ref if ref[2] else ref[:2], "a reference to an item")


def _repacked(packed: bytes, what: str) -> bytes:
    return packed and facts.pack(_unpacked(packed), what)


def _unpacked(packed: bytes) -> object:
    try:
        if len(packed) > limits.FACTS_BYTES:
            raise ValueError(f"they take more than {limits.FACTS_BYTES:,} bytes")
        return facts.unpack_value(packed)
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"The packed facts cannot be read: {str(error) or type(error).__name__}.") from None
