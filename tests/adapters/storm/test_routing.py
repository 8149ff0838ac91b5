"""A routed bolt's side of the multilang protocol, message by message, and the checks of its wiring."""

import io
import logging
import time
from collections import deque

import pystorm
import pytest
from pystorm.exceptions import StormWentAwayError

from activedata import InvalidInput
from activedata.adapters.storm.routing import Routed
from activedata.adapters.storm.routing_control import Coordinating
from activedata.adapters.storm.routing_stream import ECHO_TICKS
from activedata.adapters.storm.routing_wiring import CONTROL, Wiring
from activedata.dataflow.routing import PlannerProcess, decode, encode
from activedata.dataflow.routing.messages import (
    START,
    Counts,
    Fetch,
    Flush,
    Marker,
    Order,
    Parcel,
    Plan,
    Position,
    Stage,
    Status,
    Term,
)
from activedata.dataflow.routing.packing import pack, unpack
from activedata.dataflow.routing.sketch import Tally
from activedata.dataflow.routing.tables import Tables
from tests.adapters.storm.trends import Trends

DIRECT = {"type": "DIRECT"}
TASKS = {"1": "coordinator", "2": "entry", "3": "users", "4": "users", "5": "tags", "6": "tags", "7": "other"}
MESH = ["coordinator", "entry", "users", "tags"]
BEAT = {"id": "h", "comp": "", "stream": "__heartbeat", "task": -1, "tuple": []}
PLAN = Plan(
    Tables({"users": {'"ada"': 1, '"bob"': 0}, "tags": {'"x"': 0}}),
    Tables({"users": {'"ada"': 0, '"bob"': 1}, "tags": {'"x"': 1}}),
)


def handshake():
    """Of task 3, which gets ada from task 4 and gives it bob."""
    groupings = {name: {CONTROL: DIRECT} for name in MESH}
    groupings["entry"]["default"] = DIRECT
    return {"activedata.routing.keys": {"users": "user", "tags": "tag"}}, {
        "taskid": 3,
        "componentid": "users",
        "task->component": dict(TASKS),
        "source->stream->grouping": groupings,
        "source->stream->fields": {"entry": {"default": ["user", "tag"]}},
        "stream->outputfields": {"default": ["tag", "count"], "side": ["count"]},
        "stream->target->grouping": {CONTROL: dict.fromkeys(MESH, DIRECT), "default": {"tags": DIRECT}},
    }


class Count(Routed, pystorm.Bolt):
    def initial_state(self, key):
        return 0

    def process(self, tup):
        if tup.values.tag == "ask":
            self.emit([self.state], stream="side", need_task_ids=True)
        self.state += 1
        self.emit(["x", self.state])


class Storm:
    """In the place of a bolt's serializer."""

    output_stream = None

    def __init__(self, kind=Count):
        self.bolt, self.inbox, self.sent = kind(io.BytesIO(), io.BytesIO(), None), deque(), []
        self.bolt.serializer = self
        self.bolt._setup_component(*handshake())
        self.birth = getattr(self.control()[0], "birth", None)

    def send_message(self, message):
        self.sent.append(message)

    def read_message(self):
        if not self.inbox:
            raise StormWentAwayError
        return self.inbox.popleft()

    def give(self, *messages):
        """Returns what was acked, failed or emitted of the user's, in order."""
        self.inbox += messages
        self.sent.clear()
        with pytest.raises(StormWentAwayError):
            while True:
                self.bolt._run()
        return [
            (each["task"] % 2**32, *each["tuple"], *each["anchors"])
            if "task" in each
            else (each["command"], each["id"])
            for each in self.sent
            if each.get("id", "control") != "control" or ("task" in each and each.get("stream") != CONTROL)
        ]

    def control(self):
        return [decode(text.lstrip("0123456789")) for _, text in self.texts() if "{" in text]

    def texts(self):
        return [(each["task"] % 2**32, each["tuple"][0]) for each in self.sent if each.get("stream") == CONTROL]

    def order(self, stage):
        return said(1, Order(Term(0, 1), self.birth, Position(1, stage), PLAN))


def said(task, message):
    return delivered(task, encode(message))


def delivered(task, text):
    return {"id": "control", "comp": TASKS[str(task)], "stream": CONTROL, "task": task, "tuple": [text]}


def post(id, user, tag="x"):
    return {"id": id, "comp": "entry", "stream": "default", "task": 2, "tuple": [user, tag]}


@pytest.fixture(autouse=True)
def pystorms_log_handlers_go(monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [*logging.getLogger().handlers])


def test_a_task_that_has_no_tables_holds_its_tuples_and_answers_heartbeats():
    storm = Storm()
    assert storm.give(post("1", "bob"), BEAT) == []
    assert {"command": "sync"} in storm.sent and len(storm.control()) == 1
    assert storm.give(storm.order(Stage.PREPARE)) == [(5, "x", 1, "1"), ("ack", "1")]


def test_a_tuple_that_waits_for_its_state_is_acked_only_once_processed():
    storm = Storm()
    assert storm.give(storm.order(Stage.SWITCH), post("1", "ada"), post("2", "ada")) == []
    parcel = Parcel(Fetch(1, storm.birth, 0), [('"ada"', pack(40))], last=True)
    done = storm.give(said(4, parcel), post("3", "ada"), said(4, parcel))
    assert done == [each for n in (1, 2, 3) for each in [(6, "x", 40 + n, str(n)), ("ack", str(n))]]
    assert storm.bolt.states() == {"ada": 43}


def test_state_does_not_leave_while_the_bolt_waits_for_task_ids_and_a_late_tuple_fails():
    storm = Storm()
    storm.give(storm.order(Stage.SWITCH), said(4, Fetch(1, 9, 0)))
    done = storm.give(post("1", "bob", "ask"), post("2", "bob"), said(2, Marker(1)), [7], post("3", "bob"))
    assert done[-2:] == [("ack", "2"), ("fail", "3")]
    [parcel] = [each for each in storm.control() if isinstance(each, Parcel)]
    assert [(label, unpack(state)) for label, state in parcel.states] == [('"bob"', 2)]


def test_a_bolts_own_classes_move_through_its_hooks():
    class Turning(Count):
        def initial_state(self, key):
            return 1j

        def pack_state(self, state):
            return state.real, state.imag

        def unpack_state(self, plain):
            return complex(*plain)

    storm = Storm(Turning)
    storm.give(storm.order(Stage.SWITCH), post("1", "bob"), said(2, Marker(1)), said(4, Fetch(1, 9, 0)))
    [[(_, packed)]] = [each.states for each in storm.control() if isinstance(each, Parcel)]
    storm.give(said(4, Parcel(Fetch(1, storm.birth, 0), [('"ada"', packed)], last=True)))
    assert storm.bolt.states() == {"ada": 1 + 1j}
    storm.bolt.forget("ada")
    assert storm.bolt.states() == {}


def test_only_markers_go_straight_to_another_task():
    storm, flush = Storm(), encode(Flush(1))
    storm.give(storm.order(Stage.SWITCH), delivered(1, f"5 {flush}"))
    assert [each for each in storm.texts() if each[0] != 1] == [(5, encode(Marker(1)))]
    assert {(1, f"2 {flush}"), (1, f"4 {encode(Fetch(1, storm.birth, 0))}")} < set(storm.texts())


def test_a_task_asks_again_only_once_its_last_requests_have_been_passed_on_or_lost():
    def asks(*messages):
        storm.give(*messages)
        return storm.control().count(Flush(1))

    storm = Storm()
    assert asks(storm.order(Stage.SWITCH)) == asks(BEAT, BEAT, BEAT) == 1
    assert asks(delivered(1, "3 "), *[BEAT] * (1 + ECHO_TICKS)) == 1
    assert asks(BEAT) == 1


def test_a_bolt_that_raises_keeps_its_state_unless_it_chooses_to_exit():
    class Exiting(Count):
        exit_on_exception = True

    assert (Count.exit_on_exception, type("Child", (Exiting,), {}).exit_on_exception) == (False, True)


def test_wire_bounds_the_tuples_in_flight():
    assert Trends.config["topology.max.spout.pending"] == 1_000


def test_the_coordinator_goes_on_whatever_the_planner_raises(monkeypatch):
    class Coordinator(Coordinating, pystorm.Bolt):
        def _setup_component(self, conf, context):
            del context["stream->target->grouping"]["default"]
            conf |= {"topology.name": "trends", "activedata.routing.every": 0}
            super()._setup_component(conf, context | {"taskid": 1, "componentid": "coordinator"})

    def decide(self, request):
        raise MemoryError

    monkeypatch.setattr(PlannerProcess, "decide", decide)
    monkeypatch.setattr("activedata.adapters.storm.routing_control.log_to_stderr", lambda: None)
    monkeypatch.delenv("ACTIVEDATA_URL", raising=False)
    storm, members = Storm(Coordinator), range(2, 7)
    term = storm.control()[0].term
    storm.give(*(said(task, Status(term, 1, "host", START, ready=True, plan=Plan())) for task in members), BEAT)
    storm.give(*(said(task, Counts(term, 1, Tally("users").take())) for task in members))
    deadline = time.monotonic() + 60
    while not any(getattr(message, "period", None) == 2 for message in storm.control()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
        storm.give(BEAT)


def test_misuse_is_refused():
    storm = Storm()
    storm.give(storm.order(Stage.DONE))
    with pytest.raises(InvalidInput, match="only there while"):
        storm.bolt.state += 1
    with pytest.raises(InvalidInput, match="takes no direct_task"):
        storm.bolt.emit(["x", 1], direct_task=5)
    with pytest.raises(InvalidInput, match="too short"):
        storm.bolt.emit([])
    for bases in (pystorm.Bolt, Routed), (Routed, pystorm.Spout), (Routed, pystorm.BatchingBolt):
        with pytest.raises(TypeError, match="Routed"):
            type("Wrong", bases, {})


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["stream->target->grouping", CONTROL, "tags"], None, f'"tags" must read the stream "{CONTROL}" of "users"'),
        (["source->stream->grouping", "users"], None, f'"users" must read the stream "{CONTROL}" of "users"'),
        (["source->stream->grouping", "entry", "default"], {"type": "FIELDS"}, "by direct grouping, from a Routed"),
        (["stream->target->grouping", "default", "other"], DIRECT, '"other" would get nothing'),
        (["stream->outputfields", "default"], ["tags"], 'keyed by "tag", which is no field.*Did you mean "tags"'),
        (["task->component", "8"], "coordinator", "with one task"),
        (["activedata.routing.keys"], None, "Set activedata.routing.keys"),
        (["activedata.routing.keys", "user"], "user", 'no component. Did you mean "users"'),
        (["activedata.routing.evry"], 1, 'Did you mean "every"'),
        (["activedata.routing.every"], -1, "activedata.routing.every"),
    ],
)
def test_wiring_that_would_lose_tuples_is_refused_at_the_start(path, value, cause):
    conf, context = handshake()
    part = conf if path[0].startswith("activedata") else context
    for name in path[:-1]:
        part = part[name]
    part[path[-1]] = value
    if value is None:
        del part[path[-1]]
    with pytest.raises(InvalidInput, match=cause):
        Wiring(conf, context)
