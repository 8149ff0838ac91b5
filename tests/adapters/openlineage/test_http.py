"""OpenLineage's own client, against the service on a loopback port."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from openlineage.client import OpenLineageClient
from openlineage.client import event_v2 as events
from openlineage.client.facet_v2 import column_lineage_dataset as lineage

from activedata import limits
from activedata.testing import TemporaryService
from tests.adapters.openlineage.telling import event, jobs, near, run_id, snapshot
from tests.web.serving import serving


@pytest.fixture(scope="module")
def site():
    with TemporaryService() as service, serving(service) as served:
        yield service.client, served


def post(served, body, path="lineage", **headers):
    return requests.post(f"{served.url}/api/v1/{path}", body, headers=served.headers | headers, timeout=90)


def client_of(served, token, **options):
    auth = {"type": "api_key", "apiKey": token}
    return OpenLineageClient(config={"transport": {"type": "http", "url": served.url, "auth": auth, **options}})


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}], ids=["plain", "gzip"])
def test_the_real_client_needs_only_a_url_and_a_token(site, options):
    (ad, served), name, now = site, f"real{len(options)}", "2024-01-01T00:00:00Z"
    client, job = client_of(served, served.token, **options), events.Job("etl", name)
    facet = lineage.ColumnLineageDatasetFacet({"y": lineage.Fields([lineage.InputField("db", f"{name}_in", "x")])})
    output = events.OutputDataset("db", f"{name}_out", facets={"columnLineage": facet})
    run = {"eventTime": now, "run": events.Run(run_id(name)), "job": job}
    client.emit(events.RunEvent(eventType=events.RunState.COMPLETE, outputs=[output], **run))
    client.emit(events.RunEvent(eventType=events.RunState.START, **run))
    client.emit(events.JobEvent(eventTime=now, job=job, outputs=[output]))
    client.emit(events.DatasetEvent(eventTime=now, dataset=events.StaticDataset("db", f"{name}_static")))
    assert ad.item("run", run_id(name)).places == ("Completed",)
    assert jobs(ad, "table", f"db/{name}_in", "down") == {name}
    [step] = ad.lineage("column", f"db/{name}_in#x", "down", certain=True)
    assert step.ref[1] == f"db/{name}_out@{run_id(name)}#y"
    assert ad.item("table", f"db/{name}_static").live
    with pytest.raises(requests.HTTPError, match="401"):
        client_of(served, "wrong").emit(events.RunEvent(eventType=events.RunState.FAIL, **run))


def test_requests_at_the_same_time_make_one_history(site):
    ad, served = site
    bodies = [json.dumps(event("COMPLETE", f"c{n}", n, ["busy"], ["busy"])) for n in range(12)]
    with ThreadPoolExecutor(6) as pool:
        assert {each.status_code for each in pool.map(lambda body: post(served, body), bodies[::-1] * 2)} == {200}
    assert [near(ad, f"c{n + 1}", "source") for n in range(11)] == [{snapshot("busy", f"c{n}")} for n in range(11)]


def test_a_batch_keeps_its_good_events(site):
    ad, served = site
    response = post(served, json.dumps([event("START", "kept", 1), {"eventTime": 5}]), "lineage/batch")
    assert (response.status_code, response.json()["recorded"]) == (207, 1)
    assert response.json()["problems"][0].startswith("event 2: It is not an OpenLineage event")
    assert ad.item("run", run_id("kept")).places == ("Running",)


@pytest.mark.parametrize(
    ("body", "encoding", "status", "cause"),
    [
        (b"{", "identity", 400, "not JSON"),
        (b"{}", "identity", 400, "eventTime"),
        (b"{}", "gzip", 400, "not gzip"),
        (gzip.compress(b"{}")[:-6], "gzip", 400, "not gzip"),
        (b"{}", "br", 400, "gzip, or not at all"),
        (gzip.compress(b" " * 2**20) * (4 * limits.BATCH_BYTES // 2**20), "gzip", 413, "limit"),
    ],
    ids=["json", "event", "plain", "cut", "brotli", "large"],
)
def test_a_bad_body_gets_a_status_that_clients_do_not_retry(site, body, encoding, status, cause):
    response = post(site[1], body, **{"Content-Encoding": encoding})
    assert response.status_code == status and cause in response.json()["message"]
