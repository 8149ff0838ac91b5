"""Provenance as OpenLineage events.

Tables, folders and files are data sets under their usual names, and the times of the runs tell their contents apart.
Each version of any other item is a data set of its own, in the namespace `activedata://MODEL`. OpenLineage has no edge
without a run, so a bare derivation or copy is given one.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from activedata import Client
from activedata.adapters.openlineage import naming
from activedata.adapters.openlineage.schema import OWN
from activedata.adapters.provenance.extract import Extract
from activedata.adapters.provenance.model import ABORTED, COLUMN, COMPLETED, FAILED, FOLDER, JOB, RUN, SNAPSHOT, TABLE
from activedata.adapters.provenance.notes import Notes
from activedata.adapters.provenance.revision import Ref, held
from activedata.net.model import CREATED

Document = dict[str, Any]

_SPEC = "https://openlineage.io/spec"
_EVENT = f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/"
_FACETS = {
    "parent": ("1-0-1", "ParentRunFacet"),
    "errorMessage": ("1-0-1", "ErrorMessageRunFacet"),
    "nominalTime": ("1-0-1", "NominalTimeRunFacet"),
    "sql": ("1-0-1", "SQLJobFacet"),
    "sourceCodeLocation": ("1-0-1", "SourceCodeLocationJobFacet"),
    "version": ("1-0-1", "DatasetVersionDatasetFacet"),
    "lifecycleStateChange": ("1-0-1", "LifecycleStateChangeDatasetFacet"),
    "columnLineage": ("1-2-0", "ColumnLineageDatasetFacet"),
}
_ENDINGS = {COMPLETED: "COMPLETE", FAILED: "FAIL", ABORTED: "ABORT"}
_UPSTREAM, _DOWNSTREAM = ("source", "producer", "original"), ("product", "derived", "copy")


def events(ad: Client, item: tuple[str, str] | Ref | None = None) -> Iterator[Document]:
    """All provenance, or one item's lineage, oldest first. The same store gives the same events."""
    export = _Export(ad, Extract(ad, item))
    return iter(sorted(export.events(), key=lambda event: event["eventTime"]))


class _Export:
    def __init__(self, ad: Client, graph: Extract) -> None:
        self._ad, self._graph = ad, graph
        self._producer = f"pkg:pypi/activedata@{version('activedata')}"

    def events(self) -> Iterator[Document]:
        graph = self._graph
        for ref in graph.items:
            if graph.is_process(ref):
                yield from self._process(ref)
            elif ref[0] != JOB.name:
                yield from self._bare(ref)
                if any(self._is_data(each) for each in graph.near(ref, "container")) and not self._is_kept(ref):
                    yield self._event("DatasetEvent", self._began(ref), dataset=self._dataset(ref))

    def _process(self, ref: Ref) -> Iterator[Document]:
        graph, facts = self._graph, self._graph.facts(ref)
        began, moved = graph.span(ref) or (self._began(ref),) * 2
        parent = next(filter(graph.is_process, graph.near(ref, "container")), None)
        text = {name: value for name, value in facts.items() if isinstance(value, str)}
        run = self._facets(
            parent=parent and {"run": {"runId": _run_id(parent)}, "job": self._job(parent)},
            errorMessage="error" in text and {"message": text["error"], "programmingLanguage": "unknown"},
            nominalTime="nominal_time" in text and {"nominalStartTime": text["nominal_time"]},
            activedata={"model": ref[0], "id": ref[1], "params": facts.get("params", {})},
        )
        source = {"type": "unknown", "url": text.get("source", "about:blank"), "version": text.get("code")}
        job = self._facets(sql="sql" in text and {"query": text["sql"]}, sourceCodeLocation="code" in text and source)
        # What two processes hand each other has no name, so the earlier one stands for it.
        inputs = graph.near(ref, *_UPSTREAM, "same")
        outputs = [ref if graph.is_process(each) else each for each in graph.near(ref, *_DOWNSTREAM)]
        outputs += [each for each in graph.near(ref, "same") if not graph.is_process(each) and ref[0] == RUN.name]
        body = {"run": {"runId": _run_id(ref), "facets": run}, "job": self._job(ref) | {"facets": job}}
        body_in = {"inputs": self._datasets(inputs)}
        ending, item = graph.ending(ref), graph.items[ref]
        if ending or (item and ref[0] == RUN.name and CREATED not in item.places) or ref[0] != RUN.name:
            yield self._event("RunEvent", began, eventType="START", **body, **body_in)
        elif inputs or not graph.near(ref, "part") or "started" in facts:  # or else only its children have named it
            yield self._event("RunEvent", began, eventType="OTHER", **body, **body_in)
        if ending or outputs:
            written = self._datasets(outputs, inputs)
            yield self._event(
                "RunEvent", moved, eventType=_ENDINGS[ending or COMPLETED], **body, **body_in, outputs=written
            )

    def _bare(self, ref: Ref) -> Iterator[Document]:
        """The edges that lead to an item from other data."""
        graph = self._graph
        for name, relations in (("derive", ("source", "producer")), ("copy", ("original", "same"))):
            inputs = [each for each in graph.near(ref, *relations) if self._is_data(each)]
            inputs = [each for each in inputs if not (self._is_kept(ref) and self._is_kept(each))]
            if inputs:
                yield self._event(
                    "RunEvent",
                    max(map(self._began, (ref, *inputs))),
                    eventType="COMPLETE",
                    run={"runId": _run_id((f"{name} {ref[0]}", *ref[1:]))},
                    job={"namespace": OWN, "name": f"{name}.{ref[0]}"},
                    inputs=self._datasets(inputs),
                    outputs=self._datasets([ref], inputs),
                )

    def _datasets(self, refs: list[Ref], inputs: list[Ref] | None = None) -> list[Document]:
        """With the `inputs` of their run, they are outputs."""
        found = [self._dataset(ref) for ref in refs]
        for ref, dataset in zip(refs, found, strict=True):
            if inputs is not None:
                is_fresh = ref[0] == SNAPSHOT.name and not self._graph.near(ref, "source")
                dataset["facets"] |= self._facets(
                    lifecycleStateChange=is_fresh and {"lifecycleStateChange": "OVERWRITE"},
                    columnLineage=self._column_lineage(ref, inputs),
                )
        return list({(each["namespace"], each["name"]): each for each in found}.values())

    def _dataset(self, ref: Ref) -> Document:
        model, name = self._name(ref)
        containers = [self._name(each)[1] for each in self._graph.near(ref, "container") if self._is_data(each)]
        own: Document = {"model": model} | ({"partOf": containers} if containers and not self._is_kept(ref) else {})
        if ref[0] == SNAPSHOT.name and model == FOLDER.name:
            own["listed"] = True
        number = ref[1].rpartition("@")[2] if ref[0] == SNAPSHOT.name else str(ref[2])
        return name | {"facets": self._facets(version={"datasetVersion": number}, activedata=own)}

    def _name(self, ref: Ref) -> tuple[str, dict[str, str]]:
        """The model, the namespace and the name of the data set that the item is some content of."""
        graph, (model, id, number) = self._graph, ref
        if model == SNAPSHOT.name and self._is_kept(ref):
            id = graph.facts(ref)["dataset"]
            model = next((each[0] for each in graph.near(ref, "container") if each[1] == id), "file")
        elif graph.is_file(ref):
            model = "file"
        if model in ("file", FOLDER.name) and "://" in id:
            return model, naming.named(id, stored=True)
        if model == TABLE.name:
            return model, naming.named(id, stored=False)
        return ref[0], {"namespace": f"{OWN}://{ref[0]}", "name": ref[1] + f"@{number}" * (number > 1 or "@" in ref[1])}

    def _column_lineage(self, ref: Ref, inputs: list[Ref]) -> Document | None:
        """A column is also derived from its own past. That is the table's history, and is left out."""
        graph, fields = self._graph, {}
        if not (columns := list(filter(self._is_kept, graph.near(ref, "part")))):
            return None
        read = {graph.facts(each).get("dataset", each[1]): self._name(each)[1] for each in inputs}
        runs = [f"{RUN.name} {each[1]}" for each in graph.near(ref, "producer")]
        stated = {(edge.id, edge.far_id) for run in runs for edge in held(Notes(self._ad), run)}
        for column in columns:
            sources = [graph.facts(each) for each in graph.near(column, "source") if (column[1], each[1]) in stated]
            found = [
                (read.get(each["dataset"]) or _listed(each["dataset"])) | {"field": each["field"]} for each in sources
            ]
            if found:
                fields[graph.facts(column)["field"]] = {"inputFields": found}
        return {"fields": fields} if fields else None

    def _job(self, ref: Ref) -> dict[str, str]:
        job = self._graph.facts(ref).get("job")
        return naming.named(job if isinstance(job, str) and job else ref[0], stored=False)

    def _is_data(self, ref: Ref) -> bool:
        return ref[0] != JOB.name and not self._graph.is_process(ref)

    def _is_kept(self, ref: Ref) -> bool:
        """Whether it belongs to a table's history, which whoever reads the events makes anew."""
        if ref[0] == COLUMN.name and "dataset" not in self._graph.facts(ref):
            return any(f"{each[1]}#" == ref[1][: len(each[1]) + 1] for each in self._graph.near(ref, "container"))
        return ref[0] in (SNAPSHOT.name, COLUMN.name) and "dataset" in self._graph.facts(ref)

    def _began(self, ref: Ref) -> datetime:
        return item.began if (item := self._graph.items[ref]) else datetime.fromtimestamp(0, UTC)

    def _event(self, kind: str, time: datetime, **body: Any) -> Document:
        when = time.astimezone(UTC).isoformat(timespec="microseconds")
        return {"eventTime": when, **body, "producer": self._producer, "schemaURL": _EVENT + kind}

    def _facets(self, **facets: Any) -> Document:
        """Those that are not empty, each with its producer and its schema."""
        return {
            name: {"_producer": self._producer, "_schemaURL": _schema(name), **body}
            for name, body in facets.items()
            if body
        }


def _listed(folder: str) -> Document:
    """A column's data set that is not among the inputs is a folder that was read by way of some of its files."""
    return {**naming.named(f"{folder}/", stored=True), "activedataListed": True}


def _schema(facet: str) -> str:
    if facet not in _FACETS:
        return f"{_EVENT}BaseFacet"
    release, name = _FACETS[facet]
    return f"{_SPEC}/facets/{release}/{name}.json#/$defs/{name}"


def _run_id(ref: Ref) -> str:
    """A run's own id if that is a UUID, as OpenLineage requires, and otherwise one that is made from the item's."""
    try:
        if ref[0] == RUN.name and ref[2] == 1 and str(uuid.UUID(ref[1])) == ref[1].lower():
            return ref[1]
    except ValueError:
        pass
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{OWN}://{ref[0]}/{ref[1]}@{ref[2]}"))
