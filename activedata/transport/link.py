"""A connection to the broker that mends itself.

It has a thread of its own, which does nothing but I/O. So heartbeats go out however long a handler runs or a
publisher idles. Everything that touches pika happens on that thread, and other threads hand it work through `call`.
"""

from __future__ import annotations

import contextlib
import random
import ssl
import threading
from collections.abc import Callable
from typing import Any

import pika
import pika.exceptions
from pika.channel import Channel

from activedata.transport.address import Address
from activedata.transport.interface import Monitor

_LONGEST_PAUSE = 1.0


class Link:
    """One channel at a time. A subclass declares what it needs in `prepare`, anew for each connection."""

    def __init__(self, address: Address, name: str, heartbeat: int) -> None:
        self.address = address
        self.changed = Monitor()
        self.channel: Channel | None = None
        """Set while it is connected and prepared."""
        self.trouble = f"The broker {address} has not answered yet."
        """Why there is no channel, as a sentence."""
        self.denied = False
        """Whether the broker turned the last attempt down, so that waiting is unlikely to help."""
        self.attempts = 0
        self.blocked: str | None = None
        """The broker's reason, while it takes no messages."""
        self._parameters = address.parameters(name, heartbeat)
        self._connection: pika.SelectConnection | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"{name} link", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def prepare(self, channel: Channel, done: Callable[..., None]) -> None:
        """Declares and consumes, and passes `done` as the last step's callback."""
        raise NotImplementedError

    def opened(self, channel: Channel) -> None:
        """Called on the link's thread when the channel is ready."""

    def lost(self) -> None:
        """Called on the link's thread when a channel that was ready has gone."""

    def explain(self, code: int, text: str) -> str:
        """Why the broker closed the channel or the connection, as a sentence."""
        return f"The broker {self.address} refused: {text.rstrip('.')}."

    def call(self, channel: Channel, action: Callable[[Channel], None]) -> None:
        """Runs the action on the link's thread, unless that channel has gone by then."""

        def guarded() -> None:
            if channel.is_open:
                action(channel)

        with self.changed:
            if self.channel is channel and self._connection is not None:
                self._connection.ioloop.add_callback_threadsafe(guarded)

    def every(self, seconds: float, channel: Channel, action: Callable[[Channel], None]) -> None:
        """From the link's thread: repeats the action for as long as the channel lasts."""
        if channel.is_open and self._connection is not None:
            action(channel)
            self._connection.ioloop.call_later(seconds, lambda: self.every(seconds, channel, action))

    def close(self) -> None:
        """Sends what has been handed over, if the broker takes it within a second."""
        self._closing.set()
        with self.changed:
            if self._connection is not None:
                self._connection.ioloop.add_callback_threadsafe(self._hang_up)
            self.changed.notify_all()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(5)

    @property
    def closed(self) -> bool:
        return self._closing.is_set()

    def _run(self) -> None:
        pause = 0.05
        while not self._closing.is_set():
            connection = None
            try:
                connection = pika.SelectConnection(self._parameters, self._connected, self._ended, self._ended)
                with self.changed:
                    self._connection = connection
                if not self._closing.is_set():
                    connection.ioloop.start()
            except Exception as error:  # noqa: BLE001 - a new connection is the remedy for anything
                self.trouble = f"The connection to the broker {self.address} failed: {error!r}."
            with self.changed:
                was_ready, self.channel, self._connection, self.blocked = self.channel is not None, None, None, None
                self.attempts += 1
                self.changed.notify_all()
            if was_ready:
                self.lost()
            if connection is not None:
                with contextlib.suppress(Exception):
                    connection.ioloop.close()
            pause = 0.05 if was_ready else min(2 * pause, _LONGEST_PAUSE)
            self._closing.wait((5 if self.denied else pause) * random.uniform(0.5, 1))

    def _connected(self, connection: Any) -> None:
        connection.add_on_connection_blocked_callback(lambda _, frame: self._block(frame.method.reason))
        connection.add_on_connection_unblocked_callback(lambda *_: self._block(None))
        connection.channel(on_open_callback=self._channel_opened)
        connection.ioloop.call_later(20, lambda: self._hang_up() if self.channel is None else None)

    def _channel_opened(self, channel: Channel) -> None:
        def done(*_: object) -> None:
            with self.changed:
                self.channel, self.denied = channel, False
                self.changed.notify_all()
            self.opened(channel)

        channel.add_on_close_callback(self._channel_closed)
        channel.add_on_cancel_callback(lambda _: self._hang_up())  # a queue has been deleted under it
        self.prepare(channel, done)

    def _channel_closed(self, channel: Channel, error: BaseException) -> None:
        if isinstance(error, pika.exceptions.ChannelClosedByBroker):
            self.trouble, self.denied = self.explain(error.reply_code, error.reply_text), error.reply_code == 403
            self._hang_up()

    def _ended(self, connection: Any, error: BaseException) -> None:
        while inner := getattr(error, "exception", None) or getattr(error, "exceptions", [None])[-1] or _wrapped(error):
            error = inner
        refusal = isinstance(
            error, pika.exceptions.ProbableAuthenticationError | pika.exceptions.ProbableAccessDeniedError
        )
        if isinstance(error, ssl.SSLCertVerificationError):
            reason = error.verify_message.rstrip(".")
            self.trouble = f"The certificate of the broker {self.address} cannot be trusted: {reason}."
            self.denied = True
        elif refusal and ("ACCESS_REFUSED" in str(error) or "NOT_ALLOWED" in str(error)):  # and not a mere cut
            what = "the user or the password" if "ACCESS_REFUSED" in str(error) else "this user that virtual host"
            self.trouble, self.denied = f"The broker {self.address} refused {what}.", True
        elif not isinstance(error, pika.exceptions.ConnectionClosedByClient):
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            if isinstance(error, pika.exceptions.FrameTooLargeError | pika.exceptions.IncompatibleProtocolError):
                cause = "it does not speak AMQP there. If that port is for TLS, write amqps://"
            self.trouble, self.denied = f"The broker {self.address} is out of reach: {cause.rstrip('.')}.", False
        connection.ioloop.stop()

    def _block(self, reason: str | None) -> None:
        self.blocked = reason

    def _hang_up(self) -> None:
        if (connection := self._connection) is not None:
            with contextlib.suppress(pika.exceptions.ConnectionWrongStateError):
                connection.close()
            connection.ioloop.call_later(1, connection.ioloop.stop)


def _wrapped(error: BaseException) -> BaseException | None:
    return error.args[0] if error.args and isinstance(error.args[0], BaseException) else None
