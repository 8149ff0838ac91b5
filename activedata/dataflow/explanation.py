"""Why some records are in a job's output: input records that are enough to give them."""

from __future__ import annotations

import ast
import base64
import contextlib
import os
import pickle
import pprint
import textwrap
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from activedata import ActiveDataError, InvalidInput, Model
from activedata.dataflow import local, plan
from activedata.dataflow.explaining import Sources, values
from activedata.dataflow.findings import Record
from activedata.dataflow.likeness import missing
from activedata.dataflow.local import Node
from activedata.dataflow.session import Session
from activedata.dataflow.shrinking import shrink
from activedata.dataflow.task import shorten
from activedata.errors import quote
from activedata.logs import logger
from activedata.net.text import storable

EXPLANATION = Model("explanation", process=True)
"""It is derived from input records and produces output records. Its fact `flow` shows them at each operator."""
RECORD = Model("record")
"""A line of one version of a file, of which it is a part; or a record of a job's source or output."""

_PUBLISHED, _FLOWING, _OPERATORS, _TEXT = 1_000, 8, 40, 120

_CASE = '''"""{count:,} input records of the job {job} are enough to give these outputs."""

from activedata.dataflow.explanation import replay
from activedata.dataflow.likeness import missing

SOURCES = {sources}
EXPECTED = {expected}
# The job's operators, pickled. A function that can be imported is named, so a change to it shows here.
PLAN = """
{plan}
"""


def test_the_records_give_the_outputs():
    assert missing(EXPECTED, replay(PLAN, SOURCES)) == []
'''


class Explanation:
    """It has been checked by a replay, and is recorded in the store as the item `id`."""

    def __init__(self, job: Session, nodes: list[Node], sources: Sources, outputs: list[Any], traced: int) -> None:
        self.id = f"{job.id}/{uuid.uuid4().hex[:8]}"
        self.outputs = outputs
        """What it explains."""
        self.traced = traced
        """How many records plain backward tracing reached."""
        self._job, self._nodes, self._sources = job, nodes, sources
        try:
            self._publish()
        except ActiveDataError as error:
            logger(__name__).warning("an explanation was not recorded", error=str(error))

    def __repr__(self) -> str:
        places = [f"  {each.file or 'record'}:{each.line}  {shorten(each.record)}" for each in self.records[:20]]
        more = [f"  and {len(self.records) - 20:,} more"] * (len(self.records) > 20)
        return "\n".join([f"{', '.join(map(shorten, self.outputs[:3])) or 'It'} comes from:", *places, *more])

    @property
    def records(self) -> list[Record]:
        """In the order of the input."""
        return [each for records in self._sources.values() for each in records.values()]

    def replay(self) -> list[Any]:
        """All that the job makes of these records. It runs in this process."""
        return self._outputs(self._sources)

    def flow(self) -> list[tuple[str, list[Any]]]:
        """Each operator, with what comes out of it in the replay."""
        rows = local.run(self._nodes, values(self._sources)).rows
        shown = (node for node in self._nodes if node.kind != plan.PASS or len(node.inputs) > 1)
        return [(node.title, [row.record for row in rows[node.id]]) for node in shown]

    def minimize(self, test: Callable[[list[Any]], object] | None = None) -> Explanation:
        """Drops records until no single one can go. `test` is given a replay's outputs, and says if they still show it.

        By default they must hold the same outputs. One that raises counts as false.
        """

        def shows(chosen: list[tuple[int, int]]) -> bool:
            outputs = self._outputs(self._among(chosen))
            with contextlib.suppress(Exception):
                return bool(test(outputs)) if test else not missing(self.outputs, outputs)
            return False

        if test and not test(self.replay()):
            raise InvalidInput(
                "The test is false for the whole explanation. Make it true of outputs that show the fault."
            )
        kept = self._among(shrink([(id, each) for id, records in self._sources.items() for each in records], shows))
        return Explanation(self._job, self._nodes, kept, self._outputs(kept) if test else self.outputs, self.traced)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes a pytest module that replays the records, with no Spark job. It never overwrites."""
        sources = [[each.record for each in records.values()] for records in self._sources.values()]
        text = _CASE.format(
            count=len(self.records),
            job=ascii(self._job.name).replace('"', "'").replace("\\", "/"),
            sources=self._spelt(sources),
            expected=self._spelt(self.outputs),
            plan=self._packed(self._nodes),
        )
        try:
            with open(path, "x", encoding="utf-8") as file:
                file.write(text.replace("import replay", "import replay, unpack") if "unpack(" in text else text)
        except OSError as error:
            raise InvalidInput(f"{quote(os.fspath(path))} cannot be written: {error.strerror}.") from None
        return Path(path)

    def _outputs(self, sources: Sources) -> list[Any]:
        return [row.record for row in local.run(self._nodes, values(sources)).rows[self._nodes[-1].id]]

    def _among(self, chosen: list[tuple[int, int]]) -> Sources:
        sources: Sources = {id: {} for id in self._sources}
        for id, position in chosen:
            sources[id][position] = self._sources[id][position]
        return sources

    def _packed(self, value: object) -> str:
        return textwrap.fill(base64.b64encode(self._job.line.dumps(value)).decode(), 100)

    def _spelt(self, value: object) -> str:
        """As a literal, which can be read and edited, if it has one."""
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            if ast.literal_eval(text := pprint.pformat(value, width=110)) == value:
                return text
        return f'unpack("""\n{self._packed(value)}\n""")'

    def _shown(self, record: Any) -> str:
        return storable(self._job.line.sighting(record)["shown"], _TEXT)

    def _publish(self) -> None:
        """Beyond a thousand records, it is derived from their files as wholes."""
        ad, records = self._job.ad, self.records
        known = ad.models()
        if lacking := [model for model in (EXPLANATION, RECORD) if model.name not in known]:
            ad.register(*lacking)
        files = self._job.file_versions({each.file for each in records if each.file})
        flow = self.flow()
        steps = [
            {"operator": storable(title, _TEXT), "count": len(rows), "records": list(map(self._shown, rows[:_FLOWING]))}
            for title, rows in (flow if len(flow) <= _OPERATORS else flow[: _OPERATORS // 2] + flow[-_OPERATORS // 2 :])
        ]
        facts = {"job": self._job.name, "run": self._job.id, "records": len(records), "traced": self.traced}
        facts |= {"operators": len(flow), "outputs": list(map(self._shown, self.outputs[:_FLOWING])), "flow": steps}
        sources: list[Any] = list(files.values()) if len(records) > _PUBLISHED else []
        with ad.batch(atomic=True) as batch:
            for source, chosen in self._sources.items() if len(records) <= _PUBLISHED else ():
                for each in chosen.values():
                    file = files.get(each.file or "")
                    id = f"{file[1]}#{file[2]}:{each.line}" if file else f"{self._job.id}/{source}:{each.line}"
                    own = {"record": self._shown(each.record), "line": each.line}
                    batch.create(RECORD.name, id, exist_ok=True, facts=own, part_of=[file] if file else None)
                    sources.append((RECORD.name, id))
            made = [(RECORD.name, f"{self.id}:{number}") for number in range(1, min(len(self.outputs), _PUBLISHED) + 1)]
            for ref, output in zip(made, self.outputs, strict=False):
                batch.create(*ref, facts={"record": self._shown(output)})
            batch.create(EXPLANATION.name, self.id, facts=facts, derived_from=sources, produces=made)


def unpack(text: str) -> Any:
    """For saved cases, which are code of the user's own."""
    return pickle.loads(base64.b64decode(text))  # noqa: S301


def replay(packed_plan: str, sources: list[list[Any]]) -> list[Any]:
    nodes: list[Node] = unpack(packed_plan)
    ids = [node.id for node in nodes if node.kind == plan.SOURCE]
    given = {id: dict(enumerate(records)) for id, records in zip(ids, sources, strict=True)}
    return [row.record for row in local.run(nodes, given).rows[nodes[-1].id]]
