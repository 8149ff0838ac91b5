"""The client's side of subscriptions: handlers, running them, and their dead letters."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from activedata.client import values
from activedata.client.reading import Patterns, event_filter
from activedata.client.runner import Runner
from activedata.client.session import Session
from activedata.client.values import DeadLetter, Drained, ItemRef, LifeCycle
from activedata.client.worker import Binding, Handler
from activedata.errors import AlreadyExists, InvalidInput, quote
from activedata.net.text import check_count, check_list, check_text
from activedata.net.times import Duration, microseconds, moment, patience
from activedata.service.backlog import PAGE, Letter
from activedata.service.deliveries import Policy

H = TypeVar("H", bound=Handler)
_REDRIVEN_PER_COMMIT = 2_000


class Subscribing:
    """A subscription gets every matching event at least once, in log order for each item, whenever it next runs."""

    _session: Session
    _runner: Runner

    def on(
        self,
        pattern: Patterns = "*",
        *,
        name: str,
        tags: Iterable[str] = (),
        where: str | None = None,
        lifecycle: ItemRef | LifeCycle | None = None,
        since: int | None = None,
        replace: bool = False,
        retries: int = 3,
        backoff: Duration = 0.5,
    ) -> Callable[[H], H]:
        """A decorator that subscribes, as `subscribe` does, and makes the function the handler in this process.

        If the handler raises, it is tried `retries` more times, after `backoff` seconds and then twice as long
        each time, and the event then becomes a dead letter. What it publishes from its own thread applies once,
        however often it runs; its other effects may repeat.
        """
        policy = Policy(check_count(retries, "retries", least=0), microseconds(backoff, "backoff"))
        self.subscribe(pattern, name=name, tags=tags, where=where, lifecycle=lifecycle, since=since, replace=replace)

        def bind(handler: H) -> H:
            if not callable(handler) or inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
                raise InvalidInput(f"The handler of {quote(name)} must be a function that does not yield.")
            bound = self._runner.bindings.get(name)
            if bound is not None and not replace and _title(bound.handler) != _title(handler):
                raise AlreadyExists(
                    f"{_title(bound.handler)} handles {quote(name)} already. Give each handler a name of its own, "
                    "or pass replace=True."
                )
            self._runner.bind(name, Binding(handler, policy))
            return handler

        return bind

    def subscribe(
        self,
        pattern: Patterns = "*",
        *,
        name: str,
        tags: Iterable[str] = (),
        where: str | None = None,
        lifecycle: ItemRef | LifeCycle | None = None,
        since: int | None = None,
        replace: bool = False,
    ) -> None:
        """Makes a durable subscription, unless it exists. Its events wait until some process runs a handler.

        It takes the events that match a pattern ("storage.write", "storage.*", "*.overdue"), have all the `tags`,
        satisfy `where` and belong to the `lifecycle` of that item. A new one starts from now, or after the event
        `since`. Another filter under the same name raises `AlreadyExists`, unless `replace`, which keeps the position.
        """
        wanted = event_filter(pattern or (), tags, where, lifecycle)
        start = None if since is None else check_count(since, "since", least=0)
        self._session.service.subscribe(_name(name), wanted, start, bool(replace))

    def unsubscribe(self, name: str) -> None:
        """Ends a subscription, and drops its undelivered events and its dead letters."""
        self._session.service.unsubscribe(_name(name))
        self._runner.bind(name, None)

    def start(self) -> None:
        """Runs the handlers in the background until `stop` or `close`. Each subscription has its own thread."""
        self._session.check_open()
        self._runner.start()

    def stop(self, timeout: Duration | None = None) -> None:
        """Ends `start` or `run`, and waits up to `timeout` seconds for handlers to finish the events they have."""
        self._runner.stop(patience(timeout))

    def run(self) -> None:
        """Runs the handlers until `stop` is called, or until Ctrl-C. It outlasts outages, and raises `InvalidStore`."""
        self._session.check_open()
        shift = self._runner.start()
        try:
            shift.await_dismissal()
        finally:
            self.stop()
        if shift.fatal is not None:
            raise shift.fatal

    def drain(self, timeout: Duration | None = None) -> Drained:
        """Runs the handlers until they have caught up, through all retries and all that they publish.

        Returns how many events they have handled, and given up on, since the last drain. Raises `TimedOut`.
        """
        self._session.check_open()
        self._session.outbox.flush()
        return self._runner.drain(patience(timeout))

    def subscriptions(self) -> list[values.Subscription]:
        found = []
        for each in self._session.service.backlogs():
            name, wanted, position = each.subscription.name, each.subscription.filter, each.subscription.position
            life = wanted.lifecycle and (wanted.lifecycle if wanted.lifecycle[2] else wanted.lifecycle[:2])
            counts = each.unread, each.leased, each.held, each.dead, each.workers, each.subscription.owner or None
            found.append(
                values.Subscription(
                    name, wanted.patterns, frozenset(wanted.tags), wanted.where, life, position, *counts
                )
            )
        return found

    def match(self, name: str, seq: int) -> values.Match:
        """Whether a subscription takes an event, why not, and how far it has got with it."""
        verdict = self._session.service.explain(_name(name), check_count(seq, "seq"))
        return values.Match(values.as_event(verdict.entry, self._session.name), verdict.status, tuple(verdict.reasons))

    def dead_letters(self, name: str | None = None, *, limit: int | None = None, after: int = 0) -> list[DeadLetter]:
        """The events whose handler gave up, in all subscriptions, or in one and `after` a seq."""
        client, most = self._session.name, None if limit is None else check_count(limit, "limit")
        return [
            DeadLetter(
                it.subscription, values.as_event(it.entry, client), it.attempts, moment(it.died), it.error, it.trace
            )
            for it in itertools.islice(self._dead_letters(name, after, most or PAGE), most)
        ]

    def redrive(self, name: str | None = None, *, seqs: Iterable[int] | None = None) -> int:
        """Gives dead letters a fresh set of tries, when their handler next runs. Returns how many."""
        chosen = None if seqs is None else {check_count(seq, "A seq") for seq in check_list(seqs, "seqs")}
        found = self._dead_letters(name)
        if name is not None and chosen:
            last = max(chosen)
            found = itertools.takewhile(lambda each: each.entry.seq <= last, self._dead_letters(name, min(chosen) - 1))
        letters = [(letter.subscription, letter.entry.seq, letter.died) for letter in found]
        count = 0
        for subscription, group in itertools.groupby(letters, key=lambda letter: letter[0]):
            due = [(seq, died) for _, seq, died in group if chosen is None or seq in chosen]
            for start in range(0, len(due), _REDRIVEN_PER_COMMIT):
                count += self._session.service.redrive(subscription, due[start : start + _REDRIVEN_PER_COMMIT])
        self._session.transport.bell.ring()
        return count

    def _dead_letters(self, name: str | None, seq: int = 0, page_size: int = PAGE) -> Iterator[Letter]:
        after = name or "", check_count(seq, "after", least=0)
        while page := self._session.service.dead_letters(None if name is None else _name(name), after, page_size):
            yield from page
            after = page[-1].subscription, page[-1].entry.seq


def _name(name: str) -> str:
    return check_text(name, "A subscription's name")


def _title(handler: Handler) -> str:
    """The same for a function and its redefinition, as when a notebook's cell is run again."""
    name = str(getattr(handler, "__qualname__", type(handler).__name__))
    return f"{name} on line {handler.__code__.co_firstlineno}" if name.endswith("<lambda>") else name
