import pytest

from activedata import InvalidInput, InvalidQuery, Model, limits
from activedata.net.iql.parser import parse
from activedata.service.iql.statements import Statements
from activedata.testing import TemporaryService
from tests.models import ARCHIVE, STORAGE


@pytest.fixture(scope="module")
def ad():
    with TemporaryService(STORAGE, ARCHIVE, Model("web_page"), Model("web-page")) as service:
        ad = service.client
        ad.create("storage", "a_1.jpg", tags=["bad"], facts={"size": 10, "id": "own", "odd name": 1, "order": 2})
        ad.create("storage", "b.jpg", facts={"size": 2.5, "version": "v7", "ok": True, "deep": {"er": [1, 2]}})
        ad.create("storage", "it's", tags=["bad"], facts={"size": "big", "ok": False})
        ad.publish("storage.write", "it's")
        ad._session.service.save()
        ad.publish("storage.rewrite", "it's", facts={"size": 4})
        ad.annotate("storage", "b.jpg", tags=["new"], derived_from=[("storage", "unseen")])
        yield ad


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("x.size > 3", "a_1.jpg it's"),
        ("not x.size > 3", "b.jpg"),
        ("x.size = 'big' and x.superseded and x.version = 1", "it's"),
        ("x.size is null", "unseen"),
        ("not x.ok is not null and x.published and x.version_number < 2", "a_1.jpg"),
        ("x.ok", "b.jpg"),
        ("not x.ok", "it's"),
        ("x.version = 'v7' and x.version_number = 1", "b.jpg"),
        ("x.facts.id = 'own' and x.`odd name` = 1 and x.order == 2", "a_1.jpg"),
        ("2 in x.deep.er", "b.jpg"),
        ("'bad' in x.tags", "a_1.jpg it's"),
        ("'bad' in x.tags and x.version = 1", "a_1.jpg"),
        ("'new' in x.tags", "b.jpg"),
        ("'bad' not in x.tags and x.live", "b.jpg"),
        ("'Written' in x.places", "it's"),
        ("x.id = 'it''s' or x.id = ‘unseen’ or x.id = \"nothing\"", "it's unseen"),
        ("x.size not in (10, 4)", "b.jpg"),
        ("x.size not in (10, 'four')", ""),
        ("x.id like '%.jpg'", "a_1.jpg b.jpg"),
        (r"x.id like '_\_%' or x.id like '*' or x.id like 'B%'", "a_1.jpg"),
        ("x.size not like 'b%'", ""),
        ("EXISTS (SELECT 1 FROM Any y WHERE x.id = y.id AND x <> y) -- has two versions", "it's"),
        ("/* a comment */ x.id = 7;", ""),
    ],
)
def test_conditions(ad, condition, ids):
    assert [row["x.id"] for row in ad.iql(f"select x.id from Storage x where {condition}")] == ids.split()


def test_rows_are_distinct_and_ordered_with_what_is_missing_last(ad):
    def column(query):
        return [next(iter(row.values())) for row in ad.iql(query)]

    assert column("select x.model from Any x") == ["storage"]
    assert column("select x.size from Any x order by x.size") == [2.5, 4, 10, "big", None]
    assert column("select x.size as s from Any x order by s desc") == ["big", 10, 4, 2.5, None]
    assert column("select x from Any x where x.live order by x.size desc limit 1") == [["storage", "a_1.jpg", 1]]
    assert column("select x from Any x limit 0") == []
    assert ad.iql("select * from Any x where x.size = 4") == [
        {"x.model": "storage", "x.id": "it's", "x.version_number": 2, "x.facts": {"size": 4}}
    ]


@pytest.mark.parametrize(
    ("marked", "cause"),
    [
        ("^selct x from Any x", 'Expected "select", not "selct". Did you mean "select"?'),
        ("select x from Any x where^", "but the query ends"),
        ("select x from Any x, Any y where x ^influence y", 'Did you mean "influences"?'),
        ("select x from Any ^where x.a", "That is a keyword."),
        ("select x from Any x where x.id = ^'open", "never closed"),
        ("select x from Any x ^/* open", "never closed"),
        ("select x from Any x; ^drop table log", "Expected the end"),
        ("select ^fil.id from Any file", 'no variable "fil". Did you mean "file"?'),
        ("select x from Any x where exists (select * from Any y) and ^y.a", 'no variable "y"'),
        ("select x from Any x, Any ^x", "already"),
        ("select x from (Storage, ^Archiv) x", 'no type "Archiv". Did you mean "archive"?'),
        ("select x from ^WebPage x", "could be web-page or web_page"),
        ("select x from Any x where x influences(^0) x", "at least 1, not 0"),
        ("select x from Any x where ^x.id under x", "between two variables"),
        ("select x from Any x where ^x = 'a'", "x is an element"),
        ("select x from Any x where ^1 = 1", "Both sides are values"),
        ("select x from Any x where x.a = ^:nam", 'parameter "nam" has no value. Did you mean "name"?'),
        ("select x from Any x where x.a in ^:name", "Expected a list"),
        ("select x from Any x where x.a like ^1", "must be a string"),
        ("select x from Any x where x.a = ^1e999", "too large"),
        ("select x.id from Any x order by ^x.size", "select x.size to order by it"),
        ("select ^x.a as certain from Any x where x influences x", "already"),
    ],
)
def test_a_wrong_query_gets_the_place_and_the_cause(ad, marked, cause):
    with pytest.raises(InvalidQuery) as caught:
        ad.iql("-- first\n" + marked.replace("^", ""), {"name": "text"})
    sentence, line, carets = str(caught.value).split("\n")
    assert cause in sentence
    assert (caught.value.line, caught.value.column) == (2, marked.index("^") + 1)
    assert (line.strip(), carets.index("^")) == (marked.replace("^", ""), marked.index("^") + 2)


def test_a_query_at_each_limit_of_size_runs_and_a_larger_one_is_refused(ad):
    def nested(depth):
        blocks = "".join(f"not exists (select * from Any y{n} where " for n in range(depth))
        return f"select x from Any x where {blocks}not x influences x{')' * depth}"

    def joined(count):
        return f"select v0 from {', '.join(f'`web_page` v{n}' for n in range(count))}"

    def wordy(count):
        return f"select x from Any x where {' or '.join(f'x.f{n} < 1' for n in range(count - 1))}"

    for query, most in [(nested, limits.QUERY_DEPTH), (joined, limits.QUERY_JOINS), (wordy, limits.QUERY_ATTRIBUTES)]:
        assert len(ad.iql(query(most))) == (5 if query is nested else 0)
        with pytest.raises(InvalidQuery, match=str(most)):
            ad.iql(query(most + 1))
    assert len(ad.iql(f"select x from Any x where {'not (' * 4_000}x.live{')' * 4_000}")) == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"query": None}, "must be a string"),
        ({"params": ["a"]}, "params must be a mapping"),
        ({"params": {"a": b"x"}}, "params.a"),
        ({"timeout": 301}, "at most 300 s"),
    ],
)
def test_bad_arguments_are_named(ad, arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        ad.iql(**{"query": "select x from Any x"} | arguments)


def test_nothing_that_the_user_wrote_is_in_the_sql():
    text = "select zq.zq as zq1 from Zq zq where zq.`zq'` > 'zq' or zq.id like :zq or zq.a = 777 limit 777"
    statements = Statements(parse(text, {"zq": "zq%"}))
    sql = " ".join([*statements.definitions(), statements.select(777, 777).text])
    assert "?" in sql and "zq" not in sql.lower() and "777" not in sql
