"""Operators' functions as they were when Spark took them.

A lambda made in a loop reads the loop's variable, which moves on. Spark pickles the lambda at the next shuffle or
action, so whatever runs it again later must use a copy from that time.
"""

from __future__ import annotations

import contextlib
import io
import pickle
from types import SimpleNamespace
from typing import Any

from pyspark import Accumulator, Broadcast, cloudpickle

from activedata.dataflow.plan import AGENTS, Functions, Operator
from activedata.dataflow.task import Idle


class Closures:
    def __init__(self) -> None:
        self._kept: dict[Operator, tuple[bytes, list[Any]]] = {}

    def keep(self, operator: Operator) -> None:
        """The first time counts. Agents are left alone, since some share their state."""
        if operator.functions and not (operator in self._kept or operator.aside or operator.kind in AGENTS):
            with contextlib.suppress(Exception):  # what cannot be pickled is for Spark to refuse, in its own words
                pickler = _Pickler(stream := io.BytesIO())
                pickler.dump(operator.functions)  # type: ignore[no-untyped-call]
                self._kept[operator] = stream.getvalue(), pickler.shared

    def of(self, operator: Operator, detached: bool = False) -> Functions:
        """They add to no accumulator of the job's. If `detached`, they need no Spark."""
        if operator not in self._kept:
            return operator.functions
        pickled, shared = self._kept[operator]

        def restore(index: int) -> Any:
            if isinstance(each := shared[index], Accumulator):
                return Idle()
            return SimpleNamespace(value=each.value) if detached and isinstance(each, Broadcast) else each

        class Unpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                return restore if (module, name) == (__name__, _shared.__name__) else super().find_class(module, name)

        functions: Functions = Unpickler(io.BytesIO(pickled)).load()
        return functions


class _Pickler(cloudpickle.Pickler):
    """It sets aside shared variables, which only a worker can unpickle, and classes, which that would rewrite."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)  # type: ignore[no-untyped-call]
        self.shared: list[Any] = []

    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, Accumulator | Broadcast | type):
            return super().reducer_override(value)  # type: ignore[no-untyped-call]
        self.shared.append(value)
        return _shared, (len(self.shared) - 1,)


def _shared(index: int) -> Any:
    raise NotImplementedError("Only its name is used.")
