"""The library's blocks, in this process. `test_engines.py` runs the samples on Spark."""

import http.server
import shutil
import threading
from collections import Counter
from pathlib import Path

import pytest

from activedata import Refused, flows
from activedata.flows.topologies.catalogue import LIBRARY

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize(
    ("lines", "blocks", "printed"),
    [
        ([], ["count"], ["0"]),
        (["a b", "", " c "], ["split"], ["a", "b", "c"]),
        (["a,,b"], ["split sep: ','"], ["a", "", "b"]),
        (["a\tb\tc", "d"], ["cut fields: [3, 1]"], ["c\ta", "\td"]),
        (["a:b"], ["cut fields: 2, sep: ':'"], ["b"]),
        (["ab", "ba", "c"], ["grep pattern: ^a"], ["ab"]),
        (["ab", "ba", "c"], ["grep pattern: a, invert: yes"], ["c"]),
        (["a.", "ab", ""], ["filter contains: ."], ["a."]),
        (["a", " "], ["filter func: strip"], ["a"]),
        ("abcd", ["head n: 3", "tail n: 2"], ["b", "c"]),
        ("ab", ["tail n: 0"], []),
        (["a b", "c"], ["map_list func: words", "flatten_list"], ["a", "b", "c"]),
        (["10", "9"], ["sort key: int"], ["9", "10"]),
        ("abb", ["group_by_count", "plot_bars width: 4", None], ["a ██ 1", "b ████ 2"]),
    ],
)
def test_lines_through_blocks(desk, lines, blocks, printed):
    assert desk.chain(lines, *blocks) == printed


def test_the_samples_use_every_spark_block():
    used = {block.kind for file in SAMPLES.glob("*.yml") for block in flows.load(file).blocks}
    assert {name for name in LIBRARY if "spark" in name} - used == {"spark_saveAsTextFile"}


def test_the_blocks_that_work_by_key(desk):
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)
    *records, top, often = desk.run("pairs.yml")
    grouped = ["('apples', [3, 3, 7])", "('pears', [2, 5])", "('plums', [1])"]
    joined = ["('apples', (13, 40))", "('pears', (5, 12))"]
    sides = ["('apples', ([7], [40]))", "('pears', ([5], [12]))", "('plums', ([1], []))", "('quinces', ([], [6]))"]
    assert sorted(records) == sorted([*grouped, *grouped, *joined, *sides])
    assert (top, often) == ("top: (40, 'apples')", "how often: {'apples': 3, 'pears': 2, 'plums': 1}")


def test_the_other_spark_blocks(desk):
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)
    *piped, greatest, lines = desk.run("records.yml")
    assert [line[:11] for line in piped] == [f"shouted: ({n}" for n in range(1, 6)]
    assert all("('APPLES', " in line or "('PEARS', " in line for line in piped)
    assert (greatest, lines) == ("greatest: 6", "lines: 3")


@pytest.mark.parametrize(("options", "mean"), [("fraction: 0.25", 250), ("fraction: 2, withReplacement: true", 2_000)])
def test_a_sample_draws_for_each_of_equal_records_whatever_their_order(desk, options, mean):
    drawn = desk.chain("ab" * 1_000, f"spark_sample {options}")
    assert all(0.8 * mean < number < 1.2 * mean for number in map(Counter(drawn).get, "ab"))
    assert desk.chain(sorted("ab" * 1_000), f"spark_sample {options}") == drawn
    assert desk.chain("ab" * 1_000, f"spark_sample {options}, seed: 1") != drawn


@pytest.mark.parametrize("block", ["spark_first", "spark_reduce func: max"])
def test_no_records_have_no_first_and_no_total(desk, block):
    with pytest.raises(flows.FlowFailed, match="Its input has no records"):
        desk.chain([], block)


def test_a_pipe_has_no_shell_and_reports_its_status(desk):
    assert desk.chain("a", "spark_pipe command: [echo, '$HOME; *']") == ["$HOME; *"]
    with pytest.raises(flows.FlowFailed, match="exit status 1"):
        desk.chain("a", "spark_pipe command: [false]")


def test_writers_replace_only_their_own_files(desk):
    for lines in ("ab", "cd"):
        desk.chain(lines, "write_lines filename: out.txt", None)
    assert Path("out.txt").read_text() == "c\nd\n"
    Path("out.txt").write_text("mine")
    with pytest.raises(Refused, match="exists"):
        desk.chain("ab", "write_lines filename: out.txt", None)
    desk.chain("ab", "count", "write_line filename: n.txt", None)
    desk.chain("ab", "spark_saveAsTextFile path: parts", None)
    assert [Path(each).read_text() for each in ("out.txt", "n.txt", "parts/part-00000")] == ["mine", "2\n", "a\nb\n"]


class Pages(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.calls += 1
        self.send_response({"/gone?key=secret": 404, "/away": 302}.get(self.path, 200))
        self.send_header("Location", f"ftp://127.0.0.1:{self.server.server_port}/")
        self.send_header("Content-Type", "text/plain; charset=latin-1")
        self.send_header("Content-Length", "99" if self.path in ("/short", "/slow") else "6")
        self.end_headers()
        self.wfile.write(f"café {self.server.calls % 10}".encode("latin-1"))
        if self.path == "/slow":
            self.server.done.wait()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.calls, server.done = 0, threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.done.set()
        server.shutdown()


def test_a_page_is_fetched_in_every_run(desk, site):
    file = desk.topology(
        f"- {{block: read_http, name: h, args: {{url: '{site}/é'}}}}\n- {{block: split, name: s, inputs: {{data: h}}}}"
    )
    assert [desk.run(file, cache=True) for _ in range(2)] == [["café", "1"], ["café", "2"]]


@pytest.mark.parametrize(
    ("rest", "told"),
    [
        ("/gone?key=secret'", "answered 404"),
        ("/away'", "unknown url type: ftp"),
        ("/short'", "ended 93 bytes early"),
        ("/slow', timeout: 0.05", "took more than 0.05 s"),
        ("/', max_bytes: 5", "more than 5 bytes"),
        ("/', encoding: utf-8", "not utf-8 text"),
    ],
)
def test_a_fetch_that_goes_wrong(desk, site, rest, told):
    with pytest.raises(flows.FlowFailed, match=told) as caught:
        desk.run(desk.topology(f"- {{block: read_http, name: h, args: {{url: '{site}{rest}}}}}"))
    assert "secret" not in str(caught.value)


def test_only_http_is_fetched(desk):
    [problem] = desk.problems(desk.topology("- {block: read_http, name: h, args: {url: 'file:job.yml'}}"))
    assert "starts with https://" in problem


@pytest.mark.parametrize("kind", ["flatMap", "spark_flatMap", "spark_mapPartitions"])
def test_a_set_that_a_function_gives_is_sorted(desk, kind):
    module = "def letters(text): return set(''.join(text))"
    assert desk.chain(["hgfedcba"], f"{kind} func: letters", module=module) == [*"abcdefgh"]
