"""The word count that the tests of pipelines share."""

import json
from collections import Counter

from activedata.handlers.rerun import Pipeline


def write(root, name, text):
    (path := root / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def wordcount(ad, root, during=lambda source: None):
    pipe = Pipeline(ad, "wordcount", root=root)
    hooks = Hooks(during)

    @pipe.task(each="chunks/*.txt", output="counts/{stem}.json")
    def count(source, target):
        words = source.read_text().split()
        target.write_text("{")
        hooks.during(source)
        if "boom" in words:
            raise ValueError("boom")
        target.write_text(json.dumps(Counter(words), sort_keys=True))

    @pipe.task(gather="counts/*.json", output="total.json")
    def total(sources, target):
        target.write_text(
            json.dumps(sum((Counter(json.loads(s.read_text())) for s in sources), Counter()), sort_keys=True)
        )

    return pipe


class Hooks:
    """What a test does meanwhile, kept out of the task's fingerprint."""

    def __init__(self, during):
        self.during = during

    def __reduce__(self):
        return "hooks"


def outputs(runs):
    return sorted(run.output for run in runs)


def total(root):
    return json.loads((root / "total.json").read_text())


def listing(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())


def places(ad):
    return {item.id.rpartition("/")[2]: item.places[0] for item in ad.find("result", live=True)}
