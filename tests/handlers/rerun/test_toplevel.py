"""What a pipeline's modules do at their top counts for its tasks, and its driving and its other tasks do not."""

import decimal
import runpy
import sys

import pytest

from tests.handlers.rerun.counting import write

SCRIPT = '''
import decimal, logging, re, struct, threading
import settings
from activedata.handlers.rerun import Pipeline
from tools import install, tune

logging.getLogger("job").setLevel("INFO")
LOCK, DIGITS, WIDTH = threading.Lock(), 11, 12
SIGN = "#"
WORD = re.compile("[a-z]+")
FORM = struct.Struct(f"{WIDTH}s")
decimal.getcontext().prec = DIGITS
if FORM.size > 13:
    decimal.getcontext().capitals = 0
tune()

class Setup:
    def __init__(self):
        decimal.getcontext().Emax = 14
Setup()

@install
def scale(number):
    return number * 15

def build():
    """Declares the tasks."""
    decimal.getcontext().Emin = -16
    pipe = Pipeline(ad, "job", root=root)

    @pipe.task(each="chunks/a.txt", output="first")
    def first(source, target):
        with LOCK:
            target.write_text(f"{decimal.Decimal(2) / 3} {FORM.size} {settings.DB is None}")

    @pipe.task(each="first", output="second")
    def second(source, target):
        target.write_text(SIGN + WORD.sub("?", source.read_text()))

    report = pipe.run(dry_run=False)
    print("ran", report.ran)
    return report.ok and pipe

pipe = build()
'''
SETTINGS = """
import decimal, sqlite3
decimal.getcontext().rounding = decimal.ROUND_UP
DB = sqlite3.connect(":memory:")
"""
TOOLS = """
import decimal, settings
def tune():
    clamp = 1
    decimal.getcontext().clamp = clamp
def install(function):
    settings.DB.create_function("scale", -1, function)
def unused():
    decimal.getcontext().prec = 17
if __name__ == "__main__":
    unused()
"""
FILES = {"job": SCRIPT, "settings": SETTINGS, "tools": TOOLS}


@pytest.fixture
def start(ad, root, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def start(old="", new=""):
        assert not old or sum(text.count(old) for text in FILES.values()) == 1
        for name, text in FILES.items():
            write(tmp_path, f"{name}.py", text.replace(old, new) if old else text)
        ran = []
        given = {"ad": ad, "root": root, "print": lambda _, runs: ran.extend(each.task for each in runs)}
        try:
            with decimal.localcontext():
                return ran, runpy.run_path(str(tmp_path / "job.py"), given)["pipe"]
        finally:
            for name in FILES:
                sys.modules.pop(name, None)

    return start


@pytest.mark.parametrize(
    "edit",
    [
        *((str(number), str(number + 1)) for number in range(11, 17)),
        ("ROUND_UP", "ROUND_DOWN"),
        ("clamp = 1", "clamp = 0"),
    ],
)
def test_an_edit_to_what_is_set_up_counts(start, edit):
    start()
    assert "first" in start(*edit)[0]


@pytest.mark.parametrize(
    ("edit", "ran"),
    [
        *((edit, ["second"]) for edit in [('"#"', '"%"'), ("a-z", "a-y"), ('"?"', '"!"')]),
        *((edit, []) for edit in [("INFO", "DEBUG"), ("17", "18"), ("Declares", "Makes"), ("dry_run=False", "jobs=1")]),
        (("import settings\nfrom", "import json, settings  # why\n\nfrom"), []),
    ],
)
def test_any_other_edit_reruns_only_the_tasks_that_name_it(start, edit, ran):
    start()
    assert start(*edit)[0] == ran


ORDINARY = """
import json, sys
from pathlib import Path
from activedata.handlers.rerun import Pipeline

def load(source, target):
    target.write_text("load 1")
def other(source, target):
    target.write_text("other")
def build():
    pipe = Pipeline(ad, "job", root=root)
    return pipe
pipe = build()
pipe.task(each="chunks/a.txt", output="other")(other)
"""
DECLARE = 'pipe.task(each="chunks/a.txt", output="load")(load)'


@pytest.fixture
def ran(ad, root, tmp_path):
    def ran(script):
        members = runpy.run_path(str(write(tmp_path, "job.py", script)), {"ad": ad, "root": root})
        return [each.task for each in members["report"].ran]

    return ran


@pytest.mark.parametrize(
    "declaring",
    [
        'STEPS = {"load": load}\nfor name, step in STEPS.items(): pipe.task(each="chunks/a.txt", output=name)(step)',
        'for n, step in enumerate([load]): pipe.task(each="chunks/a.txt", output=str(n))(step)',
        'OUT = "LOAD"\npipe.task(each="chunks/a.txt", output=OUT.lower())(load)',
        f'import io\nSETTINGS = json.load(io.StringIO("1"))\n{DECLARE}',
    ],
)
def test_an_edit_to_one_task_spares_the_others(ran, declaring):
    ran(script := f"{ORDINARY}{declaring}\nreport = pipe.run()")
    assert ran(script.replace("load 1", "load 2")) == ["load"]


@pytest.mark.parametrize(
    "telling",
    [
        'print("Done", pipe.run())',
        'for run in report.ran: print("Done", run.task.upper())',
        'sys.stdout.write("Done" + json.dumps([run.task for run in report.ran]))',
        'print("Done", (Path(root) / "load").read_text())',
    ],
)
def test_an_edit_to_how_the_report_is_printed_reruns_nothing(ran, telling):
    ran(script := f"{ORDINARY}{DECLARE}\nreport = pipe.run()\n{telling}")
    assert ran(script.replace("Done", "Made")) == []


def test_an_edit_counts_once_it_is_loaded_and_no_sooner(ad, root, tmp_path):
    script = """
import struct
from activedata.handlers.rerun import Pipeline
FORM = struct.Struct("1s")
pipe = Pipeline(ad, "job", root=root)
pipe.task(each="chunks/a.txt", output="size", name="size")(lambda source, target: target.write_text(str(FORM.size)))
"""
    file, given = str(write(tmp_path, "job.py", script)), {"ad": ad, "root": root}
    old = runpy.run_path(file, given)["pipe"]
    write(tmp_path, "job.py", script.replace("1s", "2s"))
    for pipe, size in (old, "1"), (runpy.run_path(file, given)["pipe"], "2"):
        pipe.run()
        assert (root / "size").read_text() == size


def test_tasks_round_as_their_module_has_set(start, root):
    start("11", "3")
    assert (root / "first").read_text().startswith("0.667 ")
