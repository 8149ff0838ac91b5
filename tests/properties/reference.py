"""The net semantics, written a second time: slowly, plainly, and with none of the product's logic.

A model is read only as data. Nothing is indexed or counted ahead, and a refusal is undone by restoring a copy.
"""

from collections import Counter
from dataclasses import dataclass, field, replace

from tests.properties.truth import holds

CREATED, TERMINATED = "Created", "Terminated"


class RefusalError(Exception):
    """Its argument is the name of the error that the client must raise."""


@dataclass(frozen=True)
class Token:
    replica: int
    place: str
    tags: frozenset
    since: int = field(default=0, compare=False)
    noticed: bool = field(default=False, compare=False)


@dataclass
class Version:
    ref: tuple
    tokens: list
    facts: dict
    parents: frozenset = frozenset()
    forgotten: bool = False
    last_tokens: tuple = ()

    @property
    def live(self):
        return any(token.place != TERMINATED for token in self.tokens)

    def count(self, place):
        return sum(token.place == place for token in self.tokens)


@dataclass(frozen=True)
class Happening:
    name: str
    ref: tuple
    consumed: tuple
    produced: tuple
    facts: dict
    tags: frozenset
    time: int = field(default=0, compare=False)
    was: tuple = field(default=(), compare=False)
    became: tuple = field(default=(), compare=False)
    """For a firing, the places of the version that it fired on, before and after."""


class World:
    def __init__(self, models):
        self.models = {model.name: model for model in models}
        self.versions = {}
        self.links = {}  # each pair of ends, and whether one is a copy of the other
        self.replicas = {}
        self.log = []
        self.keys = {}
        self.pruned = set()
        self.now = 0

    def snapshot(self):
        versions = {ref: replace(version) for ref, version in self.versions.items()}
        return versions, dict(self.links), dict(self.replicas), dict(self.keys), list(self.log)

    def restore(self, snapshot):
        self.versions, self.links, self.replicas, self.keys, self.log = snapshot

    def newest(self, model, id):
        return next((v for ref, v in reversed(self.versions.items()) if ref[:2] == (model, id)), None)

    def lifecycle(self, ref):
        found = {ref}
        while more := {end for link in self.links if link & found for end in link} - found:
            found |= more
        return [version for version in self.versions.values() if version.ref in found]

    def members(self, ref):
        """A member that has become other content is still a member, on no place, until it joins again."""
        joined = [version for version in self.versions.values() if ref in version.parents]
        marking = Counter(f"{v.ref[0]}.{place}" for v in joined for place in {token.place for token in v.tokens})
        return len({version.ref[:2] for version in joined}), marking

    def apply(self, verb, arguments, options):
        """Returns the position of the command's own event in the log, or raises and changes nothing."""
        before, command, options = self.snapshot(), (verb, arguments, options), dict(options)
        key = options.pop("key", None)
        if key in self.keys and self.keys[key][1] not in self.pruned:
            first, position, fired = self.keys[key]
            if first != command:
                raise RefusalError("KeyReused")
            if verb == "publish" and self.asks_permission(arguments[0]) and not self._covers(arguments[0], fired):
                raise RefusalError("Stale")
            return position
        try:
            getattr(self, verb)(*arguments, **options)
        except RefusalError:
            self.restore(before)
            raise
        if key:
            fired = [
                happening for happening in self.log[len(before[-1]) :] if happening.name not in ("create", "overdue")
            ]
            self.keys[key] = command, len(before[-1]), fired
        return len(before[-1])

    def _covers(self, transition, fired):
        """Whether a permission is still safe to act on: same content, not taken back, and the others still there."""
        for happening in fired:
            item = self.newest(*happening.ref[:2])
            moved = {t.replica: t.place for t in happening.produced}.items() - {
                (t.replica, t.place) for t in happening.consumed
            }
            now = {t.replica: t.place for t in item.tokens}
            if item.ref != happening.ref or any(now.get(n, place) not in (place, TERMINATED) for n, place in moved):
                return False
        return all(self._still_holds(each, fired[index + 1 :]) for index, each in enumerate(fired))

    def _still_holds(self, grant, later):
        """What the firing did to the items that it went on to end is not held against it."""
        step, item = self.step(f"{grant.ref[0]}.{grant.name}"), self.newest(*grant.ref[:2])
        judged = self.versions.get((*grant.ref[:2], grant.ref[2] - 1)) if step.changes else item
        if item.forgotten or judged is None or judged.forgotten:
            return True

        def marked(place):
            count, (model, bare) = self._marked(judged, place), place.split(".")
            for each in (each for each in later if each.ref[0] == model):
                now = self.versions[each.ref]
                still = bool(each.became and now.count(bare)) and now in self.lifecycle(judged.ref)
                was, became = bare in each.was, bare in each.became
                count += (was and not became and not still) - (became and not was and still)
            return count

        return (
            all(marked(place) >= weight for place, weight in step.requires if "." in place)
            and all(marked(place) < weight for place, weight in step.unless if "." in place)
            and all(self._has_members(judged, place, need) for place, need in step.members)
        )

    def refuse(self, verb, arguments, options):
        model, id = arguments[0][:2] if "link" in verb else (arguments[0].split(".")[0], arguments[1])
        item = self.newest(model, id)
        self._log("refused", item if item and not item.forgotten else Version((model, id, 0), [], {}), [], [])

    def advance(self, seconds):
        self.now += seconds
        for item in self.versions.values():
            allowed = {place: limit / 1e6 for place, limit in self.models[item.ref[0]].deadlines}
            late = [t for t in item.tokens if not t.noticed and self.now - t.since > allowed.get(t.place, self.now)]
            for token in late:
                self._log("overdue", item, [token], [token])
            item.tokens = [replace(token, noticed=True) if token in late else token for token in item.tokens]

    def prunable(self, age):
        """The life cycles that have ended, and in which nothing has happened for that long."""
        cycles = {frozenset(v.ref for v in self.lifecycle(ref)) for ref, v in self.versions.items() if not v.forgotten}
        busy = {ref for ref, v in self.versions.items() if v.live}
        busy |= {happening.ref for happening in self.log if happening.time > self.now - age}
        return sorted(sorted(cycle) for cycle in cycles if not cycle & busy)

    def forget(self, cycle):
        """Its events go. Its versions go too, unless one is the end of an edge or a copy."""
        self.pruned |= {position for position, happening in enumerate(self.log) if happening.ref in cycle}
        copied = any(is_copy for link, is_copy in self.links.items() if not link.isdisjoint(cycle))
        if not (copied or any(self.versions[ref].parents or self.members(ref)[0] for ref in cycle)):
            self.links = {link: is_copy for link, is_copy in self.links.items() if link.isdisjoint(cycle)}
            self.versions |= {ref: Version(ref, [], {}, forgotten=True) for ref in cycle}

    def create(self, model, id, exist_ok=False, if_version=None, **edits):
        old = self.newest(model, id)
        if old and old.live:
            if not exist_ok:
                raise RefusalError("AlreadyExists")
            self.annotate(model, id, if_version=if_version, **edits)
            return
        self._check_version(old, if_version)
        new = self._begin(model, id, {})
        new.tokens = [self._new_token(new, CREATED, frozenset())]
        self._finish("create", new, [], new.tokens, **edits)

    def annotate(self, model, id, replicas=None, if_version=None, **edits):
        only_joins = [name for name, value in edits.items() if value] == ["part_of"]
        item = self._live(model, id, if_version, or_ended=only_joins)
        if set(replicas or ()) - {token.replica for token in item.tokens}:
            raise RefusalError("NotEnabled")
        chosen = [token for token in item.tokens if not replicas or token.replica in replicas]
        self._finish("annotate", item, chosen, chosen, **edits)

    def link(self, a, b):
        a, b = self._resolve(a), self._resolve(b)
        if a is b:
            raise RefusalError("InvalidInput")
        self.links.setdefault(frozenset([a.ref, b.ref]), False)
        self._finish("link", a, [], [])
        self._finish("link", b, [], [])

    def unlink(self, a, b):
        a, b = self._resolve(a), self._resolve(b)
        if frozenset([a.ref, b.ref]) not in self.links:
            raise RefusalError("InvalidInput" if a is b else "Refused")
        del self.links[frozenset([a.ref, b.ref])]
        self._finish("unlink", a, [], [])
        self._finish("unlink", b, [], [])

    def publish(self, transition, id, new_id=None, new_facts=None, overwrite=False, if_version=None, **options):
        step = self.step(transition)
        item = self._live(transition.split(".")[0], id, if_version)
        ending, seen = [], {item.ref}
        self._gather(item, step, ending, seen)
        source = self._fire(item, step, **options)
        if step.starts:
            target = self.newest(step.starts, new_id)
            if target is source:
                raise RefusalError("InvalidInput")
            if target and target.live and not overwrite:
                raise RefusalError("AlreadyExists")
            carried = {fact: value for fact, value in source.facts.items() if fact in step.carries}
            new = self._begin(step.starts, new_id, carried)
            new.tokens = [self._new_token(new, CREATED, self.log[-1].tags)]
            self.links[frozenset([source.ref, new.ref])] = True
            self._finish("create", new, [], new.tokens, facts=new_facts)
        for other, following in ending:
            if other.live:
                self._gather(other, following, ending, seen)
                self._fire(other, following)

    def _gather(self, item, step, ending, seen):
        for other in self.lifecycle(item.ref) if step.ends else ():
            if other.ref not in seen and other.live and other.ref[0] == step.ends.split(".")[0]:
                seen.add(other.ref)
                ending.append((other, self.step(step.ends)))

    def asks_permission(self, transition, seen=()):
        step = self.step(transition)
        return step.permission or (
            step.ends not in (None, *seen) and self.asks_permission(step.ends, (*seen, transition))
        )

    def step(self, transition):
        model, name = transition.split(".")
        return next(step for step in self.models[model].transitions if step.name == name)

    def inputs(self, item, step, replicas=None):
        """The tokens that a firing would take, in the order of its arcs, or None if it is not enabled."""
        fit = [t for t in item.tokens if not step.where or holds(step.where, t.tags, item.facts, item.ref[1])]
        fit.sort(key=lambda token: (token.replica not in (replicas or ()), token.replica))
        if step.alternatives:
            taken = [t for t in fit if step.alternatives == ("*",) or t.place in step.alternatives][:1]
        else:
            taken = [t for place, weight in step.inputs for t in [t for t in fit if t.place == place][:weight]]
        enabled = (
            item.live
            and len(taken) == (1 if step.alternatives else sum(weight for _, weight in step.inputs))
            and set(replicas or ()) <= {token.replica for token in taken}
            and all(self._marked(item, place) >= weight for place, weight in step.requires)
            and all(self._marked(item, place) < weight for place, weight in step.unless)
            and all(self._has_members(item, place, need) for place, need in step.members)
        )
        return taken if enabled else None

    def _marked(self, item, place):
        if "." not in place:
            return item.count(place)
        model, place = place.split(".")
        return sum(
            v.ref[:2] != item.ref[:2] and v.ref[0] == model and v.count(place) > 0 for v in self.lifecycle(item.ref)
        )

    def _has_members(self, item, place, need):
        total, marking = self.members(item.ref)
        return marking[place] >= (max(1, total) if need == "all" else need)

    def _fire(self, item, step, replicas=None, **edits):
        taken = self.inputs(item, step, replicas)
        if taken is None:
            raise RefusalError("NotEnabled")
        outputs = [place for place, weight in step.outputs for _ in range(weight)]
        if step.starts and not outputs:
            outputs = [token.place for token in taken]
        produced, moving = [], list(taken)
        for token in sorted(taken, key=lambda token: (token.replica in (replicas or ()), token.replica)):
            if token.place in outputs:
                outputs.remove(token.place)
                moving.remove(token)
                produced.append(token)
        if any(t.replica in (replicas or ()) and t.place in [m.place for m in moving] for t in produced):
            raise RefusalError("NotEnabled")  # a token that was named must not stay while another leaves its place
        first = next(token for token in produced + moving if token.place == taken[0].place)
        produced += [Token(t.replica, place, t.tags, self.now) for t, place in zip(moving, outputs, strict=False)]
        produced += [self._new_token(item, place, first.tags) for place in outputs[len(moving) :]]
        rest, was = [token for token in item.tokens if token not in taken], tuple(t.place for t in item.tokens)
        if step.changes:
            carried = {fact: value for fact, value in item.facts.items() if fact in step.carries}
            item, rest = self._begin(*item.ref[:2], carried), []
            produced = [Token(t.replica, t.place, t.tags, self.now) for t in produced]
        if not rest and not produced:
            rest = [Token(first.replica, TERMINATED, first.tags)]
        if ended := [token for token in produced if token.place == TERMINATED]:
            rest, produced = [], ended[:1]
        item.tokens = rest + produced
        self._finish(step.name, item, taken, produced, **edits)
        became = () if step.changes else tuple(token.place for token in item.tokens)
        self.log[-1] = replace(self.log[-1], was=was, became=became)
        return item

    def _finish(self, name, item, consumed, produced, tags=(), remove_tags=(), facts=None, part_of=()):
        begins = not any(happening.ref == item.ref for happening in self.log)
        for fact in () if begins else self.models[item.ref[0]].identity:
            if fact in item.facts and (facts or {}).get(fact, item.facts[fact]) != item.facts[fact]:
                raise RefusalError("Stale")
        item.facts = {fact: value for fact, value in {**item.facts, **(facts or {})}.items() if value is not None}
        for model, id in part_of:
            parent = self.newest(model, id)
            item.parents |= {parent.ref if parent else (model, id, 1)}
        produced = [replace(token, tags=(token.tags | set(tags)) - set(remove_tags)) for token in produced]
        tokens = {token.replica: token for token in item.tokens + produced}
        item.tokens = in_order(tokens.values())
        self._log(name, item, consumed, produced)

    def _log(self, name, item, consumed, produced):
        tags = frozenset(tag for token in produced or consumed or item.tokens or item.last_tokens for tag in token.tags)
        moved = tuple(in_order(consumed)), tuple(in_order(produced))
        self.log.append(Happening(name, item.ref, *moved, item.facts, tags, self.now))

    def _begin(self, model, id, facts):
        old = self.newest(model, id)
        if old:
            old.tokens, old.last_tokens = [], old.tokens
        ref = model, id, old.ref[2] + 1 if old else 1
        self.versions[ref] = Version(ref, [], facts)
        return self.versions[ref]

    def _new_token(self, item, place, tags):
        self.replicas[item.ref[:2]] = self.replicas.get(item.ref[:2], 0) + 1
        return Token(self.replicas[item.ref[:2]], place, tags, self.now)

    def _live(self, model, id, if_version, or_ended=False):
        item = self._resolve((model, id))
        self._check_version(item, if_version)
        if not (item.live or or_ended):
            raise RefusalError("NotEnabled")
        return item

    def _resolve(self, ref):
        version = self.newest(*ref) if len(ref) == 2 else self.versions.get(ref)
        if version is None or version.forgotten:
            raise RefusalError("UnknownItem")
        return version

    def _check_version(self, item, if_version):
        if if_version is not None and if_version != (item.ref[2] if item else 0):
            raise RefusalError("Stale")


def in_order(tokens):
    return sorted(tokens, key=lambda token: token.replica)
