import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from activedata import InvalidInput, InvalidModel, Model
from activedata.adapters.files import Folder, Locations, Watcher, checksum, evidence
from activedata.adapters.files.content import Stamp
from activedata.adapters.provenance import description
from activedata.adapters.transfer.outcomes import Ends, Outcome
from activedata.adapters.transfer.recorder import Recorder


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    (folder := tmp_path / "lab [2031]").mkdir()
    monkeypatch.chdir(folder)


def write(name, text="data"):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def ref(name):
    return "file", Locations().resolve(name).id


def named(refs):
    return sorted(f"{id.rpartition('/')[2]}@{version}" for model, id, version in refs if model == "file")


def trace(ad, name, direction, **options):
    return named(step.ref for step in ad.lineage(*ref(name), direction, **options))


def copy(ad, source, target):
    with ad.process("copy") as run:
        shutil.copy(run.reads(source), run.writes(target))
    return run


def test_a_run_is_an_item_with_its_code_and_parameters(ad):
    write("raw")
    params = {"gain": 1.5, "table": Path("a/b"), "db": {"password": "hunter2", "url": "pg://me:hunter2@db/x"}}
    with ad.process("calibrate", params=params) as run:
        write(run.writes("out"), Path(run.reads("raw")).read_text().upper())
        run.note(rows=3)
    item = ad.item(*run.ref[:2])
    assert (item.places, item.part_of) == (("Completed",), (("job", "calibrate", 1),))
    assert item.facts["params"] == {"gain": 1.5, "table": "a/b", "db": {"password": "***", "url": "pg://db/x"}}
    assert (item.facts["code"], item.facts["rows"]) == (checksum(__file__), 3)
    assert [step.ref for step in ad.lineage(*ref("out"), "up")] == [run.ref, (*ref("raw"), 1)]


def test_overwriting_keeps_the_past_and_touching_changes_nothing(ad):
    write("raw", "one")
    copy(ad, "raw", "first")
    os.utime("raw")
    copy(ad, "raw", "second")
    write("raw", "two")
    copy(ad, "raw", "first")
    assert trace(ad, "raw", "down", version=1) == ["first@1", "second@1"]
    assert trace(ad, "raw", "down") == ["first@2"]


def test_a_file_that_is_changed_in_place_comes_from_its_earlier_version(ad):
    write("log", "one")
    with ad.process("append") as run:
        write(run.writes(run.reads("log")), "one two")
    assert (named(run.inputs), trace(ad, "log", "up")) == (["log@1"], ["log@1"])


@pytest.mark.parametrize(("error", "place"), [(ValueError("token=abc"), "Failed"), (KeyboardInterrupt(), "Aborted")])
def test_a_run_that_fails_produces_nothing(ad, error, place):
    write("raw")
    with pytest.raises(type(error)), ad.process("broken") as run:
        write(run.writes("half"), run.reads("raw"))
        raise error
    assert [step.ref for step in ad.lineage(*ref("raw"), "down")] == [run.ref]
    assert (ad.item(*run.ref[:2]).places, run.outputs) == ((place,), [])
    assert "abc" not in ad.item(*run.ref[:2]).facts["error"]


def test_a_missing_file_is_named_and_fails_the_run(ad):
    for verb in ("reads", "writes"):
        with pytest.raises(InvalidInput, match='"typo.csv", and there is no such'), ad.process("job") as run:
            getattr(run, verb)("typo.csv")
        assert ad.item(*run.ref[:2]).places == ("Failed",)
    with pytest.raises(InvalidInput, match="inside its `with` block"):
        run.reads("anything")
    with pytest.raises(InvalidInput, match="argument of its own"), ad.process("job") as run:
        run.reads(["a", "b"])


def test_a_folder_a_pattern_and_names_agree(ad):
    names = [f"in/{number}.csv" for number in range(10)]
    for name in names:
        write(name, name)
    runs = []
    for given in (["in"], ["in/*.csv"], names, [Locations().resolve("in").id + "/"]):
        with ad.process("read") as run:
            run.reads(*given)
        runs.append(run)
    assert all(sorted(run.inputs) == sorted(runs[0].inputs) for run in runs) and len(run.inputs) == 10
    write("in/3.csv", "other")
    with ad.process("read") as run:
        run.reads("in")
    assert named(set(run.inputs) - set(runs[0].inputs)) == ["3.csv@2"]
    assert len(list(ad.lineage("folder", ref("in")[1], "down"))) == 5


def test_an_output_folder_stands_for_what_changed_during_the_run(ad):
    write("out/old")
    with ad.process("job") as run:
        write("out/new")
        run.writes("out", "none/*.csv")
        os.chdir("out")
    assert named(run.outputs) == ["new@1"]


def test_an_input_that_changes_during_the_run_counts_in_both_versions(ad):
    write("raw", "one")
    with ad.process("job") as run:
        write(run.reads("raw"), "other")
    assert named(run.inputs) == ["raw@1", "raw@2"]


def test_the_watcher_and_a_run_agree_on_versions_whoever_is_first(ad):
    watcher = Watcher(ad, Folder(Path.cwd(), settle=0.01))
    write("raw", "one")
    watcher.once()
    copy(ad, "raw", "out")
    assert ad.item(*ref("out")).places == ("Created",)
    watcher.once()
    assert (ad.item(*ref("out")).places, trace(ad, "out", "up")) == (("Ready",), ["raw@1"])
    write("raw", "two")
    copy(ad, "raw", "out")
    write("out", "edited by hand")
    watcher.once()
    assert [(item.version, item.places) for item in ad.find("file")] == [(2, ("Ready",)), (3, ("Ready",))]
    assert (trace(ad, "out", "up"), trace(ad, "out", "up", version=2)) == ([], ["raw@2"])
    os.rename("raw", "renamed")
    watcher.once()
    assert trace(ad, "renamed", "down") == ["out@2", "raw@2"]


def test_a_trace_goes_through_a_transfer_in_its_direction(ad, service):
    write("raw")
    copy(ad, "raw", "out")
    ends = Ends(Locations())
    outcome = Outcome(
        "copied", "cp", ends.named(Path("out")), ends.named("tape:/vault/kept"), os.stat("out").st_ctime + 1
    )
    Recorder(ad).record([outcome])
    assert trace(ad, "raw", "down") == ["kept@1", "out@1"]
    assert trace(ad, "tape:/vault/kept", "up", depth=1) == ["out@1"]
    assert trace(ad, "out", "up") == ["raw@1"]


def test_items_and_remote_files_are_data_too(ad):
    for version in (1, 2):
        with ad.process("load") as run:
            run.reads("s3://bucket/in.csv", ("storage", "unseen"))
            run.writes("s3://bucket/out.csv", ("archive", "result"))
        assert run.inputs == [("storage", "unseen", 1), ("file", "s3://bucket/in.csv", 1)]
        assert run.outputs == [("archive", "result", 1), ("file", "s3://bucket/out.csv", version)]


def test_each_write_of_a_table_is_a_snapshot(ad):
    def step(source, target, **options):
        with ad.process("step") as run:
            run.reads(source)
            run.writes(target, **options)

    for name in ("a", "b", "c"):
        write(name)
        step(name, ("table", "sales"), overwrite=name == "c")
        step(("table", "sales"), f"s3://reports/{name}")
    assert [trace(ad, f"s3://reports/{name}", "up") for name in "abc"] == [["a@1"], ["a@1", "b@1"], ["c@1"]]


def test_a_pattern_out_of_reach_stands_for_the_known_files_that_match(ad):
    with ad.process("load") as run:
        run.writes("s3://b/t/a.csv", "s3://b/t/b.txt", "s3://b/t/deep/c.csv")
    for pattern, wanted in [("s3://b/t/*.csv", {"a.csv@1"}), ("s3://b/**/*.csv", {"a.csv@1", "c.csv@1"})]:
        with ad.process("read") as run:
            run.reads(pattern)
        assert {name for name in named(run.inputs) if "%" not in name} == wanted


def test_a_run_inside_another_is_part_of_it(ad):
    with ad.process("workflow") as outer, ad.process("step") as inner:
        pass
    assert outer.ref in ad.item(*inner.ref[:2]).part_of


def test_a_model_of_the_same_name_is_not_taken_over(ad):
    ad.register(Model("run"))
    with pytest.raises(InvalidModel, match='extends = "run"'), ad.process("job"):
        pass


def test_a_handler_that_is_tried_again_records_what_its_second_try_wrote(ad):
    write("raw")

    @ad.on("storage.create", name="work", backoff=0)
    def work(event):
        with ad.process("work") as run:
            write(run.writes("out"), f"try {event.attempt}")
        assert event.attempt > 1

    ad.create("storage", "go")
    ad.drain()
    assert ad.item(*ref("out")).facts["checksum"] == checksum("out")


def test_secrets_stay_out_of_a_command_line():
    words = ["tool", "--password", "a", "--api-key=b", "PGPASSWORD=c", "https://h/x?sig=d&n=1", "--max-tokens", "5"]
    assert description.command(words) == [
        *("tool", "--password", "***", "--api-key=***", "PGPASSWORD=***", "https://h/x?sig=***&n=1"),
        *("--max-tokens", "5"),
    ]


@pytest.mark.parametrize(
    "words",
    [
        ["git", "clone", "https://hunter2@example.org/a.git"],
        ["curl", "-u", "ada:hunter2"],
        ["curl", "-H", "Authorization: Bearer hunter2"],
        ["sh", "-c", "load --db-password hunter2 && curl --user ada:hunter2 -H 'Authorization: Basic hunter2'"],
        ["load", "--password=a,b hunter2"],
        ["env", "DB_PASS=hunter2", "SECRET_KEY_BASE=hunter2", "load"],
        ["psql", "-c", "ALTER USER ada PASSWORD 'hunter2'"],
    ],
)
def test_a_secret_is_hidden_however_a_command_marks_it(words):
    assert "hunter2" not in str(description.command(words))


def test_what_only_looks_like_a_secret_is_kept():
    words = ["run", "-u", "1000:1000", "--tokenizer", "bpe", "--sigma=2", "MAX_TOKENS=5", "--no-auth", "--fast"]
    assert description.command(words) == words
    plain = {"max_tokens": 5, "env": "prod", "design": "a", "token": None}
    assert description.parameters(plain) == plain
    assert set(description.parameters({"password_prod": "a", "env": {"A": "b"}, "apiKey": 1}).values()) == {"***"}


@pytest.mark.parametrize("noticed", [False, True])
def test_a_file_that_is_read_before_its_renaming_is_seen_keeps_its_origin(ad, noticed):
    write("raw")
    write("out/draft")
    copy(ad, "raw", "out/draft")
    watcher = Watcher(ad, [Folder("out", settle=0)])
    watcher.once()
    os.rename("out/draft", "out/final")
    if noticed:
        ad.create(
            *ref("out/final"), facts=evidence.noticed(os.path.abspath("out/final"), Stamp.of(os.stat("out/final")))
        )
    copy(ad, "out/final", "report")
    watcher.once()
    assert trace(ad, "raw", "down") == ["draft@1", "final@1", "report@1"]
    assert ad.item(*ref("out/final")).places == ("Ready",)


@pytest.mark.slow
def test_exec_ends_as_its_command_does_and_only_success_produces(service, ad):
    def execute(script, *options):
        write("step.sh", script)
        words = ["exec", "--url", service.path, "--reads", "raw", "--writes", "out", *options, "--", "sh", "step.sh"]
        return subprocess.run([sys.executable, "-m", "activedata", *words], capture_output=True, text=True)

    write("raw")
    assert execute("echo half > out; exit 7").returncode == 7
    assert execute("kill -TERM $$").returncode == -15
    assert trace(ad, "raw", "down") == []
    done = execute('cp raw out; echo "$ACTIVEDATA_RUN"', "--param", "gain=2")
    run = ad.item("run", done.stdout.strip())
    assert (done.returncode, done.stderr, trace(ad, "out", "up")) == (0, "", ["raw@1"])
    assert (run.facts["job"], run.facts["params"], run.facts["code"]) == ("step.sh", {"gain": 2}, checksum("step.sh"))
    assert [(each.places, each.facts.get("error")) for each in ad.find("run")][:2] == [
        (("Failed",), "CommandFailed: exit status 7"),
        (("Aborted",), "KeyboardInterrupt"),
    ]
    missing = execute("rm out")
    assert missing.returncode != 0 and 'was to write "out"' in missing.stderr
