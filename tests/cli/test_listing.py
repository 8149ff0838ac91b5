import pytest


@pytest.fixture
def lab(ad):
    with ad.batch() as batch:
        for id, tag, size in [("raw/a", "jpg", 1), ("raw/b", "png", 2), ("写真", "jpg", 3)]:
            batch.create("storage", id, tags=[tag], facts={"size": size})
        batch.publish("storage.write", "raw/a")
        batch.publish("storage.send", "raw/a", new_id="t")
        batch.publish("archive.verify", "t")
        batch.publish("storage.delete", "raw/a")


@pytest.mark.parametrize(
    ("line", "ids"),
    [
        ("", ["raw/a", "raw/b", "写真", "t"]),
        ("storage --live", ["raw/b", "写真"]),
        ("--ended", ["raw/a"]),
        ("storage --place Created --tag jpg", ["写真"]),
        ("--place archive.Verified", ["t"]),
        ("--where facts.size==2", ["raw/b"]),
        ("--prefix raw/", ["raw/a", "raw/b"]),
        ("--older-than 1d", []),
    ],
)
def test_ls_filters(cli, lab, line, ids):
    assert [row["id"] for row in cli.rows("ls", *line.split())] == ids


def test_ls_is_a_table_and_an_empty_one_leaves_stdout_empty(cli, lab):
    heading, row = cli("ls", "archive").stdout.splitlines()
    assert heading.split() == ["MODEL", "PLACE", "AGE", "TAGS", "ID"]
    assert row.startswith("archive  Verified  ") and row[heading.index("TAGS") :] == "jpg   t"
    empty = cli("ls", "--tag", "none")
    assert (empty.stdout, empty.stderr) == ("", "No items match.\n")


@pytest.mark.parametrize(
    ("line", "seqs"),
    [
        ("", [1, 2, 3, 4, 5, 6, 7, 8]),
        ("-n 2", [7, 8]),
        ("-n 0", []),
        ("--since 5", [6, 7, 8]),
        ("archive.* storage.write", [4, 6, 7]),
        ("--tag png", [2]),
        ("--where facts.size>1 -n 1", [3]),
    ],
)
def test_tail_filters(cli, lab, line, seqs):
    assert [row["seq"] for row in cli.rows("tail", *line.split())] == seqs


def test_tail_finds_rare_events_far_back_once_each(cli, ad):
    rare = [1, 500, 501, 4_500, 4_501, 5_500]
    with ad.batch() as batch:
        for seq in range(1, 5_501):
            batch.create("archive", str(seq), tags=["rare"] * (seq in rare))
    assert [row["seq"] for row in cli.rows("tail", "--tag", "rare")] == rare
    assert [row["seq"] for row in cli.rows("tail", "--tag", "rare", "-n", 4)] == rare[-4:]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("tail storage.wirte", 'Did you mean "write"?'),
        ("tail --since 99", "the log ends at event 0"),
        ("tail --since 0 -n 1", "not both"),
        ("ls storage --place Writen", 'Did you mean "Written"?'),
        ("ls --older-than soon", "--older-than"),
    ],
)
def test_a_filter_that_could_never_match_is_refused(cli, line, complaint):
    assert complaint in cli.error(*line.split(), status=2)


def test_a_standing_alarm_is_hard_to_miss_until_it_is_cleared(cli, ad):
    ad.create("storage", "a")
    ad.create("alarm", "disk", facts={"message": "The disk is full."})
    for line in ("show storage a", "ls", "tail", "models", "subs", "dead-letters", "verify"):
        assert "An alarm stands (disk)." in cli(*line.split()).stderr
    assert "The disk is full." in cli("alarms", status=1).stdout
    assert cli.one("alarms", status=1)["id"] == "disk"

    cli("publish", "alarm.clear", "disk")
    assert cli.rows("alarms") == []
    assert cli("ls").stderr == ""
