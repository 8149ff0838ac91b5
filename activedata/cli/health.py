"""`activedata status` and `doctor`: is the broker there, is a service answering, and who lags."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from datetime import timedelta

import attrs
import click

from activedata import Check, Client, InvalidStore, Subscription
from activedata.cli import phrases, records
from activedata.cli.arguments import DURATION
from activedata.cli.failures import Exit, reworded
from activedata.cli.layout import alert, pad, paragraph, table
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import emit_json, safe
from activedata.errors import Forbidden, InvalidInput, quote

_LATE = timedelta(minutes=5)
_SHOWN = 10

timeout_option = click.option("--timeout", type=DURATION, default="3s", help="How long to wait for each answer.")


@click.command()
@timeout_option
@url_option
@json_option
def status(timeout: str) -> None:
    """Say whether the service is answering, and who lags.

    It exits with status 5 if the store is out of reach.
    """
    ad = open_client()
    checks = ad.examine(timeout)
    if not _reachable(checks):
        _show(checks, {"ok": False})
        raise click.exceptions.Exit(Exit.UNAVAILABLE)
    state, subscriptions = ad.status(), ad.subscriptions()
    alarms = [alarm.id for alarm in itertools.islice(ad.find("alarm", live=True), 1_000)]
    summary = {**attrs.asdict(state), "alarms": alarms, "subscriptions": list(map(records.subscription, subscriptions))}
    _show([check for check in checks if check.subject in ("broker", "service", "store") or not check.ok], summary)
    if not wants_json():
        counts = zip((state.seq, state.parked, len(alarms)), ("event", "parked command", "alarm"), strict=True)
        click.echo("\n" + ", ".join(phrases.count(*pair) for pair in counts) + ".")
        behind = sorted((each for each in subscriptions if each.lag or each.dead), key=lambda each: -each.lag)
        click.echo(f"{phrases.count(len(subscriptions), 'subscription')}, {len(behind)} behind or with dead letters.")
        rows = ([safe(each.name), f"{each.lag:,}", f"{each.dead:,}", _waited(ad, each)] for each in behind[:_SHOWN])
        table(["name", "lag", "dead", "unread for"], rows)


@click.command()
@timeout_option
@url_option
@json_option
def doctor(timeout: str) -> None:
    """Check each step to the store, and say what to do about any fault.

    It exits with status 1 if it finds one.
    """
    try:
        ad = open_client()
    except InvalidStore as error:
        checks = [Check("store", False, reworded(str(error)))]
    else:
        checks = ad.examine(timeout)
        checks += _findings(ad) if _reachable(checks) else ()
    _show(checks, {})
    if not all(check.ok for check in checks):
        raise click.exceptions.Exit(Exit.PROBLEMS)


def _reachable(checks: list[Check]) -> bool:
    return any(check.subject == "store" and check.ok for check in checks)


def _findings(ad: Client) -> Iterator[Check]:
    subscriptions, healthy = ad.subscriptions(), True
    for each in subscriptions:
        name = quote(each.name)
        if each.dead:
            healthy, letters = False, phrases.count(each.dead, "dead letter")
            yield Check("handlers", False, f"{name} has {letters}. See `activedata dead-letters`, then `redrive`.")
        if (wait := _unread_for(ad, each)) > _LATE:
            healthy, remedy = False, "It is slow or stuck." if each.workers else "Run its handler, or remove it."
            yield Check("handlers", False, f"{name} lags by {each.lag:,} events and {phrases.age(wait)}. {remedy}")
    if healthy:
        yield Check("handlers", True, f"{phrases.count(len(subscriptions), 'subscription')}, none far behind.")
    alarms = list(itertools.islice(ad.find("alarm", live=True), _SHOWN))
    for alarm in alarms:
        yield Check("alarms", False, f"{alarm.id}: {alarm.facts.get('message', '')}")
    if not alarms:
        yield Check("alarms", True, "None stands.")


def _unread_for(ad: Client, subscription: Subscription) -> timedelta:
    """The age of the first event that it has not looked at."""
    try:
        first = ad.event(subscription.position + 1) if subscription.unread else None
    except (InvalidInput, Forbidden):  # that event has been pruned, or this user may not read the log
        first = None
    return ad.status().now - first.recorded if first else timedelta()


def _waited(ad: Client, subscription: Subscription) -> str:
    return phrases.age(wait) if (wait := _unread_for(ad, subscription)) else ""


def _show(checks: list[Check], more: dict[str, object]) -> None:
    if wants_json():
        emit_json({"ok": all(check.ok for check in checks), "checks": list(map(attrs.asdict, checks)), **more})
        return
    for check in checks:
        verdict = pad("ok" if check.ok else alert("FAULT"), 7)
        paragraph(verdict + pad(check.subject, 10), safe(check.detail).split(" "))
