import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from activedata.cli import main
from activedata.dataflow import SUSPECT
from tests.cli.terminal import Terminal


def pause(ad, id, **facts):
    ad.register(SUSPECT)
    ad.create(
        "suspect", id, facts={"job": "sum", "operator": "map at job.py:3", "record": "'<b>7x'", "line": 4, **facts}
    )
    ad.publish("suspect.pause", id)


def last(ad, id):
    event = ad.history("suspect", id)[-1]
    return event.transition, event.facts.get("literal")


def test_the_command_shows_a_pause_and_drives_it(ad, service):
    cli = Terminal(service.path)
    assert "No job is paused" in cli("debug").stderr
    pause(ad, "halted", file="in.txt")
    assert "record '<b>7x'\n  input  in.txt, line 4" in cli("debug").stdout
    assert "has not crashed" in cli.error("debug", "repair", "--record", "1", status=2)
    pause(ad, "crashed", error="ValueError")
    assert "Several records" in cli.error("debug", "resume", status=2)
    cli("debug", "next-operator", "halted")
    assert "as in Python" in cli.error("debug", "repair", "--record", "open('x')", status=2)
    pause(ad, "another")
    typed = CliRunner().invoke(main, ["debug", "-i", "--url", str(service.path)], input="r\n7 x\nr\n('a', 7)\nq\n")
    assert (typed.exit_code, "as in Python, as" in typed.stderr) == (0, True)
    assert [last(ad, id) for id in ("halted", "crashed")] == [
        ("suspect.next_operator", None),
        ("suspect.repair", "('a', 7)"),
    ]


@pytest.mark.slow
def test_the_page_shows_a_pause_as_it_happens_and_drives_it(ad, tab):
    tab.open("debugger")
    expect(tab.get_by_text("No job is paused")).to_be_visible()
    pause(ad, "halted")
    pause(ad, "crashed", error="ValueError: no number", traceback="File job.py", file="/data/in.txt", code="map(int)")
    tab.refresh()
    expect(tab.locator("article h2").first).to_have_text("'<b>7x'")
    tab.get_by_role("button", name="Next operator").click()
    tab.get_by_label("The repaired record").fill("'é & 7'")
    tab.refresh()
    tab.get_by_role("button", name="Repair").click()
    expect(tab.get_by_text("No job is paused")).to_be_visible()
    assert [last(ad, id) for id in ("halted", "crashed")] == [
        ("suspect.next_operator", None),
        ("suspect.repair", "'é & 7'"),
    ]
    assert tab.complaints == []
