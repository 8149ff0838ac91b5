"""Which events a subscription wants: patterns of transitions, tags and a guard."""

from __future__ import annotations

import fnmatch
from collections.abc import Collection

from activedata.errors import InvalidInput, InvalidModel, quote, suggest
from activedata.net import facts
from activedata.net.catalog import Catalog
from activedata.net.guard import guard
from activedata.net.model import NOTICES, RESERVED


class Selector:
    """With no patterns it takes every kind of event, notices included."""

    def __init__(self, patterns: tuple[str, ...], tags: tuple[str, ...], where: str | None) -> None:
        self.patterns = patterns
        self.tags = frozenset(tags)
        self.guard = None if where is None else guard(where)
        self._parts = [_split(pattern) for pattern in patterns]
        self._verdicts: dict[tuple[str, str], bool] = {}  # bounded by the transitions that exist

    def check(self, catalog: Catalog) -> None:
        """Refuses a misspelt name, which would otherwise match nothing for ever and say nothing."""
        for model, name in self._parts:
            nets = catalog.nets.values() if "*" in model else [catalog.net(model)]
            known = RESERVED.union(*(net.steps for net in nets))
            if "*" not in model + name and name not in known:
                raise InvalidModel(f"Model {model} has no transition {quote(name)}.{suggest(name, known)}")

    def covers(self, model: str, name: str) -> bool:
        """Whether a pattern matches this transition. A wildcard never stands for a notice."""
        verdict = self._verdicts.get((model, name))
        if verdict is None:
            verdict = self._verdicts[model, name] = not self._parts or any(
                fnmatch.fnmatchcase(model, models)
                and (name == names if name in NOTICES else fnmatch.fnmatchcase(name, names))
                for models, names in self._parts
            )
        return verdict

    def admits(self, tags: Collection[str], known: facts.Packed, id: str) -> bool:
        """Whether the tags and the guard hold."""
        return self.tags.issubset(tags) and (
            self.guard is None or bool(self.guard.judge(tags, facts.unpack(known), id))
        )

    def objections(self, model: str, name: str, tags: Collection[str], known: facts.Packed, id: str) -> list[str]:
        """Each reason why an event does not match."""
        reasons = []
        if not self.covers(model, name):
            notice = f" ({name} is a notice, which is subscribed to by name)" if name in NOTICES else ""
            reasons.append(f"{model}.{name} does not match {' or '.join(self.patterns)}{notice}")
        if lacking := sorted(self.tags.difference(tags)):
            reasons.append(f"it lacks the tag{'s' * (len(lacking) > 1)} {', '.join(map(quote, lacking))}")
        if self.guard and not self.guard.judge(tags, facts.unpack(known), id):
            reasons.append(self.guard.explain(tags, facts.unpack(known), id))
        return reasons


def _split(pattern: str) -> tuple[str, str]:
    model, _, name = ("*.*" if pattern == "*" else pattern).partition(".")
    if not model or not name or any(sign in model + name for sign in ".?[]"):
        raise InvalidInput(
            f'The pattern {quote(pattern)} must name a model and a transition, as "storage.write", "storage.*" and '
            '"*.overdue" do.'
        )
    return model, name
