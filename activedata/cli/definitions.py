"""Reading the models that `activedata register` is given: from TOML, from a Python file, or from an adapter."""

from __future__ import annotations

import contextlib
import os
import runpy
import sys
import traceback
from pathlib import Path

from activedata import Config, InvalidInput, InvalidModel, Model, stock_model
from activedata.errors import ActiveDataError, quote, suggest
from activedata.net.catalog import Catalog
from activedata.net.model import ALARM


def read(source: str) -> Config:
    """The models that a file or a stock model's name stands for. Only a TOML file has a path and tables."""
    path = Path(source)
    if os.path.isdir(path) and os.path.exists(path / "activedata.toml"):
        return Config.load(path / "activedata.toml")
    if path.suffix == ".py" and os.path.exists(path):
        return Config(models=_run(path))
    if path.suffix.lower() == ".toml" and os.path.exists(path):
        return Config.load(path)
    if not path.suffix and "/" not in source:
        return Config(models=(stock_model(source),))
    if os.path.isfile(path):
        raise InvalidInput(f"{source} is not a .toml or a .py file.")
    if os.path.exists(path):  # a pipe, such as /dev/stdin
        return Config.load(path)
    near = suggest(path.name, [each.name for kind in ("*.toml", "*.py") for each in path.parent.glob(kind)])
    raise InvalidInput(f"There is no file {quote(source)}.{near}")


def check_complete(models: list[Model]) -> None:
    """Raises `InvalidModel` unless an empty store would accept these."""
    named: dict[str, Model] = {}
    for model in models:
        if model.name == ALARM.name and model != ALARM:
            raise InvalidModel(f"The model name {ALARM.name} is taken by activedata's own alarms. Choose another.")
        if named.setdefault(model.name, model) != model:
            raise InvalidModel(f"Two different models are both named {model.name}.")
    Catalog(models)


def _run(path: Path) -> tuple[Model, ...]:
    """Runs the file as Python would, but not as `__main__`, and takes the models among its globals."""
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            names = runpy.run_path(str(path), run_name="__activedata_models__")
    except (Exception, SystemExit) as error:  # noqa: BLE001
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        cause = str(error) if isinstance(error, ActiveDataError) else f"{type(error).__name__}: {error}"
        raise InvalidInput(f"{path}{f', line {lines[-1]}' if lines else ''}: {cause}") from None
    finally:
        with contextlib.suppress(ValueError):
            sys.path.remove(folder)
    models = [value for name, value in names.items() if isinstance(value, Model) and not name.startswith("_")]
    if not models:
        raise InvalidInput(
            f'{path} defines no model. Assign one to a name at its top level: storage = Model("storage").'
        )
    return tuple(dict.fromkeys(models))
