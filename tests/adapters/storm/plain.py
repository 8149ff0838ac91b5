"""Components on pystorm alone. They leave what they see in the folder that the setting `folder` names."""

import time
from pathlib import Path

from pystorm import BatchingBolt, Bolt, ReliableSpout, Spout, TicklessBatchingBolt

from activedata.adapters.storm import Watched


def leave(component, name, text):
    with (Path(component.storm_conf["folder"]) / name).open("a") as file:
        file.write(f"{text}\n")


class Numbers(Watched, ReliableSpout):
    max_fails = 2

    def initialize(self, conf, context):
        self.numbers = iter(range(conf["numbers"]))

    def next_tuple(self):
        for number in self.numbers:
            self.emit([number], tup_id=("number", number))
            return

    def ack(self, tup_id):
        super().ack(tup_id)
        leave(self, "acked", tup_id[1])


class Shared(Watched, Spout):
    def initialize(self, conf, context):
        tasks = sorted(int(task) for task, name in context["task->component"].items() if name == self.component_name)
        path = Path(conf["folder"]) / "numbers.txt"
        self.file = self.source(path, shared=True)
        self.lines = [*enumerate(path.read_text().split(), 1)][tasks.index(self.task_id) :: len(tasks)]

    def next_tuple(self):
        if not self.lines:
            return self.file.end()
        number, text = self.lines.pop(0)
        return self.file.emit([int(text)], line=number)


class Invert(Watched, Bolt):
    def initialize(self, conf, context):
        self.began = time.monotonic()

    def process(self, tup):
        if tup.values.number == 30:  # as long as all the 29 before it, however slow the machine is
            time.sleep(0.5 + min(time.monotonic() - self.began, 10))
        time.sleep(self.storm_conf.get("pause", 0))
        self.emit([1 / (tup.values.number - 7)])

    def watch(self, tuples):
        odd = tuples.check("thirteen", lambda tup: tup.number != 13, "skip")
        return odd.process().latency_alerts("slow", factor=10, least=0.4)


class Hasty(Watched, Bolt):
    auto_ack = False

    def process(self, tup):
        self.ack(tup)
        leave(self, "hasty", 1 / (tup.values.number - 3))


class Sum(Watched, BatchingBolt):
    ticks_between_batches = 0

    def process_batch(self, key, tups):
        for tup in tups:
            [value] = tup.values
            leave(self, "values", value)


class Tickless(Watched, TicklessBatchingBolt):
    """Its batches are made on a second thread, while the first shows new tuples to the agents."""

    secs_between_batches = 0.05

    def process_batch(self, key, tups):
        inverses = [1 / (tup.values.number - 21) for tup in tups]
        time.sleep(0.01)
        assert self._current_tups == tups, "what it emitted would be anchored to others"
        leave(self, "inverses", "\n".join(map(str, inverses)))

    def watch(self, tuples):
        return tuples.check("fits", lambda tup: 1 / (tup.number - 22))
