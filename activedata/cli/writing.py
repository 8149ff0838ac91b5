"""The writing verbs: `activedata create`, `publish`, `annotate`, `link` and `unlink`.

None creates a store: one with no models could only refuse them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import click

from activedata import Client, Event, UnknownItem
from activedata.cli import phrases, records
from activedata.cli.arguments import DURATION, FACT, TIME, mapping, reference
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import answer, emit_json
from activedata.cli.show import path_hint
from activedata.errors import quote

_SHARED = [
    click.option("--tag", "tags", multiple=True, metavar="TAG", help="Add a tag."),
    click.option("--remove-tag", "remove_tags", multiple=True, metavar="TAG", help="Remove a tag."),
    click.option(
        "--fact",
        "facts",
        multiple=True,
        type=FACT,
        help="Set a fact. 2048, 0.5 and true keep their types; 007, 1e5 and all else is text. NAME:=JSON is exact.",
    ),
    click.option("--remove-fact", "remove_facts", multiple=True, metavar="NAME", help="Remove a fact."),
    click.option("--derived-from", multiple=True, nargs=2, metavar="MODEL ID", help="It was made from that item."),
    click.option("--produces", multiple=True, nargs=2, metavar="MODEL ID", help="That item was made from it."),
    click.option("--part-of", multiple=True, nargs=2, metavar="MODEL ID", help="It is a member of that item."),
    click.option("--at", type=TIME, help="When it happened, if not now: 2031-05-17T09:30:00Z."),
    click.option("--key", metavar="KEY", help="Apply once: a repeat with this key gives the first result."),
    click.option("--if-version", type=click.IntRange(0), metavar="N", help="Refuse unless it is at this version."),
    url_option,
    json_option,
]
replica_option = click.option(
    "--replica", "replicas", multiple=True, type=click.IntRange(1), metavar="N", help="A token to act on, by number."
)
_EDGES = "derived_from", "produces", "part_of"
_TAKEN_BACK = tuple(f"remove_{edge}" for edge in _EDGES)


def removal_options(command: Callable[..., None]) -> Callable[..., None]:
    for edge in reversed(_EDGES):
        name = edge.replace("_", "-")
        help = f"Take back what --{name} said."
        command = click.option(f"--remove-{name}", multiple=True, nargs=2, metavar="MODEL ID", help=help)(command)
    return command


def verb_options(command: Callable[..., None]) -> Callable[..., None]:
    """The options of every verb. The command hands them on to `_keywords`."""
    for option in reversed(_SHARED):
        command = option(command)
    return command


@click.command()
@click.argument("model")
@click.argument("id")
@click.option("--exist-ok", is_flag=True, help="If the item is live already, give it the tags and facts.")
@verb_options
def create(model: str, id: str, exist_ok: bool, **options: Any) -> None:
    """Begin an item, with one token on Created."""
    _confirm(open_client().create(model, id, exist_ok=exist_ok, **_keywords(**options)))


@click.command()
@click.argument("transition")
@click.argument("id")
@click.option("--new-id", metavar="ID", help="The id of the item that the transition starts.")
@click.option("--new-fact", "new_facts", multiple=True, type=FACT, help="A fact of the item that it starts.")
@click.option("--overwrite", is_flag=True, help="The item that it starts replaces a live one.")
@replica_option
@removal_options
@click.option("--park", type=DURATION, help="If it cannot fire yet, leave it in the store to wait for this long.")
@verb_options
def publish(
    transition: str,
    id: str,
    new_id: str | None,
    new_facts: tuple[tuple[str, Any], ...],
    overwrite: bool,
    replicas: tuple[int, ...],
    park: str | None,
    **options: Any,
) -> None:
    """Fire a transition, such as storage.write, on an item.

    Without --park, exit status 0 means that it has fired and is on disk.
    """
    keywords = _keywords(**options)
    keywords.update(
        new_id=new_id, new_facts=mapping(new_facts, "new fact") or None, overwrite=overwrite, replicas=replicas or None
    )
    model = transition.partition(".")[0]
    with _client_for((model, id)) as ad:
        if park is None:
            _confirm(ad.publish(transition, id, **keywords))
        elif (receipt := ad.submit(transition, id, park=park, **keywords)).parked:
            sentence = f"Parked {transition} for {quote(id)}. It fires if it becomes enabled within {park}."
            answer(sentence + path_hint(ad, model, id), {"parked": True, "transition": transition, "id": id})
        else:
            _confirm(receipt.result())


@click.command()
@click.argument("model")
@click.argument("id")
@replica_option
@removal_options
@verb_options
def annotate(model: str, id: str, replicas: tuple[int, ...], **options: Any) -> None:
    """Change an item's tags, facts or edges without firing."""
    keywords = _keywords(**options)
    if not any(keywords[name] for name in ("tags", "remove_tags", "facts", *_EDGES, *_TAKEN_BACK)):
        raise click.UsageError("Say what to change, as with --tag or --fact.")
    with _client_for((model, id)) as ad:
        _confirm(ad.annotate(model, id, replicas=replicas or None, **keywords))


@click.command()
@click.argument("first", nargs=2, metavar="MODEL ID")
@click.argument("second", nargs=2, metavar="MODEL ID")
@verb_options
def link(first: tuple[str, str], second: tuple[str, str], **options: Any) -> None:
    """Say that two items are the same datum.

    MODEL@N names an earlier version. The options apply to the first item.
    """
    with _client_for(first, second) as ad:
        _confirm(ad.link(reference(*first), reference(*second), **_keywords(**options)))


@click.command()
@click.argument("first", nargs=2, metavar="MODEL ID")
@click.argument("second", nargs=2, metavar="MODEL ID")
@verb_options
def unlink(first: tuple[str, str], second: tuple[str, str], **options: Any) -> None:
    """Take back a link between two items.

    MODEL@N names an earlier version. The options apply to the first item.
    """
    with _client_for(first, second) as ad:
        _confirm(ad.unlink(reference(*first), reference(*second), **_keywords(**options)))


@contextlib.contextmanager
def _client_for(*items: tuple[str, str]) -> Iterator[Client]:
    """The client. If an item is unknown because a path was typed for its id, the error gives the id.

    Unlike `show`, a verb does not take the path for the id: a guess is no ground for a change or a permission.
    """
    ad = open_client()
    try:
        yield ad
    except UnknownItem as error:
        hints = [path_hint(ad, model.partition("@")[0], id) for model, id in items]
        raise UnknownItem(str(error) + "".join(dict.fromkeys(hints))) from None


def _keywords(facts: tuple[tuple[str, Any], ...], remove_facts: tuple[str, ...], **given: Any) -> dict[str, Any]:
    edges = {name: [reference(*pair) for pair in given[name]] for name in _EDGES + _TAKEN_BACK if name in given}
    return given | edges | {"facts": mapping([*facts, *((name, None) for name in remove_facts)], "fact") or None}


def _confirm(event: Event) -> None:
    if wants_json():
        emit_json(records.event(event))
    else:
        click.echo(phrases.event_line(event))
