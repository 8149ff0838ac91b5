"""The faults, and their seeded schedule. Each strikes, lasts for a while, and then mends what it broke.

A seed fixes which faults come, in what order and for how long. What each one interrupts is up to the machine.
"""

import itertools
import random
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from tests.chaos.deployment import WORKER_TIMEOUT


@dataclass(frozen=True)
class Kind:
    name: str
    target: str
    """Faults that overlap have different targets."""
    weight: float
    seconds: tuple[float, float]
    act: Callable


@dataclass(frozen=True)
class Fault:
    kind: Kind
    delay: float
    """Seconds after the start of its episode."""
    seconds: float
    pick: int
    """Chooses among the processes that it could strike."""

    def inflict(self, deployment):
        time.sleep(self.delay)
        deployment.note(f"begin: {self.kind.name}, {self.seconds:.1f} s")
        victim = self.kind.act(deployment, self)
        deployment.note(f"end: {self.kind.name}" + (f" ({victim})" if victim else ""))

    def among(self, members):
        return members[self.pick % len(members)]


def _restart(choose, ending="kill"):
    def act(deployment, fault):
        victim = choose(deployment, fault)
        name = str(victim) if victim in deployment.members else None
        getattr(victim, ending)()
        time.sleep(fault.seconds)
        victim.start()
        return name

    return act


def _suspend(choose):
    def act(deployment, fault):
        victim = choose(deployment, fault)
        victim.process.send(signal.SIGSTOP)
        time.sleep(fault.seconds)
        victim.process.send(signal.SIGCONT)
        return str(victim)

    return act


def _cut(name):
    """Lets one direction or both go silent first, so that a request is lost, or is applied and its answer lost."""

    def act(deployment, fault):
        proxy = deployment.proxies[name]
        requests, replies = fault.among([(False, True), (False, True), (True, False), (True, True), (False, False)])
        proxy.freeze(requests=requests, replies=replies)
        time.sleep(fault.seconds)
        count = proxy.cut()
        proxy.thaw()
        return f"{count} connections"

    return act


def _freeze(deployment, fault):
    """What was held back arrives late, perhaps after its sender has given up on it."""
    name = fault.among(["publishers", "workers", "services"])
    deployment.proxies[name].freeze()
    time.sleep(fault.seconds)
    deployment.proxies[name].thaw()
    return name


def _alarm(deployment, fault):
    deployment.broker.memory_alarm(True)
    time.sleep(fault.seconds)
    deployment.broker.memory_alarm(False)


def _abandon_spool(deployment, fault):
    """Ends the submitting publisher while it is cut off, which leaves its successor a spool to drain."""
    proxy = deployment.proxies["publishers"]
    [victim] = [publisher for publisher in deployment.publishers if publisher.role == "submit"]
    name = str(victim)
    proxy.freeze()
    time.sleep(fault.seconds)
    fault.among([victim.stop, victim.stop, victim.kill])()
    proxy.cut()
    proxy.thaw()
    victim.start()
    return name


def _service(deployment, _):
    return deployment.active_service()


def _worker(deployment, fault):
    return fault.among(deployment.workers)


def _publisher(deployment, fault):
    return fault.among(deployment.publishers)


KINDS = [
    Kind("kill the service", "service", 9, (0, 0.5), _restart(_service)),
    Kind("stop the service", "service", 2, (0, 0.5), _restart(_service, "stop")),
    Kind("suspend the service briefly", "service", 5, (0.2, 2), _suspend(_service)),
    Kind("suspend the service past a takeover", "service", 4, (6, 8), _suspend(_service)),
    Kind("kill the broker", "broker", 4, (0, 0.5), _restart(lambda deployment, _: deployment.broker)),
    Kind("raise a memory alarm", "broker", 3, (0.5, 2.5), _alarm),
    Kind("kill the database", "database", 6, (0, 0.5), _restart(lambda deployment, _: deployment.database)),
    Kind("cut the database's connections", "database", 6, (0.05, 0.5), _cut("store")),
    Kind("kill a worker", "worker", 14, (0, 0.5), _restart(_worker)),
    Kind("suspend a worker", "worker", 4, (WORKER_TIMEOUT - 1, WORKER_TIMEOUT + 2), _suspend(_worker)),
    Kind("kill a publisher", "publishers", 5, (0, 0.2), _restart(_publisher)),
    Kind("abandon a spool", "publishers", 3, (1, 3), _abandon_spool),
    Kind("cut the publishers' connections", "publishers", 14, (0.05, 0.5), _cut("publishers")),
    Kind("cut the workers' connections", "workers", 10, (0.05, 0.5), _cut("workers")),
    Kind("cut the service's connections", "services", 10, (0.05, 0.5), _cut("services")),
    Kind("freeze connections", "network", 3, (1, 4), _freeze),
]


def kinds_for(store):
    return [kind for kind in KINDS if store == "postgres" or kind.target != "database"]


def episodes(seed, kinds):
    """Endless lists of one to three faults that overlap. Every kind comes once before any comes again."""
    chance = random.Random(seed)
    weights = [kind.weight for kind in kinds]
    later = (chance.choices(kinds, weights)[0] for _ in itertools.count())
    episode, size = [], 1
    for kind in itertools.chain(chance.sample(kinds, len(kinds)), later):
        if len(episode) == size or any(fault.kind.target == kind.target for fault in episode):
            yield episode
            episode, size = [], chance.choice([1, 2, 2, 3, 3])
        delay = chance.uniform(0, 1) if episode else 0
        episode.append(Fault(kind, delay, chance.uniform(*kind.seconds), chance.randrange(1 << 16)))
