"""Topologies as λ-blocks writes them: blocks, sub-topologies, parameters and hooks."""

import shutil
from pathlib import Path

import pytest

from activedata import flows

EXAMPLES = Path(__file__).parents[3] / "examples/flows"
COUNT_PB = """\
---
name: count_pb
---
- block: filter
  name: filter
  args:
    contains: error
  inputs:
    data: $inputs.data
- block: count
  name: count
  inputs:
    data: filter.result
"""
FOO_ERRORS = """\
---
name: foo_errors
---
- block: readfile
  name: readfile
  args:
    filename: foo.log
- topology: count_pb
  name: count_pb
  bind_in:
    data: readfile.result
  bind_out:
    result: count.result
- block: print
  name: print
  inputs:
    data: count_pb.result
"""
READ = "- {block: readfile, name: r, args: {filename: foo.log}}\n"


@pytest.fixture(autouse=True)
def log(desk):
    desk.file("foo.log", "an error\nall well\nanother error\n")


def test_a_last_block_prints_its_result(desk, shell):
    desk.file(
        "count_users.yml",
        """
        ---
        name: count_users
        description: Count number of system users
        modules: [lb.blocks.foo]
        ---
        - block: readfile
          name: my_readfile
          args:
            filename: foo.log
        - block: count
          name: my_count
          inputs:
            data: my_readfile.result
        """,
    )
    assert shell("flow", "run", "count_users.yml").stdout == "3\n"


def test_a_long_result_that_nothing_takes_is_cut_short(desk):
    desk.file("foo.log", "".join(f"{n}\n" for n in range(50)))
    *shown, last = desk.run(desk.topology(READ))
    assert shown == [*map(str, range(20))] and last.startswith("...")


@pytest.mark.parametrize("text", [COUNT_PB + FOO_ERRORS, FOO_ERRORS + COUNT_PB + "---\n"])
def test_a_sub_topology_in_the_same_file(desk, text):
    assert desk.run(desk.file("job.yml", text)) == ["2"]
    assert [each.name for each in desk.report.blocks] == ["readfile", "count_pb/filter", "count_pb/count", "print"]


def test_sub_topologies_beside_the_file_nest_and_repeat(desk):
    Path("flows").mkdir()
    desk.file("flows/count_pb.yml", COUNT_PB)
    desk.file(
        "flows/doubled.yaml",
        """
        name: doubled
        ---
        - {block: concatenate, name: twice, inputs: {data1: $inputs.data, data2: $inputs.data}}
        - {topology: count_pb, name: inner, bind_in: {data: twice}, bind_out: {n: count}}
        """,
    )
    uses = """\
- {topology: doubled, name: two, bind_in: {data: r}, bind_out: {n: inner.n}}
- {topology: count_pb, name: one, bind_in: {data: r}, bind_out: {n: count.result}}
"""
    assert desk.run(desk.file("flows/job.yml", f"name: job\n---\n{READ}{uses}")) == [
        "two/inner/count: 4",
        "one/count: 2",
    ]


def test_mistakes_in_sub_topologies_are_placed_in_their_own_files(desk):
    desk.file("count_pb.yml", COUNT_PB.replace("contains", "contain"))
    text = FOO_ERRORS.replace("data: readfile", "date: readfile").replace("count.result", "count.total")
    assert desk.problems(desk.file("job.yml", text)) == [
        'job.yml:8: count_pb needs "data" under bind_in.',
        'job.yml:11: count_pb has no input "date". Did you mean "data"?',
        'job.yml:13: count_pb/count has no output "total". Known: result.',
        'count_pb.yml:7: filter has no argument "contain". Did you mean "contains"?',
    ]


def test_recursion_is_refused(desk):
    desk.file("other.yml", "name: other\n---\n- {topology: job, name: back}\n")
    assert desk.problems(desk.topology("- {topology: other, name: down}")) == [
        "other.yml:3: A topology cannot be used inside itself: job -> other -> job."
    ]


def test_a_binding_that_leads_only_to_itself_is_refused(desk):
    use = "- {topology: count_pb, name: p, bind_in: {data: p.same}, bind_out: {same: $inputs.data}}\n"
    assert "leads back to itself" in desk.problems(desk.file("job.yml", f"{COUNT_PB}---\nname: job\n---\n{use}"))[0]


def test_expansion_is_bounded(desk):
    levels = [
        f"name: t{n}\n---\n" + "".join(f"- {{topology: t{n + 1}, name: {c}}}\n" for c in "abc") for n in range(18)
    ]
    [problem] = desk.problems(desk.file("job.yml", "---\n".join([*levels, f"name: t18\n---\n{READ}"])))
    assert "over 1,000 blocks" in problem


def test_blocks_may_be_written_in_any_order(desk):
    assert desk.run(desk.topology("- {block: count, name: c, inputs: {data: r}}\n" + READ)) == ["3"]


def test_a_parameter_is_data(desk):
    desk.file("foo.log", 'x\na: [${b}] "#\n$' + "{word}\n")
    file = desk.topology(READ + "- {block: filter, name: f, args: {contains: '${word}'}, inputs: {data: r}}")
    assert desk.run(file, {"word": ': [${b}] "#'}) == ['a: [${b}] "#']
    assert 'The parameter "word" has no value' in desk.problems(file)[0]
    assert desk.problems(file, {"word": "x", "wrd": "y"}) == [
        'job.yml:1: job has no parameter "wrd". Did you mean "word"?'
    ]
    assert desk.run(desk.file(file, Path(file).read_text().replace("${", "$${"))) == ["${word}"]


def test_a_parameter_is_never_null(desk):
    desk.file("foo.log", "null\nother\n")
    file = desk.topology(READ + "- block: filter\n  name: f\n  inputs: {data: r}\n  args:\n    contains: ${word}")
    assert desk.run(file, {"word": "null"}) == ["null"]


def test_hooks_see_the_graph_and_each_block(desk, capsys):
    module = """
    from activedata.flows import after_block_execution, after_graph_execution
    from activedata.flows import before_block_execution, before_graph_execution

    @before_graph_execution
    def begin(flow):
        print("graph", len(flow.blocks))

    @before_block_execution
    def before(block):
        print("before", block.fields["name"], block.fields["args"])

    @after_block_execution
    def after(block, results):
        print("after", block.fields["name"], results.result)
        if block.fields["block"] == "readfile":
            results["result"].clear()

    @after_graph_execution
    def end(results):
        print("end", results["c"])
    """
    blocks = READ + "- {block: count, name: c, inputs: {data: r}}"
    assert desk.run(desk.topology(blocks, module)) == ["3"]
    assert capsys.readouterr().out.splitlines() == [
        "graph 2",
        "before r {'filename': 'foo.log'}",
        "after r ['an error', 'all well', 'another error']",
        "before c {}",
        "after c 3",
        "end ReturnEntry(result=3)",
    ]
    assert flows.load(desk.topology(blocks)).hooks.after_block == []


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        ("wordcount", ["('the', 13)", "('is', 3)", "('boats', 3)", "('and', 3)", "('turns', 2)"]),
        ("log_levels", ["errors/total: 3", "warnings/total: 2"]),
        ("failing_services", ["billing: 2", "gateway: 1"]),
    ],
)
def test_the_examples(desk, example, printed):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    assert desk.run(f"{example}.yml") == printed


def test_a_word_count_is_explained_by_its_lines(desk, shell):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    found = shell.one("flow", "explain", "wordcount.yml", "counts", "tide")
    assert [each["line"] for each in found["records"]] == [1, 7]


def test_a_file_saved_on_windows(desk):
    Path("job.yml").write_bytes((COUNT_PB + FOO_ERRORS).replace("\n", "\r\n").encode("utf-8-sig"))
    assert desk.run("job.yml") == ["2"]


def test_a_sub_topology_with_no_bind_out_prints_its_last_blocks(desk):
    desk.file("in.txt", "a\nb\n")
    desk.file("size.yml", "name: size\n---\n- {block: count, name: n, inputs: {data: $inputs.data}}")
    blocks = "- {block: cat, name: c, args: {filename: in.txt}}\n- {topology: size, name: s, bind_in: {data: c}}"
    assert desk.run(desk.topology(blocks)) == ["2"]
