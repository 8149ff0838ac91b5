import pytest

from tests.dataflow.streams.lab import Lab


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()
    assert not lab.ad.latest(refused=True) and not lab.ad.verify().problems
    lab.ad.close()
