import os
import signal
import threading

import pytest

from activedata import InvalidInput
from activedata.handlers.rerun import Pipeline
from tests.handlers.rerun.counting import listing, outputs, places, total, wordcount, write

EVERYTHING = ["counts/a.json", "counts/b.json", "total.json"]


def test_only_what_a_change_touched_runs_again(ad, root):
    assert outputs(wordcount(ad, root).run().ran) == EVERYTHING
    seq = ad.status().seq
    assert (outputs(wordcount(ad, root).run().skipped), ad.status().seq) == (EVERYTHING, seq)
    os.utime(root / "chunks/a.txt")
    assert wordcount(ad, root).run().ran == []
    write(root, "chunks/a.txt", "x x")
    report = wordcount(ad, root).run()
    assert [run.reason for run in report.ran] == ['"chunks/a.txt" changed', '"counts/a.json" changed']
    assert (total(root), set(places(ad).values())) == ({"x": 2, "y": 1, "z": 1}, {"Fresh"})
    assert listing(root) == ["chunks/a.txt", "chunks/b.txt", *EVERYTHING]


def test_one_change_is_found_among_many_inputs(ad, root):
    for number in range(30):
        write(root, f"chunks/{number} é.txt", "n")
    wordcount(ad, root).run()
    write(root, "chunks/7 é.txt", "m")
    assert outputs(wordcount(ad, root).run().ran) == ["counts/7 é.json", "total.json"]


def test_an_unchanged_output_stops_the_cascade_and_results_say_so_by_transitions(ad, root):
    (pipe := wordcount(ad, root)).run()
    seq, stamp = ad.status().seq, (root / "counts/a.json").stat().st_mtime_ns
    write(root, "chunks/a.txt", "y x")
    assert (outputs(pipe.run().ran), (root / "counts/a.json").stat().st_mtime_ns) == (["counts/a.json"], stamp)
    events = [each.transition for each in ad.follow("result.*", since=seq, timeout=0) if each.id.endswith("total.json")]
    assert events == ["result.outdate", "result.confirm"]


def test_provenance_leads_from_an_input_to_the_total(ad, root):
    wordcount(ad, root).run()
    source = next(item for item in ad.find("file") if item.id.endswith("a.txt"))
    steps = [(step.ref[0], step.ref[1].rpartition("/")[2]) for step in ad.lineage("file", source.id, "down")]
    assert steps == [("result", "a.json"), ("file", "a.json"), ("result", "total.json"), ("file", "total.json")]


def test_a_missing_output_is_made_again_and_an_altered_one_is_kept_aside(ad, root):
    (pipe := wordcount(ad, root)).run()
    (root / "counts/a.json").unlink()
    write(root, "counts/b.json", "my notes")
    report = pipe.run()
    assert sorted(run.reason for run in report.ran) == ["its output is missing", "its output was altered"]
    [kept] = (root / ".activedata-rerun").rglob("b.json")
    assert (kept.read_text(), len(report.notes), total(root)["z"]) == ("my notes", 1, 1)


def test_a_removed_input_withdraws_only_what_the_pipeline_wrote(ad, root):
    write(root, "counts/mine.json", '{"m": 1}')
    (pipe := wordcount(ad, root)).run()
    for name in "ab":
        (root / f"chunks/{name}.txt").unlink()
    write(root, "counts/b.json", '{"edited": 1}')
    report = pipe.run()
    assert (outputs(report.withdrawn), total(root)) == (["counts/a.json"], {"m": 1})
    assert listing(root) == ["counts/b.json", "counts/mine.json", "total.json"]
    assert places(ad) == {"b.json": "Orphaned", "total.json": "Fresh"}
    assert (pipe.run().ran, pipe.run().notes) == ([], [])
    (root / "counts/b.json").unlink()
    assert outputs(pipe.run().withdrawn) == ["counts/b.json"]


def test_a_held_output_is_neither_replaced_nor_removed(ad, root):
    (pipe := wordcount(ad, root)).run()
    for item in ad.find("file"):
        if "/counts/" in item.id:
            ad.annotate("file", item.id, tags=["hold"])
    write(root, "chunks/a.txt", "new")
    (root / "chunks/b.txt").unlink()
    [failed] = pipe.run().failed
    assert "is held" in failed.error
    assert "x" in (root / "counts/a.json").read_text() and (root / "counts/b.json").exists()


def test_a_part_of_a_pipeline_leaves_the_rest_alone(ad, root):
    wordcount(ad, root).run()
    assert Pipeline(ad, "wordcount", root).run().withdrawn == []
    assert listing(root)[2:] == EVERYTHING


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_failed_task_blocks_only_its_dependants_and_leaves_the_old_output(ad, root, jobs):
    (pipe := wordcount(ad, root)).run(jobs=jobs)
    before = (root / "counts/a.json").read_text()
    write(root, "chunks/a.txt", "boom")
    write(root, "chunks/b.txt", "q")
    report = pipe.run(jobs=jobs)
    assert [outputs(each) for each in (report.failed, report.ran, report.blocked)] == [[name] for name in EVERYTHING]
    assert report.failed[0].error == "ValueError: boom" and "in count" in report.failed[0].traceback
    assert (places(ad), report.ok) == ({"a.json": "Failed", "b.json": "Fresh", "total.json": "Stale"}, False)
    assert ((root / "counts/a.json").read_text(), listing(root)[2:]) == (before, EVERYTHING)
    assert [run.reason for run in pipe.run(jobs=jobs).failed] == ["it failed last time"]


def test_a_worker_that_dies_fails_its_task_alone(ad, root):
    report = wordcount(ad, root, lambda source: source.stem == "a" and os.kill(os.getpid(), signal.SIGKILL)).run(jobs=2)
    assert ([run.error for run in report.failed], outputs(report.ran)) == (
        ["Its process was killed by signal 9."],
        ["counts/b.json"],
    )


def test_an_input_that_changes_during_a_run_leaves_the_result_stale(ad, root):
    report = wordcount(ad, root, lambda source: source.stem == "a" and source.write_text("x w")).run()
    assert (outputs(report.stale), places(ad)["a.json"]) == (["counts/a.json"], "Stale")
    assert not (root / "counts/a.json").exists()
    assert (outputs(wordcount(ad, root).run().ran), total(root)["w"]) == (["counts/a.json", "total.json"], 1)


def test_an_input_that_a_task_moves_to_its_target_is_put_back(ad, root):
    pipe = Pipeline(ad, "p", root)
    pipe.task(each="chunks/*", output="o/{name}", name="move")(lambda source, target: source.rename(target))
    assert ["has been put back" in run.error for run in pipe.run().failed] == [True, True]
    assert (listing(root), (root / "chunks/a.txt").read_text()) == (["chunks/a.txt", "chunks/b.txt"], "x y")


def test_two_runners_share_the_tasks_and_both_wait_for_the_end(service, root):
    both, calls, reports = threading.Barrier(2, timeout=90), [], []

    def during(source):
        calls.append(source.stem)
        both.wait()

    threads = [
        threading.Thread(target=lambda pipe=wordcount(service.connect(), root, during): reports.append(pipe.run()))  # noqa: B008
        for _ in range(2)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (sorted(calls), outputs(run for report in reports for run in report.ran)) == (["a", "b"], EVERYTHING)
    assert [len(report.ran + report.skipped) for report in reports] == [3, 3]


def test_a_runner_that_was_given_up_for_dead_puts_nothing_in_place(service, ad, root):
    def stall(source):
        if source.stem == "a":
            service.advance("1m")
            assert outputs(wordcount(service.connect(), root).run().ran) == EVERYTHING

    report = wordcount(ad, root, stall).run()
    assert (report.ran, report.ok, set(places(ad).values())) == ([], True, {"Fresh"})


def test_parameters_and_used_files_count_and_names_follow_the_input(ad, root):
    def run(times):
        pipe = Pipeline(ad, "p", root)

        @pipe.task(each="chunks/**/*.txt", output="o/{parent}/{name}", uses="tail", params={"times": times})
        def repeat(source, target, times):
            target.write_text(source.read_text() * times + (root / "tail").read_text())

        return pipe.run()

    write(root, "chunks/deep/ü $(x).txt", "c")
    write(root, "chunks/.hidden.txt", "c")
    assert all('tail" cannot be read' in each.error for each in run(1).failed)
    write(root, "tail", "!")
    assert outputs(run(1).ran) == ["o/a.txt", "o/b.txt", "o/deep/ü $(x).txt"]
    assert {each.reason for each in run(2).ran} == {"its parameters changed"}
    write(root, "tail", "?")
    assert ({each.reason for each in run(2).ran}, run(2).ran) == ({'"tail" changed'}, [])
    assert (root / "o/deep/ü $(x).txt").read_text() == "cc?"


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([("each", "x/*.a", "y/{stem}.b"), ("each", "y/*.b", "x/{stem}.a")], "cycle"),
        ([("each", "chunks/*.txt", "chunks/{stem}.up.txt")], "cycle, t0 -> t0"),
        ([("gather", "*.json", "all.json")], "cycle"),
        ([("each", "chunks/*", "o/{stem}"), ("each", "chunks/a.txt", "o/a")], 't0 and t1 would both write "o/a"'),
        ([("each", "chunks/*", "one")], 'for both "chunks/a.txt" and "chunks/b.txt"'),
        ([("gather", "chunks/*", "o"), ("gather", "chunks/*", "o/p")], "also the folder"),
        ([("each", "chunks/*", "../{name}")], "outside the root"),
        ([("gather", "chunks/*", "/elsewhere")], "outside the root"),
        ([("gather", "chunks/*", "link/out")], "outside the root: a link"),
        ([("each", "chunks/*", "{stme}")], 'Did you mean "stem"'),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(ad, root, tasks, cause):
    (root / "link").symlink_to(root.parent)
    pipe = Pipeline(ad, "p", root)
    with pytest.raises(InvalidInput, match=cause):
        pipe.task(gather="chunks/*", output="first", name="first")(lambda sources, target: target.touch())
        for number, (kind, pattern, output) in enumerate(tasks):
            pipe.task(**{kind: pattern}, output=output, name=f"t{number}")(lambda source, target: target.touch())
        pipe.run()
    assert listing(root) == ["chunks/a.txt", "chunks/b.txt"]


def test_a_task_must_take_its_arguments_and_write_its_target(ad, root):
    pipe = Pipeline(ad, "p", root)
    with pytest.raises(InvalidInput, match=r"must take \(source, target, gain\)"):
        pipe.task(each="*", output="o/{name}", params={"gain": 1})(lambda source, target: None)
    pipe.task(gather="chunks/*", output="out", name="idle")(lambda sources, target: None)
    assert "without writing" in pipe.run().failed[0].error


def test_a_dry_run_says_what_would_run_and_changes_nothing(ad, root):
    assert (outputs(wordcount(ad, root).run(dry_run=True).ran), ad.status().seq) == (EVERYTHING, 0)
    wordcount(ad, root).run()
    write(root, "chunks/a.txt", "new")
    seq, report = ad.status().seq, wordcount(ad, root).run(dry_run=True)
    assert (outputs(report.ran), outputs(report.blocked), ad.status().seq) == (["counts/a.json"], ["total.json"], seq)
    (root / "chunks/b.txt").unlink()
    report = wordcount(ad, root).run(dry_run=True)
    assert (report.ran[1].reason, outputs(report.withdrawn)) == ('"counts/b.json" is gone', ["counts/b.json"])
    assert listing(root)[1:] == EVERYTHING
