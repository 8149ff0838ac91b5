"""Each table runs as one script, with a DUMP of all its expressions."""

import math
import random
import struct

import pytest

from activedata import flows
from activedata.flows.pig import values

ROW = "7\t-7\t2.5\tHello World\t\t12\t(1,x)\t{(2),(),(1)}\t[k#v,n#3]\t0.1\t\té\n"
LOAD = """A = LOAD 'a' AS (i:int, n:long, d:double, s:chararray, nil:int, raw,
    t:(a:int, b:chararray), b:{(x:int)}, m:map[], f:float, none:(a, b), word);"""


def check(pig, expected):
    items = ", ".join(f"{each}, '|'" for each in expected)
    [line] = pig(f"{LOAD} B = FOREACH A GENERATE {items}; DUMP B;", a=ROW)
    assert dict(zip(expected, f",{line[1:-1]}".split(",|"), strict=False)) == {k: f",{v}" for k, v in expected.items()}


def test_arithmetic(pig):
    check(pig, {
        "i / 2": "3", "n / 2": "-3", "n % 4": "-3", "i % -4": "3", "i / 2.0": "3.5", "i / 0": "", "d / 0": "",
        "1 + 2 * 3": "7", "(1 + 2) * 3": "9", "10 - 3 - 2": "5", "-i + 1": "-6", "i-1": "6", "(double) i / 2": "3.5",
        "raw + 1": "13", "raw + raw": "24.0", "raw * .5f": "6.0", "i + nil": "", "i + null": "", "0.0 * -1": "0.0",
        "d * 1e7": "2.5E7", "d / 1e4": "2.5E-4", "2147483647 + 1L": "2147483648",
    })  # fmt: skip
    assert pig.misfits == []


def test_a_float_has_32_bits(pig):
    check(pig, {
        "f": "0.1", "f * 3": "0.3", "f + 0.2f": "0.3", "f + 0.2": "0.30000000149011613", "i / 3f": "2.3333333",
        "(double) f": "0.10000000149011612", "(chararray) (f / 3)": "0.033333335", "f * raw": "1.2", "-f": "-0.1",
        "(float) 16777217": "1.6777216E7", "123456.789f": "123456.79", "(float) '3.14159265358979'": "3.1415927",
        "(long) (float) 2147483647": "2147483648", "(float) (d / 3)": "0.8333333", "(f, 1)": "(0.1,1)",
        "f == 0.1": "false", "f > 0.1": "true", "f == 0.1f": "true", "f IN (0.1)": "false", "f IN (1, 0.1f)": "true",
        "(i > 1 ? f : d)": "0.10000000149011612", "SUM(TOBAG(f, f))": "0.20000000298023224", "MAX({f}) * 3": "0.3",
        "(tuple(double, chararray)) (f, f)": "(0.10000000149011612,0.1)",
        "(map[double]) ['k'#f]": "[k#0.10000000149011612]",
        "9223372036854775807L == 9223372036854775808.0": "true",
    })  # fmt: skip
    assert pig.misfits == []


@pytest.mark.parametrize(
    ("expression", "told"),
    [
        ("2147483641 + i", "too large for an int. Cast an operand to long"),
        ("-(i - 8 - 2147483647)", "too large for an int"),
        ("ABS(i - 8 - 2147483647)", "too large for an int"),
        ("n * 9223372036854775807L", "too large for a long"),
        ("SUM({9223372036854775807L, -n})", "too large for a long"),
        ("ROUND(d * 1e30)", "too large for a long"),
        ("f * 1e30f * 1e30f", "too large for a float"),
        ("d * 1e308", "too large for a double"),
        ("REPLACE(s, 'o', '$2')", "names no group"),
        ("REPLACE(s, 'o', '$')", "names no group"),
    ],
)
def test_a_result_that_pig_would_lose_crashes_its_record(pig, expression, told):
    with pytest.raises(flows.FlowFailed, match=told) as caught:
        check(pig, {expression: ""})
    assert caught.value.culprit.line == 1


def test_conditions_have_three_values(pig):
    check(pig, {
        "nil == nil": "", "NOT nil > 1": "", "nil > 1 OR true": "true", "nil > 1 OR false": "",
        "nil > 1 AND false": "false", "nil > 1 AND true": "", "true OR false AND false": "true",
        "NOT false AND false": "false", "nil IS NULL": "true", "i is not null": "true", "(nil > 1 ? 1 : 2)": "",
        "(i > 1 ? 1 : 2.5)": "1.0", "i IN (1, 7)": "true", "i IN (n, nil)": "", "raw IN (12)": "true",
        "i IN ((bytearray) '7')": "true", "raw IN ('a', 12)": "true", "(boolean) i": "true", "(boolean) 0.0": "false",
        "raw > 9": "true", "raw > '9'": "false", "i eq 7": "true", "s MATCHES 'Hello'": "false",
        r"s matches '\\w+ W.*'": "true", "t == (1, 'x')": "true",
        "CASE i % 2 WHEN 0 THEN 'even' WHEN 1 THEN 'odd' END": "odd", "CASE WHEN i < 0 THEN 1 ELSE 2 END": "2",
    })  # fmt: skip


def test_tuples_bags_and_maps(pig):
    check(pig, {
        "t.a": "1", "t.$1": "x", "t.(b, a)": "(x,1)", "b": "{(2),(),(1)}", "m#'k'": "v", "m#'none'": "",
        "m#'n' + 1": "4", "(i, s)": "(7,Hello World)", "none.(b, a)": "(,)", "['a'#i]": "[a#7]",
        "TOTUPLE(i .. d)": "(7,-7,2.5)", "TOBAG(t, t)": "{(1,x),(1,x)}", "COUNT(b)": "2", "COUNT_STAR(b)": "3",
        "SUM(b)": "3", "AVG(b.x)": "1.5", "MIN(b.x)": "1", "MAX(b)": "2", "IsEmpty(b)": "false", "SIZE(m)": "2",
    })  # fmt: skip


def test_brackets_make_a_tuple_of_a_constant(pig):
    check(pig, {
        "(1)": "(1)", "(null)": "()", "((1, 2))": "((1,2))", "SIZE(('ab'))": "1",
        "(i)": "7", "(-1)": "-1", "(1 + 2)": "3", "((i, 2))": "(7,2)",
    })  # fmt: skip


def test_values_in_a_tuple_or_a_bag_keep_their_types(pig):
    check(pig, {
        "TOBAG(i, d)": "{(7),(2.5)}", "{f, d}": "{(0.1),(2.5)}", "TOBAG((bytearray) d, i)": "{(2.5),(7)}",
        "(i > 1 ? t : (1.5, 'x'))": "(1,x)", "(i > 1 ? b : {(1.5)})": "{(2),(),(1)}", "SUM((i > 1 ? b : {}))": "3",
    })  # fmt: skip
    assert pig.misfits == []


def test_built_in_functions(pig):
    check(pig, {
        "CONCAT(s, '!', raw)": "Hello World!12", "CONCAT(s, null)": "", "SIZE(s)": "11", "SIZE(nil)": "",
        "UPPER(s)": "HELLO WORLD", "LOWER(s)": "hello world", "TRIM(' a ')": "a", "SUBSTRING(s, 6, 99)": "World",
        "SUBSTRING(s, 99, 100)": "", "INDEXOF(s, 'o', 5)": "7", "STARTSWITH(s, 'He')": "true",
        "ENDSWITH(s, 'He')": "false", "REPLACE(s, '(l+)', '<$1>')": "He<ll>o Wor<l>d",
        "REGEX_EXTRACT(s, 'W(.)', 1)": "o", "STRSPLIT('a-b--', '-')": "(a,b)", "STRSPLIT('a-b-c', '-', 2)": "(a,b-c)",
        "TOKENIZE('a, (b)*c')": "{(a),(b),(c)}", "ROUND(d)": "3", "ROUND(-d)": "-2", "FLOOR(d)": "2.0",
        "CEIL(d)": "3.0", "ABS(n)": "7", "SIZE(word)": "2", "SIZE((chararray) word)": "1",
        "CONCAT(raw, raw) + 1": "1213", "INDEXOF(s, '', 99)": "11",
        "REPLACE('ab', '(b)', '$10$01')": "ab0b", r"REPLACE('a', 'a', '\\\$')": "$",
        r"REPLACE('café x', '\\b', '/')": "/café/ /x/", r"'a[' MATCHES '[]a][\\[]'": "true",
    })  # fmt: skip


def test_a_cast_that_fails_is_null_and_is_reported(pig):
    check(pig, {"(boolean) ' true '": "true"})
    check(pig, {"(int) d": "2", "(chararray) d": "2.5", "(boolean) 'TRUE'": "true", "(int) s": "", "(int) 1e10": ""})
    [(line, shown)] = pig.misfits
    assert line == 1 and 's: "Hello World" is not an int' in shown and "10000000000.0 is not an int" in shown


def test_a_cast_that_is_never_reached_is_not_reported(pig):
    assert pig("A = LOAD 'a' AS (x); B = FILTER A BY x != 'n/a' AND x > 1; DUMP B;", a="n/a\n2\nnine\n") == ["(2)"]
    assert pig.misfits == [(3, 'x: "nine" is not an int, so it is null')]


def test_a_long_chain_is_no_deep_nesting(pig):
    check(pig, {" OR ".join(f"i == {-n}" for n in range(500)): "false", " + ".join(["i"] * 500): "3500"})


def test_a_float_is_held_in_the_fewest_digits_that_give_it():
    rng, pack = random.Random(2), struct.Struct("f").pack
    for _ in range(2_000):
        bits = pack(number := round(rng.uniform(-9, 9), rng.randrange(10)) * 10.0 ** rng.randrange(-12, 12))
        texts = (f"{struct.unpack('f', bits)[0]:.{digits}e}" for digits in range(9))
        assert values.narrowed(number) == next(float(each) for each in texts if pack(float(each)) == bits)


def test_compacting_keeps_a_sum_exact():
    rng = random.Random(5)
    terms = [rng.uniform(-1, 1) * 10 ** rng.randrange(-20, 20) for _ in range(1_000)]
    values.compact(kept := list(terms))
    assert len(kept) < 10 and math.fsum([*kept, *(-each for each in terms)]) == 0
