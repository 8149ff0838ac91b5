import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import activedata
from activedata import limits

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUNNABLE = [page for page in PAGES if re.search(r"^```(python|console)$", page.read_text(), re.MULTILINE)]


@pytest.mark.slow
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_snippets_run_as_shown(page, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, Path(__file__).with_name("reader.py"), page]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_each_guarantee_names_tests_that_exist():
    source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text()))
    assert named and named - set(re.findall(r"^def (test_\w+)", source, re.MULTILINE)) == set()


def test_the_limits_page_gives_every_limit():
    meanings = re.findall(r'^(\w+) = .*\n"""(.*)\."""', Path(limits.__file__).read_text(), re.MULTILINE)
    assert len(meanings) == sum(name.isupper() for name in vars(limits))
    for name, meaning in meanings:
        assert f"| {meaning} | {getattr(limits, name):,} |" in (ROOT / "docs/reference/limits.md").read_text()


def test_the_reference_has_every_method_of_the_client():
    reference = (ROOT / "docs/reference/client.md").read_text()
    methods = [name for name in dir(activedata.Client) if name[0] != "_" and callable(getattr(activedata.Client, name))]
    assert [name for name in methods if not re.search(rf"[`.]{name}[(`]", reference)] == []
