from pathlib import Path

import pytest

from activedata import flows


class Pig:
    """Runs a script in the working folder. Keywords are files to write first, with `_py` for `.py`."""

    def __init__(self, ad):
        self.ad, self.report = ad, None

    def __call__(self, script, params=None, cache=False, **files):
        flow = self.load(script, params, **files)
        self.report = flows.run(self.ad, flow, cache=cache, show=(printed := []).append)
        return printed

    def load(self, script, params=None, **files):
        for name, text in {"job.pig": script, **files}.items():
            Path(name.replace("_py", ".py")).write_bytes(text.encode())
        return flows.load("job.pig", params)

    def problems(self, script, params=None, **files):
        with pytest.raises(flows.InvalidFlow) as caught:
            self.load(script, params, **files)
        return [(each.line, each.message) for each in caught.value.problems]

    @property
    def misfits(self):
        assert self.report.reported.total() == len(self.report.suspects)
        return [(each.line, each.shown) for each in self.report.suspects]


@pytest.fixture
def pig(ad):
    return Pig(ad)
