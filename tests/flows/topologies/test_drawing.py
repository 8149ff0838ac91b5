"""`flow draw` and `flow blocks`."""

import itertools
from pathlib import Path
from xml.etree import ElementTree

import pygraphviz
import pytest

from activedata.flows.topologies.catalogue import LIBRARY

DIAMOND = """
- {block: readfile, name: log, args: {filename: in.txt}}
- {block: grep, name: errors, args: {pattern: error}, inputs: {data: log}}
- {block: count, name: total, inputs: {data: errors}}
- {block: concatenate, name: both, inputs: {data1: log, data2: errors}}
- {block: print, name: show, inputs: {data: both}}
"""
AWKWARD = r"""- {block: cat, name: '<b>"x" & \N]', args: {filename: "\e[2J</text>"}}"""


def test_text(desk, shell):
    assert shell("flow", "draw", desk.topology(DIAMOND)).stdout.splitlines() == [
        "job",
        "",
        '○      log     readfile                    filename="in.txt"',
        '├─●    errors  grep         ← log          pattern="error"',
        "│ ├─■  total   count        ← errors",
        "●─╯    both    concatenate  ← log, errors",
        "■      show    print        ← both",
    ]


def test_dot_and_mermaid_have_every_edge(desk, shell):
    graph = pygraphviz.AGraph(string=shell("flow", "draw", desk.topology(DIAMOND), "--format", "dot").stdout)
    edges = [("n0", "n1"), ("n0", "n3"), ("n1", "n2"), ("n1", "n3"), ("n3", "n4")]
    assert sorted(graph.edges()) == edges
    graph.close()
    drawn = shell.one("flow", "draw", "job.yml", "--format", "mermaid")["drawing"]
    assert sorted(tuple(line.strip().split(" --> ")) for line in drawn.splitlines() if "-->" in line) == edges


def test_no_boxes_overlap_in_svg(desk, shell):
    shell("flow", "draw", desk.topology(DIAMOND), "-o", "job.svg")
    rims = ElementTree.parse("job.svg").findall(".//*[@class='rim']")
    boxes = sorted(tuple(float(each.get(name)) for name in ("y", "x", "width")) for each in rims)
    assert len(boxes) == 5
    assert all(y < below or x + width < beside for (y, x, width), (below, beside, _) in itertools.pairwise(boxes))


def test_names_stay_text(desk, shell):
    drawn = {
        form: shell("flow", "draw", desk.topology(AWKWARD), "--format", form).stdout
        for form in ("text", "svg", "dot", "mermaid")
    }
    assert all("\x1b" not in each for each in drawn.values())
    assert r'<b>"x" & \N]' in ElementTree.fromstring(drawn["svg"]).itertext()
    assert r'label="<b>\"x\" &amp; \\N]\ncat' in drawn["dot"]
    assert "<b>" not in drawn["mermaid"]


@pytest.mark.parametrize("output", ["job.yml", "activedata.db"])
def test_a_drawing_replaces_neither_the_flow_nor_the_store(desk, shell, output):
    desk.topology(DIAMOND)
    assert "another file" in shell.error("flow", "draw", "job.yml", "--format", "dot", "-o", output, status=2)
    assert b"digraph" not in Path(output).read_bytes()


def test_blocks_are_listed_with_what_they_take_and_give(desk, shell):
    module = '''
    @block
    def top(n: int, by: str = "size"):
        """The largest."""
        def inner(data: List[int]) -> ReturnType[List[int]]: ...
        return inner
    '''
    assert shell("flow", "blocks", desk.topology("- {block: tpo}", module), "top").stdout.splitlines() == [
        "top (own.py)  The largest.",
        '  args     n: int, by: str = "size"',
        "  inputs   data: list[int]",
        "  outputs  result: list[int]",
    ]
    listed = shell.rows("flow", "blocks")
    assert [each["block"] for each in listed] == [*LIBRARY]
    assert all(each["summary"] and (each["inputs"] or each["outputs"]) for each in listed)


def test_the_manual_names_every_block():
    manual = (Path(__file__).parents[3] / "docs/topologies.md").read_text()
    assert [name for name in LIBRARY if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("output", ["in.txt", "own.py", "part.yml"])
def test_a_drawing_replaces_nothing_that_the_flow_reads(desk, shell, output):
    desk.file("in.txt", "a\n")
    desk.file("part.yml", "name: part\n---\n- {block: cat, name: c, args: {filename: in.txt}}")
    file, before = desk.topology("- {topology: part, name: p}", ""), Path(output).read_text()
    assert "The flow reads" in shell("flow", "draw", file, "-o", output, "--format", "text", status=2).stderr
    assert Path(output).read_text() == before


def test_a_block_that_cannot_be_listed_is_named(desk, shell):
    file = desk.topology("- {block: odd, name: o}", "@block\ndef odd(**options): ...")
    assert "odd of own.py: " in shell("flow", "blocks", file, "odd", status=2).stderr


@pytest.mark.parametrize("output", ["a.txt", "a.svg", "a.dot", "a.mmd", "a.dot.gz"])
def test_a_drawing_replaces_only_a_drawing(desk, shell, output):
    for blocks in AWKWARD, DIAMOND, DIAMOND:
        shell("flow", "draw", desk.topology(blocks), "-o", output)
    desk.file(output, "mine")
    assert "no drawing" in shell.error("flow", "draw", "job.yml", "-o", output, status=2)
    assert Path(output).read_text() == "mine"
