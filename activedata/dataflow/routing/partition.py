"""Placing keys on tasks, so that frequent pairs share a server and no task has much more than its share.

METIS finds the communities of the graph of keys. It balances one weight, though, and each operator has to be balanced
by itself, over tasks that may be spread unevenly among the servers. Nor does it know where the state is now. So its
parts are only a start. From there keys move one at a time, under a price on overload that rises until none is left.
The present tables are another start, and the best result wins.
"""

from __future__ import annotations

from collections import Counter
from itertools import accumulate
from operator import methodcaller
from typing import Any

from activedata.dataflow.routing.tables import Layout, Tables, hashed
from activedata.dataflow.routing.traffic import Traffic
from activedata.errors import InvalidInput, how_to_install

SLACK = 1.01
"""The load, over the mean, that a task may be given at no price."""

_ROUNDS = ((0.25, 4), (1, 3), (4, 2), (16, 1), (64, 1))
"""Each price of overload, and how many of the placements go on after it."""
_PASSES = 4
_CALM = 0.002  # a pass that moves no more than this share of the keys is the last at its price
_STARTS = 4
_RESOLUTION = 10_000_000  # METIS takes integers, whose sums must fit in 32 bits


def metis() -> Any:
    """The module `pymetis`."""
    try:
        import pymetis
    except ImportError:
        raise InvalidInput(f"Locality routing needs pymetis. {how_to_install('routing')}") from None
    return pymetis


def partition(traffic: Traffic, layout: Layout, current: Tables, toll: float) -> Tables:
    """Tables for this traffic. A key leaves its present task only to gain more than `toll`, a share of all pairs.

    The same arguments give the same tables. METIS holds the interpreter's lock, and may write to standard output.
    """
    graph = _Graph(traffic, layout, current, toll)
    placements = [_Placement(graph, graph.home), *(_Placement(graph, start) for start in graph.starts())]
    for price, kept in _ROUNDS:
        for placement in placements:
            placement.refine(price)
        placements = sorted(placements, key=methodcaller("worth", price), reverse=True)[:kept]
    placed: dict[str, dict[str, int]] = {operator: {} for operator in layout}
    for (operator, label), task in zip(graph.vertices, placements[0].task, strict=True):
        placed[operator][label] = task - graph.tasks[operator].start
    return Tables(placed)


class _Graph:
    """Vertices, tasks and servers by number. Edges weigh 1 in all, and a task with its fair share has a load of 1."""

    def __init__(self, traffic: Traffic, layout: Layout, current: Tables, toll: float) -> None:
        self.toll = toll
        # In no order of weight, or the keys that chance made look heavy would all be sent to fill the same task.
        self.vertices = sorted(traffic.keys, key=lambda vertex: (hashed(vertex[1], 2**32), vertex))
        names = {name: number for number, name in enumerate(sorted({name for of in layout.values() for name in of}))}
        self.servers = len(names)
        self.server = [names[name] for of in layout.values() for name in of]
        ends = accumulate(map(len, layout.values()))
        self.tasks = {name: range(end - len(layout[name]), end) for name, end in zip(layout, ends, strict=True)}
        self.home = [self.tasks[name][current.slot(name, label, len(layout[name]))] for name, label in self.vertices]

        known = dict.fromkeys(layout, 0.0)
        for (name, _), count in traffic.keys.items():
            known[name] += count
        totals = {name: max(traffic.processed.get(name, 0), known[name]) or 1 for name in layout}
        self.load = [traffic.keys[vertex] * len(layout[vertex[0]]) / totals[vertex[0]] for vertex in self.vertices]
        self.unplaced = [1 - known[name] / totals[name] for name in layout for _ in layout[name]]
        """Each task's load of keys that are too rare to be placed."""

        numbers = {vertex: number for number, vertex in enumerate(self.vertices)}
        sent = sum(traffic.sent.values()) or 1
        self.edges: list[dict[int, float]] = [{} for _ in self.vertices]
        for (a, b), count in traffic.pairs.items():
            if a != b and a in numbers and b in numbers:
                u, v = numbers[a], numbers[b]
                self.edges[u][v] = self.edges[v][u] = self.edges[u].get(v, 0) + count / sent

    def starts(self) -> list[list[int]]:
        """For each of a few runs of METIS, a task for each vertex."""
        if not 1 < self.servers <= len(self.vertices) or not any(self.edges):
            return []
        pymetis = metis()
        adjacency = pymetis.CSRAdjacency(
            [0, *accumulate(map(len, self.edges))], [other for edges in self.edges for other in edges]
        )
        scale = _RESOLUTION / sum(self.load)
        tasks = Counter(self.server)
        arguments = {
            "vweights": [1 + int(load * scale) for load in self.load],
            "eweights": [1 + int(weight * _RESOLUTION) for edges in self.edges for weight in edges.values()],
            "tpwgts": [tasks[server] / len(self.server) for server in range(self.servers)],
        }
        starts = []
        for seed in range(_STARTS):
            options = pymetis.Options(seed=seed + 1, ncuts=4, ufactor=30)
            cut = pymetis.part_graph(self.servers, adjacency, recursive=seed % 2 == 0, options=options, **arguments)
            starts.append(self._onto_tasks(list(cut.vertex_part), tasks))
        return starts

    def _onto_tasks(self, parts: list[int], sizes: Counter[int]) -> list[int]:
        """Gives each part to the server of its size that has most of its keys already."""
        overlap = Counter(zip(parts, (self.server[task] for task in self.home), strict=True))
        matches = [(part, server) for part in sizes for server in sizes if sizes[part] == sizes[server]]
        servers: dict[int, int] = {}
        free = set(sizes)
        for part, server in sorted(matches, key=lambda match: -overlap[match]):
            if part not in servers and server in free:
                servers[part] = server
                free.remove(server)
        there: dict[tuple[str, int], list[int]] = {}
        for name, tasks in self.tasks.items():
            for task in tasks:
                there.setdefault((name, self.server[task]), []).append(task)
        start = []
        for number, ((name, _), part, home) in enumerate(zip(self.vertices, parts, self.home, strict=True)):
            choices = there.get((name, servers[part]), [home])
            start.append(home if home in choices else choices[number % len(choices)])
        return start


class _Placement:
    """A task for each vertex, with the loads and the pulls that follow from that."""

    def __init__(self, graph: _Graph, start: list[int]) -> None:
        self.graph, self.task = graph, list(start)
        self.load = list(graph.unplaced)
        self.pull = [[0.0] * graph.servers for _ in start]
        """For each vertex, the weight of its edges to each server."""
        for vertex, task in enumerate(start):
            self.load[task] += graph.load[vertex]
            server = graph.server[task]
            for other, weight in graph.edges[vertex].items():
                self.pull[other][server] += weight

    def refine(self, price: float) -> None:
        for _ in range(_PASSES):
            if sum(self._improve(vertex, price) for vertex in range(len(self.task))) <= len(self.task) * _CALM:
                break

    def worth(self, price: float) -> float:
        graph = self.graph
        local = sum(pull[graph.server[task]] for pull, task in zip(self.pull, self.task, strict=True)) / 2
        moved = sum(task != home for task, home in zip(self.task, graph.home, strict=True))
        overload = sum(_overload(self.load[task]) / len(tasks) for tasks in graph.tasks.values() for task in tasks)
        return local - moved * graph.toll - overload * price

    def _improve(self, vertex: int, price: float) -> bool:
        """Moves the vertex to the task where it is worth most, and says whether that is another one."""
        graph, loads, pull = self.graph, self.load, self.pull[vertex]
        now, home, load = self.task[vertex], graph.home[vertex], graph.load[vertex]
        tasks = graph.tasks[graph.vertices[vertex][0]]
        price /= len(tasks)
        relief = _overload(loads[now]) - _overload(loads[now] - load) if loads[now] > SLACK else 0.0
        best, most = now, pull[graph.server[now]] + (now == home) * graph.toll - price * relief + 1e-12
        for task in tasks:
            worth = pull[graph.server[task]] + (task == home) * graph.toll
            if worth > most and task != now:
                worth -= price * (_overload(loads[task] + load) - _overload(loads[task]))
                if worth > most:
                    best, most = task, worth
        if best == now:
            return False
        self.task[vertex] = best
        loads[now] -= load
        loads[best] += load
        left, joined = graph.server[now], graph.server[best]
        for other, weight in graph.edges[vertex].items():
            self.pull[other][left] -= weight
            self.pull[other][joined] += weight
        return True


def _overload(load: float) -> float:
    return (load - SLACK) ** 2 if load > SLACK else 0.0
