import json
from datetime import UTC, datetime

import pytest


@pytest.fixture
def written(ad):
    ad.create("storage", "a", tags=["raw"], facts={"size": 1})
    ad.publish("storage.write", "a")


def test_publish_hands_on_every_option(cli, ad, written):
    ad.create("archive", "t")
    line = (
        "publish storage.send a --new-id t --new-fact shelf=7 --overwrite --tag sent --remove-tag raw --fact n=2 "
        "--remove-fact size --at 2020-05-17T09:30:00+02:00 --if-version 1 --part-of archive set "
        "--derived-from storage@3 b"
    )
    event = cli.one(*line.split())

    assert (event["tags"], event["facts"]) == (["sent"], {"n": 2})
    assert datetime.fromisoformat(event["at"]) == datetime(2020, 5, 17, 7, 30, tzinfo=UTC)
    assert event["linked"] == {"model": "archive", "id": "t", "version": 2}
    assert event["part_of"] == [{"model": "archive", "id": "set", "version": 1}]
    assert event["publisher"].startswith("cli:")
    assert ad.sources("storage", "a") == [("storage", "b", 3)]
    assert ad.item("archive", "t").facts == {"shelf": 7}


def test_replicas_choose_the_tokens(cli, ad, written):
    ad.publish("storage.replicate", "a")
    cli("annotate", "storage", "a", "--replica", 2, "--tag", "cold")
    cli("publish", "storage.drop", "a", "--replica", 1)
    assert [(token.replica, token.tags) for token in ad.item("storage", "a").tokens] == [(2, {"raw", "cold"})]


def test_a_key_or_exist_ok_makes_a_repeat_harmless(cli):
    assert cli.one("create", "storage", "a", "--key", "k") == cli.one("create", "storage", "a", "--key", "k")
    assert cli.one("create", "storage", "a", "--exist-ok", "--tag", "again")["tags"] == ["again"]


def test_a_fact_keeps_what_was_typed(cli, ad):
    typed = {"2048": 2048, "-3": -3, "0": 0, "0.5": 0.5, "true": True}
    text = ["007", "1e5", "1e-07", "NaN", "Infinity", "1.10", "-0", "+1", "1_0", " 1", "null", "True", "", "a=b", "[1]"]
    typed |= {value: value for value in [*text, "9" * 19, "9" * 5000, "١٢"]}
    exact = {'"2048"': "2048", "1e5": 100000.0, '[1, {"a": false}]': [1, {"a": False}]}
    words = [f"--fact={value[:30].encode().hex()}_={value}" for value in typed]
    cli("create", "storage", "a", *words, *(f"--fact=j{i}:={value}" for i, value in enumerate(exact)))

    expected = {f"{value[:30].encode().hex()}_": stored for value, stored in typed.items()}
    expected |= {f"j{i}": stored for i, stored in enumerate(exact.values())}
    assert json.dumps(ad.item("storage", "a").facts, sort_keys=True) == json.dumps(expected, sort_keys=True)


def test_a_parked_command_fires_when_it_can(cli, ad):
    parked = cli.one("publish", "storage.write", "a", "--park", "1h")
    assert parked == {"parked": True, "transition": "storage.write", "id": "a"}
    ad.create("storage", "a")
    assert ad.item("storage", "a").marking == {"storage.Written": 1}
    assert cli.one("publish", "storage.replicate", "a", "--park", "1h")["transition"] == "storage.replicate"


def test_a_permission_is_granted_only_by_a_linked_copy(cli, ad, written):
    ad.create("archive", "t")
    ad.publish("archive.verify", "t")
    cli("link", "storage", "a", "archive@1", "t")
    cli("unlink", "archive", "t", "storage", "a")

    refusal = json.loads(cli.error("publish", "storage.delete", "a", "--json", status=3))
    assert (refusal["error"], refusal["status"], refusal["marking"]) == ("NotEnabled", 3, {"storage.Written": 1})
    assert "archive.Verified" in refusal["missing"][0] and "send" in refusal["enabled"]

    cli("link", "storage", "a", "archive", "t")
    assert "Written → Terminated" in cli("publish", "storage.delete", "a").stdout


@pytest.mark.parametrize(
    ("line", "status", "complaint"),
    [
        ("create storage a", 3, "Pass --exist-ok to accept that, or --key to"),
        ("publish storage.send a", 2, "id as --new-id."),
        ("publish storage.send a --new-id t", 3, "Pass --overwrite if"),
        ("publish storage.send a --new-id=", 2, "--new-id must have"),
        ("publish storage.replicate a --overwrite", 2, "no --new-id, --new-fact or --overwrite."),
        ("publish storage.replicate a --if-version 2", 3, "and --if-version is 2."),
        ("publish storage.replicate a --replica 1 --replica 1", 2, "--replica must name"),
        ("publish storage.create b", 2, "`activedata create`"),
        ("publish storage.delete a --park 1h", 2, "cannot be parked"),
        ("publish storage.wirte a", 2, 'Did you mean "write"?'),
        ("publish storage.write new_id", 4, 'no storage item "new_id"'),
        ("create storage b --fact size", 2, "NAME=VALUE"),
        ("create storage b --fact x:=NaN", 2, "--fact x cannot be stored"),
        ("create storage b --fact x:=text", 2, "is not JSON"),
        ("create storage b --fact x=1 --fact x=2", 2, "given twice"),
        ("create storage b --at 2020-01-01T10:00", 2, "no time zone"),
        ("create storage b --at yesterday", 2, "Write a time"),
        ("create storage b --part-of storage@x a", 2, "storage@2"),
        ("create storage b\udcff", 2, 'b\\udcff" cannot be stored'),
        ("annotate storage a", 2, "Say what to change"),
        ("prune", 2, "--older-than 30d."),
        ("prune --older-than 30", 2, "needs a unit"),
    ],
)
def test_a_mistake_is_explained_in_flags(cli, ad, written, line, status, complaint):
    ad.create("archive", "t")
    assert complaint in cli.error(*line.split(), status=status)


def test_a_path_in_place_of_an_id_gets_the_id_as_a_hint(cli, written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a b").touch()
    cli("watch", "data", "--once", "--settle", "10ms")
    hint = f'The file "data/a b" is the file item "{cli.one("ls", "file")["id"]}".'
    for words in (
        ["publish", "file.doubt", "data/a b"],
        ["annotate", "file", "data/a b", "--tag", "x"],
        ["annotate", "storage", "data/a b", "--tag", "x"],
        ["link", "storage", "a", "file", "data/a b"],
        ["unlink", "file@1", "data/a b", "storage", "a"],
    ):
        assert hint in cli.error(*words, status=4)
    assert hint in cli("publish", "file.doubt", "data/a b", "--park", "1m").stdout
    assert "The file" not in cli.error("publish", "file.doubt", "data/other", status=4)
