"""Records as Arrow tables: their types, their merges and their files. pyarrow is imported when first needed."""

from __future__ import annotations

import base64
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from activedata import InvalidInput
from activedata.errors import how_to_install, quote

Table: TypeAlias = Any
Schema: TypeAlias = Any
Record = dict[str, Any]
Records: TypeAlias = Iterable[Mapping[str, Any]] | Table
Merge = Callable[[list[Record]], Records]


@functools.cache
def arrow() -> Any:
    """The module `pyarrow`, with its `compute` and `parquet`."""
    try:
        import pyarrow.compute
        import pyarrow.parquet
    except ImportError:
        raise InvalidInput(f"Channels need pyarrow. {how_to_install('channels')}") from None
    return pyarrow


def encode(schema: Schema) -> str:
    return base64.b64encode(schema.remove_metadata().serialize()).decode() if schema else ""


@functools.lru_cache(maxsize=256)
def decode(text: str) -> Schema:
    pa = arrow()
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))) if text else pa.schema([])


def as_table(records: Records, channel: str) -> Table:
    """A table with every field that any record has. Raises `InvalidInput`."""
    pa = arrow()
    if isinstance(records, pa.Table | pa.RecordBatch):
        if len(set(records.schema.names)) < records.num_columns:
            raise InvalidInput(f'A table for channel "{channel}" has two columns with one name.')
        return pa.table(records.columns, names=records.schema.names)
    if isinstance(records, str | bytes | Mapping) or not isinstance(records, Iterable):
        raise InvalidInput(f'Channel "{channel}" takes a list of dicts or an Arrow table, not {quote(records)}.')
    rows, columns = list(records), {}
    for row in rows:
        if not isinstance(row, Mapping) or not row:
            raise InvalidInput(f'A record of channel "{channel}" is a dict with at least one field, not {quote(row)}.')
    for name in dict.fromkeys(name for row in rows for name in row):
        if not isinstance(name, str):
            raise InvalidInput(f'The fields of channel "{channel}" are named by strings, not {quote(name)}.')
        try:
            columns[name] = pa.array([row.get(name) for row in rows])
        except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
            raise InvalidInput(f'The values of "{name}" for channel "{channel}" have no one type: {error}') from None
    return pa.table(columns)


def widen(schema: Schema, given: Schema, channel: str, *, fixed: bool = False) -> Schema:
    """A schema for old records and given ones. Unless it is `fixed`, it gains fields, and types for all-null ones."""
    pa = arrow()
    types = dict(zip(schema.names, schema.types, strict=True))
    for field in given:
        if fixed and field.name not in types:
            raise InvalidInput(f'Channel "{channel}" has no field "{field.name}". It has: {", ".join(types)}.')
        held = types.get(field.name, pa.null())
        if (kind := _common(held, field.type)) is None or (fixed and kind != held):
            raise InvalidInput(
                f'Field "{field.name}" of channel "{channel}" holds {held}, and these records have {field.type}. '
                "Convert them, or declare the channel's schema before its first records."
            )
        types[field.name] = kind
    return pa.schema(types.items())


def _common(held: Any, given: Any) -> Any:
    """The type that takes both without changing a value that is held, or None."""
    pa = arrow()
    kinds = pa.types
    if kinds.is_dictionary(given):
        return _common(held, given.value_type)
    if held == given or kinds.is_null(given):
        return held
    if kinds.is_null(held):
        return given
    if kinds.is_list(held) and (kinds.is_list(given) or kinds.is_large_list(given)):
        inner = _common(held.value_type, given.value_type)
        return None if inner is None else pa.list_(inner)
    if kinds.is_struct(held) and kinds.is_struct(given):
        fields = {field.name: field.type for field in held}
        fields |= {field.name: _common(fields.get(field.name, pa.null()), field.type) for field in given}
        return None if any(kind is None for kind in fields.values()) else pa.struct(fields.items())
    if kinds.is_timestamp(held) and kinds.is_timestamp(given):
        return held if (held.tz is None) == (given.tz is None) else None
    families = (
        (kinds.is_integer, kinds.is_integer),
        (kinds.is_floating, lambda kind: kinds.is_integer(kind) or kinds.is_floating(kind)),
        (kinds.is_decimal, kinds.is_decimal),
        (_is_text, _is_text),
    )
    return held if any(holds(held) and takes(given) for holds, takes in families) else None


def _is_text(kind: Any) -> bool:
    return kind in (arrow().string(), arrow().large_string(), arrow().string_view())


def conform(table: Table, schema: Schema, channel: str) -> Table:
    """The table in a schema that is at least as wide as its own. Raises `InvalidInput` if a value does not fit."""
    pa = arrow()
    if table.schema == schema:
        return table
    columns, present = [], set(table.schema.names)
    for field in schema:
        try:
            column = table[field.name] if field.name in present else pa.nulls(len(table), field.type)
            columns.append(column if column.type == field.type else column.cast(field.type))
        except pa.ArrowException as error:
            raise InvalidInput(f'Field "{field.name}" of channel "{channel}" holds {field.type}: {error}') from None
    return pa.table(columns, schema=schema)


def concatenate(tables: Iterable[Table], schema: Schema, channel: str) -> Table:
    parts = [conform(table, schema, channel) for table in tables]
    return arrow().concat_tables(parts) if parts else schema.empty_table()


def numbered(table: Table, columns: Sequence[str], number: str) -> Table:
    """Those columns, named by their indices so that none can clash, and one that counts the rows from 0."""
    pa = arrow()
    numbers = pa.compute.indices_nonzero(pa.repeat(True, len(table)))
    return pa.table({**{str(index): table[name] for index, name in enumerate(columns)}, number: numbers})


def upsert(table: Table, key: Sequence[str], channel: str) -> Table:
    """The last record of each key, in the order of those records, which merging in stages does not change."""
    for name in key:
        if name not in table.schema.names or table[name].null_count:
            raise InvalidInput(f'Channel "{channel}" is merged by "{name}", and a record has no value for that.')
        if arrow().types.is_nested(table[name].type):
            raise InvalidInput(f'The key "{name}" of channel "{channel}" must be a plain value, not a list or a dict.')
    keys = numbered(table, key, "row")
    last = keys.group_by(keys.schema.names[:-1]).aggregate([("row", "max")])["row_max"]
    return table if len(last) == len(table) else table.take(last.sort())


def write_parquet(table: Table, path: Path) -> None:
    pa = arrow()
    try:
        pa.parquet.write_table(table, path, coerce_timestamps="us")  # Spark reads no finer ones
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InvalidInput(f'Parquet cannot hold these records of channel "{path.parent.name}": {error}') from None


def read_parquet(path: Path) -> Table:
    with arrow().parquet.ParquetFile(path) as file:
        return file.read()


def are_alike(paths: Sequence[Path]) -> bool:
    """Whether Parquet files have the same schema."""
    return len({encode(arrow().parquet.read_schema(path)) for path in paths}) == 1


def write_mirror(table: Table, path: Path) -> None:
    with arrow().ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)


def map_mirror(path: Path) -> Table:
    """Reads nothing yet: the system fetches the pages that are touched."""
    with arrow().memory_map(str(path)) as source:
        return arrow().ipc.open_file(source).read_all()
