"""The work that is timed: random ids, each with a create and three transitions, interleaved at random."""

import random
import uuid

from activedata import Model, Transition

ITEMS = 25_000
BATCH = 1_000
STEPS = ("create", "job.stage", "job.process", "job.publish")

JOB = Model(
    "job",
    places=["Staged", "Processed", "Published"],
    transitions=[
        Transition("stage", "Created", "Staged"),
        Transition("process", "Staged", "Processed"),
        Transition("publish", "Processed", "Published"),
    ],
)


def random_ids(count, seed=1):
    chance = random.Random(seed)
    return [str(uuid.UUID(int=chance.getrandbits(128), version=4)) for _ in range(count)]


def interleaved(ids, seed=2):
    """Pairs of an id and its step, 0 to 3. Each id's steps come in order, and all else is random."""
    order = list(range(len(ids))) * len(STEPS)
    random.Random(seed).shuffle(order)
    done = bytearray(len(ids))
    for index in order:
        yield ids[index], done[index]
        done[index] += 1


def plain_work(count=ITEMS, seed=1):
    return list(interleaved(random_ids(count, seed)))


def in_batches(work):
    return [work[start : start + BATCH] for start in range(0, len(work), BATCH)]


def publish_batches(ad, batches, **creation):
    for part in batches:
        with ad.batch() as batch:
            for id, step in part:
                if step:
                    batch.publish(STEPS[step], id)
                else:
                    batch.create("job", id, **creation)
