"""A word count as a topology, against the same work written by hand.

The topology's time is that of loading it and running it, with the store open and the run recorded. Each round has a new
input file, so its checksum is taken every time. Words follow Zipf's law.
"""

import itertools
import operator
import random
import runpy
import statistics
import string
from pathlib import Path

import activedata
from activedata import flows
from tests.benchmarks.embedded import Stopwatch

BOOK = 2**20
VOCABULARY, ROUNDS = 20_000, 7

BLOCKS = """
from collections import Counter

from activedata.flows import ReturnEntry, ReturnType, block

@block(reads=["filename"])
def read(filename: str):
    def inner() -> ReturnType[str]:
        with open(filename) as file:
            return ReturnEntry(result=file.read())
    return inner

@block
def words():
    def inner(data: str) -> ReturnType[list[str]]:
        return ReturnEntry(result=data.split())
    return inner

@block
def tally():
    def inner(data: list[str]) -> ReturnType[list[tuple[str, int]]]:
        return ReturnEntry(result=list(Counter(data).items()))
    return inner

@block
def commonest(n: int):
    def inner(data: list[tuple[str, int]]) -> ReturnType[list[tuple[str, int]]]:
        return ReturnEntry(result=sorted(data, key=lambda entry: entry[1], reverse=True)[:n])
    return inner
"""
OWN = """
name: own
modules: [blocks.py]
---
- {block: read, name: text, args: {filename: "${input}"}}
- {block: words, name: words, inputs: {data: text}}
- {block: tally, name: counts, inputs: {data: words}}
- {block: commonest, name: top, args: {n: 10}, inputs: {data: counts}}
- {block: print, name: show, inputs: {data: top}}
"""
LIBRARY = """
name: library
---
- {block: readfile, name: lines, args: {filename: "${input}"}}
- {block: split, name: words, inputs: {data: lines}}
- {block: group_by_count, name: counts, inputs: {data: words}}
- {block: sort, name: ranked, args: {key: second, reverse: true}, inputs: {data: counts}}
- {block: head, name: top, args: {n: 10}, inputs: {data: ranked}}
- {block: print, name: show, inputs: {data: top}}
"""


def own_blocks(folder, size=BOOK):
    """Milliseconds that a topology adds to calling its blocks' functions one after another, and that those take."""
    (folder / "blocks.py").write_text(BLOCKS)
    made = runpy.run_path(folder / "blocks.py")

    def by_hand(file):
        words = made["words"]()(made["read"](file)().result).result
        return made["commonest"](10)(made["tally"]()(words).result).result

    return compare(folder, OWN, by_hand, size)


def library(folder, size=BOOK):
    """The same for the library's blocks, against a plain loop over the lines."""

    def by_hand(file):
        counts = {}
        with open(file) as lines:
            for line in lines:
                for word in line.split():
                    counts[word] = counts.get(word, 0) + 1
        return sorted(counts.items(), key=operator.itemgetter(1, 0), reverse=True)[:10]

    return compare(folder, LIBRARY, by_hand, size)


def compare(folder, topology, by_hand, size):
    (flow := folder / "job.yml").write_text(topology)
    text, rounds = prose(size), []
    with activedata.connect(folder / "bench.db") as ad:
        for number in range(ROUNDS + 1):
            (file := Path(folder, f"{number}.txt")).write_text(text)
            printed = []
            with Stopwatch() as plain:
                expected = [*map(str, by_hand(file))]
            with Stopwatch() as described:
                flows.run(ad, flows.load(flow, {"input": file}), show=printed.append)
            assert printed == expected
            rounds.append((1_000 * (described.seconds - plain.seconds), 1_000 * plain.seconds))
            file.unlink()
    return tuple(map(statistics.median, zip(*rounds[1:], strict=True)))  # the first has the imports


def prose(size):
    rng = random.Random(1)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randrange(2, 10))) for _ in range(VOCABULARY)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    lines, length = [], 0
    while length < size:
        lines.append(" ".join(rng.choices(words, cum_weights=weights, k=12)) + "\n")
        length += len(lines[-1])
    return "".join(lines)
