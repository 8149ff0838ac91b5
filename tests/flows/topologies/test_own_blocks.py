"""Blocks that users write."""

import pytest

from activedata import flows

TAKE = '''
@block(engine='localpython')
def take(n: int=0):
    """Truncates a list of integers.
    :param int n: The length of the desired result.
    :input List[int] data: The list of items to truncate.
    :output List[int] result: The truncated result.
    """
    def inner(data: List[int]) -> ReturnType[List[int]]:
        assert n <= len(data)
        return ReturnEntry(result=data[:n])
    return inner
'''


def test_a_block_on_whole_values(desk):
    assert desk.chain("3142", "map_list func: int", "take n: 2", module=TAKE) == ["3", "1"]
    with pytest.raises(flows.FlowFailed, match=r"b2 at job.yml:6 failed: AssertionError \(own.py:12\)"):
        desk.chain("3", "map_list func: int", "take n: 2", module=TAKE)


def test_a_block_on_rows_names_the_line_that_crashes_it(desk):
    module = """
    @block
    def inverse():
        def inner(data: Rows[str]) -> Rows[float]:
            return data.map(lambda line: 1 / int(line))
        return inner
    """
    with pytest.raises(flows.FlowFailed) as caught:
        desk.chain("420", "inverse", module=module)
    assert (caught.value.block, caught.value.culprit.line) == ("b1", 3)


def test_two_blocks_never_see_each_others_changes(desk):
    module = """
    @block
    def make():
        return lambda: ReturnEntry(result=[[1], [2]])

    @block
    def spoil():
        def inner(data):
            data[0].append(0)
            data.pop()
            return ReturnEntry(result=str(data))
        return inner
    """
    blocks = """
    - {block: make, name: m}
    - {block: head, name: h, inputs: {data: m}}
    - {block: spoil, name: a, inputs: {data: m}}
    - {block: spoil, name: b, inputs: {data: h}}
    - {block: spoil, name: c, inputs: {data: h}}
    """
    assert desk.run(desk.topology(blocks, module)) == ["a: [[1, 0]]", "b: [[1, 0]]", "c: [[1, 0]]"]


@pytest.mark.parametrize("options", [{}, {"timings": True}, {"cache": True}])
def test_a_block_with_several_outputs_is_called_once(desk, capsys, options):
    module = """
    @block(outputs={"odd": List[int], "total": int})
    def numbers(below: int):
        def inner():
            print("called")
            return ReturnEntry(odd=(n for n in range(below) if n % 2), total=sum(range(below)))
        return inner
    """
    blocks = """
    - {block: numbers, name: n, args: {below: 4}}
    - {block: print, name: a, inputs: {data: n.odd}}
    - {block: print, name: b, inputs: {data: n.total}}
    - {block: print, name: c, inputs: {data: n.odd}}
    """
    assert desk.run(desk.topology(blocks, module), **options) == ["1", "3", "6", "1", "3"]
    assert capsys.readouterr().out == "called\n"


def test_a_block_that_gives_nothing_runs_and_prints_nothing(desk, capsys):
    module = """
    @block
    def declared():
        def inner() -> None:
            print("declared")
        return inner

    @block
    def bare():
        return lambda: print("bare")
    """
    assert desk.run(desk.topology("- {block: declared, name: a}\n- {block: bare, name: b}", module)) == []
    assert capsys.readouterr().out == "declared\nbare\n"


def test_what_cannot_be_copied_is_shared(desk):
    module = """
    import sqlite3

    @block
    def database():
        return lambda: sqlite3.connect(":memory:")

    @block
    def ask():
        return lambda db: db.execute("select 6 * 7").fetchone()[0]
    """
    assert desk.run(
        desk.topology("- {block: database, name: d}\n- {block: ask, name: a, inputs: {db: d}}", module)
    ) == ["42"]


@pytest.mark.parametrize(
    ("returned", "told"),
    [
        ("ReturnEntry(result='abc')", r"declared a list\[str\], and is a str"),
        ("ReturnEntry(lines=data)", "It gave lines, and its outputs are result"),
    ],
)
def test_a_block_must_give_what_it_declares(desk, returned, told):
    module = f"@block\ndef b():\n    def inner(data) -> ReturnType[List[str]]: return {returned}\n    return inner"
    with pytest.raises(flows.FlowFailed, match=told):
        desk.chain("a", "b", module=module)


def test_a_modules_block_comes_before_the_librarys(desk):
    assert desk.chain("ab", "count", module="@block\ndef count(): return lambda data: 'many'") == ["many"]
    assert desk.chain("ab", "count") == ["2"]


def test_postponed_annotations(desk):
    desk.file(
        "later.py",
        "from __future__ import annotations\nfrom typing import List\n"
        "from activedata.flows import ReturnEntry, ReturnType, block\n" + TAKE,
    )
    blocks = "- {block: cat, name: c, args: {filename: x}}\n- {block: take, name: t, args: {n: x}, inputs: {data: c}}"
    assert desk.problems(desk.file("job.yml", f"name: job\nmodules: [later]\n---\n{blocks}")) == [
        'job.yml:5: n of t: It must be a whole number, not "x".',
        "job.yml:5: data of t takes list[int], and c.result gives list[str].",
    ]


@pytest.mark.parametrize(
    ("statement", "told"),
    [
        ("def inner(data: Rows[str]) -> None: data.map(print)", "must give Rows"),
        ("def inner(data) -> None: yield print(data)", "would never run"),
        ("async def inner(data): print(data)", "cannot be async"),
        ("raise SystemExit(0)", "refuses its arguments: SystemExit: 0"),
    ],
)
def test_a_block_that_would_silently_do_nothing_is_refused(desk, statement, told):
    with pytest.raises(flows.InvalidFlow, match=told):
        desk.chain("a", "b", None, module=f"@block\ndef b():\n    {statement}\n    return inner")


def test_outputs_that_the_docstring_gives_different_types(desk):
    module = '''
    @block
    def b():
        """
        :output List[str] kept: The first.
        :output int dropped: How many others there are.
        """
        def inner(data) -> ReturnType[List[str]]: return ReturnEntry(kept=data[:1], dropped=len(data) - 1)
        return inner
    '''
    assert desk.chain("abc", "b", None, module=module) == ["kept: a", "dropped: 2"]


def test_a_dict_is_not_taken_for_its_keys(desk):
    with pytest.raises(flows.FlowFailed, match="A list is needed here, not a dict"):
        desk.chain("a", "b", "head", module="@block\ndef b(): return lambda data: {'a': 1}")


def test_records_that_hold_one_object_are_copied_apart(desk):
    module = """
    def twice(line): return [{"seen": 0}] * 2

    @block
    def mark():
        def inner(data: list) -> list:
            for record in data:
                record["seen"] += 1
            return data
        return inner
    """
    assert desk.chain("a", "flatMap func: twice", "mark", module=module) == ["{'seen': 1}"] * 2
