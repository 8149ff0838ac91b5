from concurrent.futures import ThreadPoolExecutor

import activedata
from activedata.handlers.rerun import Pipeline
from activedata.handlers.rerun.runner import Options
from tests.handlers.rerun.counting import wordcount
from tests.support import eventually


def test_a_runner_that_waits_for_another_takes_a_source_that_has_become_complete(root):
    asked = []

    def run(is_ready):
        with activedata.connect(root.parent / "shared.db") as ad:
            pipe = Pipeline(ad, "copy", root=root)

            @pipe.task(each="chunks/*.txt", output="copies/{name}")
            def copy(source, target):
                source.with_suffix(".begun").touch()
                eventually(source.with_name("b.begun").exists)
                target.write_text(source.read_text())

            return pipe.carry_out(Options(is_ready=is_ready))

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(run, lambda sight: sight.ref[1].endswith("a.txt"))
        eventually((root / "chunks/a.begun").exists)
        second = run(lambda sight: asked.append(sight) or len(asked) > 1)
        assert [[each.output for each in report.ran] for report in (first.result(), second)] == [
            ["copies/a.txt"],
            ["copies/b.txt"],
        ]


def test_a_source_that_stays_incomplete_blocks_its_task_and_no_other(ad, root):
    report = wordcount(ad, root).carry_out(Options(is_ready=lambda sight: sight.ref[1].endswith("a.txt")))
    assert [each.output for each in report.ran] == ["counts/a.json"]
    assert [each.reason for each in report.blocked] == [
        '"chunks/b.txt" is still being written',
        'it needs "counts/b.json"',
    ]
