import random

import pytest

from activedata.dataflow import splits


@pytest.mark.parametrize(("end", "last"), [("\n", "\n"), ("\r\n", ""), ("\n", "")])
def test_any_line_is_found_whatever_the_blocks(tmp_path, monkeypatch, end, last):
    monkeypatch.setattr(splits, "_BLOCK", 16)
    rng = random.Random(1)
    lines = [*("é" * rng.choice([0, 1, 7, 8, 40]) for _ in range(300)), "the last"]
    (path := tmp_path / "text").write_bytes((end.join(lines) + last).encode("utf-8-sig"))
    found = splits.Lines.of(str(path), len(lines))
    assert [found.read(index) for index in range(len(lines))] == lines
    assert splits.Lines.of(str(path), len(lines) + 1) is None
