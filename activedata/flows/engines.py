"""A flow's plan, bound to one job on one engine."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import attrs

from activedata import Client, Config, InvalidInput
from activedata.adapters.files.locations import Locations
from activedata.adapters.provenance import Run
from activedata.dataflow import memory, plan
from activedata.dataflow.findings import QUARANTINE
from activedata.dataflow.lowering import Lowering
from activedata.dataflow.plan import OnCrash, Operator
from activedata.dataflow.queries import Queries
from activedata.dataflow.session import Session
from activedata.errors import quote
from activedata.flows.flow import Block, Flow
from activedata.flows.modules import importable
from activedata.flows.sources import Listed, Opened

ENGINES = ("local", "spark")


class InProcess(Session):
    def __init__(self, ad: Client, name: str, config: Config, **options: Any) -> None:
        super().__init__(ad, name, hosts=None, dumps=_dumps, max_skipped=QUARANTINE, pause_limit="10m", **options)
        self.lowering = Lowering(self, memory.Context())
        self.queries = Queries(self, self.lowering, self.lowering.context)
        self._locations = Locations.from_config(config)

    def _file_item(self, file: str) -> tuple[str, str]:
        address = self._locations.resolve(file)
        return address.model, address.id


@contextlib.contextmanager
def recorded(ad: Client, flow: Flow, engine: Any, config: Config, **options: Any) -> Iterator[tuple[Run, Session]]:
    """A run, and its job. `engine` is one of `ENGINES`, or a Spark session or context."""
    facts = {"engine": engine if isinstance(engine, str) else "spark"}
    with (
        importable(flow.modules),
        ad.process(flow.name, params=flow.params or None, caller=flow.file, facts=facts, config=config) as record,
        _job(ad, flow, record.id, engine, config, redact=False, **options) as job,
    ):
        yield record, job


@contextlib.contextmanager
def _job(ad: Client, flow: Flow, run: str, engine: Any, config: Config, **options: Any) -> Iterator[Session]:
    with contextlib.ExitStack() as stack:
        if engine == "local":
            session: Session = InProcess(ad, flow.name, config, **options)
        elif isinstance(engine, str) and engine != "spark":
            raise InvalidInput(f'engine must be "local", "spark" or a Spark session, not {quote(engine)}.')
        else:
            from activedata.adapters.spark import Job  # noqa: F401 - it says how to install PySpark
            from activedata.flows.spark import OnSpark, context

            session = OnSpark(ad, stack.enter_context(context(flow, engine)), flow.name, config=config, **options)
        session.id = run
        yield stack.enter_context(session)


class Binding:
    """The job's own copy of each operator, made when it is first wanted."""

    def __init__(self, job: Session) -> None:
        self._job = job
        self.originals: dict[int, Operator] = {}
        """By the id of the copy."""
        self._copies: dict[Operator, Operator] = {}
        self._listed: dict[Operator, Listed] = {}
        self._files: dict[Block, list[list[str]]] = {}

    def __getitem__(self, last: Operator) -> Operator:
        for operator in plan.upstream([last], self._copies):
            on_crash: OnCrash = "fail" if operator.kind in plan.AGENTS else self._job.on_crash
            inputs = tuple(self._copies[each] for each in operator.inputs)
            options = (
                {**operator.options, "text": self._listed[operator]} if operator in self._listed else operator.options
            )
            self._copies[operator] = copy = attrs.evolve(operator, inputs=inputs, options=options, on_crash=on_crash)
            self.originals[copy.id] = operator
        return self._copies[last]

    def files(self, flow: Flow, block: Block) -> list[list[str]]:
        """Those of each of the block's inputs. They are found once, and are the ones that the job reads."""
        if block not in self._files:
            for operator in (each for each in flow.operators()[block] if "text" in each.options):
                self._listed[operator] = Listed.of(operator.options["text"])
            sources = [self._listed[each] for each in flow.operators()[block] if each in self._listed]
            self._files[block] = [each.files() for each in (*sources, *map(Opened, block.reads))]
        return self._files[block]

    def fill(self, stand_in: Operator, operator: Operator) -> None:
        self._copies[stand_in] = self[operator]

    def keep(self, operator: Operator) -> None:
        """What is made from it from now on reads its records as they were first computed."""
        options = {"apply": self._job.lowering.keep, "keeps": True}
        self._copies[operator] = Operator(plan.PASS, operator.name, operator.site, (self[operator],), options=options)

    def replace(self, operator: Operator, records: list[Any]) -> None:
        self._copies[operator] = Operator(plan.SOURCE, operator.name, operator.site, options={"records": records})


def _dumps(value: Any) -> bytes:
    import cloudpickle

    pickled: bytes = cloudpickle.dumps(value)
    return pickled
