"""Word count under the debugger: every 10,000th line is followed into its words, and a malformed one is quarantined.

Run it with no argument for a generated text, or give a file in which each line is a date, a tab and some words.
"""

import sys
import tempfile
from operator import add
from pathlib import Path

from pyspark import SparkContext

import activedata
from activedata.adapters.spark import Job


def words_of(line):
    _, text = line.split("\t")
    return text.split()


def count(ad, sc, path):
    with Job(ad, sc, "wordcount", on_crash="skip", lineage=True) as job:
        lines = job.text_file(path).every(10_000, "sampled")
        pairs = lines.flatMap(words_of).map(lambda word: (word, 1)).sniff("sampled")
        counts = pairs.reduceByKey(add)
        print("counts:", sorted(counts.collect()))
    for culprit in job.culprits:
        print(f"skipped line {culprit.line}: {culprit.record!r}, {culprit.error}")
    print("sampled:", [(each.line, each.record) for each in job.suspects])
    print("'rare' is from line", *(each.line for each in counts.trace_back(lambda pair: pair[0] == "rare")))


def generate(path):
    special = {12_345: "no tab here", 23_456: "2031-05-17\ta rare day"}
    path.write_text("".join(special.get(n, "2031-05-17\ta day") + "\n" for n in range(1, 25_001)))
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, activedata.connect(Path(scratch, "debug.db")) as ad:
        count(ad, SparkContext.getOrCreate(), sys.argv[1] if sys.argv[1:] else generate(Path(scratch, "diary.txt")))
