import pytest

from activedata import InvalidInput
from activedata.net.guard import guard

FACTS = {"size": 2048, "name": "a.JPG", "ok": True, "exif": {"iso": 200}, "runs": [1, 2], "odd-name": 1}


@pytest.mark.parametrize(
    ("source", "verdict"),
    [
        ('"jpg" in tags and facts.size > 1e3', True),
        ('"raw" not in tags', True),
        ("1000 < facts.size <= 2 * 2**10", True),
        ('id.startswith("run/") and facts.name.endswith((".jpg", ".JPG"))', True),
        ('facts.exif.iso == 200 and facts["odd-name"] == 1 and 2 in facts.runs', True),
        ('facts.name in ["b", "c"]', False),
        ('facts.ok and not has("gone")', True),
        ("facts.gone > 0", None),
        ("not facts.gone > 0", None),
        ("facts.gone != 1", None),
        ('facts.size != "2048"', None),
        ("facts.ok == 1", None),
        ("not facts.size", None),
        ("facts.size / 0 > 1", None),
        ("9**9**9**9 > 1", None),
        ("facts.gone > 0 or facts.ok", True),
        ("facts.gone > 0 and not facts.ok", False),
        ("facts.__class__ == 1", None),
        ("facts.size > 0\n and facts.ok", True),
    ],
)
def test_a_guard_is_true_false_or_unknown(source, verdict):
    assert guard(source).judge({"jpg"}, FACTS, "run/1") is verdict


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("__import__('os').system('true')", "not allowed at column 1"),
        ("[x for x in tags] == 1", "not allowed at column 1"),
        ("facts.size > 0 and id.upper() == 'A'", "not allowed at column 20"),
        ("fact.size > 0", 'Did you mean "facts"'),
        ("size > 0", "Write facts.size for a fact"),
        ("facts.ok == true", 'Did you mean "True"'),
        ("facts.size = 1", "malformed at column"),
        ("facts.size is None", "has"),
        ('"jpg" or "png" in tags', "is not a condition"),
        ("not " * 50 + "facts.ok", "nested more than 32"),
        ("(" * 1000 + "1" + ")" * 1000, "malformed|nested"),
        ("facts.ok or " * 1000 + "True", "4,096 characters"),
        (lambda event: True, "no code travels"),
    ],
)
def test_a_guard_that_is_not_allowed_is_refused_with_the_place(source, message):
    with pytest.raises(InvalidInput, match=message):
        guard(source)


def test_an_explanation_gives_the_values():
    said = guard("facts.exif.iso > 400 or facts.gone").explain(set(), FACTS, "1")
    assert said == "facts.exif.iso > 400 or facts.gone is unknown (facts.gone is missing, facts.exif.iso is 200)"
