import signal
import subprocess
import sys

import activedata
from activedata.handlers.rerun.channels import Workflow

RUNNER = """
import sys
import activedata
from activedata.handlers.rerun.channels import NEW, Workflow, folder

with activedata.connect("store.db") as ad:
    flow = Workflow(ad, "w", root=".")
    source, target = flow.channel("a"), flow.channel("b")
    flow.task(reads=NEW(source), writes=NEW(target), name="copy")(lambda new: new)
    if sys.argv[1] == "stall":
        write = folder.Folder.write

        def stall(*arguments, **options):
            write(*arguments, **options)
            print("written", flush=True)
            sys.stdin.read()

        folder.Folder.write = stall
        flow.run()
    print("ready", flush=True)
    for n in range(int(sys.argv[1]), 41, 2):
        source.append([{"n": n}])
        assert not flow.run().failed
"""


def test_two_runners_take_over_from_one_killed_between_its_file_and_its_commit(tmp_path, stored):
    processes = []

    def start(argument):
        command = [sys.executable, "-c", RUNNER, argument]
        processes.append(subprocess.Popen(command, cwd=tmp_path, stdin=-1, stdout=-1, text=True))
        return processes[-1]

    with activedata.connect(tmp_path / "store.db") as ad:
        flow = Workflow(ad, "w", root=tmp_path)
        flow.channel("a").append([{"n": 0}])
        try:
            victim = start("stall")
            assert victim.stdout.readline() == "written\n"
            rivals = [start("1"), start("2")]
            assert [rival.stdout.readline() for rival in rivals] == ["ready\n"] * 2
            victim.kill()
            assert [process.wait(60) for process in processes] == [-signal.SIGKILL, 0, 0]
        finally:
            for process in processes:
                process.kill()
                process.communicate()

        assert sorted(record["n"] for record in flow.channel("b").read()) == list(range(41))
        assert len(list(ad.find("workflow_run", place="Aborted"))) == 1
        flow.collect()
        assert stored("b") == sorted(block.facts["file"] for block in ad.find(part_of=("workflow_channel", "w/b")))
        assert ad.verify().problems == ()
