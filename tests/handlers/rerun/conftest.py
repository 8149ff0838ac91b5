import pytest

from tests.handlers.rerun.counting import write


@pytest.fixture
def root(tmp_path):
    write(root := tmp_path / "work", "chunks/a.txt", "x y")
    write(root, "chunks/b.txt", "y z")
    return root
