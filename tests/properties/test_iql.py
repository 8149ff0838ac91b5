"""Random queries on random graphs give what the definitions do, when every binding of their variables is tried."""

import functools
import itertools
import operator
import random

import pytest

from activedata.net.guard import guard
from activedata.net.iql import values
from activedata.service.iql import elements
from tests.properties.graphs import DATA, Graph

TYPES = {"Sheet": ["sheet"], "PIECE": ["piece"], "work": ["work"], "AnyData": DATA, "AnyProcess": ["work"]}
SIGNS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
VALUES = [-(2**63), -2.5, -0.0, 0, 1, 1.0, 2**53, 2.0**53, 2**53 + 1, 2**63 - 1, 1e300, True, False]
VALUES += ["", "1", "a", "ab", "B", "é", "\U0001f600", "'; drop table log; --", [1], [1.0], [1, "a"], {"a": [1]}]


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def backend(request):
    return request.param


class World:
    """Two graphs. The first has been saved to the tables and partly changed since, and the second is only logged."""

    def __init__(self, ad, rng):
        old = Graph(ad, rng, size=5)
        ad._session.service.save()
        new = Graph(ad, rng, size=5)
        self.facts = old.facts | new.facts
        for ref in sorted(old.facts):
            if (*ref[:2], ref[2] + 1) not in old.facts and rng.random() < 0.4:
                self.facts[ref] = ad.annotate(*ref[:2], facts={"score": rng.choice([0, 3, 1.5, "high"])}).facts
        self.graphs = {ref: graph for graph in (old, new) for ref in graph.refs}
        self.refs, self.under, flows = sorted(self.graphs), old.under | new.under, old.flows | new.flows
        ends = [(d, a, b, p) for d, a in self.under for b, p in self.under if b[0] == "work"]
        self.pairs = {
            "under": self.under,
            "feeds": {(d, p) for d, a, b, p in ends if (a, b) in flows},
            "emits": {(p, d) for d, a, b, p in ends if (b, a) in flows},
        }
        self.influence = functools.cache(self._influence)

    def of(self, type):
        if type == "(Sheet, Work)":
            return [ref for ref in self.refs if {"sheet", "work"} <= {b[0] for a, b in self.under if a == ref}]
        return [ref for ref in self.refs if type == "Any" or ref[0] in TYPES[type]]

    def _influence(self, ref, limit, certain):
        graph = self.graphs[ref]
        return (graph.certain_influence if certain else graph.influence)(ref, True, limit)


class Writer:
    """Makes conditions, each as its text and a judge. That takes a binding, and whether to count only what is certain
    (True), only what is possible (False), or to read the query plainly (None). It gives None for unknown."""

    def __init__(self, world, rng):
        self.world, self.rng, self.names = world, rng, (f"v{n}" for n in itertools.count())

    def block(self, outer, size, depth):
        types = {next(self.names): self.rng.choice([*TYPES, *["Any"] * 5, "(Sheet, Work)"]) for _ in range(size)}
        scope = [*outer, *types]
        parts = [self.condition(scope, depth) for _ in range(self.rng.randint(1, 2))]
        if len(scope) > 1 and self.rng.random() < 0.7:
            parts.append(self.relation(*self.rng.sample(scope[-2:], 2)))
        text, judge = self.junction("and", parts)
        declared, ranges = (
            ", ".join(f"{t} {name}" for name, t in types.items()),
            list(map(self.world.of, types.values())),
        )

        def bindings(given, strict):
            every = (given | dict(zip(types, refs, strict=True)) for refs in itertools.product(*ranges))
            return (binding for binding in every if judge(binding, strict))

        return list(types), f"from {declared} where {text}", bindings

    def condition(self, scope, depth):
        rng, kind = self.rng, self.rng.random()
        a, b = rng.choice(scope), rng.choice(scope)
        if depth and kind < 0.2:
            text, judge = self.condition(scope, depth - 1)
            return f"not {text}", lambda e, s: None if (met := judge(e, s if s is None else not s)) is None else not met
        if depth and kind < 0.4:
            return self.junction(rng.choice(["or", "or", "and"]), [self.condition(scope, depth - 1) for _ in "ab"])
        if depth and kind < 0.55:
            _, text, bindings = self.block(scope, 1, depth - 1)
            return f"exists (select * {text})", lambda e, s: any(bindings(e, s))
        if kind < 0.7:
            return self.relation(a, b)
        if kind < 0.8:
            ids = [ref[1] for ref in rng.sample(self.world.refs, 4)]
            return f"{a}.id in {tuple(ids)}", lambda e, s: e[a][1] in ids
        if kind < 0.85:
            return f"{a}.id = {b}.id", lambda e, s: e[a][1] == e[b][1]
        sign, other = rng.choice(list(SIGNS)), rng.choice([b, 1, 2])

        def judge(e, s):
            left, right = (x if type(x) is int else self.world.facts.get(e[x], {}).get("score") for x in (a, other))
            comparable = None not in (left, right) and (type(left) is str) == (type(right) is str)
            return SIGNS[sign](left, right) if comparable else None

        return f"{a}.score {sign} {other}{'.score' * (other == b)}", judge

    def relation(self, a, b):
        name, limit = self.rng.choice([*self.world.pairs, *["influences"] * 3]), self.rng.choice([None, 1, 2, 3])
        if name != "influences":
            return f"{a} {name} {b}", lambda e, s: (e[a], e[b]) in self.world.pairs[name]
        bound = f"({limit})" if limit else ""
        return f"{a} influences{bound} {b}", lambda e, s: e[b] in self.world.influence(e[a], limit, bool(s))

    @staticmethod
    def junction(word, parts):
        def judge(e, s):
            verdicts, decisive = [each(e, s) for _, each in parts], word == "or"
            return decisive if decisive in verdicts else None if None in verdicts else not decisive

        return f"({f' {word} '.join(text for text, _ in parts)})", judge


@pytest.mark.parametrize("seed", range(3))
def test_a_query_finds_what_trying_every_binding_does(deploy, backend, seed, monkeypatch):
    monkeypatch.setattr(elements, "PAGE", [500, 3, 500][seed % 3])
    rng, answered = random.Random(f"{backend} {seed}"), 0
    with deploy() as service:
        writer = Writer(World(ad := service.client, rng), rng)
        for _ in range(30):
            names, text, bindings = writer.block([], rng.choice([1, 2, 2]), 2)
            shown = rng.sample(names, rng.randint(1, len(names)))
            rows = ad.iql(query := f"select {', '.join(shown)} {text}")
            found = [tuple(tuple(row[name]) for name in shown) for row in rows]
            possible, sure = ({tuple(e[name] for name in shown) for e in bindings({}, s)} for s in (None, True))
            assert found == sorted(possible), query
            assert [row.get("certain", True) for row in rows] == [each in sure for each in found], query
            answered += bool(found)
    assert answered >= 5


@pytest.mark.parametrize("seed", range(2))
def test_influence_is_the_same_from_either_side(deploy, backend, seed):
    rng, pairs = random.Random(f"{backend} {seed}"), 0
    with deploy() as service:
        world = World(ad := service.client, rng)
        for limit, side in itertools.product([None, 1, 2, 3], "ab"):
            query = f"select a, b from Any a, Any b where {side}.id in :ids and a influences{'(:k)' * bool(limit)} b"
            rows = ad.iql(query, {"ids": [ref[1] for ref in world.refs], "k": limit})
            assert {(tuple(row["a"]), tuple(row["b"])): row["certain"] for row in rows} == {
                (a, b): b in world.influence(a, limit, True)
                for a in world.refs
                for b in world.influence(a, limit, False)
            }
            pairs += len(rows)
    assert pairs > 50


def test_values_compare_as_they_do_in_guards(ad):
    with ad.batch() as batch:
        for index, value in enumerate([*VALUES, None]):
            batch.create("storage", str(index), facts={"v": value})
    facts = {item.id: item.facts.get("v") for item in ad.find("storage")}
    for sign, negation in itertools.product(SIGNS, ["", "not "]):
        rows = ad.iql(f"select a.id, b.id from storage a, storage b where {negation}a.v {sign} b.v")
        judge = guard(f"{negation}facts.a {'==' if sign == '=' else sign} facts.b").judge
        expected = {(a, b) for a in facts for b in facts if judge((), {"a": facts[a], "b": facts[b]}, "")}
        assert {tuple(row.values()) for row in rows} == expected, negation + sign


def test_keys_sort_as_numbers_do():
    rng = random.Random(0)
    whole = [rng.choice([-1, 1]) * (2 ** rng.randrange(63) + rng.randrange(-600, 600)) for _ in range(2_000)]
    numbers = [*whole, *map(float, whole), *(rng.uniform(-9, 9) for _ in range(500))]
    assert sorted(numbers, key=values.key) == sorted(numbers)
    assert len(set(map(values.key, numbers))) == len(set(numbers))
