"""Runs requests: applies each key once, gives each entry its own outcome, and logs refusals."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from activedata import limits
from activedata.errors import InvalidInput, Refused, Runaway
from activedata.service import alarms, automatic, deadlines, firing, linking, parking, repeats, subscriptions
from activedata.service.chains import Chains
from activedata.service.commands import ANNOTATE, CREATE, LINK, UNLINK, Command, Outcome, Request, as_error, as_refusal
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
_TOO_HEAVY = (
    f"The events of this batch hold more than {limits.BATCH_FACTS_BYTES >> 20} MiB of facts already. "
    "Send the rest in another."
)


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
            refs += [end[:2] for c in every if c.ends for end in c.ends]
            refs += [source[:2] for c in every if c.derived_from for source in c.derived_from if not source[2]]
            ledger.items.prefetch(refs)
            ledger.keys.prefetch([repeats.caller_key(c.key) for c in every if c.key is not None])
        outcomes = [(self._rehearse if each.rehearsal else self._run)(self.turn(now, each)) for each in requests]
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

    def _rehearse(self, turn: Turn) -> list[Outcome]:
        with contextlib.suppress(Refused), self._ledger.all_or_nothing():
            outcomes = self._run(turn)
            raise Refused("A rehearsal leaves nothing behind.")
        return outcomes

    def _run(self, turn: Turn) -> list[Outcome]:
        ledger, request = self._ledger, turn.request
        origin = request.origin
        if origin and request.user and (subscription := subscriptions.find(ledger, origin.subscription)):
            try:  # or one user could use up the keys of another's handler
                subscriptions.check_owner(subscription, request.user)
            except Refused as error:
                return [as_refusal(error)] * len(request.commands)
        attempts = dict(origin.attempts) if origin else {}
        outcomes: list[Outcome] = []
        room = limits.BATCH_FACTS_BYTES
        keyed = None if request.rehearsal else origin
        settles, settled = bool(ledger.catalog.automatic), len(ledger.pending)
        try:
            with ledger.all_or_nothing() if request.atomic else contextlib.nullcontext():
                for command in request.commands:
                    key = repeats.key_of(ledger, command, keyed, attempts) if keyed or command.key else None
                    if settles and repeats.is_permission(ledger, command):  # it must not see a place that is outdated
                        automatic.settle(turn, settled)
                        settled = len(ledger.pending)
                    try:
                        if room < 0:
                            raise InvalidInput(_TOO_HEAVY)
                        outcome = (key and repeats.earlier_answer(ledger, turn.now, command, key)) or self._perform(
                            turn, command, key
                        )
                        outcomes.append(outcome)
                        if type(outcome) is Entry:
                            room -= len(outcome.item.facts)
                    except Refused as error:
                        if request.atomic:
                            raise
                        outcomes.append(as_refusal(error) if room < 0 else self._refuse(turn, command, key, error))
        except Refused as error:
            culprit = len(outcomes)
            innocent = Refusal("Refused", f"Not applied: entry {culprit} of this atomic batch was refused.")
            outcomes = [innocent] * len(request.commands)
            outcomes[culprit] = self._refuse(turn, command, key, error)
            return outcomes
        if settles:
            automatic.settle(turn, settled)
        if request.checkpoints:
            sql = "INSERT INTO checkpoints VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
            ledger.db.many(sql, request.checkpoints)
        return outcomes

    def _perform(self, turn: Turn, command: Command, key: Key | None) -> Outcome:
        ledger = self._ledger
        if command.refusal is not None:
            raise as_error(command.refusal)
        if turn.origin is not None:
            self._chains.count(turn.origin, command)
        if command.deferred and repeats.is_permission(ledger, command):
            raise InvalidInput(
                f"{command.model}.{command.name} is a permission, so its answer must be waited for: "
                "it cannot be submitted, spooled or queued."
            )
        verb = _VERBS.get(command.name, firing.fire) if command.park is None else parking.fire_or_park
        if ledger.next_expiry == NEVER:
            return verb(turn, command, key)
        mark = len(ledger.pending)
        outcome = verb(turn, command, key)
        parking.wake(turn, ledger.pending[mark:])
        return outcome

    def _refuse(self, turn: Turn, command: Command, key: Key | None, error: Refused) -> Refusal:
        if isinstance(error, Runaway) and turn.origin is not None:  # one more event could be one more link
            alarms.raise_alarm(turn, f"runaway/{turn.origin.subscription}", str(error))
        else:
            turn.refuse(command, error, repeats.refusal_key(key[0]) if key and command.key is None else None)
        return as_refusal(error)
