"""Conducts a fault run: work, strike, wait for work to resume, and again; then settle, and judge the store."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import activedata
from tests.chaos.checker import Verdict, check
from tests.chaos.deployment import Deployment, Stalled
from tests.chaos.faults import episodes, kinds_for
from tests.chaos.journals import SUBSCRIPTION
from tests.chaos.programs import HURRY

_BACKLOG = 30_000
"""How far handlers may be behind when the next faults strike."""


@dataclass(frozen=True)
class Result:
    faults: Counter
    verdict: Verdict
    redriven: int
    problems: tuple[str, ...]
    """What else went wrong: a crash, a stall, a dead letter that no death explains, or a finding of `verify`."""
    seconds: float

    @property
    def passed(self):
        return self.verdict.clean and not self.problems


def run(folder, *, seed, faults, transitions, store="postgres", report=lambda line: None):
    """Inflicts at least that many faults, spread evenly over at least that many acknowledged transitions."""
    start, inflicted, redriven = time.monotonic(), Counter(), 0
    with Deployment(folder, store) as deployment, ThreadPoolExecutor(3) as pool:
        deployment.note(f"seed {seed}")
        hurry = deployment.journals / HURRY
        try:
            _wait_for_everyone(deployment)
            for episode in episodes(seed, kinds_for(store)):
                _wait_for_handlers(deployment)
                hurry.touch()
                _wait_for_publishers(deployment, transitions * min((inflicted.total() + len(episode)) / faults, 1))
                strikes = [pool.submit(fault.inflict, deployment) for fault in episode]
                time.sleep(0.1)  # so that the first strikes at full load
                hurry.unlink()
                for strike in strikes:
                    strike.result()
                inflicted.update(fault.kind.name for fault in episode)
                names = ", ".join(fault.kind.name for fault in episode)
                report(
                    f"{time.monotonic() - start:4.0f} s {inflicted.total():4} {deployment.acknowledged():9,} {names}"
                )
                if inflicted.total() >= faults:
                    break
            _wait_for_everyone(deployment)
            redriven = _settle(deployment)
        except Stalled as stall:
            deployment.complain(str(stall))
            for member in deployment.members:
                member.kill()
        for member in deployment.members:
            member.stop()
        report("Checking the store.")
        # Read from the store itself, so that the transport under test has no say in its own verdict.
        with activedata.connect(deployment.store, create=False) as ad:
            verdict = check(deployment.journals, ad.follow(since=0, timeout=0))
            problems = (*deployment.problems, *(f"verify: {problem}" for problem in ad.verify().problems))
    return Result(inflicted, verdict, redriven, problems, time.monotonic() - start)


def _wait_for_handlers(deployment):
    """Faults that strike a deployment which is still down would test little."""
    before = deployment.handled()
    deployment.wait_until(lambda: deployment.handled() > before, "handling resumes")
    floor = deployment.acknowledged() - _BACKLOG
    deployment.wait_until(lambda: deployment.handled() > floor, "the handlers are close behind", deployment.handled)


def _wait_for_publishers(deployment, goal):
    goal = max(goal, deployment.acknowledged() + 200)
    deployment.wait_until(lambda: deployment.acknowledged() >= goal, "enough is published", deployment.acknowledged)


def _wait_for_everyone(deployment):
    """One client that never recovers must not hide behind the others."""
    before = {str(member): deployment.done_by(member) for member in deployment.publishers + deployment.workers}
    for member in deployment.publishers + deployment.workers:
        deployment.wait_until(
            lambda member=member: deployment.done_by(member) > before.get(str(member), 0), f"{member} does something"
        )


def _settle(deployment):
    """Lets every spool and subscription run dry. Returns how many dead letters it had to redrive."""
    for publisher in deployment.publishers:
        publisher.stop()
    deployment.drain_spools()
    with deployment.connect() as ad:

        def caught_up():
            [subscription] = ad.subscriptions()
            return subscription.lag == 0

        deployment.wait_until(caught_up, "the handlers have caught up", deployment.handled)
        for letter in ad.dead_letters(SUBSCRIPTION):
            if "process died" not in letter.error:  # an outage must use up no tries
                deployment.complain(f"event {letter.event.seq} became a dead letter: {letter.error}")
        redriven = ad.redrive(SUBSCRIPTION)
        deployment.wait_until(caught_up, "the dead letters are handled", deployment.handled)
    return redriven
