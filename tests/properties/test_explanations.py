"""On random plans and inputs, replaying an explanation gives the record. The engine is a plain one, in this process."""

import dataclasses
import random
from collections import defaultdict
from operator import add

import pytest

from activedata.dataflow import local
from activedata.dataflow.explaining import Search, values
from activedata.dataflow.findings import Record
from activedata.dataflow.likeness import alike
from activedata.dataflow.plan import Operator, Site
from activedata.dataflow.shrinking import shrink

SITE = Site("plan.py", 1, "")


def then(kind, *inputs, functions=(), **options):
    return Operator(kind, kind, SITE, inputs, functions, options)


def mapped(source, function, kind="map"):
    return then(kind, source, functions=(function,))


def reduced(source, function):
    return then("aggregate", source, functions=(lambda value: value, function, function))


def joined(a, b, *outer):
    return mapped(then("join", a, b, outer=outer), lambda v: sum(5 if n is None else n for n in v) % 7, "map_values")


OPERATORS = [
    lambda a, b: mapped(a, lambda p: (p[1] % 4, p[0])),
    lambda a, b: mapped(a, lambda p: p[1] % 3, "filter"),
    lambda a, b: mapped(a, lambda p: [p, ((p[0] + p[1]) % 4, 1)], "flat_map"),
    lambda a, b: reduced(a, add),
    lambda a, b: reduced(a, min),
    lambda a, b: reduced(a, max),
    lambda a, b: mapped(then("group", a), len, "map_values"),
    lambda a, b: mapped(then("cogroup", a, b), lambda v: len(v[0]) - len(v[1]), "map_values"),
    lambda a, b: joined(a, b, False, False),
    lambda a, b: joined(a, b, True, False),
    lambda a, b: joined(a, b, True, True),
    lambda a, b: then("rekey", a, b, outer=(True, False)),
    lambda a, b: then("pass", a, b),
]


def plainly(last, data):
    """The plan's result by the definitions, with no origins."""
    out = {}

    def result(each):
        kind, f, given = each.kind, (*each.functions, None)[0], [out[one] for one in each.inputs]
        keys = dict.fromkeys(key for pairs in given for key, _ in pairs)
        sides = {key: [[v for k, v in pairs if k == key] for pairs in given] for key in keys}
        left, right = each.options.get("outer", (False, False))
        return {
            "source": lambda: data[each.id],
            "map": lambda: [f(p) for p in given[0]],
            "filter": lambda: [p for p in given[0] if f(p)],
            "flat_map": lambda: [q for p in given[0] for q in f(p)],
            "map_values": lambda: [(k, f(v)) for k, v in given[0]],
            "aggregate": lambda: [(k, {add: sum}.get(g := each.functions[1], g)(a)) for k, (a,) in sides.items()],
            "group": lambda: [(k, a) for k, (a,) in sides.items()],
            "cogroup": lambda: [(k, tuple(both)) for k, both in sides.items()],
            "join": lambda: [
                (k, (x, y)) for k, (a, b) in sides.items() for x in a or [None] * right for y in b or [None] * left
            ],
            "rekey": lambda: [(k, x) for k, (a, b) in sides.items() if not b for x in a],
            "pass": lambda: given[0] + given[1],
        }[kind]()

    for each in last.upstream():
        out[each] = result(each)
    return out[last]


class Engine:
    """Answers as an engine's adapter does, from one run on the whole input."""

    def __init__(self, last, data):
        self.inputs = {id: {100 * id + n: pair for n, pair in enumerate(pairs)} for id, pairs in data.items()}
        self.run = local.run(local.nodes(last, self.functions), self.inputs)

    def functions(self, operator, detached=False):
        return operator.functions

    def span(self, source):
        return range(100 * source.id, 100 * source.id + 100)

    def origins(self, operator, test, each_key_once=False):
        return [(row.record, row.origin) for row in self.run.rows[operator.id] if test(row.record)]

    def contributors(self, operator, keys):
        results, keyed = dict(row.record for row in self.run.rows[operator.id]), self.run.keyed[operator.id]
        return [(key, results[key], [row.origin for rows in keyed[key] for row in rows]) for key in keys]

    def records(self, positions):
        return {each: Record(self.inputs[each // 100][each], None, each % 100 + 1) for each in positions}


@pytest.mark.parametrize("seed", range(4))
def test_replaying_an_explanation_gives_the_record(seed):
    rng, reached = random.Random(seed), defaultdict(int)
    for _ in range(150):
        plan = [then("source"), then("source")]
        data = {each.id: [(rng.randrange(5), rng.randrange(6)) for _ in range(rng.randrange(1, 5))] for each in plan}
        plan.append(mapped(plan[0], lambda p: [p, (p[1], p[0]), (sum(p) % 6, 1)], "flat_map"))
        for _ in range(rng.randrange(1, 4)):
            # Keys that are brought together again are where part of the input goes astray.
            plan.append(rng.choice(OPERATORS)(plan[-1], rng.choice(plan)))
            plan.append(rng.choice(OPERATORS[3:8])(mapped(plan[-1], lambda p: (sum(p) % 3, p[1])), plan[1]))
        engine = Engine(last := plan[-1], data)
        outputs = engine.origins(last, bool)
        assert sorted(record for record, _ in outputs) == sorted(plainly(last, data))
        for output in rng.sample(outputs, min(3, len(outputs))):
            search = Search(engine, last)
            found = values(search.explain([output]))
            assert output[0] in plainly(last, {id: list(pairs.values()) for id, pairs in found.items()})
            reached["mended"] += bool(search._settled)
            reached["smaller"] += sum(map(len, found.values())) < search.traced
    assert min(reached["mended"], reached["smaller"]) > 5


@pytest.mark.parametrize("seed", range(20))
def test_no_single_record_can_go_from_what_is_shrunk(seed):
    rng = random.Random(seed)
    numbers = [rng.randrange(-9, 10) for _ in range(40)]

    def shows(some):
        return bool(some) and sum(some) % 5 == sum(numbers) % 5

    kept = shrink(numbers, shows)
    assert shows(kept) and not any(shows(kept[:n] + kept[n + 1 :]) for n in range(len(kept)))


def test_a_sum_in_another_order_is_alike_inside_a_dataclass():
    total = dataclasses.make_dataclass("Total", ["sum"])
    assert alike(total(0.1 + 0.2 + 0.3), total(0.3 + 0.2 + 0.1))
    assert not alike(total(0.6), total(0.61))
