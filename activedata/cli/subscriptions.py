"""`activedata subs`, `dead-letters` and `redrive`."""

from __future__ import annotations

import click

from activedata import Client, InvalidInput, Subscription, UnknownSubscription
from activedata.cli import phrases, records
from activedata.cli.layout import alert, bold, dim, paragraph, table
from activedata.cli.listing import mention_alarms
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import answer, emit_json, note, safe, safe_lines
from activedata.errors import Refused, quote, suggest

_VERDICTS = {
    "unmatched": "does not match this event",
    "earlier": "matches this event, but will not get it",
    "unread": "matches this event, and has not read it yet",
    "waiting": "matches this event, which is waiting",
    "running": "matches this event, and a worker has it now",
    "handled": "matches this event, and has handled it",
    "dead": "matches this event, and its handler gave up",
}


@click.command()
@click.argument("name", required=False)
@click.option("--why", type=click.IntRange(1), metavar="SEQ", help="Say why NAME did or did not get this event.")
@click.option("--remove", is_flag=True, help="End the subscription NAME.")
@click.option("--force", is_flag=True, help="Remove it even though unhandled events or dead letters go with it.")
@url_option
@json_option
def subs(name: str | None, why: int | None, remove: bool, force: bool) -> None:
    """List subscriptions and their lag, explain a match, or remove one.

    LAG counts the events that one has yet to finish with, and WAITING those held for a retry. BUSY counts the workers
    that hold events now, so it is 0 for a handler that is running and has nothing to do.
    """
    if (remove and why is not None) or (force and not remove):
        raise click.UsageError("Give --why, or --remove with or without --force.")
    if name is None and (remove or why is not None):
        raise click.UsageError(f"Name the subscription: activedata subs NAME {'--remove' if remove else '--why SEQ'}")
    ad = open_client()
    if name is not None and why is not None:
        _explain(ad, name, why)
    elif name is not None and remove:
        _remove(ad, _named(ad, name), force)
    else:
        _list(ad.subscriptions() if name is None else [_named(ad, name)])
        mention_alarms(ad)


def _named(ad: Client, name: str) -> Subscription:
    known = {each.name: each for each in ad.subscriptions()}
    if name not in known:
        raise UnknownSubscription(f"There is no subscription {quote(name)}.{suggest(name, known)}")
    return known[name]


def _list(subscriptions: list[Subscription]) -> None:
    if wants_json():
        for each in subscriptions:
            emit_json(records.subscription(each))
    elif not table(["name", "lag", "waiting", "dead", "busy", "takes"], map(_row, subscriptions)):
        note("There are no subscriptions.")


def _row(each: Subscription) -> list[str]:
    takes = " or ".join(each.patterns)
    if each.tags:
        takes += f" tagged {','.join(sorted(each.tags))}"
    if each.where:
        takes += f" where {each.where}"
    if each.lifecycle:
        takes += f" in the life cycle of {phrases.item(each.lifecycle)}"
    dead = alert(f"{each.dead:,}") if each.dead else "0"
    return [safe(each.name), f"{each.lag:,}", f"{each.waiting:,}", dead, str(each.workers), safe(takes)]


def _explain(ad: Client, name: str, seq: int) -> None:
    match = ad.match(name, seq)
    if wants_json():
        verdict = {"matched": match.matched, "status": match.status, "reasons": match.reasons}
        emit_json({"subscription": name, **verdict, "event": records.event(match.event)})
        return
    click.echo(phrases.event_line(match.event))
    click.echo(f"{bold(safe(name))} {_VERDICTS.get(match.status, match.status)}{':' if match.reasons else '.'}")
    for reason in match.reasons:
        paragraph("  - ", safe(reason).split(" "))


def _remove(ad: Client, subscription: Subscription, force: bool) -> None:
    name = subscription.name
    if (subscription.lag or subscription.dead) and not force:
        raise Refused(
            f"{quote(name)} is {phrases.count(subscription.lag, 'event')} behind and has "
            f"{phrases.count(subscription.dead, 'dead letter')}, which it would never handle. "
            "Pass --force to remove it anyway."
        )
    ad.unsubscribe(name)
    answer(f"Removed the subscription {quote(name)}.", {"removed": name})


@click.command("dead-letters")
@click.argument("name", required=False)
@click.option("-t", "--traceback", "tracebacks", is_flag=True, help="Show each handler's traceback.")
@url_option
@json_option
def dead_letters(name: str | None, tracebacks: bool) -> None:
    """List the events whose handler gave up.

    NAME is a subscription. Without it, those of all subscriptions are listed.
    """
    ad = open_client()
    letters = ad.dead_letters(name)
    for index, letter in enumerate(letters):
        if wants_json():
            emit_json(records.dead_letter(letter))
            continue
        event, when = letter.event, phrases.local(letter.at)
        click.echo("\n" * (index > 0) + f"{bold(safe(letter.subscription))}  #{event.seq}", nl=False)
        click.echo(f"  {event.transition}  {safe(event.id)}")
        click.echo(dim(f"    gave up at {when}, after {phrases.count(letter.attempts, 'attempt')}"))
        for line in (safe_lines(letter.traceback or letter.error) if tracebacks else safe(letter.error)).split("\n"):
            click.echo(f"    {line}")
    if not letters and not wants_json():
        note("There are no dead letters.")
    mention_alarms(ad)


@click.command()
@click.argument("name", required=False)
@click.option("--seq", "seqs", multiple=True, type=click.IntRange(1), metavar="SEQ", help="Only this event.")
@click.option("--all", "everyone", is_flag=True, help="Those of every subscription, in place of NAME.")
@url_option
@json_option
def redrive(name: str | None, seqs: tuple[int, ...], everyone: bool) -> None:
    """Give a subscription's dead letters a fresh set of tries."""
    if (name is None) != everyone:
        raise click.UsageError("Name one subscription, or pass --all.")
    ad = open_client()
    if seqs and (strays := set(seqs) - {letter.event.seq for letter in ad.dead_letters(name)}):
        raise InvalidInput(f"Event {min(strays)} is not a dead letter. `activedata dead-letters` lists those that are.")
    number = ad.redrive(name, seqs=seqs or None)
    sentence = f"{phrases.count(number, 'dead letter')} will be tried again when the handler next runs."
    answer(sentence if number else "There are no dead letters to redrive.", {"redriven": number})
