"""`flow explain`, where records crash and where the flow reads what it writes."""

from pathlib import Path

import pytest

LOAD = "REGISTER 'own.py' USING jython AS own;\nA = LOAD 'in.tsv' AS (who:chararray, n:int);\n"
SUMS = "G = GROUP A BY who;\nT = FOREACH G GENERATE group, own.inverse(SUM(A.n));\nDUMP T;"


@pytest.fixture
def explain(shell):
    Path("in.tsv").write_text("ann\t7\nbob\t2\nbob\t3\ncy\t5\n")
    Path("own.py").write_text("def inverse(n):\n    return 1 / (n - 5)\n")

    def explain(statements, text):
        Path("job.pig").write_text(LOAD + statements)
        found = shell.one("flow", "explain", "job.pig", "T", text)
        return (
            found["outputs"],
            [each["record"] for each in found["culprits"]],
            [each["line"] for each in found["records"]],
        )

    return explain


def test_a_group_that_crashes_is_named_by_its_key_and_explained(shell, explain):
    assert explain(SUMS, "bob") == ([], ["the group bob"], [2, 3])
    assert "The crash on the group bob comes from:" in shell("flow", "explain", "job.pig", "T", "bob").stdout
    assert shell.one("flow", "run", "job.pig", status=1)["culprit"]["record"] == "the group bob"


def test_a_result_is_explained_although_other_records_crash(shell, explain):
    each = "T = FOREACH A GENERATE who, own.inverse(n);\nDUMP T;"
    assert explain(each, "ann") == (["(ann,0.5)"], ["('cy', 5)"], [1])
    assert explain(each, "cy") == ([], ["('cy', 5)"], [4])
    assert 'No record of T contains "dan"' in shell.error("flow", "explain", "job.pig", "T", "dan", status=2)


def test_a_block_that_fails_as_a_whole_is_named(shell, explain):
    Path("job.yml").write_text(
        "name: job\nmodules: [own.py]\n---\n- {block: readfile, name: r, args: {filename: in.tsv}}\n"
        "- {block: sort, name: s, args: {key: mixed}, inputs: {data: r}}\n"
    )
    Path("own.py").write_text("def mixed(line):\n    return line if 'bob' in line else 0\n")
    assert "s at job.yml:5 failed: TypeError" in shell.error("flow", "explain", "job.yml", "s", "ann", status=1)


@pytest.mark.parametrize("path", ["mid", "m*"])
def test_what_an_earlier_run_stored_is_never_explained(shell, explain, path):
    Path("job.pig").write_text(f"{LOAD}STORE A INTO 'mid';\nT = LOAD '{path}';\nDUMP T;")
    shell("flow", "run", "job.pig")
    assert "Ask about A instead." in shell.error("flow", "explain", "job.pig", "T", "ann", status=2)
    assert shell.one("flow", "explain", "job.pig", "A", "ann")["outputs"] == ["(ann,7)"]
