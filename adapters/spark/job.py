"""A watched Spark job."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from os import PathLike, fspath
from typing import Any

from pyspark import RDD, cloudpickle
from pyspark.sql import Column, DataFrame

from activedata import Client, Config, InvalidInput
from activedata.adapters.files.locations import Locations
from activedata.adapters.spark.events import REDACT
from activedata.adapters.spark.frames import Frame, watched_udf
from activedata.adapters.spark.frames_guards import file_of
from activedata.adapters.spark.frames_search import describe, is_from_a_run
from activedata.adapters.spark.lowering import SparkLowering
from activedata.adapters.spark.rdd import Watched
from activedata.dataflow.findings import QUARANTINE, Suspect
from activedata.dataflow.plan import SOURCE, OnCrash, Operator
from activedata.dataflow.queries import Queries
from activedata.dataflow.session import Session
from activedata.errors import quote
from activedata.logs import logger
from activedata.net.times import Duration

_DIED = ("Python worker exited unexpectedly", "PYTHON_WORKER_EXITED", "Python worker crashed")
_HUNTED = 8
"""Tasks that are rerun at most. Those that Spark killed as it gave the job up look like the one that died."""
_NEVER = 2**62
_CONDITION = re.compile(r"\[[A-Z][A-Z_.0-9]+\]")
"""Spark's name for a kind of error, such as [DIVIDE_BY_ZERO]."""


class Job(Session):
    """Watches the RDDs that come from `text_file` and `watch`, and DataFrames, for the length of a `with` block.

    When an operator raises, `on_crash` makes the job "fail" as it would have, "skip" the record, or "pause" for a
    repair. Once `max_skipped` records are in quarantine the next one fails the job, unless that is None. `lineage` lets
    records be traced back. `redact` hides records, or is a function that gives what to show of one.
    """

    engine = "pyspark"

    def __init__(
        self,
        ad: Client,
        sc: Any,
        name: str,
        *,
        on_crash: OnCrash = "fail",
        lineage: bool = False,
        max_skipped: int | None = QUARANTINE,
        pause_limit: Duration = "10m",
        redact: bool | Callable[[Any], object] = False,
        config: Config | None = None,
    ) -> None:
        self.context = getattr(sc, "sparkContext", sc)
        settings = self.context.getConf()
        host = "127.0.0.1" if self.context.master.startswith("local") else settings.get("spark.driver.host")
        listening = host if self.context.master.startswith("local") else settings.get("spark.driver.bindAddress", host)
        options: dict[str, Any] = {"max_skipped": max_skipped, "pause_limit": pause_limit, "redact": redact}
        super().__init__(
            ad, name, hosts=(listening, host), dumps=cloudpickle.dumps, on_crash=on_crash, lineage=lineage, **options
        )
        self.lowering = SparkLowering(self, self.context)
        self.queries = Queries(self, self.lowering, self.context)
        self.searches: list[Callable[[], Suspect | None]] = []
        """One for each `Frame.transform`, to be run if the job fails."""
        self._config = config or Config.find()
        self._locations = Locations.from_config(self._config)
        self._watched: dict[int, tuple[Any, Watched]] = {}
        self._outputs: list[str] = []

    def text_file(self, path: str | PathLike[str], min_partitions: int | None = None) -> Watched:
        """As `sc.textFile`. Its records know their file and line."""
        return self.watch(self.context.textFile(fspath(path), min_partitions))

    def watch(self, rdd: Any) -> Watched:
        """Any RDD, as a source. Its records know their position in it."""
        if isinstance(rdd, Watched) and rdd.job is self:
            return rdd
        if not isinstance(rdd, RDD):
            raise InvalidInput(f"watch takes an RDD, not {quote(rdd)}. For a DataFrame, see job.frame.")
        self._check_entered()
        if id(rdd) not in self._watched:
            watched = Watched(self, Operator(SOURCE, "source", self.site(), options={"rdd": rdd}))
            self._watched[id(rdd)] = rdd, watched
            source = self.lowering.boundary(watched.operator).source
            self.read(source.files() if source else [])
        return Watched(self, self._watched[id(rdd)][1].operator)

    def frame(self, df: DataFrame) -> Frame:
        """The tools for a DataFrame. Its files are recorded as the job's inputs."""
        self._check_entered()
        frame = Frame(self, df)
        self.read(map(file_of, df.inputFiles()))
        return frame

    def udf(self, f: Any, returns: Any = None, *, on_crash: OnCrash | None = None) -> Callable[..., Column]:
        """A Python, pandas or Arrow UDF, or a function and its Spark type, as a UDF that names the row it fails on.

        A row that is skipped gives null.
        """
        self._check_entered()
        return watched_udf(self, f, returns, on_crash, None)

    def map_in_pandas(self, df: DataFrame, f: Any, schema: Any, *, on_crash: OnCrash | None = None) -> DataFrame:
        return self.frame(df).map_in_pandas(f, schema, on_crash=on_crash)

    def map_in_arrow(self, df: DataFrame, f: Any, schema: Any, *, on_crash: OnCrash | None = None) -> DataFrame:
        return self.frame(df).map_in_arrow(f, schema, on_crash=on_crash)

    def read(self, files: Iterable[str]) -> None:
        """Records inputs that the job reads by other means."""
        self._report("RUNNING", inputs=list(files))

    def wrote(self, path: object) -> None:
        """Records an output, which counts as produced only if the block ends well."""
        if isinstance(path, str):
            hadoop = self.context._jvm.org.apache.hadoop.fs.Path(path)
            whole = hadoop.getFileSystem(self.context._jsc.hadoopConfiguration()).makeQualified(hadoop)
            self._outputs.append(whole.toUri().getPath() if whole.toUri().getScheme() == "file" else whole.toString())

    def attended(self, records: Iterator[Any]) -> Iterator[Any]:
        with self.acting():
            yield from records

    def _check_entered(self) -> None:
        if self._registry is None:
            raise InvalidInput("A job watches only inside its `with` block.")

    def _search(self, error: Exception) -> Suspect | None:
        """A row is blamed only if it fails in the way that the job did."""
        if not self.searches or not is_from_a_run(error):
            return None
        for search in self.searches:
            try:
                if (found := search()) and _kind(found.error or "") == _kind(describe(error)):
                    return found
            except Exception as trouble:  # noqa: BLE001 - the job's own error is the one to raise
                logger(__name__).warning("a search failed", job=self.name, error=type(trouble).__name__)
        return None

    def _hunt(self, error: Exception) -> Suspect | None:
        """Reruns one partition twice: to find within which thousand records it dies, and then at which."""
        coordinator = self.coordinator
        lost = list(dict.fromkeys((each.stage, each.partition) for each in coordinator.vanished))
        for place in lost[:_HUNTED] if any(sign in str(error) for sign in _DIED) else ():
            position, last = _NEVER, None
            for _ in range(2):
                coordinator.hunts[place], coordinator.vanished[:] = position, []
                with contextlib.suppress(Exception):
                    self.context.runJob(self.lowering.stages[place[0]][0], lambda rs: [sum(1 for _ in rs)], [place[1]])
                coordinator.settle(3)
                del coordinator.hunts[place]
                if not (deaths := [each for each in coordinator.vanished if (each.stage, each.partition) == place]):
                    break
                position, last = deaths[-1].position, deaths[-1].last
            if last is not None:
                last.error = "WorkerDied: the Python worker was killed, or crashed"
                self._findings.crash((coordinator.operators[int(last.name.partition("/")[0])], place[1]), last)
                return last
        return None

    def _file_item(self, file: str) -> tuple[str, str]:
        address = self._locations.resolve(file)
        return address.model, address.id

    def _began(self) -> None:
        self._report("START")
        if self._redacted:
            self.context.setLocalProperty(REDACT, "true")

    def _ended(self, error: BaseException | None) -> None:
        if self._redacted:
            with contextlib.suppress(Exception):  # Spark may have been stopped
                self.context.setLocalProperty(REDACT, None)
        ending = "COMPLETE" if error is None else "ABORT" if isinstance(error, KeyboardInterrupt) else "FAIL"
        self._report(ending, outputs=self._outputs)
        facts = {"skipped": self.skipped, "sniffed": dict(self.counts.most_common(100))}
        if self._registry is not None:
            self._registry.later(lambda: self.ad.annotate("run", self.id, facts=facts))

    @functools.cached_property
    def _recorder(self) -> Any:
        from activedata.adapters.openlineage.recorder import Recorder

        return Recorder(self.ad, self._locations, self._config)

    def _report(self, state: str, inputs: Iterable[str] = (), outputs: Iterable[str] = ()) -> None:
        """The job is a run like any other. Its files are placed by their times, and never read."""
        event = {
            "eventType": state,
            "eventTime": datetime.now(UTC).isoformat(),
            "run": {"runId": self.id},
            "job": {"namespace": "spark", "name": self.name},
            "inputs": list(map(_dataset, inputs)),
            "outputs": list(map(_dataset, outputs)),
        }
        if self._registry is not None and (state != "RUNNING" or event["inputs"]):
            self._registry.later(lambda: self._recorder.record([event]))


def _kind(error: str) -> tuple[str, list[str]]:
    return error.partition(":")[0], _CONDITION.findall(error)[:1]


def _dataset(file: str) -> dict[str, str]:
    scheme, found, rest = file.partition("://")
    host, _, path = rest.partition("/")
    return {"namespace": f"{scheme}://{host}", "name": f"/{path}"} if found else {"namespace": "file", "name": file}
