"""Pipelines, each run in a fresh process: a word count with some chunks changed, and 10,000 small inputs.

Snakemake is not a dependency: it is installed into build/snakemake. It is given finished outputs and no records of its
own, so that it has only times to compare, which favours it.
"""

import itertools
import json
import random
import shutil
import statistics
import string
import subprocess
import sys
from pathlib import Path

from tests.benchmarks.embedded import Stopwatch

SNAKEMAKE = Path(__file__).parents[2] / "build/snakemake"
CHUNKS, CHUNK_BYTES, VOCABULARY = 200, 4 * 2**20, 10_000
SHARES = (0.2, 0.4, 0.6, 0.8)
INPUTS = 10_000

WORDCOUNT = """
import json
from collections import Counter

import activedata
from activedata.handlers.rerun import Pipeline

with activedata.connect("bench.db") as ad:
    pipe = Pipeline(ad, "wordcount", root="work")

    @pipe.task(each="chunks/*.txt", output="counts/{stem}.json")
    def count(source, target):
        target.write_text(json.dumps(Counter(source.read_text().split())))

    @pipe.task(gather="counts/*.json", output="total.json")
    def total(sources, target):
        counts = Counter()
        for source in sources:
            counts.update(json.loads(source.read_text()))
        target.write_text(json.dumps(counts))

    print(len(pipe.run().ran))
"""
SNAKEFILE = """
import json
from collections import Counter

rule total:
    input: expand("counts/{stem}.json", stem=glob_wildcards("chunks/{stem}.txt").stem)
    output: "total.json"
    run:
        counts = Counter()
        for source in input:
            counts.update(json.load(open(source)))
        json.dump(counts, open(output[0], "w"))

rule count:
    input: "chunks/{stem}.txt"
    output: "counts/{stem}.json"
    run: json.dump(Counter(open(input[0]).read().split()), open(output[0], "w"))
"""


def timed(folder, tasks):
    with Stopwatch() as watch:
        ran = subprocess.check_output([sys.executable, "-c", WORDCOUNT], cwd=folder)
    assert int(ran) == tasks
    return watch.seconds


def wordcount(folder):
    """Seconds for the full run, and then for each share. Words follow Zipf's law."""
    rng, chunks = random.Random(1), folder / "work/chunks"
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randrange(2, 10))) for _ in range(VOCABULARY)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    lines = [" ".join(rng.choices(words, cum_weights=weights, k=12)) + "\n" for _ in range(200_000)]
    needed = int(1.02 * CHUNK_BYTES / statistics.mean(map(len, lines)))

    def rewrite(numbers):
        for number in numbers:
            assert (chunks / f"{number}.txt").write_text("".join(rng.choices(lines, k=needed))) >= CHUNK_BYTES
        subprocess.run(["sync"], check=True)

    chunks.mkdir(parents=True)
    rewrite(range(CHUNKS))
    seconds = [timed(folder, CHUNKS + 1)]
    for share in SHARES:
        rewrite(changed := rng.sample(range(CHUNKS), round(share * CHUNKS)))
        seconds.append(timed(folder, len(changed) + 1))
    return tuple(seconds)


def many_inputs(folder):
    """Seconds with nothing changed and with one input changed: ours, and then Snakemake's."""
    if not (program := SNAKEMAKE / "bin/snakemake").exists():
        subprocess.run([sys.executable, "-m", "venv", SNAKEMAKE], check=True)
        subprocess.run([SNAKEMAKE / "bin/pip", "install", "--quiet", "snakemake==9.27.2"], check=True)
    (folder / "work/chunks").mkdir(parents=True)
    for number in range(INPUTS):
        (folder / f"work/chunks/{number}.txt").write_text(f"input {number % 100}")
    print(f"  the first run took {timed(folder, INPUTS + 1):.1f} s", file=sys.stderr)
    theirs = folder / "theirs"
    for name in ("chunks", "counts"):
        shutil.copytree(folder / "work" / name, theirs / name, copy_function=shutil.copy)
    shutil.copy(folder / "work/total.json", theirs)
    (theirs / "Snakefile").write_text(SNAKEFILE)

    def snakemake():
        with Stopwatch() as watch:
            subprocess.run([program, "--cores", "1", "--quiet"], cwd=theirs, check=True, capture_output=True)
        assert json.loads((theirs / "total.json").read_text()) == json.loads((folder / "work/total.json").read_text())
        return watch.seconds

    rounds = []
    for number in range(3):
        idle = timed(folder, 0), snakemake()
        for root in (folder / "work", theirs):
            (root / "chunks/7.txt").write_text(f"changed {number}")
        rounds.append((idle[0], timed(folder, 2), idle[1], snakemake()))
    return tuple(map(statistics.median, zip(*rounds, strict=True)))
