"""Two sites disagree on who led a film. Provenance says where each claim came from, and which to believe.

Two Pig jobs each extract a table from a web page, and a third merges the tables. It keeps every version of a cell.

    python examples/films.py FOLDER
"""

import sys
from pathlib import Path

import activedata
from activedata import Model

DATA = ["web_page", "table", "row", "column", "cell", "version"]
PROCESSES = ["pig_script", "pig_job", "task_attempt"]

SITES = {
    "imdb": {"authScore": 9, "script": 2, "leads": {"Avatar": "Worthington", "Inception": "DiCaprio"}},
    "yahoo": {"authScore": 6, "script": 3, "leads": {"Avatar": "Saldana", "Inception": "DiCaprio"}},
}
YEARS = {"Avatar": 2009, "Inception": 2010}
COLUMNS = ["title", "year", "lead"]

FROM_VERSION_3 = """
select d2.*
from PigScript p, PigJob j, AnyData d1, Row d2
where p.id = “extract.pig” and j under p and j.version = 3
and j emits d1 and d1 influences(2) d2;
"""

MOST_AUTHORITATIVE = """
select v.id, source.authScore
from Version v, WebPage source
where source influences(2) v
and not exists
(select *
from Version v2, WebPage source2, (Row,Column) commonParent
where source2 influences(2) v2
and v under commonParent and v2 under commonParent
and source2.authScore > source.authScore);
"""


def create_table(batch, name):
    """Each cell is part of both a row and a column."""
    batch.create("table", name)
    for column in COLUMNS:
        batch.create("column", f"{name}/{column}", part_of=[("table", name)])
    for film in YEARS:
        batch.create("row", f"{name}/{film}", part_of=[("table", name)])
        for column in COLUMNS:
            parents = [("row", f"{name}/{film}"), ("column", f"{name}/{column}")]
            batch.create("cell", f"{name}/{film}/{column}", part_of=parents)


def extract(batch, site, about):
    """This job records coarsely: it read a page, and wrote a table."""
    batch.create("web_page", site, facts={"authScore": about["authScore"]})
    create_table(batch, site)
    batch.create(
        "pig_job",
        f"extract {site}",
        facts={"version": about["script"], "wrapper": site},
        part_of=[("pig_script", "extract.pig")],
        derived_from=[("web_page", site)],
        produces=[("table", site)],
    )


def merge(batch):
    """This one records finely: each task read the rows that agree on a lead, and wrote one version of a cell."""
    create_table(batch, "combined")
    batch.create("pig_job", "merge", part_of=[("pig_script", "merge.pig")])
    for film in YEARS:
        for lead in dict.fromkeys(about["leads"][film] for about in SITES.values()):
            cell = f"combined/{film}/lead"
            batch.create("version", f"{cell}={lead}", facts={"value": lead}, part_of=[("cell", cell)])
            batch.create(
                "task_attempt",
                f"merge {film} {lead}",
                part_of=[("pig_job", "merge")],
                derived_from=[("row", f"{site}/{film}") for site in SITES if SITES[site]["leads"][film] == lead],
                produces=[("version", f"{cell}={lead}")],
            )


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with activedata.connect(folder / "activedata.db") as ad:
        ad.register(*(Model(name) for name in DATA), *(Model(name, process=True) for name in PROCESSES))
        if not ad.iql("select p from PigScript p"):
            with ad.batch(atomic=True) as batch:
                batch.create("pig_script", "extract.pig")
                batch.create("pig_script", "merge.pig")
                for site, about in SITES.items():
                    extract(batch, site, about)
                merge(batch)

        print("Rows that stem from version 3 of extract.pig:")
        for row in ad.iql(FROM_VERSION_3):
            print(f"  {row['d2.id']}")
        print("The most authoritative version of each cell:")
        for row in ad.iql(MOST_AUTHORITATIVE):
            print(f"  {row['v.id']} (authority {row['source.authScore']})")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
