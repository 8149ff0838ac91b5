"""Seeded histories of writes, runs, compactions, collections and crashes, judged against plain Python."""

import contextlib
import itertools
import random
from collections import Counter
from pathlib import Path

import pytest

from activedata import Batch
from activedata.handlers.rerun.channels import ALL, NEW, OLD, Workflow, folder


class Killed(BaseException):
    """Nothing catches it, so all that follows is what the system does for a dead process: it lets go of locks."""


class Fuse:
    """Kills the work at a chosen step: just before or after a sync, a removal or a commit."""

    def __init__(self, monkeypatch):
        self.left = None
        for owner, name in [(folder, "_sync"), (Path, "unlink"), (Batch, "_commit")]:
            monkeypatch.setattr(owner, name, self._around(getattr(owner, name)))

    def _around(self, function):
        def step(*arguments, **options):
            self._burn()
            result = function(*arguments, **options)
            self._burn()
            return result

        return step

    def _burn(self):
        if self.left is not None:
            self.left -= 1
            if self.left < 0:
                raise Killed

    def survives(self, steps, work):
        self.left = steps
        try:
            with contextlib.suppress(Killed):
                work()
                return True
            return False
        finally:
            self.left = None


def add_up(records):
    totals = Counter()
    for record in records:
        totals[record["k"]] += record["n"]
    return [{"k": k, "n": n} for k, n in totals.items()]


def bag(records):
    return Counter(tuple(sorted(record.items())) for record in records)


class World:
    def __init__(self, ad, root, eager):
        self.ad, self.root = ad, root
        self.flow = flow = Workflow(ad, "w", root=root)
        merges = {"latest": {"key": "k"}, "sums": {"merge": add_up}}
        self.channels = {
            name: flow.channel(name, eager=name in eager, **merges.get(name, {}))
            for name in ("a", "b", "pairs", "copy", "latest", "sums", "firsts")
        }
        self.truth = {"a": [], "b": []}
        flow.join("a", "b", by="k", into="pairs", suffix="_b")

        @flow.task(reads=NEW("a"), writes=[NEW("copy"), NEW("latest")])
        def spread(new):
            return new, new

        @flow.task(reads=[NEW("pairs")], writes=NEW("sums"))
        def total(new):
            return [{"k": record["k"], "n": record["n_b"]} for record in new]

        @flow.task(reads=[NEW("copy"), OLD("copy"), ALL("copy"), ALL("firsts")], writes=NEW("firsts"))
        def first(new, old, whole, firsts):
            assert old + new == whole
            seen = {record["k"] for record in firsts}
            return [record for record in new if record["k"] not in seen and not seen.add(record["k"])]

    def write(self, name, records, is_base, once):
        (self.channels[name].replace if is_base else self.channels[name].append)(records, once=once)

    def run(self):
        assert self.flow.run().failed == {}

    def reads(self):
        return {name: channel.read() for name, channel in self.channels.items()}

    def check(self):
        self.run()
        a, b, found = self.truth["a"], self.truth["b"], self.reads()
        pairs = [{**x, "n_b": y["n"]} for x in a for y in b if x["k"] == y["k"]]
        assert (found["a"], found["b"]) == (a, b)
        assert found["copy"] == a, "each delta is seen once, in order"
        assert bag(found["pairs"]) == bag(pairs)
        assert bag(found["sums"]) == bag(add_up({"k": pair["k"], "n": pair["n_b"]} for pair in pairs))
        assert bag(found["latest"]) == bag({record["k"]: record for record in a}.values())
        assert bag(found["firsts"]) == bag({record["k"]: record for record in reversed(a)}.values())

    def check_no_litter(self):
        self.flow.collect()
        files = {path.name for path in self.root.rglob("*") if path.is_file() and path.suffix != ".lock"}
        assert files == {block.facts["file"] for block in self.ad.find("workflow_block", live=True)}
        assert list(self.ad.find("workflow_run", place="Created")) == []


@pytest.mark.parametrize("seed", range(6))
def test_any_history_ends_as_a_run_from_nothing_would(ad, tmp_path, monkeypatch, seed):
    chance, fuse, serial = random.Random(seed), Fuse(monkeypatch), itertools.count()
    world = World(ad, tmp_path, eager=chance.sample(["a", "b", "copy", "latest", "sums", "firsts"], 2))
    for step in range(40):
        action = chance.choices(["append", "base", "run", "compact", "collect", "check"], [10, 1, 5, 4, 1, 1])[0]
        steps = chance.choice([None, chance.randrange(60 if action == "run" else 14)])
        if action in ("append", "base"):
            name, is_base = chance.choice("ab"), action == "base"
            records = [{"k": chance.randrange(5), "n": next(serial)} for _ in range(chance.randrange(4))]
            write = name, records, is_base, str(step)
            if not fuse.survives(steps, lambda write=write: world.write(*write)):
                world.write(*write)
            world.truth[name] = records if is_base else world.truth[name] + records
        elif action == "compact":
            name = chance.choice(["a", "copy", *world.channels])
            before = world.channels[name].read()
            fuse.survives(steps, world.channels[name].compact)
            assert world.channels[name].read() == before
        elif action == "check":
            world.check()
        else:
            fuse.survives(steps, world.run if action == "run" else world.flow.collect)
    world.check()
    world.check_no_litter()
    for channel in world.channels.values():
        channel.compact()
    assert max(Counter(block.facts["channel"] for block in ad.find("workflow_block", live=True)).values()) == 1
    world.check()


def test_a_crash_at_each_step_of_a_run_loses_and_doubles_nothing(ad, flow, tmp_path, monkeypatch, stored):
    source, plain, eager = flow.channel("a"), flow.channel("b"), flow.channel("c", eager=True)
    flow.task(reads=NEW(source), writes=[NEW(plain), NEW(eager)], name="t")(lambda new: (new, new))
    fuse = Fuse(monkeypatch)
    for steps in itertools.count():
        source.append([{"n": steps}])
        survived = fuse.survives(steps, flow.run)
        assert plain.read() == eager.read()
        flow.run()
        assert eager.read() == [{"n": n} for n in range(steps + 1)]
        if survived:
            break
        plain.compact()
    assert steps > 25
    assert (len(stored("c")), list(tmp_path.glob("w/.*/pending/*"))) == (1, [])
