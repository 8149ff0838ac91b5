from datetime import timedelta

import pytest

from activedata import InvalidInput, InvalidModel, Model, Tagger, Transition
from activedata.net import notation
from activedata.net.times import microseconds, spell
from tests.models import ARCHIVE, STORAGE


def model(*transitions, **options):
    return Model("m", ["Written"], transitions, **options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: model(Transition("t", "Created", "Writen")), 'unknown place "Writen". Did you mean "Written"'),
        (lambda: model(Transition("t", "created")), 'Did you mean "Created"'),
        (lambda: model(Transition("t", "Created", unless="Held")), 'transition "t" names the unknown place "Held"'),
        (lambda: model(Transition("t", "Terminated", "Written")), "nothing happens to a terminated item"),
        (lambda: model(Transition("t", "Created"), Transition("t", "Written")), 'transition "t" is given twice'),
        (lambda: model(deadlines={"Writen": "1m"}), 'a deadline names the unknown place "Writen"'),
        (lambda: model(deadlines={"Written": "soon"}), "deadline of Written must be a duration"),
        (lambda: model(identity="checksum"), r'identity must be a list, not a string: write \["checksum"\]'),
        (lambda: model("write"), "not a Transition"),
        (lambda: Model("m", "Written"), "places must be a list"),
        (lambda: Model("a.b"), "letters, digits"),
        (lambda: Transition("overdue", "Created"), "reserved"),
        (lambda: Transition("t", []), "needs an input place"),
        (lambda: Transition("t", {"Created": 0}), "weight of Created"),
        (lambda: Transition("t", "Created", ends="expire"), "must name a model and a transition"),
        (lambda: Transition("t", "Created", carries=["size"]), "no effect without changes or starts"),
        (lambda: Transition("t", "Created", where="open('x')"), "not allowed at column 1"),
        (lambda: Transition("t", "Created", members={"Ready": 1}), "places with their models"),
        (lambda: Transition("t", "Created", changes="no"), "true or false"),
    ],
)
def test_an_unsound_model_is_refused_with_the_cause(build, message):
    with pytest.raises(InvalidModel, match=message):
        build()


def test_a_model_survives_being_stored():
    full = Model(
        "full",
        ["A", "B"],
        [
            Transition("split", {"A": 2, "Created": 1}, {"B": 2, "A": 1}, where='"x" in tags', unless="B"),
            Transition("lose", "*", "Terminated", requires={"other.A": 2}, permission=True, ends="other.end"),
            Transition("edit", ["A", "B"], "A", changes=True, carries=["path"], members={"other.A": "all"}),
        ],
        deadlines={"A": timedelta(days=400, microseconds=1)},
        identity=["checksum"],
        taggers=[Tagger("run-{}", fact="run", like="2*"), Tagger("jpg", name=["*.jpg", "*.jpeg"])],
    )
    for original in (full, STORAGE, ARCHIVE, Model("empty")):
        assert notation.from_json(original.name, notation.to_json(original)) == original


def test_extending_adds_parts_and_replaces_those_of_the_same_name():
    later = Transition("write", "Created", "Cached")
    extended = STORAGE.extend("cache", ["Cached"], [later], deadlines={"Cached": 5})
    assert extended.places == ("Created", "Written", "Cached", "Terminated")
    assert [each for each in extended.transitions if each.name == "write"] == [later]
    assert len(extended.transitions) == len(STORAGE.transitions)
    assert dict(extended.deadlines) == {"Created": 600_000_000, "Cached": 5_000_000}


@pytest.mark.parametrize("text", ["90m", "1h30m", "1h 30m", "1.5 Hours", " 5400 ", 5400, timedelta(minutes=90)])
def test_durations_are_read_however_they_are_spelt(text):
    assert spell(microseconds(text, "it")) == "1h30m"


@pytest.mark.parametrize("text", ["", "-1s", "1,5h", "3 months", "6M", "1h30", True, float("nan"), 10**400, None])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(InvalidInput, match="The deadline"):
        microseconds(text, "The deadline")
