"""How good examples are, over programs with selective filters and joins, and how long one takes on 1 GB."""

import contextlib
import random
import statistics
import time
from operator import add

import activedata
from activedata import flows

GIGABYTE = 10**9

_LOADS = """\
visits = LOAD 'visits.tsv' AS (user:chararray, url:chararray, hour:int, status:int);
pages = LOAD 'pages.tsv' AS (url:chararray, rank:double, topic:chararray);
users = LOAD 'users.tsv' AS (user:chararray, age:int, country:chararray);
"""
_SCRIPTS = {
    "errors": "late = FILTER visits BY status == 503 AND hour >= 22;",
    "good_pages": """
        both = JOIN visits BY url, pages BY url;
        by_user = GROUP both BY user;
        means = FOREACH by_user GENERATE group, AVG(both.rank) AS rank;
        good = FILTER means BY rank > 0.9;""",
    "old_and_far": """
        old = FILTER users BY age > 85 AND country == 'NZ';
        failed = FILTER visits BY status == 404;
        both = JOIN old BY user, failed BY user;""",
    "absent_topic": """
        chess = FILTER pages BY topic == 'chess';
        both = JOIN chess BY url, visits BY url;""",
    "three_ways": """
        best = FILTER pages BY rank > 0.99;
        seen = JOIN best BY url, visits BY url;
        young = FILTER users BY age < 16;
        everything = JOIN seen BY user, young BY user;""",
    "odd_hours": """
        SPLIT visits INTO denied IF status == 403, early IF hour == 3 AND status == 500;
        either = UNION denied, early;
        names = FOREACH either GENERATE user;
        people = DISTINCT names;""",
    "unseen": """
        top = FILTER pages BY rank > 0.995;
        both = JOIN top BY url LEFT OUTER, visits BY url;
        never = FILTER both BY user IS NULL;""",
}
_FUNCTIONS = """\
def fields(line): return line.split("\\t")
def keyed(line): return fields(line)[0], fields(line)[1:]
def is_teapot(line): return int(fields(line)[3]) == 418
def is_refused(line): return fields(line)[3] in ("403", "503")
def is_icelandic(user): return user[1][1] == "IS"
def is_failure(pair): return int(pair[1][0][2]) >= 500
def url(line): return fields(line)[1]
"""
_TOPOLOGIES = {
    "teapots": [
        ("readfile", "visits", "filename: visits.tsv", ""),
        ("filter", "teapots", "func: is_teapot", "data: visits.result"),
    ],
    "refused_pages": [
        ("readfile", "visits", "filename: visits.tsv", ""),
        ("filter", "refused", "func: is_refused", "data: visits.result"),
        ("map_list", "urls", "func: url", "data: refused.result"),
        ("group_by_count", "counts", "", "data: urls.result"),
    ],
    "iceland": [
        ("spark_readfile", "visits", "filename: visits.tsv", ""),
        ("spark_readfile", "users", "filename: users.tsv", ""),
        ("spark_map", "by_visitor", "func: keyed", "data: visits.result"),
        ("spark_map", "by_user", "func: keyed", "data: users.result"),
        ("spark_filter", "icelandic", "func: is_icelandic", "data: by_user.result"),
        ("spark_join", "both", "", "data1: by_visitor.result, data2: icelandic.result"),
        ("spark_filter", "failures", "func: is_failure", "data: both.result"),
    ],
}


def write_data(folder, visits):
    """No page is about chess, and no visit has the status 418."""
    chance, people, pages = random.Random(1), visits // 4, visits // 2
    statuses = chance.choices([200, 304, 404, 403, 500, 503], [900, 70, 20, 4, 4, 2], k=visits)
    countries = chance.choices(["US", "FR", "IN", "NZ", "IS"], [400, 280, 300, 15, 5], k=people)
    topics = chance.choices(["news", "sport", "food"], k=pages)
    files = {
        "visits": ((f"u{chance.randrange(people)}", f"p{chance.randrange(2 * pages)}.org", chance.randrange(24), each)
                   for each in statuses),
        "pages": ((f"p{n}.org", round(chance.random(), 3), each) for n, each in enumerate(topics)),
        "users": ((f"u{n}", chance.randrange(14, 90), each) for n, each in enumerate(countries)),
    }  # fmt: skip
    for name, rows in files.items():
        (folder / f"{name}.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))


def write_programs(folder):
    (folder / "own.py").write_text(_FUNCTIONS)
    texts = {}
    for name, script in _SCRIPTS.items():
        loads = [line for line in _LOADS.splitlines() if f" {line.split()[0]} " in script]
        texts[f"{name}.pig"] = "\n".join([*loads, *map(str.strip, script.strip().splitlines())])
    for name, blocks in _TOPOLOGIES.items():
        lines = ["- {{block: {}, name: {}, args: {{{}}}, inputs: {{{}}}}}".format(*block) for block in blocks]
        texts[f"{name}.yml"] = "\n".join([f"name: {name}", "modules: [own.py]", "---", *lines])
    for name, text in texts.items():
        (folder / name).write_text(text + "\n")
    return [folder / name for name in texts]


def means(illustrations):
    """Realism, conciseness, completeness and strict conciseness, and the same of plain sampling."""
    return tuple(map(statistics.fmean, zip(*(each.measures + each.sampling for each in illustrations), strict=True)))


def quality(folder):
    write_data(folder, 200_000)
    with contextlib.chdir(folder):
        found = [flows.illustrate(flows.load(each)) for each in write_programs(folder)]
    return means(found)


def _write_gigabyte(folder):
    write_data(folder, 200_000)
    data = (folder / "visits.tsv").read_bytes()
    with open(folder / "visits.tsv", "ab") as file:
        for copy in range(GIGABYTE // len(data)):
            file.write(data.replace(b"u", b"u%d-" % copy))
            if file.tell() >= GIGABYTE:
                break


def large_flows(folder):
    """Seconds for the slowest of the programs, and for the median one."""
    _write_gigabyte(folder)
    seconds = []
    with contextlib.chdir(folder):
        for program in write_programs(folder):
            began = time.perf_counter()
            flows.illustrate(flows.load(program))
            seconds.append(time.perf_counter() - began)
    return max(seconds), statistics.median(seconds)


def large_rdd(folder):
    """No real visit passes the filter, so every budget for finding one is used up."""
    from activedata.adapters.spark import Job
    from tests.spark import session

    _write_gigabyte(folder)
    with session(folder) as spark, activedata.connect(folder / "store.db") as ad, Job(ad, spark, "teapots") as job:
        visits, pages = (job.text_file(folder / f"{name}.tsv").map(str.split) for name in ("visits", "pages"))
        teapots = visits.filter(lambda visit: int(visit[3]) == 418).map(lambda visit: (visit[1], visit[0]))
        joined = teapots.join(pages.map(lambda page: (page[0], float(page[1]))))
        ranks = joined.values().reduceByKey(add)
        began = time.perf_counter()
        found = ranks.illustrate()
        assert found.measures.completeness == 1
        return time.perf_counter() - began
