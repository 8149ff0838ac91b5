"""The two composed models that most tests use."""

from activedata import Model, Transition

ARCHIVE = Model(
    "archive",
    places=["Verified"],
    transitions=[
        Transition("verify", "Created", "Verified"),
        Transition("expire", "Verified", "Terminated", requires={"archive.Verified": 1}, permission=True),
    ],
)
STORAGE = Model(
    "storage",
    places=["Written"],
    deadlines={"Created": "10m"},
    transitions=[
        Transition("write", "Created", "Written"),
        Transition("replicate", "Written", {"Written": 2}),
        Transition("drop", {"Written": 2}, "Written"),
        Transition("rewrite", "Written", "Written", changes=True),
        Transition("send", "Written", starts="archive"),
        Transition("delete", "Written", "Terminated", requires={"archive.Verified": 1}, permission=True),
    ],
)


def written(ad, id, **options):
    ad.create("storage", id, **options)
    return ad.publish("storage.write", id)


def archived(ad, id, copy, **options):
    ad.publish("storage.send", id, new_id=copy, **options)
    return ad.publish("archive.verify", copy)
