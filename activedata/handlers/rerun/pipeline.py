"""A pipeline: tasks over the files in a folder, of which only those that a change has touched run again."""

from __future__ import annotations

import contextlib
import contextvars
import decimal
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar

from activedata import Client, Config, InvalidInput, InvalidModel
from activedata.adapters.files.locations import Locations
from activedata.adapters.files.model import FILE
from activedata.adapters.provenance.files import Files
from activedata.adapters.provenance.model import JOB
from activedata.adapters.stock import provide
from activedata.errors import quote
from activedata.handlers.rerun.actions import Command, Function
from activedata.handlers.rerun.mapreduce import Format, Mapper, MapReduce, Reducer, check_encoding
from activedata.handlers.rerun.model import RESULT, RUNNER
from activedata.handlers.rerun.patterns import FIELDS, Output, Pattern, check_path
from activedata.handlers.rerun.plan import Action, Step, Task, plan
from activedata.handlers.rerun.presence import Presence
from activedata.handlers.rerun.report import Report
from activedata.handlers.rerun.results import Results
from activedata.handlers.rerun.runner import Options, Progress, Runner
from activedata.handlers.rerun.workspace import Workspace
from activedata.logs import logger
from activedata.net.notation import check_table
from activedata.net.text import check_count, check_list, check_name

F = TypeVar("F", bound=Callable[..., object])
Patterns = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_JOBS = 1_024


class Pipeline:
    """Patterns and outputs start from `root`, and outputs stay inside it. Files get their ids from `config`."""

    def __init__(
        self, ad: Client, name: str, root: str | os.PathLike[str] = ".", *, config: Config | None = None
    ) -> None:
        self.ad = ad
        self.name = check_name(name, "A pipeline's name")
        self.root = os.path.realpath(check_path(root, "root"))
        self.config = config or Config.find()
        self._tasks: dict[str, Task | MapReduce] = {}

    @classmethod
    def from_config(cls, ad: Client, config: Config | None = None) -> list[Self]:
        """The `[pipelines.NAME]` tables of a configuration, by default the nearest. Raises `InvalidInput`."""
        config, found = config or Config.find(), []
        with config.blame():
            for name, table in check_table(config.tables.get("pipelines", {}), None, "pipelines").items():
                fields = check_table(table, ("root", "tasks"), f"[pipelines.{name}]")
                root = config.folder / os.path.expanduser(check_path(fields.get("root", "."), "root"))
                found.append(pipeline := cls(ad, name, root, config=config))
                for task, given in check_table(fields.get("tasks", {}), None, f"[pipelines.{name}.tasks]").items():
                    where = f"[pipelines.{name}.tasks.{task}]"
                    options = dict(check_table(given, ("each", "gather", "output", "uses", "run"), where))
                    try:
                        words, output = options.pop("run", None), options.pop("output", None)
                        pipeline.command(task, words, output=output, folder=config.folder, **options)
                    except InvalidInput as error:
                        raise InvalidInput(f"{where}: {error}") from None
        return found

    def task(
        self,
        *,
        output: str,
        each: Patterns | None = None,
        gather: Patterns | None = None,
        uses: Patterns = (),
        params: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> Callable[[F], F]:
        """A decorator. The function is called with `each` matching file, or once with all that it is to `gather`.

        Its second argument is where to write, which becomes `output` if it returns. `params` follow as keywords.
        `uses` names further files that it reads. A task takes the place of an earlier one of the same name.
        """

        def declare(function: F) -> F:
            action = Function(function, each is None, {} if params is None else params)
            self._declare(name or getattr(function, "__name__", ""), each, gather, output, uses, action)
            return function

        return declare

    def command(
        self,
        name: str,
        words: Sequence[str],
        *,
        output: str,
        each: Patterns | None = None,
        gather: Patterns | None = None,
        uses: Patterns = (),
        folder: str | os.PathLike[str] = ".",
    ) -> None:
        """A task that runs a program in `folder`. Without `{target}` among its words, its output is what it prints."""
        self._declare(name, each, gather, output, uses, Command(words, each is None, os.path.abspath(folder)))

    def map_reduce(
        self,
        name: str,
        inputs: Patterns,
        *,
        output: str,
        map: Mapper,
        reduce: Reducer,
        chunk_size: int = 4 * 2**20,
        header: bool = False,
        quoted: bool = False,
        encoding: str = "utf-8",
    ) -> None:
        """A task over large text files, which maps again only the chunks that have changed.

        `map(lines)` gives pairs of a key and a value, or a mapping. `reduce(key, values)` gives the key's result. With
        `header`, every chunk starts with its file's first line. With `quoted`, a line end inside quotes ends no chunk.
        """
        if not (callable(map) and callable(reduce)):
            raise InvalidInput("map and reduce must be functions.")
        size = check_count(chunk_size, "chunk_size", most=2**27)
        format = Format(size, bool(header), bool(quoted), check_encoding(encoding))
        patterns, target = self._patterns(inputs, "inputs"), Output(output, self.root, ())
        self._tasks[name] = MapReduce(check_name(name, "A task's name"), patterns, target, map, reduce, format)

    def run(self, *, jobs: int = 1, dry_run: bool = False, progress: Progress | None = None) -> Report:
        """Brings every result up to date. With more `jobs` than one, tasks run in forked processes.

        A task that fails is reported, and is not raised. A mistake in the pipeline raises `InvalidInput` before
        anything runs. It waits for tasks that another runner has taken.
        """
        report = self.carry_out(Options(check_count(jobs, "jobs", most=_JOBS), progress), bool(dry_run))
        if progress is None:
            for each in report.failed:
                logger(__name__).error("a task failed", task=each.task, output=each.output, error=each.error)
            for note in report.notes:
                logger(__name__).warning(note)
        return report

    def follow(self, *, jobs: int = 1, watch: bool = True, progress: Progress | None = None) -> None:
        """Keeps the results up to date until `ad.stop()` or Ctrl-C, sharing the work with others that follow it.

        It runs the client's other handlers too. With `watch` it also watches the root, for want of another watcher.
        """
        from activedata.handlers.rerun.following import Follower

        with Follower(self, Options(check_count(jobs, "jobs", most=_JOBS), progress), watch):
            self.ad.run()

    def carry_out(self, options: Options, dry_run: bool = False) -> Report:
        """Outside any handler, whose commands would apply only once however often it is tried."""
        context = contextvars.Context()
        context.run(decimal.setcontext, decimal.getcontext().copy())  # the user's rounding is kept in a context too
        return context.run(self._carry_out, options, dry_run)

    def _carry_out(self, options: Options, dry_run: bool) -> Report:
        if not os.path.isdir(self.root):
            raise InvalidInput(f"The root of the pipeline {self.name}, {self.root}, is not a folder.")
        ad, locations = self.ad, Locations.from_config(self.config)
        models = ad.models() if dry_run else provide(ad, [FILE, JOB, RESULT, RUNNER], locations, self.config)
        for stock in (RESULT, RUNNER):
            if not models.get(stock.name, stock).covers(stock):
                name = quote(stock.name)
                raise InvalidModel(
                    f"This store has a model {name} of its own. For pipelines, give it extends = {name}."
                )
        files = Workspace(ad, self.root, locations, Files(ad, locations, models, rehearse=dry_run))
        results = Results(ad, self.name, files, RESULT.name in models)
        splitting = [each for each in self._tasks.values() if isinstance(each, MapReduce)]
        plain = [each for each in self._tasks.values() if isinstance(each, Task)]
        tasks = [*plain, *(task for each in splitting for task in (each.mapping, each.reducing))]
        # What a task made that is not declared here is left alone, since this may be only a part of the pipeline.
        names = {task.name for task in tasks}
        made = {output for output, r in results.known.items() if r.pipeline == self.name and r.task in names}
        steps = plan(plain, self.root, made, [s for each in splitting for s in each.steps(files, made, not dry_run)])
        _check_sources(splitting, steps)
        with contextlib.ExitStack() as stack:
            recipes = {task: stack.enter_context(task.action.prepared()) for task in tasks}
            runner = Runner(steps, recipes, files, results, Presence(ad, self.name), options)
            return (runner.rehearse if dry_run else runner.run)(sorted(made.difference(steps)))

    def _declare(
        self, name: str, each: Patterns | None, gather: Patterns | None, output: str, uses: Patterns, action: Action
    ) -> None:
        if (each is None) == (gather is None):
            raise InvalidInput("A task needs either each or gather, to say what it reads.")
        inputs = self._patterns(each, "each") if each is not None else self._patterns(gather or (), "gather")
        if each is not None and not inputs:
            raise InvalidInput("each needs a pattern.")
        target = Output(output, self.root, () if each is None else FIELDS)
        name = check_name(name, "A task's name, which name= can give,")
        self._tasks[name] = Task(name, inputs, each is None, target, self._patterns(uses, "uses"), action)

    def _patterns(self, given: Patterns, what: str) -> tuple[Pattern, ...]:
        listed = [given] if isinstance(given, str | os.PathLike) else check_list(given, what)
        return tuple(Pattern(text, self.root, what) for text in listed)


def _check_sources(splitting: list[MapReduce], steps: Mapping[str, Step]) -> None:
    for each in splitting:
        if clash := next((output for output in steps for pattern in each.inputs if pattern.matches(output)), None):
            raise InvalidInput(
                f"{each.reducing.name} would read {quote(clash)}, which {steps[clash].task.name} makes. Its inputs are "
                "cut before anything runs, so make them in a pipeline of their own."
            )
