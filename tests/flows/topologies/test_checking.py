"""What is found before anything runs."""

from pathlib import Path

import pytest

from activedata import flows

READ = "- {block: readfile, name: r, args: {filename: in.txt}}\n"


def test_all_mistakes_are_found_at_once(desk, shell):
    file = desk.topology(
        """
        - {block: readfile, name: r, args: {filname: in.txt}}
        - {block: cuont, name: a, inputs: {data: r.result}}
        - {block: count, name: n, inputs: {data: r.result}}
        - {block: grep, name: g, inputs: {data: n.result}}
        - {block: head, name: h, args: {n: ten}, inputs: {data: r.lines}}
        - {block: sort, name: x, inputs: {data: y.result}}
        - {block: sort, name: y, inputs: {data: x.result}}
        - {block: print, name: r, inputs: {data: nobody.result}}
        - {block: concatenate, name: c, inputs: {data1: a.result}, arg: {}}
        """
    )
    assert shell("flow", "check", file, status=1).stdout.splitlines() == [
        'job.yml:4: readfile has no argument "filname". Did you mean "filename"?',
        'job.yml:5: There is no block "cuont". Did you mean "count"?',
        'job.yml:7: g needs the argument "pattern".',
        "job.yml:7: data of g takes list[str], and n.result gives int.",
        'job.yml:8: r has no output "lines". Known: result.',
        'job.yml:8: n of h: It must be a whole number, not "ten".',
        "job.yml:10: These blocks feed each other: x -> y -> x.",
        'job.yml:11: The name "r" is taken, on line 4.',
        'job.yml:11: job has no block named "nobody". Known: a, c, g, h, n, r, x, y.',
        'job.yml:12: A block has no key "arg". Did you mean "args"?',
        'job.yml:12: c needs the input "data2".',
    ]


def test_types_pass_through_generic_blocks_and_functions(desk):
    blocks = """\
- {block: map_list, name: m, args: {func: size}, inputs: {data: r}}
- {block: group_by_count, name: g, inputs: {data: m}}
- {block: head, name: h, inputs: {data: g}}
- {block: grep, name: wrong, args: {pattern: x}, inputs: {data: h}}
- {block: map_list, name: u, args: {func: upper}, inputs: {data: m}}
- {block: spark_reduceByKey, name: k, args: {func: size}, inputs: {data: g}}
- {block: flatMap, name: f, args: {func: size}, inputs: {data: r}}
- {block: flatten_list, name: letters, inputs: {data: r}}
"""
    assert desk.problems(desk.topology(READ + blocks, "def size(line: str) -> int: return len(line)")) == [
        "job.yml:8: data of wrong takes list[str], and h.result gives list[tuple[int, int]].",
        'job.yml:9: func of u: "upper" takes str, and is given int.',
        'job.yml:10: func of k: "size" must take 2 arguments.',
        'job.yml:11: func of f: "size" must return Iterable[Any], and returns int.',
        "job.yml:12: data of letters takes list[list[Any] | tuple[Any, ...] | set[Any] | frozenset[Any]], "
        "and r.result gives list[str].",
    ]


@pytest.mark.parametrize(
    ("given", "wanted", "fits"),
    [
        ("List[int]", "Sequence[float]", True),
        ("List[float]", "List[int]", False),
        ("list", "List[int]", True),
        ("Iterator[str]", "Rows[str]", True),
        ("str", "Rows[str]", False),
        ("Optional[int]", "int", False),
        ("int", "int | None", True),
        ("Tuple[int, int]", "Tuple[int, ...]", True),
        ("Tuple[int, str]", "Iterable[int]", False),
        ("Tuple[int, int]", "Tuple[int, int, int]", False),
        ("Counter[str]", "Mapping[str, int]", True),
        ("Dict[str, List[int]]", "Dict[str, List[str]]", False),
        ("Literal['a']", "str", True),
        ("Any", "Dict[str, int]", True),
    ],
)
def test_which_types_fit(desk, given, wanted, fits):
    module = f"""
    @block
    def gives():
        def inner() -> ReturnType[{given}]: ...
        return inner

    @block
    def takes():
        def inner(data: {wanted}): return data
        return inner
    """
    file = desk.topology("- {block: gives, name: a}\n- {block: takes, name: b, inputs: {data: a}}", module)
    assert len(flows.load(file).blocks) == 2 if fits else "data of b takes" in desk.problems(file)[0]


@pytest.mark.parametrize(
    ("annotation", "written", "value"),
    [
        *((": str", text, text) for text in ("no", "010", "1e3", "1.10", "null", "2024-01-02", "12:30")),
        (": int", "010", 10),
        (": float", "1e3", 1000.0),
        (": bool", "no", False),
        (": str | None", "null", None),
        (": int | str", "'7'", "7"),
        (": float | int", "7", 7),
        (": List[str]", "[no, 010]", ["no", "010"]),
        (": Dict[int, Tuple[str, bool]]", "{1: [on, on]}", {1: ("on", True)}),
        (": Literal['on', 'off']", "off", "off"),
        ("='x'", "12", "12"),
        ("=0", "'12'", 12),
        (": [int]", "[1]", [1]),
        ("", "[no, 010, 12, 1.5, true, '12', null]", ["no", "010", 12, 1.5, True, "12", None]),
    ],
)
def test_the_annotation_decides_what_an_argument_means(desk, annotation, written, value):
    module = f"@block\ndef tell(x{annotation}):\n    raise ValueError(repr(x))"
    [problem] = desk.problems(desk.topology(f"- block: tell\n  name: t\n  args:\n    x: {written}", module))
    assert problem.endswith(f"refuses its arguments: {value!r}")


@pytest.mark.parametrize(
    ("kind", "argument", "told"),
    [
        ("map_list", "func: 'lambda x: x + 1'", "Define a function in a Python file"),
        ("map_list", "func: lambda x: x + 1", "Define a function in a Python file"),
        ("map_list", "func: __import__('os').mkdir('ran')", "is not a function's name"),
        ("map_list", "func: os.mkdir", "is not a function's name"),
        ("map_list", "func: mkdir", "not a plain function that own.py itself defines"),
        ("map_list", "func: eval", 'There is no function "eval"'),
        ("map_list", "func: !!python/object/apply:os.mkdir [ran]", "is not allowed"),
        ("filter", "contains: #java", "starts with a sign needs quotes"),
        ("filter", "contains: |", "starts with a sign needs quotes"),
        ("split", "sep: ~", "A bare ~ is unclear"),
        ("filter", "contains: [a]", "It must be text, not a list"),
        ("filter", "{}", 'Give either "contains" or "func"'),
        ("filter", "{contains: ${word}}", "a parameter needs quotes"),
        ("filter", "{contains: a, contains: b}", '"contains" is given twice'),
        ("filter", "contains: *.txt", "quotes"),
        ("grep", "pattern: (", "is no regular expression"),
        ("split", r"sep: \t", "in double quotes"),
        ("head", "n: -1", "It must be 0 or more"),
        ("cut", "fields: [1, 0]", "It must be 1 or more"),
        ("spark_pipe", "command: sort -r", "It must be a list"),
    ],
)
def test_wrong_arguments(desk, kind, argument, told):
    entry = f"- block: {kind}\n  name: b\n  inputs: {{data: r}}\n  args:\n    {argument}\n"
    assert told in "".join(desk.problems(desk.topology(READ + entry, "import os\nfrom os import mkdir")))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("", "job.yml:1: It is empty."),
        (READ, "job.yml:1: A topology is a header"),
        ("name: a\n---\nblock: cat\n", "job.yml:3: A topology is a header"),
        ("name: a\n---\n[]", "job.yml:1: a has no blocks."),
        ("name: a\n---\n- cat\n", "job.yml:3: An entry is a mapping"),
        ("name: a\n---\n- name: x\n", "job.yml:3: This entry says neither"),
        ("name: a\n---\n- block: cat\n\tname: x\n", "Indent with spaces"),
        ("name: a\n---\n- \x07\n", "job.yml:3: YAML does not allow a control character"),
        (f"name: a\n---\n{READ.replace('name: r', 'name: r.s')}", 'cannot have "." in it'),
        (f"name: a\n---\n{READ}---\nname: b\n---\n{READ}", "job.yml:1: Nothing uses a."),
        (f"name: a\nmodules: [subprocess]\n---\n{READ}", "job.yml:2: subprocess is one of Python's own modules."),
        ("name: a\nmodules: [gone.py]\n---\n- {block: its_own, name: x}", "job.yml:2: There is no file"),
        ("name: a\n---\n- {topology: ../a, name: x}", "job.yml:3: There is no topology"),
        ("name: a\n---\n- {block: count, name: x, inputs: {data: $inputs.data}}", "Only a sub-topology has"),
        ("[" * 40 + "]" * 40, "nested more than 32 deep"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)), "nested more than 32 deep"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "larger than 4 MiB"),
        ("a: &a [*a]", "No complete value above"),
    ],
    ids=lambda text: text[:30],
)
def test_a_malformed_file_has_one_clear_problem(desk, text, told):
    [problem] = desk.problems(desk.file("job.yml", text))
    assert told in problem


def test_anchors_and_merges(desk):
    flow = flows.load(desk.topology("- &first {block: cat, name: a, args: {filename: x}}\n- {<<: *first, name: b}"))
    assert [(each.name, each.site.line) for each in flow.blocks] == [("a", 4), ("b", 5)]


def test_mistakes_in_a_module(desk):
    module = """
    from activedata.flows import after_block_execution

    @after_block_execution
    def late(block): ...

    @block
    def flat(): return 3

    @block
    def mixed():
        def inner(data: Rows[str], other: list): ...
        return inner

    def plain(): ...
    """
    blocks = "".join(f"- {{block: {kind}, name: {kind}}}\n" for kind in ("flat", "mixed", "plain"))
    assert desk.problems(desk.topology(blocks, module)) == [
        "job.yml:2: The hook late of own.py must take (block, results).",
        "job.yml:4: flat: A block returns a function of its inputs, and this one returned 3.",
        "job.yml:5: mixed: A block that takes or gives Rows must take Rows for every input.",
        "job.yml:6: plain is a function, not a block. Mark it with @block, or give it to map_list.",
    ]


IDIOMS = """
def parse(line: str) -> Optional[int]: return int(line) if line.isdigit() else None
def known(number: Optional[int]) -> bool: return number is not None
def double(number: int) -> int: return 2 * number
def entries(line: str) -> ItemsView[str, int]: return {line: 1}.items()

@block
def different():
    def inner(data: list[str]) -> set[str]: return set(data)
    return inner

@block
def frozen():
    def inner(data: list[str]) -> tuple[str, ...]: return tuple(data)
    return inner
"""


@pytest.mark.parametrize(
    ("lines", "blocks", "printed"),
    [
        ("1x2", ["map_list func: parse", "filter func: known", "map_list func: double"], ["2", "4"]),
        ("1x2", ["map_list func: parse", "spark_filter func: known", "map_list func: double"], ["2", "4"]),
        (["a x", "a y"], ["map_list func: words", "spark_groupByKey"], ["('a', ['x', 'y'])"]),
        (["a x"], ["map_list func: words", "map_list func: max"], ["x"]),
        ("aa", ["flatMap func: entries", "spark_add"], ["('a', 2)"]),
        ("bab", ["different", "map_list func: upper"], ["A", "B"]),
        ("bab", ["frozen", "count"], ["3"]),
    ],
)
def test_common_idioms_are_sound(desk, lines, blocks, printed):
    assert desk.chain(lines, *blocks, module=IDIOMS) == printed


@pytest.mark.parametrize(
    ("blocks", "told"),
    [
        (["map_list func: parse", "map_list func: double"], r"takes int, and is given int \| None"),
        (["map_list func: parse", "filter func: known", "map_list func: upper"], "takes str, and is given int"),
        (["different", "map_list func: double"], "takes int, and is given str"),
        (["grep pattern: '[[:digit:]]+'"], r"have no \[:digit:\]"),
        (["write_lines filename: out.gz", None], "not compressed"),
    ],
)
def test_their_mistakes_are_not(desk, blocks, told):
    with pytest.raises(flows.InvalidFlow, match=told):
        desk.chain("1", *blocks, module=IDIOMS)


def test_a_parameter_without_braces_is_refused_and_can_be_written_as_text(desk):
    def topology(text):
        desk.file("in.txt", "ann\n$who\n$whole $$5\n")
        blocks = f"""
        - {{block: readfile, name: r, args: {{filename: in.txt}}}}
        - {{block: filter, name: f, args: {{contains: {text}}}, inputs: {{data: r}}}}
        """
        return desk.topology(blocks, header="params: {who: ann}\n")

    assert desk.problems(topology("$who")) == [
        "job.yml:6: contains of f: Write ${who} for the parameter, or $$who for the text $who."
    ]
    assert desk.run(topology("$$who")) == ["$who", "$whole $$5"]
    assert desk.run(topology("$whole $$5")) == ["$whole $$5"]


def test_a_backslash_belongs_in_single_quotes(desk):
    for pattern in r'"\d+"', r'"\bann\b"', r'"C:\Users"':
        [problem] = desk.problems(desk.topology(f"- {{block: grep, name: g, args: {{pattern: {pattern}}}}}"))[:1]
        assert "single quotes" in problem and "put it in quotes" not in problem
    assert desk.chain(["ann", "anna"], r"grep pattern: '\bann\b'") == ["ann"]
    assert desk.chain(["a\b", "a"], r'grep pattern: "\x08"') == ["a\b"]


@pytest.mark.parametrize("name", ["outdir/", "outdir/.", ".."])
def test_a_file_is_not_written_under_a_folders_name(desk, name):
    with pytest.raises(flows.InvalidFlow, match="the name of a file"):
        desk.chain(["a"], f"write_lines filename: '{name}'", None)
