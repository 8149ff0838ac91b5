import random
import shutil
import sqlite3
from pathlib import Path

import pytest

from activedata import flows
from activedata.dataflow import plan

ROOT = Path(__file__).parents[3]
PETS = "ann\tcat\t3\nann\tdog\t5\nbob\tcat\t\n\tfish\t1\n"
LOAD = "P = LOAD 'pets' AS (owner:chararray, kind:chararray, age:int); O = LOAD 'owners' AS (owner, town);"


@pytest.fixture
def on_pets(pig):
    return lambda script: pig(LOAD + script, pets=PETS, owners="ann\tOslo\ncy\tRome\n\tBern\n")


def test_the_examples(ad, tmp_path):
    shutil.copytree(ROOT / "examples/flows", tmp_path, dirs_exist_ok=True)
    flows.run(ad, flows.load("good_pages.pig"), show=(printed := []).append)
    assert printed == ["(Amy,0.525)", "(Ines,0.6875)"]
    flows.run(ad, flows.load("happy_endings.pig"))
    sessions = Path("happy_endings/part-00000").read_text().splitlines()
    assert [(each.split()[0], each.count("(")) for each in sessions] == [("Amy", 3), ("Ines", 2)]


def test_null_keys_group_together_only_within_a_relation(on_pets):
    assert on_pets("G = COGROUP P BY owner, O BY owner; DUMP G;") == [
        "(,{(,fish,1)},{})",
        "(,{},{(,Bern)})",
        "(ann,{(ann,cat,3),(ann,dog,5)},{(ann,Oslo)})",
        "(bob,{(bob,cat,)},{})",
        "(cy,{},{(cy,Rome)})",
    ]
    assert on_pets("G = COGROUP P BY owner INNER, O BY owner INNER; H = FOREACH G GENERATE group; DUMP H;") == ["(ann)"]


def test_names_after_joins_groups_and_flatten(on_pets):
    assert on_pets("""
        J = JOIN P BY owner, O BY owner; DESCRIBE J;
        G = GROUP J BY (town, P::owner); DESCRIBE G;
        F = FOREACH G GENERATE FLATTEN(group), FLATTEN(J.kind), COUNT(J) AS n; DESCRIBE F;
        F = FOREACH F GENERATE town, kind, n; DUMP F;
    """) == [
        "J: {P::owner: chararray,P::kind: chararray,P::age: int,O::owner: bytearray,O::town: bytearray}",
        "G: {group: (O::town: bytearray,P::owner: chararray),J: {(P::owner: chararray,P::kind: chararray,P::age: int,"
        "O::owner: bytearray,O::town: bytearray)}}",
        "F: {group::O::town: bytearray,group::P::owner: chararray,J::P::kind: chararray,n: long}",
        "(Oslo,cat,2)",
        "(Oslo,dog,2)",
    ]


def test_flatten_drops_an_empty_bag_and_keeps_a_null(pig):
    script = "A = LOAD 'a' AS (k, b:{(x, y)}, m:[]); B = FOREACH A GENERATE k, FLATTEN(b), FLATTEN(m); DUMP B;"
    assert pig(script, a="1\t{}\t[a#1]\n2\t\t\n3\t{(p,q),(r,s)}\t[a#1]\n") == ["(2,,,,)", "(3,p,q,a,1)", "(3,r,s,a,1)"]


def test_a_nested_block(on_pets):
    assert on_pets("""
        G = GROUP P ALL;
        R = FOREACH G {
            kinds = DISTINCT P.kind;  mean = AVG(P.age);
            old = FILTER P BY age >= mean;  sorted = ORDER old BY age DESC;  top = LIMIT sorted 1;
            loud = FOREACH old GENERATE UPPER(kind);
            GENERATE group, COUNT(kinds), FLATTEN(top.kind), loud;
        }
        DUMP R;
    """) == ["(all,3,dog,{(CAT),(DOG)})"]


def test_in_a_nested_block_a_null_is_an_empty_bag_and_distinct_sorts(pig):
    script = """A = LOAD 'a' AS (k, b:{(x:int)}); B = FOREACH A {
        f = FILTER b BY x > 1;  d = DISTINCT b;  l = LIMIT b 1;  o = ORDER b BY x;  e = FOREACH b GENERATE -x;  p = b.x;
        GENERATE k, COUNT(f), d, l, o, e, p, COUNT(b); } DUMP B;"""
    assert pig(script, a="a\t\nb\t{(2),(1)}\n") == [
        "(a,0,{},{},{},{},{},)",
        "(b,1,{(1),(2)},{(2)},{(1),(2)},{(-2),(-1)},{(2),(1)},2)",
    ]


def test_floats_meet_doubles_as_the_numbers_they_are(pig):
    script = """REGISTER 'own.py' USING jython; F = LOAD 'a' AS (x:float); D = LOAD 'a' AS (x:double);
        J = JOIN F BY x, D BY x; DUMP J; U = UNION F, D; DUMP U; G = GROUP F ALL;
        S = FOREACH G GENERATE SUM(F.x), MIN(F.x); DUMP S; S = FOREACH G GENERATE SUM(F.x), same(F); DUMP S;"""
    assert pig(script, a="0.1\n1.5\n", own_py="def same(x): return x") == [
        "(1.5,1.5)", "(0.10000000149011612)", "(1.5)", "(0.1)", "(1.5)",
        "(1.6000000014901161,0.1)", "(1.6000000014901161,{(0.10000000149011612),(1.5)})",
    ]  # fmt: skip


def test_a_total_too_large_for_a_long_stops_the_run(pig):
    with pytest.raises(flows.FlowFailed, match="too large for a long"):
        pig("A = LOAD 'a' AS (x:long); S = FOREACH (GROUP A ALL) GENERATE SUM(A.x); DUMP S;", a=f"{2**62}\n" * 2)


def test_a_choice_has_the_name_of_its_first_value_and_a_union_the_shorter_one(on_pets):
    assert on_pets("""
        C = FOREACH P GENERATE (age > 1 ? kind : 'young'), (age IS NULL ? 0 : age); DESCRIBE C;
        T = FOREACH (JOIN P BY owner, O BY owner) GENERATE town; U = UNION ONSCHEMA T, O; DESCRIBE U;
    """) == ["C: {kind: chararray,int}", "U: {town: bytearray,owner: bytearray}"]


def test_split_leaves_out_an_unknown_unless_told(on_pets):
    script = "SPLIT P INTO Old IF age > 4, Grown IF age > 2, Rest OTHERWISE{}; DUMP Old; DUMP Grown; DUMP Rest;"
    assert on_pets(script.format("")) == ["(ann,dog,5)", "(ann,cat,3)", "(ann,dog,5)", "(,fish,1)"]
    assert on_pets(script.format(" ALL"))[3:] == ["(bob,cat,)", "(,fish,1)"]


def test_union_widens_types_or_matches_names_or_loses_the_schema(pig):
    loads = "A = LOAD 'a' AS (x:int, y); B = LOAD 'a' AS (y:double, z:int); C = FOREACH A GENERATE x;"
    shown = "DESCRIBE U; DUMP U;"
    assert pig(f"{loads} U = UNION A, B; {shown}", a="1\t2\n") == ["U: {x: double,y: int}", "(1.0,2)", "(1.0,2)"]
    assert pig(f"{loads} U = UNION ONSCHEMA A, B; {shown}") == ["U: {x: int,y: double,z: int}", "(1,2.0,)", "(,1.0,2)"]
    assert pig(f"{loads} U = UNION A, C; {shown}") == ["Schema for U unknown.", "(1,2)", "(1)"]


def test_a_relation_with_no_schema(pig):
    script = """A = LOAD 'a'; B = FOREACH A GENERATE $2, $1 + 1, *; DUMP B;
        S = FOREACH (GROUP A BY $0) GENERATE group, SUM(A.$1); DUMP S; D = DISTINCT A; D = ORDER D BY *; DUMP D;"""
    assert pig(script, a="a\t1\tx\na\t2\na\t2\n") == [
        "(x,2,a,1,x)", "(,3,a,2)", "(,3,a,2)", "(a,5.0)", "(a,2)", "(a,1,x)"
    ]  # fmt: skip


def test_equal_bags_are_not_distinct(pig):
    assert pig("A = LOAD 'a' AS (b:{(x:int)}); D = DISTINCT A; DUMP D;", a="{(2),(1)}\n{(1),(2)}\n") == ["({(1),(2)})"]


def test_aggregates_hold_no_group_and_do_not_depend_on_the_order(pig):
    script = "A = LOAD 'a' AS (x:double); G = GROUP A ALL; S = FOREACH G GENERATE SUM(A.x), {}; DUMP S;"
    numbers = ["1e16", *["0.1"] * 300, "-1e16"]
    for other, kind in ("COUNT(A)", plan.AGGREGATE), ("SIZE(A)", plan.GROUP):
        for lines in numbers, sorted(numbers):
            assert pig(script.format(other), a="\n".join(lines)) == ["(30.0,302)"]
        [end] = flows.load("job.pig").blocks[-1].ends
        assert {each.kind for each in end.upstream()} & {plan.AGGREGATE, plan.GROUP} == {kind}


def number(rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice(["k", "x", "y", str(rng.randrange(4))])
    written = f"{number(rng, depth - 1)} {rng.choice('+-*/%')} {number(rng, depth - 1)}"
    return rng.choice([written, f"({written})"])


def condition(rng, depth):
    if not depth:
        ending = rng.choice([f"{sign} {number(rng, 1)}" for sign in ("==", "!=", "<", ">=")] + ["IS NULL", "IN (0, 2)"])
        return f"{rng.choice(['', 'NOT '])}{number(rng, 1)} {ending}"
    written = f"{condition(rng, depth - 1)} {rng.choice(['AND', 'OR'])} {condition(rng, depth - 1)}"
    return rng.choice([written, f"NOT ({written})"])


@pytest.mark.parametrize("seed", range(4))
def test_random_scripts_agree_with_sqlite(pig, seed):
    rng, files = random.Random(seed), {}
    database = sqlite3.connect(":memory:")
    for name in "ab":
        rows = [[rng.choice([None, *range(-2, 4)]) for _ in "kxy"] for _ in range(40)]
        database.execute(f"CREATE TABLE {name} (k, x, y)").executemany(f"INSERT INTO {name} VALUES (?, ?, ?)", rows)
        files[name] = "".join("\t".join(map(str, row)).replace("None", "") + "\n" for row in rows)
    test, value, side = condition(rng, 2), number(rng, 3), ["", "LEFT", "RIGHT", "FULL"][seed % 4]
    totals = "group, COUNT_STAR(A), COUNT(A.x), SUM(A.x), AVG(A.y), MIN(A.x), MAX(A.y)"
    in_sql = "k, count(*), count(x), sum(x), avg(y), min(x), max(y)"
    both = {
        f"FOREACH (FILTER A BY {test}) GENERATE k, {value}": f"SELECT k, {value} FROM a WHERE {test}",
        f"JOIN A BY k {side}, B BY x": f"SELECT * FROM a {side} JOIN b ON a.k = b.x",
        f"JOIN A BY (k, y) {side}, B BY (x, y)": f"SELECT * FROM a {side} JOIN b ON a.k = b.x AND a.y = b.y",
        "JOIN A BY k, B BY x, C BY y": "SELECT * FROM a JOIN b ON a.k = b.x JOIN a AS c ON a.k = c.y",
        f"FOREACH (GROUP A BY k) GENERATE {totals}": f"SELECT {in_sql} FROM a GROUP BY k",
        f"FOREACH (GROUP A BY k) GENERATE {totals}, SIZE(A)": f"SELECT {in_sql}, count(*) FROM a GROUP BY k",
        "DISTINCT (UNION A, B)": "SELECT * FROM a UNION SELECT * FROM b",
        "LIMIT (ORDER A BY x DESC, k, y DESC) 25": "SELECT * FROM a ORDER BY x DESC, k, y DESC LIMIT 25",
    }
    script = "A = LOAD 'a' AS (k:int, x:int, y:long); B = LOAD 'b' AS (k:int, x:long, y:int); C = A;"
    printed = pig(script + "".join(f"R = {each}; DUMP R; DESCRIBE R;" for each in both), **files)
    for operation, query in both.items():
        found = [*iter(lambda: None if (line := printed.pop(0)).startswith("R:") else line, None)]
        expected = [f"({','.join(map(str, row))})".replace("None", "") for row in database.execute(query)]
        assert found == expected if "ORDER" in query else sorted(found) == sorted(expected), operation
    database.close()
