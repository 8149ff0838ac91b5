from urllib.parse import urlsplit

import pytest

import activedata
from tests.models import ARCHIVE

pytestmark = pytest.mark.slow


def test_copy_moves_a_store_there_and_back_and_shows_no_password(shell, postgres, tmp_path):
    with activedata.connect("lab.db") as ad:
        ad.register(ARCHIVE)
        ad.create("archive", "tape")
        ad.publish("archive.verify", "tape")
    url = postgres.database()
    shown = url.replace(f":{urlsplit(url).password}", "")

    result = shell("copy", "lab.db", url)
    assert result.stdout == f"Copied and verified 2 events and 1 item version from {tmp_path}/lab.db to {shown}.\n"
    assert shell.error("copy", "lab.db", url, status=3).startswith(f"Error: The store {shown} is not empty")
    back = shell.one("copy", url, "back.db")
    assert back == {"source": shown, "target": f"{tmp_path}/back.db", "events": 2, "versions": 1}
    assert shell.one("verify", "--url", "back.db")["ok"]


def test_copy_makes_nothing_from_a_missing_source(shell, tmp_path):
    assert "There is no store at" in shell.error("copy", "typo.db", "new.db", status=5)
    assert list(tmp_path.iterdir()) == []
