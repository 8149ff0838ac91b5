import gzip
import random

import pytest

from activedata import InvalidInput
from activedata.dataflow import texts
from activedata.dataflow.texts import Text


def lines(path, workers=1):
    text = Text(str(path))
    return [line for part in text.parts(workers) for line in text.read(part)]


@pytest.mark.parametrize("seed", range(20))
def test_parts_hold_each_line_once_wherever_they_are_cut(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(texts, "_BLOCK", chance.randint(1, 9))
    monkeypatch.setattr(texts, "_LEAST_PART", 1)
    written = ["".join(chance.choices("aé\u2028 \x0c", k=chance.randrange(6))) for _ in range(30)] + ["last"]
    end = chance.choice(["\n", "\r\n", "\r"])
    (tmp_path / "a").write_bytes(("\ufeff" * (seed % 2) + end.join(written) + end * (seed % 3 > 0)).encode())
    assert lines(tmp_path / "a", chance.randint(1, 40)) == written


def test_a_folder_is_its_files_in_order_less_the_markers(tmp_path):
    for name, data in {"b": b"2\n", "a.GZ": gzip.compress(b"1"), "_SUCCESS": b"x", ".crc": b"x", "c": b""}.items():
        (tmp_path / name).write_bytes(data)
    assert lines(tmp_path) == ["1", "2"] and lines(tmp_path / "[bc]") == ["2"]


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        ("a", b"fine\ncaf\xe9\n", "Line 2 of .* is not utf-8"),
        ("a.gz", gzip.compress(b"x" * 99)[:-9], "cannot be read"),
        ("a.xlsx", b"PK\x03\x04\x14\x00\xe9", "xlsx .* Save the sheet as CSV"),
        ("a.csv", gzip.compress(b"x"), "gzip. Unpack it, or end its name in .gz"),
    ],
    ids=["encoding", "truncated", "workbook", "packed"],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, name, data, why):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InvalidInput, match=why):
        lines(tmp_path / name)
