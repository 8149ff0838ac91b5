"""The incremental inner join: what A⋈B gains is NEW(A)⋈ALL(B) plus OLD(A)⋈NEW(B).

A small delta's keys are usually spread over all of the other side, so neither partitions nor Parquet's statistics
would spare decoding it. Instead each large block of a joined channel has an uncompressed mirror that is mapped into
memory. A lookup scans its key columns, and copies only the rows that match.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from activedata import InvalidInput
from activedata.handlers.rerun.channels import tables
from activedata.handlers.rerun.channels.channel import View
from activedata.handlers.rerun.channels.tables import Table

_SELECTIVE = 4
"""A block is searched if it has this many times more rows than there are keys, and is otherwise joined whole."""


@attrs.frozen
class Join:
    """A task that reads NEW(left), ALL(right), OLD(left) and NEW(right), in that order."""

    by: tuple[str, ...]
    suffix: str
    """For all of the right side's other fields, so that no name depends on what the left side has gained since."""

    def load(self, views: Sequence[View]) -> list[Table]:
        new_left, all_right, old_left, new_right = views
        self._check(new_left, new_right)
        left = new_left.table()
        right = new_right.table() if old_left.slots else new_right.schema.empty_table()
        return [left, self._matching(all_right, left), self._matching(old_left, right), right]

    def __call__(self, new_left: Table, all_right: Table, old_left: Table, new_right: Table) -> Table:
        pairs = [(new_left, all_right), (old_left, new_right)]
        parts = [self._join(*pair) for pair in pairs if all(map(self._has_keys, pair))]
        return tables.arrow().concat_tables(parts) if parts else []

    def _check(self, left: View, right: View) -> None:
        for view in (left, right):
            if view.schema and (missing := [name for name in self.by if name not in view.schema.names]):
                raise InvalidInput(f'Channel "{view.blocks.name}" has no field "{missing[0]}" to join by.')
        for name in right.schema.names:
            if name not in self.by and name + self.suffix in left.schema.names:
                raise InvalidInput(
                    f'The join of "{left.blocks.name}" and "{right.blocks.name}" would have two fields named '
                    f'"{name + self.suffix}". Give it a `suffix` for the right side.'
                )
        for name in self.by if left.schema and right.schema else ():
            ours, theirs = left.schema.field(name).type, right.schema.field(name).type
            if ours != theirs and tables.arrow().null() not in (ours, theirs):
                raise InvalidInput(
                    f'Cannot join by "{name}": it is {ours} in "{left.blocks.name}" and {theirs} in '
                    f'"{right.blocks.name}".'
                )

    def _has_keys(self, table: Table) -> bool:
        return len(table) > 0 and all(table[name].null_count < len(table) for name in self.by)

    def _matching(self, view: View, other: Table) -> Table:
        """At least those records that match one of the other side's."""
        if not self._has_keys(other):
            return view.schema.empty_table()
        found = []
        for part in view.parts():
            part = tables.conform(part, view.schema, view.blocks.name)
            for name in self.by:
                if len(part) > _SELECTIVE * len(other) and self._has_keys(part):
                    part = part.filter(tables.arrow().compute.is_in(part[name], other[name].combine_chunks()))
            found.append(part)
        return tables.concatenate(found, view.schema, view.blocks.name)

    def _join(self, left: Table, right: Table) -> Table:
        """Arrow's join carries no lists or structs, so it pairs the numbers of rows, and those are then taken."""
        ours, theirs = tables.numbered(left, self.by, "left"), tables.numbered(right, self.by, "right")
        probed, hashed = (ours, theirs) if len(left) >= len(right) else (theirs, ours)
        pairs = probed.join(hashed, ours.schema.names[:-1], join_type="inner")
        joined, rest = left.take(pairs["left"]), right.drop_columns(list(self.by))
        for name in rest.schema.names:
            joined = joined.append_column(name + self.suffix, rest[name].take(pairs["right"]))
        return joined
