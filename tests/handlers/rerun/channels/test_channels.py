"""Writing, reading, merging, compacting and collecting."""

import subprocess
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from activedata import InvalidInput, TimedOut
from activedata.handlers.rerun.channels import NEW, Workflow


def test_records_keep_their_values_as_fields_appear(flow):
    channel, noon = flow.channel("c"), datetime(2020, 1, 1, 12, tzinfo=UTC)
    channel.append([{"x": 0.5, "tags": [], "at": None}, {"x": 1.5, "about": {"a": 1}}])
    channel.append([{"x": 2, "tags": ["t"], "at": noon, "about": {"b": "two"}}])
    expected = [
        {"x": 0.5, "tags": [], "at": None, "about": None},
        {"x": 1.5, "tags": None, "at": None, "about": {"a": 1, "b": None}},
        {"x": 2.0, "tags": ["t"], "at": noon, "about": {"a": None, "b": "two"}},
    ]
    assert channel.read() == expected
    channel.compact()
    assert channel.read() == expected


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"id": 2, "n": "two"}], 'Field "n" of channel "c" holds int64, and these records have string'),
        ([{"id": 2, "n": 2.5}], "holds int64, and these records have double"),
        ([{"id": 2, "n": 2}, {"id": 3, "n": "three"}], "have no one type"),
        ([{"n": 2}], 'merged by "id", and a record has no value'),
        ([{"id": 2, "empty": {}}], "Parquet cannot hold"),
        ({"id": 2}, "takes a list of dicts"),
        ([2], "is a dict with at least one field"),
    ],
)
def test_bad_records_are_refused_and_leave_nothing(flow, stored, records, message):
    channel = flow.channel("c", key="id")
    channel.append([{"id": 1, "n": 1}])
    with pytest.raises(InvalidInput, match=message):
        channel.append(records)
    flow.collect()
    assert (channel.read(), len(stored("c"))) == ([{"id": 1, "n": 1}], 1)


def test_a_declared_schema_fixes_the_fields(flow):
    channel = flow.channel("c", schema=pa.schema({"n": pa.int8()}))
    assert channel.table().schema.names == ["n"]
    with pytest.raises(InvalidInput, match='no field "m"'):
        channel.replace([{"m": 1}])
    with pytest.raises(InvalidInput, match="holds int8"):
        channel.append([{"n": 300}])


def test_declarations_that_would_lose_data_are_refused(ad, flow, tmp_path):
    flow.channel("c").append([{"id": 1}])
    with pytest.raises(InvalidInput, match="merge by append"):
        flow.channel("c", key="id")
    with pytest.raises(InvalidInput, match="are not under"):
        Workflow(ad, "w", root=tmp_path / "elsewhere")
    for name in ("..", "../out", "/abs", "a/b", ""):
        with pytest.raises(InvalidInput, match="letters, digits"):
            flow.channel(name)
        with pytest.raises(InvalidInput, match="letters, digits"):
            Workflow(ad, name, root=tmp_path)


def test_an_eager_channel_is_one_file_after_each_write(flow, stored):
    channel = flow.channel("c", key="id", eager=True)
    for n in range(3):
        channel.append([{"id": n % 2, "n": n}])
        assert len(stored("c")) == 1
    assert channel.read() == [{"id": 1, "n": 1}, {"id": 0, "n": 2}]


def test_files_hold_the_merged_content_and_outlast_collection(flow, stored):
    channel = flow.channel("c", key="id")
    channel.append([{"id": 1, "n": 1}])
    channel.append([{"id": 1, "n": 2}])
    with channel.files() as paths:
        channel.replace([{"id": 9, "n": 9}])
        with pytest.raises(TimedOut):
            flow.collect(timeout=0)
        assert pq.read_table(paths).to_pylist() == [{"id": 1, "n": 2}]
    assert (flow.collect(), len(stored("c"))) == (3, 1)


def test_a_cursor_holds_blocks_until_its_task_is_retired(ad, flow, stored, tmp_path):
    channel = flow.channel("c")
    flow.task(reads=NEW(channel), name="reader")(lambda new: None)
    channel.append([{"n": 0}])
    flow.run()

    later = Workflow(ad, "w", root=tmp_path)
    channel = later.channel("c")
    channel.append([{"n": 1}])
    foreign = tmp_path / "w/c" / f"{'0' * 32}.parquet"
    foreign.write_text("someone else's")
    channel.compact()
    assert (len(stored("c")), later.undeclared()) == (3, ["reader"])
    later.retire("reader")
    assert (later.collect(), len(stored("c")), foreign.exists()) == (1, 2, True)
    with pytest.raises(InvalidInput, match="retired or redeclared"):
        flow.run()


def test_a_handler_can_append_several_times_and_once_only(ad, flow):
    channel = flow.channel("c")

    @ad.on("storage.create", name="loader")
    def load(event):
        channel.append([{"n": 1}], once=f"{event.seq}/a")
        if event.attempt == 1:
            raise OSError("try again")
        channel.append([{"n": 2}], once=f"{event.seq}/b")

    ad.create("storage", "x")
    assert ad.drain().dead == 0
    assert channel.read() == [{"n": 1}, {"n": 2}]


def test_an_empty_base_that_is_repeated_erases_nothing(flow):
    channel = flow.channel("c")
    channel.replace([], once="reset")
    channel.append([{"n": 1}])
    channel.replace([], once="reset")
    assert channel.read() == [{"n": 1}]


def test_without_pyarrow_the_error_gives_the_install_command():
    code = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "from activedata.handlers.rerun.channels import Workflow\n"
        "Workflow(None, 'w', root='.')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install "activedata[channels]"' in done.stderr.splitlines()[-1]


def test_files_share_one_schema_even_if_a_field_gained_its_type_later(flow):
    channel = flow.channel("c")
    channel.append([{"v": None}])
    channel.append([{"v": None}])
    with channel.files() as paths:
        assert len(paths) == 2
    channel.append([{"v": "x"}])
    with channel.files() as paths:
        assert [pq.read_schema(path).types for path in paths] == [[pa.string()]]


def test_a_long_reader_does_not_make_an_eager_channel_fill_the_disk(ad, flow, stored):
    channel = flow.channel("c", eager=True)
    with channel.files():
        for n in range(25):
            channel.append([{"n": n}])
    assert len(list(ad.find("workflow_block", tags=["merged"]))) == 17
    channel.append([{"n": 25}])
    channel.append([{"n": 26}])
    assert (len(stored("c")), channel.read()) == (1, [{"n": n} for n in range(27)])
