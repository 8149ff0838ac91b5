"""Which paths a query's plan or a job's RDDs name.

Spark gives them only within text that is meant for people, and cuts that short. A path is taken only if what follows
it shows that it is whole. Whatever else was read or written is counted as unnamed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import attrs

from activedata.adapters.spark.events import Plan, Stage

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*:/"
_LOCATION = re.compile(r"\w+ ?(?:\((\d+) paths\))?\[(.*)", re.DOTALL)
_IN_DESCRIPTION = re.compile(r"Location: (.*?)(?:, (?:Partition|Pushed|ReadSchema)\w*: |$)", re.DOTALL)
_BETWEEN_PATHS = re.compile(rf", (?={_SCHEME}|\.\.\.)")
_INSERT = re.compile(
    rf"InsertIntoHadoopFsRelationCommand ({_SCHEME}.*?), (?:(?:Map\(.*?\)|\[.*?\]), )?(?:true|false), (\[)?", re.DOTALL
)
_SCAN = re.compile(r"(?:Scan|BatchScan|MicroBatchScan|HiveTableScan)\b(?! (?:ExistingRDD|OneRowRelation))")
_WRITE = re.compile(
    r"Execute (?:InsertInto(?!DataSourceDir)|SaveInto)|AppendData|Overwrite(?:ByExpression|PartitionsDynamic)"
)
_SINK = re.compile(rf"(?:File|Delta)Sink\[((?:{_SCHEME}|/).*|[^\[\]]+)\]", re.DOTALL)
_READER = re.compile(
    r"(?:textFile|wholeTextFiles|binary(?:Files|Records)|(?:sequence|object|hadoop|newAPIHadoop)File) "
)
_READER_CLASS = re.compile(r"(?:(?:New)?Hadoop|WholeTextFile|BinaryFile)RDD")
_BETWEEN_GLOBS = re.compile(r",(?![^{]*\})")


@attrs.define
class Touched:
    reads: set[str] = attrs.Factory(set)
    """Files, folders and globs, as Spark spells them."""
    writes: dict[str, bool] = attrs.Factory(dict)
    """Folders, each with whether all that it held was replaced."""
    unnamed: int = 0
    """At least how many more it touched."""


def of_plan(root: Plan) -> Touched:
    touched, nodes = Touched(), [root]
    for node in nodes:  # it grows as it is read
        nodes += node.children
        if insert := _INSERT.search(node.simple_string):
            # With partitions, an overwrite may replace only some of them.
            touched.writes[insert[1]] = not insert[2] and ", Overwrite, " in node.simple_string[insert.end() :]
        elif location := _location(node):
            paths, missing = _listed(location)
            touched.reads.update(paths)
            touched.unnamed += missing
        elif _SCAN.match(node.node_name) or _WRITE.match(node.node_name):
            touched.unnamed += 1
    return touched


def of_sink(description: str) -> str | None:
    """The folder that a streaming query writes, if it writes one."""
    return found[1] if (found := _SINK.fullmatch(description)) else None


def of_stages(stages: Iterable[Stage]) -> Iterator[str]:
    """An RDD that reads files is named for them. If it bears its class's name, then the one made from it is."""
    rdds = [rdd for stage in stages for rdd in stage.rdd_info]
    for root in rdds:
        if not root.parents:
            named = [root]
            if _READER_CLASS.fullmatch(root.name):
                named = [rdd for rdd in rdds if rdd.parents == [root.rdd_id]]
            for rdd in named:
                if _READER.match(root.callsite) and not re.fullmatch(r"\w+RDD", rdd.name):
                    yield from filter(None, _BETWEEN_GLOBS.split(rdd.name))


def _location(node: Plan) -> str | None:
    if node.metadata and node.metadata.location:
        return node.metadata.location
    found = _IN_DESCRIPTION.search(node.simple_string) if not node.children else None
    return found[1] if found else None


def _listed(location: str) -> tuple[list[str], int]:
    """The whole paths in text such as `InMemoryFileIndex(3 paths)[file:/a, file:/b, ...]`, and how many it lacks."""
    if not (found := _LOCATION.fullmatch(location)):
        return [], 1
    is_closed = found[2].endswith("]")
    entries = [each for each in _BETWEEN_PATHS.split(found[2].removesuffix("]")) if each]
    candidates = entries if is_closed else entries[:-1]
    paths = [each for each in candidates if re.match(_SCHEME, each) and not each.endswith("...")]
    return paths, max(int(found[1] or 0), len(entries), not is_closed) - len(paths)
