"""Runs requests: applies each key once, gives each entry its own outcome, and logs refusals."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from activedata.errors import InvalidInput, KeyReused, Refused, Runaway, Stale, quote
from activedata.service import alarms, commands, deadlines, firing, linking, parking
from activedata.service.chains import Chains
from activedata.service.commands import ANNOTATE, CREATE, LINK, UNLINK, Command, Outcome, Request, as_refusal
from activedata.service.ledger import NEVER, Ledger
from activedata.service.tagging import Taggers
from activedata.service.turn import Key, Turn
from activedata.store.records import Entry, Refusal

_VERBS: dict[str, Callable[[Turn, Command, Key | None], Entry]] = {
    CREATE: firing.create,
    ANNOTATE: firing.annotate,
    LINK: linking.change_link,
    UNLINK: linking.change_link,
}


class Writer:
    """Works inside the caller's write transaction."""

    def __init__(self, ledger: Ledger, taggers: Taggers) -> None:
        self._ledger = ledger
        self._taggers = taggers
        self._chains = Chains()

    def turn(self, now: int, request: Request | None = None) -> Turn:
        return Turn(self._ledger, self._taggers, now, request)

    def write(self, requests: Sequence[Request], now: int) -> list[list[Outcome]]:
        """The outcome of each command of each request. Timers run last, so that a backlog sets off none."""
        ledger = self._ledger
        every = requests[0].commands if len(requests) == 1 else [c for request in requests for c in request.commands]
        if len(every) > 1:
            refs = [(c.model, c.id) for c in every]
            for c in [c for c in every if c.new_id is not None and c.model in ledger.catalog.nets]:
                step = ledger.catalog.nets[c.model].steps.get(c.name)
                if step and step.transition.starts and c.new_id:
                    refs.append((step.transition.starts, c.new_id))
            ledger.items.prefetch(refs)
            ledger.keys.prefetch([commands.caller_key(c.key) for c in every if c.key is not None])
        outcomes = [self._run(self.turn(now, request)) for request in requests]
        if self.has_chores(now):
            self.do_chores(now)
        return outcomes

    def has_chores(self, now: int) -> bool:
        return self._ledger.next_due < now or self._ledger.next_expiry < now or bool(self._taggers.failures)

    def do_chores(self, now: int) -> None:
        """Logs what the passing of time has made true, and raises alarms for taggers that failed."""
        turn = self.turn(now)
        parking.expire(turn)
        deadlines.notice_all_overdue(turn)
        while self._taggers.failures:
            tagger, message = self._taggers.failures.popitem()
            alarms.raise_alarm(turn, f"tagger/{tagger}", message)

    def _run(self, turn: Turn) -> list[Outcome]:
        request = turn.request
        repeats = dict(request.origin.repeats) if request.origin else None
        outcomes: list[Outcome] = []
        if request.atomic:
            try:
                with self._ledger.all_or_nothing():
                    for command in request.commands:
                        outcomes.append(self._apply(turn, command, repeats))
            except Refused as error:
                culprit = len(outcomes)
                innocent = Refusal("Refused", f"Not applied: entry {culprit} of this atomic batch was refused.")
                outcomes = [innocent] * len(request.commands)
                outcomes[culprit] = self._refuse(turn, request.commands[culprit], error)
                return outcomes
        else:
            for command in request.commands:
                try:
                    outcomes.append(self._apply(turn, command, repeats))
                except Refused as error:
                    outcomes.append(self._refuse(turn, command, error))
        if request.checkpoints:
            sql = "INSERT INTO checkpoints VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
            self._ledger.db.many(sql, request.checkpoints)
        return outcomes

    def _apply(self, turn: Turn, command: Command, repeats: dict[bytes, int] | None) -> Outcome:
        if command.key is not None:
            return self._once(turn, command, (commands.caller_key(command.key), commands.fingerprint(command)))
        if repeats is None or turn.origin is None:
            return self._perform(turn, command, None)
        # Only accepted commands are counted, so a redelivery lines up with the first run whatever was refused.
        act = commands.act(command)
        occurrence = repeats.get(act, 0)
        outcome = self._once(turn, command, (commands.handler_key(turn.origin, act, occurrence), b""))
        repeats[act] = occurrence + 1
        return outcome

    def _once(self, turn: Turn, command: Command, key: Key) -> Outcome:
        used = self._ledger.keys.use(key[0])
        if used is None or (entry := self._ledger.entry(used[1])) is None:
            return self._perform(turn, command, key)
        first = entry.item
        if used[0] != key[1]:
            raise KeyReused(
                f"The key {quote(command.key)} was used for another command: event {entry.seq}, "
                f"{first.model}.{entry.name} on {quote(first.id)}. A repeat must have the same arguments."
            )
        if self._is_permission(command) and (number := turn.items.get(first.model, first.id).number) != first.number:
            raise Stale(
                f"{first.model}.{entry.name} was granted for version {first.number} of {quote(first.id)}, "
                f"which is now at version {number}. That permission does not cover the newer content."
            )
        return entry

    def _perform(self, turn: Turn, command: Command, key: Key | None) -> Outcome:
        ledger = self._ledger
        if turn.origin is not None:
            self._chains.count(turn.origin, command)
        if command.deferred and self._is_permission(command):
            raise InvalidInput(
                f"{command.model}.{command.name} is a permission, so its answer must be waited for: "
                "use publish, not submit."
            )
        verb = _VERBS.get(command.name, firing.fire) if command.park is None else parking.fire_or_park
        if ledger.next_expiry == NEVER:
            return verb(turn, command, key)
        mark = len(ledger.pending)
        outcome = verb(turn, command, key)
        parking.wake(turn, ledger.pending[mark:])
        return outcome

    def _is_permission(self, command: Command) -> bool:
        net = self._ledger.catalog.nets.get(command.model)
        step = net.steps.get(command.name) if net else None
        return step is not None and self._ledger.catalog.asks_permission(step)

    def _refuse(self, turn: Turn, command: Command, error: Refused) -> Refusal:
        if isinstance(error, Runaway) and turn.origin is not None:  # one more event could be one more link
            alarms.raise_alarm(turn, f"runaway/{turn.origin.subscription}", str(error))
        else:
            turn.refuse(command, error)
        return as_refusal(error)
