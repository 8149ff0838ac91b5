"""A model as its author writes it: a Petri net with weighted, read and inhibitor arcs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

import attrs

from activedata import limits
from activedata.errors import InvalidInput, InvalidModel, quote, suggest
from activedata.net.copies import AGREE, DIFFER, ENOUGH, FRESH, LACKING, OUTDATED, UNKNOWABLE, Copies
from activedata.net.guard import guard
from activedata.net.tagger import Tagger
from activedata.net.text import check_count, check_list, check_name, check_text
from activedata.net.times import Duration, microseconds

CREATED = "Created"
TERMINATED = "Terminated"
ANY_PLACE = "*"
NOTICES = frozenset({"annotate", "link", "unlink", "overdue", "refused"})
"""Reserved events that a pattern such as `storage.*` leaves out."""
RESERVED = NOTICES | {"create"}

Arcs = tuple[tuple[str, int], ...]
"""Places with their weights, in declared order."""
Places = str | Sequence[str] | Mapping[str, int]


@contextlib.contextmanager
def faults_in(where: str) -> Iterator[None]:
    """Reports bad input as a fault of the model, at the given place in it."""
    try:
        yield
    except (InvalidInput, InvalidModel) as error:
        raise InvalidModel(f"{where}: {error}") from None


@attrs.frozen(init=False)
class Transition:
    """One thing that can happen to an item.

    `inputs` is a place, a mapping of places to weights (all are needed), a list of alternatives (one token from
    any of them), or "*" for any place but `Terminated`. `outputs` is a place, a list or a mapping; without
    outputs the inputs are dropped, unless the transition `starts` something.

    `requires` and `unless` name places that must and must not be marked: bare for this item's tokens, as
    `model.Place` for the other items of its life cycle. `members` requires a number, or "all", of the items that
    are `part_of` this one to be on a `model.Place`. `reached` requires all of them to be on a place, or to have
    ended there, and `unreached` that this is not so. `where` is a guard that each input token must satisfy.

    `copies` is "enough", "fresh" or "lacking", by the model's `Copies`. `links` compares the versions that are
    linked directly to this one: their identity facts "agree", "differ" or are "unknowable", or one is "outdated".

    `changes=True` begins a new version. `starts` names a model in which to create a linked item, and `ends` a
    transition to fire on the linked items. `carries` names the facts that pass to the new version or item.
    `permission=True` marks a question asked before acting, which is never parked or spooled. The service itself
    fires an `automatic` transition, whenever it is enabled.
    """

    name: str
    inputs: Arcs
    alternatives: tuple[str, ...]
    outputs: Arcs
    requires: Arcs
    unless: Arcs
    members: tuple[tuple[str, int | Literal["all"]], ...]
    where: str | None
    changes: bool
    starts: str | None
    ends: str | None
    carries: tuple[str, ...]
    permission: bool
    reached: tuple[str, ...]
    unreached: tuple[str, ...]
    copies: str | None
    links: str | None
    automatic: bool

    def __init__(
        self,
        name: str,
        inputs: Places,
        outputs: Places | None = None,
        *,
        requires: Places = (),
        unless: Places = (),
        members: Mapping[str, int | Literal["all"]] | None = None,
        where: str | None = None,
        changes: bool = False,
        starts: str | None = None,
        ends: str | None = None,
        carries: Iterable[str] = (),
        permission: bool = False,
        reached: str | Sequence[str] = (),
        unreached: str | Sequence[str] = (),
        copies: Literal["enough", "fresh", "lacking"] | None = None,
        links: Literal["agree", "differ", "unknowable", "outdated"] | None = None,
        automatic: bool = False,
    ) -> None:
        with faults_in(f"Transition {quote(name)}"):
            if check_name(name, "Its name") in RESERVED:
                raise InvalidInput(f"That name is reserved, as are all of: {', '.join(sorted(RESERVED))}.")
            arcs = _arcs(inputs, "from")
            if not arcs:
                raise InvalidInput("It needs an input place.")
            choice = inputs == ANY_PLACE or (len(arcs) > 1 and not isinstance(inputs, Mapping))
            if where is not None:
                guard(where)
            if ends is not None and not _is_qualified(ends):
                raise InvalidInput(f'ends must name a model and a transition, as "archive.expire" does: {quote(ends)}.')
            if not all(isinstance(flag, bool) for flag in (changes, permission, automatic)):
                raise InvalidInput("changes, permission and automatic must each be true or false.")
            _check_choice(copies, "copies", (ENOUGH, FRESH, LACKING))
            _check_choice(links, "links", (AGREE, DIFFER, UNKNOWABLE, OUTDATED))
            if automatic and (permission or changes or starts or ends or copies == FRESH):
                raise InvalidInput(
                    'An automatic transition only moves tokens. It has no permission, changes, starts, ends or "fresh".'
                )
            carried = tuple(check_text(fact, "A fact in carries") for fact in check_list(carries, "carries"))
            if carried and not changes and starts is None:
                raise InvalidInput("carries has no effect without changes or starts.")
            self.__attrs_init__(
                name=name,
                inputs=() if choice else arcs,
                alternatives=tuple(place for place, _ in arcs) if choice else (),
                outputs=() if outputs is None else _arcs(outputs, "to"),
                requires=_arcs(requires, "requires"),
                unless=_arcs(unless, "unless"),
                members=_members(members),
                where=where,
                changes=changes,
                starts=None if starts is None else check_name(starts, "starts"),
                ends=ends,
                carries=carried,
                permission=permission,
                reached=_names(reached, "reached"),
                unreached=_names(unreached, "unreached"),
                copies=copies,
                links=links,
                automatic=automatic,
            )


@attrs.frozen(init=False)
class Model:
    """The life of data in one system. It always has the places `Created` and `Terminated`.

    `deadlines` says how long a token may stay on a place before `<model>.overdue` is logged. `identity` names
    facts that, once set, change only with the version. `taggers` give tags in the service. `copies` says what counts
    as enough copies of an item. `process` says that its items are work, such as jobs or transfers, and not data.
    """

    name: str
    places: tuple[str, ...]
    transitions: tuple[Transition, ...]
    deadlines: tuple[tuple[str, int], ...]
    """Places with their deadlines in microseconds."""
    identity: tuple[str, ...]
    taggers: tuple[Tagger, ...]
    copies: Copies | None
    process: bool

    def __init__(
        self,
        name: str,
        places: Iterable[str] = (),
        transitions: Iterable[Transition] = (),
        *,
        deadlines: Mapping[str, Duration] | None = None,
        identity: Iterable[str] = (),
        taggers: Iterable[Tagger] = (),
        copies: Copies | None = None,
        process: bool = False,
    ) -> None:
        with faults_in(f"Model {quote(name)}"):
            own = [check_name(place, "A place's name") for place in check_list(places, "places")]
            _check_distinct(own, "place")
            if not isinstance(deadlines, Mapping | None):
                raise InvalidInput('deadlines must map places to durations, as {"Created": "10m"} does.')
            self.__attrs_init__(
                name=check_name(name, "Its name"),
                places=(CREATED, *(place for place in own if place not in (CREATED, TERMINATED)), TERMINATED),
                transitions=check_list(transitions, "transitions"),
                deadlines=tuple(
                    (place, microseconds(limit, f"The deadline of {place}"))
                    for place, limit in (deadlines or {}).items()
                ),
                identity=tuple(check_text(fact, "An identity fact") for fact in check_list(identity, "identity")),
                taggers=check_list(taggers, "taggers"),
                copies=copies,
                process=process,
            )
            self._check()

    def covers(self, other: Model) -> bool:
        """Whether it has a transition of each name that the other has, as it does if it extends that one."""
        return {each.name for each in self.transitions} >= {each.name for each in other.transitions}

    def extend(
        self,
        name: str | None = None,
        places: Iterable[str] = (),
        transitions: Iterable[Transition] = (),
        *,
        deadlines: Mapping[str, Duration] | None = None,
        identity: Iterable[str] = (),
        taggers: Iterable[Tagger] = (),
        copies: Copies | None = None,
        process: bool = False,
    ) -> Model:
        """A copy with more in it. A transition or deadline with the name of an existing one takes its place."""
        name = self.name if name is None else name
        with faults_in(f"Model {quote(name)}"):
            more = check_list(transitions, "transitions")
            replaced = {getattr(transition, "name", None) for transition in more}
            all_places = dict.fromkeys(self.places + check_list(places, "places"))
            all_identity = dict.fromkeys(self.identity + check_list(identity, "identity"))
            all_taggers = self.taggers + check_list(taggers, "taggers")
        return Model(
            name,
            list(all_places),
            [*(kept for kept in self.transitions if kept.name not in replaced), *more],
            deadlines={**{place: limit / 1e6 for place, limit in self.deadlines}, **(deadlines or {})},
            identity=list(all_identity),
            taggers=all_taggers,
            copies=copies or self.copies,
            process=self.process or process,
        )

    def _repr_svg_(self) -> str | None:
        """Jupyter shows text in its place if the extra `draw` is missing, or the model is too large."""
        from activedata.net import drawing

        with contextlib.suppress(InvalidInput):
            return drawing.svg([self])
        return None

    def _check(self) -> None:
        if len(self.places) + len(self.transitions) + len(self.taggers) > limits.MODEL_SIZE:
            raise InvalidInput(f"It has more than {limits.MODEL_SIZE:,} places, transitions and taggers.")
        for kind, values in ((Transition, self.transitions), (Tagger, self.taggers)):
            for value in values:
                if not isinstance(value, kind):
                    raise InvalidInput(f"{kind.__name__.lower()}s holds {quote(value)}, not a {kind.__name__}.")
        _check_distinct([transition.name for transition in self.transitions], "transition")
        if not isinstance(self.copies, Copies | None):
            raise InvalidInput(f"copies must be a Copies, not {quote(self.copies)}.")
        if not isinstance(self.process, bool):
            raise InvalidInput(f"process must be true or false, not {quote(self.process)}.")
        if self.copies is not None and not self.identity:
            raise InvalidInput(
                'Copies are compared by their identity facts, so it needs some: identity = ["checksum"].'
            )
        if self.copies is None and (counting := [each.name for each in self.transitions if each.copies]):
            raise InvalidInput(f"Transition {quote(counting[0])} counts copies, and the model has no rule for copies.")
        known = set(self.places)
        used = [("a deadline", place, False) for place, _ in self.deadlines]
        for transition in self.transitions:
            where = f"transition {quote(transition.name)}"
            if transition.alternatives != (ANY_PLACE,):
                used += [(where, place, False) for place in (*dict(transition.inputs), *transition.alternatives)]
            used += [(where, place, True) for place, _ in transition.outputs]
            used += [(where, place, False) for place, _ in transition.requires + transition.unless if "." not in place]
        for where, place, may_be_the_end in used:
            if place not in known:
                raise InvalidInput(f"{where} names the unknown place {quote(place)}.{suggest(place, known)}")
            if place == TERMINATED and not may_be_the_end:
                raise InvalidInput(f"{where} waits on {TERMINATED}, but nothing happens to a terminated item.")


def _arcs(places: object, what: str) -> Arcs:
    if isinstance(places, Mapping):
        # In TOML, { archive.Verified = 1 } without quotes is a table inside a table.
        nested = [
            (place, weight if isinstance(weight, Mapping) else {None: weight}) for place, weight in places.items()
        ]
        weights = [(a if b is None else f"{a}.{b}", weight) for a, inner in nested for b, weight in inner.items()]
    else:
        weights = [(place, 1) for place in ((places,) if isinstance(places, str) else check_list(places, what))]
    arcs = tuple(
        (check_text(place, f"A place in {what}"), check_count(weight, f"The weight of {place}", most=limits.TOKENS))
        for place, weight in weights
    )
    _check_distinct([place for place, _ in arcs], f"{what} place")
    return arcs


def _members(members: object) -> tuple[tuple[str, int | Literal["all"]], ...]:
    if members is None:
        return ()
    if not isinstance(members, Mapping) or not all(map(_is_qualified, members)):
        raise InvalidInput('members must map places with their models to a number or "all": {"file.Ready": "all"}.')
    return tuple(
        (place, "all" if need == "all" else check_count(need, f'Unless it is "all", members[{quote(place)}]'))
        for place, need in members.items()
    )


def _names(places: object, what: str) -> tuple[str, ...]:
    listed = (places,) if isinstance(places, str) else check_list(places, what)
    return tuple(check_text(place, f"A place in {what}") for place in listed)


def _check_choice(value: object, what: str, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise InvalidInput(f"{what} must be {' or '.join(map(quote, choices))}, not {quote(value)}.")


def _is_qualified(name: object) -> bool:
    return isinstance(name, str) and name.count(".") == 1


def _check_distinct(names: Sequence[str], what: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InvalidInput(f"The {what} {quote(name)} is given twice.")
        seen.add(name)


ALARM = Model("alarm", transitions=[Transition("clear", CREATED, TERMINATED)])
"""Every store has this model. Creating an item raises an alarm, and its fact `message` says what is wrong."""
