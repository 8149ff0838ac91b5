import csv
import io
import json
import random
from collections import Counter

import pytest

from activedata import InvalidInput
from activedata.handlers.rerun import Pipeline, chunking
from tests.handlers.rerun.counting import write


def lines(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(f"w{rng.randrange(50)}" for _ in range(rng.randrange(1, 12))) + "\n" for _ in range(count)]


def counted(ad, root, map=lambda lines: Counter(word for line in lines for word in line.split()), **options):
    pipe = Pipeline(ad, "words", root)
    pipe.map_reduce(
        "count", "big/*", output="total.jsonl", map=map, reduce=lambda k, v: sum(v), chunk_size=4_000, **options
    )
    report = pipe.run()
    assert report.ok, report.failed
    rows = [json.loads(line) for line in (root / "total.jsonl").read_text().splitlines()]
    return sum(run.task == "count-map" for run in report.ran), {str(row["key"]): row["value"] for row in rows}


def test_inserting_a_line_maps_one_chunk_again(ad, root):
    text = lines(5_000)
    write(root, "big/text", "".join(text))
    mapped, totals = counted(ad, root)
    assert (mapped > 15, totals) == (True, Counter("".join(text).split()))
    text.insert(10, "a new line\n")
    write(root, "big/text", "".join(text))
    assert counted(ad, root) == (1, Counter("".join(text).split()))
    assert len(list((root / ".activedata-rerun").rglob("*.msgpack"))) == mapped
    write(root, "big/twin", "".join(text))
    assert counted(ad, root) == (0, Counter("".join(text).split() * 2))


def test_a_table_as_a_spreadsheet_saves_it_is_cut_between_records(ad, root):
    saved = io.StringIO()
    csv.writer(saved).writerows([("kind", "note"), *((n % 3, f'"{n}"\n{n * 7}\nmore') for n in range(3_000))])
    write(root, "big/table.csv", "").write_bytes(saved.getvalue().encode("utf-8-sig"))

    def kinds(lines):
        return (((row["kind"], row["note"].count("\n")), 1) for row in csv.DictReader(lines))

    mapped, totals = counted(ad, root, kinds, header=True, quoted=True)
    assert (mapped > 5, totals) == (True, {f"['{kind}', 2]": 1_000 for kind in range(3)})


@pytest.mark.parametrize(("ending", "encoding"), [("\r\n", "cp1252"), ("\r", "mac-roman"), ("\n", "utf-8-sig")])
def test_a_header_may_span_lines_and_end_in_any_way(ad, root, ending, encoding):
    saved = io.StringIO()
    csv.writer(saved, lineterminator=ending, quoting=csv.QUOTE_ALL).writerows(
        [("café", "price\n(EUR)"), *(("thé", n) for n in range(900))]
    )
    write(root, "big/table.csv", "").write_bytes(saved.getvalue().encode(encoding))

    def prices(lines):
        return ((row["café"], int(row["price\n(EUR)"])) for row in csv.DictReader(lines))

    assert counted(ad, root, prices, header=True, quoted=True, encoding=encoding)[1] == {"thé": sum(range(900))}


def test_an_input_that_is_missing_or_in_another_encoding_fails_and_says_so(ad, root):
    pipe = Pipeline(ad, "p", root)
    pipe.map_reduce("count", "log.txt", output="total", map=Counter, reduce=max)
    assert 'log.txt" cannot be read' in pipe.run().failed[0].error
    (root / "log.txt").write_bytes(b"caf\xe9\n")
    assert "not utf-8 text near byte 3" in pipe.run().failed[0].error
    with pytest.raises(InvalidInput, match="extends ASCII"):
        pipe.map_reduce("count", "log.txt", output="total", map=Counter, reduce=max, encoding="utf-16")


@pytest.mark.parametrize("seed", range(4))
def test_chunks_cover_the_file_and_do_not_depend_on_how_it_is_read(seed, monkeypatch):
    data = ("".join(lines(3_000, seed)) + "same\n" * 9_000 + '"x\ny"\n' * 50 + "no end").encode()
    quote = b'"' if seed % 2 else None
    whole = list(chunking.cut(io.BytesIO(data), 1_000, quote))
    monkeypatch.setattr(chunking, "_READ", 300)
    assert list(chunking.cut(io.BytesIO(data), 1_000, quote)) == whole
    assert b"".join(data[each.start : each.start + each.size] for each in whole) == data
    assert all(125 <= each.size <= 8_100 and data[each.start + each.size - 1] == 10 for each in whole[:-1])


def test_it_cannot_read_what_the_same_pipeline_makes(ad, root):
    pipe = Pipeline(ad, "p", root)
    pipe.command("copy", ["cat", "{source}"], each="chunks/*", output="big/{name}")
    pipe.map_reduce("count", "big/*", output="total", map=Counter, reduce=max)
    with pytest.raises(InvalidInput, match="which copy makes"):
        pipe.run()
