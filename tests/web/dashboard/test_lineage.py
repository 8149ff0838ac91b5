import pytest
from playwright.sync_api import expect

from tests.cli.test_lineage import gather


def test_the_page_is_as_short_for_many_inputs_as_for_few(ad, web, service):
    gather(ad, 10_000)
    ad.annotate("archive", "9999", tags=["bad"])
    service.advance("3s")  # pages trail a flood of events
    page = web.get(web.get("item", model="storage", id="total").links["Where it came from"])
    assert len(page.values("aria-level")) == 4 and len(page.html) < 40_000
    assert "read 10,000 archive items in archive set 1 bad archive 9999" in page.text
    assert "Nothing is known to have come of" in web.get(page.links["What it touched"]).text
    assert web.get("lineage", model="storage", id="total", depth="far").status == 400


@pytest.mark.slow
def test_a_fold_opens_and_stays_open_while_the_page_follows_a_recall(ad, tab):
    gather(ad, 8)
    ad.annotate("work", "7", facts={"job": "<img src=x>"})
    tab.open("lineage?model=storage&id=total")
    tab.get_by_text("8 archive items").click()
    ad.annotate("archive", "3", tags=["bad"])
    tab.refresh()
    expect(tab.locator("summary .pill.bad")).to_have_text("1 bad")
    expect(tab.get_by_role("link", name="<img src=x>")).to_be_visible()
    tab.locator(".lineage").get_by_role("link", name="3", exact=True).click()
    expect(tab.locator("h1")).to_have_text("3")
    assert tab.complaints == []
