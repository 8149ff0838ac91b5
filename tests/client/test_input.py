"""Bad input gets an error that names the cause, and leaves the log as it was."""

import enum
import signal
from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction
from pathlib import Path

import pytest

from activedata import InvalidInput, InvalidModel, Unavailable

LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": 12345}, "An id must be a string, not int 12345"),
        ({"id": ""}, "An id must have 1 to 16,384 characters"),
        ({"id": "x" * 20_000}, "has 20,000"),
        ({"id": "caf\udce9"}, r'"caf\\udce9" cannot be stored: character 4'),
        ({"id": "a\x00"}, "cannot be stored: character 2"),
        ({"id": Path("a")}, "not PosixPath"),
        ({"tags": "jpg"}, r'tags must be a list, not a string: write \["jpg"\]'),
        ({"tags": [["jpg"]]}, "A tag must be a string"),
        ({"tags": [str(number) for number in range(300)]}, "the limit is 256"),
        ({"remove_tags": "jpg"}, "remove_tags must be a list"),
        ({"facts": [1]}, "facts must be a mapping"),
        ({"facts": {"a": {1: 2}}}, "A name in facts.a must be a string"),
        ({"facts": {"a": [1, float("nan")]}}, r"facts.a\[1\] cannot be stored: nan"),
        ({"facts": {"a": 2**63}}, "64 bits"),
        ({"facts": {"a": "\udce9"}}, "facts.a .* cannot be stored"),
        ({"facts": {"a": datetime.now(UTC)}}, "it is a datetime.*isoformat"),
        ({"facts": {"a": LOOP}}, "nested more than 16"),
        ({"facts": {"a": "x" * 70_000}}, "limit of 65,536 bytes"),
        ({"facts": {"a": [[[0] * 1_000] * 1_000] * 1_000}}, "limit of 65,536 bytes"),
        ({"derived_from": ("storage", "1")}, r"each item of derived_from must be a \(model, id\)"),
        ({"part_of": "set"}, "part_of must be a list"),
        ({"at": datetime(2026, 1, 1)}, "with a time zone"),  # noqa: DTZ001
        ({"key": 1}, "A key must be a string"),
        ({"if_version": "1"}, "if_version must be a whole number"),
    ],
)
def test_what_cannot_be_stored_is_refused_by_name(ad, options, message):
    with pytest.raises(InvalidInput, match=message):
        ad.create(**{"model": "storage", "id": "1", **options})
    assert ad.status().seq == 0


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda ad: ad.create("Storage", "1"), 'Did you mean "storage"'),
        (lambda ad: ad.publish("storage.wirte", "1"), 'Did you mean "write"'),
        (lambda ad: ad.submit("storage.wirte", "1"), 'Did you mean "write"'),
        (lambda ad: ad.publish("write", "1"), "named with its model"),
        (lambda ad: ad.publish("storage.create", "1"), "by calling create"),
        (lambda ad: ad.find("storage", place="Writen"), 'Did you mean "Written"'),
        (lambda ad: ad.find("storage", tags="jpg"), "must be a list"),
        (lambda ad: ad.on("storage.wirte", name="h"), 'Did you mean "write"'),
        (lambda ad: ad.on("storag.*", name="h"), 'Did you mean "storage"'),
        (lambda ad: ad.on("storage", name="h"), "must name a model and a transition"),
        (lambda ad: ad.on("storage.*", name="h", where="size > 1"), "Write facts.size"),
        (lambda ad: ad.on("storage.*", name="h", since=99), "the log ends at"),
        (lambda ad: ad.register([]), "each as an argument of its own"),
    ],
)
def test_a_near_miss_gets_a_suggestion(ad, attempt, message):
    with pytest.raises((InvalidInput, InvalidModel), match=message):
        attempt(ad)


def test_any_text_and_any_json_come_back_as_they_went_in(service, ad):
    class Level(enum.StrEnum):
        HIGH = "high"

    id = "'; DROP TABLE log; --\n\t%_ 数据 🙂 " + "é" * 10_000
    facts = {"a b": {"nested": [1, 2.5, None, "", True]}, "big": 2**63 - 1}
    at = datetime(1969, 7, 20, 21, 17, 40, 123456, timezone(timedelta(hours=1)))
    ad.create(
        "storage",
        id,
        tags=[Level.HIGH, "ü"],
        facts={**facts, "half": Fraction(1, 2), "pair": (1, 2)},
        at=at,
        key=id,
        part_of=[("archive", "set", signal.SIGHUP)],
    )
    ad.close()
    [event] = service.connect().history("storage", id)
    assert (event.id, event.tags, event.at) == (id, {"high", "ü"}, at)
    assert event.facts == {**facts, "half": 0.5, "pair": [1, 2]}


def test_changing_a_result_changes_nothing_in_the_store(ad):
    ad.create("storage", "1", facts={"runs": [1]}).facts["runs"].append(2)
    ad.item("storage", "1").facts["runs"].append(3)
    assert ad.publish("storage.write", "1").facts == {"runs": [1]}


def test_a_closed_client_says_so(ad):
    ad.close()
    for attempt in (lambda: ad.create("storage", "1"), ad.status, ad.drain, ad.start):
        with pytest.raises(Unavailable, match="closed"):
            attempt()
