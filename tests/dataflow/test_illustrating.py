"""Examples of plans that are built by hand. The real engine in this process says what each table should hold."""

import dataclasses
import gzip
import hashlib
import itertools
import json
import random
import re
import sys
from collections import Counter, namedtuple
from html.parser import HTMLParser
from operator import add

import pytest

import activedata
from activedata import Config, InvalidInput
from activedata.dataflow.illustrating import supplies, tables
from activedata.dataflow.illustrating.supplies import Listed
from activedata.dataflow.plan import Site
from activedata.dataflow.rows import Rows
from activedata.dataflow.texts import Part, Text
from activedata.dataflow.tools import Debuggable
from activedata.flows.engines import Binding, InProcess

SITE = Site("plan.py", 1, "")


def source(records):
    return Rows.text(Text(str(records)), "load", SITE) if hasattr(records, "stem") else Rows.of(records, "load", SITE)


def illustrate(sample=10_000, redact=None, **named):
    views = [tables.View(name, "step", SITE, rows.operator) for name, rows in named.items()]
    given = {}
    for each in (each for view in views for each in view.operator.upstream() if not each.inputs):
        text = each.options.get("text")
        given[each] = supplies.of_files(text, text.files(), 10 * sample) if text else Listed(each.options["records"])
    return tables.illustrate("plan", views, given, sample, redact=redact)


def synthetic(table):
    return [row.record for row in table.rows if row.is_synthetic]


def test_a_filter_passes_one_real_record_and_fails_one():
    numbers = source(range(5_000))
    found = illustrate(numbers=numbers, rare=numbers.filter(lambda n: n * n == 4_321**2))
    assert (len(found["numbers"].rows), found["rare"].records) == (2, [4_321])
    assert found["rare"].cases == {"a record passes": True, "a record fails": True}
    assert (found.measures, found.sampling.completeness, found.unreached) == ((1, 1, 1, 0.75), 0.5, ())


def test_each_operator_has_its_cases():
    left, right = source([(n % 50, n) for n in range(100)]), source([(n, -n) for n in range(40, 60)])
    found = illustrate(
        left=left,
        right=right,
        join=left.join(right, (True, True)),
        both=left.union(right),
        keys=left.map(lambda pair: pair[0]).distinct(),
        groups=left.group(),
        sides=left.cogroup(right),
    )
    assert [len(table.cases) for table in found.tables] == [0, 0, 3, 2, 1, 1, 1]
    assert (found.measures.completeness, found.measures.realism) == (1, 1)
    assert {(a is None, b is None) for _, (a, b) in found["join"].records} == {(0, 0), (0, 1), (1, 0)}
    assert len(found["keys"].rows) < len(found["left"].rows) <= 3


def test_the_measures_are_shares_of_records_and_of_cases():
    words = source(["a a b c"]).flat_map(str.split)
    never = words.filter(lambda word: word is None)
    found = illustrate(words=words, counts=words.map(lambda w: (w, 1)).aggregate(int, add, add), never=never)
    assert found.measures == (1, pytest.approx((1 / 3 + 1) / 2), (1 + 1 / 2) / 2, pytest.approx(19 / 36))


Visit = namedtuple("Visit", "user size")
Page = dataclasses.make_dataclass("Page", ["url", "rank"], frozen=True)
WANTED, CODE = {"ERROR", "FATAL"}, re.compile(r"^E\d{3}-(?:ab|cd)$")
LINES = [f"u{n},{n % 90},info,2013-01-{n % 28 + 1:02},0.{n % 5}" for n in range(150)]


@pytest.mark.parametrize(
    ("records", "test"),
    [
        (LINES, lambda line: int(line.split(",")[1]) > 1_000),
        (LINES, lambda line: line.split(",")[2] in WANTED),
        (LINES, lambda line: CODE.match(line.split(",")[2])),
        (LINES, lambda line: 0.71 < float(line.split(",")[4]) < 0.72),
        (LINES, lambda line: int(line.split(",")[3][5:7]) == 12),
        (LINES, lambda line: len(line.split(",")[0]) > 30),
        (LINES, lambda line: (f := line.split(","))[0] == "root" and int(f[1]) >= 500 and f[2].startswith("warn")),
        (["09:00 level=info took 12 ms"], lambda line: int(line.split()[3]) > 900 and "level=error" in line),
        ([json.dumps({"user": {"age": 20}, "ok": True})], lambda line: json.loads(line)["user"]["age"] > 65),
        ([Visit("amy", 3)], lambda visit: visit.size == 77 and visit.user.endswith(".bot")),
        ([Page("a.org", 0.1)], lambda page: page.rank > 0.9),
        ([{"tags": ["a", "b"]}], lambda record: "urgent" in record["tags"]),
    ],
)
def test_a_record_is_made_up_where_no_real_one_passes(records, test):
    given = source(records)
    found = illustrate(given=given, kept=given.filter(test))
    [made] = synthetic(found["given"])
    assert test(made) and made not in records and type(made) is type(records[0])
    assert (synthetic(found["kept"]), found.measures) == ([made], (0.5, 1, 1, 0.75))


def test_a_made_up_record_keeps_the_fields_that_it_can_and_marks_what_comes_of_it():
    users, orders = source(["7,amy,FR"]), source(["1,900,FR,9.5", "2,901,DE,1.5"])
    left = users.map(lambda line: line.split(",")).map(lambda f: ((int(f[0]), f[2]), f[1]))
    right = orders.map(lambda line: line.split(",")).map(lambda f: ((int(f[1]), f[2]), float(f[3])))
    found = illustrate(users=users, orders=orders, joined=left.join(right))
    assert synthetic(found["users"]) + synthetic(found["orders"]) == ["2,7,FR,1.5"]
    assert synthetic(found["joined"]) == [((7, "FR"), ("amy", 1.5))]


def test_records_are_copied_for_a_group_a_duplicate_and_a_count():
    pairs = source([(f"k{n}", n) for n in range(20)])
    sizes = pairs.group().map_values(lambda values: len(set(values)))
    found = illustrate(pairs=pairs, unique=pairs.distinct(), large=sizes.filter(lambda pair: pair[1] >= 6))
    assert (found.measures.completeness, [size for _, size in found["large"].records]) == (1, [6])


def digest(word):
    return hashlib.sha256(word.encode()).hexdigest()


def test_a_case_behind_an_opaque_function_is_named_with_it():
    words = source(["a", "b"])
    lucky = words.map(digest).filter(lambda text: text.startswith("00000000"))
    found = illustrate(words=words, lucky=lucky, groups=lucky.map(lambda text: (text, 1)).group())
    first, second = found.unreached
    assert (first.table, first.case, second.case) == ("lucky", "a record passes", "a group has two records")
    assert first.functions[1].startswith("digest at test_illustrating.py:") and "gets past" in second.reason
    assert found.measures.completeness == 0.25 and first.functions[1] in str(found)


def test_an_empty_input_and_a_case_that_needs_too_many_records_say_so():
    assert "has no records" in illustrate(kept=source([]).filter(bool)).unreached[0].reason
    sizes = source([(0, n) for n in range(2_000)]).group().map_values(len)
    [unreached] = illustrate(large=sizes.filter(lambda pair: pair[1] > 1_000)).unreached
    assert "no 256 of its records" in unreached.reason


def test_a_record_that_would_crash_the_job_is_told_and_not_chosen():
    lines = source(["size", "1", "2", "3"])
    sizes = lines.map(int)
    found = illustrate(lines=lines, sizes=sizes)
    assert found["lines"].records in (["1"], ["2"], ["3"])
    assert "raises on 'size': ValueError: invalid literal" in found.warnings[0]
    hidden = illustrate(lines=lines, sizes=sizes, redact=lambda record: f"{len(record)} letters")
    assert hidden["sizes"].records == ["<int>"]
    assert hidden.warnings[0].endswith("raises on 4 letters: ValueError")


def test_a_function_that_exits_is_told_like_any_that_raises():
    numbers = source([3])
    for rows in (
        numbers.map(sys.exit),
        numbers.whole(sys.exit),
        numbers.map(lambda n: (n, n)).aggregate(sys.exit, add, add),
    ):
        assert "SystemExit" in illustrate(rows=rows).warnings[0]


def test_a_record_that_cannot_be_copied_is_not_blamed_on_the_function():
    [warning] = illustrate(sizes=source(["ab"]).map(lambda word: (c for c in word)).map(list)).warnings
    assert "generator that cannot be copied" in warning and "raises" not in warning


def test_no_function_changes_the_records_of_another_table():
    lists = source([[2, 1], [4, 3]])
    found = illustrate(lists=lists, popped=lists.map(list.pop), whole=lists.whole(lambda rows: [*map(list.pop, rows)]))
    assert found["popped"].records == found["whole"].records == [each[1] for each in found["lists"].records]
    found = illustrate(redact=list.pop, lists=lists, same=lists.filter(bool, quiet=True))
    assert found["lists"].records == found["same"].records


def test_a_plain_program_calls_its_functions_a_few_hundred_times():
    calls = Counter()
    numbers = source(range(1_000_000))
    illustrate(even=numbers.map(lambda n: calls.update([n]) or n).filter(lambda n: n % 2))
    assert calls.total() < 250


def test_a_join_that_multiplies_is_bounded():
    same = source([(0, n) for n in range(3_000)])
    cubed = same.join(same).join(same)
    found = illustrate(sample=1_000, cubed=cubed, none=cubed.filter(lambda pair: pair is None))
    assert len(found["cubed"].rows) == 1


def test_a_function_that_never_stops_giving_is_cut_off():
    [unreached] = illustrate(10, endless=source([1]).flat_map(itertools.count)).unreached
    assert "makes over 200,000 records" in unreached.reason


def test_a_rare_line_and_its_partner_are_found_far_beyond_the_sample(tmp_path):
    events, hosts = tmp_path / "events", tmp_path / "hosts"
    events.write_text("".join(f"h{n:06},{'PANIC' if n == 61_803 else 'fine'}\n" for n in range(100_000)))
    hosts.write_text("".join(f"h{n:06},rack{n % 7}\n" for n in reversed(range(100_000))))
    left, right = (source(each).map(lambda line: line.split(",")) for each in (events, hosts))
    panics = left.filter(lambda fields: fields[1] == "PANIC")
    found = illustrate(sample=200, panics=panics, placed=panics.join(right))
    assert (found["placed"].records, found.measures) == ([("h061803", ("PANIC", "rack0"))], (1, 1, 1, 1))


@pytest.mark.parametrize("name", ["lines.txt", "lines.gz"])
def test_a_sample_has_each_line_once_and_starts_from_all_over(tmp_path, name):
    chance = random.Random(1)
    lines = [f"{n} é" + "x" * chance.choice([0, 0, 0, 9, 60, 3_000 * (n % 50 == 0)]) for n in range(5_000)]
    data = ("\ufeff" + "".join(line + chance.choice(["\n", "\r\n", "\r", "\n\n"]) for line in lines) + "end").encode()
    (file := tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    supply = supplies.of_files(text := Text(str(file)), text.files(), 100_000)
    first = supply.more(500)
    assert {int(line.split()[0]) // 1_000 for _, line in first if line[:1].isdigit()} == set(range(5))
    everything = sorted(first + supply.more(100_000))
    assert [line for _, line in everything] == list(text.read(Part(str(file))))
    assert (found := supply.find("4321 é", 2**30)[0]) and set(found) <= set(everything)


def test_bad_input_is_refused_with_its_cause(tmp_path):
    (file := tmp_path / "latin").write_bytes(b"ok\ncaf\xe9\n")
    with pytest.raises(InvalidInput, match="is not utf-8 text"):
        illustrate(lines=source(file))
    with pytest.raises(InvalidInput, match="sample"):
        tables.checked(0)


class Read(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_records_stay_text_in_a_page_a_notebook_and_a_terminal():
    markup = "<script>alert(1)</script>"
    view = tables.View(markup, markup, Site(markup, 1, markup), source([]).operator, (markup,), str)
    found = tables.illustrate(markup, [view], {view.operator: Listed([(f"{markup}\x1b[2J\n",)])}, 10)
    for page in found.html(), found._repr_html_():
        assert "script" not in Read(page).tags and f"{markup}\\x1b[2J\\n" in Read(page).text
    assert "\x1b" not in str(found)


STEPS = [
    lambda a, b: a.map(lambda p: (p[1] % 9, p[0])),
    lambda a, b: a.filter(lambda p: p[1] > 40),
    lambda a, b: a.filter(lambda p: p[0] == 77),
    lambda a, b: a.flat_map(lambda p: [p, (p[0] + 1, 1)][: p[1] % 3]),
    lambda a, b: a.aggregate(int, add, add),
    lambda a, b: a.group().map_values(len),
    lambda a, b: a.cogroup(b).map_values(lambda v: len(v[0]) - len(v[1])),
    lambda a, b: a.join(b).map_values(sum),
    lambda a, b: a.join(b, (True, False)).map_values(lambda v: v[1] or 0),
    lambda a, b: a.union(b),
    lambda a, b: a.distinct(),
    lambda a, b: a.sort(lambda p: p[1], reverse=True).limit(2),
    lambda a, b: a.whole(lambda records: sorted(records)[-3:]),
]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    with (
        activedata.connect(tmp_path_factory.mktemp("job") / "store.db") as ad,
        InProcess(ad, "plans", Config.find(), on_crash="fail", lineage=False, redact=False) as running,
    ):
        yield running


@pytest.mark.parametrize("seed", range(16))
def test_every_table_is_what_the_engine_makes_of_the_input_tables(job, seed):
    def build(*inputs):
        chance, made = random.Random(seed), [*map(source, inputs)]
        for _ in range(5):
            made.append(chance.choice(STEPS)(chance.choice(made[-2:]), chance.choice(made)))
        return {f"t{n}": rows for n, rows in enumerate(made)}

    chance = random.Random(seed)
    data = [[(chance.randrange(30), chance.randrange(44)) for _ in range(40)] for _ in range(2)]
    found = illustrate(400, **build(*data))
    assert found.document() == illustrate(400, **build(*data)).document()
    for table, records in zip(found.tables, data, strict=False):
        assert not Counter(row.record for row in table.rows if not row.is_synthetic) - Counter(records)
    for name, rows in build(found["t0"].records, found["t1"].records).items():
        assert sorted(job.queries.collect(Binding(job)[rows.operator])) == sorted(found[name].records)


def test_the_tool_of_a_watched_dataset_leaves_its_agents_out(job):
    numbers = Debuggable(job, source(range(1_000)).filter(lambda n: n > 990).operator)
    found = numbers.check("small", lambda n: n < 5).illustrate()
    assert ([len(table.rows) for table in found.tables], job.counts) == ([2, 1], {})
