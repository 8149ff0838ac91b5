"""Reading a flow from a file of either form."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping

from activedata import InvalidInput
from activedata.errors import quote
from activedata.flows.flow import Flow

_READERS = {".pig": "pig", ".yml": "topologies", ".yaml": "topologies"}


def load(path: str | os.PathLike[str], params: Mapping[str, object] | None = None) -> Flow:
    """Reads and checks it, and imports the modules that it names. Raises `InvalidFlow`, with every problem found."""
    file = os.fspath(path)
    if (reader := _READERS.get(os.path.splitext(file)[1].lower())) is None:
        raise InvalidInput(
            f"{quote(file)} is no flow. A script's name ends in .pig, and a topology's in .yml or .yaml."
        )
    given = {name: str(value) for name, value in (params or {}).items()}
    flow: Flow = importlib.import_module(f"{__package__}.{reader}.reading").read(file, given)
    return flow
