"""The real members and coordinator on a network whose every choice is drawn from a seed.

Tuples go from two entries to three tasks of "a", and on to four of "b". A key's state is the list of its tuples.
"""

from collections import defaultdict, deque
from itertools import count
from random import Random

from activedata.dataflow.routing import (
    Coordinator,
    Decide,
    Fate,
    Member,
    Resume,
    Send,
    Step,
    Verdict,
    decode,
    encode,
    label_of,
)
from activedata.dataflow.routing.messages import Stage
from activedata.dataflow.routing.tables import Tables

COORDINATOR = 1
TASKS = {"entry": [2, 3], "a": [4, 5, 6], "b": [7, 8, 9, 10]}
KEYED = {"a": TASKS["a"], "b": TASKS["b"]}
SENDERS = {"entry": [], "a": TASKS["entry"], "b": TASKS["a"]}
NEXT = {"entry": "a", "a": "b"}
OPERATORS = {task: name for name, tasks in TASKS.items() for task in tasks}
LABELS = [label_of(number) for number in range(8)]


class Network:
    """`loss` is the chance that a message is lost, and again that a copy comes at any later time."""

    def __init__(self, seed, *, loss=0.0, ordered=True, **options):
        self.random, self.loss, self.ordered, self.options = Random(seed), loss, ordered, options
        self.channels, self.strays, self.requests = defaultdict(deque), [], []
        self.sent, self.rejected, self.steps = [], [], []
        self.is_planning, self.most_held, self.now = True, 0, 0
        self.births, self.members = count(1), {}
        self.clock = iter(self.random.sample(range(1, 10**6), 200))  # it jumps either way
        self.waiting = {task: {} for task in OPERATORS}
        for task in (COORDINATOR, *OPERATORS):
            self.restart(task)

    def restart(self, task):
        if task == COORDINATOR:
            self.coordinator = Coordinator(list(OPERATORS), keyed=KEYED, birth=next(self.clock), every=0)
            self.requests.clear()
            return
        name = OPERATORS[task]
        self.rejected += [(task, each) for each in self.waiting[task].values()]  # they time out
        self.waiting[task] = {}
        self.members[task] = Member(
            task,
            name,
            keyed=KEYED,
            senders=SENDERS[name],
            coordinator=COORDINATOR,
            server=f"host{task % 3}",
            birth=next(self.births),
            **self.options,
        )

    def emit(self):
        keys = {name: self.random.choice(LABELS) for name in KEYED}
        self.sent.append(each := {"number": len(self.sent), "from": 0, **keys})
        self.channels[0, self.random.choice(TASKS["entry"])].append(each)

    def step(self):
        chance, busy = self.random.random(), [pair for pair, channel in self.channels.items() if channel]
        if chance < 0.06 or not busy:
            self.tick(self.random.choice([COORDINATOR, *OPERATORS]))
        elif chance < 0.12 and self.strays:
            self.deliver(*self.strays.pop(self.random.randrange(len(self.strays))))
        else:
            channel = self.channels[pair := self.random.choice(busy)]
            if not self.ordered:
                channel.rotate(self.random.randrange(len(channel)))
            self.deliver(*pair, channel.popleft())

    def run_until(self, condition, *, rate=0.1, crashes=0.0, mortal=()):
        for _ in range(100_000):
            if condition():
                return
            if self.random.random() < rate:
                self.emit()
            if self.random.random() < crashes:
                self.restart(self.random.choice(mortal))
            self.step()
        raise AssertionError(f"stuck at {self.coordinator.position}, after {self.transitions()[-5:]}")

    def settle(self):
        """Lets the last plan finish and every tuple arrive."""
        self.is_planning = False
        self.run_until(self.is_quiet, rate=0)

    def is_quiet(self):
        positions = {self.coordinator.position, *(member.position for member in self.members.values())}
        if len(positions) > 1 or positions.pop().stage is not Stage.DONE or any(self.waiting.values()):
            return False
        return not any(isinstance(each, dict) for channel in self.channels.values() for each in channel)

    def transitions(self):
        return [step.transition for step in self.steps]

    def states(self, name):
        """Fails if a key has state in two tasks."""
        found = [pair for task in TASKS[name] for pair in self.members[task].states.items()]
        assert len(found) == len(dict(found))
        return dict(found)

    def tick(self, task):
        if task != COORDINATOR:
            self.do(task, self.members[task].tick())
        elif self.requests:
            self.requests.pop()
            self.do(task, self.coordinator.decided(Verdict(self.tables() if self.is_planning else None, "by chance")))
        else:
            self.now += 1
            self.do(task, self.coordinator.tick(self.now))

    def tables(self):
        some = {name: self.random.sample(LABELS, 6) for name in KEYED}
        return Tables({name: {each: self.random.randrange(len(KEYED[name])) for each in some[name]} for name in KEYED})

    def deliver(self, sender, task, message):
        if isinstance(message, dict):
            self.process(task, message)
        elif isinstance(message, tuple):  # a copy, which from here on may be overtaken by anything
            self.strays.append((sender, task, *message))
        else:
            self.do(task, self.members.get(task, self.coordinator).receive(sender, decode(message)))

    def process(self, task, each):
        member, name = self.members[task], OPERATORS[task]
        label = each.get(name)
        self.waiting[task].pop(each["number"], None)
        fate = member.admit(label, each)
        if fate is Fate.HELD:
            self.waiting[task][each["number"]] = each
            self.most_held = max(self.most_held, member.held)
        elif fate is Fate.REJECTED:
            self.rejected.append((task, each))
        else:
            if label is not None:
                member.states.setdefault(label, []).append((each["number"], each["from"]))
                self.states(name)
            if target := NEXT.get(name):
                self.channels[task, member.route(target, each[target], label)].append({**each, "from": task})

    def do(self, task, instructions):
        for instruction in instructions:
            match instruction:
                case Send(receiver, message):
                    if self.random.random() >= self.loss:
                        self.channels[task, receiver].append(encode(message))
                    if self.random.random() < self.loss:
                        self.channels[task, receiver].append((encode(message),))
                case Resume(tuples):
                    for each in tuples:
                        self.process(task, each)
                case Decide(request):
                    self.requests.append(request)
                case Step():
                    self.steps.append(instruction)
