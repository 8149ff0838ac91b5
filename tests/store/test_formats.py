import gzip
from datetime import timedelta

import pytest

from activedata import Claimed, Client
from activedata.store.schema import FORMAT
from activedata.testing import ManualClock
from activedata.transport.embedded import Embedded
from tests.store.specimen import FIXTURES, START


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_a_store_of_each_format_opens_whole(format, tmp_path):
    (path := tmp_path / "old.db").write_bytes(gzip.decompress((FIXTURES / f"format-{format}.db.gz").read_bytes()))
    clock = ManualClock(START + timedelta(days=2))
    with Client(Embedded(path, create=False, clock=clock), clock=clock) as ad:
        assert ad.verify().problems == ()
        facts = {"checksum": "abc", "exif": {"iso": [200, 0.5]}}
        history = ad.history("archive", "tape")
        assert [(event.transition, event.cause) for event in history] == [
            ("storage.create", None),
            ("storage.write", None),
            ("storage.replicate", history[1].seq),
            ("storage.send", None),
            ("archive.create", None),
            ("archive.verify", None),
        ]
        assert (history[1].facts, history[1].tags, history[1].at) == (facts, {"jpg"}, clock.now)
        assert ad.history("storage", "é.jpg")[-1].refusal.enabled == ["replicate", "rewrite", "send"]
        assert ad.sources("storage", "é.jpg") == [("storage", "é.jpg", 1)]
        assert ad.lifecycle("archive", "0").marking == {"storage.Created": 1, "archive.Created": 1}
        assert ad.item("storage", "stuck").tokens[0].overdue
        assert len(list(ad.find("archive", place="Created"))) == 2_000
        assert ad.members("archive", "tape").marking == {"archive.Created": 3}
        assert (ad.checkpoint("reader"), ad.status().retention) == ({"offset": 7}, 365 * 86_400)
        with pytest.raises(Claimed):
            ad.claim("storage", "stuck")

        assert ad.create("storage", "é.jpg", facts=facts, key="first").seq == history[0].seq
        assert ad.publish("storage.rewrite", "é.jpg", derived_from=[("storage", "é.jpg")], key="second").version == 2
        assert ad.create("archive", "pruned").version == 2
        ad.create("storage", "early.jpg")
        assert [letter.error for letter in ad.dead_letters()] == ["OSError: no tape"]
        ad.on("storage.write", name="copy", tags=["jpg"])(lambda event: ad.publish("storage.replicate", event.id))
        ad.redrive()
        assert ad.drain().handled == 2
        assert {item.id: len(item.tokens) for item in ad.find("storage", tags=["jpg"])} == {"é.jpg": 1, "early.jpg": 2}
        assert ad.verify().problems == ()
