import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/films.py"


@pytest.mark.slow
def test_both_queries_of_the_talk_run_on_its_films(tmp_path):
    done = subprocess.run([sys.executable, EXAMPLE, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "Rows that stem from version 3 of extract.pig:",
        "  combined/Avatar",
        "  combined/Inception",
        "The most authoritative version of each cell:",
        "  combined/Avatar/lead=Worthington (authority 9)",
        "  combined/Inception/lead=DiCaprio (authority 9)",
    ]
