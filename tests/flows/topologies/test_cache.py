"""The cache never gives a stale result, skips no effect, and keeps nothing that could run."""

import decimal
import os
import pickle
import stat
from pathlib import Path

import pytest

COUNT = """
- {block: readfile, name: r, args: {filename: in.txt}}
- {block: map_list, name: m, args: {func: shape}, inputs: {data: r}}
- {block: group_by_count, name: g, inputs: {data: m}}
"""
PRINT = "- {block: print, name: p, inputs: {data: g}}\n"
SHAPE = "def helper(line): return line * 1\ndef shape(line): return helper(line)\n"


@pytest.fixture
def run(desk, shell):
    """Gives what was printed, and the blocks that were reused."""
    desk.file("in.txt", "a\nb\na\n")

    def run(*options):
        report = shell.rows("flow", "run", "job.yml", "--cache", *options)[-1]
        return report["printed"], [each["name"] for each in report["blocks"] if each["place"] == "Reused"]

    return run


def edit(file, old, new):
    """It keeps the file's size and its time."""
    before = os.stat(file)
    Path(file).write_text(Path(file).read_text().replace(old, new))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_files_contents_and_the_code_both_count(desk, run):
    desk.topology(COUNT + PRINT, SHAPE)
    assert run() == (["('a', 2)", "('b', 1)"], [])
    assert run() == (["('a', 2)", "('b', 1)"], ["g"])
    edit("in.txt", "b", "c")
    assert run() == (["('a', 2)", "('c', 1)"], [])
    edit("own.py", "* 1", "* 2")
    assert run() == (["('aa', 2)", "('cc', 1)"], [])
    edit("job.yml", "shape", "upper")
    assert run() == (["('A', 2)", "('C', 1)"], [])


def test_a_last_block_prints_when_it_is_reused(desk, run):
    desk.topology(COUNT, SHAPE)
    assert run() == (["('a', 2)", "('b', 1)"], [])
    assert run() == (["('a', 2)", "('b', 1)"], ["g"])


def test_effects_happen_on_a_hit(desk, run):
    module = """
@block
def notify():
    def inner(data):
        with open("sent.txt", "a") as file:
            file.write("!")
    return inner
"""
    effects = """\
- {block: write_lines, name: w, args: {filename: out.txt}, inputs: {data: g}}
- {block: notify, name: n, inputs: {data: g}}
"""
    desk.topology(COUNT + effects, SHAPE + module)
    run()
    Path("out.txt").unlink()
    assert run() == ([], ["g"])
    assert (Path("out.txt").read_text(), Path("sent.txt").read_text()) == ("('a', 2)\n('b', 1)\n", "!!")


@pytest.mark.parametrize(
    "module",
    [
        pytest.param(
            """
            @block(pure=True, reads=["stop"])
            def without(stop: str):
                return lambda data: [line for line in data if line != Path(stop).read_text()]
            """,
            id="declared",
        ),
        pytest.param(
            """
            @block
            def without(stop: str):
                return lambda data: [line for line in data if line != Path(stop).read_text()]
            """,
            id="not pure",
        ),
        pytest.param(
            """
            @block(pure=True)
            def without(stop: str):
                word = Path(stop).read_text()
                return lambda data: [line for line in data if line != word]
            """,
            id="by the outer function",
        ),
        pytest.param(
            """
            @block
            def without(stop: str):
                def inner(data: Rows[str]):
                    word = Path(stop).read_text()
                    return data.filter(lambda line: line != word)
                return inner
            """,
            id="while describing rows",
        ),
    ],
)
def test_a_file_that_a_block_reads_by_itself_counts(desk, run, module):
    desk.file("stop.txt", "a")
    desk.topology(COUNT.replace("map_list", "without").replace("func: shape", "stop: stop.txt") + PRINT, module)
    assert run() == (["('b', 1)"], [])
    assert run() == (["('b', 1)"], ["g"])
    edit("stop.txt", "a", "b")
    assert run() == (["('a', 2)"], [])


def test_the_wiring_counts(desk, run):
    blocks = """
    - {block: readfile, name: r, args: {filename: in.txt}}
    - {block: map_list, name: u, args: {func: upper}, inputs: {data: r}}
    - {block: concatenate, name: g, inputs: {data1: r, data2: u}}
    - {block: print, name: p, inputs: {data: g}}
    """
    desk.topology(blocks)
    assert run()[0] == [*"abaABA"]
    desk.topology(blocks.replace("data1: r, data2: u", "data2: r, data1: u"))
    assert run()[0] == [*"ABAaba"]


def test_two_uses_of_a_sub_topology_are_kept_apart(desk, run):
    desk.file(
        "having.yml",
        """
        name: having
        ---
        - {block: filter, name: f, args: {contains: "${text}"}, inputs: {data: $inputs.data}}
        - {block: count, name: c, inputs: {data: f}}
        """,
    )
    desk.topology(
        """
        - {block: readfile, name: r, args: {filename: in.txt}}
        - {topology: having, name: x, args: {text: a}, bind_in: {data: r}, bind_out: {n: c}}
        - {topology: having, name: y, bind_in: {data: r}, bind_out: {n: c}}
        """
    )
    assert run("-p", "text=b") == (["x/c: 2", "y/c: 1"], [])
    assert run("-p", "text=z") == (["x/c: 2", "y/c: 0"], ["x/c"])


def test_the_cache_is_private_and_a_planted_pickle_is_never_loaded(desk, run):
    class Planted:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    desk.topology(COUNT + PRINT, SHAPE)
    run()
    [kept] = Path(".activedata-cache").rglob("*.records")
    assert stat.S_IMODE(kept.parent.stat().st_mode) == 0o700
    kept.write_bytes(pickle.dumps(Planted()))
    assert run() == (["('a', 2)", "('b', 1)"], [])
    assert not Path("ran").exists()
    assert run()[1] == ["g"]


@pytest.mark.parametrize(
    ("top", "value"),
    [
        ("import hmac\nMAC = hmac.new(b'key 1', digestmod='md5')", "MAC.hexdigest()"),
        ("import struct\nFORM = struct.Struct('1s')", "FORM.size"),
        ("import decimal\nCONTEXT = decimal.getcontext()\nCONTEXT.prec = 1", "decimal.Decimal(22) / 7"),
    ],
)
def test_what_a_module_sets_up_at_its_top_counts(desk, run, top, value):
    with decimal.localcontext():
        desk.topology(COUNT + PRINT, f"{top}\ndef shape(line): return str({value})")
        before, _ = run()
        assert run() == (before, ["g"])
        edit("own.py", "1", "2")
        assert run() == (desk.run("job.yml"), []) != (before, [])


def test_one_module_may_set_things_up_for_another(desk, run):
    desk.file("setting.py", "import decimal\ndecimal.getcontext().prec = 1")
    desk.topology(COUNT + PRINT, "from decimal import Decimal\ndef shape(line): return str(Decimal(22) / 7)")
    edit("job.yml", "own.py", "own.py, setting.py")
    with decimal.localcontext():
        assert run()[0] == ["('3', 3)"]
        edit("setting.py", "1", "2")
        assert run()[0] == ["('3.1', 3)"]


def test_an_edit_for_a_later_block_leaves_the_earlier_ones_kept(desk, run):
    later = "- {block: map_list, name: l, args: {func: label}, inputs: {data: g}}\n"
    top = "import logging, threading\nLOCK, LOG = threading.Lock(), logging.getLogger('x')\nSIGN = '#'\n"
    desk.topology(COUNT + later, top + SHAPE.replace("* 1", "* bool(LOCK)") + "def label(pair): return SIGN + pair[0]")
    run()
    edit("own.py", "#", "%")
    assert run() == (["%a", "%b"], ["g"])
    edit("own.py", "SIGN + pair[0]", "pair[0] + SIGN")
    assert run() == (["a%", "b%"], ["g"])


@pytest.mark.parametrize(
    ("given", "file"), [("look", "_rate"), ("look", ".rate"), ("look", "_in/rate"), ("'look/*'", ".rate")]
)
def test_every_file_counts_where_a_block_reads_by_itself(desk, run, given, file):
    module = f"""
    @block(pure=True, reads=["folder"])
    def rated(folder: str):
        return lambda data: [Path("look/{file}").read_text()]
    """
    Path("look/_in").mkdir(parents=True)
    Path("look/.lock").symlink_to("nowhere")
    desk.file(f"look/{file}", "1")
    desk.topology(COUNT.replace("map_list", "rated").replace("func: shape", f"folder: {given}"), module)
    assert [run(), run()] == [(["('1', 1)"], []), (["('1', 1)"], ["g"])]
    edit(f"look/{file}", "1", "2")
    assert run() == (["('2', 1)"], [])
