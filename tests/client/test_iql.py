import pytest

from activedata import InvalidQuery, Model, QueryStopped
from tests.models import archived, written


def test_a_query_is_answered_refused_or_stopped_alike_everywhere(ad):
    ad.register(Model("pig_job", process=True))
    written(ad, "raw")
    archived(ad, "raw", "tape")
    made = {"derived_from": [("archive", "tape")], "produces": [("storage", "plot")]}
    ad.create("pig_job", "job", facts={"params": {"gain": 1.5}}, **made)
    query = """select out.id, out.published, j.params.gain as gain from Storage f, PigJob j, AnyData out
               where f.id = :id and f influences(2) out and j emits out order by certain desc, gain desc"""
    rows = ad.iql(query, {"id": "raw"})
    assert rows == [{"out.id": "plot", "out.published": False, "gain": 1.5, "certain": True}]
    assert rows.columns == ("out.id", "out.published", "gain", "certain")

    with pytest.raises(InvalidQuery, match='no type "Storge". Did you mean "storage"') as caught:
        ad.iql("select f\nfrom Storge f")
    assert (caught.value.line, caught.value.column) == (2, 6)

    never = " or ".join(f"v{n - 1}.id = v{n}.model" for n in range(1, 20))
    with pytest.raises(QueryStopped, match=r"time limit of 0\.1 s"):
        ad.iql(f"select v0 from {', '.join(f'Any v{n}' for n in range(20))} where {never}", timeout=0.1)
    written(ad, "plot")
    assert ad.iql(query, {"id": "raw"})[0]["out.published"] is True
