"""`activedata ls`, `tail` and `alarms`. Each writes as it reads, in constant memory."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator

import click

from activedata import Client, Event, Item
from activedata.cli import phrases, records
from activedata.cli.arguments import DURATION
from activedata.cli.deadlines import Deadlines
from activedata.cli.failures import Exit
from activedata.cli.layout import alert, listed, paragraph, table
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import emit_json, note, progress, safe
from activedata.net.model import ALARM

_ALARMS_COUNTED = 100
_FIRST_STRETCH = 1_000

tag_filter = click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only with this tag. Repeat for more.")
where_filter = click.option("--where", metavar="GUARD", help="Only where this holds, such as 'facts.size > 1e6'.")


@click.command()
@click.argument("model", required=False)
@click.option("--place", metavar="PLACE", help="Only with a token on this place: Written, or storage.Written.")
@tag_filter
@where_filter
@click.option("--prefix", metavar="TEXT", help="Only ids that start with this.")
@click.option("--older-than", type=DURATION, help="Only with a token that has been on its place this long.")
@click.option("--live/--ended", default=None, help="Only items that have not terminated, or only those that have.")
@url_option
@json_option
def ls(
    model: str | None,
    place: str | None,
    tags: tuple[str, ...],
    where: str | None,
    prefix: str | None,
    older_than: str | None,
    live: bool | None,
) -> None:
    """List items, by model, place, tag, fact or age."""
    ad = open_client()
    items = ad.find(model, place=place, tags=tags, where=where, prefix=prefix, live=live, older_than=older_than)
    deadlines = Deadlines(ad)
    if wants_json():
        for item in items:
            emit_json(records.item(item, deadlines))
    elif not table(["model", "place", "age", "tags", "id"], (_row(item, deadlines) for item in items)):
        note("No items match.")
    mention_alarms(ad)


def _row(item: Item, deadlines: Deadlines) -> list[str]:
    age = phrases.age(max(map(deadlines.stay, item.tokens)))
    if any(map(deadlines.passed, item.tokens)):
        age = alert(f"{age} overdue")
    return [item.model, phrases.places(item.tokens), age, safe(",".join(sorted(item.tags))) or "-", safe(item.id)]


@click.command()
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
@click.option("-n", "--lines", type=click.IntRange(0, 10**6), metavar="N", help="The last N events.  [default: 20]")
@click.option("--since", type=click.IntRange(0), metavar="SEQ", help="Every event after this one; 0 for the whole log.")
@click.option("-f", "--follow", is_flag=True, help="Then wait for new events, until Ctrl-C.")
@tag_filter
@where_filter
@url_option
@json_option
def tail(
    patterns: tuple[str, ...],
    lines: int | None,
    since: int | None,
    follow: bool,
    tags: tuple[str, ...],
    where: str | None,
) -> None:
    """Show the last events, and follow new ones.

    A PATTERN is a transition, such as storage.write, 'storage.*' or '*.refused'. Without one, every event is shown.
    """
    if lines is not None and since is not None:
        raise click.UsageError("Give --lines or --since, not both.")
    ad = open_client()
    read = functools.partial(ad.follow, patterns or None, tags=tags, where=where)
    end = ad.status().seq
    if since is None:
        past: Iterable[Event] = _last(read, 20 if lines is None else lines, end)
    elif since > end:
        raise click.UsageError(f"--since is {since}, and the log ends at event {end}.")
    else:
        past = _between(read, since, end)
    coming = read(since=end)  # this checks the filter even if nothing else does
    if follow:
        mention_alarms(ad)
    longest = max(
        len(f"{name}.{step}")
        for name, model in ad.models().items()
        for step in ("annotate", *(transition.name for transition in model.transitions))
    )
    shown = False
    for event in itertools.chain(past, coming if follow else ()):
        shown = True
        if wants_json():
            emit_json(records.event(event))
        else:
            click.echo(phrases.event_line(event, len(str(end)), longest))
    if not shown and lines != 0 and not wants_json():
        note("No events match.")
    mention_alarms(ad)


def _between(read: Callable[..., Iterator[Event]], after: int, last: int) -> Iterator[Event]:
    return itertools.takewhile(lambda event: event.seq <= last, read(since=after, timeout=0))


def _last(read: Callable[..., Iterator[Event]], wanted: int, end: int) -> list[Event]:
    """The log reads only forwards, so this reads ever longer stretches, each ending where the one before began."""
    found: list[Event] = []
    last, stretch = end, _FIRST_STRETCH
    with progress("Searching the log") as report:
        while last > 0 and len(found) < wanted:
            after = max(0, last - stretch)
            found[:0] = collections.deque(_between(read, after, last), maxlen=wanted - len(found))
            last, stretch = after, stretch * 4
            report(end - last, end)
    return found


@click.command()
@url_option
@json_option
def alarms() -> None:
    """List the standing alarms, and exit with status 1 if there are any.

    To clear one: activedata publish alarm.clear ID
    """
    ad = open_client()
    deadlines, standing = Deadlines(ad), False
    for alarm in ad.find(ALARM.name, live=True):
        standing = True
        if wants_json():
            emit_json(records.item(alarm, deadlines))
        else:
            click.echo(f"{alert(safe(alarm.id))}  for {phrases.age(deadlines.stay(alarm.tokens[0]))}")
            paragraph("    ", safe(alarm.facts.get("message", "(no message)")).split(" "))
    if standing:
        raise click.exceptions.Exit(Exit.PROBLEMS)
    if not wants_json():
        note("No alarm stands.")


def mention_alarms(ad: Client) -> None:
    """Says on stderr that alarms stand, if any do, so that whoever looks at the store learns of them."""
    ids = [alarm.id for alarm in itertools.islice(ad.find(ALARM.name, live=True), _ALARMS_COUNTED)]
    if ids:
        number = f"{len(ids)}{' or more' * (len(ids) == _ALARMS_COUNTED)}"
        subject = "An alarm stands" if len(ids) == 1 else f"{number} alarms stand"
        names = " ".join(listed([*ids[:2], "..."] if len(ids) > 2 else ids))
        note(f"{subject} ({names}). See `activedata alarms`.", urgent=True)
