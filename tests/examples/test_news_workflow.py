import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/news_workflow.py"


@pytest.mark.slow
def test_each_story_is_kept_once_and_templates_are_not_detected_again(tmp_path):
    done = subprocess.run([sys.executable, EXAMPLE, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "Morning: 4 articles. Ran: detect_templates, tag, shingle, deduplicate.",
        "Evening: 3 articles. Ran: tag, shingle, deduplicate.",
        "Unique:",
        "  courier.example/bridge",
        "  courier.example/otters",
        "  gazette.example/ferry",
        "  courier.example/comet",
        "  gazette.example/bakery",
    ]
