"""A watched RDD. It is an RDD, with the same methods and the same results, that builds a plan as it is used.

Operators that Spark itself builds from others are built from the same ones here. Every method that is not written out
below is Spark's own, called on the plain records: an action then names culprits, and a transformation is opaque.
"""

from __future__ import annotations

import copy
import functools
import inspect
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pyspark import RDD, StorageLevel

from activedata.dataflow import plan
from activedata.dataflow.plan import Operator
from activedata.dataflow.tools import Debuggable

if TYPE_CHECKING:
    from activedata.adapters.spark.job import Job

Function = Callable[..., Any]

_ABOUT_STORAGE = frozenset(
    {"id", "name", "setName", "unpersist", "getStorageLevel", "getNumPartitions", "toDebugString", "checkpoint"}
    | {"localCheckpoint", "isCheckpointed", "isLocallyCheckpointed", "getCheckpointFile"}
)
_KEY, _VALUE = operator.itemgetter(0), operator.itemgetter(1)


class Watched(Debuggable, RDD):  # type: ignore[type-arg]
    job: Job

    def __init__(self, job: Job, operator: Operator) -> None:
        Debuggable.__init__(self, job, operator)
        self.ctx = job.context
        if (
            not operator.is_fused
        ):  # now, as Spark would: a sort runs jobs, and a shuffle takes its functions as they are
            with job.acting():
                job.lowering.boundary(operator)

    def __getattr__(self, name: str) -> Any:
        """What Spark's own code reads from an RDD."""
        if name in ("job", "operator") or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._stored() if name in ("is_cached", "is_checkpointed") else self.plain, name)

    def __repr__(self) -> str:
        return f"<watched RDD: {self.operator}>"

    @property
    def plain(self) -> Any:
        """An ordinary RDD of the same records. What is done to it is not watched."""
        return self.job.lowering.plain(self.operator)

    def map(self, f: Function, preservesPartitioning: bool = False) -> Watched:
        return self._then("map", "map", f, keeps_keys=preservesPartitioning)

    def flatMap(self, f: Function, preservesPartitioning: bool = False) -> Watched:
        return self._then("flat_map", "flatMap", f, keeps_keys=preservesPartitioning)

    def filter(self, f: Function) -> Watched:
        return self._then("filter", "filter", f)

    def mapValues(self, f: Function) -> Watched:
        return self._then("map_values", "mapValues", f)

    def flatMapValues(self, f: Function) -> Watched:
        return self._then("flat_map_values", "flatMapValues", f)

    def keyBy(self, f: Function) -> Watched:
        return self._rekeyed("keyBy", lambda record: (f(record), record))

    def keys(self) -> Watched:
        return self._rekeyed("keys", _KEY)

    def values(self) -> Watched:
        return self._rekeyed("values", _VALUE)

    def combineByKey(
        self, createCombiner: Function, mergeValue: Function, mergeCombiners: Function, *more: Any, **options: Any
    ) -> Watched:
        return self._aggregated("combineByKey", createCombiner, mergeValue, mergeCombiners, more, options)

    def reduceByKey(self, func: Function, *more: Any, **options: Any) -> Watched:
        return self._aggregated("reduceByKey", lambda value: value, func, func, more, options)

    def aggregateByKey(
        self, zeroValue: Any, seqFunc: Function, combFunc: Function, *more: Any, **options: Any
    ) -> Watched:
        def first(value: Any) -> Any:
            return seqFunc(copy.deepcopy(zeroValue), value)

        return self._aggregated("aggregateByKey", first, seqFunc, combFunc, more, options)

    def foldByKey(self, zeroValue: Any, func: Function, *more: Any, **options: Any) -> Watched:
        return self._aggregated("foldByKey", lambda v: func(copy.deepcopy(zeroValue), v), func, func, more, options)

    def distinct(self, numPartitions: int | None = None) -> Watched:
        pairs = self._rekeyed("distinct", lambda record: (record, None), quiet=True)
        merged = pairs._aggregated("distinct", lambda v: v, lambda a, _: a, lambda a, _: a, (numPartitions,), {})
        return merged._rekeyed("distinct", _KEY, sums_up=1)

    def groupBy(self, f: Function, *more: Any, **options: Any) -> Any:
        return self._rekeyed("groupBy", lambda record: (f(record), record), quiet=True).groupByKey(*more, **options)

    def sortBy(self, keyfunc: Function, ascending: bool = True, numPartitions: int | None = None) -> Any:
        pairs: Any = self._rekeyed("sortBy", lambda record: (keyfunc(record), record), quiet=True)
        return pairs.sortByKey(ascending, numPartitions)._rekeyed("sortBy", _VALUE, sums_up=1)

    def intersection(self, other: Any) -> Any:
        left, right = (
            each._rekeyed("intersection", lambda v: (v, None), quiet=True) for each in (self, self.job.watch(other))
        )
        both: Any = left.cogroup(right)
        return both._then("filter", "intersection", lambda pair: all(pair[1]))._rekeyed("intersection", _KEY, sums_up=2)

    def subtract(self, other: Any, numPartitions: int | None = None) -> Any:
        left, right = (
            each._rekeyed("subtract", lambda v: (v, True), quiet=True) for each in (self, self.job.watch(other))
        )
        rest: Any = left.subtractByKey(right, numPartitions)
        return rest._rekeyed("subtract", _KEY, sums_up=1)

    def persist(self, storageLevel: StorageLevel = StorageLevel.MEMORY_ONLY) -> Watched:
        """As in Spark, it changes this RDD, for whatever is made from it afterwards."""
        if self.operator.options.get("keeps"):
            self._stored().persist(storageLevel)
        else:
            self.operator = self._then(
                plan.PASS, "persist", apply=lambda r: r.persist(storageLevel), keeps=True
            ).operator
        return self

    def cache(self) -> Watched:
        return self.persist()

    def _then(
        self, kind: str, name: str, *functions: Function, others: tuple[Watched, ...] = (), **options: Any
    ) -> Watched:
        inputs = tuple(each.operator for each in (self, *others))
        return self._at(Operator(kind, name, self.job.site(), inputs, functions, options, self.job.on_crash))

    def _rekeyed(self, name: str, function: Function, **hints: Any) -> Watched:
        """In an example, a `quiet` one has no table, and one that `sums_up` stands for so many operators before it."""
        return self._then("map", name, function, keeps_keys=False, **hints)

    def _aggregated(
        self, name: str, first: Function, add: Function, merge: Function, more: tuple[Any, ...], options: dict[str, Any]
    ) -> Watched:
        """Values are merged in the stage's own loop, where the record is known. Spark merges the partial results."""

        def apply(partial: Any, combine: Function) -> Any:
            return partial.combineByKey(lambda value: value, combine, combine, *more, **options)

        return self._then(plan.AGGREGATE, name, first, add, merge, apply=apply, distinct=name == "distinct")

    def _stored(self) -> Any:
        """The RDD that Spark keeps, which may hold boxes."""
        return self.job.lowering.boundary(self.operator).rdd if self.operator.options.get("keeps") else self.plain


def _call(name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> tuple[list[Any], Function]:
    """The RDDs among a method's arguments, and a function that calls it with others in their places."""
    given = dict(enumerate(arguments)) | options
    slots = [slot for slot, value in given.items() if isinstance(value, RDD)]

    def apply(own: Any, *others: Any) -> Any:
        values = given | dict(zip(slots, others, strict=True))
        return getattr(own, name)(*map(values.get, range(len(arguments))), **{key: values[key] for key in options})

    return [given[slot] for slot in slots], apply


def _instrumented(name: str, kind: str) -> Function:
    def method(self: Watched, *arguments: Any, **options: Any) -> Watched:
        others, apply = _call(name, arguments, options)
        known: dict[str, Any] = {"outer": _OUTER.get(name, ()), "random": name == "sample"}
        if name == "sortByKey":
            given = dict(zip(("ascending", "numPartitions", "keyfunc"), arguments, strict=False)) | options
            known |= {"ascending": given.get("ascending", True), "sort_key": given.get("keyfunc")}
        return self._then(kind, name, others=tuple(map(self.job.watch, others)), apply=apply, **known)

    return method


def _delegated(name: str) -> Function:
    def method(self: Watched, *arguments: Any, **options: Any) -> Any:
        job, (others, apply) = self.job, _call(name, arguments, options)
        if name in _ABOUT_STORAGE:
            return self if isinstance(result := apply(self._stored()), RDD) else result
        inputs = (self, *map(job.watch, others))
        with job.acting():
            result = apply(*(each.plain for each in inputs))
        if name.startswith("saveAs"):
            job.wrote(next(iter(arguments), options.get("path")))
        if name == "toLocalIterator":
            return job.attended(result)

        def opaque(rdd: Any, again: Function) -> Watched:
            made = Operator(plan.OPAQUE, name, job.site(), tuple(e.operator for e in inputs), (), {"apply": again})
            job.lowering.adopt(made, rdd)
            return self._at(made)

        if name == "randomSplit":
            return [opaque(each, lambda rdd, n=n: apply(rdd)[n]) for n, each in enumerate(result)]
        return opaque(result, apply) if isinstance(result, RDD) else result

    return method


_OUTER = {
    "join": (False, False),
    "leftOuterJoin": (True, False),
    "rightOuterJoin": (False, True),
    "fullOuterJoin": (True, True),
    "subtractByKey": (True, False),
}
"""For each input, whether its pairs come out when the other has none of their key."""
_KINDS = {
    **dict.fromkeys(("join", "leftOuterJoin", "rightOuterJoin", "fullOuterJoin"), plan.JOIN),
    **dict.fromkeys(("cogroup", "groupWith"), plan.COGROUP),
    "groupByKey": plan.GROUP,
    **dict.fromkeys(("partitionBy", "sortByKey", "repartitionAndSortWithinPartitions", "subtractByKey"), plan.REKEY),
    **dict.fromkeys(("union", "repartition", "coalesce", "sample"), plan.PASS),
}
for _name, _own in inspect.getmembers(RDD, inspect.isfunction):
    if not _name.startswith("_") and _name not in vars(Watched):
        _method = _instrumented(_name, _KINDS[_name]) if _name in _KINDS else _delegated(_name)
        setattr(Watched, _name, functools.wraps(_own)(_method))
