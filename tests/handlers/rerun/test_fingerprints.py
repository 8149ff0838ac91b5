import contextlib
import functools
import hashlib
import hmac
import os
import sqlite3
import subprocess
import sys
import types

import pytest

from activedata.handlers.rerun.fingerprint import Fingerprint

MODULE = '''
import dataclasses, functools, json, logging, re, threading
import attrs, helpers
from os import environ
from random import choice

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

@attrs.frozen
class Point:
    x: int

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
    Point(choice([environ.get('X')]))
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


ROUNDABOUT = {
    "dispatched": "f = functools.singledispatch(lambda x: 0)\nf.register(int, lambda x: NUMBER)",
    "decorated by a class": (
        "class D:\n def __init__(s, f): functools.update_wrapper(s, f)\n def __call__(s): return NUMBER\nf = D(len)"
    ),
    "read-only mapping": "f = types.MappingProxyType({1: NUMBER})",
    "attribute of a function": "def f(): return f.k\nf.k = NUMBER",
    "module as a value": "B = {1: helpers}\ndef f(): return B[1].used()",
    "module as an argument": "def g(m): return m.used()\ndef f(): return g(helpers)",
    "long chain of calls": "def f(): return NUMBER\nfor _ in range(200): f = lambda g=f: g()",
    "deep value": "f = NUMBER\nfor _ in range(3000): f = [f]",
    "global that it assigns": "K = NUMBER\ndef f():\n global K\n K *= 2",
    "metaclass": "class M(type):\n def go(c): return NUMBER\nclass f(metaclass=M): pass",
}


@pytest.mark.parametrize("way", ROUNDABOUT)
def test_code_counts_however_it_is_reached(way):
    def text(number):
        helpers = types.ModuleType("helpers")
        exec(f"def used(): return {number}", vars(helpers))  # noqa: S102
        names = {"__name__": "mine", "functools": functools, "types": types, "helpers": helpers}
        exec(ROUNDABOUT[way].replace("NUMBER", number) + "\ndef task(): return f", names)  # noqa: S102
        return Fingerprint(names["task"]).text

    assert text("1") == text("1") != text("2")


def test_a_users_change_to_an_object_that_tasks_change_too_counts():
    settings = {"gain": 1, "calls": 0}

    def task():
        settings["calls"] += 1

    first = Fingerprint(task).text
    for _ in range(2):
        with Fingerprint(task).running():
            task()
        assert Fingerprint(task).text == first
    settings["gain"] = 2
    assert Fingerprint(task).text != first


def test_it_is_the_same_in_another_process(load, tmp_path):
    own = Fingerprint(load()).text
    code = f"import main; from {Fingerprint.__module__} import Fingerprint; print(Fingerprint(main.task).text)"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True).strip() == own
    )


def test_it_is_the_same_whatever_name_its_file_was_run_under():
    code = "import logging\nLOG = logging.getLogger(__name__)\ndef task():\n class Row: pass\n LOG.info(Row)"
    for names in (modules := [{"__name__": "__main__"}, {"__name__": "imported"}]):
        exec(code, names)  # noqa: S102
    assert Fingerprint(modules[0]["task"]).text == Fingerprint(modules[1]["task"]).text


def test_a_hash_and_a_database_in_memory_count_by_what_they_hold():
    def text(word):
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            database.executescript(f"create table t(x); insert into t values ('{word}')")
            held = database, hmac.new(word.encode(), digestmod="sha256"), hashlib.blake2b(word.encode())
            return [Fingerprint(len, each).text for each in held]

    assert text("a") == text("a") and set(text("a")).isdisjoint(text("b"))
