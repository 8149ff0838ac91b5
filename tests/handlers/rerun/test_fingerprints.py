import os
import subprocess
import sys

import pytest

from activedata.handlers.rerun.fingerprint import Fingerprint

MODULE = '''
import dataclasses, functools, json, logging, re, threading
import helpers

STOP = {"a", "the", "of"}
WORD = re.compile("[a-z]+")
LOCK, LOG, CALLS, COUNT = threading.Lock(), logging.getLogger("x"), [], 0
UNUSED = 1

@dataclasses.dataclass
class Gain:
    factor: int = 2
    @staticmethod
    def offset():
        return 10
    @property
    def twice(self):
        return 20

GAIN = Gain(3)

@functools.lru_cache
def cached():
    return 30

def even(n, base=40):
    return n == 0 or odd(n - 1)

def odd(n):
    return n != 0 and even(n - 1) and 50

def unused():
    return 60

def task(source, target):
    """Does it all."""
    global COUNT
    from late import value
    with LOCK:
        COUNT += 1
        CALLS.append(source)
    LOG.debug(json.dumps([w for w in WORD.findall("") if w not in STOP], indent=1))
    return GAIN.twice, cached(), even(2), helpers.used(), value, sorted([], key=lambda n: 70)
'''
FILES = {"main": MODULE, "helpers": "def used():\n return 80\ndef other():\n return 90", "late": "value = 100"}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in FILES:
            sys.modules.pop(name, None)

    def load(old="", new=""):
        assert not old or sum(text.count(old) for text in FILES.values()) == 1
        for name, text in FILES.items():
            (tmp_path / f"{name}.py").write_text(text.replace(old, new) if old else text)
        forget()
        return __import__("main").task

    yield load
    forget()


@pytest.mark.parametrize(
    "edit",
    [
        *((f"{number}\n", f"{number + 1}\n") for number in (10, 20, 30, 50, 80)),
        *(('"of"', '"on"'), ("[a-z]", "[a-y]"), ("Gain(3)", "Gain(4)"), ("base=40", "base=41"), ("n: 70", "n: 71")),
        *(("= 100", "= 101"), ("indent=1", "sort_keys=1")),
    ],
)
def test_an_edit_to_what_a_task_uses_counts(load, edit):
    assert Fingerprint(load()).text != Fingerprint(load(*edit)).text


@pytest.mark.parametrize(
    "edit",
    [
        ("Does it all.", "Other words."),
        ("def task", "# Why.\n\ndef task"),
        ("60", "61"),
        ("90", "91"),
        ("D = 1", "D = 2"),
    ],
)
def test_any_other_edit_does_not(load, edit):
    assert Fingerprint(load()).text == Fingerprint(load(*edit)).text


def test_what_a_task_changes_itself_is_no_reason_to_run_it_again(load):
    before = Fingerprint(task := load())
    with before.running():
        task("a", "b")
    assert Fingerprint(task).text == before.text
    task.__globals__["STOP"].add("and")
    assert Fingerprint(task).text != before.text


def test_it_is_the_same_in_another_process(load, tmp_path):
    own = Fingerprint(load()).text
    code = f"import main; from {Fingerprint.__module__} import Fingerprint; print(Fingerprint(main.task).text)"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True).strip() == own
    )
