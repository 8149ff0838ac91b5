"""`activedata recall`."""

from __future__ import annotations

import click

from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import answer, emit_json, note, safe
from activedata.cli.phrases import count
from activedata.cli.show import subject
from activedata.client.documents import ref_document
from activedata.handlers.provenance import BAD, RECALL, TAINTED, Recalls


@click.command()
@click.argument("model", required=False, metavar="[MODEL]")
@click.argument("id", required=False, metavar="[ID]")
@click.option("--version", type=click.IntRange(1), metavar="N", help="An earlier version, in place of the newest.")
@click.option("--reason", metavar="TEXT", help="What is wrong with it.")
@click.option("--lift", is_flag=True, help="Take the recall back, and the tags that it alone caused.")
@url_option
@json_option
def recall(model: str | None, id: str | None, version: int | None, reason: str | None, lift: bool) -> None:
    """Mark an item bad, and tag everything downstream as tainted.

    With no item, it lists the recalls that stand. For a file, ID may be its path on this machine.
    """
    ad = open_client()
    if model is None:
        if version or reason or lift:
            raise click.UsageError("Say which item.")
        standing = Recalls(ad).standing() if RECALL.name in ad.models() else {}
        for ref, each in standing.items():
            why = each.facts.get("reason")
            record = {**ref_document(ref), "reason": why, "since": each.began}
            emit_json(record) if wants_json() else click.echo(
                safe(f"{ref[0]}  {ref[1]}  v{ref[2]}  {why or ''}".strip())
            )
        if not standing:
            note("No recall stands.")
        return
    item = ad.item(*subject(ad, model, id), version=version)
    name, record = f"version {item.version} of {item.model} {item.id}", ref_document(item.ref)
    recalls = Recalls(ad)
    if not lift:
        tagged = recalls.recall(*item.ref[:2], version=item.version, reason=reason)
        answer(f"Recalled {name}, and tagged {count(tagged, 'item')} {TAINTED}.", record | {"tagged": tagged})
        return
    if item.ref in recalls.standing() or BAD in item.tags:
        cleared = recalls.lift(*item.ref[:2], version=item.version)
        answer(f"Lifted the recall of {name}, and cleared {count(cleared, 'item')}.", record | {"cleared": cleared})
    else:
        answer(f"No recall stands for {name}.", record | {"cleared": 0})
    if others := sorted(ref[2] for ref in recalls.standing() if ref[:2] == item.ref[:2]):
        note(f"Still recalled: version {', '.join(map(str, others))}. --version lifts one.")
