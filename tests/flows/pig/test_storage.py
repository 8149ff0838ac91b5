from pathlib import Path

import pytest

from activedata import Refused, flows
from activedata.dataflow.texts import Part
from activedata.flows.pig.delimited import Format

SCHEMA = "AS (name:chararray, age:int, score:double); DUMP A;"
CSV = "USING CSVExcelStorage(',', 'YES_MULTILINE', 'NOCHANGE', 'SKIP_INPUT_HEADER')"


def test_whatever_does_not_fit_is_reported_with_its_line(pig):
    lines = {
        "name\tage\tscore": ("(name,,)", "looks like a header"),
        "ann\t -3 \t1e2": ("(ann,-3,100.0)", None),
        "\t\t": ("(,,)", "has only delimiters"),
        "\t1\t": ("(,1,)", None),
        "bob\tten\t1,5": ("(bob,,)", 'age: "ten" is not an int, so it is null; score: "1,5" is not a double'),
        "cy\t2.5\t1": ("(cy,2,1.0)", 'age: "2.5" is cut to the int 2'),
        "di\t2147483648\tNaN": ("(di,,)", '"NaN" is not a double'),
        "ed\t1_0\t1_0": ("(ed,,)", 'score: "1_0"'),
        "eve\t12F\t3.5d": ("(eve,12,3.5)", '"12F" is cut to the int 12; score: "3.5d" is cut to the double 3.5'),
        "eli\t1L\t1L": ("(eli,,)", '"1L" is not an int'),
        "emi\t١٢\t١٢": ("(emi,,)", 'score: "١٢" is not a double'),
        "eno\t2147483647\t1": ("(eno,2147483647,1.0)", None),
        "eva\t-2147483649\t1": ("(eva,,1.0)", "is not an int"),
        "flo\t1": ("(flo,1,)", "has 2 of 3 fields"),
        "gus\t1\t2\textra": ("(gus,1,2.0)", '"extra" is left out'),
        "hal\t1.0\t2\t": ("(hal,1,2.0)", None),
        "ida;1;2": ("(ida;1;2,,)", "Is the delimiter ';'?"),
        "": ("(,,)", "blank"),
        f'"{"j" * 200_000}\t1\t2': (f'("{"j" * 200_000},1,2.0)', None),
    }
    assert pig(f"A = LOAD 'a' {SCHEMA}", a="\r\n".join(lines)) == [row for row, _ in lines.values()]
    expected = {number: flaw for number, (_, flaw) in enumerate(lines.values(), 1) if flaw}
    assert [line for line, _ in pig.misfits] == list(expected)
    assert [shown for line, shown in pig.misfits if expected[line] not in shown] == []


def test_quoted_fields_may_span_lines_and_a_stray_quote_takes_no_other_record(pig):
    text = '\ufeffName,Age,Score\n"Lee, ""Al""",1,2\n"two\nlines",2,3\nbad,x,1\n"open,3,4\nlast,"4",5\n'
    printed = pig(f"A = LOAD 'a' {CSV} {SCHEMA}", a=text)
    assert printed == ['(Lee, "Al",1,2.0)', "(two\nlines,2,3.0)", "(bad,,1.0)", "(open,3,4,,)", "(last,4,5.0)"]
    assert [line for line, _ in pig.misfits] == [5, 6]


def test_a_float_is_rounded_as_it_is_loaded(pig):
    printed = pig("A = LOAD 'a' AS (x:float); DUMP A;", a="9999999\n16777217\n3.14159265\n1e-50\n1e39\n")
    assert printed == ["(9999999.0)", "(1.6777216E7)", "(3.1415927)", "(0.0)", "()"]
    assert pig.misfits == [(5, 'x: "1e39" is not a float, so it is null')]


@pytest.mark.parametrize(("loader", "last"), [("CSVExcelStorage", "0"), ("CSVLoader", "")])
def test_an_empty_field_of_csv_is_empty_text(pig, loader, last):
    script = f"""A = LOAD 'a' USING {loader}() AS (s:chararray, n:int, t); N = LOAD 'a' USING {loader}();
        B = FOREACH A GENERATE SIZE(s), n, SIZE(t); M = FOREACH N GENERATE SIZE($0), $1 + 1, SIZE($2); DUMP B; DUMP M;
        C = FOREACH A GENERATE n; STORE C INTO 'out' USING CSVExcelStorage();"""
    assert pig(script, a=',,\n"",,""\n') == [f"(0,,{last})", "(0,,0)"] * 2
    assert Path("out/part-00000").read_text() == "\n\n" and {line for line, _ in pig.misfits} == {1}


def test_quotes_that_never_close_take_linear_time():
    lines = ['a","b'] * 100_000
    assert list(Format(",", True).records(True, iter(lines), Part("a"))) == lines


def test_a_record_may_begin_where_a_stray_quote_fails(pig):
    assert pig("A = LOAD 'a' USING CSVLoader(); DUMP A;", a='"open\nx\n"two\nlines"\n') == [
        "(open)",
        "(x)",
        "(two\nlines)",
    ]


def test_brackets_that_close_too_soon_do_not_fit(pig):
    assert pig("A = LOAD 'a' AS (t:(s), b:{(s)}); DUMP A;", a="(a)(b)\t{(a)(b)}\n") == ["(,)"] and pig.misfits


def test_patterns_are_those_of_hadoop(pig):
    assert pig("A = LOAD 'a{1,2}x*,b'; DUMP A;", a1x="1", a2xy="2", a3x="3", b="4") == ["(1)", "(2)", "(4)"]
    assert pig("A = LOAD 'a[^12]x'; DUMP A;") == ["(3)"]


def test_several_paths_and_whole_lines(pig):
    assert pig("A = LOAD 'a,b*' USING TextLoader() AS line; DUMP A;", a="x\ty\n", b1="z\n") == ["(x\ty)", "(z)"]


def test_what_is_stored_loads_again_and_is_not_overwritten(pig):
    text, schema = "é\t1.0E-9\ttrue\t(1,(a,))\t{(1,x),(2,y)}\t[k#1]\n\t\t\t\t{}\t[]\n", "(s, d:double, f:boolean"
    schema += ", t:tuple(a:int, b:(c, d)), b:bag{t:tuple(n:int, s)}, m:map[int])"
    script = f"A = LOAD 'a' AS {schema}; STORE A INTO 'out'; B = LOAD 'out' AS {schema}; DUMP A; DUMP B;"
    printed = pig(script, a=text)
    assert printed[:2] == printed[2:] and Path("out/part-00000").read_text() == text and not pig.misfits
    with pytest.raises(Refused, match="exists"):
        pig(script)


@pytest.mark.parametrize(("value", "cause"), [("a,b", "the delimiter"), ("a\\nb", "a line break")])
def test_store_writes_no_value_that_would_be_read_as_two(pig, value, cause):
    script = f"A = LOAD 'a' AS (n); B = FOREACH A GENERATE n, '{value}' AS text; STORE B INTO 'out' USING "
    with pytest.raises(flows.FlowFailed, match=f"holds {cause}"):
        pig(script + "PigStorage(',');", a="1\n")
    assert not Path("out").exists()
    pig(
        script
        + "org.apache.pig.piggybank.storage.CSVExcelStorage(',', 'YES_MULTILINE', 'UNIX', 'WRITE_OUTPUT_HEADER');"
    )
    assert Path("out/part-00000").read_text() == f'n,text\n1,"{value}"\n'.replace("\\n", "\n")
