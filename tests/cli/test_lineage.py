from activedata import Model
from tests.models import archived, written


def gather(ad, count):
    """A result made from many copies in one data set, each with an original."""
    ad.register(Model("work", process=True))
    with ad.batch() as batch:
        for number in range(count):
            batch.create("storage", f"raw/{number}")
            batch.create("archive", str(number), same_as=[("storage", f"raw/{number}")], part_of=[("archive", "set")])
        inputs = [*(("archive", str(number)) for number in range(count)), ("storage", "gain\x1b[2J")]
        batch.create("work", "7", facts={"job": "sum"}, derived_from=inputs, produces=[("storage", "total")])
        batch.create("storage", "total")


def test_a_tree_folds_many_inputs_into_their_data_set(ad, cli):
    gather(ad, 300)
    assert cli("lineage", "total").stdout.splitlines() == [
        "storage  total",
        "└─ made by work  sum  7",
        "   ├─ read 300 archive items in archive set",
        "   │  └─ copy of 300 storage items under raw",
        r"   └─ read storage  gain\x1b[2J  (not published)",
    ]
    assert len(cli("lineage", "total", "--all").stdout.splitlines()) == 603
    assert len(cli("lineage", "total", "--depth", 1).stdout.splitlines()) == 4


def test_json_gives_each_step_with_the_one_before(ad, cli):
    written(ad, "row", part_of=[("archive", "table")])
    written(ad, "summary", derived_from=[("archive", "table")], facts={"rows": 1})
    [step] = cli.rows("lineage", "storage", "row", "--down")
    assert (step["id"], step["depth"], step["certain"], step["facts"]) == ("summary", 1, False, {"rows": 1})
    assert (step["via"]["id"], [each["id"] for each in step["through"]]) == ("row", ["table"])
    assert "   └─ maybe into storage  summary  (Written)" in cli("lineage", "row", "--down").stdout
    assert "Nothing is known to have come of it" in cli("lineage", "row", "--down", "--certain").stderr
    assert "not both" in cli.error("lineage", "row", "--up", "--down", status=2)


def test_a_long_chain_is_not_indented_without_end(ad, cli):
    with ad.batch() as batch:
        for number in range(1, 1_200):
            batch.create("storage", str(number), derived_from=[("storage", str(number - 1))])
    lines = cli("lineage", "storage", "1199").stdout.splitlines()
    assert (len(lines), max(map(len, lines)) < 120) == (1_200, True)


def test_a_recall_is_made_listed_and_lifted(ad, cli):
    written(ad, "raw")
    archived(ad, "raw", "tape")
    assert cli.one("recall", "raw", "--reason", "wrong gain")["tagged"] == 1
    assert cli("recall").stdout == "storage  raw  v1  wrong gain\n"
    assert cli("lineage", "tape").stdout.splitlines() == [
        "archive  tape  (Verified)  tainted",
        "└─ copy of storage  raw  (Written)  bad",
    ]
    ad.publish("storage.rewrite", "raw")
    assert "Still recalled: version 1" in cli("recall", "raw", "--lift").stderr
    assert cli.one("recall", "raw", "--lift", "--version", 1)["cleared"] == 1
