"""How hard the properties look. By default they try the same few examples every time.

`HUNT=20 pytest tests/properties` tries twenty times as many, and different ones on each run, and shrinks
any that fails. With `-s`, each
machine prints how often it reached the states that matter.
"""

import os

from hypothesis import HealthCheck, Phase, settings

HUNT = int(os.environ.get("HUNT", "0"))


def effort(examples, steps=30):
    return settings(
        max_examples=examples * max(HUNT, 1),
        stateful_step_count=steps,
        derandomize=not HUNT,
        phases=[Phase.generate, Phase.shrink] if HUNT else [Phase.generate],  # shrinking a machine takes minutes
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def assert_reached(reached, states):
    """A machine that never gets anywhere interesting passes for nothing."""
    print(dict(sorted(reached.items())))
    assert [state for state in states if not reached[state]] == []
