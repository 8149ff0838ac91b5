"""Models as plain tables: the form they have in `activedata.toml`, in the store and on the wire."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

import attrs

from activedata.errors import InvalidInput, InvalidModel, quote, suggest
from activedata.net.copies import Copies
from activedata.net.model import ANY_PLACE, Model, Transition, faults_in
from activedata.net.tagger import Tagger
from activedata.net.text import check_list, check_name
from activedata.net.times import SECOND, spell

_MODEL_KEYS = ("extends", "places", "transitions", "deadlines", "identity", "taggers", "copies", "process")
_OPTIONS = (
    *("requires", "unless", "members", "where", "changes", "starts", "ends", "carries", "permission"),
    *("reached", "unreached", "copies", "links", "automatic"),
)


def check_table(table: object, known: Collection[str] | None, what: str) -> Mapping[str, Any]:
    """A mapping with no keys but the known ones, so that a misspelt setting is never ignored."""
    if not isinstance(table, Mapping):
        raise InvalidInput(f"{what} must be a table, not {quote(table)}.")
    for key in table:
        if known is not None and key not in known:
            raise InvalidInput(f"{what} has the unknown key {quote(key)}.{suggest(key, known)}")
    return table


def to_table(model: Model) -> dict[str, Any]:
    """The table that `from_table` turns into an equal model."""
    table = {
        "places": list(model.places[1:-1]),
        "transitions": {transition.name: _transition_table(transition) for transition in model.transitions},
        "deadlines": {place: spell(limit) for place, limit in model.deadlines},
        "identity": list(model.identity),
        "taggers": [attrs.asdict(tagger, filter=lambda _, value: bool(value)) for tagger in model.taggers],
        "copies": _copies_table(model.copies),
        "process": model.process,
    }
    return {key: value for key, value in table.items() if value}


def from_table(name: str, table: object, find_base: Callable[[str], Model] | None = None) -> Model:
    """The model that a table describes. `find_base` gives the model that `extends` names."""
    with faults_in(f"Model {quote(name)}"):
        table = check_table(table, _MODEL_KEYS if find_base else _MODEL_KEYS[1:], "It")
        base = find_base(check_name(table["extends"], "extends")) if find_base and "extends" in table else Model("_")
        transitions = check_table(table.get("transitions", {}), None, "transitions")
        parts = {
            "places": table.get("places", ()),
            "transitions": [_transition(each, fields) for each, fields in transitions.items()],
            "deadlines": check_table(table.get("deadlines", {}), None, "deadlines"),
            "identity": table.get("identity", ()),
            "taggers": [_tagger(fields) for fields in check_list(table.get("taggers", ()), "taggers")],
            "copies": _copies(table["copies"], base.copies) if "copies" in table else None,
            "process": table.get("process", False),
        }
        for place in check_list(parts["places"], "places"):
            check_name(place, "A place's name")
        for fact in check_list(parts["identity"], "identity"):
            if not isinstance(fact, str):
                raise InvalidInput(f"identity must list the names of facts, not {quote(fact)}.")
    return base.extend(name, **parts)


def to_json(model: Model) -> str:
    return json.dumps(to_table(model))


@functools.lru_cache(256)  # a client asks for all the models at the start of each piece of work
def from_json(name: str, text: str) -> Model:
    try:
        return from_table(name, json.loads(text))
    except (ValueError, RecursionError) as error:
        raise InvalidModel(f"Model {quote(name)} is not JSON: {error}.") from None


def is_process(text: str) -> bool:
    """Whether a stored model's items are processes, without building the model."""
    return bool(json.loads(text).get("process"))


def _transition_table(transition: Transition) -> dict[str, Any]:
    choice = ANY_PLACE if transition.alternatives == (ANY_PLACE,) else list(transition.alternatives)
    table: dict[str, Any] = {"from": choice or dict(transition.inputs), "to": dict(transition.outputs)}
    for option in _OPTIONS:
        value = getattr(transition, option)
        table[option] = dict(value) if option in ("requires", "unless", "members") else value
    return {key: value for key, value in table.items() if value}


def _transition(name: str, table: object) -> Transition:
    fields = dict(check_table(table, ("from", "to", *_OPTIONS), f"Transition {quote(name)}"))
    return Transition(name, fields.pop("from", ()), fields.pop("to", None), **fields)


def _copies_table(copies: Copies | None) -> dict[str, Any]:
    table = {} if copies is None else attrs.asdict(copies, filter=lambda _, value: value is not None)
    return table | ({"within": spell(round(table["within"] * SECOND))} if "within" in table else {})


def _copies(table: object, base: Copies | None) -> Copies:
    """What the table leaves out is as in the model that is extended."""
    if not isinstance(table, Mapping):
        raise InvalidInput(f'copies must be a table, as {{ count = 2, within = "30d" }} is, not {quote(table)}.')
    fields = _copies_table(base) | dict(check_table(table, attrs.fields_dict(Copies), "copies"))
    if not {"count", "on"} <= fields.keys():
        raise InvalidInput('copies needs a count and a place, as in { count = 2, on = "Verified" }.')
    if not isinstance(fields.get("within", ""), str):
        raise InvalidInput(f'within needs a unit, as in "{fields["within"]}d".')
    return Copies(**fields)


def _tagger(table: object) -> Tagger:
    fields = check_table(table, attrs.fields_dict(Tagger), "A tagger")
    if "tag" not in fields:
        raise InvalidInput('A tagger needs a tag, as in { tag = "jpg", name = "*.jpg" }.')
    return Tagger(**fields)
