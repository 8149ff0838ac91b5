import json
import random
import re
import sys

import jsonschema
import pytest
from prov import model as prov

from activedata.adapters import openlineage
from activedata.adapters.provenance import w3c
from activedata.testing import TemporaryService
from tests.adapters.openlineage.telling import SAMPLES, dataset, event, needs_samples, picture, run_id, tell
from tests.adapters.openlineage.test_any_order import TABLES, story
from tests.cli.terminal import Terminal
from tests.models import ARCHIVE, STORAGE


@pytest.fixture
def mixed(lab, monkeypatch):
    """A frame is copied to disk, calibrated by Python, and loaded by Airflow. Some items are joined by hand."""
    monkeypatch.chdir(lab.root)
    ad = lab.ad
    lab.write("detector/frame 1")
    copy = lab.write("disk/frame 1")
    lab.report("copied", "detector/frame 1", "disk/frame 1")
    with ad.process("calibrate", params={"gain": 2}, code="v1") as run:
        run.reads(copy)
        run.writes(lab.root / "disk/out.csv")
        lab.write("disk/out.csv")
    with pytest.raises(ZeroDivisionError), ad.process("broken") as run:
        run.reads(copy)
        run.writes(lab.root / "disk/never.csv")
        raise ZeroDivisionError
    out = ad.item("file", lab.locations.resolve("disk/out.csv").id)
    tell(ad, event("COMPLETE", "load", ad.status().now, [lab.root / "disk/out.csv"], ["frames"]))
    ad.register(STORAGE, ARCHIVE)
    ad.create("storage", "album")
    ad.create("storage", "thumbnail", derived_from=[out.ref], part_of=[("storage", "album")], facts={"a b": [1]})
    ad.publish("storage.write", "thumbnail")
    ad.publish("storage.send", "thumbnail", new_id="tape/7")
    ad.create("storage", "unrelated", derived_from=[("storage", "not yet seen")])
    return lab


def again(ad):
    with TemporaryService() as other:
        tell(other.client, *json.loads(json.dumps(list(openlineage.events(ad)))))
        return picture(other.client)


def flows(edges):
    """Less the columns that no lineage names, which an export leaves out."""
    return {edge for edge in edges if edge.relation != "container" or edge.ref[0] == "run"}


@needs_samples
def test_real_events_come_back_as_the_same_lineage(ad):
    tell(ad, *openlineage.read(SAMPLES / "airflow"), *openlineage.read(SAMPLES / "spark"))
    assert flows(again(ad)[1]) == flows(picture(ad)[1])


@pytest.mark.parametrize("seed", range(4))
def test_and_so_do_random_ones(ad, seed):
    events = story(random.Random(seed), [*TABLES, "s3://lake/x.csv", "s3://lake/y.csv"])
    tell(ad, *events)
    (items, edges), (items_again, edges_again) = picture(ad), again(ad)
    assert flows(edges_again) == flows(edges)
    assert {ref: items_again[ref] for ref in items if ref[0] == "run"} == {r: items[r] for r in items if r[0] == "run"}


def test_a_glob_with_column_lineage_does_not_come_back_as_its_whole_folder(ad):
    glob = "s3://lake/d/*.csv"
    tell(
        ad,
        event("COMPLETE", "w", 1, [], ["s3://lake/d/x.csv", "s3://lake/d/y.json"]),
        event("COMPLETE", "r", 2, [glob], [dataset("t", columns={"a": [f"{glob}#b"]})]),
    )
    assert flows(again(ad)[1]) == flows(picture(ad)[1])


def test_what_others_recorded_comes_back_too(mixed):
    frame = mixed.locations.resolve("detector/frame 1").id
    with TemporaryService() as other:
        ad = other.client
        tell(ad, *openlineage.events(mixed.ad))
        reached = {step.ref[1].rpartition("/")[2] for step in ad.lineage("original", frame, "down") if not step.process}
        assert reached == {"frame%201", "out.csv", f"frames@{run_id('load')}", "thumbnail", "7"}
        assert ad.item("table", "activedata://storage/thumbnail").part_of == (
            ("table", "activedata://storage/album", 1),
        )
        [calibrate] = ad.find("run", where='facts.job == "activedata/calibrate"')
        assert (calibrate.facts["params"], calibrate.facts["code"]) == ({"gain": 2}, "v1")
        assert len(list(ad.find("run", place="Failed"))) == 1


@needs_samples
def test_both_formats_are_valid_against_their_schemas(mixed):
    tell(
        mixed.ad, *(found for name in ("airflow", "spark", "edge-cases") for found in openlineage.read(SAMPLES / name))
    )
    formats = jsonschema.FormatChecker(["date-time", "uuid"])
    formats.checks("uri")(lambda text: re.fullmatch(r"[a-z]+:[\w./:@$+~-]+(#[\w/$]+)?", text, re.ASCII))
    schema = json.loads((SAMPLES / "schema/OpenLineage-2-0-2.json").read_text())
    validator = jsonschema.Draft202012Validator(schema, format_checker=formats)
    lines = mixed.terminal("export", "--format", "openlineage").stdout.splitlines()
    assert len(lines) > 25
    for line in lines:
        validator.validate(json.loads(line))
    document = json.loads(mixed.terminal("export", "--format", "prov").stdout)
    jsonschema.validate(document, json.loads((SAMPLES / "schema/prov-json.schema.json").read_text()))
    assert {"activity", "entity", "used", "wasGeneratedBy", "wasDerivedFrom", "hadMember"} <= set(document)


def test_prov_of_one_item_holds_its_lineage_and_no_more(mixed):
    mixed.terminal("export", "--item", "archive", "tape/7", "-o", "tape.provjson")
    document = prov.ProvDocument.deserialize("tape.provjson")
    assert document == w3c.document(mixed.ad, ("archive", "tape/7"))
    labels = {each.identifier: str(each.label).rpartition("/")[2] for each in document.get_records(prov.ProvElement)}

    def pairs(kind):
        return {(labels[each.args[0]], labels[each.args[1]]) for each in document.get_records(kind)}

    [calibrate] = (run.id for run in mixed.ad.find("run", where='facts.job == "calibrate"'))
    assert pairs(prov.ProvDerivation) == {("7", "thumbnail"), ("thumbnail", "out.csv"), ("frame%201", "frame%201")}
    assert ("out.csv", calibrate) in pairs(prov.ProvGeneration) and (calibrate, "frame%201") in pairs(prov.ProvUsage)
    assert pairs(prov.ProvMembership) == {("album", "thumbnail")}
    assert not {"unrelated", "broken", run_id("load")} & set(labels.values())


def test_a_missing_library_gives_the_install_command(service, monkeypatch):
    monkeypatch.setitem(sys.modules, "prov.model", None)
    assert 'pip install "activedata[prov]"' in Terminal(service.path).error("export", "--format", "prov", status=2)
