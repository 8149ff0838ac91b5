import pytest


@pytest.fixture
def attempts(ad):
    """The handler "thumbs" has handled event 1, given up on 2 and 3, passed over 4, and not read 5."""
    seen = []

    @ad.on("storage.create", name="thumbs", tags=["jpg"], retries=0)
    def thumbnail(event):
        seen.append(event.id)
        if event.id.startswith("bad") and not event.redriven:
            raise ValueError("not an image")

    for id, tag in [("good", "jpg"), ("bad1", "jpg"), ("bad2", "jpg"), ("text", "txt")]:
        ad.create("storage", id, tags=[tag])
    ad.drain()
    ad.create("storage", "late", tags=["jpg"])
    return seen


def test_subs_shows_lag_and_dead_letters(cli, attempts):
    assert " ".join(cli("subs").stdout.splitlines()[1].split()) == "thumbs 1 0 2 0 storage.create tagged jpg"
    row = cli.one("subs", "thumbs")
    assert (row["lag"], row["dead"], row["position"], row["tags"]) == (1, 2, 4, ["jpg"])
    assert 'Did you mean "thumbs"?' in cli.error("subs", "thumb", status=4)


def test_subs_does_not_call_an_idle_handler_absent(cli, attempts):
    assert cli("subs").stdout.split()[:6] == ["NAME", "LAG", "WAITING", "DEAD", "BUSY", "TAKES"]
    assert "BUSY counts the workers" in " ".join(cli("subs", "--help").stdout.split())


def test_subs_says_why(cli, attempts):
    statuses = [cli.one("subs", "thumbs", "--why", seq)["status"] for seq in (1, 2, 4, 5)]
    assert statuses == ["handled", "dead", "unmatched", "unread"]
    assert cli("subs", "thumbs", "--why", 4).stdout.endswith('does not match this event:\n  - it lacks the tag "jpg"\n')
    assert "Name the subscription" in cli.error("subs", "--why", 1, status=2)


def test_removing_a_subscription_with_work_left_takes_force(cli, ad, attempts):
    ad.subscribe(name="idle")
    assert cli.one("subs", "idle", "--remove") == {"removed": "idle"}
    assert "1 event behind and has 2 dead letters" in cli.error("subs", "thumbs", "--remove", status=3)
    cli("subs", "thumbs", "--remove", "--force")
    assert ad.subscriptions() == []


def test_dead_letters_show_tracebacks_on_request(cli, attempts):
    brief = cli("dead-letters").stdout
    assert "thumbs  #2  storage.create  bad1" in brief and "ValueError: not an image" in brief
    assert "in thumbnail" not in brief
    assert "in thumbnail" in cli("dead-letters", "thumbs", "--traceback").stdout
    assert [(row["event"]["id"], row["attempts"]) for row in cli.rows("dead-letters")] == [("bad1", 1), ("bad2", 1)]


def test_redrive_takes_only_what_it_is_told_to(cli, ad, attempts):
    assert "--all" in cli.error("redrive", status=2)
    assert "Event 1 is not a dead letter" in cli.error("redrive", "thumbs", "--seq", 1, "--seq", 2, status=2)
    assert cli.one("redrive", "thumbs", "--seq", 3) == {"redriven": 1}
    assert cli.one("redrive", "--all") == {"redriven": 1}
    ad.drain()
    assert sorted(attempts) == ["bad1", "bad1", "bad2", "bad2", "good", "late"]
