import gzip
import json
import shutil
from pathlib import Path

import pytest

from activedata import InvalidInput, flows
from tests.benchmarks.illustrating import means, write_data, write_programs

EXAMPLES = Path(__file__).parents[2] / "examples/flows"
CSV = "USING CSVExcelStorage(',', 'YES_MULTILINE', 'UNIX', 'SKIP_INPUT_HEADER')"
BLOCKS = """\
from pathlib import Path
from activedata.flows import block, before_graph_execution

@before_graph_execution
def hook(flow):
    Path("hooked").touch()

@block(pure=True)
def numbers():
    def inner() -> list[int]:
        print("noise")
        return list(range(100_000))
    return inner

@block
def mail():
    def inner(data: list[int]) -> list[int]:
        Path("mailed").touch()
        return data
    return inner

def is_large(number):
    return number > 99_990
"""
KEEP = """
from activedata.flows import Rows
@block(writes=["path"])
def keep(path: str):
    def inner(data: Rows[int]) -> Rows[int]:
        return data.map(lambda number: Path(path).write_text(str(number)))
    return inner
"""
TOPOLOGY = """\
name: mailing
modules: [own.py]
---
- {block: numbers, name: all}
- {block: filter, name: large, args: {func: is_large}, inputs: {data: all.result}}
- {block: count, name: total, inputs: {data: large.result}}
- {block: write_lines, name: save, args: {filename: out.txt}, inputs: {data: large.result}}
- {block: mail, name: sent, inputs: {data: large.result}}
- {block: head, name: few, inputs: {data: sent.result}}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def script(text, **files):
    for name, content in {"job.pig": text, **{key.replace("_", "."): each for key, each in files.items()}}.items():
        Path(name).write_text(content)
    return flows.load("job.pig")


def test_examples_of_ten_programs_are_complete_concise_and_real(folder):
    write_data(folder, 20_000)
    found = [flows.illustrate(flows.load(each)) for each in write_programs(folder)]
    realism, conciseness, completeness, *_, of_plain_sample, _ = means(found)
    assert len(found) == 10 and completeness >= 0.95 and conciseness >= 0.8 and realism >= 0.8
    assert of_plain_sample < 0.5


def test_the_tables_are_what_a_run_makes_of_the_example(ad, folder):
    write_data(folder, 2_000)
    text = next(each for each in write_programs(folder) if each.stem == "absent_topic").read_text()
    found = flows.illustrate(script(text + "DUMP both;"))
    for name in "visits", "pages":
        Path(f"{name}.tsv").write_text("".join("\t".join(row.cells) + "\n" for row in found[name].rows))
    flows.run(ad, flows.load("job.pig"), show=(printed := []).append)
    assert printed == [f"({','.join(row.cells)})" for row in found["both"].rows] != []


@pytest.mark.parametrize("name", ["good_pages.pig", "happy_endings.pig", "failing_services.yml"])
def test_the_examples_show_every_case_with_real_records(folder, name):
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
    found = flows.illustrate(flows.load(name))
    assert (found.measures.completeness, found.measures.realism, found.remarks) == (1, 1, [])


def test_nothing_is_written_and_a_block_that_is_not_pure_is_named_and_not_run(shell, folder):
    Path("own.py").write_text(BLOCKS)
    Path("job.yml").write_text(TOPOLOGY)
    found = shell.one("flow", "illustrate", "job.yml")
    assert [table["name"] for table in found["tables"]] == ["all", "large", "total"]
    assert found["tables"][2]["rows"] == [{"cells": ["2"], "synthetic": False}]
    assert found["left_out"] == {"sent": "it is not declared pure, so it is not run", "few": "it needs sent"}
    assert [found[name] for name in ("realism", "conciseness", "completeness")] == [1, 1, 1]
    assert found["sampling"]["completeness"] < 1
    assert found["sampling"]["strict_conciseness"] < found["strict_conciseness"] == pytest.approx((1 / 3 + 1 + 1) / 3)
    assert sorted(each.name for each in folder.iterdir()) == ["job.yml", "own.py"]


def test_a_block_that_writes_is_not_run_even_on_rows():
    Path("own.py").write_text(BLOCKS + KEEP)
    Path("job.yml").write_text(TOPOLOGY + "- {block: keep, name: k, args: {path: kept}, inputs: {data: large.result}}")
    Path("kept").write_text("precious")
    assert flows.illustrate(flows.load("job.yml")).left_out["k"].endswith("so it is not run")
    assert Path("kept").read_text() == "precious"


def test_what_an_earlier_run_stored_is_not_shown_as_what_this_one_would_load():
    flow = script("a = LOAD 'a.txt';\nSTORE a INTO 'out';\nb = LOAD 'out';", a_txt="new\n", out="stale\n")
    assert "has yet to write" in flows.illustrate(flow).left_out["b"]


def test_an_outer_join_of_made_up_records_shows_one_with_a_partner_and_one_without():
    text = """f = LOAD 'f.txt' AS (day:int, src:chararray, dst:chararray);
        r = LOAD 'r.txt' AS (src:chararray, dst:chararray);
        x = FILTER f BY day == 25 AND dst == 'HNL'; j = JOIN x BY (src, dst) LEFT OUTER, r BY (src, dst);
        g = GROUP j BY day;"""
    found = flows.illustrate(script(text, f_txt="1\tLGA\tDFW\n2\tEWR\tORD\n", r_txt="ASF\tKZN\n"))
    assert found["j"].cases == {"two records match": True, "a left record has no match": True}


def test_a_udf_that_is_in_the_way_is_named():
    udfs = "import zlib\ndef checksum(text):\n    return zlib.crc32(text.encode())\n"
    text = """REGISTER 'own.py' USING jython AS own;
        words = LOAD 'words.txt' AS (word:chararray);
        lucky = FILTER words BY (long) own.checksum(word) == 123456789;"""
    [unreached] = flows.illustrate(script(text, own_py=udfs, words_txt="a\nb\n")).unreached
    assert (unreached.table, unreached.functions) == ("lucky", ("checksum at own.py:2",))


@pytest.mark.parametrize("note", ["plain", '"two\nlines"'])
def test_a_header_and_quoted_lines_are_read_as_in_a_run(note):
    rows = "".join(f"{n},{note}\n" for n in range(3_000))
    text = """a = LOAD 'a.csv' USING CSVExcelStorage(',', 'YES_MULTILINE', 'UNIX', 'SKIP_INPUT_HEADER')
        AS (n:int, note:chararray); b = FILTER a BY n * n == 2500 * 2500;"""
    found = flows.illustrate(script(text, a_csv="n,note\n" + rows))
    assert (found["b"].records, found.measures[:3]) == ([(2_500, note.strip('"'))], (1, 1, 1))


@pytest.mark.parametrize(("name", "pack"), [("a.csv", bytes), ("a.CSV.GZ", gzip.compress)])
def test_neither_a_header_nor_its_title_is_a_record_or_the_seed_of_one(name, pack):
    flow = script(f"a = LOAD '{name}' {CSV} AS (n:int, city:chararray); b = FILTER a BY n > 0;")
    top = b"A long title" * 200 + b"\n\nn,city\n"
    Path(name).write_bytes(pack(top))
    assert [table.rows for table in flows.illustrate(flow).tables] == [(), ()]
    Path(name).write_bytes(pack(top + b"0,Oslo\n1,Rome\n"))
    found = flows.illustrate(flow)
    assert (found["a"].records, found.remarks) == ([(0, "Oslo"), (1, "Rome")], [])


def test_a_later_file_with_no_header_keeps_its_first_record():
    flow = script(f"a = LOAD 'x*' {CSV} AS (n:int, s); b = FILTER a BY n > 1;", xaa="n,s\n1,a\n", xab="7,b\n")
    assert flows.illustrate(flow)["b"].records == [(7, "b")]


@pytest.mark.parametrize(
    ("using", "rest", "told"),
    [
        ("", "", ["3 of 3 records in the sample did not fit a at job.pig:1", "Is the delimiter ';'?"]),
        ("USING PigStorage(';')", "", ["2 of 3 records", '"5,25" is not a double']),
        ("USING PigStorage(';')", "b = FOREACH a GENERATE (int) s;", ["did not fit b", '"bob" is not an int']),
        ("USING PigStorage(';')", "g = GROUP a BY s; STORE g INTO 'g' USING PigStorage(',');", ["by store g at job"]),
        (
            "USING PigStorage(';')",
            "b = FILTER a BY n > 9; g = GROUP b ALL; STORE g INTO 'g' USING PigStorage(',');",
            ["in the example cannot be written", "holds the delimiter"],
        ),
    ],
)
def test_what_a_run_would_report_is_a_warning(using, rest, told):
    text = f"a = LOAD 'a.csv' {using} AS (n:int, s:chararray, x:double); {rest}"
    warning = flows.illustrate(script(text, a_csv="1;ann;30,5\n2;bob;5,25\n3;ann;12\n")).warnings[-1]
    assert [each for each in told if each not in warning] == [], warning


def test_a_made_up_value_is_near_a_constant_of_the_script():
    text = """o = LOAD 'o.txt' AS (id:int, who:chararray, day:chararray, amount:double);
        c = LOAD 'c.txt' AS (who:chararray); b = FILTER o BY amount > 500 AND day MATCHES '2024-12.*';
        j = JOIN b BY who LEFT, c BY who; STORE j INTO 'j';"""
    orders = "".join(f"{n}\t{'abc'[n % 3]}\t2024-03-11\t{n}.71\n" for n in range(30))
    found = flows.illustrate(script(text, o_txt=orders, c_txt="a\nb\n"))
    assert ({record[3] for record in found["b"].records}, found.remarks) == ({501}, [])


def test_a_workbook_is_named_as_one():
    Path("a.xlsx").write_bytes(b"PK\x03\x04\x14\x00\xe9")
    with pytest.raises(InvalidInput, match="Save the sheet as CSV"):
        flows.illustrate(script("a = LOAD 'a.xlsx';"))


def test_it_stops_after_a_block_and_names_an_input_that_is_missing():
    text = "a = LOAD 'a.txt';\nSTORE a INTO 'out';\nb = LOAD 'out';\nc = LOAD 'c.txt';"
    flow = script(text, a_txt="x\n")
    assert [table.name for table in flows.illustrate(flow, "a").tables] == ["a"]
    for block, message in ("b", "has yet to write"), ("c", r"job\.pig:4: There is no file"), ("d", "no block"):
        with pytest.raises(InvalidInput, match=message):
            flows.illustrate(flow, block)


def test_the_command_prints_tables_or_writes_a_page(shell):
    script("a = LOAD 'a.txt' AS (word:chararray); b = FILTER a BY word == 'y';", a_txt="<b>x\n")
    printed = shell("flow", "illustrate", "job.pig").stdout
    assert "    <b>x\n  * y\n" in printed and "realism 0.50" in printed
    assert json.loads(shell("flow", "illustrate", "job.pig", "--json", "--html", "a.html").stdout)["completeness"] == 1
    assert "&lt;b&gt;x" in Path("a.html").read_text()
    shell("flow", "illustrate", "job.pig", "--html", "a.html")
    Path("index.html").write_text("<!doctype html><title>Mine</title>")
    for name in "a.txt", "index.html":
        assert "is no page" in shell.error("flow", "illustrate", "job.pig", "--html", name, status=2)
