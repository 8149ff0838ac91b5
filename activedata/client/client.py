"""The client, and `connect`."""

from __future__ import annotations

import atexit
import contextlib
import os
import secrets
import sys
import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from activedata.client import config, verbs
from activedata.client.batch import Batch
from activedata.client.claim import Claim
from activedata.client.outbox import open_outbox
from activedata.client.querying import Querying
from activedata.client.reading import Reading, ref
from activedata.client.receipt import Receipt
from activedata.client.runner import Runner
from activedata.client.session import Session
from activedata.client.subscribing import Subscribing
from activedata.client.tracing import Tracing
from activedata.client.upkeep import Upkeep
from activedata.client.values import Event, Registration, as_event
from activedata.errors import ActiveDataError, InvalidInput, InvalidModel, quote
from activedata.net import notation
from activedata.net.catalog import Catalog
from activedata.net.model import Model
from activedata.net.text import check_text, storable
from activedata.net.times import Duration, microseconds
from activedata.service.clock import Clock
from activedata.service.commands import Command, Outcome, as_error
from activedata.store.records import Entry, Refusal
from activedata.transport.interface import Transport
from activedata.transport.opening import open_transport

if TYPE_CHECKING:
    from activedata.adapters.provenance import Run

_EXIT_PATIENCE = 5.0


def connect(url: str | os.PathLike[str] | None = None, *, name: str | None = None, create: bool = True) -> Client:
    """Connects to a store (a path or postgresql://), to a service (amqp(s):// or http(s)://), or as a .toml file says.

    With no argument it uses `ACTIVEDATA_URL`, then the nearest `activedata.toml` or `activedata.db` in or above the
    working folder. A store that does not exist is created, unless `create` is false. `name` is the `publisher` of
    this client's events; by default each client has a name of its own.
    """
    if url is not None and not isinstance(url, str | os.PathLike):
        raise InvalidInput(f"The URL must be a string or a path, not {quote(url)}.")
    url = config.default_url() if url is None else os.fspath(url)
    if config.names_config(url):
        url = config.Config.load(url).url
    return Client(open_transport(url, create=create), name)


class Client(verbs.Verbs[Event], Reading, Tracing, Querying, Subscribing, Upkeep):
    """A connection to the service. It is safe to use from several threads, and on both sides of a fork.

    Each writing verb returns its `Event` once that is on disk, or raises: `Refused` and `Unavailable` if nothing
    happened, `OutcomeUnknown` if it may have.
    """

    def __init__(self, transport: Transport, name: str | None = None, clock: Clock | None = None) -> None:
        try:
            name = _own_name() if name is None else check_text(name, "A client's name")
            self._session = Session(transport, name, clock or Clock())
        except BaseException:
            transport.close()
            raise
        self._runner = Runner(self._session)
        self._catalog = Catalog([])
        _open.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<activedata.Client {self.name!r} on {self.url}>"

    @property
    def name(self) -> str:
        return self._session.name

    @property
    def url(self) -> str:
        return self._session.transport.url

    @property
    def created(self) -> bool:
        """Whether connecting made the store."""
        return self._session.transport.created

    def register(self, *models: Model, rename: Mapping[str, str] | None = None) -> list[Registration]:
        """Registers models, all or none. Those that name each other go in one call, but stock ones come by themselves.

        An unchanged model does nothing. A changed one is a new revision, which raises `InvalidModel` if a live token
        would lose its place, unless `rename` maps that place, bare or as `model.Place`, to its new name.
        """
        for model in models:
            if not isinstance(model, Model):
                raise InvalidModel(f"register takes models, each as an argument of its own, not {quote(model)}.")
        pairs = notation.check_table({} if rename is None else rename, None, "rename").items()
        names = {check_text(old, "A place in rename"): check_text(new, "A place in rename") for old, new in pairs}
        models += tuple(config.stock_named_by(models, self.models()))
        done = self._session.service.register([(m.name, notation.to_json(m)) for m in models], names, self.name)
        self._catalog = Catalog(self.models().values())
        return [Registration(each.name, each.revision, each.changed) for each in done]

    def submit(self, transition: str, id: str, *, park: Duration | None = None, **options: Any) -> Receipt:
        """Publishes without waiting, with the options of `publish`. It keeps its order among this client's commands.

        With `park`, a command whose item is missing or whose transition is not enabled waits in the store for that
        long, and fires when it can. A permission cannot be parked, and is sent before this returns.
        """
        command = verbs.Draft(self._session).publish(transition, id, **options)
        permission = self._is_permission(command)
        if park is not None and permission:
            raise InvalidInput(
                f"{transition} is a permission, so it is answered now or not at all: it cannot be parked."
            )
        command = replace(command, park=None if park is None else microseconds(park, "park"), deferred=not permission)
        if permission or self._session.handling:  # a handler's event is not done until its commands are
            future: Future[Outcome] = Future()
            future.set_result(self._session.write([command])[0])
            return Receipt(self._session, future)
        return Receipt(self._session, self._session.outbox.put(self._session.request([command])))

    def flush(self) -> None:
        """Waits until everything submitted so far is in the store, as an event or as a parked command."""
        self._session.outbox.flush()

    def batch(self, atomic: bool = False, *, backfill: bool = False, rehearse: bool = False) -> Batch:
        """The writing verbs in one commit, for use in a `with` block.

        `backfill` marks its events as old news: the tokens that they move have no deadline, and rules pass them over.
        With `rehearse` nothing is committed or raised, and `results` says what would have happened.
        """
        return Batch(self._session, bool(atomic), bool(backfill), bool(rehearse))

    def claim(self, model: str, id: str, *, ttl: Duration = 60) -> Claim:
        """Takes a lease on an item for `ttl` seconds, or raises `Claimed`. Use it in a `with` block."""
        return Claim(self._session, *ref(model, id)[:2], ttl)

    def process(
        self, name: str, *, params: Mapping[str, Any] | None = None, code: str | None = None, **options: Any
    ) -> Run:
        """A run of the job `name`, for use in a `with` block, which records what it `reads` and `writes`.

        `code` is its version: by default, a checksum of the calling file. If the block raises, it produces nothing.
        """
        from activedata.adapters.provenance import Run  # an adapter like any other, and only a shorthand for it

        options.setdefault("caller", sys._getframe(1).f_code.co_filename)
        return Run(self, name, params=params, code=code, **options)

    def tick(self) -> None:
        """Logs the deadlines that have passed. Writing, following and running handlers do so by themselves."""
        self._session.service.tick()

    def owns(self, path: str | os.PathLike[str]) -> bool:
        """Whether a file is part of the store. Never open such a file: closing it would drop the store's locks."""
        return self._session.transport.owns(Path(path))

    def close(self) -> None:
        """Waits for running handlers and submitted commands, and lets go of the store."""
        self._close(None)

    def _close(self, patience: float | None) -> None:
        if not self._session.closed:
            try:
                self._runner.stop(patience)
                self._session.outbox.close()
            finally:
                self._session.closed = True
                self._session.transport.close()

    def _send(self, command: Command) -> Event:
        [outcome] = self._session.write([command])
        if isinstance(outcome, Refusal):
            raise as_error(outcome)
        assert isinstance(outcome, Entry), "only submit parks"
        return as_event(outcome, self._session.name)

    def _is_permission(self, command: Command) -> bool:
        """Judged by the models as this client last saw them. The service refuses a permission that slips by."""
        net = self._catalog.nets.get(command.model)
        if net is None or command.name not in net.steps:
            if (models := self._session.transport.models_at_hand()) is None:
                return False
            self._catalog = Catalog.from_json(models)
        return self._catalog.asks_permission(self._catalog.net(command.model).step(command.name))


def _own_name() -> str:
    program = Path(sys.argv[0]).name if sys.argv and not sys.argv[0].startswith("-") else ""
    return f"{storable(program[:30], 200) or 'python'}-{secrets.token_hex(3)}"


_open: weakref.WeakSet[Client] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for client in list(_open):
        with contextlib.suppress(ActiveDataError):  # the outbox has logged it
            client._close(_EXIT_PATIENCE)


def _after_fork_in_child() -> None:
    """The parent's threads are gone, and what it had submitted is still its own to send."""
    for client in _open:
        session = client._session
        session.outbox.disown()
        session.outbox = open_outbox(session.transport, adopt=False)
        client._runner = Runner(session, client._runner.bindings)


os.register_at_fork(after_in_child=_after_fork_in_child)
