"""The results as the store has them: why each is out of date, and the transitions that change that."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from activedata import AlreadyExists, Batch, BatchError, Client, InvalidInput, NotEnabled, Stale
from activedata.adapters.files.locations import decode, escape_path
from activedata.adapters.provenance.files import Sight, VersionRef
from activedata.adapters.provenance.model import JOB
from activedata.chunks import chunks
from activedata.errors import quote
from activedata.handlers.rerun.model import FAILED, FRESH, ORPHANED, RESULT, RUNNING, STALE
from activedata.handlers.rerun.plan import Recipe, Step
from activedata.handlers.rerun.workspace import Workspace
from activedata.net.model import CREATED

_EDGES = 5_000
_OVERTAKEN = (AlreadyExists, NotEnabled, Stale)


class Result(NamedTuple):
    """One live item. All after the place are its facts."""

    version: int
    place: str
    pipeline: Any = None
    task: Any = None
    code: Any = None
    params_digest: Any = None
    inputs: Any = None
    """A digest of the inputs' names and contents."""
    input_versions: Any = None
    checksum: Any = None
    """Of the output that the pipeline last put in place."""
    staged: Any = None
    made: Any = None
    """True if this version's try succeeded, so that the output is what those inputs give."""
    runner: Any = None
    draft: Any = None
    error: Any = None


_FACTS = Result._fields[2:]


class Results:
    """By output. Every command is conditional on the version in `known`, and one that is overtaken changes nothing."""

    def __init__(self, ad: Client, pipeline: str, workspace: Workspace, registered: bool) -> None:
        self._ad, self._pipeline, self._workspace = ad, pipeline, workspace
        start = len(workspace.prefix)
        rows = ad.rows(RESULT.name, prefix=workspace.prefix, facts=_FACTS) if registered else ()
        self.known = {decode(row[0][start:]): Result(row[1], row[2][0], *row[4:]) for row in rows}
        self._jobs: set[str] = set()

    def refresh(self, outputs: list[str]) -> None:
        items = self._ad.items([(RESULT.name, self._workspace.id(output)) for output in outputs])
        for output, item in zip(outputs, items, strict=True):
            if item and item.live:
                self.known[output] = Result(item.version, item.places[0], *map(item.facts.get, _FACTS))
            else:
                self.known.pop(output, None)

    def why(self, step: Step, recipe: Recipe, name_inputs: bool = True) -> str | None:
        """Why the step must run, or None if its output is what running it would give."""
        result, files = self.known.get(step.output), self._workspace
        if result is None or result.code is None:
            return "it has never run"
        if (result.pipeline, result.task) != (self._pipeline, step.task.name):
            return f"its output was made by {result.pipeline}.{result.task}"
        if result.code != recipe.code:
            return "its code changed"
        if result.params_digest != recipe.params:
            return "its parameters changed"
        if result.inputs != self._contents(step):
            return self._changed_input(step, result) if name_inputs else "its inputs changed"
        if not result.made:
            return "it failed last time" if result.place == FAILED else "its last run did not finish"
        if files.checksum(step.output) != result.checksum:
            return "its output is missing" if files.stamp(step.output) is None else "its output was altered"
        return None

    def outdate(self, steps: Iterable[Step]) -> None:
        """Creates those that are new. One that is running, or has failed, is not fresh as it is."""
        due = [
            s for s in steps if s.output not in self.known or self.known[s.output].place in (CREATED, FRESH, ORPHANED)
        ]
        for chunk in chunks(due):
            with self._changes([step.output for step in chunk]) as batch:
                for step in chunk:
                    id, result = self._workspace.id(step.output), self.known.get(step.output)
                    if result is None:
                        batch.create(RESULT.name, id, facts=self._names(step), part_of=[self._job(step, batch)])
                    batch.publish(f"{RESULT.name}.outdate", id, if_version=result and result.version)

    def confirm(self, steps: Iterable[Step]) -> None:
        """For those that need not run. An input that is back at its old content becomes a source in its new version."""
        for chunk in chunks(steps):
            due = [(step, result) for step in chunk if self._is_behind(step, result := self.known[step.output])]
            for step, result in due:
                if result.input_versions != (versions := _digest(refs := self._refs(step))):
                    self._add_sources(step, result.version, refs, {"input_versions": versions})
            with self._changes([step.output for step, _ in due]) as batch:
                for step, result in due:
                    for name in {STALE: ["confirm"], ORPHANED: ["outdate", "confirm"]}.get(result.place, ()):
                        batch.publish(
                            f"{RESULT.name}.{name}", self._workspace.id(step.output), if_version=result.version
                        )

    def start(self, step: Step, recipe: Recipe, runner: str, token: str, reason: str) -> bool:
        """Whether this runner has got the step."""
        if step.output not in self.known:
            self.outdate([step])
        if (result := self.known.get(step.output)) is None:
            return False
        refs = self._refs(step)
        facts = self._taking(step.output, runner) | self._names(step) | recipe.facts
        facts |= {"code": recipe.code, "params_digest": recipe.params, "reason": escape_path(reason), "draft": token}
        facts |= {"inputs": self._contents(step), "input_versions": _digest(refs)}
        with self._changes([step.output]) as batch:
            edges = {"derived_from": refs[:_EDGES], "part_of": [self._job(step, batch)]}
            id = self._workspace.id(step.output)
            batch.publish(f"{RESULT.name}.start", id, facts=facts, if_version=result.version, **edges)  # type: ignore[arg-type]
        if taken := bool(self.known.get(step.output, result).draft == token):
            self._add_sources(step, result.version + 1, refs[_EDGES:], None)
        return taken

    def seize(self, output: str, runner: str) -> bool:
        """Takes a result in order to withdraw it, so that no other runner makes it meanwhile."""
        result = self.known[output]
        facts = self._taking(output, runner) | {"pipeline": result.pipeline, "task": result.task}
        return self.move(output, "start", result.version, facts)

    def move(self, output: str, name: str, version: int, facts: Mapping[str, Any] | None = None, **edges: Any) -> bool:
        """Whether the transition fired. If not, another runner has taken the result over."""
        with self._changes([output]) as batch:
            batch.publish(f"{RESULT.name}.{name}", self._workspace.id(output), facts=facts, if_version=version, **edges)
        return not batch.refused

    def is_running(self, output: str) -> str | None:
        """The runner that has it."""
        result = self.known.get(output)
        return str(result.runner) if result and result.place == RUNNING else None

    def _taking(self, output: str, runner: str) -> dict[str, Any]:
        result, files = self.known[output], self._workspace
        own = files.checksum(output) if files.is_own(output, (result.checksum, result.staged)) else result.checksum
        return {"checksum": own, "runner": runner, "path": escape_path(files.path(output))}

    def _names(self, step: Step) -> dict[str, Any]:
        return {"pipeline": self._pipeline, "task": step.task.name, "job": f"{self._pipeline}.{step.task.name}"}

    def _job(self, step: Step, batch: Batch) -> tuple[str, str]:
        ref = JOB.name, self._names(step)["job"]
        if ref[1] not in self._jobs and self._ad.items([ref]) == [None]:
            batch.create(*ref, exist_ok=True)
        self._jobs.add(ref[1])
        return ref

    def _is_behind(self, step: Step, result: Result) -> bool:
        return result.place != FRESH or result.input_versions != _digest(self._refs(step))

    def _add_sources(self, step: Step, version: int, refs: list[VersionRef], facts: dict[str, Any] | None) -> None:
        for chunk in chunks(refs, _EDGES):
            with self._changes([]) as batch:
                id = self._workspace.id(step.output)
                batch.annotate(RESULT.name, id, derived_from=chunk, facts=facts, if_version=version)

    def _refs(self, step: Step) -> list[VersionRef]:
        sights = map(self._workspace.sights.__getitem__, step.inputs)
        return [sight.ref for sight in sights if isinstance(sight, Sight)]

    def _contents(self, step: Step) -> str:
        checksum = self._workspace.checksum
        sources = step.content or [(name, checksum(name)) for name in step.sources]
        return _digest([sources, [(name, checksum(name)) for name in step.used]])

    def _changed_input(self, step: Step, result: Result) -> str:
        files = self._workspace
        if len(inputs := step.inputs) == 1 and not step.task.gathers:
            return f"{quote(inputs[0])} changed"
        before = set(self._ad.sources(RESULT.name, files.id(step.output), version=result.version))
        ids, reasons = {ref[:2] for ref in before}, []
        for name in inputs:
            if isinstance(sight := files.sights[name], InvalidInput):
                reasons.append(f"{quote(name)} cannot be read")
                continue
            if sight.ref not in before:
                reasons.append(f"{quote(name)} {'changed' if sight.ref[:2] in ids else 'is new'}")
            ids.discard(sight.ref[:2])
        reasons += [f"{quote(decode(id.removeprefix(files.prefix)))} is gone" for _, id in sorted(ids)]
        more = f", and {len(reasons) - 1:,} more" * (len(reasons) > 1)
        return reasons[0] + more if reasons else "its inputs changed"

    @contextlib.contextmanager
    def _changes(self, outputs: list[str]) -> Iterator[Batch]:
        with contextlib.suppress(BatchError), self._ad.batch() as batch:
            yield batch
        for error in batch.refused.values():
            if not isinstance(error, _OVERTAKEN):
                raise error
        self.refresh(outputs)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
