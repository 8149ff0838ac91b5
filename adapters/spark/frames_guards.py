"""What stands around a user's function in a worker, to name the row on which it raises.

A guard says nothing until then. It then connects to the job's coordinator and waits for each answer, because Spark
never tells a UDF that its task has ended. This module travels to the workers by value.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn
from urllib.parse import unquote

from activedata.adapters.spark import frames_batches as batches
from activedata.dataflow.task import Line

ASIDE = "activedata.aside"
"""The local property of Spark jobs whose findings are not the job's, as a search's are not."""
NO_SINGLE_ROW = "No single row was found to fail alone, so none is blamed."


def file_of(uri: str) -> str:
    return unquote("/" + uri.removeprefix("file:").lstrip("/") if uri.startswith("file:") else uri)


def located(place: object) -> dict[str, Any]:
    """A place is "row split uri". The row counts from 0, and is "-" where the format does not number them."""
    if not isinstance(place, str):
        return {}
    row, _, uri = place.split(" ", 2)
    return {"file": file_of(uri), "line": None if row == "-" else int(row) + 1, "unit": "row"}


class Rows(NamedTuple):
    """A batch as the function takes it, and each row's place if that is known."""

    batch: Any
    places: Any

    def take(self, rows: list[int]) -> Rows:
        return Rows(batches.take(self.batch, rows), None if self.places is None else batches.take(self.places, rows))

    def place(self, index: int) -> Any:
        return None if self.places is None else batches.row(self.places, index)


class Guard:
    """Spark unpickles one for each pass over a partition. With `placed`, it is given the rows' places as well."""

    def __init__(self, line: Line, id: int, function: Any, file: str, skips: bool, placed: bool, returns: Any) -> None:
        self._line, self._id, self._function, self._file = line, id, function, file
        self._skips, self._placed, self._returns = skips, placed, returns
        self._connection: Connection | None = None

    def by_row(self) -> Callable[..., Any]:
        """For a Python UDF."""
        function = self._function

        def bare(*args: Any, **named: Any) -> Any:
            try:
                return function(*args, **named)
            except Exception as error:  # noqa: BLE001 - it is skipped, or raised again
                return self._crash(_record(args, named), None, error)

        def placed(place: Any, /, *args: Any, **named: Any) -> Any:
            try:
                return function(*args, **named)
            except Exception as error:  # noqa: BLE001 - it is skipped, or raised again
                return self._crash(_record(args, named), place, error)

        return placed if self._placed else bare

    def by_batch(self) -> Callable[..., Any]:
        """For a pandas or Arrow UDF."""

        def guarded(*args: Any, **named: Any) -> Any:
            places, args = (args[0], args[1:]) if self._placed else (None, args)
            given, count = Rows((*args, *named.values()), places), len(args)

            def split(values: Any) -> tuple[Any, dict[str, Any]]:
                return values[:count], dict(zip(named, values[count:], strict=True))

            def call(batch: Any) -> Any:
                positional, keywords = split(batch)
                return self._function(*positional, **keywords)

            size = batches.size(given.batch)
            left: Sequence[int] = range(size)
            while True:
                try:
                    results = call(batches.copy(given.batch))
                except Exception as error:  # noqa: BLE001 - it is skipped, or raised again
                    sound = self._sift(call, given, error, lambda values: _record(*split(values)))
                else:
                    return results if len(left) == size else batches.spread(results, left, size)
                if not sound:
                    return batches.nulls(given.batch[0], self._returns, size)
                given, left = given.take(sound), [left[row] for row in sound]

        return guarded

    def by_stream(self, of_tables: bool) -> Callable[..., Any]:
        """For a function from an iterator of batches to another: `mapInPandas` and its like, or an iterator UDF."""

        def part(batch: Any) -> Rows:
            if not self._placed:
                return Rows(batch, None)
            if of_tables:
                return Rows(*batches.without_last(batch))
            return Rows(batch[1:] if len(batch) > 2 else batch[1], batch[0])

        def guarded(stream):  # type: ignore[no-untyped-def]  # Spark would read a meaning into annotations
            return self._stream(map(part, stream))

        return guarded

    def _stream(self, source: Iterator[Rows]) -> Iterator[Any]:
        """A generator that has raised is over, so after a skip the function starts again on the batch's other rows."""
        again: list[Rows] = []
        while True:
            feed = Feed(itertools.chain(again, source))
            try:
                yield from feed.through(self._function, hold=self._skips)
                return
            except Exception as error:
                if error is feed.broken or feed.last is None:
                    raise
                yield from feed.settled
                if self._skips and not feed.can_restart:
                    note = "The function keeps rows from batch to batch, so skipping one would lose others."
                    self._sift(self._drain, feed.last, error, refusal=note)
                sound = self._sift(self._drain, feed.last, error)
                again = [feed.last.take(sound)] if sound else []

    def _drain(self, batch: Any) -> None:
        for _ in self._function(iter([batch])):
            pass

    def _sift(
        self,
        call: Callable[[Any], object],
        given: Rows,
        error: Exception,
        record: Callable[[Any], Any] = lambda values: values,
        refusal: str = "",
    ) -> list[int]:
        """Skips the rows of a failed batch that fail alone as it did, and returns the others. Or else it raises."""

        def run(rows: range) -> Exception | None:
            try:
                call(batches.take(given.batch, rows))
            except Exception as own:  # noqa: BLE001 - any error is the answer
                return own
            return None

        everything, bad = range(batches.size(given.batch)), set()
        # A stream may have failed for what came before, so even a batch of one row is tried by itself.
        whole = run(everything) if everything else None
        for rows, own in batches.failures(run, everything, whole) if whole is not None else ():
            # An error of another type may come only of the batch's being so small. If not, the next try meets it.
            if len(rows) == 1 and type(own) is type(error):
                self._crash(record(batches.row(given.batch, rows[0])), given.place(rows[0]), own, refusal)
                bad.add(rows[0])
        if not bad:
            self._fail_together(len(everything), error)
        return [row for row in everything if row not in bad]

    def _crash(self, record: Any, place: Any, error: Exception, refusal: str = "") -> None:
        """Returns only if the row is skipped."""
        seen = self._line.sighting(record, error) | located(place) | {"at": self._line_of(error)}
        if self._skips and not refusal:
            orders = self._ask("skip_row", self._id, seen | {"key": _key(record, place)})
            if orders is not None and "limit" not in orders:
                return
            refusal = orders["limit"] if orders else "It cannot be quarantined: the driver is out of reach."
        self._fail(seen, error, refusal)

    def _fail_together(self, rows: int, error: Exception) -> NoReturn:
        seen = self._line.sighting(None, error) | {"whole": None, "at": self._line_of(error)}
        self._fail(seen | {"shown": f"a batch of {rows:,} rows", "alone": False}, error, NO_SINGLE_ROW)

    def _fail(self, seen: dict[str, Any], error: Exception, note: str) -> NoReturn:
        """The mark comes back in Spark's error, and so tells which of the tasks' crashes that error is."""
        mark = f"[crash {_key((self._id, seen['shown'], seen['error']), (seen.get('file'), seen.get('line'))).hex()}]"
        error.add_note(f"It failed on {seen['shown']}. {note}".strip() + f" {mark}")
        self._ask("crash", self._id, seen | {"note": note, "mark": mark})
        raise error

    def _line_of(self, error: Exception) -> int | None:
        """The last line of the function's own file that the error passed through."""
        frames = traceback.walk_tb(error.__traceback__)
        return next(reversed([line for frame, line in frames if frame.f_code.co_filename == self._file]), None)

    def _ask(self, *message: object) -> Any:
        from pyspark import TaskContext

        task = TaskContext.get()
        assert task is not None, "only tasks run guards"
        if task.getLocalProperty(ASIDE):
            return {}
        with contextlib.suppress(OSError, EOFError):
            if self._connection is None and (connection := self._line.connect()):
                action = task.getLocalProperty("spark.sql.execution.id") or f"stage {task.stageId()}"
                connection.send(("attach", action, task.partitionId()))
                self._connection = connection
            if self._connection is not None:
                self._connection.send(message)
                return self._connection.recv()
        return None


class Feed:
    """One run of a function over a stream, which knows what the function was last given."""

    def __init__(self, source: Iterator[Rows]) -> None:
        self.last: Rows | None = None
        self.broken: Exception | None = None
        """The stream's own error, for which the function is not to blame."""
        self.settled: list[Any] = []
        """Results of the batches before the last, that have yet to go on."""
        self._source, self._given = source, 0
        self._pending: list[Any] = []
        self._gathers = self._is_dry = False

    @property
    def can_restart(self) -> bool:
        """Whether the function has, by all signs, given its results for every batch before the last."""
        return not self._gathers and not (self._is_dry and self._given > 1)

    def through(self, function: Callable[[Any], Iterable[Any]], hold: bool) -> Iterator[Any]:
        """With `hold`, a batch's results go on only once the function has moved past it, so none is ever doubled."""
        for result in function(self._batches()):
            if not hold:
                yield result
                continue
            self._pending.append(batches.copy(result))
            while self.settled:
                yield self.settled.pop(0)
        yield from self.settled + self._pending

    def _batches(self) -> Iterator[Any]:
        try:
            for rows in self._source:
                self._gathers |= self.last is not None and not self._pending
                self.settled += self._pending
                self.last, self._pending, self._given = rows, [], self._given + 1
                yield batches.copy(rows.batch)
        except Exception as error:
            self.broken = error
            raise
        self._is_dry = True


def _record(args: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """A UDF's one argument, or else all of them, with any keywords last."""
    values = (*args, named) if named else args
    return values[0] if len(values) == 1 else values


def _key(record: Any, place: Any) -> bytes:
    return hashlib.blake2b(ascii((_steady(record), place)).encode(), digest_size=8).digest()


def _steady(value: Any) -> Any:
    """pandas gives integers as floats in just those batches that have a null, and a row must be known in either."""
    if isinstance(value, tuple | dict):
        return [_steady(each) for each in (value.values() if isinstance(value, dict) else value)]
    return int(value) if isinstance(value, float) and value.is_integer() else value
