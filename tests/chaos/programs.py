"""The publishers and the worker of a fault run: `python -m tests.chaos.programs PROGRAM FOLDER NUMBER URL`.

They are written as a user's would be. Any error but `Unavailable` and `OutcomeUnknown` ends them, which fails the run.
"""

import contextlib
import logging
import random
import signal
import sys
import time
from collections import deque
from pathlib import Path

import activedata
from activedata import OutcomeUnknown, Unavailable
from tests.chaos.journals import SUBSCRIPTION, Acknowledgements, Attempts, Fate, Sightings, is_echoed, step

HURRY = "hurry"
"""While a file of this name is in the folder, publishers go as fast as they can."""
_UNANSWERED = 5_000


class Program:
    def __init__(self, folder, number, url):
        self.folder, self.number = Path(folder), int(number)
        self.stopping = False
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "stopping", True))
        logging.info("started")
        self.ad = activedata.connect(url, name=f"program-{number}")
        self.attempts, self.acknowledgements = Attempts(folder, number), Acknowledgements(folder, number)

    def single(self):
        for [number] in self._rounds(1, pause=0.03):
            self.attempts.note(Fate.ATTEMPTED, [number])
            with self._noting_failure([number]):
                self.acknowledgements.add((number, step(self.ad.publish, self.number, number).seq))

    def keyed(self):
        """Sends each step again, under the same key, until it is acknowledged."""
        for [number] in self._rounds(1, pause=0.05):
            self.attempts.note(Fate.ATTEMPTED, [number])
            while not self.stopping:
                try:
                    event = step(self.ad.publish, self.number, number, key=f"{self.number}/{number}")
                except (Unavailable, OutcomeUnknown):
                    time.sleep(0.05)
                else:
                    self.acknowledgements.add((number, event.seq))
                    break

    def batch(self):
        for numbers in self._rounds(400, pause=1):
            self.attempts.note(Fate.ATTEMPTED, numbers)
            with self._noting_failure(numbers):
                with self.ad.batch(atomic=len(numbers) % 2) as batch:
                    for number in numbers:
                        step(batch.publish, self.number, number)
                self.acknowledgements.add(*zip(numbers, (event.seq for event in batch.results), strict=True))

    def submit(self):
        """Goes on through an outage, and closes without waiting for its end, so that the spool has work."""
        receipts = deque()
        for numbers in self._rounds(100, pause=0.25):
            for number in numbers:
                self.attempts.note(Fate.ATTEMPTED, [number])
                with self._noting_failure([number]):
                    receipts.append((number, step(self.ad.submit, self.number, number)))
            self._collect(receipts)
            while len(receipts) > _UNANSWERED and not self.stopping:
                time.sleep(0.01)
                self._collect(receipts)
        self.ad.close()
        self.attempts.note(Fate.SPOOLED, [number for number, _ in receipts])

    def worker(self):
        sightings = Sightings(self.folder, self.number)

        def echo(event):
            writer, number = event.facts["writer"], event.facts["n"]
            if is_echoed(number):
                self.ad.publish("run.echo", event.id, facts={"echoed": event.seq, "redriven": event.redriven})
            sightings.add((time.monotonic_ns(), event.seq, writer, number, event.redriven))

        while not self.stopping:
            try:
                self.ad.on("run.step", name=SUBSCRIPTION)(echo)
                break
            except (Unavailable, OutcomeUnknown) as error:
                logging.info("cannot subscribe yet: %r", error)
        self.ad.start()
        while not self.stopping:
            time.sleep(0.1)

    def _rounds(self, most, pause):
        """Ranges of fresh numbers, until it is told to stop."""
        sizes, first = random.Random(self.number), 0
        while not self.stopping:
            numbers = range(first, first + sizes.randint(1, most))
            yield numbers
            first = numbers.stop
            rested = time.monotonic() + pause
            while time.monotonic() < rested and not (self.folder / HURRY).exists():
                time.sleep(0.01)

    def _collect(self, receipts):
        answered = []
        while receipts and receipts[0][1].done():
            number, receipt = receipts.popleft()
            with self._noting_failure([number]):
                answered.append((number, receipt.result().seq))
        self.acknowledgements.add(*answered)

    @contextlib.contextmanager
    def _noting_failure(self, numbers):
        try:
            yield
        except (Unavailable, OutcomeUnknown) as error:
            self.attempts.note(Fate.DENIED if isinstance(error, Unavailable) else Fate.UNKNOWN, numbers)
            logging.info("steps %d to %d: %r", numbers[0], numbers[-1], error)
            time.sleep(0.05)


def main(name, folder, number, url):
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s %(message)s")
    logging.getLogger("pika").setLevel(logging.CRITICAL)
    program = Program(folder, number, url)
    getattr(program, name)()
    program.ad.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
