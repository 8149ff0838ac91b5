"""Carries out one operation for one user, after checking that user's rights and the arguments."""

from __future__ import annotations

import socket
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from activedata import limits
from activedata.errors import Forbidden
from activedata.net import notation
from activedata.net.text import check_count, check_text
from activedata.server import admission, relay
from activedata.server.jobs import Jobs
from activedata.server.presence import Presence
from activedata.server.settings import ADMIN, REGISTER, Settings
from activedata.service.deliveries import Lease, Policy, Report
from activedata.service.iql.records import Answer, Question
from activedata.service.queries import Found, Search, Stretch
from activedata.service.roll import REMOTE
from activedata.service.scout import Outlook
from activedata.service.subscriptions import Filter
from activedata.transport import wire
from activedata.transport.embedded import Embedded


class Operations:
    """An operation with no method here goes to the service as it is."""

    def __init__(self, store: Embedded, settings: Settings, presence: Presence, takes_json: Callable[[], bool]) -> None:
        self.jobs = Jobs(store)
        self._store = store
        self._takes_json = takes_json
        self._service = store.service
        self._access = settings.access
        self._presence = presence
        self._attending: set[str] = set()
        self._started = self._service.status().now

    def run(self, user: str, operation: str, arguments: tuple[Any, ...]) -> Any:
        if (right := wire.OPERATIONS[operation].right) is not None:
            self._access.check(user, right)
        if (own := getattr(self, f"_{operation}", None)) is not None:
            return own(user, *arguments)
        return getattr(self._service, operation)(*arguments)

    def give_up(self, worker: str) -> None:
        self._attending.discard(worker)
        self._service.leave(worker)

    def _describe(self, user: str) -> wire.Description:
        now, rights = self._service.status().now, self._access.describe(user)
        where = version("activedata"), socket.gethostname(), self._store.url
        return wire.Description(*where, self._started, now, user, rights, self._takes_json())

    def _register(self, user: str, models: list[tuple[str, str]], rename: dict[str, str], publisher: str) -> Any:
        known = dict(self._service.models())
        # Every program registers its models as it starts. That needs no right while it changes nothing.
        if any(notation.to_json(notation.from_json(name, text)) != known.get(name) for name, text in models):
            self._access.check(user, REGISTER)
        return self._service.register(models, rename, check_text(publisher, "The publisher's name"), user=user)

    def _claim(self, user: str, model: str, id: str, holder: str, token: str, ttl: int) -> int:
        self._access.check_publish(user, model)
        admission.check_span(ttl, "ttl")
        return self._service.claim(model, id, check_text(holder, "The holder"), check_text(token, "The token"), ttl)

    def _renew(self, user: str, model: str, id: str, token: str, ttl: int) -> None:
        self._access.check_publish(user, model)
        admission.check_span(ttl, "ttl")
        self._service.renew(model, id, token, ttl)

    def _release(self, user: str, model: str, id: str, token: str) -> None:
        self._access.check_publish(user, model)
        self._service.release(model, id, token)

    def _find(self, user: str, search: Search, after: int, upto: int | None, limit: int) -> Found:
        check_count(len(search.tags), "The number of tags", least=0, most=limits.TAGS)
        return self._service.find(search, after, upto, check_count(limit, "The size of a page"))

    def _search(self, user: str, prefix: str, limit: int) -> Any:
        return self._service.search(check_text(prefix, "prefix", limits.ID_LENGTH), check_count(limit, "limit"))

    def _latest(self, user: str, before: int | None, limit: int, refused: bool) -> Any:
        return self._service.latest(before and check_count(before, "before"), check_count(limit, "limit"), refused)

    def _read(self, user: str, filter: Filter, after: int | None) -> Stretch:
        return self._service.read(admission.admit_filter(filter), after)

    def _subscribe(self, user: str, name: str, filter: Filter, since: int | None, replace: bool) -> None:
        if check_text(name, "A subscription's name") == relay.SUBSCRIPTION:
            raise Forbidden(f"The name {name} is kept for the service's own relay of events.")
        self._access.check_name(user, name)
        check_count(since or 0, "since", least=0)
        self._service.subscribe(name, admission.admit_filter(filter), since, replace, user=user)

    def _unsubscribe(self, user: str, name: str) -> None:
        self._service.unsubscribe(name, user=self._owner(user))

    def _redrive(self, user: str, name: str, letters: list[tuple[int, int]]) -> int:
        return self._service.redrive(name, letters, user=self._owner(user))

    def _beat(self, user: str, workers: list[str]) -> None:
        for worker in workers[:100]:
            self._worker(user, worker)

    def _attend(self, user: str, worker: str, names: list[str]) -> None:
        check_count(len(names), "The number of a worker's subscriptions", least=0, most=100_000)
        self._service.attend(worker := self._worker(user, worker), names)
        self._attending.add(worker)

    def _leave(self, user: str, worker: str) -> None:
        self.give_up(worker := self._worker(user, worker))
        self._presence.dismiss(worker)

    def _poll(self, user: str, worker: str, save: bool) -> Outlook:
        return self._service.poll(self._known(user, worker), save)

    def _exchange(self, user: str, worker: str, name: str, report: Report | None, want: int, policy: Policy) -> Lease:
        admission.check_span(policy.backoff, "backoff")
        report, want = report and admission.admit_report(report), check_count(want, "want", least=0)
        return self._service.exchange(self._known(user, worker), name, report, want, policy, user=user)

    def _retain(self, user: str, keep: int | None) -> None:
        admission.check_span(keep or 0, "The retention")
        self._service.retain(keep)

    def _iql(self, user: str, name: str, question: Question) -> Answer | None:
        return self.jobs.queries.follow(user, check_text(name, "A query's name"), question)

    def _end_iql(self, user: str, name: str) -> None:
        self.jobs.queries.end(user, name)

    def _verify(self, user: str, name: str, start: bool) -> wire.Job:
        return self.jobs.follow(user, "verify", name, start)

    def _backup(self, user: str, name: str, start: bool) -> wire.Job:
        return self.jobs.follow(user, "backup", name, start)

    def _download(self, user: str, name: str, offset: int) -> bytes:
        return self.jobs.download(user, name, offset)

    def _owner(self, user: str) -> str:
        """An administrator may end or redrive anyone's subscription. Nobody may take another's events."""
        return "" if self._access.has(user, ADMIN) else user

    def _worker(self, user: str, worker: str) -> str:
        """The worker's full name, which no other user can spell. To be named is to be heard."""
        name = f"{REMOTE}{check_text(worker, 'A worker', 100).replace('/', '')}/{user}"
        self._presence.hear(name)
        return name

    def _known(self, user: str, worker: str) -> str:
        if (name := self._worker(user, worker)) not in self._attending:
            raise wire.Forgotten("The service does not know this worker.")
        return name
