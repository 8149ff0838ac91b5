"""On an explanation's page: its records, flowing through the job's operators."""

from __future__ import annotations

from activedata.dataflow import EXPLANATION, RECORD
from activedata.web.dashboard.item import Subject, section
from activedata.web.dashboard.visit import Context, Visit

_INPUTS = 50


@section("item/explanation.html", 5)
def flow(visit: Visit, subject: Subject) -> Context | None:
    item = subject.item
    if item.model != EXPLANATION.name or not isinstance(steps := item.facts.get("flow"), list):
        return None
    sources = visit.ad.sources(item.model, item.id, version=item.version)
    inputs = [each for each in visit.ad.items([ref for ref in sources if ref[0] == RECORD.name]) if each]
    inputs.sort(key=lambda each: (each.part_of, len(each.id), each.id))
    return {"steps": [step for step in steps if isinstance(step, dict)], "inputs": inputs[:_INPUTS]}
