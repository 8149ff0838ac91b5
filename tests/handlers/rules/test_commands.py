import json
import os
import subprocess
import threading
import time

import psutil
import pytest

from activedata.adapters.files import Folder, Watcher
from tests.support import eventually

NAMES = [
    b"two words",
    b"line\nbreak",
    "данные".encode(),
    b"caf\xe9 %E9",
    b"--force",
    b"$(touch x); {id}",
    b"level=info",
]


def test_each_file_is_one_argument_with_its_very_bytes(lab):
    lab.rules(
        """[rules.a]\non = "file.ready"\nrun = ["sh", "-c", 'printf "%s\\0" "$@" >> ran', "sh", "{path}", "./{name}"]"""
    )
    (inbox := lab.folder / "inbox").mkdir()
    for name in NAMES:
        (inbox / os.fsdecode(name)).touch()
    Watcher(lab.ad, Folder(inbox, settle=0)).once()
    assert lab.once().handled == len(NAMES)
    assert sorted(lab.ran) == sorted(f"{top}/{os.fsdecode(name)}" for name in NAMES for top in (inbox, "."))


@pytest.mark.parametrize("id", ["--force", "@arguments", "+cmd"])
def test_a_value_that_would_pass_for_an_option_is_refused(lab, id):
    lab.rules('[rules.a]\non = "frame.take"\nRECORD')
    lab.take(id, "plain")
    assert (lab.once().dead, lab.ran) == (1, ["plain"])
    assert "could pass for an option" in lab.errors[0]


def test_a_missing_fact_and_another_machines_file_are_dead_letters(lab):
    lab.rules('[rules.a]\non = "frame.take"\nrun = ["true", "{path}", "{facts.beam.energy}"]')
    lab.take("file://far-away/tmp/a", facts={"path": "/tmp/a", "beam": {"energy": 9}})
    lab.take("b", facts={"path": "/tmp/b"})
    lab.take("c", facts={"path": "/tmp/c", "beam": {"energy": 9}})
    assert lab.once().handled == 1
    assert "no {path}" in lab.errors[0] and "no {facts.beam.energy}" in lab.errors[1]


def test_the_event_is_on_stdin(lab):
    lab.rules("""[rules.a]\non = "frame.take"\ntags = ["raw"]\nwhere = "facts.n > 1"\nrun = ["tee", "-a", "events"]""")
    lab.take("untagged", facts={"n": 2})
    lab.take("small", tags=["raw"], facts={"n": 1})
    lab.take("old news", tags=["raw"], facts={"n": 2}, backfill=True)
    lab.take("wanted", tags=["raw"], facts={"n": 2})
    lab.once()
    event = json.loads((lab.folder / "events").read_text())
    assert (event["transition"], event["id"], event["facts"]) == ("frame.take", "wanted", {"n": 2})


def test_a_timeout_ends_the_whole_group(lab):
    script = '(trap "" TERM; exec sleep 60) & echo $! > child; wait'
    lab.rules(f"""[rules.a]\non = "frame.take"\nrun = ["sh", "-c", '{script}']\ntimeout = "200ms"\nretries = 0""")
    lab.take("a")
    lab.once()
    assert "ended at its timeout of 0.2s" in lab.errors[0]
    child = int((lab.folder / "child").read_text())
    eventually(
        lambda: not any(p.pid == child and p.info["status"] != "zombie" for p in psutil.process_iter(["status"]))
    )


def test_a_dead_letter_keeps_the_end_of_a_vast_output(lab):
    script = 'yes | head -c 20000000; printf "context\\n\\377 disk full\\n" >&2; exit 3'
    lab.rules(f"""[rules.a]\non = "frame.take"\nrun = ["sh", "-c", '{script}']\nretries = 0""")
    lab.take("a")
    lab.once()
    [letter] = lab.ad.dead_letters()
    assert letter.error.endswith("sh exited with status 3: \\xff disk full")
    assert "y\ncontext\n" in letter.traceback and len(letter.traceback) < 12_000


def test_items_stuck_for_good_are_revived_by_one_command(lab):
    lab.rules("""
        [rules.analyse]
        on = "frame.take"
        run = ["sh", "-c", "echo try >> tries; test -e mended"]
        publish = ["analyse", { tags = ["done"] }]
        failed = [{ transition = "fail", facts = { why = "{error}" } }, { tags = ["once-failed"] }]
        retries = 2
    """)
    lab.take("a", "b")
    assert lab.once().dead == 2
    assert (lab.folder / "tries").read_text().count("try") == 6
    assert (lab.places("a"), lab.ad.item("frame", "a").facts) == (("Failed",), {"why": "sh exited with status 1."})

    (lab.folder / "mended").touch()
    lab.cli("redrive", "rule/analyse")
    assert lab.once().handled == 2
    assert (lab.places("a"), lab.places("b"), lab.errors) == (("Analysed",), ("Analysed",), [])
    assert lab.ad.item("frame", "a").tags == {"done", "once-failed"}


def test_a_file_that_has_changed_since_is_left_to_its_newer_event(lab):
    lab.rules(
        '[rules.a]\non = "frame.take"\n'
        + """run = ["sh", "-c", 'printf "%s\\0" "$1" >> ran', "sh", "{version}{path}"]"""
    )
    lab.take("a", "gone", facts={"path": "/a"})
    lab.ad.publish("frame.discard", "gone")
    lab.ad.publish("frame.retake", "a")
    lab.ad.publish("frame.take", "a", facts={"path": "/a"})
    assert (lab.once().dead, lab.ran) == (0, ["2/a"])


def test_a_deadline_rule_passes_over_items_that_have_moved_on(lab):
    lab.rules('[rules.a]\non = "*.overdue"\nplace = "Taken"\nRECORD')
    lab.take("stuck", "late", "back again", "late twice")
    lab.ad.create("frame", "elsewhere")
    lab.service.advance("2h")
    for id in ("late twice", "back again"):
        lab.ad.publish("frame.undo", id)
        lab.ad.publish("frame.take", id)
        lab.service.advance("2h" if id == "late twice" else "1m")
    lab.ad.publish("frame.analyse", "late")
    lab.once()
    assert lab.ran == ["stuck", "late twice"]


def test_a_command_that_is_only_just_starting_is_killed_too(lab, monkeypatch):
    started, children, popen = threading.Event(), [], subprocess.Popen

    def start_slowly(*arguments, **options):
        children.append(child := popen(*arguments, **options))
        started.set()
        time.sleep(0.2)  # the pause is the scenario
        return child

    lab.rules("""[rules.a]\non = "frame.take"\nrun = ["sleep", "120"]\nretries = 0""")
    monkeypatch.setattr(subprocess, "Popen", start_slowly)
    rulebook, ad = lab.start()
    ad.start()
    lab.take("a")
    assert started.wait(90)
    rulebook.kill()
    assert eventually(lambda: children[0].returncode) == -9
    ad.stop()
