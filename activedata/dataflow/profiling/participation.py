"""Critical participation (Hoffmann and others, SnailTrail, NSDI 2018).

Every path that crosses a window without waiting may be part of the run's critical path. An activity's participation
is the fraction of those paths that pass through it, times the fraction of the window that it lasts.

The number of paths is exponential in the length of the window, so a forward pass keeps only the logarithm of f(v), the
paths that reach each node. A backward pass then pours one unit of probability from the window's end, and splits it at
each node v among the edges u→v in the ratio f(u) : f(v). What crosses an edge is f(u)·b(v)/N, though neither b nor N is
ever formed. Both passes take constant time for each edge.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from math import exp, fsum, inf, log, log1p
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from activedata.dataflow.profiling.activities import SECOND, Activity
from activedata.errors import InvalidInput, quote


class Participation(NamedTuple):
    """`shares` goes with `activities`. They sum to 1, unless no path crosses the window and `log_paths` is -inf."""

    activities: list[Activity]
    shares: list[float]
    log_paths: float


def participation(activities: Iterable[Activity], start: int, end: int) -> Participation:
    """Of the activities as clipped to the window. Raises `InvalidInput` if messages that take no time form a cycle."""
    edges = _in_order(
        [
            each
            if start <= each.start and each.end <= end
            else replace(each, start=max(each.start, start), end=min(each.end, end))
            for each in activities
            if each.end > start and each.start < end
        ]
    )
    # Node 0 stands for every node at the window's start, and node 1 for every node that no path reaches.
    reach = [0.0, -inf]
    nodes: defaultdict[str, dict[int, int]] = defaultdict(dict)
    tails, heads = [], []
    for edge in edges:
        tail = 0 if edge.start == start else nodes[edge.worker].get(edge.start, 1)
        head = 1
        if tail != 1:
            head = nodes[edge.to].setdefault(edge.end, len(reach))
            if head == len(reach):
                reach.append(reach[tail])
            else:
                a, b = reach[head], reach[tail]
                reach[head] = max(a, b) + log1p(exp(-abs(a - b)))
        tails.append(tail)
        heads.append(head)

    shares = [0.0] * len(edges)
    if not (last := [times[end] for times in nodes.values() if end in times]):
        return Participation(edges, shares, -inf)
    most = max(reach[node] for node in last)
    log_paths = most + log(fsum(exp(reach[node] - most) for node in last))
    flow = [0.0] * len(reach)
    for node in last:
        flow[node] = exp(reach[node] - log_paths)
    for index in reversed(range(len(edges))):
        if arriving := flow[head := heads[index]]:
            tail, edge = tails[index], edges[index]
            crossing = arriving * exp(reach[tail] - reach[head])
            flow[tail] += crossing
            shares[index] = crossing * (edge.end - edge.start) / (end - start)
    return Participation(edges, shares, log_paths)


def _in_order(edges: list[Activity]) -> list[Activity]:
    """Each edge comes after all that lead to it. Time settles that, except among edges that take none."""
    lasting = [edge for edge in edges if edge.end > edge.start]
    if len(lasting) < len(edges):
        instant = sorted((edge for edge in edges if edge.end == edge.start), key=attrgetter("end"))
        for _, together in groupby(instant, attrgetter("end")):
            lasting += _causal(list(together))
    return sorted(lasting, key=attrgetter("end"))


def _causal(messages: list[Activity]) -> Iterator[Activity]:
    awaited = Counter(message.to for message in messages)
    sent = defaultdict(list)
    for message in messages:
        sent[message.worker].append(message)
    ready = [worker for worker in sent if not awaited[worker]]
    while ready:
        for message in sent.pop(ready.pop(), []):
            yield message
            awaited[message.to] -= 1
            if not awaited[message.to]:
                ready.append(message.to)
    if sent:
        raise InvalidInput(
            f"At {messages[0].end / SECOND} s, messages that take no time go round in a circle, which holds up "
            f"{quote(min(sent))}. Give one of them a duration."
        )
