"""Two routed topologies that count by user and then by topic, one of them watched too.

The spout writes down what it emits. After each reconfiguration half of the users are new, and the rest change topic.
"""

import json
import logging
import time
from pathlib import Path
from random import Random

from streamparse import Bolt, Spout, Stream, Topology

from activedata.adapters.storm.routing import Routed
from activedata.adapters.storm.routing_control import Coordinating
from activedata.adapters.storm.routing_wiring import wire
from activedata.adapters.storm.watched import Watched

SERVERS = 3
FIELDS = ["user", "topic"]


def steps(folder):
    log = Path(folder, "steps.log")
    return [line.split()[1] for line in log.read_text().splitlines()] if log.exists() else []


class Posts(Spout):
    outputs = FIELDS

    def initialize(self, conf, context):
        self.folder, self.random, self.pending, self.number = Path(conf["folder"]), Random(0), 0, 0
        self.record = (self.folder / "emitted.jsonl").open("a", buffering=1)
        (self.folder / "spout").write_text(str(self.task_id))

    def next_tuple(self):
        time.sleep(0.02)
        if (self.folder / "stop").exists():
            if not self.pending:
                (self.folder / "acked").touch()
            return
        phase = steps(self.folder).count("settle")
        for _ in range(self.storm_conf.get("burst", 20)):
            user = 30 * phase + self.random.randrange(60)
            topic = Random(f"{phase}/{user}").randrange(12)
            # Keys that JSON or Java could change: 7 and 7.0 are one user, and a tuple arrives as a list.
            values = [self.random.choice([user, float(user)]), ("thème 𝄞", topic, None)]
            self.record.write(json.dumps(values) + "\n")
            self.number, self.pending = self.number + 1, self.pending + 1
            self.emit(values, tup_id=str(self.number))

    def ack(self, id):
        self.pending -= 1

    def fail(self, id):
        (self.folder / "failed").touch()


class Entry(Routed, Bolt):
    outputs = [Stream(FIELDS, direct=True)]

    def process(self, tup):
        self.emit(tup.values)


class Topics(Routed, Bolt):
    config = {"topology.tick.tuple.freq.secs": 1}

    def server(self):
        return f"server{self.task_id % SERVERS}"

    def initial_state(self, key):
        return {"count": 0, "tasks": set()}

    def process(self, tup):
        time.sleep(self.storm_conf.get(f"{self.component_name}.micros", 0) / 1e6)
        self.state["count"] += 1
        self.state["tasks"].add(self.task_id)

    def pack_state(self, state):
        """While there is a file "jam", a reconfiguration sticks half-way."""
        folder = Path(self.storm_conf["folder"])
        assert not (folder / "jam").exists() or steps(folder)[-1] == "prepare", f"jammed in task {self.task_id}."
        return state

    def process_tick(self, tup):
        rows = [[key, state["count"], len(state["tasks"])] for key, state in self.states().items()]
        draft = Path(self.storm_conf["folder"], f"draft{self.task_id}")
        draft.write_text(json.dumps(rows))
        draft.replace(draft.with_name(f"{self.component_name}-{self.task_id}.json"))


class Users(Topics):
    outputs = [Stream(FIELDS, direct=True)]

    def process(self, tup):
        super().process(tup)
        self.emit(tup.values)


class Coordinator(Coordinating, Bolt):
    def initialize(self, conf, context):
        self.logger.addHandler(logging.FileHandler(Path(conf["folder"], "steps.log")))


class Trends(Topology):
    posts = Posts.spec()
    entry = Entry.spec(inputs=[posts], par=2)
    users = Users.spec(inputs=[entry], par=SERVERS)
    topics = Topics.spec(inputs=[users], par=SERVERS)
    coordinator = Coordinator.spec()
    config = wire(coordinator, entry, users, topics, keys={"users": "user", "topics": "topic"}, every=0)


class WatchedPosts(Watched, Posts):
    pass


class WatchedEntry(Watched, Entry):
    pass


class WatchedUsers(Watched, Users):
    pass


class WatchedTopics(Watched, Topics):
    pass


class WatchedTrends(Topology):
    posts = WatchedPosts.spec()
    entry = WatchedEntry.spec(inputs=[posts])
    users = WatchedUsers.spec(inputs=[entry], par=2)
    topics = WatchedTopics.spec(inputs=[users], par=SERVERS)
    coordinator = Coordinator.spec()
    config = wire(coordinator, entry, users, topics, keys={"users": "user", "topics": "topic"}, every=0)
