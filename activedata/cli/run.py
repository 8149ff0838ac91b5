"""`activedata run`."""

from __future__ import annotations

import attrs
import click

from activedata import Client, Config, InvalidInput
from activedata.cli import phrases
from activedata.cli.failures import Exit
from activedata.cli.journal import journal, stopped_by_signals
from activedata.cli.options import json_option, load_config, open_client, url_option, wants_json
from activedata.cli.output import answer, emit_json, note, safe
from activedata.handlers import datasets
from activedata.handlers.provenance import Recalls
from activedata.handlers.rules import Rulebook
from activedata.logs import logger


@click.command()
@click.option("--once", is_flag=True, help="Catch up, and stop.")
@click.option("--existing", metavar="RULE", help="Apply this rule to the items that it has missed, and stop.")
@click.option("--dry-run", is_flag=True, help="With --existing, only list those items.")
@url_option
@json_option
def run(once: bool, existing: str | None, dry_run: bool) -> None:
    """Run the rules in activedata.toml, and keep its data sets.

    It logs a line for each action. Ctrl-C or SIGTERM lets running commands finish, and a second ends them. With --once
    or --existing, the exit status is 1 if a rule gave up on something.
    """
    if dry_run and existing is None:
        raise click.UsageError("--dry-run needs --existing RULE.")
    config = load_config()
    if config.path is None:
        raise InvalidInput("There is no activedata.toml in or above this folder. Rules go in one, under [rules.NAME].")
    with journal():
        rulebook = Rulebook(config)
        if existing is not None:
            rulebook.rule(existing)
        ad = open_client(create=not dry_run and has_work(config))
        if dry_run and existing is not None:
            _list_existing(ad, rulebook, existing)
            return
        with stopped_by_signals(rulebook.stop, rulebook.kill):
            went_well = _work(ad, config, rulebook, once, existing)
    if not went_well:
        click.get_current_context().exit(Exit.PROBLEMS)


def has_work(config: Config) -> bool:
    return bool(config.tables.get("rules") or config.tables.get("datasets") or config.tables.get("recalls"))


def attach(ad: Client, config: Config, rulebook: Rulebook) -> None:
    """Binds the handlers of the file's data sets, rules and recalls. A mistake in a rule leaves the store as it was."""
    rulebook.register(ad)
    rulebook.attach(ad, gatherers=datasets.subscriptions(config))  # first, since gathering may complete a set
    datasets.attach(ad, config)
    if config.tables.get("recalls"):
        Recalls(ad).attach()


def _work(ad: Client, config: Config, rulebook: Rulebook, once: bool, existing: str | None) -> bool:
    if existing is not None:
        rulebook.register(ad)
        applied = rulebook.apply(ad, existing)
        left = f" {applied.failed:,} failed or {'was' if applied.failed == 1 else 'were'} not reached: run this again."
        sentence = f"Applied {existing} to {phrases.count(applied.done, 'item')}.{left * bool(applied.failed)}"
        answer(sentence + _held(applied.held), {"rule": existing, **attrs.asdict(applied)})
        return not (applied.failed or applied.unsent or rulebook.stopping)
    attach(ad, config, rulebook)
    if not has_work(config):
        note(f"{config.path} has no [rules.NAME], [datasets.NAME] or recalls = true, so there is nothing to run.")
    elif once:
        summary = rulebook.once(ad)
        dead = f" Gave up on {summary.dead:,}: see `activedata dead-letters`." * bool(summary.dead)
        done = (
            "Stopped before catching up."
            if rulebook.stopping
            else f"Handled {phrases.count(summary.handled, 'event')}."
        )
        answer(done + dead + _held(summary.held), attrs.asdict(summary) | {"stopped": rulebook.stopping})
        return not (summary.dead or summary.unsent)
    else:
        logger(__name__).info("ready", rules=", ".join(rulebook.rules))
        rulebook.run(ad)
        logger(__name__).info("stopped")
    return True


def _held(alerts: int) -> str:
    return f" {phrases.count(alerts, 'alert')} will go in the next digest." if alerts else ""


def _list_existing(ad: Client, rulebook: Rulebook, name: str) -> None:
    rulebook.check(ad)
    count = 0
    for event in rulebook.existing(ad, name):
        count += 1
        if wants_json():
            emit_json({"model": event.model, "id": event.id, "version": event.version, "seq": event.seq})
        else:
            click.echo(f"{event.model}  {safe(event.id)}")
    note(f"{name} would be applied to {phrases.count(count, 'item')}.")
