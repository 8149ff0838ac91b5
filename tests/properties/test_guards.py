"""Guards agree with an independent three-valued evaluator, and unknown never matches."""

from hypothesis import given
from hypothesis import strategies as st

from activedata.net.guard import guard
from tests.properties.hunting import effort
from tests.properties.truth import FALSE, TRUE, UNKNOWN, truth

SCALARS = [0, 1, -2, 1.0, 2.5, "", "jpg", "a.jpg", True, False]
NAMES = ["x", "y", "z"]
TAGS = st.sets(st.sampled_from(["jpg", "a.jpg"]))
FACTS = st.dictionaries(st.sampled_from(NAMES), st.sampled_from([*SCALARS, [], ["jpg"], [1, "a.jpg"]]))


def random_value(rng, depth):
    if depth and rng.random() < 0.2:
        return f"({random_value(rng, depth - 1)} {rng.choice('+-*/')} {random_value(rng, depth - 1)})"
    return rng.choice([repr(rng.choice(SCALARS)), f"facts.{rng.choice(NAMES)}", f"facts.{rng.choice(NAMES)}", "id"])


def random_guard(rng, depth=3):
    if depth and rng.random() < 0.6:
        a, b = random_guard(rng, depth - 1), random_guard(rng, depth - 1)
        return rng.choice([f"({a} and {b})", f"({a} or {b})", f"(not {a})"])
    a, b, c = (random_value(rng, 2) for _ in range(3))
    sign, within, name = rng.choice(["==", "!=", "<", "<=", ">", ">="]), rng.choice(["in", "not in"]), rng.choice(NAMES)
    return rng.choice(
        [
            f"{a} {sign} {b}",
            f"{a} {sign} {b} <= {c}",
            f"{a} {within} tags",
            f"{a} {within} {b}",
            f"{a} {within} [{b}, {c}]",
            f"facts.{name}",
            f'has("{name}")',
            f"facts.{name}.{rng.choice(['startswith', 'endswith'])}({rng.choice(SCALARS)!r})",
        ]
    )


@effort(200)
@given(st.randoms(use_true_random=True), TAGS, FACTS)
def test_a_guard_is_true_false_or_unknown_exactly_when_the_reference_says_so(rng, tags, facts):
    for source in (random_guard(rng) for _ in range(10)):
        expected = {TRUE: True, FALSE: False, UNKNOWN: None}[truth(source, tags, facts, "a.jpg")]
        assert guard(source).judge(tags, facts, "a.jpg") is expected, source


@effort(100)
@given(st.randoms(use_true_random=True), TAGS, FACTS, FACTS)
def test_learning_a_missing_fact_never_overturns_a_verdict(rng, tags, facts, more):
    for source in (random_guard(rng) for _ in range(10)):
        verdict = guard(source).judge(tags, facts, "a.jpg")
        if verdict is not None and "has(" not in source:
            assert guard(source).judge(tags, more | facts, "a.jpg") is verdict, source
