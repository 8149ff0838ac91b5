"""Random composed nets, and random commands that are usually, but not always, enabled."""

from activedata import Model, Transition

MODELS = ["disk", "tape"]
IDS = ["a", "b", "c"]
PLACES = ["Created", "P", "Q"]
TAGS = ["hot", "raw"]
FACTS = {"size": [0, 1, 2, "big", None], "sum": ["x", "x", "y", None]}
GUARDS = ['"hot" in tags', '"raw" not in tags', "facts.size > 0", "not facts.size > 1", 'has("sum") or id == "a"']
STEP = 240
"""Seconds by which the clock moves. No deadline is near a multiple of it, so pauses between retries never matter."""
TRANSITIONS = 7


def some(rng, choices, least=1, most=2):
    return rng.sample(choices, rng.randint(least, most))


def random_models(rng):
    """Only even transitions start items and only odd ones are ended, because one that is ended cannot start any."""
    return [
        Model(
            name,
            PLACES[1:],
            [random_transition(rng, number) for number in range(TRANSITIONS)],
            deadlines={place: rng.choice([100, 350]) for place in some(rng, PLACES, 0)},
            identity=some(rng, ["sum"], 0, 1),
        )
        for name in MODELS
    ]


def random_transition(rng, number):
    def arcs(places):
        return {place: rng.choice([1, 1, 1, 2]) for place in places}

    def anywhere():
        return f"{rng.choice(MODELS)}.{rng.choice([*PLACES, *PLACES, 'Terminated'])}"

    if number == 1:
        return Transition("t1", "*", arcs(some(rng, PLACES, 2, 3)))
    inputs = rng.choice(["*", "Created", some(rng, PLACES, 2, 3), *(arcs(some(rng, PLACES)) for _ in range(3))])
    outputs = rng.choice([None, arcs(some(rng, [*PLACES, "Terminated"])), *[arcs(some(rng, PLACES, 1, 3))] * 2])
    chances = {
        "requires": (0.25, arcs([rng.choice([anywhere(), anywhere(), rng.choice(PLACES)])])),
        "unless": (0.2, arcs([rng.choice([anywhere(), rng.choice(PLACES)])])),
        "members": (0.2, {f"{rng.choice(MODELS)}.{rng.choice(PLACES)}": rng.choice([1, 1, 1, 2, "all"])}),
        "where": (0.2, rng.choice(GUARDS)),
        "changes": (0.2, True),
        "starts": (0 if number % 2 else 0.5, rng.choice(MODELS)),
        "ends": (0.35, f"{rng.choice(MODELS)}.t{rng.choice([1, 1, 3, 5])}"),
        "permission": (0.2, True),
    }
    options = {name: value for name, (chance, value) in chances.items() if rng.random() < chance}
    if "changes" in options or "starts" in options:
        options["carries"] = some(rng, list(FACTS), 0)
    return Transition(f"t{number}", inputs, outputs, **options)


def random_command(rng, world):
    """A verb's name, its arguments and its options."""

    def chance(probability):
        return rng.random() < probability

    def anything():
        return rng.choice(MODELS), rng.choice(IDS)

    def end():
        return rng.choice(list(world.versions)) if world.versions and chance(0.4) else anything()

    if world.keys and chance(0.1):
        return rng.choice(list(world.keys.values()))[0]
    options = {"key": f"k{rng.randrange(40)}"} if chance(0.25) else {}
    if chance(0.15) and (joins := useful_memberships(world)):
        member, parent = rng.choice(joins)
        return "annotate", member, options | {"part_of": [parent]}
    if chance(0.08):
        return "link", (end(), end()), options
    if chance(0.07):
        ends = rng.sample(rng.choice(sorted(map(sorted, world.links))), 2) if world.links else [end(), end()]
        return "unlink", tuple(ref[:2] if chance(0.2) else ref for ref in ends), options

    model, id = anything()
    item = world.newest(model, id)
    edits = {
        "tags": (0.3, sorted(some(rng, TAGS))),
        "remove_tags": (0.15, [rng.choice(TAGS)]),
        "facts": (0.3, random_facts(rng)),
        "part_of": (0.1, [(rng.choice(MODELS), rng.choice([other for other in IDS if other != id]))]),
        "if_version": (0.1, max(0, (item.ref[2] if item else 0) - chance(0.4))),
    }
    options |= {name: value for name, (probability, value) in edits.items() if chance(probability)}
    if chance(0.06 if item and item.live else 0.8):
        return "create", (model, id), options | ({"exist_ok": True} if chance(0.5) else {})
    if item and item.tokens and chance(0.25):
        options["replicas"] = [rng.choice(item.tokens).replica + chance(0.1)]
    if chance(0.12):
        return "annotate", (model, id), options
    steps = world.models[model].transitions
    enabled = [step for step in steps if item and world.inputs(item, step, options.get("replicas"))]
    rare = [step for step in enabled if step.name != "t1"]
    rare += [step for step in rare if step.members or step.requires] * 4
    step = rng.choice(rare if rare and chance(0.6) else enabled if enabled and chance(0.6) else steps)
    if step.starts:
        options |= {"new_id": rng.choice(IDS), "overwrite": chance(0.7), "new_facts": random_facts(rng)}
    return "publish", (f"{model}.{step.name}", id), options


def useful_memberships(world):
    """Members that would count for a transition of their parent. Chance alone seldom brings those together."""
    live = [version for version in world.versions.values() if version.live]
    return [
        (member.ref[:2], parent.ref[:2])
        for parent in live
        for step in world.models[parent.ref[0]].transitions
        for place, _ in step.members
        for member in live
        if member is not parent
        and parent.ref not in member.parents
        and place in [f"{member.ref[0]}.{token.place}" for token in member.tokens]
    ]


def random_facts(rng):
    return {name: rng.choice(FACTS[name]) for name in sorted(some(rng, list(FACTS)))}
