"""The facts that are kept of a run or a job.

Only the facets that are named here are read, so those that hold the environment and an engine's settings never reach
the store. What is kept is cut to size, and cleared of whatever looks like a credential.
"""

from __future__ import annotations

import json
import math
from typing import Any

from activedata.adapters.openlineage.schema import OWN, Event
from activedata.adapters.provenance.secrets import HIDDEN, is_secret, without_secrets

_LONG, _SHORT = 4_000, 500
"""Characters, of which each may take four bytes. Together they stay well within the limit of an item's facts."""
_PARAMS_BYTES, _DEPTH = 8_000, 6


def describe(event: Event) -> dict[str, Any]:
    """A descriptive facet of another shape than the standard's is passed over, since lineage does not rest on it."""
    run, job = (event.run and event.run.facets) or {}, (event.job and event.job.facets) or {}
    engine = [_text(_at(run, "processing_engine", name), 100) for name in ("name", "version")]
    facts = {
        "code": _text(_at(job, "sourceCodeLocation", "version"), _SHORT),
        "source": _text(_at(job, "sourceCodeLocation", "url"), _SHORT),
        "sql": _text(_at(job, "sql", "query") or _at(run, "sql", "query"), _LONG),
        "error": _text(_at(run, "errorMessage", "message"), _LONG),
        "engine": " ".join(filter(None, engine)),
        "nominal_time": _text(_at(run, "nominalTime", "nominalStartTime"), 100),
        "params": _parameters(run),
    }
    return {name: value for name, value in facts.items() if value}


def _parameters(run: dict[str, Any]) -> dict[str, Any]:
    """As many as fit, in order of name."""
    given: dict[str, Any] = {}
    for path in (("airflowDagRun", "dagRun", "conf"), ("airflow", "dagRun", "conf"), (OWN, "params")):
        given |= found if isinstance(found := _at(run, *path), dict) else {}
    if isinstance(listed := _at(run, "executionParameters", "parameters"), list):
        given |= {key: _at(each, "value") for each in listed if isinstance(key := _at(each, "key"), str)}
    kept, room = {}, _PARAMS_BYTES
    for name, value in _cleared(given, _DEPTH).items():
        if (size := len(json.dumps([name, value]))) <= room:
            kept[name], room = value, room - size
    return kept


def _cleared(value: Any, depth: int) -> Any:
    match value:
        case dict() | list() if not depth:
            return "..."
        case dict():
            pairs = ((str(name), value[name]) for name in sorted(value, key=str))
            return {_text(k, 200): HIDDEN if is_secret(k, v) else _cleared(v, depth - 1) for k, v in pairs}
        case list():
            return [_cleared(each, depth - 1) for each in value]
        case None | bool():
            return value
        case int() | float() if abs(value) < 2**63 and math.isfinite(value):
            return value
    return _text(str(value), _SHORT)


def _text(value: object, most: int) -> str:
    if not isinstance(value, str):
        return ""
    text = without_secrets(value[: most + 2_500])  # so that a cut does not leave half a password unrecognised
    text = text if len(text) <= most and len(value) <= most + 2_500 else text[: most - 3] + "..."
    return text.encode(errors="replace").decode().replace("\0", "")


def _at(value: object, *path: str) -> object:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value
