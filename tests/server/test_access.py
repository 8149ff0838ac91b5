"""Users, with exactly the broker permissions that the deployment guide lists."""

import re
import tomllib
from pathlib import Path

import msgpack
import pika
import pytest

import activedata
from activedata import BatchError, Forbidden, InvalidInput, Model
from activedata.server import Access, Settings
from activedata.transport import wire
from tests.deployments import Plain
from tests.models import ARCHIVE, STORAGE, written
from tests.support import eventually

pytestmark = pytest.mark.slow
GUIDE = Path(__file__).parents[2] / "docs/deployment.md"
RULES = """
register = ["guest"]
admin = ["guest"]
subscribe = ["ann", "bob"]
publish = { "*" = ["guest"], "stor*" = ["ann"] }
"""


@pytest.fixture(scope="module")
def users(rabbitmq):
    [permissions] = re.findall(r"set_permissions ann '(.*)' '(.*)' '(.*)'", GUIDE.read_text())
    for name in ("ann", "bob"):
        own = [each.replace("activedata", "t[0-9a-f]+").replace("ann", name) for each in permissions]
        rabbitmq.add_user(name, f"{name}'s @secret/", *own)


@pytest.fixture
def service(deploy, users):
    settings = Settings(probation=0, access=Access.from_table(tomllib.loads(RULES)))
    with deploy(STORAGE, ARCHIVE, settings=settings) as service:
        yield service


@pytest.fixture
def ann(service):
    with activedata.connect(service.url_for("ann"), name="claims to be bob") as client:
        yield client


@pytest.fixture
def bob(service):
    with activedata.connect(service.url_for("bob")) as client:
        yield client


def test_an_event_has_the_user_whom_the_broker_vouched_for(ann):
    event = written(ann, "1")
    assert (event.publisher, event.user) == ("claims to be bob", "ann")


def test_publishing_is_limited_by_model_and_a_forbidden_entry_spoils_no_other(ad, ann, bob):
    ad.create("archive", "tape")
    with pytest.raises(BatchError, match='"ann" may not publish to "archive"'), ann.batch() as batch:
        batch.create("storage", "1")
        batch.publish("archive.verify", "tape")
        batch.link(("storage", "1"), ("archive", "tape"))
        batch.annotate("storage", "1", part_of=[("archive", "tape")])
    assert [type(result).__name__ for result in batch.results] == ["Event"] + ["Forbidden"] * 3
    for attempt in (lambda: bob.claim("storage", "1"), lambda: bob.submit("storage.write", "1").result(90)):
        with pytest.raises(Forbidden):
            attempt()
    assert (bob.status().seq, bob.item("storage", "1").marking) == (2, {"storage.Created": 1})


def test_each_right_is_needed_for_its_operations(ad, ann, tmp_path):
    assert not any(registration.changed for registration in ann.register(STORAGE, ARCHIVE))
    denied = {
        "register": [lambda: ann.register(Model("new")), lambda: ann.register(STORAGE.extend(places=["More"]))],
        "subscribe": [lambda: ad.subscribe(name="s"), ad.follow],
        "admin": [lambda: ann.retain("1d"), lambda: ann.prune("1d"), ann.verify, lambda: ann.backup(tmp_path / "b")],
    }
    for right, attempts in denied.items():
        for attempt in attempts:
            with pytest.raises(Forbidden, match=f"access.{right} does not list it"):
                attempt()


def test_no_user_can_take_or_acknowledge_anothers_events(ad, ann, bob):
    seen = []
    ann.on("storage.create", name="anns")(seen.append)
    ad.create("storage", "1")
    service = bob._session.service
    service.attend("worker", ["anns"])
    for attempt in (
        lambda: bob.on("storage.create", name="anns"),
        lambda: bob.unsubscribe("anns"),
        lambda: service.redrive("anns", [(1, 0)]),
        lambda: service.exchange("worker", "anns", [1], 10, [0, 0]),
    ):
        with pytest.raises(Forbidden, match='belongs to the user "ann"'):
            attempt()
    with pytest.raises(Forbidden, match="kept for the service's own relay"):
        bob.subscribe(name="activedata-events")
    assert (ann.drain().handled, len(seen)) == (1, 1)
    ad.unsubscribe("anns")  # an administrator may


def test_a_subscription_made_on_the_store_itself_goes_to_the_first_user_who_asks(service, ann, bob):
    with activedata.connect(service.path) as direct:
        direct.subscribe("storage.create", name="old")
        direct.create("storage", "1")
    ann.on("storage.create", name="old")(lambda event: None)
    with pytest.raises(Forbidden):
        bob.subscribe("storage.create", name="old")
    assert ann.drain().handled == 1


def test_the_broker_keeps_one_user_from_anothers_messages(service, rabbitmq, ann):
    ann.status()
    name, anns = service.deployment, ann._session.transport.caller._queue

    def eavesdrop(plain):
        own = plain.channel.queue_declare(f"{name}.reply.bob.x", exclusive=True).method.queue
        plain.channel.queue_bind(own, f"{name}.requests")

    for attempt in (
        eavesdrop,
        lambda plain: plain.channel.basic_get(anns),
        lambda plain: plain.channel.basic_get(f"{name}.json"),
        lambda plain: plain.channel.queue_declare(f"{name}.reply.ann.x"),
        lambda plain: plain.channel.basic_publish("", anns, b"forged"),
        lambda plain: plain.send(f"{name}.requests", b"", user_id="ann"),
    ):
        with Plain(rabbitmq, "bob") as plain, pytest.raises(pika.exceptions.ChannelClosedByBroker):
            plain.channel.confirm_delivery()
            attempt(plain)


@pytest.mark.parametrize(("user", "logged"), [("bob", "The reply_to of the user"), (None, "has no user_id")])
def test_the_service_answers_only_to_the_senders_own_queue(service, rabbitmq, plain, replies, caplog, user, logged):
    with Plain(rabbitmq, "bob") as bob:
        properties = {"type": "status", "content_type": wire.CONTENT_TYPE, "correlation_id": "1", "reply_to": replies}
        bob.send(f"{service.deployment}.requests", msgpack.packb([]), user_id=user, **properties)
        eventually(lambda: logged in caplog.text)
    service.client.status()
    assert plain.channel.basic_get(replies)[0] is None


@pytest.mark.parametrize(
    ("rules", "message"),
    [('admins = ["a"]', 'Did you mean "admin"'), ('admin = "a"', "must be a list"), ('publish = ["a"]', "a table")],
)
def test_a_mistake_in_the_rules_is_refused(rules, message):
    with pytest.raises(InvalidInput, match=message):
        Access.from_table(tomllib.loads(rules))


def test_a_rules_subscription_and_checkpoints_are_not_for_every_user(ann):
    with pytest.raises(Forbidden, match="belongs to a rule"):
        ann.subscribe("storage.*", name="rule/alert")
    with pytest.raises(Forbidden, match="belongs to a rule"), ann.batch() as batch:
        batch.checkpoint("rule/alert", {})
