"""The driver's end of each task's connection.

An engine's own channels lose what a failed task had to say, and carry no answer. So each task connects here, shows that
it has the job's secret, and is heard on a thread of its own.
"""

from __future__ import annotations

import contextlib
import secrets
import socket
import threading
from collections.abc import Callable
from multiprocessing import AuthenticationError, Pipe
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any, Protocol

from activedata.dataflow.findings import Attempt, Findings, Suspect
from activedata.dataflow.plan import Operator

Verdict = tuple[str, Any]

_BACKLOG = 1_024


class Listener(Protocol):
    """Whom the coordinator tells. It is called from the tasks' threads."""

    def found(self, how: str, suspect: Suspect) -> None: ...

    def counted(self, stage: int, partition: int, records: int) -> None: ...

    def pause(self, suspect: Suspect, is_waiting: Callable[[], bool]) -> Verdict: ...


class Coordinator:
    def __init__(self, host: str | None, findings: Findings, listener: Listener) -> None:
        self.secret = secrets.token_bytes(32)
        self.stages: dict[int, list[Operator]] = {}
        self.operators: dict[int, Operator] = {}
        self.halting = True
        self.hunts: dict[tuple[int, int], int] = {}
        """For a stage's partition, the position from which its task is to announce every call."""
        self.crashes: list[Suspect] = []
        self.vanished: list[Attempt] = []
        """These two hold what has happened since someone last emptied them."""
        self._findings, self._listener = findings, listener
        self._open, self._pauses = 0, 0
        self._changed = threading.Condition()
        self._socket: socket.socket | None = None
        if host is not None:
            family = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0][0]
            self._socket = socket.create_server((host, 0), family=family, backlog=_BACKLOG)
            self.port: int = self._socket.getsockname()[1]
            threading.Thread(
                target=self._accept, args=[self._socket], name="activedata coordinator", daemon=True
            ).start()

    def attach(self) -> Connection:
        """For a task in this process."""
        own, theirs = Pipe()
        threading.Thread(target=self._serve, args=(own, False), daemon=True).start()
        return theirs

    def settle(self, patience: float) -> None:
        """Waits until every task that has begun has had its say."""
        with self._changed:
            self._changed.wait_for(lambda: not self._open, patience)

    def close(self) -> None:
        if self._socket is not None:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._socket.close()

    def _accept(self, listening: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                peer, _ = listening.accept()
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._serve, args=(Connection(peer.detach()),), daemon=True).start()

    def _serve(self, connection: Connection, is_stranger: bool = True) -> None:
        """A straggler may outlive its job, which the listener refers to only weakly. Then it is hung up on."""
        with connection, contextlib.suppress(OSError, EOFError, AuthenticationError, AssertionError, ReferenceError):
            if is_stranger:
                deliver_challenge(connection, self.secret)
                answer_challenge(connection, self.secret)
            attempt = Attempt(0, -1, [])
            try:
                while not attempt.ended:
                    self._hear(connection, attempt, *connection.recv())
            finally:
                with self._changed:
                    self.vanished += [attempt] * bool(attempt.stage and not attempt.ended)
                    self._open -= bool(attempt.stage)
                    self._changed.notify_all()

    def _hear(self, connection: Connection, attempt: Attempt, kind: str, *said: Any) -> None:
        findings, partition = self._findings, attempt.partition
        if kind == "begin":
            with self._changed:
                attempt.stage, attempt.partition = said
                self._open += 1
            attempt.operators, hunt = self.stages[attempt.stage], self.hunts.get((attempt.stage, attempt.partition))
            connection.send({"halting": self.halting and hunt is None, "sampled": findings.sampled(), "hunt": hunt})
        elif kind == "attach":  # a table's function, which has no end, and waits for every answer
            attempt.action, attempt.partition = said
        elif kind == "end":
            complete, records, counts, states = said
            findings.end(attempt, complete, counts, states)
            if complete:
                self._listener.counted(attempt.stage, partition, records)
            attempt.ended = True
            connection.send(True)
        elif kind == "reached":
            attempt.position, id, seen = said
            attempt.last = None if id is None else Suspect.of(self.operators[id], f"{partition}/crash", seen)
        elif kind == "sample":
            operator, seen = self.operators[said[0]], said[2]
            if findings.sample(operator, suspect := Suspect.of(operator, f"{partition}/{said[1]}", seen)):
                self._listener.found("quarantine" if seen["action"] == "skip" else "send", suspect)
        else:
            connection.send(self._answer(connection, attempt, kind, self.operators[said[0]], said[1]))

    def _answer(self, connection: Connection, attempt: Attempt, kind: str, operator: Operator, seen: Any) -> Any:
        if kind == "crash":
            self.crashes.append(suspect := Suspect.of(operator, f"{attempt.partition}/crash", seen))
            self._findings.crash((operator, attempt.partition), suspect)
            return True
        if kind == "skip":
            suspect = Suspect.of(operator, f"{attempt.partition}/{len(attempt.skipped[operator]) + 1}", seen)
            if not (orders := self._findings.skip(attempt, operator, suspect)) and not operator.aside:
                self._listener.found("quarantine", suspect)
            return orders
        if kind == "skip_row":
            suspect = Suspect.of(operator, "row", seen)
            if "kept" in (orders := self._findings.skip_row(attempt, operator, seen["key"], suspect)):
                self._listener.found("quarantine", suspect)
            return orders
        if kind == "halt" and not self.halting:
            return "resume", None
        with self._changed:
            self._pauses += 1
            suspect = Suspect.of(operator, f"pause {self._pauses}", seen)
        # A task says nothing while it waits, so anything to read is the end of its connection.
        verdict = self._listener.pause(suspect, lambda: (self.halting or kind != "halt") and not connection.poll())
        self.halting &= not (kind == "halt" and verdict[0] == "resume")
        return verdict
