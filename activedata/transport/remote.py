"""The service on another machine, reached through RabbitMQ or over HTTP."""

from __future__ import annotations

import contextlib
import functools
import os
import time
import uuid
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from activedata.errors import ActiveDataError, Unavailable, UnknownSubscription
from activedata.net.times import SECOND, spell
from activedata.service.clock import Clock
from activedata.service.commands import Outcome, Request
from activedata.service.iql.records import Answer, Question
from activedata.service.senders import Parcel
from activedata.service.service import Service
from activedata.service.verification import Verification
from activedata.store.database import Progress
from activedata.store.sqlite import new_backup
from activedata.transport import wire
from activedata.transport.inquiry import Carrier, Destination
from activedata.transport.interface import Bell, Check, Health

_WATCH_AGAIN = 2.0
_GLANCE, _GLANCE_AGAIN = 0.25, 30.0
_SKEW = 5.0
_ASK_AGAIN = 0.002, 0.25


class Remote:
    """A `Transport`. It does not wait to connect, so a program can start while the service is out of reach."""

    created = False
    poll_interval = 0.25

    def __init__(self, url: str, clock: Clock | None = None) -> None:
        self.address, self._new_carrier = _way_to(url)
        self.url, self.timeout = str(self.address), self.address.timeout
        self.spool: Path | None = self.address.spool
        self._glanced = -float("inf")
        self.service = cast(Service, _Proxy(self))
        self._clock = clock or Clock()
        self._closed = False
        self._begin()
        _open.add(self)

    def call(self, operation: str, *arguments: Any, timeout: float | None = None) -> Any:
        body = self.caller.ask(
            operation, wire.encode(arguments), timeout or self.timeout, wire.OPERATIONS[operation].changes
        )
        return wire.decode_result(operation, body)

    def write(self, requests: list[Request]) -> list[list[Outcome]]:
        # A sender has one parcel in flight, so each concurrent caller borrows its own.
        try:
            sender, first = self._senders.pop()
        except IndexError:
            sender, first = uuid.uuid4().hex, 1
        try:
            return self.deliver(Parcel(sender, first, requests))
        finally:
            self._senders.append((sender, first + len(requests)))

    def deliver(self, parcel: Parcel) -> list[list[Outcome]]:
        outcomes: list[list[Outcome]] = self.call("deliver", parcel)
        return outcomes

    def models_at_hand(self) -> list[tuple[str, str]] | None:
        if time.monotonic() - self._glanced > _GLANCE_AGAIN:
            try:
                return cast(list[tuple[str, str]], self.call("models", timeout=_GLANCE))
            except ActiveDataError:
                self._glanced = time.monotonic()
        return None

    def examine(self, timeout: float) -> Health:
        caller = self.caller
        checks = caller.examine(timeout)
        if not all(check.ok for check in checks):
            return checks
        try:
            self.call("status", timeout=timeout)
            start = time.monotonic()
            service: wire.Description = self.call("describe", timeout=timeout)
        except ActiveDataError as error:
            return [*checks, caller.blame(error)]
        trip, skew = time.monotonic() - start, (service.now - self._clock.microseconds()) / SECOND
        up = spell((service.now - service.started) // SECOND * SECOND)
        clocks = f"The service's is {abs(skew):.1f} s {'ahead of' if skew > 0 else 'behind'} this machine's."
        return [
            *checks,
            Check("service", True, f"{service.version} on {service.host}, up {up}, answered in {trip * 1_000:.1f} ms"),
            Check("store", True, service.store),
            Check(
                "user", True, f"{service.user or 'Whoever has the token'} may: {', '.join(['query', *service.rights])}"
            ),
            Check("clock", abs(skew) < _SKEW + trip, clocks),
            *caller.appraise(service),
        ]

    def now(self) -> int:
        return self._clock.microseconds()

    def idle_until(self, moment: int) -> None:
        self._clock.skip_to(moment)

    def owns(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.address.spool.parent))

    def iql(self, question: Question) -> Answer:
        name, start, (soonest, latest) = uuid.uuid4().hex, time.monotonic(), _ASK_AGAIN
        try:
            while (answer := self.call("iql", name, question)) is None:
                if (waited := time.monotonic() - start) > question.timeout / SECOND + self.timeout:
                    raise Unavailable(f"The service at {self.url} has been too busy with other queries for this one.")
                time.sleep(min(soonest + waited / 8, latest))
            return cast(Answer, answer)
        finally:
            with contextlib.suppress(ActiveDataError):  # silence says the same, a little later
                self.call("end_iql", name, timeout=1)

    def verify(self, progress: Progress) -> Verification:
        return cast(Verification, self._job("verify", uuid.uuid4().hex, progress).verification)

    def backup(self, target: Path, progress: Progress) -> None:
        with new_backup(target) as draft, draft.open("wb") as file:
            name = uuid.uuid4().hex
            size = self._job("backup", name, lambda done, total: progress(done, 2 * total)).size
            while file.tell() < size:
                file.write(self.call("download", name, file.tell()))
                progress(size + file.tell(), 2 * size)

    def close(self) -> None:
        self._closed = True
        self._finalizer()

    def _begin(self) -> None:
        self.caller = self._new_carrier()
        self.bell: Bell = _RemoteBell(self.caller)
        self._senders: list[tuple[str, int]] = []
        self._finalizer = weakref.finalize(self, self.caller.close)
        self._finalizer.atexit = False
        self.caller.start()

    def _job(self, operation: str, name: str, progress: Progress) -> wire.Job:
        job: wire.Job = self.call(operation, name, True)
        pause = 0.005
        while not job.finished:
            time.sleep(pause := min(2 * pause, 0.25))
            job = self.call(operation, name, False)
            progress(job.done, job.total)
        return job


def _way_to(url: str) -> tuple[Destination, Callable[[], Carrier]]:
    """Each way is imported late, since a program needs only one."""
    if url.lower().startswith("http"):
        from activedata.transport.courier import Courier
        from activedata.transport.endpoint import Endpoint

        return (endpoint := Endpoint.parse(url)), functools.partial(Courier, endpoint)
    from activedata.transport.address import Address
    from activedata.transport.caller import Caller

    return (address := Address.parse(url)), functools.partial(Caller, address)


class _Proxy:
    """Stands for the `Service`: each of its methods is a call of the same name."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._served: dict[str, list[str]] = {}

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        if operation not in wire.OPERATIONS:
            raise AttributeError(operation)
        return functools.partial(self._remote.call, operation)

    def attend(self, worker: str, names: list[str]) -> None:
        self._served[worker] = names
        self._remote.caller.workers = frozenset(self._served)
        self._remote.call("attend", worker, names)

    def poll(self, worker: str, *arguments: Any) -> Any:
        return self._as_worker("poll", worker, *arguments)

    def exchange(self, worker: str, *arguments: Any) -> Any:
        return self._as_worker("exchange", worker, *arguments)

    def leave(self, worker: str) -> None:
        self._served.pop(worker, None)
        self._remote.caller.workers = frozenset(self._served)
        with contextlib.suppress(ActiveDataError):  # silence says the same, a little later
            self._remote.call("leave", worker, timeout=1)

    def unsubscribe(self, name: str) -> None:
        self._remote.call("dead_letters", name, (name, 2**62), 1)  # raises if there is no such subscription
        with contextlib.suppress(UnknownSubscription):  # then this was a repeat, and the first copy ended it
            self._remote.call("unsubscribe", name)

    def _as_worker(self, operation: str, worker: str, *arguments: Any) -> Any:
        for _ in range(10):
            try:
                return self._remote.call(operation, worker, *arguments)
            except wire.Forgotten:
                self._remote.call("attend", worker, self._served[worker])
        raise Unavailable(f"The service at {self._remote.url} keeps starting anew.")


class _RemoteBell(Bell):
    """While anyone waits, one request is left with the service, which answers it when the log grows."""

    def __init__(self, caller: Carrier) -> None:
        super().__init__()
        self._caller = caller
        self._seq = -1
        self._asked = -_WATCH_AGAIN

    def wait(self, rung: int, seconds: float) -> None:
        if (now := time.monotonic()) - self._asked >= _WATCH_AGAIN:
            self._asked = now
            self._caller.watch(wire.encode((self._seq,)), self._heard)
        super().wait(rung, seconds)

    def _heard(self, news: tuple[str, bytes]) -> None:
        if news[0] == wire.RESULT:
            self._seq, self._asked = wire.decode_result("watch", news[1]), -_WATCH_AGAIN
            self.ring()


_open: weakref.WeakSet[Remote] = weakref.WeakSet()
_inherited: list[Carrier] = []


def _after_fork_in_child() -> None:
    """The connection is still the parent's, so it is neither used nor closed, and is kept from being collected."""
    for remote in _open:
        remote._finalizer.detach()
        _inherited.append(remote.caller)
        cast(_Proxy, remote.service)._served.clear()
        if not remote._closed:
            remote._begin()


os.register_at_fork(after_in_child=_after_fork_in_child)
