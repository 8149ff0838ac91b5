"""`activedata ingest openlineage`, on files as they come."""

import gzip
import io
import json

import pytest
from click.testing import CliRunner

from activedata.adapters.openlineage import read, reader
from activedata.cli import main
from tests.adapters.openlineage.telling import event
from tests.cli.terminal import Terminal

EVENTS = [event("COMPLETE", f"caf\N{LATIN SMALL LETTER E WITH ACUTE} {n}", n, ["in"], ["out"]) for n in range(3)]
LINES = [json.dumps(each, ensure_ascii=False) for each in EVENTS]
PRETTY = [json.dumps(each, indent=2) for each in EVENTS]
LAYOUTS = {
    "lines": "\r\n".join(LINES) + "\r\n\r\n",
    "joined": "".join(LINES),
    "pretty": "\n".join(PRETTY),
    "array": json.dumps(EVENTS),
    "pretty array": json.dumps(EVENTS, indent=4),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_events(layout, encoding, monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK", 7)
    assert [found.document for found in read(io.BytesIO(LAYOUTS[layout].encode(encoding)))] == EVENTS


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("\n".join([LINES[0], LINES[1][:50], LINES[2]]).encode(), 2, "not JSON"),
        ("\n".join([LINES[0], '{"run":', LINES[2]]).encode(), 2, "not JSON"),
        ("\n".join([LINES[0], "INFO starting", LINES[2]]).encode(), 2, "not JSON"),
        ("\n".join([LINES[0], '{"a":' * 5_000, LINES[2]]).encode(), 2, "too deeply"),
        (b"\n".join([LINES[0].encode(), LINES[1].encode("latin-1"), LINES[2].encode()]), 2, "not UTF-8"),
        ("\n".join([PRETTY[0], PRETTY[1].replace(":", "", 1), PRETTY[2]]).encode(), PRETTY[0].count("\n") + 2, "JSON"),
    ],
    ids=["cut", "open", "noise", "deep", "latin-1", "pretty"],
)
def test_a_bad_event_spoils_only_itself(content, line, cause):
    first, bad, last = read(io.BytesIO(content))
    assert (first.document, last.document) == (EVENTS[0], EVENTS[2])
    assert bad.place.endswith(f"line {line}") and cause in bad.problem


def test_the_command_reads_folders_and_standard_input_and_names_what_it_refuses(service, ad, tmp_path):
    (tmp_path / "day").mkdir()
    (tmp_path / "day/a.jsonl.gz").write_bytes(gzip.compress(LINES[0].encode()))
    (tmp_path / "b.json").write_text(f'{LINES[1]}\n{{"run": 1}}\n')
    result = Terminal(service.path)("ingest", "openlineage", tmp_path, status=1)
    assert result.stdout == "2 events: 2 run. 1 refused.\n"
    assert f"{tmp_path}/b.json, line 2: It is not an OpenLineage event" in result.stderr
    words = ["--url", str(service.path), "ingest", "openlineage", "-", "--json"]
    assert json.loads(CliRunner().invoke(main, words, input=LINES[2]).stdout)["recorded"] == {"run": 1}
    assert len(list(ad.find("run"))) == 3


def test_a_mistyped_file_creates_no_store(tmp_path):
    assert "There is no file" in Terminal(tmp_path / "a.db").error("ingest", "openlineage", "nothing.json", status=2)
    assert list(tmp_path.iterdir()) == []


def test_a_remark_above_an_array_hides_none_of_its_events():
    remark, *rest = read(io.BytesIO(f"// Monday\n{LAYOUTS['pretty array']}".encode()))
    assert "goes on at line 3" in remark.problem
    assert [found.document for found in rest] == EVENTS
