import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import activedata
from tests.support import lacking

STORY = Path(__file__).parents[2] / "examples/photon_source/story.py"


@pytest.mark.slow
def test_a_faulty_run_is_withdrawn_everywhere_acquired_again_and_shared(tmp_path):
    if not shutil.which("rsync"):
        lacking("rsync is not installed")
    done = subprocess.run([sys.executable, STORY, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    beginnings = ["Acquired", "The analysis rejects", "Acquired", "Message: run-7 is ready", "sweep run-7", "Deleted 4"]
    assert all(line.startswith(start) for line, start in zip(done.stdout.splitlines(), beginnings, strict=True))

    for place in ("cluster", "archive"):
        subprocess.run(
            ["sha256sum", "-c", tmp_path / "shared/run-7.sha256"], cwd=tmp_path / place / "run-7", check=True
        )
    with activedata.connect(tmp_path / "activedata.db") as ad:
        withdrawn, good = (ad.lifecycle("frame", "file://detector/run-7/frame-2.pgm", version=n) for n in (1, 2))
        assert {item.model for item in withdrawn.items if item.live} == {"transfer"}
        assert good.marking.keys() >= {"entry.Created", "input.Ready", "file.Ready", "deletion.Done"}
        assert "shutter did not open" in ad.item("sweep", "run-7", version=1).facts["reason"]
