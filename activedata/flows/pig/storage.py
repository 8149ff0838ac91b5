"""LOAD and STORE."""

from __future__ import annotations

import csv
import functools
import operator
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from activedata.dataflow.plan import Site
from activedata.dataflow.rows import Rows
from activedata.dataflow.texts import Text
from activedata.errors import quote, suggest
from activedata.flows.flow import Write
from activedata.flows.pig.code import Code, Term, steps_of, tuple_of
from activedata.flows.pig.delimited import Format
from activedata.flows.pig.headers import Header
from activedata.flows.pig.paths import paths_of
from activedata.flows.pig.schemas import BYTES, Field, Mistake, Schema
from activedata.flows.pig.source import unquoted

_STORAGES = _PLAIN, _QUOTED, _LOADER, _LINES = "PigStorage", "CSVExcelStorage", "CSVLoader", "TextLoader"
_OPTIONS = (
    ("YES_MULTILINE", "NO_MULTILINE"),
    ("NOCHANGE", "UNIX", "WINDOWS"),
    ("DEFAULT", "READ_INPUT_HEADER", "SKIP_INPUT_HEADER", "WRITE_OUTPUT_HEADER", "SKIP_OUTPUT_HEADER"),
)
_HINTS = {"int": "int", "long": "int", "float": "float", "double": "float", "boolean": "bool"}


class Storage(NamedTuple):
    name: str = _PLAIN
    delimiter: str = "\t"
    options: frozenset[str] = frozenset()

    @staticmethod
    def named(name: str, arguments: Sequence[str]) -> Storage:
        if name not in _STORAGES:
            raise Mistake(f"The storage function {quote(name)} is not supported.{suggest(name, _STORAGES)}")
        if len(arguments) > (most := {_PLAIN: 1, _QUOTED: 4}.get(name, 0)):
            raise Mistake(f"The option {quote(arguments[most])} of {name} is not supported.")
        delimiter = arguments[0] if arguments else "\t" if name == _PLAIN else ","
        delimiter = unquoted(f"'{delimiter}'")  # as in Pig, '\\t' is a tab too
        if len(delimiter) != 1 or delimiter in "\r\n" or (name, delimiter) == (_QUOTED, '"'):
            raise Mistake(f"{quote(delimiter)} cannot be a delimiter. Give one character, such as ',' or '\\t'.")
        for option, choices in zip(arguments[1:], _OPTIONS, strict=False):
            if option.upper() not in choices:
                raise Mistake(f"{name} takes {' or '.join(choices)} where it is given {quote(option)}.")
        return Storage(name, delimiter, frozenset(each.upper() for each in arguments[1:]))

    @property
    def is_quoted(self) -> bool:
        return self.name.startswith("CSV")


def load(path: str, storage: Storage, schema: Schema, name: str, site: Site) -> tuple[Rows[Any], Schema]:
    if storage.name == _LINES and len(schema := schema or (Field(None, BYTES),)) > 1:
        raise Mistake("TextLoader gives one field, the whole line.")
    if not all(paths := [path] if os.path.exists(path) else paths_of(path)):
        raise Mistake("LOAD needs the name of a file.")
    header = Header(storage.delimiter, schema or ()) if "SKIP_INPUT_HEADER" in storage.options else None
    format = Format(storage.delimiter, storage.is_quoted, [each.name or "" for each in schema or ()], header=header)
    hints: dict[str, Any] = {"types": tuple(_HINTS.get(each.type.kind, "str") for each in schema or ())}
    hints |= {} if storage.name == _LINES else {"delimiter": storage.delimiter}
    is_multiline = storage.is_quoted and "NO_MULTILINE" not in storage.options
    reader = functools.partial(format.records, is_multiline) if header or is_multiline else None
    sources = [Rows.text(Text(each, reader=reader), name, site, **hints) for each in paths]
    lines = sources[0].union(*sources[1:]) if len(sources) > 1 else sources[0]
    if reader:
        lines = lines.filter(functools.partial(operator.is_not, None), quiet=True)
    return _parsed(lines, storage, format, schema), schema


def _parsed(lines: Rows[Any], storage: Storage, format: Format, schema: Schema) -> Rows[Any]:
    """An empty field is null to PigStorage and empty text to the others, but CSVLoader sees none at a line's end."""
    code = Code()
    texts = [code.variable() for _ in schema or ()]
    terms = [
        code.cast(
            Term(text, BYTES, (f"{text} = {text} or None",) * (storage.name == _PLAIN), name or f"${index}"), type
        )
        for index, (text, (name, type)) in enumerate(zip(texts, schema or (), strict=True))
    ]
    row = tuple_of(each.value for each in terms)
    if storage.name == _LINES:
        return code.map(lines, (f"{texts[0]} = r", *steps_of(terms)), row)
    code.is_fallible = True
    own, fields = code.constant(format), tuple_of(texts) if schema else "fields"
    mend = f"{fields} = {own}.mended(r, w)"
    steps = [
        f"{own}.feed(r)",
        f"try: {fields} = next({own}.reader)",
        f"except (ValueError, IndexError, {code.constant(csv.Error)}): {mend}",
    ]
    if not schema:
        rows = {
            _PLAIN: "[each or None for each in fields or [None]]",
            _QUOTED: "fields or ['']",
            _LOADER: "fields[:-1] if r[-1:] in ',' else fields",
        }
        return code.map(lines, steps, f"tuple({rows[storage.name]})")
    if first := schema[0].name:
        headings = frozenset({"", first, first.lower(), first.upper(), first.capitalize(), f'"{first}"'})
        is_odd = f"{texts[0]} or not r.strip({code.constant(storage.delimiter)})"  # a header, or an empty row
        steps += [f"if {texts[0]} in {code.constant(headings)} and ({is_odd}): {mend}"]
    if storage.name == _LOADER:
        steps += [f"if r[-1:] in ',': {texts[-1]} = {texts[-1]} or None"]
    return code.map(lines, (*steps, *steps_of(terms)), row)


def store(rows: Rows[Any], schema: Schema, path: str, storage: Storage) -> Write:
    if storage.name not in (_PLAIN, _QUOTED):
        raise Mistake(f"{storage.name} only loads. STORE uses {_PLAIN} or {_QUOTED}.")
    if not path:
        raise Mistake("STORE needs the name of a folder.")
    if path.lower().endswith((".gz", ".bz", ".bz2")):
        raise Mistake("STORE does not compress. Choose a name with another ending.")
    format = Format(storage.delimiter, storage.is_quoted, ending="\r" * ("WINDOWS" in storage.options))
    if "WRITE_OUTPUT_HEADER" not in storage.options:
        return Write(rows, path, format.line, in_parts=True)
    if schema is None:
        raise Mistake("A header needs the names of the fields. Give them with AS.")
    return Write(rows, path, format.line, in_parts=True, header=format.line(tuple(each.name for each in schema)))
