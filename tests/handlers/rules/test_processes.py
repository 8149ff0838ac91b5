"""`activedata run` and `serve` as real processes."""

import signal
import uuid

import psutil
import pytest

from tests.cli.terminal import Terminal
from tests.deployments import Brokered
from tests.models import ARCHIVE, STORAGE
from tests.support import eventually

pytestmark = pytest.mark.slow

WAITS = """
[rules.a]
on = "frame.take"
run = ["sh", "-c", "echo $$ > began; until test -e go; do sleep 0.02; done"]
publish = "analyse"
"""


def until(process, text):
    assert any(text in line for line in process.stderr), f"it ended without logging {text}"


def began(lab):
    return int(eventually(lambda: (path := lab.folder / "began").exists() and path.read_text()))


@pytest.mark.parametrize("flags", [(), ("--once",)])
def test_sigterm_lets_the_command_finish(lab, flags):
    lab.rules(WAITS)
    lab.take("a")
    with lab.cli.process("run", *flags) as runner:
        began(lab)
        runner.terminate()
        (lab.folder / "go").touch()
        log = runner.communicate(timeout=90)[1]
    assert (runner.returncode, lab.places("a")) == (0, ("Analysed",))
    assert "event=ran rule=a" in log and "transition=frame.analyse" in log


def test_a_second_signal_ends_the_command_and_its_event_is_kept(lab):
    lab.rules(WAITS)
    lab.take("a")
    with lab.cli.process("run") as runner:
        command = psutil.Process(began(lab))
        eventually(lambda: runner.terminate() or runner.poll() is not None)
    assert runner.returncode == -signal.SIGTERM
    eventually(lambda: not any(p == command and p.info["status"] != "zombie" for p in psutil.process_iter(["status"])))
    (lab.folder / "go").touch()
    assert (lab.once().handled, lab.places("a")) == (1, ("Analysed",))


def test_only_the_active_service_runs_its_rules(lab, rabbitmq):
    broker = "--broker", rabbitmq.url(deployment=f"t{uuid.uuid4().hex[:12]}")
    rule = """[rules.a]\non = "frame.take"\nrun = ["sh", "-c", 'printf "%s\\0" "$1" >> ran', "sh", "WHO {id}"]"""
    lab.write(rule.replace("WHO", "first"))
    with lab.cli.process("serve", *broker) as first:
        until(first, "running the rules")
        lab.write(rule.replace("take", "tak"))
        with lab.cli.process("serve", *broker) as mistaken:
            until(mistaken, "[rules.a]: on: No transition matches")
            assert mistaken.wait(30) == 2
        lab.write(rule.replace("WHO", "second"))
        with lab.cli.process("serve", *broker) as second:
            until(second, "standby")
            lab.take(*"abcde")
            eventually(lambda: len(lab.ran) == 5)
            first.terminate()
            assert first.wait(30) == 0
            lab.take("f")
            eventually(lambda: len(lab.ran) == 6)
    assert lab.ran == [*(f"first {id}" for id in "abcde"), "second f"]


def test_rules_run_through_a_broker(rabbitmq, web, tmp_path):
    path = tmp_path / "activedata.toml"
    with Brokered(rabbitmq, None, STORAGE, ARCHIVE) as service:
        path.write_text(f"""
            url = "{service.url}"
            [rules.a]
            on = "storage.create"
            publish = "write"
            notify = {{ url = "json://127.0.0.1:{web.port}", burst = 0 }}
        """)
        cli = Terminal(path)
        service.client.create("storage", "old")
        cli("run", "--existing", "a")
        service.client.create("storage", "new")
        assert cli.one("run", "--once") == {"handled": 1, "dead": 0, "held": 1, "unsent": 0, "stopped": False}
        assert [item.id for item in service.client.find("storage", place="Written")] == ["old", "new"]
    assert [request.body["title"] for request in web.requests] == ["a: 1 more alert"]
