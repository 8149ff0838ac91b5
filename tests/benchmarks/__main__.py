"""Measures each speed target, and prints it beside its figure. Names on the command line pick targets.

Every measurement runs alone, in a fresh process and a fresh folder. Those that are compared take turns, and each
figure is the median of its rounds.
"""

import multiprocessing
import statistics
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.benchmarks import baseline, embedded

ROUNDS = 3
SCRATCH = Path(__file__).parents[2] / "build"  # the temporary folder may be in memory, where a sync is free


def ratio(what, ours, theirs, least, pick=lambda figure: figure):
    def judge(figures):
        rate, base = pick(figures[ours]), figures[theirs]
        return what, f"{rate:,.0f}/s, {rate / base:.2f} x {base:,.0f}/s", f">= {least} x", rate / base >= least

    return [theirs, ours], judge


def ceiling(what, measurement, most, unit, pick=lambda figure: figure):
    def judge(figures):
        figure = pick(figures[measurement])
        return what, f"{figure:,.2f} {unit}", f"< {most} {unit}", figure < most

    return [measurement], judge


TARGETS = {
    "batched": [ratio("Batches of 1,000", embedded.batched, baseline.batched, 2.5)],
    "rich": [ratio("With URI ids, tags, facts, keys, links and find", embedded.rich, baseline.batched, 1)],
    "handled": [ratio("Until a guarded handler has seen all", embedded.handled, baseline.batched, 1.5)],
    "single": [ratio("One publish at a time", embedded.single, baseline.single, 1)],
    "subscriptions": [ratio("1,000 subscriptions", embedded.many_subscriptions, embedded.no_subscriptions, 0.8)],
    "million": [
        ratio("1,000,000 items", embedded.million, embedded.batched, 0.5, lambda figures: figures[0]),
        ceiling("1,000,000 items: peak memory", embedded.million, 500, "MB", lambda figures: figures[1]),
        ceiling("1,000,000 items: slowest show", embedded.million, 1, "s", lambda figures: figures[2]),
    ],
    "latency": [
        ceiling("Publish to handler, one process", embedded.latency_within, 2, "ms"),
        ceiling("Publish to handler, two processes", embedded.latency_across, 20, "ms"),
    ],
}
ONCE = {embedded.million}


def measure(measurement):
    SCRATCH.mkdir(exist_ok=True)
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder, ProcessPoolExecutor(1, context) as process:
        return process.submit(measurement, Path(folder)).result()


def main(names):
    if unknown := set(names) - set(TARGETS):
        sys.exit(f"No such target: {', '.join(unknown)}. There are: {', '.join(TARGETS)}.")
    targets = [target for name in names or TARGETS for target in TARGETS[name]]
    rounds = defaultdict(list)
    for number in range(ROUNDS):
        for measurement in dict.fromkeys(each for needed, _ in targets for each in needed):
            if number == 0 or measurement not in ONCE:
                rounds[measurement].append(measure(measurement))
                name = f"{measurement.__module__.rpartition('.')[2]}.{measurement.__name__}"
                print(f"  {name}: {rounds[measurement][-1]}", file=sys.stderr)
    figures = {each: found[0] if each in ONCE else statistics.median(found) for each, found in rounds.items()}
    verdicts = [judge(figures) for _, judge in targets]
    for what, figure, target, met in verdicts:
        print(f"{what:<50} {figure:<32} {target:<10} {'met' if met else 'MISSED'}")
    return 0 if all(met for *_, met in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
