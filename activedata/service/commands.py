"""What a client asks of the service, and what it is answered."""

from __future__ import annotations

from activedata import errors, limits
from activedata.errors import InvalidInput, Refused, quote
from activedata.net.dealing import Tags, Tokens
from activedata.net.text import check_count, check_list, check_text
from activedata.store.records import Chain, Entry, Record, Refusal, VersionRef

CREATE, ANNOTATE, LINK, UNLINK = "create", "annotate", "link", "unlink"
_SEQUENCES = tuple, list


class Command(Record):
    """One writing verb. `name` is a transition of the model, or one of the four above.

    In a `VersionRef`, version zero leaves the choice of version to the service.
    """

    model: str
    name: str
    id: str
    tags: Tags = ()
    facts: bytes = b""
    key: str | None = None
    new_id: str | None = None
    new_facts: bytes = b""
    remove_tags: Tags = ()
    derived_from: tuple[VersionRef, ...] = ()
    part_of: tuple[VersionRef, ...] = ()
    remove_part_of: tuple[VersionRef, ...] = ()
    at: int | None = None
    if_version: int | None = None
    replace: bool = False
    """`exist_ok` on a create, and `overwrite` on a transition that starts an item."""
    replicas: tuple[int, ...] = ()
    if_tokens: Tokens | None = None
    """The marking from which a dealer chose the replicas."""
    ends: tuple[VersionRef, ...] = ()
    """The two ends of a link or unlink, or what a created item is the same datum as."""
    park: int | None = None
    deferred: bool = False
    """Whether it was submitted, so that nobody may be waiting for the answer."""
    produces: tuple[VersionRef, ...] = ()
    remove_derived_from: tuple[VersionRef, ...] = ()
    remove_produces: tuple[VersionRef, ...] = ()
    refusal: Refusal | None = None
    """Set on a blank command that stands for one which was refused before it got this far."""

    @property
    def has_derivations(self) -> bool:
        return bool(self.derived_from or self.produces or self.remove_derived_from or self.remove_produces)


class Origin(Record):
    """The handler run that a request comes from."""

    subscription: str
    cause: int
    item: int
    """The key of the version that the handler's event is about."""
    cycle: int
    """That version's life cycle at the event."""
    starts: bool
    """Whether the event started an item, whose creation is then the next event."""
    chain: Chain | None
    """How handlers led to that event."""
    attempts: dict[bytes, int] = {}
    """How many times this run has already asked for each of the request's `act`s."""


class Request(Record):
    """Commands that are committed together."""

    commands: list[Command]
    publisher: str
    sent: int
    """When the caller asked. It is the `at` of a command that gives none."""
    atomic: bool = False
    origin: Origin | None = None
    fences: tuple[tuple[str, str, int], ...] = ()
    """The claims under which the caller acts: model, id and fence."""
    checkpoints: tuple[tuple[str, bytes], ...] = ()
    user: str = ""
    """Set by the service from the broker's word, whatever the client says."""
    backfill: bool = False
    rehearsal: bool = False


class Parked(Record, tag=2):
    """The answer to a command that now waits in the store. The ticket finds its outcome later."""

    ticket: bytes


Outcome = Entry | Refusal | Parked


def check_ref(value: object, what: str) -> VersionRef:
    """A `(model, id)` or `(model, id, version)` as a user gives it."""
    if not isinstance(value, _SEQUENCES) or not 1 < len(value) < 4:
        raise InvalidInput(f"{what} must be a (model, id) or a (model, id, version), not {quote(value)}.")
    try:
        number = check_count(value[2], "version") if len(value) == 3 else 0
        return check_text(value[0], "model"), check_text(value[1], "id", limits.ID_LENGTH), number
    except InvalidInput as error:
        part, _, complaint = str(error).partition(" ")
        raise InvalidInput(f"The {part} in {what} {complaint}") from None


def check_refs(values: object, what: str, limit: int) -> tuple[VersionRef, ...]:
    refs = check_list(values, what)
    if len(refs) > limit:
        raise InvalidInput(f"{what} names {len(refs):,} items, and the limit is {limit:,}.")
    each = f"each item of {what}"
    return tuple([check_ref(ref, each) for ref in refs])


def as_refusal(error: Refused) -> Refusal:
    if isinstance(error, errors.NotEnabled):
        return Refusal("NotEnabled", str(error), tuple(error.missing), error.marking, tuple(error.enabled))
    return Refusal(type(error).__name__, str(error))


def as_error(refusal: Refusal) -> Refused:
    if refusal.kind == "NotEnabled":
        return errors.NotEnabled(refusal.message, refusal.missing, refusal.marking, refusal.enabled)
    kind = getattr(errors, refusal.kind, Refused)
    return kind(refusal.message) if isinstance(kind, type) and issubclass(kind, Refused) else Refused(refusal.message)
