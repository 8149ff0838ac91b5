"""After any edits and crashes, the incremental result equals that of a run from nothing."""

import contextlib
import multiprocessing
import os
import random
import select
import signal
import sys
from collections import Counter

import pytest

import activedata
from activedata.client.session import Session
from activedata.handlers.rerun import Pipeline, workspace
from tests.handlers.rerun.counting import listing, places, total, wordcount, write


def killed_run(path, root, countdown):
    """Dies by SIGKILL just before or after its nth commit, rename or removal, or in the middle of a task."""

    def tick(*arguments):
        nonlocal countdown
        if not (countdown := countdown - 1):
            os.kill(os.getpid(), signal.SIGKILL)

    def deadly(function):
        def call(*arguments, **options):
            tick()
            return (function(*arguments, **options), tick())[0]

        return call

    Session._write, workspace.os.replace = deadly(Session._write), deadly(os.replace)
    workspace.os.unlink = deadly(os.unlink)
    with activedata.connect(path) as ad:
        wordcount(ad, root, tick).run()
    sys.stdout.flush()
    os._exit(0)


@pytest.mark.parametrize("seed", range(4))
def test_the_result_is_that_of_a_run_from_nothing(service, ad, root, seed):
    rng, kills = random.Random(seed), 0
    for _ in range(25):
        for _ in range(rng.randrange(1, 4)):
            name, deed = rng.choice("abcd"), rng.random()
            with contextlib.suppress(FileNotFoundError):
                if deed < 0.55:
                    write(root, f"chunks/{name}.txt", " ".join(rng.choices("xyz", k=2)))
                elif deed < 0.8:
                    (root / f"chunks/{name}.txt").unlink()
                elif deed < 0.9:
                    (root / f"chunks/{name}.txt").rename(root / f"chunks/{rng.choice('abcd')}.txt")
                else:
                    (root / rng.choice([f"counts/{name}.json", "total.json"])).unlink()
        if rng.random() < 0.7:
            child = multiprocessing.get_context("fork").Process(
                target=killed_run, args=(service.path, root, rng.randrange(1, 36))
            )
            child.start()
            child.join()
            assert child.exitcode in (0, -signal.SIGKILL)
            kills += bool(child.exitcode)
            continue
        report = wordcount(ad, root).run()
        texts = {path.stem: path.read_text() for path in sorted(root.glob("chunks/*"))}
        made = [*(f"counts/{name}.json" for name in texts), "total.json"]
        assert (report.ok, report.notes, total(root)) == (True, [], Counter(" ".join(texts.values()).split()))
        assert listing(root) == [*(f"chunks/{name}.txt" for name in texts), *made]
        assert places(ad) == {name.rpartition("/")[2]: "Fresh" for name in made}
        assert wordcount(ad, root).run().ran == []
    assert kills > 5


def test_a_killed_run_resumes_where_it_was(service, ad, root):
    def run():
        with activedata.connect(service.path) as own:
            wordcount(own, root, lambda source: source.stem == "b" and os.kill(os.getpid(), signal.SIGKILL)).run()

    (child := multiprocessing.get_context("fork").Process(target=run)).start()
    child.join()
    assert places(ad) == {"a.json": "Fresh", "b.json": "Running", "total.json": "Stale"}
    ran = [(each.output, each.reason) for each in wordcount(ad, root).run().ran]
    assert ran == [("counts/b.json", "its last run did not finish"), ("total.json", "it has never run")]
    assert list(ad.find("runner", live=True)) == []


def test_a_killed_runners_workers_end_and_take_their_commands_with_them(service, root, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    write(tmp_path, "slow.sh", f"(echo started; sleep 15; echo late) > {fifo}; true")

    def run():
        pipe = Pipeline(activedata.connect(service.path), "p", root)
        pipe.command("slow", ["sh", "slow.sh", "{sources}"], gather="chunks/*", output="out", folder=tmp_path)
        pipe.run(jobs=2)

    (runner := multiprocessing.get_context("fork").Process(target=run)).start()
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as said:
        assert select.select([said], [], [], 20)[0] and said.read(99) == b"started\n"
        runner.kill()
        assert select.select([said], [], [], 20)[0] and said.read(99) == b""
    runner.join()
