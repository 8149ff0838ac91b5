"""Running the command as a user does: in this process for speed, or in one of its own."""

import contextlib
import json
import subprocess
import sys

from click.testing import CliRunner

from activedata.cli import main

CONFIG = """\
[models.storage]
places = ["Written"]
transitions.write = { from = "Created", to = "Written" }
transitions.send = { from = "Written", starts = "archive" }

[models.archive]
places = ["Verified"]
transitions.verify = { from = "Created", to = "Verified" }
"""


class Terminal:
    """Types commands, on one store if given its path. Each must end with the expected status."""

    def __init__(self, store=None):
        self.before = [] if store is None else ["--url", str(store)]

    def __call__(self, *words, status=0):
        result = CliRunner().invoke(main, [*self.before, *map(str, words)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def rows(self, *words, status=0):
        return [json.loads(line) for line in self(*words, "--json", status=status).stdout.splitlines()]

    def one(self, *words, status=0):
        [record] = self.rows(*words, status=status)
        return record

    def error(self, *words, status):
        result = self(*words, status=status)
        assert result.stdout == ""
        assert "Traceback" not in result.stderr
        return result.stderr

    @contextlib.contextmanager
    def process(self, *words, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        with subprocess.Popen(
            [sys.executable, "-m", "activedata", *self.before, *words], text=True, **streams
        ) as child:
            try:
                yield child
            finally:
                child.kill()
