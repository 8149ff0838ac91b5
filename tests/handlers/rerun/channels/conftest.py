import pytest

from activedata.handlers.rerun.channels import Workflow


@pytest.fixture
def flow(ad, tmp_path):
    return Workflow(ad, "w", root=tmp_path)


@pytest.fixture
def stored(tmp_path):
    """The names of the files in a channel's folder."""
    return lambda channel: sorted(path.name for path in (tmp_path / "w" / channel).glob("*"))
