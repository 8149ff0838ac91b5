"""The long fault run. Exits with 0 only if nothing was lost, doubled, invented or reordered, and nothing crashed."""

import argparse
import dataclasses
import random
import signal
import sys
import time
from pathlib import Path

from tests.chaos.journals import Fate
from tests.chaos.run import run
from tests.servers.postgres import PostgreSQL
from tests.servers.rabbitmq import RabbitMQ


def summary(result):
    verdict, fates = result.verdict, result.verdict.fates
    tallies = {"In the log": verdict.log, "Seen by handlers": verdict.handlers, "Published by handlers": verdict.echoes}
    lines = [f"{result.faults.total():,} faults and {verdict.transitions:,} transitions in {result.seconds:.0f} s"]
    lines += [f"{count:6,}  {name}" for name, count in result.faults.most_common()]
    lines += ["", f"{'':22}{'lost':>10}{'doubled':>10}{'invented':>10}{'reordered':>10}"]
    lines += [f"{name:22}" + "".join(f"{n:10,}" for n in dataclasses.astuple(each)) for name, each in tallies.items()]
    lines += [
        "",
        f"Acknowledged: {fates[Fate.ACKNOWLEDGED]:,}",
        f"Raised Unavailable: {fates[Fate.DENIED]:,}",
        f"Raised OutcomeUnknown: {fates[Fate.UNKNOWN]:,}, of which {verdict.unknown_applied:,} had been applied",
        f"Left to the spool by a client that closed: {fates[Fate.SPOOLED]:,}",
        f"Unanswered when their publisher ended: {fates[Fate.ATTEMPTED]:,}",
        f"Redeliveries to handlers: {verdict.redeliveries:,}",
        f"Dead letters redriven: {result.redriven:,}",
        "",
    ]
    return "\n".join([*lines, *verdict.examples, *result.problems, "Passed." if result.passed else "FAILED."])


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000), help="by default a new one")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--transitions", type=int, default=1_000_000)
    parser.add_argument("--store", choices=["postgres", "sqlite"], default="postgres")
    parser.add_argument("--folder", type=Path, help="a new folder for logs and journals; by default in build/chaos")
    options = parser.parse_args(arguments)
    folder = options.folder or Path("build", "chaos", f"{time.strftime('%Y%m%d-%H%M%S')}-{options.seed}")
    if options.faults < 1:
        parser.error("--faults must be at least 1")
    if folder.exists() and any(folder.iterdir()):
        parser.error(f"{folder} is not empty")
    if reason := RabbitMQ.missing() or (options.store == "postgres" and PostgreSQL.missing()):
        sys.exit(reason)

    print(f"Seed {options.seed}. Logs and journals are in {folder}.\n  time faults acknowledged", flush=True)
    result = run(
        folder,
        seed=options.seed,
        faults=options.faults,
        transitions=options.transitions,
        store=options.store,
        report=lambda line: print(line, flush=True),
    )
    (folder / "summary.txt").write_text(summary(result) + "\n")
    print(f"\n{summary(result)}")
    return 0 if result.passed else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
