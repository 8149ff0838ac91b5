"""Runs of flows that are built by hand, so that they depend on neither language."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from operator import add
from pathlib import Path

import attrs
import pytest

from activedata import InvalidInput, Refused, flows
from activedata.adapters.files import Locations
from activedata.adapters.files.model import HOLD
from activedata.dataflow.plan import Site
from activedata.dataflow.rows import Rows
from activedata.dataflow.suspects import SUSPECT
from activedata.dataflow.texts import Text
from activedata.flows.flow import Block, Flow, Hooks, Output, Show, Write
from activedata.flows.modules import Modules
from tests.support import eventually


def site(line):
    return Site("sums.yml", line, "")


def parse(line):
    name, number = line.split()
    return name, int(number)


def sums(effect=Show, parse=parse, **options):
    Path("sums.yml").touch()
    lines = Rows.text(Text("in.txt"), "read", site(1))
    pairs = lines.at("parse", site(2)).report("negative", lambda line: "-" in line).map(parse)
    totals = pairs.at("sum", site(3)).aggregate(int, add, add)
    blocks = []
    for line, rows in enumerate([lines, pairs, totals], 1):
        outputs, recipe = {"result": Output(rows)}, (parse,) * (rows is pairs)
        blocks.append(Block(rows.name, "kind", site(line), tuple(blocks[-1:]), outputs, recipe=recipe))
    unused = Block("unused", "kind", site(4), (blocks[0],), {"result": Output(lines.map(lambda line: 1 / 0))})
    last = Block("last", "kind", site(5), (blocks[-1],), effect=effect(totals, **options))
    return Flow("sums", "sums.yml", (*blocks, unused, last))


def printed(ad, flow, **options):
    report = flows.run(ad, flow, show=(lines := []).append, **options)
    return lines, {each.name: each.place for each in report.blocks}


def item(path):
    address = Locations().resolve(Path(path))
    return address.model, address.id


@pytest.fixture(autouse=True)
def _input(ad):
    Path("in.txt").write_text("b 1\na 2\nb 3\n")


def test_a_run_records_its_blocks_and_its_files(ad):
    report = flows.run(ad, sums(Write, path="out", in_parts=True))
    assert sorted(os.listdir("out")) == ["_SUCCESS", "part-00000"]
    assert Path("out/part-00000").read_text() == "('b', 4)\n('a', 2)\n"
    assert ad.item("run", report.run).places == ("Completed",)
    assert ad.members("run", report.run).marking == {"block.Finished": 4, "block.Skipped": 1}
    assert item("in.txt") in [step.ref[:2] for step in ad.lineage(*item("out/part-00000"), "up")]


def test_a_crash_names_its_block_and_its_line_and_leaves_no_output(ad):
    Path("in.txt").write_text("a 1\nb one\nb 2\n")
    with pytest.raises(flows.FlowFailed, match=r"parse at sums.yml:2 failed on 'b one'") as caught:
        flows.run(ad, sums(Write, path="made/out.txt"))
    assert (caught.value.block, caught.value.culprit.line, [*Path().glob("made/*")]) == ("parse", 2, [])
    assert [each.facts["name"] for each in ad.find("block", place="Failed")] == ["parse"]
    assert [each.places for each in ad.find("run")] == [("Failed",)] and not [*ad.find("block", place="Running")]

    report = flows.run(ad, sums(Write, path="made/out.txt"), on_crash="skip")
    assert Path("made/out.txt").read_text() == "('a', 1)\n('b', 2)\n"
    assert (report.skipped, [each.record for each in report.culprits]) == (1, ["b one"])


def test_nothing_is_replaced_unasked_and_some_things_never(ad):
    Path("out").mkdir()
    Path("out/part-00007").write_text("theirs")
    with pytest.raises(Refused, match="exists"):
        flows.run(ad, sums(Write, path="out", in_parts=True))
    assert "run" not in ad.models()
    with ad.process("earlier") as earlier:
        earlier.reads("out")
    flows.run(ad, sums(Write, path="out", in_parts=True), overwrite=True)
    assert sorted(os.listdir("out")) == ["_SUCCESS", "part-00000"] and not ad.item(*item("out/part-00007")).live

    ad.annotate(*item("out/part-00000"), tags=[HOLD])
    Path("thesis").mkdir()
    Path("thesis/chapter.tex").touch()
    never = {"out": "is held", "thesis": "holds more than", ".": "reads", "in.txt": "reads", "activedata.db": "store"}
    for path, why in never.items():
        with pytest.raises(Refused, match=why):
            flows.run(ad, sums(Write, path=path, in_parts=os.path.isdir(path)), overwrite=True)


def test_a_flow_replaces_its_own_file_until_someone_edits_it(ad):
    for text in "a 1\n", "a 2\n":
        Path("in.txt").write_text(text)
        flows.run(ad, sums(Write, path="out.txt", replaces_own=True))
    assert Path("out.txt").read_text() == "('a', 2)\n"
    for text in "mine now", "('a', 1)\n":  # the second is an earlier output, put back
        Path("out.txt").write_text(text)
        with pytest.raises(Refused, match="exists"):
            flows.run(ad, sums(Write, path="out.txt", replaces_own=True))


SAVING = """
from pathlib import Path
from activedata.flows import block

@block(writes=["path"])
def save(path: str, fail: bool = False):
    def inner(data: list[str]) -> None:
        (Path(path, "copy") if Path(path).is_dir() else Path(path)).write_text("|".join(data))
        assert not fail
    return inner
"""


def save(ad, path, fail=False, **options):
    Path("saving.py").write_text(SAVING)
    Path("saving.yml").write_text(
        "name: saving\nmodules: [saving.py]\n---\n- {block: readfile, name: lines, args: {filename: in.txt}}\n"
        f"- {{block: save, name: saved, args: {{path: {path}, fail: {fail}}}, inputs: {{data: lines}}}}\n"
    )
    flows.run(ad, flows.load("saving.yml"), **options)


def test_a_block_that_opens_its_own_output_replaces_only_what_it_wrote(ad):
    with pytest.raises(flows.FlowFailed):
        save(ad, "out.txt", fail=True)
    save(ad, "out.txt")
    save(ad, "out.txt")
    Path("out.txt").write_text("mine now")
    with pytest.raises(Refused, match="exists"):
        save(ad, "out.txt")
    assert Path("out.txt").read_text() == "mine now"
    save(ad, "out.txt", overwrite=True)
    assert Path("out.txt").read_text() == "b 1|a 2|b 3"

    ad.annotate(*item("out.txt"), tags=[HOLD])
    for path, why in {"out.txt": "is held", "in.txt": "reads", ".": "reads", "activedata.db": "store"}.items():
        with pytest.raises(Refused, match=why):
            save(ad, path, overwrite=True)


def test_a_file_that_a_block_left_alone_does_not_become_its_own(ad):
    Path("out").mkdir()
    save(ad, "out")
    save(ad, "out")
    Path("out/thesis.tex").touch()
    save(ad, "out", overwrite=True)
    with pytest.raises(Refused, match="exists"):
        save(ad, "out")


def test_a_repair_is_for_one_run_and_never_cached(ad):
    Path("in.txt").write_text("a 1\nb one\n")
    ad.register(SUSPECT)
    for number in 1, 2:
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(printed, ad, sums(), cache=True, on_crash="pause")
            eventually(lambda run=run: run.done() or [*ad.find("suspect", place="Paused")])
            for paused in ad.find("suspect", place="Paused"):
                ad.publish("suspect.repair", paused.id, facts={"replacement": f"b {number}"})
            assert run.result()[0] == ["('a', 1)", f"('b', {number})"]


def test_a_missing_input_is_named_before_anything_runs(ad):
    os.remove("in.txt")
    with pytest.raises(InvalidInput, match=r'sums.yml:1: There is no file "in.txt"'):
        flows.run(ad, sums())


def test_the_cache_follows_contents_and_code_and_repeats_effects(ad):
    def outcome(flow):
        lines, places = printed(ad, flow, cache=True)
        return lines, places["sum"]

    totals = ["('a', 2)", "('b', 4)"]
    assert [outcome(sums()), outcome(sums())] == [(totals, "Finished"), (totals, "Reused")]
    os.utime("in.txt")
    assert outcome(sums()) == (totals, "Reused")
    [kept] = Path().glob(".activedata-cache/*/*.records")
    kept.write_bytes(kept.read_bytes().replace(b"a", b"z"))
    assert outcome(sums()) == (totals, "Finished")
    assert outcome(sums(parse=lambda line: (line[0], 1))) == (["('a', 1)", "('b', 2)"], "Finished")
    Path("in.txt").write_text("b 1\na 2\nc 3\n")
    assert outcome(sums(parse=lambda line: (line[0], 1))) == (["('a', 1)", "('b', 1)", "('c', 1)"], "Finished")


def test_a_result_with_reported_records_is_made_again_so_that_each_run_tells_of_them(ad):
    Path("in.txt").write_text("a 1\na -3\n")
    for _ in range(2):
        report = flows.run(ad, sums(), cache=True, show=len)
        assert (report.reported, [each.line for each in report.suspects]) == ({"negative": 1}, [2])


def test_an_input_that_changes_during_the_run_is_not_cached_as_the_new_one(ad):
    flow = attrs.evolve(sums(), hooks=Hooks(after_block=[lambda block, _: Path("in.txt").write_text("z 9\n")]))
    assert printed(ad, flow, cache=True)[0] == ["('a', 2)", "('b', 4)"]
    assert printed(ad, sums(), cache=True)[0] == ["('z', 9)"]


def test_hooks_see_each_block_by_itself(ad):
    seen = []
    hooks = Hooks([seen.append], [seen.append], [lambda b: seen.append(b.name)], [lambda b, got: seen.append(got)])
    report = flows.run(ad, flow := attrs.evolve(sums(), hooks=hooks), show=len)
    assert seen[:4] == [flow, "read", {"result": ["b 1", "a 2", "b 3"]}, "parse"]
    assert seen[-1]["sum"] == {"result": [("a", 2), ("b", 4)]}
    assert [each.name for each in report.blocks if each.seconds is None] == ["unused"]


def test_a_result_is_explained_and_traced_by_its_lines(ad):
    with flows.debug(ad, sums(Write, path="out.txt")) as debugger:
        assert [each.line for each in debugger["sum"].explain(lambda pair: pair[0] == "b").records] == [1, 3]
        assert debugger["read"].trace_forward(lambda line: line == "a 2", to=debugger["sum"]) == [("a", 2)]
    assert not os.path.exists("out.txt")


def test_what_a_hook_sets_counts_for_the_cache(ad):
    settings = {}

    def weighed(weight):
        flow = sums(parse=lambda line: (line[0], settings["weight"]))
        settings.clear()
        hooks = Hooks(before_graph=[lambda _: settings.update(weight=int(Path("weight").read_text()))])
        Path("weight").write_text(str(weight))
        return printed(ad, attrs.evolve(flow, hooks=hooks), cache=True)[0][0]

    assert [weighed(1), weighed(2)] == ["('a', 1)", "('a', 2)"]


def test_a_function_that_exits_fails_the_run(ad):
    with pytest.raises(flows.FlowFailed, match="SystemExit"):
        flows.run(ad, sums(parse=lambda line: sys.exit(0)))
    assert [each.places for each in ad.find("run")] == [("Failed",)]


def test_a_function_may_import_its_neighbour_as_it_runs(ad):
    Path("code").mkdir()
    Path("code/own.py").write_text("def parse(line):\n    import weights\n    return line[0], weights.EACH\n")
    for text, total in ("EACH = 1", 1), ("EACH = 20", 20):
        Path("code/weights.py").write_text(text)
        own = (modules := Modules("code")).load("own")
        flow = attrs.evolve(sums(parse=own.parse), modules=tuple(modules.own))
        assert printed(ad, flow, cache=True)[0][0] == f"('a', {total})"


def test_the_cache_knows_which_input_is_which(ad):
    Path("both.pig").write_text("A = LOAD 'old'; B = LOAD 'new'; J = JOIN A BY 1, B BY 1; DUMP J;")
    for name in "12":
        Path(name).write_text(name)
    for old, new in "12", "21":
        for link, target in ("old", old), ("new", new):
            Path(link).unlink(missing_ok=True)
            Path(link).symlink_to(target)
        assert printed(ad, flows.load("both.pig"), cache=True)[0] == [f"({old},{new})"]


def test_groups_that_are_only_summed_are_never_built(ad):
    Path("sum.pig").write_text("A = LOAD 'in.txt'; G = GROUP A ALL; N = FOREACH G GENERATE COUNT(A); DUMP N;")
    assert printed(ad, flows.load("sum.pig"), cache=True)[0] == ["(3)"]
    assert [each.name.split("-")[1] for each in Path().glob(".activedata-cache/*/*.records")] == ["N"]


def test_a_pattern_may_match_what_the_flow_writes_and_nulls_sort_first(ad):
    Path("in.txt").write_text("10\tx\n\tx\n2\tx\n")
    Path("two.pig").write_text(
        "A = LOAD 'in.txt'; STORE A INTO 'zz1'; B = LOAD 'zz*' AS (n:int, x); C = DISTINCT B; DUMP C;"
    )
    assert printed(ad, flows.load("two.pig"))[0] == ["(,x)", "(2,x)", "(10,x)"]
