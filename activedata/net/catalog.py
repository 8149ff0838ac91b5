"""The models that are registered together, checked against each other and indexed for firing."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from activedata.errors import InvalidModel, quote, suggest
from activedata.net import notation
from activedata.net.dealing import Flow, Tokens
from activedata.net.guard import guard
from activedata.net.model import ALARM, Model, Transition, faults_in


class Step:
    """A transition of a registered model, ready to fire."""

    def __init__(self, model: Model, transition: Transition) -> None:
        self.name = f"{model.name}.{transition.name}"
        self.transition = transition
        self.flow = Flow(transition)
        self.copies = model.copies
        self.guard = None if transition.where is None else guard(transition.where)
        self.counts_others = any("." in place for place, _ in transition.requires + transition.unless)
        self.looks_around = self.counts_others or bool(transition.copies or transition.links)
        """Whether it depends on the other items of the life cycle."""
        self.conditional = self.looks_around or any(
            (transition.requires, transition.unless, transition.members, transition.reached, transition.unreached)
        )


class Net:
    """A registered model, with its parts by name."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.steps = {transition.name: Step(model, transition) for transition in model.transitions}
        self.deadlines = dict(model.deadlines)
        self.automatic = [step for step in self.steps.values() if step.transition.automatic]
        self.automatic_from = functools.lru_cache(maxsize=256)(self._automatic_from)

    def _automatic_from(self, tokens: Tokens) -> list[Step]:
        """The automatic transitions that could take one of these tokens."""
        flows = [(step, step.flow, dict(step.flow.inputs)) for step in self.automatic]
        return [step for step, flow, inputs in flows if any(t.place in inputs or flow.accepts(t.place) for t in tokens)]

    def could_copy(self, model: Model) -> bool:
        """Whether this model's items can count as copies of that one's."""
        rule = model.copies
        return rule is not None and rule.on in self.model.places and set(model.identity) <= set(self.model.identity)

    def step(self, name: str) -> Step:
        if name not in self.steps:
            raise InvalidModel(f"Model {self.model.name} has no transition {quote(name)}.{suggest(name, self.steps)}")
        return self.steps[name]

    def place(self, name: str) -> str:
        """The bare name of one of this model's places, given with or without the model's."""
        bare = name.removeprefix(f"{self.model.name}.")
        if bare not in self.model.places:
            raise InvalidModel(f"Model {self.model.name} has no place {quote(name)}.{suggest(bare, self.model.places)}")
        return bare


class Catalog:
    """A set of models in which every name that one uses from another exists."""

    def __init__(self, models: Iterable[Model]) -> None:
        self.nets = {model.name: Net(model) for model in (*models, ALARM)}
        for net in self.nets.values():
            for step in net.steps.values():
                with faults_in(f"Transition {step.name}"):
                    self._check(step.transition)
        self.automatic = {name: net.automatic for name, net in self.nets.items() if net.automatic}
        self.onlookers = [name for name, steps in self.automatic.items() if any(step.looks_around for step in steps)]
        """The models with an automatic transition that an event on a linked item can enable."""
        self.counters = [name for name, steps in self.automatic.items() if any(step.counts_others for step in steps)]
        """Those of them for which that can be so where comparing the items tells nothing."""

    @functools.cached_property
    def texts(self) -> tuple[tuple[str, str], ...]:
        """Each model's name, with its JSON."""
        return tuple((name, notation.to_json(net.model)) for name, net in self.nets.items())

    @classmethod
    def from_json(cls, definitions: Iterable[tuple[str, str]]) -> Catalog:
        return cls(notation.from_json(name, text) for name, text in definitions)

    def net(self, model: str) -> Net:
        if model not in self.nets:
            near = suggest(model, self.nets)
            remedy = near if "Did" in near else f" Register it first, or in the same call.{near}"
            raise InvalidModel(f"No model {quote(model)} is registered.{remedy}")
        return self.nets[model]

    def step(self, name: str) -> Step:
        model, _, transition = name.partition(".")
        return self.net(model).step(transition)

    def is_permission(self, model: str, name: str) -> bool:
        """Like `asks_permission`, by name. Whatever is not a known transition is none."""
        step = self.nets[model].steps.get(name) if model in self.nets else None
        return step is not None and self.asks_permission(step)

    def asks_permission(self, step: Step) -> bool:
        """Whether the transition, or any that it `ends`, is a permission."""
        seen = set()
        while not step.transition.permission:
            if step.transition.ends is None or step in seen:
                return False
            seen.add(step)
            step = self.step(step.transition.ends)
        return True

    def _check(self, transition: Transition) -> None:
        for name, _ in (*transition.requires, *transition.unless, *transition.members):
            model, _, place = name.partition(".")
            if place:
                self.net(model).place(place)
            elif name.endswith("."):
                raise InvalidModel(f"{quote(name)} names no place.")
        for name in transition.reached + transition.unreached:
            model, _, place = name.rpartition(".")
            if model:
                self.net(model).place(place)
        if transition.starts is not None:
            self.net(transition.starts)
        if transition.ends is not None and self.step(transition.ends).transition.starts is not None:
            raise InvalidModel(f"It ends {transition.ends}, which starts an item and so needs a new_id of its own.")


def named_by(transition: Transition) -> list[str]:
    """The models, and the places and transitions with their models, that a transition names."""
    places = [name for name, _ in (*transition.requires, *transition.unless, *transition.members)]
    qualified = [name for name in (*places, *transition.reached, *transition.unreached) if "." in name]
    return [*qualified, *filter(None, (transition.starts, transition.ends))]
