"""Building a plan with no engine at hand. The operators are those of a watched Spark job.

Engines agree on which records there are, and after a shuffle not on their order. So `Rows` knows whether its order is
fixed, and whatever would depend on an order that is not gives it one first.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import attrs

from activedata.dataflow import plan
from activedata.dataflow.plan import Operator, Site
from activedata.dataflow.texts import Text

T_co = TypeVar("T_co", covariant=True)
Function = Callable[..., Any]

_JOINS = {
    (False, False): "join",
    (True, False): "leftOuterJoin",
    (False, True): "rightOuterJoin",
    (True, True): "fullOuterJoin",
}
_KEY, _VALUE = operator.itemgetter(0), operator.itemgetter(1)


@attrs.frozen(eq=False)
class Rows(Generic[T_co]):
    """The records after an operator. Each method gives new ones, and no function may change the record it is given.

    Keywords that a method does not name are hints for examples: `constants`, the values on which the function turns,
    and `quiet=True` for plumbing that has no cases of its own.
    """

    operator: Operator
    name: str
    site: Site
    """These two go to the next operators."""
    is_ordered: bool = True

    @staticmethod
    def text(text: Text, name: str, site: Site, **hints: Any) -> Rows[Any]:
        return Rows(Operator(plan.SOURCE, name, site, options={"text": text, **hints}), name, site)

    @staticmethod
    def of(records: Iterable[Any], name: str, site: Site) -> Rows[Any]:
        return Rows(Operator(plan.SOURCE, name, site, options={"records": list(records)}), name, site)

    def at(self, name: str, site: Site) -> Rows[T_co]:
        """The same records. What is done to them next is called this in errors and traces."""
        return attrs.evolve(self, name=name, site=site)

    def map(self, function: Function, **hints: Any) -> Rows[Any]:
        return self._then("map", function, keeps_keys=False, **hints)

    def flat_map(self, function: Function, **hints: Any) -> Rows[Any]:
        return self._then("flat_map", function, keeps_keys=False, **hints)

    def filter(self, function: Function, **hints: Any) -> Rows[T_co]:
        return self._then("filter", function, **hints)

    def map_values(self, function: Function, **hints: Any) -> Rows[Any]:
        return self._then("map_values", function, **hints)

    def report(self, name: str, when: Function) -> Rows[T_co]:
        """Counts the records for which `when` is true, and sends the first of them out with their lines. All go on."""
        tagged = self._then("tag", when, label=name)
        return tagged._then("sniff", label=name, name=name, action="send", spends_tags=True)

    def aggregate(self, first: Function, add: Function, merge: Function, **hints: Any) -> Rows[Any]:
        """Of pairs. `first` makes a result of a key's first value, `add` adds a value to one, and `merge` joins two."""

        def apply(partial: Any, combine: Function) -> Any:
            return partial.combineByKey(_same, combine, combine)

        return self._then(plan.AGGREGATE, first, add, merge, apply=apply, order=False, **hints)

    def group(self, **hints: Any) -> Rows[Any]:
        """Each key with an iterable of its values, in an order that means nothing."""
        return self._then(plan.GROUP, apply=operator.methodcaller("groupByKey"), order=False, **hints)

    def cogroup(self, *others: Rows[Any], **hints: Any) -> Rows[Any]:
        """Each key with a tuple of such iterables, one for each input."""
        apply = functools.partial(_called, "groupWith")
        return self._then(plan.COGROUP, others=others, apply=apply, order=False, **hints)

    def join(self, other: Rows[Any], outer: tuple[bool, bool] = (False, False), **hints: Any) -> Rows[Any]:
        """Each key with a pair of values. `outer` says of each side whether it comes out unmatched, beside None."""
        apply = functools.partial(_called, _JOINS[outer])
        return self._then(plan.JOIN, others=(other,), apply=apply, outer=outer, order=False, **hints)

    def union(self, *others: Rows[Any]) -> Rows[Any]:
        def apply(*all: Any) -> Any:
            return functools.reduce(lambda left, right: left.union(right), all)

        return self._then(plan.PASS, others=others, apply=apply)

    def distinct(self) -> Rows[T_co]:
        pairs = self.map(lambda record: (record, None), quiet=True)
        return pairs.aggregate(_same, _former, _former, distinct=True).map(_KEY, quiet=True)

    def sort(self, key: Function, reverse: bool = False) -> Rows[T_co]:
        """Records with equal keys go by their text."""
        pairs = self.map(lambda record: ((key(record), repr(record)), record), quiet=True)
        apply = operator.methodcaller("sortByKey", not reverse)
        return pairs._then(plan.REKEY, apply=apply, ascending=not reverse, order=True).map(_VALUE, quiet=True)

    def limit(self, count: int) -> Rows[T_co]:
        """The first records, or of those in no order, the first by their text."""
        rows = self if self.is_ordered else self.sort(lambda _: 0)
        return rows._then(plan.PASS, apply=lambda rdd: rdd.ctx.parallelize(rdd.take(count), 1), limit=count)

    def partitioned(self, count: int, shuffle: bool) -> Rows[T_co]:
        apply = operator.methodcaller("repartition" if shuffle else "coalesce", count)
        return self._then(plan.PASS, apply=apply, order=False)

    def whole(self, function: Function, *others: Rows[Any]) -> Rows[Any]:
        """`function` gets a list of each input's records, in this process, and gives a list. No trace crosses it."""
        orders = [each.is_ordered for each in (self, *others)]

        def whole(*lists: list[Any]) -> list[Any]:
            return list(
                function(*(each if order else in_order(each) for each, order in zip(lists, orders, strict=True)))
            )

        def apply(*rdds: Any) -> Any:
            return rdds[0].ctx.parallelize(whole(*(rdd.collect() for rdd in rdds)))

        return self._then(plan.OPAQUE, others=others, apply=apply, whole=whole, order=True)

    def _then(
        self,
        kind: str,
        /,
        *functions: Function,
        others: tuple[Rows[Any], ...] = (),
        order: bool | None = None,
        **options: Any,
    ) -> Rows[Any]:
        inputs = (self, *others)
        made = Operator(kind, self.name, self.site, tuple(each.operator for each in inputs), functions, options)
        return Rows(made, self.name, self.site, all(each.is_ordered for each in inputs) if order is None else order)


def in_order(records: list[Any]) -> list[Any]:
    """Sorted. If they cannot be compared: None, numbers, text, tuples, and the rest by their text."""
    try:
        return sorted(records)
    except TypeError:
        return sorted(records, key=_rank)


def _rank(value: Any) -> tuple[int, Any]:
    if isinstance(value, tuple):
        return 3, [*map(_rank, value)]
    if isinstance(value, int | float | str):
        return 1 + isinstance(value, str), value
    return 0 if value is None else 4, repr(value)


def _called(name: str, own: Any, *others: Any) -> Any:
    return getattr(own, name)(*others)


def _same(value: Any) -> Any:
    return value


def _former(value: Any, other: Any) -> Any:
    return value
