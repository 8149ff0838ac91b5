import builtins
import sys

import pytest

from activedata import flows

LOAD = "A = LOAD 'a' AS (x:int, s:chararray);\n"
MISTAKES = {
    "B = CROSS A, A": "CROSS is not supported",
    "B = rank A": "RANK is not supported",
    "B = STREAM A THROUGH sort": "STREAM is not supported",
    "B = SAMPLE A 0.1": "SAMPLE is not supported",
    "B = CUBE A BY CUBE(x)": "CUBE is not supported",
    "B = GROUP A BY x PARTITION BY my.Own": "PARTITION BY is not supported",
    "DEFINE twice(R) RETURNS S { S = UNION R, R; }": "A macro",
    "ILLUSTRATE A": "activedata flow illustrate",
    "B = FOREACH A GENERATE upper(s)": 'Did you mean "UPPER"',
    "B = FOREACH A GENERATE TOMAP('k', x)": '"TOMAP" is not built in here',
    "REGISTER my.jar": "Java are not supported",
    "REGISTER 'none.py' USING jython": "There is no file",
    "SET pig.exec.mapPartAgg true": "SET pig.exec.mapPartAgg is not supported",
    "B = LOAD 'a' USING JsonLoader()": '"JsonLoader" is not supported',
    "B = LOAD 'a' USING PigStorage(',', '-tagFile')": '"-tagFile" of PigStorage is not supported',
    "B = LOAD 'a' USING PigStorage('::')": "cannot be a delimiter",
    "B = LOAD 'a' AS (t:datetime)": "datetime is not supported",
    "B = LOAD 'a' AS (t:string)": "chararray",
    "B = LOAD 'a' AS (t, t)": 'Two fields are called "t"',
    'B = LOAD "a"': "single quotes",
    "B = LOAD 'a": "not closed",
    "B = LOAD '$input'": "$input has no value",
    "B = FILTR A BY x > 1": 'Did you mean "FILTER"',
    "FILTER A BY x > 1": "Give the result a name",
    "B = FILTER a BY x > 1": 'no relation "a" here. Did you mean "A"',
    "B = FILTER A BY X > 1": 'no field "X". Did you mean "x"',
    "B = FILTER A BY x = 1": "compared with ==",
    "B = FILTER A BY x <> 1": "compared with ==",
    "B = FILTER A BY x >": "ends too soon",
    "B = FILTER A BY x": "must be a boolean",
    "B = FILTER A BY s > 1": "do not go together",
    "B = FILTER A BY s MATCHES '('": "no regular expression",
    "B = FILTER A BY s MATCHES '[a[b]]'": "read [a[b] in different ways",
    "B = FILTER A BY s MATCHES '[a-z&&b]'": "in different ways",
    r"B = FILTER A BY s MATCHES '\\v'": "in different ways",
    r"B = FILTER A BY s MATCHES '\\0142'": "in different ways",
    "B = FILTER @ BY x > 1": "@ for the last relation is not supported",
    "=> DISTINCT A": "=> is not supported",
    "B = STORE A INTO 'b'": "A name for a STORE is not supported",
    "B = FOREACH A GENERATE ['k', x]": "[key, value] is not supported",
    "B = FOREACH A GENERATE 1.5BD": "bigdecimal is not supported",
    "B = FOREACH A GENERATE 1e39f": "too large for a float",
    "B = FOREACH A GENERATE x * (2)": "this is a tuple",
    "B = FILTER (DISTINCT A) BY x > A.x": "scalar is not supported",
    "B = FILTER A BY A.x > 1": "Write x, not A.x.",
    "B = GROUP A BY A.$0": "Write $0, not A.$0.",
    "B = FOREACH A GENERATE A.y": 'no field "y"',
    "B = FOREACH A GENERATE COUNT(A)": "GROUP it first",
    "G = GROUP A ALL; B = FOREACH G GENERATE SUM(G.x)": "Write A.x.",
    "G = GROUP A ALL; B = FOREACH G GENERATE COUNT(G)": "Write A for the bag.",
    "B = FOREACH A GENERATE $2": "the last is $1",
    "B = FOREACH A GENERATE x asc": '"asc" cannot stand here',
    "B = FOREACH A GENERATE s + s": "CONCAT",
    "B = FOREACH A GENERATE SUM(x)": "GROUP the relation first",
    "B = FOREACH (GROUP A ALL) GENERATE SUM(x)": "Write A.x",
    "B = FOREACH (GROUP A ALL) GENERATE COUNT(*)": "not *",
    "B = FOREACH (GROUP A ALL) GENERATE FLATTEN(A) AS (only)": "2, not 1",
    "B = JOIN A BY x, A BY x": "named twice",
    "C = A; B = FOREACH (JOIN A BY x, C BY x) GENERATE s": "may mean A::s ($1) or C::s ($3)",
    "STORE A INTO 'a\\u0000'": "null character",
    "B = LOAD '" + "{a,b}" * 40 + "'": "at most 1,000 paths",
    "B = LIMIT A -1": "whole number",
    "B = FILTER A BY " + "NOT " * 5_000 + "true": "nested more than 50 deep",
    "B = FOREACH A GENERATE " + "(" * 2_000 + "1" + ")" * 2_000: "nested more than 50 deep",
    "B = FOREACH A GENERATE " + "x, " * 5_001 + "x": "more than 10,000 parts",
}


def test_one_check_finds_each_mistake_with_its_line(pig):
    problems = pig.problems(LOAD + "".join(f"{each};\n" for each in MISTAKES))
    assert [line for line, _ in problems] == list(range(2, len(MISTAKES) + 2)), problems
    assert [told for (_, told), part in zip(problems, MISTAKES.values(), strict=True) if part not in told] == []


def test_a_mistake_has_its_own_line_and_causes_no_others(pig):
    script = LOAD + "/* two\nlines */ B = FOREACH A -- why\n  GENERATE x,\n  y;\nC = DISTINCT B;\nDUMP A\nDUMP C;"
    assert pig.problems(script) == [
        (5, 'There is no field "y". Known: s, x.'),
        (7, 'A semicolon is missing before "DUMP".'),
    ]


def test_the_deepest_nesting_that_is_allowed_runs(pig):
    expression = "x"
    for _ in range(44):
        expression = f"(true ? {expression} : 0)"
    assert pig(f"{LOAD} B = FOREACH A GENERATE {expression}; DUMP B;", a="1\ta\n") == ["(1)"]


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("A = GROUP A BY 1;" * 400, "more than 50 deep"),
        ("B = A; A = JOIN A BY $0, B BY $0;" * 40, "more than 10,000 fields"),
        ("A = FOREACH A { " + "x = (x, x);" * 40 + " GENERATE x; }", "more than 10,000 fields"),
    ],
    ids=["groups", "joins", "tuples"],
)
def test_a_schema_cannot_grow_without_bound(pig, script, told):
    [(_, message)] = pig.problems(f"{LOAD}{script} DESCRIBE A;")
    assert told in message


def test_an_undeclared_result_matches_the_text_of_a_file_with_no_schema(pig):
    script = """REGISTER 'own.py' USING jython; A = LOAD 'a'; B = FOREACH A GENERATE twice($0) AS n;
        J = JOIN A BY $1, B BY n; DUMP J; F = FILTER A BY $1 == twice($0) AND twice($1) > twice($0); DUMP F;"""
    assert pig(script, a="3\t6\n4\t9\n", own_py="def twice(x): return int(x) * 2") == ["(3,6,6)", "(3,6)"]


def test_curly_quotes_keywords_as_names_and_an_alias_given_twice(pig):
    script = "A = load ‘a’ as (order, desc, load);\nA = Foreach A generate desc, ';--', order parallel 2;\ndump A"
    assert pig(script, a="1\t2\t3\n") == ["(2,;--,1)"]
    assert [each.name for each in pig.report.blocks] == ["A@1", "A", "dump A"]


def test_parameters(pig):
    script = """%default least 1
        %DEFAULT name 'a'  -- $unset
        %declare file '${name}_1';
        A = LOAD '$file' AS (x:int); B = FILTER A BY x > ${least}; C = FOREACH B GENERATE $0, '\\$5 $name'; DUMP C;"""
    assert pig(script, a_1="1\n2\n3\n") == ["(2,$5 a)", "(3,$5 a)"]
    assert pig(script, {"least": 2}) == ["(3,$5 a)"]
    assert "no parameter" in pig.problems(script, {"leest": 2})[0][1]
    assert "$LEAST has no value" in pig.problems(script.replace("{least}", "LEAST"))[0][1]
    assert "would be ignored" in pig.problems(script, {"file": "b"})[0][1]
    assert "backticks" in pig.problems("%declare day `date`\n")[0][1]


def test_a_parameter_stays_text_and_ends_no_statement(pig):
    value = "it's \\t $x\n'); DUMP A; -- \\"
    assert pig(f"{LOAD} B = FOREACH A GENERATE '$v'; DUMP B;", {"v": value}, a="1\ta\n") == [f"({value})"]
    assert '";" cannot stand here' in pig.problems(f"{LOAD} B = LIMIT A $v;", {"v": "1; DUMP A"})[0][1]


FUNCTIONS = """
@outputSchema("n:int")
def half(x):
    return None if x is None else x / 2

from pig_util import outputSchema as declared

@declared("parts:bag{t:tuple(part:chararray)}")
def parts(s):
    yield from s.split("-")

def drain(bag):
    return [bag.pop() for _ in list(bag)]
"""


def test_functions_as_pig_has_them(pig):
    script = f"""REGISTER 'own.py' USING jython AS own; REGISTER own.py USING streaming_python; DEFINE Half own.half;
        {LOAD} B = FOREACH A GENERATE Half(x), FLATTEN(parts(s)); DESCRIBE B; DUMP B;
        C = FOREACH (GROUP A ALL) GENERATE FLATTEN(drain(A.x)) AS (x:int), SIZE(drain(A)), COUNT(A); DUMP C;"""
    assert pig(script, a="4\ta-b\n3\tc\n", own_py=FUNCTIONS) == [
        "B: {n: int,parts::part: chararray}", "(2,a)", "(2,b)", "(1,c)", "(3,2,2)", "(4,2,2)"
    ]  # fmt: skip
    assert pig.misfits == [(2, "the result of own.half: 1.5 is cut to the int 1")]
    assert not hasattr(builtins, "outputSchema") and "pig_util" not in sys.modules


def test_a_function_is_checked_and_its_crash_has_its_record(pig):
    script = f"REGISTER 'own.py' USING jython;\n{LOAD}B = FOREACH A GENERATE "
    assert "cannot take 2 arguments" in pig.problems(script + "half(*);", own_py=FUNCTIONS)[0][1]
    with pytest.raises(flows.FlowFailed, match="AttributeError") as caught:
        pig(script + "parts(s); DUMP B;", a="1\ta\n2\t\n")
    assert (caught.value.block, caught.value.culprit.line) == ("B", 2)


def test_the_cache_follows_parameters_and_functions(pig):
    script = f"REGISTER 'own.py' USING jython; {LOAD} B = FOREACH A GENERATE f(x) + $n; DUMP B;"

    def run(n, factor, **files):
        printed = pig(script, {"n": n}, cache=True, own_py=f"def f(x): return x * {factor}", **files)
        return *printed, pig.report.blocks[1].place

    assert [run(1, 2, a="5\ta\n"), run(1, 2), run(2, 2), run(2, 3)] == [
        ("(11)", "Finished"), ("(11)", "Reused"), ("(12)", "Finished"), ("(17)", "Finished")
    ]  # fmt: skip
