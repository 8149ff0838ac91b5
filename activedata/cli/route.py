"""`activedata route`."""

from __future__ import annotations

import csv
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from math import isfinite
from statistics import fmean

import click

from activedata.adapters.tables import columns
from activedata.cli.layout import table
from activedata.cli.options import json_option, url_option, wants_json
from activedata.cli.output import emit_json, note, progress
from activedata.cli.phrases import count
from activedata.dataflow.routing import Period, Quality, estimate
from activedata.dataflow.routing.estimate import MOST_SERVERS
from activedata.dataflow.routing.planner import MOVE_COST
from activedata.dataflow.routing.sketch import CAPACITY, MOST_CAPACITY
from activedata.errors import InvalidInput, quote

MOST_PERIODS = 10_000
_OFTEN = 0.05


def _two_names(context: click.Context, option: click.Parameter, text: str) -> list[str]:
    try:
        names = [name.strip() for name in next(csv.reader([text], skipinitialspace=True), ())]
    except csv.Error:
        names = []
    if len(names) != 2 or not all(names):
        raise click.BadParameter(f"give two column names with a comma between, such as user,tag, not {quote(text)}.")
    return names


def _finite(context: click.Context, option: click.Parameter, number: float) -> float:
    if not isfinite(number):
        raise click.BadParameter(f"{number} is not a finite number.")
    return number


@click.command()
@click.argument("file")
@click.option("--keys", required=True, metavar="A,B", callback=_two_names, help="The columns of the two keys.")
@click.option("--servers", required=True, type=click.IntRange(1, MOST_SERVERS), metavar="N", help="How many servers.")
@click.option(
    "--every", required=True, type=click.IntRange(1, 10**15), metavar="ROWS", help="The rows between two plans."
)
@click.option(
    "--capacity",
    type=click.IntRange(2, MOST_CAPACITY),
    default=CAPACITY,
    metavar="ENTRIES",
    help=f"The size of each task's sketches. By default {CAPACITY:,}.",
)
@click.option(
    "--move-cost",
    type=click.FloatRange(0),
    callback=_finite,
    default=MOVE_COST,
    metavar="TUPLES",
    help=f"What moving one key's state costs, in tuples sent between servers. By default {MOVE_COST:g}.",
)
@url_option
@json_option
def route(file: str, keys: list[str], servers: int, every: int, capacity: int, move_cost: float) -> None:
    """Tell what locality routing would gain on a stream, beside hashing.

    FILE is a CSV sample in the stream's order, plain or gzipped. Each row goes to an operator keyed by column A, and
    from there to one keyed by column B. Each period is routed only by what came before it. No store is needed.
    """
    expected = _count_periods(file, keys, every)
    blanks: Counter[str] = Counter()
    pairs = _pairs(file, keys, blanks)
    periods: list[Period] = []
    with progress("Planning each period") as report:
        for period in estimate(pairs, servers=servers, every=every, capacity=capacity, move_cost=move_cost):
            periods.append(period)
            _check_periods(file, len(periods))
            report(len(periods), expected)
    rows, judged = sum(period.rows for period in periods), periods[1:]
    if not judged:
        advice = f"Give a smaller --every, such as {max(1, rows // 4)}." if rows > 1 else "It needs at least two."
        raise InvalidInput(f"{quote(file)} has {count(rows, 'row')}, so none comes after the first period. {advice}")
    for name, blank in blanks.items():
        if blank >= rows * _OFTEN:
            note(f"The column {quote(name)} is empty in {count(blank, 'row')}, which count as one key.")

    weights = [period.rows for period in judged]
    routed = _mean([period.routed for period in judged], weights)
    hashing = _mean([period.hashing for period in judged], weights)
    moves, changes = sum(period.moves for period in judged), sum(period.moves > 0 for period in judged)
    if wants_json():
        emit_json(
            {
                **routed._asdict(),
                "hashing": hashing._asdict(),
                "rows": rows,
                "reconfigurations": changes,
                "moves": moves,
                "periods": [
                    {"rows": each.rows, **each.routed._asdict(), "hashing": each.hashing._asdict(), "moves": each.moves}
                    for each in periods
                ],
            }
        )
        return
    results = ("hashing", hashing), ("tables", routed)
    table(["routing", "locality", "imbalance"], [[name, *(f"{x:.2f}" for x in each)] for name, each in results])
    click.echo(
        f"\nMeans over {count(len(judged), 'period')} after the first, of {count(rows, 'row')} in all. "
        f"{count(changes, 'reconfiguration')} moved {count(moves, 'key')}."
    )
    if not changes and servers > 1:
        note("No tables were clearly worth a move. The keys may be unrelated, or --every too small to tell.")


def _count_periods(file: str, keys: list[str], every: int) -> int:
    """Finds a bad row or too many periods before minutes go into planning. Gives 0 for a pipe, which is read once."""
    if not os.path.isfile(file) or file.startswith("/dev/"):  # on macOS, opening /dev/stdin again does not rewind it
        return 0
    periods = sum(1 for _ in islice(islice(columns(file, keys), 0, None, every), MOST_PERIODS + 1))
    _check_periods(file, periods)
    return periods


def _check_periods(file: str, periods: int) -> None:
    if periods > MOST_PERIODS:
        raise InvalidInput(f"{quote(file)} has more than {MOST_PERIODS:,} periods. Give a larger --every.")


def _pairs(file: str, keys: list[str], blanks: Counter[str]) -> Iterator[tuple[str, str]]:
    for _, (first, second) in columns(file, keys):
        if not (first and second):
            blanks.update({name for name, cell in zip(keys, (first, second), strict=True) if not cell})
        yield first, second


def _mean(qualities: Sequence[Quality], rows: Sequence[int]) -> Quality:
    """Weighted by rows, since the last period may be too short to be even."""
    return Quality(*(fmean(figures, rows) for figures in zip(*qualities, strict=True)))
