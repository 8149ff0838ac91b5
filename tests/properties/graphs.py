"""Random provenance graphs, and what they mean, worked out from the definitions by brute force."""

import itertools
import math

from activedata import Model, Transition

DATA = ("sheet", "piece")
MODELS = [
    *(Model(name, transitions=[Transition("change", "Created", "Created", changes=True)]) for name in DATA),
    Model("work", transitions=[Transition("change", "Created", "Created", changes=True)], process=True),
]


class Graph:
    """It publishes itself as it is made. Edges and containment both have cycles, and some ends are never published."""

    def __init__(self, ad, rng, size=9):
        self.facts = {}
        """Of each published version."""
        self.flows = set()
        """Pairs of where content came from and where it went."""
        self.within = set()
        """Pairs of a part and its container."""
        ad.register(*MODELS)
        ids = [(rng.choice([*DATA, "work"]), f"{rng.getrandbits(32):x}") for _ in range(size)]
        newest, ghost = {}, ("sheet", f"ghost {rng.getrandbits(32):x}", 1)
        links = set()
        with ad.batch() as batch:
            for _ in range(rng.randrange(size, 3 * size)):
                model, id = item = rng.choice(ids)
                known = sorted(self.facts)
                changes = item not in newest or rng.random() < 0.15
                own = (model, id, newest.get(item, 0) + changes)
                others = [ref for ref in [*known, ghost] if ref != own]
                sources, products, parents = (rng.sample(others, 1) * (rng.random() < p) for p in (0.4, 0.2, 0.3))
                edges = {"derived_from": sources, "produces": products, "part_of": parents}
                facts = {"score": rng.randrange(4)} if changes and rng.random() < 0.8 else {}
                if item not in newest:
                    copied = [ref for ref in others[:-1] if rng.random() < 0.08]
                    batch.create(model, id, same_as=copied, facts=facts, **edges)
                    self.flows |= {(ref, own) for ref in copied if ref not in products}
                    links |= {frozenset([ref, own]) for ref in copied}
                elif changes:
                    batch.publish(f"{model}.change", id, facts=facts, **edges)
                else:
                    batch.annotate(model, id, **edges)
                newest[item] = own[2]
                self.facts.setdefault(own, facts)
                self.flows |= {(ref, own) for ref in sources} | {(own, ref) for ref in products}
                self.within |= {(own, ref) for ref in parents}
                if others[:-1] and rng.random() < 0.05 and frozenset([own, twin := others[0]]) not in links:
                    batch.link(own, twin)
                    links.add(frozenset([own, twin]))
                    self.flows |= {(own, twin), (twin, own)}
        self.refs = sorted({*self.facts, *itertools.chain(*self.flows, *self.within)})
        self.under = {(ref, ref) for ref in self.refs} | self.within
        while more := {(a, d) for a, b in self.under for c, d in self.under if b == c} - self.under:
            self.under |= more
        self.overlap = {(b, d) for a, b in self.under for c, d in self.under if a == c}

    def influence(self, start, down=True, limit=None):
        """Whatever overlaps the end of a chain of flows from something that overlaps the start."""
        ends = self._ends(start, down, limit, self.overlap, self.overlap)
        return {b for a, b in self.overlap if a in ends}

    def certain_influence(self, start, down=True, limit=None):
        """The same for an unbroken chain, from a part of the start to a part of the answer."""
        ends = self._ends(start, down, limit, {(b, a) for a, b in self.under}, {(ref, ref) for ref in self.refs})
        return {b for a, b in self.under if a in ends}

    def _ends(self, start, down, limit, first, between):
        flows = self.flows if down else {(b, a) for a, b in self.flows}
        found = {(far, 1) for near, far in flows if (start, near) in first}
        most = math.inf if limit is None else limit
        while more := {
            (far, length)
            for (end, before), (near, far) in itertools.product(found, flows)
            if (end, near) in between and (length := before + (limit is not None and near[0] != "work")) <= most
        }.difference(found):
            found |= more
        return {end for end, _ in found}
