"""Keeps a feed of news free of duplicates, reading each article once.

    articles --ALL--> detect_templates --> templates
    articles --NEW--> tag (with ALL templates) --> tagged --NEW--> shingle --> shingled
    shingled --NEW--> deduplicate (with ALL seen) --> unique, seen

Sites wrap the same agency story in their own headers and footers, so those are found and set aside before stories
are compared. The sites and the stories are invented. Run it as `python examples/news_workflow.py [FOLDER]`.
"""

import argparse
import hashlib
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import activedata
from activedata.handlers.rerun.channels import ALL, NEW, Workflow

SHINGLE_WORDS = 3
SITES = {
    "courier.example": (
        "The Valley Courier, first with local news",
        "Write to our editor about anything you read here",
    ),
    "gazette.example": (
        "Harbour Gazette: tides, trade and town",
        "Subscribe today and get your first month for nothing",
    ),
}
STORIES = {
    "bridge": "The old stone bridge reopened on Monday after masons replaced two arches that the spring flood cracked",
    "otters": "Otters have returned to the upper river for the first time in forty years according to a winter survey",
    "bakery": "A bakery on Mill Lane will heat the swimming pool next door with the spare warmth from its ovens",
    "ferry": "The night ferry will sail twice as often in summer if enough islanders book seats before the end of May",
    "comet": "Pupils at the hill school photographed a faint comet through a telescope that they built from drainpipes",
}


def article(site, story, aside=""):
    header, footer = SITES[site]
    return {"url": f"{site}/{story}", "site": site, "text": f"{header}\n{STORIES[story]}{aside}\n{footer}"}


def declare(flow):
    """Returns the channels at the workflow's two ends."""
    articles, templates, tagged, shingled, unique = map(
        flow.channel, ["articles", "templates", "tagged", "shingled", "unique"]
    )
    seen = flow.channel("seen", key="hash", eager=True)

    @flow.task(reads=ALL(articles), writes=ALL(templates), every="7d")
    def detect_templates(everything):
        """A site's template is the lines that most of its pages have. It reads all there is, so it runs seldom."""
        pages, lines = Counter(), Counter()
        for page in everything:
            pages[page["site"]] += 1
            lines.update((page["site"], line) for line in dict.fromkeys(page["text"].splitlines()))
        return [{"site": site, "line": line} for (site, line), n in lines.items() if n > max(1, pages[site] / 2)]

    @flow.task(reads=[NEW(articles), ALL(templates)], writes=NEW(tagged))
    def tag(pages, template_lines):
        template = defaultdict(set)
        for each in template_lines:
            template[each["site"]].add(each["line"])
        for page in pages:
            lines = [{"text": line, "template": line in template[page["site"]]} for line in page["text"].splitlines()]
            yield {"url": page["url"], "lines": lines}

    @flow.task(reads=NEW(tagged), writes=NEW(shingled))
    def shingle(pages):
        for page in pages:
            words = " ".join(line["text"] for line in page["lines"] if not line["template"]).lower().split()
            runs = (" ".join(words[at : at + SHINGLE_WORDS]) for at in range(len(words) - SHINGLE_WORDS + 1))
            hashes = {hashlib.blake2b(run.encode(), digest_size=8).hexdigest() for run in runs}
            yield {"url": page["url"], "hashes": sorted(hashes)}

    @flow.task(reads=[NEW(shingled), ALL(seen)], writes=[NEW(unique), NEW(seen)])
    def deduplicate(pages, seen_before):
        """A page is a duplicate if more than half of its shingles have been seen."""
        known, kept = {each["hash"] for each in seen_before}, []
        for page in pages:
            if len(known.intersection(page["hashes"])) <= len(page["hashes"]) / 2:
                known.update(page["hashes"])
                kept.append(page)
        return [{"url": page["url"]} for page in kept], [{"hash": each} for page in kept for each in page["hashes"]]

    return articles, unique


def main(folder):
    courier, gazette = SITES
    deliveries = {
        "Morning": [
            article(courier, "bridge"),
            article(courier, "otters"),
            article(gazette, "bridge", " the council said"),
            article(gazette, "ferry"),
        ],
        "Evening": [article(gazette, "otters"), article(courier, "comet"), article(gazette, "bakery")],
    }
    folder.mkdir(parents=True, exist_ok=True)
    with activedata.connect(folder / "activedata.db") as ad:
        flow = Workflow(ad, "news", root=folder)
        articles, unique = declare(flow)
        for time, pages in deliveries.items():
            articles.append(pages, once=time)
            report = flow.run()
            for error in report.failed.values():
                raise error
            print(f"{time}: {len(pages)} articles. Ran: {', '.join(report.ran) or 'nothing'}.")
        print("Unique:", *(each["url"] for each in unique.read()), sep="\n  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Keeps a feed of news free of duplicates.")
    parser.add_argument("folder", nargs="?", help="where to keep the store and the blocks; by default a temporary one")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(parser.parse_args().folder or scratch))
