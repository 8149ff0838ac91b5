"""An incremental join against the full join of the same two channels, through the public API and down to disk."""

import random

import pyarrow as pa
import pyarrow.compute as pc

import activedata
from activedata.handlers.rerun.channels import Workflow
from tests.benchmarks.embedded import Stopwatch

ROWS = 2_000_000
DELTA = ROWS // 100


def side(keys, label, chance):
    """A key, two numbers and about 60 bytes of text in each row."""
    count = len(keys)
    numbers = pa.Array.from_buffers(pa.int64(), count, [None, pa.py_buffer(chance.randbytes(8 * count))])
    text = numbers.cast(pa.string())
    return pa.table(
        {
            "key": keys,
            f"{label}_number": numbers,
            f"{label}_score": pc.random(count, initializer=chance.getrandbits(32)),
            f"{label}_url": pc.binary_join_element_wise(f"https://{label}.example.org/pages", text, "index.html", "/"),
        }
    )


def join(folder):
    """Seconds to bring the join up to date once both sides have grown by 1%, and to join them from nothing.

    Each side has each key once, in an order of its own, so a delta's partners lie all over the other side.
    """
    chance = random.Random(1)
    keys = pa.array(range(ROWS + DELTA))
    with activedata.connect(folder / "bench.db") as ad:
        flow = Workflow(ad, "bench", root=folder)
        left, right, grown, whole = map(flow.channel, ("left", "right", "grown", "whole"))
        flow.join(left, right, by="key", into=grown)
        deltas = {}
        for channel in (left, right):
            order = pc.sort_indices(pc.random(len(keys), initializer=chance.getrandbits(32)))
            table = side(keys.take(order), channel.name, chance)
            channel.append(table[:ROWS])
            deltas[channel] = table[ROWS:]
        assert flow.run().ran == ["grown"]

        for channel, delta in deltas.items():
            channel.append(delta)
        with Stopwatch() as incremental:
            assert flow.run().ran == ["grown"]

        flow.join(left, right, by="key", into=whole)
        with Stopwatch() as full:
            assert flow.run().ran == ["whole"]

        result = grown.table().sort_by("key")
        assert len(result) == len(keys) and result.equals(whole.table().sort_by("key"))
    return incremental.seconds, full.seconds
