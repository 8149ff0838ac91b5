"""Reading the models that a command is given: from TOML, from a Python file or from an adapter; and nets from PNML."""

from __future__ import annotations

import contextlib
import os
import runpy
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from activedata import Config, InvalidInput, InvalidModel, Model, stock_model
from activedata.client.config import stock_named_by
from activedata.errors import ActiveDataError, quote, suggest
from activedata.net.catalog import Catalog, named_by
from activedata.net.model import ALARM
from activedata.net.plain import PlainNet


def read(source: str) -> Config:
    """The models that a file or a stock model's name stands for. Only a TOML file has a path."""
    path = Path(source)
    if os.path.isdir(path) and os.path.exists(path / "activedata.toml"):
        return Config.load(path / "activedata.toml")
    if path.suffix == ".py" and os.path.exists(path):
        return _run(path)
    if path.suffix.lower() == ".toml" and os.path.exists(path):
        return Config.load(path)
    if not path.suffix and "/" not in source:
        return Config(models=(stock_model(source),))
    if os.path.isfile(path) and is_pnml(source):
        raise InvalidInput(f"{source} is PNML. Make a model of it with `activedata pnml import`.")
    if os.path.isfile(path):
        raise InvalidInput(f"{source} is not a .toml or a .py file.")
    if os.path.exists(path):  # a pipe, such as /dev/stdin
        return Config.load(path)
    near = suggest(path.name, [each.name for kind in ("*.toml", "*.py") for each in path.parent.glob(kind)])
    raise InvalidInput(f"There is no file {quote(source)}.{near}")


def is_pnml(source: str) -> bool:
    return Path(source).suffix.lower() in (".pnml", ".xml")


def read_net(source: str, net: str | None = None) -> PlainNet:
    """The plain net in a PNML file. Of several, `net` gives the id of one."""
    from activedata.net import pnml

    with pnml_file(source) as data:
        return pnml.read(data, net)


@contextlib.contextmanager
def pnml_file(source: str) -> Iterator[bytes]:
    """The file's bytes, up to just past the limit. Any complaint about them gets the file's name in front."""
    from activedata.net import pnml

    with Config(Path(source)).blame():
        try:
            with open(source, "rb") as file:
                data = file.read(pnml.FILE_BYTES + 1)
        except OSError as error:
            raise InvalidInput(f"{error.strerror}.") from None
        yield data


def composed(configs: Sequence[Config]) -> list[Model]:
    """Their models, and the stock models that those name. Raises `InvalidModel` if any other is missing."""
    models = list(dict.fromkeys(model for config in configs for model in config.models))
    if not models:
        raise InvalidInput(f"{configs[0].path} has no models. A model is a table such as [models.storage].")
    models += stock_named_by(models)
    known = [model.name for model in models]
    for model in models:
        for transition in model.transitions:
            for name in {each.partition(".")[0] for each in named_by(transition)} - {*known, ALARM.name}:
                raise InvalidModel(
                    f"{model.name}.{transition.name} names the model {quote(name)}. If another file has it, "
                    f"give that file too.{suggest(name, known)}"
                )
    check_complete(models)
    return models


def check_complete(models: list[Model]) -> None:
    """Raises `InvalidModel` unless an empty store would accept these."""
    named: dict[str, Model] = {}
    for model in models:
        if model.name == ALARM.name and model != ALARM:
            raise InvalidModel(f"The model name {ALARM.name} is taken by activedata's own alarms. Choose another.")
        if named.setdefault(model.name, model) != model:
            raise InvalidModel(f"Two different models are both named {model.name}.")
    Catalog([*models, *stock_named_by(models)])


def run_file(path: Path) -> dict[str, Any]:
    """Runs the file as Python would, but not as `__main__`, and returns its globals."""
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)  # until the command ends, since its functions may import as they run
    click.get_current_context().call_on_close(lambda: sys.path.remove(folder) if folder in sys.path else None)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return runpy.run_path(str(path), run_name="__activedata_models__")
    except (Exception, SystemExit) as error:  # noqa: BLE001
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        cause = str(error) if isinstance(error, ActiveDataError) else f"{type(error).__name__}: {error}"
        raise InvalidInput(f"{path}{f', line {lines[-1]}' if lines else ''}: {cause}") from None


def _run(path: Path) -> Config:
    """The models and `invariants` among the file's globals."""
    names = run_file(path)
    models = [value for name, value in names.items() if isinstance(value, Model) and not name.startswith("_")]
    if not models:
        raise InvalidInput(
            f'{path} defines no model. Assign one to a name at its top level: storage = Model("storage").'
        )
    tables = {"check": {"invariants": names["invariants"]}} if "invariants" in names else {}
    return Config(tables=tables, models=tuple(dict.fromkeys(models)))
