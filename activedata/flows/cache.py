"""Blocks' outputs kept between runs, as the results of a pipeline.

A block's result is made from the files that are read on the way to it, and its one parameter is a signature of the
rest: the recipes of the blocks on the way, with the user's code in them, and what each block that is not pure gave this
time. So incremental rerun decides whether it is fresh, and notices a cache file that was altered. Those files hold
plain values, and loading one runs nothing.
"""

from __future__ import annotations

import glob
import hashlib
import importlib.metadata
import marshal
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from activedata import Client, Config, InvalidInput
from activedata.adapters.files.content import Stamp
from activedata.errors import quote
from activedata.flows.flow import Block, Flow
from activedata.handlers.rerun import Pipeline
from activedata.handlers.rerun.fingerprint import Fingerprint

FOLDER = ".activedata-cache"
Records = dict[str, list[Any]]

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_CONTAINERS = frozenset({tuple, list, set, frozenset, dict})
_DEEPEST = 100


class Cache:
    def __init__(self, ad: Client, flow: Flow, config: Config, manner: object) -> None:
        """`manner` is whatever else about the run decides what blocks give."""
        home, name = os.path.split(os.path.realpath(flow.file))
        self._ad, self._config, self._root = ad, config, os.path.join(home, FOLDER, name)
        try:
            os.makedirs(os.path.dirname(self._root), mode=0o700, exist_ok=True)
            os.makedirs(self._root, mode=0o700, exist_ok=True)
        except OSError as error:
            raise InvalidInput(f"The cache cannot be kept in {quote(self._root)}: {error.strerror}.") from None
        self._flow = flow
        hooks = self._fingerprint(attrs.astuple(flow.hooks, recurse=False))  # they may set what functions read
        self._common = (importlib.metadata.version("activedata"), sys.version, manner, hooks)
        self._recipes: dict[Block, str] = {}
        self._signatures: dict[Block, str] = {}

    def begin(self) -> None:
        """After the first hooks, and before any block's function has changed what it names."""
        self._recipes = {each: self._fingerprint(self._common, each.kind, each.recipe) for each in self._flow.blocks}

    def reads(self, block: Block, files: Sequence[Sequence[str]]) -> None:
        """Which files its names stand for this time. The pipeline knows their contents, and not who reads which."""
        self._recipes[block] += ascii(files)

    def note(self, block: Block, records: Records) -> None:
        """What a block that is not pure has given. If that is no plain value, nothing made from it is ever fresh."""
        self._signatures[block] = hashlib.sha256(_packed(records, version=2) or os.urandom(16)).hexdigest()

    def load(self, block: Block, files: Mapping[str, Stamp]) -> Records | None:
        """None unless it is fresh."""
        if not self._pipeline(block, files, _Draft(b"", files)).run(dry_run=True).skipped:
            return None
        records: Records = marshal.loads(Path(self._root, _file(block)).read_bytes())
        return records

    def save(self, block: Block, files: Mapping[str, Stamp], records: Records) -> None:
        """`files` are as they were before any was read. If one has changed since, nothing is kept."""
        if (data := _packed(records)) is not None:
            self._pipeline(block, files, _Draft(data, files)).run(progress=lambda *_: None)

    def _fingerprint(self, *values: object) -> str:
        return Fingerprint(len, *values, beside=self._flow.modules).text

    def _pipeline(self, block: Block, files: Mapping[str, Stamp], draft: _Draft) -> Pipeline:
        pipeline = Pipeline(self._ad, "flow", self._root, config=self._config)
        inputs, params = [glob.escape(file) for file in files], {"signature": self._signature(block)}
        pipeline.task(gather=inputs, output=_file(block), params=params, name=Path(_file(block)).stem)(draft)
        return pipeline

    def _signature(self, last: Block) -> str:
        fringe = [last]
        while fringe:
            if lacking := [each for each in fringe[-1].inputs if each not in self._signatures]:
                fringe += lacking
            else:
                parts = [self._recipes[block := fringe.pop()], *map(self._signatures.__getitem__, block.inputs)]
                self._signatures.setdefault(block, hashlib.sha256(" ".join(parts).encode()).hexdigest())
        return self._signatures[last]


class _Draft:
    """A task's function. Being one of activedata's own objects, what it holds is no part of the task's code."""

    def __init__(self, data: bytes, files: Mapping[str, Stamp]) -> None:
        self._data, self._files = data, files

    def __call__(self, sources: Sequence[Path], target: Path, signature: str) -> None:
        if any(Stamp.of(os.stat(file)) != stamp for file, stamp in self._files.items()):
            raise InvalidInput("An input changed while the flow read it.")
        target.write_bytes(self._data)


def _file(block: Block) -> str:
    readable = "".join(each if each.isascii() and each.isalnum() else "_" for each in block.name[:40])
    return f"block-{readable}-{hashlib.sha256(ascii(block.name).encode()).hexdigest()[:12]}.records"


def _packed(records: Records, version: int = marshal.version) -> bytes | None:
    """None unless they come back as they are. Version 2 does not say which values are one object, which is chance."""
    try:
        data = marshal.dumps(records, version)
        return data if _is_plain(records) else None
    except ValueError:
        return None


def _is_plain(records: Records) -> bool:
    """marshal refuses other classes, but takes anything with a buffer, such as an array, for bytes."""
    fringe: list[Any] = [*records.values()]
    for _ in range(_DEEPEST):
        if not (kinds := set(map(type, fringe))) & _CONTAINERS or not kinds <= _ATOMS | _CONTAINERS:
            return kinds <= _ATOMS
        nested = {id(each): each for each in fringe if type(each) in _CONTAINERS}.values()
        fringe = [part for each in nested for part in (each.items() if type(each) is dict else each)]
    return False
