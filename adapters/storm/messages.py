"""What a JVM spout's message ids say, and the account of each input that they name.

The spout never tells the hook that an input has ended. So an input is processed when as many distinct numbers are acked
as it has tuples, the tuples that were in flight by then have met their fates, and it is certain what content they came
from. A fate that those numbers leave no room for undoes that for good, whenever it comes.
"""

from __future__ import annotations

import itertools
import os
import re
import stat
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from activedata import Client, InvalidInput
from activedata.adapters.storm import sources
from activedata.dataflow.streams import INPUT, Identity, Reporter, recording
from activedata.dataflow.streams.models import READING
from activedata.errors import quote
from activedata.filesystems import mount_of
from activedata.net.text import storable

ORIGIN, IMMUTABLE = "activedata.hook.origin", "activedata.hook.immutable"
INPUTS = 10_000
NUMBERS = 2**29
"""So many inputs of a spout have accounts, with so many numbers in all, at a bit each. Then the oldest is forgotten."""
FAILING = 100_000
"""Message ids of a spout that are known to have failed, and to be waiting for their replay."""
_LOCAL = re.compile(r"ext[234]|xfs|btrfs|bcachefs|zfs|f2fs|jfs|tmpfs|ramfs|overlay|squashfs|erofs|apfs|hfs|ufs")
"""File systems that stamp a change with this host's clock."""
_PROMISE = f"If no file ever changes under its name, set {IMMUTABLE}"
_NOTE = "It will not count as processed: {}."
_GROUPS = ("file", "model", "id", "count")
_LINE_ENDS = "\n\v\f\x85\u2028\u2029"
"""All that Java may split at, as `Scanner` does at the last three. Reading turns a carriage return into the first."""


class Named(NamedTuple):
    """An input, as a message id gives it."""

    file: str | None
    model: str | None
    id: str | None
    tuples: str | None

    @property
    def name(self) -> str:
        return storable(self.file or f"{self.model}:{self.id}", 8_000)


class Messages:
    """Of one spout. Call it from one thread. Raises `InvalidInput` for a bad setting."""

    def __init__(self, spout: Identity, conf: Mapping[str, Any]) -> None:
        self._spout, self._pattern = spout, _pattern(conf[ORIGIN]) if ORIGIN in conf else None
        self._began, self._is_immutable, self._unread = float("inf"), False, ""
        self._accounts: dict[str, Account] = {}
        self._bits = 0
        self._failing: set[str] = set()
        self._busy: set[int] = set()
        """The spout's tasks that have tuples in flight."""
        self._acked_at: dict[str, float] = {}
        """When each input last had an ack, oldest first, while tuples that were then in flight may still be."""

    def join(self, conf: Mapping[str, Any], began: float, unread: str) -> None:
        """A task of the spout itself began at that time. A bolt may report first, but cannot vouch for its files."""
        self._began, self._is_immutable = min(self._began, began), conf.get(IMMUTABLE) in (True, "true")
        self._unread = self._unread or unread

    def item(self, message: str) -> str:
        """The id of its `stream_tuple`. It follows from the message id alone, so every worker finds the same."""
        if (found := self._read(message)) is None:
            return f"{self._spout.run}/{self._spout.slug}#{storable(message, 4_000)}"
        return f"{self._input(found[0])}:{found[1]}"

    def opened(self, reporter: Reporter, message: str) -> None:
        """Makes sure that its input is recorded, though none of that may ever be acked."""
        if (found := self._read(message)) and (account := self._account(reporter, found[0])):
            account.saw([found[1]])

    def settled(self, reporter: Reporter, fates: Sequence[Any], pending: int, timeout: float) -> None:
        """Takes those fields of each `Report` of the spout's own tasks."""
        if self._pattern is None:
            return
        for kind, run in itertools.groupby(fates, type):
            if kind is str:
                self._acked(reporter, [*run])
            else:
                self._failed(reporter, {message for each in run for message in each} - self._failing)
        (self._busy.add if pending else self._busy.discard)(reporter.who.task)
        # The hook is not told whose a tuple in flight is. Any of them may have a number that is acked already.
        ripe = time.monotonic() - (2 * timeout if self._busy else 0)
        for name, _ in [*itertools.takewhile(lambda each: each[1] <= ripe, self._acked_at.items())]:
            del self._acked_at[name]
            self._accounts[name].rest(reporter)

    def _acked(self, reporter: Reporter, messages: Sequence[str]) -> None:
        if self._failing and (replayed := self._failing.intersection(messages)):
            self._failing -= replayed
            for account, numbers in self._by_input(reporter, replayed):
                account.failing = max(0, account.failing - len(numbers))
        for account, numbers in self._by_input(reporter, messages):
            self._acked_at.pop(name := account.named.name, None)
            self._acked_at[name] = time.monotonic()
            self._bits += account.ack(numbers)

    def _failed(self, reporter: Reporter, messages: set[str]) -> None:
        if len(self._failing) < FAILING:
            self._failing |= messages
            for account, numbers in self._by_input(reporter, messages):
                account.failing += len(numbers)

    def _by_input(self, reporter: Reporter, messages: Iterable[str]) -> Iterator[tuple[Account, list[int]]]:
        """Each account is reviewed once the caller is done with it."""
        assert self._pattern is not None
        # Every tuple of the spout comes through here, so all that can be is done once for each input.
        groups = [name for name in _GROUPS if name in self._pattern.groupindex]
        lines: defaultdict[Any, list[str]] = defaultdict(list)
        for match in filter(None, map(self._pattern.fullmatch, messages)):
            lines[match.group("line", *groups)[1:]].append(match["line"])
        for texts, some in lines.items():
            named = Named._make(map(dict(zip(groups, texts, strict=True)).get, _GROUPS))
            if account := self._account(reporter, named):
                if len(numbers := [number for number in map(_number, some) if number is not None]) < len(some):
                    account.fault = f"one of its message ids has no number from 0 to {NUMBERS - 1:,} as its line"
                if numbers:
                    yield account, numbers
                account.review(reporter)

    def _read(self, message: str) -> tuple[Named, int] | None:
        if self._pattern is None or (match := self._pattern.fullmatch(message)) is None:
            return None
        parts = match.groupdict()
        if (number := _number(parts["line"])) is None:
            return None
        return Named._make(map(parts.get, _GROUPS)), number

    def _input(self, named: Named) -> str:
        return f"{self._spout.run}/{self._spout.slug}:{named.name}@hook"

    def _account(self, reporter: Reporter, named: Named) -> Account | None:
        if (name := named.name) not in self._accounts:
            if len(reporter.outbox) >= 2 * INPUTS:  # the service has long been down
                reporter.counts["unreported"] += 1
                return None
            self._accounts[name] = Account(reporter, self._input(named), named, self._began, self._is_immutable)
        account = self._accounts[name] = self._accounts.pop(name)
        if named != account.named:
            account.fault = "its message ids disagree on how many tuples it has"
        if self._unread:  # the hook is not told whose tuples those are
            account.fault = f"its spout emits on the stream {quote(self._unread)}, which no bolt reads"
        while len(self._accounts) > INPUTS or (self._bits > NUMBERS and len(self._accounts) > 1):
            self._acked_at.pop(oldest := next(iter(self._accounts)), None)
            self._bits -= self._accounts.pop(oldest).forget()
        return account


class Account:
    """Which of one input's numbers are acked. Its content is certain if it has not changed since the spout `began`.

    Its public methods run in the relay's thread, and whatever touches the file or the service in the outbox.
    """

    def __init__(self, reporter: Reporter, id: str, named: Named, began: float, is_immutable: bool) -> None:
        self._id, self.named, self._began, self._is_immutable = id, named, began, is_immutable
        self.fault: str | None = None
        """Why acks do not show that its tuples are processed."""
        self.failing = 0
        """How many of them have failed, and not been acked since."""
        self._rested = 0
        """How many were acked when it was last known that none of its tuples is in flight."""
        self._seen, self._acked, self._range = bytearray(), 0, (NUMBERS, 0)
        self._edition: str | None = None
        self._tuples: int | None = None
        self._is_over = self._is_settled = self._is_due = False
        self._reporter = reporter
        reporter.outbox.later(self._open)

    @property
    def bits(self) -> int:
        return 8 * len(self._seen)

    def forget(self) -> int:
        """Frees its `bits` now, since the outbox may hold on to it all through an outage. It takes no more acks."""
        bits = self.bits
        self._seen.clear()
        return bits

    def saw(self, numbers: Sequence[int]) -> None:
        """Acked or not, a number that the file has no line for shows that its tuples are not its lines."""
        self._range = min(self._range[0], *numbers), max(self._range[1], *numbers)

    def ack(self, numbers: Sequence[int]) -> int:
        """Returns how many `bits` it has grown by."""
        before, seen, new = self.bits, self._seen, 0
        if self._is_over:
            return -self.forget()
        self.saw(numbers)
        seen.extend(bytes(max(0, self._range[1] // 8 + 1 - len(seen))))
        for number in numbers:
            if not seen[number >> 3] & (bit := 1 << (number & 7)):
                seen[number >> 3] |= bit
                new += 1
            else:  # Storm acks a delivery or fails it, so this is no replay
                self.fault = f"more than one of its tuples has the number {number}"
        self._acked += new
        return self.bits - before

    def rest(self, reporter: Reporter) -> None:
        """All that was in flight at its last ack has been acked or has failed."""
        self._rested = self._acked
        self.review(reporter)

    def review(self, reporter: Reporter) -> None:
        if not self._is_due and not self._is_over:
            self._is_due = True
            reporter.outbox.later(self._settle)

    def _open(self, ad: Client) -> None:
        who, named = self._reporter.who, self.named
        recording.open_input(ad, who, self._id, 1, {"file": named.name})
        try:
            self._edition = self._link_file(ad, named.file) if named.file else self._link_item(ad)
            if named.tuples is not None:
                self._tuples = _number(named.tuples)
            elif named.file:
                self._tuples = _lines(named.file)
            if self._tuples is None:
                raise _Doubt("its message ids do not count its tuples, and it is not a file of UTF-8 text")
        except _Doubt as doubt:
            self._give_up(ad, str(doubt))
        self._settle(ad)  # another task's outbox may have tried already, too early

    def _link_file(self, ad: Client, path: str) -> str:
        if not os.path.isabs(path):
            raise _Doubt("its path is not absolute")
        try:
            _, edition, link = sources.of_file(path, self._reporter.settings.url)
            status, changed = os.stat(path), None if self._is_immutable else _changed(Path(path))
        except (InvalidInput, OSError, ValueError):
            raise _Doubt("the relay did not find it") from None
        if not stat.S_ISREG(status.st_mode):
            raise _Doubt("it is not a regular file")
        if changed is not None and changed >= self._began:
            raise _Doubt(f"it changed after the spout began. {_PROMISE}")
        self._claim(ad, edition)
        if not link(ad, self._id):
            raise _Doubt("it changed while it was read")
        return edition

    def _link_item(self, ad: Client) -> str:
        model, id = self.named.model or "", self.named.id or ""
        try:
            [item] = ad.items([(model, id)]) if model in ad.models() else [None]
        except InvalidInput:
            item = None
        if item is None:
            raise _Doubt("there is no such item")
        if not sources.was_current(ad, item, time.monotonic() - (time.time() - self._began)):
            raise _Doubt("it is not known which version the spout read")
        self._claim(ad, edition := f"v{item.version}")
        if ad.lifecycle(INPUT.name, self._id, limit=1).size == 1:
            ad.link((INPUT.name, self._id), item.ref)
        return edition

    def _claim(self, ad: Client, edition: str) -> None:
        """An earlier worker may have linked this input to other content, which these acks must not finish."""
        known = ad.item(INPUT.name, self._id).facts.get("edition")
        if known is None:
            ad.annotate(INPUT.name, self._id, facts={"edition": edition, "note": None})
        elif known != edition:
            raise _Doubt("it changed while it was read")

    def _settle(self, ad: Client) -> None:
        self._is_due = False
        rested, acked, (low, high) = self._rested, self._acked, self._range
        if self._is_over or self._tuples is None:
            return
        if acked > self._tuples or (self.named.tuples is None and (low < 1 or high > self._tuples)):
            self.fault = f"its message ids are not the numbers of its {self._tuples:,} tuples"
        elif acked == self._tuples and self.failing:
            self.fault = f"a tuple of it failed beside the {acked:,} that were acked, so a number or its count is wrong"
        if self.fault is not None:
            recording.dispute(ad, self._id, _NOTE.format(self.fault))
            self._is_over = True
        elif 0 < acked == self._tuples == rested and not self._is_settled:
            if self._has_changed(ad):
                self._give_up(ad, "it changed while it was read")
            else:
                recording.settle_share(ad, self._id, 0, acked)
                self._is_settled = True

    def _has_changed(self, ad: Client) -> bool:
        if not self.named.file:
            return f"v{ad.item(self.named.model or '', self.named.id or '').version}" != self._edition
        try:
            return sources.of_file(self.named.file, self._reporter.settings.url)[1] != self._edition
        except InvalidInput:  # a spout may well move or delete a file once it is all acked
            return False

    def _give_up(self, ad: Client, reason: str) -> None:
        if READING in ad.item(INPUT.name, self._id).places:
            ad.annotate(INPUT.name, self._id, facts={"note": _NOTE.format(reason)})
        self._is_over = True


class _Doubt(Exception):
    """Why an input cannot be known to be processed."""


def _pattern(setting: object) -> re.Pattern[str]:
    try:
        pattern = re.compile(str(setting), re.DOTALL)
    except re.error as error:
        raise InvalidInput(f"{ORIGIN} is not a regular expression of Python's: {error}.") from None
    if set(pattern.groupindex) - {"count"} not in ({"file", "line"}, {"model", "id", "line"}):
        raise InvalidInput(
            f"{ORIGIN} must have the groups file and line, or model, id and line, and may have count: {quote(setting)}."
        )
    return pattern


def _number(text: str | None) -> int | None:
    return number if text and len(text) < 20 and text.isdecimal() and (number := int(text)) < NUMBERS else None


def _changed(path: Path) -> float:
    """The latest that it can have changed, or a link on the way have been made, or a folder on the way been renamed."""
    latest = 0.0
    for part in (path, *path.parents):
        status = part.lstat()
        if stat.S_ISLNK(status.st_mode):
            latest = max(latest, _changed(part.parent / part.readlink()))
        if not stat.S_ISDIR(status.st_mode):
            _check_clock(part.parent.resolve() / part.name)
        elif status.st_ctime_ns == status.st_mtime_ns:  # a folder's new entry sets both, and its renaming only one
            continue
        # A stamp trails the clock by a tick, or by up to a second where only seconds are kept.
        latest = max(latest, status.st_ctime + (0.01 if status.st_ctime_ns % 10**9 else 1.01))
    return latest


def _check_clock(path: Path) -> None:
    """A server's clock may be behind, so that a change seems older than the spout. Only writing there would tell."""
    kind = mount.kind if (mount := mount_of(path)) else "unknown"
    if not _LOCAL.fullmatch(kind):
        raise _Doubt(f"its file system ({kind}) may keep another host's time, which could hide a change. {_PROMISE}")


def _lines(path: str) -> int | None:
    """None unless it is text: a spout may be unpacking it. Any kind of line end counts, so this is never too few."""
    count, last = 0, "\n"
    try:
        with open(path, encoding="utf-8") as file:
            while text := file.read(2**20):
                if "\0" in text:
                    return None
                count, last = count + sum(map(text.count, _LINE_ENDS)), text[-1]
    except (OSError, UnicodeError):
        return None
    return count + (last not in _LINE_ENDS)
