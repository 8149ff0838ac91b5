"""A channel: its reads, its writes and its compaction."""

from __future__ import annotations

import contextlib
import hashlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
from msgspec.structs import replace

from activedata import Batch, InvalidInput, limits
from activedata.handlers.rerun.channels import tables
from activedata.handlers.rerun.channels.ledger import Ref, State
from activedata.handlers.rerun.channels.model import BLOCK, CHANNEL
from activedata.handlers.rerun.channels.state import ChannelState, Slot
from activedata.handlers.rerun.channels.storage import Storage
from activedata.handlers.rerun.channels.tables import Merge, Record, Records, Schema, Table
from activedata.net.text import check_text

log = logging.getLogger("activedata")
_UNCOLLECTED = 16
"""While readers keep this many spent copies of a channel on disk, it is compacted only on request."""


@attrs.frozen
class Draft:
    """A block that is on disk and is not yet committed."""

    file: str
    rows: int
    schema: Schema
    is_base: bool


class Channel:
    """A sequence of immutable blocks of records, and a way to merge them. `Workflow.channel` makes one."""

    def __init__(self, blocks: Blocks) -> None:
        self.name = blocks.name
        self._blocks, self._storage = blocks, blocks.storage

    def __repr__(self) -> str:
        return f"<Channel {self._storage.ledger.id(self.name)}>"

    def append(self, records: Records, *, once: str | None = None) -> None:
        """Adds a delta, and returns once that is on disk. Raises `InvalidInput` if the records do not fit.

        Of the writes to this channel that give the same `once`, only the first has any effect.
        """
        self._write(records, once, is_base=False)

    def replace(self, records: Records, *, once: str | None = None) -> None:
        """Writes a base, which takes the place of all content. Tasks that read NEW or OLD from here start over."""
        self._write(records, once, is_base=True)

    def read(self) -> list[Record]:
        """All of its content, merged."""
        return list(self.table().to_pylist())

    def table(self) -> Table:
        """The same, as an Arrow table."""
        with self._storage.folder.in_use():
            return self._blocks.all(self._storage.ledger.read()).table()

    @contextlib.contextmanager
    def files(self) -> Iterator[list[Path]]:
        """Parquet files with one schema, whose rows are its content. Nothing is collected until the block ends."""
        folder, blocks = self._storage.folder, self._blocks
        with folder.in_use():
            view = blocks.all(self._storage.ledger.read())
            paths = view.paths()
            if len(paths) > 1 and (blocks.merge_kind != "append" or not tables.are_alike(paths)):
                paths = blocks.compact().paths()
            yield paths

    def compact(self) -> None:
        """Merges its blocks into one. No read changes, and no task is triggered."""
        self._blocks.compact()
        self._storage.collect()

    def _write(self, records: Records, once: str | None, *, is_base: bool) -> None:
        blocks, ledger = self._blocks, self._storage.ledger
        receipt = None if once is None else _receipt(ledger.id(self.name, check_text(once, "once", limits.ID_LENGTH)))

        def is_wanted(state: State) -> bool:
            if writer := state.writer(self.name):
                raise InvalidInput(
                    f'Channel "{self.name}" is written by task "{writer}", which replaces it all when it starts over. '
                    "Write to another channel, and have the task read that too."
                )
            return receipt is None or ledger.ad.checkpoint(receipt) is None

        def commit(state: State, batch: Batch) -> bool:
            if wanted := is_wanted(state):
                if draft is not None:
                    blocks.add(draft, state, batch, derived=False)
                if receipt:  # also for no records: repeated later, an empty base would erase what has come since
                    batch.checkpoint(receipt, state.channels[self.name].head)
            return wanted

        table = tables.as_table(records, self.name)
        with self._storage.folder.in_use():
            state = ledger.read()
            if not is_wanted(state):
                return
            draft = blocks.draft(table, state, is_base=is_base)
            if (draft or receipt) and self._storage.change(commit) and draft:
                self._storage.folder.settle(self.name, draft.file)
        if blocks.eager or is_base:
            tidy(self._storage, [blocks] if blocks.eager else [])


@attrs.frozen
class View:
    """Some blocks of a channel. Read it while the folder is in use."""

    blocks: Blocks
    state: ChannelState
    slots: Sequence[Slot]

    @property
    def schema(self) -> Schema:
        return tables.decode(self.state.schema)

    def paths(self) -> list[Path]:
        storage, name = self.blocks.storage, self.blocks.name
        return [storage.folder.path / name / block.file for block in storage.ledger.blocks(name, self.slots)]

    def parts(self) -> Iterator[Table]:
        return (self.blocks.storage.folder.read(self.blocks.name, path.name) for path in self.paths())

    def table(self) -> Table:
        whole = tables.concatenate(self.parts(), self.schema, self.blocks.name)
        return self.blocks.merged(whole) if len(self.slots) > 1 else whole  # each block was merged as it was written


@attrs.frozen(eq=False)
class Blocks:
    """The workings of a channel, which its own methods and the tasks' runner share."""

    storage: Storage
    name: str
    key: tuple[str, ...]
    merge: Merge | None
    eager: bool
    schema: Schema | None

    @property
    def merge_kind(self) -> str:
        return "upsert" if self.key else "append" if self.merge is None else "function"

    def declare(self, state: State, _: Batch) -> None:
        known = state.channels.get(self.name)
        if known is None or not known.head:
            known = ChannelState(self.merge_kind, self.key)
        elif (known.merge, known.key) != (self.merge_kind, self.key):
            how = f"upsert on {', '.join(known.key)}" if known.key else known.merge
            raise InvalidInput(f'Channel "{self.name}" has blocks that merge by {how}. Keep that, or use a new name.')
        if self.schema is not None:
            held = tables.decode(known.schema)
            wider = tables.widen(self.schema, held, self.name, fixed=True)
            known = replace(known, schema=tables.encode(wider))
        state.channels[self.name] = known

    def all(self, state: State) -> View:
        channel = state.channels[self.name]
        return View(self, channel, channel.snapshot(channel.head))

    def merged(self, table: Table) -> Table:
        if len(table) and self.key:
            return tables.upsert(table, self.key, self.name)
        if len(table) and self.merge is not None:
            result = tables.as_table(self.merge(table.to_pylist()), self.name)
            return tables.conform(result, tables.widen(table.schema, result.schema, self.name, fixed=True), self.name)
        return table

    def draft(self, table: Table, state: State, *, is_base: bool) -> Draft | None:
        """Checks records and writes their block. There is none if they would change nothing."""
        channel = state.channels[self.name]
        if not len(table) and not (is_base and channel.head):
            return None
        afresh = is_base and self.schema is None and table.num_columns
        held = tables.decode("" if afresh else channel.schema)
        schema = tables.widen(held, table.schema, self.name, fixed=self.schema is not None)
        table = self.merged(tables.conform(table, schema, self.name))
        file = self.storage.folder.write(self.name, table, mirrored=state.is_probed(self.name))
        return Draft(file, len(table), schema, is_base)

    def add(self, draft: Draft, state: State, batch: Batch, *, derived: bool) -> Ref:
        """Gives a draft the next position."""
        channel = state.channels[self.name]
        head = channel.head + 1
        # Another writer may have changed the types since the draft was checked against them.
        schema = draft.schema if draft.is_base else tables.widen(tables.decode(channel.schema), draft.schema, self.name)
        state.channels[self.name] = replace(
            channel,
            head=head,
            base=head if draft.is_base else channel.base,
            schema=tables.encode(schema),
            derived=derived and (draft.is_base or channel.derived or not channel.head),
        )
        return self._create(batch, Slot(head), "base" if draft.is_base else "delta", draft.file, draft.rows)

    def compact(self) -> View:
        """Returns one block, or none, that holds the content as it was at some moment during the call."""
        storage, folder = self.storage, self.storage.folder
        with folder.in_use(), folder.turn(f"compact.{self.name}"):
            view = self.all(seen := storage.ledger.read())
            if len(view.slots) < 2:
                return view
            slot, table = Slot(view.state.head, merged=True), view.table()
            file = folder.write(self.name, table, mirrored=seen.is_probed(self.name))

            def commit(state: State, batch: Batch) -> bool:
                if storage.ledger.ad.items([(BLOCK.name, storage.ledger.id(self.name, slot))]) != [None]:
                    return False
                # If a base has come since, this same commit releases the block.
                channel = state.channels[self.name]
                state.channels[self.name] = replace(channel, merged=tuple(sorted((*channel.merged, slot.position))))
                self._create(batch, slot, "merged", file, len(table), storage.ledger.sources(self.name, view.slots))
                return True

            if storage.change(commit):
                folder.settle(self.name, file)
            return View(self, view.state, [slot])

    def _create(self, batch: Batch, slot: Slot, kind: str, file: str, rows: int, sources: Sequence[Ref] = ()) -> Ref:
        ledger = self.storage.ledger
        ref = BLOCK.name, ledger.id(self.name, slot)
        facts = {"channel": self.name, "file": file, "rows": rows}
        channel = CHANNEL.name, ledger.id(self.name)
        batch.create(*ref, tags=[kind], facts=facts, part_of=[channel], derived_from=sources, if_version=0)
        return ref


def _receipt(write: str) -> str:
    """The name of the checkpoint that says that a write has happened."""
    return f"{CHANNEL.name}:{hashlib.sha256(write.encode()).hexdigest()}"


def tidy(storage: Storage, crowded: Sequence[Blocks]) -> None:
    """Compacts and collects after a commit. Nothing is raised, lest the caller repeat a write that has happened."""
    try:
        for blocks in crowded:
            if len(storage.ledger.read().channels[blocks.name].spent) < _UNCOLLECTED:
                blocks.compact()
        storage.collect()
    except Exception:
        log.exception('Workflow "%s" could not compact or collect. No read is affected.', storage.ledger.name)
