"""Programs in other languages: JSON in, and JSON out."""

import json

import pika
import pytest

import activedata
from activedata.server import Settings
from tests.models import ARCHIVE, STORAGE, archived, written
from tests.support import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def send(service, plain):
    def send(document, **properties):
        body = document if isinstance(document, bytes) else json.dumps(document).encode()
        plain.send(f"{service.deployment}.json", body, delivery_mode=2, **properties)

    return send


def test_commands_mean_what_the_clients_verbs_do(ad, send, plain, replies):
    commands = [
        {"verb": "create", "model": "storage", "id": "1", "tags": ["jpg"], "at": "2026-05-17T11:30:00+02:00"},
        {"transition": "storage.write", "id": "1", "facts": {"size": 5}, "key": None},
        {"transition": "storage.send", "id": "1", "new_id": "tape", "derived_from": [["storage", "raw"]]},
        {"transition": "storage.write", "id": "2", "park": "1m"},
        {"transition": "storage.write", "id": "1"},
        {"transition": "storage.delete", "id": "1"},
    ]
    send(commands, message_id="m1", app_id="detector", reply_to=replies, correlation_id="c")
    _, properties, body = plain.receive(replies)
    created, wrote, _, parked, twice, permission = json.loads(body)["results"]
    assert (properties.correlation_id, parked, twice["error"]) == ("c", {"parked": True}, "NotEnabled")
    assert "is a permission" in permission["message"]
    assert created["event"]["at"] == "2026-05-17T09:30:00.000000+00:00"
    assert [wrote["event"][name] for name in ("facts", "publisher", "user")] == [{"size": 5}, "detector", "guest"]
    assert ad.lifecycle("archive", "tape").marking == {"storage.Written": 1, "archive.Created": 1}


def test_messages_wait_for_the_service_keep_their_order_and_apply_once(service, ad, send):
    written(ad, "1")
    service.stop()
    for number in [*range(150), 0, 149]:
        send({"transition": "storage.replicate", "id": "1", "facts": {"n": number}}, message_id=str(number))
    send({"verb": "create", "model": "archive", "id": "last"}, message_id="last")
    service.start()
    eventually(lambda: list(ad.find("archive")))
    assert [event.facts["n"] for event in ad.history("storage", "1")[2:]] == list(range(150))


@pytest.mark.parametrize(
    ("document", "properties", "message"),
    [
        (b"\xff{", {}, "not JSON in UTF-8"),
        (b"[" * 100_000, {}, "not JSON"),
        (b'{"verb": "create", "model": "storage", "id": "1", "facts": {"a": NaN}}', {}, "not JSON"),
        (7, {}, "must be a table"),
        ({"verb": "create", "model": "storag", "id": "1"}, {}, 'Did you mean "storage"'),
        ({"verb": "creat"}, {}, 'Did you mean "create"'),
        ({"transition": "storage.write"}, {}, 'needs "id"'),
        ({"transition": "storage.write", "id": 1}, {}, "An id must be a string"),
        ({"transition": "storage.write", "id": "1", "tag": ["a"]}, {}, 'Did you mean "tags"'),
        ({"transition": "storage.write", "id": "1", "at": "2026-05-17 09:30"}, {}, "with its zone"),
        ({"transition": "storage.send", "id": "1", "overwrite": "false"}, {}, "true or false"),
        ({"transition": "storage.write", "id": "1"}, {"message_id": None}, "needs a message_id"),
        ({"transition": "storage.write", "id": "1"}, {"user_id": None}, "has no user_id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_message_that_is_not_understood_is_kept_and_raises_an_alarm(
    service, ad, send, plain, document, properties, message
):
    send(document, **{"message_id": "bad", **properties})
    send({"verb": "create", "model": "storage", "id": "good"}, message_id="good")
    assert plain.receive(f"{service.deployment}.rejected")[2] in (document, json.dumps(document, default=repr).encode())
    eventually(lambda: list(ad.find("storage")))
    assert message in ad.item("alarm", "rejected-messages").facts["message"]


@pytest.fixture
def relayed(deploy, plain):
    """Gives a service that relays events, and a queue that is bound to them."""
    with deploy(STORAGE, ARCHIVE, settings=Settings(events=True, probation=0)) as service:
        written(service.client, "first")
        eventually(lambda: service.client.subscriptions()[0].lag == 0)

        def bind(key="#", arguments=None):
            queue = plain.channel.queue_declare("", exclusive=True, arguments=arguments).method.queue
            plain.channel.queue_bind(queue, f"{service.deployment}.events", key)
            return service, queue

        yield bind


def test_events_reach_a_bound_queue_in_order_across_a_restart(relayed, plain):
    service, queue = relayed("*.write")
    written(service.client, "1", tags=["jpg"])
    key, properties, body = plain.receive(queue)
    assert (key, properties.content_type, json.loads(body)["tags"]) == ("storage.write", "application/json", ["jpg"])

    eventually(lambda: service.client.subscriptions()[0].lag == 0)
    service.stop()
    with activedata.connect(service.path) as direct:
        for number in range(2, 30):
            written(direct, str(number))
    service.start()
    assert [json.loads(plain.receive(queue)[2])["id"] for _ in range(28)] == [str(n) for n in range(2, 30)]


def test_events_are_not_published_unless_asked_for(service, ad, plain):
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="NOT_FOUND"):
        plain.channel.exchange_declare(f"{service.deployment}.events", passive=True)
    assert ad.subscriptions() == []


def test_a_command_that_was_refused_stays_refused_when_its_message_comes_again(ad, send, plain, replies):
    written(ad, "1")
    archived(ad, "1", "tape")

    def outcome(document, id):
        send(document, message_id=id, reply_to=replies)
        return json.loads(plain.receive(replies)[2])["results"][0].get("error")

    verify = {"transition": "archive.verify", "id": "tape"}
    assert outcome(verify, "verdict") == "NotEnabled"
    assert outcome({"transition": "storage.send", "id": "1", "new_id": "tape", "overwrite": True}, "copy") is None
    assert outcome(verify, "verdict") == "NotEnabled"
    assert outcome(verify, "copy") == "KeyReused"
    assert ad.item("archive", "tape").marking == {"archive.Created": 1}


def test_an_event_too_large_for_the_broker_is_cut_and_holds_up_no_other(relayed, plain):
    service, queue = relayed()
    written(service.client, "1", derived_from=[("archive", f"{'é' * 3_000}{number}") for number in range(1_000)])
    assert [json.loads(plain.receive(queue)[2]).get("truncated") for _ in "12"] == [True, None]


def test_a_queue_that_refuses_events_raises_an_alarm_and_misses_none(relayed, plain):
    service, queue = relayed("storage.*", {"x-max-length": 1, "x-overflow": "reject-publish"})
    ad = service.client
    for id in "123":  # the broker lets one more in than the limit
        ad.create("storage", id)
        eventually(lambda: ad.subscriptions()[0].lag == 0 or list(ad.find("alarm")))
    assert "refuses events" in ad.item("alarm", "relay").facts["message"]
    seen = set()
    plain.channel.basic_consume(queue, lambda *message: seen.add(json.loads(message[-1])["id"]), auto_ack=True)
    eventually(lambda: plain.connection.process_data_events() or seen == set("123"))
    eventually(lambda: not ad.item("alarm", "relay").live)
