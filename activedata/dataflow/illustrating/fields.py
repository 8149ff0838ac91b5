"""A record as a row of fields that can be changed one by one, whether it is a line of text or a structure."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

_DEPTH = 6
_MOST = 1_000
"""A record with more fields is never changed."""
_DELIMITERS = "\t,|;"
_IN_PROSE = re.compile(r'([\s="\[\]]+)')


class Fields:
    """A line is cut at its delimiter, which is guessed if it is not given. A line of JSON is taken as a structure."""

    def __init__(self, record: Any, delimiter: str | None = None) -> None:
        self._record, self._is_json, self._parts = record, False, list[str]()
        if isinstance(record, str) and record.startswith("{") and not delimiter:
            with contextlib.suppress(ValueError, RecursionError):
                self._record, self._is_json = json.loads(record), True
        if isinstance(self._record, str):
            delimiter = delimiter or next((each for each in _DELIMITERS if re.search(rf"[{each}](?! )", record)), None)
            self._parts = re.split(f'("?{re.escape(delimiter)}"?|^"|"$)' if delimiter else _IN_PROSE, record)
        self._delimiter = delimiter if self._parts else None
        self.values: list[Any] = self._parts[::2] or list(itertools.islice(_leaves(self._record, _DEPTH), _MOST + 1))
        if len(self.values) > _MOST:
            self.values = []

    def accepts(self, value: Any) -> bool:
        """Whether it would still be one line, with as many fields."""
        if not self._parts:
            return True
        return isinstance(value, str) and not any(each in value for each in ("\n", "\r", self._delimiter or "\n"))

    def changed(self, values: Mapping[int, Any]) -> Any:
        if self._parts:
            return "".join(part if n % 2 else values.get(n // 2, part) for n, part in enumerate(self._parts))
        record = _rebuilt(self._record, (values.get(n, each) for n, each in enumerate(self.values)), _DEPTH)
        return json.dumps(record, ensure_ascii=False) if self._is_json else record

    def needle(self, index: int, value: Any) -> str:
        """What to search for, to find a real record with that value. A short one comes with what is around it."""
        text = "" if value is None else str(value)
        if not self._parts or (len(text) > 4 and not text.isdigit()):
            return text
        around = ["\n", *self._parts[1::2], ""]
        return around[index] + text + around[index + 1]


def leaves(value: Any) -> list[Any]:
    return list(_leaves(value, _DEPTH))


def _members(value: Any) -> list[Any] | None:
    if isinstance(value, tuple | list):
        return list(value)
    if type(value) is dict:
        return list(value.values())
    if dataclasses.is_dataclass(type(value)):
        return [getattr(value, each.name) for each in dataclasses.fields(value) if each.init]
    return None


def _leaves(value: Any, depth: int) -> Iterator[Any]:
    if not depth or (members := _members(value)) is None:
        yield value
    else:
        for each in members:
            yield from _leaves(each, depth - 1)


def _rebuilt(value: Any, values: Iterator[Any], depth: int) -> Any:
    if not depth or (members := _members(value)) is None:
        return next(values)
    new, kind = [_rebuilt(each, values, depth - 1) for each in members], type(value)
    if kind is dict:
        return dict(zip(value, new, strict=True))
    if isinstance(value, list):
        return new
    if isinstance(value, tuple):
        made = tuple.__new__(kind, new)
        getattr(made, "__dict__", {}).update(getattr(value, "__dict__", {}))  # Spark's rows keep their names there
        return made
    names = [each.name for each in dataclasses.fields(value) if each.init]
    return dataclasses.replace(value, **dict(zip(names, new, strict=True)))
