from tests.cli.terminal import Terminal


def test_the_page_shows_what_was_published(web, service, tmp_path):
    (tmp_path / "nightly.jsonl").write_text('{"worker": "a", "start": 0, "end": 2, "stage": "<b>sort"}\n')
    Terminal(service.path)("profile", tmp_path / "nightly.jsonl", "--publish")
    assert "stage <b>sort is 100% of the critical path" in web.get("profiles").text
    assert "No run is here" in web.get("profiles", place="Balanced").text
