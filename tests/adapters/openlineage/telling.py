"""Making events, and seeing what a store made of them."""

import os
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from activedata.adapters.openlineage import Recorder

SAMPLES = Path(os.environ.get("OPENLINEAGE_SAMPLES", Path(__file__).parents[4] / "shared/data/openlineage"))
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="OPENLINEAGE_SAMPLES names no folder of real events")
EPOCH = datetime(2024, 1, 1, tzinfo=UTC)


def run_id(name):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def dataset(name, *, overwrite=False, columns=None, **facets):
    """A bare name is a table of `db`. `columns` gives each column's sources, as `DATASET#COLUMN`."""
    if isinstance(name, dict):
        return name
    name = str(name)
    if "://" in name:
        scheme, _, host, name = name.split("/", 3)
        named = {"namespace": f"{scheme}//{host}", "name": name}
    else:
        named = {"namespace": "file" if name.startswith("/") else "db", "name": name}
    if overwrite:
        facets["lifecycleStateChange"] = {"lifecycleStateChange": "OVERWRITE"}
    if columns:
        fields = {field: {"inputFields": list(map(_field, sources))} for field, sources in columns.items()}
        facets["columnLineage"] = {"fields": fields}
    return named | ({"facets": facets} if facets else {})


def _field(column):
    name, _, field = column.partition("#")
    return dataset(name) | {"field": field}


def event(kind, run, at, reads=(), writes=(), parent=None, job_facets=None, **facets):
    """`at` is a time, or a number of minutes."""
    if parent:
        facets["parent"] = {"run": {"runId": run_id(parent)}, "job": {"namespace": "etl", "name": parent}}
    return {
        "eventType": kind,
        "eventTime": (at if isinstance(at, datetime) else EPOCH + timedelta(minutes=at)).isoformat(),
        "run": {"runId": run_id(run), "facets": facets},
        "job": {"namespace": "etl", "name": run, "facets": job_facets or {}},
        "inputs": list(map(dataset, reads)),
        "outputs": list(map(dataset, writes)),
    }


def tell(ad, *events):
    done = Recorder(ad).record(events)
    assert done.problems == []
    return done


def snapshot(table, run):
    return "snapshot", f"{table if '/' in table else f'db/{table}'}@{run_id(run) if run else 'initial'}", 1


def near(ad, run, relation):
    return {each.other for each in ad.related([("run", run_id(run))], relation)}


def jobs(ad, model, id, direction, **options):
    """The names of the runs in a trace."""
    steps = ad.lineage(model, id, direction, **options)
    return {step.item.facts["job"].removeprefix("etl/") for step in steps if step.ref[0] == "run"}


def picture(ad):
    """Every item with its place and facts, and every edge."""
    items = [item for item in ad.find() if item.places != ("Withdrawn",)]
    edges = set(ad.related([item.ref for item in ad.find()], "source", "product", "container"))
    return {item.ref: (item.places, item.facts) for item in items}, edges
